//! The master's part in the tree: it closes windows, takes each device's summary once, and asks
//! again for those that do not come.

mod member;
mod members;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use bytes::Bytes;

use self::member::{Member, State};
use super::{
    Aggregation, Gathering, MAX_BACKLOG, Output, Window,
    clock::Clock,
    layout::{Arranger, Layout},
    message::{Close, Message, Micros, Role, Start, Unit},
};
use crate::ids::{DeviceId, Incarnation};

/// The least wait before asking again, when no device is known to have failed.
const LEAST_PATIENCE: Duration = Duration::from_secs(2);
/// On slow links the wait is this many times the last window's latency.
const PATIENCE_IN_LATENCIES: u32 = 4;
/// Results wait this long for a device that has gone silent: longer than Wi-Fi takes to roam.
const SILENCE_BORNE: Duration = Duration::from_secs(3);
/// And this long for one that answers heartbeats but sends no summary.
const LONGEST_WAIT: Duration = Duration::from_secs(20);
/// A run that is stopped waits this long for inputs to close, and then gives up if nothing comes for twice as long.
const CLOSING_WAIT: Duration = Duration::from_secs(2);
/// When this many windows wait for their result, later ones wait in their devices' trays.
const MAX_UNREPORTED: u64 = 8;
/// Nothing more is asked for while this many results wait for the graph.
const MAX_UNTAKEN: usize = 16;
/// A device's clock can be this far ahead only if the master's stood still, as a laptop's does while it sleeps.
const SLEPT: Duration = Duration::from_secs(2);

/// What has come for a window since its last result.
#[derive(Default)]
struct Tally {
    /// `None` if units came early, from a device that is leaving, or late.
    closing: Option<Closing>,
    covered: BTreeSet<String>,
    summaries: Vec<Bytes>,
    bytes: u64,
    last_unit_at: Option<Instant>,
}

struct Closing {
    at: Instant,
    overdue_at: Instant,
    layout: Layout,
}

/// The end of a run that has been told to stop.
struct Stopping {
    /// Its last window, once the inputs have closed.
    last: Option<u64>,
    waits_until: Instant,
}

pub(super) struct Root {
    me: DeviceId,
    window: Duration,
    clock: Clock,
    /// The last window that was asked for, or `u64::MAX`.
    limit: u64,
    arranger: Arranger,
    /// The latest.
    layout: Layout,
    /// The master first.
    members: Vec<Member>,
    has_had_input: bool,
    /// The first window that has not been closed, and the first that has had no result.
    closed: u64,
    reported: u64,
    tallies: BTreeMap<u64, Tally>,
    patience: Duration,
    untaken: usize,
    losses: Vec<String>,
    /// The warnings that have been given, so that each comes once.
    warned: BTreeSet<(Incarnation, bool)>,
    stopping: Option<Stopping>,
    is_finished: bool,
}

impl Root {
    pub fn new(now: Instant, me: DeviceId, how: Aggregation) -> Self {
        Self {
            me,
            window: how.window,
            clock: Clock::new(now, Duration::ZERO, how.window),
            limit: how.windows.map_or(u64::MAX, |count| count.get() - 1),
            arranger: Arranger::new(how.planner, how.shape),
            layout: Layout::default(),
            members: Vec::new(),
            has_had_input: false,
            closed: 0,
            reported: 0,
            tallies: BTreeMap::new(),
            patience: LEAST_PATIENCE,
            untaken: 0,
            losses: Vec::new(),
            warned: BTreeSet::new(),
            stopping: None,
            is_finished: false,
        }
    }

    /// Takes what a device's clock shows and what it has measured, and gives the time and where its part begins.
    pub fn tell_time(
        &mut self,
        now: Instant,
        part: Incarnation,
        shown: Option<Duration>,
        round_trips: Vec<(DeviceId, Micros)>,
    ) -> Option<(Duration, Start)> {
        let member = self.members.iter_mut().find(|member| member.part == part)?;
        member.candidate.round_trips = round_trips;
        let time = self.clock.time_at(now);
        if let Some(shown) = shown.filter(|shown| *shown > time + SLEPT) {
            self.clock = Clock::new(now, shown.min(time + self.window * MAX_BACKLOG as u32), self.window);
        }
        Some((self.clock.time_at(now), member.start))
    }

