//! Apps in Python.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::support::{Folder, Launch, numbers, program, swing};

const MODULE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/apps/programs/python");

fn app(body: &str) -> Folder {
    Folder::with([("app.py", &*format!("import swing\ngraph = swing.Graph()\n{body}"))])
}

fn run(folder: &Folder) -> Launch {
    swing(["run", "app.py"]).dir(folder)
}

fn results(rows: &[Value]) -> Vec<Value> {
    rows.iter().map(|row| row["result"].clone()).collect()
}

#[test]
#[ignore = "needs Python"]
fn every_kind_of_node_runs_on_workers_that_accept_code() {
    let folder = app(r#"
import helper

@graph.generator
def numbers():
    yield from range(6)

even = numbers.filter(lambda n: n % 2 == 0, pure=True)

@even.flat_map(setup=lambda: helper.FACTOR)
def scaled(n, factor):
    print("working on", n)
    yield n * factor
    yield swing.origin().seq

@scaled.merge(even).stateful(per_source=True)
class Total:
    total = 0
    def process(self, n):
        self.total += n
    def end(self):
        yield self.total

big = numbers.map(lambda n: 10**30 + n, name="big", on=["b"])
big.join(scaled).map(lambda pair: str(pair["big"][0] + sum(pair["scaled"]))).print()
Total.sink(lambda total: open("total.txt", "w").write(str(total)))
"#);
    fs::write(folder.join("helper.py"), "FACTOR = 100").unwrap();
    let mut master = run(&folder).args(["--slots", "0", "--min-workers", "2"]).start();
    let workers = ["a", "b"].map(|name| master.worker(name).args(["--accept-code", "--slots", "1"]).start());
    let expected = [0, 1, 204, 3, 408, 5].map(|n| json!(format!("1{n:030}")));
    assert_eq!(results(&master.finish().success().json_lines()), expected);
    assert_eq!(folder.read("total.txt"), "612");
    assert!(workers.iter().any(|worker| worker.stderr().contains("[scaled] working on 2")));
    assert!(!folder.join("__pycache__").exists());
}

#[test]
#[ignore = "needs Python"]
fn an_exception_fails_one_tuple_and_the_process_lives_on() {
    let folder = app(r#"
import os

@graph.source("numbers", "json").map
def divide(n):
    return [12 // (n - 2), os.getpid()] if n != 4 else {1, 2}

divide.print()
"#);
    let mut master = run(&folder).args(["--input", "-", "--slots", "0"]).input(numbers(6)).start();
    let _worker = master.worker("pi").args(["--graph", "app.py", "--slots", "1"]).dir(&folder).start();
    let rows = master.finish().exits(1).says("ZeroDivisionError").says("File \"app.py\", line 8").json_lines();
    assert!(rows[2]["error"].as_str().unwrap().contains("12 // (n - 2)"), "{}", rows[2]);
    assert!(rows[4]["error"].as_str().unwrap().contains("a set cannot travel"), "{}", rows[4]);
    assert_eq!((&rows[5]["result"][0], &rows[5]["result"][1]), (&json!(4), &rows[0]["result"][1]));
}

#[test]
#[ignore = "needs Python"]
fn mistakes_are_named_by_the_apps_own_lines() {
    for (body, complaint) in [
        ("graph.source('a', 'vidoe').print()", "app.py, line 3: unknown source `vidoe`"),
        ("a = graph.source('a')\na.print()\na.map(len)", "app.py, line 5: the output of `len` goes nowhere"),
        ("def f(:", "File \"app.py\", line 3"),
        ("import no_such_module", "No module named 'no_such_module'"),
        ("del graph", "needs one `graph = swing.Graph()`"),
    ] {
        let folder = app(body);
        run(&folder).run().exits(2).says(complaint);
    }
    let folder = app("graph.source('a').map(lambda a, b: a, setup=lambda: open('no-model')).print()");
    run(&folder).args(["--input", "-"]).input("a\n").run().exits(1).says("FileNotFoundError");
}

#[test]
#[ignore = "needs Python with numpy"]
fn frames_give_their_pixels_and_arrays_travel() {
    let folder = app(r#"
frames = graph.source("frames", "video", width=160)
pictures = frames.map(lambda frame: {"pixels": swing.pixels(frame)[:, ::2], "jpeg": frame["jpeg"]})
pictures.map(lambda p: [p["pixels"].shape[1:], str(p["pixels"].dtype), p["pixels"].std() > 10, p["jpeg"][:2].hex()]).print()
"#);
    let rows = run(&folder).args(["--input", "sample:1"]).run().success().json_lines();
    assert_eq!(results(&rows), vec![json!([[80, 3], "uint8", true, "ffd8"]); 24]);
}

/// Writes the wheel of a package `tiny`, whose `VALUE` is 7, into the folder `wheels`.
const MAKE_WHEEL: &str = r#"
import os, zipfile
os.mkdir("wheels")
with zipfile.ZipFile("wheels/tiny-1-py3-none-any.whl", "w") as wheel:
    wheel.writestr("tiny.py", "VALUE = 7")
    wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
    wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    wheel.writestr("tiny-1.dist-info/RECORD", "")
"#;

#[test]
#[ignore = "needs Python with venv"]
fn requirements_are_installed_once_and_a_worker_that_cannot_says_why() {
    let body = "# /// script\n# dependencies = ['tiny']\n# ///\nimport tiny\ngraph.source('a').map(lambda _: tiny.VALUE).print()";
    let (folder, index, home) = (app(body), Folder::with([]), Folder::with([]));
    program("python3").args(["-c", MAKE_WHEEL]).dir(&index).run().success();
    let with_index = |launch: Launch| launch.env("PIP_NO_INDEX", "1").env("PIP_FIND_LINKS", index.join("wheels"));
    let mut master = with_index(run(&folder)).args(["--input", "-", "--slots", "0"]).home(&home).input("a\n").start();
    let _offline = master.worker("offline").arg("--accept-code").env("PIP_NO_INDEX", "1").start();
    let complaint = master.wait_for_stderr("cannot be installed");
    assert!(complaint.contains("offline") && complaint.contains("tiny"), "{complaint}");
    let _able = with_index(master.worker("pi")).arg("--accept-code").start();
    assert_eq!(results(&master.finish().success().says("installing").json_lines()), [7]);
    let again = run(&folder).args(["--input", "-"]).env("PIP_NO_INDEX", "1").home(&home).input("a\n").run().success();
    assert!(!again.stderr.contains("installing"));
}

#[test]
#[ignore = "needs Python"]
fn an_app_is_tested_from_python() {
    let folder = app("@graph.source('a').map\ndef length(line):\n    return len(line)\nlength.print()");
    let test =
        "import app, swing\nassert app.length('ab') == 2\nprint(swing.run('app.py', lines=['abc'])[0]['result'])";
    let binaries = Path::new(env!("CARGO_BIN_EXE_swing")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    let python = program("python3").args(["-B", "-c", test]).env("PYTHONPATH", MODULE).env("PATH", path);
    assert_eq!(python.dir(&folder).run().success().text(), "3\n");
}
