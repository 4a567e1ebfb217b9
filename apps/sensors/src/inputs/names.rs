//! Readings that are named by another field or column, as exports and databases have them.

/// Fields whose text names the reading beside them, in order of precedence.
pub(super) const NAME_FIELDS: [&str; 17] = [
    "entity_id",
    "statistic_id",
    "name",
    "reading",
    "metric",
    "parameter",
    "variable",
    "quantity",
    "measurement",
    "sensor_type",
    "type",
    "sensor",
    "sensor_name",
    "sensor_id",
    "key",
    "topic",
    "channel",
];
/// Fields whose name says nothing of what was read.
pub(super) const VALUE_FIELDS: [&str; 4] = ["value", "_value", "state", "val"];

/// The name of one of InfluxDB's fields. `series` is its measurement or, from Home Assistant, whose
/// measurements are only units, its entity.
pub(super) fn of_field(series: &str, field: &str) -> String {
    match (series, field) {
        ("", name) | (name, "value" | "") => name.into(),
        _ => format!("{series}.{field}"),
    }
}
