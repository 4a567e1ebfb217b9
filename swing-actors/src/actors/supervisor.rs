//! The supervisor actor: one for each run on each device. It starts the run's actors, keeps the
//! master told of what this device hosts, and passes on plans and disconnects so that routers
//! reroute and sources replay.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use actix::{Actor, ActorContext, ActorFutureExt, AsyncContext, Context, Handler, Message, WrapFuture};
use futures::future::OptionFuture;
use swing_net::Net;

use super::{
    deployment,
    host::PeerState,
    lanes::ABSENT_STREAMS_KEPT_FOR,
    messages::{Guard, Signal},
    run::{Run, Streams},
    services::Services,
    stats,
};
use crate::{
    Event,
    graph::NodeKind,
    ids::{DeviceId, NodeId, StreamId},
    membership::{Condition, Hosting, Phase, Plan, Status, StreamInfo, StreamState},
    observation::ActorKind,
    protocol::{Failure, Note, ToMaster},
};

/// How often a leaving device looks whether it has passed everything on.
const LEAVE_POLL: Duration = Duration::from_millis(10);
/// It waits this long for results to be taken from it; what is left, the source replays.
const HAND_ON_WITHIN: Duration = Duration::from_secs(2);
/// It waits this long for a unit to finish the tuple in hand, which may have side effects.
const FINISH_TUPLE_WITHIN: Duration = Duration::from_secs(10);

pub(super) struct Supervisor {
    run: Rc<Run>,
    status: Status,
    /// How many inputs are still being opened.
    unopened: usize,
    /// The others, which are announced together and in order, so that equal names are numbered
    /// the same way in every run.
    opened: BTreeMap<usize, StreamInfo>,
    /// This device's streams that have lately had tuples under way.
    busy: BTreeSet<StreamId>,
    services: Services,
    orphaned_since: Option<Instant>,
    stopping: bool,
    _guard: Guard,
}

/// News for a supervisor.
#[derive(Message)]
#[rtype(result = "()")]
pub(super) enum Update {
    Hosting(NodeId, Hosting),
    /// The input at this position is open, or cannot be.
    Opened(usize, Result<StreamInfo, Failure>),
    Stream(StreamInfo),
    /// A source has tuples under way again, or has had none for a while.
    Busy(StreamId, bool),
    /// A sink cannot go on.
    Broke(NodeId, Failure),
    /// A service wants another connection.
    Links,
    Note(DeviceId, Note),
    Peer(DeviceId, PeerState),
    /// The master is back, or a new one has taken the run over.
    Adopt(DeviceId),
    /// Another run of the same app is starting, so a master that has gone will not be back.
    Superseded,
    Tick(Condition),
    Leave,
    Abort,
}

impl Supervisor {
    pub fn new(run: Rc<Run>, condition: Condition, guard: Guard) -> Self {
        let (config, joined_at) = (&run.host.config, run.host.epoch.elapsed());
        let status =
            Status { name: config.name.clone(), slots: config.slots, joined_at, condition, ..Status::default() };
        let (unopened, opened, busy, services) = Default::default();
        Self { run, status, unopened, opened, busy, services, orphaned_since: None, stopping: false, _guard: guard }
    }

    fn send_status(&self) {
        self.run.tell_master(ToMaster::Status(self.status.clone().into()));
    }

    fn source_opened(&mut self, position: usize, opened: Result<StreamInfo, Failure>) {
        match opened {
            Ok(stream) => drop(self.opened.insert(position, stream)),
            Err(failure) if self.run.is_master() => return self.report(failure),
            Err(failure) => self.report(failure),
        }
        self.unopened -= 1;
        if self.unopened > 0 {
            return;
        }
        self.status.streams = std::mem::take(&mut self.opened).into_values().collect();
        for (source, _) in self.run.topology.of_kind(NodeKind::Source) {
            let opened = self.status.streams.iter().any(|stream| stream.source == source);
            self.status.hosting[source.index()] = if opened { Hosting::Ready } else { Hosting::No };
        }
        // Sinks wait for the inputs, so that a mistyped input costs no earlier results.
        deployment::start_sinks(&self.run, &self.status.hosting);
    }

    /// The master's own input or output ends the run; a worker's ends only its part in it.
    fn report(&self, failure: Failure) {
        if self.run.is_master() {
            return self.run.tell_master(ToMaster::Fatal(failure));
        }
        self.run.tell_master(ToMaster::Warning(failure.message.clone()));
        self.run.host.tell_user(Event::Failed(failure.message));
    }

