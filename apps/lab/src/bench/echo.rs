//! The app that the benchmark runs: tuples go to a remote unit, and come back whole.

use std::{
    sync::{
        Arc, Mutex,
        mpsc::{self, Receiver, SyncSender},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use swing_actors::{App, Bytes, Graph, Launch, Next, Origin, Sink, Source};

/// What the source gives.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Load {
    pub bytes: usize,
    pub until: Until,
    /// The next tuple waits for the result of the last.
    pub one_in_flight: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Until {
    Elapsed(Duration),
    Tuples(u64),
}

/// Workers need no load, since they host only the unit.
pub struct Echo(pub Option<Load>);

impl App for Echo {
    type Options = swing_actors::graph::NoOptions;
    type Params = ();

    fn name(&self) -> &str {
        "echo"
    }

    fn prepare(&self, _: Self::Options, _: &mut Launch) -> Result<()> {
        Ok(())
    }

    fn graph(&self, (): (), graph: &Graph) -> Result<()> {
        let load = self.0;
        let (arrived, arrivals) = mpsc::sync_channel(1);
        let arrivals = Arc::new(Mutex::new(Some(arrivals)));
        let open = move || {
            let load = load.context("this device has no load to give")?;
            let arrivals = arrivals.lock().ok().and_then(|mut arrivals| arrivals.take()).filter(|_| load.one_in_flight);
            let noise: Vec<u8> = std::iter::repeat_with(rand::random).take(load.bytes).collect();
            Ok(Tuples { load, tuple: noise.into(), given: 0, began: None, arrivals })
        };
        let check = move |_: &_| {
            Ok(Check { load: load.context("this device takes no results")?, next: 0, arrived: arrived.clone() })
        };
        graph.master_source("source", open).map("echo", |tuple| Ok(tuple.clone())).sink("sink", check);
        Ok(())
    }
}

struct Tuples {
    load: Load,
    tuple: Bytes,
    given: u64,
    began: Option<Instant>,
    arrivals: Option<Receiver<()>>,
}

impl Source for Tuples {
    type Out = Bytes;

    fn next(&mut self) -> Result<Next<Bytes>> {
        if let Some(arrivals) = self.arrivals.as_ref().filter(|_| self.given > 0) {
            arrivals.recv()?;
        }
        let ended = match self.load.until {
            Until::Elapsed(time) => self.began.get_or_insert_with(Instant::now).elapsed() >= time,
            Until::Tuples(count) => self.given == count,
        };
        self.given += 1;
        Ok(if ended { Next::End } else { Next::Tuple(self.tuple.clone()) })
    }
}

struct Check {
    load: Load,
    next: u64,
    arrived: SyncSender<()>,
}

impl Sink for Check {
    type In = Bytes;

    fn write(&mut self, origin: Origin, result: &Bytes) -> Result<()> {
        ensure!(origin.seq >= self.next && result.len() == self.load.bytes, "result {} is wrong", origin.seq);
        self.next = origin.seq + 1;
        if self.load.one_in_flight {
            self.arrived.send(())?;
        }
        Ok(())
    }

    fn failed(&mut self, origin: Origin, error: &str) -> Result<()> {
        anyhow::bail!("tuple {} failed: {error}", origin.seq)
    }
}
