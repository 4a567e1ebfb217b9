//! The machines that handle tuples, for the nodes of one run on one device.
//!
//! Each hop keeps what it has passed on until the stream's floor passes it. So a replay starts at the last healthy
//! device before a failure, and is decided in two places: [`router::replay`] for a lost instance of a stateless unit,
//! and [`courier`] for a new stage or sink.

pub mod courier;
pub mod keeper;
mod messages;
pub mod router;
pub mod sink;
pub mod source;
pub mod stage;
mod streams;
mod task;
pub mod threads;
pub mod unit;

pub use messages::{Audience, Child, ChildId, Delivery, Input, Output, Reply};
