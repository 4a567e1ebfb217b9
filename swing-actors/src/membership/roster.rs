//! The master's view of a run: it takes members' statuses and decides names, seats and phases.

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use swing_net::PeerId;

use super::{Hosting, Member, Phase, Plan, Status, StreamInfo, StreamState};
use crate::{
    graph::{
        NodeKind,
        topology::{Seat, Topology},
    },
    ids::{DeviceId, NodeId},
    printable,
    routing::Policy,
};

/// How long a returned master keeps members that it has only heard of. It is above the time that
/// workers take to find it again.
const INHERITED_FOR: Duration = Duration::from_secs(20);
const MAX_NAME_CHARS: usize = 255;

/// How other members can reach a device.
#[derive(Clone, Default)]
pub(crate) struct Contact {
    pub peer: Option<PeerId>,
    pub addresses: Vec<SocketAddr>,
}

pub(crate) struct Rules {
    pub policy: Policy,
    pub min_workers: u32,
    /// By source name, the first tuple that is still wanted.
    pub resume: HashMap<String, u64>,
}

pub(crate) struct Roster {
    topology: Arc<Topology>,
    rules: Rules,
    plan: Plan,
    inherited: HashMap<DeviceId, Instant>,
    /// Whether any source has come to its end, even one whose device has left since.
    any_finished: bool,
    source_error: Option<String>,
}

