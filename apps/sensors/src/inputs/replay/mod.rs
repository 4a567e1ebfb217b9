//! Recorded readings from a CSV file.
//!
//! Each column of numbers is a reading, unless there are columns such as `name` and `value`. With a
//! time column the rows keep their spacing; without one, each row is a window.

mod clocks;
mod columns;
mod counts;
mod stamp;
#[cfg(test)]
mod tests;
mod times;

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use swing_actors::{
    Next, Source, SourceInfo,
    table::{Row, Table, read_text},
};

use self::{
    clocks::Zone,
    columns::{Columns, find_header, is_quantity},
    stamp::DAY,
};
use super::{
    MAX_NAMES, Pace,
    quantity::{is_blank, split_unit, unit_in},
};
use crate::{Readings, Tags};

/// A row of sums has one of these words in its label.
const TOTALS: &str = "total totals subtotal sum average avg mean median minimum maximum stdev std \
    summe ergebnis gesamt gesamtergebnis mittelwert somme moyenne suma promedio totale totaal";

pub(super) struct Replay {
    file: String,
    /// Each is a name and a group.
    series: Vec<(String, usize)>,
    groups: Vec<Tags>,
    /// When each value is due, which series it is of, and what it is; the next one last.
    values: Vec<(Duration, usize, f64)>,
    /// What was left out, or may have been misread.
    doubts: Vec<String>,
}

/// What has been seen of one reading.
#[derive(Default)]
struct Reading {
    name: String,
    /// That of its heading, or else of its first value that has one.
    unit: String,
    /// Whether any value has had it.
    is_stated: bool,
    /// Its least value that has none, and that value's line.
    bare: Option<(u64, f64)>,
    has_number: bool,
    /// The fault in its first cell that is no number. A reading that has only such cells is left out.
    fault: Option<anyhow::Error>,
    /// The text beside its first value, column by column.
    texts: Vec<String>,
}

impl Reading {
    fn read(&mut self, table: &Table, columns: &Columns, row: &Row, column: usize) -> Result<Option<f64>> {
        let cell = row.cell(column);
        if is_blank(cell) {
            return Ok(None);
        }
        let (digits, unit) = split_unit(cell);
        let value = table.number_in(digits, row, column);
        if !is_quantity(cell) {
            self.fault = self.fault.take().or(value.err());
            return Ok(None);
        }
        let unit = columns.unit.map(|unit| row.cell(unit)).filter(|_| unit.is_empty()).unwrap_or(unit);
        let value = value?;
        self.check_unit(unit, value, row.line, unit_in(table.header().cell(column)))?;
        if !std::mem::replace(&mut self.has_number, true) {
            self.texts = columns.texts.iter().map(|&column| row.cell(column).into()).collect();
        }
        Ok(Some(value))
    }

    fn check_unit(&mut self, unit: &str, value: f64, line: u64, headed: Option<&str>) -> Result<()> {
        let (name, plain) = (&self.name, |unit: &str| unit.trim_start_matches(['°', 'º', '*', ' ']).to_owned());
        if self.unit.is_empty() {
            self.unit = headed.unwrap_or(unit).into();
        }
        let above = &self.unit;
        ensure!(
            unit.is_empty() || plain(unit) == plain(above) || unit == "%" && above.starts_with('%'),
            "line {line}: {name:?} is in {unit:?} here, and in {above:?} above; use one unit, or two names"
        );
        if unit.is_empty() && value != 0.0 && self.bare.is_none_or(|(_, least)| value.abs() < least) {
            self.bare = Some((line, value.abs()));
        }
        self.is_stated |= !unit.is_empty();
        // A spreadsheet's 0.41 is 41%, and 900 beside 1.5 kW may be watts.
        let is_scaled =
            |least| if above == "%" { least < 1.0 } else { headed.is_none() && above.starts_with(['k', 'm', 'M']) };
        match self.bare.filter(|(_, least)| self.is_stated && is_scaled(*least)) {
            Some((line, _)) => {
                bail!("line {line}: {name:?} has no unit here, and is in {above:?} elsewhere; write them alike")
            }
            None => Ok(()),
        }
    }
}

impl Replay {
    pub fn read(path: &Path, pace: Pace, by: &[String]) -> Result<Self> {
        let file = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let hint = "name a CSV file, or `device`, `termux-sensor`, `exec:COMMAND`, `mqtt://HOST/TOPIC` or `-`";
        ensure!(path.is_file(), "there is no file {}; {hint}", path.display());
        let replay = read_text(path).and_then(|text| Self::parse(file, &text, pace, by, &Zone::of_device()));
        let replay = replay.with_context(|| format!("cannot replay {}", path.display()))?;
        replay.doubts.iter().for_each(|doubt| tracing::warn!("{:?}: {doubt}", replay.file));
        Ok(replay)
    }

