//! The router's state, and the inputs that are not ACKs.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use rustc_hash::FxHashMap;

use super::backlog::{Backlog, Handle};
use super::estimate::{Scatter, blend};
use super::health::Waits;
use super::instance::{Flight, Instance};
use super::policy::{Edge, Notes, Strategy};
use super::{Downstream, DownstreamStats, NEVER, Policy, RequestId, RouterConfig, Seconds, Ticket, duration};
use crate::ids::{DeviceId, Key, StreamId};
use crate::tuple::Series;

/// Each report keeps this much of the longest service time, which so halves in about a minute.
const LONGEST_KEPT: f64 = 0.99;

/// The router of one edge at one upstream device.
///
/// It holds whatever is pushed, so its owner bounds it: the source's window does that.
pub struct Router<T> {
    pub(super) config: RouterConfig,
    origin: Instant,
    pub(super) strategy: Box<dyn Strategy>,
    pub(super) edge: Edge,
    pub(super) places: FxHashMap<DeviceId, usize>,
    pub(super) backlog: Backlog<T>,
    pub(super) requests: FxHashMap<RequestId, DeviceId>,
    pub(super) next_request: u64,
    pub(super) failed: VecDeque<(T, String)>,
    pub(super) waits: Waits,
    /// The failed tuples that wait for their next try, by its time in microseconds. Each counts as being carried.
    pub(super) resting: BTreeMap<(u64, Key), Handle>,
    /// The longest recent service time, once there is one.
    pub(super) longest: Option<Seconds>,
    pub(super) wake: Seconds,
    /// No instance had credit at the last poll, so more tuples change nothing.
    pub(super) saturated: bool,
    arrivals: u64,
    last_report: Seconds,
}

impl<T: Series> Router<T> {
    /// A router with no downstreams yet.
    pub fn new(config: RouterConfig, now: Instant) -> Self {
        Self {
            config,
            origin: now,
            strategy: config.policy.strategy(),
            edge: Edge {
                instances: Vec::new(),
                rng: Pcg64Mcg::seed_from_u64(config.seed),
                now: 0.0,
                pure: config.pure && !config.feeds_impure,
                live: true,
                bytes: 0,
                waiting: 0,
                rate: config.target_rate.unwrap_or(0.0),
                scatter: Scatter::default(),
            },
            places: FxHashMap::default(),
            backlog: Backlog::new(),
            requests: FxHashMap::default(),
            next_request: 0,
            failed: VecDeque::new(),
            waits: Waits::default(),
            resting: BTreeMap::new(),
            longest: None,
            wake: NEVER,
            saturated: false,
            arrivals: 0,
            last_report: 0.0,
        }
    }

    /// Changes the policy, keeping all that has been learned.
    pub fn set_policy(&mut self, policy: Policy) {
        if policy == self.config.policy {
            return;
        }
        self.config.policy = policy;
        self.strategy = policy.strategy();
        self.saturated = false;
        for instance in &mut self.edge.instances {
            instance.notes = Notes::default();
            instance.replan(self.strategy.depth());
        }
    }

    /// Adds a downstream, or updates what is known of it.
    pub fn set_downstream(&mut self, now: Instant, id: DeviceId, info: Downstream) {
        self.advance(now);
        let instances = &mut self.edge.instances;
        let place = *self.places.entry(id).or_insert_with(|| {
            instances.push(Instance::new(id, info));
            instances.len() - 1
        });
        instances[place].info = info;
        instances[place].replan(self.strategy.depth());
    }

    /// Forgets a downstream. What it has not acknowledged goes elsewhere.
    pub fn remove_downstream(&mut self, now: Instant, id: DeviceId) {
        self.suspect(now, id);
        if let Some(place) = self.places.remove(&id) {
            self.edge.instances.swap_remove(place);
            if let Some(moved) = self.edge.instances.get(place) {
                self.places.insert(moved.id, place);
            }
        }
    }

    /// Stops using a downstream that has gone silent. What it has not acknowledged goes elsewhere.
    pub fn suspect(&mut self, now: Instant, id: DeviceId) {
        self.advance(now);
        if let Some(&place) = self.places.get(&id) {
            self.edge.instances[place].health.suspected = true;
            self.write_off(place);
        }
    }

    /// Uses a suspected downstream again.
    pub fn recover(&mut self, now: Instant, id: DeviceId) {
        self.advance(now);
        if let Some(&place) = self.places.get(&id) {
            self.edge.instances[place].health.suspected = false;
        }
    }

