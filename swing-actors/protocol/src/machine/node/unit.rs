//! A stateless unit on one device. It keeps an instance for each slot, gives them work as slots come free, and rebuilds
//! those that break or overrun a time limit.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use smallvec::smallvec;

use super::{
    messages::{Delivery, Input, Output, Reply},
    streams::Streams,
    task::{FINISH_WITHIN, LOOK_EVERY, RETRY_BUILD, Task},
    threads::{Feedback, InstanceEvent, InstanceOrder, Order, Severity, Step, UnitError},
};
use crate::{
    ids::NodeId,
    machine::Machine,
    membership::{Failure, Hosting},
    report::{ActorKind, ActorReport},
    routing::{Ack, Setback},
    tuple::{Batch, Payload, Series, count_all},
    wire::Response,
};

/// Credits keep the queue far below this.
const MAX_WAITING_REQUESTS: usize = 16_384;
/// The wait before rebuilding. It doubles with each break until the unit has shown that it works: after that, tuples are
/// more likely at fault, and the results behind them would wait out every pause.
const FIRST_BACKOFF: Duration = Duration::from_millis(5);
const LONGEST_BACKOFF: Duration = Duration::from_secs(2);
/// Work that is still going on at the end is a copy that lost its race, and is not waited for long.
const LOSERS_GRACE: Duration = Duration::from_millis(200);

pub(crate) struct Unit {
    slots: usize,
    streams: Streams,
    instances: Vec<Instance>,
    numbered: u64,
    /// Each with when it came.
    waiting: VecDeque<(Delivery, Instant)>,
    /// The slots that it has claimed and not yet got.
    claims: usize,
    hosting: Hosting,
    build_at: Option<Instant>,
    look_at: Option<Instant>,
    /// The longest that it has taken over a tuple.
    longest: Duration,
    leaving: bool,
    stopping_since: Option<Instant>,
    report: ActorReport,
}

struct Instance {
    number: u64,
    built: bool,
    job: Option<Job>,
}

/// One request, while an instance works on it.
struct Job {
    task: Task,
    tuples: usize,
    reply: Reply,
    time_limit: Option<Duration>,
    ack: Ack,
    /// Those that have yet to be passed on, and whether any have been.
    results: Vec<Batch>,
    emitted: bool,
    has_slot: bool,
    broke: bool,
}

impl Unit {
    pub fn new(node: NodeId, slots: u32) -> Self {
        Self {
            slots: slots as usize,
            streams: Streams::default(),
            instances: Vec::new(),
            numbered: 0,
            waiting: VecDeque::new(),
            claims: 0,
            hosting: Hosting::Preparing,
            build_at: None,
            look_at: None,
            longest: Duration::ZERO,
            leaving: false,
            stopping_since: None,
            report: ActorReport::new(ActorKind::Unit, Some(node)),
        }
    }

    fn hear(&mut self, now: Instant, number: u64, event: InstanceEvent, out: &mut Vec<Output>) {
        let Some(index) = self.instances.iter().position(|instance| instance.number == number) else { return };
        match (event, &mut self.instances[index].job) {
            (InstanceEvent::Built(Ok(())), _) => {
                self.instances[index].built = true;
                self.set_hosting(Hosting::Ready, out);
            }
            (InstanceEvent::Built(Err(UnitError { message, severity })), _) => {
                self.discard(index, out);
                out.extend((severity == Severity::Fatal).then(|| Output::Fail(Failure::new(&message))));
                self.build_at = Some(now + RETRY_BUILD);
                if self.instances.is_empty() {
                    self.set_hosting(Hosting::Lacks(message), out);
                }
            }
            (InstanceEvent::Outcomes(outcomes), Some(job)) => {
                self.longest = self.longest.max(job.task.stuck());
                let before = job.results.len();
                self.leaving |= job.take(outcomes, out);
                self.report.tuples_out += count_all(&job.results[before..]) as u64;
            }
            (InstanceEvent::Paused, Some(job)) => {
                job.task.paused = true;
                job.pass_on(out);
            }
            (InstanceEvent::Worked(took), Some(_)) => self.conclude(now, index, took, out),
            (InstanceEvent::Finished(finished), _) => {
                self.discard(index, out);
                out.extend(finished.err().map(Failure::new).map(Output::Fail));
            }
            _ => {}
        }
    }

