//! The app that the benchmark runs: tuples go to a remote unit, and come back whole.

use std::{
    path::PathBuf,
    sync::{
        Arc, Mutex,
        mpsc::{self, Receiver, SyncSender},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use swing_actors::{App, Bytes, Emit, Graph, Launch, Next, Origin, Setup, SharedFile, Sink, Source, Unit};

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

/// What lies between the source and the sink.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub enum Shape {
    #[default]
    OneUnit,
    TwoUnits,
    /// The first of two units passes on every other tuple, so that no two neighbours fare alike.
    Filtered,
    Stateful,
}

/// What the master is to run. Workers need none of it, since they host only the units.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Echo {
    pub load: Option<Load>,
    pub shape: Shape,
    /// A file that each worker must fetch before it is ready.
    pub model: Option<PathBuf>,
}

impl App for Echo {
    type Options = swing_actors::graph::NoOptions;
    type Params = (Shape, Option<SharedFile>);

    fn name(&self) -> &str {
        "echo"
    }

    fn prepare(&self, _: Self::Options, launch: &mut Launch) -> Result<Self::Params> {
        Ok((self.shape, self.model.as_deref().map(|model| launch.share_file(model)).transpose()?))
    }

    fn graph(&self, (shape, model): Self::Params, graph: &Graph) -> Result<()> {
        let load = self.load;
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
        let pass = move |every| {
            move |setup: &Setup| model.iter().try_for_each(|model| setup.file(model).map(drop)).map(|()| Pass { every })
        };
        let tuples = graph.master_source("source", open);
        let results = match shape {
            Shape::OneUnit => tuples.unit("echo", pass(1)),
            Shape::TwoUnits => tuples.unit("first", pass(1)).unit("echo", pass(1)),
            Shape::Filtered => tuples.unit("first", pass(2)).unit("echo", pass(1)),
            Shape::Stateful => tuples.stateful("echo", pass(1)),
        };
        results.sink("sink", check);
        Ok(())
    }
}

struct Pass {
    every: u64,
}

impl Unit for Pass {
    type In = Bytes;
    type Out = Bytes;

    fn process(&mut self, tuple: &Bytes, out: &mut Emit<Bytes>) -> Result<()> {
        if out.origin().seq.is_multiple_of(self.every) {
            out.push(tuple.clone());
        }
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
