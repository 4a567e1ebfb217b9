//! Moonshine (Jeffries and others, 2024): an encoder hears a whole phrase, and a decoder then
//! spells it out a token at a time.
//!
//! The encoder is large matrix products, which rten does well. The decoder reads all of its
//! weights for each token, so memory sets its pace; it is run here, on weights of half the size.

mod decoder;
mod embeddings;
mod matrix;
mod vocabulary;
mod weights;

use std::sync::Arc;

use anyhow::{Result, ensure};
use bytes::Bytes;
use rten::{ModelOptions, RunOptions, ThreadPool};
use rten_tensor::Tensor;
use swing_media::audio::SAMPLE_RATE;

use self::{decoder::Decoder, vocabulary::Vocabulary};

/// Shorter sound is padded with silence: the encoder's convolutions need some length to work on.
const SHORTEST: usize = SAMPLE_RATE / 2;
/// The model was trained on up to 30 s, and attention's memory grows with the square of the length.
const LONGEST_SECONDS: usize = 60;
/// Nobody speaks this fast, so a decoder that gets this far is going round in circles.
const MOST_TOKENS_A_SECOND: usize = 12;

pub(crate) struct Moonshine {
    encoder: rten::Model,
    decoder: Decoder,
    vocabulary: Vocabulary,
}

impl Moonshine {
    /// The large files are asked for in turn, so that a small device never holds both.
    pub fn load(
        encoder: impl FnOnce() -> Result<Bytes>,
        decoder: impl FnOnce() -> Result<Bytes>,
        tokenizer: &[u8],
    ) -> Result<Self> {
        let weights = weights::Weights::parse(&decoder()?)?;
        Ok(Self {
            decoder: Decoder::new(weights)?,
            encoder: ModelOptions::with_all_ops().prepack_weights(true).load(encoder()?.into())?,
            vocabulary: Vocabulary::parse(tokenizer)?,
        })
    }

    pub fn transcribe(&self, mut samples: Vec<f32>, thread: &Arc<ThreadPool>) -> Result<String> {
        ensure!(samples.len() <= LONGEST_SECONDS * SAMPLE_RATE, "a phrase may last {LONGEST_SECONDS} s at most");
        samples.resize(samples.len().max(SHORTEST), 0.0);
        let limit = samples.len().div_ceil(SAMPLE_RATE) * MOST_TOKENS_A_SECOND;
        let sound = Tensor::from_data(&[1, samples.len()], samples);
        let options = RunOptions::default().with_thread_pool(Some(thread.clone()));
        let heard: Tensor<f32> = self.encoder.run_one(sound.into(), Some(options))?.try_into()?;
        let mut tokens: Vec<_> = self.decoder.tokens(&heard.into_data()).take(limit).collect();
        if tokens.len() == limit {
            drop_repeats(&mut tokens);
        }
        Ok(self.vocabulary.text(&tokens))
    }
}

/// Keeps one turn of the loop that `tokens` ends in.
fn drop_repeats(tokens: &mut Vec<usize>) {
    let repeated = |period: usize| {
        let backwards = tokens.iter().rev();
        let count = backwards.clone().zip(backwards.skip(period)).take_while(|(a, b)| a == b).count();
        if count >= period { count } else { 0 }
    };
    let count = (1..tokens.len()).map(repeated).max().unwrap_or(0);
    tokens.truncate(tokens.len() - count);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_is_cut_to_one_turn() {
        for (mut tokens, kept) in [(vec![9, 1, 2, 1, 2, 1, 2, 1], vec![9, 1, 2]), (vec![1, 2, 3, 1], vec![1, 2, 3, 1])]
        {
            drop_repeats(&mut tokens);
            assert_eq!(tokens, kept);
        }
    }
}
