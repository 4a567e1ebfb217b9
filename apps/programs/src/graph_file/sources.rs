//! The parts that every graph file can use.

use anyhow::Result;
use swing_actors::{
    Next, Origin, Output, Printer, Sink, Source, SourceInfo, View,
    graph::{Lines, Viewer},
};

use super::{Part, part::Site};
use crate::datum::Datum;

pub(super) const DEFAULT_SOURCE: &str = "lines";
pub(super) const DEFAULT_SINK: &str = "print";

/// The sources and sinks that need no app.
pub fn built_in_parts() -> Vec<Part> {
    vec![
        Part::source(DEFAULT_SOURCE, Part::no_options, |(), graph, name| graph.lines(name)),
        Part::json_source("json", |Site { graph, name, is_typed }| {
            graph.source(name, move |input| Ok(JsonLines { lines: Lines::open(input)?, is_typed }))
        }),
        Part::sink::<Datum>(DEFAULT_SINK, |results, name| results.sink(name, Print::open)),
    ]
}

struct JsonLines {
    lines: Lines,
    is_typed: bool,
}

impl Source for JsonLines {
    type Out = Datum;

    fn next(&mut self) -> Result<Next<Datum>> {
        loop {
            return Ok(match self.lines.next()? {
                Next::Tuple(line) => match line.trim() {
                    "" => continue,
                    json => match Datum::from_json(json).map(|datum| datum.parsed_if(self.is_typed)) {
                        Ok(datum) => datum.map_or_else(|error| Next::Failed(format!("{error:#}")), Next::Tuple),
                        Err(error) => Next::Failed(not_json(&error)),
                    },
                },
                Next::Failed(error) => Next::Failed(error),
                Next::End => Next::End,
            });
        }
    }

    fn info(&self) -> SourceInfo {
        self.lines.info()
    }
}

fn not_json(error: &serde_json::Error) -> String {
    // The parser sees one line at a time, and calls each the first.
    let cause = error.to_string().replace(" at line 1 column ", " at column ");
    format!("the line is not JSON: {cause}; write one whole value on each line")
}

/// Prints JSON as it was written.
struct Print {
    printer: Printer,
    viewer: Viewer,
}

impl Print {
    fn open(output: &Output) -> Result<Self> {
        Ok(Self { printer: Printer::open(output)?, viewer: output.viewer.clone() })
    }
}

impl Sink for Print {
    type In = Datum;

    fn write(&mut self, origin: Origin, result: &Datum) -> Result<()> {
        let json = result.to_json()?;
        let text = || result.as_text().unwrap_or((*json).into());
        self.viewer.show(origin, || View::Text { text: text().into(), detail: None });
        self.printer.json_line(origin, &json, || format!("{} #{}: {}", origin.source, origin.seq, text()))
    }

    fn failed(&mut self, origin: Origin, error: &str) -> Result<()> {
        self.printer.failed(origin, error)
    }

    fn flush(&mut self) -> Result<()> {
        self.printer.flush()
    }
}
