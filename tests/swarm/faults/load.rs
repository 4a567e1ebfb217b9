//! More input than the swarm can serve.

use std::fs;

use super::rig::{BOTH, Footprint, NO_DEADLINE, Rig, Worker};
use crate::support::{json_file, numbers, swing};

#[test]
fn recorded_input_slows_down_and_memory_stays_flat() {
    let mut rig = Rig::start(&NO_DEADLINE);
    let _worker = Worker::start(rig.master.worker("slow"), BOTH, "sleep 0.005");
    rig.pad(2000);
    rig.flood();
    let footprint_at = |delivered| {
        rig.reaches(delivered);
        Footprint::of(&rig.master).kilobytes
    };
    let (early, late) = (footprint_at(50), footprint_at(250));
    let ahead = rig.fed() - rig.delivered();
    assert!(ahead < 3000, "the master read {ahead} lines ahead");
    assert!(late < early + 16_000, "memory grew from {early} kB to {late} kB");
    rig.finish();
}

#[test]
fn live_input_drops_what_it_cannot_serve_and_counts_it() {
    const LINES: u64 = 1500;
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("lines"), numbers(LINES as usize)).unwrap();
    let mut master = swing(["map", "slow", "--input", "lines", "--rate", "500", "--report", "report.json"])
        .args(["--slots", "0"])
        .args(NO_DEADLINE)
        .dir(&dir)
        .start();
    let unit = "slow=while read -r line; do sleep 0.02; echo $line; done";
    let _worker = master.worker("slow").args(["--slots", "1", "--unit", unit]).start();
    let served: Vec<u64> = master.finish().success().text().lines().map(|line| line.parse().unwrap()).collect();

    let report = json_file(dir.path().join("report.json"));
    let [emitted, delivered, dropped] = ["emitted", "delivered", "dropped"].map(|key| report[key].as_u64().unwrap());
    assert_eq!((emitted, delivered + dropped, delivered), (LINES, LINES, served.len() as u64));
    assert!(delivered > 0 && dropped > 0, "{report}");
    assert!(served.is_sorted_by(|a, b| a < b));
}
