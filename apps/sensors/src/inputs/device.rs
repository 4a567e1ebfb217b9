//! A device's own load, temperature and battery.

use std::{
    sync::mpsc::{Receiver, SyncSender, sync_channel},
    time::{Duration, Instant},
};

use swing_actors::{
    Next, Result, Source, SourceInfo,
    energy::{EnergyConfig, Monitor},
    graph::Interrupter,
};

use crate::Readings;

/// A window gets at least this many samples, so that none is empty however the two beats drift.
const SAMPLES_PER_WINDOW: u32 = 2;
/// A long window gets a sample this often.
const LONGEST_GAP: Duration = Duration::from_secs(2);

/// How long an input that is polled waits between samples.
pub(super) fn sampling_gap(window: Duration) -> Duration {
    (window / SAMPLES_PER_WINDOW).min(LONGEST_GAP)
}

pub(super) struct DeviceReadings {
    monitor: Monitor,
    gap: Duration,
    due: Instant,
    stop: (SyncSender<()>, Receiver<()>),
}

impl DeviceReadings {
    pub fn new(window: Duration) -> Self {
        let monitor = Monitor::start(EnergyConfig::default());
        Self { monitor, gap: sampling_gap(window), due: Instant::now(), stop: sync_channel(1) }
    }
}

impl Source for DeviceReadings {
    type Out = Readings;

    fn next(&mut self) -> Result<Next<Readings>> {
        if self.stop.1.recv_timeout(self.due.saturating_duration_since(Instant::now())).is_ok() {
            return Ok(Next::End);
        }
        self.due = Instant::now() + self.gap;
        let vitals = self.monitor.read(0, 0);
        // The prefix keeps a processor's heat out of a room's temperature.
        let known = [
            ("device.load", Some(vitals.cpu * 100.0)),
            ("device.temperature", vitals.temperature_celsius),
            ("device.battery", vitals.battery_percent),
        ];
        let tenths = |value: f32| (f64::from(value) * 10.0).round() / 10.0;
        let values = known.into_iter().filter_map(|(name, value)| Some((name.into(), tenths(value?)))).collect();
        Ok(Next::Tuple(Readings { values, ..Readings::default() }))
    }

    fn info(&self) -> SourceInfo {
        SourceInfo { name: Some("device".into()), live: true, ..SourceInfo::default() }
    }

    fn interrupter(&self) -> Option<Interrupter> {
        let stop = self.stop.0.clone();
        Some(Box::new(move || _ = stop.try_send(())))
    }
}
