//! A run to disturb: numbered lines, fed steadily through two units that only workers host.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Write},
    path::Path,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use rustix::fs::{CWD, Mode, mkfifoat};
use serde_json::Value;
use tempfile::TempDir;

use crate::{
    support::{Finished, Launch, Process, json_file, swing, wait_until},
    testbed::Host,
};

const GRAPH: &str = "
[source.numbers]
[unit.first]
from = 'numbers'
format = 'text'
[unit.second]
from = 'first'
format = 'text'
[sink.out]
from = 'second'
";

/// Both units of the graph.
pub const BOTH: &[&str] = &["first", "second"];
/// For a run in which units are held on purpose, and must not be taken for hung.
pub const NO_DEADLINE: [&str; 2] = ["--unit-timeout", "1h"];
/// A camera's pace.
const FRAME_TIME: Duration = Duration::from_micros(1_000_000 / 24);
/// The feed waits when this far ahead, or a busy machine would build a backlog that takes minutes.
const MAX_AHEAD: usize = 48;

#[derive(Default)]
struct Feed {
    padding: AtomicUsize,
    flooding: AtomicBool,
    paused: AtomicBool,
    ended: AtomicBool,
    fed: AtomicUsize,
}

#[derive(Default)]
struct Results {
    arrivals: Vec<Instant>,
    first_wrong: Option<String>,
}

/// A master with no slots, its input, and a check of each result as it comes.
pub struct Rig {
    /// The master's process.
    pub master: Process,
    dir: TempDir,
    feed: Arc<Feed>,
    results: Arc<Mutex<Results>>,
    reader: Option<JoinHandle<()>>,
}

impl Rig {
    /// Starts the master on loopback.
    pub fn start(args: &[&str]) -> Self {
        Self::launch(swing(["run"]), args, Launch::start)
    }

    /// Starts the master on a host of the testbed.
    pub fn start_on(host: &Host, args: &[&str]) -> Self {
        Self::launch(host.swing(["run"]), args, Launch::start)
    }

    /// Completes a `swing run` command, and has `start` start it.
    pub fn launch(run: Launch, args: &[&str], start: impl FnOnce(Launch) -> Process) -> Self {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("chain.toml"), GRAPH).unwrap();
        let input = dir.path().join("numbers");
        mkfifoat(CWD, &input, Mode::RUSR | Mode::WUSR).unwrap();
        let (output, stdout) = io::pipe().unwrap();
        let run = run.args(["chain.toml", "--input", "numbers", "--slots", "0", "--report", "report.json"]);
        let master = start(run.args(args).dir(&dir).stdout(stdout));

        let (feed, results) = (Arc::<Feed>::default(), Arc::<Mutex<Results>>::default());
        let (feeding, watched, checking) = (feed.clone(), results.clone(), results.clone());
        thread::spawn(move || feed_lines(&input, &feeding, &watched));
        let reader = thread::spawn(move || check_results(BufReader::new(output), &checking));
        Self { master, dir, feed, results, reader: Some(reader) }
    }

    /// How many lines have been fed.
    pub fn fed(&self) -> usize {
        self.feed.fed.load(SeqCst)
    }

    /// How many results have come.
    pub fn delivered(&self) -> usize {
        self.results.lock().unwrap().arrivals.len()
    }

    /// Makes later lines longer by this many bytes.
    pub fn pad(&self, bytes: usize) {
        self.feed.padding.store(bytes, SeqCst);
    }

    /// Feeds as fast as the master reads.
    pub fn flood(&self) {
        self.feed.flooding.store(true, SeqCst);
    }

    /// Stops feeding, or goes on.
    pub fn pause(&self, paused: bool) {
        self.feed.paused.store(paused, SeqCst);
    }

    /// Waits until all that was fed so far has come out, and a few lines more.
    #[track_caller]
    pub fn flows(&self) {
        self.reaches(self.fed() + 3);
    }

    /// Waits for this many results in all.
    #[track_caller]
    pub fn reaches(&self, count: usize) {
        wait_until("the output flows", || self.delivered() >= count);
    }

    /// The longest time between two results, of those that came after `since`.
    pub fn longest_pause(&self, since: Instant) -> Duration {
        let results = self.results.lock().unwrap();
        let gaps = results.arrivals.windows(2).filter(|pair| pair[1] >= since).map(|pair| pair[1] - pair[0]);
        gaps.max().unwrap_or_default()
    }

    /// A worker on loopback, which knows the master's address.
    pub fn worker(&self, name: &str, units: &[&str]) -> Worker {
        Worker::start(self.master.worker(name), units, "")
    }

    /// A worker on a host of the testbed, which must find the master by mDNS.
    pub fn worker_on(&self, host: &Host, name: &str, units: &[&str]) -> Worker {
        Worker::start(self.joining(host, name), units, "")
    }

    /// The start of such a worker's command.
    pub fn joining(&self, host: &Host, name: &str) -> Launch {
        host.swing(["join", &self.master.join_command().code, "--name", name])
    }

    /// Waits until the master has said this often that a device joined.
    #[track_caller]
    pub fn joined(&self, name: &str, times: usize) {
        self.master.wait_for_nth_stderr(&format!("{name} joined"), times);
    }

    /// Ends the input, and asserts that every line came out right, once and in order.
    #[track_caller]
    pub fn finish(&mut self) -> Finished {
        self.feed.ended.store(true, SeqCst);
        let finished = self.master.wait().success();
        self.reader.take().unwrap().join().unwrap();
        assert_eq!(self.results.lock().unwrap().first_wrong, None);
        assert_eq!(self.delivered(), self.fed());
        let report = json_file(self.dir.path().join("report.json"));
        assert_eq!([&report["emitted"], &report["delivered"]], [self.fed(); 2], "{report}");
        finished
    }

    /// Like [`Self::finish`], and asserts that no device was given up on the way.
    #[track_caller]
    pub fn finish_with_everyone(&mut self) {
        let stderr = self.finish().stderr;
        assert!(!stderr.lines().any(|line| line.ends_with(" left")), "{stderr}");
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.feed.ended.store(true, SeqCst);
    }
}

