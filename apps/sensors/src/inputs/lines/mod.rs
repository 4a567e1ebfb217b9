//! Readings as lines of text, from a program, a pipe or a serial port.

use std::ffi::OsStr;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use swing_actors::{
    Next, Source, SourceInfo,
    graph::{Interrupter, Lines},
    table::parse_number,
};

use super::program::Program;
use crate::Readings;

/// The name of a number that comes without one.
const UNNAMED: &str = "value";
/// How much of a line that cannot be read is quoted.
const QUOTED_CHARS: usize = 60;

pub(super) struct LineReadings {
    lines: Lines,
    program: Option<Program>,
    /// A program or a port has no end to wait for, as stdin has.
    live: bool,
    /// How many tuples have been given.
    count: u64,
}

impl LineReadings {
    pub fn open(input: &OsStr) -> Result<Self> {
        Ok(Self { lines: Lines::open(input)?, program: None, live: input != "-", count: 0 })
    }

    pub fn of_program(command: &str) -> Result<Self> {
        ensure!(!command.trim().is_empty(), "exec: needs a command, as in --input 'exec:python3 probe.py'");
        let mut shell = swing_actors::process::shell(command);
        let (program, stdout) = Program::start(&mut shell).context("cannot start a shell")?;
        // The command may hold a password, and the whole swarm sees a source's name.
        Ok(Self { lines: Lines::new(stdout, "program"), program: Some(program), live: true, count: 0 })
    }
}

impl Source for LineReadings {
    type Out = Readings;

    fn next(&mut self) -> Result<Next<Readings>> {
        let line_number = self.count;
        self.count += 1;
        // An empty first tuple says that this is no replay, so that no window waits for it.
        let line = if line_number == 0 { Next::Tuple(String::new()) } else { self.lines.next()? };
        Ok(match line {
            Next::Tuple(line) => match parse(&line) {
                Some(values) => Next::Tuple(Readings { due: None, values }),
                None => Next::Failed(format!(
                    "line {line_number} is {:?}; write `name value`, `a=1 b=2` or a JSON object of numbers",
                    line.chars().take(QUOTED_CHARS).collect::<String>()
                )),
            },
            Next::Failed(error) => Next::Failed(error),
            Next::End => {
                self.program.iter().try_for_each(|program| program.finish("the program"))?;
                Next::End
            }
        })
    }

    fn info(&self) -> SourceInfo {
        SourceInfo { live: self.live, ..self.lines.info() }
    }

    fn interrupter(&self) -> Option<Interrupter> {
        self.program.as_ref().map(Program::interrupter)
    }
}

fn parse(line: &str) -> Option<Vec<(String, f64)>> {
    let line = line.trim_start_matches('\u{feff}').trim();
    if line.is_empty() || line.starts_with('#') {
        return Some(Vec::new());
    }
    let mut values = Vec::new();
    if line.starts_with('{') {
        flatten(&serde_json::from_str(line).ok()?, "", &mut values);
        return (!values.is_empty()).then_some(values);
    }
    let words: Vec<_> =
        line.split(|c: char| c.is_whitespace() || "=:,;".contains(c)).filter(|word| !word.is_empty()).collect();
    if let [only] = words[..] {
        return Some(vec![(UNNAMED.into(), parse_number(only)?)]);
    }
    let mut name = Vec::new();
    for word in words {
        match parse_number(word) {
            None => name.push(word),
            // Two numbers in a row may be a decimal comma, a date or a table.
            Some(_) if name.is_empty() => return None,
            Some(value) => values.push((std::mem::take(&mut name).join(" "), value)),
        }
    }
    (name.is_empty() && !values.is_empty()).then_some(values)
}

/// Gathers the numbers in `json`, each named by its path.
fn flatten(json: &Value, path: &str, values: &mut Vec<(String, f64)>) {
    let below = |key: &dyn std::fmt::Display| if path.is_empty() { key.to_string() } else { format!("{path}.{key}") };
    match json {
        Value::Object(fields) => fields.iter().for_each(|(key, field)| flatten(field, &below(key), values)),
        Value::Array(items) => (0..).zip(items).for_each(|(index, item)| flatten(item, &below(&index), values)),
        other => values.extend(other.as_f64().map(|value| (path.into(), value))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_read_as_programs_print_them() {
        let both = Some(vec![("a".to_owned(), 1.5), ("b".to_owned(), -2.0)]);
        for line in ["a 1.5 b -2", "a=1.5, b=-2", "a: 1.5; b: -2\r", r#"{"a":1.5,"id":"x","b":-2}"#] {
            assert_eq!(parse(line), both, "{line}");
        }
        assert_eq!(parse("value=7 b=2"), Some(vec![("value".into(), 7.0), ("b".into(), 2.0)]));
        assert_eq!(parse("7"), Some(vec![("value".into(), 7.0)]));
        assert_eq!(parse(r#"{"tilt":{"x":[3]}}"#), Some(vec![("tilt.x.0".into(), 3.0)]));
        for unclear in ["a 1,5", "1 2", "a NaN", "starting up", "3 a 4", "{", ","] {
            assert_eq!(parse(unclear), None, "{unclear}");
        }
    }
}
