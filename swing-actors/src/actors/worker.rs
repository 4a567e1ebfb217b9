//! The worker actor: one for each device. It takes what the network brings to the run that it is
//! for, and starts a supervisor for each run that a master deploys.

use std::{
    collections::HashMap,
    rc::Rc,
    sync::{Arc, mpsc::SyncSender},
    time::Duration,
};

use actix::{Actor, Addr, AsyncContext, Context, Handler, Message, ResponseFuture, StreamHandler, System};
use anyhow::{Result, ensure};
use futures::future::join_all;
use swing_net::{Net, Role};
use tokio::sync::{mpsc, oneshot};

use super::{
    host::{Host, Peer, PeerState, device_id},
    launch,
    master::{self, Describe, Master},
    messages::{Guard, Reply},
    run::{self, OwnFiles},
    stats::{self, Stats},
    supervisor::{Supervisor, Update},
};
use crate::{
    DeviceConfig, Event, Job, Outcome,
    device::Boards,
    graph::topology::Topology,
    ids::{DeviceId, RunId},
    membership::Rules,
    observation::{Observation, RunObservation},
    protocol::{Note, Request, Response, Spec, ToMaster, Wire},
};

/// A view waits this long for the master's figures, and then shows what this device knows.
const OBSERVE_WITHIN: Duration = Duration::from_secs(2);
/// The most runs that one device serves at once.
const MAX_RUNS: usize = 64;
/// After an abort, actors get this long to interrupt their units.
const ABORT_WITHIN: Duration = Duration::from_millis(500);

pub(crate) struct Worker {
    host: Rc<Host>,
    masters: HashMap<RunId, Addr<Master>>,
    /// Also those that are winding down.
    supervisors: Vec<Addr<Supervisor>>,
    /// Every supervisor holds a clone of the sender. There is none once the device is leaving.
    guards: Option<(Guard, mpsc::Receiver<()>)>,
}

#[derive(Message)]
#[rtype(result = "Result<Outcome>")]
pub(crate) struct Run(pub Job);

#[derive(Message)]
#[rtype(result = "Observation")]
pub(crate) struct Observe;

#[derive(Message)]
#[rtype(result = "()")]
pub(crate) enum Command {
    Control(RunId, ToMaster),
    /// Does nothing but get an answer.
    Ping,
    EndRun,
    Leave,
    Abort,
}

/// A note from this device to itself.
#[derive(Message)]
#[rtype(result = "()")]
pub(super) struct LocalNote(pub RunId, pub Note);

/// Starts the network and the device's own actors, on the current arbiter.
pub(crate) fn start(
    config: DeviceConfig,
    events: SyncSender<Event>,
    boards: Boards,
) -> Result<(Addr<Worker>, Option<Net<Wire>>)> {
    let mut ctx = Context::<Worker>::new();
    let mut net = None;
    if let Some(crate::Network { code, role, listen, mdns, masters }) = config.network.clone() {
        let cache_dir = config.home.cache_dir().join("files");
        let (started, mut arrivals) =
            swing_net::start(swing_net::Config { code, role, listen, mdns, masters, cache_dir })?;
        ctx.add_stream(futures::stream::poll_fn(move |task| arrivals.poll_recv(task)));
        net = Some(started);
    }
    let host = Rc::new(Host::new(config, boards, net.clone(), ctx.address(), events));
    Stats::new(host.clone()).start();
    let worker = Worker { host, masters: HashMap::new(), supervisors: Vec::new(), guards: Some(mpsc::channel(1)) };
    Ok((ctx.run(worker), net))
}

impl Worker {
    fn run(&self, id: RunId) -> Option<Rc<run::Run>> {
        self.host.runs.borrow().get(&id).cloned()
    }

    fn tell_masters(&self, input: impl Fn() -> master::Input) {
        self.masters.values().for_each(|master| master.do_send(input()));
    }

    fn take_note(&mut self, from: DeviceId, id: RunId, note: Note) {
        match note {
            Note::Deploy(spec) => {
                if let Err(error) = self.deploy(from, id, *spec) {
                    let (name, reason) = (self.host.config.name.clone(), format!("{error:#}"));
                    self.host.tell_user(Event::Warning(format!("cannot serve a master: {reason}")));
                    self.host.post(from, id, Note::ToMaster(ToMaster::Declined { name, reason }));
                }
            }
            Note::ToMaster(note) => {
                if let Some(master) = self.masters.get(&id) {
                    master.do_send(master::Input::Note(from, note));
                }
            }
            note => {
                if let Some(run) = self.run(id) {
                    run.update(Update::Note(from, note));
                }
            }
        }
    }

