//! Starting the network, and the handle to it.

use std::{collections::HashMap, net::SocketAddr, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::{
    runtime,
    sync::{mpsc, watch},
    task::AbortHandle,
};

use crate::{
    Config, Event, FetchError, FileContent, FileId, Keep, PeerId, Protocol, RequestError, StartError, Traffic,
    dialler::{self, Target},
    discovery,
    files::Files,
    interfaces,
    links::Links,
    listener,
    node::Node,
    noise::Identity,
    wire::{self, Control, Request},
};

/// Events that wait for the user; beyond this, peers are slowed.
const EVENT_QUEUE: usize = 1024;
/// A frozen peer must not hold up an exit for longer than a user would wait.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// Starts listening, discovering and dialling, on tasks of the calling runtime.
///
/// # Panics
///
/// Outside a tokio runtime, which should be of the current-thread kind.
pub fn start<P: Protocol>(config: Config) -> Result<(Net<P>, mpsc::Receiver<Event<P>>), StartError> {
    let (socket, listen) = listener::bind(config.listen, config.role)?;
    let (events, receiver) = mpsc::channel(EVENT_QUEUE);
    let node = Arc::new(Node {
        identity: Identity::generate().map_err(|e| StartError::Keys(e.to_string()))?,
        role: config.role,
        key: config.code.stretch().map_err(|e| StartError::Keys(e.to_string()))?,
        listen,
        addresses: watch::Sender::new(interfaces::concrete(listen)),
        links: Links::default(),
        files: Arc::new(Files::new(config.cache_dir)),
        traffic: Arc::default(),
        events,
        runtime: runtime::Handle::current(),
        stopped: Arc::default(),
    });
    node.spawn(listener::accept(node.clone(), socket));
    if listen.ip().is_unspecified() {
        node.spawn(interfaces::follow(node.clone()));
    }
    if config.mdns && !listen.ip().is_loopback() {
        node.spawn(discovery::run(node.clone()));
    }
    for master in config.masters {
        node.spawn(dialler::keep_dialling(node.clone(), Target::Named(master)));
    }
    let kept = Mutex::default();
    Ok((Net(Arc::new(Owner { node, kept })), receiver))
}

/// Sends to other devices, from any thread. The network stops when the last clone is dropped.
pub struct Net<P: Protocol>(Arc<Owner<P>>);

struct Owner<P: Protocol> {
    node: Arc<Node<P>>,
    kept: Mutex<HashMap<PeerId, (Vec<SocketAddr>, AbortHandle)>>,
}

impl<P: Protocol> Drop for Owner<P> {
    fn drop(&mut self) {
        let _ = self.node.stopped.set(());
    }
}

impl<P: Protocol> Clone for Net<P> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<P: Protocol> Net<P> {
    /// This device's identity, which is new at each start.
    pub fn id(&self) -> PeerId {
        self.0.node.identity.id
    }

    /// Where this device listens now, with the best for a join command first. Never empty.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.0.node.addresses.borrow().clone()
    }

    /// Queues a request at once, with `body` beside it. The response has a body too, and no time limit.
    pub fn request(
        &self,
        peer: PeerId,
        request: P::Request,
        body: Bytes,
    ) -> impl Future<Output = Result<(P::Response, Bytes), RequestError>> + Send + 'static + use<P> {
        let sent = wire::encode_beside(&request, &body).and_then(|head| {
            let link = self.0.node.links.get(peer).ok_or(RequestError::Disconnected)?;
            link.note_request();
            Ok(link.requester.send(Request::Message { head, body }))
        });
        async { sent?.await.and_then(|(head, body)| Ok((wire::decode(&head)?, body))) }
    }

    /// Sends a notice, or drops it if the peer is not connected.
    pub fn notify(&self, peer: PeerId, notice: P::Notice) {
        let Some(link) = self.0.node.links.get(peer) else {
            return;
        };
        match wire::encode(&notice) {
            Ok(notice) => link.send(Control::Notice(notice)),
            Err(error) => tracing::error!(%peer, "cannot send a notice: {error}"),
        }
    }

    /// Dials the peer whenever there is no link to it. Both ends may ask for this.
    pub fn keep_connected(&self, peer: PeerId, addresses: Vec<SocketAddr>) {
        let Owner { node, kept } = &*self.0;
        let mut kept = kept.lock();
        if peer == node.identity.id || kept.get(&peer).is_some_and(|(old, _)| *old == addresses) {
            return;
        }
        let target = Target::Neighbour(peer, addresses.clone());
        let task = node.spawn(dialler::keep_dialling(node.clone(), target));
        if let Some((_, old)) = kept.insert(peer, (addresses, task)) {
            old.abort();
        }
    }

    /// Undoes [`Self::keep_connected`] and [`Self::watch`]. An open link stays open.
    pub fn forget(&self, peer: PeerId) {
        if let Some((_, task)) = self.0.kept.lock().remove(&peer) {
            task.abort();
        }
        self.watch(peer, false);
    }

    /// A peer watched closely is suspected after half a second, like one that owes a response.
    pub fn watch(&self, peer: PeerId, closely: bool) {
        self.0.node.links.watch(peer, closely);
    }

    /// Lets admitted peers fetch a file.
    pub fn offer_file(&self, id: FileId, content: FileContent) {
        self.0.node.files.offer(id, content);
    }

    /// Undoes [`Self::offer_file`].
    pub fn withdraw_file(&self, id: FileId) {
        self.0.node.files.withdraw(id);
    }

    /// Gets a file, checked against its hash: from this device's offers or cache, or else from
    /// the peer. The future needs no runtime.
    pub fn fetch_file(
        &self,
        peer: PeerId,
        id: FileId,
        keep: Keep,
    ) -> impl Future<Output = Result<Bytes, FetchError>> + Send + 'static + use<P> {
        let node = &self.0.node;
        node.files.fetch(&node.runtime, node.links.get(peer), id, keep)
    }

    /// Bytes sent and received so far.
    pub fn traffic(&self) -> Traffic {
        *self.0.node.traffic.lock()
    }

    /// The smoothed time of a ping to the peer and back.
    pub fn round_trip(&self, peer: PeerId) -> Option<Duration> {
        self.0.node.links.get(peer)?.outbox.round_trip()
    }

    /// Waits, for a second at most, until peers have read the notices and responses sent so far.
    pub async fn flush(&self) {
        let links = self.0.node.links.all();
        let flushed = join_all(links.iter().map(|link| link.flush()));
        let _ = tokio::time::timeout(FLUSH_TIMEOUT, flushed).await;
    }
}
