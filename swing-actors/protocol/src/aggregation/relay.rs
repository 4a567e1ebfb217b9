//! One device's part in the tree. An untasked device sends its own unit, and then, whenever it is idle, all that has
//! arrived. A tasked one first waits for its subtree, and sends one merged unit: if it did not wait, units would come
//! over its link no faster than they leave, and it would seldom have two to merge. A send lasts until the parent's ACK.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::{Duration, Instant},
};

use bytes::Bytes;

use super::{
    MAX_BACKLOG,
    message::{Close, Cover, Message, Role, Unit},
    meter::Meter,
    tray::Sealed,
};
use crate::ids::{DeviceId, Incarnation};

/// A send that takes longer is given up, and the master asks for whatever it lacks.
const ACK_WITHIN: Duration = Duration::from_secs(3);
/// An untasked device times a trial merge once in this many windows.
const TRIAL_EVERY: u64 = 16;
/// The master asks directly for anything older than this many windows.
const MAX_TURNS: u64 = 64;
/// More than a swarm has devices.
const MAX_UNITS: usize = 1024;

pub(super) enum Action {
    Send(DeviceId, Message),
    /// Merge these summaries, and call [`Relay::merged`].
    Merge(Vec<Bytes>),
    /// Merge this summary with itself, and call [`Relay::measured_compute`].
    Trial(Bytes),
}

/// This device's part in one window.
struct Turn {
    role: Role,
    closed_at: Instant,
    /// Until then, it waits for the rest of its subtree.
    gathers_until: Option<Instant>,
    own_is_sent: bool,
}

enum Activity {
    Idle,
    Merging { window: u64, units: Vec<Unit> },
    Sending { to: DeviceId, since: Instant, window: u64, bytes: u64 },
}

pub(super) struct Relay {
    part: Incarnation,
    master: DeviceId,
    turns: BTreeMap<u64, Turn>,
    /// The first window that has not been closed, and the first that has not been sealed.
    closed: u64,
    sealed: u64,
    /// Its own units, until the master wants them no more.
    own: BTreeMap<u64, Unit>,
    wanted_directly: BTreeSet<u64>,
    inbox: BTreeMap<u64, Vec<Unit>>,
    reachable: Vec<DeviceId>,
    activity: Activity,
    serial: u32,
    meter: Meter,
    is_in_trial: bool,
    actions: VecDeque<Action>,
}

impl Relay {
    pub fn new(part: Incarnation, master: DeviceId) -> Self {
        Self {
            part,
            master,
            turns: BTreeMap::new(),
            closed: 0,
            sealed: 0,
            own: BTreeMap::new(),
            wanted_directly: BTreeSet::new(),
            inbox: BTreeMap::new(),
            reachable: Vec::new(),
            activity: Activity::Idle,
            serial: 0,
            meter: Meter::default(),
            is_in_trial: false,
            actions: VecDeque::new(),
        }
    }

    /// Units for a parent that is not among `devices` go straight to the master.
    pub fn set_reachable(&mut self, devices: Vec<DeviceId>) {
        self.reachable = devices;
    }

    pub fn close(&mut self, now: Instant, Close { window, oldest, role }: Close) {
        self.closed = self.closed.max(window.saturating_add(1));
        if let Some(role) = role {
            let gathers_until = role.gather.map(|gather| now + Duration::from_micros(gather.within.into()));
            self.turns.insert(window, Turn { role, closed_at: now, gathers_until, own_is_sent: false });
            let first = oldest.max(window.saturating_sub(MAX_TURNS));
            (self.turns, self.inbox) = (self.turns.split_off(&first), self.inbox.split_off(&first));
        } else {
            self.wanted_directly.insert(window);
        }
        self.forget_before(oldest.max(window.saturating_sub(2 * MAX_BACKLOG)));
    }

    pub fn forget_before(&mut self, window: u64) {
        self.sealed = self.sealed.max(window);
        self.own = self.own.split_off(&window);
        self.wanted_directly = self.wanted_directly.split_off(&window);
    }

    /// The closed window that waits for [`Relay::seal`].
    pub fn unsealed(&self) -> Option<u64> {
        (self.sealed < self.closed).then_some(self.sealed)
    }

    /// Takes this device's summary of a window.
    pub fn seal(&mut self, window: u64, Sealed { summary, supply }: Sealed<Bytes>) {
        self.sealed = self.sealed.max(window + 1);
        let is_due = |turn: &Turn| {
            self.meter.costs().compute.is_none() || turn.role.gather.is_none() && window.is_multiple_of(TRIAL_EVERY)
        };
        if self.turns.get(&window).is_some_and(is_due) && !std::mem::replace(&mut self.is_in_trial, true) {
            self.actions.push_back(Action::Trial(summary.clone()));
        }
        let own = Unit { covers: vec![Cover { part: self.part, supply, costs: self.meter.costs() }], summary };
        self.meter.sealed(window, own.size());
        self.own.insert(window, own);
    }

