//! The master's account of one device: the windows that it owes, and what is lost if they never come.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use crate::{
    aggregation::{
        MAX_BACKLOG,
        layout::Candidate,
        message::{Cover, Measured, Start},
    },
    ids::Incarnation,
    membership::Neighbour,
};

/// So many of its oldest windows, and of its newest, are asked for at a time.
const ASKED_AT_ONCE: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Present,
    Silent(Instant),
    /// It left the run in this window. Its account stays, so that results go on naming it.
    Gone(u64),
}

/// A device's recorded input, none of which has been reported lost.
struct Recording {
    names: Vec<String>,
    is_repeatable: bool,
    /// The last window that has any of it.
    ends_in: Option<u64>,
}

pub(super) struct Member {
    pub candidate: Candidate,
    pub part: Incarnation,
    pub state: State,
    pub start: Start,
    /// Its last window, once it has said goodbye or another has taken its place.
    pub last: Option<u64>,
    pub is_leaving: bool,
    pub is_released: bool,
    /// The names of its inputs that have not ended.
    pub flowing: Vec<String>,
    /// The last window in which it has anything.
    pub spent_in: Option<u64>,
    pub latest_given: Option<u64>,
    /// What it owes of earlier windows is asked for directly, and not by way of the tree.
    pub direct_before: u64,
    /// The first window that it has not been charged with.
    next: u64,
    owed: BTreeSet<u64>,
    /// It no longer has what it owes of earlier windows.
    kept_from: u64,
    asked: BTreeSet<u64>,
    ask_again_at: Instant,
    recording: Option<Recording>,
}

fn recorded(neighbour: &Neighbour) -> Vec<String> {
    neighbour.feeds.iter().filter(|feed| !feed.live).map(|feed| feed.name.clone()).collect()
}

impl Member {
    /// With `rereads`, its recorded inputs are its own, and not left from an earlier part of the same process.
    pub fn new(now: Instant, neighbour: &Neighbour, first: u64, rereads: bool) -> Self {
        let (id, name, names) = (neighbour.id, neighbour.name.clone(), recorded(neighbour));
        Self {
            candidate: Candidate { id, name, costs: Measured::default(), round_trips: Vec::new() },
            part: neighbour.part,
            state: State::Present,
            start: Start { window: first, replay: first },
            last: None,
            is_leaving: false,
            is_released: false,
            flowing: Vec::new(),
            spent_in: None,
            latest_given: None,
            direct_before: 0,
            next: first,
            owed: BTreeSet::new(),
            kept_from: first,
            asked: BTreeSet::new(),
            ask_again_at: now,
            recording: (rereads && !names.is_empty()).then_some(Recording {
                names,
                is_repeatable: false,
                ends_in: None,
            }),
        }
    }

    pub fn is_gone(&self) -> bool {
        matches!(self.state, State::Gone(_))
    }

    /// Whether a new process could give what this one has not.
    pub fn can_resume(&self) -> bool {
        self.recording.as_ref().is_some_and(|recording| recording.is_repeatable)
    }

    /// Whether `new` is this device started again with the same files. The run adds to names that it has had before.
    pub fn is_resumed_by(&self, new: &Neighbour) -> bool {
        let again = recorded(new);
        let is_same = |old: &Vec<String>| {
            old.len() == again.len() && again.iter().zip(old).all(|(new, old)| new.starts_with(old))
        };
        self.can_resume() && new.id != self.candidate.id && self.recording.as_ref().is_some_and(|it| is_same(&it.names))
    }

    /// The account of the process that goes on with this one's replay, from the first window that is still owed.
    pub fn resumed(self, fresh: Self) -> Self {
        let start = Start { window: self.oldest_owed(), ..self.start };
        let Self { next, owed, kept_from, recording, .. } = self;
        Self { start, direct_before: next, next, owed, kept_from, recording, ..fresh }
    }

    /// Adds the windows up to `window` to what it owes.
    pub fn charge(&mut self, window: u64) {
        let last = if self.can_resume() { window } else { self.last.map_or(window, |last| last.min(window)) };
        self.owed.extend(self.next..=last);
        self.next = self.next.max(last + 1);
    }

