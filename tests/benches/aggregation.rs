//! Measures in-network aggregation on a live swarm, beside the model's prediction. It needs Linux,
//! root, iproute2, nftables and the Intel Lab data in `SWING_TEST_DATA`.
//!
//! Run it with `cargo bench --bench aggregation`.
#![allow(clippy::unwrap_used, unused)]

#[cfg(target_os = "linux")]
#[path = "../swarm/sensors/lan.rs"]
mod lan;
#[cfg(target_os = "linux")]
#[path = "../swarm/sensors/recording.rs"]
mod recording;
#[cfg(target_os = "linux")]
#[path = "../swarm/support/mod.rs"]
mod support;
#[cfg(target_os = "linux")]
#[path = "../swarm/testbed/mod.rs"]
mod testbed;

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("this benchmark needs Linux's network namespaces");
}

#[cfg(target_os = "linux")]
fn main() {
    const DEVICES: usize = 22;
    const WINDOWS: u64 = 16;
    /// Costs are measured in these first windows, which are left out.
    const WARM_UP: usize = 8;
    const WINDOW_SECONDS: f64 = 2.0;
    /// Both days in every window.
    const SAMPLES: u64 = 96;

    let recording = recording::Recording::intel_lab(DEVICES, WINDOWS, SAMPLES);
    let tree = recording.tree(3).display().to_string();
    // The master has the better link, as the paper's base station is the faster node.
    let kilobits: Vec<_> = (0..DEVICES).map(|device| if device == 0 { 2000 } else { 256 }).collect();
    println!("| Plan | Tasked | Latency, ms | Predicted, ms | Bytes at the root |\n|---|---|---|---|---|");
    for (plan, algorithm, coverage, seeds) in
        [("no aggregation", "frontier", "0", 1), ("random", "random", "0.5", 4), ("frontier", "frontier", "0.5", 1)]
    {
        let mut results = Vec::new();
        for seed in 0..seeds {
            let flags =
                ["--tree", &tree, "--algorithm", algorithm, "--coverage", coverage, "--seed", &seed.to_string()];
            let mut swarm = lan::LimitedSwarm::start(&recording, &kilobits, WINDOW_SECONDS, &flags);
            let run = swarm.processes[0].finish().success().json_lines();
            recording.check(&run, None);
            results.extend(run.into_iter().filter(|result| result["late"] == false).skip(WARM_UP));
        }
        let mean = |of: &dyn Fn(&serde_json::Value) -> f64| results.iter().map(of).sum::<f64>() / results.len() as f64;
        let tasked = mean(&|result| {
            result["tree"].as_array().unwrap().iter().filter(|place| place["tasked"] == true).count() as f64
        });
        let [latency, predicted, bytes] =
            ["latency_ms", "predicted_ms", "root_bytes"].map(|field| mean(&|result| result[field].as_f64().unwrap()));
        println!("| {plan} | {tasked:.1} | {latency:.0} | {predicted:.0} | {bytes:.0} |");
    }
}
