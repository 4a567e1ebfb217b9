//! Graphs of every shape, through the public API, on devices that talk over loopback sockets.
#![allow(clippy::unwrap_used)]

mod failures;
mod folds;
mod placement;
mod resume;
mod runs;
mod shapes;
mod sources;
mod swarm;
mod threads;
mod windows;
