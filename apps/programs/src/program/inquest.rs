//! What interrupted instances find out after the run has stopped listening to them.
//!
//! A program that is taken for hung may really have left a line out, in which case answers that it
//! gave earlier were matched wrongly. Its successor has to fail the run for it.

use std::{
    sync::{
        OnceLock, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Error, Result};
use parking_lot::Mutex;
use swing_actors::Fatal;

/// An interrupted instance ends within a fraction of a second.
const LOOK_EVERY: Duration = Duration::from_millis(5);

/// Shared by one unit's instances, for one run.
#[derive(Default)]
pub(super) struct Inquests {
    /// The flags of the interrupted instances, which last as long as those do.
    open: Mutex<Vec<Weak<AtomicBool>>>,
    verdict: OnceLock<String>,
}

impl Inquests {
    pub fn interrupt(&self, flag: &Weak<AtomicBool>) {
        if let Some(interrupted) = flag.upgrade() {
            interrupted.store(true, Relaxed);
            self.open.lock().push(flag.clone());
        }
    }

    pub fn record(&self, error: &Error) {
        if let Some(Fatal(cause)) = error.downcast_ref() {
            self.verdict.get_or_init(|| cause.clone());
        }
    }

    /// Waits for the interrupted instances to end, and fails if any found the count wrong. An
    /// instance that asks gives up when it is interrupted itself.
    pub fn conclude(&self, interrupted: &AtomicBool) -> Result<()> {
        while !interrupted.load(Relaxed) && self.any_open() {
            std::thread::sleep(LOOK_EVERY);
        }
        self.verdict.get().map_or(Ok(()), |cause| Err(Fatal(cause.clone()).into()))
    }

    fn any_open(&self) -> bool {
        let mut open = self.open.lock();
        open.retain(|flag| flag.strong_count() > 0);
        !open.is_empty()
    }
}