    fn take_note(&mut self, from: DeviceId, note: Note, ctx: &mut Context<Self>) {
        let from_master = from == self.run.master.get();
        match note {
            Note::Plan(plan) if from_master => self.follow(Arc::unwrap_or_clone(plan)),
            Note::Stop if from_master => self.stop(true, ctx),
            Note::ToSource(stream, note) => self.run.tell_source(from, stream, note),
            Note::Ask { stream, sink, cause } => self.run.signal(&Signal::Ask { from, stream, sink, cause }),
            Note::Mark(mark) if self.run.streams().0.contains_key(&mark.stream) => {
                self.run.raise_mark(mark);
                self.run.signal(&Signal::Marks);
            }
            Note::Service { index, message } => self.services.deliver(index, from, message),
            Note::Relay { from, to, note } if from_master && to == self.run.host.me => self.take_note(from, *note, ctx),
            Note::Relay { to, note, .. } if self.run.is_master() => {
                self.run.host.post(to, self.run.id, Note::Relay { from, to, note });
            }
            _ => {}
        }
    }

    fn follow(&mut self, mut plan: Plan) {
        let run = &self.run;
        for member in &mut plan.members {
            member.status.streams.retain(|stream| stream.source.index() < run.topology.nodes.len());
        }
        let streams = Streams(plan.streams().map(|stream| (stream.id, stream.clone().into())).collect());
        run.marks.borrow_mut().retain(|stream, _| streams.0.contains_key(stream));
        run.host.boards.progress.lock().started = plan.phase != Phase::Waiting;
        run.streams.replace(streams.into());
        run.plan.replace(plan.into());
        self.link();
        self.run.signal(&Signal::Plan);
        self.services.refresh(&self.run);
    }

    /// Connects to the members that this device has dealings with. A busy source watches them closely,
    /// since any may go silent with its tuples.
    fn link(&self) {
        let (run, plan) = (&self.run, self.run.plan());
        let Some(me) = plan.member(run.host.me) else { return };
        let neighbours = plan.members.iter().filter(|other| {
            other.id != me.id && (self.services.wants(other.id) || plan.are_neighbours(&run.topology, me, other))
        });
        let closely = !self.busy.is_empty() && plan.is_hub(&run.topology, me);
        let dials = |other: DeviceId| !run.is_master() && other != plan.master;
        run.host.link(run.id, neighbours.map(|other| (other, dials(other.id))), closely);
    }

    /// Whether a run whose master has gone still has a use.
    fn outlives_master(&self, orphaned_for: Duration) -> bool {
        let (run, plan) = (&self.run, self.run.plan());
        if plan.member(plan.master).is_none_or(|master| plan.is_hub(&run.topology, master)) {
            // The link may be all that failed, and a source that started again would repeat itself.
            return self.status.has_flowing_stream() && orphaned_for < ABSENT_STREAMS_KEPT_FOR;
        }
        let is_fed = |stream: &StreamInfo| {
            stream.state == StreamState::Flowing && run.host.state_of(stream.device) != PeerState::Down
        };
        plan.phase == Phase::Running && plan.streams().any(is_fed)
    }

    fn leave(&mut self, since: Instant, ctx: &mut Context<Self>) {
        let sampling = stats::gather(self.run.clone()).into_actor(self).map(move |report, supervisor, ctx| {
            let holders = report.actors.iter().filter(|actor| actor.holding);
            let patience = |kind| if kind == ActorKind::Unit { FINISH_TUPLE_WITHIN } else { HAND_ON_WITHIN };
            if holders.map(|actor| patience(actor.kind)).any(|patience| since.elapsed() < patience) {
                ctx.run_later(LEAVE_POLL, move |supervisor, ctx| supervisor.leave(since, ctx));
            } else {
                // Its farewell must not overtake an ACK that is long with results, or those tuples would run again.
                let net = supervisor.run.host.net.clone();
                let flushed = async move { OptionFuture::from(net.as_ref().map(Net::flush)).await };
                ctx.spawn(flushed.into_actor(supervisor).map(|_, supervisor, ctx| supervisor.stop(true, ctx)));
            }
        });
        ctx.spawn(sampling);
    }

