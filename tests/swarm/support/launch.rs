//! How a process is to be started.

use std::{
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use super::{Finished, Process, hanging_up};

/// The `swing` binary with these arguments.
pub fn swing(args: impl IntoIterator<Item: AsRef<OsStr>>) -> Launch {
    program(env!("CARGO_BIN_EXE_swing")).args(args)
}

/// Another binary that is built on the console.
pub fn program(path: impl AsRef<OsStr>) -> Launch {
    Launch { program: path.as_ref().into(), ..Launch::default() }
}

/// A process to be started. It gets an empty `SWING_HOME` of its own, and no `SWING_CODE` or
/// `RUST_LOG`. `run`, `map` and `join` get `--listen 127.0.0.1:0`, unless they have a `--listen` or
/// start [`under`](Self::under) a prefix.
#[derive(Default)]
pub struct Launch {
    prefix: Vec<OsString>,
    program: OsString,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    home: Option<PathBuf>,
    dir: Option<PathBuf>,
    input: Option<Vec<u8>>,
    stdout: Option<Stdio>,
}

impl Launch {
    /// Adds an argument.
    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().into()));
        self
    }

    /// Sends its downloads to a proxy that hangs up, which stands in for having no Internet.
    pub fn offline(self) -> Self {
        self.env("ALL_PROXY", format!("http://{}", hanging_up())).env("NO_PROXY", "").env("no_proxy", "")
    }

    /// Uses a `SWING_HOME` that outlasts the process.
    pub fn home(self, home: impl AsRef<Path>) -> Self {
        Self { home: Some(home.as_ref().into()), ..self }
    }

    /// Sets the working folder.
    pub fn dir(self, dir: impl AsRef<Path>) -> Self {
        Self { dir: Some(dir.as_ref().into()), ..self }
    }

    /// Starts it by way of a command that enters a network namespace and then execs it, such as
    /// `ip netns exec NAME`.
    pub fn under(self, prefix: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        Self { prefix: prefix.into_iter().map(|word| word.as_ref().into()).collect(), ..self }
    }

    /// The whole of stdin. Without it, stdin stays open for [`Process::feed`].
    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: Some(input.into()), ..self }
    }

    /// Sends stdout there instead of gathering it.
    pub fn stdout(self, stdout: impl Into<Stdio>) -> Self {
        Self { stdout: Some(stdout.into()), ..self }
    }

    /// Starts it.
    pub fn start(self) -> Process {
        let scratch = tempfile::tempdir().unwrap();
        let mut words = self.prefix.iter().chain([&self.program]).chain(&self.args);
        let mut command = Command::new(words.next().unwrap());
        command.args(words);
        let listens = self.args.first().is_some_and(|name| ["run", "map", "join"].iter().any(|known| name == known));
        if listens && self.prefix.is_empty() && !self.args.iter().any(|arg| arg == "--listen") {
            command.args(["--listen", "127.0.0.1:0"]);
        }
        command.env("SWING_HOME", self.home.as_deref().unwrap_or(scratch.path()));
        command.env_remove("SWING_CODE").env_remove("RUST_LOG").envs(self.env);
        if let Some(dir) = self.dir {
            command.current_dir(dir);
        }
        command.stdin(Stdio::piped()).stdout(self.stdout.unwrap_or_else(Stdio::piped)).stderr(Stdio::piped());
        Process::start(command, self.program, scratch, self.input)
    }

    /// Runs it to its end.
    #[track_caller]
    pub fn run(self) -> Finished {
        self.start().finish()
    }
}
