//! Keeps libp2p's timer thread out of the way of requests.
//!
//! libp2p sets five timeouts for each request, and `futures-timer` wakes its thread whenever one is set or dropped,
//! which costs more than the rest of a small request. That thread runs the wakers of the timers that fire, so one whose
//! waker sleeps holds it for a moment. Waking it then costs nothing, and afterwards it handles all the timers at once.

use std::{
    sync::Arc,
    task::{Context, Wake, Waker},
    thread::{self, ThreadId},
    time::{Duration, Instant},
};

use futures::FutureExt;
use futures_timer::Delay;
use parking_lot::Mutex;

/// Timers fire up to this much late. libp2p's run for seconds.
const NAP: Duration = Duration::from_millis(10);
/// A timer that fired before it had its waker would cause no nap.
const LEAD: Duration = Duration::from_micros(50);

/// Holds the thread that asked for it. If the timer fires just as it gets its waker, that is the one that runs it.
struct Nap(ThreadId);

impl Wake for Nap {
    fn wake(self: Arc<Self>) {
        if thread::current().id() != self.0 {
            thread::sleep(NAP);
        }
    }
}

/// Has the thread take a nap, unless it is taking one.
pub(super) fn nap() {
    /// When the latest nap ends, and its timer. The process has one such thread, however many networks it starts.
    static LATEST: Mutex<Option<(Instant, Delay)>> = Mutex::new(None);
    let (mut latest, now) = (LATEST.lock(), Instant::now());
    if latest.as_ref().is_none_or(|(until, _)| now >= *until) {
        let (waker, mut timer) = (Waker::from(Arc::new(Nap(thread::current().id()))), Delay::new(LEAD));
        if timer.poll_unpin(&mut Context::from_waker(&waker)).is_pending() {
            *latest = Some((now + LEAD + NAP, timer));
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;

    use super::*;

    #[test]
    fn timers_still_fire_while_naps_are_asked_for_without_end() {
        let (began, time) = (Instant::now(), NAP * 5);
        let timer = thread::spawn(move || block_on(Delay::new(time)));
        while !timer.is_finished() {
            nap();
            assert!(began.elapsed() < Duration::from_secs(20), "the timer never fired");
        }
        assert!(began.elapsed() >= time);
    }
}
