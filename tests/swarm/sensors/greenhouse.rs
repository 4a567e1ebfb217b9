//! Twelve nodes in three rooms, from Mosquitto to Prometheus, while one of them is cut off.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{broker::Broker, recording::check_statistics};
use crate::{
    dashboard::request,
    support::{Folder, JoinCommand, Process, json_lines, poll, program, wait_until},
    testbed::{Host, Lan},
};

const NODES: usize = 12;
const ROOMS: [&str; 3] = ["east", "west", "potting \"shed\""];
/// It has a broker of its own, as a Pi with a Zigbee stick does, so it takes readings while it is cut off.
const CUT: usize = 7;
const WINDOW: Duration = Duration::from_secs(2);
/// A silent link is given up after ten seconds.
const CUT_FOR: Duration = Duration::from_secs(30);
const PROMETHEUS: &str = "127.0.0.1:9090";

fn room(node: usize) -> &'static str {
    ROOMS[node % ROOMS.len()]
}

fn heat(node: usize, round: u64) -> f64 {
    ((round * 37 + node as u64 * 101) % 257) as f64 / 8.0 - 5.0
}

fn results(master: &Process) -> Vec<Value> {
    master.stdout().rsplit_once('\n').map_or_else(Vec::new, |(lines, _)| json_lines(lines))
}

/// The rounds that a result has of a node, which publishes each round's number as a reading of its own.
fn rounds(result: &Value, node: usize) -> std::ops::Range<u64> {
    let marks = &result["readings"][format!("round{node}")];
    let Some((first, count)) = marks["min"].as_f64().zip(marks["count"].as_u64()) else { return 0..0 };
    assert_eq!(marks["max"].as_f64(), Some(first + (count - 1) as f64), "{marks}");
    first as u64..first as u64 + count
}

/// Each result equals a central computation over the messages that it says it has.
fn check(result: &Value) {
    let mut rooms = BTreeMap::<_, Vec<f64>>::new();
    for node in 0..NODES {
        rounds(result, node).for_each(|round| rooms.entry(room(node)).or_default().push(heat(node, round)));
    }
    let groups = result["groups"].as_array().unwrap();
    assert_eq!(groups.len(), rooms.len(), "{result}");
    for group in groups {
        check_statistics(&group["readings"]["heat"], rooms[group["tags"]["room"].as_str().unwrap()].clone());
    }
    if !rooms.is_empty() {
        check_statistics(&result["readings"]["heat"], rooms.into_values().flatten().collect());
    }
}

/// Every sample that Prometheus has of a metric: its labels, its time in ms and its value.
fn history(hub: &Host, metric: &str) -> Option<Vec<(Value, u64, f64)>> {
    let path = format!("/api/v1/query?query={metric}%5B1h%5D");
    let answer: Value = serde_json::from_str(&hub.inside(|| request(PROMETHEUS, &path, &[], None))?.1).ok()?;
    let mut all = Vec::new();
    for series in answer["data"]["result"].as_array()? {
        for sample in series["values"].as_array()? {
            let (time, value) = (sample[0].as_f64()? * 1e3, sample[1].as_str()?.parse().ok()?);
            all.push((series["metric"].clone(), time.round() as u64, value));
        }
    }
    Some(all)
}

/// Each scrape has the statistics of the window that it names.
fn check_prometheus(hub: &Host, results: &[Value], scrapes: &BTreeMap<u64, u64>) {
    let first = |window: u64| results.iter().find(|it| it["window"] == window && it["late"] == false).unwrap();
    for (metric, field) in [("samples", "count"), ("min", "min"), ("max", "max"), ("mean", "mean")] {
        let mut expected = BTreeMap::new();
        for (&time, &window) in scrapes {
            for group in first(window)["groups"].as_array().unwrap() {
                expected.insert((time, group["tags"]["room"].to_string()), group["readings"]["heat"][field].as_f64());
            }
        }
        let samples = history(hub, &format!("swing_group_reading_{metric}")).unwrap().into_iter();
        let heats = samples.filter(|(labels, time, _)| labels["reading"] == "heat" && scrapes.contains_key(time));
        let kept = BTreeMap::from_iter(heats.map(|(of, time, value)| ((time, of["room"].to_string()), Some(value))));
        assert!(kept.len() > 10 * ROOMS.len(), "Prometheus has only {kept:?}");
        assert_eq!(kept, expected);
    }
    let missing = history(hub, "swing_window_missing").unwrap();
    assert!(missing.iter().any(|(labels, _, value)| labels["device"] == format!("n{CUT}") && *value == 1.0));
}

