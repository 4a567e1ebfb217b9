//! Starting the machines of a run's nodes, and acting on what they say of themselves.

use crate::{
    event::Event,
    ids::{NodeId, StreamId},
    membership::{Failure, FailureKind, Gap, Hosting, StreamInfo},
    topology::{NodeKind, Placement, Role},
    wire::ToMaster,
};
use rand::RngExt;
use std::time::Instant;

use super::{Output, Part, Supervisor, event};
use crate::machine::node::{
    Child, ChildId,
    keeper::Keeper,
    sink::Sink,
    source::{self, NamedInput, Source},
    unit::Unit,
};

impl Supervisor {
    pub(super) fn start(&mut self, now: Instant, out: &mut Vec<Output>) {
        for (id, node) in self.part.topology.clone().iter() {
            if node.is_held() && self.traffic.view.is_master() {
                let log = self.part.spec.resume.as_ref().and_then(|resume| resume.cut.as_ref()?.changes.get(&id));
                let keeper = Keeper::new(self.traffic.view.clone(), id, log.cloned().unwrap_or_default());
                self.traffic.start(ChildId::Keeper(id), Box::new(keeper), out);
            }
            let placed = self.part.spec.placement.iter().find(|(placed, _)| *placed == id);
            let devices = placed.map_or(&node.devices, |(_, devices)| devices);
            let is_named = devices.is_empty() || devices.iter().any(|name| name.eq_ignore_ascii_case(&self.part.name));
            self.status.hosting[id.index()] = match node.role {
                Role::Unit if is_named && self.part.slots > 0 => {
                    self.traffic.start(ChildId::Instance(id), Box::new(Unit::new(id, self.part.slots)), out);
                    Hosting::Preparing
                }
                Role::Stage(Placement::Assigned) if is_named && self.part.slots > 0 => Hosting::Ready,
                Role::Sink(Placement::Watchers) if self.part.share.watch => Hosting::Preparing,
                _ => Hosting::No,
            };
        }
        self.part.share.inputs.clone().into_iter().for_each(|input| self.add_input(input, out));
        self.announce_inputs(now, out);
    }

    pub(super) fn add_input(&mut self, input: NamedInput, out: &mut Vec<Output>) {
        let (node, stream) = (input.source, StreamId(self.traffic.rng.random()));
        let Part { share, has_read, spec, epoch, .. } = &self.part;
        let options =
            source::Options { rate: share.rate, span: share.span, live_only: *has_read, resume: spec.resume.clone() };
        let source = Source::new(self.traffic.view.clone(), *epoch, stream, input, options);
        self.status.hosting[node.index()] = Hosting::Preparing;
        self.opening.insert(ChildId::Source(node, self.inputs), None);
        self.start_source(node, stream, Box::new(source), out);
    }

    pub(super) fn start_source(&mut self, node: NodeId, stream: StreamId, source: Child, out: &mut Vec<Output>) {
        let id = ChildId::Source(node, self.inputs);
        self.inputs += 1;
        self.traffic.sources.insert(stream, id);
        self.traffic.start(id, source, out);
    }

    fn announce_inputs(&mut self, now: Instant, out: &mut Vec<Output>) {
        if self.opening.values().any(Option::is_none) || self.status.failure.is_some() {
            return;
        }
        for mut stream in std::mem::take(&mut self.opening).into_values().flatten().flatten() {
            let identity = stream.identity.take().filter(|_| self.part.spec.resume.is_some());
            self.status.identities.extend(identity.map(|identity| (stream.id, identity)));
            self.status.streams.push(stream);
        }
        for (id, node) in self.part.topology.clone().iter() {
            let (child, hosting) = (ChildId::Instance(id), &mut self.status.hosting[id.index()]);
            if node.kind() == NodeKind::Source {
                *hosting =
                    if self.status.streams.iter().any(|it| it.source == id) { Hosting::Ready } else { Hosting::No };
            } else if node.kind() == NodeKind::Sink
                && *hosting == Hosting::Preparing
                && !self.traffic.children.contains(&child)
            {
                // Sinks wait for the inputs, so that a mistyped input leaves no empty output behind.
                let resume = self.part.spec.resume.clone().filter(|it| it.sink == id && self.traffic.view.is_master());
                self.traffic.start(child, Box::new(Sink::new(now, self.traffic.view.clone(), id, resume)), out);
            }
        }
    }

