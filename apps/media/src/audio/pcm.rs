//! Raw 16-bit mono sound, as tuples carry it and as ffmpeg is asked to print it.

use std::process::Command;

use bytes::Bytes;

use super::SAMPLE_RATE;
use crate::ffmpeg;

const FULL_SCALE: f32 = 32_768.0;

/// A tenth of a second: how much is read from a pipe at once.
pub(super) const BLOCK_BYTES: usize = SAMPLE_RATE / 10 * 2;

pub(super) fn to_samples(pcm: &[u8]) -> Vec<f32> {
    pcm.as_chunks().0.iter().map(|&sample| f32::from(i16::from_le_bytes(sample)) / FULL_SCALE).collect()
}

pub(super) fn from_samples(samples: &[f32]) -> Bytes {
    samples.iter().flat_map(|sample| ((sample * FULL_SCALE) as i16).to_le_bytes()).collect()
}

/// An ffmpeg that prints the sound of the input that `input_arguments` open.
pub(super) fn ffmpeg_command(input_arguments: impl IntoIterator<Item: AsRef<std::ffi::OsStr>>) -> Command {
    let mut command = ffmpeg::command();
    command.args(input_arguments).args(["-vn", "-ac", "1", "-ar", &SAMPLE_RATE.to_string()]);
    // Sound that starts after the picture, or has gaps, is padded so that subtitles keep time.
    command.args(["-af", "aresample=async=1:first_pts=0", "-f", "s16le", "pipe:1"]);
    command
}
