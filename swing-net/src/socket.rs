//! The layers around Noise: a TCP socket that notes its traffic below, fewer flushes above.

use std::{
    io,
    net::SocketAddr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Instant,
};

use futures::{AsyncRead, AsyncWrite, io::BufReader};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;

/// Noise reads 8 kB at a time; this makes it one system call for its largest frame.
const READ_BUFFER_BYTES: usize = 64 << 10;

/// Bytes on the wire since the start, with their encryption and framing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traffic {
    /// To all peers.
    pub sent: u64,
    /// From all peers.
    pub received: u64,
}

/// When a socket last moved a byte each way.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Activity {
    pub heard: Instant,
    pub spoke: Instant,
}

/// What a link knows of its socket, which is buried under Noise and yamux.
#[derive(Clone)]
pub(crate) struct SocketInfo {
    pub local: SocketAddr,
    pub remote: SocketAddr,
    pub opened: Instant,
    pub activity: Arc<Mutex<Activity>>,
}

/// Counts raw bytes, so that half of a large frame on a slow link is a sign of life.
pub(crate) struct Metered {
    stream: libp2p::tcp::tokio::TcpStream,
    activity: Arc<Mutex<Activity>>,
    traffic: Arc<Mutex<Traffic>>,
}

pub(crate) type Socket = BufReader<Metered>;

pub(crate) fn prepare(stream: TcpStream, traffic: Arc<Mutex<Traffic>>) -> io::Result<(Socket, SocketInfo)> {
    stream.set_nodelay(true)?;
    #[cfg(any(target_os = "linux", target_os = "android"))]
    tune_for_poor_links(&stream);
    let now = Instant::now();
    let activity = Arc::new(Mutex::new(Activity { heard: now, spoke: now }));
    let info = SocketInfo {
        local: stream.local_addr()?,
        remote: stream.peer_addr()?,
        opened: now,
        activity: activity.clone(),
    };
    let stream = libp2p::tcp::tokio::TcpStream(stream);
    let metered = Metered { stream, activity, traffic };
    Ok((BufReader::with_capacity(READ_BUFFER_BYTES, metered), info))
}

/// Both options only help, so a kernel that lacks them is no error.
#[cfg(any(target_os = "linux", target_os = "android"))]
fn tune_for_poor_links(stream: &TcpStream) {
    /// Beyond this, data waits in yamux, where a small message can still overtake it.
    const UNSENT_BYTES: u32 = 128 << 10;
    let socket = socket2::SockRef::from(stream);
    let _ = socket.set_tcp_notsent_lowat(UNSENT_BYTES);
    // Doubling the timeout after each lost heartbeat would soon look like death.
    let _ = socket.set_tcp_thin_linear_timeouts(true);
}

impl AsyncRead for Metered {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        let len = ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        self.activity.lock().heard = Instant::now();
        self.traffic.lock().received += len as u64;
        Poll::Ready(Ok(len))
    }
}

impl AsyncWrite for Metered {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &[u8]) -> Poll<io::Result<usize>> {
        let len = ready!(Pin::new(&mut self.stream).poll_write(cx, buffer))?;
        self.activity.lock().spoke = Instant::now();
        self.traffic.lock().sent += len as u64;
        Poll::Ready(Ok(len))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_close(cx)
    }
}

/// Puts off a flush for as long as more is being written.
///
/// yamux flushes after every frame, which would cost one request four encryptions and four
/// packets. It goes on to its next frame when a flush is pending, so all that is queued leaves
/// together, and nothing waits for a timer.
pub(crate) struct Corked<T> {
    inner: T,
    flushes_to_skip: u8,
}

impl<T> Corked<T> {
    pub fn new(inner: T) -> Self {
        Self { inner, flushes_to_skip: 0 }
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for Corked<T> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.inner).poll_read(cx, buffer)
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Corked<T> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &[u8]) -> Poll<io::Result<usize>> {
        let len = ready!(Pin::new(&mut self.inner).poll_write(cx, buffer))?;
        self.flushes_to_skip = 1;
        Poll::Ready(Ok(len))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.flushes_to_skip > 0 {
            self.flushes_to_skip -= 1;
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        Pin::new(&mut self.inner).poll_flush(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_close(cx)
    }
}
