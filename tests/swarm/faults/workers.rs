//! Whole devices that come and go.

use std::{thread, time::Duration};

use super::rig::{BOTH, NO_DEADLINE, Rig, Worker};
use crate::support::{numbers, swing, wait_until};

/// Longer than the silence after which a device is given up, and than libp2p's own timeouts.
pub const PAST_EVICTION: Duration = Duration::from_secs(12);

/// A run in which one worker is stuck in a tuple of `unit`, and a spare has just joined.
fn one_holding(unit: &str) -> (Rig, Worker, [Worker; 2]) {
    let rig = Rig::start(&NO_DEADLINE);
    let other_unit = BOTH.iter().find(|&&other| other != unit).unwrap();
    let (holder, other) = (rig.worker("holder", &[unit]), rig.worker("other", &[other_unit]));
    rig.flows();
    holder.hold();
    let spare = rig.worker("spare", &[unit]);
    rig.joined("spare", 1);
    (rig, holder, [spare, other])
}

#[test]
fn a_device_that_joins_takes_a_share() {
    let mut rig = Rig::start(&NO_DEADLINE);
    let slow = Worker::start(rig.master.worker("slow"), BOTH, "sleep 0.1");
    slow.works();
    let late = rig.worker("late", BOTH);
    late.works();
    rig.finish_with_everyone();
}

#[test]
fn a_worker_that_is_told_to_stop_hands_its_work_back() {
    for signal in ["INT", "TERM"] {
        let (mut rig, mut holder, _others) = one_holding("first");
        holder.process.signal(signal);
        holder.process.wait_for_stderr("handing the work back");
        holder.release();
        holder.process.wait().success();
        rig.flows();
        rig.finish().says("holder left");
    }
}

#[test]
fn a_worker_is_killed_in_the_middle_of_a_tuple_at_either_stage() {
    for unit in BOTH {
        let (mut rig, mut holder, _others) = one_holding(unit);
        holder.process.kill();
        rig.flows();
        rig.finish();
    }
}

#[test]
fn a_worker_is_killed_with_results_that_it_has_acknowledged() {
    let mut rig = Rig::start(&NO_DEADLINE);
    let (mut first, second) = (rig.worker("first", &["first"]), rig.worker("second", &["second"]));
    rig.flows();
    // With the next stage stuck, results pile up on the device that has acknowledged their tuples.
    second.hold();
    wait_until("results pile up", || first.begun() >= second.begun() + 10);
    first.process.kill();
    second.release();
    let _spare = rig.worker("spare", &["first"]);
    rig.flows();
    rig.finish();
}

#[test]
fn a_frozen_worker_is_passed_over_and_works_again_when_it_thaws() {
    for unit in BOTH {
        let (mut rig, holder, [mut spare, _other]) = one_holding(unit);
        holder.process.signal("STOP");
        holder.release();
        rig.flows();
        holder.process.signal("CONT");
        spare.process.kill();
        rig.flows();
        rig.finish();
    }
}

#[test]
fn a_worker_that_sleeps_until_it_is_given_up_comes_back_by_itself() {
    let (mut rig, holder, [mut spare, _other]) = one_holding("second");
    holder.process.signal("STOP");
    holder.release();
    rig.master.wait_for_stderr("holder left");
    holder.process.signal("CONT");
    rig.joined("holder", 2);
    spare.process.kill();
    rig.flows();
    rig.finish();
}

#[test]
fn with_all_workers_gone_the_run_says_so_and_waits() {
    let mut rig = Rig::start(&[]);
    let mut only = rig.worker("only", BOTH);
    rig.flows();
    only.process.kill();
    wait_until("the master says that it waits", || {
        rig.master.stderr().split_once("only left").is_some_and(|(_, since)| since.contains("waiting"))
    });
    let _next = rig.worker("next", BOTH);
    rig.flows();
    rig.finish();
}

#[test]
fn idle_workers_stay_ready() {
    let mut rig = Rig::start(&[]);
    let _workers = [rig.worker("first", &["first"]), rig.worker("second", &["second"])];
    rig.flows();
    rig.pause(true);
    thread::sleep(PAST_EVICTION);
    rig.pause(false);
    rig.flows();
    rig.finish_with_everyone();
}

#[test]
fn a_worker_serves_a_master_that_was_killed_and_started_again() {
    let home = tempfile::tempdir().unwrap();
    let master = |listen: &str| swing(["map", "copy", "--slots", "0", "--listen", listen]).home(&home);
    // No other test uses this loopback address, so the port stays free in between.
    let mut killed = master("127.0.3.1:0").start();
    let address = killed.join_command().peer;
    let _worker = killed.worker("pi").args(["--unit", "copy=cat"]).start();
    killed.feed(numbers(10));
    killed.wait_for_lines(10);
    killed.kill();
    assert_eq!(master(&address).input(numbers(100)).run().success().text(), numbers(100));
}
