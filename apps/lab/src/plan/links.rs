//! Trees from a survey of link quality, such as the Intel Berkeley lab's.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use swing_actors::table::{parse_number, read_text};
use swing_actors::tasking::{Costs, Link, NamedTree, Node, Ticks, Tree, cheapest_paths};

use super::generate::{BASE_STATION, SENSOR};

/// Costs are given to one decimal place.
const TICKS_PER_UNIT: Ticks = 10;

#[derive(Default)]
struct Survey<'a> {
    names: Vec<&'a str>,
    /// The share of packets that get from one node to another.
    delivery: BTreeMap<(usize, usize), f64>,
}

/// The tree in which each node reaches `root` in the fewest expected transmissions. A link that
/// delivers everything costs what the paper's do.
pub(super) fn tree(path: &Path, root: Option<&str>) -> Result<NamedTree> {
    let context = || format!("cannot read the links in {}", path.display());
    let text = read_text(path).with_context(context)?;
    let Survey { names, delivery } = survey(&text).with_context(context)?;
    let root = root.map_or(Some(0), |root| names.iter().position(|name| *name == root));
    let root = root.context("no link starts or ends at that --root; name a node of the file")?;

    // A packet must get there and its ACK back. A direction that was not measured is like the other.
    let link = |(&(from, to), there): (&(usize, usize), &f64)| {
        let success = there * delivery.get(&(to, from)).unwrap_or(there);
        let cost = ((SENSOR.transmit * TICKS_PER_UNIT) as f64 / success).round() as Ticks;
        (success > 0.0).then_some(Link { from, to, cost })
    };
    let links: Vec<_> = delivery.iter().filter_map(link).collect();
    let uplinks = cheapest_paths(names.len(), root, &links, usize::MAX);

    let (kept, cut_off): (Vec<_>, Vec<_>) = (0..names.len()).partition(|&n| n == root || uplinks[n].is_some());
    ensure!(kept.len() > 1, "no node can send to {:?}; name another --root", names[root]);
    for node in cut_off {
        eprintln!("Left out {:?}, which has no path to the root", names[node]);
    }
    let node = |&node: &usize| {
        let compute = uplinks[node].map_or(BASE_STATION, |_| SENSOR).compute * TICKS_PER_UNIT;
        Node {
            parent: uplinks[node].and_then(|link| kept.binary_search(&link.to).ok()),
            costs: Costs::new(compute, uplinks[node].map_or(0, |link| link.cost), 1),
        }
    };
    Ok(NamedTree {
        tree: Tree::new(kept.iter().map(node).collect())?,
        names: kept.iter().map(|&node| names[node].to_owned()).collect(),
        ticks_per_unit: TICKS_PER_UNIT as f64,
    })
}

fn survey(text: &str) -> Result<Survey<'_>> {
    let mut survey = Survey::default();
    let mut numbers = HashMap::new();
    for (line, row) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        let cells: Vec<_> = match ['\t', ';', ','].into_iter().find(|&mark| row.matches(mark).count() >= 2) {
            Some(mark) => row.split(mark).collect(),
            None => row.split_whitespace().collect(),
        };
        let cells = cells.into_iter().map(|cell| cell.trim().trim_matches('"')).filter(|cell| !cell.is_empty());
        let cells: Vec<_> = cells.collect();
        match (&cells[..], cells.get(2).and_then(|cell| parse_number(cell))) {
            (&[from, to, _], Some(share)) => {
                ensure!((0.0..=1.0).contains(&share), "line {line}: the share delivered is {share}; give 0 to 1");
                let [from, to] = [from, to].map(|name| {
                    *numbers.entry(name).or_insert_with(|| {
                        survey.names.push(name);
                        survey.names.len() - 1
                    })
                });
                survey.delivery.insert((from, to), share);
            }
            ([], _) => {}
            // Titles and a header.
            _ if survey.names.is_empty() => {}
            ([_, _], _) => eprintln!("Skipped line {line}, which does not say what share is delivered"),
            _ => bail!("line {line} is {row:?}; give a sender, a receiver and the share delivered, as in \"a b 0.8\""),
        }
    }
    ensure!(!survey.names.is_empty(), "no line has a sender, a receiver and the share delivered, as in \"a b 0.8\"");
    Ok(survey)
}