    /// Measures the link by units that have come from a child.
    pub fn note_arrival(&mut self, now: Instant, window: u64, units: &[Unit]) {
        if let Some(turn) = self.turns.get(&window) {
            self.meter.received(window, units.iter().map(Unit::size).sum(), now - turn.closed_at);
        }
    }

    /// Units may come before their window's close does, and then wait for it.
    pub fn receive(&mut self, window: u64, units: Vec<Unit>) {
        if self.inbox.len() < 2 * MAX_TURNS as usize || self.inbox.contains_key(&window) {
            let waiting = self.inbox.entry(window).or_default();
            waiting.extend(units.into_iter().take(MAX_UNITS.saturating_sub(waiting.len())));
        }
    }

    pub fn acked(&mut self, now: Instant, serial: u32) {
        if let Activity::Sending { since, window, bytes, .. } = self.activity
            && serial == self.serial
        {
            self.meter.sent(window, bytes, now - since);
            self.activity = Activity::Idle;
        }
    }

    pub fn measured_compute(&mut self, per_unit: Option<Duration>) {
        self.is_in_trial = false;
        per_unit.into_iter().for_each(|time| self.meter.merged(time));
    }

    /// If merging failed, the units go on as they are.
    pub fn merged(&mut self, now: Instant, summary: Option<Bytes>) {
        let Activity::Merging { window, mut units } = std::mem::replace(&mut self.activity, Activity::Idle) else {
            return;
        };
        if let Some(summary) = summary {
            units = vec![Unit { covers: units.into_iter().flat_map(|unit| unit.covers).collect(), summary }];
        }
        self.send(now, window, units);
    }

    pub fn poll(&mut self, now: Instant) -> Option<Action> {
        if self.actions.is_empty() {
            self.answer_master();
            self.turns.values_mut().for_each(|turn| _ = turn.gathers_until.take_if(|until| now >= *until));
            if let Activity::Sending { to, since, .. } = self.activity {
                if to != self.master && !self.reachable.contains(&to) {
                    self.activity = Activity::Idle;
                } else if now >= since + ACK_WITHIN {
                    // The planner must hear of a link this slow.
                    self.acked(now, self.serial);
                }
            }
            if let Activity::Idle = self.activity {
                self.take_work(now);
            }
        }
        self.actions.pop_front()
    }

    pub fn next_wake(&self) -> Option<Instant> {
        match self.activity {
            Activity::Sending { since, .. } => Some(since + ACK_WITHIN),
            Activity::Idle => self.turns.values().filter_map(|turn| turn.gathers_until).min(),
            Activity::Merging { .. } => None,
        }
    }

    fn answer_master(&mut self) {
        for window in self.wanted_directly.extract_if(..self.sealed, |_| true) {
            let Some(own) = self.own.get(&window) else { continue };
            let message = Message::Units { window, units: vec![own.clone()], serial: None };
            self.actions.push_back(Action::Send(self.master, message));
            self.turns.entry(window).and_modify(|turn| turn.own_is_sent = true);
        }
    }

    /// The oldest window goes first, and within it the device's own unit.
    fn take_work(&mut self, now: Instant) {
        for (&window, turn) in &mut self.turns {
            let own = self.own.get(&window).filter(|_| !turn.own_is_sent);
            if let Some(gather) = turn.role.gather.filter(|_| turn.gathers_until.is_some()) {
                let units = self.inbox.get(&window).into_iter().flatten().chain(own);
                if units.map(|unit| unit.covers.len()).sum::<usize>() < gather.devices as usize {
                    continue;
                }
                turn.gathers_until = None;
            }
            let (is_tasked, mut units) = (turn.role.gather.is_some(), Vec::from_iter(own.cloned()));
            turn.own_is_sent |= own.is_some();
            if is_tasked || units.is_empty() {
                units.extend(self.inbox.remove(&window).into_iter().flatten());
            }
            if is_tasked && units.len() > 1 {
                self.actions.push_back(Action::Merge(units.iter().map(|unit| unit.summary.clone()).collect()));
                self.activity = Activity::Merging { window, units };
                return;
            } else if !units.is_empty() {
                return self.send(now, window, units);
            }
        }
    }

    fn send(&mut self, now: Instant, window: u64, mut units: Vec<Unit>) {
        // A unit may have waited long, and the master wants the latest costs.
        let own = units.iter_mut().flat_map(|unit| &mut unit.covers).filter(|cover| cover.part == self.part);
        own.for_each(|cover| cover.costs = self.meter.costs());
        let parent = self.turns.get(&window).map(|turn| turn.role.parent);
        let to = parent.filter(|parent| self.reachable.contains(parent)).unwrap_or(self.master);
        self.serial = self.serial.wrapping_add(1);
        self.activity = Activity::Sending { to, since: now, window, bytes: units.iter().map(Unit::size).sum() };
        self.actions.push_back(Action::Send(to, Message::Units { window, units, serial: Some(self.serial) }));
    }
}
