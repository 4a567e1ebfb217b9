//! From a graph file's text to its shape, or to the list of its mistakes.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use anyhow::{Result, bail};
use serde::Deserialize;
use swing_actors::graph::{MAX_NODES, NodeKind};
use toml::{Spanned, Table};

use super::{
    Part,
    edges::{self, Declared},
    keying::{Extent, Keying},
    program_unit::{Format, Protocol},
    shape::{PYTHON_APP, Role, Shape, Work},
    sources::{DEFAULT_SINK, DEFAULT_SOURCE},
};
use crate::{
    code,
    program::Program,
    python, spelling,
    toml_file::{Names, TomlFile},
    values::{RATES, duration},
};

/// What fits in one request.
const MAX_BATCH: u16 = 4096;

type Section = BTreeMap<Spanned<String>, Keys>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    rate: Option<Spanned<f64>>,
    span: Option<Spanned<toml::Value>>,
    #[serde(default)]
    source: Section,
    #[serde(default)]
    unit: Section,
    #[serde(default)]
    sink: Section,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a name, such as [unit.NAME]")]
struct Keys {
    from: Option<Spanned<Names>>,
    join: Option<Spanned<Names>>,
    #[serde(rename = "use")]
    part: Option<Spanned<String>>,
    options: Option<Spanned<Table>>,
    command: Option<Spanned<String>>,
    format: Option<Spanned<Format>>,
    many: Option<Spanned<bool>>,
    stateful: Option<Spanned<bool>>,
    #[serde(rename = "per-source", alias = "per_source")]
    per_source: Option<Spanned<bool>>,
    input: Option<Spanned<bool>>,
    pure: Option<Spanned<bool>>,
    on: Option<Spanned<Names>>,
    batch: Option<Spanned<i64>>,
    fold: Option<Spanned<bool>>,
    window: Option<Spanned<toml::Value>>,
    key: Option<Spanned<String>>,
    time: Option<Spanned<String>>,
    expire: Option<Spanned<toml::Value>>,
    late: Option<Spanned<toml::Value>>,
}

/// What a file says of a node that other devices need not know.
pub(super) struct Entry {
    pub span: Range<usize>,
    pub program: Option<Program>,
    pub part: Option<(Part, Table)>,
    /// The only devices that may host it; any, if empty.
    pub on: Vec<String>,
}

/// Each with its place in the text.
#[derive(Default)]
pub(super) struct Mistakes(Vec<(Range<usize>, String)>);

impl Mistakes {
    pub fn add(&mut self, span: Range<usize>, mistake: impl Into<String>) {
        self.0.push((span, mistake.into()));
    }
}

pub(super) fn parse(file: &TomlFile, parts: &[Part]) -> Result<(Shape, Vec<Entry>)> {
    let Document { rate, span, source, unit, sink } = file.parse()?;
    let mut mistakes = Mistakes::default();
    if let Some(rate) = rate.as_ref().filter(|rate| !RATES.contains(rate.get_ref())) {
        mistakes.add(rate.span(), "`rate` is in tuples a second, and must be above 0");
    }
    let span = time_of("span", &span, &mut mistakes);
    for (section, header) in [(&source, "source"), (&sink, "sink")] {
        if section.is_empty() {
            mistakes.add(0..0, format!("the graph has no {header}: add a [{header}.NAME] table"));
        }
    }
    let sections = [(NodeKind::Source, source), (NodeKind::Unit, unit), (NodeKind::Sink, sink)];
    let tables = sections.into_iter().flat_map(|(kind, section)| section.into_iter().map(move |table| (kind, table)));
    let mut tables: Vec<_> = tables.collect();
    tables.sort_by_key(|(_, (name, _))| name.span().start);
    if let Some((_, (name, _))) = tables.get(MAX_NODES) {
        bail!(file.at(name.span(), format_args!("the graph is over the limit of {MAX_NODES} nodes")));
    }
    let declared = tables.into_iter().map(|(kind, (name, keys))| declare(kind, name, keys, parts, &mut mistakes));
    let (nodes, entries) = edges::connect(declared.collect(), &mut mistakes);
    if !mistakes.0.is_empty() {
        mistakes.0.sort_by_key(|(span, _)| span.start);
        let lines: Vec<_> = mistakes.0.into_iter().map(|(span, mistake)| file.at(span, mistake)).collect();
        bail!(lines.join("\nerror: "));
    }
    let commands: Vec<_> = entries.iter().map(|entry| entry.program.as_ref().map(|program| &program.command)).collect();
    let digest =
        if python::is_app(file.path()) { PYTHON_APP } else { code::digest(&rmp_serde::to_vec(&(&nodes, commands))?) };
    Ok((Shape { rate: rate.map(Spanned::into_inner), span, nodes, digest, ..Shape::default() }, entries))
}

