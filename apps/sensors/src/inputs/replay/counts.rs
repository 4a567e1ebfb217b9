//! Times that are plain numbers: seconds or finer from any start, or a spreadsheet's days.

use anyhow::{Result, bail, ensure};

use super::stamp::{DAY, HOUR, SECOND};

/// The seconds since 1970 that a reading may have: from 1973 to 2103.
const EPOCH_SECONDS: std::ops::Range<f64> = 1e8..4.2e9;
/// A spreadsheet's days from 1970 to 2099.
const SERIAL_DAYS: std::ops::Range<f64> = 25_569.0..73_050.0;
/// With this many decimals, days are exact to a hundredth of a second.
const TELLING_DECIMALS: i32 = 7;

/// What a column of numbers counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Scale {
    /// Each is this many microseconds.
    Elapsed(f64),
    /// Days, on a local clock. Rounding has moved whole seconds a little, if `to_seconds`.
    Days { to_seconds: bool },
}

impl Scale {
    pub fn micros(self, count: f64) -> i64 {
        match self {
            Self::Elapsed(micros) => (count * micros).round() as i64,
            Self::Days { to_seconds } => {
                let step = if to_seconds { SECOND } else { SECOND / 1000 };
                ((count * (DAY / step) as f64).round() as i64).saturating_mul(step)
            }
        }
    }
}

/// The microseconds in the unit that a word of a header names.
pub(super) fn unit(word: &str) -> Option<f64> {
    Some(match word {
        "ns" | "nanos" | "nanoseconds" => 1e-3,
        "us" | "µs" | "μs" | "micros" | "microseconds" => 1.0,
        "ms" | "msec" | "millis" | "milliseconds" => 1e3,
        "s" | "sec" | "secs" | "seconds" => 1e6,
        "min" | "mins" | "minutes" => 6e7,
        "h" | "hr" | "hrs" | "hours" => HOUR as f64,
        "d" | "days" => DAY as f64,
        _ => return None,
    })
}

/// What a whole column shows of its scale.
pub(super) struct Counts {
    least: f64,
    most: f64,
    /// The most decimals of any cell, which an exponent can make negative.
    decimals: i32,
    /// As days, the furthest that any is from a whole second.
    off_second: f64,
    /// Whether each could be a time of day without its colons, as in 130559.
    are_clocks: bool,
    /// The first cell, and its line.
    example: (u64, String),
}

impl Counts {
    pub fn new(line: u64, cell: &str) -> Self {
        Self {
            least: f64::MAX,
            most: f64::MIN,
            decimals: i32::MIN,
            off_second: 0.0,
            are_clocks: true,
            example: (line, cell.into()),
        }
    }

    pub fn add(&mut self, cell: &str, count: f64) {
        let (digits, exponent) = cell.split_once(['e', 'E']).unwrap_or((cell, "0"));
        let is_whole = count.fract() == 0.0 && digits == cell;
        let fraction = digits.rsplit_once(['.', ',']).filter(|_| !is_whole).map_or(0, |(_, fraction)| fraction.len());
        self.decimals = self.decimals.max((fraction as i32).saturating_sub(exponent.parse().unwrap_or(0)));
        (self.least, self.most) = (self.least.min(count), self.most.max(count));
        let is_padded = cell.starts_with('0') && cell.bytes().take_while(u8::is_ascii_digit).count() == 6;
        self.are_clocks &= (is_padded || (1e4..24e4).contains(&count)) && count % 1e2 < 60.0 && count % 1e4 < 6e3;
        let seconds = count * 86_400.0;
        self.off_second = self.off_second.max((seconds - seconds.round()).abs());
    }

    /// `named` is the unit in the header, `is_date` whether that calls it a date, and `has_date` whether another column
    /// has the date. Also gives any doubt.
    pub fn scale(&self, named: Option<f64>, is_date: bool, has_date: bool) -> Result<(Scale, Option<String>)> {
        let (line, cell) = &self.example;
        let within = |range: &std::ops::Range<f64>, by: f64| {
            [self.least, self.most].iter().all(|count| range.contains(&(count * by)))
        };
        let rounding = (43_200.0 * 10f64.powi(-self.decimals)).clamp(1e-3, 0.5);
        let days = Scale::Days { to_seconds: self.off_second <= rounding };
        let are_whole_seconds = self.decimals >= TELLING_DECIMALS && self.off_second <= rounding;
        let advice = "put the unit in the column's name, as in `time (s)`, `time (ms)`, `time (ns)` or `time (days)`";
        let (mut doubt, spans_minutes) = (None, (self.least / 100.0).floor() != (self.most / 100.0).floor());
        let micros = match named {
            Some(micros) if micros == DAY as f64 => return Ok((days, None)),
            Some(micros) => micros,
            None if within(&SERIAL_DAYS, 1.0) && (is_date || are_whole_seconds) => return Ok((days, None)),
            None if within(&(0.0..1.0), 1.0) && are_whole_seconds => return Ok((days, None)),
            None if self.most < EPOCH_SECONDS.start && (is_date || has_date || self.are_clocks && spans_minutes) => {
                bail!(
                    "line {line}: the time {cell} may be a count, or a date or a time of day without its marks; \
                 write it as in 2024-02-28 or 13:05:00, or {advice}"
                )
            }
            None if within(&SERIAL_DAYS, 1.0) => {
                let problem = format!("line {line}: the time {cell} may be seconds or a spreadsheet's date");
                ensure!(self.decimals == 0, "{problem}; {advice}");
                doubt = Some(format!("{problem}, and is read as seconds; {advice}"));
                1e6
            }
            None if self.most < EPOCH_SECONDS.start => 1e6,
            None => match [1e6, 1e3, 1.0, 1e-3].into_iter().find(|micros| within(&EPOCH_SECONDS, micros / 1e6)) {
                // Windows counts tenths of microseconds, which would pass for nanoseconds before 2001.
                Some(micros) if micros >= 1.0 || self.least >= 1e18 => micros,
                _ => {
                    bail!("the times run from {} to {}, and their unit is unclear; {advice}", self.least, self.most)
                }
            },
        };
        ensure!(
            self.decimals >= 0 || !within(&EPOCH_SECONDS, micros / 1e6) || 10f64.powi(-self.decimals) * micros <= 1e6,
            "line {line}: the time {cell} has lost its last digits, as happens when a spreadsheet saves a long number; \
             export the file again, with that column as text"
        );
        ensure!(self.least.abs().max(self.most) * micros < 1e18, "the times are too large for their unit; {advice}");
        Ok((Scale::Elapsed(micros), doubt))
    }
}
