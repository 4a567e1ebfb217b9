//! Aggregators that are joined in memory by links that lose messages, on a clock that jumps.

use std::{collections::BTreeMap, time::Instant};

use bytes::Bytes;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::{
    clock::Clock,
    layout::{Arranger, Candidate},
    message::{Close, Cover, Gather, Measured, Role, Start, Supply, Unit},
    relay::{Action, Relay},
    *,
};
use crate::{
    ids::{DeviceId, Incarnation},
    machine::Machine,
    membership::{Feed, Neighbour},
};

const TICK: Duration = Duration::from_millis(20);
const WINDOWS: u8 = 12;
const PADDING: usize = 400;

/// A summary is the pairs of bytes (device, its count of seals) that went into it, and padding that merging saves.
fn padded(pairs: &[u8]) -> Bytes {
    [pairs, &[0; PADDING]].concat().into()
}

fn pairs(summaries: &[Bytes]) -> Vec<u8> {
    summaries.iter().flat_map(|summary| &summary[..summary.len() - PADDING]).copied().collect()
}

struct Swarm {
    now: Instant,
    rng: Pcg64Mcg,
    devices: BTreeMap<DeviceId, (Aggregator, u8)>,
    frozen: Option<DeviceId>,
    /// Arrival, sender, receiver. Each link keeps its order.
    in_flight: Vec<(Instant, DeviceId, DeviceId, Message)>,
    loss: f64,
    results: Vec<Window<Vec<Bytes>>>,
    is_finished: bool,
}

impl Swarm {
    fn new(devices: u64, seed: u64, loss: f64) -> Self {
        let mut how = Aggregation::every(Duration::from_millis(500));
        how.planner.coverage = Coverage::new(0.7).unwrap();
        (how.shape, how.windows) =
            (Shape::Measured { fan_out: NonZero::new(3).unwrap() }, NonZero::new(WINDOWS.into()));
        let devices = (0..devices).map(|id| (DeviceId(id), (Aggregator::new(DeviceId(id), how.clone()), 0))).collect();
        let (now, rng) = (Instant::now(), Pcg64Mcg::seed_from_u64(seed));
        let (frozen, in_flight, results, is_finished) = Default::default();
        let mut swarm = Self { now, rng, devices, frozen, in_flight, loss, results, is_finished };
        swarm.announce();
        swarm
    }

    fn announce(&mut self) {
        let neighbour = |&id: &DeviceId| Neighbour {
            id,
            part: Incarnation(id.0),
            name: id.0.to_string(),
            master: id.0 == 0,
            reachable: Some(id) != self.frozen,
            ready: true,
            leaving: false,
            feeds: vec![feed("probe", true, true)],
        };
        let members: Vec<_> = self.devices.keys().map(neighbour).collect();
        members.iter().for_each(|member| self.feed(member.id, Some(Input::Members(members.clone()))));
    }

    fn send(&mut self, from: DeviceId, to: DeviceId, message: Message) {
        if from == to || !self.rng.random_bool(self.loss) {
            let ahead = self.in_flight.iter().filter(|sent| (sent.1, sent.2) == (from, to)).map(|sent| sent.0).max();
            let arrival = self.now + TICK * self.rng.random_range(0..4);
            self.in_flight.push((arrival.max(ahead.unwrap_or(arrival)), from, to, message));
        }
    }

    fn feed(&mut self, id: DeviceId, input: Option<Input>) {
        let Some((machine, _)) = self.devices.get_mut(&id).filter(|_| Some(id) != self.frozen) else { return };
        let mut out = Vec::new();
        match input {
            Some(input) => machine.handle(self.now, input, &mut out),
            None => machine.wake(self.now, &mut out),
        }
        for output in out {
            let answer = match output {
                Output::Send(to, message) => {
                    self.send(id, to, message);
                    continue;
                }
                Output::Measure(_) => Input::RoundTrips(Vec::new()),
                Output::Tray(Order::Seal(window)) => {
                    let (_, seals) = self.devices.get_mut(&id).unwrap();
                    let summary = padded(&[id.0 as u8, std::mem::replace(seals, *seals + 1)]);
                    Input::Sealed(window, Some(Sealed { summary, supply: Supply::default() }))
                }
                Output::Merge { is_trial, summaries } => {
                    Input::Merged { is_trial, merged: Some((padded(&pairs(&summaries)), Duration::from_micros(50))) }
                }
                Output::Result(result, _) => {
                    self.results.push(result);
                    Input::Taken
                }
                output => {
                    self.is_finished |= matches!(output, Output::End(Ok(())));
                    continue;
                }
            };
            self.feed(id, Some(answer));
        }
    }

