//! The unit actor: a stateless unit's instance on this device. It keeps a thread for each slot,
//! gives them work as slots come free, and rebuilds those that break or hang.

use std::{
    collections::VecDeque,
    rc::Rc,
    sync::{Arc, mpsc::SyncSender},
    time::{Duration, Instant},
};

use actix::{Actor, ActorContext, AsyncContext, Context, Handler};

use super::{
    alarm::Alarm,
    instance::{self, Happened, News, Order},
    job::Job,
    messages::{Deliver, Guard, Sample, Sampled, Signal, Wake},
    run::Run,
    supervisor::Update,
    threads::FINISH_WITHIN,
};
use crate::{
    Fatal, Setup,
    envelope::Envelope,
    graph::{Interrupter, erased::BuildUnit},
    ids::NodeId,
    membership::Hosting,
    observation::{ActorKind, ActorReport},
    protocol::Response,
    series::count_all,
};

/// Credits keep the queue far below this.
const MAX_WAITING_REQUESTS: usize = 16_384;
/// How often work in progress is looked at. Time limits count these looks rather than the clock,
/// so that a device that was asleep does not take its units for hung.
const WATCH_EVERY: Duration = Duration::from_millis(100);
/// The wait before rebuilding. It doubles with each break until the unit has shown that it works: after that, tuples are
/// more likely at fault, and the results behind them would wait out every pause.
const FIRST_BACKOFF: Duration = Duration::from_millis(5);
const LONGEST_BACKOFF: Duration = Duration::from_secs(2);
/// The wait before trying again to build a unit for which something is lacking.
const RETRY_SETUP: Duration = Duration::from_secs(5);
/// Hung threads cannot be killed, so only this many are left behind.
const MAX_HUNG_THREADS: usize = 32;
/// Work that is still going on at the end is a copy that lost its race, and is not waited for long.
const LOSERS_GRACE: Duration = Duration::from_millis(200);

pub(super) struct UnitActor {
    run: Rc<Run>,
    node: NodeId,
    recipe: (BuildUnit, Setup),
    instances: Vec<Instance>,
    numbered: u64,
    threads: Arc<()>,
    waiting: VecDeque<Deliver>,
    hosting: Hosting,
    build_at: Option<Instant>,
    watch_at: Option<Instant>,
    leaving: bool,
    stopping: Option<Guard>,
    alarm: Alarm,
    report: ActorReport,
}

struct Instance {
    number: u64,
    orders: SyncSender<Order>,
    built: bool,
    interrupter: Option<Interrupter>,
    job: Option<Job>,
}

impl UnitActor {
    pub fn new(run: Rc<Run>, node: NodeId, build: BuildUnit) -> Self {
        Self {
            recipe: (build, run.setup()),
            instances: Vec::new(),
            numbered: 0,
            threads: Arc::default(),
            waiting: VecDeque::new(),
            hosting: Hosting::Preparing,
            build_at: None,
            watch_at: None,
            leaving: false,
            stopping: None,
            alarm: Alarm::default(),
            report: ActorReport::new(ActorKind::Unit, Some(node)),
            node,
            run,
        }
    }

    fn pump(&mut self, ctx: &mut Context<Self>) {
        let now = Instant::now();
        if self.stopping.is_some() {
            return if self.instances.is_empty() {
                ctx.stop()
            };
        }
        if self.watch_at.take_if(|at| *at <= now).is_some() {
            self.watch(now);
        }
        self.build_at = self.build_at.filter(|at| now < *at);
        if self.build_at.is_none() {
            self.build(now, ctx);
        }
        if self.leaving || matches!(self.hosting, Hosting::Lacks(_)) {
            self.hand_back();
        }
        self.dispatch(now, ctx);
        let is_working = self.instances.iter().any(|instance| instance.job.is_some());
        self.watch_at = is_working.then(|| self.watch_at.unwrap_or(now + WATCH_EVERY));
        self.alarm.set(ctx, now, self.watch_at.into_iter().chain(self.build_at).min());
    }

