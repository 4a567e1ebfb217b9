//! A snapshot in Prometheus's text format: counters and levels in base units, from which Prometheus
//! works out its own rates.

use std::{collections::BTreeMap, fmt, sync::Arc};

pub(crate) use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, NoLabelSet, prometheus_text},
    metrics::MetricType::{self, Counter, Gauge},
    registry::Registry,
};
use swing_actors::{energy::Vitals, graph};

use crate::views::snapshot::{Actor, Device, Edge, Run, Snapshot, Source, words::name};

/// A metric's name, type and help, and its value for one run, device, actor or edge.
type Metric<T> = (&'static str, MetricType, &'static str, fn(&T) -> Option<f64>);
type Labels = Vec<(&'static str, String)>;

#[rustfmt::skip]
const RUN: &[Metric<Run>] = &[
    ("run_emitted", Counter, "Source tuples read.", |run| Some(run.emitted as f64)),
    ("run_delivered", Counter, "Source tuples that came through whole.", |run| Some(run.delivered as f64)),
    ("run_dropped", Counter, "Live tuples that could not be served in time.", |run| Some(run.dropped as f64)),
    ("run_failed", Counter, "Source tuples that failed for good.", |run| Some(run.failed as f64)),
    ("run_retried", Counter, "Tuples sent again after a failure or loss.", |run| Some(run.retried as f64)),
    ("run_throughput", Gauge, "Results delivered each second.", |run| Some(run.throughput)),
    ("run_target_rate", Gauge, "Tuples each second that the sources need served.", |run| run.target_rate),
    ("run_reorder_depth", Gauge, "Results that wait for an earlier one.", |run| Some(run.reorder_depth as f64)),
    ("run_latency_p50_seconds", Gauge, "Median in-order latency, over the last second.",
        |run| Some(run.recent_latency_ms?.p50 / 1e3)),
    ("run_latency_p95_seconds", Gauge, "95th percentile of in-order latency, over the last second.",
        |run| Some(run.recent_latency_ms?.p95 / 1e3)),
    ("run_latency_p99_seconds", Gauge, "99th percentile of in-order latency, over the last second.",
        |run| Some(run.recent_latency_ms?.p99 / 1e3)),
    ("run_estimated_rate_per_watt", Gauge, "Results each second for each estimated watt.",
        |run| Some(run.estimated_rate_per_watt)),
];

#[rustfmt::skip]
const DEVICE: &[Metric<Device>] = &[
    ("device_slots", Gauge, "Tuples that it works on at once.", |device| Some(device.slots.into())),
    ("device_processed", Counter, "Tuples that its units finished.", |device| Some(device.processed as f64)),
    ("device_busy_ratio", Gauge, "Share of its slots' time that they work.", |device| Some(device.busy_share)),
];

#[rustfmt::skip]
const VITALS: &[Metric<Vitals>] = &[
    ("device_cpu_ratio", Gauge, "Share of its cores in use.", |vitals| Some(vitals.cpu.into())),
    ("device_memory_bytes", Gauge, "Memory that Swing holds.", |vitals| Some(vitals.memory_bytes as f64)),
    ("device_battery_ratio", Gauge, "Its battery's charge.", |vitals| Some(f64::from(vitals.battery_percent?) / 100.0)),
    ("device_on_battery", Gauge, "1 if its battery powers it.", |vitals| Some(vitals.on_battery.into())),
    ("device_temperature_celsius", Gauge, "Its temperature.", |vitals| Some(vitals.temperature_celsius?.into())),
    ("device_sent_bytes", Counter, "Bytes that Swing sent.", |vitals| Some(vitals.bytes_sent as f64)),
    ("device_received_bytes", Counter, "Bytes that Swing received.", |vitals| Some(vitals.bytes_received as f64)),
    ("device_estimated_watts", Gauge, "Estimated power of processor and Wi-Fi.", |vitals| Some(vitals.watts.into())),
];

#[rustfmt::skip]
const ACTOR: &[Metric<Actor>] = &[
    ("actor_mailbox_depth", Gauge, "Tuples waiting in it.", |actor| Some(actor.mailbox as f64)),
    ("actor_tuples_in", Counter, "Tuples that it took.", |actor| Some(actor.tuples_in as f64)),
    ("actor_tuples_out", Counter, "Tuples that it passed on.", |actor| Some(actor.tuples_out as f64)),
    ("actor_busy_ratio", Gauge, "Share of the time that it works.", |actor| Some(actor.busy_share)),
    ("actor_restarts", Counter, "Times that it was rebuilt.", |actor| Some(actor.restarts.into())),
];

#[rustfmt::skip]
const EDGE: &[Metric<Edge>] = &[
    ("edge_weight_ratio", Gauge, "The instance's share of the router's tuples.", |edge| Some(edge.weight)),
    ("edge_selected", Gauge, "1 if worker selection chose the instance.", |edge| Some(edge.selected.into())),
    ("edge_in_flight", Gauge, "Tuples sent and not yet acknowledged.", |edge| Some(edge.in_flight.into())),
    ("edge_done", Counter, "Tuples that the instance was first to complete.", |edge| Some(edge.done as f64)),
    ("edge_copies", Counter, "Probes and hedges sent.", |edge| Some(edge.copies as f64)),
    ("edge_transmission_seconds", Gauge, "A tuple's mean time on the link.", |edge| Some(edge.transmission_ms / 1e3)),
    ("edge_queueing_seconds", Gauge, "A tuple's mean wait for a slot.", |edge| Some(edge.queueing_ms / 1e3)),
    ("edge_processing_seconds", Gauge, "A tuple's mean service time.", |edge| Some(edge.processing_ms / 1e3)),
];

#[rustfmt::skip]
const SOURCE: &[Metric<Source>] = &[
    ("source_emitted", Counter, "Tuples that it has given.", |source| Some(source.emitted as f64)),
    ("source_down", Gauge, "1 if it is cut off, or has ended early.", |source| Some(source.why.is_some().into())),
];

const SOURCE_STATE: &[Metric<Source>] = &[("source_state", Gauge, "1, with the input's state.", |_| Some(1.0))];
const RUN_INFO: &[Metric<Run>] = &[("run_info", Gauge, "1, with the run's app, policy and pace.", |_| Some(1.0))];
const DEVICE_STATE: &[Metric<Device>] = &[("device_state", Gauge, "1, with what the device is doing.", |_| Some(1.0))];

pub(crate) fn encode(snapshot: Arc<Snapshot>, gauges: Vec<graph::Gauge>) -> Result<String, fmt::Error> {
    let mut registry = Registry::with_prefix("swing");
    registry.register_collector(Box::new(Figures(snapshot)));
    registry.register_collector(Box::new(AppGauges(gauges)));
    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry)?;
    Ok(text)
}

