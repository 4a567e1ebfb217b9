//! Function units: the steps between a source and a sink.

use std::{any::Any, sync::Arc, time::SystemTime};

use anyhow::{Context, Result};
use bytes::Bytes;
use parking_lot::Mutex;

use super::{
    files::SharedFile,
    tuple::{Items, Tuple},
};

/// A step that turns each input into zero or more outputs. Every instance is built, used and
/// dropped on a thread of its own, so it may block and need not be `Send`.
///
/// ```
/// use swing_actors::{Emit, Result, Unit};
///
/// struct Words;
///
/// impl Unit for Words {
///     type In = String;
///     type Out = String;
///
///     fn process(&mut self, line: &String, out: &mut Emit<String>) -> Result<()> {
///         out.extend(line.split_whitespace().map(String::from));
///         Ok(())
///     }
/// }
/// ```
pub trait Unit: 'static {
    /// What it takes.
    type In: Tuple;
    /// What it gives.
    type Out: Tuple;

    /// Works on one input. After an error the tuple is tried again, on another device if there is
    /// one, three times in about three seconds; a stateful unit's tuple fails at once. See also [`Fatal`](super::Fatal)
    /// and [`Broken`](super::Broken).
    fn process(&mut self, input: &Self::In, out: &mut Emit<Self::Out>) -> Result<()>;

    /// Announces the inputs that are next. A unit that feeds a pipe can write them all at once and
    /// return true; `process` then gets every one, in this order, unless it breaks first.
    fn expect(&mut self, _upcoming: &[&Self::In]) -> bool {
        false
    }

    /// The same, for a unit that must know where each of those inputs comes from.
    fn expect_from(&mut self, upcoming: &[&Self::In], _origins: &mut dyn Iterator<Item = Origin>) -> bool {
        self.expect(upcoming)
    }

    /// Tells a stateful unit that a source has ended, so that it can emit what it has gathered.
    fn source_ended(&mut self, _out: &mut Emit<Self::Out>) -> Result<()> {
        Ok(())
    }

    /// Is called once when the run ends. An error fails the run.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    /// A way to stop `process` from another thread, such as killing a child process. It is used
    /// when the unit overruns its time limit or the device stops.
    fn interrupter(&self) -> Option<Interrupter> {
        None
    }
}

/// Stops a blocked unit or source from another thread.
pub type Interrupter = Box<dyn Fn() + Send>;

/// Which source tuple something stems from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin<'a> {
    /// The source's name, such as its file's.
    pub source: &'a str,
    /// The tuple's number within that source, from 0.
    pub seq: u64,
    /// When it was read. Only sinks are told, and only of live input.
    pub at: Option<SystemTime>,
}

impl<'a> Origin<'a> {
    /// That of a tuple with no time.
    pub fn new(source: &'a str, seq: u64) -> Self {
        Self { source, seq, at: None }
    }
}

/// Collects a unit's outputs for one source tuple.
pub struct Emit<'a, T> {
    pub(crate) items: Items<T>,
    origin: Origin<'a>,
}

impl<'a, T> Emit<'a, T> {
    /// An empty collector, for calling a unit directly.
    pub fn new(origin: Origin<'a>) -> Self {
        Self { items: Items::new(), origin }
    }

    /// Passes `item` downstream.
    pub fn push(&mut self, item: T) {
        self.items.push(item);
    }

    /// The source tuple being worked on.
    pub fn origin(&self) -> Origin<'a> {
        self.origin
    }

    /// What has been collected.
    pub fn into_vec(self) -> Vec<T> {
        self.items.into_vec()
    }
}

impl<T> Extend<T> for Emit<'_, T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        self.items.extend(items);
    }
}

pub(crate) type Fetch = Arc<dyn Fn(&SharedFile) -> Result<Bytes> + Send + Sync>;

/// What a unit can draw on while it is built. If building fails, the device does not host the
/// unit, and the error tells the user what it lacks.
#[derive(Clone)]
pub struct Setup {
    fetch: Fetch,
    has_time_limit: bool,
    shared: Arc<Mutex<Option<Arc<dyn Any + Send + Sync>>>>,
}

impl Setup {
    pub(crate) fn new(fetch: Fetch, has_time_limit: bool) -> Self {
        Self { fetch, has_time_limit, shared: Arc::default() }
    }

    /// Whether the run's user has set `--unit-timeout`, so that a unit must not hold one tuple's result for the next.
    pub fn has_time_limit(&self) -> bool {
        self.has_time_limit
    }

    /// The contents of a file that the master shared, from the cache or else from the master.
    pub fn file(&self, file: &SharedFile) -> Result<Bytes> {
        (self.fetch)(file)
    }

    /// One value for all of this unit's instances on this device, such as a model's weights. The
    /// first caller makes it while the others wait.
    pub fn shared<T: Any + Send + Sync>(&self, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let mut shared = self.shared.lock();
        let value = match &*shared {
            Some(value) => value.clone(),
            None => shared.insert(Arc::new(make()?)).clone(),
        };
        value.downcast().ok().context("a unit can share only one value: put its parts in a tuple")
    }
}
