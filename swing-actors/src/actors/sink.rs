//! The reorder sink actor: it drops duplicates, hands each source's results to the sink's thread in
//! order, and tells the source how far the thread has come.

use std::{
    collections::VecDeque,
    rc::Rc,
    sync::{
        Arc,
        mpsc::{self, SyncSender},
    },
    time::{Duration, Instant},
};

use actix::{Actor, ActorContext, AsyncContext, Context, Handler};
use parking_lot::Mutex;

use super::{
    lanes::{Lane, Lanes},
    messages::{Deliver, Guard, Sample, Sampled, Signal},
    run::Run,
    sink_thread::{Desk, News, Page, Receipt, SinkThread},
    supervisor::Update,
    threads::{self, Stride},
};
use crate::{
    Output,
    envelope::{Envelope, Fault},
    graph::{erased::OpenSink, topology::Seat},
    ids::NodeId,
    latency::LatencyMeter,
    membership::Hosting,
    observation::{ActorKind, ActorReport, Detail, SinkCounts},
    protocol::{Failure, Note, Response, ToSource},
    series::{Series, count_all},
};

/// The path's latency is the median of this many samples, so that one straggler does not stretch
/// the reorder span.
const LATENCY_SAMPLES: usize = 9;
/// While live results come at least this often, each is confirmed when the next arrives, which saves a wake-up.
const STEADY: Duration = Duration::from_millis(100);

pub(super) struct SinkActor {
    run: Rc<Run>,
    node: NodeId,
    opening: Option<(OpenSink, Output)>,
    lanes: Lanes<LaneState>,
    thread: Option<SyncSender<Vec<Page>>>,
    desk: Arc<Mutex<Desk>>,
    working: bool,
    last_handed: Instant,
    stride: Stride,
    counts: SinkCounts,
    meter: LatencyMeter,
    /// Whether the progress bar follows this sink.
    leads: bool,
    stopping: Option<Guard>,
    report: ActorReport,
}

#[derive(Default)]
struct LaneState {
    /// Everything below has been written.
    written: u64,
    /// Whether an envelope has come. What a late watcher missed before that was not dropped.
    begun: bool,
    latencies: VecDeque<Duration>,
    dropped_half_done: u64,
}

impl SinkActor {
    pub fn new(run: Rc<Run>, node: NodeId, open: OpenSink, output: Output, leads: bool) -> Self {
        let local = run.topology.node(node).seat() == Some(Seat::WithSource);
        Self {
            opening: Some((open, output)),
            lanes: Lanes(Vec::new()),
            thread: None,
            desk: Arc::default(),
            working: true,
            last_handed: Instant::now(),
            stride: Stride(1),
            counts: SinkCounts { local, ..SinkCounts::default() },
            meter: LatencyMeter::default(),
            stopping: None,
            report: ActorReport::new(ActorKind::Sink, Some(node)),
            run,
            node,
            leads,
        }
    }

    fn pump(&mut self) {
        self.catch_up();
        let receipt = {
            let mut desk = self.desk.lock();
            desk.is_awaited = true;
            desk.receipt.take()
        };
        receipt.into_iter().for_each(|receipt| self.account_for(receipt));
        if !self.working {
            self.hand_over(Instant::now());
        }
        if self.leads {
            let streams = || self.lanes.0.iter().map(|lane| &lane.stream);
            let mut progress = self.run.host.boards.progress.lock();
            progress.done = self.counts.delivered + self.counts.dropped + self.counts.failed;
            progress.expected = streams().map(|s| Some(s.expected?.saturating_sub(s.write_from))).sum();
        }
    }

    /// Gives the thread the results whose turn has come.
    fn hand_over(&mut self, now: Instant) {
        let (mut pages, mut can_wait) = (Vec::new(), now < self.last_handed + STEADY);
        for lane in &mut self.lanes.0 {
            let released: Vec<_> = lane.release_all(now, self.stride.0).collect();
            for parts in released.iter().filter(|parts| !parts[0].end && Fault::worst(parts).is_none()) {
                self.meter.record(now.saturating_duration_since(parts[0].born), parts[0].count());
            }
            if !released.is_empty() {
                can_wait &= lane.stream.live && !lane.ended && lane.reorder.peek().is_none();
                pages.push(Page(lane.stream.clone(), released));
            }
        }
        if !pages.is_empty() {
            (self.desk.lock().is_awaited, self.last_handed) = (!can_wait, now);
            self.working = self.thread.as_ref().is_some_and(|thread| thread.try_send(pages).is_ok());
        }
    }

    fn account_for(&mut self, Receipt { reached, tally, tuples, took }: Receipt) {
        self.working = false;
        self.stride.learn(tuples, took);
        self.report.busy += took;
        self.report.tuples_out += tally.delivered;
        self.counts.delivered += tally.delivered;
        self.counts.dropped += tally.dropped;
        self.counts.failed += tally.failed;
        for (stream, next) in reached {
            let Some(index) = self.lanes.0.iter().position(|lane| lane.stream.id == stream) else { continue };
            self.lanes.0[index].state.written = next;
            self.confirm(&self.lanes.0[index]);
        }
    }

