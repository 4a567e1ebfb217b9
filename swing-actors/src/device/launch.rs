//! Turning a job into what its master deploys.

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Result, bail};
use swing_protocol::{ids::RunId, machine::supervisor::Share, topology::Topology, wire::Spec};

use super::config::Job;
use crate::graph::Usage;

/// Checks a job against its graph.
pub(super) fn spec(job: &Job, topology: &Topology, master_name: &str) -> Result<Spec> {
    if !job.io.inputs.is_empty() && topology.input_names().is_empty() {
        bail!(Usage(format!("`{}` reads no --input", job.app.app)));
    }
    let placeable = || topology.iter().filter(|(_, node)| node.is_placeable());
    let place = |(unit, devices): &(String, Vec<String>)| match placeable().find(|(_, node)| node.name == *unit) {
        Some((id, _)) => Ok((id, devices.clone())),
        None => {
            let units: Vec<_> = placeable().map(|(_, node)| node.name.as_str()).collect();
            Err(Usage(format!("there is no unit `{unit}` to place; the units are: {}", units.join(", "))))
        }
    };
    Ok(Spec {
        launch: rand::random(),
        app: job.app.app.clone(),
        params: job.app.params.clone(),
        master_name: master_name.into(),
        nodes: topology.nodes.clone(),
        unit_timeout: job.unit_timeout,
        patience: job.patience,
        resume: None,
        placement: job.placement.iter().map(place).collect::<Result<_, _>>()?,
    })
}

/// A run that can go on without its master has an id that the same command draws again, so that the master takes it
/// over when it returns.
pub(super) fn run_id(spec: &Spec, share: &Share, topology: &Topology) -> RunId {
    if !share.lets_master_go(topology) {
        return RunId(rand::random());
    }
    let mut hasher = DefaultHasher::new();
    (&spec.app, &spec.params, &spec.master_name, &spec.placement).hash(&mut hasher);
    RunId(hasher.finish())
}
