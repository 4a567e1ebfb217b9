//! How many records a program gets at once.
//!
//! Only their order ties a batch's answers to its records, and only their count is checked. So a program gets one record
//! at a time, unless that would cost more than its work does and it has no way to work on two at once.

use std::time::Duration;

/// Handing over one record takes about a quarter of this, and starting a process takes more.
const CHEAP: Duration = Duration::from_micros(100);
/// So many cheap records come before the first batch. They take some 10 ms.
const PROOF: u32 = 256;
/// A costly record undoes this many cheap ones, so that a busy machine only delays batching.
const SETBACK: u32 = 4;

/// What a program's processes looked like while it was at rest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Census {
    /// Each with a count that grows whenever a child of its own ends.
    pub processes: Vec<(String, u64)>,
    /// Each process has one thread, and either waits for a child or is one step of a pipeline.
    pub is_sequential: bool,
}

#[derive(Default)]
pub(super) struct Batching {
    credit: u32,
    census: Option<Census>,
    is_ruled_out: bool,
}

impl Batching {
    pub fn never() -> Self {
        Self { is_ruled_out: true, ..Self::default() }
    }

    pub fn is_allowed(&self) -> bool {
        self.credit >= PROOF && !self.is_ruled_out
    }

    /// Returns whether batches are about to begin, before which the program needs another look.
    pub fn timed(&mut self, records: usize, took: Duration) -> bool {
        let was_allowed = self.is_allowed();
        self.credit = match took < CHEAP * records as u32 {
            true => (self.credit + 1).min(PROOF + 2 * SETBACK),
            false if records == 1 => self.credit.saturating_sub(SETBACK),
            false => self.credit.saturating_sub(2 * SETBACK),
        };
        self.is_allowed() && !was_allowed
    }

    pub fn observed(&mut self, census: Census) {
        self.is_ruled_out |= !census.is_sequential || *self.census.get_or_insert_with(|| census.clone()) != census;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(micros: u64) -> Batching {
        let mut batching = Batching::default();
        (0..2 * PROOF).for_each(|_| _ = batching.timed(1, Duration::from_micros(micros)));
        batching
    }

    #[test]
    fn only_cheap_records_are_batched_and_only_while_they_stay_cheap() {
        assert!(!Batching::default().is_allowed() && !after(500).is_allowed());
        let mut batching = after(20);
        batching.timed(100, Duration::from_secs(1));
        assert!(batching.is_allowed(), "one slow batch may be the machine's doing");
        batching.timed(100, Duration::from_secs(1));
        assert!(!batching.is_allowed());
    }

    #[test]
    fn threads_or_new_processes_rule_batches_out() {
        let census = |ended, is_sequential| Census { processes: vec![("7".into(), ended)], is_sequential };
        for (second, is_allowed) in [(census(0, true), true), (census(1, true), false), (census(0, false), false)] {
            let mut batching = after(20);
            batching.observed(census(0, true));
            batching.observed(second);
            assert_eq!(batching.is_allowed(), is_allowed);
        }
    }
}
