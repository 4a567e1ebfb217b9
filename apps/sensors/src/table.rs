//! The app's flags as a table of options, as graph files and Python apps give them.

use std::collections::BTreeMap;

use clap::{Args, Command, FromArgMatches};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

use crate::Options;

/// Each key is a flag's name, and is held to that flag's rules. A list repeats it.
impl<'de> Deserialize<'de> for Options {
    fn deserialize<D: Deserializer<'de>>(table: D) -> Result<Self, D::Error> {
        let command = Self::augment_args(Command::new("sensors").no_binary_name(true));
        let known = Vec::from_iter(command.get_arguments().filter_map(|flag| flag.get_long()));
        let mut flags = Vec::new();
        for (key, value) in BTreeMap::<String, Value>::deserialize(table)? {
            if !known.contains(&key.as_str()) {
                return Err(D::Error::custom(format!("unknown option `{key}`; the options are: {}", known.join(", "))));
            }
            let values = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
            let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
            flags.extend(values.iter().map(|value| format!("--{key}={}", text(value))));
        }
        let options = command.try_get_matches_from(flags).and_then(|matches| Self::from_arg_matches(&matches));
        options.map_err(|error| {
            D::Error::custom(error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: "))
        })
    }
}
