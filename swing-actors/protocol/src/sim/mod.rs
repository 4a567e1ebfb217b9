//! A whole swarm in memory, on a virtual clock.
//!
//! Each device runs the very [machines](crate::machine) that its actors would. Only what lies around them is modelled:
//! the network with its heartbeats, the threads, and an [`App`]'s own code. The same seed always gives the same run.

mod agenda;
mod app;
mod network;
mod process;
mod threads;
mod world;

pub use agenda::Agenda;
pub use app::{App, Place, Reading, ServiceInput};
pub use network::{Host, Pipe, Usage};
pub use process::{Process, Setup};
pub use world::{Job, World};
