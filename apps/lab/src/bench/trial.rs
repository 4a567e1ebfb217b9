//! One measurement: a master and its workers, each a process of its own on loopback.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdin, ChildStdout, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};
use swing_actors::{Report, net::Code};

use super::{
    echo::Echo,
    peer::{Cost, Measured, Part},
};

pub struct Trial {
    /// From the start of the workers until all were ready.
    pub getting_ready: Duration,
    pub report: Report,
    pub master: Cost,
    pub workers: Vec<Cost>,
}

impl Trial {
    pub fn run(app: Echo, workers: u32, rate: Option<f64>) -> Result<Self> {
        let code = Code::generate().reveal();
        let mut master = Peer::start(&Part::Master { code: code.clone(), app, rate, workers })?;
        let part = Part::Worker { code, master: master.hear()? };
        let began = Instant::now();
        let mut workers = (0..workers).map(|_| Peer::start(&part)).collect::<Result<Vec<_>>>()?;
        let mut costs = || {
            workers.iter_mut().try_for_each(|worker| worker.tell(&()))?;
            workers.iter_mut().map(Peer::hear).collect::<Result<Vec<Cost>>>()
        };
        let _started: String = master.hear()?;
        let getting_ready = began.elapsed();
        costs()?;
        let Measured { report, cost } = master.hear()?;
        Ok(Self { getting_ready, report, master: cost, workers: costs()? })
    }

    /// The CPU time of all the processes, for each tuple.
    pub fn cpu_micros_a_tuple(&self) -> f64 {
        let seconds: f64 = self.workers.iter().chain([&self.master]).map(|cost| cost.cpu_seconds).sum();
        seconds * 1e6 / self.report.delivered as f64
    }
}

struct Peer {
    process: Child,
    stdin: ChildStdin,
    stdout: BufReader<ChildStdout>,
    _home: tempfile::TempDir,
}

impl Peer {
    fn start(part: &Part) -> Result<Self> {
        let (mut command, home) = (Command::new(std::env::current_exe()?), tempfile::tempdir()?);
        command
            .args(["bench", "--as-peer"])
            .env("SWING_HOME", home.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut process = command.spawn().context("cannot start a peer process")?;
        let (stdin, stdout) = process.stdin.take().zip(process.stdout.take()).context("a peer has no pipes")?;
        let mut peer = Self { process, stdin, stdout: BufReader::new(stdout), _home: home };
        peer.tell(part)?;
        Ok(peer)
    }

    fn tell(&mut self, value: &impl Serialize) -> Result<()> {
        Ok(writeln!(self.stdin, "{}", serde_json::to_string(value)?)?)
    }

    fn hear<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut line = String::new();
        self.stdout.read_line(&mut line)?;
        serde_json::from_str(&line).context("a peer process ended early")
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
