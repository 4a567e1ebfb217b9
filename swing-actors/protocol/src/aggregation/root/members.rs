//! How the master follows devices that come, fall silent, say goodbye, die and return.

use std::time::Instant;

use super::{
    Root,
    member::{Member, State},
};
use crate::{
    aggregation::{Output, message::Message},
    membership::Neighbour,
};

/// Results name this many devices that have gone without a goodbye.
const MAX_GONE: usize = 256;

impl Root {
    pub fn set_members(&mut self, now: Instant, neighbours: &[Neighbour], out: &mut Vec<Output>) {
        if self.is_finished {
            // Nothing would gather the input of a device that has come too late.
            let is_new = |it: &&Neighbour| !self.members.iter().any(|member| member.part == it.part);
            return out.extend(neighbours.iter().find(is_new).map(|_| Output::EndRun));
        }
        let current = self.clock.window_at(now).max(self.closed);
        let (mut failed, limit) = (Vec::new(), self.limit);
        for member in self.members.iter_mut().filter(|member| !member.is_gone()) {
            if !neighbours.iter().any(|neighbour| neighbour.part == member.part) {
                member.state = State::Gone(current);
                failed.push(member.candidate.id);
                if member.is_leaving {
                    member.last.get_or_insert(current);
                }
                if !member.can_resume() {
                    self.losses.extend(member.write_off(limit));
                }
            }
        }
        for neighbour in neighbours {
            let known = self.members.iter().position(|member| member.part == neighbour.part);
            let index = known.unwrap_or_else(|| self.admit(now, neighbour, current));
            let member = &mut self.members[index];
            member.state = match (neighbour.reachable, member.state) {
                (true, _) => State::Present,
                (false, State::Silent(since)) => State::Silent(since),
                (false, _) => {
                    failed.push(neighbour.id);
                    State::Silent(now)
                }
            };
            if member.state != State::Present {
                member.direct_before = member.direct_before.max(self.closed);
            }
            member.is_leaving = neighbour.leaving && !neighbour.master;
            let flowing = Vec::from_iter(neighbour.feeds.iter().filter(|it| it.flowing).map(|it| it.name.clone()));
            if flowing.iter().any(|name| !member.flowing.contains(name)) {
                member.spent_in = None;
            }
            member.flowing = flowing;
            if member.is_leaving && member.flowing.is_empty() && member.last.is_none() {
                let last = current.min(limit);
                member.last = Some(last);
                member.charge(last);
            }
            self.has_had_input |= !neighbour.feeds.is_empty();
        }
        self.members.sort_by_key(|member| member.candidate.id != self.me);
        while self.members.iter().filter(|member| member.is_gone()).count() > MAX_GONE
            && let Some(oldest) = self.members.iter().position(Member::is_gone)
        {
            self.losses.extend(self.members.remove(oldest).write_off(limit));
        }
        for closing in self.tallies.values_mut().filter_map(|tally| tally.closing.as_mut()) {
            if closing.layout.roles.values().any(|role| failed.contains(&role.parent)) {
                closing.overdue_at = now;
            }
        }
    }

    /// Opens an account, in place of that of any device of the same name that has gone. Returns its index.
    fn admit(&mut self, now: Instant, new: &Neighbour, current: u64) -> usize {
        let rereads = !self.members.iter().any(|member| member.candidate.id == new.id);
        let mut fresh = Member::new(now, new, current, rereads);
        let is_former = |member: &Member| member.is_gone() && member.candidate.name == new.name;
        if let Some(former) = self.members.iter().position(|member| is_former(member) && member.is_resumed_by(new)) {
            fresh = self.members.remove(former).resumed(fresh);
        }
        for former in self.members.iter_mut().filter(|member| is_former(member)) {
            self.losses.extend(former.write_off(self.limit));
            if let State::Gone(window) = former.state {
                // A process that was given up has been taking readings until now.
                let has_lived = former.candidate.id == new.id;
                former.last.get_or_insert(if has_lived { current } else { window.max(current.saturating_sub(1)) });
            }
        }
        self.members.push(fresh);
        self.members.len() - 1
    }

    /// Lets go of each device that has said goodbye and given its last window, or of all once the last result is out.
    pub(super) fn release(&mut self, out: &mut Vec<Output>) {
        for member in self.members.iter_mut().filter(|member| !member.is_gone() && !member.is_released) {
            member.is_released = self.is_finished || member.last.is_some_and(|last| member.oldest_owed() > last);
            out.extend(member.is_released.then(|| Output::Send(member.candidate.id, Message::Release(member.part))));
        }
    }
}
