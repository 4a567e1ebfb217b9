//! Probes and hedges, paid for out of a share of the work done.

use super::placement::delay;
use crate::routing::estimate::{Sample, blend};
use crate::routing::instance::{Flight, Instance};
use crate::routing::policy::{Duplicate, Edge};
use crate::routing::{NEVER, Seconds};

/// The share of all service time that copies may take.
const BUDGET: f64 = 0.04;
/// The budget saves up at most this many tuples' service time, and starts with as much.
const SAVINGS: f64 = 12.0;
/// An instance is not probed until it has been idle this long.
const STALE: Seconds = 1.0;
/// Where a probe must be a real tuple, which results wait for, it is this many times rarer.
const REAL_PROBE_RARITY: f64 = 10.0;
/// Timers and schedulers make anything this late now and then.
const JITTER: Seconds = 0.01;

#[derive(Default)]
pub(super) struct Copies {
    /// Service time spent and not yet earned back.
    debt: Seconds,
    /// The mean service time of a request, over all instances.
    usual: Seconds,
    /// A tuple has just been placed, so a probe has something fresh to copy.
    may_probe: bool,
}

impl Copies {
    pub fn acked(&mut self, _edge: &Edge, _place: usize, sample: &Sample) {
        let gain = if self.usual == 0.0 { 1.0 } else { 0.05 };
        blend(&mut self.usual, sample.busy, gain);
        self.debt = (self.debt - BUDGET * sample.busy).max(0.0);
    }

    pub fn charge(&mut self, to: &Instance, tuples: usize) {
        self.debt += to.estimate.service.mean * tuples as f64;
    }

    /// An instance that should get the next tuple itself, as it cannot be sent a copy.
    pub fn real_probe(&mut self, edge: &Edge) -> Option<usize> {
        self.may_probe = true;
        if edge.pure {
            return None;
        }
        let place = self.stalest(edge, REAL_PROBE_RARITY * STALE)?;
        self.charge(&edge.instances[place], REAL_PROBE_RARITY as usize);
        Some(place)
    }

    pub fn next(&mut self, edge: &Edge) -> Duplicate {
        match self.hedge(edge) {
            Duplicate::NotBefore(time) => self.probe(edge).unwrap_or(Duplicate::NotBefore(time)),
            hedge => hedge,
        }
    }

    fn probe(&mut self, edge: &Edge) -> Option<Duplicate> {
        if !std::mem::take(&mut self.may_probe) || edge.waiting > 0 {
            return None;
        }
        let to = self.stalest(edge, STALE)?;
        edge.instances.iter().enumerate().find_map(|(from, i)| {
            let fresh = |flight: &Flight| flight.sent == edge.now && !flight.doubled;
            let flight = i.flights.iter().rposition(fresh)?;
            Some(Duplicate::Probe { from, flight, to })
        })
    }

    /// The idle instance that is most worth measuring, if the budget allows.
    fn stalest(&self, edge: &Edge, stale: Seconds) -> Option<usize> {
        let mut best = None;
        let mut most = 0.0;
        for (place, instance) in edge.instances.iter().enumerate() {
            if !instance.flights.is_empty() || !instance.has_credit(edge.now) {
                continue;
            }
            let estimate = &instance.estimate;
            if !estimate.is_known() {
                return Some(place);
            }
            let idle = edge.now - instance.last_ack;
            let worth = idle / (estimate.service.best + estimate.link.best).powi(2);
            if idle > stale && worth > most {
                (best, most) = (Some(place), worth);
            }
        }
        best.filter(|_| self.debt < 0.25 * SAVINGS * self.usual)
    }

    fn hedge(&self, edge: &Edge) -> Duplicate {
        let now = edge.now;
        if self.usual == 0.0 || self.debt > SAVINGS * self.usual {
            return Duplicate::NotBefore(NEVER);
        }
        let mut wake = NEVER;
        let mut oldest: Option<(Seconds, usize, usize)> = None;
        for (from, instance) in edge.instances.iter().enumerate() {
            let Some(index) = instance.flights.iter().position(|f| !f.doubled) else {
                continue;
            };
            let (first, flight) = (&instance.flights[0], &instance.flights[index]);
            let blocker = if instance.slots() == 1 { first } else { flight };
            let work = (instance.estimate.service.mean * blocker.count as f64).max(self.usual);
            let grace = 3.5 * edge.scatter.get() * work + 3.0 * instance.crowd(now) + JITTER;
            let late_at = blocker.due.max(blocker.sent + work) + grace;
            if late_at > now {
                wake = wake.min(late_at);
            } else if oldest.is_none_or(|(sent, ..)| flight.sent < sent) {
                oldest = Some((flight.sent, from, index));
            }
        }
        let Some((sent, from, flight)) = oldest else {
            return Duplicate::NotBefore(wake);
        };
        let rescuers = (edge.instances.iter().enumerate())
            .filter(|&(to, i)| to != from && i.estimate.is_known() && i.has_credit(now))
            .map(|(to, instance)| (delay(instance, edge), to));
        match rescuers.min_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((delay, to)) if delay <= 2.0 * (now - sent) => Duplicate::Hedge { from, flight, to },
            Some((delay, _)) => Duplicate::NotBefore(wake.min(sent + delay / 2.0 + JITTER)),
            None => Duplicate::NotBefore(wake),
        }
    }
}
