//! `swing map`: any bytes, in order, on any number of devices.

use crate::support::{Folder, json_file, map_through, numbers, swing};

#[test]
fn lines_come_back_byte_for_byte() {
    let awkward = b"\xef\xbb\xbfcrlf\r\n\n\n\xff\xfe not UTF-8\n\0\x03\x04\x1b[2J\r\x7f\n  padded\t\nno final newline";
    for input in [&awkward[..], b"", b"\n"] {
        let mut master = swing(["map", "u", "--slots", "0"]).input(input).start();
        let _worker = master.worker("pi").args(["--unit", "u=cat"]).start();
        assert_eq!(master.finish().success().stdout, input);
    }
}

#[test]
fn long_lines_and_large_batches_do_not_block_the_pipes() {
    let input = numbers(50_000) + &"x".repeat(17 << 20) + "\n" + &format!("{}\n", "y".repeat(100_000)).repeat(50);
    assert!(map_through("cat").input(&*input).run().success().text() == input);
}

#[test]
fn workers_share_the_lines_and_the_report_adds_up() {
    let folder = Folder::with([]);
    let master = swing(["map", "u", "--slots", "0", "--min-workers", "2", "--policy", "round-robin"]);
    let mut master = master.args(["--report", "report.json"]).dir(&folder).input(numbers(5000)).start();
    let _workers = ["a", "b"].map(|name| master.worker(name).args(["--unit", "u=sed s/^/+/"]).start());
    let expected: String = numbers(5000).lines().map(|line| format!("+{line}\n")).collect();
    assert!(master.finish().success().says("5000 of 5000 delivered").text() == expected);

    let report = json_file(folder.join("report.json"));
    assert_eq!(
        ["emitted", "delivered", "dropped", "failed"].map(|key| report[key].as_u64().unwrap()),
        [5000, 5000, 0, 0]
    );
    assert!(["mean", "p50", "p95", "p99", "max"].iter().all(|key| report["latency_ms"][key].is_f64()));
    let workers = &report["devices"].as_array().unwrap()[1..];
    assert!(workers.len() == 2 && workers.iter().all(|device| device["processed"].as_u64() > Some(0)), "{report}");
}

#[test]
fn each_result_comes_while_stdin_is_still_open() {
    let mut master = map_through("tr a-z A-Z").start();
    for (count, line) in (1..).zip(["one\n", "two\n"]) {
        master.feed(line);
        master.wait_for_lines(count);
    }
    assert_eq!(master.finish().success().text(), "ONE\nTWO\n");
}

#[test]
fn a_unit_is_placed_on_the_devices_named() {
    let master = map_through("sed s/.*/master/").args(["--place", "u=pi"]);
    let mut master = master.input(numbers(50)).start();
    let _worker = master.worker("pi").args(["--unit", "u=sed s/.*/pi/"]).start();
    assert_eq!(master.finish().success().text(), "pi\n".repeat(50));
}

#[test]
fn a_worker_never_runs_the_masters_command() {
    let folder = Folder::with([]);
    let master = swing(["map", "u", "--slots", "0", "--unit", "u=touch ran; cat"]).dir(&folder).input("a\n").start();
    let _worker = master.worker("pi").dir(&folder).start();
    master.wait_for_stderr("--unit u=COMMAND");
    assert!(!folder.join("ran").exists());
}
