//! What the actors of one run on one device share, and the ways by which envelopes leave them.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use actix::{Addr, Recipient};
use futures::{FutureExt, future::LocalBoxFuture};
use rustc_hash::FxHashMap;
use swing_net::Keep;
use tokio::sync::oneshot;

use super::{
    host::{Host, PeerState},
    messages::{Child, Deliver, Forward, Reply, Signal},
    supervisor::{Supervisor, Update},
};
use crate::{
    Origin, Setup, SharedFile,
    envelope::{self, Arriving, Envelope},
    graph::topology::Topology,
    ids::{DeviceId, Key, NodeId, RunId, StreamId},
    membership::{Plan, StreamInfo},
    protocol::{Batch, Cause, Failure, Mark, Note, Request, Response, Spec, ToMaster},
};

/// The streams in the plan.
#[derive(Default)]
pub(super) struct Streams(pub FxHashMap<StreamId, Arc<StreamInfo>>);

impl Streams {
    pub fn origin(&self, key: Key) -> Origin<'_> {
        Origin { source: self.0.get(&key.stream).map_or("", |stream| &stream.name), seq: key.seq }
    }
}

/// The actors of each node.
#[derive(Default)]
pub(super) struct Wiring {
    pub routers: FxHashMap<NodeId, Recipient<Forward>>,
    pub couriers: FxHashMap<NodeId, Recipient<Forward>>,
    pub instances: FxHashMap<NodeId, Recipient<Deliver>>,
    pub children: Vec<Child>,
}

/// The files of a run that this device is the master of.
pub(super) type OwnFiles = Arc<Vec<(swing_net::FileId, swing_net::FileContent)>>;

pub(super) struct Run {
    pub id: RunId,
    pub spec: Spec,
    pub topology: Arc<Topology>,
    pub host: Rc<Host>,
    pub supervisor: Addr<Supervisor>,
    pub master: Cell<DeviceId>,
    /// The master's peer, for the threads that fetch files from it.
    pub file_server: Arc<parking_lot::Mutex<Option<swing_net::PeerId>>>,
    pub own_files: OwnFiles,
    pub plan: RefCell<Rc<Plan>>,
    pub streams: RefCell<Arc<Streams>>,
    pub marks: RefCell<FxHashMap<StreamId, Mark>>,
    /// Rises with any floor, so that actors can tell cheaply when to look.
    pub marks_version: Cell<u64>,
    pub wiring: RefCell<Wiring>,
}

impl Run {
    pub fn new(
        host: Rc<Host>,
        (id, spec): (RunId, Spec),
        topology: Arc<Topology>,
        supervisor: Addr<Supervisor>,
        own_files: OwnFiles,
    ) -> Self {
        Self {
            master: Cell::new(host.me),
            file_server: Arc::default(),
            plan: RefCell::new(Plan::empty(host.me).into()),
            streams: RefCell::default(),
            marks: RefCell::default(),
            marks_version: Cell::new(0),
            wiring: RefCell::default(),
            id,
            spec,
            topology,
            host,
            supervisor,
            own_files,
        }
    }

    /// Returns the master before.
    pub fn set_master(&self, master: DeviceId) -> DeviceId {
        *self.file_server.lock() = self.host.link_to(master).map(|(_, peer)| peer);
        self.master.replace(master)
    }

    pub fn signal(&self, signal: &Signal) {
        self.wiring.borrow().children.iter().for_each(|child| child.signal.do_send(signal.clone()));
    }

    pub fn plan(&self) -> Rc<Plan> {
        self.plan.borrow().clone()
    }

    pub fn streams(&self) -> Arc<Streams> {
        self.streams.borrow().clone()
    }

    pub fn is_master(&self) -> bool {
        self.master.get() == self.host.me
    }

    pub fn mark(&self, stream: StreamId) -> Mark {
        self.marks.borrow().get(&stream).copied().unwrap_or(Mark { stream, floor: 0, span: None })
    }

    pub fn raise_mark(&self, mark: Mark) {
        let mut marks = self.marks.borrow_mut();
        let known = marks.entry(mark.stream).or_insert(Mark { floor: 0, ..mark });
        if mark.floor > known.floor {
            self.marks_version.set(self.marks_version.get() + 1);
        }
        if mark.floor >= known.floor {
            *known = mark;
        }
    }

    /// Whether any floor has risen since the caller last asked.
    pub fn marks_changed(&self, seen: &mut u64) -> bool {
        std::mem::replace(seen, self.marks_version.get()) != *seen
    }

    /// Sends a note, by way of the master if there is no connection to the device.
    pub fn post(&self, to: DeviceId, note: Note) {
        match self.relay_for(to) {
            Some(master) => self.host.post(master, self.id, Note::Relay { from: self.host.me, to, note: note.into() }),
            None => self.host.post(to, self.id, note),
        }
    }

    pub fn tell_master(&self, note: ToMaster) {
        self.host.post(self.master.get(), self.id, Note::ToMaster(note));
    }

    pub fn update(&self, update: Update) {
        self.supervisor.do_send(update);
    }

    /// Ends the run, for a reason that lies in `node`.
    pub fn fail(&self, node: NodeId, message: &str) {
        let name = &self.topology.node(node).name;
        self.tell_master(ToMaster::Fatal(Failure::new(format!("`{name}`: {message}"))));
    }

