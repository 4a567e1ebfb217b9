//! Reads the common sound formats on a device that has no ffmpeg. What it cannot read is an error,
//! and never silence.

use std::io::ErrorKind;

use anyhow::{Context, Result, bail, ensure};
use symphonia::core::{
    codecs::audio::{AudioDecoder, AudioDecoderOptions},
    errors::Error,
    formats::{FormatReader, TrackType, probe::Hint},
    io::{MediaSource, MediaSourceStream},
};

use super::{
    joins::{Headers, Watched},
    mix,
    resample::Resampler,
};

/// The seam between joined files costs a packet or two, which last some 25 ms each.
const MOST_BAD_PACKETS: u32 = 8;

pub(super) struct BuiltIn {
    /// There until its end has been read.
    format: Option<Box<dyn FormatReader>>,
    headers: Headers,
    seconds: Option<f64>,
    track: u32,
    decoder: Box<dyn AudioDecoder>,
    resampler: Option<Resampler>,
    interleaved: Vec<f32>,
    /// Those since the last good one.
    bad_packets: u32,
}

impl BuiltIn {
    pub fn open(source: Box<dyn MediaSource>) -> Result<Self> {
        let headers = Headers::default();
        let bytes = MediaSourceStream::new(Box::new(Watched::new(source, headers.clone())), Default::default());
        let format =
            symphonia::default::get_probe().probe(&Hint::new(), bytes, Default::default(), Default::default())?;
        let (track, decoder) = sound_track(&*format)?;
        let seconds = seconds(&*format);
        Ok(Self {
            format: Some(format),
            headers,
            seconds,
            track,
            decoder,
            resampler: None,
            interleaved: Vec::new(),
            bad_packets: 0,
        })
    }

    /// How long the header says that the sound lasts.
    pub fn seconds(&self) -> Option<f64> {
        self.seconds
    }

    /// The next samples, or `None` at the end.
    pub fn read(&mut self) -> Result<Option<Vec<f32>>> {
        let Some((rate, samples)) = self.decode()? else {
            return self.resampler.take().map(Resampler::finish).transpose();
        };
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
        while let Some(format) = &mut self.format {
            let packet = match format.next_packet() {
                Ok(Some(packet)) if packet.track_id == self.track => packet,
                Ok(Some(_)) => continue,
                Err(Error::ResetRequired) => {
                    (self.track, self.decoder) = sound_track(&**format)?;
                    // This reader goes on to the next part by itself.
                    self.headers = Headers::default();
                    continue;
                }
                // A recorder that was cut off, or wrote to a pipe, promised more than it gave.
                Err(Error::IoError(error)) if error.kind() == ErrorKind::UnexpectedEof => break,
                Ok(None) => break,
                Err(error) => return self.check_for_joins().and(Err(error.into())),
            };
            match self.decoder.decode(&packet) {
                Ok(sound) => {
                    self.bad_packets = 0;
                    sound.copy_to_vec_interleaved(&mut self.interleaved);
                    let mono = mix::to_mono(&self.interleaved, sound.num_planes().max(1));
                    return Ok(Some((sound.spec().rate() as usize, mono)));
                }
                Err(cause) => {
                    self.bad_packets += 1;
                    ensure!(self.bad_packets <= MOST_BAD_PACKETS, cause);
                    // A decoder keeps to the rate and the channels of its first packet.
                    (self.track, self.decoder) = sound_track(&**format)?;
                }
            }
        }
        self.check_for_joins().map(|()| None)
    }

    /// Reads what the format's reader has left, and fails if another file began anywhere.
    fn check_for_joins(&mut self) -> Result<()> {
        if let Some(format) = self.format.take() {
            std::io::copy(&mut format.into_inner(), &mut std::io::sink())?;
        }
        match self.headers.repeated() {
            Some(format) => bail!("several {format} files are joined in it, and the later ones cannot be read"),
            None => Ok(()),
        }
    }
}

fn seconds(format: &dyn FormatReader) -> Option<f64> {
    let track = format.default_track(TrackType::Audio)?;
    Some(track.num_frames? as f64 / f64::from(track.codec_params.as_ref()?.audio()?.sample_rate?))
}

fn sound_track(format: &dyn FormatReader) -> Result<(u32, Box<dyn AudioDecoder>)> {
    let track = format.default_track(TrackType::Audio).context("it has no sound")?;
    let codec = track.codec_params.as_ref().and_then(|codec| codec.audio()).context("its codec is unknown")?;
    // Gapless decoding ends where the header says, which in joined files is after the first.
    let options = AudioDecoderOptions::default().gapless(false);
    Ok((track.id, symphonia::default::get_codecs().make_audio_decoder(codec, &options)?))
}
