//! What a user decides for a device, and for a run.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use swing_net::{Code, PeerAddress, Role};
use swing_protocol::routing::Policy;

use super::{
    energy::{EnergyConfig, device_name},
    home::Home,
    io::Io,
    resume::Resuming,
    slots::default_slots,
};
use crate::graph::{AnyApp, Prepared};

/// How long a run waits for a silent device whose data it needs, unless its user says.
pub const DEFAULT_PATIENCE: Duration = Duration::from_secs(300);

/// A device's settings.
#[derive(Clone)]
pub struct DeviceConfig {
    /// Its name in reports.
    pub name: String,
    /// How many tuples it works on at once.
    pub slots: u32,
    /// The apps that are installed on it. It runs nothing else.
    pub apps: Vec<Arc<dyn AnyApp>>,
    /// How it meets other devices; with `None` it works alone.
    pub network: Option<Network>,
    /// Where it caches files.
    pub home: Home,
    /// What it brings to the runs of other masters.
    pub io: Io,
    /// The least time that its units take over a tuple, so that it can stand in for a slower device.
    pub pace: Option<Duration>,
    /// Its power profile, and when it rests.
    pub energy: EnergyConfig,
}

impl DeviceConfig {
    /// A device named after its host, with the default slots, no apps and no network.
    pub fn new(home: Home) -> Self {
        Self {
            name: device_name(),
            slots: default_slots(),
            apps: Vec::new(),
            network: None,
            home,
            io: Io::default(),
            pace: None,
            energy: EnergyConfig::default(),
        }
    }
}

/// How a device meets the others.
#[derive(Clone)]
pub struct Network {
    /// The swarm's secret.
    pub code: Code,
    /// Masters are found; workers find.
    pub role: Role,
    /// Where to listen; on all interfaces by default.
    pub listen: Option<SocketAddr>,
    /// Whether to use mDNS.
    pub mdns: bool,
    /// Masters to dial, and keep trying.
    pub masters: Vec<PeerAddress>,
}

/// A run, as its master's user asks for it.
pub struct Job {
    /// The app.
    pub app: Prepared,
    /// The master's own inputs and outputs.
    pub io: Io,
    /// How tuples are routed.
    pub policy: Policy,
    /// How many other devices must be ready before it starts.
    pub min_workers: u32,
    /// How long a unit may take over one tuple. By default that is learned for a pure unit, and unlimited for others.
    pub unit_timeout: Option<Duration>,
    /// How long to wait for a silent device that has recorded input, an output or state.
    pub patience: Duration,
    /// Units, each with the names of the only devices that may host it.
    pub placement: Vec<(String, Vec<String>)>,
    /// Whether it goes on where an earlier run of it stopped.
    pub resuming: Resuming,
    /// Whether its output is lines that do not say which tuple they stem from, in a file of any name.
    pub plain_lines: bool,
}

impl Job {
    /// A run of `app` with every default, whose results the master prints.
    pub fn new(app: Prepared) -> Self {
        let (policy, placement, resuming, plain_lines) = Default::default();
        let io = Io { watch: true, ..Io::default() };
        Self {
            app,
            io,
            policy,
            min_workers: 0,
            unit_timeout: None,
            patience: DEFAULT_PATIENCE,
            placement,
            resuming,
            plain_lines,
        }
    }
}
