//! What the network tells its user.

use std::{marker::PhantomData, net::SocketAddr};

use bytes::Bytes;

use crate::{MAX_MESSAGE_BYTES, MAX_PEERS, PeerId, Protocol, Role, exchange::Reply, wire};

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

/// Why a connection was not admitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Refusal {
    /// The two ends hold different codes.
    #[error(
        "the code is wrong: the two devices hold different codes; \
         run `swing code` on the master and give what it prints to `swing join`"
    )]
    WrongCode,
    /// The two ends cannot understand each other.
    #[error(
        "this device speaks protocol version {ours} and the other speaks version {theirs}; \
         install the same release of Swing on both"
    )]
    Version {
        /// This device's version.
        ours: u32,
        /// The other device's version.
        theirs: u32,
    },
    /// One end has all the peers that it may have.
    #[error("the swarm is full, at its limit of {MAX_PEERS} devices; stop one to make room")]
    Full,
}

/// Why a request got no response.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RequestError {
    /// There is no link to the peer, or it went before the response came.
    #[error("the device is not connected")]
    Disconnected,
    /// The peer dropped its [`Responder`].
    #[error("the device did not answer")]
    Unanswered,
    /// The queue of requests for this peer is full.
    #[error("too many requests are waiting for the device")]
    Busy,
    /// The request or its response is this many bytes, which is too many. The link lives on.
    #[error("a message of {0} bytes is over the limit of {MAX_MESSAGE_BYTES} bytes")]
    TooLarge(usize),
    /// The request or its response could not be encoded or decoded. The link lives on.
    #[error("a message could not be read: {0}")]
    Malformed(String),
}

/// Answers one request. Dropping it fails the request with [`RequestError::Unanswered`].
pub struct Responder<P: Protocol> {
    reply: Reply,
    response: PhantomData<fn(P::Response)>,
}

impl<P: Protocol> Responder<P> {
    pub(crate) fn new(reply: Reply) -> Self {
        Self { reply, response: PhantomData }
    }

    /// Sends the response with `body` beside it, if the link is still there.
    pub fn respond(self, response: P::Response, body: Bytes) {
        self.reply.send(wire::encode_beside(&response, &body).map(|head| (head, body)));
    }
}
