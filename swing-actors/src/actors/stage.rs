//! The stage actor: a stateful unit or a join. It applies each tuple once and in order, keeps the
//! output until the sinks have confirmed it, and answers a duplicate with that output.

use std::{
    rc::Rc,
    sync::{
        Arc,
        mpsc::{self, SyncSender},
    },
    time::Instant,
};

use actix::{Actor, ActorContext, AsyncContext, Context, Handler};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{
    lanes::{Lane, Lanes},
    messages::{Deliver, Guard, Sample, Sampled, Signal},
    run::Run,
    stage_thread::{News, StageThread, Step},
    supervisor::Update,
    threads::{self, FINISH_WITHIN, Stride},
};
use crate::{
    envelope::{Envelope, Fault},
    graph::{Interrupter, erased::BuildStage, payload::Payload, topology::Seat},
    ids::{Key, NodeId, StreamId},
    membership::{Hosting, StreamInfo},
    observation::{ActorKind, ActorReport},
    ordering::{Parts, Side, ZipStep, zip_step},
    protocol::Response,
    series::{Series, Shelf, count_all},
};

type Outputs = Shelf<Envelope>;

pub(super) struct StageActor {
    run: Rc<Run>,
    node: NodeId,
    seat: Seat,
    build: BuildStage,
    lanes: Lanes<Outputs>,
    /// The thread starts with the first tuple, since most devices never get one.
    thread: Option<SyncSender<Vec<Step>>>,
    interrupters: FxHashMap<Option<StreamId>, Interrupter>,
    working: bool,
    stride: Stride,
    stopping: Option<Guard>,
    report: ActorReport,
}

impl StageActor {
    pub fn new(run: Rc<Run>, node: NodeId, seat: Seat, build: BuildStage) -> Self {
        // One that is placed like a unit is work for its device. The others are parts of a source or a sink.
        let kind = if run.topology.node(node).is_placeable() { ActorKind::Unit } else { ActorKind::Stage };
        Self {
            lanes: Lanes(Vec::new()),
            thread: None,
            interrupters: FxHashMap::default(),
            working: false,
            stride: Stride(1),
            stopping: None,
            report: ActorReport::new(kind, Some(node)),
            run,
            node,
            seat,
            build,
        }
    }

    fn pump(&mut self, ctx: &mut Context<Self>) {
        for lane in &mut self.lanes.0 {
            let floor = self.run.mark(lane.stream.id).floor;
            lane.reorder.skip_to(floor);
            lane.state.forget_below(floor);
        }
        if self.working || self.stopping.is_some() {
            return;
        }
        let steps = self.next_steps();
        if steps.is_empty() {
            return;
        }
        if self.thread.is_none() {
            let per_source = self.seat == Seat::WithSource;
            let worker = StageThread {
                build: self.build.clone(),
                setup: self.run.setup(),
                per_source,
                actor: ctx.address().recipient(),
            };
            let (thread, inbox) = mpsc::sync_channel(1);
            match threads::spawn(&self.run.topology.node(self.node).name, move || worker.serve(inbox)) {
                Ok(()) => self.thread = Some(thread),
                Err(error) => self.run.fail(self.node, &format!("{error:#}")),
            }
        }
        self.working = self.thread.as_ref().is_some_and(|thread| thread.try_send(steps).is_ok());
    }

    fn next_steps(&mut self) -> Vec<Step> {
        let (now, mut steps) = (Instant::now(), Vec::new());
        while self.seat == Seat::Master && steps.len() < self.stride.0 && self.zip(now, &mut steps) {}
        let paired = if self.seat == Seat::Master { self.paired_lanes() } else { [None; 2] };
        for (_, lane) in self.lanes.0.iter_mut().enumerate().filter(|(index, _)| !paired.contains(&Some(*index))) {
            let stream = lane.stream.clone();
            steps.extend(lane.release_all(now, self.stride.0).map(|parts| step(&self.run, self.node, &stream, parts)));
        }
        steps
    }

    /// For a join of different sources, the earliest running stream on each side.
    fn paired_lanes(&self) -> [Option<usize>; 2] {
        let running = |lane: &Lane<Outputs>| !lane.ended && lane.absent_since.is_none();
        [true, false].map(|left| self.lanes.0.iter().position(|lane| running(lane) && self.is_left(lane) == left))
    }

    fn is_left(&self, lane: &Lane<Outputs>) -> bool {
        self.run.topology.left_paths(lane.stream.source, self.node) > 0
    }