    /// Takes each unit that covers only devices that owe this window.
    pub fn receive(&mut self, now: Instant, window: u64, units: Vec<Unit>, mut bytes: usize) {
        for unit in units {
            self.arranger.observe(&unit);
            let Unit { covers, summary } = unit;
            let owing = |part| self.members.iter().position(|member| member.part == part && member.owes(window));
            let indices: BTreeSet<_> = covers.iter().filter_map(|cover| owing(cover.part)).collect();
            if indices.len() != covers.len() || covers.is_empty() {
                // It overlaps one that was asked for directly, so its other devices must be asked too.
                let closing = self.tallies.get_mut(&window).and_then(|tally| tally.closing.as_mut());
                closing.into_iter().filter(|_| !indices.is_empty()).for_each(|closing| closing.overdue_at = now);
                continue;
            }
            let mut covered = Vec::new();
            for member in self.members.iter_mut() {
                let cover = covers.iter().find(|cover| cover.part == member.part);
                if cover.is_some_and(|cover| member.pay(window, *cover, now + self.patience)) {
                    covered.push(member.candidate.name.clone());
                }
            }
            if !covered.is_empty() {
                let tally = self.tallies.entry(window).or_default();
                tally.covered.extend(covered);
                tally.summaries.push(summary);
                (tally.bytes, tally.last_unit_at) = (tally.bytes + std::mem::take(&mut bytes) as u64, Some(now));
            }
            if let Some(stopping) = self.stopping.as_mut().filter(|stopping| stopping.last.is_some()) {
                stopping.waits_until = now + 2 * CLOSING_WAIT;
            }
        }
    }

    /// The graph has taken a result.
    pub fn taken(&mut self) {
        self.untaken = self.untaken.saturating_sub(1);
    }

    /// Makes the open window the last.
    pub fn stop(&mut self, now: Instant) {
        self.stopping.get_or_insert(Stopping { last: None, waits_until: now + CLOSING_WAIT });
    }

    pub fn advance(&mut self, now: Instant, out: &mut Vec<Output>) {
        if self.is_finished {
            return;
        }
        if let Some(stopping @ Stopping { last: None, .. }) = &mut self.stopping {
            let is_open = |member: &Member| member.state == State::Present && !member.flowing.is_empty();
            if now >= stopping.waits_until || !self.members.iter().any(is_open) {
                let last = Some(self.clock.window_at(now).max(self.closed));
                *stopping = Stopping { last, waits_until: now + 2 * CLOSING_WAIT };
            }
        }
        while self.report(now, out) {}
        while self.may_close() && (self.is_stopping() || self.clock.window_at(now) > self.closed) {
            if let Err(error) = self.close(now, out) {
                self.is_finished = true;
                return out.push(Output::End(Err(error)));
            }
            // With nobody to wait for, nothing else would bring its result.
            while self.report(now, out) {}
        }
        self.ask(now, out);
        self.note_losses(out);
        self.finish(now, out);
        self.release(out);
    }

    pub fn next_wake(&self, now: Instant) -> Option<Instant> {
        let closings = self.tallies.range(self.reported..self.closed).filter_map(|(_, tally)| tally.closing.as_ref());
        let silences = self.members.iter().filter_map(|member| match member.state {
            State::Silent(since) => Some(since + SILENCE_BORNE),
            _ => member.next_wake(),
        });
        let close = now + self.clock.end_of(self.closed).saturating_sub(self.clock.time_at(now));
        let waits = closings.flat_map(|closing| [closing.overdue_at, closing.at + LONGEST_WAIT]).chain(silences);
        let waits = waits.chain([close]).chain(self.stopping.as_ref().map(|stopping| stopping.waits_until));
        waits.filter(|at| *at > now && !self.is_finished).min()
    }

