//! One tuple takes far longer than the others.

use std::{fs, thread, time::Duration};

use serde_json::json;

use crate::support::{Folder, counts, graph_through, json_file, map_through, numbers, swing, wait_until};

/// Logs each line that it begins, and stays in the line `20` until there is a file `go`.
const STICKS: &str =
    "while read n; do echo $n >> begun; until [ $n != 20 -o -e go ]; do sleep 0.1; done; echo $n; done";

fn times_begun(folder: &Folder) -> usize {
    folder.read("begun").lines().filter(|line| *line == "20").count()
}

#[test]
fn an_impure_unit_runs_a_slow_line_once_and_the_run_names_it() {
    let folder = Folder::with([]);
    let master = map_through(STICKS).args(["--name", "desk", "--min-workers", "1"]).dir(&folder);
    let mut master = master.input(numbers(60)).start();
    let _worker = master.worker("pi").arg(format!("--unit=u={STICKS}")).dir(&folder).start();
    let waiting = master.wait_for_stderr("--unit-timeout");
    assert!(waiting.contains("seq 20 of stdin"), "{waiting}");
    assert!(waiting.contains("`u` on desk") || waiting.contains("`u` on pi"), "{waiting}");
    // That is said after 5 s. By 12 s any limit that was guessed from the other lines has passed.
    thread::sleep(Duration::from_secs(7));
    fs::write(folder.join("go"), "").unwrap();

    assert_eq!(master.finish().success().text(), numbers(60));
    assert_eq!((times_begun(&folder), folder.read("begun").lines().count()), (1, 60));
}

#[test]
fn a_pure_tuple_that_hangs_fails_after_three_overruns() {
    fails_after_three_overruns(&["--unit-timeout", "2s"], Duration::ZERO);
}

#[test]
#[ignore = "needs 146 s, for learned limits of 2, 16 and 128 s"]
fn a_pure_tuple_that_hangs_fails_after_three_learned_limits() {
    fails_after_three_overruns(&[], Duration::from_secs(120));
}

/// The last try is known to last at least `last_try`, which may be more than one wait allows.
fn fails_after_three_overruns(args: &[&str], last_try: Duration) {
    let folder = Folder::with([]);
    let map = map_through(STICKS).args(["--pure", "--report", "report.json"]).args(args).dir(&folder);
    let mut master = map.input(numbers(60)).start();
    wait_until("the line is tried a third time", || times_begun(&folder) >= 3);
    thread::sleep(last_try);
    let finished = master.finish().exits(1);
    assert_eq!(finished.text(), numbers(60).replace("\n20\n", "\n"));
    let line = finished.last_line();
    assert!(line.contains("seq 20 of stdin") && line.contains("--unit-timeout"), "{line}");
    assert_eq!(times_begun(&folder), 3);
    assert_eq!(counts(&json_file(folder.join("report.json"))), [60, 59, 0, 1]);
}

#[test]
fn the_unit_timeout_holds_for_a_stateful_unit() {
    let folder = graph_through(&format!("command = '{STICKS}'\nstateful = true"));
    let run = swing(["run", "graph.toml", "--input", "-", "--unit-timeout", "2s"]).dir(&folder);
    let finished = run.input(numbers(30)).run().exits(1);
    let mut rows = finished.json_lines();
    let failure = rows.remove(20);
    let error = failure["error"].as_str().unwrap();
    assert!(failure["seq"] == 20 && error.contains("lost its state") && error.contains("--unit-timeout"), "{failure}");
    let others = (0..30).filter(|n| *n != 20).map(|n| json!({"source": "stdin", "seq": n, "result": n}));
    assert_eq!(rows, others.collect::<Vec<_>>());
    assert!(finished.last_line().contains("stdin are incomplete from seq 20"), "{}", finished.stderr);
    assert_eq!(times_begun(&folder), 1);
}
