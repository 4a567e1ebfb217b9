//! A phone's sensors, as one input reads them from the stream that all inputs share.

mod stream;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc::RecvTimeoutError,
    },
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use swing_actors::{Next, Source, SourceInfo, graph::Interrupter};

use self::stream::{PROGRAM, Sample, Sensor, Subscription};
use super::device::sampling_gap;
use crate::Readings;

/// It prints nothing, for ever, when the Termux:API app is missing or has been stopped.
const LONGEST_SILENCE: Duration = Duration::from_secs(15);
/// A wait for a sample is broken this often, to see whether the input has been closed.
const POLL: Duration = Duration::from_millis(100);

pub(super) struct TermuxReadings {
    wanted: Vec<String>,
    /// The words that have yet to match a sensor.
    unmatched: Vec<String>,
    subscription: Subscription,
    began: Option<Instant>,
    interrupted: Arc<AtomicBool>,
}

impl TermuxReadings {
    /// `sensors` holds parts of sensors' names, separated by commas; if none, all are read.
    pub fn start(sensors: &str, window: Duration) -> Result<Self> {
        let wanted = sensors.split(',').map(|name| name.trim().to_lowercase()).filter(|name| !name.is_empty());
        let wanted: Vec<_> = wanted.collect();
        let subscription = Subscription::new(wanted.clone(), sampling_gap(window));
        Ok(Self { unmatched: wanted.clone(), wanted, subscription, began: None, interrupted: Arc::default() })
    }

    fn next_sample(&mut self) -> Result<Option<Arc<Sample>>> {
        let samples = self.subscription.samples()?;
        let deadline = Instant::now() + LONGEST_SILENCE;
        while !self.interrupted.load(Ordering::Relaxed) {
            match samples.recv_timeout(POLL) {
                Ok(sample) => return sample.map_err(anyhow::Error::msg),
                Err(RecvTimeoutError::Timeout) if Instant::now() < deadline => {}
                Err(_) => bail!(
                    "termux-sensor gave nothing for {LONGEST_SILENCE:?}: install and open the Termux:API app, \
                     from the same store as Termux"
                ),
            }
        }
        Ok(None)
    }
}

/// The sensors of `sample` that were asked for. Makers name sensors after their chips, so each is
/// named by the user's word, which is what phones have in common.
fn select<'a>(sample: &'a Sample, wanted: &'a [String]) -> Vec<(&'a String, &'a Sensor)> {
    if wanted.is_empty() {
        return sample.iter().collect();
    }
    // Of several that match, Termux:API takes the one with the shortest name.
    let matching = |word: &'a String| {
        let matches = sample.iter().filter(|(name, _)| name.to_lowercase().contains(word));
        Some((word, matches.min_by_key(|(name, _)| name.len())?.1))
    };
    wanted.iter().filter_map(matching).collect()
}

impl Source for TermuxReadings {
    type Out = Readings;

    fn next(&mut self) -> Result<Next<Readings>> {
        let Some(began) = self.began else {
            self.began = Some(Instant::now());
            // An empty first tuple says that this is no replay, so that no window waits for it.
            return Ok(Next::Tuple(Readings::default()));
        };
        let Some(sample) = self.next_sample()? else { return Ok(Next::End) };
        let mut values = Vec::new();
        for (name, Sensor { values: parts }) in select(&sample, &self.wanted) {
            self.unmatched.retain(|word| word != name);
            for (index, value) in parts.iter().enumerate() {
                let name = if parts.len() == 1 { name.into() } else { format!("{name}.{index}") };
                values.extend(value.map(|value| (name, value)));
            }
        }
        if began.elapsed() > LONGEST_SILENCE {
            for word in self.unmatched.drain(..) {
                tracing::warn!("no sensor with {word:?} in its name gives readings; `termux-sensor -l` lists them");
            }
        }
        Ok(Next::Tuple(Readings { values, ..Readings::default() }))
    }

    fn info(&self) -> SourceInfo {
        SourceInfo { name: Some(PROGRAM.into()), live: true, ..SourceInfo::default() }
    }

    fn interrupter(&self) -> Option<Interrupter> {
        let interrupted = self.interrupted.clone();
        Some(Box::new(move || interrupted.store(true, Ordering::Relaxed)))
    }
}
