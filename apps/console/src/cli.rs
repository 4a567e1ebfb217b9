//! The command line as a whole: its commands, and how they end.

use std::{
    io::{self, Write},
    path::Path,
    process::{ExitCode, Termination},
};

use anyhow::{Context, Error, Result};
use clap::{ArgMatches, Args, Command, FromArgMatches};
use swing_actors::Usage;

use crate::{Console, logging::Logging, terminal};

const ABOUT: &str = "Pools the laptops, phones and Raspberry Pis on a network into a swarm";

type Run = dyn Fn(&Console, &ArgMatches) -> Result<ExitCode>;

/// One of the program's commands.
pub(crate) struct Subcommand {
    definition: Command,
    run: Box<Run>,
}

impl Subcommand {
    pub fn new<A: Args, T: Termination>(
        name: &str,
        about: &str,
        run: impl Fn(&Console, A) -> Result<T> + 'static,
    ) -> Self {
        Self {
            definition: A::augment_args(Command::new(name.to_owned())).about(about.to_owned()),
            run: Box::new(move |console, flags| Ok(run(console, A::from_arg_matches(flags)?)?.report())),
        }
    }
}

/// The name by which the user called this program.
pub(crate) fn program_name() -> String {
    let called = std::env::args_os().next().unwrap_or_default();
    Path::new(&called).file_stem().map_or("swing".into(), |name| name.to_string_lossy().into_owned())
}

pub(crate) fn dispatch(console: &Console) -> Result<ExitCode> {
    let flags = definition(console).get_matches();
    Logging::from_arg_matches(&flags)?.start();
    let (name, flags) = flags.subcommand().context("no command was given")?;
    let command = console.commands.iter().find(|command| command.definition.get_name() == name);
    (command.context("no such command")?.run)(console, flags)
}

/// Tells the user of `error`, and gives the exit status for it.
pub(crate) fn fail(error: &Error) -> ExitCode {
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        terminal::say("error: stdout was closed");
    } else {
        terminal::say(format_args!("error: {error:#}"));
    }
    ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
}

fn definition(console: &Console) -> Command {
    let command = Command::new(program_name())
        .version(env!("CARGO_PKG_VERSION"))
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands(console.commands.iter().map(|command| command.definition.clone()));
    Logging::augment_args(command).about(ABOUT)
}

#[derive(Args)]
#[command(after_help = "Example:\n  swing completions bash > ~/.local/share/bash-completion/completions/swing")]
pub(crate) struct CompletionArgs {
    /// The shell that is to complete commands
    shell: clap_complete::Shell,
}

pub(crate) fn completions(console: &Console, args: CompletionArgs) -> Result<()> {
    // The generator panics on a failed write, so it gets none that can fail.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut definition(console), program_name(), &mut script);
    Ok(io::stdout().write_all(&script)?)
}
