//! A scenario's sources, units and sinks, as an app for the simulated swarm.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::time::{Duration, Instant};

use swing_actors::Bytes;
use swing_protocol::ids::NodeId;
use swing_protocol::machine::node::threads::{self, Entry, Step, UnitError};
use swing_protocol::sim::{App, Place, Reading};
use swing_protocol::topology::{Node, Opened, Placement, Role, Settings, Topology};
use swing_protocol::tuple::Payload;

use super::Input;
use super::outcome::Delivery;
use super::swarm::{Swarm, Time};

/// The units follow it in order, and then the sink. Each of its inputs is a camera's number.
pub const SOURCE: NodeId = NodeId(0);
/// A tuple begins with the number of the host that made it, and so is never shorter than this.
const MARK_BYTES: usize = size_of::<u16>();

pub struct ScenarioApp<'a> {
    pub swarm: Swarm<'a>,
    /// How many sinks have yet to reach the end of their stream.
    pub flowing: usize,
    /// When the first tuple is stamped, on the world's clock.
    start: Duration,
    /// Each source thread's camera.
    cameras: BTreeMap<u64, usize>,
    /// The hosts' numbers and then zeros. Every tuple is a slice of it, so that none takes memory.
    contents: Bytes,
}

impl<'a> ScenarioApp<'a> {
    pub fn new(swarm: Swarm<'a>, start: Duration) -> Self {
        let sizes = swarm.cameras.iter().map(|it| it.bytes).chain(swarm.chain.iter().map(|it| it.bytes_out));
        let mut contents = vec![0; MARK_BYTES * swarm.members.len() + sizes.max().unwrap_or(0)];
        for (host, mark) in contents.chunks_exact_mut(MARK_BYTES).take(swarm.members.len()).enumerate() {
            mark.copy_from_slice(&(host as u16).to_le_bytes());
        }
        Self { flowing: swarm.cameras.len(), swarm, start, cameras: BTreeMap::new(), contents: contents.into() }
    }

    pub fn topology(&self) -> Topology {
        let units = self.swarm.chain.iter().map(|_| Role::Unit);
        let mut nodes = vec![Node::new("camera", Role::Source(Opened::ForEachInput), Vec::new())];
        for (before, role) in (0..).zip(units.chain([Role::Sink(Placement::WithSource)])) {
            let pure = self.swarm.scenario.pure && role == Role::Unit;
            nodes.push(Node { pure, ..Node::new(format!("stage-{}", before + 1), role, vec![NodeId(before)]) });
        }
        Topology::new(nodes, Settings::default()).expect("a scenario has few enough stages for a graph")
    }

    /// A scenario's time on the world's clock, in whole microseconds as stamps are.
    pub fn clock(&self, time: Time) -> Duration {
        self.start + Duration::from_micros((time * 1e6).round() as u64)
    }

    pub fn time(&self, clock: Duration) -> Time {
        clock.saturating_sub(self.start).as_secs_f64()
    }

    fn tuple(&self, host: usize, bytes: usize) -> Bytes {
        self.contents.slice(MARK_BYTES * host..MARK_BYTES * host + bytes.max(MARK_BYTES))
    }
}

fn camera_named(name: &str) -> usize {
    name.parse().expect("a stream is named by its camera's number")
}

impl App for ScenarioApp<'_> {
    fn open(&mut self, at: Place, input: &OsStr) -> threads::Opened {
        self.cameras.insert(at.thread, camera_named(&input.to_string_lossy()));
        threads::Opened { live: self.swarm.input != Input::Recorded, ..Default::default() }
    }

    fn read(&mut self, at: Place, now: Duration, _: u64, (tuples, bytes): (usize, usize)) -> Reading {
        let camera = self.cameras[&at.thread];
        let tuple = self.tuple(at.host, self.swarm.cameras[camera].bytes);
        let stamp = self.swarm.next_stamp(self.time(now), camera);
        let due = self.clock(stamp.unwrap_or(0.0));
        let (has_room, born) = match self.swarm.input {
            Input::Live => (true, due),
            // What the window could only take by dropping another waits at the source, and ages there.
            Input::NoDrops => (tuples > 0 && bytes >= tuple.len(), due),
            Input::Recorded => (tuples > 0 && bytes > 0, now.max(self.start)),
        };
        if now < born {
            Reading::NotBefore(Some(born))
        } else if !has_room {
            Reading::NotBefore(None)
        } else if stamp.is_none() {
            Reading::End
        } else {
            self.swarm.cameras[camera].read += 1;
            // A run reads nothing until it has a worker, and a live camera keeps nothing for it.
            let is_missed = self.swarm.input == Input::Live && born < now;
            Reading::Tuples(
                if is_missed { Err("the run had not begun".into()) } else { Ok(Payload::single(tuple)) },
                born,
            )
        }
    }

    fn process(&mut self, at: Place, now: Duration, step: &Step, place: usize) -> (Duration, Result<Bytes, UnitError>) {
        let (tuple, stage) = ((camera_named(&step.stream.name), step.first + place as u64), at.node.index() - 1);
        let takes = self.swarm.serve(self.time(now), at.host, tuple, stage);
        (Duration::from_secs_f64(takes), Ok(self.tuple(at.host, self.swarm.chain[stage].bytes_out)))
    }

    fn write(&mut self, _: Place, now: Duration, entry: &Entry, time_of: &dyn Fn(Instant) -> Duration) -> Duration {
        let Entry::Tuples(stream, parts) = entry else { return Duration::ZERO };
        let batch = &parts[0];
        self.flowing -= usize::from(batch.end);
        let [born, arrived, released] = [time_of(batch.born), time_of(batch.queued_at), now].map(|it| self.time(it));
        // A tuple that was dropped, or that ends its stream, has no bytes.
        let results = (batch.key.seq..batch.end_seq()).enumerate().filter_map(|(place, seq)| {
            let worker = u16::from_le_bytes(*batch.payload.tuple(place).first_chunk()?).into();
            Some(Delivery { seq, born, arrived, released, worker })
        });
        self.swarm.cameras[camera_named(&stream.name)].deliveries.extend(results);
        Duration::ZERO
    }
}
