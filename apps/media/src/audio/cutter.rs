//! Cuts sound into phrases at the speaker's pauses, and leaves out what is silent.
//!
//! A frame is loud if it stands clear of the last ten seconds' background, so neither the
//! microphone's gain nor a steady hum matters. The longer a phrase runs, the shorter the pause that
//! ends it: sentences stay whole where they can, and none grows past what a recognizer takes well.

use std::collections::VecDeque;

use super::{Phrase, SAMPLE_RATE, pcm};

const FRAMES_A_SECOND: usize = 50;
const FRAME: usize = SAMPLE_RATE / FRAMES_A_SECOND;

const fn frames(milliseconds: usize) -> usize {
    milliseconds * FRAMES_A_SECOND / 1000
}

/// Pairs of a phrase's length and the pause that ends it from then on.
const ENDING_PAUSES: [(usize, usize); 3] =
    [(0, frames(800)), (frames(3_000), frames(400)), (frames(9_000), frames(240))];
/// A phrase with no pause is cut before this length, at the quietest moment of its second half.
const LONGEST_PHRASE: usize = frames(16_000);
/// The quiet that is kept on each side of a phrase, for soft consonants.
const MARGIN: usize = frames(240);
/// Frames are given up as silent only after this long, when the background is better known.
const HINDSIGHT: usize = frames(2_000);
const BACKGROUND_SPAN: usize = frames(10_000);
/// Anything loud for less than this is a click.
const SHORTEST_WORD: usize = frames(100);

/// Speech stands at least this many decibels above the background.
const ABOVE_BACKGROUND: f32 = 6.0;
/// Breath and echo lie this many decibels below the voice.
const BELOW_VOICE: f32 = 30.0;
/// In decibels below full scale: quieter than this, 16 bits hold no usable speech.
const INAUDIBLE: f32 = -70.0;
/// The pole of a high-pass filter at about 200 Hz, which keeps rumble out of the levels.
const RUMBLE_POLE: f32 = 0.92;

#[derive(Default)]
pub(super) struct Cutter {
    /// The sound that is neither given out nor given up.
    samples: Vec<f32>,
    /// The level of each whole frame of `samples`.
    levels: Vec<f32>,
    frames_passed: u64,
    recent_levels: VecDeque<f32>,
    rumble: f32,
    ready: VecDeque<Phrase>,
}

impl Cutter {
    pub fn push(&mut self, samples: &[f32]) {
        self.samples.extend(samples);
        while let Some(level) = self.measure_next_frame() {
            self.levels.push(level);
            if self.recent_levels.len() == BACKGROUND_SPAN {
                self.recent_levels.pop_front();
            }
            self.recent_levels.push_back(level);
            self.cut_if_paused();
        }
    }

    /// Ends the phrase in hand, because no more sound is coming for now.
    pub fn flush(&mut self) {
        self.cut(self.levels.len(), self.threshold());
    }

    pub fn pop(&mut self) -> Option<Phrase> {
        self.ready.pop_front()
    }

    fn measure_next_frame(&mut self) -> Option<f32> {
        let frame = self.samples[self.levels.len() * FRAME..].get(..FRAME)?;
        let mut energy = 0.0;
        for sample in frame {
            self.rumble = RUMBLE_POLE * self.rumble + (1.0 - RUMBLE_POLE) * sample;
            energy += (sample - self.rumble).powi(2);
        }
        // In digital silence the filter would decay into subnormal numbers, which are slow.
        if self.rumble.abs() < f32::EPSILON {
            self.rumble = 0.0;
        }
        Some((10.0 * (energy / FRAME as f32).log10()).max(INAUDIBLE - ABOVE_BACKGROUND))
    }

    fn threshold(&self) -> f32 {
        let (background, voice) = low_and_high(self.recent_levels.iter().copied().collect());
        (background + ABOVE_BACKGROUND).max(voice - BELOW_VOICE)
    }

