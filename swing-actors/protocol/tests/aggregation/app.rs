//! An app whose summary is the list of the readings in it, so that each can be followed to its result.

use std::{
    collections::{BTreeMap, VecDeque},
    ffi::OsStr,
    time::{Duration, Instant},
};

use bytes::Bytes;
use swing_protocol::{
    aggregation::{Aggregation, Aggregator, Input, Order, Output, Sealed, Tray, Window},
    ids::{DeviceId, NodeId},
    machine::{
        Machine,
        node::threads::{self, Entry, Step, UnitError},
        supervisor,
    },
    membership::{Neighbour, Phase},
    sim::{App, Place, Reading, ServiceInput},
    topology::{Node, Opened, Placement, Role, Settings, Topology},
    tuple::{Payload, Series},
    wire::ToMaster,
};

pub const READINGS: NodeId = NodeId(0);
pub const WINDOWS: NodeId = NodeId(2);
/// How often a thread that would block looks again.
const POLL: Duration = Duration::from_millis(25);

pub fn topology() -> Topology {
    let nodes = vec![
        Node::new("readings", Role::Source(Opened::OnEveryDevice), vec![]),
        Node::new("fold", Role::Sink(Placement::WithSource), vec![READINGS]),
        Node::new("windows", Role::Source(Opened::ByService), vec![]),
        Node::new("results", Role::Sink(Placement::Watchers), vec![WINDOWS]),
    ];
    Topology::new(nodes, Settings { reorder_span: Some(Duration::from_secs(86_400)), ..Settings::default() }).unwrap()
}

/// One reading, as it was taken.
#[derive(Clone, Copy, Debug)]
pub enum Item {
    Live {
        host: usize,
        process: usize,
        at: Duration,
    },
    /// A file has two rows for each window.
    Row {
        host: usize,
        row: u64,
    },
}

struct Service {
    machine: Aggregator,
    tray: Tray<Vec<u8>>,
    told: Vec<Neighbour>,
}

pub struct Sensors {
    how: Aggregation,
    origin: Instant,
    /// By host, the rows of its file.
    rows: Vec<u64>,
    /// By thread: its input, and when its next live reading is due.
    sources: BTreeMap<u64, (String, Duration)>,
    services: BTreeMap<usize, Service>,
    /// What the master's aggregator has given, and whether that is all.
    untaken: VecDeque<Result<Window<Vec<Bytes>>, String>>,
    has_ended: bool,
    taken: Vec<Window<Vec<Bytes>>>,
    to_acknowledge: usize,
    /// When the first window began.
    pub began: Option<Duration>,
    /// All that has reached a tray, by its number.
    pub items: Vec<Item>,
    /// What the master's sink has written, each with the numbers of its items.
    pub results: Vec<(Window<Vec<Bytes>>, Vec<usize>)>,
}

impl Sensors {
    pub fn new(how: Aggregation, rows: Vec<u64>, origin: Instant) -> Self {
        let (sources, services, untaken, has_ended, taken, to_acknowledge, began, items, results) = Default::default();
        Self { how, origin, rows, sources, services, untaken, has_ended, taken, to_acknowledge, began, items, results }
    }

    /// Does what the aggregator's actor does.
    fn feed(&mut self, process: usize, now: Instant, inputs: Vec<Option<Input>>, told: &mut Vec<supervisor::Input>) {
        let Some(Service { machine, tray, .. }) = self.services.get_mut(&process) else { return };
        let (mut inputs, mut out) = (VecDeque::from(inputs), Vec::new());
        while let Some(input) = inputs.pop_front() {
            match input {
                Some(input) => machine.handle(now, input, &mut out),
                None => machine.wake(now, &mut out),
            }
            for output in out.drain(..) {
                let mut answer = |input| inputs.push_back(Some(input));
                match output {
                    Output::Send(to, message) => {
                        let message = Some(rmp_serde::to_vec(&message).unwrap().into());
                        told.push(supervisor::Input::Service { index: 0, to, message });
                    }
                    Output::Connect(to) => told.push(supervisor::Input::Service { index: 0, to, message: None }),
                    Output::Hold(holds) => told.push(supervisor::Input::ServiceHolds(0, holds)),
                    Output::EndRun => told.push(supervisor::Input::TellMaster(ToMaster::Drain)),
                    Output::Measure(devices) => {
                        answer(Input::RoundTrips(devices.iter().map(|to| (*to, POLL)).collect()))
                    }
                    Output::Tray(Order::Seal(window)) => {
                        let encode = |Sealed { summary, supply }| Sealed { summary: Bytes::from(summary), supply };
                        answer(Input::Sealed(window, tray.obey(Order::Seal(window)).map(encode)));
                    }
                    Output::Tray(order) => drop(tray.obey(order)),
                    Output::Merge { is_trial, summaries } => {
                        answer(Input::Merged { is_trial, merged: Some((summaries.concat().into(), POLL / 100)) })
                    }
                    Output::Result(window, _) => self.untaken.push_back(Ok(window)),
                    Output::Loss(loss) => self.untaken.push_back(Err(loss)),
                    Output::End(outcome) => self.has_ended = outcome.map(|()| true).unwrap(),
                    Output::Warn(_) => {}
                }
            }
        }
    }
}

