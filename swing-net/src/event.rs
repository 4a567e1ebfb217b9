//! What the network tells its user.

use std::{marker::PhantomData, net::SocketAddr};

use bytes::Bytes;

use crate::{Body, PeerId, Protocol, Refusal, Role, swarm::command::Reply, wire};

/// Something that happened on the network.
pub enum Event<P: Protocol> {
    /// A peer was admitted. This comes before any message from it.
    Up {
        /// Who.
        peer: PeerId,
        /// Its part in the swarm.
        role: Role,
        /// Where it listens, as reachable from here.
        address: SocketAddr,
        /// Everywhere that it listens, `address` first.
        addresses: Vec<SocketAddr>,
    },
    /// A peer has been silent for longer than expected. Its link is still open.
    Suspected(PeerId),
    /// A suspected peer was heard again.
    Recovered(PeerId),
    /// A peer's link closed, or carried no byte for about 10 s. Its requests have failed.
    Down(PeerId),
    /// A connection was not admitted, by this end or the other. Repeats are left out.
    Refused {
        /// The other end.
        address: SocketAddr,
        /// Why.
        reason: Refusal,
        /// Whether it is one of [`Config::masters`](crate::Config::masters).
        dialled: bool,
        /// The part that the other end claims.
        role: Role,
    },
    /// A peer asks for a response.
    Request {
        /// Who.
        peer: PeerId,
        /// What it asks.
        request: P::Request,
        /// The bytes that came beside the request.
        body: Bytes,
        /// The way back.
        responder: Responder<P>,
    },
    /// A peer sent a notice.
    Notice {
        /// Who.
        peer: PeerId,
        /// What it says.
        notice: P::Notice,
    },
}

/// Answers one request. Dropping it fails the request with [`Unanswered`](crate::RequestError::Unanswered).
pub struct Responder<P: Protocol> {
    reply: Reply,
    response: PhantomData<fn(P::Response)>,
}

impl<P: Protocol> Responder<P> {
    pub(crate) fn new(reply: Reply) -> Self {
        Self { reply, response: PhantomData }
    }

    /// Sends the response with `body` beside it, if the link is still there.
    pub fn respond(self, response: P::Response, body: impl Into<Body>) {
        let body = body.into();
        self.reply.send(wire::encode_beside(&response, &body).map(|head| (head, body)));
    }
}
