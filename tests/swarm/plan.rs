//! `swing plan`.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::support::{Launch, swing, test_data};

/// Untasked, `hub` is busy sending its own unit until 4 and the leaves' three until 16. Tasked, it
/// computes until 7 and sends one unit until 11. The root then takes 2 for each unit.
const TREE: &str = "node,parent,compute,transmit\nbase,,2,0\nhub,base,1,4\na,hub,1,1\nb,hub,1,1\nc,hub,1,1\n";

fn plan(folder: &Path, tree: impl AsRef<[u8]>) -> Launch {
    fs::write(folder.join("tree.csv"), tree).unwrap();
    swing(["plan", "tree.csv"]).dir(folder)
}

fn planned(launch: Launch) -> Value {
    launch.arg("--json").run().success().json_lines().remove(0)
}

#[test]
fn every_algorithm_plans_a_tree_that_was_worked_by_hand() {
    let folder = tempfile::tempdir().unwrap();
    for algorithm in ["random", "greedy", "genetic", "exhaustive", "frontier"] {
        let at = |coverage| planned(plan(folder.path(), TREE).args(["--algorithm", algorithm, "--coverage", coverage]));
        assert_eq!(at("1"), json!({ "latency": 13, "tasked": ["hub"] }), "{algorithm}");
        assert_eq!(at("0"), json!({ "latency": 22, "tasked": [] }), "{algorithm}");
    }
}

#[test]
fn a_spreadsheets_export_plans_like_the_clean_file() {
    let folder = tempfile::tempdir().unwrap();
    let export = "\u{feff}Orchard;;;\r\n;;;\r\nParent;Node;Transmit;Compute\r\n;base;;2,0\r\nBase;hub;4;1\r\n\
                  hub;a;1;1\r\n\r\nhub;b;1;1\r\nhub;c;1;1\r\n;;;\r\n";
    assert_eq!(planned(plan(folder.path(), export).args(["--coverage", "1"]))["latency"], 13);
}

#[test]
fn a_fault_is_named() {
    let folder = tempfile::tempdir().unwrap();
    plan(folder.path(), TREE.replace("hub,base", "hub,c")).run().exits(1).says("line 3").says("cycle");
    plan(folder.path(), b"node,parent\n\xe9,\n").run().exits(1).says("UTF-8");
    plan(folder.path(), TREE).args(["--coverage", "30"]).run().exits(2).says("from 0 to 1");
}

#[test]
fn a_generated_tree_is_planned_and_drawn() {
    let folder = tempfile::tempdir().unwrap();
    let tree = swing(["plan", "generate", "--shape", "tall", "--nodes", "60", "--unequal"]).run().success().stdout;
    let latency = planned(plan(folder.path(), &tree).args(["--draw", "plan.svg"]))["latency"].clone();
    assert!(fs::read_to_string(folder.path().join("plan.svg")).unwrap().contains(&format!(">Latency {latency}<")));
    plan(folder.path(), tree).args(["--algorithm", "exhaustive"]).run().exits(1).says("too many");
}

#[test]
fn a_lossy_link_is_gone_around() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("links.txt"), "from to share\nnear base 1\nfar base 0.1\nfar near 0.5\nlost base 0\n")
        .unwrap();
    let run =
        swing(["plan", "links", "links.txt", "--root", "base"]).dir(folder.path()).run().success().says("\"lost\"");
    assert_eq!(run.text(), "node,parent,compute,transmit\nnear,base,10,5\nbase,,2,0\nfar,near,10,20\n");
}

#[test]
#[ignore = "needs the Intel Lab data in SWING_TEST_DATA"]
fn aggregation_helps_on_the_intel_labs_links() {
    let links = test_data("intel-lab/connectivity.txt");
    let tree = swing(["plan", "links", "--root", "0"]).arg(links).run().success().text();
    assert!(tree.lines().count() > 50);
    let folder = tempfile::tempdir().unwrap();
    let latency = |coverage| planned(plan(folder.path(), &tree).args(["--coverage", coverage]))["latency"].as_f64();
    assert!(latency("0.3").unwrap() < latency("0").unwrap());
}
