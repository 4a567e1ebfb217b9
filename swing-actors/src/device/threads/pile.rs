//! What a thread makes of consecutive tuples, gathered into payloads for its machine.

use bytes::Bytes;
use swing_protocol::tuple::Payload;

/// A payload's tuples are freed together, so no more than this wait for each other.
const MOST_SHARED_BYTES: usize = 256 << 10;
/// A tuple of this size gets a payload of its own, rather than being copied into one.
const LARGE_BYTES: usize = 16 << 10;

/// Payloads in order, and between them an error for each tuple that failed.
pub(super) struct Pile<E> {
    sealed: Vec<Result<Payload, E>>,
    body: Vec<u8>,
    lengths: Vec<u32>,
    /// The size of the last body. The next gets that room at once, since to grow is to copy.
    last_bytes: usize,
    pub(super) tuples: usize,
    pub(super) bytes: usize,
}

impl<E> Default for Pile<E> {
    fn default() -> Self {
        Self { sealed: Vec::new(), body: Vec::new(), lengths: Vec::new(), last_bytes: 0, tuples: 0, bytes: 0 }
    }
}

impl<E> Pile<E> {
    /// Adds a tuple's encoding, which it may take, or its error.
    pub(super) fn push(&mut self, outcome: Result<&mut Vec<u8>, E>) {
        self.tuples += 1;
        self.bytes += outcome.as_ref().map_or(0, |encoded| encoded.len());
        match outcome {
            Ok(encoded) if encoded.len() < LARGE_BYTES => {
                if self.body.len() + encoded.len() > MOST_SHARED_BYTES {
                    self.seal();
                }
                if self.body.is_empty() {
                    self.body.reserve(self.last_bytes);
                }
                self.body.extend_from_slice(encoded);
                self.lengths.push(encoded.len() as u32);
            }
            outcome => {
                self.seal();
                self.sealed.push(outcome.map(|encoded| Payload::single(std::mem::take(encoded).into())));
            }
        }
    }

    /// Makes the next tuple start a payload.
    pub(super) fn seal(&mut self) {
        if !self.lengths.is_empty() {
            self.last_bytes = self.body.len();
            self.body.shrink_to(2 * self.last_bytes);
            let mut body = Bytes::from(std::mem::take(&mut self.body));
            self.sealed.extend(Payload::cut_from(&mut body, &self.lengths).map(Ok));
            self.lengths.clear();
        }
    }

    /// How many payloads and errors it holds.
    pub(super) fn entries(&self) -> usize {
        self.sealed.len() + usize::from(!self.lengths.is_empty())
    }

    pub(super) fn take(&mut self) -> Vec<Result<Payload, E>> {
        self.seal();
        (self.tuples, self.bytes) = (0, 0);
        std::mem::take(&mut self.sealed)
    }
}
