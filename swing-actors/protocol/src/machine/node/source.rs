//! The source: it numbers what its thread reads, paces that reading by the sinks' confirmations, and publishes the
//! stream's watermark.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use rustc_hash::FxHashMap;

use super::{
    messages::{Audience, Input, Output},
    threads::{Feedback, Order, SourceEvent, SourceOrder},
};
use crate::{
    delivery::{Pace, Shedding, SinkId, Window},
    ids::{DeviceId, Key, NodeId, StreamId},
    machine::Machine,
    membership::{Failure, Gap, Phase, StreamInfo, StreamState, View},
    report::{ActorKind, ActorReport, Detail, Holdup},
    topology::{Opened, Placement, Role},
    tuple::{Batch, Fault, Payload, Series, singles},
    wire::{PeerNote, Watermark, plausible},
};

/// How long a stopped source has to let go of its input. One that is blocked on stdin never does.
const CLOSE_WITHIN: Duration = Duration::from_millis(300);
/// With no tuple for this many ticks, devices are no longer watched closely, and so can let their radios sleep.
const IDLE_TICKS: u32 = 3;
/// With the floor still for this many ticks, the user hears which tuple is awaited.
const STALLED_TICKS: u32 = 7;

/// One input of a device.
#[derive(Clone, Debug, PartialEq)]
pub struct NamedInput {
    pub source: NodeId,
    /// What the source opens.
    pub value: std::ffi::OsString,
    /// The user's name for the stream.
    pub name: Option<String>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Options {
    pub rate: Option<f64>,
    pub span: Option<Duration>,
    /// The device has had a part in this run before, so recorded input would be read twice.
    pub live_only: bool,
}

pub(crate) struct Source {
    view: Arc<View>,
    /// When the device started.
    epoch: Instant,
    options: Options,
    input: Option<NamedInput>,
    stream: StreamInfo,
    is_named: bool,
    opened: bool,
    thread_ended: bool,
    /// Set once it is to read no more, with the reason if that is early.
    ending: Option<Option<String>>,
    /// The number of the end marker, once that is on its way.
    end: Option<u64>,
    /// There is one from the start of the run.
    window: Option<Window<Batch>>,
    shedding: Shedding,
    watermark: Watermark,
    room: (usize, usize),
    /// The devices that hold too many results, each with the reach that it asks for.
    full: FxHashMap<DeviceId, u32>,
    /// The ticks since it last had tuples under way, unless that is long ago.
    idle_ticks: Option<u32>,
    /// The ticks for which the floor has not moved with tuples under way.
    still_ticks: u32,
    trouble: Option<String>,
    stop_by: Option<Instant>,
}

impl Source {
    pub fn new(view: Arc<View>, epoch: Instant, id: StreamId, input: NamedInput, options: Options) -> Self {
        let stream = StreamInfo {
            id,
            device: view.me,
            source: input.source,
            name: input.name.clone().unwrap_or_else(|| view.topology.node(input.source).name.clone()),
            live: false,
            expected: None,
            state: StreamState::Flowing,
            first: 0,
            write_from: 0,
        };
        Self {
            is_named: input.name.is_some(),
            input: Some(input),
            opened: false,
            thread_ended: false,
            ending: None,
            end: None,
            window: None,
            shedding: Shedding::default(),
            watermark: Watermark::new(id),
            room: (0, 0),
            full: FxHashMap::default(),
            idle_ticks: None,
            still_ticks: 0,
            trouble: None,
            stop_by: None,
            view,
            epoch,
            options,
            stream,
        }
    }

