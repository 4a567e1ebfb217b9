//! Drives a window, routers and a reorder buffer through seeded schedules of loss, duplication, delay and crashes.
//!
//! The graph is source, two units, sink. `SWING_SCHEDULES` sets how many schedules run.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::{Pace, SinkId, Window};
use crate::ids::{DeviceId, Key, NodeId, StreamId};
use crate::ordering::Reorder;
use crate::routing::{Ack, Action, Downstream, Policy, RequestId, Router, RouterConfig, Setback, Ticket};
use crate::series::{Series, count_all, singles};

const STREAM: StreamId = StreamId(1);
const SOURCE: u64 = 0;
const SINK: SinkId = (DeviceId(u64::MAX), NodeId(3));
const MS: Duration = Duration::from_millis(1);
/// Faults stop after this long, and then the run must end by itself.
const STORM: Duration = Duration::from_secs(3);
const DEADLINE: Duration = Duration::from_secs(600);

/// Consecutive tuples, and how many units have worked on them; `None` once they are dropped or have failed.
#[derive(Clone)]
struct Tuples(Range<u64>, Option<u8>);

impl Series for Tuples {
    fn bytes(&self) -> usize {
        self.0.bytes()
    }

    fn count(&self) -> usize {
        Series::count(&self.0)
    }

    fn slice(&self, places: Range<usize>) -> Self {
        Self(self.0.slice(places), self.1)
    }
}

#[derive(Clone)]
enum Event {
    Read,
    Tick,
    Wake(u64),
    Request { from: u64, to: u64, id: RequestId, tuples: Vec<Tuples> },
    Ack(u64, RequestId, Ack),
    Refused(u64, RequestId),
    Result(Tuples),
    Floor(u64),
    Progress(u64),
    Received(Vec<Range<u64>>),
    Crash,
    Join,
    Suspect { at: u64, whom: u64 },
    Recover { at: u64, whom: u64 },
    Evict { at: u64, whom: u64 },
}

struct Schedule {
    rng: Pcg64Mcg,
    start: Instant,
    now: Instant,
    events: BTreeMap<(Instant, u64), Event>,
    planned: u64,
    config: RouterConfig,
    /// The chance that a message is lost, that it is doubled, and that a unit fails.
    chances: [f64; 3],
    service: Duration,
    window: Window<Tuples>,
    total: u64,
    /// The source's router feeds the first unit, and each worker's the second.
    routers: BTreeMap<u64, (Router<Tuples>, Option<Instant>)>,
    joined: u64,
    reorder: Reorder<Tuples>,
    released: Vec<Tuples>,
    skipped: u64,
}

impl Schedule {
    fn new(seed: u64) -> Self {
        let mut rng = Pcg64Mcg::seed_from_u64(seed);
        let now = Instant::now();
        let pace =
            if rng.random() { Pace::Recorded } else { Pace::Live { span: rng.random::<bool>().then_some(300 * MS) } };
        let mut window = Window::new(now, 0, pace);
        window.set_sinks(now, &[SINK]);
        let policy = if rng.random() { Policy::LrsPlus } else { Policy::ALL[rng.random_range(0..Policy::ALL.len())] };
        let config = RouterConfig { policy, pure: rng.random(), seed, ..RouterConfig::default() };
        let mut schedule = Self {
            start: now,
            now,
            events: BTreeMap::new(),
            planned: 0,
            config,
            chances: [0.3, 0.3, 0.2].map(|most| if rng.random() { rng.random_range(0.0..most) } else { 0.0 }),
            service: if rng.random() { MS / 20 } else { 40 * MS },
            window,
            total: rng.random_range(1..50),
            routers: BTreeMap::from([(SOURCE, (Router::new(config, now), None))]),
            joined: 0,
            reorder: Reorder::new(0, 1),
            released: Vec::new(),
            skipped: 0,
            rng,
        };
        (0..schedule.rng.random_range(1..4)).for_each(|_| schedule.handle(Event::Join));
        for _ in 0..schedule.rng.random_range(0..4) {
            schedule.within(STORM / 3, Event::Crash);
        }
        schedule.within(MS, Event::Read);
        schedule.within(1000 * MS, Event::Tick);
        schedule
    }

    fn at(&mut self, at: Instant, event: Event) {
        self.planned += 1;
        self.events.insert((at, self.planned), event);
    }

    fn within(&mut self, most: Duration, event: Event) {
        let at = self.now + most.mul_f64(self.rng.random());
        self.at(at, event);
    }

    fn happens(&mut self, chance: f64) -> bool {
        self.now < self.start + STORM && self.rng.random_bool(chance)
    }

