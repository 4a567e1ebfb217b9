//! The live tree in the whole-swarm simulation, beside a central computation: every reading is counted once, in the
//! window in which it was taken, or the results say that it is missing.
//!
//! `SWING_SEEDS=1000..2000` picks the seeds. With `SWING_SEEDS=1234`, that one is replayed and described.
#![allow(clippy::unwrap_used)]

mod app;
mod storm;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    time::Duration,
};

use app::{Item, Sensors};
use storm::{Case, Fault, Strike};
use swing_protocol::sim::World;

const SEEDS: Range<u64> = 0..400;

struct Run {
    case: Case,
    world: World<Sensors>,
    /// By window, the hosts that its last result names as missing.
    missing: BTreeMap<u64, BTreeSet<usize>>,
    /// By item, the window that has it.
    counted: BTreeMap<usize, u64>,
    is_complete: bool,
}

impl Run {
    /// Checks that results come in order, and that each holds only readings of its own devices, which no other has.
    fn new(case: Case, world: World<Sensors>) -> Self {
        let outcome = world.processes[0].outcome.as_ref().expect("the run has not ended");
        let is_complete = outcome.as_ref().unwrap().shortcoming().is_none();
        let hosts = |names: &[String]| {
            BTreeSet::from_iter(names.iter().map(|name| name.split('-').next().unwrap().parse().unwrap()))
        };
        let (mut missing, mut counted) = (BTreeMap::new(), BTreeMap::new());
        for (result, items) in &world.app.results {
            assert!(if result.late {
                result.number < missing.len() as u64
            } else {
                result.number == missing.len() as u64
            });
            missing.insert(result.number, hosts(&result.missing));
            for &item in items {
                let (Item::Live { host, .. } | Item::Row { host, .. }) = world.app.items[item];
                assert!(hosts(&result.devices).contains(&host), "window {} does not list {host}", result.number);
                assert_eq!(counted.insert(item, result.number), None, "a reading of {host} counts twice");
            }
        }
        Self { case, world, missing, counted, is_complete }
    }

    fn strike(&self, host: usize) -> Option<&Strike> {
        self.case.strikes.iter().find(|strike| strike.host == host)
    }

    /// A device's clock may be behind the master's by a message's time on its way.
    fn windows_at(&self, at: Duration) -> [u64; 2] {
        let time = at.saturating_sub(self.world.app.began.unwrap());
        [time.saturating_sub(8 * self.case.delay), time + 8 * self.case.delay]
            .map(|time| (time.as_nanos() / self.case.how.window.as_nanos()) as u64)
    }

    /// Whether a host was left with the time and the link to hand over all that it had.
    fn keeps_everything(&self, host: usize) -> bool {
        let outlasts_run =
            |it: &Strike| self.case.interrupt_at.is_some_and(|end| end < it.at + it.lasts + Duration::from_secs(15));
        let is_harmless = |it: &Strike| match it.fault {
            Fault::Cut | Fault::Freeze => self.case.is_patient && !outlasts_run(it),
            Fault::CutFromPeers => true,
            Fault::Leave { .. } => self.strike(0).is_none(),
            Fault::Kill { .. } => false,
        };
        [host, 0].iter().filter_map(|host| self.strike(*host)).all(is_harmless)
    }

    fn check_live_readings(&self) {
        for (number, item) in self.world.app.items.iter().enumerate() {
            let Item::Live { host, process, at } = *item else { continue };
            let [earliest, latest] = self.windows_at(at);
            if let Some(window) = self.counted.get(&number) {
                // A process that goes on with a replay cannot add to a window that the one before it has given.
                let latest = latest + u64::from(process != host);
                assert!((earliest..=latest).contains(window), "{item:?} is in window {window}, not {earliest}");
            } else if self.case.how.windows.is_none_or(|count| latest < count.get()) {
                // A run ends when no device that is left has any input.
                let is_after_end =
                    self.case.interrupt_at.is_none_or(|end| end <= at + 8 * self.case.delay || end > self.world.now())
                        && !self.missing.contains_key(&latest);
                let is_named =
                    (earliest..=latest).any(|window| self.missing.get(&window).is_some_and(|it| it.contains(&host)));
                let was_replaced = self.case.inputs[host].1 > 0
                    && self.strike(host).is_some_and(|it| it.fault == Fault::Kill { returns: true });
                assert!(is_after_end || is_named || was_replaced, "{item:?} of window {earliest} is lost in silence");
                assert!(
                    is_after_end && process != host || !self.keeps_everything(host),
                    "{item:?} of window {earliest} is lost"
                );
            }
        }
    }

