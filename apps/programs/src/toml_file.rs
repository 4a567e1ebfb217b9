//! Reading the TOML files that users write, with mistakes named by line.

use std::{
    fmt::Display,
    fs::File,
    io::Read,
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, de::DeserializeOwned};

/// Hundreds of times the largest graph.
const MAX_BYTES: u64 = 1 << 20;

/// A file's text, kept for naming lines.
pub struct TomlFile {
    path: PathBuf,
    text: String,
    /// If a program wrote the text: for each line, the one of `path` that it stems from.
    lines: Vec<usize>,
}

impl TomlFile {
    /// Reads it, up to a limit.
    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        let length = read.with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(length as u64 <= MAX_BYTES, "{} is over the limit of {} MB", path.display(), MAX_BYTES >> 20);
        let text = String::from_utf8(bytes).map_err(|_| anyhow!("{} is not UTF-8: save it as that", path.display()))?;
        Ok(Self::written_by(path, text, Vec::new()))
    }

    pub(crate) fn written_by(path: &Path, text: String, lines: Vec<usize>) -> Self {
        Self { path: path.into(), text, lines }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The error names the line.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| anyhow!(self.at(error.span().unwrap_or_default(), error.message())))
    }

    /// Puts the file and line of `span` before `mistake`.
    pub fn at(&self, span: Range<usize>, mistake: impl Display) -> String {
        let line = 1 + self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
        let line = self.lines.get(line - 1).unwrap_or(&line);
        format!("{}, line {line}: {mistake}", self.path.display())
    }

    /// The folder from which the file's relative paths and its commands start.
    pub fn folder(&self) -> PathBuf {
        self.path.parent().filter(|folder| *folder != "").unwrap_or(".".as_ref()).into()
    }
}

/// A name, or a list of names.
#[derive(Clone, Default, Deserialize)]
#[serde(from = "OneOrMany")]
pub struct Names(pub Vec<String>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a name in quotes, or a list of them")]
enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

impl From<OneOrMany> for Names {
    fn from(names: OneOrMany) -> Self {
        match names {
            OneOrMany::One(name) => Self(vec![name]),
            OneOrMany::Many(names) => Self(names),
        }
    }
}
