//! Reading an input that has been read before: which tuples to give, and whether they are the same.

use swing_protocol::{machine::node::threads::Start, state::Digest};
use xxhash_rust::xxh3::xxh3_64_with_seed;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Give,
    /// Give it once the input is verified.
    Hold,
    Pass,
}

pub(super) struct Rereading<'a> {
    start: &'a Start,
    /// Of the tuples that have been read or skipped.
    read: Digest,
    digests: bool,
    /// How many tuples it takes to know that the input is the same.
    needed: u64,
}

impl<'a> Rereading<'a> {
    pub(super) fn new(start: &'a Start) -> Self {
        let needed = start.known.max(start.digest.map_or(0, |digest| digest.tuples));
        let digests = start.identity.is_none() && (start.digests || start.digest.is_some());
        // The last tuple that is known is read in any case, to see that it is there.
        let tuples = if start.identity.is_some() { start.first.min(start.known.saturating_sub(1)) } else { 0 };
        Self { start, read: Digest { tuples, hash: 0 }, digests, needed }
    }

    /// How many tuples to skip before the first is taken.
    pub(super) fn skipped(&self) -> u64 {
        self.read.tuples
    }

    /// Takes the next tuple's encoding, or `None` if it failed. The error says how the input has changed.
    pub(super) fn take(&mut self, encoded: Option<&[u8]>) -> Result<Verdict, &'static str> {
        let (Start { first, until, known, digest, is_sealed, .. }, seq) = (self.start, self.read.tuples);
        self.read.tuples += 1;
        if self.digests {
            self.read.hash = xxh3_64_with_seed(encoded.unwrap_or_default(), self.read.hash);
        }
        if digest.is_some_and(|digest| digest.tuples == self.read.tuples && digest != self.read) {
            return Err("it has changed");
        }
        if *is_sealed && seq >= *known {
            return Err("it has grown since its end was dealt with");
        }
        Ok(match () {
            () if seq < *first || until.is_some_and(|until| seq >= until) => Verdict::Pass,
            () if seq + 1 >= *known && seq < self.needed => Verdict::Hold,
            () => Verdict::Give,
        })
    }

    pub(super) fn is_verified(&self) -> bool {
        self.read.tuples >= self.needed
    }

    pub(super) fn is_over(&self) -> bool {
        self.is_verified() && self.start.until.is_some_and(|until| self.read.tuples >= until)
    }

    pub(super) fn digest(&self) -> Option<Digest> {
        self.digests.then_some(self.read)
    }
}

#[cfg(test)]
mod tests {
    use super::{Verdict::*, *};

    /// Each letter is a tuple.
    fn read(start: &Start, input: &str) -> Result<(Vec<Verdict>, Option<Digest>), &'static str> {
        let mut rereading = Rereading::new(start);
        let verdicts = input.bytes().map(|tuple| rereading.take(Some(&[tuple]))).collect::<Result<_, _>>()?;
        if rereading.is_verified() { Ok((verdicts, rereading.digest())) } else { Err("shorter") }
    }

    #[test]
    fn nothing_new_is_given_before_the_input_is_known_to_be_the_same() {
        let digest = read(&Start { digests: true, ..Start::default() }, "abcde").unwrap().1;
        let resumed = Start { first: 1, known: 3, digest, ..Start::default() };
        assert_eq!(read(&resumed, "abcdef").unwrap().0, [Pass, Give, Hold, Hold, Hold, Give]);
        assert_eq!(read(&resumed, "bacdef"), Err("it has changed"));
        assert_eq!(read(&resumed, "abcd"), Err("shorter"));
        let replay = Start { first: 0, until: Some(3), ..resumed.clone() };
        assert_eq!(read(&replay, "abcde").unwrap().0, [Give, Give, Hold, Pass, Pass]);
        let sealed = Start { first: 5, known: 5, is_sealed: true, ..resumed };
        assert_eq!(read(&sealed, "abcde").unwrap().0, [Pass; 5]);
        assert!(read(&sealed, "abcdef").unwrap_err().contains("grown"));
    }
}
