//! Source tuples on their way.

use std::{
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use super::{payload::Payload, series::Series};
use crate::ids::Key;

/// Longer error messages are cut, since one travels with every failed tuple.
const MAX_ERROR_CHARS: usize = 2000;

/// Why a batch lacks items that it should have held.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Fault {
    Failed(Arc<str>),
    /// It has failed, and has taken a unit's state with it.
    StateLost(Arc<str>),
    Dropped {
        /// A unit had worked on it already.
        half_done: bool,
    },
}

impl Fault {
    pub fn failed(error: &str) -> Self {
        Self::Failed(clip(error))
    }

    pub(crate) fn state_lost(error: &str) -> Self {
        Self::StateLost(clip(error))
    }

    /// Why it failed, unless it was only dropped.
    pub fn error(&self) -> Option<&str> {
        if let Self::Failed(error) | Self::StateLost(error) = self { Some(error) } else { None }
    }

    /// The one to report for a tuple whose paths met with several: a loss before a failure, and that before a drop.
    pub fn worst(parts: &[Batch]) -> Option<&Self> {
        let faults = parts.iter().filter_map(|part| part.fault.as_ref());
        faults.min_by_key(|fault| (!matches!(fault, Self::StateLost(_)), fault.error().is_none()))
    }
}

fn clip(error: &str) -> Arc<str> {
    error.chars().take(MAX_ERROR_CHARS).collect::<String>().into()
}

/// One source tuple, or consecutive ones that were read together and have stayed together.
#[derive(Clone, Debug)]
pub struct Batch {
    /// That of its first tuple.
    pub key: Key,
    pub payload: Payload,
    pub fault: Option<Fault>,
    /// Marks the end of the stream. It takes the number after the last tuple, and so is replayed,
    /// ordered and confirmed like one. With a fault, the stream has ended early.
    pub end: bool,
    /// The source's stamp, on this device's clock.
    pub born: Instant,
    /// The same, in microseconds since the source's device started. It makes `born` exact when a
    /// result comes home.
    pub stamp: u64,
    /// The input's own time, in seconds.
    pub time: Option<f64>,
    /// The part of its age that it spent in queues.
    pub waited: Duration,
    /// When it entered the queue that it is in.
    pub queued_at: Instant,
}

impl Batch {
    pub fn leave_queue(&mut self, now: Instant) {
        self.waited = self.waited.saturating_add(now.saturating_duration_since(self.queued_at));
        self.queued_at = now;
    }

    /// The number after its last tuple's.
    pub fn end_seq(&self) -> u64 {
        self.key.plus(self.count()).seq
    }

    pub fn with_fault(&self, fault: Fault) -> Self {
        Self { payload: Payload::empty(self.count()), fault: Some(fault), ..*self }
    }

    /// Cuts it so that in each piece all tuples have items, or none has.
    pub fn split_at_gaps(&self) -> impl Iterator<Item = Self> {
        let (mut is_empty, mut start) = (self.payload.lengths().map(|length| length == 0).peekable(), 0);
        std::iter::from_fn(move || {
            let first = is_empty.next()?;
            let count = 1 + std::iter::from_fn(|| is_empty.next_if_eq(&first)).count();
            start += count;
            Some(self.slice(start - count..start))
        })
    }
}

impl Series for Batch {
    fn bytes(&self) -> usize {
        self.payload.bytes()
    }

    fn count(&self) -> usize {
        self.payload.count()
    }

    fn slice(&self, places: Range<usize>) -> Self {
        let key = self.key.plus(places.start);
        Self { key, payload: self.payload.slice(places), fault: self.fault.clone(), ..*self }
    }
}
