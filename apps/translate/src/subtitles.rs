//! Writes captions as SubRip or WebVTT subtitles.

use std::{
    io::{self, Write},
    path::Path,
};

use swing_actors::printable;
use swing_media::folder::has_extension;

use crate::Caption;

/// Broadcasters' rule: two lines at a time, of this many characters.
const LINE_LENGTH: usize = 42;
const LINES_A_CUE: usize = 2;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    SubRip,
    WebVtt,
}

impl Format {
    pub fn of(path: &Path) -> Option<Self> {
        let formats = [("srt", Self::SubRip), ("vtt", Self::WebVtt)];
        formats.into_iter().find(|(extension, _)| has_extension(path, &[extension])).map(|(_, format)| format)
    }

    fn time(self, seconds: f64) -> String {
        let ms = (seconds * 1000.0).round() as u64;
        let mark = if self == Self::SubRip { ',' } else { '.' };
        format!("{:02}:{:02}:{:02}{mark}{:03}", ms / 3_600_000, ms / 60_000 % 60, ms / 1000 % 60, ms % 1000)
    }

    /// Keeps words from being read as markup. SubRip has no escapes, so it gets look-alikes.
    fn escape(self, line: &str) -> String {
        match self {
            Self::SubRip => line.replace('<', "‹").replace('>', "›").replace('{', "(").replace('}', ")"),
            Self::WebVtt => line.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        }
    }
}

pub(crate) struct Subtitles<W> {
    format: Format,
    writer: W,
    cues: usize,
}

impl<W: Write> Subtitles<W> {
    /// Starts a file, or goes on after the text that it has.
    pub fn new(format: Format, mut writer: W, written: &str) -> io::Result<Self> {
        if format == Format::WebVtt && written.is_empty() {
            writeln!(writer, "WEBVTT\n")?;
        }
        Ok(Self { format, writer, cues: written.matches("-->").count() })
    }

    /// A long caption becomes several cues, which share its time by their length.
    pub fn write(&mut self, caption: &Caption) -> io::Result<()> {
        let lines = wrap(&printable(caption.spanish.as_ref().unwrap_or(&caption.english)));
        let length = |lines: &[String]| lines.iter().map(|line| line.chars().count()).sum::<usize>() as f64;
        let seconds_a_character = (caption.end - caption.start) / length(&lines);
        let mut start = caption.start;
        for cue in lines.chunks(LINES_A_CUE) {
            let end = start + length(cue) * seconds_a_character;
            self.cues += 1;
            let (from, to, text) =
                (self.format.time(start), self.format.time(end), self.format.escape(&cue.join("\n")));
            writeln!(self.writer, "{}\n{from} --> {to}\n{text}\n", self.cues)?;
            start = end;
        }
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

/// Breaks `text` into lines of about equal length, so that no cue is one word that flashes by.
fn wrap(text: &str) -> Vec<String> {
    let fill = |width: usize| {
        let mut lines: Vec<String> = Vec::new();
        for word in text.split_whitespace() {
            match lines.last_mut() {
                Some(line) if line.chars().count() + word.chars().count() < width => line.extend([" ", word]),
                _ => lines.push(word.into()),
            }
        }
        lines
    };
    let widest = fill(LINE_LENGTH);
    let allowed = if widest.len() == 1 { 1 } else { widest.len().next_multiple_of(LINES_A_CUE) };
    (LINE_LENGTH / 2..LINE_LENGTH).map(fill).find(|lines| lines.len() <= allowed).unwrap_or(widest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(format: Format, before: &str, english: &str) -> String {
        let mut subtitles = Subtitles::new(format, Vec::new(), before).unwrap();
        let caption = Caption { file: None, start: 3599.5, end: 3603.5, english: english.into(), spanish: None };
        subtitles.write(&caption).unwrap();
        String::from_utf8(subtitles.writer).unwrap()
    }

    #[test]
    fn words_stay_words_in_both_formats() {
        let text = "<b> -->\n\n& co";
        assert_eq!(written(Format::SubRip, "", text), "1\n00:59:59,500 --> 01:00:03,500\n‹b› --› & co\n\n");
        let cue = "00:59:59.500 --> 01:00:03.500\n&lt;b&gt; --&gt; &amp; co\n\n";
        let first = written(Format::WebVtt, "", text);
        assert_eq!(first, format!("WEBVTT\n\n1\n{cue}"));
        assert_eq!(written(Format::WebVtt, &first, text), format!("2\n{cue}"));
    }

    #[test]
    fn a_long_caption_is_shared_evenly_between_cues() {
        let lines = "word word word word word\n".repeat(2);
        let expected =
            format!("1\n00:59:59,500 --> 01:00:01,500\n{lines}\n2\n01:00:01,500 --> 01:00:03,500\n{lines}\n");
        assert_eq!(written(Format::SubRip, "", &"word ".repeat(20)), expected);
    }
}
