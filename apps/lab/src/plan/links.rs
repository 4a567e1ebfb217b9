//! Trees from a survey of link quality, such as the Intel Berkeley lab's.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use swing_actors::table::{parse_number, read_text};
use swing_actors::tasking::{Costs, Link, NamedTree, Node, Ticks, Tree, cheapest_paths};

use super::generate::{BASE_STATION, SENSOR};

/// Costs are given to one decimal place.
const TICKS_PER_UNIT: Ticks = 10;
/// A header may begin with one of these, and then has its senders second.
const RECEIVERS: [&str; 6] = ["receiver", "to", "dst", "destination", "target", "rx"];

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

fn share(cell: &str) -> Option<f64> {
    cell.strip_suffix('%').map_or_else(|| parse_number(cell), |percent| Some(parse_number(percent.trim())? / 100.0))
}

/// As a title's last word may be, or its date.
fn is_a_year(cell: &str) -> bool {
    cell.split(|letter: char| !letter.is_ascii_digit()).any(|digits| digits.len() == 4 && digits.starts_with("20"))
}

fn survey(text: &str) -> Result<Survey<'_>> {
    let mut survey = Survey::default();
    // The rows up to the first link, with what would be their nodes.
    let (mut numbers, mut above) = (HashMap::new(), Vec::new());
    let (rows, mut is_reversed) = (text.trim_start_matches('\u{feff}').lines().flat_map(|row| row.split('\r')), false);
    for (line, row) in (1..).zip(rows) {
        let cells: Vec<_> = match ['\t', ';', ','].into_iter().find(|&mark| row.matches(mark).count() >= 2) {
            Some(mark) => row.split(mark).collect(),
            None => row.split_whitespace().collect(),
        };
        let cells = cells.into_iter().map(|cell| cell.trim().trim_matches('"')).filter(|cell| !cell.is_empty());
        let cells: Vec<_> = cells.collect();
        if let (&[from, to, ..], true) = (&cells[..], survey.names.is_empty()) {
            above.push((line, from, to));
        }
        match (&cells[..], cells.get(2).and_then(|cell| share(cell))) {
            (&[from, to, _], Some(share)) => {
                ensure!((0.0..=1.0).contains(&share), "line {line}: the share delivered is {share}; give 0 to 1");
                let [from, to] = if is_reversed { [to, from] } else { [from, to] }.map(|name| {
                    *numbers.entry(name).or_insert_with(|| {
                        survey.names.push(name);
                        survey.names.len() - 1
                    })
                });
                survey.delivery.insert((from, to), share);
            }
            ([], _) => {}
            (&[first, _, measure], _) if survey.names.is_empty() && !measure.contains(char::is_numeric) => {
                let is_other =
                    ["loss", "lost", "drop", "error", "fail"].iter().any(|it| measure.to_lowercase().contains(it));
                ensure!(!is_other, "line {line}: the third column is {measure:?}; give the share delivered");
                is_reversed = RECEIVERS.iter().any(|name| first.eq_ignore_ascii_case(name));
            }
            // Titles.
            (cells, _) if survey.names.is_empty() && (cells.len() != 3 || is_a_year(cells[2])) => {}
            ([_, _], _) => eprintln!("Skipped line {line}, which does not say what share is delivered"),
            _ => bail!("line {line} is {row:?}; give a sender, a receiver and the share delivered, as in \"a b 0.8\""),
        }
    }
    ensure!(!survey.names.is_empty(), "no line has a sender, a receiver and the share delivered, as in \"a b 0.8\"");
    above.pop();
    if let Some((line, ..)) = above.iter().find(|(_, from, to)| numbers.contains_key(from) && numbers.contains_key(to))
    {
        bail!("line {line} does not say what share is delivered; give one from 0 to 1, or remove the line");
    }
    Ok(survey)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_row_passes_for_a_title() {
        for text in ["a b 0.2\nb c 1", "Links of 2024-02-28\rto,from,share\rb,a,20%\rc,b,100 %"] {
            let Survey { names, delivery } = survey(text).unwrap();
            assert_eq!((names, Vec::from_iter(delivery)), (vec!["a", "b", "c"], vec![((0, 1), 0.2), ((1, 2), 1.0)]));
        }
        for text in ["a,b,O.2\nb,c,1", "a,b,NaN\nb,a,1", "from,to,loss\na,b,0.1"] {
            assert!(survey(text).err().unwrap().to_string().starts_with("line 1"), "{text}");
        }
    }
}
