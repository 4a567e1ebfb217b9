//! How tuples, watermarks and notes pass between a run's machines, on this device and across the network.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use rand::RngExt;
use rand_pcg::Pcg64Mcg;

use super::messages::{Output, Part, ToWorker};
use crate::{
    ids::{DeviceId, NodeId, RunId, StreamId},
    machine::node::{
        Audience, Child, ChildId, Delivery, Input, Reply, courier::Courier, router::Router, sink::Sink, stage::Stage,
    },
    membership::{StreamInfo, View},
    routing::{Ack, RouterConfig},
    state::Transfer,
    topology::{Node, Placement, Role},
    tuple::{Batch, Payload, Series},
    wire::{Note, PeerNote, Response, Watermark, WireTuples, Work, plausible},
};

/// Results beyond this travel apart from their ACK, which would otherwise wait long behind them.
const MAX_RIDING_BYTES: usize = 1 << 20;

pub(super) struct Traffic {
    pub view: Arc<View>,
    run: RunId,
    epoch: Instant,
    unit_timeout: Option<Duration>,
    rate: Option<f64>,
    /// By node, whether it needs the tuples that only rebuild state in a resumed run.
    rebuilding: Vec<bool>,
    pub rng: Pcg64Mcg,
    pub children: BTreeSet<ChildId>,
    /// This device's own streams.
    pub sources: BTreeMap<StreamId, ChildId>,
    watermarks: BTreeMap<StreamId, Arc<Watermark>>,
    /// While this device is full, the reach that it keeps to without waiting to be told.
    own_reach: Option<u32>,
    /// Whether a flowing stream's source on another device, or its sink, has been heard since this was last cleared.
    pub has_news: bool,
    /// Its own streams that have finished. With no master to say so, their sinks go on confirming.
    pub finished: BTreeSet<StreamId>,
    /// Its part is over, so no more machines are started.
    pub closed: bool,
}

impl Traffic {
    pub fn new(part: &Part, view: Arc<View>, rng: Pcg64Mcg) -> Self {
        let (children, sources, watermarks) = Default::default();
        let (run, epoch, unit_timeout, rate) = (part.run, part.epoch, part.spec.unit_timeout, part.share.rate);
        let topology = &part.topology;
        let is_rebuilt = |node: &Node| node.zips() || part.spec.resume.as_ref().is_some_and(|it| it.rebuilds(node));
        let leads_there = |from| topology.iter().any(|(id, node)| is_rebuilt(node) && topology.leads_to(from, id));
        Self {
            rebuilding: topology.iter().map(|(id, _)| leads_there(id)).collect(),
            view,
            run,
            epoch,
            unit_timeout,
            rate,
            rng,
            children,
            sources,
            watermarks,
            own_reach: None,
            has_news: false,
            finished: BTreeSet::new(),
            closed: false,
        }
    }

    pub fn start(&mut self, id: ChildId, child: Child, out: &mut Vec<Output>) {
        self.children.insert(id);
        out.extend([Output::Start(id, child), Output::Child(id, Input::View(self.view.clone()))]);
        out.extend(
            self.watermarks.values().map(|watermark| Output::Child(id, Input::Watermark(self.limited(watermark)))),
        );
    }

    pub fn broadcast(&self, input: impl Fn() -> Input, out: &mut Vec<Output>) {
        out.extend(self.children.iter().map(|id| Output::Child(*id, input())));
    }

    pub fn set_view(&mut self, view: View, out: &mut Vec<Output>) {
        self.view = Arc::new(view);
        let plan = &self.view.plan;
        self.watermarks.retain(|stream, _| plan.stream(*stream).is_some_and(StreamInfo::is_flowing));
        self.broadcast(|| Input::View(self.view.clone()), out);
        out.push(Output::View(Some(self.view.clone())));
    }

    pub fn floor(&self, stream: StreamId) -> u64 {
        self.watermarks.get(&stream).map_or(0, |watermark| watermark.floor)
    }

    /// Whether any source is holding work back, perhaps because this device's last note to it was lost.
    pub fn is_held_back(&self) -> bool {
        self.watermarks.values().any(|watermark| watermark.reach.is_some())
    }

