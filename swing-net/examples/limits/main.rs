//! The limits that Swing's speed is measured against: what its transport does with no actors on top.
//!
//! `cargo run --release -p swing-net --example limits [SECONDS] [KIND...]` starts an echo process on
//! loopback for each kind and size, and prints one JSON object a line. The kinds:
//!
//! - `tcp`: plain TCP, unencrypted.
//! - `request-response`: libp2p as it comes, on TCP, Noise and yamux.
//! - `swing-net`: this crate.
//!
//! Tuples that are ready share a request, as they do in Swing, and every tuple comes back whole.

mod bare;
mod swing;
mod tcp;

use std::{
    env,
    error::Error,
    io::{self, BufRead, BufReader},
    net::SocketAddr,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

type Outcome<T> = Result<T, Box<dyn Error>>;

const KINDS: [&str; 3] = ["tcp", "request-response", "swing-net"];
const TUPLE_SIZES: [usize; 4] = [100, 6_000, 72_000, 1_000_000];
/// Small tuples fill a message up to this size.
const BATCH_BYTES: usize = 128 << 10;
/// Messages in flight, when measuring throughput.
const WINDOW: usize = 8;

/// One measurement: keep `window` messages of `bytes` in flight for `time`.
#[derive(Clone, Copy)]
struct Load {
    bytes: usize,
    window: usize,
    time: Duration,
}

/// Counts echoes, and says when to stop.
struct Tally {
    started: Instant,
    time: Duration,
    echoes: u32,
}

impl Tally {
    fn start(load: Load) -> Self {
        Self { started: Instant::now(), time: load.time, echoes: 0 }
    }

    fn count_and_go_on(&mut self) -> bool {
        self.echoes += 1;
        self.started.elapsed() < self.time
    }

    fn per_second(&self) -> f64 {
        f64::from(self.echoes) / self.started.elapsed().as_secs_f64()
    }
}

fn main() -> Outcome<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    if let [role, kind] = &args[..]
        && role == "echo"
    {
        return echo(kind);
    }
    let time = Duration::try_from_secs_f64(args.first().map_or(Ok(1.0), |seconds| seconds.parse())?)?;
    for kind in KINDS.into_iter().filter(|kind| args.len() < 2 || args.iter().any(|arg| arg == kind)) {
        for size in TUPLE_SIZES {
            let batch = (BATCH_BYTES / size).max(1);
            let rate = measure(kind, Load { bytes: batch * size, window: WINDOW, time })? * batch as f64;
            println!(r#"{{"kind":"{kind}","tuple_bytes":{size},"tuples_per_second":{rate:.0}}}"#);
        }
        let micros = 1e6 / measure(kind, Load { bytes: 6_000, window: 1, time })?;
        println!(r#"{{"kind":"{kind}","tuple_bytes":6000,"round_trip_us":{micros:.1}}}"#);
    }
    Ok(())
}

/// Messages a second, to a fresh echo process.
fn measure(kind: &str, load: Load) -> Outcome<f64> {
    let mut echo =
        Command::new(env::current_exe()?).args(["echo", kind]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let greeting = BufReader::new(echo.stdout.take().ok_or("no stdout")?).lines().next().ok_or("no address")??;
    let (address, code) = greeting.split_once(' ').ok_or("no address")?;
    let address: SocketAddr = address.parse()?;
    let rate = match kind {
        "tcp" => tcp::measure(address, load),
        "request-response" => block_on(bare::measure(address, load)),
        _ => block_on(swing::measure(address, code.parse()?, load)),
    };
    echo.wait()?;
    rate
}

/// Prints its address, then echoes until stdin closes.
fn echo(kind: &str) -> Outcome<()> {
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        std::process::exit(0);
    });
    match kind {
        "tcp" => tcp::echo(),
        "request-response" => block_on(bare::echo()),
        _ => block_on(swing::echo()),
    }
}

fn block_on<T>(work: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}