    fn is_stopping(&self) -> bool {
        self.stopping.as_ref().is_some_and(|stopping| stopping.last.is_some())
    }

    /// The last window that will have a result, as far as is known.
    fn last(&self) -> u64 {
        let last_of = |member: &Member| match member.is_gone() {
            true => Some(member.spent_in.or(member.latest_given).unwrap_or(0)),
            false => member.spent_in,
        };
        let spent_in = self.members.iter().try_fold(0, |last, member| Some(last_of(member)?.max(last)));
        let stopped_in = self.stopping.as_ref().and_then(|stopping| stopping.last);
        spent_in.filter(|_| self.has_had_input).into_iter().chain(stopped_in).fold(self.limit, u64::min)
    }

    fn may_close(&self) -> bool {
        self.members.first().is_some_and(|first| first.candidate.id == self.me)
            && self.closed <= self.last()
            && self.closed < self.reported + MAX_UNREPORTED
    }

    fn close(&mut self, now: Instant, out: &mut Vec<Output>) -> Result<(), String> {
        let relays = self.members.iter().filter(|member| member.state == State::Present && !member.is_leaving);
        self.layout = self.arranger.arrange(&relays.map(|member| &member.candidate).collect::<Vec<_>>())?;
        let window = self.closed;
        self.closed += 1;
        for member in &mut self.members {
            member.charge(window);
            member.expire(self.closed);
            if member.state != State::Present {
                member.direct_before = member.direct_before.max(self.closed);
            } else if member.last.is_none() {
                let role = self.layout.roles.get(&member.candidate.id).copied();
                let role = role.or(Some(Role { parent: self.me, gather: None }));
                let close = Close { window, oldest: member.oldest_owed().min(self.reported), role };
                out.push(Output::Send(member.candidate.id, Message::Close(close)));
            }
        }
        let closing = Closing { at: now, overdue_at: now + self.patience, layout: self.layout.clone() };
        self.tallies.entry(window).or_default().closing = Some(closing);
        Ok(())
    }

    /// Asks directly for what the tree has not brought in time.
    fn ask(&mut self, now: Instant, out: &mut Vec<Output>) {
        let is_overdue = |tally: &Tally| tally.closing.as_ref().is_some_and(|closing| now >= closing.overdue_at);
        let overdue = self.tallies.range(self.reported..self.closed).rfind(|(_, tally)| is_overdue(tally));
        let direct_before = overdue.map_or(self.reported, |(window, _)| window + 1);
        for member in &mut self.members {
            member.direct_before = member.direct_before.max(direct_before);
            let oldest = member.oldest_owed().min(self.reported);
            if self.untaken < MAX_UNTAKEN {
                let closes =
                    member.ask(now, self.patience).into_iter().map(|window| Close { window, oldest, role: None });
                out.extend(closes.map(|close| Output::Send(member.candidate.id, Message::Close(close))));
            }
        }
    }

    /// Whether results should wait for a member.
    fn is_awaited(&self, now: Instant, member: &Member) -> bool {
        let is_given_up = self.is_stopping() && self.stopping.as_ref().is_some_and(|it| now >= it.waits_until);
        match member.state {
            State::Present => !is_given_up,
            State::Silent(since) => !is_given_up && now < since + SILENCE_BORNE,
            State::Gone(_) => false,
        }
    }

