//! Turns waiting tuples into requests.

use std::time::Instant;

use super::backlog::{Handle, Handles, Held};
use super::instance::{Flight, Instance};
use super::policy::{Choice, Duplicate};
use super::{Action, NEVER, RequestId, Router, Seconds, duration};
use crate::tuple::{Series, fitting};

/// A request changes streams only within its first tuples. A unit that is bound to finish one makes all the results
/// before one stream's oldest tuple, however full its device is.
const MOST_MIXED: usize = 8;
/// A learned time limit is this many times the longest recent service time...
const LIMIT_FACTOR: f64 = 20.0;
/// ...but no less than this.
const SHORTEST_LIMIT: Seconds = 2.0;
/// A tuple that timed out may just be costly, so each time it gets this much longer.
const LIMIT_GROWTH: f64 = 8.0;

impl<T: Series> Router<T> {
    /// The next thing to do. Call it until it gives `None`, after any input.
    pub fn poll(&mut self, now: Instant) -> Option<Action<T>> {
        if let Some((tuple, cause)) = self.failed.pop_front() {
            return Some(Action::Failed(tuple, cause));
        }
        let seconds = self.seconds(now);
        while let Some(rested) = self.resting.first_entry().filter(|it| it.key().0 as f64 <= seconds * 1e6) {
            let tuple = rested.remove();
            self.advance(now);
            self.take_back(tuple, true);
        }
        self.backlog.tidy();
        let expiry = self.backlog.front().and_then(|held| held.ticket.drop_after);
        if expiry.is_some_and(|expiry| expiry <= now) {
            return self.backlog.take().map(|held| Action::Dropped(held.series));
        }
        self.edge.now = seconds;
        if self.saturated && self.edge.now < self.wake {
            return None;
        }
        (self.wake, self.saturated) = (NEVER, false);
        self.edge.waiting = self.backlog.waiting();
        if let Some(held) = self.backlog.front() {
            (self.edge.live, self.edge.bytes) = (held.ticket.live, held.bytes() / held.count());
        }
        self.send_copy().or_else(|| self.send_waiting())
    }

    /// The learned limit for a tuple that has timed out so often. A unit with side effects is never stopped on a guess.
    pub(super) fn learned_limit(&self, timeouts: i32) -> Option<Seconds> {
        // The first tuple of a batch takes as long as all of them.
        let longest = self.longest.filter(|_| self.config.pure)? * self.config.batch.max(1) as f64;
        Some((LIMIT_FACTOR * longest).max(SHORTEST_LIMIT) * LIMIT_GROWTH.powi(timeouts))
    }

    fn send_waiting(&mut self) -> Option<Action<T>> {
        let now = self.edge.now;
        let history = self.backlog.front()?.history.as_deref();
        let instances = &self.edge.instances;
        let mut has_credit = false;
        let mut trial = None;
        for (place, instance) in instances.iter().enumerate() {
            has_credit |= instance.has_credit(now);
            match self.turn_of(instance) {
                turn if turn > now => self.wake = self.wake.min(turn),
                _ if instance.health.is_set_aside() => trial = Some(place),
                _ => {}
            }
        }
        // A tuple in trouble is a poor test, unless there is nowhere else for it.
        let fair = history.is_none() || !instances.iter().any(Instance::is_usable);
        if let Some(place) = trial.filter(|_| fair) {
            self.edge.instances[place].health.put_off_trial(now);
            let tuples = self.backlog.pop(1).into_iter().collect();
            return Some(self.send(place, tuples, false));
        }
        if !has_credit {
            self.saturated = true;
            return None;
        }
        let choice = match history {
            Some(history) => {
                let finish = |&place: &usize| instances[place].finish(now, self.edge.bytes);
                let candidates = history.candidates(instances);
                let free = candidates.filter(|&place| instances[place].has_credit(now));
                Choice::from(free.min_by(|a, b| finish(a).total_cmp(&finish(b))))
            }
            None => self.strategy.pick(&mut self.edge),
        };
        // To a policy, an instance with a paused request seems busy, but it waits for these very tuples.
        let is_waiting = |instance: &Instance| instance.paused > Some(0) && instance.has_credit(now);
        let choice = match choice {
            Choice::Wait { .. } if let Some(to) = self.edge.instances.iter().position(is_waiting) => {
                Choice::Send { to, skip: 0 }
            }
            choice => choice,
        };
        match choice {
            Choice::Send { to, skip } => {
                let tuples = self.take_batch(to, skip);
                Some(self.send(to, tuples, false))
            }
            Choice::Wait { until } => {
                self.wake = self.wake.min(until);
                None
            }
        }
    }

