//! Settles requests: acknowledged, refused or lost.

use std::time::Instant;

use super::backlog::Handle;
use super::estimate::Sample;
use super::instance::Flight;
use super::{Ack, RequestId, Router, Seconds, Setback};
use crate::tuple::Series;

/// No timer is finer than this.
const SHORTEST_WAIT: Seconds = 0.002;

impl<T: Series> Router<T> {
    /// Takes the response to a request. Late and unknown ACKs are ignored.
    pub fn ack(&mut self, now: Instant, request: RequestId, ack: Ack) {
        let Some((place, flight)) = self.land(now, request) else {
            return;
        };
        let mut setbacks = ack.setbacks;
        setbacks.retain(|(index, _)| (*index as usize) < flight.count);
        setbacks.sort_by_key(|(index, _)| *index);
        setbacks.dedup_by_key(|(index, _)| *index);
        let untried = setbacks.iter().filter(|s| s.1 == Setback::NotTried).count();
        let completed = flight.count - setbacks.len();

        let now = self.edge.now;
        let instance = &mut self.edge.instances[place];
        if completed > 0 {
            instance.health.completed();
        } else if untried == flight.count {
            instance.health.refused(now);
        }
        // The time that a failure took says nothing of the time that success takes.
        if completed > 0 && untried == setbacks.len() {
            let round_trip = now - flight.sent;
            let sample = Sample {
                sent: flight.sent,
                acked: now,
                queued: ack.queued.as_secs_f64().min(round_trip),
                busy: ack.busy.as_secs_f64(),
                tuples: completed,
                bytes: flight.bytes,
                ordinal: flight.ordinal,
            };
            let each = sample.busy / completed as f64;
            self.longest = Some(self.longest.map_or(each, |longest| longest.max(each)));
            instance.learn(&sample, &mut self.edge.scatter);
            self.strategy.acked(&mut self.edge, place, &sample);
        }
        let instance = &mut self.edge.instances[place];
        instance.vacate(now);
        instance.replan(self.strategy.depth());

        let mut setbacks = setbacks.into_iter().map(|(index, setback)| (index as usize, setback)).peekable();
        let mut start = 0;
        for handle in flight.tuples {
            let mut settled = 0;
            while let Some((index, setback)) = setbacks.next_if(|(index, _)| *index < start + handle.count) {
                let at = index - start;
                self.complete(place, handle.slice(settled..at));
                self.set_back(place, handle.slice(at..at + 1), setback, flight.overruns);
                settled = at + 1;
            }
            self.complete(place, handle.slice(settled..handle.count));
            start += handle.count;
        }
    }

    /// A request was not delivered, or its receiver was not ready. Its tuples wait again, with
    /// no blame, and that downstream is left alone for a moment.
    pub fn refused(&mut self, now: Instant, request: RequestId) {
        if let Some((place, flight)) = self.land(now, request) {
            let instance = &mut self.edge.instances[place];
            instance.health.refused(self.edge.now);
            instance.replan(self.strategy.depth());
            for handle in flight.tuples {
                self.take_back(handle, false);
            }
        }
    }

    /// Gives up all of an instance's requests, which returns its credit.
    pub(super) fn write_off(&mut self, place: usize) {
        let instance = &mut self.edge.instances[place];
        let flights = std::mem::take(&mut instance.flights);
        instance.replan(self.strategy.depth());
        for flight in flights {
            self.requests.remove(&flight.id);
            for handle in flight.tuples {
                self.take_back(handle, true);
            }
        }
    }

