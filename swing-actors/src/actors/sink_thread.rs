//! The thread on which a sink writes.

use std::{
    io,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use actix::{Message, Recipient};
use anyhow::Result;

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

#[derive(Message)]
#[rtype(result = "()")]
pub(super) enum News {
    Opened,
    Wrote { reached: Vec<(StreamId, u64)>, tally: Tally, tuples: usize, took: Duration },
    Closed(Option<Failure>),
}

/// Opens the sink and writes pages until their sender is dropped.
pub(super) fn run(open: &OpenSink, output: &Output, inbox: mpsc::Receiver<Vec<Page>>, actor: &Recipient<News>) {
    let failure = threads::guarded(|| serve(open(output)?, inbox, actor)).err();
    actor.do_send(News::Closed(failure.map(|error| explain(&error, output))));
}

fn serve(mut sink: Box<dyn AnySink>, inbox: mpsc::Receiver<Vec<Page>>, actor: &Recipient<News>) -> Result<()> {
    actor.do_send(News::Opened);
    for pages in inbox {
        let (started, mut tally, mut reached, mut tuples) = (Instant::now(), Tally::default(), Vec::new(), 0);
        for Page(stream, released) in pages {
            for parts in &released {
                let first = Origin { source: &stream.name, seq: parts[0].key.seq };
                for place in (0..parts[0].count()).filter(|place| first.plus(*place).seq >= stream.write_from) {
                    write(&mut *sink, first.plus(place), parts, place, &mut tally)?;
                }
                tuples += parts[0].count();
            }
            reached.extend(released.last().map(|parts| (stream.id, parts[0].end_seq())));
        }
        sink.flush()?;
        actor.do_send(News::Wrote { reached, tally, tuples, took: started.elapsed() });
    }
    sink.finish()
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
