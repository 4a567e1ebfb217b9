//! `swing run translate`, on recordings of real speech.

mod files;
mod live;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use serde_json::Value;
use swing_infer::models::Store;

use crate::support::{Launch, json_file, swing, test_data};

/// A clip of 4.8 s, which the model hears without a mistake.
const CLIP: &str = "1272-128104-0001.flac";
const CLIP_WORDS: &str = "nor is mister quilter's manner less interesting than his matter";

/// The folder that holds the model, which is downloaded once.
static MODELS: LazyLock<PathBuf> = LazyLock::new(|| {
    let store = Store::locate().unwrap();
    let files: Vec<_> = swing_translate::MODELS.iter().map(|model| store.fetch(model, None).unwrap()).collect();
    files[0].parent().unwrap().into()
});

fn speech() -> PathBuf {
    test_data("speech")
}

fn translate(input: impl AsRef<Path>) -> Launch {
    swing(["run", "translate", "--input"]).arg(input.as_ref()).env("SWING_MODELS", &*MODELS)
}

fn transcribe(input: impl AsRef<Path>) -> Launch {
    translate(input).args(["--transcribe-only", "--slots", "1"])
}

/// Converts [`CLIP`] with ffmpeg.
fn convert(options: &str, to: &Path) {
    let mut ffmpeg = Command::new("ffmpeg");
    ffmpeg.args(["-nostdin", "-v", "error", "-i"]).arg(speech().join(CLIP)).args(options.split_whitespace());
    assert!(ffmpeg.arg(to).status().unwrap().success());
}

/// The words of `text`, written as the reference transcripts write them.
fn words(text: &str) -> Vec<String> {
    let text = text.to_lowercase().replace("mr.", "mister").replace("mrs.", "missus");
    text.split(|c: char| !c.is_alphanumeric() && c != '\'').filter(|word| !word.is_empty()).map(String::from).collect()
}

fn words_in<'a>(results: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
    results.into_iter().flat_map(|result| words(result["english"].as_str().unwrap())).collect()
}

fn word_errors(said: &[String], heard: &[String]) -> usize {
    strsim::generic_levenshtein(&said.to_vec(), &heard.to_vec())
}

#[track_caller]
fn assert_is_the_clip(heard: &[String], what: &str) {
    assert!(word_errors(&words(CLIP_WORDS), heard) <= 1, "{what}: {heard:?}");
}

#[test]
#[ignore = "needs shared data, the speech model and Apertium"]
fn workers_with_no_models_miss_at_most_one_word_in_twenty() {
    let folder = tempfile::tempdir().unwrap();
    let report = folder.path().join("report.json");
    let mut master = translate(speech()).args(["--slots", "0", "--min-workers", "2", "--report"]).arg(&report).start();
    let worker = |name| master.worker(name).args(["--slots", "1"]).env("SWING_MODELS", folder.path());
    let _workers = [worker("with-apertium").start(), worker("without").env("PATH", "").start()];
    let results = master.finish().success().json_lines();

    let (mut errors, mut total) = (0, 0);
    for line in fs::read_to_string(speech().join("transcripts.tsv")).unwrap().lines() {
        let (file, said) = line.split_once('\t').unwrap();
        errors += word_errors(&words(said), &words_in(results.iter().filter(|result| result["file"] == file)));
        total += words(said).len();
    }
    println!("{errors} word errors in {total} words");
    assert!(total > 500 && errors * 20 <= total, "{errors} errors in {total} words");
    assert!(results.is_sorted_by_key(|result| result["seq"].as_u64()));
    assert!(results.iter().all(|result| result["spanish"].as_str().is_some_and(|spanish| !spanish.is_empty())));
    assert!(results.last().unwrap()["spanish"].as_str().unwrap().contains("país"));
    let report = json_file(report);
    assert_eq!(report["delivered"], report["emitted"]);
}