    fn follow(&mut self, now: Instant, out: &mut Vec<Output>) {
        let view = self.view.clone();
        if let Some(input) = self.input.take() {
            out.push(order(SourceOrder::Open(input.value)));
        }
        // A service ends its own source, once it has gathered what the other sources gave.
        let is_gathered = view.topology.node(self.stream.source).role == Role::Source(Opened::ByService);
        if view.plan.phase == Phase::Draining && !is_gathered {
            self.close(view.plan.interrupted.then_some("the run was interrupted before the rest was read"), out);
        }
        if self.window.is_none()
            && view.plan.phase != Phase::Waiting
            && let Some(admitted) = view.plan.stream(self.stream.id).filter(|stream| stream.is_flowing())
        {
            self.stream = StreamInfo { source: self.stream.source, ..admitted.clone() };
            let span = self.options.span.or(view.topology.settings.reorder_span);
            let pace = if admitted.live { Pace::Live { span } } else { Pace::Recorded };
            self.window = Some(Window::new(now, admitted.first, pace));
            out.push(order(SourceOrder::Start(admitted.first)));
        }
        self.full.retain(|device, _| view.plan.member(*device).is_some() && (!self.stream.live || view.hears(*device)));
        let sinks = self.sinks();
        let Some(window) = &mut self.window else { return };
        let slots = view.plan.members.iter().map(|member| member.status.slots.min(u16::MAX.into()) as usize).sum();
        window.set_slots(slots);
        window.set_sinks(now, &sinks);
    }

    /// The sinks that must confirm a tuple before it is forgotten.
    fn sinks(&self) -> Vec<SinkId> {
        let (view, mut sinks) = (&self.view, Vec::new());
        for (id, node) in view.topology.iter().filter(|(id, _)| view.topology.paths(self.stream.source, *id) > 0) {
            match node.role {
                Role::Sink(Placement::Watchers) => {
                    // Live input waits for no watcher, which will skip what it missed.
                    let awaited = view.plan.watchers().filter(|watcher| !self.stream.live || view.hears(watcher.id));
                    let before = sinks.len();
                    sinks.extend(awaited.map(|watcher| (watcher.status.incarnation, id)));
                    if sinks.len() == before {
                        return Vec::new();
                    }
                }
                Role::Sink(_) => sinks.push((view.incarnation, id)),
                _ => {}
            }
        }
        sinks
    }

    /// Reads no more. For recorded input that has yet to end, that is a gap if there is a `reason`.
    fn close(&mut self, reason: Option<&str>, out: &mut Vec<Output>) {
        let is_gathered = |source| self.view.topology.node(source).role == Role::Source(Opened::ByService);
        // What a service gathers from live input alone has no end to fall short of.
        let has_input = !is_gathered(self.stream.source)
            || self.view.plan.streams.iter().any(|it| !it.live && !is_gathered(it.source));
        if self.ending.is_none() {
            self.ending = Some(reason.filter(|_| has_input && !self.stream.live).map(String::from));
            out.push(order(SourceOrder::Close));
        }
    }

    fn hear(&mut self, now: Instant, event: SourceEvent, out: &mut Vec<Output>) {
        match event {
            SourceEvent::Opened { name, live, expected } => {
                self.opened = true;
                (self.stream.live, self.stream.expected) = (live || self.options.rate.is_some(), expected);
                if let Some(name) = name.filter(|_| !self.is_named) {
                    self.stream.name = name;
                }
                let is_wanted = self.stream.live || !self.options.live_only;
                out.push(Output::Stream(Ok(is_wanted.then(|| self.stream.clone()))));
                if !is_wanted {
                    self.close(None, out);
                }
            }
            SourceEvent::Read(reads) if self.end.is_none() && self.stop_by.is_none() => self.take(now, reads, out),
            SourceEvent::Read(_) => {}
            SourceEvent::Trouble(trouble) => {
                let (name, has_read) =
                    (&self.stream.name, self.window.as_ref().is_some_and(|it| it.next_seq() > self.stream.first));
                out.push(Output::Warn(match &trouble {
                    None => format!("{name} is live"),
                    Some(why) if has_read => format!("reopening {name}: {why}"),
                    Some(why) => format!("cannot open {name}: {why}"),
                }));
                self.trouble = trouble;
            }
            SourceEvent::Closed(ended) => {
                self.thread_ended = true;
                match ended {
                    Err(failure) if !self.opened => out.push(Output::Stream(Err(failure))),
                    Err(failure) if self.ending.is_none() => {
                        self.ending = Some(Some(failure.message.clone()));
                        out.push(Output::Fail(Failure::new(failure.message)));
                    }
                    _ => _ = self.ending.get_or_insert(None),
                }
            }
        }
    }

