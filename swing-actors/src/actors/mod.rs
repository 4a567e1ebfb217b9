//! The actors. Each holds one of [`swing_protocol::machine`]'s state machines, turns messages into its inputs and its
//! outputs into messages, and decides nothing. They share one arbiter with the network task, so a hop between them is
//! cheap; users' code runs on [threads](crate::device::threads) of its own.
//!
//! Mailboxes are bounded by what is sent to them: windows bound tuples, and a thread has one order at a time.

mod driver;
mod master;
mod network;
mod node;
mod services;
mod stats;
mod supervisor;
pub(crate) mod worker;

pub(crate) use self::{
    driver::{Driver, Post, Wake},
    network::Net,
};
