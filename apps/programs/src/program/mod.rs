//! Programs as function units: one long-lived process for each slot, a record in and a record out.

mod activity;
#[cfg_attr(unix, path = "child_unix.rs")]
#[cfg_attr(not(unix), path = "child_windows.rs")]
mod child;
mod conversation;
mod framing;
mod inquest;
mod instance;
mod stderr;

use std::{
    collections::BTreeMap,
    path::PathBuf,
    str::FromStr,
    sync::{
        Arc, Once,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use anyhow::{Context, Result};
use parking_lot::Mutex;

pub use self::{
    framing::Framing,
    instance::{Instance, Memory},
};

/// Prints a message for this device's user.
pub type Say = fn(&str);

/// A program that this device's user offers under a unit's name.
#[derive(Clone, Debug)]
pub struct Program {
    /// The unit's name.
    pub unit: String,
    /// What the shell is to run.
    pub command: String,
    /// Where to run it, if not in the working folder.
    pub folder: Option<PathBuf>,
}

impl Program {
    /// The error says what is wrong with either.
    pub fn new(unit: &str, command: &str) -> Result<Self, &'static str> {
        let (unit, command) = (unit.trim(), command.trim());
        if unit.is_empty() || unit.contains(|c: char| c == '=' || c.is_whitespace()) {
            Err("a unit's name must be one word")
        } else if command.is_empty() {
            Err("the command is empty")
        } else {
            Ok(Self { unit: unit.into(), command: command.into(), folder: None })
        }
    }
}

impl FromStr for Program {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (unit, command) = text.split_once('=').ok_or("write NAME=COMMAND, as in --unit 'upper=tr a-z A-Z'")?;
        Self::new(unit, command)
    }
}

/// How a program is connected, so that it does not sit on its answers. A program that does is
/// moved on to the next way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Wiring {
    /// The fastest way, and the one that tempts no program to add colours.
    Pipe,
    /// Most runtimes flush each line that they write to a terminal.
    Terminal,
    /// Stdin ends after each record. A process for a whole batch would be faster, but would let
    /// `sort` pair its answers with the wrong lines.
    ProcessPerRecord,
}

/// What a program's stdout did during one wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Flow {
    /// Bytes went in or came out.
    Moved,
    Quiet,
    Closed,
}

/// A program, with what its instances have learnt about it.
struct Offer {
    program: Program,
    wiring: Mutex<Wiring>,
    has_answered: AtomicBool,
    hint: Once,
}

/// The programs of this device.
pub struct Offers {
    say: Say,
    by_unit: BTreeMap<String, Arc<Offer>>,
    alone: AtomicBool,
    stopping: AtomicBool,
}

impl Offers {
    /// Of two programs with one name, the later stands.
    pub fn new(programs: impl IntoIterator<Item = Program>, say: Say) -> Arc<Self> {
        let wiring = if activity::can_be_watched() { Wiring::Pipe } else { Wiring::Terminal };
        let offer = |program| {
            Arc::new(Offer { program, wiring: Mutex::new(wiring), has_answered: false.into(), hint: Once::new() })
        };
        let by_unit = programs.into_iter().map(|program| (program.unit.clone(), offer(program))).collect();
        Arc::new(Self { say, by_unit, alone: false.into(), stopping: false.into() })
    }

    /// Says whether this is a master with no worker there or awaited. If so, a program that cannot
    /// start ends the run; otherwise it is left to the other devices.
    pub fn set_alone(&self, alone: bool) {
        self.alone.store(alone, Relaxed);
    }

    /// Ends every wait for a program to get ready.
    pub fn stop(&self) {
        self.stopping.store(true, Relaxed);
    }

    fn find(&self, unit: &str) -> Result<Arc<Offer>> {
        let offer = self.by_unit.get(unit).cloned();
        offer.with_context(|| format!("it offers no program of that name: start it with --unit {unit}=COMMAND"))
    }
}