    fn set_hosting(&mut self, hosting: Hosting, out: &mut Vec<Output>) {
        if self.hosting != hosting {
            self.hosting = hosting.clone();
            out.push(Output::Hosting(hosting));
        }
    }

    /// Uses a slot that has been granted.
    fn start(&mut self, now: Instant, out: &mut Vec<Output>) {
        self.claims = self.claims.saturating_sub(1);
        let idle = self.instances.iter_mut().find(|instance| instance.built && instance.job.is_none());
        let Some((instance, (Delivery { mut batches, time_limit, reply, .. }, came))) =
            idle.and_then(|idle| Some((idle, self.waiting.pop_front()?)))
        else {
            return out.push(Output::ReleaseSlot);
        };
        let tuples = count_all(&batches);
        batches.iter_mut().for_each(|batch| batch.leave_queue(now));
        keep_admitted(&mut batches, &self.streams);
        let step = |batch: &Batch| {
            let (stream, sides) =
                (self.streams.info(batch.key.stream)?.clone(), [smallvec![batch.payload.clone()], smallvec![]]);
            Some(Step { stream, first: batch.key.seq, count: batch.count(), sides, time: batch.time, end: false })
        };
        let Some(steps) = batches.iter().map(step).collect() else {
            return out.extend([Output::ReleaseSlot, Output::Respond(reply, Response::NotReady)]);
        };
        out.push(order(instance.number, InstanceOrder::Work(steps)));
        instance.job = Some(Job {
            tuples,
            task: Task::new(now, batches),
            ack: Ack { queued: now.saturating_duration_since(came), ..Ack::default() },
            results: Vec::new(),
            emitted: false,
            has_slot: true,
            broke: false,
            reply,
            time_limit,
        });
    }

    /// Acknowledges an instance's job, which gives back the tuples that have no outcome.
    fn conclude(&mut self, now: Instant, index: usize, busy: Duration, out: &mut Vec<Output>) {
        let Some(Job { task, tuples, reply, mut ack, results, emitted, has_slot, broke, .. }) =
            self.instances[index].job.take()
        else {
            return;
        };
        ack.setbacks.extend((task.taken..tuples).map(|place| (place as u32, Setback::NotTried)));
        self.report.busy += busy;
        out.push(Output::Ack { reply, ack: Ack { busy, ..ack }, results, emitted });
        out.extend(has_slot.then_some(Output::ReleaseSlot));
        if broke {
            self.discard(index, out);
            let doublings = if self.report.tuples_out == 0 { self.report.restarts.min(16) } else { 0 };
            self.build_at = Some(now + (FIRST_BACKOFF * (1 << doublings)).min(LONGEST_BACKOFF));
            self.report.restarts += 1;
        }
    }

    fn discard(&mut self, index: usize, out: &mut Vec<Output>) {
        let instance = self.instances.remove(index);
        out.push(order(instance.number, InstanceOrder::Discard));
        if let Some(job) = instance.job {
            out.extend(
                job.has_slot
                    .then_some(Output::ReleaseSlot)
                    .into_iter()
                    .chain([Output::Respond(job.reply, Response::Lost)]),
            );
        }
    }

    /// Passes on what slow batches have finished, and stops instances that overrun their limit.
    fn look(&mut self, now: Instant, out: &mut Vec<Output>) {
        for index in (0..self.instances.len()).rev() {
            let Some(job) = &mut self.instances[index].job else { continue };
            // Results that are all there wait for their ACK.
            if job.task.next_key().is_some() {
                job.pass_on(out);
            }
            if job.task.overruns(job.time_limit) {
                job.ack.setbacks.push((job.task.taken as u32, Setback::TimedOut));
                job.task.pop(1);
                job.broke = true;
                let took = now.saturating_duration_since(job.task.started);
                self.conclude(now, index, took, out);
            }
        }
    }

