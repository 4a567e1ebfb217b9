//! A device's own items, folded into the windows that the master has yet to close.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{
    MAX_BACKLOG,
    clock::{Clock, whole_windows},
    message::{Start, Supply},
};
use crate::membership::Feed;

/// A replay is read this many windows ahead, so that no window waits for the disk.
const READ_AHEAD: u64 = 64;
/// The items that may wait for the master to tell the time.
const MAX_UNPLACED: usize = 4096;

/// What a tray's [`Aggregator`](super::Aggregator) wants of it.
#[derive(Clone, Debug)]
pub enum Order {
    /// The device's inputs, and whether they are being closed.
    Follow(Vec<Feed>, bool),
    SetClock(Clock, Start),
    /// Ends a window, and forgets any before it.
    Seal(u64),
}

/// A device's summary of one window.
#[derive(Clone, Debug, PartialEq)]
pub struct Sealed<S> {
    pub summary: S,
    pub supply: Supply,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pace {
    /// A replay that has given everything before this window, counted from its start.
    Reached(u64),
    /// Its items go in the window in which they come.
    Untimed,
}

struct Input {
    pace: Pace,
    is_live: bool,
    has_ended: bool,
}

/// What decides an item's window.
#[derive(Clone, Copy)]
struct Arrival {
    at: Instant,
    /// For a replay, its window from the replay's start.
    recorded_in: Option<u64>,
    is_live: bool,
}

pub struct Tray<S> {
    window: Duration,
    replays: bool,
    merge: fn(&mut S, S),
    /// `None` until the device has opened its inputs.
    inputs: Option<BTreeMap<String, Input>>,
    is_closing: bool,
    /// With the window in which its replays begin.
    clock: Option<(Clock, u64)>,
    unplaced: Vec<(Arrival, S)>,
    summaries: BTreeMap<u64, S>,
    /// The first window that has not been sealed.
    open: u64,
    /// Earlier windows were not wanted, or could not be kept.
    kept_from: u64,
    last_recorded: Option<u64>,
}

impl<S: Default> Tray<S> {
    /// With `replays`, a window waits for each recorded input until that shows that it has no times.
    pub fn new(window: Duration, replays: bool, merge: fn(&mut S, S)) -> Self {
        let (inputs, is_closing, clock, unplaced, summaries, open, kept_from, last_recorded) = Default::default();
        Self { window, replays, merge, inputs, is_closing, clock, unplaced, summaries, open, kept_from, last_recorded }
    }

    /// Gives a summary if the order is to seal a window, and no replay has more for it.
    pub fn obey(&mut self, order: Order) -> Option<Sealed<S>> {
        match order {
            Order::Follow(feeds, is_closing) => self.follow(&feeds, is_closing),
            Order::SetClock(clock, start) => {
                if self.clock.replace((clock, start.replay)).is_none() {
                    self.forget_before(start.window);
                }
                for (arrival, summary) in std::mem::take(&mut self.unplaced) {
                    let merge = self.merge;
                    self.place(arrival, |into| merge(into, summary));
                }
            }
            Order::Seal(window) => return self.seal(window),
        }
        None
    }

    /// Whether an item of `input` must wait. A replay that is far ahead does, unless that would hold up another input.
    pub fn must_wait(&self, input: &str) -> bool {
        let Some(inputs) = self.inputs.as_ref().filter(|inputs| inputs.contains_key(input)) else { return true };
        let horizon = self.open.saturating_sub(self.clock.map_or(0, |(_, start)| start)) + READ_AHEAD;
        let mut flowing = inputs.values().filter(|input| !input.has_ended).peekable();
        let is_far_ahead =
            flowing.peek().is_some() && flowing.all(|it| matches!(it.pace, Pace::Reached(window) if window > horizon));
        !self.is_closing && (is_far_ahead || self.unplaced.len() >= MAX_UNPLACED)
    }

    /// Has `add` put an item of `input` in a summary. It may have been recorded at some `time` after its input began.
    pub fn add(&mut self, now: Instant, input: &str, time: Option<Duration>, add: impl FnOnce(&mut S)) {
        let mut arrival = Arrival { at: now, recorded_in: None, is_live: true };
        if let Some(input) = self.inputs.as_mut().and_then(|inputs| inputs.get_mut(input)) {
            arrival.is_live = input.is_live;
            if let Pace::Reached(reached) = input.pace {
                arrival.recorded_in = time.map(|time| whole_windows(time, self.window));
                input.pace = arrival.recorded_in.map_or(Pace::Untimed, |window| Pace::Reached(reached.max(window)));
            }
        }
        self.place(arrival, add);
    }

    fn place(&mut self, arrival: Arrival, add: impl FnOnce(&mut S)) {
        let Some((clock, replay_start)) = self.clock else {
            let mut summary = S::default();
            add(&mut summary);
            return self.unplaced.push((arrival, summary));
        };
        let window = match arrival.recorded_in {
            Some(window) if replay_start + window < self.kept_from => return,
            Some(window) => replay_start + window,
            None => {
                let window = clock.window_at(arrival.at);
                if window > self.open.max(self.kept_from) + MAX_BACKLOG {
                    self.kept_from = window - MAX_BACKLOG;
                    self.summaries = self.summaries.split_off(&self.kept_from);
                }
                window
            }
        };
        let window = window.max(self.open);
        self.last_recorded = self.last_recorded.max((!arrival.is_live).then_some(window));
        add(self.summaries.entry(window).or_default());
    }

    fn follow(&mut self, feeds: &[Feed], is_closing: bool) {
        self.is_closing = is_closing;
        let inputs = self.inputs.get_or_insert_default();
        for feed in feeds {
            let pace = if self.replays && !feed.live { Pace::Reached(0) } else { Pace::Untimed };
            let input = inputs.entry(feed.name.clone()).or_insert(Input { pace, is_live: feed.live, has_ended: false });
            // A live input that is opened again has the name of the one that ended.
            input.has_ended = !feeds.iter().any(|other| other.name == feed.name && other.flowing);
        }
    }

    fn forget_before(&mut self, window: u64) {
        if window > self.open {
            (self.open, self.kept_from) = (window, self.kept_from.max(window));
            self.summaries = self.summaries.split_off(&window);
        }
    }

    fn seal(&mut self, window: u64) -> Option<Sealed<S>> {
        let (_, replay_start) = self.clock?;
        self.forget_before(window);
        let inputs = self.inputs.as_ref()?.values();
        let mut flowing = inputs.clone().filter(|input| !input.has_ended);
        if flowing.clone().any(|it| matches!(it.pace, Pace::Reached(reached) if replay_start + reached <= window)) {
            return None;
        }
        let summary = self.summaries.remove(&window).unwrap_or_default();
        self.open = window + 1;
        let supply = Supply {
            is_spent: self.summaries.is_empty() && flowing.clone().next().is_none(),
            has_more_recorded: self.last_recorded > Some(window) || flowing.any(|input| !input.is_live),
            is_repeatable: inputs.clone().all(|input| input.is_live || input.pace != Pace::Untimed),
            is_lost: window < self.kept_from,
        };
        Some(Sealed { summary, supply })
    }
}