#[test]
#[ignore = "needs root, iproute2, nftables, Mosquitto, prometheus and promtool"]
fn twelve_nodes_in_three_rooms_match_a_central_computation_though_one_is_cut_off() {
    let lan = Lan::new();
    lan.block_multicast();
    let hosts = Vec::from_iter((0..NODES).map(|_| lan.host()));
    let address = |node: usize| format!("{}:1883", hosts[if node == CUT { CUT } else { 0 }].ip());
    let brokers = [0, CUT].map(|node| Broker::start(hosts[node].prefix(), &address(node), "allow_anonymous true"));
    let flags = |node: usize| {
        let input = format!("mqtt://{}/greenhouse/+room/n{node}", address(node));
        ["--name".into(), format!("n{node}"), "--input".into(), input]
    };
    let run = ["run", "sensors", "--by", "room", "--coverage", "0.6", "--fan-out", "2", "--http", "127.0.0.1:7480"];
    let sizes = ["--window".into(), WINDOW.as_secs().to_string(), "--min-workers".into(), (NODES - 1).to_string()];
    let mut master = hosts[0].swing(run).args(sizes).args(flags(0)).start();
    let JoinCommand { code, peer } = master.join_command();
    let join = |node: usize| hosts[node].swing(["join", &code, "--peer", &peer]).args(flags(node)).start();
    let _workers = Vec::from_iter((1..NODES).map(join));

    let job =
        json!({"job_name": "swing", "scrape_interval": "1s", "static_configs": [{"targets": ["127.0.0.1:7480"]}]});
    let folder = Folder::with([("prometheus.yml", &*json!({"scrape_configs": [job]}).to_string())]);
    let settings = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address", PROMETHEUS];
    let _prometheus = program("prometheus").args(settings).under(hosts[0].prefix()).dir(&folder).start();
    brokers[0].wait_for_subscribers(NODES - 1);
    brokers[1].wait_for_subscribers(1);
    wait_until("Prometheus scrapes", || history(&hosts[0], "swing_window_number").is_some_and(|it| !it.is_empty()));

    // By round and node, when its message was sent and when the broker had it.
    let mut published = Vec::new();
    let mut publish_until = |is_over: &dyn Fn() -> bool| {
        wait_until("that part of the run is over", || {
            let (round, began) = (published.len() as u64, Instant::now());
            published.push(Vec::from_iter((0..NODES).map(|node| {
                let message = json!({"heat": heat(node, round), format!("round{node}"): round}).to_string();
                let (topic, sent) = (format!("greenhouse/{}/n{node}", room(node)), jiff::Timestamp::now());
                brokers[usize::from(node == CUT)].publish(&topic, &message, &[]);
                (sent, jiff::Timestamp::now())
            })));
            std::thread::sleep((WINDOW / 4).saturating_sub(began.elapsed()));
            is_over()
        })
    };
    let latest = || results(&master).into_iter().rfind(|result| result["late"] == false).unwrap_or_default();
    let has_all = || (0..NODES).all(|node| !rounds(&latest(), node).is_empty());
    publish_until(&has_all);
    hosts[CUT].cut();
    let cut_at = Instant::now();
    publish_until(&|| cut_at.elapsed() > CUT_FOR && latest()["missing"] == json!([format!("n{CUT}")]));
    hosts[CUT].mend();
    publish_until(&has_all);
    let last = published.len() as u64;
    let counted = |results: &[Value], node| results.iter().map(|it| rounds(it, node).count() as u64).sum::<u64>();
    wait_until("every message counts", || (0..NODES).all(|node| counted(&results(&master), node) >= last));

    let metrics = hosts[0].inside(|| request("127.0.0.1:7480", "/metrics", &[], None)).unwrap().1;
    program("promtool").args(["check", "metrics"]).input(metrics).run().success();
    let scrapes = poll(|| history(&hosts[0], "swing_window_number")).unwrap();
    let scrapes = BTreeMap::from_iter(scrapes.into_iter().map(|(_, time, window)| (time, window as u64)));
    master.signal("INT");
    let results = master.finish().success().json_lines();
    results.iter().for_each(check);
    check_prometheus(&hosts[0], &results, &scrapes);
    assert!(results.iter().filter(|result| result["late"] == true).count() >= 5);
    for node in 0..NODES {
        let (mut seen, times) = (Vec::new(), Vec::from_iter(published.iter().map(|round| round[node])));
        for result in &results {
            let end: jiff::Timestamp = result["at"].as_str().unwrap().parse().unwrap();
            for round in rounds(result, node) {
                // A busy machine may hold a message up, on its way or between the clocks.
                let ((sent, taken), slack) = (times[round as usize], WINDOW / 2);
                assert!(sent < end + slack && end - WINDOW < taken + slack, "round {round} of n{node} is in {result}");
                seen.push(round);
            }
        }
        seen.sort_unstable();
        assert_eq!(seen, Vec::from_iter(0..last), "each message of n{node} counts once");
    }
}
