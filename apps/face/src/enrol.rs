//! Turns a folder of people's photos into a gallery, on the master.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use serde::{Deserialize, Serialize};
use swing_actors::{Home, Usage, printable};
use swing_media::folder;
use swing_media::picture::{self, Photo, RgbImage};

use crate::engine::{self, Describe, Detect, Engine};
use crate::gallery::Portrait;

/// The widths at which a photo is searched, until one shows a face. A close-up is too large for the
/// detector at first, and a distant figure too small.
const SEARCH_WIDTHS: [u32; 4] = [640, 320, 160, 1280];

/// How far below a person's folder photos are looked for, which also ends a loop of links.
const DEEPEST: usize = 4;

/// The cache is saved after this many photos, so that an interrupted enrolment goes on where it was...
const SAVE_EVERY: usize = 200;
/// ...but no more often than this, since each save writes all of it.
const MOST_SAVES: usize = 50;

/// Each photo under `gallery`, with the name of its person.
pub fn list(gallery: &Path) -> Result<Vec<(String, PathBuf)>> {
    let entries = if gallery.is_file() { vec![gallery.into()] } else { folder::list(gallery)? };
    let mut photos = Vec::new();
    for entry in entries {
        let name = if entry.is_dir() { entry.file_name() } else { entry.file_stem() };
        let found = photos_under(&entry, DEEPEST)?;
        if found.is_empty() && entry.is_dir() {
            tracing::warn!("{} has no photos in it", shown(&entry));
        }
        photos.extend(found.into_iter().map(|path| (name.unwrap_or_default().to_string_lossy().into_owned(), path)));
    }
    if photos.is_empty() {
        bail!(Usage(format!("the gallery has no photos: save them as {0}/NAME/*.jpg or {0}/NAME.jpg", shown(gallery))));
    }
    Ok(photos)
}

fn photos_under(path: &Path, depth: usize) -> Result<Vec<PathBuf>> {
    if !path.is_dir() || depth == 0 {
        return Ok(Vec::from_iter(picture::is_picture(path).then(|| path.into())));
    }
    let nested: Result<Vec<_>> = folder::list(path)?.iter().map(|entry| photos_under(entry, depth - 1)).collect();
    Ok(nested?.concat())
}

fn shown(path: &Path) -> String {
    printable(&path.components().as_path().to_string_lossy())
}

/// What a photo was found to hold.
#[derive(Clone, Serialize, Deserialize)]
struct Study {
    faces: usize,
    /// That of the largest face.
    descriptor: Vec<i8>,
}

/// Studies by the fingerprint of their photo.
type Studies = HashMap<u64, Study>;

/// An engine and its models' files, which are read only if a photo is new.
pub struct Enroller<'a> {
    pub engine: Engine,
    pub yunet: Option<&'a Path>,
    pub sface: Option<&'a Path>,
}

struct Loaded(Arc<dyn Detect>, Arc<dyn Describe>);

