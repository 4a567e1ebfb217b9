//! A finished graph: its nodes, and the numbering of the paths between them.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::erased::{BuildStage, BuildUnit, OpenSink, OpenSource, StartService};
use crate::ids::NodeId;

/// The most sources, units and sinks in one graph.
pub const MAX_NODES: usize = 256;
/// The most ways from one source to one node. Each is an envelope for every tuple.
pub const MAX_PATHS: u16 = 256;

/// What a node is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeKind {
    /// It reads tuples.
    Source,
    /// A stateless unit, with instances on every device that can host it.
    Unit,
    /// A stateful unit or a join.
    Stage,
    /// It takes results.
    Sink,
}

/// What the views call a graph's tuples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tuples {
    /// Just that.
    #[default]
    Tuples,
    /// Frames, which come at so many FPS.
    Frames,
}

/// A node, for those who draw or list the graph.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NodeOutline {
    /// Its name.
    pub name: String,
    /// What it is.
    pub kind: NodeKind,
    /// The nodes that feed it.
    pub inputs: Vec<NodeId>,
}

/// Which devices open a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Opened {
    ForEachInput,
    OnMaster,
    OnEveryDevice,
}

/// Which device or devices get a tuple that is bound for a stage or sink.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Seat {
    /// The device of the tuple's own source.
    WithSource,
    /// One device, which the master picks.
    Assigned,
    Master,
    /// Every device whose user wants the results.
    Watchers,
}

pub(crate) enum Work {
    Source(Opened, OpenSource),
    Unit(BuildUnit),
    Stage(Seat, BuildStage),
    Sink(Seat, OpenSink),
}

pub(crate) struct Node {
    pub name: String,
    pub work: Work,
    pub inputs: Vec<NodeId>,
    /// For a join, how many of `inputs` make its left side.
    pub left_inputs: Option<usize>,
    pub pure: bool,
    /// The names of the devices that may host it; any, if empty.
    pub devices: Vec<String>,
}

impl Node {
    pub fn kind(&self) -> NodeKind {
        match self.work {
            Work::Source(..) => NodeKind::Source,
            Work::Unit(_) => NodeKind::Unit,
            Work::Stage(..) => NodeKind::Stage,
            Work::Sink(..) => NodeKind::Sink,
        }
    }

    /// Stages and sinks have a seat; they take tuples in order.
    pub fn seat(&self) -> Option<Seat> {
        match self.work {
            Work::Stage(seat, _) | Work::Sink(seat, _) => Some(seat),
            Work::Source(..) | Work::Unit(_) => None,
        }
    }

    /// Whether it runs on devices that offer slots, rather than where an input or output is.
    pub fn is_placeable(&self) -> bool {
        matches!(self.work, Work::Unit(_) | Work::Stage(Seat::Assigned, _))
    }
}

/// What an app says of its graph as a whole.
#[derive(Default)]
pub(crate) struct Settings {
    pub target_rate: Option<f64>,
    pub tuples: Tuples,
    pub reorder_span: Option<Duration>,
    pub state_resets_every: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Draft {
    pub nodes: Vec<Node>,
    pub services: Vec<StartService>,
    pub settings: Settings,
}

/// An edge out of a node.
pub(crate) struct Edge {
    pub to: NodeId,
    /// For each source, what to add to the path of an envelope that takes this edge.
    pub path_offsets: Vec<u16>,
}

pub(crate) struct Topology {
    pub nodes: Vec<Node>,
    pub services: Vec<StartService>,
    pub settings: Settings,
    edges: Vec<Vec<Edge>>,
    /// By node and then by source: how many paths lead in, and how many of them from the left.
    paths: Vec<Vec<(u16, u16)>>,
}

impl Topology {
    pub fn new(Draft { mut nodes, services, settings }: Draft) -> Result<Self> {
        let count = nodes.len();
        ensure!(count <= MAX_NODES, "the graph has {count} nodes; the limit is {MAX_NODES}");
        ensure!(count > 0, "the graph is empty: it needs a source and a sink");
        let mut edges: Vec<Vec<Edge>> = nodes.iter().map(|_| Vec::new()).collect();
        let mut paths = vec![vec![(0u16, 0u16); count]; count];
        for (index, node) in nodes.iter().enumerate() {
            if nodes[..index].iter().any(|earlier| earlier.name == node.name) {
                bail!("two nodes of the graph are named `{}`", node.name);
            }
            if node.kind() == NodeKind::Source {
                paths[index][index] = (1, 1);
            }
            for (position, input) in node.inputs.iter().enumerate() {
                let path_offsets = paths[index].iter().map(|(all, _)| *all).collect();
                edges[input.index()].push(Edge { to: NodeId(index as u16), path_offsets });
                let (earlier, later) = paths.split_at_mut(index);
                for (&(arriving, _), (all, left)) in earlier[input.index()].iter().zip(&mut later[0]) {
                    // A stage gathers all of a tuple's paths into one envelope.
                    let leaving = if nodes[input.index()].seat().is_some() { arriving.min(1) } else { arriving };
                    *all += leaving;
                    if node.left_inputs.is_none_or(|left_inputs| position < left_inputs) {
                        *left += leaving;
                    }
                    ensure!(*all <= MAX_PATHS, "more than {MAX_PATHS} paths lead to `{}`", node.name);
                }
            }
        }
        for (index, node) in nodes.iter_mut().enumerate() {
            if node.kind() != NodeKind::Sink && edges[index].is_empty() {
                bail!("the output of `{}` goes nowhere: lead it to a sink", node.name);
            }
            let sides_share_a_source = paths[index].iter().any(|&(all, left)| 0 < left && left < all);
            if let (Some(_), false, Work::Stage(seat, _)) = (node.left_inputs, sides_share_a_source, &mut node.work) {
                *seat = Seat::Master;
            }
        }
        Ok(Self { nodes, services, settings, edges, paths })
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }

