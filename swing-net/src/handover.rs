//! Gives libp2p a connection that is already encrypted, admitted and multiplexed.
//!
//! libp2p's own TCP transport would let two processes share a port in silence, needs an interface
//! watcher that Android forbids, and cannot tell a dialler why it was refused.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
};

use futures::future::{Ready, ready};
use libp2p::{
    Multiaddr, PeerId, Transport, TransportError,
    core::{
        muxing::StreamMuxerBox,
        transport::{DialOpts, ListenerId, TransportEvent},
    },
};

type Connection = (PeerId, StreamMuxerBox);

/// A transport whose first dial yields the connection.
pub(crate) struct Handover(pub Option<Connection>);

impl Transport for Handover {
    type Output = Connection;
    type Error = io::Error;
    type ListenerUpgrade = Ready<io::Result<Connection>>;
    type Dial = Ready<io::Result<Connection>>;

    fn dial(&mut self, _: Multiaddr, _: DialOpts) -> Result<Self::Dial, TransportError<io::Error>> {
        Ok(ready(self.0.take().ok_or(io::ErrorKind::NotConnected.into())))
    }

    fn listen_on(&mut self, _: ListenerId, at: Multiaddr) -> Result<(), TransportError<io::Error>> {
        Err(TransportError::MultiaddrNotSupported(at))
    }

    fn remove_listener(&mut self, _: ListenerId) -> bool {
        false
    }

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<TransportEvent<Self::ListenerUpgrade, io::Error>> {
        Poll::Pending
    }
}
