//! Windows: each input's items, gathered by key until there are enough or their time is up.
//!
//! Each item is an entry of its own in the table, so a checkpoint holds only those that are new.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use swing_protocol::{
    machine::node::threads::{Saved, Step},
    membership::StreamInfo,
};

use super::{
    Labels, Micros, encode_key, input_id, micros,
    table::{Key, Table},
};
use crate::graph::{
    erased::{AnyUnit, Overseer, decode_side, places},
    error::Fatal,
    tuple::{Tuple, encode},
    unit::Origin,
};

/// When live items carry their own time, a window waits this much longer for those that are on their way.
const LIVE_GRACE: Micros = 500_000;
/// A source is asked for the time this long after a window's end, so that it is surely past.
const MARGIN: Micros = 1000;

/// The items of one input and one key, in the order in which they came.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window<K, T> {
    /// Their key, which is `()` if there is none.
    pub key: K,
    /// When it began, in the input's seconds. By count, it is the number of its first source tuple.
    pub start: f64,
    /// The first time, or number, that is past it.
    pub end: f64,
    /// There is at least one.
    pub items: Vec<T>,
}

#[derive(Clone, Copy)]
pub(super) enum Extent {
    Count(usize),
    Time { length: Micros, lateness: Micros },
}

/// An entry of the table. This is a stored format.
#[derive(Serialize, Deserialize)]
pub(super) enum Kept<K, T> {
    /// With its number, its input's, and its window's start or else its source tuple's number.
    #[serde(rename = "i")]
    Item(u64, u64, Micros, K, T),
    #[serde(rename = "c")]
    Clock(Clock),
}

/// How far one input has come.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Clock {
    /// The end of the latest window that has come out.
    closed_to: Option<Micros>,
    /// The latest time that an item has carried, and the source's own time at that.
    latest: Option<(Micros, Option<Micros>)>,
}

/// One input's open windows: the numbers of their items, by start and by key. Those by count all start at 0.
type Open = BTreeMap<Micros, HashMap<Key, Vec<u64>>>;

pub(super) struct Windowing<T, K> {
    labels: Labels<T, K>,
    extent: Extent,
    table: Table<Kept<K, T>>,
    open: HashMap<u64, Open>,
    numbered: u64,
    /// The live streams of the work in hand, each with its source's latest time.
    live: Vec<(Arc<StreamInfo>, Option<Micros>)>,
}

impl<T: Tuple, K: Tuple> Windowing<T, K> {
    pub(super) fn new(labels: Labels<T, K>, extent: Extent, table: Table<Kept<K, T>>) -> Result<Self> {
        let (mut items, mut open, mut encoded) = (Vec::new(), HashMap::<_, Open>::new(), Vec::new());
        for (_, kept) in table.iter() {
            if let Kept::Item(number, input, at, key, _) = kept {
                encode_key(key, &mut encoded)?;
                items.push((*number, *input, extent.start_of(*at), Key::from_slice(&encoded)));
            }
        }
        items.sort_unstable();
        let numbered = items.last().map_or(0, |item| item.0);
        for (number, input, start, key) in items {
            open.entry(input).or_default().entry(start).or_default().entry(key).or_default().push(number);
        }
        Ok(Self { labels, extent, table, open, numbered, live: Vec::new() })
    }

    fn apply(&mut self, step: &Step, place: usize, encoded: &mut Vec<u8>) -> Result<()> {
        let (input, now) = (input_id(&step.stream.name), step.time.and_then(|time| micros(time).ok()));
        let before = self.clock(input);
        // Whatever can fail the tuple comes before any change.
        let (arrivals, mut clock) = self.label(step, place, before)?;
        let (mut open, mut closed) = (self.open.remove(&input).unwrap_or_default(), Vec::new());
        for (at, encoded_key, key, item) in arrivals {
            self.numbered += 1;
            self.table.set(&self.numbered.to_le_bytes(), Some(Kept::Item(self.numbered, input, at, key, item)));
            let windows = open.entry(self.extent.start_of(at)).or_default();
            let window = windows.entry(encoded_key.clone()).or_default();
            window.push(self.numbered);
            if matches!(self.extent, Extent::Count(count) if window.len() >= count) {
                closed.extend(windows.remove(&encoded_key));
            }
        }
        let ends_for_good = step.end && !step.stream.is_recorded();
        while let Some((&start, _)) = open.first_key_value()
            && (ends_for_good || !step.end && self.wait(start, &clock, &step.stream, now).is_some_and(|wait| wait <= 0))
        {
            closed.extend(in_order(open.remove(&start).unwrap_or_default().into_values()));
            clock.closed_to = Some(start + self.extent.length());
        }
        // Those of recorded input stay, since a run that is resumed may find more of it.
        let last = open.values().take_while(|_| step.end).flat_map(|windows| in_order(windows.values().cloned()));
        let given = Vec::from_iter(closed.iter().cloned().chain(last).filter_map(|numbers| self.window(&numbers)));
        encode(&given, encoded).map_err(|error| Fatal(format!("the windows cannot come out: {error:#}")))?;
        closed.iter().flatten().for_each(|number| self.table.set(&number.to_le_bytes(), None));
        if clock != before {
            self.table.set(&clock_key(input), (!ends_for_good).then_some(Kept::Clock(clock)));
        }
        self.open.extend((!open.is_empty()).then_some((input, open)));
        self.table.commit();
        Ok(())
    }

