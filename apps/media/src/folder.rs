//! Lists a folder of inputs in the order that a person would.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// The files and folders in `folder`, with `frame2` before `frame10`.
///
/// Hidden entries are left out: `.DS_Store` and `._photo.jpg` are nobody's input.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let cannot_read = || format!("cannot read the folder {}", folder.display());
    let mut entries = Vec::new();
    for entry in folder.read_dir().with_context(cannot_read)? {
        let entry = entry.with_context(cannot_read)?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if !name.starts_with('.') {
            entries.push((name, entry.path()));
        }
    }
    entries.sort_by(|a, b| natord::compare_ignore_case(&a.0, &b.0).then_with(|| a.cmp(b)));
    Ok(entries.into_iter().map(|(_, path)| path).collect())
}

/// Whether `path` ends in one of `extensions`, in any letter case.
pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|e| found.eq_ignore_ascii_case(e)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_in_natural_order_without_hidden_files() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["b10.wav", "B2.WAV", "._b1.wav", "a.txt"] {
            std::fs::write(folder.path().join(name), "").unwrap();
        }
        let listed = list(folder.path()).unwrap();
        let names: Vec<_> = listed.iter().map(|p| p.file_name().unwrap()).collect();
        assert_eq!(names, ["a.txt", "B2.WAV", "b10.wav"]);
        let sounds = listed.iter().filter(|p| has_extension(p, &["wav"]));
        assert_eq!(sounds.count(), 2);
    }
}
