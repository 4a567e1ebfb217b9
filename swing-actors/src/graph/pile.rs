//! What a thread makes of consecutive tuples, gathered into payloads for its actor.

use std::any::Any;

use anyhow::{Error, Result};
use smallvec::smallvec;

use super::{
    Tuple,
    payload::{AnyTuples, Items, Measured, Offsets, Payload},
};

/// A payload's tuples are freed together, so no more than this wait for each other.
const MOST_SHARED_BYTES: usize = 256 << 10;

/// Payloads in order, and between them an error for each tuple that failed.
#[derive(Default)]
pub(crate) struct Pile {
    sealed: Vec<Result<Payload>>,
    open: Option<(Box<dyn AnyTuples>, Offsets)>,
    tuples: usize,
    bytes: usize,
}

impl Pile {
    pub fn push<T: Tuple>(&mut self, outcome: Result<Measured<T>>) {
        let Measured { items, bytes } = match outcome {
            Ok(measured) => measured,
            Err(error) => return self.fail(error),
        };
        (self.tuples, self.bytes) = (self.tuples + 1, self.bytes + bytes);
        if let Some((tuples, offsets)) = &mut self.open
            && let Some(end) = offsets.last().map(|end| end + bytes).filter(|end| *end <= MOST_SHARED_BYTES)
            && let Some(tuples) = (&mut **tuples as &mut dyn Any).downcast_mut::<Vec<Items<T>>>()
        {
            tuples.push(items);
            offsets.push(end);
        } else {
            self.seal();
            self.open = Some((Box::new(vec![items]), smallvec![0, bytes]));
        }
    }

    pub fn fail(&mut self, error: Error) {
        self.seal();
        self.tuples += 1;
        self.sealed.push(Err(error));
    }

    /// Makes the next tuple start a payload.
    pub fn seal(&mut self) {
        self.sealed.extend(self.open.take().map(|(tuples, offsets)| Ok(Payload::local(tuples, offsets))));
    }

    /// How many payloads and errors it holds.
    pub fn entries(&self) -> usize {
        self.sealed.len() + usize::from(self.open.is_some())
    }

    pub fn tuples(&self) -> usize {
        self.tuples
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn take(&mut self) -> Vec<Result<Payload>> {
        self.seal();
        std::mem::take(self).sealed
    }
}
