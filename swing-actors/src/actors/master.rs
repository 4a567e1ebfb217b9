//! The master actor: it deploys the app on each device that comes, sends everyone the plan, and
//! ends the run. No tuple passes through it.

use std::{
    collections::{HashSet, VecDeque},
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use actix::{Actor, ActorContext, AsyncContext, Context, Handler, Message, MessageResult};
use anyhow::Result;
use swing_net::Role;
use tokio::sync::oneshot;

use super::{
    host::{Host, PeerState},
    stats::BEAT,
};
use crate::{
    Event, Outcome, Usage,
    graph::{NodeKind, topology::Topology},
    ids::{DeviceId, RunId},
    membership::{Contact, Hosting, Phase, Roster, Rules, Status},
    observation::{Change, RunObservation},
    protocol::{Failure, FailureKind, Note, Spec, ToMaster},
    report::Ledger,
    shortfall::ShortfallWatch,
};

/// Each member is sent some 120 bytes on each member. A pause of this much for each such pair keeps
/// plans under 5 MB a second while many devices join; the first change after a calm goes out at once.
const PLAN_GAP_PER_PAIR: Duration = Duration::from_micros(25);
/// An interrupted run waits this long for what is in flight.
const DRAIN_WITHIN: Duration = Duration::from_secs(5);
/// Workers have this long to finish their units and report; it is above a unit's own limit.
const REPORTS_WITHIN: Duration = Duration::from_secs(8);
/// Getting ready is worth a line only if it takes this long.
const QUIET_WHILE_PREPARING: Duration = Duration::from_secs(2);
/// The joins and departures that views can mark on their charts.
const MAX_CHANGES: usize = 256;

pub(super) struct Master {
    host: Rc<Host>,
    id: RunId,
    spec: Spec,
    topology: Arc<Topology>,
    roster: Roster,
    ledger: Ledger,
    shortfall: ShortfallWatch,
    changes: VecDeque<Change>,
    began: Instant,
    flowing_since: Option<Instant>,
    /// The obstacle that the user was last told of.
    told: Option<String>,
    plan_is_stale: bool,
    /// The last plan went out less than the gap ago.
    plan_must_wait: bool,
    failure: Option<Failure>,
    interrupted: bool,
    ending: Option<Ending>,
    outcome: Option<oneshot::Sender<Result<Outcome>>>,
}

struct Ending {
    flowed: Duration,
    awaited: HashSet<DeviceId>,
}

#[derive(Message)]
#[rtype(result = "()")]
pub(super) enum Input {
    Note(DeviceId, ToMaster),
    Peer(DeviceId, PeerState),
    Connected(DeviceId),
    EndRun,
}

#[derive(Message)]
#[rtype(result = "RunObservation")]
pub(super) struct Describe;

impl Master {
    pub fn new(
        host: Rc<Host>,
        (id, spec): (RunId, Spec),
        topology: Arc<Topology>,
        rules: Rules,
        outcome: oneshot::Sender<Result<Outcome>>,
    ) -> Self {
        Self {
            roster: Roster::new(host.me, topology.clone(), rules),
            ledger: Ledger::default(),
            shortfall: ShortfallWatch::default(),
            changes: VecDeque::new(),
            began: Instant::now(),
            flowing_since: None,
            told: None,
            plan_is_stale: false,
            plan_must_wait: false,
            failure: None,
            interrupted: false,
            ending: None,
            outcome: Some(outcome),
            host,
            id,
            spec,
            topology,
        }
    }

    fn workers(&self) -> Vec<DeviceId> {
        self.host.peers.borrow().iter().filter(|(_, peer)| peer.role == Role::Worker).map(|(id, _)| *id).collect()
    }

    fn deploy(&self, device: DeviceId) {
        self.host.post(device, self.id, Note::Deploy(self.spec.clone().into()));
    }

    fn take_note(&mut self, from: DeviceId, note: ToMaster, ctx: &mut Context<Self>) {
        let name = self.roster.plan().member(from).map(|member| member.status.name.clone());
        let on_device = |message: String| match name.filter(|_| from != self.host.me) {
            Some(name) => format!("{name}: {message}"),
            None => message,
        };
        // A user's control takes effect before any view can show it.
        self.plan_must_wait &= !matches!(note, ToMaster::SetPolicy(_) | ToMaster::Rest(..));
        match note {
            ToMaster::Report(report) => return self.ledger.record(from, *report),
            ToMaster::Warning(text) => return self.host.tell_user(Event::Warning(on_device(text))),
            ToMaster::Declined { name, reason } => {
                return self.host.tell_user(Event::Warning(format!("{name} cannot take part: {reason}")));
            }
            ToMaster::Status(status) => self.admit(from, *status),
            ToMaster::Inherit(plan) => self.roster.inherit(Instant::now(), *plan),
            ToMaster::Drain => self.roster.drain(),
            ToMaster::SetPolicy(policy) => self.roster.set_policy(policy),
            ToMaster::Rest(device, rested) => self.roster.rest(device, rested),
            ToMaster::Fatal(failure) => {
                self.failure.get_or_insert(Failure { message: on_device(failure.message), ..failure });
                self.end(ctx);
            }
            ToMaster::Stopped(report) => {
                self.ledger.record(from, *report);
                if from == self.host.me && self.ending.is_none() {
                    self.interrupted = true;
                    self.end(ctx);
                }
                self.dismiss(from);
            }
        }
        self.plan_is_stale = true;
    }

    fn admit(&mut self, device: DeviceId, status: Status) {
        let contact = match (self.host.peers.borrow().get(&device), &self.host.net) {
            (Some(peer), _) => Contact { peer: Some(peer.id), addresses: peer.addresses.clone() },
            (None, net) if device == self.host.me => {
                Contact { peer: net.as_ref().map(|net| net.id()), ..Contact::default() }
            }
            (None, _) => return,
        };
        let before = self.roster.plan().member(device).map(|member| member.status.hosting.clone()).unwrap_or_default();
        let is_new = self.roster.update(device, contact, status);
        let Some(Status { name, hosting, joined_at, .. }) = self.roster.plan().member(device).map(|m| m.status.clone())
        else {
            return;
        };
        for (id, node) in self.topology.iter().filter(|(_, node)| node.kind() != NodeKind::Sink) {
            if let Some(now @ Hosting::Lacks(what)) = hosting.get(id.index())
                && before.get(id.index()) != Some(now)
                && self.roster.plan().hosts_of(id).next().is_some()
            {
                self.host.tell_user(Event::Warning(format!("{name} cannot host `{}`: {what}", node.name)));
            }
        }
        if is_new {
            self.ledger.open(device, &name, joined_at);
            self.note_change(device, name, true);
        }
    }

    fn dismiss(&mut self, device: DeviceId) {
        if let Some(ending) = &mut self.ending {
            ending.awaited.remove(&device);
        } else if let Some(member) = self.roster.remove(device) {
            self.plan_is_stale = true;
            self.ledger.close(device);
            self.note_change(device, member.status.name, false);
        }
    }

    fn note_change(&mut self, device: DeviceId, name: String, joined: bool) {
        if device == self.host.me {
            return;
        }
        if self.changes.len() == MAX_CHANGES {
            self.changes.pop_front();
        }
        self.changes.push_back(Change { at: self.began.elapsed(), name: name.clone(), joined });
        self.host.tell_user(if joined { Event::DeviceJoined { name } } else { Event::DeviceLeft { name } });
    }

    fn pump(&mut self, ctx: &mut Context<Self>) {
        if self.ending.is_none() && self.roster.is_complete() {
            self.end(ctx);
        }
        if let Some(ending) = &self.ending {
            let is_worth_waiting_for = |device: &DeviceId| self.host.state_of(*device) == PeerState::Up;
            if !ending.awaited.iter().any(is_worth_waiting_for) {
                self.conclude(ctx);
            }
            return;
        }
        if self.plan_is_stale && !self.plan_must_wait {
            (self.plan_is_stale, self.plan_must_wait) = (false, true);
            let plan = Arc::new(self.roster.plan().clone());
            // The master's own sources start last, when the others have the plan.
            plan.members.iter().rev().for_each(|member| self.host.post(member.id, self.id, Note::Plan(plan.clone())));
            ctx.run_later(PLAN_GAP_PER_PAIR * plan.members.len().pow(2) as u32, |master, ctx| {
                master.plan_must_wait = false;
                master.pump(ctx);
            });
            self.announce(ctx);
        }
    }

    fn announce(&mut self, ctx: &mut Context<Self>) {
        let flowing = self.roster.plan().phase == Phase::Running;
        match self.roster.obstacle() {
            None if flowing && (self.flowing_since.is_none() || self.told.is_some()) => {
                self.told = None;
                self.host.tell_user(Event::Started);
            }
            Some(obstacle) if self.host.net.is_none() && !self.roster.is_preparing() => {
                self.failure = Some(Failure::new(obstacle));
                self.end(ctx);
            }
            Some(_) if self.roster.is_preparing() && self.began.elapsed() < QUIET_WHILE_PREPARING => {}
            Some(obstacle) if self.told.as_ref() != Some(&obstacle) => {
                self.told = Some(obstacle.clone());
                self.host.tell_user(Event::Waiting(obstacle));
            }
            _ => {}
        }
        if flowing && self.flowing_since.is_none() {
            self.flowing_since = Some(Instant::now());
            self.ledger.start_metering();
        }
    }

    fn beat(&mut self, ctx: &mut Context<Self>) {
        if self.ending.is_some() {
            return;
        }
        let now = Instant::now();
        self.roster.overdue(now).into_iter().for_each(|device| self.dismiss(device));
        self.announce(ctx);
        if self.flowing_since.is_some()
            && self.told.is_none()
            && let Some(warning) = self.shortfall.sample(self.ledger.totals(now, self.topology.settings.target_rate))
        {
            self.host.tell_user(Event::Warning(warning));
        }
        self.pump(ctx);
    }

    fn end(&mut self, ctx: &mut Context<Self>) {
        if self.ending.is_some() {
            return;
        }
        let members = self.roster.plan().members.iter().map(|member| member.id);
        let flowed = self.flowing_since.map(|since| since.elapsed()).unwrap_or_default();
        self.ending = Some(Ending { flowed, awaited: members.chain([self.host.me]).collect() });
        for device in self.workers().into_iter().chain([self.host.me]) {
            self.host.post(device, self.id, Note::Stop);
        }
        ctx.run_later(REPORTS_WITHIN, |master, ctx| {
            let me = master.host.me;
            master.ending.iter_mut().for_each(|ending| ending.awaited.retain(|device| *device == me));
            master.pump(ctx);
        });
    }

    fn conclude(&mut self, ctx: &mut Context<Self>) {
        let flowed = self.ending.as_ref().map(|ending| ending.flowed).unwrap_or_default();
        let report = self.ledger.summarise(&self.topology, flowed, self.roster.plan().policy);
        let outcome = match self.failure.take() {
            Some(Failure { message, kind: FailureKind::Usage }) => Err(Usage(message).into()),
            Some(Failure { message, .. }) if self.flowing_since.is_none() => Err(anyhow::anyhow!(message)),
            failure => Ok(Outcome {
                report,
                stdout_closed: failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::StdoutClosed),
                error: failure
                    .map(|failure| crate::printable(&failure.message))
                    .or(self.roster.source_error().cloned()),
                interrupted: self.interrupted,
            }),
        };
        if let Some(sender) = self.outcome.take() {
            let _ = sender.send(outcome);
        }
        ctx.stop();
    }
}

