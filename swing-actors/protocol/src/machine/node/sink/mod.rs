//! The reorder sink: it drops duplicates, hands each source's results to the sink's thread in order, and tells the
//! source how far that thread has come.

mod buffer;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use self::buffer::StreamBuffer;
use super::{
    messages::{Input, Output},
    streams::Gauge,
    task::Stride,
    threads::{Entry, Feedback, Order, SinkEvent, SinkOrder},
};
use crate::{
    ids::{NodeId, StreamId},
    machine::Machine,
    membership::{Gap, Hosting, Seat, StreamInfo, View},
    report::{ActorKind, ActorReport, Detail, Holdup, LatencyMeter, SinkCounts},
    state::{Recorder, Resume},
    topology::Placement,
    tuple::{Counts, Series, count_all},
    wire::{PeerNote, Response},
};

/// While live results come at least this often, each is confirmed when the next arrives, which saves a wake-up.
const STEADY: Duration = Duration::from_millis(100);
/// With a write under way for this many ticks, the user hears of it.
const BLOCKED_TICKS: u32 = 5;

pub(crate) struct Sink {
    view: Arc<View>,
    node: NodeId,
    /// Whether it takes only this device's streams.
    local: bool,
    /// Whether the progress bar follows it.
    leads: bool,
    buffers: Vec<StreamBuffer>,
    /// The counts of the streams that have left the plan.
    retired: Counts,
    recorder: Option<Recorder>,
    thread: Thread,
    last_handed: Instant,
    stride: Stride,
    meter: LatencyMeter,
    /// Whether any stream has ended here, and whether any has had a gap.
    any_ended: bool,
    any_gap: bool,
    stopping: bool,
    gauge: Gauge,
    report: ActorReport,
}

enum Thread {
    Unopened,
    Opening,
    Idle,
    /// With the stream of each entry, the number of tuples, and the ticks that it has taken.
    Writing(Vec<StreamId>, usize, u32),
    Closing,
    Ended,
}

impl Sink {
    pub fn new(now: Instant, view: Arc<View>, node: NodeId, resume: Option<Arc<Resume>>) -> Self {
        let own = view.topology.node(node);
        Self {
            local: own.placement() == Some(Placement::WithSource),
            leads: view.topology.sink_names().first() == Some(&own.name.as_str()),
            buffers: Vec::new(),
            retired: Counts::default(),
            recorder: resume.map(|resume| Recorder::new(view.topology.clone(), resume)),
            thread: Thread::Unopened,
            last_handed: now,
            stride: Stride(1),
            meter: LatencyMeter::default(),
            any_ended: false,
            any_gap: false,
            stopping: false,
            gauge: Gauge::default(),
            report: ActorReport::new(ActorKind::Sink, Some(node)),
            view,
            node,
        }
    }

    fn follow(&mut self, view: Arc<View>) {
        self.view = view.clone();
        let View { plan, topology, .. } = &*view;
        for buffer in self.buffers.iter_mut().filter(|buffer| !buffer.closed) {
            match plan.stream(buffer.stream.id) {
                Some(stream) if stream.is_flowing() => {}
                Some(stream) => {
                    // Live input that came and went while the master was cut off from it is dropped from its output.
                    buffer.begun |= stream.live && view.is_master();
                    buffer.close(&stream.state);
                }
                None => buffer.break_off("its device has gone"),
            }
        }
        let is_mine = |stream: &&StreamInfo| stream.is_flowing() && (!self.local || stream.device == view.me);
        for stream in plan.streams.iter().filter(is_mine) {
            let paths = topology.paths(stream.source, self.node);
            if paths > 0 && self.buffers.iter().all(|buffer| buffer.stream.id != stream.id) {
                let mut buffer = StreamBuffer::new(stream, paths, self.local);
                buffer.earlier_failure = self.recorder.as_ref().and_then(|recorder| recorder.earlier_failure(stream));
                self.buffers.push(buffer);
            }
        }
        self.note_lost_state();
    }

    /// Results that follow the loss of a stateful unit's state are not those of an undisturbed run.
    fn note_lost_state(&mut self) {
        let View { plan, topology, .. } = &*self.view;
        let leads_here =
            |seat: &&Seat| seat.losses > 0 && topology.downstream(seat.node, |_| true).contains(&self.node);
        let lost: Vec<_> = plan.seats.iter().filter(leads_here).collect();
        for buffer in self.buffers.iter_mut().filter(|it| it.begun && !it.closed && !it.has_ended()) {
            let own = || lost.iter().filter(|seat| topology.paths(buffer.stream.source, seat.node) > 0);
            let (losses, latest) = (own().map(|seat| u64::from(seat.losses)).sum(), own().next_back());
            if let Some(seat) = latest.filter(|_| std::mem::replace(&mut buffer.losses, losses) < losses) {
                buffer.note_gap(&seat.loss);
            }
        }
    }

