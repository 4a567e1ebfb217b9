//! The thread on which a sink writes.

use std::{
    sync::{Arc, mpsc},
    time::Instant,
};

use anyhow::Result;
use parking_lot::Mutex;
use swing_protocol::machine::node::{
    Input,
    threads::{Feedback, Order, SinkEvent, SinkOrder},
};

use super::{
    base::{Tell, Threads, failure, guarded, spawn},
    output::Destination,
    writers::Writers,
};

pub(crate) struct SinkThread {
    name: String,
    /// Until the thread takes them.
    unstarted: Option<(Vec<Destination>, mpsc::Receiver<SinkOrder>)>,
    orders: mpsc::SyncSender<SinkOrder>,
    desk: Arc<Mutex<Desk>>,
    /// Takes the tuples that are done and those that are expected, for the progress bar.
    show: Box<dyn Fn(u64, Option<u64>)>,
    tell: Tell,
}

#[derive(Default)]
struct Desk {
    written: Option<SinkEvent>,
    /// Whether the machine must be told. Otherwise it looks when it next wakes.
    is_urgent: bool,
}

impl SinkThread {
    pub(crate) fn new(
        name: String,
        destination: Vec<Destination>,
        show: Box<dyn Fn(u64, Option<u64>)>,
        tell: Tell,
    ) -> Self {
        let (orders, inbox) = mpsc::sync_channel(1);
        Self { name, unstarted: Some((destination, inbox)), orders, desk: Arc::default(), show, tell }
    }

    fn start(&mut self) -> Result<()> {
        let Some((destination, inbox)) = self.unstarted.take() else { return Ok(()) };
        let (desk, tell) = (self.desk.clone(), self.tell.clone());
        spawn(&self.name, move || {
            let mut writer = Writers::new(destination);
            let closed = guarded(|| serve(&mut writer, inbox, &desk, &tell)).map_err(|error| writer.explain(error));
            // The file is free by the time that the run is said to be over.
            let dropped = guarded(|| {
                drop(writer);
                Ok(())
            });
            tell(Some(Feedback::Sink(SinkEvent::Closed(closed.and(dropped.map_err(failure))))));
        })
    }
}

impl Threads for SinkThread {
    fn obey(&mut self, order: Order) {
        match order {
            Order::Sink(SinkOrder::Open) => {
                if let Err(error) = self.start() {
                    (self.tell)(Some(Feedback::Sink(SinkEvent::Closed(Err(failure(error))))));
                }
            }
            Order::Sink(SinkOrder::Show { done, expected }) => (self.show)(done, expected),
            Order::Sink(order) => {
                self.desk.lock().is_urgent = matches!(order, SinkOrder::Write { urgent: true, .. });
                // A thread that has ended has said why.
                drop(self.orders.try_send(order));
            }
            _ => {}
        }
    }

    fn collect(&mut self, next: Option<&Input>, feedback: &mut Vec<Feedback>) {
        let mut desk = self.desk.lock();
        desk.is_urgent |= !matches!(next, Some(Input::Watermark(_)));
        feedback.extend(desk.written.take().map(Feedback::Sink));
    }
}

fn serve(writer: &mut Writers, inbox: mpsc::Receiver<SinkOrder>, desk: &Mutex<Desk>, tell: &Tell) -> Result<()> {
    writer.start()?;
    tell(Some(Feedback::Sink(SinkEvent::Opened)));
    for order in inbox {
        let SinkOrder::Write { entries, update, .. } = order else {
            return writer.finish(matches!(order, SinkOrder::Close { complete: true }));
        };
        let began = Instant::now();
        let undecodable = writer.write(entries, update)?;
        let written = Some(SinkEvent::Written { took: began.elapsed(), undecodable });
        if std::mem::replace(&mut *desk.lock(), Desk { written, is_urgent: false }).is_urgent {
            tell(None);
        }
    }
    writer.finish(false)
}
