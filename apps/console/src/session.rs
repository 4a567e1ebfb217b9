//! What `run`, `map` and `join` share: a device, its flags, and one queue of all that happens to it.

use std::{
    ffi::OsString,
    net::SocketAddr,
    sync::{
        Arc,
        mpsc::{Receiver, SyncSender, sync_channel},
    },
    thread,
    time::Duration,
};

use anyhow::Result;
use swing_actors::{
    Device, DeviceConfig, Event, Home, Job, Network, Outcome,
    energy::EnergyConfig,
    net::{Code, Role},
};

use crate::{
    Console,
    graph_file::GraphApp,
    http::Http,
    map::MapApp,
    program::{Offers, Program},
    signals, terminal,
};

/// Each slot is a thread for every unit, and a process for every program.
pub(crate) const MAX_SLOTS: u32 = 1024;
const MAX_UNREAD: usize = 256;
/// The device's last events follow its stop at once, unless a unit is stuck.
const LAST_EVENTS_PATIENCE: Duration = Duration::from_millis(20);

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
    #[arg(long, value_name = "TIME", value_parser = crate::master::duration)]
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
    #[arg(long, value_name = "TIME", value_parser = crate::master::duration)]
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

/// From one tuple in eleven days to more than any source gives.
pub(crate) const RATES: std::ops::RangeInclusive<f64> = 1e-6..=1e9;

pub(crate) enum Happening {
    Event(Event),
    /// The first Ctrl-C or SIGTERM. A second ends the process.
    Interrupt,
    RunEnded(Box<Result<Outcome>>),
}

/// A device that has yet to start.
pub(crate) struct Plan {
    pub config: DeviceConfig,
    pub offers: Arc<Offers>,
    pub graphs: Arc<GraphApp>,
}

impl Plan {
    pub fn new(console: &Console, role: Role, code: Code, device: &DeviceArgs, streams: StreamArgs) -> Result<Self> {
        let offers = Offers::new(device.programs.iter().cloned());
        let graphs = Arc::new(GraphApp { parts: console.parts.clone(), offers: offers.clone() });
        let mut apps = console.apps.clone();
        apps.push(Arc::new(MapApp(offers.clone())));
        apps.push(graphs.clone());
        let defaults = DeviceConfig::new(Home::locate()?);
        let config = DeviceConfig {
            name: device.name.clone().unwrap_or(defaults.name),
            slots: device.slots.unwrap_or(defaults.slots),
            apps,
            network: Some(Network { code, role, listen: device.listen, mdns: !device.no_mdns, masters: Vec::new() }),
            inputs: streams.inputs,
            outputs: streams.outputs,
            append: streams.append,
            rate: streams.rate,
            span: streams.span,
            pace: device.pace,
            energy: device.energy.clone(),
            ..defaults
        };
        Ok(Self { config, offers, graphs })
    }
}

/// A running device. Dropping it makes the device leave.
pub(crate) struct Session {
    pub device: Device,
    pub offers: Arc<Offers>,
    pub happenings: Receiver<Happening>,
    sender: SyncSender<Happening>,
    #[cfg(unix)]
    _awake: crate::wake_lock::WakeLock,
}

impl Session {
    pub fn start(Plan { config, offers, .. }: Plan) -> Result<Self> {
        let (device, events) = Device::start(config)?;
        let (sender, happenings) = sync_channel(MAX_UNREAD);
        let forward = sender.clone();
        let forward = move || events.iter().try_for_each(|event| forward.send(Happening::Event(event)).ok());
        thread::Builder::new().name("events".into()).spawn(forward)?;
        let (mut first, aborted) = (Some(sender.clone()), device.clone());
        signals::on_interrupt(move || match first.take() {
            Some(sender) => drop(sender.try_send(Happening::Interrupt)),
            None => {
                aborted.abort();
                terminal::say("aborted");
                std::process::exit(1);
            }
        })?;
        Ok(Self {
            device,
            offers,
            happenings,
            sender,
            #[cfg(unix)]
            _awake: crate::wake_lock::WakeLock::take(),
        })
    }

    /// Starts being the master of `job`.
    pub fn run(&self, job: Job) -> Result<()> {
        let (device, sender) = (self.device.clone(), self.sender.clone());
        let run = move || drop(sender.send(Happening::RunEnded(Box::new(device.run(job)))));
        thread::Builder::new().name("run".into()).spawn(run)?;
        Ok(())
    }

    /// Takes the end of stdin for an interrupt, which comes even if the parent process is killed.
    pub fn interrupt_at_end_of_stdin(&self) -> Result<()> {
        let sender = self.sender.clone();
        thread::Builder::new().name("stdin".into()).spawn(move || {
            let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
            let _ = sender.send(Happening::Interrupt);
        })?;
        Ok(())
    }

    /// Leaves the swarm, and gives the events that have not been read.
    pub fn leave(&self) -> impl Iterator<Item = Event> {
        self.offers.stop();
        self.device.leave();
        std::iter::from_fn(|| self.happenings.recv_timeout(LAST_EVENTS_PATIENCE).ok())
            .filter_map(|happening| if let Happening::Event(event) = happening { Some(event) } else { None })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        drop(self.leave());
    }
}