    /// A source tuple's items, each with its place and its key, and the clock after them.
    #[expect(clippy::type_complexity, reason = "it has one caller")]
    fn label(&self, step: &Step, place: usize, mut clock: Clock) -> Result<(Vec<(Micros, Key, K, T)>, Clock)> {
        let (origin, mut arrivals) = (Origin::new(&step.stream.name, step.first + place as u64), Vec::new());
        let mut encoded = Vec::new();
        for items in decode_side::<T>(&step.sides[0], place) {
            for item in items? {
                let at = match self.extent {
                    Extent::Count(_) => origin.seq as Micros,
                    Extent::Time { length, .. } => self.time(&item, step, &mut clock)?.div_euclid(length) * length,
                };
                let key = (self.labels.key)(&item, origin)?;
                encode_key(&key, &mut encoded)?;
                arrivals.push((at, Key::from_slice(&encoded), key, item));
            }
        }
        Ok((arrivals, clock))
    }

    fn time(&self, item: &T, step: &Step, clock: &mut Clock) -> Result<Micros> {
        let (time, closed_to) = (self.labels.time_of(item, step)?, clock.closed_to.unwrap_or(Micros::MIN));
        if self.labels.time.is_none() && step.stream.keeps_time() {
            // The time at which it was read is only as good as its device's clock.
            return Ok(time.max(closed_to));
        }
        ensure!(
            time >= closed_to,
            "its time, {}, is in a window that has closed: sort the input, or let windows wait for late items",
            seconds(time)
        );
        if self.labels.time.is_some() && clock.latest.is_none_or(|(latest, _)| latest < time) {
            clock.latest = Some((time, step.time.and_then(|now| micros(now).ok())));
        }
        Ok(time)
    }

    /// How much longer the windows that begin at `start` stay open, when the source's own time is `now`.
    fn wait(&self, start: Micros, clock: &Clock, stream: &StreamInfo, now: Option<Micros>) -> Option<Micros> {
        let Extent::Time { length, lateness } = self.extent else { return None };
        let closes_at = start + length + lateness;
        match (clock.latest, now) {
            (Some((latest, Some(then))), Some(now)) if stream.keeps_time() && latest < closes_at => {
                Some(closes_at - latest + LIVE_GRACE - (now - then))
            }
            (Some((latest, _)), _) => Some(closes_at - latest),
            (None, now) => Some(closes_at - now?),
        }
    }

    fn window(&self, numbers: &[u64]) -> Option<Window<&K, &T>> {
        let item = |number: &u64| match self.table.get(&number.to_le_bytes())? {
            Kept::Item(_, _, at, key, item) => Some((*at, key, item)),
            Kept::Clock(_) => None,
        };
        let ((first, key, _), (last, ..)) = (item(numbers.first()?)?, item(numbers.last()?)?);
        let (start, end) = match self.extent {
            Extent::Count(_) => (first as f64, (last + 1) as f64),
            Extent::Time { length, .. } => (seconds(first), seconds(first + length)),
        };
        Some(Window { key, start, end, items: numbers.iter().filter_map(item).map(|(.., item)| item).collect() })
    }

    fn clock(&self, input: u64) -> Clock {
        if let Some(Kept::Clock(clock)) = self.table.get(&clock_key(input)) { *clock } else { Clock::default() }
    }
}

impl Extent {
    fn start_of(self, at: Micros) -> Micros {
        if let Self::Time { .. } = self { at } else { 0 }
    }

    fn length(self) -> Micros {
        if let Self::Time { length, .. } = self { length } else { 0 }
    }
}

/// Windows that close together come out in the order of their first items.
fn in_order(windows: impl Iterator<Item = Vec<u64>>) -> Vec<Vec<u64>> {
    let mut windows = Vec::from_iter(windows);
    windows.sort_unstable();
    windows
}

/// Twice as long as an item's key.
fn clock_key(input: u64) -> [u8; 16] {
    u128::from(input).to_le_bytes()
}

fn seconds(time: Micros) -> f64 {
    time as f64 / 1e6
}

impl<T: Tuple, K: Tuple> AnyUnit for Windowing<T, K> {
    fn run(&mut self, steps: &[Step], overseer: &mut dyn Overseer) {
        let mut encoded = Vec::new();
        for (step, place) in places(steps) {
            if place == 0 && step.stream.keeps_time() {
                self.live.retain(|(stream, _)| stream.id != step.stream.id);
                self.live.push((step.stream.clone(), step.time.and_then(|time| micros(time).ok())));
            }
            if overseer.take(self.apply(step, place, &mut encoded).map(|()| &mut encoded)).is_break() {
                return;
            }
        }
    }

    fn save(&mut self) -> Result<Option<Saved>> {
        let changes = self.table.save()?;
        self.table.check_size("make the windows shorter, or their items smaller")?;
        let live = std::mem::take(&mut self.live);
        let due = live.into_iter().filter_map(|(stream, now)| {
            let input = input_id(&stream.name);
            let wait = self.wait(*self.open.get(&input)?.first_key_value()?.0, &self.clock(input), &stream, now)?;
            Some((stream.id, Duration::from_micros((wait.max(0) + MARGIN) as u64)))
        });
        Ok(Some(Saved { changes, due: due.collect() }))
    }
}
