//! What the actors of one run on one device share.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    sync::Arc,
};

use actix::{Addr, Recipient};
use rustc_hash::FxHashMap;
use swing_net::Keep;

use super::{
    host::{Host, PeerState},
    messages::{Child, Deliver, Forward, FromSink, Signal},
    supervisor::{Supervisor, Update},
};
use crate::{
    Origin, Setup, SharedFile,
    graph::topology::Topology,
    ids::{DeviceId, Key, NodeId, RunId, StreamId},
    membership::{Plan, StreamInfo},
    protocol::{Failure, Mark, Note, Spec, ToMaster, ToSource},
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
    pub sources: FxHashMap<StreamId, Recipient<FromSink>>,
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
        match (self.relay_for(to), note) {
            (_, Note::ToSource(stream, note)) if to == self.host.me => self.tell_source(to, stream, note),
            (Some(master), note) => {
                self.host.post(master, self.id, Note::Relay { from: self.host.me, to, note: note.into() })
            }
            (None, note) => self.host.post(to, self.id, note),
        }
    }

    /// Passes a sink's note to a source on this device.
    pub fn tell_source(&self, from: DeviceId, stream: StreamId, note: ToSource) {
        self.wiring.borrow().sources.get(&stream).inspect(|source| source.do_send(FromSink(from, note)));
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

    /// The master, if it is the only way to `device`.
    pub fn relay_for(&self, device: DeviceId) -> Option<DeviceId> {
        let master = self.master.get();
        (!self.is_master() && device != master && self.host.state_of(device) == PeerState::Down).then_some(master)
    }
}
