//! Turns waiting tuples into requests.

use std::time::Instant;

use smallvec::SmallVec;

use super::backlog::Handle;
use super::instance::{Flight, Instance};
use super::policy::{Choice, Duplicate};
use super::{Action, NEVER, RequestId, Router, Seconds, duration};

/// A learned time limit is this many times the longest recent service time...
const LIMIT_FACTOR: f64 = 20.0;
/// ...but no less than this, which is longer where running a tuple twice may do harm.
const SHORTEST_LIMIT_PURE: Seconds = 2.0;
const SHORTEST_LIMIT_IMPURE: Seconds = 10.0;
/// A tuple that timed out may just be costly, so each time it gets this much longer.
const LIMIT_GROWTH: f64 = 8.0;

impl<T: Clone> Router<T> {
    /// The next thing to do. Call it until it gives `None`, after any input.
    pub fn poll(&mut self, now: Instant) -> Option<Action<T>> {
        if let Some((tuple, cause)) = self.failed.pop_front() {
            return Some(Action::Failed(tuple, cause));
        }
        self.backlog.skip_released();
        let expiry = self.backlog.front().and_then(|held| held.ticket.drop_after);
        if expiry.is_some_and(|expiry| expiry <= now) {
            return self.backlog.take().map(|held| Action::Dropped(held.tuple));
        }
        self.edge.now = self.seconds(now);
        if self.saturated && self.edge.now < self.wake {
            return None;
        }
        (self.wake, self.saturated) = (NEVER, false);
        self.edge.waiting = self.backlog.waiting();
        if let Some(held) = self.backlog.front() {
            (self.edge.live, self.edge.bytes) = (held.ticket.live, held.ticket.bytes);
        }
        self.send_copy().or_else(|| self.send_waiting())
    }

    /// The learned limit for a tuple that has timed out so often.
    pub(super) fn learned_limit(&self, timeouts: i32) -> Option<Seconds> {
        let shortest = match self.config.pure {
            true => SHORTEST_LIMIT_PURE,
            false => SHORTEST_LIMIT_IMPURE,
        };
        Some((LIMIT_FACTOR * self.longest?).max(shortest) * LIMIT_GROWTH.powi(timeouts))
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
            let tuples = self.backlog.pop().into_iter().collect();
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
    fn take_batch(&mut self, to: usize, skip: usize) -> SmallVec<[Handle; 1]> {
        let mut chosen = self.backlog.pop();
        let mut passed: SmallVec<[Handle; 8]> = SmallVec::new();
        while passed.len() < skip && self.next_untroubled().is_some() {
            passed.extend(std::mem::replace(&mut chosen, self.backlog.pop()));
        }
        let mut tuples: SmallVec<[Handle; 1]> = chosen.into_iter().collect();
        let first = chosen.and_then(|handle| self.backlog.get(handle));
        if let Some(mut bytes) = first.filter(|h| h.history.is_none()).map(|h| h.ticket.bytes) {
            let (most_tuples, most_bytes) = self.edge.instances[to].batch_limit();
            tuples.reserve(self.backlog.waiting().min(most_tuples - 1));
            while tuples.len() < most_tuples
                && let Some(size) = self.next_untroubled()
                && bytes + size <= most_bytes
            {
                bytes += size;
                tuples.extend(self.backlog.pop());
            }
        }
        for handle in passed.into_iter().rev() {
            self.backlog.requeue(handle);
        }
        tuples
    }

    /// The size of the oldest waiting tuple, if it may share a request.
    fn next_untroubled(&self) -> Option<usize> {
        let held = self.backlog.front()?;
        (held.history.is_none() && !self.backlog.is_released(held.ticket.key)).then_some(held.ticket.bytes)
    }

    fn send_copy(&mut self) -> Option<Action<T>> {
        if !self.config.pure {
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
            let most = match is_hedge {
                true => usize::MAX,
                false => 1,
            };
            let original = &mut self.edge.instances[from].flights[flight];
            original.doubled |= is_hedge;
            let wanted = |handle: &Handle| {
                self.backlog.get(*handle).is_some_and(|held| {
                    held.carriers < u8::MAX && held.history.is_none() && !self.backlog.is_released(held.ticket.key)
                })
            };
            let copied = original.tuples.iter().copied().filter(wanted).take(most);
            let tuples: SmallVec<_> = copied.collect();
            if !tuples.is_empty() {
                self.strategy.duplicated(&self.edge, to, tuples.len());
                return Some(self.send(to, tuples, true));
            }
            original.doubled = true;
        }
    }

    fn send(&mut self, to: usize, handles: SmallVec<[Handle; 1]>, is_copy: bool) -> Action<T> {
        let mut tuples = Vec::with_capacity(handles.len());
        let (mut bytes, mut retries, mut timeouts) = (0, 0, 0);
        for &handle in &handles {
            if let Some(held) = self.backlog.get_mut(handle) {
                held.carriers += 1;
                bytes += held.ticket.bytes;
                retries += u32::from(!is_copy && std::mem::take(&mut held.retry));
                timeouts = timeouts.max(held.history.as_ref().map_or(0, |h| h.timeouts));
                tuples.push(held.tuple.clone());
            }
        }
        let learned = self.learned_limit(timeouts).map(duration);
        let time_limit = self.config.unit_timeout.or(learned);
        let request = RequestId(self.next_request);
        self.next_request += 1;

        let instance = &mut self.edge.instances[to];
        match is_copy {
            true => instance.copies += tuples.len() as u64,
            false => instance.recent += tuples.len() as f64,
        }
        instance.last_sent = self.edge.now;
        instance.requests += 1;
        instance.flights.push(Flight {
            id: request,
            ordinal: instance.requests,
            sent: self.edge.now,
            not_before: 0.0,
            bytes,
            count: tuples.len(),
            tuples: handles,
            has_time_limit: time_limit.is_some(),
            doubled: is_copy,
            due: NEVER,
        });
        instance.replan(self.strategy.depth());
        self.requests.insert(request, instance.id);
        Action::Send { request, to: instance.id, tuples, time_limit, retries }
    }
}
