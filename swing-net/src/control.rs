//! A link's one long-lived stream, for notices and heartbeats: cheaper than a request each.

use std::{
    io, mem,
    time::{Duration, Instant},
};

use futures::{AsyncRead, AsyncWrite, AsyncWriteExt, io::BufReader};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::{
    Event, Protocol,
    link::Link,
    node::Node,
    wire::{self, Control, Frame},
};

/// Minutes of notices at any real rate: a peer this far behind is not reading.
const MAX_QUEUED_BYTES: usize = 16 << 20;

/// Control frames that wait to be written, and the timing of pings.
pub(crate) struct Outbox {
    queued: Mutex<Vec<u8>>,
    filled: Notify,
    epoch: Instant,
    last_pong: watch::Sender<u64>,
    round_trip: Mutex<Option<Duration>>,
}

pub(crate) struct Overflow;

impl Outbox {
    pub fn new() -> Self {
        Self {
            queued: Mutex::default(),
            filled: Notify::new(),
            epoch: Instant::now(),
            last_pong: watch::Sender::new(0),
            round_trip: Mutex::default(),
        }
    }

    pub fn push(&self, control: Control) -> Result<(), Overflow> {
        let mut queued = self.queued.lock();
        if queued.len() > MAX_QUEUED_BYTES {
            return Err(Overflow);
        }
        if queued.is_empty() {
            self.filled.notify_one();
        }
        Frame::from(control).append_start(&mut queued);
        Ok(())
    }

    /// Writes whatever has gathered since the last write, for ever.
    pub async fn drain_into(&self, mut stream: impl AsyncWrite + Unpin) -> io::Result<()> {
        loop {
            self.filled.notified().await;
            let batch = mem::take(&mut *self.queued.lock());
            stream.write_all(&batch).await?;
            stream.flush().await?;
        }
    }

    pub fn stamp(&self) -> u64 {
        self.epoch.elapsed().as_nanos() as u64
    }

    pub fn round_trip(&self) -> Option<Duration> {
        *self.round_trip.lock()
    }

    /// Pings, and waits for the pong.
    pub async fn round_trip_now(&self) {
        let stamp = self.stamp();
        if self.push(Control::Ping(stamp)).is_ok() {
            let _ = self.last_pong.subscribe().wait_for(|&pong| pong >= stamp).await;
        }
    }

    fn note_pong(&self, stamp: u64) {
        let sample = Duration::from_nanos(self.stamp().saturating_sub(stamp));
        let mut smoothed = self.round_trip.lock();
        *smoothed = Some(smoothed.map_or(sample, |old| (old * 3 + sample) / 4));
        self.last_pong.send_replace(stamp);
    }
}

/// Acts on the peer's control frames until the stream ends.
pub(crate) async fn read<P: Protocol>(node: &Node<P>, link: &Link, stream: impl AsyncRead + Unpin) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let peer = link.peer;
    loop {
        let frame = Frame::read(&mut stream).await?;
        match frame.and_then(Control::try_from).map_err(io::Error::other)? {
            Control::Notice(bytes) => match wire::decode(&bytes) {
                Ok(notice) => node.emit(Event::Notice { peer, notice }).await,
                Err(error) => tracing::warn!(%peer, "ignoring a notice: {error}"),
            },
            Control::Beat => {}
            Control::Hurry(hurried) => link.set_hurried(hurried),
            Control::Ping(stamp) => link.send(Control::Pong(stamp)),
            Control::Pong(stamp) => link.outbox.note_pong(stamp),
        }
    }
}
