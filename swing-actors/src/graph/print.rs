//! The usual way to print results: prose on a terminal, JSON Lines elsewhere.

use std::{io::Write, marker::PhantomData};

use anyhow::Result;
use serde::Serialize;
use serde_json::{Map, Value};

use super::{Origin, Output, Sink, Tuple, View, Viewer};
use crate::printable;

/// Writes one line for each result, for use inside a [`Sink`].
pub struct Printer {
    writer: Box<dyn Write>,
    terminal: bool,
}

impl Printer {
    /// Opens `output`.
    pub fn open(output: &Output) -> Result<Self> {
        Ok(Self { writer: output.writer()?, terminal: output.is_terminal() })
    }

    /// Writes `source` and `seq` followed by the fields of `result`, or on a terminal what `prose`
    /// says. A result that is no struct or map, or has such fields itself, goes under `result`.
    pub fn line(&mut self, origin: Origin, result: &impl Serialize, prose: impl FnOnce() -> String) -> Result<()> {
        if self.terminal {
            return Ok(writeln!(self.writer, "{}", printable(&prose()))?);
        }
        // Going through text keeps an `f32` as short as it was written.
        let json = serde_json::to_string(result)?;
        write!(self.writer, r#"{{"source":{},"seq":{}"#, Value::from(origin.source), origin.seq)?;
        match json.strip_prefix('{') {
            Some("}") => writeln!(self.writer, "}}")?,
            Some(fields) if !has_origin_field(&json) => writeln!(self.writer, ",{fields}")?,
            _ => writeln!(self.writer, r#","result":{json}}}"#)?,
        }
        Ok(())
    }

    /// Writes the line for a tuple that failed.
    pub fn failed(&mut self, origin: Origin, error: &str) -> Result<()> {
        let prose = || format!("{} #{}: failed: {error}", origin.source, origin.seq);
        self.line(origin, &serde_json::json!({ "error": error }), prose)
    }

    /// Writes out what is buffered.
    pub fn flush(&mut self) -> Result<()> {
        Ok(self.writer.flush()?)
    }
}

fn has_origin_field(json: &str) -> bool {
    (json.contains(r#""source":"#) || json.contains(r#""seq":"#))
        && serde_json::from_str::<Map<String, Value>>(json)
            .is_ok_and(|fields| fields.contains_key("source") || fields.contains_key("seq"))
}

/// The sink behind `Stream::print`.
pub(crate) struct PrintSink<T> {
    printer: Printer,
    viewer: Viewer,
    tuple: PhantomData<T>,
}

impl<T> PrintSink<T> {
    pub fn open(output: &Output) -> Result<Self> {
        Ok(Self { printer: Printer::open(output)?, viewer: output.viewer.clone(), tuple: PhantomData })
    }
}

impl<T: Tuple> Sink for PrintSink<T> {
    type In = T;

    fn write(&mut self, origin: Origin, result: &T) -> Result<()> {
        let text = || match serde_json::from_str(&serde_json::to_string(result).unwrap_or_default()) {
            Ok(Value::String(text)) => text,
            value => value.unwrap_or_default().to_string(),
        };
        self.viewer.show(origin, || View::Text { text: text(), detail: None });
        self.printer.line(origin, result, || format!("{} #{}: {}", origin.source, origin.seq, text()))
    }

    fn failed(&mut self, origin: Origin, error: &str) -> Result<()> {
        self.printer.failed(origin, error)
    }

    fn flush(&mut self) -> Result<()> {
        self.printer.flush()
    }
}
