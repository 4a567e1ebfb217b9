//! The time since the first window began: on the master, and as each device has copied it.

use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clock {
    set_at: Instant,
    set_to: Duration,
    window: Duration,
}

impl Clock {
    pub(super) fn new(now: Instant, time: Duration, window: Duration) -> Self {
        Self { set_at: now, set_to: time, window }
    }

    pub(super) fn time_at(&self, at: Instant) -> Duration {
        let time = self.set_to.saturating_add(at.saturating_duration_since(self.set_at));
        time.saturating_sub(self.set_at.saturating_duration_since(at))
    }

    /// The window that is open at an instant.
    pub(super) fn window_at(&self, at: Instant) -> u64 {
        whole_windows(self.time_at(at), self.window)
    }

    pub(super) fn end_of(&self, window: u64) -> Duration {
        let nanos = self.window.as_nanos() * (u128::from(window) + 1);
        Duration::from_nanos(nanos.try_into().unwrap_or(u64::MAX))
    }

    /// The master's clock showed `told` at some moment of the round trip that has just ended. This one moves only as far
    /// as that proves it wrong, so an answer that was long held up does no harm.
    pub(super) fn correct(&mut self, now: Instant, told: Duration, round_trip: Duration) {
        *self = Self::new(now, self.time_at(now).clamp(told, told.saturating_add(round_trip)), self.window);
    }
}

/// It stays far enough below `u64::MAX` for any arithmetic on windows.
pub(super) fn whole_windows(time: Duration, window: Duration) -> u64 {
    (time.as_nanos() / window.as_nanos()).min(1 << 60) as u64
}
