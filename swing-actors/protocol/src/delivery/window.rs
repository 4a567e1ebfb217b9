//! A source's window: the tuples that some sink has yet to confirm.
//!
//! The window's *floor* is the number below which no tuple is needed any more. It rises when all
//! sinks have confirmed, or when a live tuple has outlived the reorder span.

use std::{
    cmp::Reverse,
    ops::Range,
    time::{Duration, Instant},
};

use crate::{
    ids::{Incarnation, NodeId},
    tuple::{Counts, MAX_WINDOW_BYTES, MAX_WINDOW_TUPLES, Series, SeriesMap},
};

/// The paper's reorder span.
const DEFAULT_SPAN: Duration = Duration::from_secs(1);
/// Recorded input runs this far ahead of the sinks, at least: enough to keep fast devices busy
/// while a slow one holds up the order.
const READ_AHEAD: Duration = Duration::from_millis(500);
/// Recorded input runs no further ahead than this for each slot, and one more: tuples that wait
/// longer only fall out of the processor's caches.
const TUPLES_A_SLOT: usize = 4096;
const BYTES_A_SLOT: usize = 2 << 20;
/// Where stragglers hold up the order for longer, it runs this many times their pause ahead...
const PAUSES_AHEAD: u32 = 6;
/// ...but no further than this, which an outage would otherwise exceed.
const LONGEST_READ_AHEAD: Duration = Duration::from_secs(4);
/// A pause is forgotten over this long.
const PAUSE_FADE: Duration = Duration::from_secs(20);

/// One instance of one sink.
pub(crate) type SinkId = (Incarnation, NodeId);

/// Whether input waits for the swarm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pace {
    /// It slows down, and nothing is dropped.
    Recorded,
    /// It goes on, and what is older than the span is dropped.
    Live {
        /// The app's reorder span, if it set one.
        span: Option<Duration>,
    },
}

#[derive(Clone, Debug)]
struct Kept<T> {
    born: Instant,
    series: T,
}

impl<T: Series> Series for Kept<T> {
    fn bytes(&self) -> usize {
        self.series.bytes()
    }

    fn count(&self) -> usize {
        self.series.count()
    }

    fn slice(&self, places: Range<usize>) -> Self {
        Self { born: self.born, series: self.series.slice(places) }
    }
}

/// Numbers a source's tuples, and says how far it may read ahead.
#[derive(Debug)]
pub(crate) struct Window<T> {
    pace: Pace,
    floor: u64,
    kept: SeriesMap<Kept<T>>,
    closed: bool,
    /// The floor keeps behind this while a stage rebuilds its state.
    hold: Option<u64>,
    /// How much longer than their span live tuples are kept.
    grace: Duration,
    /// What became of the tuples below the floor.
    counts: Counts,
    /// Each with the number up to which it has confirmed, and its counts there.
    sinks: Vec<(SinkId, u64, Counts)>,
    /// The path's latency without queueing, as the sinks measure it.
    latency: Option<Duration>,
    slots: usize,
    /// The busy inputs of its device. Recorded ones share one window's bytes.
    sharers: usize,
    /// Tuples confirmed lately, fading over the read-ahead time.
    confirmed: f64,
    /// The longest that the floor has lately stood still with tuples kept.
    pause: Duration,
    moved_at: Instant,
    still_since: Instant,
}

impl<T: Series> Window<T> {
    /// An empty window whose first tuple gets the number `first`.
    pub fn new(now: Instant, first: u64, pace: Pace) -> Self {
        Self {
            pace,
            floor: first,
            kept: SeriesMap::default(),
            closed: false,
            hold: None,
            grace: Duration::ZERO,
            counts: Counts::default(),
            sinks: Vec::new(),
            latency: None,
            slots: 0,
            sharers: 1,
            confirmed: 0.0,
            pause: Duration::ZERO,
            moved_at: now,
            still_since: now,
        }
    }

    /// Sizes the window for a swarm with this many slots in all.
    pub fn set_slots(&mut self, slots: usize) {
        self.slots = slots;
    }

    pub fn set_sharers(&mut self, sharers: usize) {
        self.sharers = sharers.max(1);
    }

