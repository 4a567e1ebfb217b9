//! A file's time column: which it is, and what its cells mean in the light of all the others.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use jiff::civil::Time;
use swing_actors::table::{Row, Table, is_number, parse_number};

use super::{
    clocks::{self, EPOCH, Tick, Zone},
    counts::{Counts, Scale, unit},
    stamp::{DAY, HOUR, Order, SECOND, Stamp},
};

/// A header names a time if it has one of these words, and otherwise only units and [`QUALIFIERS`].
const TIME_WORDS: &str = "time timestamp datetime date ts unixtime seconds millis milliseconds micros elapsed \
    changed updated created zeit zeitstempel uhrzeit datum temps heure fecha hora tiempo tijd";
const QUALIFIERS: &str = "stamp unix epoch posix utc gmt local last at in since start and of day excel serial t";
const DATE_WORDS: [&str; 6] = ["date", "datetime", "datum", "fecha", "excel", "serial"];
/// A spreadsheet counts days from this many before 1970.
const SERIAL_START: i64 = 25_569;

fn words(header: &str) -> Vec<String> {
    // `elapsedTime` is two words.
    let mut spaced = String::new();
    for letter in header.chars() {
        spaced.extend((letter.is_uppercase() && spaced.ends_with(char::is_lowercase)).then_some(' '));
        spaced.push(letter);
    }
    let words = spaced.split(|letter: char| !letter.is_alphabetic()).filter(|word| !word.is_empty());
    words.map(str::to_lowercase).collect()
}

pub(super) fn names_a_time(header: &str) -> bool {
    let words = words(header);
    let is_in = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
    // `t` alone, or T1, may be a temperature.
    let is_short = matches!(&words[..], [t, after] if t == "t" && unit(after).is_some()) || words == ["unix"];
    let is_layout = |word: &str| word.chars().all(|letter| "dmyhs".contains(letter));
    (is_short || words.iter().any(|word| is_in(TIME_WORDS, word)))
        && words
            .iter()
            .all(|word| is_in(TIME_WORDS, word) || is_in(QUALIFIERS, word) || unit(word).is_some() || is_layout(word))
}

/// The stamp in a cell. A number is one only under a time's name, as in 20240228130500.
fn stamp_in(cell: &str, header: &str) -> Option<Stamp> {
    if is_number(cell) {
        let is_counted = words(header).iter().any(|word| unit(word).is_some());
        let is_compact = cell.starts_with("20") && cell.bytes().all(|byte| byte.is_ascii_digit());
        return match cell.len() {
            _ if !is_compact || is_counted || !names_a_time(header) => None,
            8 if is_date(header) => Stamp::parse(cell),
            10 | 12 | 14 => Stamp::parse(&format!("{cell:0<14}")),
            _ => None,
        };
    }
    let stamp = Stamp::parse(cell)?;
    let lacks_hour = || matches!(&words(header)[..], [.., other, m, s] if m.starts_with('m') && s.starts_with('s') && !other.starts_with('h'));
    if stamp.date.is_none() && !stamp.lacks_hour && cell.matches(':').count() == 1 && lacks_hour() {
        return Stamp::parse(&format!("{cell}.0"));
    }
    Some(Stamp { date: stamp.date.filter(|date| !date.is_a_stand_in()), ..stamp })
}

fn is_date(header: &str) -> bool {
    words(header).iter().any(|word| DATE_WORDS.contains(&word.as_str()))
}

/// The cells of one column.
enum Cells {
    Stamps(Vec<Stamp>),
    Counts(Vec<f64>, Counts),
}

/// The times of a file's rows, in one column or in a date's and a time's.
pub(super) struct Times {
    columns: Vec<(usize, Option<Cells>)>,
    ticks: Vec<Tick>,
}