    fn buffer(&mut self, stream: StreamId) -> Option<&mut StreamBuffer> {
        self.buffers.iter_mut().find(|buffer| buffer.stream.id == stream)
    }

    fn hear(&mut self, event: SinkEvent, out: &mut Vec<Output>) {
        match (event, std::mem::replace(&mut self.thread, Thread::Idle)) {
            (SinkEvent::Opened, Thread::Opening) => out.push(Output::Hosting(Hosting::Ready)),
            (SinkEvent::Written { took, undecodable }, Thread::Writing(streams, tuples, _)) => {
                self.stride.learn(tuples, took);
                self.report.busy += took;
                for (entry, seq, error) in undecodable {
                    streams
                        .get(entry)
                        .and_then(|id| self.buffer(*id))
                        .into_iter()
                        .for_each(|it| it.recount_as_failed(seq, &error));
                }
            }
            (SinkEvent::Closed(closed), _) => {
                self.thread = Thread::Ended;
                out.extend(closed.err().map(Output::Fail));
            }
            (_, thread) => self.thread = thread,
        }
    }

    fn confirm(&self, buffer: &StreamBuffer) -> Output {
        Output::Note(buffer.stream.device, PeerNote::Confirm(buffer.confirmation((self.view.incarnation, self.node))))
    }

    /// With the thread idle, all that was released has been written.
    fn commit(&mut self, out: &mut Vec<Output>) {
        let mut has_moved = false;
        for index in 0..self.buffers.len() {
            // A gap must be written before the source may finish.
            if self.buffers[index].gaps.is_empty() && self.buffers[index].commit() {
                out.push(self.confirm(&self.buffers[index]));
                has_moved = true;
            }
        }
        if self.leads && has_moved {
            let expected = |it: &StreamBuffer| Some(it.stream.expected?.saturating_sub(it.stream.write_from));
            let expected = self.buffers.iter().try_fold(0u64, |sum, it| Some(sum.saturating_add(expected(it)?)));
            out.push(order(SinkOrder::Show { done: self.counts().total(), expected }));
        }
    }

    /// Gives the thread the gaps, and the results whose turn has come.
    fn hand_over(&mut self, now: Instant, out: &mut Vec<Output>) {
        let (mut entries, mut urgent) = (Vec::new(), now >= self.last_handed + STEADY);
        for buffer in &mut self.buffers {
            let before = entries.len();
            if buffer.gaps.is_empty() && !self.stopping {
                buffer.release(now, self.stride.0, &mut self.meter, &mut entries);
            }
            for (seq, error) in buffer.gaps.drain(..) {
                (self.any_gap, urgent) = (true, true);
                out.push(Output::Gap(Gap { source: buffer.stream.name.clone(), seq, error: error.clone() }));
                entries.push(Entry::Gap(buffer.stream.clone(), seq, error));
            }
            self.any_ended |= buffer.has_ended() && !buffer.stream.live;
            urgent |= entries.len() > before
                && (!buffer.stream.live || buffer.has_ended() || buffer.reorder.peek().is_some());
        }
        if entries.is_empty() {
            return;
        }
        let stream_of = |(Entry::Tuples(stream, _) | Entry::Gap(stream, ..)): &Entry| stream.id;
        let count = |entry: &Entry| if let Entry::Tuples(_, parts) = entry { parts[0].count() } else { 0 };
        self.thread = Thread::Writing(entries.iter().map(stream_of).collect(), entries.iter().map(count).sum(), 0);
        self.last_handed = now;
        let progress = || Vec::from_iter(self.buffers.iter().map(StreamBuffer::progress));
        let update = self.recorder.as_mut().and_then(|recorder| recorder.update(&progress())).map(Box::new);
        out.push(order(SinkOrder::Write { entries, update, urgent }));
    }

