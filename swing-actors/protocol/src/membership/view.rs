//! A run as one device sees it: the latest plan, and its own links. Every machine of the run gets each new one.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::plan::{Phase, Plan, Presence};
use crate::{
    ids::{DeviceId, Incarnation},
    topology::Topology,
};

/// The state of a link. A device with none was never met, or fell silent until its link was given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Up,
    Suspected,
    /// The other end has just closed it, as the system does for a process that dies.
    Closed,
}

pub type Links = Arc<FxHashMap<DeviceId, Link>>;

/// How messages get to a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Direct,
    /// By way of the master.
    Relayed,
    /// There is a way, but the device is silent on it.
    Suspected,
    Down,
}

#[derive(Clone)]
pub struct View {
    pub me: DeviceId,
    pub incarnation: Incarnation,
    pub master: DeviceId,
    pub topology: Arc<Topology>,
    pub plan: Arc<Plan>,
    pub links: Links,
}

impl View {
    pub fn is_master(&self) -> bool {
        self.me == self.master
    }

    /// Whether the run cannot go on without this very master, which has yet to start it or holds something.
    pub(crate) fn needs_master(&self) -> bool {
        let Self { plan, topology, .. } = self;
        plan.phase != Phase::Running
            || topology.needs_master()
            || plan.member(plan.master).is_none_or(|master| plan.is_hub(topology, master))
    }

    pub fn link(&self, device: DeviceId) -> Option<Link> {
        if device == self.me { Some(Link::Up) } else { self.links.get(&device).copied() }
    }

    pub fn reach(&self, device: DeviceId) -> Reach {
        match self.link(device) {
            Some(Link::Up) => Reach::Direct,
            Some(Link::Suspected) => Reach::Suspected,
            _ if self.is_master() => Reach::Down,
            _ => match (self.link(self.master), self.plan.member(device).map(|member| member.presence)) {
                (None | Some(Link::Closed), _) | (_, None | Some(Presence::Away)) => Reach::Down,
                (Some(Link::Up), Some(Presence::Present)) => Reach::Relayed,
                _ => Reach::Suspected,
            },
        }
    }

    pub fn hears(&self, device: DeviceId) -> bool {
        matches!(self.reach(device), Reach::Direct | Reach::Relayed)
    }

    /// The master, if it is the only way to `device`.
    pub(crate) fn relay_for(&self, device: DeviceId) -> Option<DeviceId> {
        let is_linked = matches!(self.link(device), Some(Link::Up | Link::Suspected));
        (!is_linked && !self.is_master() && device != self.master).then_some(self.master)
    }
}
