//! A graph's folder, as it travels to workers that accept code.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Baseline, Digest, digest, hex};
use crate::cache::{self, Entry};

/// The master holds it in memory, so that it cannot change while workers fetch it.
const MAX_BYTES: u64 = 256 << 20;
const MAX_FILES: usize = 10_000;
const ADVICE: &str = "give the app a folder of its own, or list what it does not need in .gitignore";

/// The graph of a run that this device leads.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    /// Its file.
    pub graph: PathBuf,
    /// The run's inputs and outputs, which stay here even if they are in its folder.
    pub private: Vec<PathBuf>,
    /// An app in Python has one.
    pub baseline: Option<Arc<Baseline>>,
}

/// A master's folder, in this device's cache.
#[derive(Clone, Debug)]
pub(crate) struct Received {
    pub entry: Entry,
    pub graph: PathBuf,
    /// The files that were edited between the start of the run and their sending.
    pub edited: Vec<String>,
}

/// What a folder holds.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Manifest {
    graph: String,
    files: BTreeMap<String, Listed>,
    edited: Vec<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Listed {
    digest: Digest,
    bytes: u64,
    is_executable: bool,
}

pub(super) struct Snapshot {
    pub manifest: Manifest,
    pub contents: BTreeMap<Digest, Bytes>,
}

impl Source {
    pub(super) fn snapshot(&self) -> Result<Snapshot> {
        let graph = self.graph.file_name().and_then(|name| name.to_str()).context("the graph's name is not UTF-8")?;
        let root = Path::new(".").join(self.graph.parent().unwrap_or(&self.graph)).canonicalize()?;
        let (mut files, mut contents) = (BTreeMap::new(), BTreeMap::new());
        for (name, path) in self.list(&root)? {
            let content = fs::read(&path).with_context(|| format!("the master cannot read {name}"))?;
            let listed =
                Listed { digest: digest(&content), bytes: content.len() as u64, is_executable: is_executable(&path) };
            contents.insert(listed.digest, content.into());
            files.insert(name, listed);
        }
        ensure!(
            files.contains_key(graph),
            "{graph} does not travel: it is hidden, ignored or a link out of its folder"
        );
        let mut edited = self.baseline.as_ref().map(|it| it.edited()).transpose()?.unwrap_or_default();
        edited.retain(|name| files.contains_key(name));
        Ok(Snapshot { manifest: Manifest { graph: graph.into(), files, edited }, contents })
    }

    /// The files that travel, each by its name and its real path.
    fn list(&self, root: &Path) -> Result<Vec<(String, PathBuf)>> {
        let private: Vec<_> = self.private.iter().flat_map(|path| path.canonicalize()).collect();
        let mut walk = ignore::WalkBuilder::new(root);
        // A `!` in .gitignore would bring a hidden file back.
        walk.require_git(false).git_global(false).ignore(false).filter_entry(move |entry| {
            let (name, path) = (entry.file_name().as_encoded_bytes(), entry.path());
            let is_made = name == b"__pycache__" || path.join("pyvenv.cfg").exists();
            let is_private = private.iter().any(|it| it == path) || is_redirected(path) || is_earlier_output(path);
            entry.depth() == 0 || !name.starts_with(b".") && !is_made && !is_private
        });
        let (mut files, mut links, mut bytes) = (Vec::new(), Vec::new(), 0);
        let mut count = |path: &Path, count: usize| {
            bytes += path.metadata()?.len();
            ensure!(bytes <= MAX_BYTES, "the master's folder is over the limit of {} MB: {ADVICE}", MAX_BYTES >> 20);
            ensure!(count < MAX_FILES, "the master's folder is over the limit of {MAX_FILES} files: {ADVICE}");
            Ok(())
        };
        for entry in walk.build() {
            let entry = entry.context("the master cannot read its folder")?;
            match entry.file_type() {
                Some(kind) if kind.is_file() => {
                    count(entry.path(), files.len())?;
                    files.push((entry.path().to_owned(), entry.into_path()));
                }
                Some(kind) if kind.is_symlink() => links.push(entry.into_path()),
                _ => {}
            }
        }
        // A link travels as a copy of what it leads to, and only if that travels itself.
        let plain = files.clone();
        for (link, target) in links.iter().filter_map(|link| Some((link, link.canonicalize().ok()?))) {
            for (rest, path) in plain.iter().filter_map(|(_, path)| Some((path.strip_prefix(&target).ok()?, path))) {
                if target.starts_with(root) && !link.starts_with(&target) {
                    count(path, files.len())?;
                    files.push((link.components().chain(rest.components()).collect(), path.clone()));
                }
            }
        }
        let name = |place: &Path| {
            let parts: Option<Vec<_>> = place.strip_prefix(root).ok()?.iter().map(|part| part.to_str()).collect();
            Some(parts?.join("/")).filter(|name| is_safe(name))
        };
        Ok(files.into_iter().filter_map(|(place, path)| Some((name(&place)?, path))).collect())
    }
}

