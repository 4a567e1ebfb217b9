//! The device's libp2p swarm, which one task owns and the others send commands to.

mod codec;
pub(crate) mod command;
pub(crate) mod task;
mod timer_thread;
