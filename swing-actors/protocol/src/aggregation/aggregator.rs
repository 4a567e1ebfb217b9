//! The machine of a device's aggregator actor: its [`Relay`], its copy of the clock, and on the master the [`Root`].

use std::time::{Duration, Instant};

use bytes::Bytes;

use super::{
    Aggregation, Shape, Window,
    clock::Clock,
    message::{Message, Start, micros},
    relay::{Action, Relay},
    root::Root,
    tray::{Order, Sealed},
};
use crate::{
    ids::{DeviceId, Incarnation},
    machine::Machine,
    membership::Neighbour,
};

/// How soon to look again at a replay that is behind.
const RETRY_AFTER: Duration = Duration::from_millis(5);
/// Clocks drift, and links change as people walk about. Asking costs a few hundred bytes.
const ASK_EVERY: Duration = Duration::from_secs(3);
/// Until the first answer, the pause starts at the first of these, and doubles up to the second.
const FIRST_PAUSES: (Duration, Duration) = (Duration::from_millis(20), Duration::from_secs(20));
/// How many other workers a device measures its links to, which keeps a large swarm from being a mesh.
const SURVEYED: usize = 12;

pub enum Input {
    /// The run's members, with only the inputs that lead to this aggregation.
    Members(Vec<Neighbour>),
    /// With its size on the wire.
    Message(DeviceId, Message, usize),
    /// The answer to [`Order::Seal`], with the summary encoded.
    Sealed(u64, Option<Sealed<Bytes>>),
    /// The answer to [`Output::Merge`], with the time that each summary took, unless it failed.
    Merged { is_trial: bool, merged: Option<(Bytes, Duration)> },
    /// The answer to [`Output::Measure`].
    RoundTrips(Vec<(DeviceId, Duration)>),
    /// The graph has taken a result.
    Taken,
    /// The run has been asked to end.
    Drain,
}

#[derive(Debug)]
pub enum Output {
    Send(DeviceId, Message),
    Connect(DeviceId),
    /// Wants the round trips to these devices.
    Measure(Vec<DeviceId>),
    Tray(Order),
    Merge {
        is_trial: bool,
        summaries: Vec<Bytes>,
    },
    /// Whether the device has items that would be lost if it left now.
    Hold(bool),
    /// With how long ago its window ended.
    Result(Window<Vec<Bytes>>, Duration),
    /// Recorded input that no result will have.
    Loss(String),
    Warn(String),
    /// There will be no more results, and perhaps why not.
    End(Result<(), String>),
    /// The run's inputs are to be closed.
    EndRun,
}

pub struct Aggregator {
    me: DeviceId,
    how: Aggregation,
    members: Vec<Neighbour>,
    is_draining: bool,
    /// There once this device has opened its inputs.
    roles: Option<Roles>,
    wake_at: Option<Instant>,
}

struct Roles {
    part: Incarnation,
    master: DeviceId,
    relay: Relay,
    root: Option<Root>,
    clock: Option<Clock>,
    began: Instant,
    last_asked: Duration,
    ask_at: Instant,
    pause: Duration,
    /// When the tray may next be asked to seal a window; `None` while it is being asked.
    seal_at: Option<Instant>,
}

impl Aggregator {
    pub fn new(me: DeviceId, how: Aggregation) -> Self {
        Self { me, how, members: Vec::new(), is_draining: false, roles: None, wake_at: None }
    }

    fn set_members(&mut self, now: Instant, mut members: Vec<Neighbour>, out: &mut Vec<Output>) {
        members.retain(|member| member.ready || member.master);
        let hears_master = |members: &[Neighbour]| members.iter().any(|member| member.master && member.reachable);
        let has_found_master = hears_master(&members) && !hears_master(&self.members);
        self.members = members;
        let own = self.members.iter().find(|member| member.id == self.me);
        let Some((own, master)) = own.zip(self.members.iter().find(|member| member.master)) else { return };
        out.push(Output::Tray(Order::Follow(own.feeds.clone(), own.leaving || self.is_draining)));
        let roles = self.roles.get_or_insert_with(|| {
            out.extend((!own.master).then_some(Output::Hold(true)));
            Roles {
                part: own.part,
                master: master.id,
                relay: Relay::new(own.part, master.id),
                root: own.master.then(|| Root::new(now, own.id, self.how.clone())),
                clock: None,
                began: now,
                last_asked: Duration::ZERO,
                ask_at: now,
                pause: FIRST_PAUSES.0,
                seal_at: Some(now),
            }
        });
        if has_found_master {
            (roles.ask_at, roles.pause) = (now, FIRST_PAUSES.0);
        }
        roles.relay.set_reachable(self.members.iter().filter(|it| it.reachable).map(|it| it.id).collect());
        roles.root.iter_mut().for_each(|root| root.set_members(now, &self.members, out));
        out.extend(self.surveyed().map(Output::Connect));
    }

    /// The workers that joined just before this one.
    fn surveyed(&self) -> impl Iterator<Item = DeviceId> {
        let count = if let Shape::Measured { .. } = self.how.shape { SURVEYED } else { 0 };
        let earlier = self.members.iter().rev().skip_while(|member| member.id != self.me).skip(1);
        earlier.filter(|member| !member.master).take(count).map(|member| member.id)
    }

