//! The summary of a finished run.

use serde::{Deserialize, Serialize};

use super::observation::Latency;
use crate::{membership::Gap, routing::Policy};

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
    /// All of its input was recorded, and has been read as far as it can be: to run it again would repeat it.
    pub is_final: bool,
    /// The first tuple that failed, and why.
    pub first_failure: Option<Gap>,
    /// A failure that the output had before the run was resumed.
    pub earlier_failure: Option<String>,
}

impl Outcome {
    /// What is missing from the output and why, or `None` if it is complete and right.
    pub fn shortcoming(&self) -> Option<String> {
        let Report { gaps, failed, emitted, .. } = &self.report;
        let missing = gaps.first().map(|Gap { source, seq, error }| {
            let others = Some(gaps.len() - 1).filter(|count| *count > 0);
            let others = others.map(|count| format!(" (and {count} more in the report)")).unwrap_or_default();
            format!("the results of {source} are incomplete from seq {seq}: {error}{others}")
        });
        let first = self
            .first_failure
            .as_ref()
            .map(|it| format!("; the first is seq {} of {}: {}", it.seq, it.source, it.error));
        let failures = (*failed > 0 || first.is_some())
            .then(|| format!("{} of {emitted} tuples failed{}", failed.max(&1), first.unwrap_or_default()));
        match (&self.error, gaps.first()) {
            (Some(error), Some(Gap { source, seq, .. })) => {
                Some(format!("{error} ({source} is incomplete from seq {seq})"))
            }
            (error, _) => error.clone().or(missing).or(failures).or(self.earlier_failure.clone()),
        }
    }
}

/// A run's figures. The counts are of source tuples, each stream's at one sink: of those that are left, the one with the most failures, or else
/// the master's first. Sources count `emitted` and sinks the rest, and a run fails unless they add up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    /// What the sources read.
    pub emitted: u64,
    /// What came through whole.
    pub delivered: u64,
    /// Live tuples that could not be served in time.
    pub dropped: u64,
    /// What failed for good, and recorded tuples that were read but fell into a gap.
    pub failed: u64,
    /// Where results are missing, or state was lost.
    pub gaps: Vec<Gap>,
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
    /// The tuples that its units finished, or that it summarised; a tuple counts once for each unit.
    pub processed: u64,
    /// The time that its slots worked.
    pub busy_seconds: f64,
}