    /// Takes one step of a join of different sources, if there is one to take.
    fn zip(&mut self, now: Instant, steps: &mut Vec<Step>) -> bool {
        let [left, right] = self.paired_lanes();
        let side = |index: Option<usize>, is_left: bool| match index.map(|index| &self.lanes.0[index].reorder) {
            Some(reorder) => match reorder.peek() {
                Some(envelope) if envelope.end => Side::Ending,
                Some(_) => Side::Ready(reorder.next_seq()),
                None => Side::Awaiting(reorder.next_seq()),
            },
            None if self.lanes.0.iter().any(|lane| self.is_left(lane) == is_left) => Side::Over,
            None => Side::Awaiting(0),
        };
        let Some(zipped) = zip_step(side(left, true), side(right, false)) else { return false };
        let mut take_one = |index: usize| {
            let parts = self.lanes.0[index].release(now, 1)?;
            Some(step(&self.run, self.node, &self.lanes.0[index].stream, parts))
        };
        let mut left = left.filter(|_| zipped != ZipStep::Right).and_then(&mut take_one);
        let mut right = right.filter(|_| zipped != ZipStep::Left).and_then(take_one);
        if let (Some(left), Some(right)) = (&mut left, &mut right) {
            // The pair travels on as the left tuple. The right one goes on empty, to be confirmed.
            left.sides[1] = std::mem::take(&mut right.sides[1]);
            if right.output.fault.is_some() {
                left.sides = Default::default();
            }
        }
        steps.extend(left.into_iter().chain(right));
        true
    }
}

fn step(run: &Run, node: NodeId, stream: &Arc<StreamInfo>, parts: Parts<Envelope>) -> Step {
    let slowest = parts.iter().min_by_key(|part| part.waited).unwrap_or(&parts[0]);
    let (payload, fault) = (Payload::empty(slowest.count()), Fault::worst(&parts).cloned());
    let output = Envelope { key: Key { path: 0, ..slowest.key }, payload, fault, ..*slowest };
    let mut sides: [SmallVec<_>; 2] = Default::default();
    if output.fault.is_none() || run.topology.node(node).left_inputs.is_none() {
        let left_paths = run.topology.left_paths(stream.source, node);
        parts.into_iter().for_each(|part| sides[usize::from(part.key.path >= left_paths)].push(part.payload));
    }
    Step { stream: stream.clone(), sides, output }
}

impl Actor for StageActor {
    type Context = Context<Self>;

    fn stopped(&mut self, _: &mut Context<Self>) {
        self.interrupters.values().for_each(|interrupt| interrupt());
    }
}

impl Handler<Deliver> for StageActor {
    type Result = ();

    fn handle(&mut self, Deliver { envelopes, reply, arrived, .. }: Deliver, ctx: &mut Context<Self>) {
        self.report.tuples_in += count_all(envelopes.iter().filter(|envelope| !envelope.end)) as u64;
        let mut again = Vec::new();
        for envelope in envelopes {
            let Key { stream, seq, path } = envelope.key;
            let Some(lane) = self.lanes.get(stream) else { continue };
            lane.reorder.skip_to(self.run.mark(stream).floor);
            again.extend(lane.state.copies(seq..envelope.end_seq()));
            lane.reorder.insert(seq, path, Envelope { queued_at: arrived, ..envelope });
        }
        reply.send(Response::Received);
        self.run.emit(self.node, again, None);
        self.pump(ctx);
    }
}

impl Handler<News> for StageActor {
    type Result = ();

    fn handle(&mut self, news: News, ctx: &mut Context<Self>) {
        match news {
            News::Built(instance, interrupter) => self.interrupters.extend(interrupter.map(|stop| (instance, stop))),
            News::CannotBuild(reason) if self.seat == Seat::Assigned => {
                self.run.update(Update::Hosting(self.node, Hosting::Lacks(reason)));
            }
            News::CannotBuild(reason) | News::Fatal(reason) => self.run.fail(self.node, &reason),
            News::Applied { outputs, took, breaks } => {
                self.working = false;
                self.stride.learn(count_all(&outputs), took);
                self.report.busy += took;
                self.report.restarts += breaks;
                self.report.tuples_out += count_all(outputs.iter().filter(|output| !output.end)) as u64;
                for output in &outputs {
                    if let Some(lane) = self.lanes.get(output.key.stream) {
                        lane.state.fill(output.key.seq, output.clone(), 0);
                    }
                }
                self.run.emit(self.node, outputs, None);
                self.pump(ctx);
            }
            News::Finished => {
                self.interrupters.clear();
                self.thread = None;
                if self.stopping.is_some() {
                    ctx.stop();
                }
            }
        }
    }
}

impl Handler<Signal> for StageActor {
    type Result = ();

    fn handle(&mut self, signal: Signal, ctx: &mut Context<Self>) {
        match signal {
            Signal::Plan | Signal::Tick => {
                self.lanes.follow_plan(&self.run, self.node, Instant::now());
                self.pump(ctx);
            }
            Signal::Marks => self.pump(ctx),
            Signal::Stop(guard) if self.thread.take().is_some() => {
                self.stopping = Some(guard);
                ctx.run_later(FINISH_WITHIN, |_, ctx| ctx.stop());
            }
            Signal::Stop(_) | Signal::Abort => ctx.stop(),
            _ => {}
        }
    }
}

impl Handler<Sample> for StageActor {
    type Result = Sampled;

    fn handle(&mut self, _: Sample, _: &mut Context<Self>) -> Sampled {
        Sampled(ActorReport { mailbox: self.lanes.depth(), ..self.report.clone() })
    }
}
