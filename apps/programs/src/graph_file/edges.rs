//! Joining a graph file's nodes by name, and putting them in order.

use swing_actors::graph::{MAX_PATHS, NodeKind};
use toml::Spanned;

use super::{
    parse::{Entry, Mistakes},
    shape::{Node, Work},
};
use crate::{spelling, toml_file::Names};

/// A node whose inputs are still names.
pub(super) struct Declared {
    pub name: String,
    pub kind: NodeKind,
    pub from: Option<Spanned<Names>>,
    pub work: Work,
    pub entry: Entry,
}

impl Declared {
    fn edges_span(&self) -> std::ops::Range<usize> {
        self.from.as_ref().map_or(self.entry.span.clone(), Spanned::span)
    }
}

/// Sources keep their order, and so do sinks: the first of each is the default for its flag.
pub(super) fn connect(declared: Vec<Declared>, mistakes: &mut Mistakes) -> (Vec<Node>, Vec<Entry>) {
    let inputs: Vec<_> = declared.iter().map(|node| resolve(node, &declared, mistakes)).collect();
    // A misspelt input would otherwise be reported twice.
    let all_resolved = inputs.iter().all(Option::is_some);
    let inputs: Vec<_> = inputs.into_iter().map(Option::unwrap_or_default).collect();
    for (index, node) in declared.iter().enumerate() {
        let span = node.entry.span.clone();
        if declared[..index].iter().any(|earlier| earlier.name == node.name) {
            mistakes.add(span, format!("two nodes are named `{}`", node.name));
        } else if all_resolved && node.kind != NodeKind::Sink && !inputs.iter().flatten().any(|&from| from == index) {
            mistakes.add(span, format!("the output of `{}` goes nowhere: name it in another node's `from`", node.name));
        }
    }
    let order = sort(&declared, &inputs, mistakes);
    let mut place = vec![0; declared.len()];
    order.iter().enumerate().for_each(|(position, &index)| place[index] = position);
    let mut nodes: Vec<_> = declared.into_iter().zip(inputs).zip(&place).collect();
    nodes.sort_by_key(|(_, place)| **place);
    let finish = |((Declared { name, work, entry, .. }, inputs), _): ((Declared, Vec<usize>), _)| {
        (Node { name, from: inputs.into_iter().map(|from| place[from]).collect(), work }, entry)
    };
    nodes.into_iter().map(finish).unzip()
}

fn resolve(node: &Declared, all: &[Declared], mistakes: &mut Mistakes) -> Option<Vec<usize>> {
    let names = node.from.as_ref().map_or(&[][..], |from| &from.get_ref().0);
    let mut fail = |mistake: String| {
        mistakes.add(node.edges_span(), mistake);
        None
    };
    if names.is_empty() && node.kind != NodeKind::Source {
        return fail(format!("`{}` has no input: add from = \"NAME\"", node.name));
    }
    if names.len() > usize::from(MAX_PATHS) {
        return fail(format!("`{}` is over the limit of {MAX_PATHS} inputs", node.name));
    }
    let mut inputs = Vec::new();
    for name in names {
        let Some(index) = all.iter().position(|other| other.name == *name) else {
            return fail(spelling::unknown("source or unit", name, all.iter().map(|other| other.name.as_str())));
        };
        if all[index].kind == NodeKind::Sink {
            return fail(format!("`{name}` is a sink, which gives nothing"));
        }
        if let (Some((giver, _)), Some((taker, _))) = (&all[index].entry.part, &node.entry.part)
            && giver.gives.zip(taker.takes).is_some_and(|(gives, takes)| gives != takes)
        {
            return fail(format!("`{}` cannot take what `{name}` ({}) gives", taker.name, giver.name));
        }
        inputs.push(index);
    }
    Some(inputs)
}

fn sort(declared: &[Declared], inputs: &[Vec<usize>], mistakes: &mut Mistakes) -> Vec<usize> {
    let is_sink = |&index: &usize| declared[index].kind == NodeKind::Sink;
    let (sinks, mut waiting): (Vec<_>, Vec<_>) = (0..declared.len()).partition(is_sink);
    let mut order = Vec::new();
    while let Some(ready) = waiting.iter().position(|&index| inputs[index].iter().all(|from| order.contains(from))) {
        order.push(waiting.remove(ready));
    }
    // Each node that still waits has an input that does, so going upstream must come round.
    let mut walk: Vec<usize> = Vec::new();
    let mut next = waiting.first().copied();
    while let Some(index) = next {
        if let Some(start) = walk.iter().position(|&seen| seen == index) {
            let names: Vec<_> =
                walk[start..].iter().chain([&index]).rev().map(|&at| declared[at].name.as_str()).collect();
            mistakes.add(declared[index].edges_span(), format!("these units form a cycle: {}", names.join(" -> ")));
            break;
        }
        walk.push(index);
        next = inputs[index].iter().copied().find(|from| waiting.contains(from));
    }
    [order, waiting, sinks].concat()
}