impl Times {
    /// `samples` has each column's first value. Also gives every column that holds moments, used or not.
    pub fn find(header: &Row, samples: &[String]) -> Result<(Option<Self>, Vec<usize>)> {
        let stamp = |column: usize| stamp_in(&samples[column], header.cell(column));
        let is_named = |column: usize| names_a_time(header.cell(column)) && !samples[column].is_empty();
        let is_epoch = |column: usize| words(header.cell(column)) == ["epoch"] && samples[column].len() >= 10;
        // A version such as 1.2.3 is no date.
        let is_stamp = |column| stamp(column).is_some_and(|stamp| stamp.clock.is_some() || samples[column].len() >= 8);
        let mut all: Vec<_> =
            (0..samples.len()).filter(|&column| is_named(column) || is_epoch(column) || is_stamp(column)).collect();
        all.sort_by_key(|&column| (!is_named(column), !header.cell(column).eq_ignore_ascii_case("time")));
        let with = |date: bool, clock: bool| {
            let has = |stamp: Stamp| (stamp.date.is_some(), stamp.clock.is_some()) == (date, clock);
            all.iter().copied().find(|&column| stamp(column).is_some_and(has))
        };
        let count =
            |date| all.iter().copied().find(|&column| stamp(column).is_none() && is_date(header.cell(column)) == date);
        let (whole, date, time) =
            (with(true, true), with(true, false).or(count(true)), with(false, true).or(count(false)));
        let columns = match whole {
            // A spreadsheet may give a plain date the time 00:00.
            Some(whole) if with(false, true).is_some() && stamp(whole).is_some_and(|stamp| stamp.clock == Some(0)) => {
                vec![Some(whole), time]
            }
            Some(whole) if is_named(whole) || !time.is_some_and(is_named) => vec![Some(whole)],
            _ => vec![date, time],
        };
        let columns: Vec<_> = columns.into_iter().flatten().collect();
        let is_twin = |other: &&usize| {
            !columns.contains(other)
                && columns
                    .iter()
                    .any(|&own| words(header.cell(own)) == words(header.cell(**other)) && !header.cell(own).is_empty())
        };
        if let Some(&twin) = all.iter().find(is_twin) {
            bail!(
                "line {}: {:?} is a second column of times; give each table a file of its own",
                header.line,
                header.cell(twin)
            );
        }
        // Any other that holds a short count is a reading, such as a ping's time.
        let is_short =
            |column: usize| stamp(column).is_none() && parse_number(&samples[column]).is_some_and(|it| it < 1e8);
        all.retain(|&column| columns.contains(&column) || !is_short(column));
        let columns: Vec<_> = columns.into_iter().map(|column| (column, None)).collect();
        Ok(((!columns.is_empty()).then_some(Self { columns, ticks: Vec::new() }), all))
    }

    pub fn add(&mut self, table: &Table, row: &Row, series: usize) -> Result<()> {
        for (column, cells) in &mut self.columns {
            let (cell, header, line) = (row.cell(*column), table.header().cell(*column), row.line);
            let unclear =
                || format!("line {line}: the time is {cell:?}; give seconds, or a time such as 2024-02-28 13:05:00");
            let fresh = || match stamp_in(cell, header) {
                Some(_) => Cells::Stamps(Vec::new()),
                None => Cells::Counts(Vec::new(), Counts::new(line, cell)),
            };
            match cells.get_or_insert_with(fresh) {
                Cells::Stamps(stamps) => stamps.push(stamp_in(cell, header).with_context(unclear)?),
                Cells::Counts(values, counts) => {
                    ensure!(is_number(cell), unclear());
                    let count = table.number(row, *column)?;
                    values.push(count);
                    counts.add(cell, count);
                }
            }
        }
        self.ticks.push(Tick { line: row.line, series, time: 0 });
        Ok(())
    }

    /// Each row's time, in microseconds from any start. What may be wrong is added to `doubts`.
    pub fn finish(self, header: &Row, zone: &Zone, doubts: &mut Vec<String>) -> Result<Vec<Tick>> {
        let Self { columns, mut ticks } = self;
        let (mut has_date, mut has_clock, mut period) = (false, false, DAY);
        let mut is_utc = false;
        for (name, cells) in columns.into_iter().filter_map(|(column, cells)| Some((header.cell(column), cells?))) {
            is_utc |= words(name).iter().any(|word| word == "utc" || word == "gmt");
            match cells {
                Cells::Stamps(stamps) => {
                    let has_offsets = stamps[0].offset.is_some();
                    let is_odd = |stamp: &Stamp| {
                        (stamp.offset.is_some(), stamp.date.is_some()) != (has_offsets, stamps[0].date.is_some())
                    };
                    if let Some(odd) = stamps.iter().position(is_odd) {
                        let (line, first) = (ticks[odd].line, ticks[0].line);
                        bail!(
                            "line {line}: of this time and line {first}'s, only one has a date or an offset from UTC; write them alike"
                        );
                    }
                    for ((tick, stamp), midnight) in ticks.iter_mut().zip(&stamps).zip(midnights(&stamps, name)?) {
                        tick.time += midnight + stamp.clock.unwrap_or(0) - stamp.offset.unwrap_or(0);
                    }
                    has_date |= stamps[0].date.is_some();
                    has_clock |= stamps.iter().any(|stamp| stamp.clock.is_some());
                    is_utc |= has_offsets;
                    period = if stamps[0].lacks_hour { HOUR } else { period };
                }
                Cells::Counts(values, counts) => {
                    let (scale, doubt) =
                        counts.scale(words(name).iter().find_map(|word| unit(word)), is_date(name), has_date)?;
                    doubts.extend(doubt);
                    if let Scale::Elapsed(_) = scale {
                        return elapsed(ticks, values.into_iter().map(|count| scale.micros(count)), doubts);
                    }
                    let start = if values[0] >= SERIAL_START as f64 { SERIAL_START * DAY } else { 0 };
                    ticks.iter_mut().zip(&values).for_each(|(tick, count)| tick.time += scale.micros(*count) - start);
                    has_date |= values.iter().any(|count| *count >= 1.0);
                    has_clock |= values.iter().any(|count| count.fract() != 0.0);
                }
            }
        }
        if !has_date {
            clocks::unwrap(&mut ticks, period)?;
        } else if has_clock && !is_utc {
            clocks::to_utc(&mut ticks, zone)?;
        }
        doubts.extend(lost_digits(&ticks));
        Ok(ticks)
    }
}

