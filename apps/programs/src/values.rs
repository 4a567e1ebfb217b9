//! The values that both flags and files give.

use std::{ops::RangeInclusive, time::Duration};

/// From one tuple in eleven days to more than any source gives.
pub(crate) const RATES: RangeInclusive<f64> = 1e-6..=1e9;

/// Reads a rate, in tuples a second.
pub fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|rate| RATES.contains(rate)).ok_or("give a number above 0, such as 24 or 0.5")
}

/// Reads a time of up to a year.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    let time = swing_actors::parse_time(text);
    time.filter(|time| !time.is_zero() && *time <= YEAR).ok_or("give a time above 0, such as 500ms, 30s or 2min")
}
