//! A phone's sensors, through `termux-sensor`, which prints a run of JSON objects.

use std::{
    collections::BTreeMap,
    io::BufReader,
    process::Command,
    sync::mpsc::{Receiver, RecvTimeoutError, sync_channel},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use swing_actors::{Next, Source, SourceInfo, energy::output_within, graph::Interrupter};

use super::{device::sampling_gap, program::Program};
use crate::Readings;

const PROGRAM: &str = "termux-sensor";
/// It prints nothing, for ever, when the Termux:API app is missing or has been stopped.
const LONGEST_SILENCE: Duration = Duration::from_secs(15);
/// Releasing the sensors takes one call to the app.
const CLEANUP_WITHIN: Duration = Duration::from_secs(3);

#[derive(Deserialize)]
struct Sensor {
    values: Vec<Option<f64>>,
}

type Sample = BTreeMap<String, Sensor>;

pub(super) struct TermuxReadings {
    wanted: Vec<String>,
    program: Program,
    samples: Receiver<serde_json::Result<Sample>>,
    has_begun: bool,
}

impl TermuxReadings {
    /// `sensors` holds parts of sensors' names, separated by commas; if none, all are read.
    pub fn start(sensors: &str, window: Duration) -> Result<Self> {
        let wanted = sensors.split(',').map(|name| name.trim().to_lowercase()).filter(|name| !name.is_empty());
        let wanted: Vec<_> = wanted.collect();
        let mut command = Command::new(PROGRAM);
        command.args(["-d", &sampling_gap(window).as_millis().to_string()]);
        if wanted.is_empty() {
            command.arg("-a")
        } else {
            command.args(["-s", &wanted.join(",")])
        };
        let (program, stdout) = Program::start(&mut command)
            .context("cannot run termux-sensor: install the Termux:API app, and run `pkg install termux-api`")?;
        let (sender, samples) = sync_channel(1);
        std::thread::spawn(move || {
            serde_json::Deserializer::from_reader(BufReader::new(stdout)).into_iter().try_for_each(|s| sender.send(s))
        });
        Ok(Self { wanted, program, samples, has_begun: false })
    }

    /// Makers name sensors after their chips, so the user's word is what phones have in common.
    fn name<'a>(&'a self, sensor: &'a str) -> &'a str {
        self.wanted.iter().find(|word| sensor.to_lowercase().contains(*word)).map_or(sensor, String::as_str)
    }
}

impl Source for TermuxReadings {
    type Out = Readings;

    fn next(&mut self) -> Result<Next<Readings>> {
        // An empty first tuple says that this is no replay, so that no window waits for it.
        if !std::mem::replace(&mut self.has_begun, true) {
            return Ok(Next::Tuple(Readings::default()));
        }
        let sample = match self.samples.recv_timeout(LONGEST_SILENCE) {
            Ok(Err(error)) if error.is_eof() => return self.program.finish(PROGRAM).map(|()| Next::End),
            Ok(sample) => sample.context("termux-sensor printed no readings; `termux-sensor -l` lists the sensors")?,
            Err(RecvTimeoutError::Disconnected) => return self.program.finish(PROGRAM).map(|()| Next::End),
            Err(RecvTimeoutError::Timeout) => bail!(
                "termux-sensor gave nothing for {LONGEST_SILENCE:?}: install and open the Termux:API app, \
                 from the same store as Termux"
            ),
        };
        let mut values = Vec::new();
        for (sensor, Sensor { values: parts }) in &sample {
            let name = self.name(sensor);
            for (index, value) in parts.iter().enumerate() {
                let name = if parts.len() == 1 { name.into() } else { format!("{name}.{index}") };
                values.extend(value.map(|value| (name, value)));
            }
        }
        Ok(Next::Tuple(Readings { due: None, values }))
    }

    fn info(&self) -> SourceInfo {
        SourceInfo { name: Some(PROGRAM.into()), ..SourceInfo::default() }
    }

    fn interrupter(&self) -> Option<Interrupter> {
        Some(self.program.interrupter())
    }
}

/// The app keeps the sensors on, and the battery draining, until it is told otherwise.
impl Drop for TermuxReadings {
    fn drop(&mut self) {
        self.program.interrupter()();
        if let Err(error) = output_within(Command::new(PROGRAM).arg("-c"), CLEANUP_WITHIN) {
            tracing::warn!("the sensors may still be on ({error:#}); run `termux-sensor -c`");
        }
    }
}
