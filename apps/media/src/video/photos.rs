//! Still pictures as frames.

use std::collections::{HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;
use std::time::UNIX_EPOCH;

use anyhow::{Result, bail, ensure};
use parking_lot::Mutex;
use swing_actors::graph::Identity;
use swing_actors::{Next, Source, SourceInfo};

use super::Frame;
use crate::folder::{self, Entry};
use crate::picture::{self, Photo};
use crate::turns::{Quota, Share};

/// Scaling a phone's photo takes longer than finding its faces, so several are read at once. Each
/// holds tens of megabytes meanwhile.
const MOST_READERS: usize = 4;

/// The inputs that are read at once. Each has a few pictures in hand.
static TURNS: Quota = Quota::of_inputs(4);

type Job = Box<dyn FnOnce() + Send>;

/// The threads that read for all of a process's inputs, one input at a time. Threads of each input's
/// own would leave freed pictures in as many of the allocator's arenas.
static READERS: LazyLock<Mutex<Vec<SyncSender<Job>>>> = LazyLock::new(|| {
    let start = |_| {
        let (sender, jobs) = sync_channel::<Job>(1);
        thread::spawn(move || jobs.into_iter().for_each(|job| drop(catch_unwind(AssertUnwindSafe(job)))));
        sender
    };
    Mutex::new((0..(swing_actors::default_slots() as usize).clamp(1, MOST_READERS)).map(start).collect())
});

pub struct Photos {
    name: String,
    entries: Vec<Entry>,
    taken: usize,
    ready: VecDeque<Next<Frame>>,
    max_width: u32,
    turn: Option<Share>,
}

impl Photos {
    pub fn new(name: String, paths: Vec<PathBuf>, max_width: u32) -> Self {
        Self::of_entries(name, paths.into_iter().map(Entry::of_file).collect(), max_width)
    }

    pub fn of_folder(name: String, path: &Path, max_width: u32) -> Result<Self> {
        let (entries, skipped) = folder::walk(path, picture::holds_picture)?;
        skipped.report(&name, "still picture");
        ensure!(!entries.is_empty(), "{} has no pictures in it: give each video its own --input", path.display());
        Ok(Self::of_entries(name, entries, max_width))
    }

    fn of_entries(name: String, entries: Vec<Entry>, max_width: u32) -> Self {
        Self { name, entries, taken: 0, ready: VecDeque::new(), max_width, turn: None }
    }

    /// Waits for this input's turn, and reads a picture on each reader.
    fn read_some(&mut self) {
        self.turn.get_or_insert_with(|| TURNS.take()).touch();
        let readers = READERS.lock();
        let start = |(reader, index): (&SyncSender<Job>, usize)| {
            let (entry, max_width, (sender, frame)) = (self.entries[index].clone(), self.max_width, sync_channel(1));
            // A job that is lost drops its sender, which is seen below.
            let _ = reader.send(Box::new(move || drop(sender.send(read(entry, index as f64, max_width)))));
            (index, frame)
        };
        let started: Vec<_> = readers.iter().zip(self.taken..self.entries.len()).map(start).collect();
        for (index, frame) in started {
            let frame = frame.recv().unwrap_or_else(|_| bail!("its decoder crashed"));
            let failed = |cause| Next::Failed(format!("cannot read {}: {cause:#}", self.entries[index].name));
            self.ready.push_back(frame.map_or_else(failed, Next::Tuple));
            self.taken += 1;
        }
    }
}

fn read(Entry { path, name, fault }: Entry, time: f64, max_width: u32) -> Result<Frame> {
    if let Some(fault) = fault {
        bail!(fault);
    }
    let photo = Photo::open(&path)?;
    if photo.has_more {
        tracing::warn!("{name:?} holds several pictures, and only the first is read");
    }
    let (width, height) = photo.size();
    Ok(Frame { jpeg: photo.jpeg(max_width)?, width, height, time, rate: 1.0, file: Some(name) })
}

/// Names that are not Unicode can look alike, so those are told by their bytes.
fn exact_name(Entry { path, name, .. }: &Entry) -> String {
    if !name.contains(char::REPLACEMENT_CHARACTER) {
        return name.clone();
    }
    let parts = path.iter().skip(path.iter().count().saturating_sub(name.split('/').count()));
    Vec::from_iter(parts.map(|part| part.as_encoded_bytes().escape_ascii().to_string())).join("/")
}

/// A file's size and the time of its last change, in one number.
fn stamp(path: &Path) -> Option<u64> {
    let file = path.metadata().ok()?;
    let changed = file.modified().ok()?.duration_since(UNIX_EPOCH).unwrap_or_default();
    Some((changed.as_nanos() as u64).rotate_left(32) ^ file.len())
}

impl Source for Photos {
    type Out = Frame;

    fn next(&mut self) -> Result<Next<Frame>> {
        if self.ready.is_empty() && self.taken < self.entries.len() {
            self.read_some();
        }
        Ok(self.ready.pop_front().unwrap_or(Next::End))
    }

    fn paced(&mut self) -> Result<()> {
        self.turn = Some(TURNS.take_now());
        Ok(())
    }

    fn info(&self) -> SourceInfo {
        SourceInfo { name: Some(self.name.clone()), live: false, expected: Some(self.entries.len() as u64) }
    }

    fn identity(&self) -> Option<Identity> {
        Some(Identity::Files(self.entries.iter().map(|entry| (exact_name(entry), stamp(&entry.path))).collect()))
    }

    fn reorder(&mut self, files: &[&str]) {
        let mut named: HashMap<_, _> = self.entries.drain(..).map(|entry| (exact_name(&entry), entry)).collect();
        let gone = |name: &str| Entry { path: name.into(), name: name.into(), fault: Some("it has gone".into()) };
        let find = |name: &&str| named.remove(*name).unwrap_or_else(|| gone(name));
        self.entries = files.iter().map(find).collect();
    }

    fn skip(&mut self, count: u64) -> Result<()> {
        self.taken = (self.taken - self.ready.len()).saturating_add(count.try_into()?);
        self.ready.clear();
        Ok(())
    }
}
