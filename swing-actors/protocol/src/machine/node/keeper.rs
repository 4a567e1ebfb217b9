//! The keeper of a fold, on the master. It holds the fold's latest checkpoint, passes on the results that came with each,
//! and gives every new host the state to go on from.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use super::messages::{Delivery, Input, Output};
use crate::{
    ids::{DeviceId, NodeId, StreamId},
    machine::Machine,
    membership::View,
    report::{ActorKind, ActorReport},
    state::{Changes, Checkpoint, Position, Receiver, Sender},
    tuple::count_all,
    wire::Response,
};

pub(crate) struct Keeper {
    view: Arc<View>,
    node: NodeId,
    /// The fold's host, and its seat's generation.
    host: Option<(DeviceId, u32)>,
    log: Changes,
    positions: BTreeMap<StreamId, Position>,
    from_host: Receiver,
    to_host: Sender,
    report: ActorReport,
}

impl Keeper {
    pub fn new(view: Arc<View>, node: NodeId, log: Changes) -> Self {
        let (host, positions, from_host, to_host) = Default::default();
        Self {
            view,
            node,
            host,
            log,
            positions,
            from_host,
            to_host,
            report: ActorReport::new(ActorKind::Keeper, Some(node)),
        }
    }

    fn follow(&mut self) {
        let plan = &self.view.plan;
        self.positions.retain(|stream, _| plan.stream(*stream).is_some_and(|stream| stream.is_flowing()));
        let host = plan.seat(self.node).and_then(|seat| Some((seat.device?, seat.generation)));
        if std::mem::replace(&mut self.host, host) != host {
            // Nothing has been passed on of what the old host sent since its last whole checkpoint.
            self.from_host = Receiver::default();
            self.to_host.restart(host.map_or(0, |(_, generation)| generation));
            let (changes, positions) = (self.log.clone(), self.positions.values().copied().collect());
            self.to_host.push(Vec::new(), Checkpoint { changes, positions });
        }
    }

    fn take(&mut self, Delivery { batches, transfer, reply, .. }: Delivery, out: &mut Vec<Output>) {
        let Some(transfer) = transfer.filter(|it| self.host.is_some_and(|(_, generation)| generation == it.generation))
        else {
            return out.push(Output::Respond(reply, Response::NotReady));
        };
        let mut results = Vec::new();
        for (batches, checkpoint) in self.from_host.take(*transfer, batches) {
            results.extend(batches);
            self.log.append(&checkpoint.changes);
            let known = checkpoint.positions.iter().filter(|it| self.view.plan.stream(it.stream).is_some());
            self.positions.extend(known.map(|position| (position.stream, *position)));
            out.push(Output::Checkpoint(checkpoint));
        }
        self.report.tuples_in += count_all(&results) as u64;
        self.report.tuples_out = self.report.tuples_in;
        out.extend([Output::Emit(results), Output::Respond(reply, Response::Received)]);
    }

    fn heard_host(&self) -> Option<DeviceId> {
        self.host.map(|(device, _)| device).filter(|device| self.view.hears(*device))
    }
}

impl Machine for Keeper {
    type Input = Input;
    type Output = Output;

    fn handle(&mut self, now: Instant, input: Input, out: &mut Vec<Output>) {
        match input {
            Input::Deliver(delivery) => return self.take(delivery, out),
            Input::Answered(id, response) => self.to_host.settle(now, id, matches!(response, Response::Received)),
            Input::View(view) => {
                self.view = view;
                self.follow();
            }
            Input::Sample => return out.push(Output::Report(self.report.clone().into())),
            Input::Stop(_) => return out.push(Output::Stopped(self.report.clone().into())),
            _ => return,
        }
        self.wake(now, out);
    }

    fn next_wake(&self) -> Option<Instant> {
        self.heard_host().and(self.to_host.next_wake())
    }

    fn wake(&mut self, now: Instant, out: &mut Vec<Output>) {
        while let Some(to) = self.heard_host()
            && let Some((id, batches, transfer)) = self.to_host.next_request(now, |_| true)
        {
            out.push(Output::Send { id, to, batches, time_limit: None, transfer: Some(transfer.into()) });
        }
    }
}
