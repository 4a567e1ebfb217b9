//! What each member tells the master, and what the master tells each member.

use std::{net::SocketAddr, time::Duration};

use serde::{Deserialize, Serialize};
use swing_net::PeerId;

use crate::{
    graph::{
        NodeKind,
        topology::{Seat, Topology},
    },
    ids::{DeviceId, NodeId, StreamId},
    routing::Policy,
};

/// How far a run has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Sources wait for enough devices.
    #[default]
    Waiting,
    /// Tuples flow.
    Running,
    /// Sources have been told to end; what is in flight is being delivered.
    Draining,
}

/// What routing needs to know of a device's power.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Condition {
    /// Why it takes no work, such as a low battery.
    pub rest_reason: Option<String>,
    /// Whether it runs on its battery.
    pub on_battery: bool,
    /// The estimated extra power of one busy slot.
    pub busy_watts: f32,
}

/// Whether a device hosts a node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Hosting {
    No,
    Preparing,
    Ready,
    Lacks(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum StreamState {
    Flowing,
    /// Every sink has confirmed its end, which came early if there is an error.
    Finished(Option<String>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StreamInfo {
    pub id: StreamId,
    pub device: DeviceId,
    pub source: NodeId,
    pub name: String,
    pub live: bool,
    pub expected: Option<u64>,
    pub state: StreamState,
    /// The first tuple to be read. The master sets it and the next, for `--resume`.
    pub first: u64,
    /// The first tuple to be written; those before it only rebuild state.
    pub write_from: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Status {
    pub name: String,
    pub slots: u32,
    /// When its actors for this run began to count, since the device started.
    pub joined_at: Duration,
    pub leaving: bool,
    pub condition: Condition,
    /// By node.
    pub hosting: Vec<Hosting>,
    pub streams: Vec<StreamInfo>,
}

impl Status {
    pub fn hosts(&self, node: NodeId) -> bool {
        self.hosting.get(node.index()) == Some(&Hosting::Ready)
    }

    pub fn is_preparing(&self) -> bool {
        self.hosting.contains(&Hosting::Preparing)
    }

    pub fn prepares(&self, node: NodeId) -> bool {
        self.hosting.get(node.index()) == Some(&Hosting::Preparing)
    }

    pub fn is_opening_inputs(&self, topology: &Topology) -> bool {
        topology.of_kind(NodeKind::Source).any(|(source, _)| self.prepares(source))
    }

    pub fn has_flowing_stream(&self) -> bool {
        self.streams.iter().any(|stream| stream.state == StreamState::Flowing)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Member {
    pub id: DeviceId,
    pub peer: Option<PeerId>,
    pub addresses: Vec<SocketAddr>,
    pub status: Status,
    /// A user has told it to rest.
    pub rested: bool,
}

impl Member {
    pub fn is_accepting(&self) -> bool {
        !self.rested && !self.status.leaving && self.status.condition.rest_reason.is_none()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub master: DeviceId,
    pub phase: Phase,
    pub policy: Policy,
    pub members: Vec<Member>,
    /// Where each stateful unit's one instance lives.
    pub seats: Vec<(NodeId, DeviceId)>,
}

impl Plan {
    pub fn empty(master: DeviceId) -> Self {
        Self { master, phase: Phase::Waiting, policy: Policy::default(), members: Vec::new(), seats: Vec::new() }
    }

    pub fn member(&self, id: DeviceId) -> Option<&Member> {
        self.members.iter().find(|member| member.id == id)
    }

    pub fn hosts_of(&self, node: NodeId) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(move |member| member.status.hosts(node))
    }

    pub fn streams(&self) -> impl Iterator<Item = &StreamInfo> {
        self.members.iter().flat_map(|member| &member.status.streams)
    }

    pub fn seat_of(&self, node: NodeId) -> Option<DeviceId> {
        self.seats.iter().find(|(seated, _)| *seated == node).map(|(_, device)| *device)
    }

    /// The devices whose instance of a stage or sink gets the tuples of a source on `home`.
    pub fn seated(&self, node: NodeId, seat: Seat, home: DeviceId) -> Vec<DeviceId> {
        match seat {
            Seat::WithSource => vec![home],
            Seat::Master => vec![self.master],
            Seat::Assigned => self.seat_of(node).into_iter().collect(),
            Seat::Watchers => self.hosts_of(node).map(|member| member.id).collect(),
        }
    }

    /// Whether tuples that travel between devices start, end or wait for their turn on this member.
    pub fn is_hub(&self, topology: &Topology, member: &Member) -> bool {
        member.status.streams.iter().any(|stream| topology.travels_from(stream.source))
            || topology.iter().any(|(id, node)| match node.seat() {
                Some(Seat::Watchers) => member.status.hosts(id),
                Some(Seat::Assigned) => self.seat_of(id) == Some(member.id),
                Some(Seat::Master) => member.id == self.master,
                Some(Seat::WithSource) | None => false,
            })
    }

    /// Whether tuples or confirmations pass between two members. Others need no connection, which
    /// keeps a large swarm from being a mesh.
    pub fn are_neighbours(&self, topology: &Topology, a: &Member, b: &Member) -> bool {
        let feeds = |from: &Member, to: &Member| {
            topology.of_kind(NodeKind::Unit).filter(|(id, _)| to.status.hosts(*id)).any(|(_, node)| {
                node.inputs.iter().any(|id| topology.node(*id).kind() == NodeKind::Unit && from.status.hosts(*id))
            })
        };
        self.is_hub(topology, a) || self.is_hub(topology, b) || feeds(a, b) || feeds(b, a)
    }
}
