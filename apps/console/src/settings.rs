//! A worker's settings file, for `swing join --config`. Flags override it.

use std::{collections::BTreeMap, net::SocketAddr, ops::RangeInclusive, path::Path};

use anyhow::{Result, anyhow, ensure};
use serde::Deserialize;
use swing_actors::energy::PowerProfile;
use swing_programs::{
    program::Program,
    toml_file::{Names, TomlFile},
};
use toml::Spanned;

use crate::{commands::join::JoinArgs, flags::MAX_SLOTS, http::Http};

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
    #[serde(default, alias = "accept_code")]
    accept_code: bool,
    #[serde(default)]
    units: BTreeMap<String, Spanned<String>>,
    #[serde(alias = "min_battery")]
    min_battery: Option<Spanned<u8>>,
    #[serde(alias = "max_temperature")]
    max_temperature: Option<Spanned<u8>>,
    power: Option<PowerProfile>,
}

/// Fills in what `args` leave open.
pub(crate) fn apply(path: &Path, args: &mut JoinArgs) -> Result<()> {
    let file = TomlFile::read(path)?;
    let settings: Settings = file.parse()?;
    let slots = within(&file, settings.slots, 0..=MAX_SLOTS, &format!("the limit is {MAX_SLOTS} slots"))?;
    let min_battery = within(&file, settings.min_battery, 0..=100, "give a percentage from 0 to 100")?;
    let max_temperature = within(&file, settings.max_temperature, 1..=150, "give a temperature from 1 to 150 °C")?;
    if let (Some(masters), true) = (settings.masters, args.peers.is_empty()) {
        let peers = masters.get_ref().0.iter().map(|master| master.parse());
        args.peers = peers.collect::<Result<_, _>>().map_err(|error| anyhow!(file.at(masters.span(), error)))?;
    }
    args.graphs.extend(settings.graphs.0.iter().map(|graph| file.folder().join(graph)));
    args.accept_code |= settings.accept_code;
    let device = &mut args.device;
    for (unit, command) in settings.units {
        let program =
            Program::new(&unit, command.get_ref()).map_err(|error| anyhow!(file.at(command.span(), error)))?;
        device.programs.insert(0, program.in_folder(file.folder()));
    }
    device.name = device.name.take().or(settings.name).filter(|name| !name.is_empty());
    device.slots = device.slots.or(slots);
    device.listen = device.listen.or(settings.listen);
    device.http = device.http.or(settings.http);
    device.no_mdns |= settings.mdns == Some(false);
    let energy = &mut device.energy;
    energy.min_battery = energy.min_battery.or(min_battery);
    energy.max_temperature = energy.max_temperature.or(max_temperature);
    energy.power = energy.power.or(settings.power);
    Ok(())
}

/// Holds a setting to the range that its flag has.
fn within<T: PartialOrd>(
    file: &TomlFile,
    setting: Option<Spanned<T>>,
    range: RangeInclusive<T>,
    advice: &str,
) -> Result<Option<T>> {
    let Some(setting) = setting else { return Ok(None) };
    ensure!(range.contains(setting.get_ref()), file.at(setting.span(), advice));
    Ok(Some(setting.into_inner()))
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::*;

    #[test]
    fn a_value_that_its_flag_refuses_is_refused() {
        let flags = JoinArgs::augment_args(Command::new("join")).get_matches_from(["join"]);
        let file = tempfile::NamedTempFile::new().unwrap();
        for setting in ["slots = 1025", "min-battery = 101", "max-temperature = 0", "max-temperature = 151"] {
            std::fs::write(&file, format!("\n{setting}")).unwrap();
            let error = apply(file.path(), &mut JoinArgs::from_arg_matches(&flags).unwrap()).unwrap_err();
            assert!(error.to_string().contains("line 2: "), "{error}");
        }
    }
}
