//! Turning an app's name and parameters into a checked graph, and a job into what is deployed.

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Context, Result, bail};

use super::threads;
use crate::{
    DeviceConfig, Graph, Job, Usage,
    config::values_for,
    graph::topology::{Opened, Seat, Topology, Work},
    ids::RunId,
    protocol::Spec,
};

pub(super) fn wire(config: &DeviceConfig, app: &str, params: &[u8]) -> Result<Topology> {
    let installed = config.apps.iter().find(|installed| installed.app_name() == app);
    let installed = installed.with_context(|| format!("the app `{app}` is not installed on it"))?;
    let graph = Graph::default();
    threads::guarded(|| installed.wire(params, &graph))?;
    graph.finish()
}

pub(super) fn plan(config: &DeviceConfig, job: &Job) -> Result<(RunId, Spec, Topology)> {
    let topology = wire(config, &job.app.app, &job.app.params)?;
    if !config.inputs.is_empty() && topology.input_names().is_empty() {
        bail!(Usage(format!("`{}` reads no --input", job.app.app)));
    }
    let sinks = topology.sink_names();
    if let Some(sink) = sinks.iter().find(|sink| values_for(sink, &sinks, &config.outputs).len() > 1) {
        bail!(Usage(format!("two --output are for the sink `{sink}`; name each, as in --output {sink}=FILE")));
    }
    let placeable = || topology.iter().filter(|(_, node)| node.is_placeable());
    let place = |(unit, devices): &(String, Vec<String>)| match placeable().find(|(_, node)| node.name == *unit) {
        Some((id, _)) => Ok((id, devices.clone())),
        None => {
            let units: Vec<_> = placeable().map(|(_, node)| node.name.as_str()).collect();
            Err(Usage(format!("there is no unit `{unit}` to place; the units are: {}", units.join(", "))))
        }
    };
    let spec = Spec {
        app: job.app.app.clone(),
        params: job.app.params.clone(),
        master_name: config.name.clone(),
        outline: topology.outline(),
        unit_timeout: job.unit_timeout,
        placement: job.placement.iter().map(place).collect::<Result<_, _>>()?,
    };
    Ok((run_id(config, &spec, &topology), spec, topology))
}

/// A run that can go on without its master has an id that the same command draws again, so that
/// the master takes it over when it returns.
fn run_id(config: &DeviceConfig, spec: &Spec, topology: &Topology) -> RunId {
    let needs_master = topology.iter().any(|(_, node)| match node.work {
        Work::Source(opened, _) => opened != Opened::ForEachInput,
        _ => node.seat() == Some(Seat::Master),
    });
    if needs_master || config.watch || !config.inputs.is_empty() {
        return RunId(rand::random());
    }
    let mut hasher = DefaultHasher::new();
    (&spec.app, &spec.params, &spec.master_name, &spec.placement).hash(&mut hasher);
    RunId(hasher.finish())
}
