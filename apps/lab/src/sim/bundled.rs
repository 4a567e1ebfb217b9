//! The scenarios that come with Swing.

macro_rules! scenario {
    ($name:literal $(, $shared:literal)?) => {
        ($name, concat!(
            include_str!(concat!("../../scenarios/", $name, ".toml")),
            $("\n", include_str!(concat!("../../scenarios/", $shared, ".toml")),)?
        ))
    };
}

/// Each scenario's name and text.
pub const BUNDLED: [(&str, &str); 13] = [
    scenario!("face-24", "testbed"),
    scenario!("face-48", "testbed"),
    scenario!("translate-24", "testbed"),
    scenario!("translate-48", "testbed"),
    scenario!("join"),
    scenario!("leave"),
    scenario!("walk-away"),
    scenario!("flux", "testbed"),
    scenario!("equal"),
    scenario!("laptop-pis"),
    scenario!("three-cameras", "testbed"),
    scenario!("two-stages", "testbed"),
    scenario!("thousand"),
];
