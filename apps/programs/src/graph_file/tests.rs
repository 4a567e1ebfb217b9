use anyhow::Result;
use swing_actors::{App, Graph, Launch, Stream, graph::NodeKind};

use super::{shape::Shape, *};
use crate::program::Offers;

const CHAIN: &str = "[source.text]\n\n[unit.a]\nfrom = 'text'\ncommand = 'cat'\n\n[sink.out]\nfrom = 'a'\n";

fn parts() -> Vec<Part> {
    let double =
        Part::unit("double", Part::no_options, |(), numbers: &Stream<u32>, name| numbers.map(name, |n| Ok(2 * n)));
    [built_in_parts(), vec![double]].concat()
}

fn read(text: &str) -> Result<GraphFile> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("graph.toml");
    std::fs::write(&path, text).unwrap();
    GraphFile::read(&path, &parts(), |_| {})
}

#[test]
fn mistakes_are_named_by_line() {
    let with = |old, new| CHAIN.replace(old, new);
    for (text, expected) in [
        (with("command", "comand"), "line 5: unknown field `comand`"),
        (with("[unit.a]", "[units.a]"), "line 3: unknown field `units`"),
        (with("'text'", "'txet'"), "line 4: unknown source or unit `txet` (did you mean `text`?)"),
        (with("command = 'cat'", "use = 'duble'"), "line 5: unknown unit `duble` (did you mean `double`?)"),
        (with("command = 'cat'", "use = 'double'"), "line 4: `double` cannot take what `text` (lines) gives"),
        (with("'text'", "['text', 'b']") + "[unit.b]\nfrom = 'a'", "line 4: these units form a cycle: a -> b -> a"),
        (with("'text'", "['text', 'a']"), "line 4: these units form a cycle: a -> a"),
        (with("from = 'a'", "from = 'text'"), "line 3: the output of `a` goes nowhere"),
        (with("from = 'text'\n", ""), "line 3: `a` has no input"),
        (with("'text'", "'out'"), "line 4: `out` is a sink"),
        (with("sink.out", "sink.a"), "line 7: two nodes are named `a`"),
        (with("'cat'", "'cat'\nformat = 'xml'"), "line 6: unknown variant `xml`"),
        (with("'cat'", "'cat'\nstateful = true\npure = true"), "line 7: a stateful unit cannot be pure"),
        (with("from = 'text'\ncommand = 'cat'", "join = ['text']"), "line 4: a join pairs two"),
        (with("text]\n", "text]\npure = true"), "line 2: `text` is a source, which takes no `pure`"),
        (with("text]\n", "text]\noptions = { width = 3 }"), "line 2: in the options of `lines`: unknown field `width`"),
        (with("text]\n", "text]\noptions.width = 3"), "line 2: in the options of `lines`: unknown field `width`"),
        (with("'cat'", "'cat"), "line 5: "),
        (with("text]\n", "text]\ncommand = 'ls'\nformat = 'text'"), "line 3: a program that is a source or a sink"),
        (with("'cat'", "'cat'\nper-source = true\non = 'pi'"), "line 7: a unit for each source runs on"),
        (with("'cat'", "'cat'\nkey = 'a'"), "line 6: `a` is a program, which takes no `key`"),
        (with("'cat'", "'cat'\nbatch = 0"), "line 6: `batch` is from 1 to"),
        (with("'cat'", "'cat'\nfold = true\nformat = 'json'"), "line 7: a program that is a source or a sink, or has"),
        (with("'cat'", "'cat'\nfold = true\ntime = 't'"), "line 7: `time` is for a window by time, or a fold with"),
        (with("'cat'", "'cat'\nwindow = '1s'"), "line 5: `a` is a window, which takes no `command`"),
        (with("command = 'cat'", "window = 10"), "line 5: a window has a size above 0"),
        (with("command = 'cat'", "window.count = 3\nlate = '1s'"), "line 6: `late` is for a window by time"),
        (format!("rate = 0\n{CHAIN}"), "line 1: `rate`"),
        (format!("\nspan = 'soon'\n{CHAIN}"), "line 2: `span`"),
        (String::new(), "the graph has no source"),
    ] {
        let error = read(&text).err().unwrap().to_string();
        assert!(error.contains(expected), "{expected:?} is not in {error:?}");
    }
}

#[test]
fn a_file_from_windows_in_any_order_is_read() {
    let reversed: Vec<_> = CHAIN.rsplit("\n\n").collect();
    let text = format!("\u{feff}rate = 24\nspan = 0.5\n{}", reversed.join("\n")).replace('\n', "\r\n");
    let Shape { nodes, rate, span, .. } = read(&text).unwrap().shape;
    assert_eq!(nodes.iter().map(|node| node.name.as_str()).collect::<Vec<_>>(), ["text", "a", "out"]);
    assert_eq!((rate, span.unwrap().as_millis()), (Some(24.0), 500));
}

#[test]
fn workers_get_the_shape_but_no_command() {
    let file = read(&CHAIN.replace("cat", "secret-tool")).unwrap();
    let offers = Offers::new(file.programs(), |_| {});
    let shape = file.prepare(&offers, &mut Launch::default()).unwrap();
    let sent = rmp_serde::to_vec_named(&shape).unwrap();
    assert!(!String::from_utf8_lossy(&sent).contains("secret-tool"));

    let graph = Graph::default();
    let worker = GraphApp::new(parts(), Offers::new([], |_| {}));
    worker.graph(rmp_serde::from_slice(&sent).unwrap(), &graph).unwrap();
    assert_eq!(graph.check().unwrap().len(), 3);
}

#[test]
fn a_sink_may_have_the_name_of_a_source() {
    let parts = [built_in_parts(), vec![Part::sink("json", |lines: &Stream<String>, name| lines.print(name))]].concat();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "[source.text]\n[sink.out]\nfrom = 'text'\nuse = 'json'").unwrap();
    let shape = GraphFile::read(file.path(), &parts, |_| {})
        .unwrap()
        .prepare(&Offers::new([], |_| {}), &mut Launch::default())
        .unwrap();

    let graph = Graph::default();
    GraphApp::new(parts, Offers::new([], |_| {})).graph(shape, &graph).unwrap();
    let kinds: Vec<_> = graph.check().unwrap().iter().map(|node| node.kind).collect();
    assert_eq!(kinds, [NodeKind::Source, NodeKind::Sink]);
}
