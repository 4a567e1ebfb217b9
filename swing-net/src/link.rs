//! One admitted connection, from its `Up` to its `Down`.

use std::{
    future::poll_fn,
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::Poll,
    time::{Duration, Instant},
};

use futures::{AsyncReadExt, AsyncWriteExt};
use libp2p::{
    core::{
        Endpoint,
        muxing::{StreamMuxerBox, StreamMuxerExt, SubstreamBox},
        upgrade::{InboundConnectionUpgrade, OutboundConnectionUpgrade},
    },
    yamux,
};
use tokio::sync::{Notify, Semaphore, SetOnce};

use crate::{
    Event, PeerId, Protocol, Responder, Role,
    admission::Secured,
    control::{self, Outbox},
    exchange::{self, Exchange, MAX_STREAMS, Requester},
    files::CHUNKS_IN_FLIGHT,
    links::Seat,
    liveness::{Action, Liveness, Signs},
    node::Node,
    socket::SocketInfo,
    wire::{self, Control, Request},
};

/// How soon after a liveness tick traffic may bring on the next: within a frame at 24 a second.
const EARLY_TICK: Duration = Duration::from_millis(35);

/// What other tasks and threads may do with a link.
pub(crate) struct Link {
    pub peer: PeerId,
    pub socket: SocketInfo,
    pub began: Instant,
    pub requester: Requester,
    pub outbox: Outbox,
    pub chunk_turns: Semaphore,
    watched: AtomicBool,
    /// Whether the peer asked for quick beats.
    hurried: AtomicBool,
    /// Whether we did.
    hurrying: AtomicBool,
    signs_changed: Notify,
    closing: SetOnce<()>,
    gone: SetOnce<()>,
}

/// What admission learned of the peer.
pub(crate) struct Introduction {
    pub role: Role,
    pub address: SocketAddr,
    pub addresses: Vec<SocketAddr>,
}

impl Link {
    pub fn new(peer: PeerId, socket: SocketInfo) -> (Arc<Self>, exchange::Queues) {
        let (requester, queues) = exchange::queues();
        let link = Self {
            peer,
            socket,
            began: Instant::now(),
            requester,
            outbox: Outbox::new(),
            chunk_turns: Semaphore::new(CHUNKS_IN_FLIGHT),
            watched: false.into(),
            hurried: false.into(),
            hurrying: false.into(),
            signs_changed: Notify::new(),
            closing: SetOnce::new(),
            gone: SetOnce::new(),
        };
        (Arc::new(link), queues)
    }

    pub fn watch(&self, closely: bool) {
        self.watched.store(closely, Relaxed);
        self.signs_changed.notify_one();
    }

    pub fn set_hurried(&self, hurried: bool) {
        self.hurried.store(hurried, Relaxed);
        self.signs_changed.notify_one();
    }

    /// Starts the close watch that an unanswered request calls for.
    pub fn note_request(&self) {
        if !self.hurrying.load(Relaxed) {
            self.signs_changed.notify_one();
        }
    }

    /// Queues a frame for the control stream. A peer that has stopped reading loses its link.
    pub fn send(&self, control: Control) {
        if self.outbox.push(control).is_err() {
            self.close();
        }
    }

    pub fn close(&self) {
        let _ = self.closing.set(());
    }

    pub fn mark_gone(&self) {
        let _ = self.gone.set(());
    }

    pub async fn gone(&self) {
        self.gone.wait().await;
    }

    /// Resolves once the peer has read all responses and notices that are queued now.
    pub async fn flush(&self) {
        let flushed = async {
            self.requester.responses_written().await;
            // The first ping may overtake the last frames of a response inside yamux.
            for _ in 0..2 {
                self.outbox.round_trip_now().await;
            }
        };
        tokio::select! {
            () = flushed => {}
            () = self.gone() => {}
        }
    }
}

pub(crate) async fn run<P: Protocol>(
    node: Arc<Node<P>>,
    mut seat: Seat,
    secured: Secured,
    Introduction { role, address, addresses }: Introduction,
) {
    if let Some(previous) = seat.previous.take() {
        previous.gone().await;
    }
    let Some(queues) = seat.queues.take() else {
        return;
    };
    let (link, peer) = (&seat.link, seat.link.peer);
    node.emit(Event::Up { peer, role, address, addresses }).await;
    let cause = tokio::select! {
        Err(cause) = carry(&node, link, queues, secured) => cause,
        () = mind_liveness(&node, link) => io::Error::other("silent for too long"),
        _ = link.closing.wait() => io::Error::other("closed by this device"),
    };
    tracing::debug!(%peer, %address, %cause, "link down");
    node.emit(Event::Down(peer)).await;
}

