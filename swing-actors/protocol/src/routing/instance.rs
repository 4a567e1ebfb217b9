//! One downstream instance: its requests in flight, its credit, and when it will be free.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::backlog::Handles;
use super::estimate::{Estimate, Sample, Scatter, blend};
use super::health::Health;
use super::policy::Notes;
use super::{Downstream, DownstreamStats, RequestId, Seconds, duration};
use crate::ids::DeviceId;

/// The transport allows 100 streams a connection, both ways together.
const MAX_REQUESTS: usize = 64;
/// Well below a source's window, or its source, links, units and sinks would take turns at one batch.
const MAX_BATCH_TUPLES: usize = 2048;
const MAX_BATCH_BYTES: usize = 1 << 20;
/// Even the weakest link gets requests of this size, lest their overhead be all that it carries.
const MIN_BATCH_BYTES: usize = 4 << 10;
/// A batch is about this much work: far above a request's cost, and below what a viewer notices.
const BATCH_WORK: Seconds = 0.005;
/// A batch of live tuples holds the link for at most about this long.
const LIVE_BATCH_WIRE: Seconds = 0.05;
/// Nobody waits for a recorded one, but several batches must fit the half second that its source reads ahead.
const RECORDED_BATCH_WIRE: Seconds = 0.15;
/// The work that may queue downstream under [`Depth::Queued`]: the paper's reorder span.
const QUEUED_WORK: Seconds = 1.0;
/// What other senders were seen to do is forgotten over this long.
const CROWD_FADE: Seconds = 2.0;

/// How many requests a policy lets an instance hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    /// One for each slot.
    Slots,
    /// Enough to keep the slots and the link busy.
    Pipelined,
    /// A queue on top of that, for policies that place each tuple as it arrives.
    Queued,
}

/// A request that has not been acknowledged.
pub(super) struct Flight {
    pub id: RequestId,
    pub ordinal: u64,
    pub sent: Seconds,
    /// It cannot have had a slot before this.
    pub not_before: Seconds,
    pub bytes: usize,
    /// How many tuples were sent. `tuples` is emptied if they are given to others.
    pub count: usize,
    pub tuples: Handles,
    pub has_time_limit: bool,
    /// How many learned limits its tuples had overrun when it was sent.
    pub overruns: i32,
    /// It is a copy or has been copied.
    pub doubled: bool,
    /// When its ACK is expected.
    pub due: Seconds,
}

pub(super) struct Instance {
    pub id: DeviceId,
    pub info: Downstream,
    pub health: Health,
    pub estimate: Estimate,
    pub notes: Notes,
    /// In the order sent.
    pub flights: Vec<Flight>,
    credit: usize,
    /// While results are held back, how many requests may be paused. The oldest tuple must still get past them.
    pub paused: Option<usize>,
    /// Every slot is taken by a request that has been given up.
    pub is_stuck: bool,
    /// When the link and the first slot are expected to be free of those flights.
    pub link_free: Seconds,
    pub slot_free: Seconds,
    /// The mean wait for a slot that this router's own requests do not explain.
    crowd: Seconds,
    pub last_ack: Seconds,
    pub last_sent: Seconds,
    pub requests: u64,
    /// The most tuples in a request that it has completed, and the mean.
    largest_batch: usize,
    usual_batch: f64,
    pub done: u64,
    pub copies: u64,
    /// Tuples sent lately; each report halves it.
    pub recent: f64,
}

impl Instance {
    pub fn new(id: DeviceId, info: Downstream) -> Self {
        Self {
            id,
            info,
            health: Health::default(),
            estimate: Estimate::default(),
            notes: Notes::default(),
            flights: Vec::new(),
            credit: 1,
            paused: None,
            is_stuck: false,
            link_free: 0.0,
            slot_free: 0.0,
            crowd: 0.0,
            last_ack: 0.0,
            last_sent: 0.0,
            requests: 0,
            largest_batch: 0,
            usual_batch: 1.0,
            done: 0,
            copies: 0,
            recent: 0.0,
        }
    }

    pub fn slots(&self) -> usize {
        (self.info.slots as usize).clamp(1, MAX_REQUESTS)
    }

    pub fn is_reachable(&self) -> bool {
        self.info.accepting && self.info.slots > 0 && !self.health.suspected && !self.is_stuck
    }

    pub fn is_usable(&self) -> bool {
        self.is_reachable() && !self.health.is_set_aside()
    }

    /// Usable, and not backing off after a refusal.
    pub fn is_open(&self, now: Seconds) -> bool {
        self.is_usable() && now >= self.health.paused_until
    }

    pub fn has_credit(&self, now: Seconds) -> bool {
        self.flights.len() < self.credit && self.is_open(now)
    }

    pub fn in_flight(&self) -> usize {
        self.flights.iter().map(|flight| flight.count).sum()
    }

    /// The most tuples and bytes for its next request. Batches grow only as they succeed.
    pub fn batch_limit(&self, live: bool) -> (usize, usize) {
        if !self.estimate.is_known() {
            return (1, 0);
        }
        let tuples = (BATCH_WORK / self.estimate.service.mean) as usize;
        let bytes = match self.info.local {
            true => MAX_BATCH_BYTES,
            false => self.estimate.bytes_within(if live { LIVE_BATCH_WIRE } else { RECORDED_BATCH_WIRE }),
        };
        (tuples.min(4 * self.largest_batch).clamp(1, MAX_BATCH_TUPLES), bytes.clamp(MIN_BATCH_BYTES, MAX_BATCH_BYTES))
    }

