//! Reads a scenario, and refuses one that makes no sense or is too large to simulate.

use std::fs::File;
use std::io::Read;
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Context, bail, ensure};

use super::bundled::BUNDLED;
use super::scenario::{Scenario, label};

const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_DEVICES: u64 = 10_000;
const MAX_STAGES: usize = 16;
/// Each router keeps state for each worker; this many such pairs take about 1 GB.
const MAX_ROUTES: u64 = 2_000_000;
const MAX_TUPLES: f64 = 5e6;
const SECONDS: RangeInclusive<f64> = 0.0..=86_400.0;
const LINK_MBPS: RangeInclusive<f64> = 0.001..=1e6;
const CPU: RangeInclusive<f64> = 0.001..=1.0;
const BYTES: RangeInclusive<f64> = 0.0..=64e6;

impl Scenario {
    /// The scenario in this file, or else the bundled one of this name.
    pub fn load(name: &Path) -> anyhow::Result<Self> {
        if !name.is_file() && name.extension().is_none() && name.components().count() == 1 {
            return Self::bundled(&name.to_string_lossy());
        }
        let mut text = String::new();
        File::open(name)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text))
            .with_context(|| format!("cannot read {}; a scenario is a TOML file, saved as UTF-8", name.display()))?;
        ensure!(text.len() as u64 <= MAX_FILE_BYTES, "{} is over 4 MB; use `count` for equal devices", name.display());
        Self::parse(&text).with_context(|| format!("cannot use {}", name.display()))
    }

    /// The bundled scenario of this name.
    pub fn bundled(name: &str) -> anyhow::Result<Self> {
        Self::parse(Self::bundled_text(name)?)
    }

    pub(super) fn bundled_text(name: &str) -> anyhow::Result<&'static str> {
        match BUNDLED.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
            Some((_, text)) => Ok(text),
            None => bail!("there is no file or bundled scenario {name:?}; `swing sim` lists the bundled ones"),
        }
    }

    /// The scenario that this TOML describes.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let scenario: Self = toml::from_str(text)?;
        scenario.check_values()?;
        scenario.check_size()?;
        scenario.check_names()?;
        Ok(scenario)
    }

    fn check_values(&self) -> anyhow::Result<()> {
        ensure!(!self.sources.is_empty(), "it has no source; add a [[source]] with `fps` and `bytes`");
        ensure!(!self.devices.is_empty(), "it has no worker; add a [[device]] with `name` and `service_ms`");
        within("seconds", self.seconds, 1.0..=*SECONDS.end())?;
        within("noise", self.noise, 0.0..=3.0)?;
        within("cost_spread", self.cost_spread, 0.0..=3.0)?;
        for source in &self.sources {
            within("a source's fps", source.fps, 0.001..=1e6)?;
            within("a source's bytes", source.bytes as f64, BYTES)?;
            within("a source's link_mbps", source.link_mbps, LINK_MBPS)?;
        }
        for stage in &self.stages {
            within("a stage's share", stage.share, 1e-6..=1e6)?;
            within("a stage's bytes_out", stage.bytes_out as f64, BYTES)?;
        }
        for device in &self.devices {
            let check = |key, value, range| within(&format!("{key} of device {:?}", device.name), value, range);
            check("count", device.count.into(), 1.0..=MAX_DEVICES as f64)?;
            check("service_ms", device.service_ms, 0.001..=3.6e6)?;
            check("slots", device.slots.into(), 1.0..=1024.0)?;
            check("link_mbps", device.link_mbps, LINK_MBPS)?;
            check("delay_ms", device.delay_ms, 0.0..=60_000.0)?;
            check("joins_at", device.joins_at, SECONDS)?;
            check("leaves_at", device.leaves_at.unwrap_or(device.joins_at), device.joins_at..=*SECONDS.end())?;
        }
        for event in &self.events {
            within("an event's at", event.at, SECONDS)?;
            ensure!(event.link_mbps.or(event.cpu).is_some(), "the event at {} s needs `link_mbps` or `cpu`", event.at);
            within("an event's link_mbps", event.link_mbps.unwrap_or(1.0), LINK_MBPS)?;
            within("an event's cpu", event.cpu.unwrap_or(1.0), CPU)?;
        }
        if let Some(flux) = &self.flux {
            within("every in [flux]", flux.every, 0.1..=*SECONDS.end())?;
            within("link_mbps in [flux]", flux.link_mbps, LINK_MBPS)?;
            within("cpu in [flux]", flux.cpu, CPU)?;
        }
        Ok(())
    }

    fn check_size(&self) -> anyhow::Result<()> {
        let workers: u64 = self.devices.iter().map(|device| u64::from(device.count)).sum();
        let sources = self.sources.len() as u64;
        ensure!(workers + sources <= MAX_DEVICES, "it has {} devices; the limit is {MAX_DEVICES}", workers + sources);
        ensure!(self.stages.len() <= MAX_STAGES, "it has {} stages; the limit is {MAX_STAGES}", self.stages.len());
        let routes = (sources + workers * (self.chain().len() as u64 - 1)) * workers;
        ensure!(routes <= MAX_ROUTES, "it has {routes} routes; the limit is {MAX_ROUTES}: use fewer stages or devices");
        let tuples = self.input_rate() * self.seconds;
        ensure!(tuples <= MAX_TUPLES, "it has {tuples:.0} tuples; the limit is {MAX_TUPLES}: lower `seconds`");
        Ok(())
    }

    fn check_names(&self) -> anyhow::Result<()> {
        let mut names = std::collections::HashSet::new();
        for device in &self.devices {
            ensure!(
                names.insert(label(&device.name)),
                "two devices are named {:?}; rename one or use `count`",
                device.name
            );
        }
        let hosts = self.sources.iter().flat_map(|source| &source.device);
        let changed = self.events.iter().map(|event| &event.device);
        for name in hosts.clone().chain(changed).chain(self.flux.iter().flat_map(|flux| &flux.devices)) {
            ensure!(names.contains(&label(name)), "no [[device]] is named {name:?}");
        }
        for name in hosts {
            let mut host = self.devices.iter().filter(|device| device.is_called(name));
            let stays = host.all(|device| device.joins_at == 0.0 && device.leaves_at.is_none());
            ensure!(stays, "device {name:?} has a source, so it cannot have `joins_at` or `leaves_at`");
        }
        Ok(())
    }
}

fn within(what: &str, value: f64, range: RangeInclusive<f64>) -> anyhow::Result<()> {
    ensure!(range.contains(&value), "{what} is {value}; it must be from {} to {}", range.start(), range.end());
    Ok(())
}
