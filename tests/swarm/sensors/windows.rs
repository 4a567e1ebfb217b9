//! Every reading is counted once, in the window in which it was taken.

use serde_json::Value;

use super::{recording::Recording, swarm, total, wait_for_result};
use crate::support::{Folder, Process, json_file, json_lines, swing, wait_until};

/// A pipe that is named by its path is live input.
const LIVE: [&str; 2] = ["--input", "/dev/stdin"];

fn master(window: &str) -> Process {
    swing(["run", "sensors", "--window", window, "--name", "hub", "--min-workers", "1"]).args(LIVE).start()
}

fn names(result: &Value, field: &str, name: &str) -> bool {
    result[field].as_array().is_some_and(|names| names.contains(&name.into()))
}

/// Feeds a reading and then a line that is refused, whose warning shows that the reading has been taken in.
fn feed_and_wait(process: &mut Process, reading: &str) {
    process.feed(format!("{reading}\nmark\n"));
    process.wait_for_stderr("is \"mark\"");
}

#[test]
fn a_device_that_hears_no_master_keeps_its_own_windows() {
    let mut master = master("100ms");
    let ticks = "exec:i=0; while :; do i=$((i+1)); echo tick $i; echo $i > count; sleep 0.05; done";
    let folder = Folder::with([]);
    let _worker =
        master.worker("pi").args(["--input", &ticks.replace("count", &folder.join("count").to_string_lossy())]).start();
    let count = || folder.read("count").trim().parse::<u32>().unwrap_or(0);
    wait_for_result(&master, |result| result["readings"]["tick"].as_object().map(drop));
    master.signal("STOP");
    let frozen_at = wait_for_count(count, 1);
    let thawed_at = wait_for_count(count, frozen_at + 60);
    master.signal("CONT");
    wait_for_result(&master, |result| (result["readings"]["tick"]["max"].as_f64()? > thawed_at.into()).then_some(()));
    master.signal("INT");
    let results = master.finish().success().json_lines();
    let most = results.iter().filter_map(|result| result["readings"]["tick"]["count"].as_u64()).max().unwrap();
    assert!(most < 30, "{most} readings are in one window");
    let (count, sum) = total(&results, "tick");
    assert_eq!(sum, count * (count + 1.0) / 2.0, "each tick counts once");
}

fn wait_for_count(count: impl Fn() -> u32, least: u32) -> u32 {
    crate::support::poll(|| Some(count()).filter(|count| *count >= least)).unwrap()
}

#[test]
fn the_open_window_is_delivered_by_a_device_that_leaves_and_by_a_run_that_is_interrupted() {
    let folder = Folder::with([]);
    let run = swing(["run", "sensors", "--window", "1h", "--name", "hub", "--min-workers", "2", "--report"]);
    let mut master = run.arg(folder.join("report.json")).args(LIVE).start();
    let [mut leaver, mut stayer] = ["leaver", "stayer"].map(|name| master.worker(name).args(LIVE).start());
    feed_and_wait(&mut master, "heat 1");
    feed_and_wait(&mut leaver, "heat 20");
    feed_and_wait(&mut stayer, "heat 300");
    leaver.signal("TERM");
    assert!(!leaver.wait().stderr.contains("may lack"));
    master.signal("INT");
    let results = master.wait().json_lines();
    assert_eq!(total(&results, "heat"), (3.0, 321.0));
    assert_eq!((results.len(), &results[0]["missing"]), (1, &Value::Array(Vec::new())));
    let report = json_file(folder.join("report.json"));
    assert!(report["devices"].as_array().unwrap().iter().all(|device| device["processed"] != 0), "{report}");
}

#[test]
fn a_device_is_missing_until_it_returns_unless_it_said_goodbye() {
    let mut master = master("50ms");
    let [mut killed, mut polite] = ["killed", "polite"].map(|name| master.worker(name).start());
    wait_for_result(&master, |result| {
        (names(result, "devices", "killed") && names(result, "devices", "polite")).then_some(())
    });
    polite.signal("TERM");
    polite.finish().success();
    killed.kill();
    master.wait_for_stderr("killed left");
    let seen = master.stdout().lines().count();
    master.wait_for_lines(seen + 20);
    let later = json_lines(master.stdout().lines().nth(seen + 18).unwrap());
    assert_eq!(later[0]["missing"], serde_json::json!(["killed"]));
    let _again = master.worker("killed").start();
    let since = later[0]["window"].as_u64();
    wait_for_result(&master, |it| {
        (it["window"].as_u64() > since && it["missing"] == serde_json::json!([])).then_some(())
    });
    master.signal("INT");
    master.finish().success();
}

#[test]
fn a_device_that_is_started_again_goes_on_with_its_replay() {
    let recording = Recording::made_up(2, 50);
    let mut processes = swarm(&recording, 2, 0.2, &[]);
    processes[0].wait_for_lines(3);
    processes[1].kill();
    processes[0].wait_for_stderr("d1 left");
    let [_, name, input @ ..] = recording.arguments(1, 0.2);
    let _again = processes[0].worker(&name).args(input).start();
    recording.check(&processes[0].finish().success().json_lines(), None);
}

#[test]
fn a_device_goes_on_when_one_of_its_programs_fails() {
    let mut master = master("50ms");
    let mut worker = master.worker("pi").args(["--input", "probe=exec:exit 3"]).args(LIVE).start();
    master.wait_for_stderr("pi: the input probe has stopped: the program failed");
    worker.feed("heat 7\n");
    wait_until("the other input is counted", || master.stdout().contains("heat"));
    assert!(worker.is_running());
    master.signal("INT");
    master.finish().exits(1).says("pi: the input probe has stopped");
}
