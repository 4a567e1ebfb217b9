//! Devices whose commands are not the master's declare them to it. The first to declare a command sets its code.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, anyhow, bail};
use bytes::Bytes;
use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};
use swing_actors::{
    DeviceId, Graph,
    graph::{Link, Neighbour, Service},
};
use tokio::sync::mpsc;

use super::{Digest, Fingerprint};
use crate::program::Offers;

/// A unit that cannot be built is tried again, and then asks again.
const ANSWER_WITHIN: Duration = Duration::from_secs(10);
/// One question for each unit is open at a time.
const MAX_QUESTIONS: usize = swing_actors::graph::MAX_NODES;
/// More commands than a swarm has devices.
const MAX_COMMANDS: usize = 4096;

#[derive(Serialize, Deserialize)]
enum Message {
    Declare(String, Fingerprint),
    Verdict(String, Fingerprint, Result<(), String>),
}

/// By unit, the code that was last judged.
#[derive(Default)]
struct Verdicts {
    latest: Mutex<BTreeMap<String, (Fingerprint, Result<(), String>)>>,
    changed: Condvar,
}

/// The units' end.
pub(super) struct Referee {
    questions: mpsc::Sender<Message>,
    verdicts: Arc<Verdicts>,
}

impl Referee {
    pub fn join(offers: &Arc<Offers>, graph: &Graph) -> Self {
        let (questions, asked) = mpsc::channel(MAX_QUESTIONS);
        let (offers, asked, verdicts) = (offers.clone(), Mutex::new(Some(asked)), Arc::<Verdicts>::default());
        let referee = Self { questions, verdicts: verdicts.clone() };
        graph.service(move |link| {
            if let Some(mut asked) = asked.lock().take() {
                let link = link.clone();
                tokio::task::spawn_local(async move {
                    while let Some(question) = asked.recv().await {
                        send(&link, link.master(), &question);
                    }
                });
            }
            let (offers, verdicts) = (offers.clone(), verdicts.clone());
            Registry { link, offers, verdicts, commands: BTreeMap::new(), names: BTreeMap::new() }
        });
        referee
    }

    /// Fails if another device has declared the same command with other code.
    pub fn ask(&self, unit: &str, own: Fingerprint) -> Result<()> {
        let mut latest = self.verdicts.latest.lock();
        let is_judged = |latest: &BTreeMap<String, (Fingerprint, _)>| latest.get(unit).is_some_and(|it| it.0 == own);
        if !is_judged(&latest) {
            let _ = self.questions.try_send(Message::Declare(unit.into(), own.clone()));
            self.verdicts.changed.wait_while_for(&mut latest, |latest| !is_judged(latest), ANSWER_WITHIN);
        }
        match latest.get(unit).filter(|(judged, _)| *judged == own) {
            Some((_, verdict)) => verdict.clone().map_err(|difference| anyhow!(difference)),
            None => bail!("the master has yet to say whether its program is that of the other devices"),
        }
    }
}

fn send(link: &Link, to: DeviceId, message: &Message) {
    rmp_serde::to_vec(message).into_iter().for_each(|bytes| link.send(to, bytes.into()));
}

struct Registry {
    link: Link,
    offers: Arc<Offers>,
    verdicts: Arc<Verdicts>,
    /// On the master, by unit and command: its code, and the devices that run it.
    commands: BTreeMap<(String, Digest), (Fingerprint, Vec<DeviceId>)>,
    names: BTreeMap<DeviceId, String>,
}

impl Registry {
    fn judge(&mut self, from: DeviceId, unit: &str, declared: &Fingerprint) -> Result<()> {
        anyhow::ensure!(self.commands.len() < MAX_COMMANDS, "the run has more than {MAX_COMMANDS} commands");
        let entry = self.commands.entry((unit.into(), declared.command));
        let (code, devices) = entry.or_insert_with(|| (declared.clone(), Vec::new()));
        // A device that lacks the script cannot run it, and must not keep out those that have it.
        if !code.has_files() {
            code.clone_from(declared);
        }
        let first = devices.first().and_then(|first| self.names.get(first));
        declared.check(code, first.map_or("another device with that command", String::as_str))?;
        if !devices.contains(&from) {
            devices.push(from);
        }
        self.take_note();
        Ok(())
    }

    /// Leaves a line for the summary about each unit that has more than one command.
    fn take_note(&self) {
        let units: BTreeSet<_> = self.commands.keys().map(|(unit, _)| unit).collect();
        let note = |unit: &String| {
            let masters = self.offers.find(unit).map(|program| super::digest(program.command.as_bytes()));
            let groups = self.commands.iter().filter(|((of, command), _)| of == unit && Some(*command) != masters);
            let names = |devices: &[DeviceId]| devices.iter().filter_map(|id| self.names.get(id).cloned()).collect();
            let groups: Vec<Vec<_>> = groups.map(|(_, (_, devices))| names(devices)).collect();
            let groups: Vec<_> =
                groups.iter().filter(|names| !names.is_empty()).map(|names| names.join(", ")).collect();
            match (masters, groups.len()) {
                (Some(_), 1..) => {
                    Some(format!("`{unit}` had a command other than the master's on {}", groups.join(", ")))
                }
                (None, 2..) => Some(format!("`{unit}` had different commands: one on {}", groups.join("; one on "))),
                _ => None,
            }
        };
        self.offers.set_notes(units.into_iter().filter_map(note).collect());
    }
}

impl Service for Registry {
    fn members(&mut self, members: &[Neighbour]) {
        if !self.commands.is_empty() || self.link.me() == self.link.master() {
            self.names.extend(members.iter().map(|member| (member.id, member.name.clone())));
            self.take_note();
        }
    }

    fn message(&mut self, from: DeviceId, message: Bytes) {
        match rmp_serde::from_slice(&message) {
            Ok(Message::Declare(unit, declared)) => {
                let verdict = self.judge(from, &unit, &declared).map_err(|error| error.to_string());
                send(&self.link, from, &Message::Verdict(unit, declared, verdict));
            }
            Ok(Message::Verdict(unit, judged, verdict)) if from == self.link.master() => {
                self.verdicts.latest.lock().insert(unit, (judged, verdict));
                self.verdicts.changed.notify_all();
            }
            _ => {}
        }
    }
}
