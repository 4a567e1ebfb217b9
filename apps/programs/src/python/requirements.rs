//! What a Python program needs installed, and the cached environment that has it.

use std::{
    env, fs,
    io::{self, Read},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail};
use parking_lot::Mutex;
use serde::Deserialize;
use swing_actors::process::Child;

use crate::{
    cache::{self, Entry},
    code::{digest, hex},
    program::{Program, REQUIREMENTS_FILE, Say},
};

pub(super) const BIN: &str = if cfg!(windows) { "Scripts" } else { "bin" };
/// A unit that cannot be built is tried again every few seconds, which is too often for pip.
const RETRY_AFTER: Duration = Duration::from_secs(60);

/// The last environment that could not be made, when that was, and why.
static FAILURE: Mutex<Option<(String, Instant, String)>> = Mutex::new(None);

pub(super) struct Requirements {
    folder: PathBuf,
    inline: Vec<String>,
    file: Option<Vec<u8>>,
}

pub(super) fn of(program: &Program) -> Result<Requirements> {
    let (folder, mut inline) = (program.folder(), Vec::new());
    for script in shlex::split(&program.command).into_iter().flatten().filter(|word| super::is_app(word.as_ref())) {
        let text = String::from_utf8_lossy(&fs::read(folder.join(&script)).unwrap_or_default()).into_owned();
        inline.extend(dependencies(&text).with_context(|| format!("the `# /// script` block of {script} is wrong"))?);
    }
    Ok(Requirements { folder: folder.into(), inline, file: fs::read(folder.join(REQUIREMENTS_FILE)).ok() })
}

/// Those in a script's PEP 723 block.
fn dependencies(script: &str) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Block {
        #[serde(default)]
        dependencies: Vec<String>,
    }
    let mut lines = script.trim_start_matches('\u{feff}').lines().map(str::trim_end);
    if !lines.any(|line| line == "# /// script") {
        return Ok(Vec::new());
    }
    let comments: Vec<_> = lines.map_while(|line| line.strip_prefix('#')).collect();
    let end = comments.iter().position(|line| *line == " ///").context("it does not end with `# ///`")?;
    Ok(toml::from_str::<Block>(&comments[..end].join("\n"))
        .map_err(|error| anyhow!("{}", error.message()))?
        .dependencies)
}

impl Requirements {
    pub fn is_empty(&self) -> bool {
        self.inline.is_empty() && self.file.as_ref().is_none_or(|file| file.trim_ascii().is_empty())
    }

    pub fn install(&self, python: &str, say: Say) -> Result<Entry> {
        let name = self.name(python);
        let attempt = |environment: &Path| {
            if let Some((_, _, cause)) =
                FAILURE.lock().as_ref().filter(|it| it.0 == name && it.1.elapsed() < RETRY_AFTER)
            {
                bail!("{cause}");
            }
            say("installing the app's Python requirements, once");
            let made = self.make(python, environment);
            made.inspect_err(|error| *FAILURE.lock() = Some((name.clone(), Instant::now(), format!("{error:#}"))))
        };
        cache::entry("python", &name, attempt).context("its Python requirements cannot be installed")
    }

    /// It changes with the requirements, with the files that they name, and with the interpreter.
    fn name(&self, python: &str) -> String {
        let mut key = [self.inline.join("\n").into_bytes(), self.file.clone().unwrap_or_default()].join(&b'\n');
        for word in String::from_utf8_lossy(&key.clone()).split_whitespace() {
            key.extend(fs::read(self.folder.join(word)).unwrap_or_default());
        }
        let folders = env::var_os("PATH").unwrap_or_default();
        let interpreter = env::split_paths(&folders).find_map(|folder| folder.join(python).canonicalize().ok());
        key.extend(interpreter.unwrap_or_default().as_os_str().as_encoded_bytes());
        hex(digest(&key))
    }

    fn make(&self, python: &str, environment: &Path) -> Result<()> {
        run(Command::new(python).args(["-m", "venv"]).arg(environment))?;
        let mut pip = Command::new(environment.join(BIN).join("python"));
        pip.args(["-m", "pip", "install", "--quiet", "--no-input", "--no-cache-dir", "--disable-pip-version-check"]);
        pip.args(self.file.iter().flat_map(|_| ["-r", REQUIREMENTS_FILE])).arg("--").args(&self.inline);
        run(pip.current_dir(&self.folder))
    }
}

/// The error is the end of what the command printed.
fn run(command: &mut Command) -> Result<()> {
    let (mut printed, writer) = io::pipe()?;
    command.env_remove("SWING_CODE").stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    let mut child = Child::spawn(command).with_context(|| format!("cannot run {}", command.get_program().display()))?;
    // The command holds the pipe open for as long as it has it.
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let mut text = Vec::new();
    printed.read_to_end(&mut text)?;
    if child.wait()?.success() {
        return Ok(());
    }
    let text = String::from_utf8_lossy(&text);
    let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let error = lines.iter().rfind(|line| line.to_lowercase().starts_with("error"));
    bail!("{:.400}", error.map_or_else(|| lines[..lines.len().min(4)].join(" "), ToString::to_string))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inline_requirements_are_read_as_editors_save_them() {
        let script =
            "\u{feff}# /// script \r\n# dependencies = [\r\n#   'numpy>=2',\r\n#\r\n# ]\r\n# ///\r\nimport numpy";
        assert_eq!(dependencies(script).unwrap(), ["numpy>=2"]);
        assert!(dependencies("import os").unwrap().is_empty());
        assert!(dependencies("# /// script\n# dependencies = []\nimport os").is_err());
    }
}
