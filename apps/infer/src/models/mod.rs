//! The model store: files that are pinned by their hash, found on this device or downloaded.

mod command;
mod download;

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use sha2::{Digest, Sha256};
use swing_media::ffmpeg::hide_passwords;

pub use command::{Args, run};

const HUB: &str = "https://huggingface.co";

/// One file of a model.
#[derive(Clone, Copy, Debug)]
pub struct Model {
    /// The app that needs it, such as `face`.
    pub app: &'static str,
    /// Its name in a models folder.
    pub file: &'static str,
    /// Its size.
    pub bytes: u64,
    /// Its SHA-256, in lower-case hex.
    pub sha256: &'static str,
    /// The addresses that serve it, tried in order.
    pub urls: &'static [&'static str],
    /// Who made it, and its licence.
    pub credit: &'static str,
}

/// Where this device keeps models.
#[derive(Clone, Debug)]
pub struct Store {
    /// The user's own folder, which is searched first and never written.
    searched_first: Option<PathBuf>,
    cache: PathBuf,
    /// A mirror to use in place of Hugging Face.
    hub: Option<String>,
}

impl Store {
    /// The store of `SWING_MODELS` and Swing's cache folder. It downloads from the mirror in `HF_ENDPOINT`, if any.
    pub fn locate() -> Result<Self> {
        let named = std::env::var_os("SWING_MODELS").filter(|folder| !folder.is_empty());
        Ok(Self {
            searched_first: named.map(PathBuf::from),
            cache: swing_actors::Home::locate()?.cache_dir().join("models"),
            hub: std::env::var("HF_ENDPOINT").ok().filter(|hub| !hub.is_empty()),
        })
    }

    /// The path of `model`, if this device has a copy with the right hash.
    pub fn find(&self, model: &Model) -> Option<PathBuf> {
        let folders = self.searched_first.iter().chain([&self.cache]);
        folders.map(|folder| folder.join(model.file)).find(|path| is_intact(path, model))
    }

    /// The path of `model`, which is downloaded first if need be, within `limit` if there is one.
    ///
    /// The error says where to get the file and where to put it.
    pub fn fetch(&self, model: &Model, limit: Option<Duration>) -> Result<PathBuf> {
        if let Some(path) = self.find(model) {
            return Ok(path);
        }
        let path = self.cache.join(model.file);
        let deadline = limit.map(|limit| Instant::now() + limit);
        let mut advice = String::new();
        for url in model.urls {
            let url = match self.hub.as_ref().zip(url.strip_prefix(HUB)) {
                Some((hub, file)) => format!("{}{file}", hub.trim_end_matches('/')),
                None => (*url).to_owned(),
            };
            match download::download(model, &url, &path, deadline) {
                Ok(()) => return Ok(path),
                Err(cause) => advice += &format!("\n  {} ({cause:#})", hide_passwords(&url)),
            }
        }
        bail!(
            "cannot download the model {}. Get it from{advice}\n\
             and save it as {}, or under that name in a folder that SWING_MODELS names",
            model.file,
            path.display()
        )
    }
}

fn is_intact(path: &Path, model: &Model) -> bool {
    let Ok(file) = File::open(path) else {
        return false;
    };
    copy_checked(file, io::sink(), model)
        .inspect_err(|cause| tracing::warn!("ignoring {}: {cause:#}", path.display()))
        .is_ok()
}

/// Copies `from`, and fails unless it held exactly `model`.
fn copy_checked(from: impl Read, mut to: impl Write, model: &Model) -> Result<()> {
    let mut from = from.take(model.bytes + 1);
    let mut hash = Sha256::new();
    let mut buffer = vec![0; 1 << 16];
    while let count @ 1.. = from.read(&mut buffer)? {
        hash.update(&buffer[..count]);
        to.write_all(&buffer[..count])?;
    }
    if data_encoding::HEXLOWER.encode(&hash.finalize()) != model.sha256 {
        bail!("it is cut short, damaged or another version: its SHA-256 is wrong");
    }
    Ok(())
}

#[cfg(test)]
mod tests;