    fn take(&mut self, now: Instant, from: DeviceId, message: Message, bytes: usize, out: &mut Vec<Output>) {
        let Some(roles) = &mut self.roles else { return };
        match (message, &mut roles.root) {
            (Message::Units { window, units, serial }, root) => {
                out.extend(serial.map(|serial| Output::Send(from, Message::Ack(serial))));
                if from != self.me {
                    roles.relay.note_arrival(now, window, &units);
                }
                match root {
                    Some(root) => root.receive(now, window, units, if from == self.me { 0 } else { bytes }),
                    None => roles.relay.receive(window, units),
                }
            }
            (Message::Ack(serial), _) => roles.relay.acked(now, serial),
            (Message::AskTime { part, asked, time, round_trips }, Some(root)) => {
                let answer = root.tell_time(now, part, time, round_trips);
                out.extend(answer.map(|(time, start)| Output::Send(from, Message::Time { part, asked, time, start })));
            }
            _ if from != roles.master => {}
            (Message::Close(close), _) => {
                out.extend(close.role.map(|role| role.parent).filter(|to| *to != self.me).map(Output::Connect));
                roles.relay.close(now, close);
            }
            (Message::Time { part, asked, time, start }, _) if part == roles.part => {
                out.extend(roles.set_clock(now, asked, (time, self.how.window), start).map(Output::Tray));
            }
            (Message::Release(part), _) if part == roles.part => out.push(Output::Hold(false)),
            _ => {}
        }
    }

    fn advance(&mut self, now: Instant, out: &mut Vec<Output>) {
        if let Some(master) = self.roles.as_ref().filter(|roles| now >= roles.ask_at).map(|roles| roles.master) {
            out.push(Output::Measure(self.surveyed().chain([master]).collect()));
        }
        let Some(roles) = &mut self.roles else { return };
        if now >= roles.ask_at {
            roles.ask_at = now + if roles.clock.is_some() { ASK_EVERY } else { roles.pause };
            roles.pause = (roles.pause * 2).min(FIRST_PAUSES.1);
        }
        let unsealed = roles.relay.unsealed().filter(|_| roles.clock.is_some());
        if let Some(window) = unsealed
            && roles.seal_at.take_if(|at| now >= *at).is_some()
        {
            out.push(Output::Tray(Order::Seal(window)));
        }
        out.extend(std::iter::from_fn(|| roles.relay.poll(now)).map(|action| match action {
            Action::Send(to, message) => Output::Send(to, message),
            Action::Merge(summaries) => Output::Merge { is_trial: false, summaries },
            Action::Trial(summary) => Output::Merge { is_trial: true, summaries: vec![summary; 2] },
        }));
        if let Some(root) = &mut roles.root {
            if self.is_draining {
                root.stop(now);
            }
            root.advance(now, out);
        }
        let root = roles.root.as_ref().and_then(|root| root.next_wake(now));
        let wakes = [roles.relay.next_wake(), root, unsealed.and(roles.seal_at), Some(roles.ask_at)];
        self.wake_at = wakes.into_iter().flatten().min();
    }
}

impl Roles {
    /// Takes the master's answer to the question that was `asked` so long after this device began.
    fn set_clock(
        &mut self,
        now: Instant,
        asked: Duration,
        (time, window): (Duration, Duration),
        start: Start,
    ) -> Option<Order> {
        match &mut self.clock {
            Some(clock) => clock.correct(now, time, (now - self.began).saturating_sub(asked)),
            // An answer to an earlier question has been held up, and would set the clock back by as much.
            None if asked != self.last_asked => return None,
            None => {
                self.clock = Some(Clock::new(now, time, window));
                self.relay.forget_before(start.window);
            }
        }
        self.clock.map(|clock| Order::SetClock(clock, start))
    }
}

impl Machine for Aggregator {
    type Input = Input;
    type Output = Output;

    fn handle(&mut self, now: Instant, input: Input, out: &mut Vec<Output>) {
        match (input, &mut self.roles) {
            (Input::Members(members), _) => self.set_members(now, members, out),
            (Input::Message(from, message, bytes), _) => self.take(now, from, message, bytes, out),
            (Input::Drain, _) => {
                self.is_draining = true;
                self.set_members(now, self.members.clone(), out);
            }
            (_, None) => {}
            (Input::Sealed(window, sealed), Some(roles)) => {
                roles.seal_at = Some(if sealed.is_some() { now } else { now + RETRY_AFTER });
                sealed.into_iter().for_each(|sealed| roles.relay.seal(window, sealed));
            }
            (Input::Merged { is_trial, merged }, Some(roles)) => {
                let (summary, per_unit) = merged.unzip();
                roles.relay.measured_compute(per_unit);
                if !is_trial {
                    roles.relay.merged(now, summary);
                }
            }
            (Input::RoundTrips(trips), Some(roles)) => {
                roles.last_asked = now - roles.began;
                let (part, asked, time) = (roles.part, roles.last_asked, roles.clock.map(|clock| clock.time_at(now)));
                let round_trips = trips.into_iter().map(|(device, trip)| (device, micros(trip))).collect();
                out.push(Output::Send(roles.master, Message::AskTime { part, asked, time, round_trips }));
            }
            (Input::Taken, Some(roles)) => roles.root.iter_mut().for_each(Root::taken),
        }
        self.advance(now, out);
    }

    fn next_wake(&self) -> Option<Instant> {
        self.wake_at
    }

    fn wake(&mut self, now: Instant, out: &mut Vec<Output>) {
        self.advance(now, out);
    }
}
