//! Asking a program that may never answer.

use std::{
    io::Read,
    process::{Child, Command, Stdio},
    sync::mpsc::sync_channel,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};

/// More than any answer that Swing asks for.
const LONGEST_OUTPUT: u64 = 4 << 20;
/// A program ends within moments of closing its output.
const EXIT_POLL: Duration = Duration::from_millis(2);

/// Runs `command` and gives what it printed. If it has not ended within `limit`, it is killed with
/// all that it started: the `termux-*` scripts wait for ever when the Termux:API app is missing.
pub fn output_within(command: &mut Command, limit: Duration) -> Result<String> {
    let name = command.get_program().to_string_lossy().into_owned();
    let deadline = Instant::now() + limit;
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    let command = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().with_context(|| format!("cannot run {name}"))?;
    let stdout = child.stdout.take().context("stdout is not a pipe")?;
    let (sender, receiver) = sync_channel(1);
    thread::spawn(move || {
        let mut output = Vec::new();
        let _ = sender.send(stdout.take(LONGEST_OUTPUT).read_to_end(&mut output).map(|_| output));
    });
    if let Ok(output) = receiver.recv_timeout(limit) {
        while Instant::now() < deadline {
            if let Some(status) = child.try_wait()? {
                ensure!(status.success(), "{name} failed ({status})");
                return Ok(String::from_utf8_lossy(&output?).into_owned());
            }
            thread::sleep(EXIT_POLL);
        }
    }
    kill_group(&mut child);
    bail!("{name} gave no answer in {limit:?}")
}

/// Kills a program that leads a process group of its own, and all that it started.
pub fn kill_group(child: &mut Child) {
    // Each step fails only when the program has already gone.
    #[cfg(unix)]
    let _ = rustix::process::kill_process_group(rustix::process::Pid::from_child(child), rustix::process::Signal::KILL);
    let _ = child.kill();
    let _ = child.wait();
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn shell(script: &str, limit: Duration) -> Result<String> {
        output_within(Command::new("sh").args(["-c", script]), limit)
    }

    #[test]
    fn an_answer_is_returned_and_a_failure_named() {
        let limit = Duration::from_secs(60);
        assert_eq!(shell("echo 42", limit).unwrap(), "42\n");
        assert!(shell("exit 3", limit).unwrap_err().to_string().contains("sh failed"));
    }

    #[test]
    fn a_program_that_hangs_is_given_up() {
        for script in ["sleep 600; true", "exec >&-; sleep 600; true"] {
            assert!(shell(script, Duration::from_millis(100)).unwrap_err().to_string().contains("no answer"));
        }
    }
}
