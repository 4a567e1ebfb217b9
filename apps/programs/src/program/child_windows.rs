//! A program's process on Windows, where pipes cannot be polled and so each gets a thread.

use std::{
    io::{self, Read, Write},
    process::ExitStatus,
    sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, TrySendError, sync_channel},
    thread,
    time::Duration,
};

use bytes::{Bytes, BytesMut};
use swing_actors::process;

use super::{Flow, Program, Say, Wiring, stderr::Relay};

const READ_BYTES: usize = 64 << 10;

pub(crate) struct Child {
    process: process::Child,
    stdin: Option<SyncSender<Bytes>>,
    stdout: Receiver<Vec<u8>>,
    pub(super) stderr: Relay,
}

impl Child {
    pub fn spawn(program: &Program, _: Wiring, say: Say) -> io::Result<Self> {
        let (its_stdin, mut writer) = io::pipe()?;
        let (mut reader, its_stdout) = io::pipe()?;
        let (stderr, its_stderr) = io::pipe()?;
        let (stdin, batches) = sync_channel::<Bytes>(1);
        let (chunks, stdout) = sync_channel(4);
        thread::Builder::new().spawn(move || batches.iter().try_for_each(|batch| writer.write_all(&batch)))?;
        thread::Builder::new().spawn(move || {
            let mut chunk = vec![0; READ_BYTES];
            while let Ok(count @ 1..) = reader.read(&mut chunk)
                && chunks.send(chunk[..count].to_vec()).is_ok()
            {}
        })?;
        let stderr = Relay::start(&program.unit, stderr, say)?;
        let mut command = process::shell(&program.command);
        command.env("PYTHONUNBUFFERED", "1").env_remove("SWING_CODE").envs(program.env.clone());
        command.current_dir(program.folder());
        let process = process::Child::spawn(command.stdin(its_stdin).stdout(its_stdout).stderr(its_stderr))?;
        Ok(Self { process, stdin: Some(stdin), stdout, stderr })
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// Hands `unsent` to the writer, and waits up to `limit` for output.
    pub fn exchange(&mut self, unsent: &mut Bytes, received: &mut BytesMut, limit: Duration) -> io::Result<Flow> {
        if let (Some(stdin), false) = (&self.stdin, unsent.is_empty())
            && let Err(TrySendError::Full(batch) | TrySendError::Disconnected(batch)) =
                stdin.try_send(unsent.split_off(0))
        {
            *unsent = batch;
        }
        Ok(match self.stdout.recv_timeout(limit) {
            Ok(chunk) => {
                received.extend_from_slice(&chunk);
                Flow::Moved
            }
            Err(RecvTimeoutError::Timeout) => Flow::Quiet,
            Err(RecvTimeoutError::Disconnected) => Flow::Closed,
        })
    }

    pub fn unread(&self) -> usize {
        0
    }

    pub fn close_stdin(&mut self) {
        self.stdin = None;
    }

    pub fn status(&mut self) -> Option<ExitStatus> {
        self.process.try_wait().ok().flatten()
    }

    /// Kills the program and all that it started.
    pub fn kill(&mut self) {
        self.process.kill_all();
    }
}
