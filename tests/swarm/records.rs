//! The record protocol, as shell scripts speak it.

use serde_json::json;

use crate::support::{Folder, graph_through, json_lines, numbers, swing};

/// `serve FUNCTION` answers each record with the fields that the function puts in `answer`.
const LIBRARY: &str = r#"
send() { printf '%s\n' "$1" >&4; }
serve() {
    send '{"ready":true}'
    while read -r record <&3; do
        id=${record#*\"id\":} value=${record#*\"value\":}
        value=${value%\}}
        $1
        send "{\"id\":${id%%,*}$answer}"
    done
}
"#;

const GRAPH: &str = r#"
[source.numbers]
command = '''. ./records.sh; send '{"ready":true}'
for n in $(seq "$SWING_INPUT"); do send "{\"value\":$n}"; done; send '{"end":true}' '''

[unit.total]
from = "numbers"
command = "sh total.sh"
format = "records"
per-source = true

[sink.kept]
from = "total"
command = '''. ./records.sh; keep() { printf '%s\n' "$record" >> kept; }; serve keep'''
"#;

const TOTAL: &str = r#"
. ./records.sh
add() {
    echo "a log"
    case $record in
    *'"end":true'*) answer=",\"values\":[$sum]" ;;
    *'"value":3}') answer=',"error":"not three"' ;;
    *) sum=$((sum + value)) answer=',"values":[]' ;;
    esac
}
sum=0
serve add
"#;

#[test]
fn a_source_a_unit_for_each_input_and_a_sink_are_programs() {
    let folder = Folder::with([("graph.toml", GRAPH), ("records.sh", LIBRARY), ("total.sh", TOTAL)]);
    let run = swing(["run", "graph.toml", "--input", "short=2", "--input", "long=4"]).dir(&folder);
    assert_eq!(run.run().exits(1).says("[total] a log").text(), "");
    let rows = json_lines(&folder.read("kept"));
    let of = |source: &str| -> Vec<_> {
        rows.iter().filter(|row| row["source"] == source).map(|row| json!([row["value"], row["error"]])).collect()
    };
    assert_eq!(of("short"), [json!([3, null])]);
    let long = of("long");
    assert!(long.len() == 2 && long[0][1].as_str().unwrap().contains("not three") && long[1][0] == 7, "{long:?}");
}

#[test]
fn a_program_that_breaks_the_protocol_gives_no_result() {
    let ready = r#"echo '{"ready":true}' >&4;"#;
    for (command, complaint) in [
        ("cat".into(), "ended before it sent"),
        (r#"echo '{"error":"no model"}' >&4"#.into(), "no model"),
        (format!(r#"{ready} while read r <&3; do echo '{{"id":99,"values":[1]}}' >&4; done"#), "with the id 99"),
        (format!("{ready} while read r <&3; do echo oops >&4; done"), "no JSON object: oops"),
        (format!("{ready} read r <&3; exit 3"), "exit status: 3"),
    ] {
        let folder = graph_through(&format!("format = 'records'\ncommand = '''{command} '''"));
        let finished = swing(["run", "graph.toml", "--input", "-"]).dir(&folder).input(numbers(1)).run().exits(1);
        assert!(!finished.says(complaint).text().contains("\"result\""), "{command}");
    }
}

#[test]
fn a_source_that_stops_short_or_is_interrupted_fails_the_run() {
    let with = |rest: &str| {
        let command = format!(r#"printf '%s\n' '{{"ready":true}}' '{{"value":1}}' >&4; {rest}"#);
        let graph = format!("[source.n]\ninput = false\ncommand = '''{command}'''\n[sink.out]\nfrom = 'n'");
        Folder::with([("graph.toml", &*graph)])
    };
    let (short, slow) = (with("true"), with("sleep 600"));
    let finished = swing(["run", "graph.toml"]).dir(&short).run().exits(1).says("without the record");
    assert_eq!(finished.json_lines()[0]["result"], 1);
    let mut master = swing(["run", "graph.toml"]).dir(&slow).start();
    master.wait_for_lines(1);
    master.signal("TERM");
    master.finish().exits(1).says("interrupted");
}

#[test]
fn answers_find_their_records_in_any_order() {
    // It answers each batch backwards.
    let backwards = r#"send '{"ready":true}'
while read -r record <&3; do
    id=${record#*\"id\":} value=${record#*\"value\":}
    size=$((size + 1)) answers="{\"id\":${id%%,*},\"values\":[[${value%%[,\}]*},$size]]} $answers"
    case $record in *'"more":true'*) continue ;; esac
    sleep 0.02
    for answer in $answers; do send "$answer"; done
    size=0 answers=
done"#;
    let folder = graph_through("command = 'sh u.sh'\nbatch = 5");
    std::fs::write(folder.join("u.sh"), format!("{LIBRARY}{backwards}")).unwrap();
    let run = swing(["run", "graph.toml", "--input", "-", "--slots", "1"]).dir(&folder).input(numbers(50));
    let rows = run.run().success().json_lines();
    let field = |place: usize| rows.iter().map(move |row| row["result"][place].as_u64().unwrap());
    assert_eq!((Vec::from_iter(field(0)), field(1).max()), (Vec::from_iter(0..50), Some(5)));
}

#[test]
fn swing_holds_a_folds_state_for_each_key_and_input_until_it_expires() {
    let count = r#"count() {
    case $record in *'"state":'*) n=${record#*\"state\":} n=${n%%,*} ;; *) n=0 ;; esac
    answer=",\"state\":$((n + 1)),\"values\":[$((n + 1))]"
}
serve count"#;
    let folder =
        graph_through("command = 'sh u.sh'\nfold = true\nkey = 'k'\nper-source = true\ntime = 't'\nexpire = '5s'");
    let values = r#"{"k":"a","t":0} {"k":"b","t":1} {"k":"\u0061","t":4} {"t":5} {"k":"b","t":7} {"k":"a","t":8}"#;
    let values = values.replace(' ', "\n");
    for (name, text) in [("u.sh", &format!("{LIBRARY}{count}")), ("x", &values), ("y", &values)] {
        std::fs::write(folder.join(name), text).unwrap();
    }
    let finished = swing(["run", "graph.toml", "-i", "x", "-i", "y"]).dir(&folder).run().exits(1);
    let rows = finished.says("the value has no field `k`").json_lines();
    for source in ["x", "y"] {
        let counts: Vec<_> = rows.iter().filter(|row| row["source"] == source).map(|row| &row["result"]).collect();
        assert_eq!(json!(counts), json!([1, 1, 2, null, 1, 3]));
    }
}
