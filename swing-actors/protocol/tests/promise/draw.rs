//! What one seed draws: a graph, a swarm, and the faults that strike it.

use std::time::Duration;

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_pcg::Pcg64Mcg;
use swing_protocol::{ids::NodeId, membership::Rules, routing::Policy, sim::Job, topology::NodeKind};

use crate::graph::{Graph, Input};

/// The first is the master.
#[derive(Clone, Debug)]
pub struct Device {
    pub slots: u32,
    pub speed: f64,
    pub watches: bool,
    /// Places among the case's inputs.
    pub inputs: Vec<usize>,
    pub mbps: f64,
    pub delay: Duration,
    pub shares_bottleneck: bool,
    pub starts_at: Duration,
    /// How long each write takes, and once a far longer one.
    pub writing: (Duration, Duration),
    /// Its first build of any unit fails.
    pub is_slow_to_build: bool,
}

#[derive(Clone, Debug)]
pub enum Fault {
    Kill(usize),
    Terminate(usize),
    Freeze(Vec<usize>),
    Partition(Vec<(usize, usize)>),
}

/// It `lasts` until the thaw, the mend or the restart.
#[derive(Clone, Debug)]
pub struct Strike {
    pub at: Duration,
    pub lasts: Duration,
    pub fault: Fault,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub seed: u64,
    pub graph: Graph,
    pub inputs: Vec<Input>,
    pub devices: Vec<Device>,
    pub job: Job,
    pub bottleneck_mbps: f64,
    pub jitter: Duration,
    pub strikes: Vec<Strike>,
    /// The master keeps a record of this sink, and resumes whenever it starts.
    pub resumed: Option<NodeId>,
}

fn pick<T: Copy>(rng: &mut Pcg64Mcg, choices: &[T]) -> T {
    *choices.choose(rng).unwrap()
}

fn millis(rng: &mut Pcg64Mcg, choices: &[u64]) -> Duration {
    Duration::from_millis(pick(rng, choices))
}

impl Case {
    pub fn draw(seed: u64) -> Self {
        let rng = &mut Pcg64Mcg::seed_from_u64(seed);
        let is_large = rng.random_bool(0.01);
        let graph = Graph::draw(rng, is_large);
        let mut devices: Vec<_> = (0..rng.random_range(2..6)).map(|_| Device::draw(rng, is_large)).collect();
        let count = devices.len();
        (devices[0].watches, devices[0].starts_at) = (rng.random_bool(0.7), Duration::ZERO);
        devices[rng.random_range(0..count)].slots += 1;
        if devices.iter().all(|device| !device.watches) {
            devices[rng.random_range(1..count)].watches = true;
        }

        let zips = (0..graph.nodes.len() as u16).any(|id| graph.zips(NodeId(id)));
        let mut inputs = Vec::new();
        for source in (0..).map(NodeId).take_while(|id| graph.nodes[id.index()].kind() == NodeKind::Source) {
            for _ in 0..if zips { 1 } else { pick(rng, &[1, 1, 2]) } {
                let device = if rng.random() { 0 } else { rng.random_range(0..count) };
                devices[device].inputs.push(inputs.len());
                inputs.push(Input {
                    source,
                    name: format!("in{}", inputs.len()),
                    count: if is_large { 600 } else { rng.random_range(0..50) },
                    interval: (!is_large && rng.random_bool(0.25)).then(|| millis(rng, &[5, 40, 200])),
                    chunk: pick(rng, &[1, 1, 4, 64]),
                });
            }
        }

        let helpers = devices[1..].iter().filter(|it| it.watches || !it.inputs.is_empty()).count() as u32;
        let policy = if rng.random() { Policy::LrsPlus } else { pick(rng, &Policy::ALL) };
        let rules = Rules { policy, min_workers: pick(rng, &[0, helpers]) };
        let job = Job { rules, patience: Duration::from_secs(pick(rng, &[15, 40, 40, 300])), ..Job::default() };
        let horizon = millis(rng, &[100, 1_000, 3_000, 3_000, 20_000]);
        let mut strikes: Vec<_> =
            (0..pick(rng, &[0, 1, 1, 1, 2, 2, 3, 5])).map(|_| Strike::draw(rng, count, horizon)).collect();
        let sinks = graph.nodes.iter().filter(|node| node.kind() == NodeKind::Sink).count();
        let resumed =
            (devices[0].watches && sinks == 1 && rng.random_bool(0.4)).then(|| NodeId(graph.nodes.len() as u16 - 1));
        for _ in 0..resumed.map_or(0, |_| rng.random_range(1..4)) {
            let fault = if rng.random_bool(0.7) { Fault::Kill(0) } else { Fault::Terminate(0) };
            strikes.push(Strike { at: horizon.mul_f64(rng.random()), lasts: millis(rng, &[1, 100, 5000]), fault });
        }
        let (bottleneck_mbps, jitter) =
            (if is_large { 1000.0 } else { pick(rng, &[0.05, 5.0]) }, millis(rng, &[0, 2, 30]));
        Self { seed, graph, inputs, devices, job, bottleneck_mbps, jitter, strikes, resumed }
    }
}

impl Device {
    fn draw(rng: &mut Pcg64Mcg, is_large: bool) -> Self {
        Self {
            slots: pick(rng, &[0, 1, 1, 2]),
            speed: pick(rng, &[0.3, 1.0, 1.0, 3.0]),
            watches: rng.random_bool(0.25),
            inputs: Vec::new(),
            mbps: if is_large { 1000.0 } else { pick(rng, &[0.2, 12.0, 100.0]) },
            delay: millis(rng, &[0, 1, 1, 20]),
            shares_bottleneck: rng.random_bool(0.3),
            starts_at: millis(rng, &[0, 0, 0, 0, 300, 2000]),
            writing: (
                millis(rng, &[0, 0, 10]),
                if is_large || rng.random_bool(0.03) { Duration::from_secs(12) } else { Duration::ZERO },
            ),
            is_slow_to_build: rng.random_bool(0.05),
        }
    }
}

impl Strike {
    fn draw(rng: &mut Pcg64Mcg, devices: usize, horizon: Duration) -> Self {
        let one = rng.random_range(0..devices);
        let some: Vec<_> = (0..devices).filter(|device| *device == one || rng.random()).collect();
        let across = |side: &[usize]| {
            let others = (0..devices).filter(|device| !side.contains(device));
            others.flat_map(|other| side.iter().map(move |own| (*own, other))).collect()
        };
        let fault = match rng.random_range(0..12) {
            0..3 => Fault::Kill(one),
            3 => Fault::Terminate(one),
            4..7 => Fault::Freeze(vec![one]),
            7 => Fault::Freeze(if rng.random() { some } else { (0..devices).collect() }),
            8 | 9 => Fault::Partition(across(&[one])),
            10 => Fault::Partition(across(&some)),
            _ => Fault::Partition(vec![(one, (one + rng.random_range(1..devices)) % devices)]),
        };
        // From 0.1 s to an hour, evenly in the logarithm up to a minute.
        let seconds = if rng.random_bool(0.02) { 3600.0 } else { 0.1 * 600f64.powf(rng.random()) };
        Self { at: horizon.mul_f64(rng.random()), lasts: Duration::from_secs_f64(seconds), fault }
    }
}
