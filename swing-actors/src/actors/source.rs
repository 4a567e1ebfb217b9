//! The source actor: it numbers what its thread reads, keeps it in a [`Window`], and replays it
//! when a device goes or a sink stalls.

use std::{
    ffi::OsString,
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use actix::{Actor, ActorContext, AsyncContext, Context, Handler};

use super::{
    alarm::Alarm,
    host::PeerState,
    intake::{Intake, News, Read},
    messages::{FromSink, Guard, Sample, Sampled, Signal, Wake},
    run::Run,
    supervisor::Update,
};
use crate::{
    delivery::{Pace, Shedding, SinkId, Window},
    envelope::{Envelope, Fault},
    graph::{Interrupter, NodeKind, erased::OpenSource, payload::Payload},
    ids::{DeviceId, Key, NodeId, StreamId},
    membership::{Phase, Plan, StreamInfo, StreamState},
    observation::{ActorKind, ActorReport, Detail},
    protocol::{Cause, Failure, Mark, Note, ToSource},
    series::{Series, singles},
};

/// How long a stopped source has to let go of its input. One that is blocked on stdin never does.
const CLOSE_WITHIN: Duration = Duration::from_millis(300);
/// With no tuple for this long, devices are no longer watched closely, and so can let their radios sleep.
const IDLE_AFTER: Duration = Duration::from_secs(2);
/// How many of the oldest tuples a stall alone casts doubt on.
const DOUBTED_AT_A_STALL: u64 = 2;

pub(super) struct SourceActor {
    run: Rc<Run>,
    stream: StreamInfo,
    /// Its place among this device's inputs.
    position: usize,
    opening: Option<(OpenSource, OsString)>,
    intake: Arc<Intake>,
    interrupter: Option<Interrupter>,
    opened: bool,
    /// How its thread ended, once it has.
    closed: Option<Option<String>>,
    /// There is one from the start of the run.
    window: Option<Window<Envelope>>,
    shedding: Shedding,
    end_marked: bool,
    /// When it last had tuples under way, unless that is long ago.
    busy_at: Option<Instant>,
    plan: Rc<Plan>,
    sinks: Vec<SinkId>,
    /// The tuples below this may have been lost, and are replayed unless the sinks have them.
    doubtful_below: u64,
    stopping: Option<Guard>,
    alarm: Alarm,
    report: ActorReport,
}

impl SourceActor {
    pub fn new(run: Rc<Run>, node: NodeId, open: OpenSource, (position, input): (usize, OsString)) -> Self {
        let stream = StreamInfo {
            id: StreamId(rand::random()),
            device: run.host.me,
            source: node,
            name: run.topology.node(node).name.clone(),
            live: false,
            expected: None,
            state: StreamState::Flowing,
            first: 0,
            write_from: 0,
        };
        Self {
            position,
            opening: Some((open, input)),
            intake: Arc::default(),
            interrupter: None,
            opened: false,
            closed: None,
            window: None,
            shedding: Shedding::default(),
            end_marked: false,
            busy_at: None,
            plan: run.plan(),
            sinks: Vec::new(),
            doubtful_below: 0,
            stopping: None,
            alarm: Alarm::default(),
            report: ActorReport::new(ActorKind::Source, Some(node)),
            stream,
            run,
        }
    }

    fn follow_plan(&mut self, now: Instant) {
        let plan = self.run.plan();
        let old = std::mem::replace(&mut self.plan, plan.clone());
        if plan.phase == Phase::Draining {
            self.close();
        }
        if self.window.is_none()
            && plan.phase != Phase::Waiting
            && let Some(admitted) = plan.streams().find(|stream| stream.id == self.stream.id)
        {
            self.stream = admitted.clone();
            let span = self.run.host.config.span.or(self.run.topology.settings.reorder_span);
            let pace = if admitted.live { Pace::Live { span } } else { Pace::Recorded };
            self.window = Some(Window::new(now, admitted.first, pace));
            self.intake.start(admitted.first);
        }
        let Some(window) = &mut self.window else { return };
        window.set_slots(plan.members.iter().map(|member| member.status.slots.min(u16::MAX.into()) as usize).sum());
        if old.seats != plan.seats {
            // A stateful unit's new instance needs every tuple, whatever the sinks hold.
            self.doubtful_below = window.next_seq();
            self.replay(&[], Cause::Gap);
        }
        self.count_sinks(now);
        if old.members.iter().any(|member| plan.member(member.id).is_none()) {
            self.doubt_all(Cause::Loss);
        }
    }

    fn count_sinks(&mut self, now: Instant) {
        let (topology, host) = (&self.run.topology, &self.run.host);
        let master_is_away = host.state_of(self.run.master.get()) == PeerState::Down;
        let counts = |device: &DeviceId| match host.state_of(*device) {
            PeerState::Up => true,
            // Live input waits for no watcher, which will skip what it missed.
            PeerState::Suspected => !self.stream.live,
            // The master would relay to it, or else take it out of the plan.
            PeerState::Down => !master_is_away,
        };
        let reached =
            topology.of_kind(NodeKind::Sink).filter(|(sink, _)| topology.paths(self.stream.source, *sink) > 0);
        let seats = reached.filter_map(|(sink, node)| Some((sink, self.plan.seated(sink, node.seat()?, host.me))));
        self.sinks =
            seats.flat_map(|(sink, devices)| devices.into_iter().filter(counts).map(move |d| (d, sink))).collect();
        if self.window.as_mut().is_some_and(|window| window.set_sinks(now, &self.sinks)) {
            self.doubt_all(Cause::Gap);
        }
    }

    fn doubt_all(&mut self, cause: Cause) {
        self.doubtful_below = self.window.as_ref().map_or(0, Window::next_seq);
        self.ask_sinks(cause);
    }

    fn ask_sinks(&self, cause: Cause) {
        if self.window.as_ref().is_none_or(|window| self.doubtful_below <= window.floor()) {
            return;
        }
        for &(device, sink) in &self.sinks {
            self.run.post(device, Note::Ask { stream: self.stream.id, sink, cause });
        }
    }

    fn replay(&self, received: &[std::ops::Range<u64>], cause: Cause) {
        let mut again = self.window.as_ref().map_or(Vec::new(), |window| window.missing(received, self.doubtful_below));
        // The time since the stamp was lost to the failure, and says nothing of the path.
        again.iter_mut().for_each(|envelope| envelope.waited = envelope.born.elapsed());
        self.run.emit(self.stream.source, again, Some(cause));
    }

    fn close(&mut self) {
        self.intake.close();
        self.interrupter.take().inspect(|interrupt| interrupt());
        self.closed.get_or_insert(None);
    }

    fn pump(&mut self, ctx: &mut Context<Self>) {
        let Some(window) = self.window.as_mut().filter(|_| self.stream.state == StreamState::Flowing) else { return };
        let now = Instant::now();
        let mut fresh = Vec::new();
        if !self.end_marked {
            let (stream, epoch) = (self.stream.id, self.run.host.epoch);
            let mut number = |payload, fault, born: Instant, end| {
                let (key, stamp) = (Key { stream, seq: window.next_seq(), path: 0 }, (born - epoch).as_micros() as u64);
                let envelope =
                    Envelope { key, payload, fault, end, born, stamp, waited: Duration::ZERO, queued_at: now };
                window.push(born, envelope.clone());
                fresh.push(envelope);
            };
            for Read(read, born) in self.intake.take() {
                match read {
                    Ok(payload) if self.shedding.admit_all(payload.count()) => number(payload, None, born, false),
                    Ok(payload) => singles(&payload).for_each(|tuple| match self.shedding.admit() {
                        true => number(tuple, None, born, false),
                        false => number(Payload::empty(1), Some(Fault::Dropped { half_done: false }), born, false),
                    }),
                    Err(error) => number(Payload::empty(1), Some(Fault::failed(&format!("{error:#}"))), born, false),
                }
            }
            self.end_marked = self.closed.is_some();
            if self.end_marked {
                number(Payload::empty(1), None, now, true);
                window.close();
            }
            self.report.tuples_out =
                (window.next_seq() - u64::from(self.end_marked)).saturating_sub(self.stream.write_from);
        }
        if window.unconfirmed() > 0 && self.busy_at.replace(now).is_none() {
            self.run.update(Update::Busy(self.stream.id, true));
        }
        let expired = window.expire(now);
        let mark = Mark { stream: self.stream.id, floor: window.floor(), span: window.span() };
        self.run.raise_mark(mark);
        self.run.emit(self.stream.source, fresh, None);
        if expired {
            let hubs = self.plan.members.iter().filter(|member| self.plan.is_hub(&self.run.topology, member));
            hubs.for_each(|hub| self.run.post(hub.id, Note::Mark(mark)));
        }
        self.intake.set_room(window.room());
        let stalled = window.stalled(now);
        // With no failure seen, the oldest tuples are most likely just slow. Only pure units get a copy.
        if stalled && self.run.topology.all_pure() {
            self.doubtful_below = self.doubtful_below.max(window.floor() + DOUBTED_AT_A_STALL);
        }
        self.alarm.set(ctx, now, window.next_wake());
        if window.is_finished() {
            self.stream.state = StreamState::Finished(self.closed.clone().flatten());
            self.run.update(Update::Stream(self.stream.clone()));
        } else if stalled {
            self.ask_sinks(Cause::Gap);
        }
    }
}

impl Actor for SourceActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.run.wiring.borrow_mut().sources.insert(self.stream.id, ctx.address().recipient());
        if let Some(opening) = self.opening.take() {
            self.intake.open(&self.stream.name, opening, self.run.host.config.rate, ctx.address().recipient());
        }
    }

    fn stopped(&mut self, _: &mut Context<Self>) {
        self.close();
    }
}

