//! Hosting an app's [`Service`]s, on an arbiter of their own.

use std::{cell::RefCell, rc::Rc, sync::Arc, time::Duration};

use actix::{Actor, ActorContext, Addr, Arbiter, Context, Handler, Recipient};
use bytes::Bytes;
use swing_net::PeerId;
use swing_protocol::{
    ids::DeviceId,
    machine::supervisor::Input,
    membership::{Phase, View},
    wire::ToMaster,
};

use super::{
    driver::{Line, Post},
    network::Net,
};
use crate::graph::{Links, Neighbour, Service, blueprint::StartService};

/// The messages that may wait for the services.
const MAX_WAITING: usize = 1 << 16;

/// The supervisor's handle. Dropping it ends the services.
pub(super) struct Services {
    host: Addr<Host>,
    supervisor: Recipient<Post<Input>>,
}

enum News {
    View(Arc<View>),
    Message(u16, DeviceId, Bytes),
    Stop,
}

impl Services {
    /// `None` for an app that has none.
    pub(super) fn start(starts: &[StartService], net: Option<Net>, supervisor: Recipient<Post<Input>>) -> Option<Self> {
        let (starts, parent) = ((!starts.is_empty()).then(|| starts.to_vec())?, supervisor.clone());
        let host = Host::start_in_arbiter(&Arbiter::new().handle(), move |ctx| {
            ctx.set_mailbox_capacity(MAX_WAITING);
            let line = Line::new(parent.clone(), Input::Fail("one of the app's services has died".into()));
            Host {
                starts,
                net,
                supervisor: parent,
                line,
                view: None,
                services: Vec::new(),
                told: Vec::new(),
                draining: false,
            }
        });
        Some(Self { host, supervisor })
    }

    pub(super) fn follow(&self, view: Arc<View>) {
        self.host.do_send(Post(News::View(view)));
    }

    pub(super) fn deliver(&self, index: u16, from: DeviceId, message: Bytes) {
        if self.host.try_send(Post(News::Message(index, from, message))).is_err() {
            self.supervisor.do_send(Post(Input::Fail("the app's services do not keep up with their messages".into())));
        }
    }
}

impl Drop for Services {
    fn drop(&mut self) {
        self.host.do_send(Post(News::Stop));
    }
}

struct Host {
    starts: Vec<StartService>,
    net: Option<Net>,
    supervisor: Recipient<Post<Input>>,
    line: Line<Input>,
    /// The services start with the first one, and their links read it.
    view: Option<Rc<RefCell<Arc<View>>>>,
    services: Vec<Box<dyn Service>>,
    told: Vec<Neighbour>,
    draining: bool,
}

impl Host {
    /// Tells the services of any change in the members or in the links to them.
    fn follow(&mut self, view: Arc<View>) {
        let latest = self.view.get_or_insert_with(|| Rc::new(view.clone().into()));
        latest.replace(view.clone());
        for (index, start) in (0..).zip(std::mem::take(&mut self.starts)) {
            let link =
                ServiceLink { index, view: latest.clone(), net: self.net.clone(), supervisor: self.supervisor.clone() };
            self.services.push(start(Rc::new(link)));
        }
        let neighbours = Neighbour::all(&view);
        if view.plan.phase != Phase::Waiting && neighbours != self.told {
            self.told = neighbours;
            self.services.iter_mut().for_each(|service| service.members(&self.told));
        }
        if view.plan.phase == Phase::Draining && !std::mem::replace(&mut self.draining, true) {
            self.services.iter_mut().for_each(|service| service.drain());
        }
    }
}

impl Actor for Host {
    type Context = Context<Self>;
}

impl Drop for Host {
    fn drop(&mut self) {
        Arbiter::try_current().iter().for_each(|arbiter| _ = arbiter.stop());
    }
}

impl Handler<Post<News>> for Host {
    type Result = ();

    fn handle(&mut self, Post(news): Post<News>, ctx: &mut Context<Self>) {
        match news {
            News::View(view) => self.follow(view),
            News::Message(index, from, message) => {
                if let Some(service) = self.services.get_mut(usize::from(index)) {
                    service.message(from, message);
                }
            }
            News::Stop => {
                self.line.hang_up();
                ctx.stop();
            }
        }
    }
}

struct ServiceLink {
    index: u16,
    view: Rc<RefCell<Arc<View>>>,
    net: Option<Net>,
    supervisor: Recipient<Post<Input>>,
}

impl Links for ServiceLink {
    fn me(&self) -> DeviceId {
        self.view.borrow().me
    }

    fn master(&self) -> DeviceId {
        self.view.borrow().plan.master
    }

    fn connect(&self, to: DeviceId) {
        self.supervisor.do_send(Post(Input::Service { index: self.index, to, message: None }));
    }

    fn send(&self, to: DeviceId, message: Bytes) {
        self.supervisor.do_send(Post(Input::Service { index: self.index, to, message: Some(message) }));
    }

    fn round_trip(&self, to: DeviceId) -> Option<Duration> {
        self.net.as_ref()?.round_trip(PeerId::from_bytes(&self.view.borrow().plan.member(to)?.contact.peer).ok()?)
    }

    fn hold(&self, holds: bool) {
        self.supervisor.do_send(Post(Input::ServiceHolds(self.index, holds)));
    }

    fn end_run(&self) {
        self.supervisor.do_send(Post(Input::TellMaster(ToMaster::Drain)));
    }
}
