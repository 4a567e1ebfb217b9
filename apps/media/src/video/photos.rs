//! Still pictures as frames.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use swing_actors::{Next, Source, SourceInfo};

use super::{Frame, name_of};
use crate::folder;
use crate::picture::{self, Photo};

pub struct Photos {
    name: String,
    paths: Vec<PathBuf>,
    given: usize,
    max_width: u32,
}

impl Photos {
    pub fn new(name: String, paths: Vec<PathBuf>, max_width: u32) -> Self {
        Self { name, paths, given: 0, max_width }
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

    fn read(&self, path: &Path) -> Result<Frame> {
        let photo = Photo::open(path)?;
        let (width, height) = photo.size();
        let jpeg = photo.jpeg(self.max_width)?;
        Ok(Frame { jpeg, width, height, time: self.given as f64, rate: 1.0, file: Some(name_of(path)) })
    }
}

impl Source for Photos {
    type Out = Frame;

    fn next(&mut self) -> Result<Next<Frame>> {
        let Some(path) = self.paths.get(self.given) else {
            return Ok(Next::End);
        };
        let next = match self.read(path) {
            Ok(frame) => Next::Tuple(frame),
            Err(cause) => Next::Failed(format!("cannot read {}: {cause:#}", name_of(path))),
        };
        self.given += 1;
        Ok(next)
    }

    fn info(&self) -> SourceInfo {
        SourceInfo { name: Some(self.name.clone()), live: false, expected: Some(self.paths.len() as u64) }
    }

    fn skip(&mut self, count: u64) -> Result<()> {
        self.given = self.given.saturating_add(count.try_into()?);
        Ok(())
    }
}
