//! Gathers yamux's frames, so that short ones share a TLS record, and all that is ready leaves in one system call.

use std::{
    io::{self, IoSlice, Write},
    mem,
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures::{AsyncRead, AsyncWrite};
use futures_rustls::TlsStream;

use super::tls::Encrypted;

/// The most that a TLS record holds.
pub(super) const RECORD_BYTES: usize = 16 << 10;
/// Once so much is waiting, it is sent before any more is taken. That is about half of what a yamux stream may have in
/// flight, so the peer reads one half while the other is sealed.
const BATCH_BYTES: usize = 120 << 10;

pub(super) struct Batched {
    stream: Encrypted,
    /// The start of the next record.
    gathered: Vec<u8>,
    /// The bytes that rustls has sealed since it last had none to send.
    sealed: usize,
    just_written: bool,
}

impl Batched {
    pub(super) fn new(mut stream: Encrypted) -> Self {
        match &mut stream {
            TlsStream::Client(stream) => stream.get_mut().1.set_buffer_limit(None),
            TlsStream::Server(stream) => stream.get_mut().1.set_buffer_limit(None),
        }
        Self { stream, gathered: Vec::new(), sealed: 0, just_written: false }
    }

    /// Encrypts what was gathered, and `more`. It goes to the session, since the stream would also send it at once.
    fn seal(&mut self, more: &[u8]) -> io::Result<()> {
        let mut session = match &mut self.stream {
            TlsStream::Client(stream) => stream.get_mut().1.writer(),
            TlsStream::Server(stream) => stream.get_mut().1.writer(),
        };
        // With no limit on its buffer, it takes everything.
        self.sealed += session.write_vectored(&[IoSlice::new(&self.gathered), IoSlice::new(more)])?;
        self.gathered.clear();
        Ok(())
    }

    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.gathered.is_empty() {
            self.seal(&[])?;
        }
        ready!(Pin::new(&mut self.stream).poll_flush(cx))?;
        self.sealed = 0;
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for Batched {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, into: &mut [u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_read(cx, into)
    }
}

impl AsyncWrite for Batched {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if self.sealed >= BATCH_BYTES {
            ready!(self.poll_send(cx))?;
        }
        if self.gathered.len() + bytes.len() < RECORD_BYTES {
            self.gathered.extend_from_slice(bytes);
        } else {
            self.seal(bytes)?;
        }
        self.just_written = true;
        Poll::Ready(Ok(bytes.len()))
    }

    /// yamux flushes after every frame, which would cost one request four records and four packets. It goes on to its
    /// next frame when a flush is pending, so the first flush after a write is put off. Nothing waits for a timer.
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if mem::take(&mut self.just_written) {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        self.poll_send(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_send(cx))?;
        Pin::new(&mut self.stream).poll_close(cx)
    }
}
