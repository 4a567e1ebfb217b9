//! Batteries and heat, on phones that are played by stand-ins for Termux's commands.

use std::fs;

use serde_json::Value;

use crate::{
    dashboard::{ANY_PORT, Site, device},
    support::{StandIns, is_running, json_file, numbers, poll, swing, wait_until},
};

fn phone_that_answers(script: &str) -> StandIns {
    let phone = StandIns::bare_termux();
    phone.add("termux-battery-status", script);
    phone
}

fn phone_with_battery(json: &str) -> StandIns {
    phone_that_answers(&format!("echo '{json}'"))
}

#[test]
fn a_drained_or_hot_phone_gets_no_work_and_one_without_the_api_does() {
    let folder = tempfile::tempdir().unwrap();
    let (report, pid_file) = (folder.path().join("report.json"), folder.path().join("pid"));
    let master = swing(["map", "same", "--slots", "0", "--policy", "round-robin", "--report"]).arg(&report);
    let mut master = master.args(ANY_PORT).start();
    let phones = [
        ("drained", phone_with_battery(r#"{"percentage": 18, "status": "DISCHARGING"}"#), "20"),
        ("willing", phone_with_battery(r#"{"percentage": 18, "status": "DISCHARGING"}"#), "10"),
        ("charging", phone_with_battery(r#"{"percentage": 5, "status": "CHARGING"}"#), "20"),
        ("hot", phone_with_battery(r#"{"percentage": 90, "status": "FULL", "temperature": 47.2}"#), "20"),
        ("hung", phone_that_answers(&format!("sleep 600 & echo $! > {pid_file:?}; wait")), "20"),
    ];
    let workers = phones.each_ref().map(|(name, phone, floor)| {
        phone.on(master.worker(name).args(["--unit", "same=cat", "--min-battery", floor, "--power", "phone"])).start()
    });

    let site = Site::of(&master);
    site.snapshot_when(|all| {
        device(all, "drained")["status"] == "resting: battery at 18%"
            && device(all, "hot")["status"] == "resting: too hot at 47 °C"
            && device(all, "charging")["vitals"]["charging"] == true
            && device(all, "willing")["vitals"]["battery_percent"] == 18.0
            && ["willing", "charging", "hung"].iter().all(|name| device(all, name)["state"] == "idle")
    });
    let elapsed = |all: &Value| all["runs"][0]["elapsed_seconds"].as_f64().unwrap();
    let began = elapsed(&site.snapshot_when(|all| all["runs"][0]["phase"] == "running"));
    workers[4].wait_for_stderr("termux-battery-status gave no answer");
    let hung = poll(|| fs::read_to_string(&pid_file).ok()?.trim().parse().ok()).unwrap();
    wait_until("the hung command's child has been ended too", || !is_running(hung));
    // A shorter run is not metered.
    site.snapshot_when(|all| elapsed(all) > began + 5.0);

    wait_until("each phone that may work has worked", || {
        master.feed(numbers(10));
        let all = site.snapshot_when(|_| true);
        ["willing", "charging", "hung"].iter().all(|name| device(&all, name)["processed"] != 0)
    });
    master.finish().success().says("an estimate");
    let report = json_file(report);
    for (name, works) in [("drained", false), ("hot", false), ("willing", true), ("charging", true), ("hung", true)] {
        assert_eq!(device(&report, name)["processed"] != 0, works, "{report:#}");
    }
    let figure = |name: &str| report[name].as_f64().unwrap();
    assert!((figure("estimated_rate_per_watt") * figure("estimated_watts") - figure("throughput")).abs() < 1e-6);
}

#[test]
fn a_measured_profile_is_used_from_then_on() {
    // Each reading is lower than the last, so that a phase has its two steps however slowly it runs.
    // The steps become a thousand times larger when the second phase is announced.
    let folder = tempfile::tempdir().unwrap();
    let phone = phone_that_answers(
        r#"cd "$SWING_HOME"; level=$(cat level); step=10; test -e busy && step=10000
           echo $((level - step)) > level; echo "{\"percentage\": ${level}e-5}""#,
    );
    fs::write(folder.path().join("level"), "9000000").unwrap();
    let mut measuring = phone.on(swing(["power", "--minutes", "0.04", "--capacity", "1Wh"])).home(&folder).start();
    measuring.wait_for_stderr("every core busy");
    fs::write(folder.path().join("busy"), "").unwrap();
    let profile = measuring.finish().success().text();
    let figure =
        |name| profile.split([',', '=']).skip_while(|word| *word != name).nth(1).unwrap().parse::<f64>().unwrap();

    let master = swing(["map", "same", "--unit", "same=cat", "--name", "me"]).args(ANY_PORT).home(&folder).start();
    let snapshot = Site::of(&master).snapshot_when(|all| !device(all, "me")["vitals"].is_null());
    let cores = std::thread::available_parallelism().unwrap().get() as f64;
    let span = device(&snapshot, "me")["vitals"]["busy_watts"].as_f64().unwrap() * cores;
    assert!((span - (figure("peak") - figure("idle"))).abs() < 0.01, "{span} from {profile}");
}

#[test]
fn measuring_says_what_it_needs() {
    let measure = |battery| {
        let phone = phone_with_battery(battery);
        phone.on(swing(["power"])).run().exits(1)
    };
    measure(r#"{"percentage": 50, "status": "CHARGING"}"#).says("unplug");
    measure(r#"{"percentage": 50}"#).says("--capacity");
    swing(["join", "--power", "idle=3"]).run().exits(2).says("peak is missing");
}
