//! The virtual clock: it jumps from each event to the next.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::host::Time;

pub struct Agenda<E> {
    /// The product's state machines take `Instant`s, which need some origin. Only differences count.
    origin: Instant,
    elapsed: Duration,
    /// Events at one time happen in the order that they were planned.
    events: BTreeMap<(Duration, u64), E>,
    planned: u64,
}

impl<E> Agenda<E> {
    pub fn new() -> Self {
        Self { origin: Instant::now(), elapsed: Duration::ZERO, events: BTreeMap::new(), planned: 0 }
    }

    pub fn now(&self) -> Time {
        self.elapsed.as_secs_f64()
    }

    pub fn instant(&self) -> Instant {
        self.origin + self.elapsed
    }

    pub fn instant_at(&self, time: Time) -> Instant {
        self.origin + Duration::from_secs_f64(time)
    }

    pub fn plan(&mut self, time: Time, event: E) {
        self.plan_instant(self.instant_at(time), event);
    }

    pub fn plan_instant(&mut self, at: Instant, event: E) {
        self.planned += 1;
        self.events.insert((at.saturating_duration_since(self.origin).max(self.elapsed), self.planned), event);
    }

    pub fn advance(&mut self) -> Option<E> {
        let ((elapsed, _), event) = self.events.pop_first()?;
        self.elapsed = elapsed;
        Some(event)
    }
}

/// A timer that is planned again only when it must ring sooner.
#[derive(Default)]
pub struct Alarm(Option<Instant>);

impl Alarm {
    pub fn set<E>(&mut self, agenda: &mut Agenda<E>, at: Option<Instant>, event: E) {
        if let Some(at) = at
            && self.0.is_none_or(|planned| at < planned || planned <= agenda.instant())
        {
            self.0 = Some(at);
            agenda.plan_instant(at, event);
        }
    }
}
