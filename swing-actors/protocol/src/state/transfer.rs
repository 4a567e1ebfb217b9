//! Checkpoints on their way between a fold's host and its keeper, cut into numbered pieces so that none is too large for
//! a request, and so that they count in order however they arrive.

use std::{collections::BTreeMap, time::Instant};

use bytes::Bytes;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::checkpoint::{Changes, Checkpoint, Position};
use crate::{
    delivery::Outbox,
    tuple::{Batch, Series},
};

/// The pieces that may wait for an earlier one. A source's window keeps them far fewer.
const MAX_EARLY: usize = 1 << 20;

/// What rides beside a request's tuples.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Transfer {
    /// That of the fold's seat. A host of any other is refused, so one that wakes late can change nothing.
    pub(crate) generation: u32,
    pub(crate) is_for_keeper: bool,
    pieces: Vec<(u64, Piece)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Piece {
    /// The request's next batch.
    Results,
    /// Results of a stream that has ended since.
    Void,
    Chunk(Bytes),
    /// Ends a checkpoint.
    Commit {
        needed: usize,
        positions: Vec<Position>,
    },
}

#[derive(Clone)]
struct Numbered(u64, Piece, Option<Batch>);

impl Series for Numbered {
    fn bytes(&self) -> usize {
        if let Piece::Chunk(chunk) = &self.1 { chunk.len() } else { self.2.as_ref().map_or(0, Series::bytes) }
    }

    fn count(&self) -> usize {
        self.2.as_ref().map_or(1, Series::count)
    }
}

#[derive(Default)]
pub(crate) struct Sender {
    is_for_keeper: bool,
    generation: u32,
    outbox: Outbox<Numbered>,
    sent: FxHashMap<u64, Vec<Numbered>>,
    requests: u64,
    pieces: u64,
    /// Of all that has yet to be received.
    bytes: usize,
}

impl Sender {
    pub fn to_keeper() -> Self {
        Self { is_for_keeper: true, ..Self::default() }
    }

    /// Drops all that it holds, and begins to send for another generation.
    pub fn restart(&mut self, generation: u32) {
        *self = Self { is_for_keeper: self.is_for_keeper, generation, requests: self.requests, ..Self::default() };
    }

    pub fn push(&mut self, results: Vec<Batch>, Checkpoint { changes, positions }: Checkpoint) {
        let results = results.into_iter().map(|batch| (Piece::Results, Some(batch)));
        let chunks = changes.chunks.into_iter().map(|chunk| (Piece::Chunk(chunk), None));
        for (piece, batch) in results.chain(chunks).chain([(Piece::Commit { needed: changes.needed, positions }, None)])
        {
            let numbered = Numbered(self.pieces, piece, batch);
            (self.pieces, self.bytes) = (self.pieces + 1, self.bytes + numbered.bytes());
            self.outbox.extend([numbered]);
        }
    }

    /// The next request with its number. It leaves out the results that are no longer `wanted`.
    pub fn next_request(
        &mut self,
        now: Instant,
        wanted: impl Fn(&Batch) -> bool,
    ) -> Option<(u64, Vec<Batch>, Transfer)> {
        let request = self.outbox.next_request(now)?;
        let mut batches = Vec::new();
        let piece = |Numbered(number, piece, batch): &Numbered| match batch {
            Some(batch) if !wanted(batch) => (*number, Piece::Void),
            _ => {
                batches.extend(batch.clone());
                (*number, piece.clone())
            }
        };
        let pieces = request.iter().map(piece).collect();
        self.requests += 1;
        self.sent.insert(self.requests, request);
        Some((
            self.requests,
            batches,
            Transfer { generation: self.generation, is_for_keeper: self.is_for_keeper, pieces },
        ))
    }

    pub fn settle(&mut self, now: Instant, id: u64, is_received: bool) {
        match self.sent.remove(&id) {
            Some(request) if is_received => {
                self.bytes -= request.iter().map(Series::bytes).sum::<usize>();
                self.outbox.received();
            }
            Some(request) => self.outbox.refused(now, request),
            None => {}
        }
    }

    pub fn next_wake(&self) -> Option<Instant> {
        self.outbox.next_wake()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn is_idle(&self) -> bool {
        self.outbox.is_idle()
    }
}

#[derive(Default)]
pub(crate) struct Receiver {
    next: u64,
    early: BTreeMap<u64, (Piece, Option<Batch>)>,
    /// Of the checkpoint that has yet to be committed.
    results: Vec<Batch>,
    changes: Changes,
}

impl Receiver {
    /// Takes a request, and gives the checkpoints that it completes, each with its results.
    pub fn take(&mut self, transfer: Transfer, batches: Vec<Batch>) -> Vec<(Vec<Batch>, Checkpoint)> {
        let mut batches = batches.into_iter();
        for (number, piece) in transfer.pieces {
            let batch = matches!(piece, Piece::Results).then(|| batches.next()).flatten();
            if number >= self.next && self.early.len() < MAX_EARLY {
                self.early.insert(number, (piece, batch));
            }
        }
        let mut whole = Vec::new();
        while let Some((piece, batch)) = self.early.remove(&self.next) {
            self.next += 1;
            self.results.extend(batch);
            match piece {
                Piece::Chunk(chunk) => self.changes.chunks.push_back(chunk),
                Piece::Commit { needed, positions } => {
                    let changes = Changes { needed, ..std::mem::take(&mut self.changes) };
                    whole.push((std::mem::take(&mut self.results), Checkpoint { changes, positions }));
                }
                Piece::Results | Piece::Void => {}
            }
        }
        whole
    }
}
