//! Keeps a phone's CPU and Wi-Fi awake while its screen is off: the paper's background service.

use std::{
    fs::File,
    process::Command,
    thread::{self, JoinHandle},
    time::Duration,
};

use rustix::fs::{FlockOperation, flock};
use swing_actors::energy::{on_termux, output_within};

use crate::terminal;

/// The commands answer within a second, or never.
const ANSWER_WITHIN: Duration = Duration::from_secs(5);

/// Held for as long as this device is in a swarm. Off Termux it does nothing.
///
/// Termux has one wake lock for all of its processes. Each Swing process therefore holds a shared
/// lock on a file, and only the last one out lets the phone sleep.
pub(crate) struct WakeLock {
    /// It is taken on a thread of its own, so that work starts at once whatever Android does.
    taking: Option<JoinHandle<Option<File>>>,
}

impl WakeLock {
    pub fn take() -> Self {
        let take = || {
            let holders = File::create(std::env::temp_dir().join("swing-wake-lock")).ok();
            let holders = holders.filter(|file| flock(file, FlockOperation::LockShared).is_ok());
            let taken = output_within(&mut Command::new("termux-wake-lock"), ANSWER_WITHIN).inspect_err(|error| {
                terminal::say(format_args!(
                    "warning: {error:#}. So that the phone does not doze, tap \"Acquire wakelock\" in Termux's notification"
                ));
            });
            taken.ok().and(holders)
        };
        Self { taking: on_termux().then(|| thread::spawn(take)) }
    }
}

impl Drop for WakeLock {
    fn drop(&mut self) {
        if let Some(Ok(Some(holders))) = self.taking.take().map(JoinHandle::join)
            && flock(&holders, FlockOperation::NonBlockingLockExclusive).is_ok()
            && let Err(error) = output_within(&mut Command::new("termux-wake-unlock"), ANSWER_WITHIN)
        {
            terminal::say(format_args!("warning: the phone stays awake: {error:#}"));
        }
    }
}
