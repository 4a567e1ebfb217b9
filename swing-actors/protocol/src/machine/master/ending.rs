//! Ending a run, and the verdict on it.

use crate::{
    membership::{Failure, FailureKind, Gap, Member, Phase, StreamInfo, StreamState, TICK},
    report::Outcome,
    text::printable,
    topology::NodeKind,
};
use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{Ending, Master, Output};

/// An interrupted run waits this long for what it lacks, such as a device that can host a unit.
const OBSTACLE_WHILE_DRAINING: Duration = Duration::from_secs(5);

impl Master {
    /// A run waits for ever for a worker that it lacks, but not once it is interrupted, or has failed already.
    pub(super) fn give_up_if_blocked(&mut self, now: Instant, out: &mut Vec<Output>) {
        let plan = self.roster.plan();
        let limit = match plan.phase {
            Phase::Draining => Some(OBSTACLE_WHILE_DRAINING),
            _ => {
                Some(self.spec.patience).filter(|_| !plan.gaps.is_empty() && plan.streams.iter().any(|it| it.is_owed()))
            }
        };
        let Some((obstacle, limit)) = self.roster.obstacle().zip(limit) else {
            return self.blocked_for = Duration::ZERO;
        };
        self.blocked_for += TICK;
        if self.blocked_for > limit {
            self.end(now, Some(format!("the run ended while {obstacle}")), out);
        }
    }

    /// Stops every member. With a `reason`, recorded input that has not been delivered is a gap.
    pub(super) fn end(&mut self, now: Instant, reason: Option<String>, out: &mut Vec<Output>) {
        if self.ending.is_some() {
            return;
        }
        // Sinks must know how each stream has ended.
        if self.plan_is_stale && self.flowing_since.is_some() {
            self.send_plan(now, out);
        }
        let plan = self.roster.plan();
        let has_recorded = plan.streams.iter().any(|stream| !stream.live && self.topology.is_watched(stream.source));
        let closes =
            |member: &Member| member.status.watching && member.id != self.me && has_recorded && reason.is_none();
        let mut awaited: BTreeMap<_, _> = plan.members.iter().map(|member| (member.id, closes(member))).collect();
        awaited.insert(self.me, false);
        let flowed = self.flowing_since.map(|since| now.saturating_duration_since(since)).unwrap_or_default();
        self.ending = Some(Ending { flowed, reason, waited: Duration::ZERO, awaited });
        self.contacts.keys().for_each(|device| self.call(*device, out));
    }

    pub(super) fn interrupt(&mut self, now: Instant, out: &mut Vec<Output>) {
        if std::mem::replace(&mut self.interrupted, true) || self.ending.is_some() {
            return;
        }
        let error = "the run was interrupted before it was read";
        let plan = self.roster.plan();
        let is_unopened =
            |source| plan.member(self.me).is_none() || plan.members.iter().any(|it| it.status.prepares(source));
        let unopened = self.topology.of_kind(NodeKind::Source).filter(|(source, _)| is_unopened(*source));
        for source in Vec::from_iter(unopened.map(|(_, node)| node.name.clone())) {
            self.roster.add_gap(Gap { source, seq: 0, error: error.into() });
        }
        if self.roster.plan().phase == Phase::Waiting {
            return self.end(now, Some(error.into()), out);
        }
        self.roster.drain(true);
        (self.plan_is_stale, self.blocked_for) = (true, Duration::ZERO);
    }

    pub(super) fn conclude(&mut self) -> Result<Box<Outcome>, Failure> {
        let (flowed, reason) = self.ending.as_ref().map(|it| (it.flowed, it.reason.clone())).unwrap_or_default();
        if let Some(failure) = self.failure.take_if(|it| it.kind == FailureKind::Usage || self.flowing_since.is_none())
        {
            return Err(failure);
        }
        self.accounts.follow(self.roster.plan(), &self.topology);
        for stream in self.roster.plan().streams.clone().into_iter().filter(|stream| stream.is_owed()) {
            let error = reason.clone().unwrap_or_else(|| "the run ended before it was read".into());
            self.roster.add_gap(Gap { seq: self.accounts.reached(&stream), source: stream.name, error });
        }
        let totals = self.accounts.totals(&self.topology);
        let has_read = |name: &str| self.roster.plan().streams.iter().any(|stream| stream.name == name);
        let unread = Vec::from_iter(self.spec.resume.iter().flat_map(|resume| resume.gaps(has_read)));
        unread.into_iter().for_each(|gap| self.roster.add_gap(gap));
        let (emitted, counted) = (totals.emitted, totals.counts.total());
        let miscount =
            (emitted != counted).then(|| format!("{emitted} tuples were read, but {counted} are accounted for"));
        let streams = &self.roster.plan().streams;
        let is_read = |it: &StreamInfo| it.is_recorded() && matches!(it.state, StreamState::Finished { .. });
        Ok(Box::new(Outcome {
            is_final: !self.interrupted && self.failure.is_none() && !streams.is_empty() && streams.iter().all(is_read),
            report: self.ledger.summarise(self.roster.plan(), flowed, (emitted, totals.counts)),
            stdout_closed: self.failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::StdoutClosed),
            error: self
                .failure
                .take()
                .map(|failure| printable(&failure.message))
                .or(self.source_error.take())
                .or(miscount),
            interrupted: self.interrupted,
            first_failure: totals.first_failure,
            earlier_failure: self.spec.resume.as_ref().and_then(|resume| resume.earlier_failure()),
        }))
    }
}