    fn deploy(&mut self, master: DeviceId, id: RunId, spec: Spec) -> Result<()> {
        if let Some(run) = self.run(id) {
            let old = run.master.get();
            ensure!(
                old == master || self.host.state_of(old) != PeerState::Up,
                "another master of the same name runs this app"
            );
            run.update(Update::Adopt(master));
            return Ok(());
        }
        ensure!(self.host.runs.borrow().len() < MAX_RUNS, "it serves {MAX_RUNS} runs already, which is the limit");
        let topology = launch::wire(&self.host.config, &spec.app, &spec.params)?;
        ensure!(topology.outline() == spec.outline, "its version of the app `{}` wires another graph", spec.app);
        self.host
            .runs
            .borrow()
            .values()
            .filter(|run| run.spec.app == spec.app)
            .for_each(|run| run.update(Update::Superseded));
        let joined = Event::RunJoined { app: spec.app.clone(), master: spec.master_name.clone() };
        self.supervise(master, (id, spec), topology.into(), OwnFiles::default())?;
        self.host.tell_user(joined);
        Ok(())
    }

    fn supervise(
        &mut self,
        master: DeviceId,
        (id, spec): (RunId, Spec),
        topology: Arc<Topology>,
        files: OwnFiles,
    ) -> Result<()> {
        let Some((guard, _)) = &self.guards else { anyhow::bail!("it is leaving the swarm") };
        let ctx = Context::new();
        let run = Rc::new(run::Run::new(self.host.clone(), (id, spec), topology, ctx.address(), files));
        run.set_master(master);
        self.host.runs.borrow_mut().insert(id, run.clone());
        self.supervisors.retain(Addr::connected);
        self.supervisors.push(ctx.run(Supervisor::new(run, self.host.condition(), guard.clone())));
        Ok(())
    }

    fn begin(&mut self, job: Job) -> Result<(oneshot::Receiver<Result<Outcome>>, OwnFiles)> {
        let (id, spec, topology) = launch::plan(&self.host.config, &job)?;
        ensure!(self.run(id).is_none(), "this device is running that app already");
        let (topology, files) = (Arc::new(topology), OwnFiles::new(job.app.files));
        self.supervise(self.host.me, (id, spec.clone()), topology.clone(), files.clone())?;
        if let Some(net) = &self.host.net {
            files.iter().for_each(|(file, content)| net.offer_file(*file, content.clone()));
        }
        let rules = Rules { policy: job.policy, min_workers: job.min_workers, resume: job.resume };
        let (outcome, ended) = oneshot::channel();
        self.masters.retain(|_, master| master.connected());
        self.masters.insert(id, Master::new(self.host.clone(), (id, spec), topology, rules, outcome).start());
        Ok((ended, files))
    }

    fn peer_changed(&mut self, peer: swing_net::PeerId, state: PeerState) {
        let device = device_id(peer);
        let mut peers = self.host.peers.borrow_mut();
        peers.entry(device).and_modify(|peer| peer.state = state);
        if state == PeerState::Down && peers.remove(&device).is_some_and(|peer| peer.role == Role::Master) {
            self.host.tell_user(Event::MasterLost);
        }
        self.tell_masters(|| master::Input::Peer(device, state));
        self.host.runs.borrow().values().for_each(|run| run.update(Update::Peer(device, state)));
    }

    /// Stops the system once every supervisor has wound down and its last notes have gone out.
    fn leave(&mut self) {
        self.supervisors.iter().for_each(|supervisor| supervisor.do_send(Update::Leave));
        let Some(mut guards) = self.guards.take().map(|(_, guards)| guards) else { return };
        let net = self.host.net.clone();
        actix::spawn(async move {
            guards.recv().await;
            if let Some(net) = net {
                net.flush().await;
            }
            System::current().stop();
        });
    }

    fn abort(&self) {
        self.supervisors.iter().for_each(|supervisor| supervisor.do_send(Update::Abort));
        actix::spawn(async {
            tokio::time::sleep(ABORT_WITHIN).await;
            System::current().stop();
        });
    }

    fn answer(&self, from: DeviceId, request: Request, body: bytes::Bytes, reply: Reply) {
        match request {
            Request::Tuples(batch) => match self.run(batch.run) {
                Some(run) => run.receive(from, batch, body, reply),
                None => reply.send(Response::NotReady),
            },
            Request::Observe(id) => {
                let described = self.masters.get(&id).map(|master| master.send(Describe));
                actix::spawn(async move {
                    let run = futures::future::OptionFuture::from(described).await.and_then(Result::ok);
                    reply.send(run.map_or(Response::NotReady, |run| Response::Observation(run.into())));
                });
            }
        }
    }
}

