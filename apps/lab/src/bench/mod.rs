//! `swing bench`: the cost of Swing itself, over the whole path of a tuple (source, router,
//! encrypted loopback, unit, ACK, reorder sink) between real processes.

mod echo;
mod peer;
mod trial;

use std::{io::Write, time::Duration};

use anyhow::Result;
use serde::Serialize;

use self::{
    echo::{Echo, Load, Shape, Until},
    trial::Trial,
};

/// A small tuple, the paper's frame, its audio, and a large one.
const SIZES: [usize; 4] = [100, 6_000, 72_000, 1_000_000];
const FRAME_BYTES: usize = SIZES[1];

/// The options of `swing bench`.
#[derive(clap::Args)]
pub struct Args {
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
    /// How long each measurement runs
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u64).range(1..=600))]
    seconds: u64,
    /// Measure only these
    #[arg(long, value_delimiter = ',')]
    only: Vec<Case>,
    /// The tuple sizes whose throughput is measured, in bytes
    #[arg(long, value_delimiter = ',', default_values_t = SIZES)]
    sizes: Vec<usize>,
    #[arg(long, hide = true)]
    as_peer: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
enum Case {
    /// Tuples a second through one worker
    Throughput,
    /// The same for small tuples through other graphs
    Graphs,
    /// What one remote unit adds, with one frame in flight
    Latency,
    /// CPU on each device at 24 frames a second
    Overhead,
    /// The cost of a frame with 8 workers and with 64
    Peers,
    /// Memory after an input, and after one ten times as long
    Length,
    /// The time until 8 workers have a model of 10 MB, and one of 100 MB
    Transfer,
}

#[derive(Serialize)]
struct Figure {
    case: Case,
    name: String,
    value: f64,
    unit: &'static str,
}

/// Runs `swing bench`.
pub fn run(args: Args) -> Result<()> {
    if args.as_peer {
        return peer::play();
    }
    let cases = if args.only.is_empty() { <Case as clap::ValueEnum>::value_variants() } else { &args.only };
    let mut figures = Vec::new();
    for &case in cases {
        measure(case, &args, |name, value, unit| {
            if !args.json {
                println!("{name:<28} {value:>12.precision$} {unit}", precision = if value < 100.0 { 2 } else { 0 });
            }
            figures.push(Figure { case, name, value, unit });
        })?;
    }
    if args.json {
        println!("{}", serde_json::json!({ "figures": figures }));
    }
    Ok(())
}

fn measure(case: Case, args: &Args, mut record: impl FnMut(String, f64, &'static str)) -> Result<()> {
    let time = Duration::from_secs(args.seconds);
    let frames = Load { bytes: FRAME_BYTES, until: Until::Elapsed(time), one_in_flight: false };
    let echo = |load| Echo { load: Some(load), ..Echo::default() };
    match case {
        Case::Throughput => {
            for &bytes in &args.sizes {
                let trial = Trial::run(echo(Load { bytes, ..frames }), 1, None)?;
                record(format!("{bytes} B"), trial.report.throughput, "tuples/s");
                record(format!("{bytes} B, CPU"), trial.cpu_micros_a_tuple(), "us/tuple");
            }
        }
        Case::Graphs => {
            for (name, shape) in
                [("two units", Shape::TwoUnits), ("filtered", Shape::Filtered), ("stateful", Shape::Stateful)]
            {
                let trial = Trial::run(Echo { shape, ..echo(Load { bytes: SIZES[0], ..frames }) }, 1, None)?;
                record(format!("{} B, {name}", SIZES[0]), trial.report.throughput, "tuples/s");
            }
        }
        Case::Latency => {
            let trial = Trial::run(echo(Load { one_in_flight: true, ..frames }), 1, None)?;
            record("latency, median".into(), trial.report.latency_ms.p50 * 1e3, "us");
            record("latency, p99".into(), trial.report.latency_ms.p99 * 1e3, "us");
            record("latency, CPU".into(), trial.cpu_micros_a_tuple(), "us/tuple");
        }
        Case::Overhead => {
            let trial = Trial::run(echo(Load { until: Until::Elapsed(3 * time), ..frames }), 1, Some(24.0))?;
            for (device, cost) in [("master", trial.master), ("worker", trial.workers[0])] {
                record(format!("24 FPS, {device}"), 100.0 * cost.cpu_seconds / trial.report.seconds, "% of a core");
            }
        }
        Case::Peers => {
            for workers in [8, 64] {
                record(
                    format!("{workers} workers, CPU"),
                    Trial::run(echo(frames), workers, None)?.cpu_micros_a_tuple(),
                    "us/tuple",
                );
            }
        }
        Case::Length => {
            for tuples in [500_000, 5_000_000] {
                let trial =
                    Trial::run(echo(Load { bytes: SIZES[0], until: Until::Tuples(tuples), ..frames }), 1, None)?;
                record(format!("{tuples} tuples, CPU"), trial.cpu_micros_a_tuple(), "us/tuple");
                record(format!("{tuples} tuples, master"), trial.master.resident_bytes as f64 / 1e6, "MB");
            }
        }
        Case::Transfer => {
            for megabytes in [10, 100] {
                let mut model = tempfile::NamedTempFile::new()?;
                model.write_all(&vec![7; megabytes * 1_000_000])?;
                let app = Echo { model: Some(model.path().into()), ..echo(Load { until: Until::Tuples(1), ..frames }) };
                record(
                    format!("{megabytes} MB to 8 workers"),
                    Trial::run(app, 8, None)?.getting_ready.as_secs_f64(),
                    "s",
                );
            }
        }
    }
    Ok(())
}