    /// Takes a watermark of a source on this device.
    pub fn publish(&mut self, watermark: Watermark, audience: Audience, out: &mut Vec<Output>) {
        let View { plan, topology, me, .. } = &*self.view;
        if audience != Audience::Nobody
            && plan.stream(watermark.stream).is_some_and(|it| topology.travels_from(it.source))
        {
            let told = plan.members.iter().filter(|it| audience == Audience::Everyone || plan.is_hub(topology, it));
            for member in told.filter(|member| member.id != *me && self.view.hears(member.id)) {
                out.push(self.note(member.id, PeerNote::Watermark(watermark.clone())));
            }
        }
        self.raise(watermark, out);
    }

    pub fn set_own_reach(&mut self, reach: Option<u32>, out: &mut Vec<Output>) {
        if std::mem::replace(&mut self.own_reach, reach) != reach {
            self.watermarks.values().for_each(|watermark| self.hand_down(watermark, out));
        }
    }

    /// Tells the sources' devices whether this one is full.
    pub fn tell_sources(&mut self, now: Instant, out: &mut Vec<Output>) {
        let flowing = self.view.plan.streams.iter().filter(|stream| stream.is_flowing());
        let flowing =
            flowing.filter(|stream| stream.device == self.view.me || self.view.topology.travels_from(stream.source));
        for device in BTreeSet::from_iter(flowing.map(|stream| stream.device)) {
            self.post(now, device, PeerNote::Full(self.own_reach), out);
        }
    }

    pub fn post(&mut self, now: Instant, to: DeviceId, note: PeerNote, out: &mut Vec<Output>) {
        match to == self.view.me {
            true => self.take_note(now, to, note, out),
            false => out.push(self.note(to, note)),
        }
    }

    pub fn take_note(&mut self, now: Instant, from: DeviceId, note: PeerNote, out: &mut Vec<Output>) {
        let takers: Vec<_> = match note {
            PeerNote::Watermark(watermark) => return self.raise(watermark.checked(), out),
            PeerNote::Service { index, message } => return out.push(Output::Service { index, from, message }),
            PeerNote::Confirm(ref confirmation) => {
                self.has_news |= !self.finished.contains(&confirmation.stream);
                self.sources.get(&confirmation.stream).copied().into_iter().collect()
            }
            PeerNote::Nudge(stream) => self.sources.get(&stream).copied().into_iter().collect(),
            PeerNote::Full(_) => self.sources.values().copied().collect(),
            PeerNote::Ask { taker, .. } => self.instance(now, taker, out).into_iter().collect(),
            PeerNote::Received { router, .. } => vec![ChildId::Router(router)],
        };
        let takers = takers.into_iter().filter(|id| self.children.contains(id));
        out.extend(takers.map(|id| Output::Child(id, Input::Note(from, note.clone()))));
    }

    /// Passes the output of a node along each of its edges.
    pub fn emit(&mut self, now: Instant, from: NodeId, mut batches: Vec<Batch>, out: &mut Vec<Output>) {
        let view = self.view.clone();
        let edges = view.topology.edges_from(from);
        for (position, edge) in edges.iter().enumerate().filter(|_| !self.closed).collect::<Vec<_>>() {
            let mut batches = if position + 1 == edges.len() { std::mem::take(&mut batches) } else { batches.clone() };
            let (mut is_all_mine, mut unwritten) = (true, Vec::new());
            batches.retain_mut(|batch| {
                let Some(stream) = view.plan.stream(batch.key.stream) else { return false };
                batch.key.path = batch.key.path.saturating_add(edge.path_offsets[stream.source.index()]);
                is_all_mine &= stream.device == view.me;
                if !self.rebuilding[edge.to.index()] || batch.end {
                    unwritten.extend(empty_what_is_written(batch, stream));
                }
                stream.reaches(edge.to, &view.topology)
            });
            batches.append(&mut unwritten);
            match view.topology.node(edge.to).placement() {
                _ if batches.is_empty() => {}
                None => self.forward(now, ChildId::Router(edge.to), batches, out),
                // Its instance is here for good, so nothing need be kept for another.
                Some(Placement::WithSource) if is_all_mine => self.deliver(now, edge.to, local(batches), out),
                Some(Placement::Master) if view.is_master() => self.deliver(now, edge.to, local(batches), out),
                Some(_) => self.forward(now, ChildId::Courier(edge.to), batches, out),
            }
        }
    }