    pub fn iter(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        self.nodes.iter().enumerate().map(|(index, node)| (NodeId(index as u16), node))
    }

    pub fn of_kind(&self, kind: NodeKind) -> impl Iterator<Item = (NodeId, &Node)> {
        self.iter().filter(move |(_, node)| node.kind() == kind)
    }

    pub fn edges_from(&self, id: NodeId) -> &[Edge] {
        &self.edges[id.index()]
    }

    /// How many envelopes reach `node` for each tuple of `source`.
    pub fn paths(&self, source: NodeId, node: NodeId) -> u16 {
        self.paths[node.index()][source.index()].0
    }

    /// How many of those paths, the first ones, lead into the left side of a join.
    pub fn left_paths(&self, source: NodeId, node: NodeId) -> u16 {
        self.paths[node.index()][source.index()].1
    }

    /// The most stateless units on any way from a source to `id`, itself included.
    pub fn depth(&self, id: NodeId) -> u32 {
        let mut depths = Vec::with_capacity(id.index() + 1);
        for node in &self.nodes[..=id.index()] {
            let before = node.inputs.iter().map(|input| depths[input.index()]).max().unwrap_or(0);
            depths.push(before + u32::from(node.kind() == NodeKind::Unit));
        }
        depths[id.index()]
    }

    /// The tuple from which to read, so that stateful units are as they were at tuple `wanted`.
    pub fn restart_point(&self, wanted: u64) -> u64 {
        let has_state = self.of_kind(NodeKind::Stage).any(|(_, node)| node.left_inputs.is_none());
        match self.settings.state_resets_every {
            _ if !has_state => wanted,
            Some(interval) => wanted - wanted % interval,
            None => 0,
        }
    }

    /// The names of the sources that take an `--input`.
    pub fn input_names(&self) -> Vec<&str> {
        let takes_input = |node: &&Node| matches!(node.work, Work::Source(opened, _) if opened != Opened::OnMaster);
        self.nodes.iter().filter(takes_input).map(|node| node.name.as_str()).collect()
    }

    /// The names of the sinks that take an `--output`.
    pub fn sink_names(&self) -> Vec<&str> {
        self.nodes.iter().filter(|node| node.seat() == Some(Seat::Watchers)).map(|node| node.name.as_str()).collect()
    }

    /// Whether a tuple of `source` may ever leave its device.
    pub fn travels_from(&self, source: NodeId) -> bool {
        self.iter()
            .any(|(id, node)| id != source && self.paths(source, id) > 0 && node.seat() != Some(Seat::WithSource))
    }

    pub fn all_pure(&self) -> bool {
        self.of_kind(NodeKind::Unit).all(|(_, node)| node.pure)
    }

    pub fn outline(&self) -> Vec<NodeOutline> {
        let outline =
            |node: &Node| NodeOutline { name: node.name.clone(), kind: node.kind(), inputs: node.inputs.clone() };
        self.nodes.iter().map(outline).collect()
    }
}