    /// Whether its tuples go one to a request.
    pub fn is_costly(&self) -> bool {
        !self.estimate.is_known() || self.estimate.service.mean > BATCH_WORK / 2.0
    }

    /// The tuples a second that it can take from this router. What others take of it shows as the wait behind them.
    pub fn capacity(&self, now: Seconds, bytes: usize) -> f64 {
        1.0 / (self.interval(bytes) + self.crowd(now) / self.slots() as f64 / self.usual_batch)
    }

    /// The time between results when it is kept busy with tuples of this size.
    pub fn interval(&self, bytes: usize) -> Seconds {
        let batch = self.usual_batch;
        let (_, wire) = self.estimate.transit((bytes as f64 * batch) as usize);
        (self.estimate.service.mean / self.slots() as f64).max(wire / batch)
    }

    /// The expected wait behind other senders and stages.
    pub fn crowd(&self, now: Seconds) -> Seconds {
        self.crowd * CROWD_FADE / (CROWD_FADE + (now - self.last_ack))
    }

    /// When the ACK for one more tuple would come, if all goes as estimated.
    pub fn finish(&self, now: Seconds, bytes: usize) -> Seconds {
        let (link, _) = self.estimate.transit(bytes);
        let arrives = now.max(self.link_free) + link;
        arrives.max(self.slot_free) + self.crowd(now) + self.estimate.service.mean
    }

    pub fn learn(&mut self, sample: &Sample, scatter: &mut Scatter) {
        // Until its own last ACK, its slot may have been taken by this router's own request.
        let own = (self.last_ack - sample.arrived()).clamp(0.0, sample.queued);
        self.crowd = self.crowd(sample.acked);
        blend(&mut self.crowd, sample.queued - own, 0.2);
        self.estimate.learn(sample, scatter);
        self.largest_batch = self.largest_batch.max(sample.tuples);
        blend(&mut self.usual_batch, sample.tuples as f64, 0.2);
    }

    /// An ACK has come, so its slot passes to the first request that was waiting for one.
    pub fn vacate(&mut self, now: Seconds) {
        self.last_ack = now;
        let next = self.slots() - 1;
        if let Some(flight) = self.flights.get_mut(next) {
            flight.not_before = now;
        }
    }

    /// Brings the credit and the forecasts up to date, after any change.
    pub fn replan(&mut self, depth: Depth) {
        let slots = self.slots();
        self.credit =
            self.credit_for(depth).min(MAX_REQUESTS).max(self.paused.map_or(slots, |paused| paused.max(slots) + 1));
        self.is_stuck = self.flights.iter().filter(|flight| flight.tuples.is_empty()).count() >= slots;
        // Times are not negative, so their bits sort as they do.
        let mut busy_until = BinaryHeap::new();
        let mut link_free: Seconds = 0.0;
        let mut slot_free = 0.0;
        for flight in &mut self.flights {
            let (link, wire) = self.estimate.transit(flight.bytes);
            let leaves = flight.sent.max(link_free);
            let mut arrives = leaves + link;
            if flight.ordinal > self.estimate.last_ordinal {
                arrives = arrives.max(self.estimate.last_arrived + wire);
            }
            link_free = arrives - (link - wire);
            let starts = arrives.max(slot_free).max(flight.not_before);
            flight.due = starts + self.estimate.service.mean * flight.count as f64;
            if slots == 1 {
                slot_free = flight.due;
                continue;
            }
            busy_until.push(Reverse(flight.due.to_bits()));
            if busy_until.len() == slots {
                slot_free = busy_until.pop().map_or(0.0, |t| f64::from_bits(t.0));
            }
        }
        (self.link_free, self.slot_free) = (link_free, slot_free);
    }

    fn credit_for(&self, depth: Depth) -> usize {
        let slots = self.slots();
        let is_costly = self.is_costly();
        if !self.estimate.is_known() {
            return slots + usize::from(depth == Depth::Queued);
        }
        if depth == Depth::Slots && is_costly {
            return slots;
        }
        let work = self.estimate.service.mean * self.usual_batch;
        let (link, wire) = self.estimate.usual_transit();
        let interval = (work / slots as f64).max(wire);
        // The spare half covers noise, and lets a link show that it can overlap requests.
        let pipelined = ((link + work) / interval + 0.5).ceil().max(slots as f64 + 1.0);
        let queued = match depth {
            Depth::Queued if is_costly => (QUEUED_WORK / interval).floor(),
            _ if is_costly => 0.0,
            _ => slots as f64,
        };
        (pipelined + queued) as usize
    }

    pub fn stats(&self, all_recent: f64) -> DownstreamStats {
        let share = self.recent / all_recent.max(f64::MIN_POSITIVE);
        DownstreamStats {
            device: self.id,
            weight: self.notes.weight.unwrap_or(share),
            selected: self.notes.selected && self.is_usable(),
            suspected: self.health.suspected,
            set_aside: self.health.is_set_aside(),
            in_flight: self.in_flight() as u32,
            done: self.done,
            copies: self.copies,
            transmission: duration(self.estimate.link.mean),
            queueing: duration(self.estimate.queueing),
            processing: duration(self.estimate.service.mean),
        }
    }
}
