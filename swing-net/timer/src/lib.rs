//! The part of `futures-timer` that libp2p uses, on tokio's timers.
//!
//! libp2p sets three timeouts for every request. The original crate wakes a thread of its own whenever one is set or
//! dropped, which is six system calls a request. The workspace's `[patch]` puts this one in its place.

use std::{
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

/// A future that is ready after a time. It must be made within a tokio runtime.
#[derive(Debug)]
pub struct Delay(Pin<Box<tokio::time::Sleep>>);

impl Delay {
    /// Starts the time.
    pub fn new(time: Duration) -> Self {
        Self(Box::pin(tokio::time::sleep(time)))
    }
}

impl Future for Delay {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.0.as_mut().poll(cx)
    }
}
