//! `--by` and `--tag`.

use serde_json::{Value, json};

use super::{alone, total};
use crate::support::{Folder, swing};

/// Each group of each result, as its window, its tags, and the count and mean of `heat`.
fn groups(results: &[Value]) -> Value {
    let of_result = |result: &Value| {
        let group = |it: &Value| {
            json!([result["window"], it["tags"], it["readings"]["heat"]["count"], it["readings"]["heat"]["mean"]])
        };
        Vec::from_iter(result["groups"].as_array().unwrap().iter().map(group))
    };
    results.iter().flat_map(of_result).collect()
}

#[test]
fn groups_are_merged_on_the_way_up() {
    let folder = Folder::with([
        ("tree.csv", "node,parent\nhub,\na,hub\nb,a\nc,a\n"),
        ("hub.csv", "heat\n1\n2\n"),
        ("a.csv", "heat,room\n10,attic\n20,attic\n"),
        ("b.csv", "Room,heat\nWest,30\n007,5\nWest,40\n,4\n"),
        ("c.csv", "heat\n50\n60\n"),
    ]);
    let run =
        swing(["run", "sensors", "--by", "Room", "--tree", "tree.csv", "--coverage", "1", "--algorithm", "random"]);
    let mut master = run.args(["--min-workers", "3", "--name", "hub", "--input", "hub.csv"]).dir(&folder).start();
    let _workers = [("a", "room=West"), ("b", "floor=1"), ("c", "ROOM=West")].map(|(name, tag)| {
        master.worker(name).args(["--tag", tag, "--input", &format!("{name}.csv")]).dir(&folder).start()
    });
    let results = master.finish().success().json_lines();
    let west = json!({"room": "West"});
    let expected = json!([
        [0, {}, 2, 2.5],
        [0, {"room": "007"}, 1, 5.0],
        [0, west, 3, 30.0],
        [1, {}, 1, 2.0],
        [1, west, 3, 40.0]
    ]);
    let round = |mut group: Value| {
        group[3] = ((group[3].as_f64().unwrap() * 1e6).round() / 1e6).into();
        group
    };
    assert_eq!(Value::from_iter(groups(&results).as_array().unwrap().iter().cloned().map(round)), expected);
    assert_eq!(total(&results, "heat"), (10.0, 222.0));
}

#[test]
fn lines_are_grouped_by_several_tags_and_only_when_asked() {
    let lines = "{\"room\":\"a\",\"floor\":1,\"heat\":2}\nheat,room=a,floor=1 value=4\nroom=a heat=9\n";
    let run = || swing(["run", "sensors", "--window", "1h", "--input", "/dev/stdin"]);
    let [grouped, plain] = [run().args(["--by", "room,floor"]), run()].map(|run| {
        let mut master = run.start();
        master.feed(format!("{lines}mark\n"));
        master.wait_for_stderr("is \"mark\"");
        master.signal("INT");
        master.wait().json_lines()
    });
    assert_eq!(groups(&grouped), json!([[0, {"floor": "1", "room": "a"}, 2, 3.0], [0, {"room": "a"}, 1, 9.0]]));
    assert_eq!((plain[0].get("groups"), total(&plain, "heat")), (None, (3.0, 15.0)));
    for (flag, value) in [("--tag", "west"), ("--tag", "room=a,floor=1"), ("--by", "room=a")] {
        alone("device").args([flag, value]).run().exits(2).says(flag);
    }
}

#[test]
fn a_window_with_too_many_groups_says_so() {
    let rows: String = (0..1003).map(|room| format!("{room},1\n")).collect();
    let folder = Folder::with([("log.csv", &*format!("room,heat\n{rows}"))]);
    let results =
        alone("log.csv").args(["--by", "room"]).dir(&folder).run().exits(1).says("over 1000 groups").json_lines();
    assert_eq!((results[0]["groups"].as_array().unwrap().len(), total(&results, "heat").0), (1000, 1003.0));
    assert!(results[1]["error"].as_str().unwrap().contains("3 readings are in none"), "{}", results[1]);
}
