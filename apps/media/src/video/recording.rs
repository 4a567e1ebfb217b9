//! The frames of a video file.

use std::io::{BufReader, ErrorKind};
use std::path::Path;
use std::process::ChildStdout;

use anyhow::{Context, Result};
use swing_actors::{Next, Source, SourceInfo};

use super::decoder::{self, Log};
use super::{Frame, USUAL_RATE, matroska};
use crate::ffmpeg::{self, Process};

pub struct Recording {
    name: String,
    process: Process,
    output: BufReader<ChildStdout>,
    reader: matroska::Reader,
    log: Log,
    /// It is read when the file is opened, so that a file that is no video is refused at once.
    first: Option<Frame>,
}

impl Recording {
    pub fn open(name: String, path: &Path, max_width: u32) -> Result<Self> {
        let mut command = decoder::begin();
        command.arg("-i").arg(ffmpeg::file_argument(path));
        decoder::end(&mut command, max_width);
        let (log, sift) = Log::new();
        let mut process = Process::spawn_sifting(&mut command, sift)?;
        let output = BufReader::new(process.stdout()?);
        let mut recording = Self { name, process, output, reader: matroska::Reader::default(), log, first: None };
        recording.first = Some(recording.read()?.context("it has no frames")?);
        Ok(recording)
    }

    fn read(&mut self) -> Result<Option<Frame>> {
        match self.reader.next(&mut self.output) {
            Ok((jpeg, time)) => {
                let (width, height) = self.log.first_size()?;
                Ok(Some(Frame { jpeg, width, height, time, rate: self.reader.rate.unwrap_or(USUAL_RATE), file: None }))
            }
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                self.process.finish()?;
                if let Some(complaint) = self.process.stop() {
                    tracing::warn!("{} is damaged, and frames may be missing: {complaint}", self.name);
                }
                Ok(None)
            }
            Err(error) => Err(error).context("cannot read ffmpeg's output"),
        }
    }
}

impl Source for Recording {
    type Out = Frame;

    fn next(&mut self) -> Result<Next<Frame>> {
        match self.first.take() {
            Some(first) => Ok(Next::Tuple(first)),
            None => Ok(self.read()?.map_or(Next::End, Next::Tuple)),
        }
    }

    fn info(&self) -> SourceInfo {
        let expected = self.log.seconds.zip(self.reader.rate).map(|(seconds, rate)| (seconds * rate).round() as u64);
        SourceInfo { name: Some(self.name.clone()), live: false, expected }
    }
}