    /// Gives the next result, if one is due, with its summaries yet to be merged. First results come in order.
    fn report(&mut self, now: Instant, out: &mut Vec<Output>) -> bool {
        let is_due = |(&window, tally): (&u64, &Tally)| match &tally.closing {
            None => window < self.reported,
            Some(closing) => {
                let is_awaited = |member: &Member| member.owes(window) && self.is_awaited(now, member);
                window <= self.last() && (now >= closing.at + LONGEST_WAIT || !self.members.iter().any(is_awaited))
            }
        };
        if self.untaken >= MAX_UNTAKEN {
            if let Some(stopping) = self.stopping.as_mut().filter(|stopping| stopping.last.is_some()) {
                stopping.waits_until = now + 2 * CLOSING_WAIT;
            }
            return false;
        }
        if !self.tallies.first_key_value().is_some_and(is_due) {
            return false;
        }
        let Some((number, tally)) = self.tallies.pop_first() else { return false };
        let age = self.clock.time_at(now).saturating_sub(self.clock.end_of(number));
        let late = tally.closing.is_none();
        let (latency, layout) = match tally.closing {
            Some(Closing { at, layout, .. }) => {
                let latency = tally.last_unit_at.unwrap_or(at).saturating_duration_since(at);
                self.patience = LEAST_PATIENCE.max(latency.min(LEAST_PATIENCE) * PATIENCE_IN_LATENCIES);
                self.reported = number + 1;
                (latency, layout)
            }
            None => (age, self.layout.clone()),
        };
        let missing = self.members.iter().filter(|member| member.is_missing_from(number));
        let missing: BTreeSet<_> = missing.map(|member| member.candidate.name.clone()).collect();
        let gathering =
            Gathering { latency, predicted: layout.predicted, root_bytes: tally.bytes, tree: layout.places };
        let (devices, missing) = (Vec::from_iter(tally.covered), Vec::from_iter(missing));
        self.untaken += 1;
        out.push(Output::Result(
            Window { number, summary: tally.summaries, devices, missing, late, at: None, gathering },
            age,
        ));
        true
    }

    /// Tells of what devices could not keep.
    fn note_losses(&mut self, out: &mut Vec<Output>) {
        for member in &mut self.members {
            let Some(window) = member.first_lost() else { continue };
            self.losses.extend(member.loss(window));
            if !member.is_gone() && self.warned.insert((member.part, true)) {
                let name = &member.candidate.name;
                out.push(Output::Warn(format!(
                    "{name} is over {MAX_BACKLOG} windows behind, so its oldest are lost from window {window}; mend its \
                     link, or use longer windows"
                )));
            }
            member.forget_lost(self.reported);
        }
        self.members.retain(|member| !member.is_closed());
        self.warned.retain(|(part, _)| self.members.iter().any(|member| member.part == *part));
        out.extend(self.losses.drain(..).map(Output::Loss));
    }

    /// Ends the results once the last has been given, and nothing late is worth waiting for.
    fn finish(&mut self, now: Instant, out: &mut Vec<Output>) {
        let last = self.last();
        if self.reported <= last || self.tallies.range(..self.reported).next().is_some() {
            return;
        }
        let owing = self.members.iter().filter(|member| !member.is_gone() && member.oldest_owed() <= last);
        let mut is_waiting = false;
        for member in Vec::from_iter(owing) {
            let (name, is_awaited) = (&member.candidate.name, self.is_awaited(now, member));
            is_waiting |= is_awaited || self.stopping.is_none();
            if !is_awaited && self.stopping.is_none() && self.warned.insert((member.part, false)) {
                out.push(Output::Warn(format!(
                    "waiting for {name}, which is silent and has readings for the last windows: wake it or mend its \
                     link; it is given up after --patience"
                )));
            }
        }
        if is_waiting {
            return;
        }
        self.is_finished = true;
        let why = if self.is_stopping() { ", as the run was interrupted" } else { "" };
        let losses = self.members.iter_mut().filter_map(|member| member.loss(self.limit));
        out.extend(losses.map(|loss| Output::Loss(loss + why)));
        out.push(Output::End(Ok(())));
        // Inputs may go on for ever.
        out.extend(
            self.members
                .iter()
                .any(|it| !it.is_gone() && !it.flowing.is_empty() && last == self.limit)
                .then_some(Output::EndRun),
        );
    }
}
