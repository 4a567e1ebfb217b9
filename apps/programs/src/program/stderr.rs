//! A program's stderr, which its own device's user gets to see.

use std::{
    io::{BufRead, BufReader, Read},
    sync::mpsc::{Receiver, sync_channel},
    thread,
    time::Duration,
};

use super::Say;

/// A line is cut here, so that a program that never ends one cannot fill memory.
const LONGEST_LINE: u64 = 4096;
/// A descendant that has left the process group may hold the pipe open for good.
const END_PATIENCE: Duration = Duration::from_secs(2);

/// Passes stderr on, line by line.
pub(super) struct Relay(Receiver<String>);

impl Relay {
    pub fn start(unit: &str, stderr: impl Read + Send + 'static, say: Say) -> std::io::Result<Self> {
        let (ended, last_line) = sync_channel(1);
        let unit = unit.to_owned();
        thread::Builder::new().name("stderr".into()).spawn(move || {
            let mut stderr = BufReader::new(stderr);
            let (mut line, mut last) = (Vec::new(), String::new());
            while let Ok(1..) = stderr.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line) {
                let text = String::from_utf8_lossy(line.trim_ascii_end());
                if !text.is_empty() {
                    say(&format!("[{unit}] {text}"));
                    last = text.into_owned();
                }
                line.clear();
            }
            ended.send(last)
        })?;
        Ok(Self(last_line))
    }

    /// The last line of a program that has ended.
    pub fn last_line(&self) -> Option<String> {
        self.0.recv_timeout(END_PATIENCE).ok().filter(|line| !line.is_empty())
    }
}

/// A program's last words are passed on before Swing can exit.
impl Drop for Relay {
    fn drop(&mut self) {
        self.last_line();
    }
}
