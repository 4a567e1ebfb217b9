//! The app that wires a graph file's shape, with this device's parts and programs.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use rmpv::Value;
use swing_actors::{
    App, Graph, Launch, Setup, Stream,
    graph::{MAX_NODES, MAX_PATHS},
};

use super::{
    Part,
    finder::Finder,
    part::Site,
    program_unit::ProgramUnit,
    shape::{Node, Shape, Work},
};
use crate::{
    code::Gate,
    datum::Datum,
    program::{Instance, Manner, Memory, Offers},
    values::RATES,
};

/// Runs any graph file's shape, with this device's parts and programs.
pub struct GraphApp {
    /// What `use` may name.
    pub parts: Vec<Part>,
    /// What this device's user lets it run.
    pub offers: Arc<Offers>,
    /// The graph files that its user offers, which are read afresh for each run.
    pub files: Vec<PathBuf>,
}

/// The shape comes from a file, not from flags.
#[derive(clap::Args)]
pub struct GraphOptions {
    #[arg(skip)]
    shape: Shape,
}

impl From<Shape> for GraphOptions {
    fn from(shape: Shape) -> Self {
        Self { shape }
    }
}

impl App for GraphApp {
    type Options = GraphOptions;
    type Params = Shape;

    fn name(&self) -> &str {
        "graph"
    }

    fn prepare(&self, options: GraphOptions, _: &mut Launch) -> Result<Shape> {
        Ok(options.shape)
    }

    fn graph(&self, shape: Shape, graph: &Graph) -> Result<()> {
        ensure!(shape.nodes.len() <= MAX_NODES, "the graph is over the limit of {MAX_NODES} nodes");
        if let Some(rate) = shape.rate.filter(|rate| RATES.contains(rate)) {
            graph.target_rate(rate);
        }
        if let Some(span) = shape.span {
            graph.reorder_span(span);
        }
        let has_programs = shape.nodes.iter().any(|node| matches!(node.work, Work::Program { .. }));
        let finder = has_programs.then(|| {
            let (files, parts) = (self.files.clone(), self.parts.clone());
            Arc::new(Finder { files, parts, digest: shape.digest, gate: Gate::open(&self.offers, graph) })
        });
        let mut outputs: Vec<Option<Stream<Datum>>> = Vec::new();
        for (index, node) in shape.nodes.iter().enumerate() {
            ensure!(node.from.len() <= usize::from(MAX_PATHS), "more than {MAX_PATHS} paths lead to `{}`", node.name);
            let input = |&from: &usize| Some((shape.nodes.get(from)?.name.as_str(), outputs.get(from)?.clone()?));
            let inputs = node.from.iter().map(input).collect::<Option<_>>().context("the graph has a stray edge")?;
            let mut takers = shape.nodes.iter().filter(|taker| taker.from.contains(&index));
            let is_typed = takers.any(|taker| self.part(&taker.work).is_some_and(|part| part.takes.is_some()));
            let site = Site { graph, name: &node.name, is_typed };
            let output = self.wire(node, inputs, site, finder.as_ref(), shape.is_timed);
            outputs.push(output.with_context(|| format!("cannot wire `{}`", node.name))?);
        }
        Ok(())
    }
}

impl GraphApp {
    fn part(&self, work: &Work) -> Option<&Part> {
        let Work::Part { kind, part, .. } = work else { return None };
        self.parts.iter().find(|known| known.kind == *kind && known.name == *part)
    }

    fn wire<'g>(
        &self,
        node: &Node,
        inputs: Vec<(&str, Stream<'g, Datum>)>,
        site: Site<'g, '_>,
        finder: Option<&Arc<Finder>>,
        is_timed: bool,
    ) -> Result<Option<Stream<'g, Datum>>> {
        let Site { name, is_typed, .. } = site;
        let merged = inputs.iter().map(|(_, stream)| stream.clone()).reduce(|all, next| all.merge(&next));
        let output = match (&node.work, &inputs[..], merged) {
            (Work::Part { part, params, .. }, _, merged) => {
                let installed = self.part(&node.work);
                let installed = installed.with_context(|| format!("this device's program has no part `{part}`"))?;
                (installed.wire)(params, site, merged)?
            }
            (&Work::Program { protocol, stateful, pure, ref code }, _, Some(input)) => {
                let (offers, unit, code) = (self.offers.clone(), name.to_owned(), code.clone());
                let finder = finder.context("it has no programs")?.clone();
                let memory = if stateful { Memory::Stateful } else { Memory::Stateless };
                let start = move |setup: &Setup| {
                    let program = finder.find(&unit, code.as_ref())?;
                    let manner = Manner { framing: protocol.format.framing(), memory, is_timed };
                    Ok(ProgramUnit::new(Instance::start(&offers, setup, program, manner)?, protocol, is_typed))
                };
                let output = if stateful { input.stateful(name, start) } else { input.unit(name, start) };
                Some(if pure { output.pure() } else { output })
            }
            (Work::Join, [(left_name, left), (right_name, right)], _) => {
                let names = [left_name, right_name].map(|name| Value::from(*name));
                Some(left.join(name, right, move |left, right| {
                    let sides = [left, right].map(|items| items.iter().map(|item| item.0.clone()).collect());
                    Datum(Value::Map(names.iter().cloned().zip(sides.map(Value::Array)).collect())).parsed_if(is_typed)
                }))
            }
            _ => bail!("it has the wrong number of inputs"),
        };
        Ok(output)
    }
}