    fn tick(&mut self) {
        self.now += TICK;
        let arrived = self.in_flight.extract_if(.., |sent| sent.0 <= self.now && Some(sent.2) != self.frozen);
        for (_, from, to, message) in arrived.collect::<Vec<_>>() {
            self.feed(to, Some(Input::Message(from, message, 1)));
        }
        Vec::from_iter(self.devices.keys().copied()).into_iter().for_each(|id| self.feed(id, None));
    }

    fn run_until(&mut self, done: impl Fn(&Self) -> bool) {
        for _ in 0..100_000 {
            if done(self) {
                return;
            }
            self.tick();
        }
        panic!("the swarm is stuck");
    }

    /// Each result holds just what its devices sealed for its window, and each survivor is in one
    /// result for every window.
    fn finish(&mut self) {
        self.run_until(|swarm| swarm.is_finished);
        let mut seen = Vec::new();
        for result in &self.results {
            let mut held: Vec<_> =
                pairs(&result.summary).chunks(2).map(|pair| (pair[0].to_string(), pair[1])).collect();
            held.sort();
            assert_eq!(held, result.devices.iter().map(|name| (name.clone(), result.number as u8)).collect::<Vec<_>>());
            seen.extend(held);
        }
        for (id, window) in self.devices.keys().flat_map(|id| (0..WINDOWS).map(move |window| (id.0, window))) {
            assert_eq!(seen.iter().filter(|held| **held == (id.to_string(), window)).count(), 1, "{id} in {window}");
        }
        assert!(self.results.iter().filter(|result| !result.late).map(|result| result.number).eq(0..WINDOWS.into()));
    }
}

#[test]
fn no_loss_or_death_drops_a_survivor_or_counts_it_twice() {
    for seed in 0..40 {
        let mut swarm = Swarm::new(20, seed, if seed % 2 == 0 { 0.0 } else { 0.05 });
        for _ in 0..3 {
            let until = swarm.now + TICK * swarm.rng.random_range(20..70);
            swarm.run_until(|swarm| swarm.now >= until);
            let inner = swarm.devices.keys().nth(swarm.rng.random_range(1..5)).copied();
            swarm.devices.remove(&inner.unwrap());
            swarm.announce();
        }
        swarm.finish();
    }
}

#[test]
fn tasked_devices_merge_and_the_model_predicts() {
    let mut swarm = Swarm::new(40, 0, 0.0);
    swarm.finish();
    let last = swarm.results.last().unwrap();
    assert!(last.summary.len() < 30, "{} units reached the root", last.summary.len());
    assert!(last.gathering.predicted.is_some());
}

#[test]
fn a_silent_device_is_left_out_and_reported_late() {
    let mut swarm = Swarm::new(10, 0, 0.0);
    swarm.run_until(|swarm| swarm.results.len() == 2);
    swarm.frozen = Some(DeviceId(1));
    swarm.announce();
    swarm.run_until(|swarm| swarm.results.len() == 8);
    assert_eq!((swarm.results[7].devices.len(), &swarm.results[7].missing[..]), (9, &["1".to_owned()][..]));
    swarm.frozen = None;
    swarm.announce();
    swarm.finish();
    assert!(swarm.results.iter().any(|result| result.late && result.number == 7 && result.devices == ["1"]));
}

#[test]
fn a_tasked_device_waits_for_its_subtree_but_not_for_long() {
    let (now, parent) = (Instant::now(), DeviceId(0));
    let role = Some(Role { parent, gather: Some(Gather { devices: 3, within: 1000 }) });
    let unit = |part| {
        let cover = Cover { part: Incarnation(part), supply: Supply::default(), costs: Measured::default() };
        vec![Unit { covers: vec![cover], summary: Bytes::new() }]
    };
    let waiting = || {
        let mut relay = Relay::new(Incarnation(1), parent);
        relay.measured_compute(Some(Duration::ZERO));
        relay.close(now, Close { window: 0, oldest: 0, role });
        relay.seal(0, Sealed { summary: Bytes::new(), supply: Supply::default() });
        relay.receive(0, unit(2));
        assert!(relay.poll(now).is_none());
        relay
    };
    let (mut whole, mut short) = (waiting(), waiting());
    whole.receive(0, unit(3));
    assert!(matches!(whole.poll(now), Some(Action::Merge(summaries)) if summaries.len() == 3));
    let deadline = now + Duration::from_millis(1);
    assert_eq!(short.next_wake(), Some(deadline));
    assert!(matches!(short.poll(deadline), Some(Action::Merge(summaries)) if summaries.len() == 2));
}

/// A device's name, and its round trips in ms.
type Surveyed<'a> = (&'a str, &'a [(u64, u32)]);

