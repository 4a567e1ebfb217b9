//! A master and two workers, and the script that disturbs what passes between them.

use std::{
    collections::VecDeque,
    hint::black_box,
    sync::Arc,
    time::{Duration, Instant},
};

use swing_protocol::{
    ids::{DeviceId, NodeId, RunId},
    machine::{
        node::source::NamedInput,
        supervisor::Share,
        worker::{Input, Output},
    },
    membership::{Contact, Plan, Rules},
    report::{Counted, Vitals},
    state::{Record, Resume},
    topology::{Held, Node, Opened, Placement, Role, Settings, Topology},
    wire::{Note, Request, Response, Spec, ToMember},
};

use crate::{
    device::Device,
    forge::forge,
    spoil::{Edit, spoil},
};

const RUN: RunId = RunId(7);
const BEAT: Duration = Duration::from_millis(500);
const TRANSIT: Duration = Duration::from_micros(200);
/// Long enough for the patience to run out, and for a run to end after that.
const BEATS: u32 = 24;
const PATIENCE: Duration = Duration::from_secs(2);
/// Devices that have been lied to may talk for ever.
const MAX_MESSAGES: usize = 1000;

/// The number of the message that it acts on, what it does, and an [`Edit`].
pub type Step = [u8; 6];

#[derive(Clone)]
enum Message {
    Note(RunId, Note),
    Request(Request),
    Response(u64, Response),
}

struct Swarm<'a> {
    devices: [Device; 3],
    script: &'a [Step],
    began: Instant,
    now: Instant,
    /// Each with its sender and its receiver.
    in_flight: VecDeque<(usize, usize, Message)>,
    carried: usize,
    plan: Option<Arc<Plan>>,
    is_complete: bool,
}

/// The bits of `setting` say whether the workers reach each other, whether the master has an input and an output,
/// whether a worker's input is live, and whether the state is a fold's.
pub fn run(setting: u8, script: &[Step]) {
    let [is_meshed, master_holds, is_live, is_held] = [1, 2, 4, 8].map(|bit| setting & bit != 0);
    let (now, topology) = (Instant::now(), Arc::new(topology(is_held)));
    let share = |input: Option<&str>, watch| {
        let inputs = input.map(|value| NamedInput { source: NodeId(0), value: value.into(), name: None });
        Share { inputs: inputs.into_iter().collect(), watch, ..Share::default() }
    };
    let shares = [
        share(master_holds.then_some("file"), master_holds),
        share(Some(if is_live { "live" } else { "other" }), false),
        share(None, true),
    ];
    let device = |it: usize| Device::new(now, DeviceId(it as u64), it as u32, (topology.clone(), shares[it].clone()));
    let (devices, in_flight) = ([0, 1, 2].map(device), VecDeque::new());
    let mut swarm = Swarm { devices, script, began: now, now, in_flight, carried: 0, plan: None, is_complete: false };

    let resume = master_holds.then(|| Resume::plan(&[Record::fresh()], NodeId(5), &topology).into());
    let spec = Spec { nodes: topology.nodes.clone(), patience: PATIENCE, resume, ..Spec::default() }.into();
    let rules = Rules { min_workers: 2, ..Rules::default() };
    swarm.tell(0, Input::Lead { run: RUN, spec, topology, share: shares[0].clone(), rules });
    [(0, 1), (0, 2)].into_iter().chain(is_meshed.then_some((1, 2))).for_each(|(a, b)| swarm.connect(a, b));
    for beat in 0..BEATS {
        swarm.beat(beat % 2 == 0);
        if swarm.devices.iter().all(Device::is_idle) {
            break;
        }
    }
    assert!(swarm.is_complete || !script.is_empty(), "an undisturbed run must succeed, or little is being fuzzed");
}

/// Every kind of node: a pure and an impure unit, a join of the two, state, and a sink.
fn topology(is_held: bool) -> Topology {
    let node = |name, role, inputs: &[u16]| Node::new(name, role, inputs.iter().copied().map(NodeId).collect());
    let nodes = vec![
        node("source", Role::Source(Opened::ForEachInput), &[]),
        Node { pure: true, ..node("pure", Role::Unit, &[0]) },
        node("impure", Role::Unit, &[0]),
        Node { left_inputs: Some(1), ..node("join", Role::Stage(Placement::WithSource), &[1, 2]) },
        Node { held: is_held.then_some(Held::BySource), ..node("state", Role::Stage(Placement::Assigned), &[3]) },
        node("sink", Role::Sink(Placement::Watchers), &[4, 1]),
    ];
    Topology::new(nodes, Settings::default()).expect("the graph is sound")
}

