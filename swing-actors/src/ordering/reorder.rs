//! The reorder buffer of one stream at one stage or sink.

use std::{collections::VecDeque, ops::Range};

use smallvec::SmallVec;

use crate::delivery::MAX_WINDOW_TUPLES;

/// What arrived for one source tuple, in the order of its paths.
pub type Parts<T> = SmallVec<[T; 1]>;

/// What became of an envelope that was offered to the buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    /// It waits for its turn.
    Kept,
    /// The same one is waiting already.
    Duplicate,
    /// Its turn has passed.
    Late,
    /// No source's window could hold it.
    OutOfBounds,
}

/// Gathers each tuple's envelopes, and releases the tuples in order.
#[derive(Debug)]
pub struct Reorder<T> {
    next: u64,
    paths: usize,
    /// `paths` cells for each tuple from `next` on.
    cells: VecDeque<Option<T>>,
    held: usize,
}

impl<T> Reorder<T> {
    /// A buffer that expects `paths` envelopes for each tuple, starting at number `first`.
    pub fn new(first: u64, paths: u16) -> Self {
        Self { next: first, paths: usize::from(paths.max(1)), cells: VecDeque::new(), held: 0 }
    }

    /// The number of the tuple whose turn it is.
    pub fn next_seq(&self) -> u64 {
        self.next
    }

    /// How many envelopes are waiting.
    pub fn depth(&self) -> usize {
        self.held
    }

    /// Offers an envelope.
    pub fn insert(&mut self, seq: u64, path: u16, envelope: T) -> Arrival {
        let Some(ahead) = seq.checked_sub(self.next) else {
            return Arrival::Late;
        };
        // A window ends with one marker beyond its last tuple.
        if ahead > MAX_WINDOW_TUPLES as u64 || usize::from(path) >= self.paths {
            return Arrival::OutOfBounds;
        }
        let start = ahead as usize * self.paths;
        if self.cells.len() < start + self.paths {
            self.cells.resize_with(start + self.paths, || None);
        }
        match &mut self.cells[start + usize::from(path)] {
            Some(_) => Arrival::Duplicate,
            cell => {
                *cell = Some(envelope);
                self.held += 1;
                Arrival::Kept
            }
        }
    }

    /// The first envelope of the tuple whose turn it is, if all of them are there.
    pub fn peek(&self) -> Option<&T> {
        self.is_complete(0).then(|| self.cells[0].as_ref()).flatten()
    }

    /// Releases the tuple whose turn it is, if all its envelopes are there.
    pub fn pop(&mut self) -> Option<(u64, Parts<T>)> {
        self.peek()?;
        let parts = (0..self.paths).filter_map(|_| self.cells.pop_front().flatten()).collect();
        self.held -= self.paths;
        self.next += 1;
        Some((self.next - 1, parts))
    }

    /// Gives up every tuple below `floor`, which the source will not send again, and counts them.
    pub fn skip_to(&mut self, floor: u64) -> u64 {
        let skipped = floor.saturating_sub(self.next);
        let cells = (skipped.saturating_mul(self.paths as u64)).min(self.cells.len() as u64);
        self.held -= self.cells.drain(..cells as usize).flatten().count();
        self.next += skipped;
        skipped
    }

    /// The numbers that need no replay, because they are released or complete.
    pub fn received(&self) -> Vec<Range<u64>> {
        let mut ranges = Vec::from([Range { start: 0, end: self.next }]);
        for ahead in (0..self.cells.len() / self.paths).filter(|ahead| self.is_complete(*ahead)) {
            let seq = self.next + ahead as u64;
            match ranges.last_mut() {
                Some(last) if last.end == seq => last.end += 1,
                _ => ranges.push(seq..seq + 1),
            }
        }
        ranges
    }

    fn is_complete(&self, ahead: usize) -> bool {
        (ahead * self.paths..(ahead + 1) * self.paths).all(|cell| matches!(self.cells.get(cell), Some(Some(_))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_for_every_path_and_drops_duplicates() {
        let mut buffer = Reorder::new(0, 2);
        assert_eq!(buffer.insert(1, 0, "1a"), Arrival::Kept);
        assert_eq!(buffer.insert(1, 1, "1b"), Arrival::Kept);
        assert_eq!(buffer.insert(0, 1, "0b"), Arrival::Kept);
        assert_eq!(buffer.insert(0, 1, "again"), Arrival::Duplicate);
        assert_eq!(buffer.pop(), None);
        assert_eq!(buffer.received(), [0..0, 1..2]);
        buffer.insert(0, 0, "0a");
        assert_eq!(buffer.pop().unwrap().1[..], ["0a", "0b"]);
        assert_eq!(buffer.pop().unwrap().0, 1);
        assert_eq!(buffer.insert(1, 0, "late"), Arrival::Late);
        assert_eq!(buffer.depth(), 0);
    }

    #[test]
    fn skipping_counts_what_it_gives_up() {
        let mut buffer = Reorder::new(5, 1);
        buffer.insert(6, 0, ());
        buffer.insert(8, 0, ());
        assert_eq!(buffer.skip_to(3), 0);
        assert_eq!(buffer.skip_to(8), 3);
        assert_eq!(buffer.pop().unwrap().0, 8);
        assert_eq!(buffer.insert(u64::MAX, 0, ()), Arrival::OutOfBounds);
    }
}
