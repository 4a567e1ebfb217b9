//! The router of one unit on one device. It keeps a [`routing::Router`] in step with the plan and the links, and
//! [replays](replay) what a lost instance had acknowledged.

pub mod replay;

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use rustc_hash::FxHashMap;

use self::replay::{Holder, Replay};
use super::{
    messages::{Input, Output},
    streams::{Gauge, Streams},
};
use crate::{
    ids::{DeviceId, Incarnation, NodeId, StreamId},
    machine::Machine,
    membership::{Link, Member, Reach, View},
    report::{ActorKind, ActorReport, Detail},
    routing::{self, Ack, Action, Downstream, RequestId, RouterConfig, Setback, Ticket, patience},
    topology::NodeKind,
    tuple::{Batch, Fault, Series, count_all, gaps},
    wire::{PeerNote, Response},
};

/// Connections between workers form well within this; after it, tuples go by way of the master.
const RELAY_AFTER: Duration = Duration::from_millis(500);
const MAX_DEPARTED: usize = 64;

pub(crate) struct Router {
    view: Arc<View>,
    node: NodeId,
    router: routing::Router<Batch>,
    is_pure: bool,
    streams: Streams,
    /// Those that have ended, until the last of their tuples has come back.
    closed: Vec<StreamId>,
    downstreams: BTreeMap<DeviceId, Incarnation>,
    /// Whether any of them has left the plan, and stays only until it has answered.
    is_draining: bool,
    /// What the latest to go had finished, newest first.
    departed: Vec<(DeviceId, u64)>,
    /// The open requests to other devices.
    sent: FxHashMap<u64, (Holder, Vec<Batch>)>,
    replay: Replay,
    /// The depth of its unit in the graph, and that of the deepest sink.
    depths: (u32, u32),
    /// When it starts to use the instances that only the master can reach, as it has no others.
    relay_at: Option<Instant>,
    is_relaying: bool,
    /// Whether to say so when a tuple runs past a learned limit.
    warns_of_overrun: bool,
    retried: u64,
    gauge: Gauge,
    report: ActorReport,
}

impl Router {
    /// `config` needs only what the plan and the graph do not tell.
    pub fn new(now: Instant, view: Arc<View>, node: NodeId, config: RouterConfig) -> Self {
        let topology = &view.topology;
        let is_unit = |id: &NodeId| topology.node(*id).kind() == NodeKind::Unit;
        let later = topology.downstream(node, |node| node.kind() == NodeKind::Unit);
        let config = RouterConfig {
            policy: view.plan.policy,
            pure: topology.node(node).pure,
            batch: topology.node(node).batch.into(),
            feeds_impure: later.into_iter().filter(is_unit).any(|id| !topology.node(id).pure),
            target_rate: config.target_rate.or(topology.settings.target_rate),
            ..config
        };
        let deepest = topology.of_kind(NodeKind::Sink).map(|(sink, _)| topology.depth(sink)).max().unwrap_or(1);
        Self {
            router: routing::Router::new(config, now),
            is_pure: config.pure && !config.feeds_impure,
            streams: Streams::default(),
            closed: Vec::new(),
            downstreams: BTreeMap::new(),
            is_draining: false,
            departed: Vec::new(),
            sent: FxHashMap::default(),
            replay: Replay::new(&view, node),
            depths: (topology.depth(node), deepest),
            relay_at: None,
            is_relaying: false,
            warns_of_overrun: config.unit_timeout.is_none(),
            retried: 0,
            gauge: Gauge::default(),
            report: ActorReport::new(ActorKind::Router, Some(node)),
            view,
            node,
        }
    }

