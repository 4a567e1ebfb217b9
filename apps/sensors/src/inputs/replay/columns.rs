//! What each column of a file is for.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use swing_actors::table::{Row, Table, is_number, legible};

use super::{
    stamp::Stamp,
    times::{Times, names_a_time},
};
use crate::Tags;
use crate::inputs::{
    MAX_NAMES,
    names::{NAME_FIELDS, VALUE_FIELDS, of_field},
    quantity::{is_blank, split_unit},
};

/// InfluxDB's own columns, beside its times.
const BOOKKEEPING: [&str; 2] = ["result", "table"];
const UNIT_COLUMNS: [&str; 3] = ["unit", "units", "unit_of_measurement"];

pub(super) fn is_quantity(cell: &str) -> bool {
    is_number(split_unit(cell).0)
}

/// The fullest row of words that has values below it, and at best names a time. Of two in a row it
/// is the upper, so that a row of units is refused and not taken for the names.
pub(super) fn find_header(rows: &[Row]) -> Option<&Row> {
    let has_values = |row: &Row| {
        row.cells.iter().any(|cell| is_quantity(cell) || Stamp::parse(cell).is_some())
            || row.cells.iter().all(|cell| is_blank(cell))
    };
    let heads = |&index: &usize| match &rows[index..] {
        [row, ..] if has_values(row) => false,
        [_, next, ..] if has_values(next) => true,
        [row, next, after, ..] => next.line == row.line + 1 && has_values(after),
        _ => false,
    };
    let headers = (0..rows.len()).filter(heads).map(|index| &rows[index]);
    let best = headers.rev().max_by_key(|row| {
        let names = row.cells.iter().filter(|cell| !is_blank(cell)).count();
        (names > 1 && row.cells.iter().any(|cell| names_a_time(cell)), names)
    })?;
    // Joined files have a header each.
    rows.iter()
        .find(|row| !has_values(row) && row.cells.len() > 1 && row.cells.iter().take(2).eq(best.cells.iter().take(2)))
        .or(Some(best))
}

pub(super) struct Columns {
    /// Those that hold numbers.
    pub readings: Vec<usize>,
    /// Those that hold only text.
    pub texts: Vec<usize>,
    pub unit: Option<usize>,
    /// Those whose text names a row's readings, in order of precedence.
    series: Vec<usize>,
    /// Those that readings are grouped by, each with its tag's key.
    tags: Vec<(String, usize)>,
    /// InfluxDB's `_field`.
    field: Option<usize>,
    /// Whether each row has a value that another cell names, and the column of that.
    pub is_long: bool,
    value: Option<usize>,
}

impl Columns {
    pub fn of(table: &Table, by: &[String]) -> Result<(Self, Option<Times>)> {
        let header = table.header();
        let width = header.cells.len();
        ensure!(width <= MAX_NAMES, "it has over {MAX_NAMES} columns; split it");
        let (mut samples, mut has_number) = (vec![String::new(); width], vec![false; width]);
        for row in table.rows() {
            for (column, cell) in row?.cells.into_iter().enumerate() {
                has_number[column] = has_number[column] || is_quantity(&cell);
                if samples[column].is_empty() && !is_blank(&cell) {
                    samples[column] = cell;
                }
            }
        }
        let (times, mut used) = Times::find(header, &samples)?;
        if let Some(half) =
            samples.iter().position(|it| ["am", "pm"].contains(&&*it.to_lowercase())).filter(|_| times.is_some())
        {
            bail!("line {}: {:?} holds AM or PM; put that in the time's own cell", header.line, header.cell(half));
        }
        let all_of = |names: &[&str]| Vec::from_iter(names.iter().filter_map(|name| header.column(name)));
        let (field, unit) = (header.column("_field"), all_of(&UNIT_COLUMNS).pop().filter(|&unit| !has_number[unit]));
        let is_influx = field.or(header.column("_measurement")).is_some()
            || header.cells.starts_with(&["name".into(), "tags".into()]);
        let value = all_of(&VALUE_FIELDS).into_iter().find(|&column| has_number[column]);
        let mut series = match (is_influx, value) {
            (true, _) => all_of(&["entity_id", "_measurement", "name"]),
            (false, Some(_)) => all_of(&NAME_FIELDS),
            (false, None) => all_of(&["entity_id", "statistic_id", "iox::measurement"]),
        };
        series.truncate(if is_influx { 2 } else { 1 });
        let tags = Vec::from_iter(by.iter().filter_map(|key| Some((key.clone(), header.column(key)?))));
        used.extend(tags.iter().map(|(_, column)| column));
        used.extend(series.iter().chain(&field).chain(&unit));
        used.extend(all_of(&BOOKKEEPING).into_iter().filter(|_| is_influx));
        // A first column with no name is a data frame's index.
        if let Some(column) = (1..width).find(|&it| header.cell(it).is_empty() && has_number[it] && !used.contains(&it))
        {
            bail!("line {}: column {} has numbers but no name; give it one", header.line, column + 1);
        }
        let free = (0..width).filter(|column| !used.contains(column) && !header.cell(*column).is_empty());
        let long_value = value.filter(|_| !series.is_empty() || field.is_some());
        // Beside a named value, InfluxDB's numbers are tags, and those under a word such as `sensor` are names.
        let is_label = |column| long_value.is_some() && (is_influx || all_of(&NAME_FIELDS).contains(&column));
        let (readings, texts): (Vec<_>, Vec<_>) =
            free.partition(|&column| Some(column) == long_value || has_number[column] && !is_label(column));
        let mut seen = HashSet::new();
        for name in readings.iter().map(|&column| header.cell(column)) {
            let is_new = seen.insert(legible(name, header.line)?.to_lowercase());
            ensure!(is_new, "line {}: two columns are named {name:?}; rename one", header.line);
        }
        Ok((
            Self { readings, texts, unit, series, tags, field, is_long: long_value.is_some(), value: long_value },
            times,
        ))
    }

    /// What a row's readings are of, if it says.
    pub fn series<'a>(&self, row: &'a Row) -> &'a str {
        self.series.iter().map(|&column| row.cell(column)).find(|cell| !cell.is_empty()).unwrap_or("")
    }

    pub fn tags(&self, row: &Row) -> Result<Tags> {
        let tag = |(key, column): &(String, usize)| Ok((key.clone(), legible(row.cell(*column), row.line)?.into()));
        self.tags.iter().map(tag).collect()
    }

    /// The name of the reading in a cell.
    pub fn name(&self, header: &Row, row: &Row, column: usize) -> Result<String> {
        let field = match self.field {
            Some(field) => row.cell(field),
            None if self.value == Some(column) => "",
            // numpy writes its header as a comment.
            None => header.cell(column).trim_start_matches("# "),
        };
        let name = of_field(self.series(row), field).to_lowercase();
        ensure!(!legible(&name, row.line)?.is_empty(), "line {}: the reading has no name; give it one", row.line);
        Ok(name)
    }
}