fn feed_lines(input: &Path, feed: &Feed, results: &Mutex<Results>) -> io::Result<()> {
    let mut input = File::options().write(true).open(input)?;
    let mut due = Instant::now();
    while !feed.ended.load(SeqCst) {
        let is_behind = results.lock().unwrap().arrivals.len() + MAX_AHEAD <= feed.fed.load(SeqCst);
        if feed.flooding.load(SeqCst) || !(is_behind || feed.paused.load(SeqCst)) {
            let line = format!("{}{}\n", ".".repeat(feed.padding.load(SeqCst)), feed.fed.load(SeqCst));
            input.write_all(line.as_bytes())?;
            feed.fed.fetch_add(1, SeqCst);
        }
        if !feed.flooding.load(SeqCst) {
            due = (due + FRAME_TIME).max(Instant::now());
            thread::sleep(due.saturating_duration_since(Instant::now()));
        }
    }
    Ok(())
}

fn check_results(output: impl BufRead, results: &Mutex<Results>) {
    for (seq, line) in output.lines().map_while(Result::ok).enumerate() {
        let result: Value = serde_json::from_str(&line).unwrap_or_default();
        let value = result["result"].as_str().map(|value| value.trim_start_matches('.'));
        let mut results = results.lock().unwrap();
        results.arrivals.push(Instant::now());
        if result["seq"] != seq || value != Some(&format!("{seq} first second")) {
            results.first_wrong.get_or_insert(format!("result {seq} is {line}"));
        }
    }
}

/// A worker with one slot for each unit. A unit adds its name to each line, and logs that it began.
pub struct Worker {
    /// Its process.
    pub process: Process,
    dir: TempDir,
}

impl Worker {
    /// `quirk` is shell code that each unit runs before it answers `$line`, in a folder of its own.
    pub fn start(joining: Launch, units: &[&str], quirk: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let offer = |unit| {
            let hold = "while [ -e hold ]; do : > held; sleep 0.05; done";
            format!("--unit={unit}=while read -r line; do echo >> log; {hold}\n{quirk}\necho \"$line {unit}\"; done")
        };
        let process = joining.dir(&dir).args(["--slots", &units.len().to_string()]).args(units.iter().map(offer));
        Self { process: process.start(), dir }
    }

    /// How many tuples its units have begun.
    pub fn begun(&self) -> u64 {
        fs::metadata(self.dir.path().join("log")).map_or(0, |log| log.len())
    }

    /// Waits until it begins another tuple.
    #[track_caller]
    pub fn works(&self) {
        let before = self.begun();
        wait_until("the worker begins a tuple", || self.begun() > before);
    }

    /// Makes its units stop in the middle of their next tuple, and waits until one has.
    #[track_caller]
    pub fn hold(&self) {
        fs::write(self.dir.path().join("hold"), "").unwrap();
        wait_until("a unit is held", || self.has("held"));
    }

    /// Undoes [`Self::hold`].
    pub fn release(&self) {
        fs::remove_file(self.dir.path().join("hold")).unwrap();
    }

    /// Whether its units have made a file of this name.
    pub fn has(&self, file: &str) -> bool {
        self.dir.path().join(file).exists()
    }
}

/// What a process holds, as Linux reports it.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    /// Resident memory.
    pub kilobytes: u64,
    /// Its threads.
    pub threads: u64,
    /// Its open files and sockets.
    pub descriptors: u64,
}

impl Footprint {
    /// Measures a running process.
    pub fn of(process: &Process) -> Self {
        let status = fs::read_to_string(format!("/proc/{}/status", process.pid())).unwrap();
        let field = |name| status.split_whitespace().skip_while(|&word| word != name).nth(1).unwrap().parse().unwrap();
        let descriptors = fs::read_dir(format!("/proc/{}/fd", process.pid())).unwrap().count() as u64;
        Self { kilobytes: field("VmRSS:"), threads: field("Threads:"), descriptors }
    }
}