    /// Matches the routing table to the plan and the links.
    fn reroute(&mut self, now: Instant) {
        let view = self.view.clone();
        self.router.set_policy(view.plan.policy);
        let hosts = view.plan.hosts_of(self.node).map(|member| (member, view.reach(member.id)));
        let hosts: Vec<_> = hosts.filter(|(_, reach)| *reach != Reach::Down).collect();
        let current: BTreeMap<_, _> = hosts.iter().map(|(member, _)| (member.id, member.status.incarnation)).collect();
        self.is_draining = false;
        for (device, incarnation) in std::mem::replace(&mut self.downstreams, current) {
            // The news that a device has left can overtake its last ACK, which is still worth waiting for.
            let owes_an_answer =
                || view.link(device) == Some(Link::Up) && self.sent.values().any(|(to, _)| to.0 == device);
            match self.downstreams.get(&device) {
                Some(current) if *current == incarnation => {}
                None if owes_an_answer() => {
                    self.router.set_downstream(now, device, Downstream { accepting: false, ..Downstream::default() });
                    self.downstreams.insert(device, incarnation);
                    self.is_draining = true;
                }
                _ => self.remove(now, device),
            }
        }
        let any_at = |wanted| hosts.iter().any(|(member, reach)| *reach == wanted && member.is_accepting());
        let (any_direct, any_relayed) = (any_at(Reach::Direct), any_at(Reach::Relayed));
        self.relay_at = (!any_direct && any_relayed).then(|| self.relay_at.unwrap_or(now + RELAY_AFTER));
        self.is_relaying = self.relay_at.is_some_and(|at| at <= now);
        // Members that have lost their master give up one by one, which must not make the rest repeat side effects.
        let is_in_vain = !self.is_pure && view.link(view.master) == Some(Link::Closed) && view.needs_master();
        for (member, reach) in hosts {
            let is_open = !is_in_vain && (reach == Reach::Direct || reach == Reach::Relayed && self.is_relaying);
            self.router.set_downstream(now, member.id, downstream(member, member.id == view.me, is_open));
            // With nowhere else to go, side effects are not repeated for what may be a hiccup.
            match reach {
                Reach::Suspected if self.is_pure || any_direct || any_relayed => self.router.suspect(now, member.id),
                _ => self.router.recover(now, member.id),
            }
        }
    }

    fn remove(&mut self, now: Instant, device: DeviceId) {
        if let Some(stats) = self.router.stats().into_iter().find(|stats| stats.device == device) {
            self.departed.truncate(MAX_DEPARTED - 1);
            self.departed.insert(0, (device, stats.done));
        }
        self.router.remove_downstream(now, device);
    }

    /// Queues batches, and returns how many of their tuples were new to it.
    fn push(&mut self, now: Instant, batches: Vec<Batch>, out: &mut Vec<Output>) -> usize {
        let (mut empty, mut taken) = (Vec::new(), 0);
        for batch in batches {
            let Some(span) = self.streams.watermark(batch.key.stream).map(|watermark| watermark.span) else { continue };
            let left = |span| patience(span, self.depths.0, self.depths.1).saturating_sub(batch.waited);
            let drop_after = span.filter(|_| !batch.end).and_then(|span| now.checked_add(left(span)));
            for piece in batch.split_at_gaps() {
                if piece.payload.is_empty() {
                    empty.push(piece);
                } else {
                    let ticket = Ticket { key: piece.key, born: piece.born, drop_after, live: span.is_some() };
                    taken += self.router.push(ticket, Batch { queued_at: now, ..piece });
                }
            }
        }
        // With no items there is nothing for the unit to do, so they skip the trip.
        out.extend((!empty.is_empty()).then_some(Output::Emit(empty)));
        taken
    }

    fn settle(&mut self, now: Instant, id: u64, response: Response, out: &mut Vec<Output>) {
        let sent = self.sent.remove(&id);
        let Response::Ack { ack, holds_results, .. } = response else {
            let in_flight = self.router.in_flight();
            self.router.refused(now, RequestId(id));
            if let Response::Lost = response {
                self.retried += in_flight.saturating_sub(self.router.in_flight()) as u64;
            }
            return;
        };
        if let Some((holder, batches)) = sent.filter(|_| holds_results) {
            completed(batches, &ack)
                .for_each(|done| self.replay.keep(holder, done.clone(), self.streams.floor(done.key.stream)));
        }
        if ack.setbacks.iter().any(|(_, setback)| *setback == Setback::TimedOut)
            && std::mem::take(&mut self.warns_of_overrun)
        {
            out.push(Output::Warn(format!(
                "`{}` took far longer over a tuple than before, so the tuple is being tried again with more time; \
                 --unit-timeout sets a fixed limit",
                self.view.topology.node(self.node).name
            )));
        }
        self.router.ack(now, RequestId(id), ack);
    }