    /// When an instance that is backing off or set aside may next be sent something.
    fn turn_of(&self, instance: &Instance) -> Seconds {
        let health = &instance.health;
        match health.is_set_aside() {
            _ if !instance.is_reachable() => NEVER,
            true if !instance.flights.is_empty() => NEVER,
            true => health.next_trial.max(health.paused_until),
            false => health.paused_until,
        }
    }

    /// Takes what fits one request, after passing over up to `skip` tuples. A tuple that has gone
    /// wrong before travels alone, so that it takes no others with it.
    fn take_batch(&mut self, to: usize, skip: usize) -> Handles {
        let mut passed = Vec::new();
        while passed.len() < skip
            && let Some(oldest) = self.backlog.pop(1)
        {
            if self.next_untroubled().is_none() {
                self.backlog.requeue(oldest);
                break;
            }
            passed.push(oldest);
        }
        let (mut tuples, mut bytes) = self.edge.instances[to].batch_limit(self.edge.live);
        tuples = tuples.max(self.config.batch);
        let mut batch = Handles::new();
        let most = tuples;
        while let Some(held) = self.next_untroubled()
            && batch.last().is_none_or(|last| last.stream() == held.ticket.key.stream || most - tuples < MOST_MIXED)
            && let count @ 1.. = fitting(&held.series, tuples, bytes)
            && let Some(piece) = self.backlog.pop(count)
        {
            (tuples, bytes) = (tuples - piece.count, bytes - self.backlog.get(piece).map_or(0, Held::bytes));
            batch.push(piece);
        }
        if batch.is_empty() {
            batch.extend(self.backlog.pop(1));
        }
        passed.into_iter().for_each(|piece| self.backlog.requeue(piece));
        batch
    }

    /// The oldest waiting series, if it may share a request.
    fn next_untroubled(&self) -> Option<&Held<T>> {
        self.backlog.front().filter(|held| self.is_untroubled(held))
    }

    fn is_untroubled(&self, held: &Held<T>) -> bool {
        held.history.is_none() && self.backlog.may_go(held)
    }

    fn send_copy(&mut self) -> Option<Action<T>> {
        if !self.edge.pure {
            return None;
        }
        loop {
            let (from, flight, to, is_hedge) = match self.strategy.duplicate(&mut self.edge) {
                Duplicate::Hedge { from, flight, to } => (from, flight, to, true),
                Duplicate::Probe { from, flight, to } => (from, flight, to, false),
                Duplicate::NotBefore(time) => {
                    self.wake = self.wake.min(time);
                    return None;
                }
            };
            let original = &self.edge.instances[from].flights[flight].tuples;
            let mut pieces: Handles = original.iter().flat_map(|handle| self.backlog.pieces(*handle)).collect();
            let is_wanted = |held: &Held<T>| held.carriers < u8::MAX && self.is_untroubled(held);
            pieces.retain(|piece| self.backlog.get(*piece).is_some_and(is_wanted));
            self.edge.instances[from].flights[flight].doubled |= is_hedge || pieces.is_empty();
            let Some(first) = pieces.first() else { continue };
            if !is_hedge {
                pieces = self.backlog.pieces(first.slice(0..1));
            }
            self.strategy.duplicated(&self.edge, to, count(&pieces));
            return Some(self.send(to, pieces, true));
        }
    }

    fn send(&mut self, to: usize, pieces: Handles, is_copy: bool) -> Action<T> {
        let (mut tuples, count) = (Vec::with_capacity(pieces.len()), count(&pieces));
        let (mut bytes, mut retries, mut timeouts) = (0, 0, 0);
        for &piece in &pieces {
            if let Some(held) = self.backlog.get_mut(piece) {
                held.carriers += 1;
                bytes += held.bytes();
                if !is_copy && std::mem::take(&mut held.retry) {
                    retries += piece.count as u32;
                }
                timeouts = timeouts.max(held.history.as_ref().map_or(0, |h| h.timeouts));
                tuples.push(held.series.clone());
            }
        }
        let learned = self.learned_limit(timeouts).map(duration);
        let time_limit = self.config.unit_timeout.or(learned);
        let request = RequestId(self.next_request);
        self.next_request += 1;

        let instance = &mut self.edge.instances[to];
        match is_copy {
            true => instance.copies += count as u64,
            false => instance.recent += count as f64,
        }
        instance.last_sent = self.edge.now;
        instance.requests += 1;
        instance.flights.push(Flight {
            id: request,
            ordinal: instance.requests,
            sent: self.edge.now,
            not_before: 0.0,
            bytes,
            count,
            tuples: pieces,
            has_time_limit: time_limit.is_some(),
            overruns: timeouts,
            doubled: is_copy,
            due: NEVER,
        });
        instance.replan(self.strategy.depth());
        self.requests.insert(request, instance.id);
        Action::Send { request, to: instance.id, tuples, time_limit, retries }
    }
}

fn count(handles: &[Handle]) -> usize {
    handles.iter().map(|handle| handle.count).sum()
}
