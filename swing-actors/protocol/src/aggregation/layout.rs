//! The master's choice of each device's parent, and of which devices are tasked.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use super::{
    Place, Shape,
    message::{Gather, Measured, Micros, Role, Unit, micros},
    meter::{Growth, OVERHEAD},
};
use crate::{
    ids::DeviceId,
    tasking::{Algorithm, Costs, Link, LiveCosts, Node, Planner, Simulator, Ticks, Tree, cheapest_paths},
};

/// Added to each round trip, so that the jitter of quick links does not shape the tree.
const HOP: Ticks = 5_000;
/// The round trip of a link that no one has measured: worse than any that is worth using.
const UNMEASURED: Ticks = 1_000_000;
/// Stand-ins for the costs of a device that has yet to measure them: a small merge, and Wi-Fi.
const FIRST_GUESS: Costs = Costs::new(100, 5_000, 1_000);
/// The plan is renewed when a cost has moved by more than one part in this many.
const DRIFT: Ticks = 4;
/// Or when the growth of merged summaries has, by this many hundredths.
const GROWTH_DRIFT: u8 = 5;
/// On the same tree, a new plan must gain one part in this many, since costs are measured under the plan that is in use.
const LEAST_GAIN: Ticks = 50;
/// A tasked device waits twice as long as its subtree should take, but within these bounds. The first allows for a busy
/// device, and the second ends before the master would ask for the units directly.
const GATHER_WITHIN: (Duration, Duration) = (Duration::from_millis(20), Duration::from_millis(1500));
/// With more devices than this, `exhaustive` would stall the master, and `frontier` stands in.
const MOST_FOR_EXHAUSTIVE: usize = 16;

/// A device that can be part of the tree.
#[derive(Clone, Debug)]
pub(super) struct Candidate {
    pub id: DeviceId,
    pub name: String,
    pub costs: Measured,
    pub round_trips: Vec<(DeviceId, Micros)>,
}

/// The tree of one window.
#[derive(Clone, Debug, Default)]
pub(super) struct Layout {
    pub roles: HashMap<DeviceId, Role>,
    pub places: Vec<Place>,
    pub predicted: Option<Duration>,
}

pub(super) struct Arranger {
    planner: Planner,
    shape: Shape,
    /// The devices and nodes for which `tasked` was planned.
    planned_for: Vec<(DeviceId, Node)>,
    tasked: Vec<bool>,
    growth: Growth,
}

impl Arranger {
    pub(super) fn new(planner: Planner, shape: Shape) -> Self {
        Self { planner, shape, planned_for: Vec::new(), tasked: Vec::new(), growth: Growth::default() }
    }

    /// Learns from a unit that has reached the master.
    pub(super) fn observe(&mut self, unit: &Unit) {
        let unmerged: Option<u64> = unit.covers.iter().map(|cover| cover.costs.size.map(u64::from)).sum();
        self.growth.observe(unit.covers.len(), unmerged.unwrap_or(0), unit.size());
    }

    /// The devices as the model's nodes, where a unit is a byte and a tick is a nanosecond.
    fn nodes(&self, devices: &[&Candidate], parents: &[Option<usize>]) -> Vec<Node> {
        let size = |device: &Candidate| device.costs.size.map_or(FIRST_GUESS.data, u64::from).max(1);
        let single = devices.iter().map(|device| size(device)).sum::<u64>() / devices.len().max(1) as u64;
        // A link is at least as quick as any send that has crossed it.
        let mut receives = Vec::from_iter(devices.iter().map(|device| device.costs.receive.unwrap_or(0)));
        for (place, (device, parent)) in devices.iter().zip(parents).enumerate() {
            let Some((parent, transmit)) = parent.zip(device.costs.transmit) else { continue };
            [place, parent].into_iter().for_each(|end| receives[end] = receives[end].min(transmit));
        }
        let node = |((device, &parent), receive): ((&&Candidate, &Option<usize>), u32)| {
            let compute = device.costs.compute.map_or(FIRST_GUESS.compute, |time| Ticks::from(time) * 1000 / single);
            let transmit = device.costs.transmit.map_or(FIRST_GUESS.transmit, Ticks::from);
            let live =
                LiveCosts { receive: receive.into(), overhead: OVERHEAD, single, growth: self.growth.hundredths() };
            // A window's latency ends when the master has every unit, and its own crosses no link.
            let (compute, transmit) = if parent.is_some() { (compute, transmit) } else { (0, 0) };
            Node { parent, costs: Costs { compute, transmit, data: size(device), live } }
        };
        devices.iter().zip(parents).zip(receives).map(node).collect()
    }

