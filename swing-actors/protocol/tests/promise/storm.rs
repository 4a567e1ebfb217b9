//! Runs a case: starts its devices, strikes them, and lets the run end once the faults have stopped.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use swing_protocol::{
    machine::{node::source::NamedInput, supervisor::Share},
    sim::{Host, Job, Setup, World},
    state::Resume,
};

use crate::{
    app::Recorder,
    draw::{Case, Fault},
};

/// Far more than any case's work takes.
const WORK_WITHIN: Duration = Duration::from_secs(900);

pub struct Run {
    pub world: World<Recorder>,
    /// The process that led the run last, and whether it got to its end.
    pub master: usize,
    pub has_ended: bool,
    pub killed: BTreeSet<usize>,
    pub terminated: BTreeSet<usize>,
    /// The processes that were frozen while others were not, or were cut off from any.
    pub silenced: BTreeSet<usize>,
}

enum Step {
    Start(usize),
    Strike(usize),
    Mend(usize),
}

pub fn run(case: Case, describes: bool) -> Run {
    let host = |it: &crate::draw::Device| Host {
        mbps: it.mbps,
        delay: it.delay,
        shares_bottleneck: it.shares_bottleneck,
        ..Host::default()
    };
    // First, since the app's own checks may end the run.
    if describes {
        describe_case(&case);
    }
    let hosts = case.devices.iter().map(host).collect();
    let mut world = World::new(Recorder::new(case.clone()), case.graph.topology(), hosts, case.seed, Instant::now());
    world.shuffle(case.jitter);
    world.set_bottleneck(case.bottleneck_mbps);
    let (killed, terminated, silenced) = Default::default();
    let mut run = Run { world, master: 0, has_ended: false, killed, terminated, silenced };

    let mut steps: Vec<_> =
        case.devices.iter().enumerate().map(|(host, it)| (it.starts_at, Step::Start(host))).collect();
    for (index, strike) in case.strikes.iter().enumerate() {
        steps.extend([(strike.at, Step::Strike(index)), (strike.at + strike.lasts, Step::Mend(index))]);
    }
    steps.sort_by_key(|(at, _)| *at);
    let mut frozen = vec![Vec::new(); case.strikes.len()];
    let mut cuts = vec![0; case.devices.len()];
    for (at, step) in steps {
        // Once the run is over and everyone who is awake knows it, nothing more can happen until the next step.
        run.wait(at);
        let is_over = run.is_over() && case.resumed.is_none();
        match step {
            Step::Start(host) if !is_over => run.start(&case, host),
            Step::Strike(index) if !is_over => frozen[index] = run.strike(&case.strikes[index].fault, &mut cuts),
            Step::Mend(index) => run.mend(&case, &case.strikes[index].fault, &frozen[index], &mut cuts),
            _ => {}
        }
        let cut_off = (0..run.world.processes.len()).filter(|it| cuts[run.world.processes[*it].setup.host] > 0);
        run.silenced.extend(cut_off);
    }
    // A device that was still leaving when it was to start again does so when it has left.
    run.finish(&case);
    // However it has ended, it is resumed once more.
    if case.resumed.is_some() && run.has_ended {
        run.world.run_until(run.world.now() + Duration::from_secs(30), |_| false);
        (1..case.devices.len()).chain([0]).for_each(|host| run.start(&case, host));
        run.finish(&case);
    }
    if describes {
        run.describe();
    }
    run
}

impl Run {
    fn is_over(&self) -> bool {
        self.world.processes.get(self.master).is_some_and(|master| master.outcome.is_some())
    }

    fn finish(&mut self, case: &Case) {
        let limit = self.world.now() + 2 * case.job.patience + WORK_WITHIN;
        while !self.is_over() && self.world.now() < limit {
            (0..case.devices.len()).for_each(|host| self.start(case, host));
            let (master, soon) = (self.master, self.world.now() + Duration::from_secs(5));
            self.world.run_until(soon, |world| world.processes[master].outcome.is_some());
        }
        self.has_ended = self.is_over();
        self.wait(self.world.now() + 2 * case.job.patience + Duration::from_secs(60));
    }

