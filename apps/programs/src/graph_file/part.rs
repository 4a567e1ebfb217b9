//! Sources, units and sinks that are written in Rust and named in graph files.

use std::{any::TypeId, path::Path, sync::Arc};

use anyhow::{Context, Result};
use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use swing_actors::{Graph, Launch, Stream, Tuple, graph::NodeKind};
use toml::Table;

use crate::datum::Datum;

type Prepare = dyn Fn(Table, &Path, &mut Launch) -> Result<Bytes> + Send + Sync;
type Wire =
    dyn for<'g> Fn(&[u8], Site<'g, '_>, Option<Stream<'g, Datum>>) -> Result<Option<Stream<'g, Datum>>> + Send + Sync;

/// Where a node is wired.
#[derive(Clone, Copy)]
pub(super) struct Site<'g, 'a> {
    pub graph: &'g Graph,
    pub name: &'a str,
    /// Whether it feeds a part that reads its tuples as a Rust type, and so needs their JSON parsed.
    pub is_typed: bool,
}

/// What `use = "NAME"` stands for in a graph file.
///
/// A part is made in two steps, as an app is. `prepare` runs on the master, and gets the node's
/// `options` and the graph file's folder. `wire` runs on every device, and gets what `prepare`
/// gave and the node's name. `Console::part` adds it to a program.
///
/// ```
/// use swing_actors::Stream;
/// use swing_programs::graph_file::Part;
///
/// let upper = Part::unit("upper", Part::no_options, |(), lines: &Stream<String>, name| {
///     lines.map(name, |line| Ok(line.to_uppercase())).pure()
/// });
/// ```
#[derive(Clone)]
pub struct Part {
    pub(super) name: String,
    pub(super) kind: NodeKind,
    pub(super) helpers: Vec<String>,
    /// `None` stands for any type.
    pub(super) takes: Option<TypeId>,
    pub(super) gives: Option<TypeId>,
    pub(super) check: fn(Table) -> Result<(), toml::de::Error>,
    prepare: Arc<Prepare>,
    pub(super) wire: Arc<Wire>,
}

/// The options of a [`Part`] that has none.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoOptions {}

impl Part {
    /// A source.
    pub fn source<O: DeserializeOwned, P: Serialize + DeserializeOwned, T: Tuple>(
        name: &str,
        prepare: impl Fn(O, &Path, &mut Launch) -> Result<P> + Send + Sync + 'static,
        wire: impl for<'g> Fn(P, &'g Graph, &str) -> Stream<'g, T> + Send + Sync + 'static,
    ) -> Self {
        let wire: Arc<Wire> =
            Arc::new(move |params, Site { graph, name, .. }, _| Ok(Some(wire(decode(params)?, graph, name).cast())));
        Self::new::<O, P, Datum, T>(name, NodeKind::Source, prepare, wire)
    }

    /// A unit, or a chain of them.
    pub fn unit<O: DeserializeOwned, P: Serialize + DeserializeOwned, I: Tuple, T: Tuple>(
        name: &str,
        prepare: impl Fn(O, &Path, &mut Launch) -> Result<P> + Send + Sync + 'static,
        wire: impl for<'g> Fn(P, &Stream<'g, I>, &str) -> Stream<'g, T> + Send + Sync + 'static,
    ) -> Self {
        let wire: Arc<Wire> = Arc::new(move |params, Site { name, .. }, input| {
            Ok(Some(wire(decode(params)?, &input.context("it has no input")?.cast(), name).cast()))
        });
        Self::new::<O, P, I, T>(name, NodeKind::Unit, prepare, wire)
    }

    /// A sink.
    pub fn sink<I: Tuple>(name: &str, wire: impl Fn(&Stream<I>, &str) + Send + Sync + 'static) -> Self {
        let wire: Arc<Wire> = Arc::new(move |_, Site { name, .. }, input| {
            wire(&input.context("it has no input")?.cast(), name);
            Ok(None)
        });
        Self::new::<_, _, I, Datum>(name, NodeKind::Sink, Self::no_options, wire)
    }

    pub(super) fn json_source(name: &str, wire: for<'g> fn(Site<'g, '_>) -> Stream<'g, Datum>) -> Self {
        let wire: Arc<Wire> = Arc::new(move |_, site, _| Ok(Some(wire(site))));
        Self::new::<_, _, Datum, Datum>(name, NodeKind::Source, Self::no_options, wire)
    }

    /// Says that `wire` also adds a unit called `NAME-suffix`, which `on` is to place too.
    pub fn with_helper(mut self, suffix: &str) -> Self {
        self.helpers.push(suffix.into());
        self
    }

    /// The `prepare` of a part that needs none.
    pub fn no_options(_: NoOptions, _: &Path, _: &mut Launch) -> Result<()> {
        Ok(())
    }

    pub(super) fn prepare(&self, options: Table, folder: &Path, launch: &mut Launch) -> Result<Bytes> {
        (self.prepare)(options, folder, launch)
    }

    fn new<O: DeserializeOwned, P: Serialize, I: Tuple, T: Tuple>(
        name: &str,
        kind: NodeKind,
        prepare: impl Fn(O, &Path, &mut Launch) -> Result<P> + Send + Sync + 'static,
        wire: Arc<Wire>,
    ) -> Self {
        let specific = |id| Some(id).filter(|&id| id != TypeId::of::<Datum>());
        Self {
            name: name.into(),
            kind,
            helpers: Vec::new(),
            takes: specific(TypeId::of::<I>()),
            gives: specific(TypeId::of::<T>()),
            check: |options| options.try_into::<O>().map(drop),
            prepare: Arc::new(move |options, folder, launch| {
                Ok(rmp_serde::to_vec_named(&prepare(options.try_into()?, folder, launch)?)?.into())
            }),
            wire,
        }
    }
}

fn decode<P: DeserializeOwned>(params: &[u8]) -> Result<P> {
    rmp_serde::from_slice(params).context("the master has another version of it")
}
