//! A fold's state as a log of changes, and the places in its streams to which that log has come.

use std::collections::VecDeque;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::ids::StreamId;

/// A stretch of the log. Only the fold's thread looks inside a chunk.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    pub chunks: VecDeque<Bytes>,
    /// How many of the log's latest chunks, these included, make up the whole state.
    pub needed: usize,
}

impl Changes {
    /// Adds the stretch that follows, and forgets what that has made needless.
    pub fn append(&mut self, later: &Self) {
        self.chunks.extend(later.chunks.iter().cloned());
        self.needed = later.needed;
        self.chunks.drain(..self.chunks.len().saturating_sub(self.needed));
    }

    pub fn bytes(&self) -> usize {
        self.chunks.iter().map(Bytes::len).sum()
    }
}

/// How far a fold has come in one stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub stream: StreamId,
    /// The first tuple that it has not applied.
    pub next: u64,
    /// That is the end marker, and it has had that too.
    pub has_ended: bool,
    /// The marker brought items, such as a last window, which more input would make wrong.
    pub is_sealed: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Checkpoint {
    pub changes: Changes,
    /// Of the streams that have moved.
    pub positions: Vec<Position>,
}