/// Moves messages both ways until the connection fails.
async fn carry<P: Protocol>(node: &Node<P>, link: &Link, queues: exchange::Queues, secured: Secured) -> io::Result<()> {
    let (muxer, control) = multiplex(secured).await?;
    let (reader, writer) = control.split();
    let mut exchange = Exchange::new(node.identity.id, link.peer, muxer, queues)?;
    // Only the reader ends the link, so that notices that came just before the close still count.
    let send_and_serve = async {
        let _ = tokio::join!(link.outbox.drain_into(writer), serve(node, link, &mut exchange));
        std::future::pending().await
    };
    tokio::select! {
        biased;
        ended = control::read(node, link, reader) => ended,
        never = send_and_serve => never,
    }
}

/// Starts yamux. Its first stream, which the dialler opens, is the control stream.
async fn multiplex(secured: Secured) -> io::Result<(StreamMuxerBox, SubstreamBox)> {
    let mut config = yamux::Config::default();
    config.set_max_num_streams(MAX_STREAMS);
    let stream = secured.stream;
    let mut muxer = StreamMuxerBox::new(match secured.side {
        Endpoint::Dialer => config.upgrade_outbound(stream, "/yamux/1.0.0").await?,
        Endpoint::Listener => config.upgrade_inbound(stream, "/yamux/1.0.0").await?,
    });
    if secured.side.is_listener() {
        let control = poll_fn(|cx| muxer.poll_inbound_unpin(cx)).await?;
        return Ok((muxer, control));
    }
    let mut control = poll_fn(|cx| muxer.poll_outbound_unpin(cx)).await?;
    // The peer learns of a stream with its first bytes.
    wire::Frame::from(Control::Beat).write(&mut control).await?;
    control.flush().await?;
    Ok((muxer, control))
}

async fn serve<P: Protocol>(node: &Node<P>, link: &Link, exchange: &mut Exchange) {
    while let Some((request, reply)) = poll_fn(|cx| exchange.poll_request(cx)).await {
        match request {
            Request::Chunk { id, offset, len } => node.files.serve(id, offset, len, reply),
            Request::Message { head, body } => match wire::decode(&head) {
                Ok(request) => {
                    let (peer, responder) = (link.peer, Responder::new(reply));
                    node.emit(Event::Request { peer, request, body, responder }).await;
                }
                Err(error) => reply.send(Err(error)),
            },
        }
    }
}

/// Feeds the [`Liveness`] machine, and returns when it gives the peer up.
async fn mind_liveness<P: Protocol>(node: &Node<P>, link: &Link) {
    let mut liveness = Liveness::new(Instant::now());
    loop {
        let signs = Signs {
            activity: *link.socket.activity.lock(),
            needed: link.watched.load(Relaxed) || link.requester.was_busy(),
            hurried: link.hurried.load(Relaxed),
        };
        for action in liveness.handle_tick(Instant::now(), signs) {
            match action {
                Action::Beat => link.send(Control::Beat),
                Action::Ping => link.send(Control::Ping(link.outbox.stamp())),
                Action::Hurry(hurry) => {
                    link.hurrying.store(hurry, Relaxed);
                    link.send(Control::Hurry(hurry));
                }
                Action::Suspect => node.emit(Event::Suspected(link.peer)).await,
                Action::Recover => node.emit(Event::Recovered(link.peer)).await,
                Action::Evict => return,
            }
        }
        // This task is polled for all the link's traffic. A tick then spares the device a wake-up of its own.
        let early = Instant::now() + EARLY_TICK;
        let awake_anyway = poll_fn(|_| if Instant::now() < early { Poll::Pending } else { Poll::Ready(()) });
        tokio::select! {
            biased;
            () = awake_anyway => {}
            () = link.signs_changed.notified() => {}
            () = tokio::time::sleep_until(liveness.next_tick().into()) => {}
        }
    }
}
