//! Which of a graph's nodes this device hosts, and starting their actors.

use std::{ffi::OsString, path::PathBuf, rc::Rc};

use actix::{Actor, Addr, Context, Handler};

use super::{
    courier::Courier,
    messages::{Child, Sample, Signal},
    router::RouterActor,
    run::Run,
    sink::SinkActor,
    source::SourceActor,
    stage::StageActor,
    unit::UnitActor,
};
use crate::{
    Output,
    config::values_for,
    graph::topology::{Opened, Seat, Work},
    ids::NodeId,
    membership::Hosting,
};

/// Starts all but the sinks. Returns what this device hosts, and how many inputs it opens.
pub(super) fn start(run: &Rc<Run>) -> (Vec<Hosting>, usize) {
    let (mut hosting, mut unopened) = (Vec::new(), 0);
    for (id, node) in run.topology.iter() {
        if !node.inputs.is_empty() {
            let courier = adopt(run, Courier::new(run.clone(), id));
            run.wiring.borrow_mut().couriers.insert(id, courier.recipient());
        }
        let may_work = run.host.config.slots > 0 && is_named_for(run, id);
        hosting.push(match &node.work {
            Work::Source(opened, open) => {
                let inputs = inputs(run, id, *opened);
                for input in &inputs {
                    adopt(run, SourceActor::new(run.clone(), id, open.clone(), (unopened, input.clone())));
                    unopened += 1;
                }
                preparing_if(!inputs.is_empty())
            }
            Work::Unit(build) => {
                let router = adopt(run, RouterActor::new(run.clone(), id));
                run.wiring.borrow_mut().routers.insert(id, router.recipient());
                if may_work {
                    let unit = adopt(run, UnitActor::new(run.clone(), id, build.clone()));
                    run.wiring.borrow_mut().instances.insert(id, unit.recipient());
                }
                preparing_if(may_work)
            }
            Work::Stage(seat, build) => {
                let hosted = match seat {
                    Seat::Assigned => may_work,
                    Seat::Master => run.is_master(),
                    Seat::WithSource | Seat::Watchers => unopened > 0,
                };
                if hosted {
                    let stage = adopt(run, StageActor::new(run.clone(), id, *seat, build.clone()));
                    run.wiring.borrow_mut().instances.insert(id, stage.recipient());
                }
                if hosted { Hosting::Ready } else { Hosting::No }
            }
            Work::Sink(Seat::Watchers, _) => preparing_if(run.host.config.watch),
            Work::Sink(..) => preparing_if(unopened > 0),
        });
    }
    (hosting, unopened)
}

/// Starts the sinks that [`start`] marked as preparing.
pub(super) fn start_sinks(run: &Rc<Run>, hosting: &[Hosting]) {
    let names = run.topology.sink_names();
    for (id, node) in run.topology.iter().filter(|(id, _)| hosting[id.index()] == Hosting::Preparing) {
        let Work::Sink(_, open) = &node.work else { continue };
        let host = &run.host;
        let path =
            values_for(&node.name, &names, &host.config.outputs).pop().filter(|path| path != "-").map(PathBuf::from);
        // A worker that serves a second run, or rejoins one, must not wipe what it wrote before.
        let written_before = path.clone().is_some_and(|path| !host.written.borrow_mut().insert(path));
        let output = Output { path, append: host.config.append || written_before, viewer: host.boards.viewer.clone() };
        let leads = names.first() == Some(&node.name.as_str());
        let sink = adopt(run, SinkActor::new(run.clone(), id, open.clone(), output, leads));
        run.wiring.borrow_mut().instances.insert(id, sink.recipient());
    }
}

fn inputs(run: &Run, source: NodeId, opened: Opened) -> Vec<OsString> {
    let names = run.topology.input_names();
    let named = values_for(&run.topology.node(source).name, &names, &run.host.config.inputs);
    match opened {
        Opened::OnMaster => run.is_master().then(OsString::new).into_iter().collect(),
        Opened::OnEveryDevice if named.is_empty() => vec![OsString::new()],
        Opened::OnEveryDevice | Opened::ForEachInput => named,
    }
}

fn is_named_for(run: &Run, node: NodeId) -> bool {
    let placed = run.spec.placement.iter().find(|(placed, _)| *placed == node).map(|(_, devices)| devices);
    let devices = placed.unwrap_or(&run.topology.node(node).devices);
    devices.is_empty() || devices.iter().any(|name| name.eq_ignore_ascii_case(&run.host.config.name))
}

fn preparing_if(hosted: bool) -> Hosting {
    if hosted { Hosting::Preparing } else { Hosting::No }
}

fn adopt<A: Actor<Context = Context<A>> + Handler<Signal> + Handler<Sample>>(run: &Run, actor: A) -> Addr<A> {
    let actor = actor.start();
    run.wiring.borrow_mut().children.push(Child::of(&actor));
    actor
}
