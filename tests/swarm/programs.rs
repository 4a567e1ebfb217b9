//! Programs as units: those that buffer, miscount, crash, hang or are missing.

use std::collections::BTreeSet;

use crate::support::{Folder, is_running, map_through, numbers, swing, wait_until};

fn assert_copies_its_input(command: &str) {
    let input = numbers(100);
    let finished = map_through(command).input(&*input).run().success();
    assert_eq!(finished.text(), input, "{command}");
    assert!(!finished.stderr.contains("anew"), "{command}: {}", finished.stderr);
}

#[test]
fn the_usual_filters_just_work() {
    ["sed s/x/y/", "tr x y", "awk '{ print $1 }'", "grep .", "cut -f 1"].into_iter().for_each(assert_copies_its_input);
}

#[test]
#[ignore = "needs Python, Perl, mawk and jq"]
fn interpreters_and_pipelines_just_work() {
    let python = "python3 -c 'import sys\nfor line in sys.stdin: print(int(line))'";
    [python, "perl -pe 1", "mawk '{ print }'", "sed s/x/y/ | tr x y | cut -f 1"]
        .into_iter()
        .for_each(assert_copies_its_input);
    let through_a_terminal = map_through("perl -pe 1 | jq -c '[.]'").input("1\n2\n3\n").run().success();
    assert_eq!(through_a_terminal.text(), "[1]\n[2]\n[3]\n");
}

#[test]
#[cfg(target_os = "linux")]
fn a_program_that_waits_for_the_end_cannot_reorder_lines() {
    let finished = map_through("sort -r").input(numbers(30)).run().success().says("buffers its output");
    assert_eq!(finished.text(), numbers(30));
}

