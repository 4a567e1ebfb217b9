//! A worker on a phone, whose `termux-*` commands are stand-ins.

use std::fs;

use crate::support::{Launch, Process, StandIns, is_running, swing, wait_until};

fn master() -> Process {
    swing(["map", "same", "--slots", "0"]).input("hello\n").start()
}

fn worker(master: &Process, phone: &StandIns) -> Launch {
    phone.on(master.worker("phone")).args(["--unit", "same=cat"])
}

fn stop(mut worker: Process) {
    worker.signal("TERM");
    worker.finish().success();
}

#[test]
fn the_wake_lock_is_held_until_the_last_worker_leaves() {
    let phone = StandIns::termux();
    let mut master = master();
    let workers = [worker(&master, &phone).start(), worker(&master, &phone).start()];
    wait_until("both hold the lock", || phone.calls().matches("termux-wake-lock").count() == 2);
    assert_eq!(master.finish().success().text(), "hello\n");
    for (unlocks, worker) in workers.into_iter().enumerate() {
        worker.wait_for_stderr("looking for a master");
        stop(worker);
        assert_eq!(phone.calls().matches("termux-wake-unlock").count(), unlocks);
    }
}

#[test]
fn commands_that_hang_are_ended_and_the_work_goes_on() {
    let phone = StandIns::termux();
    for command in ["termux-wake-lock", "termux-battery-status"] {
        phone.add(command, r#"sleep 600 & echo $! >>"$TMPDIR/hung"; wait"#);
    }
    let mut master = master();
    let worker = worker(&master, &phone).start();
    assert_eq!(master.finish().success().text(), "hello\n");
    worker.wait_for_stderr("Acquire wakelock");
    wait_until("both are ended", || {
        let hung = fs::read_to_string(phone.path("hung")).unwrap_or_default();
        hung.lines().filter(|pid| !is_running(pid.parse().unwrap())).count() >= 2
    });
    stop(worker);
}

#[test]
fn a_phone_whose_battery_is_low_rests() {
    let phone = StandIns::termux();
    phone.add("termux-battery-status", r#"echo '{"percentage": 25, "plugged": "UNPLUGGED"}'"#);
    let master = swing(["map", "same", "--slots", "0"]).start();
    let _worker = worker(&master, &phone).args(["--min-battery", "30"]).start();
    master.wait_for_stderr("battery at 25%");
}
