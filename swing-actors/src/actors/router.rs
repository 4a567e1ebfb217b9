//! The router actor: it feeds a [`Router`] that picks an instance of one unit for each tuple.

use std::{
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use actix::{Actor, ActorContext, AsyncContext, Context, Handler, Message};

use super::{
    alarm::Alarm,
    host::PeerState,
    messages::{Forward, Sample, Sampled, Signal, Wake},
    run::{Run, Streams},
    traffic::Way,
};
use crate::{
    delivery::Handovers,
    envelope::{Envelope, Fault},
    graph::NodeKind,
    ids::{DeviceId, NodeId},
    observation::{ActorKind, ActorReport, Detail},
    protocol::{Cause, Response, ToMaster},
    routing::{Action, Downstream, RequestId, Router, RouterConfig, Setback, Ticket, patience},
    series::{Series, count_all, singles},
};

/// Connections between workers form well within this; after it, tuples go by way of the master.
const STRANDED_AFTER: Duration = Duration::from_millis(500);
const MAX_DEPARTED: usize = 64;

pub(super) struct RouterActor {
    run: Rc<Run>,
    node: NodeId,
    router: Router<Envelope>,
    downstreams: Vec<DeviceId>,
    /// What the latest to go had finished, newest first.
    departed: Vec<(DeviceId, u64)>,
    streams: Arc<Streams>,
    /// Kept for an impure unit whose results go straight to sinks.
    handovers: Option<Handovers>,
    /// The depth of its unit in the graph, and that of the deepest sink.
    depths: (u32, u32),
    stranded_since: Option<Instant>,
    warned_of_hang: bool,
    retried: u64,
    marks_seen: u64,
    alarm: Alarm,
    report: ActorReport,
}

#[derive(Message)]
#[rtype(result = "()")]
struct Answered(RequestId, Option<Response>);

impl RouterActor {
    pub fn new(run: Rc<Run>, node: NodeId) -> Self {
        let topology = &run.topology;
        let pure = topology.node(node).pure;
        let config = RouterConfig {
            policy: run.plan().policy,
            pure,
            unit_timeout: run.spec.unit_timeout,
            target_rate: run.host.config.rate.or(topology.settings.target_rate),
            seed: rand::random(),
        };
        let is_last = topology.edges_from(node).iter().all(|edge| topology.node(edge.to).kind() == NodeKind::Sink);
        let deepest = topology.of_kind(NodeKind::Sink).map(|(sink, _)| topology.depth(sink)).max().unwrap_or(1);
        Self {
            router: Router::new(config, Instant::now()),
            downstreams: Vec::new(),
            departed: Vec::new(),
            streams: Arc::default(),
            handovers: (!pure && is_last).then(Handovers::default),
            depths: (topology.depth(node), deepest),
            stranded_since: None,
            warned_of_hang: false,
            retried: 0,
            marks_seen: 0,
            alarm: Alarm::default(),
            report: ActorReport::new(ActorKind::Router, Some(node)),
            node,
            run,
        }
    }

    /// Drops the tuples of sources that have left the plan, which no receiver would take.
    fn follow_streams(&mut self) {
        let streams = self.run.streams();
        let old = std::mem::replace(&mut self.streams, streams.clone());
        old.0.keys().filter(|id| !streams.0.contains_key(id)).for_each(|gone| self.router.release(*gone, u64::MAX));
        streams.0.keys().filter(|id| !old.0.contains_key(id)).for_each(|come| self.router.reopen(*come));
    }

    /// Matches the routing table to the plan and the connections.
    fn reroute(&mut self, now: Instant) {
        let (plan, host) = (self.run.plan(), self.run.host.clone());
        self.router.set_policy(plan.policy);
        let reachable: Vec<_> = plan.hosts_of(self.node).filter(|m| host.state_of(m.id) != PeerState::Down).collect();
        let gone = self.downstreams.iter().filter(|id| !reachable.iter().any(|member| member.id == **id));
        gone.copied().collect::<Vec<_>>().into_iter().for_each(|gone| self.remove(now, gone));
        for member in &reachable {
            let downstream = Downstream {
                slots: member.status.slots,
                local: member.id == host.me,
                accepting: member.is_accepting(),
                on_battery: member.status.condition.on_battery,
                busy_watts: member.status.condition.busy_watts,
            };
            self.router.set_downstream(now, member.id, downstream);
            if !self.downstreams.contains(&member.id) && host.state_of(member.id) == PeerState::Suspected {
                self.router.suspect(now, member.id);
            }
        }
        self.downstreams = reachable.iter().map(|member| member.id).collect();
        let can_send = reachable.iter().any(|member| member.is_accepting());
        let master_could = !self.run.is_master() && plan.hosts_of(self.node).any(|member| member.is_accepting());
        self.stranded_since = (!can_send && master_could).then(|| self.stranded_since.unwrap_or(now));
    }

    fn remove(&mut self, now: Instant, device: DeviceId) {
        if let Some(stats) = self.router.stats().into_iter().find(|stats| stats.device == device) {
            self.departed.truncate(MAX_DEPARTED - 1);
            self.departed.insert(0, (device, stats.done));
        }
        self.router.remove_downstream(now, device);
        self.downstreams.retain(|id| *id != device);
        self.handovers.iter_mut().for_each(|handovers| handovers.distrust(device));
    }

    fn pump(&mut self, now: Instant, ctx: &mut Context<Self>) {
        if self.run.marks_changed(&mut self.marks_seen) {
            let marks = self.run.marks.borrow();
            marks.values().for_each(|mark| self.router.release(mark.stream, mark.floor));
            if let Some(handovers) = &mut self.handovers {
                handovers.release(|key| marks.get(&key.stream).is_none_or(|mark| key.seq < mark.floor));
            }
        }
        let mut given_up = Vec::new();
        while let Some(action) = self.router.poll(now) {
            match action {
                Action::Send { request, to, mut tuples, time_limit, retries } => {
                    self.retried += u64::from(retries);
                    self.report.tuples_out += count_all(&tuples) as u64;
                    tuples.iter_mut().for_each(|envelope| envelope.leave_queue(now));
                    if let Some(handovers) = &mut self.handovers {
                        handovers.sent(request.0, to, tuples.iter().map(|sent| (sent.key, sent.count())).collect());
                    }
                    let (response, me) =
                        (self.run.send(to, self.node, &tuples, Way::Direct(time_limit)), ctx.address());
                    actix::spawn(async move { me.do_send(Answered(request, response.await)) });
                }
                Action::Dropped(envelope) => {
                    given_up.push(envelope.with_fault(Fault::Dropped { half_done: self.depths.0 > 1 }))
                }
                Action::Failed(envelope, error) => given_up.push(envelope.with_fault(Fault::failed(&error))),
            }
        }
        self.run.emit(self.node, given_up, None);
        let relay_at = self.stranded_since.map(|since| since + STRANDED_AFTER).filter(|_| self.router.waiting() > 0);
        if relay_at.is_some_and(|at| at <= now)
            && let Some(courier) = self.run.wiring.borrow().couriers.get(&self.node)
        {
            courier.do_send(Forward { envelopes: self.router.take_waiting(), replay: None, only: None });
        }
        self.alarm.set(ctx, now, self.router.next_wake().into_iter().chain(relay_at).min());
    }
}

impl Actor for RouterActor {
    type Context = Context<Self>;
}

impl Handler<Forward> for RouterActor {
    type Result = ();

    fn handle(&mut self, Forward { mut envelopes, replay, .. }: Forward, ctx: &mut Context<Self>) {
        let now = Instant::now();
        if let (Some(Cause::Loss), Some(handovers)) = (replay, &self.handovers) {
            let safe = handovers.in_safe_hands();
            envelopes = envelopes.iter().flat_map(singles).filter(|tuple| !safe.contains(&tuple.key)).collect();
        }
        self.report.tuples_in += count_all(&envelopes) as u64;
        let mut empty = Vec::new();
        for envelope in &envelopes {
            let Envelope { key, born, end, waited, .. } = *envelope;
            let mark = self.run.mark(key.stream);
            self.router.release(key.stream, mark.floor);
            let drop_after = mark
                .span
                .filter(|_| !end)
                .and_then(|span| now.checked_add(patience(span, self.depths.0, self.depths.1).saturating_sub(waited)));
            for piece in envelope.split_at_gaps() {
                if piece.payload.is_empty() {
                    empty.push(piece);
                    continue;
                }
                let ticket = Ticket { key: piece.key, born, drop_after, live: mark.span.is_some() };
                let taken = self.router.push(ticket, Envelope { queued_at: now, ..piece });
                self.retried += if replay.is_some() { taken as u64 } else { 0 };
            }
        }
        // With no items there is nothing for the unit to do, so they skip the trip.
        self.run.emit(self.node, empty, None);
        self.pump(now, ctx);
    }
}

impl Handler<Answered> for RouterActor {
    type Result = ();

    fn handle(&mut self, Answered(request, response): Answered, ctx: &mut Context<Self>) {
        let now = Instant::now();
        if let Some(Response::Ack(ack, _)) = response {
            if let Some(handovers) = &mut self.handovers {
                handovers.acknowledged(request.0, ack.setbacks.iter().map(|(index, _)| *index as usize));
            }
            let hung = ack.setbacks.iter().any(|(_, setback)| matches!(setback, Setback::TimedOut));
            if hung && self.run.spec.unit_timeout.is_none() && !std::mem::replace(&mut self.warned_of_hang, true) {
                let unit = &self.run.topology.node(self.node).name;
                self.run.tell_master(ToMaster::Warning(format!(
                    "`{unit}` took far longer over a tuple than before, so the tuple is being tried again with more \
                     time; --unit-timeout sets a fixed limit"
                )));
            }
            self.router.ack(now, request, ack);
        } else {
            self.handovers.iter_mut().for_each(|handovers| handovers.refused(request.0));
            let in_flight = self.router.in_flight();
            self.router.refused(now, request);
            if response.is_none() {
                self.retried += in_flight.saturating_sub(self.router.in_flight()) as u64;
            }
        }
        self.pump(now, ctx);
    }
}

impl Handler<Signal> for RouterActor {
    type Result = ();

    fn handle(&mut self, signal: Signal, ctx: &mut Context<Self>) {
        let now = Instant::now();
        match signal {
            Signal::Plan => {
                self.follow_streams();
                self.reroute(now);
            }
            Signal::Peer(device, PeerState::Down) => {
                // It may be back already, but not with what it held.
                self.remove(now, device);
                self.reroute(now);
            }
            Signal::Peer(device, PeerState::Suspected) => {
                self.router.suspect(now, device);
                self.handovers.iter_mut().for_each(|handovers| handovers.distrust(device));
            }
            Signal::Peer(device, PeerState::Up) => {
                self.reroute(now);
                self.router.recover(now, device);
            }
            Signal::Tick => self.router.report(now),
            Signal::Stop(_) | Signal::Abort => return ctx.stop(),
            Signal::Marks => {}
            Signal::Ask { .. } | Signal::Leave => return,
        }
        self.pump(now, ctx);
    }
}

impl Handler<Wake> for RouterActor {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        self.pump(Instant::now(), ctx);
    }
}

impl Handler<Sample> for RouterActor {
    type Result = Sampled;

    fn handle(&mut self, _: Sample, _: &mut Context<Self>) -> Sampled {
        Sampled(ActorReport {
            mailbox: self.router.waiting() as u64,
            holding: !self.router.is_idle(),
            detail: Detail::Router {
                retried: self.retried,
                downstreams: self.router.stats(),
                departed: self.departed.clone(),
            },
            ..self.report.clone()
        })
    }
}
