//! Logs, which go to stderr and are quiet unless asked for.

use std::io::{self, Write};

use tracing_subscriber::EnvFilter;

use crate::terminal;

#[derive(clap::Args)]
#[command(next_help_heading = "Logging")]
pub(crate) struct Logging {
    /// Log what Swing does; repeat for more. RUST_LOG overrides it
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    verbose: u8,
    /// Write logs as JSON Lines
    #[arg(long, global = true)]
    log_json: bool,
}

impl Logging {
    pub fn start(self) {
        // A target matches by its start, so `swing` covers all of Swing's crates.
        let default = match self.verbose {
            0 => "off,swing=warn",
            1 => "warn,swing=info",
            2 => "info,swing=debug",
            _ => "debug,swing=trace",
        };
        let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(default));
        // These would log the logins and secret paths in the addresses of outputs.
        let silenced = ["ureq=off", "ureq_proto=off", "rumqttc=off"].into_iter().flat_map(str::parse);
        let filter = silenced.fold(filter, EnvFilter::add_directive);
        let logs = tracing_subscriber::fmt().with_env_filter(filter).log_internal_errors(false).with_writer(|| Stderr);
        // This fails only if the program has set up logs of its own, which then stand.
        let _ = if self.log_json { logs.json().try_init() } else { logs.with_ansi(terminal::has_colour()).try_init() };
    }
}

/// Writes above the progress bar.
struct Stderr;

impl Write for Stderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        terminal::above_bars(|| io::stderr().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
