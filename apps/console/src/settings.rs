//! A worker's settings file, for `swing join --config`. Flags override it.

use std::{collections::BTreeMap, net::SocketAddr, path::Path};

use anyhow::{Result, anyhow, ensure};
use serde::Deserialize;
use swing_actors::energy::PowerProfile;
use toml::Spanned;

use crate::{
    http::Http,
    join::JoinArgs,
    program::Program,
    session::MAX_SLOTS,
    toml_file::{Names, TomlFile},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Settings {
    name: Option<String>,
    slots: Option<Spanned<u32>>,
    masters: Option<Spanned<Names>>,
    listen: Option<SocketAddr>,
    mdns: Option<bool>,
    http: Option<Http>,
    #[serde(default)]
    graphs: Names,
    #[serde(default)]
    units: BTreeMap<String, Spanned<String>>,
    #[serde(alias = "min_battery")]
    min_battery: Option<Spanned<u8>>,
    #[serde(alias = "max_temperature")]
    max_temperature: Option<u8>,
    power: Option<PowerProfile>,
}

/// Fills in what `args` leave open.
pub(crate) fn apply(path: &Path, args: &mut JoinArgs) -> Result<()> {
    let file = TomlFile::read(path)?;
    let settings: Settings = file.parse()?;
    if let Some(slots) = &settings.slots {
        ensure!(*slots.get_ref() <= MAX_SLOTS, file.at(slots.span(), format_args!("the limit is {MAX_SLOTS} slots")));
    }
    if let Some(floor) = &settings.min_battery {
        ensure!(*floor.get_ref() <= 100, file.at(floor.span(), "give a percentage from 0 to 100"));
    }
    if let (Some(masters), true) = (settings.masters, args.peers.is_empty()) {
        let peers = masters.get_ref().0.iter().map(|master| master.parse());
        args.peers = peers.collect::<Result<_, _>>().map_err(|error| anyhow!(file.at(masters.span(), error)))?;
    }
    args.graphs.extend(settings.graphs.0.iter().map(|graph| file.folder().join(graph)));
    let device = &mut args.device;
    for (unit, command) in settings.units {
        let program =
            Program::new(&unit, command.get_ref()).map_err(|error| anyhow!(file.at(command.span(), error)))?;
        device.programs.insert(0, Program { folder: Some(file.folder()), ..program });
    }
    device.name = device.name.take().or(settings.name).filter(|name| !name.is_empty());
    device.slots = device.slots.or(settings.slots.map(Spanned::into_inner));
    device.listen = device.listen.or(settings.listen);
    device.http = device.http.or(settings.http);
    device.no_mdns |= settings.mdns == Some(false);
    let energy = &mut device.energy;
    energy.min_battery = energy.min_battery.or(settings.min_battery.map(Spanned::into_inner));
    energy.max_temperature = energy.max_temperature.or(settings.max_temperature);
    energy.power = energy.power.or(settings.power);
    Ok(())
}
