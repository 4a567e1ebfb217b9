//! Measures what a fold costs beside a stateless unit, and how long its output pauses when its host goes. A master with
//! no slots and its workers are processes of this program, on loopback.
//!
//! ```text
//! cargo bench --bench state -- [ROUNDS]
//! ```
#![allow(clippy::unwrap_used)]

#[cfg(unix)]
#[path = "../swarm/support/mod.rs"]
pub mod support;

use std::{env, process::ExitCode};

use swing_console::{Graph, Origin, Result, Sink, app};

const TUPLES: u64 = 10_000_000;

fn main() -> ExitCode {
    if env::args().nth(1).is_some_and(|word| ["run", "join", "links"].contains(&&*word)) {
        return swing_console::main(app("state", |graph| wire(graph, env::var("KEYS").unwrap().parse().unwrap())));
    }
    #[cfg(unix)]
    measure::all(env::args().find_map(|arg| arg.parse().ok()).unwrap_or(5));
    ExitCode::SUCCESS
}

/// Prints a line for each live result. It passes over the others, whose printing would hide the unit's cost.
struct Dots;

impl Sink for Dots {
    type In = u64;

    fn write(&mut self, origin: Origin, _: &u64) -> Result<()> {
        origin.at.inspect(|_| println!("."));
        Ok(())
    }

    fn failed(&mut self, _: Origin, error: &str) -> Result<()> {
        anyhow::bail!("{error}")
    }
}

/// With no `keys`, the unit is stateless.
fn wire(graph: &Graph, keys: u64) {
    let numbers = graph.iter("numbers", || 0..TUPLES);
    match keys {
        0 => numbers.map("add", |n| Ok(n + 1)).pure(),
        _ => numbers.key_by(move |n| n * 7919 % keys).fold("add", 0, |sum, n| Ok((sum + n, [sum + n]))),
    }
    .sink("results", |_| Ok(Dots));
}

#[cfg(unix)]
mod measure {
    use std::time::{Duration, Instant};

    use crate::support::{Folder, Launch, json_file, program, wait_until};

    pub fn all(rounds: usize) {
        let mut rates = [0, 1, 1000, 1_000_000].map(|keys| (keys, Vec::new()));
        for _ in 0..rounds {
            rates.iter_mut().for_each(|(keys, rates)| rates.push(throughput(*keys)));
        }
        let stateless = median(&mut rates[0].1);
        for (keys, rates) in &mut rates {
            let rate = median(rates);
            println!("{keys:>8} keys: {rate:>9.0} tuples a second, {:.2} of a stateless unit's", rate / stateless);
        }
        for signal in ["TERM", "KILL", "STOP"] {
            let mut pauses = Vec::from_iter((0..rounds).map(|_| pause(signal).as_secs_f64() * 1e3));
            println!(
                "SIG{signal}: output pauses for {:.0} ms, at worst {:.0}",
                median(&mut pauses),
                pauses[rounds - 1]
            );
        }
    }

    fn median(values: &mut [f64]) -> f64 {
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    }

    fn master(keys: u64) -> Launch {
        program(std::env::current_exe().unwrap()).env("KEYS", keys.to_string()).args(["run", "--slots", "0"])
    }

    fn throughput(keys: u64) -> f64 {
        let folder = Folder::with([]);
        let mut master = master(keys).args(["--report", "report.json"]).dir(&folder).start();
        let _worker = master.worker("a").env("KEYS", keys.to_string()).args(["--slots", "1"]).start();
        master.wait().success();
        json_file(folder.join("report.json"))["throughput"].as_f64().unwrap()
    }

    /// The longest wait for a result, at 200 live tuples a second, around a signal to the fold's host.
    fn pause(signal: &str) -> Duration {
        let master = master(1000).args(["--rate", "200"]).start();
        let worker = |name| master.worker(name).env("KEYS", "1000").start();
        let host = worker("a");
        master.wait_for_lines(1);
        let _spare = worker("b");
        master.wait_for_lines(300);
        host.signal(signal);
        let (mut lines, mut moved, mut longest) = (0, Instant::now(), Duration::ZERO);
        wait_until("the output goes on", || {
            let now = master.stdout().lines().count();
            if std::mem::replace(&mut lines, now) < now {
                longest = longest.max(std::mem::replace(&mut moved, Instant::now()).elapsed());
            }
            lines >= 800
        });
        longest
    }
}
