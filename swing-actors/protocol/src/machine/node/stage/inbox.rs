//! A stage's reorder buffers, one for each stream, and the order in which it takes tuples from them.

use std::{sync::Arc, time::Instant};

use smallvec::SmallVec;

use super::turns::Turn;
use crate::{
    ids::{Key, NodeId, StreamId},
    machine::node::{streams::Streams, threads::Step},
    membership::{StreamInfo, View},
    ordering::{Parts, Reorder, Side, ZipStep, zip_step},
    topology::{Placement, Topology},
    tuple::{Batch, Fault, Payload, Series},
};

/// Several folds all have a checkpoint at each multiple of this, from which a run can be resumed.
const ALIGNED_EVERY: u64 = 1024;

pub(super) struct Inbox {
    topology: Arc<Topology>,
    node: NodeId,
    /// In the order in which the streams appeared.
    buffers: Vec<Buffer>,
    /// For the left and right side of a join, whether a stream of it has ended.
    has_ended: [bool; 2],
    is_one_of_several_folds: bool,
}

struct Buffer {
    stream: Arc<StreamInfo>,
    reorder: Reorder<Batch>,
    /// Whether its end has been released.
    ended: bool,
    /// The number after the last tuple that its source gave up.
    skipped_to: u64,
}

impl Inbox {
    pub fn new(topology: Arc<Topology>, node: NodeId) -> Self {
        let folds = topology.nodes.iter().filter(|node| node.is_held()).count();
        let is_one_of_several_folds = topology.node(node).is_held() && folds > 1;
        Self { topology, node, buffers: Vec::new(), has_ended: [false; 2], is_one_of_several_folds }
    }

    /// Has a buffer for each flowing stream that leads here.
    pub fn follow(&mut self, view: &View, streams: &Streams) {
        let own_only = self.topology.node(self.node).placement() == Some(Placement::WithSource);
        self.buffers.retain(|buffer| streams.info(buffer.stream.id).is_some());
        for stream in view.plan.streams_and_replays().filter(|stream| !own_only || stream.device == view.me) {
            let paths = self.topology.paths(stream.source, self.node);
            match streams.info(stream.id) {
                _ if !stream.reaches(self.node, &self.topology) => {}
                None => self.has_ended[self.side_of(stream)] = true,
                Some(stream) if self.buffers.iter().all(|buffer| buffer.stream.id != stream.id) => {
                    let reorder = Reorder::new(stream.first, paths);
                    self.buffers.push(Buffer { stream: stream.clone(), reorder, ended: false, skipped_to: 0 });
                    self.skip_to(stream.id, streams.floor(stream.id));
                }
                Some(_) => {}
            }
        }
    }

    pub fn skip_to(&mut self, stream: StreamId, floor: u64) {
        if let Some(buffer) = self.buffer(stream)
            && buffer.reorder.skip_to(floor) > 0
        {
            buffer.skipped_to = floor;
        }
    }

    pub fn insert(&mut self, now: Instant, batch: Batch) {
        if let Some(buffer) = self.buffer(batch.key.stream) {
            buffer.reorder.insert(batch.key.seq, batch.key.path, Batch { queued_at: now, ..batch });
        }
    }

    pub fn reorder(&self, stream: StreamId) -> Option<&Reorder<Batch>> {
        self.buffers.iter().find(|buffer| buffer.stream.id == stream).map(|buffer| &buffer.reorder)
    }

    /// The streams that have a tuple whose turn it is.
    pub fn ready(&self) -> impl Iterator<Item = StreamId> {
        self.buffers.iter().filter(|buffer| buffer.reorder.peek().is_some()).map(|buffer| buffer.stream.id)
    }

    /// Releases up to `most` tuples of each stream, or of `only` one.
    pub fn take(&mut self, now: Instant, only: Option<StreamId>, most: usize, streams: &Streams) -> Vec<Turn> {
        let mut turns = Vec::new();
        let zips = self.topology.node(self.node).zips();
        while zips && turns.len() < most && self.zip(now, &mut turns) {}
        let paired = if zips { self.paired() } else { [None; 2] };
        for index in (0..self.buffers.len()).filter(|index| !paired.contains(&Some(*index))) {
            let Buffer { stream, reorder, .. } = &self.buffers[index];
            let is_taken = only.is_none_or(|only| only == stream.id);
            let mut most = if is_taken { streams.room(stream.id, reorder.next_seq()).min(most) } else { 0 };
            if self.is_one_of_several_folds {
                most = most.min((ALIGNED_EVERY - reorder.next_seq() % ALIGNED_EVERY) as usize);
            }
            // A fold's last checkpoint before an end must be one of its own, as a run may be resumed from there.
            let is_held = self.topology.node(self.node).is_held();
            while !(is_held && !turns.is_empty() && self.buffers[index].reorder.peek().is_some_and(|next| next.end))
                && let Some(turn) = self.release(now, index, most)
            {
                most -= turn.0.count;
                turns.push(turn);
            }
            if is_held && turns.last().is_some_and(|(step, _)| step.end) {
                break;
            }
        }
        turns
    }