    pub fn setup(&self) -> Setup {
        let (own_files, net, server) = (self.own_files.clone(), self.host.net.clone(), self.file_server.clone());
        Setup::new(Arc::new(move |file: &SharedFile| {
            if let Some((_, content)) = own_files.iter().find(|(id, _)| *id == file.id) {
                return Ok(match content {
                    swing_net::FileContent::Path(path) => std::fs::read(path)?.into(),
                    swing_net::FileContent::Bytes(bytes) => bytes.clone(),
                });
            }
            let master = *server.lock();
            let (Some(net), Some(master)) = (&net, master) else { anyhow::bail!("the master shares no such file") };
            let keep = if file.cached { Keep::InCache } else { Keep::InMemory };
            Ok(futures::executor::block_on(net.fetch_file(master, file.id, keep))?)
        }))
    }

    /// Passes the output of `from` along each of its edges.
    pub fn emit(&self, from: NodeId, mut envelopes: Vec<Envelope>, replay: Option<Cause>) {
        if envelopes.is_empty() {
            return;
        }
        let (edges, wiring) = (self.topology.edges_from(from), self.wiring.borrow());
        for (position, edge) in edges.iter().enumerate() {
            let mut envelopes =
                if position + 1 == edges.len() { std::mem::take(&mut envelopes) } else { envelopes.clone() };
            if edge.path_offsets.iter().any(|offset| *offset > 0) {
                let streams = self.streams();
                envelopes.retain_mut(|envelope| {
                    let Some(stream) = streams.0.get(&envelope.key.stream) else { return false };
                    envelope.key.path = envelope.key.path.saturating_add(edge.path_offsets[stream.source.index()]);
                    true
                });
            }
            if let Some(next) = wiring.routers.get(&edge.to).or(wiring.couriers.get(&edge.to)) {
                next.do_send(Forward { envelopes, replay, only: None });
            }
        }
    }

    /// Gives envelopes to this device's instance of `node`.
    pub fn deliver(&self, node: NodeId, envelopes: Vec<Envelope>, time_limit: Option<Duration>, reply: Reply) {
        match self.wiring.borrow().instances.get(&node) {
            Some(instance) => instance.do_send(Deliver { envelopes, time_limit, reply, arrived: Instant::now() }),
            None => reply.send(Response::NotReady),
        }
    }

    /// Sends envelopes to the instance of `node` on any device. There is no response if the link breaks.
    pub fn send(
        &self,
        to: DeviceId,
        node: NodeId,
        envelopes: &[Envelope],
        way: Way,
    ) -> LocalBoxFuture<'static, Option<Response>> {
        let (via, time_limit, onward) = match way {
            Way::Direct(time_limit) => (to, time_limit, None),
            Way::ViaMaster => (self.master.get(), None, Some(to)),
        };
        if via == self.host.me && onward.is_none() {
            let (reply, response) = oneshot::channel();
            self.deliver(node, envelopes.to_vec(), time_limit, Reply::Local(reply));
            return response.map(Result::ok).boxed_local();
        }
        let Some((net, peer)) = self.host.link_to(via) else {
            return std::future::ready(None).boxed_local();
        };
        let (streams, labels, body) = envelope::pack(envelopes, Instant::now());
        let marks = streams.into_iter().map(|stream| self.mark(stream)).collect();
        let request = Request::Tuples(Batch { run: self.id, node, marks, labels, time_limit, onward });
        net.request(peer, request, body).map(Result::ok).boxed_local()
    }

    /// Takes a request from another device.
    pub fn receive(&self, from: DeviceId, batch: Batch, body: bytes::Bytes, reply: Reply) {
        let streams = self.streams();
        let arriving = |mark: &Mark| {
            let at_home = streams.0.get(&mark.stream)?.device == self.host.me;
            Some(Arriving { id: mark.stream, home_epoch: at_home.then_some(self.host.epoch) })
        };
        let transit = self.host.round_trip(from).unwrap_or_default() / 2;
        let arriving = batch.marks.iter().map(arriving).collect::<Option<Vec<_>>>();
        let unpack = |arriving: Vec<_>| envelope::unpack(&arriving, batch.labels, body, Instant::now(), transit);
        let Some(envelopes) = arriving.and_then(unpack) else {
            return reply.send(Response::NotReady);
        };
        batch.marks.into_iter().for_each(|mark| self.raise_mark(mark));
        if batch.onward.is_none() {
            return self.deliver(batch.node, envelopes, batch.time_limit, reply);
        }
        let wiring = self.wiring.borrow();
        match wiring.routers.get(&batch.node).or(wiring.couriers.get(&batch.node)) {
            Some(next) if self.is_master() => {
                next.do_send(Forward { envelopes, replay: None, only: batch.onward });
                reply.send(Response::Received);
            }
            _ => reply.send(Response::NotReady),
        }
    }

    /// The master, if it is the only way to `device`.
    pub fn relay_for(&self, device: DeviceId) -> Option<DeviceId> {
        let master = self.master.get();
        (!self.is_master() && device != master && self.host.state_of(device) == PeerState::Down).then_some(master)
    }
}

/// How envelopes get to a device.
#[derive(Clone, Copy)]
pub(super) enum Way {
    /// To its instance, which may take this long over each.
    Direct(Option<Duration>),
    ViaMaster,
}