impl Handler<News> for SourceActor {
    type Result = ();

    fn handle(&mut self, news: News, ctx: &mut Context<Self>) {
        match news {
            News::Opened(info, interrupter) => {
                (self.opened, self.interrupter) = (true, interrupter);
                self.stream.live = info.live || self.run.host.config.rate.is_some();
                self.stream.expected = info.expected;
                self.stream.name = info.name.unwrap_or(std::mem::take(&mut self.stream.name));
                self.run.update(Update::Opened(self.position, Ok(self.stream.clone())));
            }
            News::Read => {}
            News::Closed(_) if self.stopping.is_some() => return ctx.stop(),
            News::Closed(ended) => {
                self.interrupter = None;
                if let (Err(error), false) = (&ended, self.opened) {
                    self.run.update(Update::Opened(self.position, Err(Failure::of(error))));
                }
                self.closed.get_or_insert(ended.err().map(|error| format!("{error:#}")));
            }
        }
        self.pump(ctx);
    }
}

impl Handler<Signal> for SourceActor {
    type Result = ();

    fn handle(&mut self, signal: Signal, ctx: &mut Context<Self>) {
        let now = Instant::now();
        match signal {
            Signal::Plan => self.follow_plan(now),
            Signal::Peer(device, state) if self.plan.member(device).is_some() => {
                self.count_sinks(now);
                if state != PeerState::Up {
                    self.doubt_all(Cause::Loss);
                }
            }
            Signal::Tick => {
                self.shedding.next_round();
                let is_empty = self.window.as_ref().is_none_or(|window| window.unconfirmed() == 0);
                if self.busy_at.take_if(|at| is_empty && now > *at + IDLE_AFTER).is_some() {
                    self.run.update(Update::Busy(self.stream.id, false));
                }
                return;
            }
            Signal::Leave => self.close(),
            Signal::Stop(guard) if Arc::strong_count(&self.intake) > 1 => {
                self.close();
                self.stopping = Some(guard);
                ctx.run_later(CLOSE_WITHIN, |_, ctx| ctx.stop());
                return;
            }
            Signal::Stop(_) | Signal::Abort => return ctx.stop(),
            _ => return,
        }
        self.pump(ctx);
    }
}

