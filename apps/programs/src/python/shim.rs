//! The interpreter behind a version manager's shim, such as pyenv's.
//!
//! A shim takes several times as long to start as Python does, and an app starts a process for each node and slot.

use std::{
    collections::BTreeMap,
    env,
    path::PathBuf,
    process::{Command, Stdio},
};

use parking_lot::Mutex;

use crate::{cache, program::Program};

/// By the folder that the shim was run in, since it may choose by a file there.
static RESOLVED: Mutex<BTreeMap<PathBuf, PathBuf>> = Mutex::new(BTreeMap::new());

/// What `python` leads to for `program`, if it is a shim.
pub(super) fn resolve(python: &str, program: &Program) -> Option<PathBuf> {
    let shims = env::split_paths(&env::var_os("PATH")?).find(|folder| folder.join(python).is_file())?;
    if !shims.ends_with("shims") {
        return None;
    }
    // Such files are hidden and never travel, so one answer serves every folder that came from a master.
    let received = cache::shelf("code").ok().filter(|shelf| program.folder().starts_with(shelf));
    let (folder, mut resolved) = (received.unwrap_or_else(|| program.folder().into()), RESOLVED.lock());
    if !resolved.get(&folder).is_some_and(|known| known.is_file()) {
        let mut ask = Command::new(python);
        ask.args(["-I", "-c", "import sys; print(sys.executable, end='')"]).env_remove("SWING_CODE");
        let answer = ask.current_dir(&folder).stderr(Stdio::null()).output().ok()?;
        let found = Some(PathBuf::from(String::from_utf8(answer.stdout).ok()?)).filter(|found| found.is_file())?;
        resolved.insert(folder.clone(), found);
    }
    resolved.get(&folder).cloned()
}
