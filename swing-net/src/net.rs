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
    Body, Config, Event, FetchError, FileContent, FileId, Keep, PeerId, Protocol, RequestError, StartError, Traffic,
    device::Device,
    discovery::{
        dialler::{self, Target},
        interfaces, mdns, monitor,
    },
    files::store::Files,
    link::table::Links,
    swarm::{self, command::Commands},
    transport::{tcp::Tcp, tls::Identity},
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
    let tcp = Tcp::bind(config.listen, config.role)?;
    let listen = tcp.address;
    let (swarm, commands) = Commands::channel();
    let (events, receiver) = mpsc::channel(EVENT_QUEUE);
    let device = Arc::new(Device {
        identity: Identity::generate().map_err(|e| StartError::Keys(e.to_string()))?,
        role: config.role,
        key: config.code.stretch().map_err(|e| StartError::Keys(e.to_string()))?,
        listen,
        addresses: watch::Sender::new(interfaces::concrete(listen)),
        links: Links::new(swarm.clone()),
        swarm,
        files: Arc::new(Files::new(config.cache_dir)),
        traffic: Arc::default(),
        events,
        runtime: runtime::Handle::current(),
        stopped: Arc::default(),
    });
    device.spawn(swarm::task::run(device.clone(), tcp, commands));
    device.spawn(monitor::run(device.clone()));
    if config.mdns && !listen.ip().is_loopback() {
        device.spawn(mdns::run(device.clone()));
    }
    for master in config.masters {
        device.spawn(dialler::keep_dialling(device.clone(), Target::Named(master)));
    }
    let kept = Mutex::default();
    Ok((Net(Arc::new(Owner { device, kept })), receiver))
}

/// Sends to other devices, from any thread. The network stops when the last clone is dropped.
pub struct Net<P: Protocol>(Arc<Owner<P>>);

struct Owner<P: Protocol> {
    device: Arc<Device<P>>,
    kept: Mutex<HashMap<PeerId, (Vec<SocketAddr>, AbortHandle)>>,
}

impl<P: Protocol> Drop for Owner<P> {
    fn drop(&mut self) {
        let _ = self.device.stopped.set(());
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
        self.0.device.identity.id
    }

    /// Where this device listens now, with the best for a join command first. Never empty.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.0.device.addresses.borrow().clone()
    }

    /// Queues a request at once, with `body` beside it. The response has a body too, and no time limit.
    pub fn request<B: Into<Body>>(
        &self,
        peer: PeerId,
        request: P::Request,
        body: B,
    ) -> impl Future<Output = Result<(P::Response, Bytes), RequestError>> + Send + 'static + use<P, B> {
        let body = body.into();
        let sent = wire::encode_beside(&request, &body).and_then(|head| {
            let link = self.0.device.links.up(peer).ok_or(RequestError::Disconnected)?;
            Ok(link.request(Request::Message { head, body }))
        });
        async { sent?.await.and_then(|(head, body)| Ok((wire::decode(&head)?, body.into_bytes()))) }
    }

    /// Queues a notice. It arrives, in order, unless the peer's [`Event::Down`] follows.
    ///
    /// # Errors
    ///
    /// If the notice is too large or cannot be encoded, or there is no link to the peer.
    pub fn notify(&self, peer: PeerId, notice: P::Notice) -> Result<(), RequestError> {
        let notice = wire::encode(&notice)?;
        let link = self.0.device.links.up(peer).ok_or(RequestError::Disconnected)?;
        link.send(Control::Notice(notice)).then_some(()).ok_or(RequestError::Disconnected)
    }

    /// Dials the peer whenever there is no link to it. Both ends may ask for this.
    pub fn keep_connected(&self, peer: PeerId, addresses: Vec<SocketAddr>) {
        let Owner { device, kept } = &*self.0;
        let mut kept = kept.lock();
        if peer == device.identity.id || kept.get(&peer).is_some_and(|(old, _)| *old == addresses) {
            return;
        }
        let target = Target::Neighbour(peer, addresses.clone());
        let task = device.spawn(dialler::keep_dialling(device.clone(), target));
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
        self.0.device.links.watch(peer, closely);
    }

    /// Lets admitted peers fetch a file, until it has been withdrawn as often as it was offered.
    pub fn offer_file(&self, id: FileId, content: FileContent) {
        self.0.device.files.offer(id, content);
    }

    /// Undoes one [`Self::offer_file`].
    pub fn withdraw_file(&self, id: FileId) {
        self.0.device.files.withdraw(id);
    }

    /// Gets a file, checked against its hash: from this device's offers or cache, or else from
    /// the peer. The future needs no runtime.
    pub fn fetch_file(
        &self,
        peer: PeerId,
        id: FileId,
        keep: Keep,
    ) -> impl Future<Output = Result<Bytes, FetchError>> + Send + 'static + use<P> {
        let device = &self.0.device;
        device.files.fetch(&device.runtime, peer, device.links.up(peer), id, keep)
    }

    /// Bytes sent and received so far.
    pub fn traffic(&self) -> Traffic {
        *self.0.device.traffic.lock()
    }

    /// The smoothed time of a ping to the peer and back.
    pub fn round_trip(&self, peer: PeerId) -> Option<Duration> {
        self.0.device.links.get(peer)?.outbox.round_trip()
    }

    /// Waits, for a second at most, until peers have read the notices and responses sent so far.
    pub async fn flush(&self) {
        let links = self.0.device.links.all();
        let flushed = join_all(links.iter().map(|link| link.flush()));
        let _ = tokio::time::timeout(FLUSH_TIMEOUT, flushed).await;
    }
}