    fn cut_if_paused(&mut self) {
        let threshold = self.threshold();
        let Some((first, last)) = loud_span(&self.levels, threshold) else {
            return self.pass(self.levels.len().saturating_sub(HINDSIGHT));
        };
        let (length, pause) = (last + 1 - first, self.levels.len() - (last + 1));
        if ENDING_PAUSES.iter().any(|&(from, ending)| length >= from && pause >= ending) {
            self.cut(last + 1 + MARGIN.min(pause / 2), threshold);
        } else if self.levels.len() - first >= LONGEST_PHRASE {
            let half = first + LONGEST_PHRASE / 2;
            let moments = self.levels[half..].windows(SHORTEST_WORD).map(|moment| moment.iter().sum::<f32>());
            let quietest = moments.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(at, _)| at);
            self.cut(half + quietest + SHORTEST_WORD / 2, threshold);
        }
    }

    /// Gives out the first `count` frames if they hold speech, less their silent ends.
    fn cut(&mut self, count: usize, threshold: f32) {
        let levels = &self.levels[..count];
        if let Some((first, last)) = loud_span(levels, threshold).filter(|&(a, b)| is_speech(&levels[a..=b], threshold))
        {
            let (from, to) = (first.saturating_sub(MARGIN), count.min(last + 1 + MARGIN));
            let seconds = |frame: usize| (self.frames_passed + frame as u64) as f64 / FRAMES_A_SECOND as f64;
            let pcm = pcm::from_samples(&self.samples[from * FRAME..to * FRAME]);
            self.ready.push_back(Phrase { file: None, start: seconds(from), end: seconds(to), pcm });
        }
        self.pass(count);
    }

    fn pass(&mut self, count: usize) {
        self.levels.drain(..count);
        self.samples.drain(..count * FRAME);
        self.frames_passed += count as u64;
    }
}

fn loud_span(levels: &[f32], threshold: f32) -> Option<(usize, usize)> {
    let loud = |level: &f32| *level > threshold;
    levels.iter().position(loud).zip(levels.iter().rposition(loud))
}

/// Speech lasts, and rises and falls; a fan that has just started, or a beep, does not.
fn is_speech(levels: &[f32], threshold: f32) -> bool {
    let (low, high) = low_and_high(levels.to_vec());
    levels.iter().filter(|&&level| level > threshold).count() >= SHORTEST_WORD && high - low >= ABOVE_BACKGROUND / 2.0
}

/// The 5th and 95th percentiles.
fn low_and_high(mut levels: Vec<f32>) -> (f32, f32) {
    let Some(last) = levels.len().checked_sub(1) else {
        return (INAUDIBLE, INAUDIBLE);
    };
    let mut nth = |n| *levels.select_nth_unstable_by(n, f32::total_cmp).1;
    (nth(last / 20), nth(last - last / 20))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A tone that swells four times a second, as syllables do.
    fn voice(seconds: f32) -> Vec<f32> {
        let times = (0..(seconds * SAMPLE_RATE as f32) as usize).map(|n| n as f32 / SAMPLE_RATE as f32);
        times.map(|t| 0.2 * (t * 3000.0).sin() * (1.1 + (t * 25.0).sin())).collect()
    }

    fn hiss(seconds: f32, gain: f32) -> Vec<f32> {
        let random =
            std::iter::successors(Some(1_u32), |n| Some(n.wrapping_mul(1_664_525).wrapping_add(1_013_904_223)));
        random.take((seconds * SAMPLE_RATE as f32) as usize).map(|n| gain * n as i32 as f32 / i32::MAX as f32).collect()
    }

    fn spans(sound: &[f32], piece: usize) -> Vec<(f64, f64)> {
        let mut cutter = Cutter::default();
        sound.chunks(piece).for_each(|piece| cutter.push(piece));
        cutter.flush();
        std::iter::from_fn(|| cutter.pop()).map(|phrase| (phrase.start, phrase.end)).collect()
    }

    #[test]
    fn cuts_at_long_pauses_whatever_the_gain_and_the_size_of_the_pieces() {
        let pause = |seconds| hiss(seconds, 0.003);
        let sound = [voice(1.0), pause(0.2), voice(1.0), pause(5.0), voice(2.0)].concat();
        let expected = [(0.0, 2.46), (6.96, 9.2)];
        assert_eq!(spans(&sound, 100), expected);
        assert_eq!(spans(&sound, sound.len()), expected);
        assert_eq!(spans(&sound.iter().map(|sample| sample / 20.0).collect::<Vec<_>>(), 1000), expected);
    }

    #[test]
    fn speech_with_no_pause_is_cut_short_and_none_is_lost() {
        let spans = spans(&voice(60.0), 1000);
        assert!(spans.iter().all(|(start, end)| end - start <= 16.5), "{spans:?}");
        assert!(spans.windows(2).all(|pair| pair[0].1 == pair[1].0), "{spans:?}");
        assert_eq!((spans[0].0, spans[spans.len() - 1].1), (0.0, 60.0));
    }

    #[test]
    fn silence_hiss_and_clicks_give_nothing_and_are_not_kept() {
        let sound = [hiss(3.0, 0.0), hiss(0.02, 0.9), hiss(3.0, 0.0), hiss(40.0, 0.1)].concat();
        let mut cutter = Cutter::default();
        cutter.push(&sound);
        assert!(cutter.samples.len() <= (HINDSIGHT + 1) * FRAME);
        assert_eq!(spans(&sound, 1000), []);
    }
}
