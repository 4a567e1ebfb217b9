//! The task that turns what one link receives into events, and sends its notices and heartbeats.

use std::{
    future::{pending, poll_fn},
    io,
    sync::{Arc, atomic::Ordering::Relaxed},
    task::Poll,
    time::{Duration, Instant},
};

use futures::{AsyncRead, AsyncReadExt, io::BufReader};
use libp2p::core::muxing::SubstreamBox;
use tokio::sync::mpsc;

use super::{
    handle::Link,
    liveness::{Action, Liveness},
};
use crate::{
    Event, Protocol, Responder,
    admission::handshake::Admitted,
    device::Device,
    swarm::command::Reply,
    wire::{self, Control, Frame, Request},
};

/// How soon after a liveness tick traffic may bring on the next: within a frame at 24 a second.
const EARLY_TICK: Duration = Duration::from_millis(35);

/// `requests` ends when the swarm has let go of the connection.
pub(crate) async fn run<P: Protocol>(
    device: Arc<Device<P>>,
    Admitted { registration, role, address, addresses }: Admitted,
    control: SubstreamBox,
    mut requests: mpsc::Receiver<(Request, Reply)>,
) {
    let (link, peer) = (&*registration.link, registration.link.id.peer);
    link.announced.store(true, Relaxed);
    device.emit(Event::Up { peer, role, address, addresses }).await;

    let (reader, writer) = control.split();
    // Only the reader ends the link, so that notices that came just before the close still count.
    let the_rest = async {
        let _ = tokio::join!(
            keep_alive(&device, link),
            serve(&device, link, &mut requests),
            link.outbox.drain_into(writer)
        );
        pending().await
    };
    tokio::select! {
        biased;
        Err(cause) = read_control(&device, link, reader) => tracing::debug!(%peer, %cause, "control stream ended"),
        () = the_rest => {}
    }
    link.close("its control stream ended");
    while requests.recv().await.is_some() {}
    device.emit(Event::Down(peer)).await;
}

/// Acts on the peer's control frames until the stream fails or ends.
async fn read_control<P: Protocol>(device: &Device<P>, link: &Link, stream: impl AsyncRead + Unpin) -> io::Result<()> {
    let (mut stream, peer) = (BufReader::new(stream), link.id.peer);
    loop {
        let frame = Frame::read(&mut stream).await?;
        match frame.and_then(Control::try_from).map_err(io::Error::other)? {
            Control::Notice(bytes) => match wire::decode(&bytes) {
                Ok(notice) => device.emit(Event::Notice { peer, notice }).await,
                Err(error) => tracing::warn!(%peer, "ignoring a notice: {error}"),
            },
            Control::Beat => {}
            Control::Hurry(hurried) => link.set_hurried(hurried),
            Control::Ping(stamp) => _ = link.send(Control::Pong(stamp)),
            Control::Pong(stamp) => link.outbox.note_pong(stamp),
        }
    }
}

async fn serve<P: Protocol>(device: &Device<P>, link: &Link, requests: &mut mpsc::Receiver<(Request, Reply)>) {
    while let Some((request, reply)) = requests.recv().await {
        match request {
            Request::Chunk { id, offset, len } => device.files.serve(id, offset, len, reply),
            Request::Message { head, body } => match wire::decode(&head) {
                Ok(request) => {
                    let (peer, responder) = (link.id.peer, Responder::new(reply));
                    device.emit(Event::Request { peer, request, body: body.into_bytes(), responder }).await;
                }
                Err(error) => reply.send(Err(error)),
            },
        }
    }
}

/// Feeds the [`Liveness`] machine, and closes the link when that gives the peer up.
async fn keep_alive<P: Protocol>(device: &Device<P>, link: &Link) {
    let mut liveness = Liveness::new(Instant::now());
    loop {
        for action in liveness.handle_tick(Instant::now(), link.read_signs()) {
            match action {
                Action::Beat => _ = link.send(Control::Beat),
                Action::Ping => _ = link.send(Control::Ping(link.outbox.stamp())),
                Action::Hurry(hurry) => {
                    link.hurrying.store(hurry, Relaxed);
                    link.send(Control::Hurry(hurry));
                }
                Action::Suspect => {
                    tracing::debug!(peer = %link.id.peer, "suspected");
                    device.emit(Event::Suspected(link.id.peer)).await;
                }
                Action::Recover => device.emit(Event::Recovered(link.id.peer)).await,
                Action::Evict => return link.close("the peer was silent for too long"),
            }
        }
        // This task is polled for much of the link's traffic. A tick then spares the device a wake-up of its own.
        let early = Instant::now() + EARLY_TICK;
        let awake_anyway = poll_fn(|_| if Instant::now() < early { Poll::Pending } else { Poll::Ready(()) });
        tokio::select! {
            biased;
            () = awake_anyway => {}
            () = link.signs_changed.notified() => {}
            () = link.socket.answer_owed.notified() => {}
            () = tokio::time::sleep_until(liveness.next_tick().into()) => {}
        }
    }
}