impl Enroller<'_> {
    /// Enrols the `photos` of `gallery`. Those that are unchanged since its last run cost nothing.
    pub fn enrol_photos(&self, gallery: &Path, photos: &[(String, PathBuf)]) -> Result<Vec<Portrait>> {
        let key = hash((gallery.canonicalize()?, self.engine as u8));
        let cache = Home::locate()?.cache_dir().join("galleries").join(format!("{key:016x}"));
        let mut studies: Studies =
            std::fs::read(&cache).ok().and_then(|bytes| rmp_serde::from_slice(&bytes).ok()).unwrap_or_default();

        let prints: Vec<u64> = photos.iter().map(|(_, path)| fingerprint(path)).collect();
        let paths = photos.iter().map(|(_, path)| path.as_path());
        let new: Vec<_> = prints.iter().copied().zip(paths).filter(|(print, _)| !studies.contains_key(print)).collect();
        let cached = studies.len();
        let mut current: Studies = prints.iter().filter_map(|print| studies.remove_entry(print)).collect();
        let mut saved = Ok(());
        if !new.is_empty() {
            let (loaded, bar) = (self.load()?, progress_bar(new.len()));
            for some in new.chunks(SAVE_EVERY.max(new.len() / MOST_SAVES)) {
                current.extend(loaded.study_all(some, &bar));
                saved = save(&cache, &current);
            }
            bar.finish_and_clear();
        } else if current.len() != cached {
            saved = save(&cache, &current);
        }
        saved.unwrap_or_else(|cause| tracing::warn!("the gallery will be enrolled again next time: {cause:#}"));

        let mut portraits = Vec::new();
        for ((name, path), print) in photos.iter().zip(&prints) {
            let Some(Study { faces, descriptor }) = current.get(print) else { continue };
            match faces {
                0 => tracing::warn!("no face was found in {}, so it is left out", shown(path)),
                1 => {}
                _ => tracing::warn!("{} has {faces} faces, and the largest is taken for {name:?}", shown(path)),
            }
            portraits.extend((*faces > 0).then(|| (name.clone(), descriptor.clone())));
        }
        ensure!(!portraits.is_empty(), "no photo in {} shows a face: add some taken from the front", shown(gallery));
        Ok(portraits)
    }

    /// Enrols named pictures that are no files.
    pub fn enrol_pictures(&self, pictures: Vec<(&str, RgbImage)>) -> Result<Vec<Portrait>> {
        let loaded = self.load()?;
        pictures.iter().map(|(name, picture)| Ok((name.to_string(), loaded.study(picture)?.descriptor))).collect()
    }

    fn load(&self) -> Result<Loaded> {
        let read = |model: Option<&Path>| model.map(std::fs::read).transpose().context("cannot read a model");
        Ok(Loaded(engine::detector(read(self.yunet)?.as_deref())?, engine::describer(read(self.sface)?.as_deref())?))
    }
}

impl Loaded {
    /// Studies photos on every core, and warns of those that cannot be read.
    fn study_all(&self, photos: &[(u64, &Path)], bar: &ProgressBar) -> Studies {
        let taken = AtomicUsize::new(0);
        let study = |&(print, path): &(u64, &Path)| {
            let picture = Photo::open(path).and_then(|photo| photo.pixels(SEARCH_WIDTHS[3]));
            let study = picture.and_then(|picture| self.study(&picture));
            bar.inc(1);
            let warn = |cause: &_| bar.suspend(|| tracing::warn!("{} is left out: {cause:#}", shown(path)));
            Some((print, study.inspect_err(warn).ok()?))
        };
        let work = || {
            let mine = std::iter::from_fn(|| photos.get(taken.fetch_add(1, Ordering::Relaxed)));
            mine.filter_map(study).collect::<Vec<_>>()
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> = (0..swing_actors::default_slots()).map(|_| scope.spawn(work)).collect();
            let joined = threads.into_iter().map(|thread| thread.join());
            joined.flat_map(|studies| studies.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
        })
    }

    fn study(&self, photo: &RgbImage) -> Result<Study> {
        let Self(detector, describer) = self;
        let mut sizes = SEARCH_WIDTHS.map(|width| picture::fit(photo.dimensions(), width)).to_vec();
        sizes.dedup();
        for size in sizes {
            let picture = picture::resize(photo, size)?;
            let faces = detector.detect(&picture);
            if let Some(largest) = faces.iter().max_by(|a, b| a.bounds[3].total_cmp(&b.bounds[3])) {
                return Ok(Study { faces: faces.len(), descriptor: describer.describe(&largest.pose.crop(&picture)) });
            }
        }
        Ok(Study { faces: 0, descriptor: Vec::new() })
    }
}

fn progress_bar(photos: usize) -> ProgressBar {
    let bar = ProgressBar::new(photos as u64);
    if let Ok(style) = ProgressStyle::with_template("Enrolling {wide_bar} {pos}/{len} photos, {eta} left") {
        bar.set_style(style);
    }
    bar
}

/// Changes when the photo is edited or moved, and with each version of Swing.
fn fingerprint(path: &Path) -> u64 {
    let stamp: Option<(u64, Option<SystemTime>)> = path.metadata().ok().map(|file| (file.len(), file.modified().ok()));
    hash((std::path::absolute(path).ok(), stamp, env!("CARGO_PKG_VERSION")))
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Replaces the cache at once, with a file that only its owner can read.
fn save(cache: &Path, studies: &Studies) -> Result<()> {
    let folder = cache.parent().context("the cache has no folder")?;
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&rmp_serde::to_vec(studies)?)?;
    file.persist(cache)?;
    Ok(())
}
