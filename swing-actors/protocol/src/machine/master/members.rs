//! Taking members into the run and out of it.

use crate::{
    event::Event,
    ids::{DeviceId, Incarnation},
    membership::{Contact, Failure, Hosting, Member, Presence, Status},
    report::{Change, MemberReport},
    text::printable,
    topology::NodeKind,
    wire::{Farewell, Note, ToMember},
};
use std::time::Instant;

use super::{Master, Output};

/// The joins and departures that views can mark on their charts.
const MAX_CHANGES: usize = 256;
/// The parts that were given up, and must be told so if they return.
const MAX_DISMISSED: usize = 1024;

impl Master {
    pub(super) fn record(&mut self, from: DeviceId, incarnation: Incarnation, report: MemberReport) {
        if self.roster.plan().member(from).is_some_and(|member| member.status.incarnation == incarnation) {
            self.accounts.follow(self.roster.plan(), &self.topology);
            self.accounts.record(incarnation, from == self.me, &report);
            self.ledger.record(from, report);
        }
    }

    pub(super) fn admit(&mut self, now: Instant, device: DeviceId, status: Status, out: &mut Vec<Output>) {
        let Some(contact) = self.contacts.get(&device).cloned() else { return };
        if let Some((incarnation, reason)) = self.dismissed.iter().find(|it| it.0 == status.incarnation).cloned() {
            return out.push(Output::Note(device, Note::ToMember(ToMember::Dismiss(incarnation, reason))));
        }
        let known = self.roster.plan().member(device).map(|member| member.status.incarnation);
        if self.ending.is_some() && known != Some(status.incarnation) {
            return self.call(device, out);
        }
        if known.is_some_and(|known| known != status.incarnation) {
            self.remove(now, device, "dropped its part in the run", out);
        }
        if let Some(old) = self.former_self(&contact, &status.name).filter(|_| known.is_none()) {
            self.remove(now, old, "was started again", out);
        }
        let before = self.roster.plan().member(device).map(|member| member.status.clone()).unwrap_or_default();
        if before.watching && !status.watching {
            self.accounts.depart(status.incarnation);
        }
        self.roster.update(device, contact, status);
        self.declined.remove(&device);
        let Some(status) = self.roster.plan().member(device).map(|member| member.status.clone()) else { return };
        if let Some(Failure { message, kind }) = &status.failure {
            self.failure =
                self.failure.take().or(Some(Failure { message: self.on_device(device, message), kind: *kind }));
        }
        self.source_error = self.source_error.take().or(status.source_error.as_deref().map(printable));
        for (id, node) in self.topology.iter().filter(|(_, node)| node.kind() != NodeKind::Sink) {
            if let Some(hosting @ Hosting::Lacks(what)) = status.hosting.get(id.index())
                && before.hosting.get(id.index()) != Some(hosting)
                // If no device may host it, the run says why it waits.
                && self.roster.plan().members.iter().any(|it| it.status.hosts(id) || it.status.prepares(id))
            {
                out.push(Output::Event(Event::Warning(format!("{} cannot host `{}`: {what}", status.name, node.name))));
            }
        }
        if self.heard.insert(device) {
            self.ledger.open(device, &status.name, status.joined_at);
            self.note_change(now, device, status.name, true, out);
        }
    }

    /// The member that a new device is a later start of, and that so will not return.
    fn former_self(&self, contact: &Contact, name: &str) -> Option<DeviceId> {
        let shares_an_address = |member: &Member| {
            member.contact.addresses.iter().any(|old| contact.addresses.iter().any(|new| new.ip() == old.ip()))
        };
        let mut away =
            self.roster.plan().members.iter().filter(|it| it.presence == Presence::Away && it.status.name == name);
        away.find(|member| shares_an_address(member) || self.roster.holdings(member, true).is_none())
            .map(|member| member.id)
    }

    pub(super) fn take_farewell(
        &mut self,
        now: Instant,
        from: DeviceId,
        farewell: Option<Box<Farewell>>,
        out: &mut Vec<Output>,
    ) {
        let known = self.roster.plan().member(from).map(|member| member.status.incarnation);
        let is_leaving = farewell.as_ref().is_some_and(|farewell| farewell.status.leaving);
        let is_current = farewell.as_ref().is_none_or(|it| Some(it.status.incarnation) == known || from == self.me);
        if let Some(Farewell { status, report }) = farewell.map(|it| *it).filter(|_| is_current) {
            let incarnation = status.incarnation;
            self.admit(now, from, status, out);
            self.record(from, incarnation, report);
        }
        if from == self.me && self.ending.is_none() {
            self.interrupted = true;
            self.end(now, Some("the master was stopped".into()), out);
        }
        match &mut self.ending {
            Some(ending) => drop(ending.awaited.remove(&from)),
            None => {
                if is_current {
                    self.remove(now, from, if is_leaving { "was stopped" } else { "dropped its part in the run" }, out);
                }
                if !is_leaving {
                    self.call(from, out);
                }
            }
        }
    }

    /// Takes a member out of the run. If it held anything, that is lost, and it may only return with empty hands.
    pub(super) fn remove(&mut self, now: Instant, device: DeviceId, why: &str, out: &mut Vec<Output>) {
        let held = self.roster.plan().member(device).and_then(|member| self.roster.holdings(member, false));
        let Some(Member { status, .. }) = self.roster.remove(device, why) else { return };
        if held.is_some() {
            self.dismissed.truncate(MAX_DISMISSED - 1);
            let reason = format!("the run went on without {}, which {why}", status.name);
            self.dismissed.push_front((status.incarnation, reason.clone()));
            out.push(Output::Note(device, Note::ToMember(ToMember::Dismiss(status.incarnation, reason))));
        }
        let waited = self.absences.remove(&device).unwrap_or_default().waited;
        self.blocked_for = self.blocked_for.max(waited);
        // A watcher that never reported on a stream may have written none of it, however far the others have come.
        let is_unknown = |stream| status.watching && !status.leaving && !self.accounts.has(status.incarnation, stream);
        self.roster.place_gaps(|it| if is_unknown(it.id) { it.write_from } else { self.accounts.reached(it) });
        self.accounts.depart(status.incarnation);
        self.ledger.close(device);
        self.heard.remove(&device);
        self.plan_is_stale = true;
        self.note_change(now, device, status.name, false, out);
    }

    fn note_change(&mut self, now: Instant, device: DeviceId, name: String, joined: bool, out: &mut Vec<Output>) {
        if device == self.me {
            return;
        }
        if self.changes.len() == MAX_CHANGES {
            self.changes.pop_front();
        }
        self.changes.push_back(Change { at: now.saturating_duration_since(self.began), name: name.clone(), joined });
        out.push(Output::Event(if joined { Event::DeviceJoined { name } } else { Event::DeviceLeft { name } }));
    }
}
