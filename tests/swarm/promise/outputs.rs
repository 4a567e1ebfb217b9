//! The results of an earlier run, and of one that is still writing.

use std::fs;

use crate::support::{Folder, Launch, map_through, numbers, wait_until};

const EARLIER: &str = "an earlier result\n";

fn map_into(folder: &Folder, command: &str) -> Launch {
    map_through(command).args(["--output", "out.txt"]).dir(folder)
}

#[test]
fn earlier_results_survive_until_there_is_a_new_one() {
    let folder = Folder::with([("out.txt", EARLIER)]);
    for failing in ["no-such-program", "read line; exit 3"] {
        map_into(&folder, failing).input("a\n").run().exits(1);
        assert_eq!(folder.read("out.txt"), EARLIER, "after `{failing}`");
    }
    let mut waiting = map_into(&folder, "cat").args(["--min-workers", "1"]).input("a\n").start();
    waiting.wait_for_stderr("waiting for 1 other device");
    waiting.signal("TERM");
    waiting.wait().exits(1);
    assert_eq!(folder.read("out.txt"), EARLIER);

    map_into(&folder, "cat").input("a\n").run().success();
    assert_eq!(folder.read("out.txt"), "a\n");
}

#[test]
fn a_whole_run_with_no_results_replaces_the_earlier_ones() {
    let folder = Folder::with([("out.txt", EARLIER)]);
    map_into(&folder, "cat").input("").run().success();
    assert_eq!(folder.read("out.txt"), "");
}

#[test]
fn a_second_run_on_one_output_is_refused() {
    let folder = Folder::with([]);
    let mut first = map_into(&folder, "cat").start();
    first.feed("0\n");
    wait_until("the first run has written", || folder.read("out.txt") == "0\n");
    let second = map_into(&folder, "cat").input("other\n").run().exits(1);
    assert!(second.last_line().contains("another run is writing to out.txt"), "{}", second.stderr);
    first.feed("1\n");
    first.finish().success();
    assert_eq!(folder.read("out.txt"), numbers(2));
}

#[test]
fn an_output_that_is_deleted_or_replaced_during_the_run_fails_it() {
    for (replacement, cause) in [(None, "deleted"), (Some("an edited copy\n"), "replaced")] {
        let folder = Folder::with([]);
        let mut master = map_into(&folder, "cat").start();
        master.feed("0\n");
        wait_until("the run has written", || folder.read("out.txt") == "0\n");
        fs::remove_file(folder.join("out.txt")).unwrap();
        if let Some(text) = replacement {
            fs::write(folder.join("out.txt"), text).unwrap();
        }
        master.feed("1\n");
        let finished = master.finish().exits(1);
        let error = format!("out.txt was {cause} while the run wrote it");
        assert!(finished.last_line().contains(&error), "{}", finished.stderr);
    }
}