    /// A request sent before anything was learned has no time limit for its receiver to enforce.
    /// If it outlasts the limit learned since, a copy goes elsewhere; its slot stays taken.
    pub(super) fn time_out_unlimited(&mut self) {
        let Some(limit) = self.learned_limit(0).filter(|_| self.edge.pure) else {
            return;
        };
        for place in 0..self.edge.instances.len() {
            let flights = self.edge.instances[place].flights.iter_mut();
            let hung = flights.filter(|f| !f.has_time_limit && self.edge.now - f.sent > limit);
            let handles: Vec<_> = hung.flat_map(|f| std::mem::take(&mut f.tuples)).collect();
            if handles.is_empty() {
                continue;
            }
            let instance = &mut self.edge.instances[place];
            instance.replan(self.strategy.depth());
            // What queues behind hung slots would never start, and so never time out.
            let behind = instance.flights.iter_mut().filter(|_| instance.is_stuck);
            let behind: Vec<_> = behind.flat_map(|f| std::mem::take(&mut f.tuples)).collect();
            behind.into_iter().for_each(|handle| self.take_back(handle, true));
            let tuples =
                handles.into_iter().flat_map(|handle| (0..handle.count).map(move |at| handle.slice(at..at + 1)));
            tuples.for_each(|tuple| self.set_back(place, tuple, Setback::TimedOut, 0));
        }
    }

    fn land(&mut self, now: Instant, request: RequestId) -> Option<(usize, Flight)> {
        self.advance(now);
        let place = *self.places.get(&self.requests.remove(&request)?)?;
        let flights = &mut self.edge.instances[place].flights;
        let index = flights.iter().position(|flight| flight.id == request)?;
        Some((place, flights.remove(index)))
    }

    fn complete(&mut self, place: usize, handle: Handle) {
        for held in self.backlog.pieces(handle).into_iter().filter_map(|piece| self.backlog.remove(piece)) {
            self.edge.instances[place].done += held.count() as u64;
            held.history.iter().for_each(|history| self.waits.conclude(self.edge.now, history, true));
            for (device, _) in held.history.iter().flat_map(|history| &history.devices) {
                if let Some(&other) = self.places.get(device).filter(|&&other| other != place) {
                    self.edge.instances[other].health.strike(self.edge.now);
                }
            }
        }
    }

    /// `handle` names one tuple.
    fn set_back(&mut self, place: usize, handle: Handle, setback: Setback, overruns: i32) {
        let instance = &mut self.edge.instances[place];
        let cause = match (setback, self.config.unit_timeout) {
            (Setback::NotTried, _) => return self.take_back(handle, false),
            (Setback::Failed(cause), _) => Some(cause),
            (Setback::TimedOut, Some(limit)) => {
                Some(format!("the unit took longer than {limit:?}; raise --unit-timeout to allow more"))
            }
            (Setback::TimedOut, None) => None,
        };
        let Some(held) = self.backlog.pieces(handle).pop().and_then(|piece| self.backlog.get_mut(piece)) else {
            // Another instance has completed it.
            return instance.health.strike(self.edge.now);
        };
        // Live input waits for nobody.
        let (may_wait, key) = (cause.is_some() && !held.ticket.live && held.carriers == 1, held.ticket.key);
        let history = held.history.get_or_insert_default();
        match cause {
            Some(cause) => history.failed(instance, cause),
            None => history.timed_out(instance, overruns),
        }
        if held.carriers == 1 && history.is_hopeless(&self.edge.instances) {
            self.waits.conclude(self.edge.now, history, false);
            let cause = std::mem::take(&mut history.cause);
            let released = self.backlog.remove(handle);
            let held = released.filter(|held| !self.backlog.is_released(held));
            self.failed.extend(held.map(|held| (held.series, cause)));
        } else if may_wait
            && let wait = self.waits.next(self.edge.now, history, &self.edge.instances)
            && wait >= SHORTEST_WAIT
        {
            self.resting.insert((((self.edge.now + wait) * 1e6) as u64, key), handle);
        } else {
            self.take_back(handle, true);
        }
    }

    /// One request no longer carries these tuples. Those that none does wait again.
    pub(super) fn take_back(&mut self, handle: Handle, is_retry: bool) {
        for piece in self.backlog.pieces(handle) {
            let Some(held) = self.backlog.get_mut(piece) else { continue };
            held.carriers -= 1;
            held.retry |= is_retry;
            if held.carriers == 0 {
                self.backlog.requeue(piece);
            }
        }
    }
}