/// Whether a name stays within its folder on every platform, and is not hidden.
fn is_safe(name: &str) -> bool {
    name.split('/').all(|part| !part.is_empty() && !part.starts_with('.') && !part.contains(['\\', ':', '\0']))
}

impl Manifest {
    /// Makes the folder in the cache, with `fetch` for each file that the cache lacks.
    pub fn check_out(&self, fetch: impl Fn(Digest, u64) -> Result<Vec<u8>>) -> Result<Received> {
        let bytes = self.files.values().fold(0_u64, |total, file| total.saturating_add(file.bytes));
        ensure!(bytes <= MAX_BYTES && self.files.len() <= MAX_FILES, "the master's folder is over the limits");
        let is_sound = self.files.keys().all(|name| is_safe(name)) && self.files.contains_key(&self.graph);
        ensure!(is_sound, "the master's folder names a file outside itself");
        let store = cache::shelf("code-files")?;
        let write = |folder: &Path, name: &str, file: &Listed| {
            let (stored, path) = (store.join(hex(file.digest)), folder.join(name));
            let content = match file.read(&stored) {
                Some(content) => content,
                None => {
                    let content = fetch(file.digest, file.bytes).with_context(|| format!("cannot fetch {name}"))?;
                    ensure!(digest(&content) == file.digest, "{name} arrived damaged");
                    fs::write(stored, &content)?;
                    content
                }
            };
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            // What is there may be read-only, or a link.
            let _ = fs::remove_file(&path);
            fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))?;
            #[cfg(unix)]
            if file.is_executable {
                fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
            }
            Ok(())
        };
        let mut is_fresh = false;
        let entry = cache::entry("code", &hex(digest(&rmp_serde::to_vec(&(&self.graph, &self.files))?)), |folder| {
            is_fresh = true;
            self.files.iter().try_for_each(|(name, file)| write(folder, name, file))
        })?;
        // A unit of an earlier run may have written over a file.
        for (name, file) in self.files.iter().filter(|_| !is_fresh) {
            if file.read(&entry.path.join(name)).is_none() {
                write(&entry.path, name, file)?;
            }
        }
        Ok(Received { graph: entry.path.join(&self.graph), entry, edited: self.edited.clone() })
    }
}

impl Listed {
    /// What `path` holds, if it is this file.
    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        path.metadata().ok().filter(|file| file.len() == self.bytes)?;
        fs::read(path).ok().filter(|content| digest(content) == self.digest)
    }
}

/// Whether a run wrote its results there, as the record beside it shows.
fn is_earlier_output(path: &Path) -> bool {
    path.with_file_name(format!(".{}.resume", path.file_name().unwrap_or_default().display())).exists()
}

/// Whether this process's stdin, stdout or stderr is that file.
#[cfg(unix)]
fn is_redirected(path: &Path) -> bool {
    use rustix::fs::{fstat, stat};
    let streams = [fstat(std::io::stdin()), fstat(std::io::stdout()), fstat(std::io::stderr())];
    stat(path).is_ok_and(|file| streams.iter().flatten().any(|it| (it.st_dev, it.st_ino) == (file.st_dev, file.st_ino)))
}

#[cfg(not(unix))]
fn is_redirected(_: &Path) -> bool {
    false
}

#[cfg(unix)]
fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| std::os::unix::fs::MetadataExt::mode(&file) & 0o100 != 0)
}

#[cfg(not(unix))]
fn is_executable(_: &Path) -> bool {
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_leads_out_is_refused() {
        for name in ["../a", "/a", "a/../../b", "C:a", "a\\b", "a/.env"] {
            let files =
                [name, "app.py"].map(|name| (name.into(), Listed { digest: [0; 2], bytes: 0, is_executable: false }));
            let manifest = Manifest { graph: "app.py".into(), files: files.into(), edited: Vec::new() };
            assert!(manifest.check_out(|_, _| Ok(Vec::new())).unwrap_err().to_string().contains("outside"), "{name}");
        }
    }

    #[test]
    fn a_folder_over_the_limit_is_refused_unread() {
        let folder = tempfile::tempdir().unwrap();
        fs::File::create(folder.path().join("app.py")).unwrap().set_len(MAX_BYTES + 1).unwrap();
        let source = Source { graph: folder.path().join("app.py"), private: Vec::new(), baseline: None };
        assert!(source.snapshot().err().unwrap().to_string().contains("256 MB"));
    }
}
