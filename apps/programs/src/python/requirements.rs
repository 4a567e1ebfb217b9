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
    inline.retain(|requirement| !is_swing(requirement));
    Ok(Requirements { folder: folder.into(), inline, file: fs::read(folder.join(REQUIREMENTS_FILE)).ok() })
}

/// The module comes with the binary, though `pip freeze` lists it. The index's `swing` is somebody else's package.
fn is_swing(requirement: &str) -> bool {
    let name = requirement.trim().split(|c: char| !c.is_alphanumeric() && !"-_./".contains(c)).next();
    matches!(&*name.unwrap_or_default().to_lowercase().replace(['_', '.'], "-"), "swing" | "swing-swarm")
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
        let is_idle = |line: &str| line.trim().is_empty() || line.trim().starts_with('#') || is_swing(line);
        self.inline.is_empty() && self.listed().lines().all(is_idle)
    }

    /// The text of the file, for looking at. It is pip that reads it, in whatever encoding it has.
    fn listed(&self) -> String {
        String::from_utf8_lossy(self.file.as_deref().unwrap_or_default()).trim_start_matches('\u{feff}').into()
    }

    pub fn install(&self, python: &Path, say: Say) -> Result<Entry> {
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
    fn name(&self, python: &Path) -> String {
        let mut key = [self.inline.join("\n").into_bytes(), self.file.clone().unwrap_or_default()].join(&b'\n');
        for word in String::from_utf8_lossy(&key.clone()).split_whitespace() {
            key.extend(fs::read(self.folder.join(word)).unwrap_or_default());
        }
        let folders = env::var_os("PATH").unwrap_or_default();
        let interpreter = env::split_paths(&folders).find_map(|folder| folder.join(python).canonicalize().ok());
        key.extend(interpreter.unwrap_or_default().as_os_str().as_encoded_bytes());
        hex(digest(&key))
    }

    fn make(&self, python: &Path, environment: &Path) -> Result<()> {
        // pip unpacks and builds here, so that nothing is written outside the cache.
        let scratch = environment.join("scratch");
        fs::create_dir(&scratch)?;
        run(Command::new(python).args(["-m", "venv"]).arg(environment).env("TMPDIR", &scratch))?;
        let mut pip = Command::new(environment.join(BIN).join("python"));
        pip.args(["-m", "pip", "install", "--quiet", "--no-input", "--no-cache-dir", "--disable-pip-version-check"]);
        let listed = self.listed();
        if listed.lines().any(is_swing) {
            let others: Vec<_> = listed.lines().filter(|line| !is_swing(line)).collect();
            fs::write(scratch.join(REQUIREMENTS_FILE), others.join("\n"))?;
            pip.arg("-r").arg(scratch.join(REQUIREMENTS_FILE));
        } else if self.file.is_some() {
            pip.args(["-r", REQUIREMENTS_FILE]);
        }
        run(pip.arg("--").args(&self.inline).env("TMPDIR", &scratch).current_dir(&self.folder))?;
        Ok(fs::remove_dir_all(scratch)?)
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

    #[test]
    fn swing_itself_is_never_installed() {
        assert!(["swing", " Swing_Swarm>=0.1", "swing-swarm @ file:///a.whl"].into_iter().all(is_swing));
        assert!(!["swingers", "swing-door", "./swing", "swing/a.whl", "# swing"].into_iter().any(is_swing));
    }
}
