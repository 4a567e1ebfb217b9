//! What goes into a supervisor and what comes out.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;

use crate::{
    event::Event,
    ids::{DeviceId, Incarnation, NodeId, RunId, StreamId},
    machine::node::{self, Child, ChildId, source::NamedInput},
    membership::{Contact, Gap, Links, View},
    report::Vitals,
    topology::Topology,
    wire::{Farewell, Note, PeerNote, Response, Spec, ToMaster, ToMember, Work},
};

/// What a device's user brings to one run, and takes from it.
#[derive(Clone, Debug, Default)]
pub struct Share {
    pub inputs: Vec<NamedInput>,
    /// Whether it hosts the sinks.
    pub watch: bool,
    /// Paces its sources at this many tuples a second, as live ones.
    pub rate: Option<f64>,
    /// How late its live tuples may be, in place of the app's own span.
    pub span: Option<Duration>,
}

impl Share {
    /// Whether a run can go on without a master that has this share, so that the same command should draw the same
    /// id again and take the run over.
    pub fn lets_master_go(&self, topology: &Topology) -> bool {
        !topology.needs_master() && !self.watch && self.inputs.is_empty()
    }
}

/// All that a supervisor starts with.
pub(crate) struct Part {
    pub run: RunId,
    pub spec: Arc<Spec>,
    pub topology: Arc<Topology>,
    pub share: Share,
    pub me: DeviceId,
    pub master: DeviceId,
    pub incarnation: Incarnation,
    /// Whether the device has read its inputs in an earlier part of this very run.
    pub has_read: bool,
    /// The gaps that its last part left, with the streams that it watched. They count if those streams flow on.
    pub left_open: Option<(Vec<StreamId>, Vec<Gap>)>,
    pub name: String,
    pub slots: u32,
    /// When the device started.
    pub epoch: Instant,
}

pub enum Input {
    /// Its first input.
    Start(Links, Vitals),
    Child(ChildId, node::Output),
    /// A child's actor has ended without being told to.
    ChildDied(ChildId),
    Links(Links),
    /// The stats actor's beat.
    Tick(Vitals),
    /// The master has asked for this part again, or a new one has taken the run over.
    Deploy(DeviceId, Arc<Spec>),
    FromMaster(DeviceId, ToMember),
    Peer(DeviceId, PeerNote),
    /// With the time that it was on its way.
    Request {
        from: DeviceId,
        id: u64,
        work: Work,
        transit: Duration,
    },
    Response {
        to: (ChildId, u64),
        response: Response,
        transit: Duration,
    },
    /// Something has gone wrong for good, such as a request that can never be sent.
    Fail(String),
    Slot(NodeId),
    AddInput(NamedInput),
    /// From a service, or a user's control.
    TellMaster(ToMaster),
    /// A service sends a message, or wants a connection.
    Service {
        index: u16,
        to: DeviceId,
        message: Option<Bytes>,
    },
    /// Whether the service with this index has something to hand on before the device leaves.
    ServiceHolds(u16, bool),
    /// Another run of the same app is starting on this device.
    Superseded,
    Leave,
}

pub enum Output {
    Start(ChildId, Child),
    Child(ChildId, node::Input),
    /// For the app's services, which end when there is no more.
    View(Option<Arc<View>>),
    Service {
        index: u16,
        from: DeviceId,
        message: Bytes,
    },
    Up(ToWorker),
}

/// What a supervisor asks of its device's worker.
pub enum ToWorker {
    Note(DeviceId, Note),
    /// To be sent `via` a device, which is the master if `onward` names another.
    Request {
        from: (ChildId, u64),
        via: DeviceId,
        onward: Option<DeviceId>,
        work: Work,
    },
    Respond {
        to: DeviceId,
        id: u64,
        response: Response,
    },
    ClaimSlot(NodeId, Instant),
    ReleaseSlot(NodeId),
    /// The members that it needs links to, each with its contact if it is to be dialled, and whether to watch them closely.
    Needs(Vec<(DeviceId, Option<Contact>)>, bool),
    Event(Event),
    /// Its last output.
    Stopped(Box<Farewell>),
}
