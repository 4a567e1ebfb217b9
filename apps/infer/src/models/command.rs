//! `swing models`.

use std::io::Write;

use anyhow::{Result, bail};
use indicatif::DecimalBytes;
use swing_actors::Usage;

use super::{Model, Store};

/// Lists the bundled apps' models, or downloads them for use without the Internet
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Shows each model, and whether this device has it (the default)
    List,
    /// Downloads the models that this device lacks
    Fetch {
        /// Only these apps' models
        #[arg(value_name = "APP")]
        apps: Vec<String>,
    },
}

/// Runs `swing models` over `models`.
pub fn run(args: Args, models: &[Model]) -> Result<()> {
    let store = Store::locate()?;
    match args.action.unwrap_or(Action::List) {
        Action::List => list(&store, models),
        Action::Fetch { apps } => fetch(&store, models, &apps),
    }
}

fn list(store: &Store, models: &[Model]) -> Result<()> {
    let mut out = std::io::stdout().lock();
    for model in models {
        let Model { app, file, credit, .. } = model;
        let place = match store.find(model) {
            Some(path) => path.display().to_string(),
            None => format!("missing: `swing models fetch {app}` downloads it"),
        };
        let size = DecimalBytes(model.bytes);
        writeln!(out, "{app}: {file} ({size}; {credit})\n  {place}")?;
    }
    Ok(())
}

fn fetch(store: &Store, models: &[Model], apps: &[String]) -> Result<()> {
    let mut known: Vec<_> = models.iter().map(|model| model.app).collect();
    known.dedup();
    if let Some(app) = apps.iter().find(|app| !known.contains(&app.as_str())) {
        bail!(Usage(format!("{app:?} has no models; these apps do: {}", known.join(", "))));
    }
    let wanted = |model: &&Model| apps.is_empty() || apps.iter().any(|app| app == model.app);
    let mut failures = Vec::new();
    for model in models.iter().filter(wanted) {
        match store.fetch(model, None) {
            Ok(path) => writeln!(std::io::stdout(), "{}", path.display())?,
            Err(error) => failures.push(error.to_string()),
        }
    }
    if !failures.is_empty() {
        bail!(failures.join("\n"));
    }
    Ok(())
}