fn parents(shape: Shape, round_trips: [Surveyed; 4]) -> Vec<String> {
    let candidate = |(id, (name, trips)): (u64, Surveyed)| Candidate {
        id: DeviceId(id),
        name: name.into(),
        costs: Measured::default(),
        round_trips: trips.iter().map(|&(to, ms)| (DeviceId(to), ms * 1000)).collect(),
    };
    let devices: Vec<_> = (0..).zip(round_trips).map(candidate).collect();
    let mut arranger = Arranger::new(Aggregation::every(TICK).planner, shape);
    let layout = arranger.arrange(&devices.iter().collect::<Vec<_>>()).unwrap();
    layout.places.into_iter().filter_map(|place| place.parent).collect()
}

#[test]
fn a_tree_follows_the_links_or_the_file() {
    let links: [(_, &[_]); 4] = [("hub", &[]), ("a", &[(0, 2)]), ("b", &[(0, 300), (1, 2)]), ("c", &[(0, 3), (1, 2)])];
    assert_eq!(parents(Shape::Measured { fan_out: DEFAULT_FAN_OUT }, links), ["hub", "a", "hub"]);
    let one_unmeasured = [links[0], links[1], links[2], ("c", &[])];
    assert_eq!(parents(Shape::Measured { fan_out: NonZero::<usize>::MIN }, one_unmeasured), ["hub", "a", "b"]);
    let edges = [("C", "base"), ("absent", "c"), ("a", "absent")].map(|(node, parent)| (node.into(), parent.into()));
    assert_eq!(parents(Shape::Given(edges.into()), links), ["c", "hub", "hub"]);
}

fn feed(name: &str, live: bool, flowing: bool) -> Feed {
    Feed { name: name.into(), live, flowing, sinks: Vec::new() }
}

fn tray(now: Instant, feeds: Vec<Feed>, start: Start) -> Tray<String> {
    let mut tray = Tray::new(TICK, true, |all: &mut String, more| all.push_str(&more));
    tray.obey(Order::Follow(feeds, false));
    tray.obey(Order::SetClock(Clock::new(now, Duration::ZERO, TICK), start));
    tray
}

fn seal(tray: &mut Tray<String>, window: u64) -> Option<(String, bool)> {
    tray.obey(Order::Seal(window)).map(|sealed| (sealed.summary, sealed.supply.is_spent))
}

#[test]
fn a_window_waits_for_a_replay_and_for_nothing_else() {
    let (now, feed) = (Instant::now(), |name, flowing| feed(name, false, flowing));
    let mut tray = tray(now, vec![feed("file", true), feed("pipe", true)], Start { window: 0, replay: 0 });
    tray.add(now, "pipe", None, |all| all.push('p'));
    tray.add(now, "file", Some(Duration::ZERO), |all| all.push('a'));
    assert_eq!(seal(&mut tray, 0), None);
    tray.add(now, "file", Some(TICK * 1000), |all| all.push('b'));
    assert!(!tray.must_wait("file"), "the pipe would be held up");
    assert_eq!(seal(&mut tray, 0), Some(("pa".into(), false)));
    tray.obey(Order::Follow(vec![feed("file", true), feed("pipe", false)], false));
    assert!(tray.must_wait("file"));
    tray.obey(Order::Follow(vec![feed("file", false)], false));
    assert_eq!((1..).map_while(|window| seal(&mut tray, window)).nth(999), Some(("b".into(), true)));
}

#[test]
fn a_backlog_keeps_its_windows_up_to_the_limit_and_says_which_it_lost() {
    let now = Instant::now();
    let mut tray = tray(now, vec![feed("probe", true, true)], Start { window: 0, replay: 0 });
    (0..MAX_BACKLOG as u32 + 3)
        .for_each(|window| tray.add(now + TICK * window, "probe", None, |all| *all += &window.to_string()));
    let sealed = (0..4).map(|window| tray.obey(Order::Seal(window)).unwrap()).map(|it| (it.summary, it.supply.is_lost));
    assert!(
        sealed.eq([("", true), ("", true), ("2", false), ("3", false)].map(|(text, lost)| (text.to_owned(), lost)))
    );
}

#[test]
fn a_master_that_slept_takes_the_time_from_its_devices() {
    let mut swarm = Swarm::new(2, 0, 0.0);
    swarm.run_until(|swarm| swarm.results.len() == 2);
    let (began, time) = (swarm.now, Some(Duration::from_secs(60)));
    let asked = Message::AskTime { part: Incarnation(1), asked: Duration::ZERO, time, round_trips: Vec::new() };
    swarm.feed(DeviceId(0), Some(Input::Message(DeviceId(1), asked, 1)));
    swarm.finish();
    assert!(swarm.now - began < Duration::from_secs(2), "the windows that it slept through are over");
}
