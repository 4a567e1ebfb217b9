//! yamux, with what a link adds to it: a control stream, a window on the other streams, and a close that waits for
//! nobody.

use std::{
    future::poll_fn,
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures::{AsyncRead, AsyncWrite, AsyncWriteExt, io::BufWriter};
use libp2p::{
    core::{
        Endpoint,
        muxing::{StreamMuxer, StreamMuxerEvent, StreamMuxerExt, SubstreamBox},
        upgrade::{InboundConnectionUpgrade, OutboundConnectionUpgrade},
    },
    yamux,
};

use super::{
    batched::{Batched, RECORD_BYTES},
    tls::Encrypted,
};
use crate::{
    link::handle::Link,
    wire::{Control, Frame},
};

/// Both ends' requests and file chunks, and streams that are still closing.
pub(crate) const MAX_STREAMS: usize = 1024;
/// Room for a stream's negotiation and a short message, such as an ACK. So much never waits for the window.
const SHORT_BYTES: usize = 512;
/// With its header, a yamux frame of this size just fills a TLS record.
const FRAME_BYTES: usize = RECORD_BYTES - 12;

pub(super) struct Muxer {
    yamux: yamux::Muxer<Batched>,
    link: Arc<Link>,
}

impl Muxer {
    /// Starts yamux. Its first stream, which the dialler opens, is the control stream.
    pub(super) async fn start(stream: Encrypted, side: Endpoint, link: Arc<Link>) -> io::Result<(Self, SubstreamBox)> {
        let (stream, mut config) = (Batched::new(stream), yamux::Config::default());
        config.set_max_num_streams(MAX_STREAMS);
        let yamux = match side {
            Endpoint::Dialer => config.upgrade_outbound(stream, "/yamux/1.0.0").await?,
            Endpoint::Listener => config.upgrade_inbound(stream, "/yamux/1.0.0").await?,
        };
        let mut muxer = Self { yamux, link };
        let mut control = poll_fn(|cx| {
            muxer.link.check_open(cx)?;
            let yamux = &mut muxer.yamux;
            let opened = if side.is_dialer() { yamux.poll_outbound_unpin(cx) } else { yamux.poll_inbound_unpin(cx) };
            opened.map_err(io::Error::from)
        })
        .await?;
        if side.is_dialer() {
            // The peer learns of a stream with its first bytes.
            Frame::from(Control::Beat).write(&mut control).await?;
            control.flush().await?;
        }
        Ok((muxer, SubstreamBox::new(control)))
    }

    fn wrap(&self, stream: yamux::Stream) -> RequestStream {
        RequestStream(BufWriter::with_capacity(SHORT_BYTES, Windowed { stream, link: self.link.clone(), written: 0 }))
    }
}

impl StreamMuxer for Muxer {
    type Substream = RequestStream;
    type Error = io::Error;

    fn poll_inbound(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<RequestStream>> {
        self.yamux.poll_inbound_unpin(cx).map(|stream| Ok(self.wrap(stream?)))
    }

    fn poll_outbound(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<RequestStream>> {
        self.yamux.poll_outbound_unpin(cx).map(|stream| Ok(self.wrap(stream?)))
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.yamux.poll_close_unpin(cx).map_err(io::Error::from)
    }

    /// A closed link fails here. libp2p's own close would wait until a frozen peer had read all that is queued.
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<StreamMuxerEvent>> {
        self.link.check_open(cx)?;
        self.yamux.poll_unpin(cx).map_err(io::Error::from)
    }
}

/// A stream that holds short writes back until it closes.
///
/// libp2p confirms each stream's protocol at once, in a packet of its own. Nobody waits for that, since negotiation is
/// lazy, so here it leaves with the response: a request costs one packet and one wake-up less.
pub(super) struct RequestStream(BufWriter<Windowed>);

impl AsyncRead for RequestStream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, into: &mut [u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0.get_mut().stream).poll_read(cx, into)
    }
}

impl AsyncWrite for RequestStream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_close(cx)
    }
}

/// A stream that writes only what the link's window has room for.
struct Windowed {
    stream: yamux::Stream,
    link: Arc<Link>,
    written: usize,
}

impl AsyncWrite for Windowed {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let is_short = self.written + bytes.len() <= SHORT_BYTES;
        let room = if is_short { bytes.len() } else { ready!(self.link.outbox.poll_room(cx)).min(bytes.len()) };
        let room = room.min(FRAME_BYTES);
        let len = ready!(Pin::new(&mut self.stream).poll_write(cx, &bytes[..room]))?;
        self.written += len;
        self.link.outbox.note_sent(len);
        Poll::Ready(Ok(len))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_close(cx)
    }
}
