//! `swing join`: codes, remembered masters and the settings file.

use std::net::TcpListener;

use crate::support::{Folder, Process, json_file, new_code, swing};

fn master() -> Process {
    swing(["map", "u", "--slots", "0"]).start()
}

#[test]
fn a_worker_remembers_its_code_and_its_master() {
    let (home, mut master) = (Folder::with([]), master());
    let mut first = master.worker("pi").home(&home).start();
    first.wait_for_stderr("working on map");
    first.signal("TERM");
    first.finish().success();

    let _again = swing(["join", "--unit", "u=tr a b"]).home(&home).start();
    master.feed("a\n");
    assert_eq!(master.finish().success().text(), "b\n");
}

#[test]
fn only_an_accepted_code_replaces_the_remembered_one() {
    let (home, master) = (Folder::with([]), master());
    let stored = || swing(["code"]).home(&home).run().success().text().trim().to_owned();
    let (good, wrong) = (stored(), new_code());
    let join = master.join_command();
    swing(["join", &wrong, "--peer", &join.peer]).home(&home).run().exits(1).says("code");
    assert_eq!(stored(), good);

    let worker = master.worker("pi").home(&home).start();
    worker.wait_for_stderr("working on map");
    assert_eq!(stored(), join.code);
}

#[test]
fn a_worker_without_a_master_says_what_to_try() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (code, peer) = (new_code(), silent.local_addr().unwrap().to_string());
    let mut worker = swing(["join", &code, "--peer", &peer]).start();
    worker.wait_for_stderr("doctor");
    assert!(worker.stderr().contains("no master after 10 s") && worker.is_running());
}

#[test]
fn settings_come_from_one_file_and_flags_override_it() {
    let folder = Folder::with([("prefix.sed", "s/^/>/")]);
    let mut master = swing(["map", "u", "--slots", "0", "--report", "report.json"]).dir(&folder).start();
    let join = master.join_command();
    let settings = format!(
        "name = 'attic'\nslots = 0\nmasters = ['{}']\nmin-battery = 0\npower = 'board'\n[units]\nu = 'sed -f prefix.sed'",
        join.peer
    );
    std::fs::write(folder.join("worker.toml"), settings).unwrap();
    let worker = swing(["join", "--slots", "1", "--config"]).arg(folder.join("worker.toml"));
    let _worker = worker.env("SWING_CODE", join.code).start();
    master.feed("a\n");
    assert_eq!(master.finish().success().text(), ">a\n");
    assert_eq!(json_file(folder.join("report.json"))["devices"][1]["name"], "attic");
}

#[test]
fn a_mistake_in_the_settings_is_named_by_line() {
    for (mistake, cause) in [("slot = 1", "`slot`"), ("masters = 'pi:x'", "port"), ("min-battery = 101", "percent")] {
        let folder = Folder::with([("worker.toml", &*format!("name = 'pi'\n{mistake}"))]);
        swing(["join", "--config", "worker.toml"]).dir(&folder).run().exits(2).says("line 2").says(cause);
    }
}
