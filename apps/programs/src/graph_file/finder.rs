//! Which of this device's programs is a unit of the master's graph.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Error, Result, anyhow};

use super::{GraphFile, Part};
use crate::{
    code::{Digest, Fingerprint, Gate},
    program::Program,
};

pub(super) struct Finder {
    pub files: Vec<PathBuf>,
    pub parts: Vec<Part>,
    /// That of the master's graph.
    pub digest: Digest,
    pub gate: Arc<Gate>,
}

impl Finder {
    /// A graph file that is the master's, with the master's code, comes before a program that is offered by name.
    pub fn find(&self, unit: &str, masters: Option<&Fingerprint>) -> Result<Program> {
        let Some(masters) = masters else { return self.gate.own(unit, None) };
        // The user hears of the file that comes nearest.
        let (mut other_code, mut other_graph): (Option<Error>, Option<Error>) = (None, None);
        for path in &self.files {
            let Ok(file) = GraphFile::read(path, &self.parts).map_err(|error| other_graph.get_or_insert(error)) else {
                continue;
            };
            let program = file.programs().find(|program| program.unit == unit);
            match program {
                Some(program) if file.shape.digest == self.digest && masters.is_of_command(&program.command) => {
                    match self.gate.check(&program, Some(masters)) {
                        Ok(()) => return Ok(program),
                        Err(error) => other_code = Some(anyhow!("for {}, {error:#}", path.display())),
                    }
                }
                None if other_graph.is_some() => {}
                _ => {
                    other_graph = Some(anyhow!("its {} differs from the master's graph: copy it again", path.display()))
                }
            }
        }
        match other_code.or(other_graph).filter(|_| !self.gate.has_own(unit)) {
            Some(error) => Err(error),
            None => self.gate.own(unit, Some(masters)),
        }
    }
}
