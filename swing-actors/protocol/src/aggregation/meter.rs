//! How a device measures its costs, from the work that it does anyway.

use std::{collections::BTreeMap, time::Duration};

use super::message::{Measured, micros};

/// About what a message costs beside its units, in bytes: its framing, TLS, TCP and the ACK.
pub(super) const OVERHEAD: u64 = 300;
/// A cost is the median of this many measurements, so that one stall does not change the plan.
const SAMPLES: usize = 5;

#[derive(Default)]
pub(super) struct Meter {
    merges: u64,
    computes: Recent<u32>,
    sizes: Recent<u32>,
    /// The time and the bytes of all of a window's sends.
    sent: Recent<(Duration, u64)>,
    /// The bytes that have come in a window, and the least time for each at any point of it.
    received: Recent<(u64, Option<u32>)>,
}

impl Meter {
    pub fn costs(&self) -> Measured {
        Measured {
            compute: self.computes.median(|time| Some(*time)),
            transmit: self.sent.median(|&(time, bytes)| Some(per_byte(time, bytes))),
            receive: self.received.median(|(_, least)| *least),
            size: self.sizes.median(|size| Some(*size)),
        }
    }

    pub fn merged(&mut self, per_unit: Duration) {
        self.merges += 1;
        *self.computes.of(self.merges) = micros(per_unit);
    }

    pub fn sealed(&mut self, window: u64, bytes: u64) {
        *self.sizes.of(window) = bytes.try_into().unwrap_or(u32::MAX);
    }

    pub fn sent(&mut self, window: u64, bytes: u64, took: Duration) {
        let sent = self.sent.of(window);
        *sent = (sent.0 + took, sent.1 + bytes + OVERHEAD);
    }

    /// All children start to send when a window closes, so what has come since then shows how much the link carries.
    pub fn received(&mut self, window: u64, bytes: u64, since_close: Duration) {
        let (total, least) = self.received.of(window);
        *total += bytes + OVERHEAD;
        *least = Some(per_byte(since_close, *total).min(least.unwrap_or(u32::MAX)));
    }
}

fn per_byte(time: Duration, bytes: u64) -> u32 {
    (time.as_nanos() / u128::from(bytes.max(1))).try_into().unwrap_or(u32::MAX)
}

/// The latest measurements of one cost, by their numbers.
#[derive(Default)]
struct Recent<T>(BTreeMap<u64, T>);

impl<T: Default> Recent<T> {
    fn of(&mut self, number: u64) -> &mut T {
        if self.0.len() >= SAMPLES && !self.0.contains_key(&number) {
            self.0.pop_first();
        }
        self.0.entry(number).or_default()
    }

    fn median(&self, value: impl Fn(&T) -> Option<u32>) -> Option<u32> {
        let mut sorted = Vec::from_iter(self.0.values().filter_map(value));
        sorted.sort_unstable();
        sorted.get(sorted.len().checked_sub(1)? / 2).copied()
    }
}

/// How much larger merged summaries are than single ones, as [`LiveCosts::growth`](crate::tasking::LiveCosts::growth).
/// It is a line through the origin, fitted to the logarithms of the merged units that have lately reached the master.
#[derive(Default)]
pub(super) struct Growth {
    products: f64,
    squares: f64,
}

impl Growth {
    /// The weight that earlier units keep with each new one.
    const MEMORY: f64 = 0.95;
    /// Between a summary that never grows and one that merging does not shrink.
    const FIRST_GUESS: u8 = 50;

    /// Takes a unit of `bytes`, for `devices` whose own units had `unmerged` bytes in all.
    pub fn observe(&mut self, devices: usize, unmerged: u64, bytes: u64) {
        if devices > 1 && unmerged > 0 {
            let devices = devices as f64;
            self.products =
                Self::MEMORY * self.products + devices.ln() * (devices * bytes as f64 / unmerged as f64).ln();
            self.squares = Self::MEMORY * self.squares + devices.ln().powi(2);
        }
    }

    pub fn hundredths(&self) -> u8 {
        match self.squares > 0.0 {
            true => (100.0 * self.products / self.squares).clamp(0.0, 100.0).round() as u8,
            false => Self::FIRST_GUESS,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_are_measured_by_the_byte_and_one_stall_changes_nothing() {
        let (mut meter, ms) = (Meter::default(), Duration::from_millis);
        for window in 0..9 {
            meter.sent(window, 1000 - OVERHEAD, ms(if window == 7 { 900 } else { 10 }));
            meter.sent(window, 3000 - OVERHEAD, ms(30));
            [8, 8, 100].into_iter().for_each(|at| meter.received(window, 1000 - OVERHEAD, ms(at)));
        }
        assert_eq!((meter.costs().transmit, meter.costs().receive), (Some(10_000), Some(4_000)));
    }

    #[test]
    fn growth_is_learned_from_merged_units() {
        let mut growth = Growth::default();
        [(1, 100, 900), (16, 1600, 200), (81, 8100, 300)].into_iter().for_each(|it| growth.observe(it.0, it.1, it.2));
        assert_eq!(growth.hundredths(), 25);
    }
}
