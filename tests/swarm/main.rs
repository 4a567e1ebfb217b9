//! Tests of the `swing` binary: real processes, over real sockets.
#![cfg(unix)]
#![allow(clippy::unwrap_used)]

mod cli;
#[cfg(feature = "dashboard")]
mod dashboard;
#[cfg(target_os = "linux")]
mod deploy;
mod doctor;
#[cfg(feature = "dashboard")]
mod energy;
mod face;
#[cfg(feature = "lab")]
mod plan;
mod sensors;
#[cfg(target_os = "linux")]
mod deploy;
pub mod support;
#[cfg(target_os = "linux")]
pub mod testbed;
mod translate;
#[cfg(feature = "dashboard")]
mod views;
