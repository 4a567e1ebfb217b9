//! Devices whose commands are not the master's declare them to it. The first to declare a command sets its code.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;
use swing_actors::{DeviceId, graph::Neighbour};

use super::{Digest, Fingerprint};
use crate::program::Offers;

/// More commands than a swarm has devices.
const MAX_COMMANDS: usize = 4096;

pub(super) struct Registry {
    offers: Arc<Offers>,
    /// By unit and command: its code, and the devices that run it.
    commands: BTreeMap<(String, Digest), (Fingerprint, Vec<DeviceId>)>,
    names: BTreeMap<DeviceId, String>,
}

impl Registry {
    pub fn new(offers: Arc<Offers>) -> Self {
        Self { offers, commands: BTreeMap::new(), names: BTreeMap::new() }
    }

    pub fn learn_names(&mut self, members: &[Neighbour]) {
        self.names.extend(members.iter().map(|member| (member.id, member.name.clone())));
        self.take_note();
    }

    /// Fails if another device has declared the same command with other code.
    pub fn judge(&mut self, from: DeviceId, unit: &str, declared: &Fingerprint) -> Result<()> {
        anyhow::ensure!(self.commands.len() < MAX_COMMANDS, "the run has more than {MAX_COMMANDS} commands");
        let entry = self.commands.entry((unit.into(), declared.command));
        let (code, devices) = entry.or_insert_with(|| (declared.clone(), Vec::new()));
        // A device that lacks the script cannot run it, and must not keep out those that have it.
        if !code.has_files() {
            code.clone_from(declared);
        }
        let first = devices.first().and_then(|first| self.names.get(first));
        declared.check(code, first.map_or("another device with that command", String::as_str))?;
        if !devices.contains(&from) {
            devices.push(from);
        }
        self.take_note();
        Ok(())
    }

    /// Leaves a line for the summary about each unit that has more than one command.
    fn take_note(&self) {
        let units: BTreeSet<_> = self.commands.keys().map(|(unit, _)| unit).collect();
        let note = |unit: &String| {
            let masters = self.offers.find(unit).map(|program| super::digest(program.command.as_bytes()));
            let groups = self.commands.iter().filter(|((of, command), _)| of == unit && Some(*command) != masters);
            let names = |devices: &[DeviceId]| devices.iter().filter_map(|id| self.names.get(id).cloned()).collect();
            let groups: Vec<Vec<_>> = groups.map(|(_, (_, devices))| names(devices)).collect();
            let groups: Vec<_> =
                groups.iter().filter(|names| !names.is_empty()).map(|names| names.join(", ")).collect();
            match (masters, groups.len()) {
                (Some(_), 1..) => {
                    Some(format!("`{unit}` had a command other than the master's on {}", groups.join(", ")))
                }
                (None, 2..) => Some(format!("`{unit}` had different commands: one on {}", groups.join("; one on "))),
                _ => None,
            }
        };
        self.offers.set_notes(units.into_iter().filter_map(note).collect());
    }
}