    /// Sends tuples to the instance of a router's or courier's node on any device.
    pub fn send(
        &mut self,
        now: Instant,
        from: (ChildId, u64),
        to: DeviceId,
        (batches, time_limit, transfer): (Vec<Batch>, Option<Duration>, Option<Box<Transfer>>),
        out: &mut Vec<Output>,
    ) {
        let (node, reply) = (from.0.node(), Reply::Local(from.0, from.1));
        if to == self.view.me {
            return self.deliver(now, node, Delivery { batches, time_limit, transfer, reply }, out);
        }
        let (tuples, epoch) = (self.pack(now, &batches), self.view.plan.epoch());
        let work = Work { run: self.run, node, asker: self.view.me, epoch, time_limit, tuples, transfer };
        let relay = self.view.relay_for(to);
        out.push(Output::Up(ToWorker::Request { from, via: relay.unwrap_or(to), onward: relay.map(|_| to), work }));
    }

    pub fn take_request(
        &mut self,
        now: Instant,
        (from, id): (DeviceId, u64),
        work: Work,
        transit: Duration,
        out: &mut Vec<Output>,
    ) {
        let reply = Reply::Remote { from, id, asker: work.asker };
        let is_known = |watermark: &Watermark| self.view.plan.stream(watermark.stream).is_some();
        let is_current = work.epoch <= self.view.plan.epoch() && work.tuples.watermarks.iter().all(is_known);
        match is_current.then(|| self.unpack(now, work.tuples, transit, out)).flatten() {
            Some(batches) => self.deliver(
                now,
                work.node,
                Delivery { batches, time_limit: work.time_limit.map(plausible), transfer: work.transfer, reply },
                out,
            ),
            None => self.respond(reply, Response::NotReady, out),
        }
    }

    pub fn take_response(
        &mut self,
        now: Instant,
        (child, id): (ChildId, u64),
        mut response: Response,
        transit: Duration,
        out: &mut Vec<Output>,
    ) {
        if let Response::Ack { results, .. } = &mut response
            && let Some(results) = results.take()
        {
            match self.unpack(now, results, transit, out) {
                Some(results) => self.emit(now, child.node(), results, out),
                None => response = Response::Lost,
            }
        }
        self.respond(Reply::Local(child, id), response, out);
    }

    /// Passes on a unit's results, and answers the request for them. If they are for the asking device alone, they ride
    /// in the ACK, which saves a request.
    pub fn acknowledge(
        &mut self,
        now: Instant,
        unit: NodeId,
        (reply, ack, emitted): (Reply, Ack, bool),
        results: Vec<Batch>,
        out: &mut Vec<Output>,
    ) {
        let response = match reply {
            Reply::Remote { asker, .. } if self.can_ride(unit, &results, asker) => {
                Response::Ack { ack, results: Some(self.pack(now, &results)), holds_results: emitted }
            }
            _ => {
                self.emit(now, unit, results, out);
                Response::Ack { ack, results: None, holds_results: true }
            }
        };
        self.respond(reply, response, out);
    }

    pub fn respond(&self, reply: Reply, response: Response, out: &mut Vec<Output>) {
        match reply {
            Reply::Local(child, id) if self.children.contains(&child) => {
                out.push(Output::Child(child, Input::Answered(id, response)))
            }
            Reply::Remote { from, id, .. } => out.push(Output::Up(ToWorker::Respond { to: from, id, response })),
            _ => {}
        }
    }

    fn note(&self, to: DeviceId, note: PeerNote) -> Output {
        Output::Up(match self.view.relay_for(to) {
            Some(master) => ToWorker::Note(master, Note::Relay { from: self.view.me, to, note }),
            None => ToWorker::Note(to, Note::Peer(note)),
        })
    }

    fn raise(&mut self, watermark: Watermark, out: &mut Vec<Output>) {
        let is_newer = self.watermarks.get(&watermark.stream).is_none_or(|known| known.serial < watermark.serial);
        if is_newer && self.view.plan.stream(watermark.stream).is_some_and(StreamInfo::is_flowing) {
            let watermark = Arc::new(watermark);
            self.has_news |= !self.sources.contains_key(&watermark.stream);
            self.hand_down(&watermark, out);
            self.watermarks.insert(watermark.stream, watermark);
        }
    }

    fn hand_down(&self, watermark: &Arc<Watermark>, out: &mut Vec<Output>) {
        let watermark = self.limited(watermark);
        let takers = self.children.iter().filter(|id| !matches!(id, ChildId::Source(..)));
        out.extend(takers.map(|id| Output::Child(*id, Input::Watermark(watermark.clone()))));
    }

    fn limited(&self, watermark: &Arc<Watermark>) -> Arc<Watermark> {
        match self.own_reach {
            Some(own) if watermark.reach.is_none() => {
                Arc::new(Watermark { reach: Some(own), ..Watermark::clone(watermark) })
            }
            _ => watermark.clone(),
        }
    }

