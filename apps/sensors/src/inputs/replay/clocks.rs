//! From what a local clock showed to the time that passed: over midnight, and over summer time's changes.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, bail};
use jiff::{
    SignedDuration,
    civil::{DateTime, Weekday, datetime},
    tz::{AmbiguousOffset, Offset, TimeZone},
};

use super::stamp::{HOUR, SECOND};

pub(super) const EPOCH: DateTime = datetime(1970, 1, 1, 0, 0, 0, 0);

/// One row's time, in microseconds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tick {
    pub line: u64,
    /// Rows of one series are of the same sensor.
    pub series: usize,
    pub time: i64,
}

/// The zone of times that have no offset.
#[derive(Clone, Debug)]
pub(super) struct Zone {
    pub rules: TimeZone,
    /// The user has named it, so that it is never doubted.
    pub is_named: bool,
}

impl Zone {
    pub fn of_device() -> Self {
        Self { rules: TimeZone::system(), is_named: std::env::var_os("TZ").is_some() }
    }
}

/// Counts on past each `period`, for times that have no date. They may run forwards or backwards.
pub(super) fn unwrap(ticks: &mut [Tick], period: i64) -> Result<()> {
    let steps = || ticks.windows(2).map(|pair| (pair[1], pair[1].time - pair[0].time));
    let runs = |direction: i64| steps().all(|(_, step)| step * direction >= 0 || step.abs() > period / 2);
    let series: HashSet<_> = ticks.iter().map(|tick| tick.series).collect();
    let is_by_series = series.len() > 1 && ticks.chunk_by(|a, b| a.series == b.series).count() == series.len();
    if is_by_series && ticks.len() > series.len() {
        return ticks.chunk_by_mut(|a, b| a.series == b.series).try_for_each(|ticks| unwrap(ticks, period));
    }
    let Some(direction) = [1, -1].into_iter().find(|direction| runs(*direction)) else {
        let times = ticks.iter().map(|tick| tick.time);
        let span = times.clone().max().unwrap_or(0) - times.min().unwrap_or(0);
        let back: Vec<_> = steps().filter(|(_, step)| *step < 0).collect();
        // One step back among many forwards is a clock that was set, and not an order of rows.
        let was_set = matches!(back[..], [(_, step)] if -step > HOUR / 2 && series.len() == 1);
        match back.first() {
            Some((tick, _)) if span > period / 4 || was_set => bail!(
                "line {}: the time goes back, and there is no date to show why; give times such as 2024-02-28 13:05:00",
                tick.line
            ),
            _ => return Ok(()),
        }
    };
    let (mut passed, mut previous) = (0, None);
    for tick in ticks {
        if previous.replace(tick.time).is_some_and(|previous| (tick.time - previous) * direction < 0) {
            passed += period * direction;
        }
        tick.time += passed;
    }
    Ok(())
}

/// Turns local dates and times into UTC. Those that `zone` cannot have shown are taken as they are.
pub(super) fn to_utc(ticks: &mut [Tick], zone: &Zone) -> Result<()> {
    if ticks.first().zip(ticks.last()).is_some_and(|(first, last)| first.time > last.time) {
        ticks.reverse();
        let outcome = to_utc(ticks, zone);
        ticks.reverse();
        return outcome;
    }
    let usual = usual_step(ticks);
    let offsets = offsets(ticks, &zone.rules, usual).unwrap_or_else(|| vec![0; ticks.len()]);
    let mut latest = HashMap::new();
    for (tick, offset) in ticks.iter_mut().zip(offsets) {
        let shown = tick.time;
        tick.time -= offset;
        let step = latest.insert(tick.series, tick.time).map(|previous| tick.time - previous);
        let is_an_hour_out = |step: i64| ((step - usual).abs() - HOUR).abs() < usual / 2;
        if !zone.is_named && usual <= HOUR && step.is_some_and(is_an_hour_out) && may_change_clocks(shown) {
            bail!(
                "line {}: the time jumps by an hour, as it does when summer time starts or ends; give times their \
                 offsets from UTC, or name their zone, as in TZ=Europe/Berlin or TZ=UTC",
                tick.line
            );
        }
    }
    Ok(())
}

/// The median time between two rows of a series.
fn usual_step(ticks: &[Tick]) -> i64 {
    let mut latest = HashMap::new();
    let steps = ticks.iter().filter_map(|tick| Some(tick.time - latest.insert(tick.series, tick.time)?));
    let mut steps: Vec<_> = steps.filter(|step| *step > 0).collect();
    steps.sort_unstable();
    steps.get(steps.len().saturating_sub(1) / 2).copied().unwrap_or(i64::MAX)
}

/// Each tick's offset, unless one lies in the hour that `zone` skips, or the hour that it repeats comes only once.
fn offsets(ticks: &[Tick], zone: &TimeZone, usual: i64) -> Option<Vec<i64>> {
    let micros = |offset: Offset| i64::from(offset.seconds()) * SECOND;
    // For each series: its last time, that time's offset, and whether it has gone back in the repeated hour.
    let mut latest = HashMap::<_, (i64, i64, bool)>::new();
    let offset = |tick: &Tick| {
        let last = latest.get(&tick.series).copied();
        let (offset, has_gone_back) = match zone.to_ambiguous_timestamp(civil(tick.time)?).offset() {
            AmbiguousOffset::Unambiguous { offset } => (micros(offset), false),
            AmbiguousOffset::Gap { .. } => return None,
            AmbiguousOffset::Fold { before, after } => {
                let is_second =
                    |(time, _, has_gone_back)| tick.time <= time || (has_gone_back && tick.time - time < HOUR);
                let has_gone_back = last.is_some_and(|last| is_second(last) && tick.time != last.0 || last.2);
                (micros(if last.is_some_and(is_second) { after } else { before }), has_gone_back)
            }
        };
        let is_unbroken = |(time, earlier, _): (i64, i64, bool)| {
            offset < earlier && usual <= HOUR && (tick.time - time - usual).abs() < usual / 2
        };
        latest.insert(tick.series, (tick.time, offset, has_gone_back));
        (!last.is_some_and(is_unbroken)).then_some(offset)
    };
    ticks.iter().map(offset).collect()
}

fn civil(time: i64) -> Option<DateTime> {
    EPOCH.checked_add(SignedDuration::from_micros(time)).ok()
}

/// Nearly all zones change their clocks early on a Sunday in spring or autumn.
fn may_change_clocks(shown: i64) -> bool {
    civil(shown)
        .is_some_and(|at| at.weekday() == Weekday::Sunday && at.hour() <= 4 && matches!(at.month(), 3 | 4 | 9..=11))
}