impl Swarm<'_> {
    fn connect(&mut self, a: usize, b: usize) {
        for (at, peer) in [(a, b), (b, a)] {
            let (device, contact) = (DeviceId(peer as u64), Contact::default());
            self.tell(at, Input::Up { device, is_master: peer == 0, contact });
        }
    }

    fn beat(&mut self, ticks: bool) {
        self.now += BEAT;
        for at in 0..self.devices.len() {
            if ticks {
                self.tell(at, Input::Tick(Vitals::default(), self.now - self.began));
                self.devices[at].observe(self.now).for_each(|seen| drop(black_box(seen)));
            }
            self.devices[at].beat(self.now);
            self.work(at);
        }
        while self.carried < MAX_MESSAGES
            && let Some((from, to, message)) = self.in_flight.pop_front()
        {
            self.carry(from, to, message);
        }
    }

    /// Delivers a message, after the steps that act on it. Several may, and each takes it as the last left it.
    fn carry(&mut self, mut from: usize, mut to: usize, mut message: Message) {
        let number = self.carried as u8;
        (self.carried, self.now) = (self.carried + 1, self.now + TRANSIT);
        for &[_, action, high, low, kind, value] in self.script.iter().filter(|step| step[0] == number) {
            let edit = Edit { place: u16::from_be_bytes([high, low]), kind, value };
            let (peer, third) = (DeviceId(from as u64), 3 - from - to);
            match action % 32 {
                0 => return,
                1 => self.deliver(from, to, message.clone()),
                2 => self.in_flight.push_back((from, to, message.clone())),
                3 => from = third,
                4 => to = third,
                5 => (from, to) = (to, from),
                6 => self.tell(to, Input::Suspected(peer, value < 192)),
                7 => self.tell(to, Input::Down(peer, self.now - self.began)),
                8 => self.connect(from, to),
                9 => self.tell(to, if to == 0 { Input::Interrupt } else { Input::Leave }),
                10 => self.read_observation(edit),
                11..14 => {
                    let Some(note) = self.plan.as_ref().and_then(|plan| forge(plan, kind, value)) else { continue };
                    self.deliver(from, to, std::mem::replace(&mut message, Message::Note(RUN, note)));
                }
                _ => message = message.spoiled(edit).unwrap_or(message),
            }
        }
        self.deliver(from, to, message);
    }

    fn deliver(&mut self, from: usize, to: usize, message: Message) {
        let from = DeviceId(from as u64);
        let input = match message {
            Message::Note(run, note) => Input::Note(from, run, note),
            Message::Request(request) => Input::Request(from, request, TRANSIT),
            Message::Response(id, response) => Input::Response(from, id, Ok(response), TRANSIT),
        };
        self.tell(to, input);
    }

    /// No machine takes an observation: it is decoded for the views, which sum it up.
    fn read_observation(&self, edit: Edit) {
        for seen in self.devices[0].observe(self.now).filter_map(|seen| spoil(&seen, edit)) {
            let reports = || seen.members.iter().filter_map(|member| member.report.as_ref());
            let counted = reports().fold(Counted::default(), Counted::with);
            let sinks = reports().flat_map(|report| &report.actors).filter_map(|actor| actor.sink_counts());
            sinks.for_each(|sink| _ = black_box(counted.emitted(sink, |_| true)));
        }
    }

    fn tell(&mut self, at: usize, input: Input) {
        self.devices[at].post(input);
        self.work(at);
    }

    fn work(&mut self, at: usize) {
        for output in self.devices[at].run(self.now) {
            let (to, message) = match output {
                Output::Note(to, run, note) => (to, Message::Note(run, note)),
                Output::Request(to, request) => (to, Message::Request(request)),
                Output::Respond(to, id, response) => (to, Message::Response(id, response)),
                Output::Event(event) => {
                    assert!(!event.to_string().contains('\x1b'), "{event:?} could drive a terminal");
                    continue;
                }
                Output::Ended(_, outcome) => {
                    self.is_complete = outcome.is_ok_and(|it| it.shortcoming().is_none() && it.report.delivered > 0);
                    continue;
                }
                _ => continue,
            };
            if let Message::Note(_, Note::ToMember(ToMember::Plan(plan))) = &message {
                self.plan = Some(plan.clone());
            }
            let to = (0..self.devices.len()).find(|index| *index != at && *index as u64 == to.0);
            self.in_flight.extend(to.map(|to| (at, to, message)));
        }
    }
}

impl Message {
    /// Tuples travel beside a message, as they do on the wire, and so need not fit what it says of them.
    fn spoiled(&self, edit: Edit) -> Option<Self> {
        Some(match self.clone() {
            Self::Note(run, note) => spoil(&(run, note), edit).map(|(run, note)| Self::Note(run, note))?,
            Self::Request(mut request) => {
                let mut spoiled = spoil(&request, edit)?;
                spoiled.tuples_mut().set_body(request.tuples_mut().take_body().concat().into());
                Self::Request(spoiled)
            }
            Self::Response(id, mut response) => {
                let mut spoiled = spoil(&response, edit)?;
                let body = response.tuples_mut().map(|tuples| tuples.take_body().concat()).unwrap_or_default();
                spoiled.tuples_mut().into_iter().for_each(|tuples| tuples.set_body(body.clone().into()));
                Self::Response(id, spoiled)
            }
        })
    }
}
