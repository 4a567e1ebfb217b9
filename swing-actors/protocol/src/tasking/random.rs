//! The paper's null model: a coin toss at each eligible node. It alone may exceed the budget.

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_pcg::Pcg64Mcg;

use super::{Coverage, Tree};

pub(super) fn plan(tree: &Tree, coverage: Coverage, seed: u64) -> Vec<bool> {
    let mut rng = Pcg64Mcg::seed_from_u64(seed);
    (0..tree.nodes().len()).map(|node| tree.is_eligible(node) && rng.random_bool(coverage.share())).collect()
}

/// The whole budget, spent at random.
pub(super) fn draw(tree: &Tree, coverage: Coverage, seed: u64) -> Vec<bool> {
    let (eligible, mut tasked) = (tree.eligible(), vec![false; tree.nodes().len()]);
    let drawn = eligible.sample(&mut Pcg64Mcg::seed_from_u64(seed), coverage.budget(eligible.len()));
    drawn.for_each(|&node| tasked[node] = true);
    tasked
}