fn time_of(key: &str, value: &Option<Spanned<toml::Value>>, mistakes: &mut Mistakes) -> Option<Duration> {
    let value = value.as_ref()?;
    let text = value.get_ref().as_str().map_or_else(|| value.get_ref().to_string(), String::from);
    duration(&text).map_err(|error| mistakes.add(value.span(), format!("`{key}`: {error}"))).ok()
}

/// Where a flag is, if it is true.
fn set(flag: &Option<Spanned<bool>>) -> Option<Range<usize>> {
    flag.as_ref().filter(|flag| *flag.get_ref()).map(Spanned::span)
}

fn declare(kind: NodeKind, name: Spanned<String>, keys: Keys, parts: &[Part], mistakes: &mut Mistakes) -> Declared {
    let (span, name) = (name.span(), name.into_inner());
    if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)) {
        mistakes.add(span.clone(), format!("the name {name:?} may hold only letters, digits, `-` and `_`"));
    }
    let is_program = keys.part.is_none() && (keys.command.is_some() || keys.format.is_some());
    let (role, allowed): (_, &[&str]) = match (kind, &keys.join, &keys.part) {
        (NodeKind::Source, ..) if is_program => ("a source that is a program", &["command", "format", "input"]),
        (NodeKind::Sink, ..) if is_program => ("a sink that is a program", &["from", "command", "format"]),
        (NodeKind::Source, ..) => ("a source", &["use", "options"]),
        (NodeKind::Sink, ..) => ("a sink", &["from", "use"]),
        (_, Some(_), _) => ("a join", &["join"]),
        (_, _, Some(_)) => ("a bundled unit", &["from", "use", "options", "on"]),
        _ if keys.window.is_some() => ("a window", &["from", "window", "key", "time", "late", "on"]),
        _ if set(&keys.fold).is_some() => {
            ("a fold", &["from", "command", "format", "fold", "key", "per-source", "time", "expire", "on"])
        }
        _ => (
            "a program",
            &["from", "command", "format", "many", "batch", "fold", "stateful", "per-source", "pure", "on"],
        ),
    };
    for (key, span) in keys.present().filter(|(key, _)| !allowed.contains(key)) {
        mistakes
            .add(span, format!("`{name}` is {role}, which takes no `{key}`; its keys are `{}`", allowed.join("`, `")));
    }
    let mut entry = Entry { span, program: None, part: None, on: Vec::new() };
    let work = match (kind, &keys.join, &keys.part) {
        (NodeKind::Unit, Some(sides), _) => {
            if !matches!(&sides.get_ref().0[..], [left, right] if left != right) {
                mistakes.add(sides.span(), "a join pairs two different nodes: write join = [\"left\", \"right\"]");
            }
            Work::Join
        }
        (NodeKind::Unit, _, None) if let Some(size) = &keys.window => windows(size, &keys, mistakes),
        (_, _, None) if is_program || kind == NodeKind::Unit => program(kind, &name, &keys, &mut entry, mistakes),
        _ => part(kind, &keys, parts, &mut entry, mistakes),
    };
    entry.on = keys.on.map_or_else(Vec::new, |devices| {
        if devices.get_ref().0.is_empty() {
            mistakes.add(devices.span(), "`on` names no device; leave it out to allow them all");
        }
        devices.into_inner().0
    });
    let from = keys.join.or(keys.from).filter(|_| kind != NodeKind::Source);
    Declared { name, kind, from, work, entry }
}

fn program(kind: NodeKind, name: &str, keys: &Keys, entry: &mut Entry, mistakes: &mut Mistakes) -> Work {
    let is_fold = set(&keys.fold).is_some();
    let needs_records = kind != NodeKind::Unit || is_fold || keys.batch.is_some();
    let usual = if needs_records { Format::Records } else { Format::Json };
    let format = keys.format.as_ref().map_or(usual, |format| *format.get_ref());
    if let Some(format) = keys.format.as_ref().filter(|_| needs_records && format != Format::Records) {
        let mistake = "a program that is a source or a sink, or has `fold` or `batch`, has the format `records`";
        mistakes.add(format.span(), mistake);
    }
    let (many, stateful, pure) = (set(&keys.many), set(&keys.stateful).or(set(&keys.per_source)), set(&keys.pure));
    if let (Some(span), Format::Text) = (&many, format) {
        mistakes.add(span.clone(), "`many` needs lists, which text has not: use the format `json`");
    }
    if let (Some(span), Format::Records) = (&many, format) {
        mistakes.add(span.clone(), "records always answer with a list: leave `many` out");
    }
    if let (Some(on), Some(_)) = (&keys.on, set(&keys.per_source).filter(|_| !is_fold)) {
        mistakes.add(on.span(), "a unit for each source runs on that source's device: leave `on` out");
    }
    let batch = keys.batch.as_ref().and_then(|batch| {
        let size = u16::try_from(*batch.get_ref()).ok().filter(|size| (1..=MAX_BATCH).contains(size));
        if size.is_none() || stateful.is_some() {
            mistakes.add(batch.span(), format!("`batch` is from 1 to {MAX_BATCH}, and only for a unit without state"));
        }
        size
    });
    let role = match kind {
        NodeKind::Source if keys.input.as_ref().is_some_and(|input| !input.get_ref()) => Role::MasterSource,
        NodeKind::Source => Role::Source,
        NodeKind::Sink => Role::Sink,
        _ if is_fold => Role::Fold(keying(keys, keys.expire.is_some(), mistakes)),
        _ if set(&keys.per_source).is_some() => Role::PerSource,
        _ if stateful.is_some() => Role::Stateful,
        _ => Role::Stateless(batch),
    };
    if let (Some(span), Some(_)) = (&pure, &stateful) {
        mistakes.add(span.clone(), "a stateful unit cannot be pure: its state is a side effect");
    }
    entry.program = keys.command.as_ref().and_then(|command| {
        Program::new(name, command.get_ref()).map_err(|error| mistakes.add(command.span(), error)).ok()
    });
    let protocol = Protocol { format, many: many.is_some() };
    Work::Program { protocol, role, pure: pure.is_some(), code: None }
}

