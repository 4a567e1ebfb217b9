//! Noticing that a program has ended, and how.

use std::{
    io,
    process::ExitStatus,
    time::{Duration, Instant},
};

use bytes::{Bytes, BytesMut};

use super::{Flow, child::Child};

/// A program closes stdout just before it exits.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(25);

/// How a process ended.
pub(crate) struct Exit {
    /// `None` if it had to be killed.
    pub status: Option<ExitStatus>,
    pub last_error: Option<String>,
    pub read_nothing: bool,
}

impl Exit {
    pub fn describe(&self) -> String {
        let status = self.status.map_or("it closed its stdout".into(), |status| status.to_string());
        match &self.last_error {
            Some(line) => format!("{line} ({status})"),
            None => status,
        }
    }
}

impl Child {
    /// Like `exchange`, where something that the program started may keep stdout open after it has exited.
    pub fn exchange_or_reap(
        &mut self,
        unsent: &mut Bytes,
        received: &mut BytesMut,
        limit: Duration,
    ) -> io::Result<Flow> {
        let flow = self.exchange(unsent, received, limit)?;
        if flow != Flow::Quiet || limit.is_zero() || self.status().is_none() {
            return Ok(flow);
        }
        self.kill();
        Ok(match self.exchange(&mut Bytes::new(), received, Duration::ZERO)? {
            Flow::Moved => Flow::Moved,
            Flow::Quiet | Flow::Closed => Flow::Closed,
        })
    }

    /// Reaps a program that has ended, and kills whatever it left.
    pub fn end(&mut self) -> Exit {
        let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
        while self.status().is_none() && began.elapsed() < EXIT_PATIENCE {
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        let status = self.status();
        self.kill();
        Exit { status, last_error: self.stderr.last_line(), read_nothing: false }
    }
}
