//! A finished graph: its nodes, and the numbering of the paths between them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::ids::NodeId;

/// The most sources, units and sinks in one graph.
pub const MAX_NODES: usize = 256;
/// The most ways from one source to one node. Every tuple travels each of them.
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Opened {
    ForEachInput,
    OnMaster,
    /// On the master, to give what a service has gathered. It has no input of its own to leave unread.
    ByService,
    OnEveryDevice,
}

/// Which device or devices get a tuple that is bound for a stage or sink.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Placement {
    /// The device of the tuple's own source.
    WithSource,
    /// One device, which the master picks.
    Assigned,
    Master,
    /// Every device whose user wants the results.
    Watchers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Source(Opened),
    Unit,
    Stage(Placement),
    Sink(Placement),
}

/// How a stage's state is shared, if Swing holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Held {
    /// By all inputs, as a fold's is.
    Shared,
    /// Each input has its own, as of windows.
    BySource,
}

/// All that devices must agree on about a node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub name: String,
    pub role: Role,
    pub inputs: Vec<NodeId>,
    /// For a join, how many of `inputs` make its left side.
    pub left_inputs: Option<usize>,
    pub pure: bool,
    /// How many waiting tuples it wants at once, however costly they are.
    pub batch: u16,
    pub held: Option<Held>,
    /// The sizes and times on which held state depends, such as a window's length.
    pub measures: Vec<i64>,
    /// The names of the devices that may host it; any, if empty.
    pub devices: Vec<String>,
}

impl Node {
    pub fn new(name: impl Into<String>, role: Role, inputs: Vec<NodeId>) -> Self {
        Self {
            name: name.into(),
            role,
            inputs,
            left_inputs: None,
            pure: false,
            batch: 0,
            held: None,
            measures: Vec::new(),
            devices: Vec::new(),
        }
    }

    pub fn kind(&self) -> NodeKind {
        match self.role {
            Role::Source(_) => NodeKind::Source,
            Role::Unit => NodeKind::Unit,
            Role::Stage(_) => NodeKind::Stage,
            Role::Sink(_) => NodeKind::Sink,
        }
    }

    /// Stages and sinks have one; they take tuples in order.
    pub fn placement(&self) -> Option<Placement> {
        match self.role {
            Role::Stage(placement) | Role::Sink(placement) => Some(placement),
            Role::Source(_) | Role::Unit => None,
        }
    }

    /// Whether it is a fold or a window, whose state is checkpointed.
    pub fn is_held(&self) -> bool {
        self.held.is_some()
    }

    /// Whether it has state that only its input can bring back.
    pub fn has_hidden_state(&self) -> bool {
        self.kind() == NodeKind::Stage && self.left_inputs.is_none() && !self.is_held()
    }

    /// Whether it is a join of different sources.
    pub fn zips(&self) -> bool {
        self.placement() == Some(Placement::Master)
    }

    /// Whether it runs on devices that offer slots, rather than where an input or output is.
    pub fn is_placeable(&self) -> bool {
        matches!(self.role, Role::Unit | Role::Stage(Placement::Assigned))
    }
}

/// What an app says of its graph as a whole.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub target_rate: Option<f64>,
    pub tuples: Tuples,
    pub reorder_span: Option<Duration>,
    pub state_resets_every: Option<u64>,
    pub state_resets_between_files: bool,
}

/// Why nodes make no graph.
#[derive(Debug, thiserror::Error)]
pub enum GraphError {
    #[error("the graph has {0} nodes; the limit is {MAX_NODES}")]
    TooLarge(usize),
    #[error("the graph is empty: it needs a source and a sink")]
    Empty,
    #[error("two nodes of the graph are named `{0}`")]
    RepeatedName(String),
    #[error("more than {MAX_PATHS} paths lead to `{0}`")]
    TooManyPaths(String),
    #[error("the output of `{0}` goes nowhere: lead it to a sink")]
    LooseEnd(String),
}

/// An edge out of a node.
pub(crate) struct Edge {
    pub to: NodeId,
    /// For each source, what to add to the path of a tuple that takes this edge.
    pub path_offsets: Vec<u16>,
}