#[test]
fn more_lines_than_it_got_fail_the_run() {
    for command in [
        "sed p",
        "sed /^150$/p",
        "echo banner; cat",
        "sleep 0.2; echo late banner; sleep 0.2; cat",
        "cat; echo summary",
        r#"while read l; do echo "$l"; if [ "$l" = 199 ]; then sleep 0.3; echo late; fi; done"#,
        "yes",
    ] {
        map_through(command).input(numbers(200)).run().exits(1).says("printed more lines than it got");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn fewer_lines_than_it_got_fail_the_run() {
    for command in ["grep x", "grep -v ^150$", "grep -v ^199$", "sed 1d", "cat > /dev/null", r"tr -d '\n'"] {
        map_through(command).input(numbers(200)).run().exits(1).says("printed fewer lines than it got");
    }
}

#[test]
fn a_workers_late_surplus_fails_the_masters_run() {
    let mut master = swing(["map", "u", "--slots", "0"]).input(numbers(20)).start();
    let _worker = master.worker("pi").args(["--unit", "u=cat; echo summary"]).start();
    master.finish().exits(1).says("printed more lines than it got");
}

#[test]
fn a_slow_program_stays_one_process() {
    let slow = r#"sleep 1; while read l; do if [ "$l" = 8 ]; then sleep 1; fi; echo $$; done"#;
    let master = swing(["map", "u", "--slots", "1", "--unit-timeout", "10min", "--unit", &format!("u={slow}")]);
    let output = master.input(numbers(12)).run().success().text();
    assert_eq!((output.lines().count(), output.lines().collect::<BTreeSet<_>>().len()), (12, 1));
}

#[test]
fn a_crash_fails_only_the_line_that_caused_it() {
    let crashing = r#"while read l; do if [ "$l" = 77 ]; then printf half; echo boom >&2; exit 3; fi; echo "$l"; done"#;
    // In a pipeline, the crash leaves the shell and `cat` waiting.
    let in_pipeline = cfg!(target_os = "linux").then(|| format!("cat | {crashing}"));
    for command in [crashing.to_owned()].into_iter().chain(in_pipeline) {
        let finished = map_through(&command).input(numbers(200)).run().exits(1).says("line 78 of stdin failed");
        assert_eq!(finished.says("boom (exit status: 3)").text(), numbers(200).replace("\n77\n", "\n"));
    }
}

#[test]
fn a_line_that_hangs_once_is_tried_again() {
    let folder = Folder::with([]);
    let hanging = r#"while read l; do if [ "$l" = 77 ] && mkdir hung 2>&-; then sleep 600; fi; echo "$l"; done"#;
    let master = map_through(hanging).args(["--unit-timeout", "2s"]).dir(&folder);
    assert_eq!(master.input(numbers(200)).run().success().text(), numbers(200));
    assert!(folder.join("hung").exists());
}

#[test]
fn a_missing_program_is_named() {
    map_through("no-such-program").input("a\n").run().exits(1).says("no-such-program").says("not found");

    let mut master = swing(["map", "u", "--slots", "0"]).input("a\n").start();
    let _lacking = master.worker("bare").args(["--unit", "u=no-such-program"]).start();
    master.wait_for_stderr("no-such-program");
    let _able = master.worker("pi").args(["--unit", "u=cat"]).start();
    assert_eq!(master.finish().success().text(), "a\n");
}

#[test]
fn a_worker_that_fails_every_line_costs_none() {
    let master = swing(["map", "u", "--slots", "0", "--min-workers", "2", "--policy", "round-robin"]);
    let mut master = master.input(numbers(500)).start();
    let _bad = master.worker("bad").args(["--unit", "u=read l; exit 1"]).start();
    let _good = master.worker("good").args(["--unit", "u=cat"]).start();
    assert_eq!(master.finish().success().text(), numbers(500));
}

#[test]
fn nothing_that_a_program_started_outlives_swing() {
    for signal in [None, Some("TERM"), Some("KILL")] {
        let mut master =
            map_through("trap '' TERM HUP; sleep 600 > /dev/null & while read l; do echo $$ $!; done").start();
        master.feed("a\n");
        master.wait_for_lines(1);
        let pids: Vec<u32> = master.stdout().split_whitespace().map(|pid| pid.parse().unwrap()).collect();
        assert!(pids.iter().all(|&pid| is_running(pid)));
        signal.inspect(|signal| master.signal(signal));
        master.finish();
        wait_until("the program and its child have gone", || !pids.iter().any(|&pid| is_running(pid)));
    }
}

#[test]
fn a_program_does_not_get_the_code_and_cannot_drive_the_terminal() {
    let code = swing(["code"]).run().text();
    let nosy = r#"while read l; do printf '\033[2Jlog\n' >&2; echo "[$SWING_CODE]"; done"#;
    let finished = map_through(nosy).env("SWING_CODE", code).input("a\n").run().success().says("[2Jlog");
    assert_eq!(finished.text(), "[]\n");
    assert!(!finished.stderr.contains('\x1b'));
}

#[test]
#[cfg(target_os = "linux")]
fn a_stray_line_shifts_no_answer() {
    // Among slow lines, in a pipeline, and in a batch of cheap ones.
    let stray =
        |at: usize| format!(r#"while read l; do if [ $l = {at} ]; then echo note; sleep 0.6; fi; echo $l; done"#);
    for (command, at) in [(stray(50), 50), (format!("cat | {} | cat", stray(50)), 50), (stray(9000), 9000)] {
        let map = swing(["map", "u", "--slots", "1", "--unit", &format!("u={command}")]);
        let output = map.input(numbers(10_000)).run().exits(1).says("printed more lines than it got").text();
        assert!(numbers(at).starts_with(&output), "{command} ends with {:?}", output.lines().last());
    }
}

#[test]
fn a_program_that_works_on_several_lines_at_once_cannot_swap_them() {
    // The second is cheap enough for batches, and gives one line in 300 to a process that is slow to answer.
    let forks =
        "while read l; do case $l in *300 | *600 | *900 | 100) (sleep 0.02; echo $l) & ;; *) echo $l; esac; done";
    for command in ["xargs -P4 -n1 echo"].into_iter().chain(cfg!(target_os = "linux").then_some(forks)) {
        let map = swing(["map", "u", "--slots", "1", "--unit", &format!("u={command}")]);
        assert!(map.input(numbers(2000)).run().success().text() == numbers(2000), "{command}");
    }
}

#[test]
fn a_unit_that_the_app_lacks_is_refused() {
    swing(["map", "upper", "--unit", "uper=cat"]).input("a\n").run().exits(2).says("did you mean `upper`");
    swing(["run", "sensors", "--unit", "u=cat"]).run().exits(2).says("runs no programs");
}
