//! Making sure that every device runs the same code.

mod fingerprint;
mod referee;
mod scripts;

use std::sync::Arc;

use anyhow::{Result, bail};
use swing_actors::Graph;

pub use self::fingerprint::Fingerprint;
use self::referee::Referee;
pub(crate) use self::{
    fingerprint::{Digest, digest},
    scripts::missing_script,
};
use crate::program::{Offers, Program};

/// Decides, for one run, whether this device may run a program.
pub struct Gate {
    offers: Arc<Offers>,
    referee: Referee,
}

impl Gate {
    /// Every device must open it at the same point of its wiring.
    pub fn open(offers: &Arc<Offers>, graph: &Graph) -> Arc<Self> {
        Arc::new(Self { offers: offers.clone(), referee: Referee::join(offers, graph) })
    }

    /// The program that this device's user gave for `unit` by name, if its code is right.
    pub fn own(&self, unit: &str, masters: Option<&Fingerprint>) -> Result<Program> {
        let Some(program) = self.offers.find(unit) else {
            bail!("it offers no program of that name: start it with --unit {unit}=COMMAND");
        };
        self.check(program, masters).map(|()| program.clone())
    }

    pub(crate) fn has_own(&self, unit: &str) -> bool {
        self.offers.find(unit).is_some()
    }

    /// A program with the master's command must have the master's code. Any other, or one whose code the master lacks,
    /// must have that of the other devices with its command.
    pub(crate) fn check(&self, program: &Program, masters: Option<&Fingerprint>) -> Result<()> {
        let own = Fingerprint::of(program)?;
        match masters.filter(|it| it.is_of_command(&program.command) && (it.has_files() || !own.has_files())) {
            Some(masters) => own.check(masters, "the master"),
            None => self.referee.ask(&program.unit, own),
        }
    }
}