    /// Refuses the waiting requests that would wait for long: others may be able to serve them.
    fn hand_back(&mut self, out: &mut Vec<Output>) {
        let is_overdue =
            |instance: &Instance| instance.job.as_ref().is_some_and(|job| job.task.holdup(self.longest).is_some());
        let is_blocked = self.instances.len() >= self.slots && self.instances.iter().all(is_overdue);
        let is_closed = self.leaving || is_blocked || matches!(self.hosting, Hosting::Lacks(_));
        // An idle instance runs even what is no longer needed, or a device behind a slow link would never be measured.
        let mut idle = self.instances.iter().filter(|instance| instance.built && instance.job.is_none()).count();
        self.waiting.retain(|(request, _)| {
            let is_admitted = |batch: &Batch| self.streams.room(batch.key.stream, batch.key.seq) > 0;
            let is_needed = |batch: &Batch| idle > 0 || batch.end_seq() > self.streams.floor(batch.key.stream);
            let stays =
                !is_closed && request.batches.first().is_some_and(is_admitted) && request.batches.iter().any(is_needed);
            idle = idle.saturating_sub(usize::from(stays));
            out.extend((!stays).then_some(Output::Respond(request.reply, Response::NotReady)));
            stays
        });
    }

    /// Lets paused instances go on once there is room for their results. Until then they need no slot.
    fn resume(&mut self, out: &mut Vec<Output>) {
        for instance in &mut self.instances {
            let Some(job) = instance.job.as_mut().filter(|job| job.task.paused) else { continue };
            if self.leaving || job.task.may_go_on(&self.streams) {
                job.task.paused = false;
                out.push(order(instance.number, InstanceOrder::Resume));
            } else if std::mem::take(&mut job.has_slot) {
                out.push(Output::ReleaseSlot);
            }
        }
    }

    fn pump(&mut self, now: Instant, out: &mut Vec<Output>) {
        self.hand_back(out);
        self.resume(out);
        if let Some(since) = self.stopping_since {
            return self.wind_down(now.saturating_duration_since(since), out);
        }
        if self.look_at.take_if(|at| *at <= now).is_some() {
            self.look(now, out);
        }
        self.build_at = self.build_at.filter(|at| now < *at);
        let is_paused = |instance: &Instance| instance.job.as_ref().is_some_and(|job| job.task.paused);
        let wanted = match self.hosting {
            // The oldest tuples must get past those whose results wait for them.
            Hosting::Ready if !self.waiting.is_empty() && self.instances.iter().all(is_paused) => {
                self.instances.len() + 1
            }
            Hosting::Ready => self.slots,
            // One at first, so that a unit that cannot be built fails once rather than once a slot.
            _ => 1,
        };
        while self.build_at.is_none() && self.instances.len() < wanted {
            self.numbered += 1;
            self.instances.push(Instance { number: self.numbered, built: false, job: None });
            out.push(order(self.numbered, InstanceOrder::Build(Default::default())));
        }
        let idle = self.instances.iter().filter(|instance| instance.built && instance.job.is_none()).count();
        for (request, _) in self.waiting.iter().take(idle).skip(self.claims) {
            self.claims += 1;
            out.push(Output::ClaimSlot(request.batches.first().map_or(now, |first| first.born)));
        }
        let is_working = self.instances.iter().any(|instance| instance.job.is_some());
        self.look_at = is_working.then(|| self.look_at.unwrap_or(now + LOOK_EVERY));
    }

    fn wind_down(&mut self, stopping_for: Duration, out: &mut Vec<Output>) {
        for index in (0..self.instances.len()).rev() {
            let is_hopeless = !self.instances[index].built || self.instances[index].job.is_some();
            if stopping_for >= if is_hopeless { LOSERS_GRACE } else { FINISH_WITHIN } {
                self.discard(index, out);
            }
        }
        out.extend(self.instances.is_empty().then(|| Output::Stopped(Box::new(self.report.clone()))));
    }

