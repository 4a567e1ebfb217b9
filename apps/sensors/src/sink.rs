//! Each window's result: a line of JSON, a line of prose, and a view on the dashboard.

use std::collections::BTreeMap;

use swing_actors::{Origin, Output, Printer, Result, Sink, View, graph::Viewer};

use crate::report::{Figures, Group, Report};

pub(crate) struct WindowSink {
    printer: Printer,
    viewer: Viewer,
}

impl WindowSink {
    pub fn open(output: &Output) -> Result<Self> {
        Ok(Self { printer: Printer::open(output)?, viewer: output.viewer.clone() })
    }
}

impl Sink for WindowSink {
    type In = Report;

    fn write(&mut self, origin: Origin, report: &Report) -> Result<()> {
        if !report.late {
            self.viewer.show(origin, || View::Readings { window: serde_json::to_value(report).unwrap_or_default() });
        }
        self.printer.line(origin, report, || prose(report))
    }

    fn failed(&mut self, origin: Origin, error: &str) -> Result<()> {
        self.printer.failed(origin, error)
    }

    fn flush(&mut self) -> Result<()> {
        self.printer.flush()
    }
}

fn prose(Report { window, readings, groups, devices, missing, late, .. }: &Report) -> String {
    let covered = match (late, &devices[..]) {
        (true, _) => format!("late from {}", devices.join(", ")),
        (false, [only]) => only.clone(),
        (false, _) => format!("{} devices", devices.len()),
    };
    let missing = if missing.is_empty() { String::new() } else { format!(", without {}", missing.join(", ")) };
    let group = |Group { tags, readings }: &Group| {
        let tags = Vec::from_iter(tags.iter().map(|(key, value)| format!("{key}={value}"))).join(" ");
        format!("[{}] {}", if tags.is_empty() { "untagged" } else { &tags }, in_words(readings))
    };
    let readings = match groups {
        _ if readings.is_empty() => "no readings".into(),
        Some(groups) => Vec::from_iter(groups.iter().map(group)).join("  "),
        None => in_words(readings),
    };
    format!("#{window} ({covered}{missing})  {readings}")
}

fn in_words(readings: &BTreeMap<String, Figures>) -> String {
    let reading = |(name, figures): (&String, &Figures)| {
        let [mean, min, median, max] = [figures.mean, figures.min, figures.p50, figures.max].map(four_figures);
        format!("{name} mean {mean}, median {median}, {min} to {max} (n={})", figures.count)
    };
    Vec::from_iter(readings.iter().map(reading)).join("  |  ")
}

fn four_figures(value: f64) -> f64 {
    format!("{value:.3e}").parse().unwrap_or(value)
}
