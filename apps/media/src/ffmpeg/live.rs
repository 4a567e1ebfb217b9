//! A camera, microphone or stream that is reopened when it stalls or dies.

use std::io::{self, BufReader};
use std::process::{ChildStdout, Command};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::{Process, Sift, hide_passwords};

/// A stream that gives nothing for this long has stalled. Wi-Fi's own hiccups are shorter.
pub const STALL_LIMIT: Duration = Duration::from_secs(5);
/// Opening takes longer: ffmpeg studies up to 5 s of a stream before it gives anything.
const OPENING_LIMIT: Duration = Duration::from_secs(20);
/// The wait before each attempt to reopen, so that a device that is down is not hammered.
const REOPEN_PAUSE: Duration = Duration::from_millis(500);
/// [`Live::poll`] returns at least this often, so that its caller can stop.
const POLL: Duration = Duration::from_millis(200);

/// Reads one whole piece, such as a frame, or fails.
type ReadPiece<T> = fn(&mut BufReader<ChildStdout>) -> io::Result<T>;

/// The pieces that a capture program prints, across its restarts. A torn piece is never given out.
pub struct Live<T> {
    name: String,
    command: Command,
    read_piece: ReadPiece<T>,
    sift: Option<Sift>,
    running: Option<(Process, Receiver<T>)>,
    /// When the running program counts as stalled.
    deadline: Instant,
    state: State,
}

#[derive(PartialEq)]
enum State {
    NeverOpened,
    Flowing,
    Interrupted,
}

impl<T: Send + 'static> Live<T> {
    /// Reads what `command` prints, one `read_piece` at a time. `name` is for messages.
    pub fn new(name: &str, command: Command, read_piece: ReadPiece<T>) -> Self {
        Self {
            name: hide_passwords(name),
            command,
            read_piece,
            sift: None,
            running: None,
            deadline: Instant::now(),
            state: State::NeverOpened,
        }
    }

    /// For a program that logs more than its errors.
    pub fn sifting(self, sift: Sift) -> Self {
        Self { sift: Some(sift), ..self }
    }

    /// Whether the program is running, as far as the last poll could tell.
    pub fn is_open(&self) -> bool {
        self.running.is_some()
    }

    /// The next piece, or `None` if there is none just now: ask again.
    ///
    /// It fails only if the input never opened, which is more likely a mistake than an outage.
    pub fn poll(&mut self) -> Result<Option<T>> {
        let Some((process, pieces)) = &mut self.running else {
            self.open()?;
            return Ok(None);
        };
        let cause = match pieces.recv_timeout(POLL) {
            Ok(piece) => {
                if self.state == State::Interrupted {
                    tracing::info!("{} is back", self.name);
                }
                self.state = State::Flowing;
                self.deadline = Instant::now() + STALL_LIMIT;
                return Ok(Some(piece));
            }
            Err(RecvTimeoutError::Timeout) if Instant::now() < self.deadline => return Ok(None),
            Err(RecvTimeoutError::Timeout) => "it sends nothing".to_owned(),
            Err(RecvTimeoutError::Disconnected) => {
                // The program's output can close just before it says why.
                thread::sleep(REOPEN_PAUSE);
                process.stop().unwrap_or_else(|| "it ended".to_owned())
            }
        };
        self.running = None;
        match self.state {
            State::NeverOpened => bail!("cannot open {}: {cause}", self.name),
            State::Flowing => tracing::warn!("reopening {}: {cause}", self.name),
            State::Interrupted => tracing::debug!("{} is still down: {cause}", self.name),
        }
        self.state = State::Interrupted;
        Ok(None)
    }

    fn open(&mut self) -> Result<()> {
        let mut process = match &self.sift {
            Some(sift) => Process::spawn_sifting(&mut self.command, sift.clone())?,
            None => Process::spawn(&mut self.command)?,
        };
        let mut output = BufReader::new(process.stdout()?);
        let (sender, pieces) = sync_channel(1);
        let read_piece = self.read_piece;
        thread::spawn(move || while read_piece(&mut output).is_ok_and(|p| sender.send(p).is_ok()) {});
        self.running = Some((process, pieces));
        self.deadline = Instant::now() + OPENING_LIMIT;
        Ok(())
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::io::Read;
    use std::process::Stdio;

    use super::*;

    fn pairs(script: &str) -> Live<[u8; 2]> {
        let mut command = Command::new("sh");
        command.args(["-c", script]).stdout(Stdio::piped());
        Live::new("http://me:pw@cam", command, |output| {
            let mut pair = [0; 2];
            output.read_exact(&mut pair).map(|()| pair)
        })
    }

    #[test]
    fn a_stream_that_dies_midway_is_reopened_without_the_torn_piece() {
        let mut live = pairs("printf abcde");
        let polls = std::iter::repeat_with(|| live.poll().unwrap());
        let pieces: Vec<_> = polls.flatten().take(3).collect();
        assert_eq!(pieces, [*b"ab", *b"cd", *b"ab"]);
    }

    #[test]
    fn a_stream_that_never_opens_is_an_error() {
        let mut live = pairs("echo refused >&2");
        let error = std::iter::repeat_with(|| live.poll()).find_map(Result::err);
        let error = error.unwrap().to_string();
        assert_eq!(error, "cannot open http://me:***@cam: refused");
    }
}
