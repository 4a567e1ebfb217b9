//! Sound from files, folders, microphones and streams, cut into phrases at the speaker's pauses.

mod built_in;
mod cutter;
mod decode;
mod files;
mod joins;
mod microphone;
mod mix;
mod pcm;
mod resample;
mod source;
#[cfg(test)]
mod tests;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use source::Phrases;

/// Samples a second in a [`Phrase`], whatever the input had.
pub const SAMPLE_RATE: usize = 16_000;

/// The sound between two pauses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Phrase {
    /// The path of its file within the input, if that is a folder.
    pub file: Option<String>,
    /// Seconds from the start of its file or stream.
    pub start: f64,
    /// Seconds from the start of its file or stream to its own end.
    pub end: f64,
    /// Mono samples at [`SAMPLE_RATE`], as little-endian 16-bit integers.
    pub pcm: Bytes,
}

impl Phrase {
    /// The samples, between -1 and 1.
    pub fn samples(&self) -> Vec<f32> {
        pcm::to_samples(&self.pcm)
    }
}
