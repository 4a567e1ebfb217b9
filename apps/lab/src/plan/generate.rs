//! Random trees like the paper's.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use swing_actors::tasking::{Costs, Node, Tree, TreeError};

/// The paper's ratios: computing takes twice as long as sending.
pub const SENSOR: Costs = Costs::new(10, 5, 1);
/// The paper's base station is five times as fast as a sensor.
pub const BASE_STATION: Costs = Costs { compute: SENSOR.compute / 5, ..SENSOR };
/// In a tall tree a node joins one of this many of the newest nodes that have room.
const TALL_REACH: usize = 8;

/// How a tree grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Shape {
    /// Well balanced: levels fill from the top.
    Short,
    /// Unbalanced: nodes join near the bottom.
    Tall,
    /// Each node joins any node that has room.
    Random,
    /// Each node has one child.
    Chain,
}

/// A kind of tree.
#[derive(Clone, Copy, Debug)]
pub struct Family {
    /// How it grows.
    pub shape: Shape,
    /// The most children of a node.
    pub children: usize,
    /// Whether each node draws its own costs, from a fifth of the paper's to three times them.
    pub unequal: bool,
}

impl Family {
    /// The paper's four kinds of tree.
    pub fn of_the_paper(unequal: bool) -> [Self; 4] {
        [(Shape::Short, 2), (Shape::Short, 3), (Shape::Tall, 2), (Shape::Tall, 3)].map(|(shape, children)| Self {
            shape,
            children,
            unequal,
        })
    }

    /// The family's tree of `size` nodes for `seed`. Node 0 is the root.
    pub fn tree(self, size: usize, seed: u64) -> Result<Tree, TreeError> {
        let mut rng = Pcg64Mcg::seed_from_u64(seed);
        let mut nodes = vec![Node { parent: None, costs: BASE_STATION }];
        // Nodes with room, the oldest first, and how many more children each may take.
        let mut open = std::collections::VecDeque::from([(0, self.children)]);
        for node in 1..size {
            let choices = match self.shape {
                Shape::Short => 0..open.len().div_ceil(2),
                Shape::Tall => open.len().saturating_sub(TALL_REACH)..open.len(),
                Shape::Random => 0..open.len(),
                Shape::Chain => open.len() - 1..open.len(),
            };
            let place = rng.random_range(choices);
            let parent = Some(open[place].0);
            open[place].1 -= 1;
            if open[place].1 == 0 {
                open.remove(place);
            }
            open.push_back((node, self.children));
            let mut costs = SENSOR;
            if self.unequal {
                costs.compute = rng.random_range(SENSOR.compute / 5..=SENSOR.compute * 3);
                costs.transmit = rng.random_range(SENSOR.transmit / 5..=SENSOR.transmit * 3);
            }
            nodes.push(Node { parent, costs });
        }
        Tree::new(nodes)
    }
}

impl std::fmt::Display for Family {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:?}, up to {} children", self.shape, self.children)
    }
}
