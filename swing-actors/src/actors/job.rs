//! One request while a slot works on it: which of its tuples are accounted for, and how.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Error;
use parking_lot::Mutex;

use super::{
    instance::Work,
    messages::{Deliver, Reply},
};
use crate::{
    Fatal,
    envelope::{Awaited, Envelope},
    routing::{Ack, Setback},
    series::{Series, count_all},
};

pub(super) struct Job {
    pub work: Arc<Work>,
    pub started: Instant,
    reply: Reply,
    time_limit: Option<Duration>,
    queued: Duration,
    awaited: Awaited,
    tuples: usize,
    /// How many outcomes have been taken from `work`.
    taken: usize,
    /// How many had been at the last look, and for how long that has stayed so.
    stuck: (usize, Duration),
    setbacks: Vec<(u32, Setback)>,
}

impl Job {
    pub fn new(
        Deliver { mut envelopes, time_limit, reply, arrived }: Deliver,
        pace: Option<Duration>,
        now: Instant,
    ) -> Self {
        envelopes.iter_mut().for_each(|envelope| envelope.leave_queue(now));
        Self {
            awaited: Awaited::of(&envelopes),
            tuples: count_all(&envelopes),
            work: Arc::new(Work { envelopes, outcomes: Mutex::default(), pace }),
            started: now,
            queued: now.saturating_duration_since(arrived),
            taken: 0,
            stuck: (0, Duration::ZERO),
            setbacks: Vec::new(),
            reply,
            time_limit,
        }
    }

    /// Takes the new outcomes. Returns the results among them, and any error that ends the run.
    pub fn collect(&mut self) -> (Vec<Envelope>, Option<Error>) {
        let (outcomes, mut results, mut fatal) = (self.work.outcomes.lock().take(), Vec::new(), None);
        for outcome in outcomes {
            match outcome {
                Ok(payload) => {
                    self.awaited.fill(&payload, &mut results);
                    self.taken += payload.count();
                }
                Err(error) if error.is::<Fatal>() => {
                    self.set_back(Setback::NotTried);
                    fatal = Some(error);
                }
                Err(error) => self.set_back(Setback::Failed(format!("{error:#}"))),
            }
        }
        (results, fatal)
    }

    /// Looks at its progress, `since_last` after the look before. Gives up a tuple that is past the time limit, and
    /// says so.
    pub fn times_out(&mut self, since_last: Duration) -> bool {
        let (taken_before, stuck_for) = self.stuck;
        self.stuck = (self.taken, if self.taken > taken_before { Duration::ZERO } else { stuck_for + since_last });
        let timed_out = self.taken < self.tuples && self.time_limit.is_some_and(|limit| self.stuck.1 > limit);
        if timed_out {
            self.set_back(Setback::TimedOut);
        }
        timed_out
    }

    /// The ACK, which gives back the tuples that have no outcome, and its way.
    pub fn conclude(mut self, busy: Duration) -> (Ack, Reply) {
        self.setbacks.extend((self.taken..self.tuples).map(|index| (index as u32, Setback::NotTried)));
        (Ack { queued: self.queued, busy, setbacks: self.setbacks }, self.reply)
    }

    fn set_back(&mut self, setback: Setback) {
        self.awaited.next(1);
        self.setbacks.push((self.taken as u32, setback));
        self.taken += 1;
    }
}
