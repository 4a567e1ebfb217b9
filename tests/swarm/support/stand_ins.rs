//! Shell scripts that stand in for the commands of another platform.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use super::Launch;

/// A scratch folder whose `bin` comes first on the `PATH`. Each call of a stand-in is logged.
pub struct StandIns {
    folder: TempDir,
    termux: bool,
}

impl StandIns {
    /// No commands yet.
    pub fn none() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("bin")).unwrap();
        Self { folder, termux: false }
    }

    /// A phone with none of Termux's commands.
    pub fn bare_termux() -> Self {
        Self { termux: true, ..Self::none() }
    }

    /// A phone whose wake lock works, and that has no Termux:API.
    pub fn termux() -> Self {
        let phone = Self::bare_termux();
        phone.add("termux-wake-lock", "");
        phone.add("termux-wake-unlock", "");
        phone
    }

    /// Adds or replaces a command. It is a link to a script that is never written, because a file
    /// that another test's fork still holds open for writing cannot be run.
    pub fn add(&self, name: &str, script: &str) {
        let command = self.path("bin").join(name);
        fs::write(command.with_extension("sh"), script).unwrap();
        if !command.exists() {
            symlink(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/swarm/support/stand-in.sh"), command).unwrap();
        }
    }

    /// A path in the scratch folder, which is the processes' `$TMPDIR` and `$PREFIX`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The calls so far, a line each.
    pub fn calls(&self) -> String {
        fs::read_to_string(self.path("calls")).unwrap_or_default()
    }

    /// Has `launch` start on this platform.
    pub fn on(&self, launch: Launch) -> Launch {
        let path = format!("{}:{}", self.path("bin").display(), std::env::var("PATH").unwrap());
        let launch = launch.env("PATH", path).env("TMPDIR", self.folder.path()).env("PREFIX", self.folder.path());
        if self.termux { launch.env("TERMUX_VERSION", "0.118") } else { launch }
    }
}