    fn build(&mut self, now: Instant, ctx: &mut Context<Self>) {
        // One at first, so that a unit that cannot be built fails once rather than once a slot.
        let wanted = if self.hosting == Hosting::Ready { self.run.host.config.slots as usize } else { 1 };
        while self.instances.len() < wanted {
            if Arc::strong_count(&self.threads) > wanted + MAX_HUNG_THREADS {
                return self.cannot_build(now, "too many of its instances have hung".into());
            }
            self.numbered += 1;
            let (name, actor) = (&self.run.topology.node(self.node).name, ctx.address().recipient());
            match instance::start(name, self.numbered, self.recipe.clone(), actor, self.threads.clone()) {
                Ok(orders) => {
                    self.instances.push(Instance {
                        number: self.numbered,
                        orders,
                        built: false,
                        interrupter: None,
                        job: None,
                    });
                }
                Err(error) => return self.cannot_build(now, format!("{error:#}")),
            }
        }
    }

    fn cannot_build(&mut self, now: Instant, reason: String) {
        self.build_at = Some(now + RETRY_SETUP);
        if self.instances.is_empty() {
            self.set_hosting(Hosting::Lacks(reason));
        }
    }

    fn set_hosting(&mut self, hosting: Hosting) {
        if self.hosting != hosting {
            self.hosting = hosting.clone();
            self.run.update(Update::Hosting(self.node, hosting));
        }
    }

    fn dispatch(&mut self, now: Instant, ctx: &mut Context<Self>) {
        let (host, me) = (self.run.host.clone(), ctx.address().recipient());
        host.slots.borrow_mut().withdraw(&me);
        while let Some(next) = self.waiting.front()
            && let Some(idle) = self.instances.iter().position(|instance| instance.built && instance.job.is_none())
            && host.slots.borrow_mut().take(me.clone(), next.envelopes.first().map_or(now, |first| first.born))
            && let Some(request) = self.next_waiting()
        {
            let job = Job::new(request, host.config.pace, now);
            let _ = self.instances[idle].orders.try_send(Order::Work(job.work.clone(), self.run.streams()));
            self.instances[idle].job = Some(job);
        }
        host.wake_next_in_line();
    }

    fn next_waiting(&mut self) -> Option<Deliver> {
        self.waiting.pop_front().inspect(|next| self.report.mailbox -= count_all(&next.envelopes) as u64)
    }

    fn hand_back(&mut self) {
        while let Some(request) = self.next_waiting() {
            request.reply.send(Response::NotReady);
        }
    }

    /// Passes on what slow batches have finished, and abandons instances that overrun their limit.
    fn watch(&mut self, now: Instant) {
        for index in (0..self.instances.len()).rev() {
            let Some(mut job) = self.instances[index].job.take() else { continue };
            let results = self.collect(&mut job);
            self.run.emit(self.node, results, None);
            if job.times_out(WATCH_EVERY) {
                let took = now - job.started;
                self.acknowledge(job, took, Vec::new());
                self.discard(index, now);
            } else {
                self.instances[index].job = Some(job);
            }
        }
    }

    /// The job's new results.
    fn collect(&mut self, job: &mut Job) -> Vec<Envelope> {
        let (results, fatal) = job.collect();
        if let Some(error) = fatal {
            self.run.fail(self.node, &format!("{error:#}"));
            self.leaving = true;
        }
        self.report.tuples_out += count_all(&results) as u64;
        results
    }

    fn acknowledge(&mut self, job: Job, busy: Duration, results: Vec<Envelope>) {
        let (ack, reply) = job.conclude(busy);
        self.report.busy += busy;
        self.run.host.slots.borrow_mut().release();
        self.run.acknowledge(self.node, results, ack, reply);
    }

    fn discard(&mut self, index: usize, now: Instant) {
        self.instances.swap_remove(index).interrupter.inspect(|interrupt| interrupt());
        let doublings = if self.report.tuples_out == 0 { self.report.restarts.min(16) } else { 0 };
        self.build_at = Some(now + (FIRST_BACKOFF * (1 << doublings)).min(LONGEST_BACKOFF));
        self.report.restarts += 1;
    }