    /// Lays out `devices`, of which the first is the master.
    pub(super) fn arrange(&mut self, devices: &[&Candidate]) -> Result<Layout, String> {
        let parents = match &self.shape {
            Shape::Measured { fan_out } => self.measured_parents(devices, fan_out.get()),
            Shape::Given(edges) => given_parents(devices, edges),
        };
        let tree = Tree::new(self.nodes(devices, &parents)).map_err(|error| error.to_string())?;
        let now: Vec<_> = devices.iter().map(|device| device.id).zip(tree.nodes().iter().copied()).collect();
        if now.len() != self.planned_for.len() || now.iter().zip(&self.planned_for).any(|(a, b)| differs(a, b)) {
            let mut planner = self.planner;
            if planner.algorithm == Algorithm::Exhaustive && devices.len() > MOST_FOR_EXHAUSTIVE {
                planner.algorithm = Algorithm::Frontier;
            }
            let plan = planner.plan_within_budget(&tree).map_err(|error| error.to_string())?;
            let shape = |(id, node): &(DeviceId, Node)| (*id, node.parent);
            let is_same_tree = now.iter().map(shape).eq(self.planned_for.iter().map(shape));
            if !is_same_tree || plan.latency + plan.latency / LEAST_GAIN < Simulator::new(&tree).latency(&self.tasked) {
                self.tasked = plan.tasked;
            }
            self.planned_for = now;
        }

        let mut layout = Layout::default();
        let timeline = Simulator::new(&tree).timeline(&self.tasked);
        for (place, (device, &Node { parent, costs })) in devices.iter().zip(tree.nodes()).enumerate() {
            let tasked = self.tasked[place];
            let gather = timeline[place].first().filter(|_| tasked).map(|step| Gather {
                devices: tree.subtree_size(place) as u32,
                within: micros(Duration::from_nanos(2 * step.start).clamp(GATHER_WITHIN.0, GATHER_WITHIN.1)),
            });
            let own_send = Duration::from_nanos((costs.data + OVERHEAD) * costs.transmit);
            layout.roles.insert(device.id, Role { parent: devices[parent.unwrap_or(0)].id, gather });
            layout.places.push(Place {
                device: device.name.clone(),
                parent: parent.map(|parent| devices[parent].name.clone()),
                tasked,
                compute: device.costs.compute.map(|micros| Duration::from_micros(micros.into())),
                transmit: parent.and(device.costs.transmit).map(|_| own_send),
            });
        }
        let is_measured = devices.iter().all(|device| device.costs.compute.and(device.costs.transmit).is_some());
        layout.predicted = is_measured.then(|| Duration::from_nanos(Simulator::new(&tree).latency(&self.tasked)));
        Ok(layout)
    }

    /// A link in use counts half, so that a device moves only for a clear gain.
    fn measured_parents(&self, devices: &[&Candidate], fan_out: usize) -> Vec<Option<usize>> {
        let before = &self.planned_for;
        let in_use: HashMap<_, _> =
            before.iter().filter_map(|(id, node)| Some((*id, before[node.parent?].0))).collect();
        let parents_over = |pairs: &mut dyn Iterator<Item = ((usize, usize), Ticks)>| {
            let link = |((from, to), round_trip): ((usize, usize), Ticks)| {
                let is_in_use = in_use.get(&devices[from].id) == Some(&devices[to].id);
                Link { from, to, cost: (HOP + round_trip) / if is_in_use { 2 } else { 1 } }
            };
            let uplinks = cheapest_paths(devices.len(), 0, &Vec::from_iter(pairs.map(link)), fan_out);
            Vec::from_iter(uplinks.iter().map(|link| link.map(|link| link.to)))
        };
        // There are few measured links to a device, so all pairs are weighed only if those leave one out.
        let measured = round_trips(devices);
        let parents = parents_over(&mut measured.clone().into_iter().filter(|(_, trip)| *trip < UNMEASURED));
        if parents.iter().skip(1).all(Option::is_some) {
            return parents;
        }
        let pairs = (1..devices.len()).flat_map(|from| (0..devices.len()).map(move |to| (from, to)));
        parents_over(&mut pairs.map(|pair| (pair, measured.get(&pair).copied().unwrap_or(UNMEASURED))))
    }
}

/// By the places of sender and receiver: the sender's own measurement, or else the receiver's.
fn round_trips(devices: &[&Candidate]) -> BTreeMap<(usize, usize), Ticks> {
    let places: HashMap<_, usize> = devices.iter().map(|device| device.id).zip(0..).collect();
    let mut round_trips = BTreeMap::new();
    for (from, device) in devices.iter().enumerate() {
        for (to, trip) in device.round_trips.iter().filter_map(|(id, trip)| Some((*places.get(id)?, *trip))) {
            round_trips.insert((from, to), trip.into());
            round_trips.entry((to, from)).or_insert(trip.into());
        }
    }
    round_trips
}

fn given_parents(devices: &[&Candidate], edges: &[(String, String)]) -> Vec<Option<usize>> {
    let parents: HashMap<_, _> =
        edges.iter().map(|(node, parent)| (node.to_lowercase(), parent.to_lowercase())).collect();
    let present: HashMap<_, _> = devices.iter().map(|device| device.name.to_lowercase()).zip(0..).collect();
    let nearest_ancestor = |device: &&Candidate| {
        let ancestors = std::iter::successors(parents.get(&device.name.to_lowercase()), |name| parents.get(*name));
        // The root of the given tree stands for the master, whatever it is called.
        let below_root = ancestors.take(edges.len()).filter(|name| parents.contains_key(*name));
        Some(below_root.into_iter().find_map(|name| present.get(name).copied()).unwrap_or(0))
    };
    [None].into_iter().chain(devices.iter().skip(1).map(nearest_ancestor)).collect()
}

fn differs((id, node): &(DeviceId, Node), (old_id, old): &(DeviceId, Node)) -> bool {
    let scale = (old.costs.compute + old.costs.transmit) / DRIFT;
    (id, node.parent) != (old_id, old.parent)
        || node.costs.compute.abs_diff(old.costs.compute) > scale
        || node.costs.transmit.abs_diff(old.costs.transmit) > scale
        || node.costs.data.abs_diff(old.costs.data) > old.costs.data / DRIFT
        || node.costs.live.receive.abs_diff(old.costs.live.receive) > scale.max(old.costs.live.receive / DRIFT)
        || node.costs.live.growth.abs_diff(old.costs.live.growth) > GROWTH_DRIFT
}
