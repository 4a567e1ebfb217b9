//! What goes into a router and what comes out.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::Policy;
use crate::ids::{DeviceId, Key};

/// How a router treats its edge.
#[derive(Clone, Copy, Debug, Default)]
pub struct RouterConfig {
    /// How it picks a downstream.
    pub policy: Policy,
    /// The downstream unit has no side effects, so a tuple may be copied, or stopped at a learned time limit.
    pub pure: bool,
    /// A unit that has side effects would get the results of both copies, so none are made.
    pub feeds_impure: bool,
    /// A request may hold this many tuples even if they are costly, since the unit works on them together.
    pub batch: usize,
    /// The user's limit on the time for one tuple. Without it, a pure unit's limit is learned.
    pub unit_timeout: Option<Duration>,
    /// Tuples a second that selection provides for, if more than are seen to arrive.
    pub target_rate: Option<f64>,
    /// Seeds the policy's random draws.
    pub seed: u64,
}

/// What a device says of its instance of the downstream unit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Downstream {
    /// How many requests it works on at once.
    pub slots: u32,
    /// It is on the router's own device.
    pub local: bool,
    /// False while it rests or leaves. What it holds will still be acknowledged.
    pub accepting: bool,
    /// It is not plugged in.
    pub on_battery: bool,
    /// Its estimated extra power with one slot busy.
    pub busy_watts: f32,
}

impl Default for Downstream {
    fn default() -> Self {
        Self { slots: 1, local: false, accepting: true, on_battery: false, busy_watts: 1.0 }
    }
}

/// What a router needs to know of a series, besides its size.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    /// The identity of its first tuple.
    pub key: Key,
    /// The source's stamp, on this device's clock. Older tuples go first.
    pub born: Instant,
    /// It is dropped if it is still waiting then.
    pub drop_after: Option<Instant>,
    /// False for recorded input, which uses every device that adds throughput.
    pub live: bool,
}

/// How long a live tuple may spend in queues up to the unit at `depth`, in a graph whose sinks are `deepest`.
///
/// What remains of the reorder span is more than the path's latency, so that what is sent can still arrive in time.
/// Earlier units are stricter, to leave some for the rest.
pub fn patience(span: Duration, depth: u32, deepest: u32) -> Duration {
    span.mul_f64(0.3 + 0.3 * f64::from(depth) / f64::from(deepest.max(1)))
}

/// Pairs a request with its ACK.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(pub u64);

/// What a router asks its owner to do.
#[derive(Debug)]
pub enum Action<T> {
    /// Send a request, and answer with [`Router::ack`](super::Router::ack) or
    /// [`Router::refused`](super::Router::refused).
    Send {
        /// Names the request in that answer.
        request: RequestId,
        /// The downstream device.
        to: DeviceId,
        /// One costly tuple, or series of cheap ones.
        tuples: Vec<T>,
        /// The time allowed for each tuple, which the receiver enforces.
        time_limit: Option<Duration>,
        /// How many of the tuples were sent before, and failed or were lost.
        retries: u32,
    },
    /// Live tuples waited too long.
    Dropped(T),
    /// A tuple failed three times; this was the last cause.
    Failed(T, String),
}

/// The response to a request, sent after processing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ack {
    /// How long the request waited for a slot.
    pub queued: Duration,
    /// How long the whole request took to process.
    pub busy: Duration,
    /// The tuples that were not completed, by their place in the request.
    pub setbacks: Vec<(u32, Setback)>,
}

/// Why a tuple was not completed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Setback {
    /// The unit returned an error, panicked or exited.
    Failed(String),
    /// The unit ran past the request's time limit.
    TimedOut,
    /// The unit never saw it.
    NotTried,
}

/// A router's view of one downstream.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DownstreamStats {
    /// The downstream device.
    pub device: DeviceId,
    /// Its share of the tuples: as the policy sets it, or else as lately seen.
    pub weight: f64,
    /// Worker selection chose it. Always true under a policy that does not select.
    pub selected: bool,
    /// It has gone silent.
    pub suspected: bool,
    /// It failed tuples that others completed.
    pub set_aside: bool,
    /// Tuples sent to it and not yet acknowledged.
    pub in_flight: u32,
    /// Tuples that it was the first to complete.
    pub done: u64,
    /// Probes and hedges sent to it.
    pub copies: u64,
    /// A tuple's mean time on the link, there and back.
    pub transmission: Duration,
    /// A tuple's mean wait for a slot.
    pub queueing: Duration,
    /// A tuple's mean service time.
    pub processing: Duration,
}