    /// Sends a message that leaves `after` from now, and says whether it will arrive.
    fn post(&mut self, after: Duration, event: Event) -> bool {
        let copies = usize::from(!self.happens(self.chances[0])) * (1 + usize::from(self.happens(self.chances[1])));
        for event in std::iter::repeat_n(event, copies) {
            let most = if self.happens(0.05) { 1500 * MS } else { 10 * MS };
            let at = self.now + after + most.mul_f64(self.rng.random());
            self.at(at, event);
        }
        copies > 0
    }

    fn handle(&mut self, event: Event) {
        let now = self.now;
        match event {
            Event::Read => self.read(),
            Event::Tick => {
                self.at(now + 1000 * MS, Event::Tick);
                self.post(Duration::ZERO, Event::Progress(self.reorder.next_seq()));
                self.post(Duration::ZERO, Event::Floor(self.window.floor()));
                for at in Vec::from_iter(self.routers.keys().copied()) {
                    self.tell(at, |router| router.report(now));
                }
                if self.happens(0.5) {
                    let [at, whom] = [(); 2].map(|()| self.rng.random_range(0..=self.joined));
                    self.within(500 * MS, Event::Suspect { at, whom });
                }
            }
            Event::Wake(at) => self.tell(at, |_| {}),
            Event::Request { from, to, id, tuples } if self.routers.contains_key(&to) => {
                self.serve(from, to, id, tuples)
            }
            Event::Request { .. } => {}
            Event::Ack(at, id, ack) => self.tell(at, |router| router.ack(now, id, ack)),
            Event::Refused(at, id) => self.tell(at, |router| router.refused(now, id)),
            Event::Result(tuples) => {
                self.reorder.insert(tuples.0.start, 0, tuples);
                self.release();
            }
            Event::Floor(floor) => {
                self.skipped += self.reorder.skip_to(floor);
                self.release();
                for at in Vec::from_iter(self.routers.keys().copied()) {
                    self.tell(at, |router| router.release(STREAM, floor));
                }
            }
            Event::Progress(next) => self.window.confirm(now, SINK, next, Some(2 * self.service)),
            Event::Received(ranges) => self.offer(SOURCE, self.window.missing(&ranges, u64::MAX)),
            Event::Crash => self.crash(),
            Event::Join => self.join(),
            Event::Suspect { at, whom } => {
                self.tell(at, |router| router.suspect(now, DeviceId(whom)));
                self.within(1000 * MS, Event::Recover { at, whom });
            }
            Event::Recover { at, whom } => self.tell(at, |router| router.recover(now, DeviceId(whom))),
            Event::Evict { at, whom } => self.tell(at, |router| router.remove_downstream(now, DeviceId(whom))),
        }
        if self.window.expire(now) {
            self.post(Duration::ZERO, Event::Floor(self.window.floor()));
        }
        if self.window.stalled(now) {
            self.post(10 * MS, Event::Received(self.reorder.received()));
        }
    }

    fn read(&mut self) {
        let wanted = self.rng.random_range(1..8).min(self.window.room().0 as u64);
        let seqs = self.window.next_seq()..(self.window.next_seq() + wanted).min(self.total);
        if !seqs.is_empty() {
            self.window.push(self.now, Tuples(seqs.clone(), Some(0)));
            self.offer(SOURCE, vec![Tuples(seqs, Some(0))]);
        }
        match self.window.next_seq() < self.total {
            true => self.within(200 * MS, Event::Read),
            false => self.window.close(),
        }
    }

    fn offer(&mut self, at: u64, tuples: Vec<Tuples>) {
        let (now, span) = (self.now, self.window.span());
        self.tell(at, |router| {
            for series in tuples {
                let key = Key { stream: STREAM, seq: series.0.start, path: 0 };
                let drop_after = span.map(|span| now + span / 2);
                router.push(Ticket { key, born: now, drop_after, live: span.is_some() }, series);
            }
        });
    }

