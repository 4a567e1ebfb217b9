//! The master's account of each stream: what its source has read, and what its sinks have made of that.

use std::{cmp::Reverse, collections::BTreeMap};

use super::observation::{Detail, MemberReport, StreamAccount};
use crate::{
    ids::{Incarnation, NodeId, StreamId},
    membership::{Gap, Plan, StreamInfo, StreamState},
    topology::Topology,
    tuple::Counts,
};

/// The sinks of one stream that are remembered after their device has left.
const MAX_DEPARTED_SINKS: usize = 8;

#[derive(Default)]
pub(crate) struct Accounts {
    streams: BTreeMap<StreamId, Account>,
    /// Of the streams that have left the plan.
    closed: Totals,
}

#[derive(Clone, Default)]
pub(crate) struct Totals {
    pub emitted: u64,
    pub counts: Counts,
    pub first_failure: Option<Gap>,
}

struct Account {
    info: StreamInfo,
    /// The number after the last that its source has reported reading.
    read: u64,
    sinks: Vec<Entry>,
}

struct Entry {
    sink: (Incarnation, NodeId),
    on_master: bool,
    local: bool,
    /// Its device has gone, and left the rest to others.
    handed_over: bool,
    account: StreamAccount,
}

impl Accounts {
    /// Opens an account for each of the plan's streams, and closes those that have left it.
    pub fn follow(&mut self, plan: &Plan, topology: &Topology) {
        for stream in &plan.streams {
            let new = || Account { info: stream.clone(), read: stream.first, sinks: Vec::new() };
            self.streams.entry(stream.id).or_insert_with(new).info.state.clone_from(&stream.state);
        }
        if self.streams.len() > plan.streams.len() {
            let gone = self.streams.extract_if(.., |id, _| plan.stream(*id).is_none());
            gone.for_each(|(_, account)| account.add_to(&mut self.closed, topology));
        }
    }

    pub fn record(&mut self, member: Incarnation, on_master: bool, report: &MemberReport) {
        for actor in &report.actors {
            match (&actor.detail, actor.node) {
                (Detail::Source { stream, read, .. }, _) => {
                    self.streams.entry(*stream).and_modify(|account| account.read = account.read.max(*read));
                }
                (Detail::Sink(counts), Some(node)) => {
                    for account in counts.streams.iter().cloned() {
                        let Some(Account { sinks, .. }) = self.streams.get_mut(&account.stream) else { continue };
                        sinks.retain(|entry| entry.sink != (member, node));
                        sinks.push(Entry {
                            sink: (member, node),
                            on_master,
                            local: counts.local,
                            handed_over: false,
                            account,
                        });
                    }
                }
                _ => {}
            }
        }
    }

    /// Notes that a member has gone.
    pub fn depart(&mut self, member: Incarnation) {
        for Account { sinks, .. } in self.streams.values_mut() {
            sinks.iter_mut().filter(|entry| entry.sink.0 == member).for_each(|entry| entry.handed_over = true);
            while sinks.iter().filter(|entry| entry.handed_over).count() > MAX_DEPARTED_SINKS
                && let Some(oldest) = sinks.iter().position(|entry| entry.handed_over)
            {
                sinks.remove(oldest);
            }
        }
    }

    /// Whether a sink of this member has reported on the stream.
    pub fn has(&self, member: Incarnation, stream: StreamId) -> bool {
        self.streams.get(&stream).is_some_and(|account| account.sinks.iter().any(|entry| entry.sink.0 == member))
    }

    /// The first of a stream's tuples that some sink may not have written.
    pub fn reached(&self, stream: &StreamInfo) -> u64 {
        let sinks = self.streams.get(&stream.id).into_iter().flat_map(|account| &account.sinks);
        let (present, departed): (Vec<_>, Vec<_>) = sinks.partition(|entry| !entry.handed_over);
        let next = |entry: &&Entry| entry.account.next;
        let reached = present.iter().map(next).min().or(departed.iter().map(next).max());
        reached.unwrap_or(0).max(stream.write_from)
    }

    pub fn totals(&self, topology: &Topology) -> Totals {
        let mut totals = self.closed.clone();
        self.streams.values().for_each(|account| account.add_to(&mut totals, topology));
        totals
    }
}

impl Account {
    fn add_to(&self, totals: &mut Totals, topology: &Topology) {
        let is_watched = topology.is_watched(self.info.source);
        let StreamInfo { live, write_from, ref state, ref name, .. } = self.info;
        let sinks = || self.sinks.iter().filter(|entry| entry.local != is_watched);
        let read = match state {
            StreamState::Finished { end, .. } => *end,
            // Its last report may be older than a sink's.
            _ => sinks().map(|entry| entry.account.next).fold(self.read, u64::max),
        };
        let settled = |account: Option<&StreamAccount>| {
            let (next, mut counts) = account.map_or((0, Counts::default()), |it| (it.next, it.counts));
            // The tuples from there to the last that was read never came to this sink.
            counts += Counts::missing(read.saturating_sub(next.max(write_from)), live);
            counts
        };
        let rank = |entry: &&Entry| {
            let Entry { handed_over, on_master, account, sink: (_, node), .. } = entry;
            (
                !handed_over,
                if *handed_over { 0 } else { settled(Some(account)).failed },
                *on_master,
                account.next,
                Reverse(*node),
            )
        };
        let counts = match (sinks().max_by_key(rank), state) {
            (Some(entry), _) if !entry.handed_over => settled(Some(&entry.account)),
            // A sink that has gone told the source more than it last told the master.
            (_, StreamState::Finished { counts, .. }) => *counts,
            (entry, _) => settled(entry.map(|entry| &entry.account)),
        };
        // What only feeds a service, as a sensor's readings do, is among the run's results only if it has failed.
        let (emitted, counts) = match is_watched || topology.sink_names().is_empty() {
            true => (read.saturating_sub(write_from), counts),
            false => (counts.failed, Counts { failed: counts.failed, ..Counts::default() }),
        };
        totals.emitted = totals.emitted.saturating_add(emitted);
        totals.counts += counts;
        let failures = self.sinks.iter().filter_map(|entry| entry.account.first_failure.clone());
        let first = failures.min().map(|(seq, error)| Gap { source: name.clone(), seq, error });
        totals.first_failure = totals.first_failure.take().or(first);
    }
}
