//! The Swing framework: write an app as a [`Graph`], and a swarm of devices runs it.
#![allow(dead_code)]

pub mod delivery;
pub mod energy;
pub mod graph;
mod home;
pub mod ids;
pub mod ordering;
mod slots;
mod text;

pub use anyhow::{Error, Result};
pub use bytes::Bytes;
pub use graph::{
    App, Broken, Emit, Fatal, Graph, Launch, Next, Origin, Output, Printer, Setup, SharedFile, Sink, Source,
    SourceInfo, Stream, Tuple, Unit, Usage, View, app,
};
pub use home::Home;
pub use slots::default_slots;
pub use text::printable;
pub mod routing;