/// `times` count from one start, so any dates that `ticks` have add nothing, unless the count starts again each day.
fn elapsed(mut ticks: Vec<Tick>, times: impl Iterator<Item = i64>, doubts: &mut Vec<String>) -> Result<Vec<Tick>> {
    let mut previous: Option<(Tick, i64)> = None;
    let mut steps_back = Vec::new();
    for (tick, time) in ticks.iter_mut().zip(times) {
        if let Some((before, earlier)) = previous.replace((*tick, time)) {
            ensure!(
                tick.time <= before.time || time >= earlier,
                "line {}: the date goes on but the time goes back; give times such as 13:05:00",
                tick.line
            );
            steps_back.extend((time < earlier && tick.series == before.series).then_some(tick.line));
        }
        tick.time = time;
    }
    if let ([line], 4..) = (&steps_back[..], ticks.len()) {
        doubts.push(format!(
            "line {line}: the time goes back, and rows are put in order; if a logger restarted there, split the file"
        ));
    }
    doubts.extend(lost_digits(&ticks));
    Ok(ticks)
}

/// A spreadsheet saves times without their seconds, and long numbers without their last digits.
fn lost_digits(ticks: &[Tick]) -> Option<String> {
    let are_round = |step: i64| ticks.iter().all(|tick| tick.time % step == 0 && tick.time != 0);
    if !are_round(60 * SECOND) && !are_round(1000 * SECOND) {
        return None;
    }
    let mut seen = HashSet::new();
    let line = ticks.iter().find(|tick| !seen.insert((tick.series, tick.time)))?.line;
    Some(format!(
        "line {line} has the time of an earlier row, and every time is round; a spreadsheet may have dropped their last digits"
    ))
}

/// When each stamp's day began, in the one order of day and month that fits them all.
fn midnights(stamps: &[Stamp], header: &str) -> Result<Vec<i64>> {
    let in_order = |order| {
        let midnight = |stamp: &Stamp| match stamp.date {
            Some(numbers) => {
                Some(numbers.date(order)?.to_datetime(Time::midnight()).duration_since(EPOCH).as_secs() * SECOND)
            }
            None => Some(0),
        };
        stamps.iter().map(midnight).collect::<Option<Vec<_>>>()
    };
    let named = words(header).iter().find_map(|word| match word.as_str() {
        // A date that still starts with four digits shows that itself, and a spreadsheet may have turned it round.
        "yyyy" => Some(None),
        "yy" => Some(Some(Order::Ymd)),
        "dd" => Some(Some(Order::Dmy)),
        "mm" => Some(Some(Order::Mdy)),
        _ => None,
    });
    let named = named.flatten();
    let mut orders = named.map_or(vec![Order::Dmy, Order::Mdy], |order| vec![order]);
    if named.is_none() && stamps[0].date.is_some_and(|date| date.may_start_with_year) {
        orders.push(Order::Ymd);
    }
    let mut readings = orders.into_iter().filter_map(in_order);
    let first = readings.next().with_context(|| {
        format!("no one order of day and month fits all the dates in {header:?}; write them as in 2024-02-28")
    })?;
    // Only the time between rows matters.
    let spacing = |midnights: &[i64]| Vec::from_iter(midnights.iter().map(|midnight| midnight - midnights[0]));
    ensure!(
        readings.all(|other| spacing(&other) == spacing(&first)),
        "the dates in {header:?} may have the day or the month first; write them as in 2024-02-28, \
         or name the column \"{header} (dd/mm/yyyy)\" or \"{header} (mm/dd/yyyy)\""
    );
    // Rows that are years apart one way may be days apart the other.
    let year_first = stamps.iter().map(|stamp| stamp.date?.with_year_first()).collect::<Option<Vec<_>>>();
    let days =
        year_first.and_then(|dates| Some(dates.iter().max()?.duration_since(*dates.iter().min()?).as_hours() / 24));
    let span = first.iter().max().zip(first.iter().min()).map_or(0, |(last, first)| (last - first) / DAY);
    ensure!(
        named.is_some() || days.is_none_or(|days| span <= 20 * days || span < 365),
        "the dates in {header:?} may have the year first or last; write them as in 2024-02-28, \
         or name the column \"{header} (yy/mm/dd)\" or \"{header} (dd/mm/yy)\""
    );
    Ok(first)
}
