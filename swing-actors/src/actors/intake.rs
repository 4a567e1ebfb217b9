//! A source's thread, and the bounded tray on which it leaves tuples for its actor.

use std::{
    ffi::OsString,
    sync::Arc,
    time::{Duration, Instant},
};

use actix::{Message, Recipient};
use anyhow::Result;
use parking_lot::{Condvar, Mutex};

use super::threads;
use crate::{
    SourceInfo,
    graph::{
        Interrupter,
        erased::{AnySource, OpenSource},
        payload::Payload,
        pile::Pile,
    },
};

/// Tuples that are read within this time share the first one's stamp, and so an envelope.
const STAMP_GRAIN: Duration = Duration::from_micros(250);

/// Tuples, or the reason why one could not be read, with their stamp.
pub(super) struct Read(pub Result<Payload>, pub Instant);

#[derive(Message)]
#[rtype(result = "()")]
pub(super) enum News {
    Opened(SourceInfo, Option<Interrupter>),
    /// The tray is no longer empty.
    Read,
    /// The source has been dropped.
    Closed(Result<()>),
}

#[derive(Default)]
pub(super) struct Intake {
    tray: Mutex<Tray>,
    changed: Condvar,
}

#[derive(Default)]
struct Tray {
    read: Pile,
    /// One for each of its entries.
    stamps: Vec<Instant>,
    /// The tuples and bytes that it may hold.
    room: (usize, usize),
    /// The number of the first tuple, once the run has begun.
    start_at: Option<u64>,
    /// A thread that only waits for its next tuple's time need not hear of room.
    awaits_room: bool,
    closed: bool,
}

impl Tray {
    fn is_full(&self) -> bool {
        self.read.tuples() >= self.room.0 || self.read.bytes() >= self.room.1
    }

    fn put(&mut self, source: &mut dyn AnySource, now: Instant) {
        if self.stamps.last().is_some_and(|stamp| *stamp + STAMP_GRAIN < now) {
            self.read.seal();
        }
        source.put_on(&mut self.read);
        self.stamps.resize(self.read.entries(), now);
    }
}

impl Intake {
    pub fn open(
        self: &Arc<Self>,
        name: &str,
        (open, input): (OpenSource, OsString),
        rate: Option<f64>,
        actor: Recipient<News>,
    ) {
        let (intake, thread_actor) = (self.clone(), actor.clone());
        let started = threads::spawn(name, move || {
            let ended = threads::guarded(|| {
                let source = open(&input)?;
                thread_actor.do_send(News::Opened(source.info(), source.interrupter()));
                intake.fill(source, rate, &thread_actor)
            });
            thread_actor.do_send(News::Closed(ended));
        });
        started.unwrap_or_else(|error| actor.do_send(News::Closed(Err(error))));
    }

    pub fn start(&self, first: u64) {
        self.tray.lock().start_at = Some(first);
        self.changed.notify_one();
    }

    pub fn close(&self) {
        self.tray.lock().closed = true;
        self.changed.notify_one();
    }

    /// Empties the tray. What is taken uses up room, until [`set_room`](Self::set_room).
    pub fn take(&self) -> Vec<Read> {
        let mut tray = self.tray.lock();
        tray.room = (tray.room.0.saturating_sub(tray.read.tuples()), tray.room.1.saturating_sub(tray.read.bytes()));
        tray.read.take().into_iter().zip(tray.stamps.drain(..)).map(|(read, stamp)| Read(read, stamp)).collect()
    }

    pub fn set_room(&self, room: (usize, usize)) {
        let mut tray = self.tray.lock();
        tray.room = room;
        if tray.awaits_room && !tray.is_full() {
            self.changed.notify_one();
        }
    }

    fn fill(&self, mut source: Box<dyn AnySource>, rate: Option<f64>, actor: &Recipient<News>) -> Result<()> {
        let first = {
            let mut tray = self.tray.lock();
            self.changed.wait_while(&mut tray, |tray| tray.start_at.is_none() && !tray.closed);
            tray.start_at.filter(|_| !tray.closed)
        };
        let Some(first) = first else { return Ok(()) };
        source.skip(first)?;
        let mut began = None;
        for count in 0u64.. {
            if !source.read()? {
                break;
            }
            let mut tray = self.tray.lock();
            if let Some(rate) = rate {
                let wait = Duration::try_from_secs_f64(count as f64 / rate).ok();
                if let Some(due) = wait.and_then(|wait| began.get_or_insert_with(Instant::now).checked_add(wait)) {
                    self.changed.wait_while_until(&mut tray, |tray| !tray.closed, due);
                }
            }
            while tray.is_full() && !tray.closed {
                tray.awaits_room = true;
                self.changed.wait(&mut tray);
                tray.awaits_room = false;
            }
            if tray.closed {
                break;
            }
            tray.put(&mut *source, Instant::now());
            if tray.read.tuples() == 1 {
                drop(tray);
                actor.do_send(News::Read);
            }
        }
        Ok(())
    }
}
