//! What a program is: its command, and the contents of the files that it runs.

use std::{
    collections::BTreeMap,
    env::consts::{ARCH, OS},
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::scripts::{self, Kind};
use crate::program::{Program, REQUIREMENTS_FILE};

/// Some file systems keep times only to this, so a file that is younger may change again unseen.
const SETTLED_AFTER: Duration = Duration::from_secs(2);
const MAX_REMEMBERED: usize = 256;

/// The digests of models and binaries, which every instance of every unit would otherwise read again.
static REMEMBERED: Mutex<BTreeMap<(PathBuf, u64, SystemTime), Digest>> = Mutex::new(BTreeMap::new());

/// Half of a SHA-256. It guards against mistakes, since members are trusted.
pub(crate) type Digest = [u64; 2];

pub(crate) fn digest(bytes: &[u8]) -> Digest {
    shorten(Sha256::new_with_prefix(bytes))
}

pub(crate) fn hex([high, low]: Digest) -> String {
    format!("{high:016x}{low:016x}")
}

fn shorten(hash: Sha256) -> Digest {
    let hash = hash.finalize();
    [&hash[..8], &hash[8..16]].map(|half| half.iter().fold(0, |all, &byte| all << 8 | u64::from(byte)))
}

/// It names files, but holds no command, and so may go to other devices.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub(super) command: Digest,
    platform: String,
    files: BTreeMap<String, (Kind, Digest)>,
}

impl Fingerprint {
    /// That of `program`'s files as they are now.
    pub fn of(program: &Program) -> Result<Self> {
        let folder = program.folder();
        let hash = |(name, kind): (String, Kind)| {
            let path = scripts::locate(folder, &name);
            let digest = contents(&path, kind).with_context(|| format!("cannot read {}", path.display()))?;
            Ok((name, (kind, digest)))
        };
        let mut files = scripts::run_by(&program.command, folder)?;
        if program.is_python_app && folder.join(REQUIREMENTS_FILE).is_file() {
            files.insert(REQUIREMENTS_FILE.into(), Kind::Script);
        }
        let files = files.into_iter().map(hash).collect::<Result<_>>()?;
        Ok(Self { command: digest(program.command.as_bytes()), platform: format!("{ARCH}-{OS}"), files })
    }

    pub(crate) fn is_of_command(&self, command: &str) -> bool {
        self.command == digest(command.as_bytes())
    }

    /// Fails, naming a file, unless this is the code that `whose` device has.
    pub(crate) fn check(&self, theirs: &Self, whose: &str) -> Result<()> {
        // A changed script explains the files that only one side has, so it is named first.
        for (name, (kind, own)) in &self.files {
            let is_comparable = *kind != Kind::Binary || self.platform == theirs.platform;
            if is_comparable && theirs.files.get(name).is_some_and(|(_, other)| other != own) {
                bail!("its {name} differs from that of {whose}: copy it again");
            }
        }
        // A program may fetch its own model.
        let only_in = |one: &Self, other: &Self| {
            let lone =
                one.files.iter().find(|(name, (kind, _))| *kind != Kind::Model && !other.files.contains_key(*name));
            lone.map(|(name, _)| name.clone())
        };
        if let Some(name) = only_in(theirs, self) {
            bail!("it lacks {name}, which {whose} has: copy it");
        }
        match only_in(self, theirs) {
            Some(name) => bail!("it has {name}, which {whose} lacks: make the folders alike"),
            None => Ok(()),
        }
    }

    /// A file that is not as it was in this device's `earlier` fingerprint.
    pub(super) fn edited_since<'a>(&'a self, earlier: &'a Self) -> Option<&'a String> {
        let names = earlier.files.keys().chain(self.files.keys());
        let changed = names.filter(|name| self.files.get(*name) != earlier.files.get(*name));
        changed.min_by_key(|name| !self.files.contains_key(*name) || !earlier.files.contains_key(*name))
    }

    pub(crate) fn has_files(&self) -> bool {
        !self.files.is_empty()
    }
}

pub(super) fn contents(path: &Path, kind: Kind) -> std::io::Result<Digest> {
    let mut hash = Sha256::new();
    if kind == Kind::Script {
        // A checkout on Windows changes line ends, and nothing else.
        for line in fs::read(path)?.split(|&byte| byte == b'\n') {
            hash.update(line.strip_suffix(b"\r").unwrap_or(line));
            hash.update(b"\n");
        }
        return Ok(shorten(hash));
    }
    let (mut file, mut buffer, mut remembered) = (File::open(path)?, vec![0; 1 << 16], REMEMBERED.lock());
    let (length, changed) = file.metadata().and_then(|file| Ok((file.len(), last_change(&file)?)))?;
    let key = (path.canonicalize()?, length, changed);
    if let Some(digest) = remembered.get(&key) {
        return Ok(*digest);
    }
    let is_settled = changed.elapsed().is_ok_and(|age| age > SETTLED_AFTER);
    while let count @ 1.. = file.read(&mut buffer)? {
        hash.update(&buffer[..count]);
    }
    if remembered.len() == MAX_REMEMBERED {
        remembered.clear();
    }
    let digest = shorten(hash);
    remembered.extend(is_settled.then_some((key, digest)));
    Ok(digest)
}

/// A copy may bring its modification time along, but not this.
#[cfg(unix)]
fn last_change(file: &fs::Metadata) -> std::io::Result<SystemTime> {
    use std::os::unix::fs::MetadataExt;
    Ok(SystemTime::UNIX_EPOCH + Duration::new(file.ctime().unsigned_abs(), file.ctime_nsec() as u32))
}

#[cfg(not(unix))]
fn last_change(file: &fs::Metadata) -> std::io::Result<SystemTime> {
    file.modified()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compare(own: &[(&str, &str)], masters: &[(&str, &str)]) -> String {
        let [own, masters] = [own, masters].map(|files| {
            let folder = tempfile::tempdir().unwrap();
            files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
            let program = Program::new("u", "python3 u.py out.txt").unwrap();
            Fingerprint::of(&program.in_folder(folder.path().into())).unwrap()
        });
        own.check(&masters, "the master").err().map(|error| error.to_string()).unwrap_or_default()
    }

    #[test]
    fn only_a_difference_in_code_counts() {
        let script = ("u.py", "import helper\nload('net.onnx')\n");
        let masters = [script, ("helper.py", "1\n"), ("net.onnx", "a"), ("out.txt", "a"), ("other.py", "")];
        assert_eq!(compare(&[script, ("helper.py", "1\r\n"), ("out.txt", "b")], &masters), "");
        assert!(compare(&[script, ("helper.py", "2\n")], &masters).contains("helper.py differs"));
        assert!(compare(&[script, ("helper.py", "1\n"), ("net.onnx", "b")], &masters).contains("net.onnx differs"));
        assert!(compare(&[script], &masters).contains("lacks helper.py"));
        assert!(compare(&masters, &[script]).contains("has helper.py"));
    }
}
