//! Recorded readings from a CSV file.
//!
//! Each column of numbers is a reading, unless there are the columns `name` and `value`. With a
//! time column the rows keep their spacing; without one, each row is a window.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
    time::{Duration, UNIX_EPOCH},
};

use anyhow::{Context, Result, ensure};
use swing_actors::{
    Next, Source, SourceInfo,
    table::{Row, Table, parse_number, read_text},
};

use super::Pace;
use crate::Readings;

const TIME_COLUMNS: [&str; 5] = ["time", "timestamp", "datetime", "seconds", "date"];
const NAME_COLUMNS: [&str; 3] = ["name", "reading", "sensor"];
/// How programs and people write that a reading was not taken.
const BLANKS: [&str; 7] = ["", "-", "nan", "na", "n/a", "null", "none"];
/// Seconds since 1970 stay below this for three thousand years, so a larger time is in milliseconds.
const MOST_SECONDS: f64 = 1e11;

pub(super) struct Replay {
    file: String,
    names: Vec<String>,
    /// When each value is due, which name it has, and what it is; the next one last.
    values: Vec<(Duration, usize, f64)>,
}

impl Replay {
    pub fn read(path: &Path, pace: Pace) -> Result<Self> {
        let file = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let hint = "name a CSV file, or `device`, `termux-sensor`, `exec:COMMAND` or `-`";
        ensure!(path.is_file(), "there is no file {}; {hint}", path.display());
        let replay = read_text(path).and_then(|text| Self::parse(file, &text, pace));
        replay.with_context(|| format!("cannot replay {}", path.display()))
    }

    fn parse(file: String, text: &str, pace: Pace) -> Result<Self> {
        let table = Table::parse(text, find_header)
            .context("it needs a header that names the readings, such as temperature,humidity, and numbers below it")?;
        let first_of = |names: &[&str]| names.iter().find_map(|name| table.header().column(name));
        let time_column = first_of(&TIME_COLUMNS);
        let named_by = first_of(&NAME_COLUMNS).zip(table.header().column("value"));
        let columns = match named_by {
            Some((_, value)) => vec![value],
            None => reading_columns(&table, &file)?,
        };
        let mut names = HashMap::new();
        // Without times, the nth value of a name is in the nth window.
        let mut windows_passed: Vec<f64> = Vec::new();
        let mut values = Vec::new();
        for row in table.rows() {
            let row = row?;
            let time = time_column.map(|column| seconds(&table, &row, column)).transpose()?;
            for &column in &columns {
                let name = named_by.map_or(table.header().cell(column), |(name, _)| row.cell(name));
                ensure!(!name.is_empty(), "line {}: the reading has no name; give it one", row.line);
                let count = names.len();
                let name = *names.entry(name.to_lowercase()).or_insert(count);
                windows_passed.resize(names.len(), 0.0);
                if !is_blank(row.cell(column)) {
                    values.push((time.unwrap_or(windows_passed[name]), name, table.number(&row, column)?));
                }
                windows_passed[name] += 1.0;
            }
        }
        ensure!(!values.is_empty(), "there are no readings below the header");
        values.sort_by(|a, b| b.0.total_cmp(&a.0));
        let start = values[values.len() - 1].0;
        let due = |time: f64| match time_column {
            // To the microsecond, so that 0.3 s is not just before the window that starts then.
            Some(_) => Duration::from_micros(((time - start) / pace.speed * 1e6).round() as u64),
            None => pace.window * time as u32,
        };
        let mut names: Vec<_> = names.into_iter().collect();
        names.sort_by_key(|(_, number)| *number);
        let values = values.into_iter().map(|(time, name, value)| (due(time), name, value)).collect();
        Ok(Self { file, names: names.into_iter().map(|(name, _)| name).collect(), values })
    }
}

impl Source for Replay {
    type Out = Readings;

    fn next(&mut self) -> Result<Next<Readings>> {
        let Some(&(due, ..)) = self.values.last() else { return Ok(Next::End) };
        let together = std::iter::from_fn(|| self.values.pop_if(|value| value.0 == due)).take(super::MAX_NAMES);
        let values = together.map(|(_, name, value)| (self.names[name].clone(), value)).collect();
        Ok(Next::Tuple(Readings { due: Some(due), values }))
    }

    fn info(&self) -> SourceInfo {
        SourceInfo { name: Some(self.file.clone()), ..SourceInfo::default() }
    }
}