    fn parse(file: String, text: &str, pace: Pace, by: &[String], zone: &Zone) -> Result<Self> {
        let table = Table::parse(text, find_header)
            .context("it needs a header that names the readings, such as temperature,humidity, and numbers below it")?;
        let header = table.header();
        let (columns, mut times) = Columns::of(&table, by)?;
        let (mut numbers, mut readings) = (HashMap::new(), Vec::<Reading>::new());
        // Each group's number; and by reading and group, the series's number and its rows so far. Without times, its nth
        // row is in the nth window.
        let (mut groups, mut all_series) = (HashMap::new(), HashMap::new());
        let mut varies = vec![false; columns.texts.len()];
        // Each value's row among those with times, or else its window.
        let mut values = Vec::new();
        let (mut timed_rows, mut short_row) = (0, None);
        for row in table.rows() {
            let (row, before) = (row?, values.len());
            let label = row.cells.iter().find(|cell| !cell.is_empty()).map(|cell| cell.to_lowercase());
            let is_total = |word: &str| TOTALS.split(' ').any(|total| total == word);
            if times.is_none() && !columns.is_long && label.is_some_and(|it| it.split([' ', ':']).any(is_total)) {
                bail!("line {} sums up the others, and is no reading; remove it", row.line);
            }
            let lacks_cells = row.cells.len() > 1 && columns.readings.iter().any(|column| *column >= row.written);
            short_row = short_row.or(lacks_cells.then_some(row.line));
            let (mut first_series, new_group) = (None, groups.len());
            let group = *groups.entry(columns.tags(&row)?).or_insert(new_group);
            for &column in &columns.readings {
                let number = *numbers.entry(columns.name(header, &row, column)?).or_insert_with_key(|name| {
                    readings.push(Reading { name: name.clone(), ..Reading::default() });
                    readings.len() - 1
                });
                ensure!(number < MAX_NAMES, "line {}: it names over {MAX_NAMES} readings; split it", row.line);
                let (reading, new_series) = (&mut readings[number], all_series.len());
                let (series, rows) = all_series.entry((number, group)).or_insert((new_series, 0));
                if let Some(value) = reading.read(&table, &columns, &row, column)? {
                    values.push((if times.is_some() { timed_rows } else { *rows }, *series, value));
                    let texts = columns.texts.iter().zip(&reading.texts);
                    varies
                        .iter_mut()
                        .zip(texts)
                        .for_each(|(varies, (&column, first))| *varies |= row.cell(column) != first);
                }
                *rows += 1;
                first_series.get_or_insert(*series);
            }
            if let Some(times) = times.as_mut().filter(|_| values.len() > before) {
                times.add(&table, &row, first_series.unwrap_or(0))?;
                timed_rows += 1;
            }
        }

        let short = |line| format!("line {line} has fewer cells than the header, and is taken to lack the last ones");
        let mut doubts = Vec::from_iter(short_row.map(short));
        for reading in &mut readings {
            match reading.fault.take() {
                Some(fault) if reading.has_number => return Err(fault),
                Some(_) => doubts.push(format!("{:?} has no plain numbers, and is left out", reading.name)),
                None => {}
            }
        }
        ensure!(!values.is_empty(), "there are no readings below the header");
        for (&column, varies) in columns.texts.iter().zip(varies) {
            let mixing = if varies { ", so rows that differ in it are counted together" } else { "" };
            if varies || !columns.is_long {
                doubts.push(format!(
                    "the column {:?} is not read as a reading, and is left out{mixing}",
                    header.cell(column)
                ));
            }
        }
        let ticks = times.map(|times| times.finish(header, zone, &mut doubts)).transpose()?;
        let start = ticks.iter().flatten().map(|tick| tick.time).min().unwrap_or(0);
        let due = |index: u32| match &ticks {
            // To the microsecond, so that 0.3 s is not just before the window that starts then.
            Some(ticks) => {
                Duration::from_micros(((ticks[index as usize].time - start) as f64 / pace.speed).round() as u64)
            }
            None => pace.window * index,
        };
        let mut values: Vec<_> = values.into_iter().map(|(index, name, value)| (due(index), name, value)).collect();
        values.sort_by_key(|value| std::cmp::Reverse(value.0));
        let longest_pause = values.windows(2).map(|pair| pair[0].0 - pair[1].0).max().unwrap_or_default();
        if longest_pause.as_micros() > DAY as u128 {
            let days = longest_pause.as_micros() / DAY as u128;
            doubts.push(format!(
                "the replay will pause for {days} days between two rows; check the times, or raise --speed"
            ));
        }
        let series =
            all_series.into_iter().map(|((name, group), (number, _))| ((readings[name].name.clone(), group), number));
        Ok(Self { file, series: by_number(series), groups: by_number(groups), values, doubts })
    }
}

fn by_number<T>(numbered: impl IntoIterator<Item = (T, usize)>) -> Vec<T> {
    BTreeMap::from_iter(numbered.into_iter().map(|(item, number)| (number, item))).into_values().collect()
}

impl Source for Replay {
    type Out = Readings;

    fn next(&mut self) -> Result<Next<Readings>> {
        let Some(&(due, series, _)) = self.values.last() else { return Ok(Next::End) };
        let group = self.series[series].1;
        let is_together = |value: &mut (Duration, usize, f64)| (value.0, self.series[value.1].1) == (due, group);
        let together = std::iter::from_fn(|| self.values.pop_if(is_together)).take(MAX_NAMES);
        let values = together.map(|(_, series, value)| (self.series[series].0.clone(), value)).collect();
        Ok(Next::Tuple(Readings { due: Some(due), tags: self.groups[group].clone(), values }))
    }

    fn info(&self) -> SourceInfo {
        SourceInfo { name: Some(self.file.clone()), ..SourceInfo::default() }
    }
}
