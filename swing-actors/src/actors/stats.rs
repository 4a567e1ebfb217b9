//! The stats actor: once a second it reads the device, has every router act on its latencies, and
//! sends each master this device's figures.

use std::{rc::Rc, time::Duration};

use actix::{Actor, AsyncContext, Context};
use futures::future::join_all;

use super::{
    host::Host,
    messages::{Sample, Signal},
    run::Run,
    supervisor::Update,
};
use crate::{
    energy::Monitor,
    observation::{ActorKind, ActorReport, MemberReport},
    protocol::ToMaster,
};

/// The paper's round.
pub(super) const BEAT: Duration = Duration::from_secs(1);

pub(super) struct Stats {
    host: Rc<Host>,
    monitor: Monitor,
}

impl Stats {
    pub fn new(host: Rc<Host>) -> Self {
        Self { monitor: Monitor::start(host.config.energy.clone()), host }
    }

    fn beat(&mut self) {
        let (sent, received) = self.host.net.as_ref().map(|net| net.traffic()).map_or((0, 0), |t| (t.sent, t.received));
        self.host.vitals.replace(self.monitor.read(sent, received));
        for run in self.host.runs.borrow().values() {
            let run = run.clone();
            run.update(Update::Tick(self.host.condition()));
            run.signal(&Signal::Tick);
            actix::spawn(async move { run.tell_master(ToMaster::Report(gather(run.clone()).await.into())) });
        }
    }
}

impl Actor for Stats {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.beat();
        ctx.run_interval(BEAT, |stats, _| stats.beat());
    }
}

/// Asks each of a run's actors for its counters.
pub(super) async fn gather(run: Rc<Run>) -> MemberReport {
    let asked = join_all(run.wiring.borrow().children.iter().map(|child| child.sample.send(Sample)));
    // These handle no tuples, so they have nothing to count.
    let overseers = [ActorKind::Worker, ActorKind::Supervisor, ActorKind::Stats];
    let overseers = run.is_master().then_some(ActorKind::Master).into_iter().chain(overseers);
    let mut actors: Vec<_> = overseers.map(|kind| ActorReport::new(kind, None)).collect();
    let counted = asked.await.into_iter().flatten().map(|sampled| sampled.0);
    // Every device has a router and a courier for every node, but uses few of them.
    let is_unused =
        |actor: &ActorReport| matches!(actor.kind, ActorKind::Router | ActorKind::Courier) && actor.tuples_in == 0;
    actors.extend(counted.filter(|actor| !is_unused(actor)));
    MemberReport { at: run.host.epoch.elapsed(), vitals: run.host.vitals.borrow().clone(), actors }
}