impl Roster {
    pub fn new(master: DeviceId, topology: Arc<Topology>, rules: Rules) -> Self {
        let plan = Plan { policy: rules.policy, ..Plan::empty(master) };
        Self { topology, rules, plan, inherited: HashMap::new(), any_finished: false, source_error: None }
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Takes a member's status. Returns whether the member is new.
    pub fn update(&mut self, id: DeviceId, contact: Contact, mut status: Status) -> bool {
        let position = self.plan.members.iter().position(|member| member.id == id);
        let old = position.map(|position| &self.plan.members[position]);
        let rested = old.is_some_and(|old| old.rested);
        status.name = match old {
            Some(old) => old.status.name.clone(),
            None => unique(clean(&status.name), None, |name| self.plan.members.iter().any(|m| m.status.name == name)),
        };
        let offered = std::mem::take(&mut status.streams);
        for mut stream in offered {
            if self.topology.of_kind(NodeKind::Source).any(|(source, _)| source == stream.source) {
                stream.device = id;
                self.admit_stream(&mut stream, &status);
                status.streams.push(stream);
            }
        }
        let member = Member { id, peer: contact.peer, addresses: contact.addresses, status, rested };
        match position {
            Some(position) => self.plan.members[position] = member,
            None => self.plan.members.push(member),
        }
        self.settle();
        self.inherited.remove(&id).is_some() || position.is_none()
    }

    pub fn remove(&mut self, id: DeviceId) -> Option<Member> {
        let position = self.plan.members.iter().position(|member| member.id == id)?;
        let member = self.plan.members.remove(position);
        self.inherited.remove(&id);
        self.settle();
        Some(member)
    }

    /// Takes over a run that went on without its master, so that members who have not found the
    /// new one yet stay in it.
    pub fn inherit(&mut self, now: Instant, old: Plan) {
        for member in old.members {
            if member.id != old.master && self.plan.member(member.id).is_none() {
                self.inherited.insert(member.id, now + INHERITED_FOR);
                self.plan.members.push(member);
            }
        }
        if self.plan.phase == Phase::Waiting && old.phase == Phase::Running {
            self.plan.phase = Phase::Running;
            self.plan.seats = old.seats;
        }
        self.settle();
    }

    /// Inherited members that never came back.
    pub fn overdue(&self, now: Instant) -> Vec<DeviceId> {
        self.inherited.iter().filter(|(_, until)| **until <= now).map(|(id, _)| *id).collect()
    }

    pub fn set_policy(&mut self, policy: Policy) {
        self.plan.policy = policy;
    }

    pub fn rest(&mut self, id: DeviceId, rested: bool) {
        self.plan.members.iter_mut().filter(|member| member.id == id).for_each(|member| member.rested = rested);
    }

    pub fn drain(&mut self) {
        self.plan.phase = Phase::Draining;
    }

    /// Whether every source has ended and been confirmed.
    pub fn is_complete(&self) -> bool {
        let opening = |member: &Member| member.status.is_opening_inputs(&self.topology);
        !self.plan.members.iter().any(|member| member.status.has_flowing_stream())
            && (self.plan.phase == Phase::Draining || (self.any_finished && !self.plan.members.iter().any(opening)))
    }

    /// The first error that ended a source early.
    pub fn source_error(&self) -> Option<&String> {
        self.source_error.as_ref()
    }

    /// Whether someone is still getting ready, so that an obstacle may clear by itself.
    pub fn is_preparing(&self) -> bool {
        self.plan.member(self.plan.master).is_none() || self.plan.members.iter().any(|m| m.status.is_preparing())
    }

    /// What keeps tuples from flowing, for the user.
    pub fn obstacle(&self) -> Option<String> {
        if let Some(obstacle) = self.topology.iter().find_map(|(id, _)| self.unhosted(id)) {
            return Some(obstacle);
        }
        let (ready, wanted) = (self.ready_workers(), self.rules.min_workers as usize);
        if self.plan.phase == Phase::Waiting && ready < wanted {
            let devices = if wanted == 1 { "device" } else { "devices" };
            return Some(format!("waiting for {wanted} other {devices}; {ready} ready"));
        }
        if self.plan.streams().next().is_none() {
            return Some("waiting for input: pass --input here, or to `swing join` on another device".into());
        }
        let mut sinks = self.topology.iter().filter(|(_, node)| node.seat() == Some(Seat::Watchers)).peekable();
        (sinks.peek().is_some() && sinks.all(|(id, _)| self.plan.hosts_of(id).next().is_none()))
            .then(|| "waiting for a device to take the results: pass --watch or --output to `swing join`".into())
    }

    fn unhosted(&self, id: NodeId) -> Option<String> {
        let node = self.topology.node(id);
        let served = match node.seat() {
            Some(Seat::Assigned) => self.plan.seat_of(id).is_some(),
            None if node.kind() == NodeKind::Unit => self.plan.hosts_of(id).any(Member::is_accepting),
            _ => true,
        };
        if served {
            return None;
        }
        let why = |member: &Member| {
            let why = match member.status.hosting.get(id.index()) {
                Some(Hosting::Lacks(what)) => printable(what),
                Some(Hosting::Preparing) => "getting ready".into(),
                Some(Hosting::Ready) => printable(member.status.condition.rest_reason.as_deref().unwrap_or("resting")),
                _ if member.status.slots == 0 => "no slots".into(),
                _ => "not among the devices named for it".into(),
            };
            format!("{}: {why}", member.status.name)
        };
        let reasons: Vec<_> = self.plan.members.iter().take(8).map(why).collect();
        Some(format!("waiting for a device that can host `{}` ({})", node.name, reasons.join("; ")))
    }

    fn ready_workers(&self) -> usize {
        let helps = |member: &Member| {
            !member.status.streams.is_empty()
                || self.plan.is_hub(&self.topology, member)
                || self.topology.iter().any(|(id, node)| node.is_placeable() && member.status.hosts(id))
        };
        let workers = self.plan.members.iter().filter(|member| member.id != self.plan.master);
        workers.filter(|member| !member.status.is_preparing() && helps(member)).count()
    }

    fn admit_stream(&mut self, stream: &mut StreamInfo, owner: &Status) {
        let known = self.plan.streams().find(|known| known.id == stream.id).cloned();
        if let StreamState::Finished(error) = &stream.state {
            self.any_finished = true;
            self.source_error = self.source_error.take().or_else(|| error.as_deref().map(printable));
        }
        if let Some(known) = known {
            (stream.name, stream.first, stream.write_from) = (known.name, known.first, known.write_from);
            return;
        }
        let taken = |name: &str| self.plan.streams().chain(&owner.streams).any(|other| other.name == name);
        let elsewhere = self.plan.streams().any(|other| other.name == stream.name && other.device != stream.device);
        stream.name =
            unique(stream.name.chars().take(MAX_NAME_CHARS).collect(), elsewhere.then_some(&owner.name), taken);
        if !stream.live {
            stream.write_from = self.rules.resume.get(&stream.name).copied().unwrap_or(0);
            stream.first = self.topology.restart_point(stream.write_from);
        }
    }

    fn settle(&mut self) {
        let seats = self.topology.iter().filter(|(_, node)| node.seat() == Some(Seat::Assigned));
        self.plan.seats = seats.filter_map(|(id, _)| Some((id, self.choose_seat(id)?))).collect();
        let master_is_ready = self.plan.member(self.plan.master).is_some_and(|master| {
            // Its units may still be loading while others work, but results need its sinks.
            !self.topology.iter().any(|(id, node)| node.kind() != NodeKind::Unit && master.status.prepares(id))
        });
        if self.plan.phase == Phase::Waiting && master_is_ready && self.obstacle().is_none() {
            self.plan.phase = Phase::Running;
        }
    }

    /// Once tuples flow, a stateful unit stays where it is, since a move loses its state.
    fn choose_seat(&self, node: NodeId) -> Option<DeviceId> {
        let seated = self.plan.seat_of(node).filter(|_| self.plan.phase != Phase::Waiting);
        let feeds = |member: &Member| member.status.streams.iter().any(|s| self.topology.paths(s.source, node) > 0);
        let rank = |member: &&Member| {
            (Some(member.id) != seated, !member.is_accepting(), !feeds(member), member.id != self.plan.master)
        };
        self.plan.hosts_of(node).min_by_key(rank).map(|member| member.id)
    }
}

fn clean(name: &str) -> String {
    printable(name).chars().take(MAX_NAME_CHARS).collect()
}

/// `name`, or if that is taken, `name@device` or `name-2` and so on.
fn unique(name: String, device: Option<&String>, taken: impl Fn(&str) -> bool) -> String {
    let base = device.map_or(name.clone(), |device| format!("{name}@{device}"));
    let numbered = (2..).map(|number| format!("{base}-{number}"));
    [name.clone(), base.clone()].into_iter().chain(numbered).find(|name| !taken(name)).unwrap_or(name)
}
