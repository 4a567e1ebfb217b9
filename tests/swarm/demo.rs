//! `swing demo`, on a device with no models and no way to get them.

use crate::support::{Folder, Launch, json_file, swing};

fn demo(seconds: &str) -> Launch {
    swing(["demo", "--seconds", seconds, "--http", "off"]).env("SWING_MODELS", "").env("PATH", "").offline()
}

#[test]
fn the_demo_survives_a_kill_and_ends_by_itself() {
    let (folder, temporary) = (Folder::with([]), Folder::with([]));
    let finished = demo("4").args(["--report", "report.json"]).env("TMPDIR", &*temporary).dir(&folder).run();
    let finished = finished.success().says("classic engine").says("killing the laptop");

    let numbers: Vec<_> = finished.json_lines().iter().map(|line| line["seq"].as_u64().unwrap()).collect();
    assert_eq!(numbers, (0..96).collect::<Vec<_>>());
    let report = json_file(folder.join("report.json"));
    assert!(finished.text().contains("Eileen Collins") || finished.text().contains("Grace Hopper"));
    assert!(report["devices"].as_array().unwrap().len() >= 4);
    assert_eq!(temporary.read_dir().unwrap().count(), 0);
}

#[test]
#[cfg(target_os = "linux")]
fn a_killed_demo_leaves_no_worker_behind() {
    use crate::support::{is_running, wait_until};

    let temporary = Folder::with([]);
    let mut demo = demo("600").env("TMPDIR", &*temporary).start();
    demo.wait_for_nth_stderr("joined", 3);
    let workers = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", demo.pid())).unwrap();
    let workers: Vec<u32> = workers.split_whitespace().map(|pid| pid.parse().unwrap()).collect();
    assert_eq!(workers.len(), 3);
    demo.kill();
    wait_until("the workers have gone", || !workers.iter().any(|&pid| is_running(pid)));
}
