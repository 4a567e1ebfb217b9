//! The ways by which envelopes pass between a run's actors, on this device and across the network.

use std::{
    rc::Rc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures::{FutureExt, future::LocalBoxFuture};
use tokio::sync::oneshot;

use super::{
    messages::{Deliver, Forward, Reply},
    run::Run,
};
use crate::{
    envelope::Envelope,
    ids::{DeviceId, NodeId, StreamId},
    parcel::Parcel,
    protocol::{Batch, Cause, Mark, Request, Response},
    routing::Ack,
    series::Series,
};

/// Results beyond this travel apart from their ACK, which would otherwise wait long behind them.
const MAX_RIDING_BYTES: usize = 1 << 20;

/// How envelopes get to a device.
#[derive(Clone, Copy)]
pub(super) enum Way {
    /// To its instance, which may take this long over each tuple.
    Direct(Option<Duration>),
    ViaMaster,
}

impl Run {
    /// Passes the output of `from` along each of its edges.
    pub fn emit(&self, from: NodeId, mut envelopes: Vec<Envelope>, replay: Option<Cause>) {
        if envelopes.is_empty() {
            return;
        }
        let (edges, wiring) = (self.topology.edges_from(from), self.wiring.borrow());
        for (position, edge) in edges.iter().enumerate() {
            let mut envelopes =
                if position + 1 == edges.len() { std::mem::take(&mut envelopes) } else { envelopes.clone() };
            if edge.path_offsets.iter().any(|offset| *offset > 0) {
                let streams = self.streams();
                envelopes.retain_mut(|envelope| {
                    let Some(stream) = streams.0.get(&envelope.key.stream) else { return false };
                    envelope.key.path = envelope.key.path.saturating_add(edge.path_offsets[stream.source.index()]);
                    true
                });
            }
            if self.goes_only_to(edge.to, &envelopes, self.host.me) {
                self.deliver(edge.to, envelopes, None, Reply::Unwanted);
            } else if let Some(next) = wiring.routers.get(&edge.to).or(wiring.couriers.get(&edge.to)) {
                next.do_send(Forward { envelopes, replay, only: None });
            }
        }
    }

    /// Gives envelopes to this device's instance of `node`.
    pub fn deliver(&self, node: NodeId, envelopes: Vec<Envelope>, time_limit: Option<Duration>, reply: Reply) {
        match self.wiring.borrow().instances.get(&node) {
            Some(instance) => instance.do_send(Deliver { envelopes, time_limit, reply, arrived: Instant::now() }),
            None => reply.send(Response::NotReady),
        }
    }

    /// The devices to which a courier takes a stream's tuples for `node`.
    pub fn destinations(&self, node: NodeId, stream: StreamId) -> Vec<DeviceId> {
        let Some(home) = self.streams().0.get(&stream).map(|stream| stream.device) else { return Vec::new() };
        match self.topology.node(node).seat() {
            Some(seat) => self.plan().seated(node, seat, home),
            None => vec![self.master.get()],
        }
    }

    /// Sends envelopes to the instance of `node` on any device. There is no response if the link breaks.
    pub fn send(
        self: &Rc<Self>,
        to: DeviceId,
        node: NodeId,
        envelopes: &[Envelope],
        way: Way,
    ) -> LocalBoxFuture<'static, Option<Response>> {
        let (via, time_limit, onward) = match way {
            Way::Direct(time_limit) => (to, time_limit, None),
            Way::ViaMaster => (self.master.get(), None, Some(to)),
        };
        if via == self.host.me && onward.is_none() {
            let (reply, response) = oneshot::channel();
            self.deliver(node, envelopes.to_vec(), time_limit, Reply::Local(reply));
            return response.map(Result::ok).boxed_local();
        }
        let Some((net, peer)) = self.host.link_to(via) else {
            return std::future::ready(None).boxed_local();
        };
        let (parcel, body) = self.pack(envelopes);
        let asked = net.request(peer, Request::Tuples(Batch { run: self.id, node, parcel, time_limit, onward }), body);
        // A request to a frozen device must not keep a run that has ended.
        let run = Rc::downgrade(self);
        let answered = async move {
            let (mut response, body) = asked.await.ok()?;
            if let (Response::Ack(_, results), Some(run)) = (&mut response, run.upgrade()) {
                run.emit(
                    node,
                    results.take().and_then(|parcel| run.unpack(via, parcel, body)).unwrap_or_default(),
                    None,
                );
            }
            Some(response)
        };
        answered.boxed_local()
    }

    /// Takes a request from another device.
    pub fn receive(&self, from: DeviceId, batch: Batch, body: Bytes, reply: Reply) {
        let Some(envelopes) = self.unpack(from, batch.parcel, body) else {
            return reply.send(Response::NotReady);
        };
        if batch.onward.is_none() {
            return self.deliver(batch.node, envelopes, batch.time_limit, reply);
        }
        let wiring = self.wiring.borrow();
        match wiring.routers.get(&batch.node).or(wiring.couriers.get(&batch.node)) {
            Some(next) if self.is_master() => {
                next.do_send(Forward { envelopes, replay: None, only: batch.onward });
                reply.send(Response::Received);
            }
            _ => reply.send(Response::NotReady),
        }
    }

    /// Passes on a unit's results, and answers the request for them. If they are for the asking device alone, they
    /// ride in the ACK, which saves a request.
    pub fn acknowledge(&self, unit: NodeId, results: Vec<Envelope>, ack: Ack, reply: Reply) {
        match reply {
            Reply::Remote(asker, responder) if self.can_ride(unit, &results, asker) => {
                let (parcel, body) = self.pack(&results);
                responder.respond(Response::Ack(ack, Some(parcel)), body);
            }
            reply => {
                self.emit(unit, results, None);
                reply.send(Response::Ack(ack, None));
            }
        }
    }

    fn can_ride(&self, unit: NodeId, results: &[Envelope], asker: DeviceId) -> bool {
        results.iter().map(Series::bytes).sum::<usize>() <= MAX_RIDING_BYTES
            && self.topology.edges_from(unit).iter().all(|edge| self.goes_only_to(edge.to, results, asker))
    }

    /// Whether `node` is a stage or sink that takes all these envelopes on `device`, and on no other.
    fn goes_only_to(&self, node: NodeId, envelopes: &[Envelope], device: DeviceId) -> bool {
        let mut streams = envelopes.chunk_by(|a, b| a.key.stream == b.key.stream).map(|same| same[0].key.stream);
        self.topology.node(node).seat().is_some() && streams.all(|stream| self.destinations(node, stream) == [device])
    }

    fn pack(&self, envelopes: &[Envelope]) -> (Parcel, Bytes) {
        Parcel::pack(envelopes, Instant::now(), |stream| self.mark(stream))
    }

    /// Gives `None` if the parcel has a stream that is not in this device's plan.
    fn unpack(&self, from: DeviceId, parcel: Parcel, body: Bytes) -> Option<Vec<Envelope>> {
        let streams = self.streams();
        let home_epoch =
            |mark: &Mark| Some((streams.0.get(&mark.stream)?.device == self.host.me).then_some(self.host.epoch));
        let home_epochs = parcel.marks.iter().map(home_epoch).collect::<Option<Vec<_>>>()?;
        parcel.marks.iter().for_each(|mark| self.raise_mark(*mark));
        parcel.unpack(body, &home_epochs, Instant::now(), self.host.round_trip(from).unwrap_or_default() / 2)
    }
}
