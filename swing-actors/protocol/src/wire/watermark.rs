//! What a stream's source last said of its window. It rides on every request.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{
    ids::{Incarnation, StreamId},
    membership::MAX_SEQ,
    state::Digest,
    tuple::Counts,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watermark {
    pub stream: StreamId,
    /// Rises with every change, since watermarks overtake each other.
    pub serial: u64,
    /// No tuple below this number is needed any more. Whoever sees it forgets or skips them.
    pub floor: u64,
    /// What became of those tuples, which is where a new sink's counts start.
    pub counts: Counts,
    /// How old a tuple may get; `None` for recorded input.
    pub span: Option<Duration>,
    /// While some device holds too many results, only this many tuples above the floor may be worked on.
    pub reach: Option<u32>,
    /// The watchers that the source knows of. Until a sink is among them, the floor may pass it by.
    pub watchers: SmallVec<[Incarnation; 2]>,
    /// Of all that the source has read, if it may have to know its input again.
    pub digest: Option<Digest>,
}

impl Watermark {
    pub(crate) fn new(stream: StreamId) -> Self {
        let (counts, watchers) = Default::default();
        Self { stream, serial: 0, floor: 0, counts, span: None, reach: None, watchers, digest: None }
    }

    /// The first tuple that must wait.
    pub(crate) fn ceiling(&self) -> Option<u64> {
        self.reach.map(|reach| self.floor + u64::from(reach.max(1)))
    }

    /// The same, with another device's numbers kept to what arithmetic can bear.
    pub(crate) fn checked(self) -> Self {
        Self { floor: self.floor.min(MAX_SEQ), span: self.span.map(plausible), ..self }
    }
}

/// Keeps a time that another device gave to what can be added to an `Instant`, or multiplied.
pub(crate) fn plausible(time: Duration) -> Duration {
    time.min(Duration::from_secs(365 * 86_400))
}