/// The fullest row of words that has numbers below it. Of two in a row it is the upper, so that a
/// row of units is refused and not taken for the names.
fn find_header(rows: &[Row]) -> Option<&Row> {
    let has_number = |row: &Row| row.cells.iter().any(|cell| parse_number(cell).is_some());
    let heads = |&index: &usize| match &rows[index..] {
        [row, ..] if has_number(row) => false,
        [_, next, ..] if has_number(next) => true,
        [row, next, after, ..] => next.line == row.line + 1 && has_number(after),
        _ => false,
    };
    let headers = (0..rows.len()).filter(heads).map(|index| &rows[index]);
    headers.rev().max_by_key(|row| row.cells.iter().filter(|cell| !is_blank(cell)).count())
}

/// The named columns that hold a number somewhere, other than those of times.
fn reading_columns(table: &Table, file: &str) -> Result<Vec<usize>> {
    let header = table.header();
    let is_reading = |name: &str| !name.is_empty() && !TIME_COLUMNS.iter().any(|time| name.eq_ignore_ascii_case(time));
    let mut columns = Vec::new();
    let mut wordy: Vec<_> = (0..header.cells.len()).filter(|&column| is_reading(header.cell(column))).collect();
    ensure!(wordy.len() <= super::MAX_NAMES, "it has over {} columns; split it", super::MAX_NAMES);
    for row in table.rows() {
        let row = row?;
        columns.extend(wordy.extract_if(.., |column| parse_number(row.cell(*column)).is_some()));
        if wordy.is_empty() {
            break;
        }
    }
    for column in wordy {
        tracing::warn!("the column {:?} of {file:?} holds no plain numbers, and is left out", header.cell(column));
    }
    let mut seen = HashSet::new();
    for name in columns.iter().map(|&column| header.cell(column)) {
        ensure!(seen.insert(name.to_lowercase()), "line {}: two columns are named {name:?}; rename one", header.line);
    }
    Ok(columns)
}

fn is_blank(cell: &str) -> bool {
    BLANKS.iter().any(|blank| cell.eq_ignore_ascii_case(blank))
}

/// A row's time, from any start. A time of day takes its date from a `date` column.
fn seconds(table: &Table, row: &Row, column: usize) -> Result<f64> {
    let cell = row.cell(column);
    if parse_number(cell).is_some() {
        return table.number(row, column).map(|time| if time > MOST_SECONDS { time / 1e3 } else { time });
    }
    let date = table.header().column("date").map_or("1970-01-01", |date| row.cell(date));
    let stamp = match (cell.contains('-'), cell.matches(':').count()) {
        (true, 0) => format!("{cell} 00:00:00"),
        (true, 1) => format!("{cell}:00"),
        (true, _) => cell.into(),
        (false, 1) => format!("{date} {cell}:00"),
        (false, _) => format!("{date} {cell}"),
    };
    let time = humantime::parse_rfc3339_weak(&stamp).ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    time.map(|time| time.as_secs_f64()).with_context(|| {
        format!("line {}: the time is {cell:?}; give seconds, or a time such as 2024-02-28 13:05:00", row.line)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replay(text: &str) -> Result<Vec<(u128, String, f64)>> {
        let mut replay =
            Replay::parse("log.csv".into(), text, Pace { window: Duration::from_millis(100), speed: 10.0 })?;
        let mut all = Vec::new();
        while let Next::Tuple(Readings { due, values }) = replay.next()? {
            all.extend(values.into_iter().map(|(name, value)| (due.unwrap().as_millis(), name, value)));
        }
        all.sort_by(|a, b| a.partial_cmp(b).unwrap());
        Ok(all)
    }

    #[test]
    fn every_layout_gives_the_same_readings() {
        let expected = [(0, "heat".into(), 20.5), (0, "wet".into(), 40.0), (100, "heat".into(), 21.0)];
        for text in [
            "heat,wet\n20.5,40\n21,",
            "Shed log\n\n;Heat;Room;Wet\n0;20,5;shed;40\n1;21;shed;n/a",
            "time,heat,wet\n8,21,NaN\n7,20.5,40",
            "date,time,heat,wet\n2024-02-28,23:59:59,20.5,40\n2024-02-29,00:00,21",
            "name,value\nheat,20.5\nwet,40\nheat,21",
            "timestamp,sensor,value\n1700000000000,heat,20.5\n1700000000000,wet,40\n1700000001000,heat,21",
        ] {
            assert_eq!(replay(text).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn a_fault_is_named_with_its_line() {
        for (text, message) in [
            ("heat,wet\n°C,%\n1,2", "line 2: \"heat\" is \"°C\""),
            ("time,heat\n1,2\nTotal,2", "line 3: the time is \"Total\""),
            ("heat,Heat\n1,2", "line 1: two columns"),
            ("1,2\n3,4", "it needs a header"),
        ] {
            assert!(replay(text).unwrap_err().to_string().starts_with(message), "{text}");
        }
    }
}
