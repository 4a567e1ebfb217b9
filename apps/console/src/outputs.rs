//! Checks on the files that a run is to write, made before anything is written.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, OpenOptions},
    io::{Read, Seek, SeekFrom, Write},
    path::Path,
};

use anyhow::{Context, Result, bail};
use swing_actors::Usage;

/// No source takes such files from a folder, so results may be kept beside its inputs.
const RESULT_EXTENSIONS: [&str; 4] = ["jsonl", "json", "srt", "vtt"];

/// The path in `FILE` or `NAME=FILE`. Only the graph knows which is meant, so this gives both.
fn readings(argument: &OsStr) -> impl Iterator<Item = &Path> {
    let value = argument.to_str().and_then(|text| text.split_once('=')).map(|(_, value)| Path::new(value));
    [Path::new(argument)].into_iter().chain(value)
}

/// Refuses to write to an input, by whatever name or link, or to one file twice.
pub(crate) fn check(inputs: &[OsString], outputs: &[OsString]) -> Result<()> {
    for (index, argument) in outputs.iter().enumerate() {
        for output in readings(argument).filter(|path| *path != "-" && (path.is_file() || !path.exists())) {
            let inputs = inputs.iter().flat_map(|input| readings(input));
            if output.exists() && inputs.into_iter().any(|input| is_read_through(output, input)) {
                bail!(Usage(format!(
                    "{} is an input, and would be overwritten: name another output",
                    output.display()
                )));
            }
            let mut earlier = outputs[..index].iter().flat_map(|other| readings(other));
            if earlier.any(|other| other == output || is_same_file(other, output)) {
                bail!(Usage(format!("{} would be written twice: give each output its own file", output.display())));
            }
        }
    }
    Ok(())
}

fn is_read_through(output: &Path, input: &Path) -> bool {
    if !input.is_dir() {
        return is_same_file(output, if input == "-" { Path::new("/dev/fd/0") } else { input });
    }
    let holds_results = output.extension().is_some_and(|own| RESULT_EXTENSIONS.iter().any(|known| own == *known));
    let resolved = fs::canonicalize(output).unwrap_or_default();
    !holds_results && resolved.ancestors().any(|folder| is_same_file(folder, input))
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    #[cfg(unix)]
    let identity = |path| {
        use std::os::unix::fs::MetadataExt;
        fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
    };
    #[cfg(not(unix))]
    let identity = |path| fs::canonicalize(path).ok();
    identity(one).is_some_and(|one| Some(one) == identity(other))
}

/// Ends a line that a killed run left unfinished, so that it cannot spoil the next result.
pub(crate) fn end_torn_lines(outputs: &[OsString]) -> Result<()> {
    let is_json_lines = |path: &&Path| has_extension(path, "jsonl") && path.is_file();
    for path in outputs.iter().flat_map(|output| readings(output)).filter(is_json_lines) {
        let mend = || {
            let mut file = OpenOptions::new().read(true).append(true).open(path)?;
            let mut last = [b'\n'];
            if file.seek(SeekFrom::End(-1)).is_ok() {
                file.read_exact(&mut last)?;
            }
            if last == *b"\n" { Ok(()) } else { file.write_all(b"\n") }
        };
        mend().with_context(|| format!("cannot add to {}", path.display()))?;
    }
    Ok(())
}

/// The file that `--resume` is to go on with.
pub(crate) fn resumable(outputs: &[OsString]) -> Result<&Path> {
    if let [output] = outputs
        && let Some(path) = readings(output).find(|path| path.exists()).or(readings(output).next())
        && has_extension(path, "jsonl")
    {
        return Ok(path);
    }
    bail!(Usage("--resume needs one output, in JSON Lines: add --output FILE.jsonl".into()))
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}
