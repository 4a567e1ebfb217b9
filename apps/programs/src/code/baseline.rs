//! The files of a Python app's folder as a run found them, by which its processes tell an edit from the app's own writes.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fs,
    path::{Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::Result;

use super::{digest, hex};
use crate::cache::{self, Entry};

/// As many as may travel. Those nearest to the app come first.
const MAX_ENTRIES: usize = 10_000;

/// A file's length, and its modification time in nanoseconds.
type Stamp = (u64, u128);

/// Its file has a line of JSON with its time and its stamps. The app's processes add the name of each file that they write.
#[derive(Debug)]
pub(crate) struct Baseline {
    entry: Entry,
    folder: PathBuf,
    stamps: BTreeMap<String, Stamp>,
}

impl Baseline {
    /// The files in `edited` had changed before they came here.
    pub fn take(folder: &Path, edited: &[String]) -> Result<Self> {
        let (began, mut stamps) = (nanoseconds(SystemTime::now()), list(folder));
        stamps.extend(edited.iter().map(|name| (name.clone(), (0, 0))));
        let line = serde_json::to_string(&(began, &stamps))? + "\n";
        let name = hex(digest(format!("{} {began} {}", std::process::id(), folder.display()).as_bytes()));
        cache::clear_unused("runs");
        let entry = cache::entry("runs", &name, |entry| Ok(fs::write(entry.join("baseline"), line)?))?;
        Ok(Self { entry, folder: folder.into(), stamps })
    }

    pub fn path(&self) -> PathBuf {
        self.entry.path.join("baseline")
    }

    /// The files that have changed since, and that the app did not write.
    pub(super) fn edited(&self) -> Result<Vec<String>> {
        let text = fs::read_to_string(self.path())?;
        let written: BTreeSet<String> = text.lines().skip(1).flat_map(serde_json::from_str).collect();
        let changed = self.stamps.iter().filter(|(name, then)| stamp(&self.folder.join(name)) != Some(**then));
        Ok(changed.map(|(name, _)| name.clone()).filter(|name| !written.contains(name)).collect())
    }
}

fn list(folder: &Path) -> BTreeMap<String, Stamp> {
    let (mut stamps, mut unread, mut room) = (BTreeMap::new(), VecDeque::from([String::new()]), MAX_ENTRIES);
    while let Some(base) = unread.pop_front() {
        for entry in fs::read_dir(folder.join(&base)).into_iter().flatten().flatten().take(room) {
            room -= 1;
            let Ok(name) = entry.file_name().into_string() else { continue };
            if let Some(stamp) = stamp(&entry.path()) {
                stamps.insert(format!("{base}{name}"), stamp);
            } else if !name.starts_with('.') && name != "__pycache__" && !entry.path().join("pyvenv.cfg").exists() {
                unread.push_back(format!("{base}{name}/"));
            }
        }
    }
    stamps
}

fn stamp(path: &Path) -> Option<Stamp> {
    let file = path.metadata().ok().filter(fs::Metadata::is_file)?;
    Some((file.len(), nanoseconds(file.modified().ok().filter(|time| *time >= UNIX_EPOCH)?)))
}

fn nanoseconds(time: SystemTime) -> u128 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos()
}