    fn stop(&mut self, tell_master: bool, ctx: &mut Context<Self>) {
        if std::mem::replace(&mut self.stopping, true) {
            return;
        }
        let run = self.run.clone();
        run.host.runs.borrow_mut().remove(&run.id);
        self.services = Services::default();
        let winding_down = async move {
            let report = stats::gather(run.clone()).await;
            let (guard, mut guards) = tokio::sync::mpsc::channel(1);
            run.signal(&Signal::Stop(guard));
            guards.recv().await;
            report
        };
        ctx.spawn(winding_down.into_actor(self).map(move |report, supervisor, ctx| {
            // By way of the mailbox, behind any failure that the actors met as they finished.
            ctx.address().do_send(WoundDown(tell_master.then(|| ToMaster::Stopped(report.into()))));
            supervisor.run.host.link(supervisor.run.id, std::iter::empty(), false);
        }));
    }
}

#[derive(Message)]
#[rtype(result = "()")]
struct WoundDown(Option<ToMaster>);

impl Handler<WoundDown> for Supervisor {
    type Result = ();

    fn handle(&mut self, WoundDown(farewell): WoundDown, ctx: &mut Context<Self>) {
        farewell.into_iter().for_each(|farewell| self.run.tell_master(farewell));
        if !self.run.is_master() {
            self.run.host.tell_user(Event::RunLeft { app: self.run.spec.app.clone() });
        }
        ctx.stop();
    }
}

impl Actor for Supervisor {
    type Context = Context<Self>;

    fn started(&mut self, _: &mut Context<Self>) {
        (self.status.hosting, self.unopened) = deployment::start(&self.run);
        if self.unopened == 0 {
            deployment::start_sinks(&self.run, &self.status.hosting);
        }
        self.services = Services::start(&self.run);
        self.send_status();
    }

    fn stopped(&mut self, _: &mut Context<Self>) {
        self.run.signal(&Signal::Abort);
        self.run.wiring.take();
    }
}

impl Handler<Update> for Supervisor {
    type Result = ();

    fn handle(&mut self, update: Update, ctx: &mut Context<Self>) {
        match update {
            Update::Abort => return ctx.stop(),
            Update::Broke(node, failure) => {
                self.status.hosting[node.index()] = Hosting::Lacks(failure.message.clone());
                self.report(failure);
            }
            _ if self.stopping => return,
            Update::Note(from, note) => return self.take_note(from, note, ctx),
            Update::Links => return self.link(),
            Update::Busy(stream, busy) => {
                _ = if busy { self.busy.insert(stream) } else { self.busy.remove(&stream) };
                return self.link();
            }
            Update::Hosting(node, hosting) => {
                let unit = self.run.topology.node(node);
                if let (Hosting::Lacks(what), false) = (&hosting, self.run.is_master() || unit.kind() == NodeKind::Sink)
                {
                    self.run.host.tell_user(Event::Warning(format!("this device cannot host `{}`: {what}", unit.name)));
                }
                self.status.hosting[node.index()] = hosting;
            }
            Update::Opened(position, opened) => self.source_opened(position, opened),
            Update::Stream(stream) => {
                if let (StreamState::Finished(Some(error)), false) = (&stream.state, self.run.is_master()) {
                    self.run.host.tell_user(Event::Failed(error.clone()));
                }
                self.status
                    .streams
                    .iter_mut()
                    .filter(|known| known.id == stream.id)
                    .for_each(|known| known.state = stream.state.clone());
            }
            Update::Peer(device, state) => {
                self.run.signal(&Signal::Peer(device, state));
                self.services.refresh(&self.run);
                if device == self.run.master.get() && state == PeerState::Down {
                    self.orphaned_since = Some(Instant::now());
                    if !self.outlives_master(Duration::ZERO) {
                        self.stop(false, ctx);
                    }
                }
                return;
            }
            Update::Adopt(master) => {
                self.orphaned_since = None;
                if self.run.set_master(master) != master {
                    self.run.tell_master(ToMaster::Inherit(Plan::clone(&self.run.plan()).into()));
                }
            }
            Update::Superseded => {
                if self.orphaned_since.is_some() && !self.outlives_master(Duration::MAX) {
                    self.stop(false, ctx);
                }
                return;
            }
            Update::Tick(condition) => {
                if self.orphaned_since.is_some_and(|since| !self.outlives_master(since.elapsed())) {
                    return self.stop(false, ctx);
                }
                if std::mem::replace(&mut self.status.condition, condition) == self.status.condition {
                    return;
                }
            }
            Update::Leave => {
                self.status.leaving = true;
                self.run.signal(&Signal::Leave);
                self.leave(Instant::now(), ctx);
            }
        }
        if !self.stopping {
            self.send_status();
        }
    }
}
