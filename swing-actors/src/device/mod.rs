//! A device: its settings, the handle to it, and the threads on which it runs users' code.

pub(crate) mod config;
pub mod energy;
pub(crate) mod handle;
pub(crate) mod home;
pub(crate) mod io;
mod launch;
pub mod process;
pub(crate) mod resume;
pub(crate) mod slots;
pub(crate) mod threads;
pub(crate) mod workshop;