    pub fn is_missing_from(&self, window: u64) -> bool {
        self.owed.contains(&window) && self.last.is_none_or(|last| window <= last)
    }

    /// Whether it owes a window that it can still give.
    pub fn owes(&self, window: u64) -> bool {
        window >= self.kept_from && self.is_missing_from(window)
    }

    pub fn oldest_owed(&self) -> u64 {
        self.owed.range(self.kept_from..).next().copied().unwrap_or(self.next)
    }

    /// Whether its account is of no more use.
    pub fn is_closed(&self) -> bool {
        self.is_gone()
            && self.last.is_some_and(|last| last < self.next)
            && self.owed.is_empty()
            && self.recording.is_none()
    }

    /// Takes its news of a window that it owes. Returns whether the window's items came with it.
    pub fn pay(&mut self, window: u64, Cover { supply, costs, .. }: Cover, ask_again_at: Instant) -> bool {
        self.candidate.costs = costs;
        let earliest = |known: Option<u64>, is_so: bool| known.into_iter().chain(is_so.then_some(window)).min();
        self.spent_in = earliest(self.spent_in, supply.is_spent);
        self.latest_given = self.latest_given.max(Some(window));
        if let Some(recording) = &mut self.recording {
            recording.is_repeatable = supply.is_repeatable;
            recording.ends_in = earliest(recording.ends_in, !supply.has_more_recorded);
        }
        if self.asked.remove(&window) {
            self.ask_again_at = ask_again_at;
        }
        if supply.is_lost {
            self.kept_from = window + 1;
        }
        !supply.is_lost && self.owed.remove(&window)
    }

    /// Gives up what it has owed for too long, when the window `next` is the next to close.
    pub fn expire(&mut self, next: u64) {
        self.kept_from = self.kept_from.max(next.saturating_sub(MAX_BACKLOG));
    }

    /// The first window that it owes and cannot give.
    pub fn first_lost(&self) -> Option<u64> {
        self.owed.range(..self.kept_from).next().copied()
    }

    pub fn forget_lost(&mut self, reported: u64) {
        self.owed = self.owed.split_off(&self.kept_from.min(reported));
    }

    /// What is lost of its recorded input if it gives nothing more for the windows up to `last`. It is told only once.
    pub fn loss(&mut self, last: u64) -> Option<String> {
        let window = self.owed.first().copied().unwrap_or(self.next);
        self.recording.take_if(|recording| window <= last && recording.ends_in.is_none_or(|end| window <= end))?;
        Some(format!("the recorded input of {} is missing from window {window}", self.candidate.name))
    }

    /// Does as [`Member::loss`] for a device that nothing will resume.
    pub fn write_off(&mut self, last: u64) -> Option<String> {
        let loss = self.loss(last);
        self.recording = None;
        loss
    }

    /// The windows to ask it for now. Those that go unanswered are asked for again after `patience`.
    pub fn ask(&mut self, now: Instant, patience: Duration) -> Vec<u64> {
        if self.state != State::Present || now >= self.ask_again_at {
            self.asked.clear();
        }
        let end = self.last.map_or(self.direct_before, |last| last + 1);
        if self.state != State::Present || end <= self.kept_from {
            return Vec::new();
        }
        self.asked.retain(|window| self.owed.contains(window));
        if self.asked.is_empty() {
            self.ask_again_at = now + patience;
        }
        let direct = self.owed.range(self.kept_from..end).copied();
        // The newest hold results up, so they come first.
        let windows = direct.clone().rev().take(ASKED_AT_ONCE).chain(direct.take(ASKED_AT_ONCE));
        windows.filter(|window| self.asked.len() < 4 * ASKED_AT_ONCE && self.asked.insert(*window)).collect()
    }

    pub fn next_wake(&self) -> Option<Instant> {
        (!self.asked.is_empty()).then_some(self.ask_again_at)
    }
}
