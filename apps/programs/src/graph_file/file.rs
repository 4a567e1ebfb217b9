//! A graph file that has been read, and `swing check`.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail};
use swing_actors::{Launch, printable};

use super::{
    Part,
    parse::{self, Entry},
    shape::{Shape, Work},
};
use crate::{
    code::{self, Fingerprint, Loaded},
    program::{Offers, Program, Say},
    python,
    records::Link,
    toml_file::TomlFile,
};

/// A graph file that has no mistakes.
pub struct GraphFile {
    file: TomlFile,
    pub(super) shape: Shape,
    /// For each node of `shape`, what stays on this device.
    entries: Vec<Entry>,
}

impl GraphFile {
    /// The error lists every mistake, one a line.
    pub fn read(path: &Path, parts: &[Part], say: Say) -> Result<Self> {
        let (file, loaded) =
            if python::is_app(path) { describe(path, say)? } else { (TomlFile::read(path)?, Loaded::default()) };
        let (mut shape, mut entries) = parse::parse(&file, parts)?;
        shape.loaded = loaded;
        for (node, entry) in shape.nodes.iter().zip(&mut entries) {
            if python::is_app(path) && matches!(node.work, Work::Program { .. }) {
                entry.program = Some(python::program(path, &node.name)?);
            }
        }
        Ok(Self { file, shape, entries })
    }

    /// The programs that it gives commands for, which run in its folder.
    pub fn programs(&self) -> impl Iterator<Item = Program> {
        let programs = self.entries.iter().filter_map(|entry| entry.program.clone());
        programs.map(|program| program.in_folder(self.file.folder()))
    }

    /// The units that it keeps to certain devices, with those devices.
    pub fn placement(&self) -> impl Iterator<Item = (String, Vec<String>)> {
        let placed = self.shape.nodes.iter().zip(&self.entries).filter(|(_, entry)| !entry.on.is_empty());
        placed.flat_map(|(node, entry)| {
            let helpers = entry.part.iter().flat_map(|(part, _)| &part.helpers);
            let units = helpers.map(|suffix| format!("{}-{suffix}", node.name)).chain([node.name.clone()]);
            units.map(|unit| (unit, entry.on.clone()))
        })
    }

    /// The names of its units that are programs.
    pub fn program_names(&self) -> Vec<String> {
        let programs = self.shape.nodes.iter().filter(|node| matches!(node.work, Work::Program { .. }));
        programs.map(|node| node.name.clone()).collect()
    }

    /// Prepares its parts, on the master, and gives what workers are told.
    pub fn prepare(self, offers: &Offers, launch: &mut Launch) -> Result<Shape> {
        let Self { file, mut shape, entries } = self;
        for (node, entry) in shape.nodes.iter_mut().zip(entries) {
            if let Work::Program { code, .. } = &mut node.work {
                *code = offers.find(&node.name).map(Fingerprint::of).transpose()?;
            }
            if let (Work::Part { params, .. }, Some((part, options))) = (&mut node.work, entry.part) {
                let prepared = part.prepare(options, &file.folder(), launch);
                *params = prepared.with_context(|| anyhow!(file.at(entry.span, format_args!("`{}`", node.name))))?;
            }
        }
        Ok(shape)
    }
}

/// Has an app in Python write its graph as a graph file, and say what it read.
fn describe(app: &Path, say: Say) -> Result<(TomlFile, Loaded)> {
    std::fs::File::open(app).with_context(|| format!("cannot read {}", app.display()))?;
    let describe = || {
        let program = Program { unit: app.display().to_string(), ..python::program(app, "")? };
        let (link, ready) = Link::start(&Offers::new([], say), python::equip(program, say)?)?;
        let lines = serde_json::from_str(ready.field("lines").unwrap_or_default())?;
        anyhow::Ok((TomlFile::written_by(app, ready.text("graph").unwrap_or_default(), lines), link.loaded))
    };
    describe().with_context(|| app.display().to_string())
}

/// The arguments of `swing check`.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  swing check graph.toml")]
pub struct CheckArgs {
    /// The graph file, or the app in Python
    file: PathBuf,
}

/// `swing check`: lists the nodes of a sound file, in the order in which tuples meet them.
pub fn check(parts: &[Part], args: CheckArgs, say: Say) -> Result<()> {
    let GraphFile { file, shape, entries } = GraphFile::read(&args.file, parts, say)?;
    let missing = |entry: &Entry| {
        let script = code::missing_script(&entry.program.as_ref()?.command, &file.folder())?;
        Some(
            file.at(entry.span.clone(), format_args!("its command runs {script}, but there is no such file beside it")),
        )
    };
    let mistakes: Vec<_> = entries.iter().filter_map(missing).collect();
    if !mistakes.is_empty() {
        bail!(mistakes.join("\nerror: "));
    }
    let mut out = io::stdout().lock();
    for (node, entry) in shape.nodes.iter().zip(entries) {
        let what = match (&node.work, entry.program) {
            (Work::Part { part, .. }, _) => part.clone(),
            (Work::Join, _) => "join".into(),
            (Work::Windows(..), _) => "windows".into(),
            (Work::Program { .. }, Some(program)) if program.is_python_app => "Python".into(),
            (Work::Program { .. }, Some(program)) => format!("runs `{}`", program.command),
            (Work::Program { .. }, None) => format!("runs where a device offers --unit {}=COMMAND", node.name),
        };
        let from: Vec<_> = node.from.iter().map(|&input| shape.nodes[input].name.as_str()).collect();
        let from = if from.is_empty() { String::new() } else { format!(" <- {}", from.join(", ")) };
        writeln!(out, "{}", printable(&format!("{}{from}: {what}", node.name)))?;
    }
    Ok(writeln!(out, "the graph is sound")?)
}
