//! The thread on which a sink writes.

use std::{
    io,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use actix::{Message, Recipient};
use anyhow::Result;
use parking_lot::Mutex;

use super::threads;
use crate::{
    Origin, Output,
    envelope::{Envelope, Fault},
    graph::erased::{AnySink, OpenSink},
    ids::StreamId,
    membership::StreamInfo,
    ordering::Parts,
    protocol::{Failure, FailureKind},
    series::Series,
};

/// A run of one stream's tuples.
pub(super) struct Page(pub Arc<StreamInfo>, pub Vec<Parts<Envelope>>);

#[derive(Default)]
pub(super) struct Tally {
    pub delivered: u64,
    pub dropped: u64,
    pub failed: u64,
}

/// The thread's account of the pages that it last wrote.
pub(super) struct Receipt {
    pub reached: Vec<(StreamId, u64)>,
    pub tally: Tally,
    pub tuples: usize,
    pub took: Duration,
}

/// Where the thread leaves its receipt.
#[derive(Default)]
pub(super) struct Desk {
    pub receipt: Option<Receipt>,
    /// Whether the actor must be told. Otherwise it looks when it next wakes.
    pub is_awaited: bool,
}

#[derive(Message)]
#[rtype(result = "()")]
pub(super) enum News {
    Opened,
    Wrote,
    Closed(Option<Failure>),
}

pub(super) struct SinkThread {
    pub open: OpenSink,
    pub output: Output,
    pub desk: Arc<Mutex<Desk>>,
    pub actor: Recipient<News>,
}

impl SinkThread {
    /// Opens the sink and writes pages until their sender is dropped.
    pub fn run(self, inbox: mpsc::Receiver<Vec<Page>>) {
        let failure = threads::guarded(|| self.serve(inbox)).err();
        self.actor.do_send(News::Closed(failure.map(|error| explain(&error, &self.output))));
    }

    fn serve(&self, inbox: mpsc::Receiver<Vec<Page>>) -> Result<()> {
        let mut sink = (self.open)(&self.output)?;
        self.actor.do_send(News::Opened);
        for pages in inbox {
            let receipt = Some(write_pages(&mut *sink, pages)?);
            if std::mem::replace(&mut *self.desk.lock(), Desk { receipt, is_awaited: false }).is_awaited {
                self.actor.do_send(News::Wrote);
            }
        }
        sink.finish()
    }
}

fn write_pages(sink: &mut dyn AnySink, pages: Vec<Page>) -> Result<Receipt> {
    let (started, mut tally, mut reached, mut tuples) = (Instant::now(), Tally::default(), Vec::new(), 0);
    for Page(stream, released) in pages {
        for parts in &released {
            let first = Origin { source: &stream.name, seq: parts[0].key.seq };
            for place in (0..parts[0].count()).filter(|place| first.plus(*place).seq >= stream.write_from) {
                write(sink, first.plus(place), parts, place, &mut tally)?;
            }
            tuples += parts[0].count();
        }
        reached.extend(released.last().map(|parts| (stream.id, parts[0].end_seq())));
    }
    sink.flush()?;
    Ok(Receipt { reached, tally, tuples, took: started.elapsed() })
}

fn write(sink: &mut dyn AnySink, origin: Origin, parts: &[Envelope], place: usize, tally: &mut Tally) -> Result<()> {
    let mut fault = Fault::worst(parts).cloned();
    for part in parts {
        if let Err(error) = sink.write(origin, &part.payload, place)? {
            fault = Some(Fault::failed(&format!("{error:#}")));
        }
    }
    match fault {
        Some(Fault::Failed(error)) => {
            tally.failed += 1;
            sink.failed(origin, &error)?;
        }
        Some(Fault::Dropped { .. }) => tally.dropped += 1,
        None => tally.delivered += u64::from(!parts[0].end),
    }
    Ok(())
}

fn explain(error: &anyhow::Error, output: &Output) -> Failure {
    let place = output.path.as_ref().map_or("stdout".into(), |path| path.display().to_string());
    match error.downcast_ref::<io::Error>().filter(|_| error.chain().count() == 1) {
        Some(error) if error.kind() == io::ErrorKind::BrokenPipe && output.path.is_none() => {
            Failure { message: "stdout was closed".into(), kind: FailureKind::StdoutClosed }
        }
        Some(error) => Failure::new(format!("cannot write to {place}: {error}")),
        None => Failure::of(error),
    }
}