    fn take(&mut self, now: Instant, reads: Vec<(Result<Payload, String>, Instant)>, out: &mut Vec<Output>) {
        let mut fresh = Vec::new();
        // The thread's room has shrunk by what it read.
        self.room = (usize::MAX, usize::MAX);
        for (read, born) in reads {
            match read {
                Ok(payload) if self.shedding.admit_all(payload.count()) => {
                    fresh.extend(self.number(now, born, payload, None))
                }
                Ok(payload) => {
                    for tuple in singles(&payload) {
                        let shed = (!self.shedding.admit()).then_some(Fault::Dropped { half_done: false });
                        fresh.extend(self.number(
                            now,
                            born,
                            if shed.is_some() { Payload::empty(1) } else { tuple },
                            shed,
                        ));
                    }
                }
                Err(error) => fresh.extend(self.number(now, born, Payload::empty(1), Some(Fault::failed(&error)))),
            }
        }
        // The watermark goes first, so that whoever gets the tuples knows their span.
        self.publish(Audience::Nobody, out);
        out.push(Output::Emit(fresh));
    }

    fn number(&mut self, now: Instant, born: Instant, payload: Payload, fault: Option<Fault>) -> Option<Batch> {
        let window = self.window.as_mut()?;
        let key = Key { stream: self.stream.id, seq: window.next_seq(), path: 0 };
        let (stamp, end) = (born.saturating_duration_since(self.epoch).as_micros() as u64, self.end.is_some());
        let batch = Batch { key, payload, fault, end, born, stamp, waited: Duration::ZERO, queued_at: now };
        window.push(born, batch.clone());
        Some(batch)
    }

    fn tick(&mut self, out: &mut Vec<Output>) {
        self.shedding.next_round();
        let Some(window) = self.window.as_mut().filter(|_| self.stream.is_flowing()) else { return };
        let is_empty = window.unconfirmed() == 0;
        self.still_ticks = if is_empty { 0 } else { self.still_ticks + 1 };
        if self.end.is_some() && self.still_ticks >= STALLED_TICKS {
            window.stop_waiting_for_latency();
        }
        if let Some(ticks) = &mut self.idle_ticks {
            *ticks = if is_empty { *ticks + 1 } else { 0 };
            if *ticks == IDLE_TICKS {
                self.idle_ticks = None;
                out.push(Output::Busy(false));
            }
        }
        // Devices that get no requests have tuples to forget too, and a note may have been lost. With no master, this
        // is also how they know that the run goes on.
        if self.idle_ticks.is_some() || !self.view.hears(self.view.master) {
            self.publish(Audience::Everyone, out);
        }
    }

    fn publish(&mut self, audience: Audience, out: &mut Vec<Output>) {
        let Some(window) = &self.window else { return };
        let old = &self.watermark;
        let new = Watermark {
            // The end marker is forgotten with its stream, so that no sink takes it for a tuple that was dropped.
            floor: window.floor().min(self.end.unwrap_or(u64::MAX)),
            counts: window.counts(),
            span: window.span(),
            reach: self.full.values().copied().min(),
            watchers: self.view.plan.watchers().map(|watcher| watcher.status.incarnation).collect(),
            ..*old
        };
        let audience = match audience {
            _ if new.ceiling() != old.ceiling() => Audience::Everyone,
            Audience::Nobody if new == *old && old.serial > 0 => return,
            Audience::Nobody if new.watchers != old.watchers => Audience::Hubs,
            audience => audience,
        };
        if new.floor > old.floor {
            self.still_ticks = 0;
        }
        self.watermark = Watermark { serial: old.serial + 1, ..new };
        out.push(Output::Watermark(self.watermark.clone(), audience));
    }