impl Actor for Master {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.ledger.open(self.host.me, &crate::printable(&self.host.config.name), Duration::ZERO);
        self.workers().into_iter().for_each(|device| self.deploy(device));
        ctx.run_interval(BEAT, Self::beat);
    }
}

impl Handler<Input> for Master {
    type Result = ();

    fn handle(&mut self, input: Input, ctx: &mut Context<Self>) {
        match input {
            Input::Note(from, note) => self.take_note(from, note, ctx),
            Input::Connected(device) if self.ending.is_none() => self.deploy(device),
            Input::Peer(device, PeerState::Down) => self.dismiss(device),
            Input::Connected(_) | Input::Peer(..) => {}
            Input::EndRun => {
                (self.interrupted, self.plan_is_stale) = (true, true);
                self.roster.drain();
                ctx.run_later(DRAIN_WITHIN, |master, ctx| master.end(ctx));
            }
        }
        self.pump(ctx);
    }
}

impl Handler<Describe> for Master {
    type Result = MessageResult<Describe>;

    fn handle(&mut self, _: Describe, _: &mut Context<Self>) -> Self::Result {
        let mut run = RunObservation::of(self.id, &self.spec.app, &self.topology, self.roster.plan());
        for member in &mut run.members {
            member.suspected = self.host.state_of(member.id) != PeerState::Up;
            member.report = self.ledger.latest(member.id).cloned();
        }
        let (obstacle, changes) = (self.roster.obstacle(), self.changes.iter().cloned().collect());
        MessageResult(RunObservation { obstacle, changes, elapsed: self.began.elapsed(), ..run })
    }
}