    pub fn depth(&self) -> u64 {
        self.buffers.iter().map(|buffer| buffer.reorder.depth() as u64).sum()
    }

    pub fn bytes(&self) -> usize {
        self.buffers.iter().map(|buffer| buffer.reorder.bytes()).sum()
    }

    fn buffer(&mut self, stream: StreamId) -> Option<&mut Buffer> {
        self.buffers.iter_mut().find(|buffer| buffer.stream.id == stream)
    }

    fn side_of(&self, stream: &StreamInfo) -> usize {
        usize::from(self.topology.left_paths(stream.source, self.node) == 0)
    }

    fn release(&mut self, now: Instant, index: usize, most: usize) -> Option<Turn> {
        let (_, mut parts) = self.buffers[index].reorder.pop(most)?;
        parts.iter_mut().for_each(|part| part.leave_queue(now));
        let stream = self.buffers[index].stream.clone();
        self.buffers[index].ended |= parts[0].end;
        self.has_ended[self.side_of(&stream)] |= parts[0].end;
        Some(self.turn(stream, parts))
    }

    fn turn(&self, stream: Arc<StreamInfo>, parts: Parts<Batch>) -> Turn {
        let slowest = parts.iter().min_by_key(|part| part.waited).unwrap_or(&parts[0]);
        let (payload, fault) = (Payload::empty(slowest.count()), Fault::worst(&parts).cloned());
        let output = Batch { key: Key { path: 0, ..slowest.key }, payload, fault, ..*slowest };
        let mut sides: [SmallVec<_>; 2] = Default::default();
        if output.fault.is_none() || self.topology.node(self.node).left_inputs.is_none() {
            let left_paths = self.topology.left_paths(stream.source, self.node);
            parts.into_iter().for_each(|part| sides[usize::from(part.key.path >= left_paths)].push(part.payload));
        }
        (
            Step { stream, first: output.key.seq, count: output.count(), sides, time: output.time, end: output.end },
            output,
        )
    }

    /// For a join of different sources, the earliest running stream on each side.
    fn paired(&self) -> [Option<usize>; 2] {
        [0, 1].map(|side| self.buffers.iter().position(|buffer| !buffer.ended && self.side_of(&buffer.stream) == side))
    }

    /// Takes one step of such a join, if there is one to take.
    fn zip(&mut self, now: Instant, turns: &mut Vec<Turn>) -> bool {
        let paired = self.paired();
        let [left, right] = [0, 1].map(|side| match paired[side].map(|index| &self.buffers[index].reorder) {
            Some(reorder) => match reorder.peek() {
                Some(batch) if batch.end => Side::Ending,
                Some(_) => Side::Ready(reorder.next_seq()),
                None => Side::Awaiting(reorder.next_seq()),
            },
            None if self.has_ended[side] => Side::Over,
            None => Side::Awaiting(0),
        });
        let Some(step) = zip_step(left, right) else { return false };
        let skipped_to = paired.map(|index| index.map_or(0, |index| self.buffers[index].skipped_to));
        let mut take = |side: usize, other: ZipStep| self.release(now, paired[side].filter(|_| step != other)?, 1);
        let mut taken = [take(0, ZipStep::Right), take(1, ZipStep::Left)];
        if let [Some((left, pair)), Some((right, rest))] = &mut taken {
            // The pair travels on as the left tuple. The right one goes on empty, to be confirmed.
            left.sides[1] = std::mem::take(&mut right.sides[1]);
            if pair.fault.is_some() || rest.fault.is_some() {
                left.sides = Default::default();
            }
        }
        for (side, turn) in taken.into_iter().enumerate() {
            // A tuple whose partner was dropped makes no pair.
            let is_widowed = |step: &Step| !step.end && step.first < skipped_to[1 - side];
            turns.extend(turn.map(|(step, output)| match is_widowed(&step) {
                true => (Step { sides: Default::default(), ..step }, output),
                false => (step, output),
            }));
        }
        true
    }
}
