//! The summary of a finished run.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use crate::{
    graph::topology::Topology,
    ids::{DeviceId, NodeId},
    observation::{ActorKind, ActorReport, Detail, Latency, MemberReport, SinkCounts},
    routing::Policy,
    shortfall::Totals,
};

/// A device's load is read every two seconds, which says little of a run shorter than this.
const SHORTEST_METERED: Duration = Duration::from_secs(5);

/// How a run ended.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// Its figures.
    pub report: Report,
    /// What made it fail, apart from single tuples.
    pub error: Option<String>,
    /// The error is that whoever read stdout has gone.
    pub stdout_closed: bool,
    /// The user ended it.
    pub interrupted: bool,
}

/// A run's figures. The counts are of source tuples at one sink: the one with the most failures, or
/// else the master's first. There, `emitted = delivered + dropped + failed`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    /// What the sources read.
    pub emitted: u64,
    /// What came through whole.
    pub delivered: u64,
    /// Live tuples that could not be served in time, and any still on their way when a run was cut short.
    pub dropped: u64,
    /// What failed for good.
    pub failed: u64,
    /// How often a tuple was sent again after a failure or loss.
    pub retried: u64,
    /// Delivered tuples a second.
    pub throughput: f64,
    /// In-order latency.
    pub latency_ms: Latency,
    /// Every device that took part.
    pub devices: Vec<DeviceReport>,
    /// How long tuples flowed.
    pub seconds: f64,
    /// The routing policy at the end.
    pub policy: Policy,
    /// An estimate of the mean power that the devices drew. A run of a few seconds has none.
    pub estimated_watts: Option<f64>,
    /// The throughput for each of those watts.
    pub estimated_rate_per_watt: Option<f64>,
}

/// One device's share of a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeviceReport {
    /// Its name.
    pub name: String,
    /// The tuples that its units finished; a tuple counts once for each unit.
    pub processed: u64,
    /// The time that its slots worked.
    pub busy_seconds: f64,
}

/// The latest report of every device that has been in a run.
#[derive(Default)]
pub(crate) struct Ledger {
    /// In the order of joining.
    entries: Vec<Entry>,
}

struct Entry {
    id: DeviceId,
    name: String,
    report: Option<MemberReport>,
    /// The estimated energy that it has used since tuples began to flow.
    joules: f64,
}

impl Ledger {
    pub fn open(&mut self, id: DeviceId, name: &str) {
        if !self.entries.iter().any(|entry| entry.id == id) {
            self.entries.push(Entry { id, name: name.into(), report: None, joules: 0.0 });
        }
    }

    pub fn record(&mut self, id: DeviceId, report: MemberReport) {
        if let Some(entry) = self.entries.iter_mut().find(|entry| entry.id == id) {
            let since = entry.report.as_ref().map_or(Duration::ZERO, |last| report.at.saturating_sub(last.at));
            entry.joules += f64::from(report.vitals.watts) * since.as_secs_f64();
            entry.report = Some(report);
        }
    }

    /// Forgets the energy that was used while the run waited to start.
    pub fn start_metering(&mut self) {
        self.entries.iter_mut().for_each(|entry| entry.joules = 0.0);
    }

    pub fn latest(&self, id: DeviceId) -> Option<&MemberReport> {
        self.entries.iter().find(|entry| entry.id == id)?.report.as_ref()
    }

    pub fn actors(&self) -> impl Iterator<Item = &ActorReport> {
        self.entries.iter().flat_map(Entry::actors)
    }

    /// The sink whose counts stand for the run.
    pub fn main_sink(&self) -> Option<(NodeId, &SinkCounts)> {
        let sinks = self.actors().filter_map(|actor| match &actor.detail {
            Detail::Sink(counts) => Some((actor.node?, counts)),
            _ => None,
        });
        sinks.min_by_key(|(_, counts)| (counts.local, std::cmp::Reverse(counts.failed)))
    }

    /// The counts so far, for a run whose sources each need `target_rate`.
    pub fn totals(&self, at: Instant, target_rate: Option<f64>) -> Totals {
        let counts = self.main_sink().map(|(_, counts)| counts.clone()).unwrap_or_default();
        let held_back =
            self.actors().filter(|actor| matches!(actor.detail, Detail::Source { held_back: true, live: false, .. }));
        let held_back_target = target_rate.map(|rate| rate * held_back.count() as f64).filter(|rate| *rate > 0.0);
        Totals { at, served: counts.delivered + counts.failed, dropped: counts.dropped, held_back_target }
    }

    pub fn summarise(&self, topology: &Topology, flowed: Duration, policy: Policy) -> Report {
        let (sink, counts) = self.main_sink().map(|(sink, counts)| (sink, counts.clone())).unzip();
        let SinkCounts { delivered, dropped, failed, latency, .. } = counts.unwrap_or_default();
        let known = |node: &NodeId| node.index() < topology.nodes.len();
        let (mut emitted, mut retries) = (0, 0);
        for actor in self.actors() {
            match &actor.detail {
                Detail::Source { .. } => {
                    let ends = actor.node.filter(known).zip(sink.filter(known));
                    if ends.is_none_or(|(source, sink)| topology.paths(source, sink) > 0) {
                        emitted += actor.tuples_out;
                    }
                }
                Detail::Router { retried, .. } => retries += retried,
                _ => {}
            }
        }
        // A source's device that died may not have reported its last tuples.
        let emitted = emitted.max(delivered + dropped + failed);
        let seconds = flowed.as_secs_f64();
        let throughput = if seconds > 0.0 { delivered as f64 / seconds } else { 0.0 };
        let joules: f64 = self.entries.iter().map(|entry| entry.joules).sum();
        let estimated_watts = (flowed >= SHORTEST_METERED && joules > 0.0).then(|| joules / seconds);
        Report {
            emitted,
            delivered,
            dropped: emitted - delivered - failed,
            failed,
            retried: retries,
            throughput,
            latency_ms: latency,
            devices: self.devices(),
            seconds,
            policy,
            estimated_watts,
            estimated_rate_per_watt: estimated_watts.map(|watts| throughput / watts),
        }
    }

    fn devices(&self) -> Vec<DeviceReport> {
        // A device that was killed did more than it last reported, as its upstreams know.
        let mut acknowledged: HashMap<DeviceId, u64> = HashMap::new();
        for actor in self.actors() {
            if let Detail::Router { downstreams, departed, .. } = &actor.detail {
                let done = downstreams.iter().map(|stats| (stats.device, stats.done)).chain(departed.iter().copied());
                done.for_each(|(device, done)| *acknowledged.entry(device).or_default() += done);
            }
        }
        let mut devices: Vec<DeviceReport> = Vec::new();
        for entry in &self.entries {
            let units = || entry.actors().filter(|actor| actor.kind == ActorKind::Unit);
            let reported: u64 = units().map(|unit| unit.tuples_out).sum();
            let processed = reported.max(acknowledged.get(&entry.id).copied().unwrap_or(0));
            let busy_seconds = units().fold(0.0, |sum, unit| sum + unit.busy.as_secs_f64());
            match devices.iter_mut().find(|device| device.name == entry.name) {
                Some(restarted) => {
                    restarted.processed += processed;
                    restarted.busy_seconds += busy_seconds;
                }
                None => devices.push(DeviceReport { name: entry.name.clone(), processed, busy_seconds }),
            }
        }
        devices
    }
}

impl Entry {
    fn actors(&self) -> impl Iterator<Item = &ActorReport> {
        self.report.iter().flat_map(|report| &report.actors)
    }
}