    /// Takes those of a series' tuples that are neither held nor released, and counts them. Older tuples go first.
    pub fn push(&mut self, ticket: Ticket, series: T) -> usize {
        let taken = self.backlog.insert(ticket, series);
        self.arrivals += taken as u64;
        taken
    }

    /// When [`poll`](Self::poll) may have more to do though nothing else has happened.
    pub fn next_wake(&self) -> Option<Instant> {
        // Rounding must not wake the router just before its time.
        let planned = (self.wake < NEVER).then(|| self.origin + duration(self.wake + 1e-6));
        let expiry = self.backlog.front().and_then(|held| held.ticket.drop_after);
        let rested = self.resting.keys().next().map(|(at, _)| self.origin + Duration::from_micros(at + 1));
        [planned, expiry, rested].into_iter().flatten().min()
    }

    /// The stats actor's tick, each second, which drives worker selection.
    pub fn report(&mut self, now: Instant) {
        self.advance(now);
        let elapsed = self.edge.now - self.last_report;
        if elapsed > 0.0 {
            let seen = std::mem::take(&mut self.arrivals) as f64 / elapsed;
            let wanted = seen.max(self.config.target_rate.unwrap_or(0.0));
            let gain = if wanted > self.edge.rate { 1.0 } else { 0.5 };
            blend(&mut self.edge.rate, wanted, gain);
            self.last_report = self.edge.now;
            if seen > 0.0 {
                self.longest = self.longest.map(|longest| longest * LONGEST_KEPT);
            }
        }
        for instance in &mut self.edge.instances {
            instance.recent /= 2.0;
            let carried = instance.flights.iter().flat_map(|flight| &flight.tuples);
            carried.for_each(|&handle| self.backlog.sweep(handle));
        }
        self.count_paused();
        self.time_out_unlimited();
        self.strategy.report(&mut self.edge);
    }

    /// Forgets the stream's tuples below `floor`, which are confirmed or given up.
    pub fn release(&mut self, stream: StreamId, floor: u64) {
        self.backlog.release(stream, floor);
    }

    /// Keeps the stream's tuples from `ceiling` on waiting, or with `None` lets them go again.
    pub fn set_ceiling(&mut self, stream: StreamId, ceiling: Option<u64>) {
        if self.backlog.set_ceiling(stream, ceiling) {
            self.saturated = false;
            self.count_paused();
        }
    }

    fn count_paused(&mut self) {
        let backlog = &self.backlog;
        for instance in &mut self.edge.instances {
            let may_pause = |flight: &&Flight| flight.tuples.iter().any(|piece| backlog.passes_ceiling(*piece));
            let paused = backlog.has_ceiling().then(|| instance.flights.iter().filter(may_pause).count());
            if std::mem::replace(&mut instance.paused, paused) != paused {
                instance.replan(self.strategy.depth());
            }
        }
    }

    /// Forgets a stream that is over.
    pub fn close(&mut self, stream: StreamId) {
        self.set_ceiling(stream, None);
        self.release(stream, u64::MAX);
    }

    /// Forgets that a stream was closed, if it holds nothing of it any more, and says so.
    pub fn forget(&mut self, stream: StreamId) -> bool {
        self.backlog.forget(stream)
    }

    /// The size of the tuples that it holds.
    pub fn bytes(&self) -> usize {
        self.backlog.bytes()
    }

    /// How many tuples wait to be sent.
    pub fn waiting(&self) -> usize {
        self.backlog.waiting()
    }

    /// How many tuples are sent and not yet acknowledged. Copies do not count.
    pub fn in_flight(&self) -> usize {
        self.backlog.len() - self.backlog.waiting()
    }

    /// Whether it holds no tuple.
    pub fn is_idle(&self) -> bool {
        self.backlog.len() == 0 && self.failed.is_empty()
    }

    /// Its view of each downstream.
    pub fn stats(&self) -> Vec<DownstreamStats> {
        let instances = &self.edge.instances;
        let recent = instances.iter().map(|instance| instance.recent).sum();
        instances.iter().map(|i| i.stats(recent)).collect()
    }

    pub(super) fn seconds(&self, now: Instant) -> Seconds {
        let elapsed = now.saturating_duration_since(self.origin);
        elapsed.as_secs_f64().max(self.edge.now)
    }

    /// Notes the time of an input that may have freed some credit.
    pub(super) fn advance(&mut self, now: Instant) {
        self.edge.now = self.seconds(now);
        self.saturated = false;
    }
}