    pub fn set_grace(&mut self, grace: Duration) {
        self.grace = grace;
    }

    pub fn hold(&mut self, now: Instant, hold: Option<u64>) {
        self.hold = hold;
        self.settle(now);
    }

    /// Names the sinks that must confirm. A new one starts at the floor.
    pub fn set_sinks(&mut self, now: Instant, sinks: &[SinkId]) {
        self.sinks.retain(|(sink, ..)| sinks.contains(sink));
        for sink in sinks {
            if !self.sinks.iter().any(|(known, ..)| known == sink) {
                self.sinks.push((*sink, self.floor, self.counts));
            }
        }
        self.settle(now);
    }

    /// How many more tuples, and bytes, fit. Live input that brings more loses its oldest.
    pub fn room(&self) -> (usize, usize) {
        match self.pace {
            Pace::Live { .. } => (
                MAX_WINDOW_TUPLES.saturating_sub(self.kept.tuples()),
                MAX_WINDOW_BYTES.saturating_sub(self.kept.bytes()),
            ),
            Pace::Recorded => {
                let least = 16 + 4 * self.slots;
                let tuples = (least + self.confirmed as usize).min(TUPLES_A_SLOT.saturating_mul(self.slots + 1));
                // However large the tuples, each slot needs one in hand, one coming and one going.
                let mean_bytes = self.kept.bytes() / self.kept.tuples().max(1);
                let bytes = BYTES_A_SLOT.max(mean_bytes.saturating_mul(3)).saturating_mul(self.slots + 1);
                (
                    tuples.min(MAX_WINDOW_TUPLES).saturating_sub(self.kept.tuples()),
                    bytes.min(MAX_WINDOW_BYTES.div_ceil(self.sharers)).saturating_sub(self.kept.bytes()),
                )
            }
        }
    }

    /// Whether the swarm, rather than the source, sets the pace.
    pub fn is_nearly_full(&self) -> bool {
        let (tuples, bytes) = self.room();
        tuples < self.kept.tuples() || bytes < self.kept.bytes()
    }

    /// Keeps a series that was stamped at `born`. Its numbers start at [`next_seq`](Self::next_seq).
    pub fn push(&mut self, born: Instant, series: T) {
        if self.kept.tuples() == 0 {
            self.still_since = born;
        }
        self.kept.fill(self.next_seq(), Kept { born, series }, self.floor);
    }

    /// Declares that the last tuple pushed marks the end, and so must never be dropped.
    pub fn close(&mut self) {
        self.closed = true;
    }

    /// Records that `sink` has written everything below `next`, with what outcome, and what latency it measures.
    pub fn confirm(&mut self, now: Instant, sink: SinkId, next: u64, counts: Counts, latency: Option<Duration>) {
        self.latency = latency.or(self.latency);
        let next = next.min(self.next_seq());
        if let Some(known) = self.sinks.iter_mut().find(|known| known.0 == sink && known.1 < next) {
            *known = (sink, next, counts);
            self.settle(now);
        }
    }

    /// Gives live tuples a span even if no result has ever shown their latency.
    pub fn stop_waiting_for_latency(&mut self) {
        self.latency.get_or_insert_default();
    }

    /// Gives up live tuples that are too old or too many. Returns whether the floor rose.
    pub fn expire(&mut self, now: Instant) -> bool {
        let floor = self.floor;
        while self.can_expire()
            && (self.expiry().is_some_and(|expiry| expiry <= now)
                || self.kept.tuples() > MAX_WINDOW_TUPLES
                || (self.kept.bytes() > MAX_WINDOW_BYTES && self.kept.tuples() > 1))
        {
            let oldest = self.kept.front().map_or(0, Series::count).min(self.kept.tuples() - usize::from(self.closed));
            self.counts += Counts::missing(oldest as u64, true);
            self.raise_floor(self.floor + oldest as u64);
        }
        self.floor > floor
    }

    pub fn counts(&self) -> Counts {
        self.counts
    }

    /// No tuple below this number is needed any more.
    pub fn floor(&self) -> u64 {
        self.floor
    }

    /// The number that the next tuple will get.
    pub fn next_seq(&self) -> u64 {
        self.floor + self.kept.tuples() as u64
    }

