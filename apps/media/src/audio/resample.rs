//! Brings mono sound to [`SAMPLE_RATE`], a piece at a time.

use anyhow::{Result, ensure};
use rubato::{Fft, FixedSync, Resampler as _, audioadapter_buffers::direct::InterleavedSlice};

use super::SAMPLE_RATE;

/// From below a telephone's rate to above a studio's. The filter's size grows with the rate.
const RATES: std::ops::RangeInclusive<usize> = 1_000..=768_000;
const CHUNK: usize = 1024;

pub(super) struct Resampler {
    rate: usize,
    filter: Fft<f32>,
    waiting: Vec<f32>,
    taken: u64,
    given: u64,
    /// Leading samples that are only the filter's delay.
    delay: usize,
}

impl Resampler {
    pub fn new(rate: usize) -> Result<Self> {
        ensure!(RATES.contains(&rate), "its header gives {rate} samples a second, which no recording has");
        let filter = Fft::new(rate, SAMPLE_RATE, CHUNK, 1, FixedSync::Input)?;
        Ok(Self { rate, delay: filter.output_delay(), filter, waiting: Vec::new(), taken: 0, given: 0 })
    }

    pub fn rate(&self) -> usize {
        self.rate
    }

    /// Takes `samples`, and gives what is ready.
    pub fn push(&mut self, samples: &[f32]) -> Result<Vec<f32>> {
        if self.rate == SAMPLE_RATE {
            return Ok(samples.to_vec());
        }
        self.taken += samples.len() as u64;
        self.convert(samples)
    }

    /// Gives the rest, so that the output lasts as long as the input.
    pub fn finish(mut self) -> Result<Vec<f32>> {
        let owed = (self.taken * SAMPLE_RATE as u64 / self.rate as u64).saturating_sub(self.given) as usize;
        let mut rest = Vec::new();
        while rest.len() < owed {
            rest.extend(self.convert(&[0.0; CHUNK])?);
        }
        rest.truncate(owed);
        Ok(rest)
    }

    fn convert(&mut self, samples: &[f32]) -> Result<Vec<f32>> {
        self.waiting.extend(samples);
        let mut ready = Vec::new();
        for chunk in self.waiting.chunks_exact(CHUNK) {
            ready.extend(self.filter.process(&InterleavedSlice::new(chunk, 1, CHUNK)?, None)?.take_data());
        }
        self.waiting.drain(..self.waiting.len() / CHUNK * CHUNK);
        self.delay -= ready.drain(..self.delay.min(ready.len())).len();
        self.given += ready.len() as u64;
        Ok(ready)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn second_of_tone(rate: usize) -> Vec<f32> {
        (0..rate).map(|n| (n as f32 / rate as f32 * 50.0 * std::f32::consts::TAU).sin()).collect()
    }

    #[test]
    fn every_rate_keeps_its_length_pitch_and_phase() {
        let expected = second_of_tone(SAMPLE_RATE);
        for rate in [8_000, 11_025, 16_000, 44_100, 44_101, 192_000] {
            let mut resampler = Resampler::new(rate).unwrap();
            let mut got: Vec<_> = second_of_tone(rate).chunks(777).flat_map(|c| resampler.push(c).unwrap()).collect();
            got.extend(resampler.finish().unwrap());
            assert_eq!(got.len(), SAMPLE_RATE, "{rate}");
            let worst = got.iter().zip(&expected).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
            assert!(worst < 0.05, "{rate}: {worst}");
        }
    }

    #[test]
    fn an_absurd_rate_is_refused() {
        assert!(Resampler::new(0).is_err() && Resampler::new(2_000_000_000).is_err());
    }
}