    fn wait(&mut self, until: Duration) {
        let master = self.master;
        self.world.run_until(until, |world| {
            world.processes.get(master).is_some_and(|it| it.outcome.is_some())
                && world.processes.iter().all(|it| !it.is_serving())
        });
    }

    fn on(&self, host: usize) -> Option<usize> {
        (0..self.world.processes.len())
            .find(|it| self.world.processes[*it].setup.host == host && self.world.is_alive(*it))
    }

    fn start(&mut self, case: &Case, host: usize) {
        if self.on(host).is_some() || self.is_over() && case.resumed.is_none() {
            return;
        }
        let device = &case.devices[host];
        let input = |index: &usize| NamedInput {
            source: case.inputs[*index].source,
            value: case.inputs[*index].name.clone().into(),
            name: None,
        };
        let share =
            Share { inputs: device.inputs.iter().map(input).collect(), watch: device.watches, ..Share::default() };
        let setup = Setup { host, name: format!("d{host}"), slots: device.slots, share, ..Setup::default() };
        let file = &mut self.world.app.file;
        let resume =
            case.resumed.filter(|_| host == 0).map(|it| Resume::plan(&file.updates, it, &case.graph.topology()));
        resume.iter().for_each(|resume| file.rewind(resume));
        let job = (host == 0).then(|| Job { resume: resume.map(Into::into), ..case.job.clone() });
        let process = self.world.start(setup, job);
        if host == 0 {
            self.master = process;
        }
    }

    /// Returns the processes that it froze.
    fn strike(&mut self, fault: &Fault, cuts: &mut [i32]) -> Vec<usize> {
        match fault {
            Fault::Kill(host) => {
                self.on(*host).into_iter().filter(|it| self.killed.insert(*it)).for_each(|it| self.world.kill(it));
            }
            Fault::Terminate(host) => {
                self.on(*host)
                    .into_iter()
                    .filter(|it| self.terminated.insert(*it))
                    .for_each(|it| self.world.interrupt(it));
            }
            Fault::Freeze(hosts) => {
                let frozen: Vec<_> = hosts.iter().filter_map(|host| self.on(*host)).collect();
                self.world.freeze(&frozen, true);
                self.silenced.extend(&frozen);
                return frozen;
            }
            Fault::Partition(pairs) => {
                pairs.iter().flat_map(|(a, b)| [a, b]).for_each(|host| cuts[*host] += 1);
                self.world.partition(pairs, true);
            }
        }
        Vec::new()
    }

    fn mend(&mut self, case: &Case, fault: &Fault, frozen: &[usize], cuts: &mut [i32]) {
        match fault {
            Fault::Kill(host) | Fault::Terminate(host) => self.start(case, *host),
            Fault::Freeze(_) => self.world.freeze(frozen, false),
            Fault::Partition(pairs) => {
                pairs.iter().flat_map(|(a, b)| [a, b]).for_each(|host| cuts[*host] -= 1);
                self.world.partition(pairs, false);
            }
        }
    }

    fn describe(&self) {
        for (index, process) in self.world.processes.iter().enumerate() {
            println!("process {index} on {}: {:?}", process.setup.name, process.outcome);
            process.said.iter().for_each(|(at, event)| println!("  {at:.3?} {event}"));
        }
        for ((place, stream), output) in &self.world.app.outputs {
            let gaps: Vec<_> = output.rows.iter().filter(|(_, row)| matches!(row, crate::app::Row::Gap(_))).collect();
            let (first, last) = (output.rows.first().map(|row| row.0), output.rows.last().map(|row| row.0));
            println!("{place:?} {stream:?} in{}: {first:?} to {last:?}, gaps {gaps:?}", output.input);
        }
    }
}

fn describe_case(case: &Case) {
    let Case { graph, inputs, devices, job, strikes, jitter, .. } = case;
    graph.nodes.iter().zip(&graph.behaviours).for_each(|(node, behaviour)| println!("{node:?} {behaviour:?}"));
    println!("{inputs:?}\n{job:?} {jitter:?} {:?}", case.resumed);
    devices.iter().for_each(|device| println!("{device:?}"));
    strikes.iter().for_each(|strike| println!("{strike:?}"));
}