fn tuple(number: u64, now: Duration) -> Reading {
    Reading::Tuples(Ok(Payload::single(number.to_le_bytes().to_vec().into())), now)
}

impl App for Sensors {
    fn open(&mut self, at: Place, input: &OsStr) -> threads::Opened {
        self.sources.insert(at.thread, (input.to_str().unwrap().into(), Duration::ZERO));
        threads::Opened { live: input.to_str().unwrap().starts_with("probe"), ..threads::Opened::default() }
    }

    fn read(&mut self, at: Place, now: Duration, seq: u64, room: (usize, usize)) -> Reading {
        let (input, due) = self.sources.get_mut(&at.thread).unwrap();
        if room.0 == 0 {
            Reading::NotBefore(None)
        } else if at.node == WINDOWS {
            match self.untaken.pop_front() {
                Some(Ok(window)) => {
                    self.taken.push(window);
                    self.to_acknowledge += 1;
                    tuple(self.taken.len() as u64 - 1, now)
                }
                Some(Err(loss)) => Reading::Tuples(Err(loss), now),
                None if self.has_ended => Reading::End,
                None => Reading::NotBefore(Some(now + POLL)),
            }
        } else if now < *due {
            Reading::NotBefore(Some(*due))
        } else if !self.services.get(&at.process).is_some_and(|service| {
            let own = service.told.iter().filter(|it| it.id.0 == at.process as u64).flat_map(|it| &it.feeds);
            own.rev()
                .find(|feed| feed.name.starts_with(&**input))
                .is_some_and(|feed| !service.tray.must_wait(&feed.name))
        }) {
            Reading::NotBefore(Some(now + POLL))
        } else if input.starts_with("probe") {
            *due = now + self.how.window.mul_f64(0.37);
            tuple(seq, now)
        } else if seq < self.rows[at.host] {
            // A pause, in which the tray hears how far ahead the file is.
            *due = now + if seq % 16 == 15 { POLL / 25 } else { Duration::ZERO };
            tuple(seq, now)
        } else {
            Reading::End
        }
    }

    fn process(&mut self, _: Place, _: Duration, _: &Step, _: usize) -> (Duration, Result<Bytes, UnitError>) {
        unreachable!("the graph has no units")
    }

    fn write(&mut self, at: Place, now: Duration, entry: &Entry, _: &dyn Fn(Instant) -> Duration) -> Duration {
        let Entry::Tuples(stream, parts) = entry else { return Duration::ZERO };
        let payload = &parts[0].payload;
        let numbers = (0..payload.count()).filter_map(|place| payload.tuple(place).try_into().ok());
        for number in numbers.map(u64::from_le_bytes) {
            if stream.source == WINDOWS {
                let window = self.taken[number as usize].clone();
                let bytes = window.summary.concat();
                let items = bytes.chunks(4).map(|item| u32::from_le_bytes(item.try_into().unwrap()) as usize);
                self.results.push((window, items.collect()));
            } else if let Some(service) = self.services.get_mut(&at.process) {
                let (Place { host, process, .. }, item) = (at, self.items.len() as u32);
                let time = (!stream.live).then(|| self.how.window * number as u32 / 2);
                service.tray.add(self.origin + now, &stream.name, time, |all| all.extend(item.to_le_bytes()));
                self.items.push(if stream.live {
                    Item::Live { host, process, at: now }
                } else {
                    Item::Row { host, row: number }
                });
            }
        }
        Duration::ZERO
    }

    fn serve(
        &mut self,
        process: usize,
        now: Duration,
        input: ServiceInput,
        told: &mut Vec<supervisor::Input>,
    ) -> Option<Duration> {
        let mut inputs = Vec::new();
        match input {
            ServiceInput::View(None) => drop(self.services.remove(&process)),
            ServiceInput::View(Some(view)) if view.plan.phase != Phase::Waiting => {
                let service = self.services.entry(process).or_insert_with(|| Service {
                    machine: Aggregator::new(DeviceId(process as u64), self.how.clone()),
                    tray: Tray::new(self.how.window, true, |all, more| all.extend(more)),
                    told: Vec::new(),
                });
                let mut members = Neighbour::all(&view);
                members.iter_mut().for_each(|member| member.feeds.retain(|feed| feed.sinks == ["fold"]));
                service.told.clone_from(&members);
                inputs.push(Some(Input::Members(members)));
                inputs.extend((view.plan.phase == Phase::Draining).then_some(Some(Input::Drain)));
                self.began = self.began.or(view.is_master().then_some(now));
            }
            ServiceInput::View(_) => {}
            ServiceInput::Message(from, bytes) => {
                inputs.push(Some(Input::Message(from, rmp_serde::from_slice(&bytes).unwrap(), bytes.len())))
            }
            ServiceInput::Wake => inputs.push(None),
        }
        let is_master = process == 0;
        if is_master {
            inputs.extend((0..std::mem::take(&mut self.to_acknowledge)).map(|_| Some(Input::Taken)));
        }
        self.feed(process, self.origin + now, inputs, told);
        let wake = self.services.get(&process)?.machine.next_wake().map(|at| at.saturating_duration_since(self.origin));
        wake.into_iter().chain((is_master && !self.untaken.is_empty()).then_some(now + POLL)).min()
    }
}
