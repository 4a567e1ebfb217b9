//! The aggregator actor: it feeds a device's [`Aggregator`], on the services' thread.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Instant, SystemTime},
};

use actix::{Actor, ActorContext, Addr, AsyncContext, Context, Handler};
use anyhow::{Result, anyhow};
use bytes::Bytes;
use swing_protocol::aggregation::{Aggregator, Input, Order, Output, Sealed};

use super::{
    Aggregation, Summary, Window,
    ends::{Shared, encode, merge},
};
use crate::{
    DeviceId,
    actors::{Driver, Post, Wake},
    device::threads::guarded,
    graph::{Link, Neighbour, Service},
};

pub(super) struct TreeService<S: Summary> {
    actor: Addr<TreeActor<S>>,
    shared: Arc<Shared<S>>,
    sink: String,
}

impl<S: Summary> TreeService<S> {
    /// `sink` names the sink that fills the tray.
    pub(super) fn start(link: Link, shared: Arc<Shared<S>>, how: Aggregation, sink: String) -> Self {
        let driver = Driver::new(Aggregator::new(link.me(), how).into());
        let actor = TreeActor { link, shared: shared.clone(), driver, is_live: false }.start();
        let told = actor.clone();
        shared.change(|state| state.taken = Box::new(move || told.do_send(Post(Input::Taken))));
        Self { actor, shared, sink }
    }
}

impl<S: Summary> Service for TreeService<S> {
    fn members(&mut self, members: &[Neighbour]) {
        let mut members = members.to_vec();
        members.iter_mut().for_each(|member| member.feeds.retain(|feed| feed.sinks.contains(&self.sink)));
        self.actor.do_send(Post(Input::Members(members)));
    }

    fn message(&mut self, from: DeviceId, bytes: Bytes) {
        if let Ok(message) = rmp_serde::from_slice(&bytes) {
            self.actor.do_send(Post(Input::Message(from, message, bytes.len())));
        }
    }

    fn drain(&mut self) {
        self.actor.do_send(Post(Input::Drain));
    }
}

/// The actor ends with the services' thread.
impl<S: Summary> Drop for TreeService<S> {
    fn drop(&mut self) {
        self.shared.end(Ok(()));
    }
}

struct TreeActor<S: Summary> {
    link: Link,
    shared: Arc<Shared<S>>,
    driver: Driver<Aggregator>,
    /// Whether any device's input is.
    is_live: bool,
}

impl<S: Summary> TreeActor<S> {
    fn feed(&mut self, input: Option<Input>, ctx: &mut Context<Self>) {
        let mut inputs = VecDeque::from([input]);
        while let Some(input) = inputs.pop_front() {
            self.driver.feed(input, ctx);
            for output in std::mem::take(&mut self.driver.out) {
                match self.carry_out(output, ctx) {
                    Ok(answer) => inputs.extend(answer.map(Some)),
                    Err(error) => {
                        self.shared.end(Err(error));
                        return ctx.stop();
                    }
                }
            }
        }
    }

    /// Gives the machine's next input, if the output wants an answer at once.
    fn carry_out(&mut self, output: Output, ctx: &mut Context<Self>) -> Result<Option<Input>> {
        match output {
            Output::Send(to, message) => self.link.send(to, rmp_serde::to_vec(&message)?.into()),
            Output::Connect(to) => self.link.connect(to),
            Output::Measure(devices) => {
                let measured = devices.into_iter().filter_map(|device| Some((device, self.link.round_trip(device)?)));
                return Ok(Some(Input::RoundTrips(measured.collect())));
            }
            Output::Tray(Order::Seal(window)) => {
                let sealed = self.shared.change(|state| state.tray.obey(Order::Seal(window)));
                let encoded =
                    |Sealed { summary, supply }| guarded(|| Ok(Sealed { summary: encode::<S>(&summary)?, supply }));
                return Ok(Some(Input::Sealed(window, sealed.map(encoded).transpose()?)));
            }
            Output::Tray(order) => drop(self.shared.change(|state| guarded(|| Ok(state.tray.obey(order))))?),
            Output::Merge { is_trial, summaries } => {
                let actor = ctx.address();
                // An app's `merge` may be slow.
                tokio::task::spawn_blocking(move || {
                    let start = Instant::now();
                    let merged = guarded(|| encode(&merge::<S>(&summaries)?));
                    let merged = merged.inspect_err(|error| tracing::warn!("cannot merge summaries: {error:#}")).ok();
                    let merged = merged.map(|merged| (merged, start.elapsed() / summaries.len() as u32));
                    actor.do_send(Post(Input::Merged { is_trial, merged }));
                });
            }
            Output::Hold(holds) => self.link.hold(holds),
            Output::Result(window, age) => {
                let ended =
                    SystemTime::now().checked_sub(age).filter(|at| self.is_live && *at > SystemTime::UNIX_EPOCH);
                let at = ended.map(|at| humantime::format_rfc3339_millis(at).to_string());
                self.shared.change(|state| state.results.push_back(Ok(Window { at, ..window })));
            }
            Output::Loss(loss) => self.shared.change(|state| state.results.push_back(Err(loss))),
            Output::Warn(text) => tracing::warn!("{text}"),
            Output::End(outcome) => self.shared.end(outcome.map_err(anyhow::Error::msg)),
            Output::EndRun => self.link.end_run(),
        }
        Ok(None)
    }
}

/// It outlives its service unless it has died.
impl<S: Summary> Drop for TreeActor<S> {
    fn drop(&mut self) {
        self.shared.end(Err(anyhow!("its aggregator has died")));
    }
}

impl<S: Summary> Actor for TreeActor<S> {
    type Context = Context<Self>;
}

impl<S: Summary> Handler<Post<Input>> for TreeActor<S> {
    type Result = ();

    fn handle(&mut self, Post(input): Post<Input>, ctx: &mut Context<Self>) {
        if let Input::Members(members) = &input {
            self.is_live |= members.iter().flat_map(|member| &member.feeds).any(|feed| feed.live);
        }
        self.feed(Some(input), ctx);
    }
}

impl<S: Summary> Handler<Wake> for TreeActor<S> {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        self.feed(None, ctx);
    }
}
