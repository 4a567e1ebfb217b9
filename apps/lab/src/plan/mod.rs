//! `swing plan`: which nodes of a tree should aggregate.

mod bench;
mod draw;
mod figures;
mod generate;
mod links;
mod sample;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::builder::{PathBufValueParser, TypedValueParser};
use serde_json::{Value, json};
use swing_actors::aggregate::DEFAULT_COVERAGE;
use swing_actors::printable;
use swing_actors::tasking::{Algorithm, Columns, Coverage, MAX_NODES, NamedTree, Plan, Planner};

use self::generate::{Family, Shape};
use self::sample::Sample;

/// Plan which nodes of a routing tree aggregate
#[derive(Debug, clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// A CSV file with the columns node,parent,compute,transmit and perhaps data
    #[arg(value_name = "TREE.csv", required = true)]
    tree: Option<PathBuf>,
    /// How to choose the tasked nodes
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    algorithm: Algorithm,
    /// The share of eligible nodes that may be tasked, from 0 to 1
    #[arg(long, default_value_t = DEFAULT_COVERAGE, allow_negative_numbers = true)]
    coverage: Coverage,
    /// Seeds random, greedy and genetic
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Greedy's g: subtrees with less than this share of all nodes take random's toss [default: the best
    /// of 0, 0.1 and so on to 1]
    #[arg(long, short, value_name = "SHARE", value_parser = share)]
    greedy_share: Option<f64>,
    /// Print {"latency":N,"tasked":["id",...]}
    #[arg(long)]
    json: bool,
    /// Draw the tree and its timeline
    #[arg(long, value_name = "FILE.svg", value_parser = PathBufValueParser::new().try_map(svg))]
    draw: Option<PathBuf>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Print a random tree like the paper's
    Generate {
        /// How the tree grows
        #[arg(long, value_enum, default_value = "short")]
        shape: Shape,
        /// How many nodes it has
        #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..=MAX_NODES as i64))]
        nodes: u32,
        /// The most children of a node
        #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
        children: u32,
        /// Give each node costs of its own
        #[arg(long)]
        unequal: bool,
        /// Another seed gives another tree
        #[arg(long, default_value_t = 0)]
        seed: u64,
    },
    /// Print the tree of the best paths over measured links
    Links {
        /// Lines of: sender, receiver, share of packets delivered
        file: PathBuf,
        /// The node that gathers the data; by default the first one named
        #[arg(long)]
        root: Option<String>,
    },
    /// Draw the counterparts of the paper's figures 2 to 5
    Figures {
        /// The folder for the SVG files
        #[arg(long, default_value = ".")]
        out: PathBuf,
        #[command(flatten)]
        sample: Sample,
    },
    /// Compare the planners' latency, time and message sizes
    Bench(Sample),
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().map(Coverage::share)
}

fn svg(path: PathBuf) -> Result<PathBuf, &'static str> {
    let is_svg = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg"));
    is_svg.then_some(path).ok_or("the picture is SVG; give a name that ends in .svg")
}

/// Runs the command.
pub fn run(args: Args) -> Result<()> {
    match args.command {
        Some(Command::Generate { shape, nodes, children, unequal, seed }) => {
            let tree = Family { shape, children: children as usize, unequal }.tree(nodes as usize, seed)?;
            let names = (0..nodes).map(|node| node.to_string()).collect();
            print_tree(&NamedTree { tree, names, ticks_per_unit: 1.0 })
        }
        Some(Command::Links { file, root }) => print_tree(&links::tree(&file, root.as_deref())?),
        Some(Command::Figures { out, sample }) => figures::draw(&out, sample),
        Some(Command::Bench(sample)) => bench::run(sample),
        None => plan(args.tree.as_deref().context("name a tree file")?, &args),
    }
}

fn plan(path: &Path, args: &Args) -> Result<()> {
    let &Args { algorithm, coverage, seed, greedy_share, .. } = args;
    let named = NamedTree::read(path, Columns::All)?;
    let Plan { tasked, latency } = Planner { algorithm, coverage, seed, greedy_share }.plan(&named.tree)?;
    let names = named.names.iter().zip(&tasked).filter(|(_, tasked)| **tasked);
    let names: Vec<_> = names.map(|(name, _)| name.as_str()).collect();
    // Going through text leaves a whole latency without a decimal point.
    let latency: Value = named.time(latency).to_string().parse()?;
    let mut out = std::io::stdout().lock();
    if args.json {
        writeln!(out, "{}", json!({ "latency": latency, "tasked": names }))?;
    } else {
        let (count, eligible) = (names.len(), named.tree.eligible().len());
        writeln!(out, "Latency {latency}, with {count} of {eligible} eligible nodes tasked by {algorithm}")?;
        for name in names {
            writeln!(out, "  {}", printable(name))?;
        }
    }
    args.draw.as_ref().map_or(Ok(()), |file| draw::timeline(file, &named, &tasked))
}

fn print_tree(named: &NamedTree) -> Result<()> {
    let mut out = csv::Writer::from_writer(std::io::stdout().lock());
    out.write_record(["node", "parent", "compute", "transmit"])?;
    for (node, name) in named.tree.nodes().iter().zip(&named.names) {
        let parent = node.parent.map_or("", |parent| &named.names[parent]);
        let [compute, transmit] = [node.costs.compute, node.costs.transmit].map(|ticks| named.time(ticks).to_string());
        out.write_record([&printable(name), &printable(parent), compute.as_str(), transmit.as_str()])?;
    }
    Ok(out.flush()?)
}
