//! Files whose headers or formats mislead, each with a known length of tone in it.

use std::{fs, path::Path};

use super::{SAMPLE_RATE, built_in::BuiltIn, decode::Recording};
use crate::ffmpeg::{self, Process};

/// Three seconds of a tone, saved with `options` in the format of `extension`.
fn tone(options: &str, extension: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tone").with_extension(extension);
    let mut command = ffmpeg::command();
    command.args(["-f", "lavfi", "-i", "sine=d=3:r=48000"]).args(options.split_whitespace()).arg(&path);
    Process::spawn(&mut command).unwrap().finish().unwrap();
    fs::read(path).unwrap()
}

fn with_file<T>(contents: &[u8], read: impl FnOnce(&Path) -> T) -> T {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, contents).unwrap();
    read(file.path())
}

fn all(mut read: impl FnMut() -> anyhow::Result<Option<Vec<f32>>>) -> anyhow::Result<Vec<f32>> {
    Ok(std::iter::from_fn(|| read().transpose()).collect::<anyhow::Result<Vec<_>>>()?.concat())
}

fn heard(contents: &[u8]) -> anyhow::Result<Vec<f32>> {
    with_file(contents, |path| {
        let mut recording = Recording::open(path, "test")?;
        all(|| recording.read())
    })
}

fn heard_built_in(contents: &[u8]) -> anyhow::Result<Vec<f32>> {
    let mut decoder = BuiltIn::open(Box::new(std::io::Cursor::new(contents.to_vec())))?;
    all(|| decoder.read())
}

/// The whole seconds of tone, and of everything.
fn seconds(samples: &[f32]) -> (u32, u32) {
    let loud = samples.chunks(160).filter(|moment| moment.iter().any(|sample| sample.abs() > 0.02)).count();
    ((loud as f32 / 100.0).round() as u32, (samples.len() as f32 / SAMPLE_RATE as f32).round() as u32)
}

#[test]
#[ignore = "needs ffmpeg"]
fn both_parts_of_joined_files_are_heard_in_their_time_though_rate_and_channels_change() {
    let mut wrong = Vec::new();
    for extension in ["mp3", "aac", "ogg", "ts", "ac3"] {
        for second in ["", "-ar 44100 -ac 2"] {
            let joined = [tone("", extension), tone(second, extension)].concat();
            wrong.push((extension, second, seconds(&heard(&joined).unwrap())));
            // Without ffmpeg it may be refused, but never heard in part.
            let built_in = heard_built_in(&joined);
            assert!(built_in.is_ok() || extension != "mp3", "{built_in:?}");
            wrong.extend(built_in.map(|samples| (extension, "built in", seconds(&samples))));
        }
    }
    wrong.retain(|(_, _, seconds)| *seconds != (6, 6));
    assert_eq!(wrong, []);
    // By the first part's bit rate this would last 15 s.
    assert_eq!(seconds(&heard(&[tone("-b:a 32k", "mp3"), tone("-b:a 128k", "mp3")].concat()).unwrap()), (6, 6));
}

#[test]
#[ignore = "needs ffmpeg"]
fn without_ffmpeg_joined_files_that_cannot_be_heard_whole_are_named_as_such() {
    for extension in ["flac", "wav", "aiff", "m4a"] {
        let one = tone("", extension);
        assert_eq!(seconds(&heard_built_in(&one).unwrap()), (3, 3), "{extension}");
        for second in ["", "-ar 44100 -ac 2"] {
            let outcome = heard_built_in(&[one.clone(), tone(second, extension)].concat());
            let error = outcome.map(|samples| (extension, seconds(&samples))).unwrap_err().to_string();
            assert!(error.contains("files are joined in it"), "{extension}: {error}");
        }
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn an_interrupted_recording_is_heard_to_its_end() {
    let mut wav = tone("", "wav");
    let data = wav.windows(4).position(|name| name == b"data").unwrap();
    for (riff_length, data_length) in [(0, 0), (data as u32, 0), (data as u32 + 9600, 9600), (u32::MAX, u32::MAX)] {
        wav[4..8].copy_from_slice(&riff_length.to_le_bytes());
        wav[data + 4..data + 8].copy_from_slice(&data_length.to_le_bytes());
        assert_eq!(seconds(&heard(&wav).unwrap()), (3, 3), "{riff_length} {data_length}");
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn opposed_channels_and_a_lone_one_are_heard() {
    for channels in
        ["stereo|c0=c0|c1=-1*c0", "stereo|c1=c0", "5.1|FC=c0", "5.1|LFE=c0", "16c|c9=3*c0", "quad|c0=c0|c1=-1*c0"]
    {
        let wav = tone(&format!("-af volume=2,pan={channels}"), "wav");
        assert_eq!(seconds(&heard(&wav).unwrap()), (3, 3), "{channels}");
        assert_eq!(seconds(&heard_built_in(&wav).unwrap()), (3, 3), "{channels}");
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_gap_in_a_recording_keeps_its_length() {
    assert_eq!(seconds(&heard(&tone("-af asetpts=PTS+gt(T\\,1)*25/TB -c:a flac", "mka")).unwrap()), (3, 28));
}

#[test]
#[ignore = "needs ffmpeg"]
fn what_is_cut_short_or_holds_no_sound_fails() {
    let (flac, m4a) = (tone("-af apad=pad_len=1", "flac"), tone("-movflags faststart", "m4a"));
    let (wav, mp3) = (tone("", "wav"), tone("", "mp3"));
    for (contents, cause) in [
        (&wav[..wav.len() / 2], "cut short"),
        (&mp3[..mp3.len() / 2], "cut short"),
        (&flac[..flac.len() / 2], "cut short"),
        (&m4a[..m4a.len() / 2], "cut short"),
        (&tone("", "m4a")[..9000], "damaged"),
        (&tone("-t 0", "wav"), "no sound"),
        (b"\0\0\0junk", "no sound"),
    ] {
        let error = format!("{:#}", heard(contents).map(|samples| samples.len()).unwrap_err());
        assert!(error.contains(cause), "{error}");
    }
}
