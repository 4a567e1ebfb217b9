//! The part of this device's cache that holds code, environments and masters' files, and its limit.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use anyhow::{Context, Result};
use swing_actors::Home;

/// Room for an environment with a large framework in it, and its successor.
const MAX_BYTES: u64 = 10 << 30;
/// The folders of the cache whose entries can all be fetched or made again.
const SHELVES: [&str; 4] = ["code", "code-files", "python", "files"];

/// A folder in the cache, which is not removed while a clone of this lives.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub path: PathBuf,
    _in_use: Arc<File>,
}

pub(crate) fn shelf(name: &str) -> Result<PathBuf> {
    let shelf = std::path::absolute(Home::locate()?.cache_dir().join(name))?;
    fs::create_dir_all(&shelf).with_context(|| format!("cannot write to {}", shelf.display()))?;
    Ok(shelf)
}

/// The folder `name`, which `fill` makes unless an earlier call has finished doing so, in any process.
pub(crate) fn entry(shelf_name: &str, name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<Entry> {
    let (shelf, mut fill) = (shelf(shelf_name)?, Some(fill));
    let (path, lock_path) = (shelf.join(name), shelf.join(format!("{name}.lock")));
    let lock = File::options().create(true).read(true).write(true).truncate(false).open(&lock_path)?;
    // The lock's file is empty until the folder is whole.
    let is_whole = || lock.metadata().is_ok_and(|file| file.len() > 0) && path.is_dir();
    loop {
        lock.lock_shared()?;
        if is_whole() {
            File::options().write(true).open(lock_path)?.set_modified(SystemTime::now())?;
            return Ok(Entry { path, _in_use: lock.into() });
        }
        lock.unlock()?;
        // Waiting for the lock would last as long as the run of whoever fills the folder first.
        if lock.try_lock().is_err() {
            std::thread::sleep(std::time::Duration::from_millis(20));
            continue;
        }
        if !is_whole() {
            lock.set_len(0)?;
            let _ = fs::remove_dir_all(&path);
            fs::create_dir(&path).with_context(|| format!("cannot write to {}", shelf.display()))?;
            let fill = fill.take().context("the cache is being emptied")?;
            fill(&path).inspect_err(|_| drop(fs::remove_dir_all(&path)))?;
            std::io::Write::write_all(&mut &lock, b"whole")?;
        }
        lock.unlock()?;
    }
}

/// Removes what was used longest ago and is not in use, until the cache is within its limit. It does not wait for that.
pub fn trim() {
    let trim = || Home::locate().map(|home| trim_to(home.cache_dir(), MAX_BYTES));
    // It is tried again after the next run.
    let _ = std::thread::Builder::new().name("cache".into()).spawn(trim);
}

/// Empties a shelf whose entries each serve one run, but for those that are in use or are being made.
pub(crate) fn clear_unused(shelf_name: &str) {
    let paths = shelf(shelf_name).into_iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path());
    for path in paths.filter(|path| path.extension().is_some()) {
        let is_old = |lock: &File| lock.metadata().and_then(|it| it.modified()).is_ok_and(is_past_making);
        if File::options().write(true).open(&path).is_ok_and(|lock| is_old(&lock) && lock.try_lock().is_ok()) {
            let _ = (fs::remove_dir_all(path.with_extension("")), fs::remove_file(&path));
        }
    }
}

fn is_past_making(made: SystemTime) -> bool {
    made.elapsed().is_ok_and(|age| age.as_secs() > 60)
}

fn trim_to(cache: &Path, limit: u64) {
    let paths = SHELVES.iter().flat_map(|shelf| fs::read_dir(cache.join(shelf))).flatten().flatten();
    let paths = paths.map(|entry| entry.path()).filter(|path| path.extension().is_none());
    let describe = |path: PathBuf| {
        let used = path.with_extension("lock").metadata().or(path.metadata()).and_then(|file| file.modified()).ok();
        (used, size(&path), path)
    };
    let mut entries: Vec<_> = paths.map(describe).collect();
    entries.sort();
    let mut total: u64 = entries.iter().map(|(_, size, _)| size).sum();
    for (_, size, path) in entries {
        if total <= limit {
            return;
        }
        let removed = match File::options().write(true).open(path.with_extension("lock")) {
            Ok(lock) => lock.try_lock().is_ok() && lock.set_len(0).is_ok() && fs::remove_dir_all(&path).is_ok(),
            Err(_) => fs::remove_file(&path).is_ok(),
        };
        total -= if removed { size } else { 0 };
    }
}

fn size(path: &Path) -> u64 {
    let files = ignore::WalkBuilder::new(path).standard_filters(false).build().flatten();
    files.flat_map(|file| file.metadata()).map(|file| file.len()).sum()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_oldest_entries_go_but_not_one_in_use() {
        let cache = tempfile::tempdir().unwrap();
        let add = |name: &str, age: u64| {
            let path = cache.path().join("code").join(name);
            fs::create_dir_all(&path).unwrap();
            fs::write(path.join("file"), vec![0; 100_000]).unwrap();
            let lock = File::create(path.with_extension("lock")).unwrap();
            lock.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
            (path, lock)
        };
        let entries = [add("busy", 30), add("old", 20), add("new", 10)];
        entries[0].1.lock_shared().unwrap();
        trim_to(cache.path(), 250_000);
        assert_eq!(entries.map(|(path, _)| path.exists()), [true, false, true]);
    }
}
