//! Which nodes of a routing tree should aggregate, when only a share of them may.
//!
//! The model and the `random`, `greedy` and `genetic` planners are those of Horey and Lagesse,
//! "Latency Minimizing Tasking for Information Processing Systems". [`frontier`] is Swing's own.

mod exhaustive;
pub mod frontier;
mod genetic;
mod greedy;
mod links;
mod model;
mod random;
#[cfg(test)]
mod tests;
mod tree;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub use exhaustive::TooManyPlans;
pub use links::{Link, cheapest_paths};
pub use model::{Batch, Simulator, Step};
pub use tree::{Costs, LiveCosts, MAX_NODES, Node, Ticks, Tree, TreeError};

/// The share of eligible nodes that may be tasked, from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Coverage(f64);

impl Coverage {
    /// `None` unless `share` is from 0 to 1.
    pub const fn new(share: f64) -> Option<Self> {
        match share >= 0.0 && share <= 1.0 {
            true => Some(Self(share)),
            false => None,
        }
    }

    /// The share.
    pub fn share(self) -> f64 {
        self.0
    }

    /// How many of `eligible` nodes may be tasked.
    pub fn budget(self, eligible: usize) -> usize {
        // 0.29 x 100 falls just short of 29 in binary.
        (self.0 * eligible as f64 + 1e-9) as usize
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Coverage {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let share = text.parse().ok().and_then(Self::new);
        share.ok_or("give a share from 0 to 1, such as 0.3")
    }
}

/// A way to choose the tasked nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Algorithm {
    /// Each node tosses a coin that lands on "tasked" as often as the coverage says.
    Random,
    /// Each node does what is quickest for its own subtree.
    Greedy,
    /// A central search: 200 genomes for 50 generations.
    Genetic,
    /// Tries every plan; for small trees.
    Exhaustive,
    /// Each node offers its parent the best that its subtree can do with more or fewer tasked.
    #[default]
    Frontier,
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// An algorithm and its settings.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Planner {
    /// The algorithm.
    pub algorithm: Algorithm,
    /// How many nodes it may task.
    pub coverage: Coverage,
    /// Seeds `random`, `greedy` and `genetic`.
    pub seed: u64,
    /// `greedy`'s g: subtrees with less than this share of all nodes take `random`'s toss.
    /// `None` stands for whichever g does best on the tree.
    pub greedy_share: Option<f64>,
}

/// Which nodes are tasked, and how long that takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// For each node, whether it is tasked.
    pub tasked: Vec<bool>,
    /// When the root finishes.
    pub latency: Ticks,
}

impl Planner {
    /// A planner with seed 0.
    pub fn new(algorithm: Algorithm, coverage: Coverage) -> Self {
        Self { algorithm, coverage, seed: 0, greedy_share: None }
    }

    /// Like [`Self::plan`], but `random` draws as many nodes as the others may task, where the paper's tosses coins.
    pub fn plan_within_budget(&self, tree: &Tree) -> Result<Plan, TooManyPlans> {
        if self.algorithm != Algorithm::Random {
            return self.plan(tree);
        }
        let tasked = random::draw(tree, self.coverage, self.seed);
        Ok(Plan { latency: Simulator::new(tree).latency(&tasked), tasked })
    }

    /// Plans `tree`. Only `exhaustive` can refuse.
    pub fn plan(&self, tree: &Tree) -> Result<Plan, TooManyPlans> {
        let budget = self.coverage.budget(tree.eligible().len());
        let toss = || random::plan(tree, self.coverage, self.seed);
        let tasked = match self.algorithm {
            Algorithm::Random => toss(),
            Algorithm::Greedy => match self.greedy_share {
                Some(share) => greedy::plan(tree, budget, share, toss()),
                None => greedy::best_plan(tree, budget, &toss()),
            },
            Algorithm::Genetic => genetic::plan(tree, budget, self.seed),
            Algorithm::Exhaustive => exhaustive::plan(tree, budget)?,
            Algorithm::Frontier => frontier::plan(tree, self.coverage, |_| {}),
        };
        let latency = Simulator::new(tree).latency(&tasked);
        Ok(Plan { tasked, latency })
    }
}