pub struct Topology {
    pub nodes: Vec<Node>,
    pub settings: Settings,
    edges: Vec<Vec<Edge>>,
    /// By node and then by source: how many paths lead in, and how many of them from the left.
    paths: Vec<Vec<(u16, u16)>>,
    /// By node and then by any other: whether that one's output reaches it.
    ancestors: Vec<Vec<bool>>,
}

impl Topology {
    pub fn new(mut nodes: Vec<Node>, settings: Settings) -> Result<Self, GraphError> {
        let count = nodes.len();
        if !(1..=MAX_NODES).contains(&count) {
            return Err(if count == 0 { GraphError::Empty } else { GraphError::TooLarge(count) });
        }
        let mut edges: Vec<Vec<Edge>> = nodes.iter().map(|_| Vec::new()).collect();
        let mut paths = vec![vec![(0u16, 0u16); count]; count];
        for (index, node) in nodes.iter().enumerate() {
            if nodes[..index].iter().any(|earlier| earlier.name == node.name) {
                return Err(GraphError::RepeatedName(node.name.clone()));
            }
            if node.kind() == NodeKind::Source {
                paths[index][index] = (1, 1);
            }
            for (position, input) in node.inputs.iter().enumerate() {
                let path_offsets = paths[index].iter().map(|(all, _)| *all).collect();
                edges[input.index()].push(Edge { to: NodeId(index as u16), path_offsets });
                let (earlier, later) = paths.split_at_mut(index);
                for (&(arriving, _), (all, left)) in earlier[input.index()].iter().zip(&mut later[0]) {
                    // A stage gathers all of a tuple's paths into one.
                    let leaving = if nodes[input.index()].placement().is_some() { arriving.min(1) } else { arriving };
                    *all += leaving;
                    if node.left_inputs.is_none_or(|left_inputs| position < left_inputs) {
                        *left += leaving;
                    }
                    if *all > MAX_PATHS {
                        return Err(GraphError::TooManyPaths(node.name.clone()));
                    }
                }
            }
        }
        for (index, node) in nodes.iter_mut().enumerate() {
            if node.kind() != NodeKind::Sink && edges[index].is_empty() {
                return Err(GraphError::LooseEnd(node.name.clone()));
            }
            let sides_share_a_source = paths[index].iter().any(|&(all, left)| 0 < left && left < all);
            if let (Some(_), false, Role::Stage(placement)) = (node.left_inputs, sides_share_a_source, &mut node.role) {
                *placement = Placement::Master;
            }
        }
        let mut ancestors: Vec<Vec<bool>> = Vec::with_capacity(count);
        for (index, node) in nodes.iter().enumerate() {
            let reaches = |other| other == index || node.inputs.iter().any(|input| ancestors[input.index()][other]);
            ancestors.push((0..count).map(reaches).collect());
        }
        Ok(Self { nodes, settings, edges, paths, ancestors })
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }

    /// `None` for an id that is not of this graph.
    pub(crate) fn role(&self, id: NodeId) -> Option<Role> {
        self.nodes.get(id.index()).map(|node| node.role)
    }

    pub fn iter(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        self.nodes.iter().enumerate().map(|(index, node)| (NodeId(index as u16), node))
    }

    pub fn of_kind(&self, kind: NodeKind) -> impl Iterator<Item = (NodeId, &Node)> {
        self.iter().filter(move |(_, node)| node.kind() == kind)
    }

    pub(crate) fn edges_from(&self, id: NodeId) -> &[Edge] {
        &self.edges[id.index()]
    }

    /// By how many paths each tuple of `source` reaches `node`.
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

    /// Whether `from` is `to`, or its output reaches that.
    pub fn leads_to(&self, from: NodeId, to: NodeId) -> bool {
        self.ancestors[to.index()][from.index()]
    }

    /// The tuple from which to read, so that a stage is as it was at tuple `wanted`.
    pub(crate) fn restart_point(&self, stage: &Node, wanted: u64, is_of_files: bool) -> u64 {
        let Settings { state_resets_every, state_resets_between_files, .. } = self.settings;
        let interval = if is_of_files && state_resets_between_files { Some(1) } else { state_resets_every };
        interval.filter(|_| !stage.is_held()).map_or(0, |interval| wanted - wanted % interval)
    }

