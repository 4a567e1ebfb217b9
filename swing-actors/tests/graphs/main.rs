//! Graphs of every shape, through the public API, on devices that talk over loopback sockets.
#![allow(clippy::unwrap_used)]

mod failures;
mod placement;
mod shapes;
mod sources;
mod swarm;
