//! Where the tree meets the graph: a sink on every device, and a source on the master. Each has a
//! thread of its own, and shares a little state with the aggregator actor.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use bytes::Bytes;
use parking_lot::{Condvar, Mutex};
use swing_protocol::aggregation::Tray;

use super::{Summary, Window};
use crate::{Next, Origin, Sink, Source, Tuple, graph::Interrupter};

pub(super) struct Shared<S> {
    state: Mutex<State<S>>,
    changed: Condvar,
}

pub(super) struct State<S> {
    pub tray: Tray<S>,
    /// Each loss among them becomes a failed tuple.
    pub results: VecDeque<Result<Window<Vec<Bytes>>, String>>,
    /// There will be no more results, and perhaps why not.
    pub ended: Option<Result<()>>,
    /// Tells the aggregator that the graph has taken a result.
    pub taken: Box<dyn Fn() + Send>,
}

impl<S: Summary> Shared<S> {
    pub(super) fn new(window: Duration, replays: bool) -> Self {
        let tray = Tray::new(window, replays, S::merge);
        let state = State { tray, results: VecDeque::new(), ended: None, taken: Box::new(|| {}) };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }

    pub(super) fn change<T>(&self, change: impl FnOnce(&mut State<S>) -> T) -> T {
        let outcome = change(&mut self.state.lock());
        self.changed.notify_all();
        outcome
    }

    pub(super) fn end(&self, outcome: Result<()>) {
        self.change(|state| _ = state.ended.get_or_insert(outcome));
    }
}

pub(super) fn encode<S: Summary>(summary: &S) -> Result<Bytes> {
    Ok(rmp_serde::to_vec_named(summary)?.into())
}

pub(super) fn merge<S: Summary>(summaries: &[Bytes]) -> Result<S> {
    let mut merged = S::default();
    for summary in summaries {
        merged.merge(rmp_serde::from_slice(summary)?);
    }
    Ok(merged)
}

/// Folds this device's items into its tray.
pub(super) struct Fold<S: Summary> {
    pub shared: Arc<Shared<S>>,
    pub time: Option<super::TimeOf<S::Item>>,
}

impl<S: Summary> Sink for Fold<S> {
    type In = S::Item;

    fn write(&mut self, origin: Origin, item: &S::Item) -> Result<()> {
        let time = self.time.and_then(|time| time(item));
        let mut state = self.shared.state.lock();
        self.shared
            .changed
            .wait_while(&mut state, |state| state.ended.is_none() && state.tray.must_wait(origin.source));
        match &state.ended {
            None => state.tray.add(Instant::now(), origin.source, time, |summary| summary.add(item)),
            Some(Err(error)) => bail!("aggregation has stopped: {error:#}"),
            Some(Ok(())) => {}
        }
        Ok(())
    }

    fn failed(&mut self, origin: Origin, error: &str) -> Result<()> {
        tracing::warn!("{}", crate::printable(&format!("{}: {error}", origin.source)));
        Ok(())
    }

    /// The run's report has them.
    fn gap(&mut self, _: Origin, _: &str) -> Result<()> {
        Ok(())
    }
}

/// Does the root's computing, and gives the results to the rest of the graph.
pub(super) struct Results<S, R> {
    pub shared: Arc<Shared<S>>,
    pub present: Box<dyn Fn(Window<S>) -> R>,
}

impl<S: Summary, R: Tuple> Source for Results<S, R> {
    type Out = R;

    fn next(&mut self) -> Result<Next<R>> {
        let mut state = self.shared.state.lock();
        self.shared.changed.wait_while(&mut state, |state| state.results.is_empty() && state.ended.is_none());
        let Window { number, summary, devices, missing, late, at, gathering } = match state.results.pop_front() {
            Some(Ok(window)) => window,
            Some(Err(loss)) => return Ok(Next::Failed(loss)),
            None => return state.ended.replace(Ok(())).unwrap_or(Ok(())).map(|()| Next::End),
        };
        (state.taken)();
        drop(state);
        Ok(match merge::<S>(&summary) {
            Ok(summary) => {
                if let Some(lack) = summary.shortcoming() {
                    self.shared.change(|state| state.results.push_front(Err(format!("window {number} {lack}"))));
                }
                Next::Tuple((self.present)(Window { number, summary, devices, missing, late, at, gathering }))
            }
            Err(error) => Next::Failed(format!("a summary of window {number} cannot be read: {error}")),
        })
    }

    fn interrupter(&self) -> Option<Interrupter> {
        let shared = self.shared.clone();
        Some(Box::new(move || shared.end(Ok(()))))
    }
}
