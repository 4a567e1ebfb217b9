//! What stands in for users' code.

use std::{ffi::OsStr, sync::Arc, time::Duration};

use bytes::Bytes;

use crate::{
    ids::{DeviceId, NodeId},
    machine::{
        node::threads::{Entry, Opened, Saved, Step, UnitError},
        supervisor,
    },
    membership::View,
    state::{Changes, Update},
    tuple::Payload,
};

/// One thread of one process: an open source, an instance of a unit, or a sink.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub host: usize,
    pub process: usize,
    pub node: NodeId,
    /// Unique in the simulation.
    pub thread: u64,
}

pub enum Reading {
    /// Tuples, or why one could not be read, with the time at which they were stamped.
    Tuples(Result<Payload, String>, Duration),
    /// Nothing until then or, with `None`, until there is more room.
    NotBefore(Option<Duration>),
    End,
}

/// What a process's services are told.
pub enum ServiceInput {
    /// With `None`, they end.
    View(Option<Arc<View>>),
    Message(DeviceId, Bytes),
    Wake,
}

/// Times are those since the simulation began.
pub trait App {
    fn open(&mut self, at: Place, input: &OsStr) -> Opened;

    /// Reads from the tuple numbered `seq` on, when the window has `room` for so many tuples and bytes.
    fn read(&mut self, at: Place, now: Duration, seq: u64, room: (usize, usize)) -> Reading;

    /// Runs a process's services, which may tell its supervisor things, and says when to wake them.
    fn serve(
        &mut self,
        _process: usize,
        _now: Duration,
        _: ServiceInput,
        _: &mut Vec<supervisor::Input>,
    ) -> Option<Duration> {
        None
    }

    /// Builds an instance, a fold's from its log, and says how long that takes.
    fn build(&mut self, _at: Place, _log: Changes) -> (Duration, Result<(), UnitError>) {
        (Duration::ZERO, Ok(()))
    }

    /// Whether a stateless unit is bound to finish a request that it has begun, as one that feeds a pipe is.
    fn commits(&self, _node: NodeId) -> bool {
        false
    }

    /// Begins the tuple at `place` in a step, and says how long it takes and how it ends.
    fn process(&mut self, at: Place, now: Duration, step: &Step, place: usize) -> (Duration, Result<Bytes, UnitError>);

    /// What a fold's work has changed.
    fn save(&mut self, _at: Place) -> Saved {
        Saved::default()
    }

    /// Adds to the record, after a write.
    fn record(&mut self, _at: Place, _update: Update) {}

    /// Writes results or a gap, and says how long that takes. `time_of` tells the time of a batch's stamps.
    fn write(
        &mut self,
        at: Place,
        now: Duration,
        entry: &Entry,
        time_of: &dyn Fn(std::time::Instant) -> Duration,
    ) -> Duration;
}