    /// Gives a router an input, if its device still lives, and does what it asks.
    fn tell(&mut self, at: u64, input: impl FnOnce(&mut Router<Tuples>)) {
        let now = self.now;
        let Some((router, alarm)) = self.routers.get_mut(&at) else { return };
        input(router);
        let actions = Vec::from_iter(std::iter::from_fn(|| router.poll(now)));
        if let Some(wake) = router.next_wake().filter(|&wake| alarm.is_none_or(|set| wake < set || set <= now)) {
            assert!(wake > now, "a wake in the past would spin");
            *alarm = Some(wake);
            self.at(wake, Event::Wake(at));
        }
        for action in actions {
            match action {
                Action::Send { request: id, to, tuples, .. } => {
                    if !self.post(Duration::ZERO, Event::Request { from: at, to: to.0, id, tuples }) {
                        self.within(500 * MS, Event::Refused(at, id));
                    }
                }
                Action::Dropped(Tuples(seqs, _)) => {
                    assert!(self.window.span().is_some(), "recorded input is never dropped");
                    self.post(Duration::ZERO, Event::Result(Tuples(seqs, None)));
                }
                Action::Failed(Tuples(seqs, _), _) => {
                    assert!(self.chances[2] > 0.0, "only a unit's failures fail a tuple");
                    self.post(Duration::ZERO, Event::Result(Tuples(seqs, None)));
                }
            }
        }
    }

    fn serve(&mut self, from: u64, to: u64, id: RequestId, tuples: Vec<Tuples>) {
        let busy = (self.service * count_all(&tuples) as u32).mul_f64(self.rng.random_range(0.5..2.0));
        let mut ack = Ack { busy, ..Ack::default() };
        let mut results = Vec::<Tuples>::new();
        for (index, Tuples(seq, units)) in (0..).zip(tuples.iter().flat_map(singles)) {
            match self.happens(self.chances[2]) {
                true if self.rng.random() => ack.setbacks.push((index, Setback::Failed("unlucky".into()))),
                true if self.rng.random() => ack.setbacks.push((index, Setback::TimedOut)),
                true => ack.setbacks.push((index, Setback::NotTried)),
                false => match results.last_mut().filter(|last| last.0.end == seq.start) {
                    Some(last) => last.0.end = seq.end,
                    None => results.push(Tuples(seq, units.map(|units| units + 1))),
                },
            }
        }
        if !self.post(busy, Event::Ack(from, id, ack)) {
            self.within(500 * MS, Event::Refused(from, id));
        }
        match from {
            SOURCE => self.offer(to, results),
            _ => results.into_iter().for_each(|result| _ = self.post(busy, Event::Result(result))),
        }
    }

    fn release(&mut self) {
        let before = self.released.len();
        self.released
            .extend(std::iter::from_fn(|| self.reorder.pop(self.rng.random_range(1..9))).flat_map(|(_, parts)| parts));
        if self.released.len() > before {
            self.post(Duration::ZERO, Event::Progress(self.reorder.next_seq()));
        }
    }

    /// A worker goes with all that it holds, and another comes later.
    fn crash(&mut self) {
        let Some(whom) = self.routers.keys().copied().skip(1).choose(&mut self.rng) else { return };
        self.routers.remove(&whom);
        for at in Vec::from_iter(self.routers.keys().copied()) {
            self.within(800 * MS, Event::Evict { at, whom });
        }
        self.post(500 * MS, Event::Received(self.reorder.received()));
        self.within(2000 * MS, Event::Join);
    }

    fn join(&mut self) {
        self.joined += 1;
        let (now, newcomer) = (self.now, self.joined);
        let info = Downstream { slots: self.rng.random_range(1..4), ..Downstream::default() };
        let mut router = Router::new(self.config, now);
        self.routers.keys().skip(1).for_each(|&other| router.set_downstream(now, DeviceId(other), info));
        self.routers.insert(newcomer, (router, None));
        for at in Vec::from_iter(self.routers.keys().copied()) {
            self.tell(at, |router| router.set_downstream(now, DeviceId(newcomer), info));
        }
    }

    fn run(mut self) {
        let is_over = |it: &Self| it.window.is_finished() && it.routers.values().all(|(router, _)| router.is_idle());
        while !is_over(&self) {
            let ((at, _), event) = self.events.pop_first().unwrap();
            assert!(at < self.start + DEADLINE, "stuck at {} of {}", self.reorder.next_seq(), self.total);
            self.now = at;
            self.handle(event);
        }
        assert!(self.released.is_sorted_by(|a, b| a.0.end <= b.0.start), "in order, and once each");
        assert!(
            self.released.iter().all(|Tuples(_, units)| units.is_none_or(|units| units == 2)),
            "through both units"
        );
        assert_eq!(count_all(&self.released) as u64 + self.skipped, self.total, "the counts add up");
        assert!(self.skipped == 0 || self.window.span().is_some(), "recorded input is never skipped");
    }
}

#[test]
fn every_tuple_is_accounted_for_under_any_schedule() {
    let schedules = std::env::var("SWING_SCHEDULES").map_or(10_000, |count| count.parse().unwrap());
    for seed in 0..schedules {
        assert!(std::panic::catch_unwind(|| Schedule::new(seed).run()).is_ok(), "schedule {seed} failed");
    }
}
