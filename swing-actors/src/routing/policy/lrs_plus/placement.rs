//! Earliest finish, decided late.
//!
//! A tuple stays at the router until the instance that will finish it first is about to be free.
//! A slower instance that is free now gets the first tuple that the faster ones could not finish
//! sooner, if so many are waiting; MPTCP's ECF scheduler makes the same choice between paths.

use super::selection::reluctance;
use crate::routing::instance::Instance;
use crate::routing::policy::{Choice, Edge};
use crate::routing::{NEVER, Seconds};

/// Passing over more tuples than this costs more than their order is worth.
const MOST_SKIPPED: usize = 64;
/// A tuple is sent to arrive this part of a service time before its slot should be free.
const LEAD: f64 = 0.25;
/// A request that is late by some time is expected to take this many times as long again.
const LATENESS: f64 = 2.0;

/// How long one more tuple would take on a measured instance.
pub(super) fn delay(instance: &Instance, edge: &Edge) -> Seconds {
    let late = instance.flights.first().map_or(0.0, |f| edge.now - f.due);
    let mut delay = instance.finish(edge.now, edge.bytes) - edge.now;
    if late > 0.0 {
        delay += (1.0 + LATENESS) * late / instance.slots() as f64;
    }
    delay
}

/// When to send, so that the tuple neither queues there nor leaves a slot idle.
fn send_time(instance: &Instance, edge: &Edge) -> Seconds {
    if !instance.has_credit(edge.now) {
        return NEVER;
    }
    if !edge.live || instance.flights.is_empty() || instance.batch_limit().0 > 1 {
        return edge.now;
    }
    let (link, _) = instance.estimate.transit(edge.bytes);
    let lead = LEAD * instance.interval(edge.bytes);
    (instance.slot_free - link).max(instance.link_free) - lead
}

pub(super) fn place(edge: &Edge) -> Choice {
    let now = edge.now;
    let open = || (edge.instances.iter().enumerate()).filter(|(_, i)| i.is_open(now));
    let mut best: Option<(Seconds, usize)> = None;
    let mut stranger: Option<(usize, usize)> = None;
    for (place, instance) in open() {
        if !instance.estimate.is_known() {
            let load = (instance.flights.len(), place);
            if instance.has_credit(now) && stranger.is_none_or(|least| load < least) {
                stranger = Some(load);
            }
        } else if send_time(instance, edge) <= now {
            let cost = delay(instance, edge) * reluctance(instance);
            if best.is_none_or(|(least, _)| cost < least) {
                best = Some((cost, place));
            }
        }
    }
    let stranger = stranger.map(|(_, place)| place);
    let limit = best.map_or(NEVER, |(cost, _)| cost);

    // How many tuples the instances that are busy now would finish sooner.
    let (mut sooner, mut until) = (0.0, NEVER);
    for (_, instance) in open().filter(|(_, i)| i.estimate.is_known()) {
        let send_time = send_time(instance, edge);
        if send_time > now {
            let lead = limit / reluctance(instance) - delay(instance, edge);
            if lead > 0.0 {
                sooner += (lead / instance.interval(edge.bytes)).ceil();
                // If it turns out to be late, the choice is made again.
                let recheck = instance.slot_free.max(now) + LEAD * instance.estimate.service.mean;
                until = until.min(send_time).min(recheck.max(now + 1e-3));
            }
        }
    }
    match best {
        Some((_, to)) if sooner < edge.waiting as f64 => {
            let is_costly = edge.instances[to].batch_limit().0 == 1;
            let skip = if is_costly { sooner as usize } else { 0 };
            Choice::Send { to, skip: skip.min(MOST_SKIPPED) }
        }
        _ if stranger.is_some() => stranger.into(),
        _ => Choice::Wait { until },
    }
}