fn windows(size: &Spanned<toml::Value>, keys: &Keys, mistakes: &mut Mistakes) -> Work {
    let extent = Extent::read(size.get_ref()).unwrap_or_else(|| {
        mistakes.add(size.span(), "a window has a size above 0: a time such as \"10s\", or { count = 100 }");
        Extent::Time(Duration::MAX)
    });
    Work::Windows(extent, keying(keys, matches!(extent, Extent::Time(_)), mistakes))
}

fn keying(keys: &Keys, uses_time: bool, mistakes: &mut Mistakes) -> Keying {
    for (key, span) in keys.present().filter(|(key, _)| !uses_time && matches!(*key, "time" | "late")) {
        mistakes.add(span, format!("`{key}` is for a window by time, or a fold with `expire`"));
    }
    let [key, time] = [&keys.key, &keys.time].map(|field| field.clone().map(Spanned::into_inner));
    let (expire, late) = (time_of("expire", &keys.expire, mistakes), time_of("late", &keys.late, mistakes));
    Keying { key, time, per_source: set(&keys.per_source).is_some(), expire, late }
}

fn part(kind: NodeKind, keys: &Keys, parts: &[Part], entry: &mut Entry, mistakes: &mut Mistakes) -> Work {
    let (noun, default) = match kind {
        NodeKind::Source => ("source", DEFAULT_SOURCE),
        NodeKind::Sink => ("sink", DEFAULT_SINK),
        NodeKind::Unit | NodeKind::Stage => ("unit", ""),
    };
    let (name, span) = keys.part.as_ref().map_or((default, 0..0), |name| (name.get_ref(), name.span()));
    let fitting = || parts.iter().filter(|part| part.kind == kind);
    if let Some(part) = fitting().find(|part| part.name.eq_ignore_ascii_case(name)) {
        let given = keys.options.clone().unwrap_or_else(|| Spanned::new(span, Table::new()));
        if let Err(error) = (part.check)(given.get_ref().clone()) {
            mistakes.add(
                given.span(),
                format!("in the options of `{name}`: {}", error.to_string().trim().replace('\n', " ")),
            );
        }
        entry.part = Some((part.clone(), given.into_inner()));
    } else {
        let known: Vec<_> = fitting().map(|part| part.name.as_str()).collect();
        let unknown = spelling::unknown(noun, name, known.iter().copied());
        mistakes.add(span, format!("{unknown}; the bundled ones are: {}", known.join(", ")));
    }
    let part = entry.part.as_ref().map(|(part, _)| part.name.clone()).unwrap_or_default();
    Work::Part { kind, part, params: Default::default() }
}

impl Keys {
    fn present(&self) -> impl Iterator<Item = (&'static str, Range<usize>)> {
        fn span<T>(key: &'static str, value: &Option<Spanned<T>>) -> Option<(&'static str, Range<usize>)> {
            Some((key, value.as_ref()?.span()))
        }
        let keys = [
            span("from", &self.from),
            span("join", &self.join),
            span("use", &self.part),
            span("options", &self.options),
            span("on", &self.on),
            span("command", &self.command),
            span("format", &self.format),
            span("many", &self.many),
            span("stateful", &self.stateful),
            span("per-source", &self.per_source),
            span("input", &self.input),
            span("pure", &self.pure),
            span("batch", &self.batch),
            span("fold", &self.fold),
            span("window", &self.window),
            span("key", &self.key),
            span("time", &self.time),
            span("expire", &self.expire),
            span("late", &self.late),
        ];
        keys.into_iter().flatten()
    }
}
