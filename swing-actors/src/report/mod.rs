//! The summary of a finished run.

mod ledger;

use serde::{Deserialize, Serialize};

pub(crate) use self::ledger::Ledger;
use crate::{observation::Latency, routing::Policy};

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
    /// Every device that took part, once however often it was started.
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
