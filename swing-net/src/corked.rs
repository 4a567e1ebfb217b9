//! Request streams that hold small writes back until they close.
//!
//! libp2p confirms each stream's protocol at once, in a packet of its own. Nobody waits for that, since negotiation is
//! lazy, so here it leaves with the response: a request costs one packet and one wake-up less.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
};

use futures::{AsyncRead, AsyncWrite, io::BufWriter};
use libp2p::core::muxing::{StreamMuxer, StreamMuxerBox, StreamMuxerEvent, StreamMuxerExt, SubstreamBox};

/// Room for the negotiation and a short message. Longer writes go straight through.
const HELD_BYTES: usize = 512;

pub(crate) struct Corking(pub StreamMuxerBox);

impl StreamMuxer for Corking {
    type Substream = Corked;
    type Error = io::Error;

    fn poll_inbound(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<Corked>> {
        self.0.poll_inbound_unpin(cx).map_ok(Corked::new)
    }

    fn poll_outbound(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<Corked>> {
        self.0.poll_outbound_unpin(cx).map_ok(Corked::new)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.poll_close_unpin(cx)
    }

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<StreamMuxerEvent>> {
        self.0.poll_unpin(cx)
    }
}

pub(crate) struct Corked(BufWriter<SubstreamBox>);

impl Corked {
    fn new(stream: SubstreamBox) -> Self {
        Self(BufWriter::with_capacity(HELD_BYTES, stream))
    }
}

impl AsyncRead for Corked {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, into: &mut [u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_read(cx, into)
    }
}

impl AsyncWrite for Corked {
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
