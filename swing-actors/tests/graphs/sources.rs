//! Sources and sinks on any device, recorded and live.

use std::{collections::HashMap, ffi::OsStr, thread, time::Duration};

use swing_actors::{Next, Result, Source, SourceInfo, testing::Collector};

use crate::swarm::{Swarm, finish, jitter, until};

/// Counts from 0, under its input's name.
pub struct Count {
    name: String,
    numbers: std::ops::Range<u64>,
}

impl Count {
    pub fn new(input: &OsStr, count: u64) -> Self {
        Self { name: input.to_string_lossy().into(), numbers: 0..count }
    }
}

impl Source for Count {
    type Out = u64;

    fn next(&mut self) -> Result<Next<u64>> {
        Ok(self.numbers.next().map_or(Next::End, Next::Tuple))
    }

    fn info(&self) -> SourceInfo {
        SourceInfo { name: Some(self.name.clone()), ..SourceInfo::default() }
    }
}

/// A swarm whose sources count, with what each device's sink has got.
fn counting(count: u64) -> (Swarm, HashMap<&'static str, Collector<u64>>) {
    let collectors: HashMap<_, _> = ["master", "a", "b", "c"].map(|device| (device, Collector::new())).into();
    let sinks = collectors.clone();
    let swarm = Swarm::new(move |graph, device| {
        let numbers = graph.source("camera", move |input| Ok(Count::new(input, count)));
        numbers.map("slow", |n| Ok(*n).inspect(|n| jitter(*n))).pure().sink("sink", sinks[device].opener());
    });
    (swarm, collectors)
}

fn by_source(collector: &Collector<u64>) -> HashMap<String, Vec<u64>> {
    let mut sources: HashMap<_, Vec<_>> = HashMap::new();
    collector.all().into_iter().for_each(|c| sources.entry(c.source).or_default().extend(c.result));
    sources
}

#[test]
fn a_patrol_shares_its_cameras_and_any_device_can_watch() {
    let (swarm, collectors) = counting(200);
    let master = swarm.master(|config| config.slots = 0);
    let _patrol = ["a", "b", "c"].map(|name| {
        swarm.worker(name, &[&master], |config| {
            (config.io.inputs, config.io.watch) = (vec!["camera".into()], name != "c")
        })
    });
    let report = finish(master.run(|job| job.min_workers = 3)).unwrap().report;
    assert_eq!((report.emitted, report.delivered), (600, 600));
    for watcher in ["master", "a", "b"] {
        let sources = by_source(&collectors[watcher]);
        assert_eq!(sources.len(), 3);
        assert!(sources.values().all(|numbers| numbers.iter().copied().eq(0..200)), "{sources:?}");
    }
    assert!(collectors["c"].all().is_empty());
}

#[test]
fn a_master_that_hosts_nothing_can_die_and_return() {
    let (swarm, collectors) = counting(u64::MAX);
    let master = swarm.master(|config| config.io.watch = false);
    let _a = swarm.worker("a", &[&master], |config| config.io.inputs = vec!["door".into()]);
    let _b = swarm.worker("b", &[&master], |config| config.io.watch = true);
    let _first_run = master.run(|job| job.min_workers = 2);
    let flows = || {
        let before = collectors["b"].all().len();
        until("more results come", || collectors["b"].all().len() > before + 1500);
    };
    flows();
    let address = master.device.addresses()[0];
    drop(master);
    flows();
    let master = swarm.master(|config| {
        config.io.watch = false;
        config.network.as_mut().unwrap().listen = Some(address);
    });
    let run = master.run(|_| {});
    master.hears("joined");
    master.hears("joined");
    flows();
    master.device.end_run();
    let outcome = finish(run).unwrap();
    assert!(outcome.interrupted && outcome.error.is_none());
    assert!(collectors["b"].results().into_iter().eq(0..outcome.report.emitted));
}

#[test]
fn a_late_watcher_gets_all_from_its_first_result_on() {
    let (swarm, collectors) = counting(u64::MAX);
    let master = swarm.master(|config| config.io.inputs = vec!["door".into()]);
    let run = master.run(|_| {});
    until("results come", || collectors["master"].all().len() > 100);
    let _a = swarm.worker("a", &[&master], |config| config.io.watch = true);
    until("the watcher has results", || collectors["a"].all().len() > 100);
    master.device.end_run();
    let emitted = finish(run).unwrap().report.emitted;
    let seen = collectors["a"].results();
    assert!(seen.iter().copied().eq(seen[0]..emitted));
    assert!(collectors["master"].results().into_iter().eq(0..emitted));
}

#[test]
fn live_input_past_capacity_is_dropped_counted_and_announced() {
    let collector = Collector::new();
    let sink = collector.clone();
    let swarm = Swarm::new(move |graph, _| {
        let unit = |n: &u64| Ok(*n).inspect(|_| thread::sleep(Duration::from_millis(20)));
        graph.iter("n", || 0u64..).map("one", unit).map("two", unit).sink("sink", sink.opener());
    });
    let master = swarm.master(|config| (config.slots, config.io.rate) = (0, Some(500.0)));
    let _a = swarm.worker("a", &[&master], |_| {});
    let run = master.run(|_| {});
    master.hears("cannot meet the rate");
    master.device.end_run();
    let (report, got) = (finish(run).unwrap().report, collector.results());
    assert!(got.is_sorted_by(|a, b| a < b) && report.dropped > report.delivered, "{report:?}");
    assert!(got.last().is_some_and(|last| *last > report.emitted / 2), "{report:?}");
    assert_eq!((report.delivered, report.emitted), (got.len() as u64, report.delivered + report.dropped));
}

#[test]
fn the_span_grows_for_units_that_are_slower_than_it() {
    let collector = Collector::new();
    let sink = collector.clone();
    let swarm = Swarm::new(move |graph, _| {
        let unit = |n: &u64| Ok(*n).inspect(|_| thread::sleep(Duration::from_millis(1100)));
        graph.iter("n", || 0u64..).map("one", unit).map("two", unit).sink("sink", sink.opener());
    });
    let master = swarm.master(|config| (config.slots, config.io.rate) = (8, Some(10.0)));
    let _run = master.run(|_| {});
    until("results come", || collector.results().len() > 1);
}
