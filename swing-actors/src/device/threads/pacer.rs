//! Spacing tuples out for `--rate`.

use std::time::{Duration, Instant};

/// The times of so many tuples a second.
pub(super) struct Pacer {
    rate: f64,
    began: Option<Instant>,
    count: f64,
}

impl Pacer {
    pub(super) fn new(rate: f64) -> Self {
        Self { rate, began: None, count: 0.0 }
    }

    /// When the next recorded tuple is due.
    pub(super) fn next(&mut self, now: Instant) -> Option<Instant> {
        let wait = Duration::try_from_secs_f64(self.count / self.rate).ok();
        self.count += 1.0;
        self.began.get_or_insert(now).checked_add(wait?)
    }

    /// Whether to take a live tuple. One may be early by half a turn, and one missed turn may be made up, so that a
    /// camera's jitter costs no frames.
    pub(super) fn admits(&mut self, now: Instant) -> bool {
        let turns = (now - *self.began.get_or_insert(now)).as_secs_f64() * self.rate;
        let is_due = turns + 0.5 >= self.count;
        if is_due {
            self.count = self.count.max(turns - 1.0) + 1.0;
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_live_source_is_thinned_to_the_rate_and_no_further() {
        let began = Instant::now();
        for (rate, taken) in [(5.0, 51), (24.0, 240), (30.0, 300), (100.0, 300)] {
            let mut pacer = Pacer::new(rate);
            let frames = (0..300).map(|frame| began + Duration::from_micros(frame * 33_333 + frame % 3 * 5000));
            assert_eq!(frames.filter(|at| pacer.admits(*at)).count(), taken, "at {rate} a second");
        }
    }
}
