//! `frontier` beside the other planners, as Markdown tables.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use cpu_time::ProcessTime;
use swing_actors::tasking::frontier::{self, Message};
use swing_actors::tasking::{Algorithm, Planner, Simulator, Ticks, Tree};

use super::generate::{Family, Shape};
use super::sample::{NODES, Sample, latencies, mean, tenths};

/// The size at which plans are compared with the optimum.
const SMALL_NODES: usize = 25;

/// One planner on one sample of trees.
struct Sweep {
    /// The mean latency at each coverage from 0.1 to 0.9.
    means: Vec<f64>,
    time_per_plan: Duration,
}

/// The planners take turns, and are timed by the CPU time that they use.
fn sweep<const N: usize>(algorithms: [Algorithm; N], trees: &[(u64, Tree)]) -> Result<[Sweep; N]> {
    let mut sweeps = algorithms.map(|_| Sweep { means: Vec::new(), time_per_plan: Duration::ZERO });
    for tenth in 1..=9 {
        for (algorithm, sweep) in algorithms.into_iter().zip(&mut sweeps) {
            let start = ProcessTime::now();
            sweep.means.push(mean(&latencies(Planner::new(algorithm, tenths(tenth)), trees)?));
            sweep.time_per_plan += start.elapsed() / (9 * trees.len() as u32);
        }
    }
    Ok(sweeps)
}

/// The least and the greatest of the ratios of `ours` to `theirs`.
fn ratios(ours: &[f64], theirs: &[f64]) -> String {
    let ratios = ours.iter().zip(theirs).map(|(ours, theirs)| ours / theirs);
    format!("{:.3}-{:.3}", ratios.clone().fold(f64::MAX, f64::min), ratios.fold(0.0, f64::max))
}

/// No plan beats the time that one unit needs from the farthest node, with no other in its way.
fn floor(tree: &Tree) -> Ticks {
    let mut distance = vec![0; tree.nodes().len()];
    for &index in tree.post_order().iter().rev() {
        let node = tree.nodes()[index];
        distance[index] = node.parent.map_or(node.costs.compute, |parent| distance[parent] + node.costs.transmit);
    }
    distance.into_iter().max().unwrap_or(0)
}

pub(super) fn run(sample: Sample) -> Result<()> {
    let mut out = io::stdout();
    compare(sample, &mut out)?;
    scale(sample.seed.into(), &mut out)
}

fn compare(sample: Sample, out: &mut impl Write) -> Result<()> {
    use Algorithm::{Exhaustive, Frontier, Genetic, Random};
    writeln!(out, "Frontier's mean latency as a share of another's: the range over coverages.\n")?;
    writeln!(
        out,
        "| Trees | Costs | of genetic, 0.1-0.9 | of random, 0.1-0.3 | farthest node alone, of random \
         | of exhaustive, {SMALL_NODES} nodes | frontier ms | genetic ms |\n|---|---|---|---|---|---|---|---|"
    )?;
    for (unequal, costs) in [(false, "equal"), (true, "unequal")] {
        let mut totals = [[0.0; 9]; 3];
        for family in Family::of_the_paper(unequal) {
            let trees = sample.of(family, NODES)?;
            let sweeps = sweep([Frontier, Genetic, Random], &trees)?;
            for (totals, sweep) in totals.iter_mut().zip(&sweeps) {
                totals.iter_mut().zip(&sweep.means).for_each(|(total, mean)| *total += mean);
            }
            let [frontier, genetic, random] = sweeps;
            let floor = mean(&trees.iter().map(|(_, tree)| floor(tree)).collect::<Vec<_>>());
            let [small, optimum] = sweep([Frontier, Exhaustive], &sample.of(family, SMALL_NODES)?)?;
            writeln!(
                out,
                "| {family} | {costs} | {} | {} | {} | {} | {:.1} | {:.0} |",
                ratios(&frontier.means, &genetic.means),
                ratios(&frontier.means, &random.means[..3]),
                ratios(&[floor; 3], &random.means),
                ratios(&small.means, &optimum.means),
                frontier.time_per_plan.as_secs_f64() * 1e3,
                genetic.time_per_plan.as_secs_f64() * 1e3
            )?;
        }
        let [frontier, genetic, random] = totals;
        writeln!(
            out,
            "| All four | {costs} | {} | {} | | | | |",
            ratios(&frontier, &genetic),
            ratios(&frontier, &random[..3])
        )?;
    }
    Ok(())
}

fn scale(seed: u64, out: &mut impl Write) -> Result<()> {
    writeln!(out, "\nFrontier at coverage 0.3 with unequal costs. Sizes are of MessagePack.\n")?;
    writeln!(out, "| Tree | Nodes | ms | Latency, of random's | Mean bytes up | Most bytes up | Most bytes down |")?;
    writeln!(out, "|---|---|---|---|---|---|---|")?;
    for shape in [Shape::Short, Shape::Tall, Shape::Chain] {
        for size in [NODES, 2_000, 20_000] {
            let tree = Family { shape, children: 3, unequal: true }.tree(size, seed)?;
            let start = ProcessTime::now();
            let tasked = frontier::plan(&tree, tenths(3), |_| {});
            let ms = start.elapsed().as_secs_f64() * 1e3;
            let (mut up, mut down) = (Vec::new(), Vec::new());
            frontier::plan(&tree, tenths(3), |message| {
                let sizes = if let Message::Up(_) = message { &mut up } else { &mut down };
                sizes.extend(rmp_serde::to_vec(&message).map(|bytes| bytes.len() as u64));
            });
            let random = Planner { seed, ..Planner::new(Algorithm::Random, tenths(3)) }.plan(&tree)?.latency;
            let share = Simulator::new(&tree).latency(&tasked) as f64 / random as f64;
            let [most_up, most_down] = [&up, &down].map(|sizes| sizes.iter().copied().max().unwrap_or(0));
            writeln!(
                out,
                "| {shape:?} | {size} | {ms:.0} | {share:.2} | {:.0} | {most_up} | {most_down} |",
                mean(&up)
            )?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frontier_meets_its_latency_targets_on_trees_that_it_was_not_tuned_on() {
        let total = |algorithm, size, tenth| -> Ticks {
            let families = [false, true].into_iter().flat_map(Family::of_the_paper);
            let trees = families.flat_map(|family| Sample { trees: 1, seed: 5000 }.of(family, size).unwrap());
            latencies(Planner::new(algorithm, tenths(tenth)), &trees.collect::<Vec<_>>()).unwrap().iter().sum()
        };
        assert!(total(Algorithm::Frontier, NODES, 1) <= total(Algorithm::Genetic, NODES, 1));
        assert!(total(Algorithm::Frontier, NODES, 1) * 2 <= total(Algorithm::Random, NODES, 1));
        for tenth in [2, 5, 9] {
            let [ours, optimum] = [Algorithm::Frontier, Algorithm::Exhaustive].map(|a| total(a, SMALL_NODES, tenth));
            assert!(ours * 100 <= optimum * 101);
        }
    }
}
