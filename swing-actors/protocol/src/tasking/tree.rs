//! A routing tree and what each of its nodes costs.

use serde::{Deserialize, Serialize};

/// Time in the model. Whole numbers keep "at the same instant" exact.
pub type Ticks = u64;

/// Far above any swarm. An untasked chain takes time quadratic in its length to simulate.
pub const MAX_NODES: usize = 100_000;

/// The longest that any plan may take, which leaves planners room to add to a time.
pub(super) const MAX_TICKS: f64 = 1e17;

/// What one node does with a unit of data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Costs {
    /// The time to aggregate a unit.
    pub compute: Ticks,
    /// The time to send a unit to the parent.
    pub transmit: Ticks,
    /// The units that the node starts with.
    pub data: u64,
    /// What the paper's model leaves out.
    pub live: LiveCosts,
}

impl Costs {
    /// Costs in the paper's model.
    pub const fn new(compute: Ticks, transmit: Ticks, data: u64) -> Self {
        Self { compute, transmit, data, live: LiveCosts { receive: 0, overhead: 0, single: 0, growth: 0 } }
    }
}

/// The further costs of a live tree, in which a unit is a byte. In the paper's model they are all 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LiveCosts {
    /// The time that a unit takes on the node's own link, which all its children share.
    pub receive: Ticks,
    /// What each send carries beside its data, in units.
    pub overhead: u64,
    /// The units in one device's summary. With 0, a tasked node works as the paper's do. Otherwise it waits for its
    /// whole subtree, and sends one summary of that and its own data.
    pub single: u64,
    /// The summary of n devices is n to the power of this many hundredths times as large as that of one.
    pub growth: u8,
}

/// One node of a tree. Nodes are known by their place in the list that made the tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node {
    /// `None` for the root.
    pub parent: Option<usize>,
    /// Its costs.
    pub costs: Costs,
}

/// Why a list of nodes is no tree.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TreeError {
    /// The list is empty.
    #[error("the tree has no nodes")]
    Empty,
    /// The list is too long.
    #[error("the tree has more than {MAX_NODES} nodes")]
    TooLarge,
    /// Latencies would overflow.
    #[error("the costs are too large to add up; give them in a larger unit of time")]
    TooCostly,
    /// Both of these nodes lack a parent.
    #[error("nodes {0} and {1} are both roots")]
    TwoRoots(usize, usize),
    /// This node's parent is not in the list.
    #[error("the parent of node {0} is not in the tree")]
    MissingParent(usize),
    /// Each of these nodes is the child of the next, and the last of the first.
    #[error("nodes {0:?} form a cycle")]
    Cycle(Vec<usize>),
}

/// A valid tree. Nothing here recurses, so it may be of any depth.
#[derive(Clone, Debug)]
pub struct Tree {
    nodes: Vec<Node>,
    children: Vec<Vec<usize>>,
    post_order: Vec<usize>,
    sizes: Vec<usize>,
}

impl Tree {
    /// Checks that `nodes` form one tree.
    pub fn new(nodes: Vec<Node>) -> Result<Self, TreeError> {
        match nodes.len() {
            0 => return Err(TreeError::Empty),
            1..=MAX_NODES => {}
            _ => return Err(TreeError::TooLarge),
        }
        let mut children = vec![Vec::new(); nodes.len()];
        let mut root = None;
        for (index, node) in nodes.iter().enumerate() {
            match (node.parent, root) {
                (None, None) => root = Some(index),
                (None, Some(first)) => return Err(TreeError::TwoRoots(first, index)),
                (Some(parent), _) => children.get_mut(parent).ok_or(TreeError::MissingParent(index))?.push(index),
            }
        }
        let mut post_order = Vec::with_capacity(nodes.len());
        let mut unvisited = Vec::from_iter(root);
        while let Some(node) = unvisited.pop() {
            post_order.push(node);
            unvisited.extend(&children[node]);
        }
        if post_order.len() < nodes.len() {
            return Err(TreeError::Cycle(cycle(&nodes, &post_order)));
        }
        post_order.reverse();
        let mut sizes = vec![1; nodes.len()];
        for &node in &post_order {
            if let Some(parent) = nodes[node].parent {
                sizes[parent] += sizes[node];
            }
        }
        let tree = Self { nodes, children, post_order, sizes };
        match tree.latency_bound() <= MAX_TICKS {
            true => Ok(tree),
            false => Err(TreeError::TooCostly),
        }
    }

    /// No plan is slower than all nodes taking turns to handle all the data below them.
    fn latency_bound(&self) -> f64 {
        let mut below = vec![0.0; self.nodes.len()];
        let mut bound = 0.0;
        for &node in &self.post_order {
            let Node { parent, costs } = self.nodes[node];
            below[node] += (costs.data + costs.live.overhead) as f64;
            bound +=
                (below[node] + 1.0) * (1.0 + costs.compute as f64 + costs.transmit as f64 + costs.live.receive as f64);
            if let Some(parent) = parent {
                below[parent] += below[node];
            }
        }
        bound
    }

    /// The nodes, as they were given.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The node without a parent.
    pub fn root(&self) -> usize {
        self.post_order[self.nodes.len() - 1]
    }

    /// The nodes that send to `node`.
    pub fn children(&self, node: usize) -> &[usize] {
        &self.children[node]
    }

    /// Every node, each straight after its subtree.
    pub fn post_order(&self) -> &[usize] {
        &self.post_order
    }

    /// How many nodes the subtree of `node` has, itself included.
    pub fn subtree_size(&self, node: usize) -> usize {
        self.sizes[node]
    }

    /// Whether `node` may be tasked: it has children and is not the root.
    pub fn is_eligible(&self, node: usize) -> bool {
        self.nodes[node].parent.is_some() && !self.children[node].is_empty()
    }

    /// The nodes that may be tasked.
    pub fn eligible(&self) -> Vec<usize> {
        let all = 0..self.nodes.len();
        all.filter(|&node| self.is_eligible(node)).collect()
    }

    /// Each node's hops to the root.
    pub fn depths(&self) -> Vec<usize> {
        let mut depths = vec![0; self.nodes.len()];
        for &node in self.post_order.iter().rev() {
            depths[node] = self.nodes[node].parent.map_or(0, |up| depths[up] + 1);
        }
        depths
    }
}

/// Follows parents from a node that the root does not reach until one repeats.
fn cycle(nodes: &[Node], reached: &[usize]) -> Vec<usize> {
    let mut seen = vec![false; nodes.len()];
    reached.iter().for_each(|&node| seen[node] = true);
    let mut path = Vec::new();
    let mut next = seen.iter().position(|seen| !seen);
    while let Some(node) = next.filter(|&node| !seen[node]) {
        seen[node] = true;
        path.push(node);
        next = nodes[node].parent;
    }
    let in_cycle = path.into_iter().skip_while(|&node| Some(node) != next);
    in_cycle.collect()
}
