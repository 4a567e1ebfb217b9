//! Keeps one master or neighbour connected.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use futures::future::select_ok;
use libp2p::core::Endpoint;
use tokio::{
    net::TcpStream,
    time::{sleep, timeout},
};

use crate::{
    Event, PeerAddress, PeerId, Protocol, Refusal, Role,
    admission::{ADMISSION_TIMEOUT, Rejection, Secured},
    node::Node,
};

/// Lets TCP resend its first packet once; its later tries are slower than dialling afresh.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(2500);
/// Short, as a link that has just closed is often back at once.
const FIRST_PAUSE: Duration = Duration::from_millis(25);
/// A master that the user named is joined within a second of its start.
const NAMED_PAUSE: Duration = Duration::from_millis(400);
/// Others are also found by mDNS, or dial from their end.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Whom to dial.
#[derive(Debug)]
pub(crate) enum Target {
    /// Whichever master is at an address that the user gave.
    Named(PeerAddress),
    /// Whichever master is at an address that mDNS gave.
    Found(SocketAddr),
    /// One device, at any of its addresses.
    Neighbour(PeerId, Vec<SocketAddr>),
}

pub(crate) async fn keep_dialling<P: Protocol>(node: Arc<Node<P>>, target: Target) {
    let (peer, longest_pause) = match target {
        Target::Named(_) => (None, NAMED_PAUSE),
        Target::Found(_) => (None, LONGEST_PAUSE),
        Target::Neighbour(peer, _) => (Some(peer), LONGEST_PAUSE),
    };
    let mut dialler = Dialler { node, target, peer, reported: None };
    let mut pause = FIRST_PAUSE;
    loop {
        while let Some(link) = dialler.peer.and_then(|peer| dialler.node.links.get(peer)) {
            link.gone().await;
            pause = FIRST_PAUSE;
            sleep(pause).await;
        }
        match timeout(ADMISSION_TIMEOUT, dialler.dial()).await {
            Ok(Ok(())) => continue,
            Ok(Err(Rejection::Refused { .. })) => pause = LONGEST_PAUSE,
            Ok(Err(cause)) => tracing::debug!(target = ?dialler.target, %cause, "dial failed"),
            Err(_) => {}
        }
        sleep(pause).await;
        pause = (pause * 2).min(longest_pause);
    }
}

struct Dialler<P: Protocol> {
    node: Arc<Node<P>>,
    target: Target,
    /// Who answered last.
    peer: Option<PeerId>,
    reported: Option<(PeerId, Refusal)>,
}

impl<P: Protocol> Dialler<P> {
    async fn dial(&mut self) -> Result<(), Rejection> {
        let (addresses, wanted) = match &self.target {
            Target::Named(address) => (address.resolve().await?, Some(Role::Master)),
            Target::Found(address) => (vec![*address], Some(Role::Master)),
            Target::Neighbour(_, addresses) => (addresses.clone(), None),
        };
        if addresses.is_empty() {
            return Err(io::Error::from(io::ErrorKind::AddrNotAvailable).into());
        }
        let attempts = addresses.into_iter().map(|to| Box::pin(self.reach(to)));
        let (secured, _) = select_ok(attempts).await?;
        let (peer, address) = (secured.peer, secured.socket.remote);
        self.peer = Some(peer);
        let admitted = secured.admit(&self.node, wanted).await;
        if let Err(Rejection::Refused { reason, role }) = admitted
            && self.reported.replace((peer, reason)) != Some((peer, reason))
        {
            let dialled = matches!(self.target, Target::Named(_));
            self.node.emit(Event::Refused { address, reason, dialled, role }).await;
        }
        admitted
    }

    async fn reach(&self, address: SocketAddr) -> io::Result<Secured> {
        let stream = timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await??;
        let secured = Secured::new(&self.node, stream, Endpoint::Dialer).await?;
        match self.target {
            Target::Neighbour(peer, _) if peer != secured.peer => {
                Err(io::Error::other("another device has that address"))
            }
            _ => Ok(secured),
        }
    }
}