#[test]
#[ignore = "needs shared data, the speech model and ffmpeg"]
fn every_format_is_read_without_ffmpeg_and_a_bad_file_fails_alone() {
    let folder = tempfile::tempdir().unwrap();
    let formats = [
        ("8k.wav", "-ar 8000"),
        ("surround.WAV", "-ar 96000 -ac 6 -c:a pcm_s24le"),
        ("take 2.flac", "-ar 22050 -ac 2"),
        ("take 10.mp3", "-ar 44100 -ac 2"),
        ("voice.m4a", "-ar 48000"),
        ("voice.ogg", "-ar 32000 -ac 2 -c:a libvorbis"),
    ];
    for (file, options) in formats {
        convert(options, &folder.path().join(file));
    }
    fs::write(folder.path().join("broken.mp3"), "not sound").unwrap();
    fs::write(folder.path().join("notes.txt"), "not sound").unwrap();

    let results = transcribe(folder.path()).env("PATH", "").run().exits(1).json_lines();
    for (file, _) in formats {
        assert_is_the_clip(&words_in(results.iter().filter(|result| result["file"] == file)), file);
    }
    let errors: Vec<_> = results.iter().filter_map(|result| result["error"].as_str()).collect();
    assert!(matches!(errors[..], [error] if error.contains("broken.mp3")), "{errors:?}");
    assert!(results.iter().all(|result| result.get("spanish").is_none()));
}

#[test]
#[ignore = "needs shared data, the speech model, ffmpeg and Apertium"]
fn a_video_gets_subtitles_that_ffmpeg_reads_back() {
    let folder = tempfile::tempdir().unwrap();
    let video = folder.path().join("-12:30.mkv");
    convert("-f lavfi -i color=s=32x32:r=2:d=8 -af adelay=3000 -c:a flac", &video);
    for name in ["talk.srt", "talk.VTT"] {
        let subtitles = folder.path().join(name);
        translate("-12:30.mkv").dir(folder.path()).args(["--slots", "1", "--output", name]).run().success();
        let read = Command::new("ffmpeg").args(["-v", "error", "-i"]).arg(subtitles).args(["-f", "srt", "-"]).output();
        let read = String::from_utf8(read.unwrap().stdout).unwrap();
        assert!(read.starts_with("1\n00:00:03,") && read.contains("interesante"), "{read}");
    }
}

#[test]
fn subtitles_for_a_folder_are_refused_before_anything_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let subtitles = folder.path().join("all.srt");
    let run = swing(["run", "translate", "--input"]).arg(folder.path()).arg("--output").arg(&subtitles).run();
    run.exits(2).says("one recording");
    assert!(!subtitles.exists());
}

/// The most memory that a run takes, in kilobytes, and its results.
#[cfg(target_os = "linux")]
pub fn peak_memory(launch: Launch) -> (u64, Vec<Value>) {
    let mut master = launch.start();
    let mut peak = 0;
    crate::support::wait_until("the run ends", || {
        let status = fs::read_to_string(format!("/proc/{}/status", master.pid())).unwrap_or_default();
        let high_water = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
        peak = high_water.map_or(peak, |kilobytes| kilobytes.parse().unwrap());
        !master.is_running()
    });
    (peak, master.finish().success().json_lines())
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs shared data, the speech model and ffmpeg"]
fn an_hour_takes_no_more_memory_than_a_clip_and_its_silence_gives_no_words() {
    let folder = tempfile::tempdir().unwrap();
    let hour = folder.path().join("hour.wav");
    convert("-f lavfi -i anoisesrc=r=16000:a=0.002:d=3600:s=1 -filter_complex adelay=3590s,[1]amix=normalize=0", &hour);
    let (for_a_clip, _) = peak_memory(transcribe(speech().join(CLIP)));
    let (for_an_hour, results) = peak_memory(transcribe(&hour));
    assert_is_the_clip(&words_in(&results), "the hour");
    assert_eq!(results[0]["start"].as_f64().unwrap() as u64, 3590);
    // The hour's samples alone would take 230 MB.
    assert!(for_an_hour < for_a_clip + 100_000, "{for_an_hour} kB against {for_a_clip} kB");
}
