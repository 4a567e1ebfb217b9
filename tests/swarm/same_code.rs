//! The right code runs, or none does.

use std::fs;

use crate::support::{Folder, Launch, free_address, new_code, numbers, swing};

const GRAPH: &str = "[source.n]\nuse = 'json'\n[unit.u]\nfrom = 'n'\ncommand = 'sh u.sh'\n[sink.out]\nfrom = 'u'";

/// A folder whose unit multiplies by `factor`, which is set in a second script.
fn times(factor: u32) -> Folder {
    let script = ". ./factor.sh; while read n; do echo $n >> seen.txt; echo $((n * factor)); done";
    Folder::with([("graph.toml", GRAPH), ("u.sh", script), ("factor.sh", &format!("factor={factor}"))])
}

fn run(folder: &Folder) -> Launch {
    swing(["run", "graph.toml", "--input", "-", "--slots", "0"]).dir(folder).input("1\n")
}

#[test]
fn a_worker_serves_each_graph_with_its_own_code_as_it_is_now() {
    let (twice, thrice, code, address) = (times(2), times(3), new_code(), free_address());
    let worker = swing(["join", "--peer", &address, "--unit", "u=sed s/.*/0/"]).env("SWING_CODE", &code);
    let graphs = [&twice, &thrice].map(|folder| format!("--graph={}", folder.join("graph.toml").display()));
    let _worker = worker.args(graphs).start();
    let result = |folder: &Folder| {
        run(folder).args(["--listen", &address]).env("SWING_CODE", &code).run().success().json_lines()[0]["result"]
            .clone()
    };
    assert_eq!([result(&twice), result(&thrice), result(&times(2))], [2, 3, 2]);
    fs::write(twice.join("graph.toml"), GRAPH.replace("sh u.sh", "sed s/1/7/")).unwrap();
    assert_eq!(result(&twice), 7);
}

#[test]
fn a_worker_whose_copy_differs_is_left_out_and_both_ends_name_the_file() {
    let (new, old_script, old_graph) = (times(100), times(10), times(100));
    fs::write(old_graph.join("graph.toml"), GRAPH.replace("u.sh'", "u.sh | rev'")).unwrap();
    let mut master = run(&new).start();
    let join = |name, folder| master.worker(name).args(["--graph", "graph.toml"]).dir(folder).start();
    let workers = [(join("a", &old_script), "factor.sh differs"), (join("b", &old_graph), "graph.toml differs")];
    for (worker, complaint) in &workers {
        worker.wait_for_stderr(complaint);
        master.wait_for_stderr(complaint);
    }
    // Once its copy is mended, it joins in.
    fs::copy(new.join("factor.sh"), old_script.join("factor.sh")).unwrap();
    assert_eq!(master.finish().success().json_lines()[0]["result"], 100);
}

#[test]
fn map_takes_other_commands_but_not_other_scripts_or_a_graphs_units() {
    let (new, old) = (times(2), times(10));
    let map = swing(["map", "u", "--unit", "u=sh u.sh", "--slots", "0"]);
    let mut master = map.dir(&new).input(numbers(3)).start();
    let _stale = master.worker("stale").arg("--unit=u=sh u.sh").dir(&old).start();
    master.wait_for_stderr("factor.sh differs");
    let _other = master.worker("other").args(["--graph", "graph.toml"]).dir(&new).start();
    master.wait_for_stderr("other: it offers no program");
    let _own = master.worker("pi").arg("--unit=u=while read n; do echo $((n + n)); done").start();
    assert_eq!(master.finish().success().says("other than the master's on pi").text(), "0\n2\n4\n");
}

#[test]
fn workers_must_agree_when_the_master_has_no_program() {
    let (first, second) = (times(2), times(10));
    let mut master = swing(["map", "u", "--slots", "0"]).start();
    let _first = master.worker("first").arg("--unit=u=sh u.sh").dir(&first).start();
    master.feed("1\n");
    master.wait_for_lines(1);
    let _second = master.worker("second").arg("--unit=u=sh u.sh").dir(&second).start();
    master.wait_for_stderr("factor.sh differs from that of first");
    assert_eq!(master.finish().success().text(), "2\n");
}
