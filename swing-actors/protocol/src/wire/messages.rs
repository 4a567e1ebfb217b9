//! Requests, which are answered, and notes, which are not.
//!
//! A note is lost if its link closes, so each is either repeated or sent again when the link is back.

use std::{ops::Range, sync::Arc, time::Duration};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{tuples::WireTuples, watermark::Watermark};
use crate::{
    ids::{DeviceId, Incarnation, NodeId, RunId, StreamId},
    membership::{Plan, Status},
    report::MemberReport,
    routing::{Ack, Policy},
    state::{Resume, Transfer},
    topology::Node,
    tuple::Counts,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    /// The same if it is sent again on a new link, so that the receiver does the work once.
    pub id: u64,
    /// The sender's earlier requests to this device that are still open. The answers to all others can be forgotten.
    pub open: SmallVec<[u64; 4]>,
    /// Set when the master is to pass the request on to a device that the sender cannot reach.
    pub onward: Option<DeviceId>,
    pub work: Work,
}

/// Tuples for one node of a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Work {
    pub run: RunId,
    pub node: NodeId,
    pub asker: DeviceId,
    /// That of the asker's plan.
    pub epoch: u64,
    /// The time that a unit may take over each tuple.
    pub time_limit: Option<Duration>,
    pub tuples: WireTuples,
    pub transfer: Option<Box<Transfer>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "the large variant is the usual one")]
pub enum Response {
    /// A unit has worked on the tuples.
    Ack {
        ack: Ack,
        /// Results that are for the asking device alone ride along.
        results: Option<WireTuples>,
        /// Whether the unit's device has passed on any results itself, which would be lost with it.
        holds_results: bool,
    },
    /// A stage or sink holds the tuples.
    Received,
    /// The receiver has done nothing with them, and may take them later.
    NotReady,
    /// The link failed, so they may or may not have been worked on.
    Lost,
}

impl Request {
    pub fn tuples_mut(&mut self) -> &mut WireTuples {
        &mut self.work.tuples
    }
}

impl Response {
    pub fn tuples_mut(&mut self) -> Option<&mut WireTuples> {
        if let Self::Ack { results, .. } = self { results.as_mut() } else { None }
    }
}

/// What a master asks a device to run: names and parameters, never commands or paths.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Spec {
    /// Drawn for each start of a master, unlike the id of a run that can be taken over.
    pub launch: u64,
    pub app: String,
    pub params: Bytes,
    pub master_name: String,
    /// Lets a worker notice that its app wires another graph.
    pub nodes: Vec<Node>,
    pub unit_timeout: Option<Duration>,
    /// How long to wait for a silent device whose data is needed.
    pub patience: Duration,
    pub placement: Vec<(NodeId, Vec<String>)>,
    /// Set if the master keeps a record of the run.
    pub resume: Option<Arc<Resume>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Note {
    Deploy(Arc<Spec>),
    ToMaster(ToMaster),
    ToMember(ToMember),
    Peer(PeerNote),
    /// Passes through the master, between devices that cannot reach each other.
    Relay {
        from: DeviceId,
        to: DeviceId,
        note: PeerNote,
    },
}

/// From the master.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToMember {
    Plan(Arc<Plan>),
    /// The run is over; early, if there is a reason.
    Stop(Option<String>),
    /// This part has been given up, for this reason.
    Dismiss(Incarnation, String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToMaster {
    Declined {
        name: String,
        reason: String,
        /// Whether to ask again.
        for_now: bool,
    },
    /// The run that this master would take over has another graph.
    OtherGraph {
        name: String,
    },
    Status(Box<Status>),
    /// The last plan of a run that went on without its master.
    Inherit(Arc<Plan>),
    Report(Incarnation, Box<MemberReport>),
    /// `None` from a device that has no part in the run.
    Stopped(Option<Box<Farewell>>),
    Warning(String),
    /// The app has done what it was asked to.
    Drain,
    SetPolicy(Policy),
    Rest(DeviceId, bool),
}

/// A part's last word.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Farewell {
    pub status: Status,
    pub report: MemberReport,
}

/// Between any two members.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum PeerNote {
    Confirm(Confirmation),
    Watermark(Watermark),
    /// The sender holds too many results, so work should reach only so far above each floor; or it no longer does.
    Full(Option<u32>),
    /// A window is due, so a quiet live stream should give an empty tuple to carry it.
    Nudge(StreamId),
    /// A router asks a stage or sink what it has, in order to replay the rest.
    Ask {
        router: NodeId,
        taker: NodeId,
        stream: StreamId,
    },
    Received {
        router: NodeId,
        stream: StreamId,
        ranges: Vec<Range<u64>>,
    },
    Service {
        index: u16,
        message: Bytes,
    },
}

/// A sink has written all of a stream below `next`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Confirmation {
    pub stream: StreamId,
    pub sink: (Incarnation, NodeId),
    pub next: u64,
    pub counts: Counts,
    /// The path's latency without queueing.
    pub latency: Option<Duration>,
    pub dropped_half_done: u64,
}
