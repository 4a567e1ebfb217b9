//! Has ffmpeg turn any video into upright, scaled JPEGs, and learns from its log what it scaled.
//!
//! ffmpeg's own scaler and encoder work straight from the decoded planes, with SIMD on every
//! processor, and a frame then crosses the pipe as a few dozen kilobytes.

use std::process::Command;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::ffmpeg::Sift;
use crate::picture::{MAX_PIXELS, MAX_TALLNESS};

/// ffmpeg logs the size before it gives a frame, so only our own reading of the log is waited for.
const LOG_LIMIT: Duration = Duration::from_secs(20);

/// Lines with which ffmpeg follows the one that gives the cause.
const AFTERWORDS: [&str; 5] =
    ["Conversion failed", "To ignore this", "Failed to set value", "Error parsing options", "Error opening output"];

/// An ffmpeg command that awaits its input's arguments.
pub fn begin() -> Command {
    let mut command = crate::ffmpeg::command();
    command.args(["-nostats", "-loglevel", "level+verbose", "-max_pixels", &MAX_PIXELS.to_string()]);
    command
}

/// Adds the output to a command that has its input.
pub fn end(command: &mut Command, max_width: u32) {
    let max_height = max_width * MAX_TALLNESS;
    let width = format!("max(1,round(min(min({max_width},iw*sar),{max_height}*dar)))");
    let filter = format!("scale=w='{width}':h='max(1,round(ow/dar))':flags=area,format=yuvj420p");
    command.args(["-map", "0:V:0", "-filter_threads", "1", "-vf", &filter]);
    command.args(["-c:v", "mjpeg", "-q:v", "3", "-huffman", "default", "-threads", "1"]);
    // With a fine time base no frame of a variable rate is dropped, and with tiny clusters none waits.
    command.args(["-enc_time_base", "1:1000", "-cluster_size_limit", "1", "-write_crc32", "0"]);
    command.args(["-map_metadata", "-1", "-f", "matroska", "pipe:1"]);
}

/// What ffmpeg has logged about its input.
pub struct Log {
    facts: Receiver<Fact>,
    size: Option<(u32, u32)>,
    /// How long the input lasts, if ffmpeg knew by the time of the first frame.
    pub seconds: Option<f64>,
}

#[derive(Debug, PartialEq)]
enum Fact {
    Size(u32, u32),
    Seconds(f64),
}

impl Log {
    /// An empty log, and the filter of ffmpeg's lines that fills it.
    pub fn new() -> (Self, Sift) {
        let (sender, facts) = sync_channel(8);
        let sift = move |line: &str| {
            if let Some(fact) = fact(line) {
                // A full queue holds enough of them.
                let _ = sender.try_send(fact);
            }
            let error = ["[error] ", "[fatal] "].iter().find_map(|level| line.split_once(level))?.1;
            if error.contains("matches no streams") {
                return Some("it holds no video".to_owned());
            }
            (!AFTERWORDS.iter().any(|start| error.starts_with(start))).then(|| error.to_owned())
        };
        (Self { facts, size: None, seconds: None }, Arc::new(sift))
    }

    /// The upright input's first size. Ask only once a frame has come.
    pub fn first_size(&mut self) -> Result<(u32, u32)> {
        loop {
            if let Some(size) = self.size {
                return Ok(size);
            }
            let fact = self.facts.recv_timeout(LOG_LIMIT);
            self.note(fact.context("this ffmpeg does not log the video's size: install version 4 or later")?);
        }
    }

    /// The same for a stream, which may come back at another size.
    pub fn latest_size(&mut self) -> Result<(u32, u32)> {
        while let Ok(fact) = self.facts.try_recv() {
            self.note(fact);
        }
        self.first_size()
    }

    fn note(&mut self, fact: Fact) {
        match fact {
            Fact::Size(width, height) => self.size = Some((width, height)),
            Fact::Seconds(seconds) => self.seconds = Some(seconds),
        }
    }
}

fn fact(line: &str) -> Option<Fact> {
    if line.starts_with("[Parsed_scale") {
        let (width, rest) = line.split_once("] w:")?.1.split_once(" h:")?;
        let (height, _) = rest.split_once(" fmt:")?;
        return Some(Fact::Size(width.parse().ok()?, height.parse().ok()?));
    }
    let (clock, _) = line.strip_prefix("[info]")?.trim_start().strip_prefix("Duration: ")?.split_once(',')?;
    clock.split(':').try_fold(0.0, |sum, part| Some(sum * 60.0 + part.parse::<f64>().ok()?)).map(Fact::Seconds)
}
