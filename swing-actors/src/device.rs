//! A running device, as the rest of a program sees it.

use std::{
    net::SocketAddr,
    sync::{Arc, mpsc},
    thread,
};

use actix::{Addr, Handler, Message};
use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use swing_net::Net;

use crate::{
    DeviceConfig, Event, Job, Outcome,
    actors::worker::{self, Command, Worker},
    graph::Viewer,
    ids::{DeviceId, RunId},
    observation::Observation,
    protocol::{ToMaster, Wire},
    routing::Policy,
};

/// Events that nobody reads are dropped past this many.
const MAX_UNREAD_EVENTS: usize = 1024;

/// How far this device's sinks have come.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// Whether tuples have begun to flow.
    pub started: bool,
    /// The source tuples that its first sink is done with.
    pub done: u64,
    /// How many there will be, if every source knows.
    pub expected: Option<u64>,
}

/// What the actors share with callers on other threads.
#[derive(Clone, Default)]
pub(crate) struct Boards {
    pub viewer: Viewer,
    pub progress: Arc<Mutex<Progress>>,
}

/// A member of a swarm. Its actors run on a thread of their own, so every method here may be called
/// from anywhere but from inside a unit, and blocks until it is done.
#[derive(Clone)]
pub struct Device {
    worker: Addr<Worker>,
    net: Option<Net<Wire>>,
    boards: Boards,
}

impl Device {
    /// Starts a device. With a network, it serves whichever masters it meets.
    pub fn start(config: DeviceConfig) -> Result<(Self, mpsc::Receiver<Event>)> {
        let (events, unread) = mpsc::sync_channel(MAX_UNREAD_EVENTS);
        let (started, starting) = mpsc::sync_channel(1);
        let boards = Boards::default();
        let arbiter = move || {
            let system = actix_rt::System::new();
            let device = system.block_on(async {
                let (worker, net) = worker::start(config, events, boards.clone())?;
                Ok(Self { worker, net, boards })
            });
            let running = device.is_ok();
            if started.send(device).is_ok() && running {
                let _ = system.run();
            }
        };
        thread::Builder::new().name("swing-arbiter".into()).spawn(arbiter)?;
        let device: Result<Self> = starting.recv().context("the device stopped while it started")?;
        Ok((device?, unread))
    }

    /// Where it listens; the first is the best for a join command.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.net.as_ref().map(Net::addresses).unwrap_or_default()
    }

    /// Is the master of `job` until that ends. An error means that it could not start.
    pub fn run(&self, job: Job) -> Result<Outcome> {
        self.ask(worker::Run(job)).unwrap_or_else(|| Err(anyhow!("the run was aborted")))
    }

    /// Ends this master's run early: sources stop, and what is in flight is delivered.
    pub fn end_run(&self) {
        self.ask(Command::EndRun);
    }

    /// Hands its work back, stops its units and leaves the swarm.
    pub fn leave(&self) {
        self.ask(Command::Leave);
    }

    /// Interrupts its units and sources, and stops at once.
    pub fn abort(&self) {
        self.ask(Command::Abort);
    }

    /// Changes a run's routing policy.
    pub fn set_policy(&self, run: RunId, policy: Policy) {
        self.ask(Command::Control(run, ToMaster::SetPolicy(policy)));
    }

    /// Keeps a run's work from a device, or lets it have some again.
    pub fn rest(&self, run: RunId, device: DeviceId, rested: bool) {
        self.ask(Command::Control(run, ToMaster::Rest(device, rested)));
    }

    /// The figures of its runs, or `None` once it has left.
    pub fn observe(&self) -> Option<Observation> {
        self.ask(worker::Observe)
    }

    /// Whether its actors still answer. Unlike the other methods this does not block, and it asks
    /// no other device.
    pub async fn answers(&self) -> bool {
        self.worker.send(Command::Ping).await.is_ok()
    }

    /// How far its sinks have come.
    pub fn progress(&self) -> Progress {
        *self.boards.progress.lock()
    }

    /// The latest results of its sinks.
    pub fn viewer(&self) -> Viewer {
        self.boards.viewer.clone()
    }

    fn ask<M: Message<Result: Send> + Send + 'static>(&self, message: M) -> Option<M::Result>
    where
        Worker: Handler<M>,
    {
        futures::executor::block_on(self.worker.send(message)).ok()
    }
}
