//! Running users' code off the arbiter.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};

use crate::Broken;

/// How long `Unit::finish` may take at the end of a run.
pub(super) const FINISH_WITHIN: Duration = Duration::from_secs(5);
/// An ordered thread reports back about this often, so that what follows it flows evenly.
const STRIDE_TIME: Duration = Duration::from_millis(4);
const LONGEST_STRIDE: usize = 4096;

/// Starts a thread that is named after its node.
pub(super) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    let thread = thread::Builder::new().name(name.replace('\0', ""));
    thread.spawn(work).map(drop).context("cannot start a thread")
}

/// Turns a panic into a [`Broken`] error.
pub(crate) fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
        Err(Broken(format!("panicked: {}", text.unwrap_or("no message"))).into())
    })
}

/// How many tuples to hand a stage's or sink's thread at once.
pub(super) struct Stride(pub usize);

impl Stride {
    pub fn learn(&mut self, tuples: usize, took: Duration) {
        let fitting = tuples as f64 * STRIDE_TIME.as_secs_f64() / took.as_secs_f64().max(1e-9);
        self.0 = (fitting as usize).clamp(1, LONGEST_STRIDE.min(4 * self.0));
    }
}