    pub(super) fn take_stream(
        &mut self,
        now: Instant,
        child: ChildId,
        stream: Result<Option<StreamInfo>, Failure>,
        out: &mut Vec<Output>,
    ) {
        let stream = stream.unwrap_or_else(|failure| {
            self.fail_own_end(failure, out);
            None
        });
        self.traffic.finished.extend(stream.iter().filter(|it| !it.is_flowing()).map(|it| it.id));
        match (self.opening.get_mut(&child), stream) {
            (Some(opened), stream) => {
                *opened = Some(stream);
                self.announce_inputs(now, out);
            }
            (None, Some(stream)) => self
                .status
                .streams
                .iter_mut()
                .filter(|it| it.id == stream.id)
                .for_each(|it| it.state = stream.state.clone()),
            (None, None) => {}
        }
    }

    pub(super) fn set_hosting(&mut self, node: NodeId, hosting: Hosting, out: &mut Vec<Output>) {
        let topology = &self.part.topology;
        if let (Hosting::Lacks(what), false) =
            (&hosting, self.traffic.view.is_master() || topology.node(node).kind() == NodeKind::Sink)
        {
            out.push(event(Event::Warning(format!("this device cannot host `{}`: {what}", topology.node(node).name))));
        }
        self.status.hosting[node.index()] = hosting;
        let mut sinks = topology.iter().filter(|(_, node)| node.role == Role::Sink(Placement::Watchers)).peekable();
        self.status.watching = sinks.peek().is_some() && sinks.all(|(id, _)| self.status.hosts(id));
        self.send_status(out);
    }

    pub(super) fn take_gap(&mut self, child: ChildId, gap: Gap, out: &mut Vec<Output>) {
        let Gap { source, seq, error } = &gap;
        let kind = self.part.topology.node(child.node()).kind();
        if kind != NodeKind::Stage {
            self.shortcoming
                .get_or_insert_with(|| format!("the results of {source} are incomplete from seq {seq}: {error}"));
        }
        // A watcher that its user stops has had the part that was wanted of it.
        if kind != NodeKind::Sink || self.leaving.is_none() || self.traffic.view.is_master() {
            gap.add_to(&mut self.status.gaps);
            self.send_status(out);
        }
    }

    pub(super) fn take_failure(&mut self, child: ChildId, failure: Failure, out: &mut Vec<Output>) {
        let topology = self.part.topology.clone();
        match topology.node(child.node()).role {
            Role::Source(_) => {
                // A device whose input only feeds a service still has its other inputs to give, and others' to relay.
                if topology.has_service() && !topology.is_watched(child.node()) {
                    let own = self.traffic.sources.iter().find(|(_, id)| **id == child);
                    let stream = own.and_then(|(stream, _)| self.traffic.view.plan.stream(*stream));
                    let input = stream.map_or(&topology.node(child.node()).name, |stream| &stream.name);
                    let text = format!("the input {input} has stopped: {}", failure.message);
                    let error = format!("{}: {text}", self.part.name);
                    self.shortcoming.get_or_insert_with(|| text.clone());
                    self.status.source_error.get_or_insert(error);
                    self.warn(text, out);
                    return self.send_status(out);
                }
                self.status.source_error.get_or_insert_with(|| failure.message.clone());
                // Other inputs may keep the run going for days.
                if self.traffic.view.plan.streams.iter().filter(|it| it.is_flowing()).count() > 1 {
                    self.tell_master(ToMaster::Warning(failure.message.clone()), out);
                }
                out.extend((!self.traffic.view.is_master()).then(|| event(Event::Failed(failure.message))));
            }
            Role::Sink(Placement::Watchers) => {
                let owed =
                    self.traffic.view.plan.streams.iter().filter(|it| it.is_owed() && topology.is_watched(it.source));
                let is_wanted = self.status.watching && failure.kind != FailureKind::StdoutClosed;
                for stream in owed.filter(|_| is_wanted && !self.traffic.view.is_master()) {
                    let error = format!("{}: {}", self.part.name, failure.message);
                    Gap { source: stream.name.clone(), seq: self.traffic.floor(stream.id), error }
                        .add_to(&mut self.status.gaps);
                }
                let lacks = Hosting::Lacks(failure.message.clone());
                self.fail_own_end(failure, out);
                return self.set_hosting(child.node(), lacks, out);
            }
            _ => self.fail(child.node(), &failure.message),
        }
        self.send_status(out);
    }

    /// Ends the run, for a reason that lies in `node`.
    pub(super) fn fail(&mut self, node: NodeId, message: &str) {
        self.status
            .failure
            .get_or_insert_with(|| Failure::new(format!("`{}`: {message}", self.part.topology.node(node).name)));
    }

    /// The master's own input or output ends the run; a worker's ends only its part in it.
    fn fail_own_end(&mut self, failure: Failure, out: &mut Vec<Output>) {
        if self.traffic.view.is_master() {
            self.status.failure.get_or_insert(failure);
        } else {
            self.status.is_unfit = true;
            self.tell_master(ToMaster::Warning(failure.message.clone()), out);
            out.push(event(Event::Failed(failure.message)));
        }
    }
}
