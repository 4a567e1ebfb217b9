//! Every decision of a Swing swarm, as state machines with no I/O, no clock and no threads.
//!
//! A machine takes an input and the time, and gives outputs. The actors of `swing-actors` feed the [`machine`]s from
//! sockets and threads; [`sim`] feeds the same ones from a virtual network. An app's author needs nothing here.
// The fields of messages are mostly their own description.
#![allow(missing_docs)]

pub mod aggregation;
mod delivery;
pub mod event;
pub mod ids;
pub mod machine;
pub mod membership;
mod ordering;
pub mod report;
pub mod routing;
pub mod sim;
pub mod state;
pub mod tasking;
pub mod text;
pub mod topology;
pub mod tuple;
pub mod wire;
