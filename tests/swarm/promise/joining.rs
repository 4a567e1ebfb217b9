//! Devices that come too late, cannot do their part, or have no room.

use crate::support::{Folder, Process, map_through, new_code, numbers, swing, wait_until};

const EARLIER: &str = "an earlier result\n";

/// A run that has written 100 results.
fn run_under_way() -> Process {
    let mut master = map_through("cat").start();
    master.feed(numbers(100));
    master.wait_for_lines(100);
    master
}

#[test]
fn a_master_keeps_asking_a_full_worker_until_there_is_room() {
    const MOST_RUNS: usize = 64;
    let code = new_code();
    let master = |n| swing(["map", "u", "--slots", "0", "--name", &format!("m{n}")]).env("SWING_CODE", &code).start();
    let mut masters: Vec<_> = (0..=MOST_RUNS).map(master).collect();
    let peers = masters.iter().flat_map(|master| ["--peer".into(), master.join_command().peer]);
    let worker = swing(["join", &code, "--name", "pi", "--slots", "1", "--unit", "u=tr a b"]).args(peers).start();

    let refusal = "pi cannot take part: it serves 64 runs already";
    worker.wait_for_nth_stderr("working on map", MOST_RUNS);
    wait_until("a master is declined", || masters.iter().any(|master| master.stderr().contains(refusal)));
    let mut declined = masters.extract_if(.., |master| master.stderr().contains(refusal)).next().unwrap();
    declined.feed("a\n");
    declined.wait_for_stderr("waiting for a device that can host `u`");
    assert_eq!(declined.stdout(), "");

    masters[0].feed("aa\n");
    assert_eq!(masters[0].finish().success().text(), "bb\n");
    let finished = declined.finish().success();
    assert_eq!(finished.text(), "b\n");
    assert_eq!(finished.stderr.matches(refusal).count(), 1, "{}", finished.stderr);
}

#[test]
fn a_late_watcher_does_not_replace_earlier_results() {
    let (folder, mut master) = (Folder::with([("out.txt", EARLIER)]), run_under_way());
    let mut watcher = master.worker("wall").args(["--slots", "0", "--output", "out.txt"]).dir(&folder).start();
    master.wait_for_stderr("it came late");
    master.feed("100\n");
    let refused = watcher.wait().exits(1);
    assert!(refused.last_line().contains("out.txt holds earlier results"), "{}", refused.stderr);
    assert_eq!(folder.read("out.txt"), EARLIER);
    let finished = master.finish().exits(1);
    assert_eq!(finished.text(), numbers(101));
    assert!(finished.last_line().contains("wall: out.txt holds earlier results"), "{}", finished.stderr);
}

#[test]
fn a_late_watcher_that_appends_says_where_its_results_start() {
    let (folder, mut master) = (Folder::with([("out.txt", EARLIER)]), run_under_way());
    let watcher = master.worker("wall").args(["--slots", "0", "--output", "out.txt", "--append"]);
    let mut watcher = watcher.dir(&folder).start();
    master.wait_for_stderr("it came late");
    master.feed("100\n");
    assert_eq!(master.finish().success().text(), numbers(101));
    watcher.wait_for_stderr("finished with");
    watcher.signal("TERM");
    let finished = watcher.wait().exits(1);
    assert!(finished.last_line().contains("starts at seq 100"), "{}", finished.stderr);
    assert_eq!(folder.read("out.txt"), format!("{EARLIER}100\n"));
}

#[test]
fn a_worker_whose_input_will_not_open_does_not_start_the_run() {
    let folder = Folder::with([("gone.txt", "0\n"), ("there.txt", "1\n")]);
    let mut master = map_through("cat").args(["--min-workers", "1"]).input("").start();
    let worker = |name, input| master.worker(name).args(["--unit", "u=cat", "--input", input]).dir(&folder);
    let (unfit, fit) = (worker("unfit", "gone.txt"), worker("fit", "there.txt"));
    // The file goes after the worker has started, and before its run opens it.
    master.signal("STOP");
    let mut unfit = unfit.start();
    unfit.wait_for_stderr("is looking for a master");
    std::fs::remove_file(folder.join("gone.txt")).unwrap();
    master.signal("CONT");
    let failed = unfit.wait().exits(1);
    assert!(failed.last_line().contains("gone.txt"), "{}", failed.stderr);
    master.wait_for_stderr("gone.txt");

    // Had the run started, its own input would have ended it by now, without this worker's line.
    let _fit = fit.start();
    assert_eq!(master.finish().success().text(), "1\n");
}
