//! Thin shells that feed the state machines. All of a device's actors share one arbiter with the
//! network task, so a hop between them is cheap; whatever may block runs on a thread of its own.
//!
//! Mailboxes are bounded by what is sent to them: credits bound tuples, and a thread has at most
//! one order outstanding.

mod alarm;
mod courier;
mod deployment;
mod host;
mod instance;
mod intake;
mod job;
mod lanes;
mod launch;
mod master;
mod messages;
mod router;
mod run;
mod services;
mod sink;
mod sink_thread;
mod source;
mod stage;
mod stage_thread;
mod stats;
mod supervisor;
mod threads;
mod traffic;
mod unit;
pub(crate) mod worker;

pub(crate) use self::{alarm::Alarm, messages::Wake, threads::guarded};