    fn sample(&self, now: Instant) -> Box<ActorReport> {
        let tasks = || self.instances.iter().filter_map(|instance| Some(&instance.job.as_ref()?.task));
        Box::new(ActorReport {
            mailbox: self.waiting.iter().map(|(request, _)| count_all(&request.batches) as u64).sum(),
            busy: self.report.busy + tasks().map(|task| now.saturating_duration_since(task.started)).sum::<Duration>(),
            holding: tasks().next().is_some(),
            holdup: tasks().filter_map(|task| task.holdup(self.longest)).min(),
            ..self.report.clone()
        })
    }
}

impl Job {
    /// Returns whether an error ends the run.
    fn take(&mut self, outcomes: Vec<Result<Payload, UnitError>>, out: &mut Vec<Output>) -> bool {
        let mut is_fatal = false;
        for outcome in outcomes {
            let Some((place, _, UnitError { message, severity })) = self.task.take(outcome, &mut self.results) else {
                continue;
            };
            self.broke |= severity > Severity::Failed;
            is_fatal |= severity == Severity::Fatal;
            out.extend((severity == Severity::Fatal).then(|| Output::Fail(Failure::new(&message))));
            self.ack.setbacks.push((place as u32, if is_fatal { Setback::NotTried } else { Setback::Failed(message) }));
        }
        is_fatal
    }

    fn pass_on(&mut self, out: &mut Vec<Output>) {
        if !self.results.is_empty() {
            self.emitted = true;
            out.push(Output::Emit(std::mem::take(&mut self.results)));
        }
    }
}

impl Machine for Unit {
    type Input = Input;
    type Output = Output;

    fn handle(&mut self, now: Instant, input: Input, out: &mut Vec<Output>) {
        match input {
            Input::Deliver(request) if self.waiting.len() == MAX_WAITING_REQUESTS => {
                out.push(Output::Respond(request.reply, Response::NotReady));
            }
            Input::Deliver(request) => {
                self.report.tuples_in += count_all(&request.batches) as u64;
                self.waiting.push_back((request, now));
            }
            Input::Slot => self.start(now, out),
            Input::Thread(Feedback::Instance(number, event)) => self.hear(now, number, event, out),
            Input::Watermark(watermark) => self.streams.set_watermark(&watermark),
            Input::View(view) => drop(self.streams.follow(&view)),
            Input::Leave => self.leaving = true,
            Input::Stop(_) => {
                (self.leaving, self.stopping_since) = (true, Some(now));
                out.extend(self.instances.iter().map(|instance| order(instance.number, InstanceOrder::Finish)));
            }
            Input::Sample => return out.push(Output::Report(self.sample(now))),
            _ => return,
        }
        self.pump(now, out);
    }

    fn next_wake(&self) -> Option<Instant> {
        let is_hopeless = |instance: &Instance| !instance.built || instance.job.is_some();
        match self.stopping_since {
            Some(since) if self.instances.iter().any(is_hopeless) => Some(since + LOSERS_GRACE),
            Some(since) => Some(since + FINISH_WITHIN),
            None => self.look_at.into_iter().chain(self.build_at).min(),
        }
    }

    fn wake(&mut self, now: Instant, out: &mut Vec<Output>) {
        self.pump(now, out);
    }
}

/// Cuts a request short at the first tuple that there is no room for.
fn keep_admitted(batches: &mut Vec<Batch>, streams: &Streams) {
    let room = |batch: &Batch| streams.room(batch.key.stream, batch.key.seq);
    if let Some(cut) = batches.iter().position(|batch| room(batch) < batch.count()) {
        let last = batches.drain(cut..).next().filter(|batch| room(batch) > 0);
        batches.extend(last.map(|batch| batch.slice(0..room(&batch))));
    }
}

fn order(instance: u64, order: InstanceOrder) -> Output {
    Output::Thread(Order::Instance(instance, order))
}