    /// Routers and couriers start with their first tuple, since most devices need few of them.
    fn forward(&mut self, now: Instant, id: ChildId, batches: Vec<Batch>, out: &mut Vec<Output>) {
        if !self.children.contains(&id) {
            let config = RouterConfig {
                unit_timeout: self.unit_timeout,
                target_rate: self.rate,
                seed: self.rng.random(),
                ..Default::default()
            };
            let child: Child = match id {
                ChildId::Router(node) => Box::new(Router::new(now, self.view.clone(), node, config)),
                _ => Box::new(Courier::new(self.view.clone(), id.node())),
            };
            self.start(id, child, out);
        }
        out.push(Output::Child(id, Input::Forward(batches)));
    }

    /// This device's instance of a node. Stages, and sinks of its own streams, start when they are first needed.
    fn instance(&mut self, now: Instant, node: NodeId, out: &mut Vec<Output>) -> Option<ChildId> {
        let id = ChildId::Instance(node);
        if !self.children.contains(&id) && !self.closed {
            let child: Child = match self.view.topology.role(node)? {
                Role::Stage(_) => Box::new(Stage::new(&self.view, node, self.unit_timeout)),
                Role::Sink(Placement::WithSource) => Box::new(Sink::new(now, self.view.clone(), node, None)),
                _ => return None,
            };
            self.start(id, child, out);
        }
        Some(id).filter(|_| !self.closed)
    }

    fn deliver(&mut self, now: Instant, node: NodeId, delivery: Delivery, out: &mut Vec<Output>) {
        let taker = match &delivery.transfer {
            Some(it) if it.is_for_keeper => Some(ChildId::Keeper(node)).filter(|id| self.children.contains(id)),
            _ => self.instance(now, node, out),
        };
        match taker {
            Some(id) => out.push(Output::Child(id, Input::Deliver(delivery))),
            None => self.respond(delivery.reply, Response::NotReady, out),
        }
    }

    fn can_ride(&self, unit: NodeId, results: &[Batch], asker: DeviceId) -> bool {
        let View { plan, topology, .. } = &*self.view;
        let goes_only_there = |node, same: &[Batch]| {
            let takers = plan.stream(same[0].key.stream).map(|stream| plan.takers(topology, node, stream.device));
            matches!(takers.as_deref(), Some([only]) if only.id == asker)
        };
        let by_stream = || results.chunk_by(|a, b| a.key.stream == b.key.stream);
        results.iter().map(Series::bytes).sum::<usize>() <= MAX_RIDING_BYTES
            && topology.edges_from(unit).iter().all(|edge| by_stream().all(|same| goes_only_there(edge.to, same)))
    }

    fn pack(&self, now: Instant, batches: &[Batch]) -> WireTuples {
        let watermark =
            |stream| self.watermarks.get(&stream).map_or_else(|| Watermark::new(stream), |it| Watermark::clone(it));
        WireTuples::pack(batches, now, watermark)
    }

    fn unpack(
        &mut self,
        now: Instant,
        tuples: WireTuples,
        transit: Duration,
        out: &mut Vec<Output>,
    ) -> Option<Vec<Batch>> {
        for watermark in
            tuples.watermarks.iter().filter(|it| !self.sources.contains_key(&it.stream)).cloned().collect::<Vec<_>>()
        {
            self.raise(watermark.checked(), out);
        }
        tuples.unpack(|stream| self.sources.contains_key(&stream).then_some(self.epoch), now, transit)
    }
}

fn local(batches: Vec<Batch>) -> Delivery {
    Delivery { batches, time_limit: None, transfer: None, reply: Reply::Unwanted }
}

/// Empties the tuples whose results an earlier run has written, so that no unit works on them again. Returns the others
/// as a batch of their own, if it has both kinds.
fn empty_what_is_written(batch: &mut Batch, stream: &StreamInfo) -> Option<Batch> {
    let written = match batch.end {
        // An end before that place is an interruption, and what it brings is of state that is half rebuilt.
        true => usize::from(stream.is_sealed || batch.key.seq < stream.write_from),
        false => stream.write_from.saturating_sub(batch.key.seq).min(batch.count() as u64) as usize,
    };
    let rest = (0 < written && written < batch.count()).then(|| batch.slice(written..batch.count()));
    if written > 0 {
        batch.payload = Payload::empty(written);
    }
    rest
}
