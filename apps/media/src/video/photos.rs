//! Still pictures as frames.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Result, ensure};
use swing_actors::{Next, Source, SourceInfo};

use super::{Frame, name_of};
use crate::folder;
use crate::picture::{self, Photo};

/// Scaling a phone's photo takes longer than finding its faces, so several are read at once. Each
/// holds tens of megabytes meanwhile.
const MOST_READERS: usize = 4;

pub struct Photos {
    name: String,
    paths: Vec<PathBuf>,
    taken: usize,
    ready: VecDeque<Next<Frame>>,
    readers: usize,
    max_width: u32,
}

impl Photos {
    pub fn new(name: String, paths: Vec<PathBuf>, max_width: u32) -> Self {
        let readers = (swing_actors::default_slots() as usize).clamp(1, MOST_READERS);
        Self { name, paths, taken: 0, ready: VecDeque::new(), readers, max_width }
    }

    pub fn of_folder(name: String, path: &Path, max_width: u32) -> Result<Self> {
        let (paths, others): (Vec<_>, Vec<_>) =
            folder::list(path)?.into_iter().partition(|path| picture::is_picture(path) && !path.is_dir());
        ensure!(
            !paths.is_empty(),
            "{} has no pictures directly in it: give each video or folder of pictures its own --input",
            path.display()
        );
        if let Some(first) = others.first() {
            tracing::warn!("{name}: leaving out {} that are not pictures, such as {:?}", others.len(), name_of(first));
        }
        Ok(Self::new(name, paths, max_width))
    }

    fn read(&self, index: usize) -> Next<Frame> {
        let (path, time) = (&self.paths[index], index as f64);
        let frame = Photo::open(path).and_then(|photo| {
            let (width, height) = photo.size();
            Ok(Frame { jpeg: photo.jpeg(self.max_width)?, width, height, time, rate: 1.0, file: Some(name_of(path)) })
        });
        frame.map_or_else(|cause| Next::Failed(format!("cannot read {}: {cause:#}", name_of(path))), Next::Tuple)
    }
}

impl Source for Photos {
    type Out = Frame;

    fn next(&mut self) -> Result<Next<Frame>> {
        if self.ready.is_empty() {
            let batch = self.taken..self.taken.saturating_add(self.readers).min(self.paths.len());
            self.taken += batch.len();
            let photos = &*self;
            self.ready = thread::scope(|scope| {
                let readers: Vec<_> = batch.map(|index| (index, scope.spawn(move || photos.read(index)))).collect();
                let crashed = |index: usize| Next::Failed(format!("cannot decode {}", name_of(&photos.paths[index])));
                readers.into_iter().map(|(index, reader)| reader.join().unwrap_or_else(|_| crashed(index))).collect()
            });
        }
        Ok(self.ready.pop_front().unwrap_or(Next::End))
    }

    fn info(&self) -> SourceInfo {
        SourceInfo { name: Some(self.name.clone()), live: false, expected: Some(self.paths.len() as u64) }
    }

    fn skip(&mut self, count: u64) -> Result<()> {
        self.taken = (self.taken - self.ready.len()).saturating_add(count.try_into()?);
        self.ready.clear();
        Ok(())
    }
}