async fn observe(run: Rc<run::Run>, own_master: Option<Addr<Master>>) -> RunObservation {
    if let Some(master) = own_master
        && let Ok(observation) = master.send(Describe).await
    {
        return observation;
    }
    if let Some((net, master)) = run.host.link_to(run.master.get()) {
        let asked = net.request(master, Request::Observe(run.id), bytes::Bytes::new());
        if let Ok(Ok((Response::Observation(observation), _))) = tokio::time::timeout(OBSERVE_WITHIN, asked).await {
            return *observation;
        }
    }
    let mut observation = RunObservation::of(run.id, &run.spec.app, &run.topology, &run.plan());
    let mut report = Some(stats::gather(run.clone()).await);
    for member in &mut observation.members {
        member.suspected = member.id == observation.master;
        member.report = report.take_if(|_| member.id == run.host.me);
    }
    observation
}

impl Actor for Worker {
    type Context = Context<Self>;
}

impl StreamHandler<swing_net::Event<Wire>> for Worker {
    fn handle(&mut self, event: swing_net::Event<Wire>, _: &mut Context<Self>) {
        use swing_net::Event as Heard;
        match event {
            Heard::Request { peer, request, body, responder } => {
                self.answer(device_id(peer), request, body, Reply::Remote(device_id(peer), responder))
            }
            Heard::Notice { peer, notice: (run, note) } => self.take_note(device_id(peer), run, note),
            Heard::Up { peer, role, address, addresses } => {
                let (device, state) = (device_id(peer), PeerState::Up);
                self.host.peers.borrow_mut().insert(device, Peer { id: peer, role, addresses, state });
                self.peer_changed(peer, state);
                match role {
                    Role::Master => self.host.tell_user(Event::MasterFound { address }),
                    Role::Worker => self.tell_masters(|| master::Input::Connected(device)),
                }
            }
            Heard::Recovered(peer) => self.peer_changed(peer, PeerState::Up),
            Heard::Suspected(peer) => self.peer_changed(peer, PeerState::Suspected),
            Heard::Down(peer) => self.peer_changed(peer, PeerState::Down),
            Heard::Refused { address, reason, dialled, role } => self.host.tell_user(Event::Refused {
                reason: format!("{address}: {reason}"),
                certain: dialled,
                by_master: role == Role::Master,
            }),
        }
    }
}

impl Handler<LocalNote> for Worker {
    type Result = ();

    fn handle(&mut self, LocalNote(run, note): LocalNote, _: &mut Context<Self>) {
        self.take_note(self.host.me, run, note);
    }
}

impl Handler<Run> for Worker {
    type Result = ResponseFuture<Result<Outcome>>;

    fn handle(&mut self, Run(job): Run, _: &mut Context<Self>) -> Self::Result {
        let (begun, net) = (self.begin(job), self.host.net.clone());
        Box::pin(async move {
            let (ended, files) = begun?;
            let outcome = ended.await?;
            net.iter().for_each(|net| files.iter().for_each(|(file, _)| net.withdraw_file(*file)));
            outcome
        })
    }
}

impl Handler<Observe> for Worker {
    type Result = ResponseFuture<Observation>;

    fn handle(&mut self, _: Observe, _: &mut Context<Self>) -> Self::Result {
        let host = self.host.clone();
        let runs =
            join_all(host.runs.borrow().values().map(|run| observe(run.clone(), self.masters.get(&run.id).cloned())));
        Box::pin(async move {
            let (runs, config) = (runs.await, &host.config);
            Observation {
                me: host.me,
                name: config.name.clone(),
                slots: config.slots,
                vitals: host.vitals.borrow().clone(),
                runs,
            }
        })
    }
}

impl Handler<Command> for Worker {
    type Result = ResponseFuture<()>;

    fn handle(&mut self, command: Command, _: &mut Context<Self>) -> Self::Result {
        // Whoever stops the device is released when the system stops, and with it the sockets.
        let stops = matches!(command, Command::Leave | Command::Abort);
        match command {
            Command::Control(run, note) => {
                if let Some(run) = self.run(run) {
                    run.tell_master(note);
                }
            }
            Command::Ping => {}
            Command::EndRun => self.tell_masters(|| master::Input::EndRun),
            Command::Leave => self.leave(),
            Command::Abort => self.abort(),
        }
        if stops { Box::pin(std::future::pending()) } else { Box::pin(async {}) }
    }
}
