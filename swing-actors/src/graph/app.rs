//! Apps: a graph with a name, and what the master prepares for it.

use anyhow::{Context, Result};
use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};
use swing_net::{FileContent, FileId};

use super::{files::Launch, wiring::Graph};

/// An app with options or files. [`app`] makes one that has neither.
pub trait App: Send + Sync + 'static {
    /// Its flags in `swing run NAME`. Only the master reads them.
    type Options: clap::Args;
    /// What every device needs in order to build the graph. Never put a path or a command in it.
    type Params: Serialize + DeserializeOwned;

    /// The name by which masters ask workers for it.
    fn name(&self) -> &str;

    /// One line for `--help`.
    fn about(&self) -> &str {
        ""
    }

    /// Whether no source tuple gives more than one line of results. Otherwise, for an output that has no
    /// record, `--resume` has to do the last tuple again, as its lines may have been cut short.
    fn one_line_a_tuple(&self) -> bool {
        false
    }

    /// Runs once, on the master.
    fn prepare(&self, options: Self::Options, launch: &mut Launch) -> Result<Self::Params>;

    /// Runs on every device, and must wire the same graph on each. Leave costly work to the
    /// closures that build units.
    fn graph(&self, params: Self::Params, graph: &Graph) -> Result<()>;
}

/// An app that is just a graph.
pub fn app(name: &str, graph: impl Fn(&Graph) + Send + Sync + 'static) -> impl App<Options = NoOptions, Params = ()> {
    PlainApp { name: name.into(), graph }
}

/// The options of an app that has none.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct NoOptions {}

struct PlainApp<F> {
    name: String,
    graph: F,
}

impl<F: Fn(&Graph) + Send + Sync + 'static> App for PlainApp<F> {
    type Options = NoOptions;
    type Params = ();

    fn name(&self) -> &str {
        &self.name
    }

    fn prepare(&self, _: NoOptions, _: &mut Launch) -> Result<()> {
        Ok(())
    }

    fn graph(&self, (): (), graph: &Graph) -> Result<()> {
        (self.graph)(graph);
        Ok(())
    }
}

/// An app that is ready to run.
pub struct Prepared {
    pub(crate) app: String,
    pub(crate) params: Bytes,
    pub(crate) files: Vec<(FileId, FileContent)>,
}

impl Prepared {
    /// Prepares `app` with options that did not come from a command line.
    pub fn new<A: App>(app: &A, options: A::Options, mut launch: Launch) -> Result<Self> {
        let params = rmp_serde::to_vec_named(&app.prepare(options, &mut launch)?)?;
        Ok(Self { app: App::name(app).into(), params: params.into(), files: launch.files })
    }
}

/// Any [`App`], with its types hidden so that a program can hold several.
pub trait AnyApp: Send + Sync {
    /// See [`App::name`].
    fn app_name(&self) -> &str;

    /// See [`App::one_line_a_tuple`].
    fn has_one_line_a_tuple(&self) -> bool;

    /// Adds the app's description and flags to `command`.
    fn describe(&self, command: clap::Command) -> clap::Command;

    /// Prepares the app from the flags that [`describe`](Self::describe) added.
    fn prepare_from(&self, flags: &clap::ArgMatches, launch: Launch) -> Result<Prepared>;

    /// Wires the graph from encoded parameters.
    fn wire(&self, params: &[u8], graph: &Graph) -> Result<()>;
}

impl<A: App> AnyApp for A {
    fn app_name(&self) -> &str {
        self.name()
    }

    fn has_one_line_a_tuple(&self) -> bool {
        self.one_line_a_tuple()
    }

    fn describe(&self, command: clap::Command) -> clap::Command {
        <A::Options as clap::Args>::augment_args(command).about(self.about().to_owned()).long_about(None)
    }

    fn prepare_from(&self, flags: &clap::ArgMatches, launch: Launch) -> Result<Prepared> {
        Prepared::new(self, clap::FromArgMatches::from_arg_matches(flags)?, launch)
    }

    fn wire(&self, params: &[u8], graph: &Graph) -> Result<()> {
        let params = rmp_serde::from_slice(params)
            .with_context(|| format!("the master has another version of the app `{}`", self.name()))?;
        self.graph(params, graph)
    }
}
