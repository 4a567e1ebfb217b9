//! A stage's or sink's reorder buffers, one for each stream, kept in step with the plan.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::run::Run;
use crate::{
    envelope::Envelope,
    graph::topology::Seat,
    ids::{NodeId, StreamId},
    membership::StreamInfo,
    ordering::{Parts, Reorder},
    series::Series,
};

/// A source's device that was evicted may come back for this long, and go on where it was.
pub(super) const ABSENT_STREAMS_KEPT_FOR: Duration = Duration::from_secs(120);

pub(super) struct Lane<T> {
    pub stream: Arc<StreamInfo>,
    pub reorder: Reorder<Envelope>,
    /// Whether its end has been released.
    pub ended: bool,
    pub absent_since: Option<Instant>,
    pub state: T,
}

impl<T> Lane<T> {
    /// Releases up to `most` tuples whose turn has come: their envelope from each path.
    pub fn release(&mut self, now: Instant, most: usize) -> Option<Parts<Envelope>> {
        let (_, mut parts) = self.reorder.pop(most)?;
        parts.iter_mut().for_each(|part| part.leave_queue(now));
        self.ended |= parts[0].end;
        Some(parts)
    }

    /// The same, for as many series as it takes.
    pub fn release_all(&mut self, now: Instant, mut most: usize) -> impl Iterator<Item = Parts<Envelope>> {
        std::iter::from_fn(move || self.release(now, most).inspect(|parts| most -= parts[0].count()))
    }
}

/// In the order in which the streams appeared.
pub(super) struct Lanes<T>(pub Vec<Lane<T>>);

impl<T: Default> Lanes<T> {
    pub fn get(&mut self, stream: StreamId) -> Option<&mut Lane<T>> {
        self.0.iter_mut().find(|lane| lane.stream.id == stream)
    }

    /// Opens a lane for each stream that leads to `node` here, and closes those long absent.
    pub fn follow_plan(&mut self, run: &Run, node: NodeId, now: Instant) {
        let (plan, streams) = (run.plan(), run.streams());
        let own_only = run.topology.node(node).seat() == Some(Seat::WithSource);
        for stream in plan.streams().filter_map(|stream| streams.0.get(&stream.id)) {
            let paths = run.topology.paths(stream.source, node);
            if let Some(lane) = self.get(stream.id) {
                lane.stream = stream.clone();
            } else if paths > 0 && (!own_only || stream.device == run.host.me) {
                let reorder = Reorder::new(stream.first, paths);
                self.0.push(Lane {
                    stream: stream.clone(),
                    reorder,
                    ended: false,
                    absent_since: None,
                    state: T::default(),
                });
            }
        }
        self.0.retain_mut(|lane| {
            let absent = !streams.0.contains_key(&lane.stream.id);
            lane.absent_since = absent.then(|| lane.absent_since.unwrap_or(now));
            lane.absent_since.is_none_or(|since| now - since < ABSENT_STREAMS_KEPT_FOR)
        });
    }

    pub fn depth(&self) -> u64 {
        self.0.iter().map(|lane| lane.reorder.depth() as u64).sum()
    }
}
