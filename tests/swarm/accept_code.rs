//! Code travels, to workers that ask for it.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
};

use serde_json::json;

use crate::support::{Folder, Launch, free_address, graph_through, json_lines, new_code, swing};

fn run(folder: &Folder) -> Launch {
    swing(["run", "graph.toml", "--input", "in.txt", "--slots", "0"]).dir(folder)
}

#[test]
fn each_edit_reaches_a_worker_and_only_what_changed_is_stored_again() {
    let (folder, home) = (graph_through("command = './u.sh'"), Folder::with([("worker.toml", "accept-code = true")]));
    fs::write(folder.join("in.txt"), "1\n").unwrap();
    fs::write(folder.join("model.bin"), vec![7; 1_000_000]).unwrap();
    let (code, address) = (new_code(), free_address());
    let worker = swing(["join", "--config", "worker.toml", "--peer", &address]).env("SWING_CODE", &code);
    let _worker = worker.home(&home).dir(&home).start();
    for edit in 1..=3 {
        let script = format!("#!/bin/sh\nwhile read n; do echo $((n * {edit} * $(wc -c < model.bin))); done");
        fs::write(folder.join("u.sh"), script).unwrap();
        fs::set_permissions(folder.join("u.sh"), fs::Permissions::from_mode(0o755)).unwrap();
        let finished = run(&folder).args(["--listen", &address]).env("SWING_CODE", &code).run().success();
        assert_eq!(finished.json_lines()[0]["result"], edit * 1_000_000);
        assert_eq!(fs::read_dir(home.join("cache/code-files")).unwrap().count(), 2 + edit);
    }
}

#[test]
fn secrets_inputs_and_links_that_lead_out_stay_on_the_master() {
    let list = "command = 'while read n; do find . ! -type d | LC_ALL=C sort | xargs; done'\nformat = 'text'";
    let (folder, outside) = (graph_through(list), Folder::with([("secret", "")]));
    fs::create_dir_all(folder.join("lib/.git")).unwrap();
    for name in ["lib/.env", "lib/.git/config", "lib/kept", "lib/key.pem", "lib/notes", ".env"] {
        fs::write(folder.join(name), "").unwrap();
    }
    for (name, text) in [(".gitignore", "*.pem\r\n!.env\r\n"), ("lib/.gitignore", "notes"), ("in.txt", "1")] {
        fs::write(folder.join(name), text).unwrap();
    }
    let inside =
        [("to-kept", "lib/kept"), ("to-lib", "lib"), ("to-env", ".env"), ("to-key", "lib/key.pem"), ("up", "..")];
    inside.into_iter().for_each(|(name, target)| symlink(target, folder.join(name)).unwrap());
    symlink(outside.join("secret"), folder.join("out")).unwrap();

    let mut master = run(&folder).start();
    let _unwilling = master.worker("bare").start();
    master.wait_for_stderr("--accept-code");
    let _worker = master.worker("pi").arg("--accept-code").start();
    let found = &master.finish().success().json_lines()[0]["result"];
    assert_eq!(*found, json!("./graph.toml ./lib/kept ./to-kept ./to-lib/kept"));
}

#[test]
fn a_script_that_does_not_travel_is_named() {
    let folder = graph_through("command = 'sh u.sh'");
    [("u.sh", "cat"), (".gitignore", "u.sh"), ("in.txt", "1")]
        .iter()
        .for_each(|it| fs::write(folder.join(it.0), it.1).unwrap());
    let master = run(&folder).start();
    let _worker = master.worker("pi").arg("--accept-code").start();
    master.wait_for_stderr("it lacks u.sh");
}

#[test]
fn a_file_that_a_unit_wrote_over_is_restored_for_the_next_run() {
    let folder = graph_through("command = 'while read n; do cat data; echo 2 > data; done'");
    [("data", "1\n"), ("in.txt", "1")].iter().for_each(|it| fs::write(folder.join(it.0), it.1).unwrap());
    let home = Folder::with([]);
    for _ in 0..2 {
        let mut master = run(&folder).start();
        let _worker = master.worker("pi").args(["--accept-code", "--slots", "1"]).home(&home).start();
        assert_eq!(master.finish().success().json_lines()[0]["result"], 1);
    }
}

#[test]
fn redirected_streams_and_earlier_outputs_stay_on_the_master() {
    let folder = graph_through("command = 'while read n; do ls | xargs; done'\nformat = 'text'");
    fs::write(folder.join("in.txt"), "1").unwrap();
    swing(["run", "graph.toml", "-i", "in.txt", "-o", "earlier.jsonl"]).dir(&folder).run().success();
    let (code, address) = (new_code(), free_address());
    let _worker = swing(["join", "--accept-code", "--peer", &address]).env("SWING_CODE", &code).start();
    let master = swing(["run", "graph.toml", "-i", "-", "--slots", "0", "--listen", &address]).env("SWING_CODE", &code);
    master.under(["sh", "-c", "exec \"$@\" < in.txt > now.jsonl 2> log", "sh"]).dir(&folder).run().success();
    assert_eq!(json_lines(&folder.read("now.jsonl"))[0]["result"], "graph.toml");
}