    /// Skips what the source has given up.
    fn catch_up(&mut self) {
        for lane in &mut self.lanes.0 {
            let skipped = lane.reorder.skip_to(self.run.mark(lane.stream.id).floor);
            if lane.state.begun || self.run.is_master() {
                self.counts.dropped += skipped;
            }
        }
    }

    fn confirm(&self, lane: &Lane<LaneState>) {
        let mut latencies = Vec::from(lane.state.latencies.clone());
        latencies.sort_unstable();
        let latency = latencies.get(latencies.len() / 2).copied();
        let progress = ToSource::Progress {
            sink: self.node,
            next: lane.state.written,
            latency,
            dropped_half_done: lane.state.dropped_half_done,
        };
        self.run.post(lane.stream.device, Note::ToSource(lane.stream.id, progress));
    }
}

impl Actor for SinkActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        let Some((open, output)) = self.opening.take() else { return };
        let writer = SinkThread { open, output, desk: self.desk.clone(), actor: ctx.address().recipient() };
        let (thread, inbox) = mpsc::sync_channel(1);
        match threads::spawn(&self.run.topology.node(self.node).name, move || writer.run(inbox)) {
            Ok(()) => self.thread = Some(thread),
            Err(error) => self.run.update(Update::Broke(self.node, Failure::of(&error))),
        }
        self.lanes.follow_plan(&self.run, self.node, Instant::now());
    }
}

impl Handler<Deliver> for SinkActor {
    type Result = ();

    fn handle(&mut self, Deliver { envelopes, reply, arrived, .. }: Deliver, _: &mut Context<Self>) {
        self.report.tuples_in += count_all(&envelopes) as u64;
        self.catch_up();
        let mut timed = None;
        for envelope in envelopes {
            let key = envelope.key;
            let Some(Lane { state, reorder, .. }) = self.lanes.get(key.stream) else { continue };
            state.begun = true;
            match envelope.fault {
                Some(Fault::Dropped { half_done: true }) => state.dropped_half_done += envelope.count() as u64,
                // One sample a request is enough. Late tuples count, or a span that is too short would stay so.
                None if !envelope.end && timed.replace(key.stream) != Some(key.stream) => {
                    state.latencies.truncate(LATENCY_SAMPLES - 1);
                    let age = arrived.saturating_duration_since(envelope.born);
                    state.latencies.push_front(age.saturating_sub(envelope.waited));
                }
                _ => {}
            }
            reorder.insert(key.seq, key.path, Envelope { queued_at: arrived, ..envelope });
        }
        reply.send(Response::Received);
        self.pump();
    }
}

impl Handler<News> for SinkActor {
    type Result = ();

    fn handle(&mut self, news: News, ctx: &mut Context<Self>) {
        match news {
            News::Opened => {
                self.working = false;
                self.run.update(Update::Hosting(self.node, Hosting::Ready));
            }
            News::Wrote => {}
            News::Closed(failure) => {
                self.thread = None;
                failure.into_iter().for_each(|failure| self.run.update(Update::Broke(self.node, failure)));
                return if self.stopping.is_some() {
                    ctx.stop()
                };
            }
        }
        self.pump();
    }
}

impl Handler<Signal> for SinkActor {
    type Result = ();

    fn handle(&mut self, signal: Signal, ctx: &mut Context<Self>) {
        match signal {
            Signal::Plan => self.lanes.follow_plan(&self.run, self.node, Instant::now()),
            Signal::Tick => {
                self.meter.next_second();
                // Repeated, because a note is lost with its connection.
                self.lanes.0.iter().filter(|lane| lane.state.begun).for_each(|lane| self.confirm(lane));
            }
            Signal::Ask { from, stream, sink, cause } if sink == self.node => {
                let ranges = self.lanes.get(stream).map(|lane| lane.reorder.received()).unwrap_or_default();
                self.run.post(from, Note::ToSource(stream, ToSource::Received { ranges, cause }));
            }
            // No time limit: closing a file may take long, and cutting it short would lose results.
            Signal::Stop(guard) if self.thread.take().is_some() => self.stopping = Some(guard),
            Signal::Stop(_) | Signal::Abort => ctx.stop(),
            _ => {}
        }
        self.pump();
    }
}

impl Handler<Sample> for SinkActor {
    type Result = Sampled;

    fn handle(&mut self, _: Sample, _: &mut Context<Self>) -> Sampled {
        self.pump();
        let counts = SinkCounts { latency: self.meter.overall(), recent_latency: self.meter.recent(), ..self.counts };
        Sampled(ActorReport { mailbox: self.lanes.depth(), detail: Detail::Sink(counts), ..self.report.clone() })
    }
}
