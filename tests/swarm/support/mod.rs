//! Starts `swing` processes on loopback, watches them, and ends them.
//!
//! ```ignore
//! let mut master = swing(["map", "up", "--slots", "0", "--min-workers", "1"]).input("a\n").start();
//! let _worker = master.worker("pi").args(["--unit", "up=tr a-z A-Z"]).start();
//! assert_eq!(master.finish().success().text(), "A\n");
//! ```

mod launch;
mod ports;
mod process;
mod stand_ins;
mod webhook;

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

pub use launch::{Launch, program, swing};
pub use ports::{ClosedPort, free_address, hanging_up};
pub use process::{Finished, JoinCommand, Process};
pub use stand_ins::StandIns;
pub use webhook::Webhook;

/// How long any one wait may last. It is long because tests share a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

const POLL: Duration = Duration::from_millis(10);

/// Polls until `check` gives a value, or for at most [`PATIENCE`].
pub fn poll<T>(mut check: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match check() {
            None if Instant::now() < deadline => std::thread::sleep(POLL),
            found => return found,
        }
    }
}

/// Waits until `holds`, and panics with `what` if it never does.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    assert!(poll(|| holds().then_some(())).is_some(), "gave up waiting until {what}");
}

/// The code of a new swarm.
pub fn new_code() -> String {
    swing(["code"]).run().success().text().trim().into()
}

/// A path in the folder of real data.
pub fn test_data(path: &str) -> PathBuf {
    Path::new(&std::env::var_os("SWING_TEST_DATA").expect("set SWING_TEST_DATA to the data's folder")).join(path)
}

/// The lines `0` to `count - 1`.
pub fn numbers(count: usize) -> String {
    (0..count).map(|number| format!("{number}\n")).collect()
}

/// Parses JSON Lines.
#[track_caller]
pub fn json_lines(text: &str) -> Vec<serde_json::Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"))).collect()
}

/// Parses a JSON file, such as a report.
#[track_caller]
pub fn json_file(path: impl AsRef<Path>) -> serde_json::Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// A report's `emitted`, `delivered`, `dropped` and `failed`.
#[track_caller]
pub fn counts(report: &serde_json::Value) -> [usize; 4] {
    ["emitted", "delivered", "dropped", "failed"].map(|key| report[key].as_u64().unwrap() as usize)
}

/// Whether a process exists and is no zombie.
pub fn is_running(pid: u32) -> bool {
    let Some(id) = rustix::process::Pid::from_raw(pid as i32) else { return false };
    let zombie = std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z "));
    !zombie && rustix::process::test_kill_process(id).is_ok()
}

/// A folder for one test, which goes when the test ends.
pub struct Folder(tempfile::TempDir);

impl Folder {
    /// A folder that holds these files, each given by name and text.
    pub fn with<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        files.into_iter().for_each(|(name, text)| std::fs::write(folder.join(name), text).unwrap());
        folder
    }

    /// The text of one of its files, which is empty if there is no such file yet.
    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.join(name)).unwrap_or_default()
    }
}

impl std::ops::Deref for Folder {
    type Target = Path;

    fn deref(&self) -> &Path {
        self.0.path()
    }
}

impl AsRef<Path> for Folder {
    fn as_ref(&self) -> &Path {
        self
    }
}

/// `swing map` on one device with two slots, whose unit is `command`.
pub fn map_through(command: &str) -> Launch {
    swing(["map", "u", "--slots", "2", "--unit", &format!("u={command}")])
}

/// A folder whose `graph.toml` sends JSON values through the unit `u`, which has these keys.
pub fn graph_through(unit: &str) -> Folder {
    let graph = format!("[source.numbers]\nuse = 'json'\n[unit.u]\nfrom = 'numbers'\n{unit}\n[sink.out]\nfrom = 'u'");
    Folder::with([("graph.toml", &*graph)])
}
