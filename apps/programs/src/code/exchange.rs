//! What a device asks its master about code, through a service of the run.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    rc::Rc,
    sync::{Arc, mpsc::SyncSender},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use swing_actors::{
    DeviceId, Graph,
    graph::{Link, Neighbour, Service},
};
use tokio::sync::mpsc;

use super::{
    Digest, Fingerprint,
    folder::{Snapshot, Source},
    registry::Registry,
};
use crate::program::Offers;

/// A unit that cannot be built is tried again, and then asks again.
const ANSWER_WITHIN: Duration = Duration::from_secs(30);
/// More than a device has threads that ask.
const MAX_QUESTIONS: usize = 4096;
/// One piece at a time keeps little queued ahead of the run's tuples.
const PIECE_BYTES: usize = 256 << 10;

#[derive(Serialize, Deserialize)]
pub(super) enum Question {
    /// May this device run this code as this unit?
    Declare(String, Fingerprint),
    Manifest,
    /// A piece of a file of the manifest, from this byte on.
    Piece(Digest, usize),
}

type Answer = Result<Bytes, String>;

#[derive(Serialize, Deserialize)]
enum Message {
    Ask(u64, Question),
    Answer(u64, Answer),
}

/// The end that units' threads hold.
pub(super) struct Master(mpsc::Sender<(Question, SyncSender<Answer>)>);

impl Master {
    /// On the master, `source` is what workers may fetch.
    pub fn join(offers: &Arc<Offers>, source: Option<Source>, graph: &Graph) -> Self {
        let (questions, asked) = mpsc::channel(MAX_QUESTIONS);
        let (offers, asked) = (offers.clone(), Mutex::new(Some(asked)));
        graph.service(move |link| {
            let open = Rc::<RefCell<BTreeMap<_, _>>>::default();
            if let Some(mut asked) = asked.lock().take() {
                let (link, open) = (link.clone(), open.clone());
                tokio::task::spawn_local(async move {
                    for number in 0.. {
                        let Some((question, asker)) = asked.recv().await else { return };
                        let mut open = open.borrow_mut();
                        open.insert(number, asker);
                        if open.len() > MAX_QUESTIONS {
                            open.pop_first();
                        }
                        send(&link, link.master(), &Message::Ask(number, question));
                    }
                });
            }
            Exchange { link, open, registry: Registry::new(offers.clone()), source: source.clone(), snapshot: None }
        });
        Self(questions)
    }

    pub fn ask<T: DeserializeOwned>(&self, question: Question) -> Result<T> {
        let (asker, answer) = std::sync::mpsc::sync_channel(1);
        // An asker that is dropped gets no answer.
        let _ = self.0.try_send((question, asker));
        let answer = answer.recv_timeout(ANSWER_WITHIN).ok().context("the master does not answer about its code")?;
        Ok(rmp_serde::from_slice(&answer.map_err(|refusal| anyhow!(refusal))?)?)
    }
}

fn send(link: &Link, to: DeviceId, message: &Message) {
    rmp_serde::to_vec(message).into_iter().for_each(|bytes| link.send(to, bytes.into()));
}

struct Exchange {
    link: Link,
    open: Rc<RefCell<BTreeMap<u64, SyncSender<Answer>>>>,
    registry: Registry,
    source: Option<Source>,
    /// It is taken only once a worker asks.
    snapshot: Option<Snapshot>,
}

impl Exchange {
    fn answer(&mut self, from: DeviceId, question: Question) -> Result<Vec<u8>> {
        Ok(match question {
            Question::Declare(unit, code) => rmp_serde::to_vec(&self.registry.judge(from, &unit, &code)?)?,
            Question::Manifest => rmp_serde::to_vec(&self.snapshot()?.manifest)?,
            Question::Piece(file, start) => {
                let rest = self.snapshot()?.contents.get(&file).and_then(|content| content.get(start..));
                let rest = rest.context("the master has no such file")?;
                rmp_serde::to_vec(&Bytes::copy_from_slice(&rest[..rest.len().min(PIECE_BYTES)]))?
            }
        })
    }

    fn snapshot(&mut self) -> Result<&Snapshot> {
        let snapshot = match self.snapshot.take() {
            Some(snapshot) => snapshot,
            None => self.source.as_ref().context("the master has no code to send")?.snapshot()?,
        };
        Ok(self.snapshot.insert(snapshot))
    }
}

impl Service for Exchange {
    fn members(&mut self, members: &[Neighbour]) {
        if self.link.me() == self.link.master() {
            self.registry.learn_names(members);
        }
    }

    fn message(&mut self, from: DeviceId, message: Bytes) {
        match rmp_serde::from_slice(&message) {
            Ok(Message::Ask(number, question)) => {
                let answer = self.answer(from, question).map(Into::into).map_err(|error| format!("{error:#}"));
                send(&self.link, from, &Message::Answer(number, answer));
            }
            Ok(Message::Answer(number, answer)) if from == self.link.master() => {
                self.open.borrow_mut().remove(&number).into_iter().for_each(|asker| drop(asker.send(answer.clone())));
            }
            _ => {}
        }
    }
}
