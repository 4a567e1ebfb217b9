//! A swarm and what happens to it, as its user writes it in TOML.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde::Deserialize;

use swing_actors::energy::{DeviceKind, PowerProfile};

/// What to simulate. Times are in seconds unless their names say otherwise.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Scenario {
    /// A line that describes it.
    pub about: String,
    /// How long the sources run.
    pub seconds: f64,
    /// The units have no side effects, so tuples may be copied.
    pub pure: bool,
    /// How much a service time varies from one run of a tuple to the next, as a share of its mean.
    pub noise: f64,
    /// How much tuples differ in cost, on whichever device they run.
    pub cost_spread: f64,
    /// The cameras or microphones. Each has its own sink.
    #[serde(rename = "source")]
    pub sources: Vec<Source>,
    /// The chain of units. Without any, there is one.
    #[serde(rename = "stage")]
    pub stages: Vec<Stage>,
    /// The workers.
    #[serde(rename = "device")]
    pub devices: Vec<Device>,
    /// Changes at set times.
    #[serde(rename = "event")]
    pub events: Vec<Event>,
    /// Changes drawn at random.
    pub flux: Option<Flux>,
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            about: String::new(),
            seconds: 120.0,
            pure: true,
            noise: 0.15,
            cost_spread: 0.0,
            sources: Vec::new(),
            stages: Vec::new(),
            devices: Vec::new(),
            events: Vec::new(),
            flux: None,
        }
    }
}

/// A stream of tuples at a steady rate.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Source {
    /// Tuples a second.
    pub fps: f64,
    /// The size of a tuple.
    pub bytes: usize,
    /// The worker that it is on. Without one it is a device of its own, with no slots.
    pub device: Option<String>,
    /// The link rate of that device of its own.
    #[serde(default = "number::<100>")]
    pub link_mbps: f64,
}

/// One function unit.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stage {
    /// Its part of each device's service time.
    pub share: f64,
    /// The size of what it passes on.
    #[serde(default = "result_bytes")]
    pub bytes_out: usize,
}

/// A worker, or several alike.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Device {
    /// Several alike are numbered: `pi-1`, `pi-2`.
    pub name: String,
    /// How many there are.
    #[serde(default = "one")]
    pub count: u32,
    /// The mean time that one slot takes over a tuple, through all stages.
    pub service_ms: f64,
    /// How many tuples it works on at once.
    #[serde(default = "one")]
    pub slots: u32,
    /// Its link's rate, each way.
    #[serde(default = "number::<12>")]
    pub link_mbps: f64,
    /// Its link's delay, each way.
    #[serde(default)]
    pub delay_ms: f64,
    /// Its power profile, as `--power` takes it.
    #[serde(default = "phone")]
    pub power: PowerProfile,
    /// It is not plugged in.
    #[serde(default)]
    pub on_battery: bool,
    /// When it joins.
    #[serde(default)]
    pub joins_at: f64,
    /// When it is killed.
    pub leaves_at: Option<f64>,
}

/// A change to the devices of one name.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Event {
    /// When it happens.
    pub at: f64,
    /// Whom it happens to.
    pub device: String,
    /// The new link rate.
    pub link_mbps: Option<f64>,
    /// The share of the processor that is left for Swing.
    pub cpu: Option<f64>,
}

/// In each period but the first, one of some devices gets a poor link or a busy processor.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Flux {
    /// The length of a period.
    pub every: f64,
    /// The names to draw from.
    pub devices: Vec<String>,
    /// The poor link's rate.
    pub link_mbps: f64,
    /// The share of the busy processor that is left for Swing.
    pub cpu: f64,
}

/// Names match whatever their case and padding.
pub(super) fn label(name: &str) -> String {
    name.trim().to_lowercase()
}

/// A draw with a mean of 1 and this standard deviation.
fn log_normal(seed: u64, deviation: f64) -> f64 {
    let (u, v): (f64, f64) = Pcg64Mcg::seed_from_u64(seed).random();
    let normal = (-2.0 * (1.0 - u).ln()).sqrt() * (std::f64::consts::TAU * v).cos();
    let variance = (deviation * deviation).ln_1p();
    (variance.sqrt() * normal - variance / 2.0).exp()
}

fn phone() -> PowerProfile {
    DeviceKind::Phone.profile()
}

fn one() -> u32 {
    1
}

fn number<const N: u32>() -> f64 {
    f64::from(N)
}

fn result_bytes() -> usize {
    100
}

impl Device {
    /// One device on a good link, with every default.
    pub fn new(name: impl Into<String>, service_ms: f64) -> Self {
        Self {
            name: name.into(),
            count: 1,
            service_ms,
            slots: 1,
            link_mbps: 12.0,
            delay_ms: 0.0,
            power: phone(),
            on_battery: false,
            joins_at: 0.0,
            leaves_at: None,
        }
    }

    /// Whether a name in a scenario means this device.
    pub fn is_called(&self, name: &str) -> bool {
        label(&self.name) == label(name)
    }
}

impl Scenario {
    /// The chain of units, with shares that add up to one.
    pub fn chain(&self) -> Vec<Stage> {
        let total: f64 = self.stages.iter().map(|stage| stage.share).sum();
        match self.stages.is_empty() {
            true => vec![Stage { share: 1.0, bytes_out: result_bytes() }],
            false => self.stages.iter().map(|stage| Stage { share: stage.share / total, ..*stage }).collect(),
        }
    }

    /// Tuples a second from all sources.
    pub fn input_rate(&self) -> f64 {
        self.sources.iter().map(|source| source.fps).sum()
    }

    /// A tuple's service time as a multiple of the mean. It depends only on the arguments, so every policy
    /// meets the same luck.
    pub fn cost(&self, seed: u64, source: usize, seq: u64, stage: usize, device: usize) -> f64 {
        let mix = |a: u64, b: u64| Pcg64Mcg::seed_from_u64(a).random::<u64>() ^ b;
        let tuple = mix(mix(mix(seed, source as u64), seq), stage as u64);
        log_normal(tuple, self.cost_spread) * log_normal(mix(tuple, device as u64), self.noise)
    }

    /// The set events and those that `seed` draws, in order of time.
    pub fn timeline(&self, seed: u64) -> Vec<Event> {
        let mut events = self.events.clone();
        let mut rng = Pcg64Mcg::seed_from_u64(seed);
        if let Some(flux) = &self.flux {
            let named = |device: &&Device| flux.devices.iter().any(|name| device.is_called(name));
            let exposed: Vec<_> = self.devices.iter().filter(named).collect();
            for at in (1..).map(|period| f64::from(period) * flux.every).take_while(|&at| at < self.seconds) {
                let Some(device) = exposed.choose(&mut rng) else { break };
                let loses_signal = rng.random_bool(0.5);
                let change = |at, link_mbps, cpu| Event {
                    at,
                    device: device.name.clone(),
                    link_mbps: loses_signal.then_some(link_mbps),
                    cpu: (!loses_signal).then_some(cpu),
                };
                events.push(change(at, flux.link_mbps, flux.cpu));
                events.push(change(at + flux.every, device.link_mbps, 1.0));
            }
        }
        events.sort_by(|a, b| a.at.total_cmp(&b.at));
        events
    }
}
