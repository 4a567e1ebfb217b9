//! Where results go: files, `--resume`, and outputs that fail.

use std::{
    fs,
    io::{BufRead, BufReader},
};

use crate::support::{Folder, Launch, is_running, json_file, map_through, numbers, swing, wait_until};

/// Each line gives two results. The program holds line 60 back for as long as `gate` exists.
const TWICE: &str = r#"
[source.text]
[unit.twice]
from = "text"
command = '''while read l; do while [ "$l" = '"60"' ] && [ -e gate ]; do sleep 0.02; done; echo "[$l,$l]"; done'''
many = true
[sink.results]
from = "twice"
"#;

fn twice(folder: &Folder, output: &str) -> Launch {
    swing(["run", "graph.toml", "--input", "in.txt", "--slots", "1", "--output", output]).dir(folder)
}

#[test]
fn a_killed_run_resumes_to_the_output_of_an_undisturbed_one() {
    let folder = Folder::with([("graph.toml", TWICE), ("in.txt", &numbers(100))]);
    twice(&folder, "whole.jsonl").run().success();
    let whole = folder.read("whole.jsonl");
    assert_eq!(whole.lines().count(), 200);

    fs::write(folder.join("gate"), "").unwrap();
    let mut master = twice(&folder, "out.jsonl").args(["--resume", "--unit-timeout", "10min"]).start();
    wait_until("the results before the gate are out", || folder.read("out.jsonl").lines().count() == 120);
    master.kill();
    fs::remove_file(folder.join("gate")).unwrap();
    twice(&folder, "out.jsonl").args(["--resume", "--report", "report.json"]).run().success();
    assert_eq!(folder.read("out.jsonl"), whole);
    assert_eq!(json_file(folder.join("report.json"))["delivered"], 40);

    let between_a_tuples_lines: usize = whole.split_inclusive('\n').take(31).map(str::len).sum();
    for cut in [between_a_tuples_lines, between_a_tuples_lines + 9, whole.len()] {
        fs::write(folder.join("out.jsonl"), &whole[..cut]).unwrap();
        twice(&folder, "out.jsonl").arg("--resume").run().success();
        assert_eq!(folder.read("out.jsonl"), whole, "cut at {cut}");
    }
}

#[test]
fn only_swings_own_results_are_resumed() {
    let folder = Folder::with([("graph.toml", TWICE), ("in.txt", "a\n"), ("other.jsonl", "{\"id\":1}\n{\"id\"")]);
    twice(&folder, "out.txt").arg("--resume").run().exits(2).says(".jsonl");
    twice(&folder, "other.jsonl").arg("--resume").run().exits(1).says("line 1");
    assert_eq!(folder.read("other.jsonl"), "{\"id\":1}\n{\"id\"");
}

#[test]
fn appended_results_start_on_a_line_of_their_own() {
    let folder = Folder::with([("graph.toml", TWICE), ("in.txt", "a\n"), ("out.jsonl", "{\"sour")]);
    twice(&folder, "out.jsonl").arg("--append").run().success();
    let line = "{\"source\":\"in.txt\",\"seq\":0,\"result\":\"a\"}\n";
    assert_eq!(folder.read("out.jsonl"), format!("{{\"sour\n{line}{line}"));
}

#[test]
fn an_input_is_never_overwritten() {
    let folder = Folder::with([("graph.toml", TWICE), ("in.txt", "a\n")]);
    fs::hard_link(folder.join("in.txt"), folder.join("hard")).unwrap();
    std::os::unix::fs::symlink("in.txt", folder.join("soft")).unwrap();
    for output in ["./in.txt", "hard", "soft", "results=in.txt", "graph.toml"] {
        twice(&folder, output).run().exits(2).says("is an input");
    }
    twice(&folder, "out.jsonl").args(["--report", "in.txt"]).run().exits(2).says("is an input");
    twice(&folder, "out.jsonl").args(["--report", "out.jsonl"]).run().exits(2).says("twice");
    assert_eq!((folder.read("in.txt"), folder.read("graph.toml")), ("a\n".into(), TWICE.into()));
}

#[test]
fn a_missing_input_leaves_the_old_output_alone() {
    let folder = Folder::with([("graph.toml", TWICE), ("out.jsonl", "precious\n")]);
    twice(&folder, "out.jsonl").run().exits(1).says("in.txt");
    assert_eq!(folder.read("out.jsonl"), "precious\n");
}

fn assert_programs_gone(stderr: &str) {
    assert!(!stderr.contains("panicked"), "{stderr}");
    let programs: Vec<u32> = stderr.lines().filter_map(|line| line.strip_prefix("[u] ")?.parse().ok()).collect();
    assert!(!programs.is_empty());
    wait_until("the programs have gone", || !programs.iter().any(|&pid| is_running(pid)));
}

#[test]
fn a_closed_stdout_stops_the_run() {
    let (reader, writer) = std::io::pipe().unwrap();
    let mut master = map_through("echo $$ >&2; exec cat").input(numbers(1_000_000)).stdout(writer).start();
    assert_eq!(BufReader::new(reader).lines().next().unwrap().unwrap(), "0");
    assert_programs_gone(&master.finish().exits(1).says("stdout was closed").stderr);
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_stops_the_run() {
    let full = || map_through("echo $$ >&2; exec cat").input(numbers(1000));
    let stdout = fs::OpenOptions::new().write(true).open("/dev/full").unwrap();
    for launch in
        [full().args(["--output", "/dev/full"]), full().args(["--report", "/dev/full"]), full().stdout(stdout)]
    {
        assert_programs_gone(&launch.run().exits(1).says("No space left").stderr);
    }
}
