//! The generated trees that the benchmark and the figures measure planners on.

use anyhow::Result;
use swing_actors::tasking::{Coverage, Planner, Ticks, Tree, TreeError};

use super::generate::Family;

/// The paper's largest trees.
pub(super) const NODES: usize = 200;

/// Which generated trees are measured.
#[derive(Clone, Copy, Debug, clap::Args)]
pub(super) struct Sample {
    /// How many trees of each kind stand behind a mean
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub trees: u32,
    /// The first tree's seed. Frontier was tuned on seeds below 100
    #[arg(long, default_value_t = 1000)]
    pub seed: u32,
}

impl Sample {
    /// The sample's trees of one family and size, each with its seed.
    pub fn of(self, family: Family, size: usize) -> Result<Vec<(u64, Tree)>, TreeError> {
        let seeds = (0..self.trees).map(|index| u64::from(self.seed) + u64::from(index));
        seeds.map(|seed| Ok((seed, family.tree(size, seed)?))).collect()
    }
}

pub(super) fn tenths(count: u8) -> Coverage {
    Coverage::new(f64::from(count) / 10.0).expect("there are at most ten tenths")
}

/// The latency of each tree's plan, with the tree's seed as the planner's.
pub(super) fn latencies(planner: Planner, trees: &[(u64, Tree)]) -> Result<Vec<Ticks>> {
    trees.iter().map(|(seed, tree)| Ok(Planner { seed: *seed, ..planner }.plan(tree)?.latency)).collect()
}

pub(super) fn mean(latencies: &[Ticks]) -> f64 {
    latencies.iter().sum::<Ticks>() as f64 / latencies.len() as f64
}
