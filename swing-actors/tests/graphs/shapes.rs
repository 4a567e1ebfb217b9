//! Whatever the graph's shape, each sink gets each result once and in order.

use std::collections::BTreeMap;

use anyhow::{bail, ensure};
use serde::{Deserialize, Serialize};
use swing_actors::{Bytes, Emit, Graph, Result, Tuple, Unit, testing::Collector};

use crate::swarm::{Swarm, jitter};

fn results<T: Tuple + Clone>(
    wire: impl for<'g> Fn(&'g Graph) -> swing_actors::Stream<'g, T> + Send + Sync + 'static,
) -> Vec<T> {
    let collector = Collector::new();
    let sink = collector.clone();
    let outcome = Swarm::new(move |graph, _| wire(graph).sink("sink", sink.opener())).run_on_three();
    assert_eq!((outcome.error, outcome.report.delivered), (None, outcome.report.emitted));
    collector.results()
}

fn slowly(n: &u64) -> Result<u64> {
    jitter(*n);
    Ok(*n)
}

/// Emits running totals, and the grand total once more at the end.
pub struct Total(pub u64);

impl Unit for Total {
    type In = u64;
    type Out = u64;

    fn process(&mut self, n: &u64, out: &mut Emit<u64>) -> Result<()> {
        self.0 = self.0 * 3 % 1_000_003 + n;
        out.push(self.0);
        Ok(())
    }

    fn source_ended(&mut self, out: &mut Emit<u64>) -> Result<()> {
        out.push(self.0);
        Ok(())
    }
}

pub fn totals(count: u64) -> Vec<u64> {
    let running = (0..count).scan(0, |total, n| Some(*total * 3 % 1_000_003 + n).inspect(|next| *total = *next));
    let mut totals: Vec<_> = running.collect();
    totals.extend(totals.last().copied());
    totals
}

#[test]
fn many_cheap_tuples_pass_through_a_chain() {
    let got = results(|graph| graph.iter("n", || 0..50_000u64).map("a", |n| Ok(n + 1)).map("b", |n| Ok(n * 2)));
    assert!(got.into_iter().eq((0..50_000).map(|n| (n + 1) * 2)));
}

#[test]
fn cheap_tuples_that_travel_together_each_meet_their_own_fate() {
    struct Picky;
    impl Unit for Picky {
        type In = u64;
        type Out = (u64, u64);

        fn process(&mut self, n: &u64, out: &mut Emit<(u64, u64)>) -> Result<()> {
            ensure!(n % 1009 != 7, "stage");
            out.push((out.origin().seq, *n));
            Ok(())
        }
    }
    let collector = Collector::new();
    let sink = collector.clone();
    let swarm = Swarm::new(move |graph, _| {
        let numbers = graph.iter("n", || 0..30_000u64);
        let kept = numbers.filter("some", |n| n % 7 < 4);
        let checked = kept.map("check", |n| if n % 4999 == 1 { bail!("unit") } else { Ok(*n) });
        checked.stateful("picky", |_| Ok(Picky)).map("last", |pair| Ok(*pair)).sink("sink", sink.opener());
    });
    assert_eq!(swarm.run_on_three().report.emitted, 30_000);
    let fate = |n: u64| match n {
        _ if n % 4999 == 1 => Err("unit".to_owned()),
        _ if n % 1009 == 7 => Err("stage".to_owned()),
        _ => Ok((n, n)),
    };
    let expected = (0..30_000).filter(|n| n % 7 < 4).map(|n| (n, fate(n)));
    assert!(collector.all().into_iter().map(|collected| (collected.seq, collected.result)).eq(expected));
}

#[test]
fn units_filter_and_multiply() {
    let got = results(|graph| {
        let odd = graph.iter("n", || 0..200u64).map("slow", slowly).filter("odd", |n| n % 2 == 1);
        odd.flat_map("repeat", |n| Ok(vec![*n; *n as usize % 3]))
    });
    assert_eq!(got, (0..200u64).filter(|n| n % 2 == 1).flat_map(|n| vec![n; n as usize % 3]).collect::<Vec<_>>());
}

