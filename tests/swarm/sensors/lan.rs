//! A swarm of sensors in network namespaces, on limited links.

use super::recording::Recording;
use crate::{
    support::{JoinCommand, Process},
    testbed::{Host, Lan},
};

/// Device `dN` is on the Nth host, and `d0` is the master.
pub struct LimitedLan {
    /// Each with the rate of its link.
    hosts: Vec<(Host, u32)>,
}

impl LimitedLan {
    /// Makes a host for each of `kilobits`.
    pub fn new(kilobits: &[u32]) -> Self {
        let lan = Lan::new();
        lan.block_multicast();
        Self { hosts: kilobits.iter().map(|&rate| (lan.host(), rate)).collect() }
    }

    /// Starts a process on each host, and limits the links once all have joined. `flags` are the master's.
    pub fn start(&self, recording: &Recording, window: f64, flags: &[&str]) -> Vec<Process> {
        self.hosts.iter().for_each(|(host, _)| host.pace(WHILE_JOINING));
        let (length, workers) = (window.to_string(), (self.hosts.len() - 1).to_string());
        let master = self.hosts[0].0.swing(["run", "sensors", "--window", &length, "--min-workers", &workers]);
        let mut processes = vec![master.args(flags).args(recording.arguments(0, window)).start()];
        let JoinCommand { code, peer } = processes[0].join_command();
        for (device, (host, _)) in self.hosts.iter().enumerate().skip(1) {
            let worker = host.swing(["join", &code, "--peer", &peer, "--slots", "1", "--http", "off", "--no-mdns"]);
            processes.push(worker.args(recording.arguments(device, window)).start());
        }
        processes[0].wait_for_lines(1);
        self.hosts.iter().for_each(|(host, rate)| host.pace(*rate));
        processes
    }
}

/// In kilobits a second.
const WHILE_JOINING: u32 = 100_000;
