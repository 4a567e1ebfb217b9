//! The flags that `run`, `map` and `join` share, and the values that files may also give.

use std::{ffi::OsString, net::SocketAddr, ops::RangeInclusive, time::Duration};

use swing_actors::energy::EnergyConfig;

use crate::{http::Http, program::Program};

/// Each slot is a thread for every unit, and a process for every program.
pub(crate) const MAX_SLOTS: u32 = 1024;
/// From one tuple in eleven days to more than any source gives.
pub(crate) const RATES: RangeInclusive<f64> = 1e-6..=1e9;

#[derive(clap::Args)]
#[command(next_help_heading = "Input and output")]
pub(crate) struct StreamArgs {
    /// What to read; it may repeat. With several sources, write SOURCE=X
    #[arg(long = "input", short = 'i', value_name = "X", allow_hyphen_values = true)]
    pub inputs: Vec<OsString>,
    /// Where to write the results, in place of stdout. With several sinks, write SINK=FILE
    #[arg(long = "output", short = 'o', value_name = "FILE", allow_hyphen_values = true)]
    pub outputs: Vec<OsString>,
    /// Add to the output instead of replacing it
    #[arg(long)]
    pub append: bool,
    /// Pace the input at N tuples a second, as a live source
    #[arg(long, value_name = "N", value_parser = rate)]
    pub rate: Option<f64>,
    /// How late live input may be before it is dropped [default: the app's own, or about 1s]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub span: Option<Duration>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "This device")]
pub(crate) struct DeviceArgs {
    /// Its name in reports [default: the host name]
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub name: Option<String>,
    /// How many tuples it works on at once; with 0 it hosts only sources and sinks [default: one per core, if memory allows]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=i64::from(MAX_SLOTS)))]
    pub slots: Option<u32>,
    /// Offer a program as a unit: one process per slot, a line in and a line out. The shell runs COMMAND
    #[arg(long = "unit", value_name = "NAME=COMMAND")]
    pub programs: Vec<Program>,
    /// Take at least this long over each tuple, to stand in for a slower device
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub pace: Option<Duration>,
    /// Where to listen; port 0 picks one. A loopback address turns mDNS off
    #[arg(long, value_name = "IP:PORT")]
    pub listen: Option<SocketAddr>,
    /// Neither announce nor look for masters by mDNS
    #[arg(long)]
    pub no_mdns: bool,
    /// Where to serve the dashboard and /metrics, or `off` [default: 127.0.0.1:7480, or the next free port]
    #[arg(long, value_name = "IP:PORT")]
    pub http: Option<Http>,
    #[command(flatten)]
    pub energy: EnergyConfig,
}

fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|rate| RATES.contains(rate)).ok_or("give a number above 0, such as 24 or 0.5")
}

pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    let time = swing_actors::parse_time(text);
    time.filter(|time| !time.is_zero() && *time <= YEAR).ok_or("give a time above 0, such as 500ms, 30s or 2min")
}
