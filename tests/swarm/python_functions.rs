//! A function of an app in Python gives what plain Python would, or fails.

use serde_json::{Value, json};

use crate::{
    python::{app, results, run},
    support::{Finished, Folder, numbers},
};

fn through(folder: &Folder, count: usize) -> Finished {
    run(folder).args(["--input", "-", "--slots", "1"]).input(numbers(count)).run()
}

#[test]
#[ignore = "needs Python"]
fn a_value_is_taken_as_it_was_when_it_was_yielded() {
    let folder = app(r#"
def thrice(value):
    row = {"result": [value]}
    for n in range(3):
        row["result"][0] = value * 10 + n
        yield row

class Thrice:
    def process(self, row):
        yield from thrice(row["result"][0])

first = graph.source("n", "json").flat_map(thrice)
second = first.fold(lambda state, row: (state, thrice(row["result"][0])), start=0, many=True)
second.stateful(Thrice).map(lambda row: row["result"][0]).print()
"#);
    let expected = (0..27).map(|n| n / 9 * 100 + n / 3 % 3 * 10 + n % 3);
    assert_eq!(results(&through(&folder, 1).success().json_lines()), Vec::from_iter(expected));
}

#[test]
#[ignore = "needs Python"]
fn a_batch_that_raises_is_tried_again_as_it_came() {
    let folder = app(r#"
import time

@graph.source("n", "json").map(lambda n: [n]).map(batch=32)
def scale(rows):
    time.sleep(0.05)
    for row in rows:
        row[0] *= 10
    if len(rows) > 1:
        print("too large")
        raise MemoryError
    return [row[0] for row in rows]

scale.print()
"#);
    let rows = through(&folder, 40).success().says("too large").json_lines();
    assert_eq!(results(&rows), Vec::from_iter((0..40).map(|n| n * 10)));
}

#[test]
#[ignore = "needs Python"]
fn a_function_that_nothing_would_run_is_refused() {
    for (function, wiring, status, complaint) in [
        ("async def f(v): pass", "sink(f)", 2, "`f` is async"),
        ("async def f(v): yield v", "flat_map(f).print()", 2, "`f` is async"),
        ("def f(v): yield v", "sink(f)", 2, "`f` has a yield"),
        ("async def f(v): pass", "sink(lambda v: f(v))", 1, "returned a coroutine"),
        ("def f(v): yield v", "filter(lambda v: f(v)).print()", 1, "returned a generator"),
    ] {
        through(&app(&format!("{function}\ngraph.source('a').{wiring}")), 1).exits(status).says(complaint);
    }
}

#[test]
#[ignore = "needs Python with numpy"]
fn a_value_that_would_change_on_its_way_fails_and_a_state_keeps_its_types() {
    let folder = app(r#"
import numpy as np

VALUES = [np.ma.masked_equal([1, -1], -1), [{1: "a", "1": "b"}], np.zeros(1, "i4,f4"), {1: '"1": ', 2: {1: 0}}]

@graph.source("n", "json").fold(start=np.float32(1))
def pick(state, n):
    assert type(state) is np.float32
    return state + np.float32(1), VALUES[3 - n]

pick.map(lambda value: [value]).print()
"#);
    let rows = through(&folder, 4).exits(1).json_lines();
    assert_eq!(rows[0]["result"], json!([{"1": "\"1\": ", "2": {"1": 0}}]));
    for (row, complaint) in [(1, "an array for each field"), (2, "both be '1'"), (3, "MaskedArray")] {
        assert!(rows[row]["error"].as_str().is_some_and(|error| error.contains(complaint)), "{}", rows[row]);
    }
}

#[test]
#[ignore = "needs Python"]
fn what_setup_returned_is_closed_and_may_fail_the_run() {
    let folder = app(r#"
import os

class Store(list):
    def close(self):
        with open("stored", "x") as file:
            file.write(str(self))

graph.source("n", "json").sink(lambda n, store: store.append(n), setup=Store)
"#);
    through(&folder, 3).success();
    assert_eq!(folder.read("stored").parse::<Value>().unwrap(), json!([0, 1, 2]));
    through(&folder, 3).exits(1).says("FileExistsError");
}

#[test]
#[ignore = "needs Python"]
fn a_generator_that_exits_is_told_to_return() {
    let folder = app("import sys\ndef values():\n    yield 1\n    sys.exit()\ngraph.generator(values).print()");
    run(&folder).run().exits(1).says("`values` called sys.exit(None): use `return`");
}
