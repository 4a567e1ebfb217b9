//! The courier: it takes tuples to a node whose instances are fixed, a stage or a sink.
//!
//! Watchers come and go, and a stateful unit can move. So it keeps each tuple until the floor passes it, and replays all
//! that it keeps to any new instance.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use rustc_hash::FxHashMap;

use super::{
    messages::{Input, Output},
    streams::{Gauge, Streams},
};
use crate::{
    delivery::{Outbox, ReplayLog},
    ids::{DeviceId, Incarnation, NodeId, StreamId},
    machine::Machine,
    membership::{Member, View},
    report::{ActorKind, ActorReport},
    topology::Placement,
    tuple::{Batch, count_all},
    wire::Response,
};

/// One instance: its device, that device's part in the run, and its seat's generation.
type Taker = (DeviceId, Incarnation, u32);

pub(crate) struct Courier {
    view: Arc<View>,
    node: NodeId,
    streams: Streams,
    /// There is none where the one instance cannot be replaced.
    log: Option<ReplayLog>,
    takers: BTreeMap<StreamId, Vec<Taker>>,
    outboxes: BTreeMap<Taker, Outbox<Batch>>,
    sent: FxHashMap<u64, (Taker, Vec<Batch>)>,
    requests: u64,
    gauge: Gauge,
    report: ActorReport,
}

impl Courier {
    pub fn new(view: Arc<View>, node: NodeId) -> Self {
        let placement = view.topology.node(node).placement();
        let log = matches!(placement, Some(Placement::Watchers | Placement::Assigned)).then(ReplayLog::default);
        let (streams, takers, outboxes, sent, gauge) = Default::default();
        let report = ActorReport::new(ActorKind::Courier, Some(node));
        Self { view, node, streams, log, takers, outboxes, sent, requests: 0, gauge, report }
    }

    fn follow(&mut self) {
        let View { plan, topology, .. } = &*self.view.clone();
        self.streams.follow(&self.view).into_iter().for_each(|stream| self.release(stream, u64::MAX));
        let generation = plan.seat(self.node).map_or(0, |seat| seat.generation);
        let taker = |member: &Member| (member.id, member.status.incarnation, generation);
        let before = std::mem::take(&mut self.takers);
        for stream in plan.streams_and_replays().filter(|it| it.is_flowing() && it.reaches(self.node, topology)) {
            let takers: Vec<_> = plan.takers(topology, self.node, stream.device).into_iter().map(taker).collect();
            for new in takers.iter().filter(|it| before.get(&stream.id).is_none_or(|before| !before.contains(it))) {
                self.outboxes.entry(*new).or_default().extend(self.log.iter().flat_map(|log| log.copies(stream.id)));
            }
            self.takers.insert(stream.id, takers);
        }
        self.outboxes.retain(|taker, _| self.takers.values().any(|takers| takers.contains(taker)));
    }

    fn release(&mut self, stream: StreamId, floor: u64) {
        self.log.iter_mut().for_each(|log| log.release(stream, floor));
        for outbox in self.outboxes.values_mut() {
            outbox.retain(|batch| batch.key.stream != stream || batch.end_seq() > floor);
        }
    }

    fn forward(&mut self, batch: Batch) {
        let (stream, floor) = (batch.key.stream, self.streams.floor(batch.key.stream));
        let Some(takers) = self.takers.get(&stream) else { return };
        let queue = |batch: Batch| {
            takers.iter().for_each(|taker| self.outboxes.entry(*taker).or_default().extend([batch.clone()]));
        };
        match &mut self.log {
            Some(log) => log.keep(batch, floor).for_each(queue),
            None => [batch].into_iter().for_each(queue),
        }
    }

    fn settle(&mut self, now: Instant, id: u64, response: &Response) {
        let Some((taker, mut batches)) = self.sent.remove(&id) else { return };
        let Some(outbox) = self.outboxes.get_mut(&taker) else { return };
        if let Response::Received = response {
            self.report.tuples_out += count_all(&batches) as u64;
            outbox.received();
        } else {
            batches.retain(|batch| batch.end_seq() > self.streams.floor(batch.key.stream));
            outbox.refused(now, batches);
        }
    }

    fn pump(&mut self, now: Instant, out: &mut Vec<Output>) {
        for (taker, outbox) in self.outboxes.iter_mut().filter(|(taker, _)| self.view.hears(taker.0)) {
            while let Some(batches) = outbox.next_request(now) {
                self.requests += 1;
                self.sent.insert(self.requests, (*taker, batches.clone()));
                out.push(Output::Send { id: self.requests, to: taker.0, batches, time_limit: None, transfer: None });
            }
        }
        let bytes = self.log.as_ref().map_or_else(|| self.outboxes.values().map(Outbox::bytes).sum(), ReplayLog::bytes);
        self.gauge.set(bytes, out);
    }

    fn report(&self) -> Box<ActorReport> {
        Box::new(ActorReport {
            mailbox: self.outboxes.values().map(Outbox::waiting).sum::<usize>() as u64,
            holding: !self.outboxes.values().all(Outbox::is_idle)
                || self.log.as_ref().is_some_and(|log| !log.is_empty()),
            ..self.report.clone()
        })
    }
}

impl Machine for Courier {
    type Input = Input;
    type Output = Output;

    fn handle(&mut self, now: Instant, input: Input, out: &mut Vec<Output>) {
        match input {
            Input::Forward(batches) => {
                self.report.tuples_in += count_all(&batches) as u64;
                self.gauge.see(&batches);
                batches.into_iter().for_each(|batch| self.forward(batch));
            }
            Input::Answered(id, response) => self.settle(now, id, &response),
            Input::Watermark(watermark) => {
                self.streams.set_watermark(&watermark);
                self.release(watermark.stream, watermark.floor);
            }
            Input::View(view) => {
                self.view = view;
                self.follow();
            }
            Input::Sample => return out.push(Output::Report(self.report())),
            Input::Stop(_) => return out.push(Output::Stopped(self.report())),
            _ => return,
        }
        self.pump(now, out);
    }

    fn next_wake(&self) -> Option<Instant> {
        let heard = self.outboxes.iter().filter(|(taker, _)| self.view.hears(taker.0));
        heard.filter_map(|(_, outbox)| outbox.next_wake()).min()
    }

    fn wake(&mut self, now: Instant, out: &mut Vec<Output>) {
        self.pump(now, out);
    }
}
