//! `swing doctor`: checks what a device needs, and gives the fix for each thing that it lacks.

mod master;
mod network;
mod termux;

use std::{
    fmt::Display,
    fs,
    io::{self, Write},
    net::SocketAddr,
    process::ExitCode,
};

use anyhow::Result;
use swing_actors::net::{Code, PROTOCOL_VERSION, PeerAddress};
use swing_actors::{Home, energy, printable};

pub(crate) use self::master::ALLOW_LOCAL_NETWORK;
use crate::Console;

/// What one of the doctor's checks found.
#[derive(Clone, Debug)]
pub struct Finding {
    level: Level,
    subject: String,
    detail: String,
    fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Level {
    Ok,
    Warning,
    Failure,
}

impl Finding {
    /// All is well with `subject`, which is a word or two.
    pub fn ok(subject: &str, detail: impl Display) -> Self {
        Self { level: Level::Ok, subject: subject.into(), detail: detail.to_string(), fix: None }
    }

    /// Something is missing that only some uses need.
    pub fn warning(subject: &str, detail: impl Display, fix: impl Display) -> Self {
        Self { level: Level::Warning, fix: Some(fix.to_string()), ..Self::ok(subject, detail) }
    }

    /// The device cannot take part until this is mended. The doctor then exits with status 1.
    pub fn failure(subject: &str, detail: impl Display, fix: impl Display) -> Self {
        Self { level: Level::Failure, ..Self::warning(subject, detail, fix) }
    }

    fn print(&self) -> io::Result<()> {
        let level = match self.level {
            Level::Ok => "ok",
            Level::Warning => "warn",
            Level::Failure => "FAIL",
        };
        let mut out = io::stdout();
        writeln!(out, "{level:<4}  {:<10}  {}", printable(&self.subject), printable(&self.detail))?;
        self.fix.iter().try_for_each(|fix| writeln!(out, "{:<16}  fix: {}", "", printable(fix)))
    }
}

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  swing doctor\n  swing doctor 7kq2mx-04tvze-h9cb3a --peer 192.168.1.20")]
pub(crate) struct DoctorArgs {
    /// The swarm code to try [default: SWING_CODE, or the remembered one]
    code: Option<String>,
    /// Check that this master can be reached, and that it has the same code and version
    #[arg(long, value_name = "HOST[:PORT]")]
    peer: Option<PeerAddress>,
    /// The address to listen on, as for `join`. A loopback address turns mDNS off
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<SocketAddr>,
    /// Do not check multicast or search for masters
    #[arg(long)]
    no_mdns: bool,
}

pub(crate) fn run(console: &Console, args: DoctorArgs) -> Result<ExitCode> {
    let mut levels = Vec::new();
    let mut tell = |findings: Vec<Finding>| {
        levels.extend(findings.iter().map(|finding| finding.level));
        findings.iter().try_for_each(Finding::print)
    };
    let (version, os, arch) = (env!("CARGO_PKG_VERSION"), std::env::consts::OS, std::env::consts::ARCH);
    let version = Finding::ok("version", format_args!("{version}, protocol {PROTOCOL_VERSION}, on {arch} {os}"));
    let home = Home::locate()?;
    let (code, found_code) = code(args.code.as_deref(), &home);
    tell(vec![version, storage(&home), found_code, network::interfaces()])?;

    let mdns = !args.no_mdns && args.listen.is_none_or(|listen| !listen.ip().is_loopback());
    let search = master::Search { code, listen: args.listen, home };
    if mdns {
        tell(network::discovery(&search))?;
    }
    if let Some(peer) = &args.peer {
        tell(vec![master::check(&search, peer)])?;
    }
    if energy::on_termux() {
        tell(termux::check())?;
    }
    console.checks.iter().try_for_each(|check| tell(check()))?;

    let count = |level| levels.iter().filter(|&&found| found == level).count();
    let summary = match (count(Level::Failure), count(Level::Warning)) {
        (0, 0) => "All is well.".into(),
        (0, warnings) => format!("No failures. Warnings: {warnings}."),
        (failures, warnings) => format!("Failures: {failures}. Warnings: {warnings}."),
    };
    writeln!(io::stdout(), "\n{summary}")?;
    Ok(if count(Level::Failure) == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn storage(home: &Home) -> Finding {
    for folder in [home.config_dir(), home.cache_dir()] {
        if let Err(error) = fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder)) {
            let detail = format_args!("cannot write in {}: {error}", folder.display());
            return Finding::failure("storage", detail, "set SWING_HOME to a folder that this user may write in");
        }
    }
    Finding::ok("storage", home.config_dir().display())
}

fn code(given: Option<&str>, home: &Home) -> (Option<Code>, Finding) {
    const FIX: &str = "run `swing code` on the master, and `swing join CODE` here";
    let code = match given {
        Some(given) => given.parse().map(Some).map_err(anyhow::Error::from),
        None => crate::code::current(home),
    };
    match code {
        Ok(Some(code)) => (Some(code), Finding::ok("code", "this device has a swarm code")),
        Ok(None) => (None, Finding::warning("code", "this device has no swarm code yet; a master makes its own", FIX)),
        Err(error) => (None, Finding::failure("code", format_args!("{error:#}"), FIX)),
    }
}
