//! Running an app in a test: in this process, with no network.
//!
//! ```
//! use swing_actors::testing::{self, Collector};
//!
//! let squares = Collector::new();
//! let sink = squares.clone();
//! let app = swing_actors::app("squares", move |graph| {
//!     graph.iter("numbers", || 1..=3u64).map("square", |n| Ok(n * n)).sink("results", sink.opener());
//! });
//! let report = testing::run(app, Default::default())?;
//! assert_eq!(squares.results(), [1, 4, 9]);
//! assert_eq!(report.delivered, 3);
//! # Ok::<(), swing_actors::Error>(())
//! ```

use std::{ffi::OsString, sync::Arc};

use anyhow::{Result, anyhow};
use parking_lot::Mutex;

use crate::{App, Device, DeviceConfig, Home, Job, Launch, Origin, Output, Report, Sink, Tuple, graph::Prepared};

/// Runs an app that needs no input to its end.
pub fn run<A: App>(app: A, options: A::Options) -> Result<Report> {
    run_with(app, options, |_| {})
}

/// Runs an app to its end on `inputs`, and returns the JSON Lines that its first sink wrote.
///
/// ```
/// let app = swing_actors::app("lengths", |graph| {
///     graph.lines("text").map("length", |line| Ok(line.len())).print("results");
/// });
/// let lines = swing_actors::testing::output(app, Default::default(), ["Cargo.toml"])?;
/// assert_eq!(lines[0]["result"], "[package]".len());
/// # Ok::<(), swing_actors::Error>(())
/// ```
pub fn output<A: App>(
    app: A,
    options: A::Options,
    inputs: impl IntoIterator<Item: Into<OsString>>,
) -> Result<Vec<serde_json::Value>> {
    let file = tempfile::Builder::new().suffix(".jsonl").tempfile()?;
    run_with(app, options, |config| {
        config.inputs = inputs.into_iter().map(Into::into).collect();
        config.outputs = vec![file.path().into()];
    })?;
    std::fs::read_to_string(file.path())?.lines().map(|line| Ok(serde_json::from_str(line)?)).collect()
}

/// Runs an app to its end on a device whose settings `configure` may change.
pub fn run_with<A: App>(app: A, options: A::Options, configure: impl FnOnce(&mut DeviceConfig)) -> Result<Report> {
    let mut config = DeviceConfig { watch: true, ..DeviceConfig::new(Home::locate()?) };
    configure(&mut config);
    let launch = Launch { inputs: config.inputs.clone(), outputs: config.outputs.clone(), ..Launch::default() };
    let job = Job::new(Prepared::new(&app, options, launch)?);
    config.apps.push(Arc::new(app));
    let (device, _events) = Device::start(config)?;
    let outcome = device.run(job);
    device.leave();
    let outcome = outcome?;
    outcome.error.map_or(Ok(outcome.report), |error| Err(anyhow!(error)))
}

/// A sink that keeps what it is given. Its clones share what they keep.
pub struct Collector<T>(Arc<Mutex<Vec<Collected<T>>>>);

/// One thing that a [`Collector`] was given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Collected<T> {
    /// The source's name.
    pub source: String,
    /// The source tuple's number.
    pub seq: u64,
    /// The result, or why the tuple failed.
    pub result: Result<T, String>,
}

impl<T: Tuple + Clone> Collector<T> {
    /// An empty collector.
    pub fn new() -> Self {
        Self(Arc::default())
    }

    /// What to pass to [`Stream::sink`](crate::Stream::sink).
    pub fn opener(&self) -> impl Fn(&Output) -> Result<Self> + Send + Sync + use<T> {
        let collector = self.clone();
        move |_| Ok(collector.clone())
    }

    /// The results so far, without the failures.
    pub fn results(&self) -> Vec<T> {
        self.0.lock().iter().filter_map(|collected| collected.result.clone().ok()).collect()
    }

    /// Everything so far.
    pub fn all(&self) -> Vec<Collected<T>> {
        self.0.lock().clone()
    }

    fn keep(&self, origin: Origin, result: Result<T, String>) -> Result<()> {
        self.0.lock().push(Collected { source: origin.source.into(), seq: origin.seq, result });
        Ok(())
    }
}

impl<T: Tuple + Clone> Default for Collector<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Clone for Collector<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Tuple + Clone> Sink for Collector<T> {
    type In = T;

    fn write(&mut self, origin: Origin, result: &T) -> Result<()> {
        self.keep(origin, Ok(result.clone()))
    }

    fn failed(&mut self, origin: Origin, error: &str) -> Result<()> {
        self.keep(origin, Err(error.into()))
    }
}
