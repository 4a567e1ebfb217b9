//! Noticing that a file is several, joined end to end, in a format whose reader stops after the first.

use std::{
    io::{self, Read, Seek, SeekFrom},
    sync::Arc,
};

use parking_lot::Mutex;
use symphonia::core::io::MediaSource;

/// A header is known by this many bytes, which is too many for sound to match by chance.
const HEADER_BYTES: usize = 12;

/// The format of the first header that was read, where it was, and whether another like it followed.
type First = (&'static str, u64, bool);

#[derive(Clone, Default)]
pub(super) struct Headers(Arc<Mutex<Option<First>>>);

impl Headers {
    /// The file's format, if it has that format's header twice.
    pub fn repeated(&self) -> Option<&'static str> {
        self.0.lock().and_then(|(format, _, is_repeated)| is_repeated.then_some(format))
    }

    fn note(&self, format: &'static str, position: u64) {
        let mut seen = self.0.lock();
        let (first, at, is_repeated) = seen.get_or_insert((format, position, false));
        *is_repeated |= *first == format && *at != position;
    }
}

/// A source whose bytes are searched for headers as they are read.
pub(super) struct Watched {
    source: Box<dyn MediaSource>,
    headers: Headers,
    /// The last bytes that were read, in which a header may begin.
    tail: Vec<u8>,
    position: u64,
}

impl Watched {
    pub fn new(source: Box<dyn MediaSource>, headers: Headers) -> Self {
        Self { source, headers, tail: Vec::new(), position: 0 }
    }
}

fn format_of(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [b'f', b'L', b'a', b'C', 0 | 0x80, 0, 0, 34, ..] => Some("FLAC"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'A', b'V', b'E'] => Some("WAV"),
        [b'F', b'O', b'R', b'M', _, _, _, _, b'A', b'I', b'F', _] => Some("AIFF"),
        [0, 0, 0, _, b'f', b't', b'y', b'p', ..] => Some("MP4"),
        [0x1a, 0x45, 0xdf, 0xa3, _, 0x42, 0x86, 0x81, ..] => Some("Matroska"),
        _ => None,
    }
}

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        let start = self.position - self.tail.len() as u64;
        self.tail.extend(&buffer[..count]);
        for (position, bytes) in (start..).zip(self.tail.windows(HEADER_BYTES)) {
            format_of(bytes).into_iter().for_each(|format| self.headers.note(format, position));
        }
        self.tail.drain(..self.tail.len().saturating_sub(HEADER_BYTES - 1));
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Watched {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = self.source.seek(to)?;
        self.tail.clear();
        Ok(self.position)
    }
}

impl MediaSource for Watched {
    fn is_seekable(&self) -> bool {
        self.source.is_seekable()
    }

    fn byte_len(&self) -> Option<u64> {
        self.source.byte_len()
    }
}
