//! Tests of the `swing` binary: real processes, over real sockets.
#![cfg(unix)]
#![allow(clippy::unwrap_used)]

mod cli;
mod face;
pub mod support;
#[cfg(target_os = "linux")]
pub mod testbed;