    /// How many tuples it keeps.
    pub fn unconfirmed(&self) -> usize {
        self.kept.tuples()
    }

    /// Whether the end has been marked and confirmed.
    pub fn is_finished(&self) -> bool {
        self.closed && self.kept.tuples() == 0
    }

    /// How old a live tuple may get; `None` for recorded input.
    pub fn span(&self) -> Option<Duration> {
        match self.pace {
            Pace::Recorded => None,
            Pace::Live { span } => Some(span.unwrap_or(DEFAULT_SPAN.max(3 * self.latency.unwrap_or_default()))),
        }
    }

    fn can_expire(&self) -> bool {
        self.pace != Pace::Recorded && self.kept.tuples() > usize::from(self.closed)
    }

    /// When the oldest live tuple is given up.
    pub fn expiry(&self) -> Option<Instant> {
        // Until a latency is known, a slow unit could not be told from a lost tuple.
        let span_is_known = self.latency.is_some() || self.pace != Pace::Live { span: None };
        (self.can_expire() && span_is_known)
            .then(|| self.kept.front()?.born.checked_add(self.span()? + self.grace))
            .flatten()
    }

    fn settle(&mut self, now: Instant) {
        let slowest = self.sinks.iter().min_by_key(|(_, confirmed, counts)| (*confirmed, Reverse(counts.failed)));
        let Some(&(_, confirmed, mut counts)) = slowest else { return };
        let floor = confirmed.min(self.hold.unwrap_or(confirmed));
        if floor <= self.floor {
            return;
        }
        counts.delivered = counts.delivered.saturating_sub(confirmed - floor);
        let elapsed = now.saturating_duration_since(self.moved_at);
        let fade = |over: Duration| (-elapsed.div_duration_f64(over)).exp();
        self.pause = self.pause.mul_f64(fade(PAUSE_FADE)).max(now.saturating_duration_since(self.still_since));
        let ahead = (PAUSES_AHEAD * self.pause).clamp(READ_AHEAD, LONGEST_READ_AHEAD);
        let horizon = ahead.max(4 * self.latency.unwrap_or_default());
        self.confirmed = self.confirmed * fade(horizon) + (floor - self.floor) as f64;
        (self.moved_at, self.still_since, self.counts) = (now, now, counts);
        self.raise_floor(floor);
    }

    fn raise_floor(&mut self, floor: u64) {
        self.kept.forget_below(floor);
        self.floor = floor;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const A: SinkId = (Incarnation(1), NodeId(1));
    const B: SinkId = (Incarnation(2), NodeId(1));

    fn window(now: Instant, pace: Pace, tuples: u64) -> Window<Range<u64>> {
        let mut window = Window::new(now, 0, pace);
        window.set_sinks(now, &[A, B]);
        window.push(now, 0..tuples);
        window
    }

    fn delivered(delivered: u64) -> Counts {
        Counts { delivered, ..Counts::default() }
    }

    #[test]
    fn keeps_a_tuple_until_every_sink_has_it() {
        let now = Instant::now();
        let mut window = window(now, Pace::Recorded, 6);
        window.confirm(now, A, 4, delivered(4), None);
        window.confirm(now, B, 1, delivered(1), None);
        assert!(!window.expire(now + Duration::from_secs(3600)));
        assert_eq!((window.floor(), window.counts()), (1, delivered(1)));
        window.set_sinks(now, &[A]);
        assert_eq!((window.floor(), window.counts()), (4, delivered(4)));
    }

    #[test]
    fn live_tuples_expire_but_the_end_does_not() {
        let now = Instant::now();
        let mut window = window(now, Pace::Live { span: None }, 4);
        window.close();
        let later = now + Duration::from_secs(5);
        assert!(!window.expire(later), "no latency is known yet");
        window.confirm(now, A, 1, delivered(1), Some(Duration::from_secs(2)));
        assert!(!window.expire(later), "the span is three latencies");
        assert!(window.expire(later + Duration::from_secs(2)));
        assert_eq!((window.floor(), window.is_finished()), (3, false));
        assert_eq!(window.counts().dropped, 3);
    }
}