impl Handler<FromSink> for SourceActor {
    type Result = ();

    fn handle(&mut self, FromSink(device, note): FromSink, ctx: &mut Context<Self>) {
        let Some(window) = self.window.as_mut().filter(|_| self.stopping.is_none()) else { return };
        match note {
            ToSource::Progress { sink, next, latency, dropped_half_done } => {
                self.shedding.hear(dropped_half_done);
                window.confirm(Instant::now(), (device, sink), next, latency);
            }
            ToSource::Received { ranges, cause } => self.replay(&ranges, cause),
        }
        self.pump(ctx);
    }
}

impl Handler<Wake> for SourceActor {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        self.pump(ctx);
    }
}

impl Handler<Sample> for SourceActor {
    type Result = Sampled;

    fn handle(&mut self, _: Sample, _: &mut Context<Self>) -> Sampled {
        let kept = self.window.as_ref().map_or(0, Window::unconfirmed) as u64;
        let detail = Detail::Source {
            stream: self.stream.id,
            name: self.stream.name.clone(),
            live: self.stream.live,
            rate: self.run.host.config.rate,
            held_back: !self.end_marked && self.window.as_ref().is_some_and(Window::is_nearly_full),
        };
        Sampled(ActorReport {
            mailbox: kept,
            tuples_in: self.report.tuples_out,
            holding: kept > 0,
            detail,
            ..self.report.clone()
        })
    }
}
