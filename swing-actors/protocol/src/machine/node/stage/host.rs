//! What a stage adds as the host of a fold: it starts from the keeper's checkpoint, and its results leave only with the
//! next checkpoint, by way of the keeper.

use std::{collections::BTreeMap, time::Instant};

use crate::{
    ids::StreamId,
    machine::node::{messages::Output, streams::Streams, threads::Saved},
    membership::{TICK, View},
    state::{Changes, Checkpoint, Position, Receiver, Sender, Transfer},
    tuple::Batch,
    wire::{PeerNote, plausible},
};

/// With this much on its way to the keeper, the fold waits.
const MAX_UNSENT_BYTES: usize = 8 << 20;

pub(super) struct Host {
    /// The whole state, once the keeper has sent it. An instance that breaks is built again from this.
    log: Option<Changes>,
    from_keeper: Receiver,
    to_keeper: Sender,
    /// Those of the work in hand.
    pub results: Vec<Batch>,
    pub end_has_items: bool,
    /// When a window of each live stream is to close, and so needs a tuple to carry it.
    due: BTreeMap<StreamId, Instant>,
}

impl Host {
    pub fn new() -> Self {
        let (log, from_keeper, results, due) = Default::default();
        Self { log, from_keeper, to_keeper: Sender::to_keeper(), results, end_has_items: false, due }
    }

    pub fn restart(&mut self, generation: u32) {
        (self.log, self.from_keeper, self.results, self.due) = Default::default();
        self.to_keeper.restart(generation);
    }

    pub fn log(&self) -> Option<&Changes> {
        self.log.as_ref()
    }

    pub fn may_work(&self) -> bool {
        self.log.is_some() && self.to_keeper.bytes() < MAX_UNSENT_BYTES
    }

    /// Takes a part of the keeper's checkpoint. Once that is whole, it returns where to go on.
    pub fn restore(&mut self, now: Instant, transfer: Transfer, has_windows: bool) -> Vec<Position> {
        let Some((_, checkpoint)) = self.from_keeper.take(transfer, Vec::new()).pop() else { return Vec::new() };
        self.log = Some(checkpoint.changes);
        // Only a tuple can tell the new instance what time it is.
        self.due.extend(checkpoint.positions.iter().filter(|_| has_windows).map(|position| (position.stream, now)));
        checkpoint.positions
    }

    /// Sends the results of the work in hand, with the changes that it has made.
    pub fn commit(&mut self, now: Instant, Saved { changes, due }: Saved) {
        let position = |last: &Batch| Position {
            stream: last.key.stream,
            next: last.end_seq() - u64::from(last.end),
            has_ended: last.end,
            is_sealed: last.end && self.end_has_items,
        };
        let positions = BTreeMap::from_iter(self.results.iter().map(|batch| (batch.key.stream, position(batch))));
        self.due.retain(|stream, _| !positions.contains_key(stream));
        self.due.extend(due.into_iter().map(|(stream, wait)| (stream, now + plausible(wait))));
        self.log.get_or_insert_default().append(&changes);
        let checkpoint = Checkpoint { changes, positions: positions.into_values().collect() };
        self.to_keeper.push(std::mem::take(&mut self.results), checkpoint);
    }

    pub fn settle(&mut self, now: Instant, id: u64, is_received: bool) {
        self.to_keeper.settle(now, id, is_received);
    }

    pub fn pump(&mut self, now: Instant, view: &View, streams: &Streams, out: &mut Vec<Output>) {
        while view.hears(view.master)
            && let Some((id, batches, transfer)) =
                self.to_keeper.next_request(now, |batch| streams.info(batch.key.stream).is_some())
        {
            out.push(Output::Send { id, to: view.master, batches, time_limit: None, transfer: Some(transfer.into()) });
        }
        self.due.retain(|stream, at| {
            let Some(stream) = streams.info(*stream).filter(|stream| stream.keeps_time()) else { return false };
            if *at <= now {
                // It is repeated, because a note is lost with its link.
                *at = now + TICK;
                out.push(Output::Note(stream.device, PeerNote::Nudge(stream.id)));
            }
            true
        });
    }

    pub fn next_wake(&self, view: &View) -> Option<Instant> {
        self.due.values().copied().chain(self.to_keeper.next_wake().filter(|_| view.hears(view.master))).min()
    }

    pub fn bytes(&self) -> usize {
        self.to_keeper.bytes()
    }

    pub fn is_idle(&self) -> bool {
        self.to_keeper.is_idle()
    }
}