    /// With status 0, the rows are those of one undisturbed replay of each file.
    fn check_replays(&self) {
        let mut rows = BTreeSet::new();
        for (&item, &window) in &self.counted {
            if let Item::Row { host, row } = self.world.app.items[item] {
                let is_right = rows.insert((host, row)) && window == row / 2;
                assert!(
                    is_right || !self.is_complete,
                    "row {row} of {host} is in window {window}, and the status is 0"
                );
                let is_early =
                    self.strike(host).is_some_and(|it| it.at < 2 * self.case.how.window) || self.strike(0).is_some();
                assert!(is_right || is_early, "row {row} of {host} is in window {window}");
            }
        }
        let all = (0..).zip(&self.case.inputs).flat_map(|(host, (_, rows))| (0..*rows).map(move |row| (host, row)));
        let lacking = all.into_iter().find(|row| !rows.contains(row));
        assert!(lacking.is_none() || !self.is_complete, "{lacking:?} is missing, and the status is 0");
        let is_undisturbed = |host: usize| {
            let leaves = self.strike(host).is_some_and(|it| matches!(it.fault, Fault::Leave { .. }));
            self.case.inputs[host].1 == 0 || self.keeps_everything(host) && !leaves && self.case.interrupt_at.is_none()
        };
        assert!(self.is_complete || !(0..self.case.inputs.len()).all(is_undisturbed), "the status is 1 for no reason");
    }

    /// A device that died is named for as long as it is away, and one that said goodbye is not.
    fn check_missing(&self) {
        for &Strike { host, fault, at, lasts } in self.case.strikes.iter().filter(|_| self.strike(0).is_none()) {
            let (Fault::Kill { returns } | Fault::Leave { returns }) = fault else { continue };
            let end = if returns { self.windows_at(at + lasts)[0] } else { u64::MAX };
            let away = self.world.app.results.iter().map(|(result, _)| result).filter(|it| !it.late && it.number < end);
            for result in away.filter(|result| result.number > self.windows_at(at)[1]) {
                let is_named = result.missing.contains(&host.to_string());
                let is_filled_in = returns && result.devices.contains(&host.to_string());
                assert!(
                    is_named == matches!(fault, Fault::Kill { .. }) || is_filled_in,
                    "{host} after {fault:?}: {result:?}"
                );
            }
        }
    }
}

#[test]
fn every_reading_is_counted_once_in_its_window_or_is_said_to_be_missing() {
    let seeds = std::env::var("SWING_SEEDS").map_or(SEEDS, |text| {
        let bounds: Vec<u64> = text.split("..").map(|bound| bound.parse().unwrap()).collect();
        bounds[0]..bounds.get(1).copied().unwrap_or(bounds[0] + 1)
    });
    let (count, mut complete, mut late, mut failed) = (seeds.clone().count(), 0, 0, Vec::new());
    for seed in seeds {
        let check = || {
            let (case, world) = (Case::draw(seed), Case::draw(seed).run(seed));
            if count == 1 {
                println!("{case:#?}\n{:?}", world.processes[0].outcome);
                world.processes.iter().for_each(|process| println!("{}: {:?}", process.setup.name, process.said));
                world
                    .app
                    .results
                    .iter()
                    .for_each(|(it, _)| println!("{} {:?} without {:?}", it.number, it.devices, it.missing));
            }
            let run = Run::new(case, world);
            run.check_live_readings();
            run.check_replays();
            run.check_missing();
            (run.is_complete, run.world.app.results.iter().any(|(result, _)| result.late))
        };
        match std::panic::catch_unwind(check) {
            Ok((is_complete, has_late)) => {
                (complete, late) = (complete + usize::from(is_complete), late + usize::from(has_late))
            }
            Err(_) => failed.push(seed),
        }
    }
    assert!(failed.is_empty(), "replay one of {failed:?} with SWING_SEEDS");
    println!("of {count} runs, {complete} ended with status 0 and {late} had late results");
    assert!(count < 100 || 3 * complete.min(late) > count, "too few runs show anything");
}