    /// Gives up the instances that are not worth waiting for.
    fn abandon(&mut self, hopeless: impl Fn(&Instance) -> bool) {
        for instance in self.instances.extract_if(.., |instance| hopeless(instance)) {
            instance.interrupter.inspect(|interrupt| interrupt());
            if instance.job.is_some() {
                self.run.host.slots.borrow_mut().release();
            }
        }
        self.run.host.wake_next_in_line();
    }
}

impl Actor for UnitActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.pump(ctx);
    }

    fn stopped(&mut self, _: &mut Context<Self>) {
        self.abandon(|_| true);
    }
}

impl Handler<Deliver> for UnitActor {
    type Result = ();

    fn handle(&mut self, request: Deliver, ctx: &mut Context<Self>) {
        if self.waiting.len() == MAX_WAITING_REQUESTS || self.stopping.is_some() {
            return request.reply.send(Response::NotReady);
        }
        let tuples = count_all(&request.envelopes);
        self.report.tuples_in += tuples as u64;
        self.report.mailbox += tuples as u64;
        self.waiting.push_back(request);
        self.pump(ctx);
    }
}

impl Handler<News> for UnitActor {
    type Result = ();

    fn handle(&mut self, News(number, happened): News, ctx: &mut Context<Self>) {
        let Some(index) = self.instances.iter().position(|instance| instance.number == number) else { return };
        match happened {
            Happened::Built(Ok(interrupter)) => {
                (self.instances[index].built, self.instances[index].interrupter) = (true, interrupter);
                self.set_hosting(Hosting::Ready);
            }
            Happened::Built(Err(error)) => {
                self.instances.swap_remove(index);
                if error.is::<Fatal>() {
                    self.run.fail(self.node, &format!("{error:#}"));
                }
                self.cannot_build(Instant::now(), format!("{error:#}"));
            }
            Happened::Worked { took, broke } => {
                if let Some(mut job) = self.instances[index].job.take() {
                    let results = self.collect(&mut job);
                    self.acknowledge(job, took, results);
                }
                if broke {
                    self.discard(index, Instant::now());
                }
            }
            Happened::Finished(finished) => {
                self.instances.swap_remove(index);
                finished.unwrap_or_else(|error| self.run.fail(self.node, &format!("{error:#}")));
            }
        }
        self.pump(ctx);
    }
}

impl Handler<Signal> for UnitActor {
    type Result = ();

    fn handle(&mut self, signal: Signal, ctx: &mut Context<Self>) {
        let guard = match signal {
            Signal::Leave => {
                self.leaving = true;
                return self.pump(ctx);
            }
            Signal::Stop(guard) => Some(guard),
            Signal::Abort => None,
            _ => return,
        };
        self.hand_back();
        self.run.host.slots.borrow_mut().withdraw(&ctx.address().recipient());
        if guard.is_none() {
            return ctx.stop();
        }
        self.stopping = guard;
        self.instances.iter().for_each(|instance| drop(instance.orders.try_send(Order::Finish)));
        ctx.run_later(FINISH_WITHIN, |_, ctx| ctx.stop());
        ctx.run_later(LOSERS_GRACE, |unit, ctx| {
            unit.abandon(|instance| !instance.built || instance.job.is_some());
            unit.pump(ctx);
        });
        self.run.host.wake_next_in_line();
        self.pump(ctx);
    }
}

impl Handler<Wake> for UnitActor {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        self.pump(ctx);
    }
}

impl Handler<Sample> for UnitActor {
    type Result = Sampled;

    fn handle(&mut self, _: Sample, _: &mut Context<Self>) -> Sampled {
        let jobs = || self.instances.iter().filter_map(|instance| instance.job.as_ref());
        let busy = self.report.busy + jobs().map(|job| job.started.elapsed()).sum::<Duration>();
        Sampled(ActorReport { busy, holding: jobs().next().is_some(), ..self.report.clone() })
    }
}
