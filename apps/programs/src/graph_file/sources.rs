//! The parts that every graph file can use.

use std::ffi::OsStr;

use anyhow::Result;
use swing_actors::{Next, Source, SourceInfo, graph::Lines};

use super::{Part, datum::Datum};

pub(super) const DEFAULT_SOURCE: &str = "lines";
pub(super) const DEFAULT_SINK: &str = "print";

/// The sources and sinks that need no app.
pub fn built_in_parts() -> Vec<Part> {
    vec![
        Part::source(DEFAULT_SOURCE, Part::no_options, |(), graph, name| graph.lines(name)),
        Part::source("json", Part::no_options, |(), graph, name| graph.source(name, JsonLines::open)),
        Part::sink::<Datum>(DEFAULT_SINK, |results, name| results.print(name)),
    ]
}

struct JsonLines(Lines);

impl JsonLines {
    fn open(input: &OsStr) -> Result<Self> {
        Lines::open(input).map(Self)
    }
}

impl Source for JsonLines {
    type Out = Datum;

    fn next(&mut self) -> Result<Next<Datum>> {
        loop {
            return Ok(match self.0.next()? {
                Next::Tuple(line) => match line.trim() {
                    "" => continue,
                    json => serde_json::from_str(json).map_or_else(|error| Next::Failed(not_json(&error)), Next::Tuple),
                },
                Next::Failed(error) => Next::Failed(error),
                Next::End => Next::End,
            });
        }
    }

    fn info(&self) -> SourceInfo {
        self.0.info()
    }
}

fn not_json(error: &serde_json::Error) -> String {
    // The parser sees one line at a time, and calls each the first.
    let cause = error.to_string().replace(" at line 1 column ", " at column ");
    format!("the line is not JSON: {cause}; write one whole value on each line")
}
