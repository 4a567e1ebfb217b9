//! What a master tells its workers of a graph file: nodes and edges, but no command or path.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use rmpv::Value;
use serde::{Deserialize, Serialize};
use swing_actors::{
    App, Graph, Launch, Setup, Stream,
    graph::{MAX_NODES, MAX_PATHS, NodeKind},
};

use super::{
    Part,
    datum::Datum,
    program_unit::{ProgramUnit, Protocol},
};
use crate::{
    program::{Memory, Offers},
    values::RATES,
};

/// A graph, as every device wires it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Shape {
    pub(super) rate: Option<f64>,
    pub(super) span: Option<Duration>,
    /// Each comes after those that feed it.
    pub(super) nodes: Vec<Node>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Node {
    pub name: String,
    pub from: Vec<usize>,
    pub work: Work,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Work {
    /// Parts of different kinds may share a name.
    Part {
        kind: NodeKind,
        part: String,
        params: Bytes,
    },
    /// Whichever program each device's own user offers under the node's name.
    Program {
        protocol: Protocol,
        stateful: bool,
        pure: bool,
    },
    Join,
}

/// Runs any graph file's shape, with this device's parts and programs.
pub struct GraphApp {
    /// What `use` may name.
    pub parts: Vec<Part>,
    /// What this device's user lets it run.
    pub offers: Arc<Offers>,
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
        let mut outputs: Vec<Option<Stream<Datum>>> = Vec::new();
        for node in &shape.nodes {
            ensure!(node.from.len() <= usize::from(MAX_PATHS), "more than {MAX_PATHS} paths lead to `{}`", node.name);
            let input = |&from: &usize| Some((shape.nodes.get(from)?.name.as_str(), outputs.get(from)?.clone()?));
            let inputs = node.from.iter().map(input).collect::<Option<_>>().context("the graph has a stray edge")?;
            let output = self.wire(node, inputs, graph).with_context(|| format!("cannot wire `{}`", node.name))?;
            outputs.push(output);
        }
        Ok(())
    }
}

impl GraphApp {
    fn wire<'g>(
        &self,
        node: &Node,
        inputs: Vec<(&str, Stream<'g, Datum>)>,
        graph: &'g Graph,
    ) -> Result<Option<Stream<'g, Datum>>> {
        let name = &node.name;
        let merged = inputs.iter().map(|(_, stream)| stream.clone()).reduce(|all, next| all.merge(&next));
        let output = match (&node.work, &inputs[..], merged) {
            (Work::Part { kind, part, params }, _, merged) => {
                let installed = self.parts.iter().find(|known| known.kind == *kind && known.name == *part);
                let installed = installed.with_context(|| format!("this device's program has no part `{part}`"))?;
                (installed.wire)(params, graph, merged, name)?
            }
            (&Work::Program { protocol, stateful, pure }, _, Some(input)) => {
                let (offers, unit) = (self.offers.clone(), name.clone());
                let memory = if stateful { Memory::Stateful } else { Memory::Stateless };
                let start = move |setup: &Setup| ProgramUnit::start(&offers, setup, &unit, protocol, memory);
                let output = if stateful { input.stateful(name, start) } else { input.unit(name, start) };
                Some(if pure { output.pure() } else { output })
            }
            (Work::Join, [(left_name, left), (right_name, right)], _) => {
                let names = [left_name, right_name].map(|name| Value::from(*name));
                Some(left.join(name, right, move |left, right| {
                    let sides = [left, right].map(|items| items.iter().map(|item| item.0.clone()).collect());
                    Ok(Datum(Value::Map(names.iter().cloned().zip(sides.map(Value::Array)).collect())))
                }))
            }
            _ => bail!("it has the wrong number of inputs"),
        };
        Ok(output)
    }
}