    /// A unit with side effects between a source and a node.
    pub(crate) fn impure_before(&self, source: NodeId, node: NodeId) -> Option<&Node> {
        self.between(source, node).find(|it| it.role == Role::Unit && !it.pure)
    }

    /// Whether a source's tuples can be brought to a stage again with no other effect.
    pub fn can_replay(&self, source: NodeId, stage: NodeId) -> bool {
        let is_repeatable = |node: &Node| node.pure || node.placement() == Some(Placement::WithSource);
        self.node(stage).has_hidden_state() && self.between(source, stage).all(is_repeatable)
    }

    /// Whether a run can go on from the checkpoints that a sink has caught up with. It cannot if a fold leads elsewhere,
    /// or if something after a fold needs results from before its checkpoint.
    pub(crate) fn resumes_from_checkpoints(&self, sink: NodeId) -> bool {
        self.iter().filter(|(_, node)| node.is_held()).all(|(fold, _)| {
            let mut later = self.iter().filter(|(id, _)| self.leads_to(fold, *id));
            self.leads_to(fold, sink) && later.all(|(_, node)| !node.has_hidden_state() && !node.zips())
        })
    }

    fn between(&self, source: NodeId, end: NodeId) -> impl Iterator<Item = &Node> {
        let is_between = move |id| id != source && id != end && self.leads_to(source, id) && self.leads_to(id, end);
        self.iter().filter(move |(id, _)| is_between(*id)).map(|(_, node)| node)
    }

    /// The names of the sources that take an `--input`.
    pub fn input_names(&self) -> Vec<&str> {
        let takes_input =
            |node: &&Node| matches!(node.role, Role::Source(Opened::ForEachInput | Opened::OnEveryDevice));
        self.nodes.iter().filter(takes_input).map(|node| node.name.as_str()).collect()
    }

    /// The names of the sinks that take an `--output`.
    pub fn sink_names(&self) -> Vec<&str> {
        self.nodes
            .iter()
            .filter(|node| node.placement() == Some(Placement::Watchers))
            .map(|node| node.name.as_str())
            .collect()
    }

    /// Whether a tuple of `source` may ever leave its device.
    pub fn travels_from(&self, source: NodeId) -> bool {
        self.iter().any(|(id, node)| {
            id != source && self.paths(source, id) > 0 && node.placement() != Some(Placement::WithSource)
        })
    }

    /// Whether a service gives tuples to the graph.
    pub(crate) fn has_service(&self) -> bool {
        self.nodes.iter().any(|node| node.role == Role::Source(Opened::ByService))
    }

    /// Whether the tuples of `source` end up in a sink that users watch.
    pub fn is_watched(&self, source: NodeId) -> bool {
        self.iter().any(|(id, node)| node.role == Role::Sink(Placement::Watchers) && self.paths(source, id) > 0)
    }

    /// The nodes that the output of `from` reaches, in order, by way of those that `passes` lets it through.
    pub(crate) fn downstream(&self, from: NodeId, passes: impl Fn(&Node) -> bool) -> Vec<NodeId> {
        let mut reached = Vec::new();
        for (id, node) in self.iter().skip(from.index() + 1) {
            if node.inputs.iter().any(|input| *input == from || reached.contains(input) && passes(self.node(*input))) {
                reached.push(id);
            }
        }
        reached
    }

    /// Whether the graph has a part that lives on the master, so that no other master can take a run over.
    pub fn needs_master(&self) -> bool {
        self.nodes.iter().any(|node| match node.role {
            Role::Source(opened) => opened != Opened::ForEachInput,
            _ => node.zips() || node.is_held(),
        })
    }

    pub fn outline(&self) -> Vec<NodeOutline> {
        let outline =
            |node: &Node| NodeOutline { name: node.name.clone(), kind: node.kind(), inputs: node.inputs.clone() };
        self.nodes.iter().map(outline).collect()
    }
}
