//! A child process that dies with its owner and can say why it failed.

use std::io::{self, BufRead, BufReader, Read};
use std::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow, bail};

use super::{hide_passwords, install_hint};

/// An error line is cut here, so that a program that never ends its line cannot fill memory.
const LONGEST_LINE: u64 = 4096;

/// Sees each line that a program logs, and gives back those that are errors.
pub type Sift = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

/// A running program. Dropping it kills the program.
#[derive(Debug)]
pub struct Process {
    program: String,
    child: Child,
    last_error: Option<JoinHandle<String>>,
}

impl Process {
    /// Starts `command`. If its program is missing, the error says how to install it.
    pub fn spawn(command: &mut Command) -> Result<Self> {
        Self::spawn_sifting(command, Arc::new(|line| Some(line.to_owned())))
    }

    /// The same for a program that logs more than its errors.
    pub fn spawn_sifting(command: &mut Command, sift: Sift) -> Result<Self> {
        let program = command.get_program().to_string_lossy().into_owned();
        // Ctrl-C is for Swing, which then lets the program finish the file that it is writing.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(command, 0);
        let mut child = command.env_remove("SWING_CODE").stderr(Stdio::piped()).spawn().map_err(|error| {
            if error.kind() == io::ErrorKind::NotFound {
                let hint = install_hint(package_of(&program));
                anyhow!("this needs the program {program}: install it with {hint}")
            } else {
                anyhow!("cannot start {program}: {error}")
            }
        })?;
        let stderr = child.stderr.take();
        Ok(Self { program, child, last_error: stderr.map(|stderr| thread::spawn(move || last_line(stderr, &sift))) })
    }

    /// The program's input, if the command piped it. It can be taken once.
    pub fn stdin(&mut self) -> Result<ChildStdin> {
        self.child.stdin.take().context("stdin is not a pipe")
    }

    /// The program's output, if the command piped it. It can be taken once.
    pub fn stdout(&mut self) -> Result<ChildStdout> {
        self.child.stdout.take().context("stdout is not a pipe")
    }

    /// Waits for the program to end. If it failed, the error holds its last error line.
    pub fn finish(&mut self) -> Result<()> {
        let status = self.child.wait()?;
        if status.success() {
            return Ok(());
        }
        let cause = self.stop().unwrap_or_else(|| status.to_string());
        bail!("{} failed: {cause}", self.program)
    }

    /// Kills the program, and gives its last error line with passwords hidden.
    pub fn stop(&mut self) -> Option<String> {
        self.kill();
        let line = self.last_error.take()?.join().ok()?;
        (!line.is_empty()).then(|| hide_passwords(&line))
    }

    fn kill(&mut self) {
        // Both fail only when the program has already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

fn package_of(program: &str) -> &str {
    match program {
        "ffprobe" => "ffmpeg",
        "rpicam-vid" => "rpicam-apps",
        "parec" => "pulseaudio",
        other => other,
    }
}

fn last_line(stderr: ChildStderr, sift: &Sift) -> String {
    let mut stderr = BufReader::new(stderr);
    let (mut line, mut last) = (Vec::new(), String::new());
    while let Ok(1..) = (&mut stderr).take(LONGEST_LINE).read_until(b'\n', &mut line) {
        let text = String::from_utf8_lossy(&line);
        let text = sift(text.trim()).unwrap_or_default();
        if !text.is_empty() && !text.starts_with("Last message repeated") {
            last = text.replace(char::is_control, " ");
        }
        line.clear();
    }
    last
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_program_comes_with_a_way_to_install_it() {
        let error = Process::spawn(&mut Command::new("no-such-program")).unwrap_err();
        assert!(error.to_string().contains("install no-such-program"));
    }

    #[cfg(unix)]
    #[test]
    fn a_failure_gives_the_last_line_without_its_password() {
        let script = "echo first >&2; echo 'rtsp://me:pw@cam: refused' >&2; exit 1";
        let mut process = Process::spawn(Command::new("sh").args(["-c", script])).unwrap();
        let error = process.finish().unwrap_err().to_string();
        assert_eq!(error, "sh failed: rtsp://me:***@cam: refused");
    }
}
