//! A device's slots, which all its units in all its runs share.

use std::time::Instant;

/// Gives a free slot to the unit whose tuple is oldest, so that later stages drain first.
pub(crate) struct Slots<K> {
    free: u32,
    claims: Vec<Claim<K>>,
}

struct Claim<K> {
    unit: K,
    born: Instant,
}

impl<K: PartialEq> Slots<K> {
    pub fn new(slots: u32) -> Self {
        Self { free: slots, claims: Vec::new() }
    }

    /// Takes a slot for a tuple stamped at `born`, or else leaves a claim on the next.
    pub fn take(&mut self, unit: K, born: Instant) -> bool {
        self.withdraw(&unit);
        let ahead = self.claims.iter().filter(|claim| claim.born < born).count();
        let granted = ahead < self.free as usize;
        if granted {
            self.free -= 1;
        } else {
            self.claims.push(Claim { unit, born });
        }
        granted
    }

    pub fn withdraw(&mut self, unit: &K) {
        self.claims.retain(|claim| claim.unit != *unit);
    }

    pub fn release(&mut self) {
        self.free += 1;
    }

    /// The unit that should now call [`take`](Self::take).
    pub fn next_in_line(&self) -> Option<&K> {
        self.claims.iter().filter(|_| self.free > 0).min_by_key(|claim| claim.born).map(|claim| &claim.unit)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_oldest_tuple_gets_the_slot() {
        let old = Instant::now();
        let new = old + Duration::from_secs(1);
        let mut slots = Slots::new(1);
        assert!(slots.take("detector", new));
        assert!(!slots.take("recognizer", old));
        assert_eq!(slots.next_in_line(), None);
        slots.release();
        assert!(!slots.take("detector", new));
        assert_eq!(slots.next_in_line(), Some(&"recognizer"));
        assert!(slots.take("recognizer", old));
    }
}
