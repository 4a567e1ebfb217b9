//! A window's result, as users get it.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use swing_actors::aggregate::{Gathering, Place, Window};

use crate::{Statistics, Summaries, Tags, groups::Groups};

/// The statistics of one window, and how they were gathered.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub(crate) window: u64,
    pub(crate) readings: BTreeMap<String, Figures>,
    /// Only with `--by`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) groups: Option<Vec<Group>>,
    pub(crate) devices: Vec<String>,
    pub(crate) missing: Vec<String>,
    pub(crate) late: bool,
    pub(crate) latency_ms: f64,
    predicted_ms: Option<f64>,
    root_bytes: u64,
    tree: Vec<Node>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) at: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Group {
    pub tags: Tags,
    pub readings: BTreeMap<String, Figures>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Figures {
    pub count: u64,
    pub min: f64,
    pub max: f64,
    pub mean: f64,
    pub p5: f64,
    pub p25: f64,
    pub p50: f64,
    pub p75: f64,
    pub p95: f64,
    pub p99: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Node {
    device: String,
    parent: Option<String>,
    tasked: bool,
    compute_ms: Option<f64>,
    transmit_ms: Option<f64>,
}

impl Report {
    pub(crate) fn new(window: Window<Groups>, is_grouped: bool) -> Self {
        let Window { number, summary, devices, missing, late, at, gathering } = window;
        let Gathering { latency, predicted, root_bytes, tree } = gathering;
        let ms = |time: Duration| time.as_micros() as f64 / 1e3;
        let node = |Place { device, parent, tasked, compute, transmit }| Node {
            device,
            parent,
            tasked,
            compute_ms: compute.map(ms),
            transmit_ms: transmit.map(ms),
        };
        let group = |(tags, summaries)| Group { tags, readings: figures(summaries) };
        Self {
            window: number,
            readings: figures(summary.all()),
            groups: is_grouped.then(|| summary.each.into_iter().map(group).collect()),
            devices,
            missing,
            late,
            latency_ms: ms(latency),
            predicted_ms: predicted.map(ms),
            root_bytes,
            tree: tree.into_iter().map(node).collect(),
            at,
        }
    }
}

fn figures(summaries: Summaries) -> BTreeMap<String, Figures> {
    let of = |statistics: Statistics| {
        let [p5, p25, p50, p75, p95, p99] = [5, 25, 50, 75, 95, 99].map(|percent| statistics.percentile(percent));
        let Statistics { count, min, max, mean, .. } = statistics;
        Figures { count, min, max, mean, p5, p25, p50, p75, p95, p99 }
    };
    summaries.0.into_iter().map(|(name, statistics)| (name, of(statistics))).collect()
}