    fn pump(&mut self, now: Instant, out: &mut Vec<Output>) {
        if !self.is_relaying && self.relay_at.is_some_and(|at| at <= now) {
            self.reroute(now);
        }
        let mut given_up = Vec::new();
        while let Some(action) = self.router.poll(now) {
            match action {
                Action::Send { request: RequestId(id), to, tuples: mut batches, time_limit, retries } => {
                    self.retried += u64::from(retries);
                    self.report.tuples_out += count_all(&batches) as u64;
                    batches.iter_mut().for_each(|batch| batch.leave_queue(now));
                    if let Some(incarnation) = self.downstreams.get(&to).filter(|_| to != self.view.me) {
                        self.sent.insert(id, ((to, *incarnation), batches.clone()));
                    }
                    out.push(Output::Send { id, to, batches, time_limit, transfer: None });
                }
                Action::Dropped(batch) => {
                    given_up.push(batch.with_fault(Fault::Dropped { half_done: self.depths.0 > 1 }))
                }
                Action::Failed(batch, error) => given_up.push(batch.with_fault(Fault::failed(&error))),
            }
        }
        out.extend((!given_up.is_empty()).then_some(Output::Emit(given_up)));
        self.gauge.set(self.router.bytes() + self.replay.bytes(), out);
    }

    fn report(&self) -> Box<ActorReport> {
        let (retried, downstreams, departed) = (self.retried, self.router.stats(), self.departed.clone());
        Box::new(ActorReport {
            mailbox: self.router.waiting() as u64,
            holding: !self.router.is_idle() || !self.replay.is_empty(),
            detail: Detail::Router { retried, downstreams, departed },
            ..self.report.clone()
        })
    }
}

impl Machine for Router {
    type Input = Input;
    type Output = Output;

    fn handle(&mut self, now: Instant, input: Input, out: &mut Vec<Output>) {
        match input {
            Input::Forward(batches) => {
                self.report.tuples_in += count_all(&batches) as u64;
                self.gauge.see(&batches);
                self.push(now, batches, out);
            }
            Input::Answered(id, response) => {
                self.settle(now, id, response, out);
                if self.is_draining {
                    self.reroute(now);
                }
            }
            Input::Watermark(watermark) => {
                self.streams.set_watermark(&watermark);
                self.router.release(watermark.stream, watermark.floor);
                self.router.set_ceiling(watermark.stream, watermark.ceiling());
                self.replay.release(watermark.stream, watermark.floor);
            }
            Input::View(view) => {
                self.view = view;
                for stream in self.streams.follow(&self.view) {
                    self.router.close(stream);
                    self.replay.release(stream, u64::MAX);
                    self.closed.push(stream);
                }
                self.reroute(now);
                self.replay.ask(&self.view, out);
            }
            Input::Note(_, PeerNote::Received { stream, ranges, .. }) => {
                let mut again = self.replay.missing(&self.view, stream, &ranges);
                // The time since the stamp was lost to the failure, and says nothing of the path.
                again.iter_mut().for_each(|batch| batch.waited = now.saturating_duration_since(batch.born));
                self.retried += self.push(now, again, out) as u64;
            }
            Input::Tick => {
                self.router.report(now);
                self.closed.retain(|stream| !self.router.forget(*stream));
                self.replay.ask(&self.view, out);
            }
            Input::Sample => return out.push(Output::Report(self.report())),
            Input::Stop(_) => return out.push(Output::Stopped(self.report())),
            _ => return,
        }
        self.pump(now, out);
    }

    fn next_wake(&self) -> Option<Instant> {
        self.router.next_wake().into_iter().chain(self.relay_at.filter(|_| !self.is_relaying)).min()
    }

    fn wake(&mut self, now: Instant, out: &mut Vec<Output>) {
        self.pump(now, out);
    }
}

fn downstream(member: &Member, local: bool, is_open: bool) -> Downstream {
    let condition = &member.status.condition;
    Downstream {
        slots: member.status.slots,
        local,
        accepting: is_open && member.is_accepting(),
        on_battery: condition.on_battery,
        busy_watts: condition.busy_watts,
    }
}

/// The tuples of a request that its ACK does not set back.
fn completed(batches: Vec<Batch>, ack: &Ack) -> impl Iterator<Item = Batch> + use<> {
    let mut setbacks: Vec<_> = ack.setbacks.iter().map(|(place, _)| u64::from(*place)).collect();
    setbacks.sort_unstable();
    let mut start = 0;
    batches.into_iter().flat_map(move |batch| {
        let places = start..start + batch.count() as u64;
        let (first, within) = (start, setbacks.iter().filter(|place| places.contains(place)));
        start = places.end;
        let done = gaps(places.clone(), within.map(|place| *place..place + 1));
        done.map(|done| batch.slice((done.start - first) as usize..(done.end - first) as usize)).collect::<Vec<_>>()
    })
}
