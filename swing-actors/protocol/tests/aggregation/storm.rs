//! Draws a swarm of sensors from a seed, and runs it through cut links, freezes, kills, returns and polite leaves.

use std::{
    num::NonZero,
    time::{Duration, Instant},
};

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use swing_protocol::{
    aggregation::{Aggregation, Shape},
    machine::{node::source::NamedInput, supervisor::Share},
    membership::Rules,
    sim::{Host, Job, Setup, World},
    tasking::{Algorithm, Coverage, Planner},
};

use crate::app::{READINGS, Sensors, WINDOWS, topology};

const SECOND: Duration = Duration::from_secs(1);
/// Longer than all of a case's faults together, unless the case is meant to outlast it.
const LONG_PATIENCE: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// From all the others.
    Cut,
    /// From the other workers only.
    CutFromPeers,
    Freeze,
    Kill {
        returns: bool,
    },
    Leave {
        returns: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Strike {
    pub host: usize,
    pub fault: Fault,
    pub at: Duration,
    pub lasts: Duration,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub how: Aggregation,
    /// By host: whether it has a live input, and the rows of its file.
    pub inputs: Vec<(bool, u64)>,
    /// At most one for each host. Only a freeze strikes the master.
    pub strikes: Vec<Strike>,
    pub interrupt_at: Option<Duration>,
    pub is_patient: bool,
    pub delay: Duration,
}

impl Case {
    pub fn draw(seed: u64) -> Self {
        let mut rng = Pcg64Mcg::seed_from_u64(seed);
        let window = Duration::from_millis([200, 500, 1000, 3000][rng.random_range(0..4)]);
        let windows = (60.0 / window.as_secs_f64()) as u64;
        let (hosts, mix) = (rng.random_range(1..13), rng.random_range(0..3));
        let input = |_| {
            let is_live = mix == 0 || mix == 1 && rng.random();
            let has_file = !is_live || mix == 1 && rng.random_bool(0.3);
            (is_live, if has_file { rng.random_range(1..2 * windows) } else { 0 })
        };
        let inputs: Vec<_> = (0..hosts).map(input).collect();
        let (mut strikes, is_gentle) = (Vec::new(), rng.random());
        for host in 0..hosts {
            let fault = match rng.random_range(0..if is_gentle { 9 } else { 13 }) {
                0 => Fault::Freeze,
                _ if host == 0 => continue,
                1 | 2 => Fault::Cut,
                3 => Fault::CutFromPeers,
                9 | 10 => Fault::Kill { returns: rng.random() },
                11 | 12 => Fault::Leave { returns: rng.random() },
                _ => continue,
            };
            let (at, lasts) = (rng.random_range(1.0..40.0), [1.0, 8.0, 25.0, 70.0][rng.random_range(0..4)]);
            strikes.push(Strike {
                host,
                fault,
                at: SECOND.mul_f64(at),
                lasts: SECOND.mul_f64(lasts * rng.random_range(0.5..1.0)),
            });
        }
        let is_endless = inputs.iter().any(|(is_live, _)| *is_live);
        let interrupts = rng.random_bool(if is_endless { 0.5 } else { 0.1 });
        let algorithm = [Algorithm::Frontier, Algorithm::Random][rng.random_range(0..2)];
        let how = Aggregation {
            window,
            planner: Planner { seed, ..Planner::new(algorithm, Coverage::new(rng.random()).unwrap()) },
            shape: Shape::Measured { fan_out: NonZero::new(rng.random_range(1..4)).unwrap() },
            windows: NonZero::new(if is_endless && !interrupts { windows + windows / 2 } else { 0 }),
        };
        let interrupt_at = interrupts.then(|| SECOND.mul_f64(rng.random_range(5.0..140.0)));
        let (is_patient, delay) = (is_gentle || rng.random(), Duration::from_micros(rng.random_range(100..5000)));
        Self { how, inputs, strikes, interrupt_at, is_patient, delay }
    }

    fn setup(&self, host: usize) -> Setup {
        let input = |source, value: String| NamedInput { source, value: value.into(), name: None };
        let (is_live, rows) = self.inputs[host];
        let inputs = [
            is_live.then(|| input(READINGS, format!("probe {host}."))),
            (rows > 0).then(|| input(READINGS, format!("file {host}."))),
            (host == 0).then(|| input(WINDOWS, "windows".into())),
        ];
        let share = Share { inputs: inputs.into_iter().flatten().collect(), watch: host == 0, ..Share::default() };
        Setup { host, name: host.to_string(), slots: 1, share, ..Setup::default() }
    }

    /// At first, each host's process has the host's number.
    pub fn run(&self, seed: u64) -> World<Sensors> {
        let (origin, count) = (Instant::now(), self.inputs.len());
        let app = Sensors::new(self.how.clone(), self.inputs.iter().map(|(_, rows)| *rows).collect(), origin);
        let hosts = vec![Host { mbps: 10.0, delay: self.delay, ..Host::default() }; count];
        let mut world = World::new(app, topology(), hosts, seed, origin);
        world.shuffle(self.delay);
        let patience = if self.is_patient { LONG_PATIENCE } else { 20 * SECOND };
        let job = Job {
            rules: Rules { min_workers: count as u32 - 1, ..Rules::default() },
            patience,
            unit_timeout: None,
            resume: None,
        };
        (0..count).for_each(|host| _ = world.start(self.setup(host), (host == 0).then(|| job.clone())));

        let steps =
            self.strikes.iter().flat_map(|it| [(it.at, Some((it, true))), (it.at + it.lasts, Some((it, false)))]);
        let mut steps: Vec<_> = steps.chain(self.interrupt_at.map(|at| (at, None))).collect();
        steps.sort_by_key(|(at, _)| *at);
        let is_over = |world: &World<Sensors>| world.processes[0].outcome.is_some();
        for (at, step) in steps {
            if world.run_until(at, is_over) {
                break;
            }
            let Some((&Strike { host, fault, .. }, begins)) = step else {
                world.interrupt(0);
                continue;
            };
            let others =
                |first| Vec::from_iter((first..count).filter(|other| *other != host).map(|other| (host, other)));
            match fault {
                Fault::Cut => world.partition(&others(0), begins),
                Fault::CutFromPeers => world.partition(&others(1), begins),
                Fault::Freeze => world.freeze(&[host], begins),
                Fault::Kill { .. } if begins => world.kill(host),
                Fault::Leave { .. } if begins => world.interrupt(host),
                Fault::Kill { returns } | Fault::Leave { returns } => {
                    // It starts again once the old process has ended, and the master has had time to notice.
                    world.run_until(at + 20 * SECOND, |world| !world.is_alive(host) || is_over(world));
                    if returns && !is_over(&world) {
                        world.start(self.setup(host), None);
                    }
                }
            }
        }
        world.run_until(world.now() + 3 * LONG_PATIENCE, is_over);
        world
    }
}
