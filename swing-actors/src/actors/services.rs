//! Hosting an app's [`Service`]s.

use std::{cell::RefCell, rc::Rc, time::Duration};

use bytes::Bytes;
use rustc_hash::FxHashSet;

use super::{host::PeerState, run::Run};
use crate::{
    graph::{Feed, Links, Neighbour, NodeKind, Service},
    ids::DeviceId,
    membership::{Phase, StreamInfo, StreamState},
    protocol::{Note, ToMaster},
};

#[derive(Default)]
pub(super) struct Services {
    services: Vec<Box<dyn Service>>,
    /// The members that services have asked to be connected to.
    wanted: Rc<RefCell<FxHashSet<DeviceId>>>,
    told: Vec<Neighbour>,
    draining: bool,
}

impl Services {
    pub fn start(run: &Rc<Run>) -> Self {
        let mut services = Self::default();
        for (index, start) in (0..).zip(&run.topology.services) {
            let link = ServiceLink { run: run.clone(), index, wanted: services.wanted.clone() };
            services.services.push(start(Rc::new(link)));
        }
        services
    }

    pub fn wants(&self, device: DeviceId) -> bool {
        self.wanted.borrow().contains(&device)
    }

    /// Tells the services of any change in the members or in the links to them.
    pub fn refresh(&mut self, run: &Run) {
        let plan = run.plan();
        if self.services.is_empty() || plan.phase == Phase::Waiting {
            return;
        }
        let feed = |stream: &StreamInfo| {
            let sinks =
                run.topology.of_kind(NodeKind::Sink).filter(|(id, _)| run.topology.paths(stream.source, *id) > 0);
            Feed {
                name: stream.name.clone(),
                live: stream.live,
                flowing: stream.state == StreamState::Flowing,
                sinks: sinks.map(|(_, sink)| sink.name.clone()).collect(),
            }
        };
        let neighbours = plan.members.iter().map(|member| Neighbour {
            id: member.id,
            name: member.status.name.clone(),
            master: member.id == plan.master,
            reachable: run.host.state_of(member.id) == PeerState::Up,
            ready: !member.status.is_opening_inputs(&run.topology),
            feeds: member.status.streams.iter().map(feed).collect(),
        });
        let neighbours: Vec<_> = neighbours.collect();
        if neighbours != self.told {
            self.told = neighbours;
            self.services.iter_mut().for_each(|service| service.members(&self.told));
        }
        if plan.phase == Phase::Draining && !std::mem::replace(&mut self.draining, true) {
            self.services.iter_mut().for_each(|service| service.drain());
        }
    }

    pub fn deliver(&mut self, index: u16, from: DeviceId, message: Bytes) {
        if let Some(service) = self.services.get_mut(usize::from(index)) {
            service.message(from, message);
        }
    }
}

struct ServiceLink {
    run: Rc<Run>,
    index: u16,
    wanted: Rc<RefCell<FxHashSet<DeviceId>>>,
}

impl Links for ServiceLink {
    fn me(&self) -> DeviceId {
        self.run.host.me
    }

    fn connect(&self, to: DeviceId) {
        if self.wanted.borrow_mut().insert(to) {
            self.run.update(super::supervisor::Update::Links);
        }
    }

    fn send(&self, to: DeviceId, message: Bytes) {
        self.run.post(to, Note::Service { index: self.index, message });
    }

    fn round_trip(&self, to: DeviceId) -> Option<Duration> {
        self.run.host.round_trip(to)
    }

    fn end_run(&self) {
        self.run.tell_master(ToMaster::Drain);
    }
}