#[derive(Debug)]
struct Figures(Arc<Snapshot>);

impl Collector for Figures {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        let Snapshot { runs, devices, actors, edges, .. } = &*self.0;
        let run = |run: &Run| vec![("run", run.id.clone()), ("app", run.app.clone())];
        let info = |of: &Run| [run(of), vec![("policy", name(of.policy)), ("pace", name(of.pace))]].concat();
        let device = |of: &Device| vec![("run", of.run.clone().unwrap_or_default()), ("device", of.name.clone())];
        let state = |of: &Device| [device(of), vec![("state", name(of.state))]].concat();
        let actor = |of: &Actor| {
            let node = of.node.clone().unwrap_or_default();
            vec![("run", of.run.clone()), ("device", of.device.clone()), ("kind", name(of.kind)), ("node", node)]
        };
        let edge = |of: &Edge| {
            vec![("run", of.run.clone()), ("node", of.node.clone()), ("from", of.from.clone()), ("to", of.to.clone())]
        };
        write(&mut out, RUN_INFO, runs.iter().map(|of| (info(of), of)))?;
        write(&mut out, RUN, runs.iter().map(|of| (run(of), of)))?;
        let sources = || runs.iter().flat_map(|run| run.sources.iter().map(move |source| (run, source)));
        let source = |run: &Run, of: &Source| {
            vec![("run", run.id.clone()), ("device", of.device.clone()), ("source", of.name.clone())]
        };
        let source_state = |run, of: &Source| [source(run, of), vec![("state", name(of.state))]].concat();
        write(&mut out, SOURCE_STATE, sources().map(|(run, of)| (source_state(run, of), of)))?;
        write(&mut out, SOURCE, sources().map(|(run, of)| (source(run, of), of)))?;
        write(&mut out, DEVICE_STATE, devices.iter().map(|of| (state(of), of)))?;
        write(&mut out, DEVICE, devices.iter().map(|of| (device(of), of)))?;
        write(&mut out, VITALS, devices.iter().filter_map(|of| Some((device(of), of.vitals.as_ref()?))))?;
        write(&mut out, ACTOR, actors.iter().map(|of| (actor(of), of)))?;
        write(&mut out, EDGE, edges.iter().map(|of| (edge(of), of)))
    }
}

#[derive(Debug)]
struct AppGauges(Vec<graph::Gauge>);

impl Collector for AppGauges {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        for graph::Gauge { name, help, series } in &self.0 {
            let mut family = out.encode_descriptor(name, help, None, Gauge)?;
            series.iter().try_for_each(|(labels, value)| family.encode_family(labels)?.encode_gauge(value))?;
        }
        Ok(())
    }
}

fn write<'a, T: 'a>(
    out: &mut DescriptorEncoder,
    metrics: &[Metric<T>],
    rows: impl Iterator<Item = (Labels, &'a T)>,
) -> fmt::Result {
    // A device's several sources of one node have the same labels, and so make one series.
    let mut series: BTreeMap<Labels, Vec<&T>> = BTreeMap::new();
    rows.for_each(|(labels, row)| series.entry(labels).or_default().push(row));
    for &(name, kind, help, value) in metrics {
        let mut family = out.encode_descriptor(name, help, None, kind)?;
        for (labels, rows) in &series {
            let Some(value) = rows.iter().filter_map(|row| value(row)).reduce(|a, b| a + b) else { continue };
            let mut sample = family.encode_family(labels)?;
            match kind {
                Counter => sample.encode_counter::<NoLabelSet, u64, f64>(&(value as u64), None)?,
                _ => sample.encode_gauge(&value)?,
            }
        }
    }
    Ok(())
}
