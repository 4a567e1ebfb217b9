//! What devices say to each other. A change here needs a new `swing_net::PROTOCOL_VERSION`.

use std::{ops::Range, sync::Arc, time::Duration};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{
    graph::NodeOutline,
    ids::{DeviceId, NodeId, RunId, StreamId},
    membership::{Plan, Status},
    observation::{MemberReport, RunObservation},
    parcel::Parcel,
    routing::{Ack, Policy},
};

pub(crate) struct Wire;

impl swing_net::Protocol for Wire {
    type Request = Request;
    type Response = Response;
    type Notice = (RunId, Note);
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Tuples(Batch),
    Observe(RunId),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Response {
    /// A unit has worked on the tuples. Results that are for the asking device alone come along.
    Ack(Ack, Option<Parcel>),
    /// A stage, sink or relay holds the tuples.
    Received,
    /// The receiver does not know the run, node or stream, or not yet.
    NotReady,
    Observation(Box<RunObservation>),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Batch {
    pub run: RunId,
    pub node: NodeId,
    pub parcel: Parcel,
    pub time_limit: Option<Duration>,
    /// Set when the master is to pass the tuples on to a device that the sender cannot reach.
    pub onward: Option<DeviceId>,
}

/// What a stream's source last said of its window.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Mark {
    pub stream: StreamId,
    pub floor: u64,
    /// `None` for recorded input.
    pub span: Option<Duration>,
}

/// What a master asks a device to run: names and parameters, never commands or paths.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Spec {
    pub app: String,
    pub params: Bytes,
    pub master_name: String,
    /// Lets a worker notice that its app wires another graph.
    pub outline: Vec<NodeOutline>,
    pub unit_timeout: Option<Duration>,
    pub placement: Vec<(NodeId, Vec<String>)>,
}

/// Why a source replays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Cause {
    /// A device went, or may have.
    Loss,
    /// A sink is new or has stalled, so even what healthy devices have finished is wanted again.
    Gap,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Note {
    Deploy(Box<Spec>),
    Plan(Arc<Plan>),
    Stop,
    ToMaster(ToMaster),
    ToSource(StreamId, ToSource),
    /// A source asks a sink what it has, in order to replay the rest.
    Ask {
        stream: StreamId,
        sink: NodeId,
        cause: Cause,
    },
    /// A source has given up live tuples.
    Mark(Mark),
    Service {
        index: u16,
        message: Bytes,
    },
    /// Passes through the master, between devices that cannot reach each other.
    Relay {
        from: DeviceId,
        to: DeviceId,
        note: Box<Note>,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum ToMaster {
    Declined {
        name: String,
        reason: String,
    },
    Status(Box<Status>),
    /// The last plan of a run that went on without its master.
    Inherit(Box<Plan>),
    Report(Box<MemberReport>),
    Stopped(Box<MemberReport>),
    Fatal(Failure),
    Warning(String),
    /// The app has done what it was asked to.
    Drain,
    SetPolicy(Policy),
    Rest(DeviceId, bool),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum ToSource {
    Progress { sink: NodeId, next: u64, latency: Option<Duration>, dropped_half_done: u64 },
    Received { ranges: Vec<Range<u64>>, cause: Cause },
}

/// What ended a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub message: String,
    pub kind: FailureKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum FailureKind {
    Usage,
    StdoutClosed,
    Other,
}

impl Failure {
    pub fn new(message: String) -> Self {
        Self { message, kind: FailureKind::Other }
    }

    pub fn of(error: &anyhow::Error) -> Self {
        let kind = if error.is::<crate::Usage>() { FailureKind::Usage } else { FailureKind::Other };
        Self { message: format!("{error:#}"), kind }
    }
}
