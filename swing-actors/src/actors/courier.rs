//! The courier actor: it takes envelopes to a node whose instances are fixed, a stage or a sink.
//! For a unit, it takes to the master what the router can send nowhere.

use std::{rc::Rc, time::Instant};

use actix::{Actor, ActorContext, AsyncContext, Context, Handler, Message};
use rustc_hash::FxHashMap;

use super::{
    alarm::Alarm,
    messages::{Forward, Reply, Sample, Sampled, Signal, Wake},
    run::Run,
    traffic::Way,
};
use crate::{
    delivery::Outbox,
    envelope::Envelope,
    ids::{DeviceId, NodeId},
    observation::{ActorKind, ActorReport},
    protocol::Response,
    series::count_all,
};

pub(super) struct Courier {
    run: Rc<Run>,
    node: NodeId,
    outboxes: FxHashMap<DeviceId, Outbox<Envelope>>,
    marks_seen: u64,
    alarm: Alarm,
    report: ActorReport,
}

#[derive(Message)]
#[rtype(result = "()")]
struct Answered {
    to: DeviceId,
    batch: Vec<Envelope>,
    received: bool,
}

impl Courier {
    pub fn new(run: Rc<Run>, node: NodeId) -> Self {
        let report = ActorReport::new(ActorKind::Courier, Some(node));
        Self { run, node, outboxes: FxHashMap::default(), marks_seen: 0, alarm: Alarm::default(), report }
    }

    fn dispatch(&mut self, to: DeviceId, envelopes: Vec<Envelope>) {
        if to == self.run.host.me {
            self.report.tuples_out += count_all(&envelopes) as u64;
            self.run.deliver(self.node, envelopes, None, Reply::Unwanted);
        } else {
            self.outboxes.entry(to).or_default().extend(envelopes);
        }
    }

    /// Forgets what has no taker any more. The source replays it if another appears.
    fn prune(&mut self) {
        let streams = self.run.streams();
        let takers: FxHashMap<_, _> =
            streams.0.keys().map(|stream| (*stream, self.run.destinations(self.node, *stream))).collect();
        self.outboxes.retain(|to, outbox| {
            outbox.retain(|envelope| takers.get(&envelope.key.stream).is_some_and(|takers| takers.contains(to)));
            !outbox.is_idle()
        });
    }

    fn pump(&mut self, ctx: &mut Context<Self>) {
        let now = Instant::now();
        let floors_rose = self.run.marks_changed(&mut self.marks_seen);
        let is_relay = self.run.topology.node(self.node).seat().is_none();
        for (&to, outbox) in &mut self.outboxes {
            let way = if is_relay || self.run.relay_for(to).is_some() { Way::ViaMaster } else { Way::Direct(None) };
            while let Some(batch) = outbox.next_batch(now) {
                let (response, me) = (self.run.send(to, self.node, &batch, way), ctx.address());
                actix::spawn(async move {
                    me.do_send(Answered { to, batch, received: matches!(response.await, Some(Response::Received)) });
                });
            }
            if floors_rose {
                outbox.retain(|envelope| envelope.end_seq() > self.run.mark(envelope.key.stream).floor);
            }
        }
        self.alarm.set(ctx, now, self.outboxes.values().filter_map(Outbox::next_wake).min());
    }
}

impl Actor for Courier {
    type Context = Context<Self>;
}

impl Handler<Forward> for Courier {
    type Result = ();

    fn handle(&mut self, Forward { mut envelopes, only, .. }: Forward, ctx: &mut Context<Self>) {
        self.report.tuples_in += count_all(&envelopes) as u64;
        while let Some(stream) = envelopes.first().map(|envelope| envelope.key.stream) {
            let others = envelopes.extract_if(.., |envelope| envelope.key.stream != stream).collect();
            let batch = std::mem::replace(&mut envelopes, others);
            let mut destinations = self.run.destinations(self.node, stream);
            destinations.retain(|to| only.is_none_or(|only| only == *to));
            if let Some((last, rest)) = destinations.split_last() {
                rest.iter().for_each(|to| self.dispatch(*to, batch.clone()));
                self.dispatch(*last, batch);
            }
        }
        self.pump(ctx);
    }
}

impl Handler<Answered> for Courier {
    type Result = ();

    fn handle(&mut self, Answered { to, batch, received }: Answered, ctx: &mut Context<Self>) {
        let outbox = self.outboxes.entry(to).or_default();
        if received {
            self.report.tuples_out += count_all(&batch) as u64;
            outbox.received();
        } else {
            outbox.refused(Instant::now(), batch);
            self.prune();
        }
        self.pump(ctx);
    }
}

impl Handler<Signal> for Courier {
    type Result = ();

    fn handle(&mut self, signal: Signal, ctx: &mut Context<Self>) {
        match signal {
            Signal::Plan => self.prune(),
            Signal::Stop(_) | Signal::Abort => ctx.stop(),
            _ => {}
        }
    }
}

impl Handler<Wake> for Courier {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        self.pump(ctx);
    }
}

impl Handler<Sample> for Courier {
    type Result = Sampled;

    fn handle(&mut self, _: Sample, _: &mut Context<Self>) -> Sampled {
        Sampled(ActorReport {
            mailbox: self.outboxes.values().map(Outbox::waiting).sum::<usize>() as u64,
            holding: !self.outboxes.values().all(Outbox::is_idle),
            ..self.report.clone()
        })
    }
}
