//! A window's statistics as Prometheus's gauges.

use std::collections::BTreeMap;

use swing_actors::graph::{Gauge, Gauges};

use crate::report::{Figures, Report};

type Labels = Vec<(String, String)>;
/// The end of a metric's name, the start of its help, and its value.
type Statistic = (&'static str, &'static str, fn(&Figures) -> f64);

/// Prometheus keeps names that end in `_count` for histograms.
const STATISTICS: [Statistic; 4] = [
    ("samples", "The number", |figures| figures.count as f64),
    ("min", "The least", |figures| figures.min),
    ("max", "The greatest", |figures| figures.max),
    ("mean", "The mean", |figures| figures.mean),
];
/// The labels that these metrics, or Prometheus itself, have a use for.
const TAKEN: [&str; 6] = ["reading", "percentile", "job", "instance", "le", "quantile"];

/// The name of a tag's label.
pub(crate) fn label(key: &str) -> String {
    let plain = key.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    let is_free = plain.starts_with(|first: char| first.is_ascii_alphabetic()) && !TAKEN.contains(&plain.as_str());
    if is_free { plain } else { format!("tag_{plain}") }
}

fn gauge(name: &str, help: &str, series: impl IntoIterator<Item = (Labels, f64)>) -> Gauge {
    Gauge { name: name.into(), help: help.into(), series: series.into_iter().collect() }
}

fn with(labels: &Labels, name: &str, value: &str) -> Labels {
    labels.iter().cloned().chain([(name.into(), value.into())]).collect()
}

fn statistics<'a>(prefix: &str, sets: impl Iterator<Item = (Labels, &'a BTreeMap<String, Figures>)>) -> Vec<Gauge> {
    let mut readings = Vec::new();
    for (labels, set) in sets {
        readings.extend(set.iter().map(|(name, figures)| (with(&labels, "reading", name), figures)));
    }
    let of = |name: &str, what: &str, series: Vec<_>| {
        gauge(&format!("{prefix}_{name}"), &format!("{what} of its values in the latest window."), series)
    };
    let plain = STATISTICS.map(|(name, what, value)| {
        of(name, what, readings.iter().map(|(labels, figures)| (labels.clone(), value(figures))).collect())
    });
    let percentiles = readings.iter().flat_map(|(labels, it)| {
        let all = [("5", it.p5), ("25", it.p25), ("50", it.p50), ("75", it.p75), ("95", it.p95), ("99", it.p99)];
        all.map(|(percent, value)| (with(labels, "percentile", percent), value))
    });
    plain.into_iter().chain([of("percentile", "Percentiles", percentiles.collect())]).collect()
}

impl Gauges for Report {
    fn gauges(&self) -> Vec<Gauge> {
        let none = Labels::new();
        let covered = self.devices.iter().map(|name| (name, 0.0));
        let devices = BTreeMap::from_iter(covered.chain(self.missing.iter().map(|name| (name, 1.0))));
        let devices = devices.into_iter().map(|(name, is_missing)| (with(&none, "device", name), is_missing));
        let mut gauges = vec![
            gauge("window_number", "The number of the latest window.", [(none.clone(), self.window as f64)]),
            gauge("window_latency_seconds", "How long it took to gather.", [(none.clone(), self.latency_ms / 1e3)]),
            gauge("window_missing", "1 if the latest window lacks the device.", devices),
        ];
        gauges.extend(statistics("reading", [(none, &self.readings)].into_iter()));
        if let Some(groups) = &self.groups {
            let labelled = groups.iter().map(|group| {
                (group.tags.iter().map(|(key, value)| (label(key), value.clone())).collect(), &group.readings)
            });
            gauges.extend(statistics("group_reading", labelled));
        }
        gauges
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_key_makes_a_valid_label_of_its_own() {
        let labels = ["room", "tags.room", "2nd", "reading", "__name__", "küche"].map(super::label);
        assert_eq!(labels, ["room", "tags_room", "tag_2nd", "tag_reading", "tag___name__", "k_che"]);
    }
}