#[test]
fn branches_merge_in_order_even_when_they_merge_twice() {
    let got = results(|graph| {
        let numbers = graph.iter("n", || 0..100u64);
        let both = numbers.map("slow", slowly).merge(&numbers.map("hundreds", |n| Ok(n + 100)));
        both.map("again", slowly).merge(&both.map("thousands", |n| Ok(n + 1000)))
    });
    assert_eq!(got, (0..100).flat_map(|n| [n, n + 100, n + 1000, n + 1100]).collect::<Vec<_>>());
}

#[test]
fn a_join_pairs_the_branches_of_one_source() {
    let got = results(|graph| {
        let numbers = graph.iter("n", || 0..100u64);
        let even = numbers.filter("even", |n| n % 2 == 0).map("text", |n| Ok(n.to_string()));
        numbers.map("slow", slowly).join("pair", &even, |n, text| Ok((*n[0], text.first().copied().cloned())))
    });
    assert_eq!(got, (0..100).map(|n| (n, (n % 2 == 0).then(|| n.to_string()))).collect::<Vec<_>>());
}

#[test]
fn a_join_pairs_sources_of_different_lengths() {
    for (lefts, rights) in [(300u64, 40u64), (40, 300)] {
        let got = results(move |graph| {
            let left = graph.iter("left", move || 0..lefts).map("slow", slowly);
            let right = graph.iter("right", move || 0..rights).map("shift", |n| Ok(n + 1000));
            left.join("pair", &right, |left, right| Ok((left.first().map(|n| **n), right.first().map(|n| **n))))
        });
        let mut got = got;
        // The pairs and the longer side's rest are results of different sources, so only each is in order.
        got.sort_by_key(|(left, right)| left.is_none() || right.is_none());
        let wanted = (0..300).map(|n| ((n < lefts).then_some(n), (n < rights).then_some(n + 1000)));
        assert_eq!(got, wanted.collect::<Vec<_>>());
    }
}

#[test]
fn stateful_units_see_tuples_in_order() {
    let got = results(|graph| {
        graph.iter("n", || 0..300u64).map("slow", slowly).stateful("total", |_| Ok(Total(0))).map("after", slowly)
    });
    assert_eq!(got, totals(300));
}

#[test]
fn each_of_several_sinks_gets_each_source_in_order() {
    let (all, own) = (Collector::new(), Collector::new());
    let sinks = (all.clone(), own.clone());
    let outcome = Swarm::new(move |graph, _| {
        let first = graph.iter("first", || 0..100u64);
        let totals = first.merge(&graph.iter("second", || 0..50u64)).per_source("total", |_| Ok(Total(0)));
        totals.map("slow", slowly).sink("all", sinks.0.opener());
        first.sink("own", sinks.1.opener());
    })
    .run_on_three();
    let of =
        |source: &str| all.all().into_iter().filter(|c| c.source == source).flat_map(|c| c.result).collect::<Vec<_>>();
    assert_eq!((of("first"), of("second")), (totals(100), totals(50)));
    assert!(own.results().into_iter().eq(0..100));
    assert_eq!((outcome.report.emitted, outcome.report.delivered), (150, 150));
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Shape {
    Dot,
    Blob {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        name: Option<String>,
        data: Bytes,
        sizes: BTreeMap<String, f64>,
    },
}

#[test]
fn any_serde_type_travels_up_to_the_size_limit() {
    fn shapes() -> Vec<Shape> {
        let blob = |len| Shape::Blob { name: None, data: vec![7; len].into(), sizes: [("é".into(), 0.1)].into() };
        vec![Shape::Dot, blob(0), blob(20 << 20), Shape::Dot]
    }
    assert!(results(|graph| graph.iter("shapes", shapes).map("same", |shape| Ok(shape.clone()))) == shapes());
}

#[test]
fn a_graph_with_a_loose_end_or_a_repeated_name_is_refused() {
    let graph = Graph::default();
    let _ = graph.iter("n", || 0..1u64).map("loose", slowly);
    assert!(graph.check().unwrap_err().to_string().contains("`loose` goes nowhere"));
    let graph = Graph::default();
    graph.iter("twin", || 0..1u64).print("twin");
    assert!(graph.check().unwrap_err().to_string().contains("named `twin`"));
}
