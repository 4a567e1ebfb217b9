//! Ending this device's part in a run: when it leaves, is stopped, or has lost its master.

use crate::{
    event::Event,
    membership::{Phase, StreamInfo, View},
    report::{ActorKind, ActorReport, Detail},
    wire::Farewell,
};
use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Output, Supervisor, ToWorker, event};
use crate::machine::node::{self, ChildId};

/// It waits this long for the results that it holds to be confirmed; what is left, others replay.
const HAND_ON_WITHIN: Duration = Duration::from_secs(2);
/// What a service holds, nobody can replay, so it gets longer if the master is there to take it.
const SERVICES_HAND_ON_WITHIN: Duration = Duration::from_secs(8);
/// With no master, a source is heard every tick.
const QUIET_TICKS: u32 = 3;

impl Supervisor {
    /// Whether tuples flow as they should, master or no master.
    pub(super) fn outlives_master(&self) -> bool {
        let is_stalled = |report: &ActorReport| {
            report.holdup.is_some() && matches!(report.detail, Detail::Source { live, ended, .. } if ended || !live)
        };
        !self.traffic.view.needs_master() && self.quiet_ticks < QUIET_TICKS && !self.reports.values().any(is_stalled)
    }

    /// First its own input is delivered, which may need its own units; then these finish the tuples in hand, which may
    /// have side effects; and then their results are confirmed.
    pub(super) fn go_on_leaving(&mut self, now: Instant, out: &mut Vec<Output>) {
        let Some(leaving) = &mut self.leaving else { return };
        let plan = &self.traffic.view.plan;
        let is_late = now >= leaving.idle_since + HAND_ON_WITHIN;
        let has_begun = |stream: &&StreamInfo| plan.phase != Phase::Waiting && plan.stream(stream.id).is_some();
        let mut own = self.status.streams.iter().filter(has_begun);
        if !self.status.leaving {
            if own.any(|it| it.is_flowing() && (!is_late || !it.live && self.part.topology.is_watched(it.source))) {
                return;
            }
            (self.status.leaving, leaving.idle_since) = (true, now);
            self.traffic.broadcast(|| node::Input::Leave, out);
            return self.send_status(out);
        }
        let mut holders = self.reports.values().filter(|report| report.holding && report.kind != ActorKind::Source);
        let has_master = self.traffic.view.hears(self.traffic.view.master);
        let services_may_wait = !is_late || has_master && now < leaving.idle_since + SERVICES_HAND_ON_WITHIN;
        if holders.clone().any(|report| report.kind == ActorKind::Unit) {
            leaving.idle_since = now;
        } else if (is_late || holders.next().is_none()) && (self.holding.is_empty() || !services_may_wait) {
            self.stop(now, Some(format!("{} was stopped", self.part.name)), out);
        }
    }

    pub(super) fn stop(&mut self, now: Instant, reason: Option<String>, out: &mut Vec<Output>) {
        if std::mem::replace(&mut self.traffic.closed, true) {
            return;
        }
        let View { plan, topology, .. } = &*self.traffic.view;
        if let Some((reason, stream)) =
            reason.as_ref().zip(self.status.streams.iter().find(|it| plan.is_being_gathered(topology, it)))
        {
            self.shortcoming
                .get_or_insert_with(|| format!("not all of {} may have been gathered: {reason}", stream.name));
        }
        if let (Some(reason), Some(stream)) = (&reason, self.status.streams.iter().find(|it| it.is_owed())) {
            let (name, seq) = (&stream.name, self.traffic.floor(stream.id));
            self.shortcoming
                .get_or_insert_with(|| format!("the results of {name} are incomplete from seq {seq}: {reason}"));
        }
        if let Some(reason) = reason.as_ref().filter(|_| !self.holding.is_empty()) {
            self.shortcoming
                .get_or_insert_with(|| format!("the master may lack the last of this device's input: {reason}"));
        }
        let reason = reason.map(Arc::from);
        out.push(Output::View(None));
        self.traffic.broadcast(|| node::Input::Stop(reason.clone()), out);
        self.say_farewell(now, out);
    }

    pub(super) fn bury(&mut self, now: Instant, child: ChildId, out: &mut Vec<Output>) {
        self.traffic.sources.retain(|_, source| *source != child);
        if self.traffic.children.remove(&child) {
            self.sampled(now, child, out);
            self.say_farewell(now, out);
        }
    }

    pub(super) fn say_farewell(&mut self, now: Instant, out: &mut Vec<Output>) {
        if !self.traffic.closed || !self.traffic.children.is_empty() {
            return;
        }
        if !self.traffic.view.is_master() {
            let sinks = || self.reports.values().filter_map(ActorReport::sink_counts).filter(|sink| !sink.local);
            let (failed, dropped) = (sinks().map(|it| it.failed).max(), sinks().map(|it| it.dropped).max());
            let failures = failed.filter(|count| *count > 0).map(|count| format!("{count} of the tuples failed"));
            let drops = dropped
                .filter(|count| *count > 0)
                .map(|count| format!("{count} live tuples were dropped from this output"));
            out.extend(drops.map(Event::Warning).map(event));
            out.extend(self.shortcoming.take().or(failures).map(Event::Incomplete).map(event));
            out.push(event(Event::RunLeft { app: self.part.spec.app.clone() }));
        }
        out.push(Output::Up(ToWorker::Stopped(
            Farewell { status: self.status.clone(), report: self.report(now) }.into(),
        )));
    }
}
