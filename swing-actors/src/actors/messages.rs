//! What the actors of one run say to each other.

use std::time::{Duration, Instant};

use actix::{Actor, Addr, Context, Handler, Message, MessageResponse, Recipient};
use bytes::Bytes;
use swing_net::Responder;
use tokio::sync::{mpsc, oneshot};

use super::host::PeerState;
use crate::{
    envelope::Envelope,
    ids::{DeviceId, NodeId, StreamId},
    observation::ActorReport,
    protocol::{Cause, Response, ToSource, Wire},
};

/// Envelopes for a router or courier to take to its node.
#[derive(Message)]
#[rtype(result = "()")]
pub(super) struct Forward {
    pub envelopes: Vec<Envelope>,
    pub replay: Option<Cause>,
    /// Sends them to this device alone.
    pub only: Option<DeviceId>,
}

/// Envelopes for an instance on this device.
#[derive(Message)]
#[rtype(result = "()")]
pub(super) struct Deliver {
    pub envelopes: Vec<Envelope>,
    pub time_limit: Option<Duration>,
    pub reply: Reply,
    pub arrived: Instant,
}

pub(super) enum Reply {
    Local(oneshot::Sender<Response>),
    Remote(DeviceId, Responder<Wire>),
    Unwanted,
}

impl Reply {
    pub fn send(self, response: Response) {
        match self {
            Self::Local(sender) => drop(sender.send(response)),
            Self::Remote(_, responder) => responder.respond(response, Bytes::new()),
            Self::Unwanted => {}
        }
    }
}

/// Held by an actor until it has wound down.
pub(super) type Guard = mpsc::Sender<()>;

/// What the supervisor tells all the actors of its run.
#[derive(Clone, Message)]
#[rtype(result = "()")]
pub(super) enum Signal {
    /// There is a new plan.
    Plan,
    Peer(DeviceId, PeerState),
    /// A source has given up live tuples.
    Marks,
    /// The stats actor's beat, once a second.
    Tick,
    Ask {
        from: DeviceId,
        stream: StreamId,
        sink: NodeId,
        cause: Cause,
    },
    /// This device is leaving: take no new work.
    Leave,
    /// The run is over: finish, and then drop the guard.
    Stop(Guard),
    Abort,
}

/// What the sink on a device says to a source.
#[derive(Message)]
#[rtype(result = "()")]
pub(super) struct FromSink(pub DeviceId, pub ToSource);

/// A timer has run out, or a thread or a slot has become ready.
#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct Wake;

#[derive(Message)]
#[rtype(result = "Sampled")]
pub(super) struct Sample;

#[derive(MessageResponse)]
pub(super) struct Sampled(pub ActorReport);

/// Any actor of a run, as its supervisor holds it.
#[derive(Clone)]
pub(super) struct Child {
    pub signal: Recipient<Signal>,
    pub sample: Recipient<Sample>,
}

impl Child {
    pub fn of<A: Actor<Context = Context<A>> + Handler<Signal> + Handler<Sample>>(actor: &Addr<A>) -> Self {
        Self { signal: actor.clone().recipient(), sample: actor.clone().recipient() }
    }
}
