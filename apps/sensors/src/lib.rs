//! Statistics of every named reading across a swarm, window by window, aggregated in the network.

mod groups;
mod inputs;
mod metrics;
mod report;
mod sink;
mod statistics;
mod table;

use std::{num::NonZero, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};
use swing_actors::{
    App, Graph, Launch, Result, Stream, Usage,
    aggregate::{Aggregation, DEFAULT_COVERAGE, DEFAULT_FAN_OUT, LONGEST_WINDOW, SHORTEST_WINDOW, Shape},
    tasking::{Algorithm, Columns, Coverage, NamedTree, Planner},
};

pub use self::{
    groups::{MAX_GROUPS, Tags},
    report::Report,
    statistics::{QUANTILE_ERROR, Statistics, Summaries},
};

/// The `sensors` app.
pub struct Sensors;

/// The flags of `swing run sensors`.
#[derive(Clone, Debug, clap::Args)]
#[command(after_help = inputs::HELP)]
pub struct Options {
    /// How long each window lasts, such as 500ms or 1min
    #[arg(long, default_value = "1s", value_parser = window, value_name = "TIME")]
    pub window: Duration,
    /// Also give the statistics of each group of readings that agree in this tag; it may repeat
    #[arg(long, value_name = "TAG", value_delimiter = ',', value_parser = tag)]
    pub by: Vec<String>,
    /// The share of the tree's inner devices that may aggregate, from 0 to 1
    #[arg(long, default_value_t = DEFAULT_COVERAGE, value_name = "SHARE", allow_negative_numbers = true)]
    pub coverage: Coverage,
    /// How to choose the devices that aggregate
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub algorithm: Algorithm,
    /// Seeds random, greedy and genetic
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// Take the tree from a file's node and parent columns, which hold devices' names
    #[arg(long, value_name = "TREE.csv")]
    pub tree: Option<PathBuf>,
    /// The most children of a device, in a tree built from measured links
    #[arg(long, default_value_t = DEFAULT_FAN_OUT, value_name = "N", conflicts_with = "tree")]
    pub fan_out: NonZero<usize>,
    /// Stop after this many windows
    #[arg(long, value_name = "N")]
    pub windows: Option<NonZero<u64>>,
    /// Replay files that have a time column this many times as fast
    #[arg(long, default_value_t = 1.0, value_parser = speed, value_name = "FACTOR")]
    pub speed: f64,
}

fn window(text: &str) -> Result<Duration, String> {
    swing_actors::parse_time(text).filter(|window| (SHORTEST_WINDOW..=LONGEST_WINDOW).contains(window)).ok_or_else(
        || {
            let [shortest, longest] = [SHORTEST_WINDOW, LONGEST_WINDOW].map(humantime::format_duration);
            format!("give a time from {shortest} to {longest}, such as 1s")
        },
    )
}

fn tag(text: &str) -> Result<String, &'static str> {
    let is_key = |key: &String| !key.is_empty() && !key.contains('=');
    Some(text.trim().to_lowercase()).filter(is_key).ok_or("give a tag's key alone, such as room")
}

fn speed(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|speed: &f64| speed.is_finite() && *speed > 0.0).ok_or("give a number above 0, such as 60")
}

/// What every device is told.
#[derive(Serialize, Deserialize)]
pub struct Params {
    aggregation: Aggregation,
    speed: f64,
    by: Vec<String>,
}

impl Params {
    /// Reads the tree's file, if there is one.
    pub fn new(options: Options) -> Result<Self> {
        let Options { window, by, coverage, algorithm, seed, tree, fan_out, windows, speed } = options;
        let alike = |(place, key): (usize, &String)| {
            let earlier =
                by[..place].iter().find(|other| *other != key && metrics::label(other) == metrics::label(key));
            earlier.map(|other| format!("--by: {other:?} and {key:?} would be one label in /metrics; rename a tag"))
        };
        if let Some(clash) = by.iter().enumerate().find_map(alike) {
            return Err(Usage(clash).into());
        }
        let shape = match tree {
            Some(file) => Shape::from(&NamedTree::read(&file, Columns::Shape)?),
            None => Shape::Measured { fan_out },
        };
        let planner = Planner { seed, ..Planner::new(algorithm, coverage) };
        Ok(Self { aggregation: Aggregation { window, planner, shape, windows }, speed, by })
    }

    /// Wires two sources: `readings`, which every device opens, and `windows`, whose results it gives.
    pub fn wire<'g>(self, graph: &'g Graph, readings: &str, windows: &str) -> Stream<'g, Report> {
        let Self { aggregation, speed, by } = self;
        let (pace, is_grouped) = (inputs::Pace { window: aggregation.window, speed }, !by.is_empty());
        let tags: Tags = graph.tags().into_iter().map(|(key, value)| (key.to_lowercase(), value)).collect();
        // A reading counts in whichever window is open, so none is too late.
        graph.reorder_span(LONGEST_WINDOW);
        graph.device_source(readings, move |input| inputs::Input::open(input, pace, &by, &tags)).aggregate_into(
            windows,
            aggregation,
            Some(|readings| readings.due),
            move |window| Report::new(window, is_grouped),
        )
    }
}

/// Values that were read together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Readings {
    /// For a replay, how long after its start they are due.
    pub due: Option<Duration>,
    /// Those of their tags by which readings are grouped.
    pub tags: Tags,
    /// Each reading's name, in lower case, and its value.
    pub values: Vec<(String, f64)>,
}

impl App for Sensors {
    type Options = Options;
    type Params = Params;

    fn name(&self) -> &str {
        "sensors"
    }

    fn about(&self) -> &str {
        "Gives the count, range, mean and quantiles of each reading across the swarm"
    }

    fn prepare(&self, options: Options, _: &mut Launch) -> Result<Params> {
        Params::new(options)
    }

    fn graph(&self, params: Params, graph: &Graph) -> Result<()> {
        params.wire(graph, "readings", "sensors").sink("results", sink::WindowSink::open);
        Ok(())
    }
}