    fn pump(&mut self, now: Instant, out: &mut Vec<Output>) {
        if let Some(deadline) = self.stop_by {
            if self.thread_ended || deadline <= now {
                out.push(Output::Stopped(self.report()));
            }
            return;
        }
        let Some(next) = self.window.as_ref().filter(|_| self.stream.is_flowing()).map(Window::next_seq) else {
            return;
        };
        if let (Some(reason), None) = (self.ending.clone(), self.end) {
            self.end = Some(next);
            self.publish(Audience::Nobody, out);
            let marker = self.number(now, now, Payload::empty(1), reason.as_deref().map(Fault::failed));
            self.window.iter_mut().for_each(Window::close);
            let gap = |error| Gap { source: self.stream.name.clone(), seq: next.max(self.stream.write_from), error };
            out.extend(reason.map(gap).map(Output::Gap));
            out.push(Output::Emit(marker.into_iter().collect()));
        }
        let Some(window) = &mut self.window else { return };
        let expired = window.expire(now);
        let (room, is_busy, is_finished, counts) =
            (window.room(), window.unconfirmed() > 0, window.is_finished(), window.counts());
        self.publish(if expired { Audience::Hubs } else { Audience::Nobody }, out);
        if is_busy && self.idle_ticks.replace(0).is_none() {
            out.push(Output::Busy(true));
        }
        if std::mem::replace(&mut self.room, room) != room && self.end.is_none() {
            out.push(order(SourceOrder::Room(room.0, room.1)));
        }
        if let Some(end) = self.end.filter(|_| is_finished) {
            self.stream.state = StreamState::Finished { end, counts };
            self.publish(Audience::Everyone, out);
            out.extend([Output::Busy(false), Output::Stream(Ok(Some(self.stream.clone())))]);
        }
    }

    fn report(&self) -> Box<ActorReport> {
        let window = self.window.as_ref();
        let read = self.end.or(window.map(Window::next_seq)).unwrap_or(self.stream.first);
        let (kept, emitted) =
            (window.map_or(0, Window::unconfirmed) as u64, read.saturating_sub(self.stream.write_from));
        let is_stalled = self.still_ticks >= STALLED_TICKS && self.view.topology.is_watched(self.stream.source);
        Box::new(ActorReport {
            mailbox: kept,
            tuples_in: emitted,
            tuples_out: emitted,
            holding: kept > 0,
            holdup: is_stalled.then_some(Holdup::Unconfirmed(self.stream.id, self.watermark.floor)),
            detail: Detail::Source {
                stream: self.stream.id,
                name: self.stream.name.clone(),
                live: self.stream.live,
                rate: self.options.rate,
                held_back: self.end.is_none() && window.is_some_and(Window::is_nearly_full),
                read,
                ended: self.end.is_some(),
                trouble: self.ending.clone().unwrap_or(self.trouble.clone()),
            },
            ..ActorReport::new(ActorKind::Source, Some(self.stream.source))
        })
    }
}

impl Machine for Source {
    type Input = Input;
    type Output = Output;

    fn handle(&mut self, now: Instant, input: Input, out: &mut Vec<Output>) {
        match input {
            Input::Thread(Feedback::Source(event)) => self.hear(now, event, out),
            Input::Sample => return out.push(Output::Report(self.report())),
            _ if self.stop_by.is_some() => return,
            Input::View(view) => {
                self.view = view;
                self.follow(now, out);
            }
            Input::Note(_, PeerNote::Confirm(it)) => {
                self.shedding.hear(it.dropped_half_done);
                let latency = it.latency.map(plausible);
                self.window.iter_mut().for_each(|window| window.confirm(now, it.sink, it.next, it.counts, latency));
            }
            Input::Note(from, PeerNote::Full(Some(reach))) => drop(self.full.insert(from, reach)),
            Input::Note(from, PeerNote::Full(None)) => drop(self.full.remove(&from)),
            Input::Sharers(count) => self.window.iter_mut().for_each(|window| window.set_sharers(count)),
            Input::Tick => self.tick(out),
            Input::Leave => self.close(Some("its device was stopped before the rest was read"), out),
            Input::Stop(_) => {
                self.close(None, out);
                self.stop_by = Some(now + CLOSE_WITHIN);
            }
            _ => return,
        }
        self.pump(now, out);
    }

    fn next_wake(&self) -> Option<Instant> {
        self.stop_by.or(self.window.as_ref().and_then(Window::expiry))
    }

    fn wake(&mut self, now: Instant, out: &mut Vec<Output>) {
        self.pump(now, out);
    }
}

fn order(order: SourceOrder) -> Output {
    Output::Thread(Order::Source(order))
}
