//! A swarm of sensors in network namespaces, on limited links.

use super::recording::Recording;
use crate::{
    support::{JoinCommand, Process},
    testbed::{Host, Lan},
};

/// Device `dN` is the Nth process, and `d0` is the master.
pub struct LimitedSwarm {
    pub processes: Vec<Process>,
    _hosts: Vec<Host>,
}

impl LimitedSwarm {
    /// Starts a process for each of `kilobits`, on a link of that rate. `flags` are the master's.
    pub fn start(recording: &Recording, kilobits: &[u32], window: f64, flags: &[&str]) -> Self {
        let lan = Lan::new();
        lan.block_multicast();
        let hosts: Vec<_> = kilobits.iter().map(|_| lan.host()).collect();
        hosts.iter().zip(kilobits).for_each(|(host, &rate)| host.limit(rate));
        let (length, workers) = (window.to_string(), (hosts.len() - 1).to_string());
        let master = hosts[0].swing(["run", "sensors", "--window", &length, "--min-workers", &workers]);
        let mut processes = vec![master.args(flags).args(recording.arguments(0, window)).start()];
        let JoinCommand { code, peer } = processes[0].join_command();
        for (device, host) in hosts.iter().enumerate().skip(1) {
            processes
                .push(host.swing(["join", &code, "--peer", &peer]).args(recording.arguments(device, window)).start());
        }
        Self { processes, _hosts: hosts }
    }
}
