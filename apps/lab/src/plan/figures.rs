//! The counterparts of the paper's figures 2 to 5, with `frontier` added.

use std::cmp::Ordering;
use std::path::Path;

use anyhow::{Context, Result};
use swing_actors::tasking::{Algorithm, Planner, Ticks, Tree};

use super::generate::Family;
use super::sample::{NODES, Sample, latencies, mean, tenths};
use crate::chart::{Chart, save};

const ALGORITHMS: [Algorithm; 4] = [Algorithm::Random, Algorithm::Greedy, Algorithm::Genetic, Algorithm::Frontier];
/// Figures 2 and 3 count plans, which needs more trees than a mean does: the paper's 100 to its 10.
const COUNTED_PER_MEAN: u32 = 10;

pub(super) fn draw(folder: &Path, sample: Sample) -> Result<()> {
    std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let write = |name: &str, charts: &[Chart]| {
        let path = folder.join(name);
        save(&path, charts).inspect(|()| eprintln!("Wrote {}", path.display()))
    };
    let families = Family::of_the_paper(false);
    let many = Sample { trees: sample.trees * COUNTED_PER_MEAN, ..sample };
    let counts = families.map(|family| against_random(family, many)).into_iter().collect::<Result<Vec<_>>>()?;
    let (worse, better): (Vec<_>, Vec<_>) = counts.into_iter().map(<(_, _)>::from).unzip();
    write("worse-than-random.svg", &worse)?;
    write("better-than-random.svg", &better)?;

    let mut charts = Vec::new();
    for family in families {
        let trees = sample.of(family, NODES)?;
        let points = (1..=9).map(|tenth| (tenths(tenth).share(), tenth, trees.clone()));
        charts.push(latency_lines(family.to_string(), "coverage", &points.collect::<Vec<_>>())?);
    }
    write("latency-by-coverage.svg", &charts)?;

    charts.clear();
    for family in families {
        for tenth in [3, 8] {
            let point = |size| Ok((size as f64, tenth, sample.of(family, size)?));
            let points = [25, 50, 100, 150, NODES].into_iter().map(point).collect::<Result<Vec<_>>>()?;
            charts.push(latency_lines(format!("{family}, coverage 0.{tenth}"), "nodes", &points)?);
        }
    }
    write("latency-by-nodes.svg", &charts)
}

/// A place on the x axis, and the coverage in tenths and the trees that are measured for it.
type Point = (f64, u8, Vec<(u64, Tree)>);

fn latency_lines(title: String, x_axis: &str, points: &[Point]) -> Result<Chart> {
    let mut chart = Chart::lines(title).axes(x_axis, "mean latency");
    for algorithm in ALGORITHMS {
        let measure =
            |(x, tenth, trees): &Point| Ok((*x, mean(&latencies(Planner::new(algorithm, tenths(*tenth)), trees)?)));
        chart = chart.series(algorithm, points.iter().map(measure).collect::<Result<Vec<_>>>()?);
    }
    Ok(chart)
}

/// How often a plan is worse than `random`'s with the same seed, and how often better.
fn against_random(family: Family, sample: Sample) -> Result<[Chart; 2]> {
    let trees = sample.of(family, NODES)?;
    let shares = (0..=10).map(|tenth| tenths(tenth).share());
    let mut charts = [(Ordering::Greater, "% worse than random"), (Ordering::Less, "% better than random")]
        .map(|(outcome, meaning)| (outcome, Chart::lines(family.to_string()).axes("g", meaning)));
    for tenth in [1, 3, 6, 9] {
        let planner = |algorithm| Planner::new(algorithm, tenths(tenth));
        let random = latencies(planner(Algorithm::Random), &trees)?;
        let frontier = latencies(planner(Algorithm::Frontier), &trees)?;
        let greedy = |g| latencies(Planner { greedy_share: Some(g), ..planner(Algorithm::Greedy) }, &trees);
        let greedy = shares.clone().map(greedy).collect::<Result<Vec<_>>>()?;
        charts = charts.map(|(outcome, chart)| {
            let percent = |latencies: &Vec<Ticks>| {
                let count = latencies.iter().zip(&random).filter(|(ours, random)| ours.cmp(random) == outcome).count();
                100.0 * count as f64 / random.len() as f64
            };
            let chart = chart
                .series(format!("greedy, coverage 0.{tenth}"), shares.clone().zip(greedy.iter().map(percent)))
                .series("frontier, at each of those coverages", [0.0, 1.0].map(|g| (g, percent(&frontier))));
            (outcome, chart)
        });
    }
    Ok(charts.map(|(_, chart)| chart))
}