    fn pump(&mut self, now: Instant, out: &mut Vec<Output>) {
        if let Thread::Unopened = self.thread {
            self.thread = Thread::Opening;
            out.push(order(SinkOrder::Open));
        }
        // Tuples that only rebuild state are released without a write, so there may be more at once.
        while let Thread::Idle = self.thread {
            self.commit(out);
            let before = self.depth();
            self.hand_over(now, out);
            if before == self.depth() {
                break;
            }
        }
        match self.thread {
            // No time limit: closing a file may take long, and cutting it short would lose results.
            Thread::Idle if self.stopping => {
                self.thread = Thread::Closing;
                out.push(order(SinkOrder::Close { complete: self.any_ended && !self.any_gap }));
            }
            Thread::Ended if self.stopping => return out.push(Output::Stopped(self.report())),
            Thread::Idle => {
                let is_gone =
                    |buffer: &mut StreamBuffer| buffer.closed && self.view.plan.stream(buffer.stream.id).is_none();
                self.buffers.extract_if(.., is_gone).for_each(|buffer| self.retired += buffer.own_counts());
            }
            _ => {}
        }
        self.gauge.set(self.buffers.iter().map(|buffer| buffer.reorder.bytes()).sum(), out);
    }

    fn depth(&self) -> u64 {
        self.buffers.iter().map(|buffer| buffer.reorder.depth() as u64).sum()
    }

    fn counts(&self) -> Counts {
        let mut counts = self.retired;
        self.buffers.iter().for_each(|buffer| counts += buffer.own_counts());
        counts
    }

    fn report(&self) -> Box<ActorReport> {
        let Counts { delivered, dropped, failed } = self.counts();
        let streams = self.buffers.iter().filter(|buffer| buffer.begun).map(|buffer| buffer.written.clone()).collect();
        let (local, latency, recent_latency) = (self.local, self.meter.overall(), self.meter.recent());
        Box::new(ActorReport {
            mailbox: self.depth(),
            tuples_out: delivered,
            holdup: matches!(self.thread, Thread::Writing(.., BLOCKED_TICKS..) if !local).then_some(Holdup::Output),
            detail: Detail::Sink(SinkCounts { local, delivered, dropped, failed, latency, recent_latency, streams }),
            ..self.report.clone()
        })
    }
}

impl Machine for Sink {
    type Input = Input;
    type Output = Output;

    fn handle(&mut self, now: Instant, input: Input, out: &mut Vec<Output>) {
        match input {
            Input::Deliver(delivery) => {
                self.report.tuples_in += count_all(&delivery.batches) as u64;
                self.gauge.see(&delivery.batches);
                let mut last = None;
                for batch in delivery.batches {
                    let is_first = last.replace(batch.key.stream) != Some(batch.key.stream);
                    if let Some(buffer) = self.buffer(batch.key.stream) {
                        buffer.insert(now, batch, is_first);
                    }
                }
                out.push(Output::Respond(delivery.reply, Response::Received));
            }
            Input::Thread(Feedback::Sink(event)) => self.hear(event, out),
            Input::Watermark(watermark) if !self.stopping => {
                let (me, is_master) = (self.view.incarnation, self.view.is_master());
                let Some(buffer) = self.buffer(watermark.stream) else { return };
                if buffer.follow(&watermark, me, is_master) {
                    let (name, first) = (&buffer.stream.name, watermark.floor);
                    let StreamInfo { live, write_from, .. } = *buffer.stream;
                    if first > write_from && !live {
                        out.push(Output::Late(format!("it came late, so its output of {name} starts at seq {first}")));
                    } else if write_from > 0 && !is_master {
                        let late = format!("the run resumes, so its output of {name} starts at seq {write_from}");
                        out.push(Output::Late(late));
                    }
                    self.note_lost_state();
                }
            }
            Input::Checkpoint(node, checkpoint) => {
                return if let Some(recorder) = &mut self.recorder {
                    recorder.take(node, checkpoint);
                };
            }
            Input::View(view) if !self.stopping => self.follow(view),
            Input::Note(from, PeerNote::Ask { router, stream, .. }) => {
                let received = self.buffer(stream).map(|buffer| buffer.reorder.received());
                out.extend(received.map(|ranges| Output::Note(from, PeerNote::Received { router, stream, ranges })));
            }
            Input::Tick => {
                self.meter.next_second();
                if let Thread::Writing(.., ticks) = &mut self.thread {
                    *ticks += 1;
                }
                // Repeated, because a note is lost with its link.
                out.extend(self.buffers.iter().filter(|it| it.begun && !it.closed).map(|buffer| self.confirm(buffer)));
            }
            Input::Stop(reason) => {
                self.stopping = true;
                let reason = reason.as_deref().unwrap_or("the run ended early");
                self.buffers.iter_mut().for_each(|buffer| buffer.break_off(reason));
            }
            Input::Sample => return out.push(Output::Report(self.report())),
            _ => return,
        }
        self.pump(now, out);
    }
}

fn order(order: SinkOrder) -> Output {
    Output::Thread(Order::Sink(order))
}
