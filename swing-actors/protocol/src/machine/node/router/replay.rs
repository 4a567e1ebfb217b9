//! Where a replay is decided.
//!
//! A device that has acknowledged tuples may still hold their only results. So the router keeps those tuples, by
//! device, until the floor passes them. While such a device is silent or gone, the router asks the next stages and sinks
//! what they have, and sends the rest elsewhere. Nothing before this unit runs again.

use std::{collections::BTreeMap, ops::Range};

use crate::{
    delivery::ReplayLog,
    ids::{DeviceId, Incarnation, NodeId, StreamId},
    machine::node::messages::Output,
    membership::View,
    topology::NodeKind,
    tuple::Batch,
    wire::PeerNote,
};

/// A device's part in the run. One that starts afresh has lost what it held.
pub(super) type Holder = (DeviceId, Incarnation);

pub(super) struct Replay {
    unit: NodeId,
    /// The first stages and sinks that the unit's results reach.
    takers: Vec<NodeId>,
    logs: BTreeMap<Holder, ReplayLog>,
}

impl Replay {
    pub fn new(view: &View, unit: NodeId) -> Self {
        let mut takers = view.topology.downstream(unit, |node| node.kind() == NodeKind::Unit);
        takers.retain(|id| view.topology.node(*id).kind() != NodeKind::Unit);
        Self { unit, takers, logs: BTreeMap::new() }
    }

    /// Keeps tuples whose results are with `holder`.
    pub fn keep(&mut self, holder: Holder, batch: Batch, floor: u64) {
        drop(self.logs.entry(holder).or_default().keep(batch, floor));
    }

    pub fn release(&mut self, stream: StreamId, floor: u64) {
        self.logs.retain(|_, log| {
            log.release(stream, floor);
            !log.is_empty()
        });
    }

    /// Asks about the tuples of holders that are in doubt. It is repeated, as notes get lost and sinks change.
    pub fn ask(&self, view: &View, out: &mut Vec<Output>) {
        let doubted = self.logs.iter().filter(|(holder, _)| is_in_doubt(view, **holder));
        let mut streams: Vec<_> = doubted.flat_map(|(_, log)| log.streams()).collect();
        streams.sort_unstable();
        streams.dedup();
        for stream in streams.into_iter().filter_map(|id| view.plan.stream(id)) {
            for &taker in self.takers.iter().filter(|taker| stream.reaches(**taker, &view.topology)) {
                let ask = PeerNote::Ask { router: self.unit, taker, stream: stream.id };
                let devices = view.plan.takers(&view.topology, taker, stream.device);
                out.extend(devices.into_iter().map(|member| Output::Note(member.id, ask.clone())));
            }
        }
    }

    /// Takes the answer of a stage or sink, and gives the tuples to send again.
    pub fn missing(&mut self, view: &View, stream: StreamId, received: &[Range<u64>]) -> Vec<Batch> {
        let doubted = self.logs.iter_mut().filter(|(holder, _)| is_in_doubt(view, **holder));
        doubted.flat_map(|(_, log)| log.take_missing(stream, received)).collect()
    }

    pub fn bytes(&self) -> usize {
        self.logs.values().map(ReplayLog::bytes).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.logs.values().all(ReplayLog::is_empty)
    }
}

fn is_in_doubt(view: &View, (device, incarnation): Holder) -> bool {
    !view.hears(device) || view.plan.member(device).is_none_or(|member| member.status.incarnation != incarnation)
}
