//! Reads a file's sound as mono samples: common formats directly, and the rest through ffmpeg.

use std::{
    ffi::OsString,
    fs::File,
    io::{ErrorKind, Read},
    path::Path,
    process::ChildStdout,
};

use anyhow::{Context, Result, anyhow, ensure};
use symphonia::core::{
    codecs::audio::AudioDecoder,
    errors::Error,
    formats::{FormatReader, TrackType, probe::Hint},
    io::MediaSourceStream,
};

use super::{pcm, resample::Resampler};
use crate::{
    ffmpeg::{self, Process},
    folder::has_extension,
};

pub(super) const BUILT_IN: &[&str] = &["wav", "flac", "mp3", "ogg", "oga", "m4a", "m4b", "aac", "aif", "aiff"];
/// What a folder's other files must end in to be taken for recordings.
pub(super) const THROUGH_FFMPEG: &[&str] =
    &["opus", "amr", "wma", "caf", "mka", "3gp", "mp4", "m4v", "mov", "mkv", "webm", "avi", "mpg", "wmv"];

/// A file being read.
pub(super) enum Recording {
    BuiltIn(Box<BuiltIn>),
    Ffmpeg(Process, ChildStdout),
}

impl Recording {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        ensure!(metadata.len() > 0 || !metadata.is_file(), "the file is empty");
        if !has_extension(path, BUILT_IN) {
            return Self::through_ffmpeg(path);
        }
        // An `.ogg` may hold Opus, and an `.m4a` surround sound.
        BuiltIn::open(path, file).map(|decoder| Self::BuiltIn(decoder.into())).or_else(|cause| {
            Self::through_ffmpeg(path).map_err(|error| anyhow!("it is damaged or of a rarer kind ({cause}); {error}"))
        })
    }

    fn through_ffmpeg(path: &Path) -> Result<Self> {
        let mut process =
            Process::spawn(&mut pcm::ffmpeg_command([OsString::from("-i"), ffmpeg::file_argument(path)]))?;
        let output = process.stdout()?;
        Ok(Self::Ffmpeg(process, output))
    }

    /// The next samples, or `None` at the end.
    pub fn read(&mut self) -> Result<Option<Vec<f32>>> {
        match self {
            Self::BuiltIn(decoder) => decoder.read(),
            Self::Ffmpeg(process, output) => {
                let mut block = Vec::with_capacity(pcm::BLOCK_BYTES);
                if output.take(pcm::BLOCK_BYTES as u64).read_to_end(&mut block)? > 0 {
                    return Ok(Some(pcm::to_samples(&block)));
                }
                process.finish().context("it has no sound, or is damaged").map(|()| None)
            }
        }
    }
}

pub(super) struct BuiltIn {
    name: String,
    format: Box<dyn FormatReader>,
    track: u32,
    decoder: Box<dyn AudioDecoder>,
    resampler: Option<Resampler>,
    interleaved: Vec<f32>,
    /// How many samples the last good packet had.
    packet_length: usize,
    damaged_packets: u64,
    samples_read: u64,
}

impl BuiltIn {
    fn open(path: &Path, file: File) -> Result<Self> {
        let bytes = MediaSourceStream::new(Box::new(file), Default::default());
        let format =
            symphonia::default::get_probe().probe(&Hint::new(), bytes, Default::default(), Default::default())?;
        let (track, decoder) = sound_track(&*format)?;
        let name = path.display().to_string();
        Ok(Self {
            name,
            format,
            track,
            decoder,
            resampler: None,
            interleaved: Vec::new(),
            packet_length: 0,
            damaged_packets: 0,
            samples_read: 0,
        })
    }

    fn read(&mut self) -> Result<Option<Vec<f32>>> {
        let Some((rate, samples)) = self.decode()? else {
            return self.finish();
        };
        self.samples_read += samples.len() as u64;
        // Files that were joined end to end can change their rate.
        let mut ready = match self.resampler.take_if(|resampler| resampler.rate() != rate) {
            Some(old) => old.finish()?,
            None => Vec::new(),
        };
        let resampler = match &mut self.resampler {
            Some(resampler) => resampler,
            none => none.insert(Resampler::new(rate)?),
        };
        ready.extend(resampler.push(&samples)?);
        Ok(Some(ready))
    }

    /// The next packet's rate and mono samples.
    fn decode(&mut self) -> Result<Option<(usize, Vec<f32>)>> {
        loop {
            let packet = match self.format.next_packet() {
                Ok(Some(packet)) if packet.track_id == self.track => packet,
                Ok(Some(_)) => continue,
                Err(Error::ResetRequired) => {
                    (self.track, self.decoder) = sound_track(&*self.format)?;
                    continue;
                }
                // A recorder that was cut off, or wrote to a pipe, promised more than it gave.
                Err(Error::IoError(error)) if error.kind() == ErrorKind::UnexpectedEof => return Ok(None),
                Ok(None) => return Ok(None),
                Err(error) => return Err(error.into()),
            };
            match self.decoder.decode(&packet) {
                Ok(sound) => {
                    sound.copy_to_vec_interleaved(&mut self.interleaved);
                    let channels = sound.num_planes().max(1);
                    let mix = |frame: &[f32]| frame.iter().sum::<f32>() / channels as f32;
                    let mono = self.interleaved.chunks(channels).map(mix).map(|s| if s.is_finite() { s } else { 0.0 });
                    self.packet_length = sound.frames();
                    return Ok(Some((sound.spec().rate() as usize, mono.collect())));
                }
                Err(Error::DecodeError(_) | Error::IoError(_)) => {
                    if self.damaged_packets == 0 {
                        tracing::warn!("parts of {} are damaged, and count as silence", self.name);
                    }
                    self.damaged_packets += 1;
                    if let Some(resampler) = &self.resampler {
                        return Ok(Some((resampler.rate(), vec![0.0; self.packet_length])));
                    }
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// The last samples, and then `None`.
    fn finish(&mut self) -> Result<Option<Vec<f32>>> {
        ensure!(self.damaged_packets == 0 || self.packet_length > 0, "all of its sound is damaged");
        let Some(resampler) = self.resampler.take() else {
            return Ok(None);
        };
        let promised = self.format.default_track(TrackType::Audio).and_then(|track| track.num_frames).unwrap_or(0);
        let [read, promised] = [self.samples_read, promised].map(|samples| samples / resampler.rate() as u64);
        if read + 1 < promised {
            tracing::warn!("{} may be cut short: it ends after {read} s, and its header gives {promised} s", self.name);
        }
        resampler.finish().map(Some)
    }
}

fn sound_track(format: &dyn FormatReader) -> Result<(u32, Box<dyn AudioDecoder>)> {
    let track = format.default_track(TrackType::Audio).context("it has no sound")?;
    let codec = track.codec_params.as_ref().and_then(|codec| codec.audio()).context("its codec is unknown")?;
    Ok((track.id, symphonia::default::get_codecs().make_audio_decoder(codec, &Default::default())?))
}
