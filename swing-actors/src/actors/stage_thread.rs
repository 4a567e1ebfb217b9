//! The thread on which a stateful unit or a join works, one tuple after another.

use std::{
    collections::hash_map::Entry,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use actix::{Message, Recipient};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::threads;
use crate::{
    Broken, Fatal, Origin, Setup,
    envelope::{Awaited, Envelope, Fault},
    graph::{
        Interrupter,
        erased::{AnyStage, BuildStage, Turn},
        payload::Payload,
        pile::Pile,
    },
    ids::StreamId,
    membership::StreamInfo,
    series::Series,
};

/// A series for the stage to work through. `output` has all but its items.
pub(super) struct Step {
    pub stream: Arc<StreamInfo>,
    pub sides: [SmallVec<[Payload; 1]>; 2],
    pub output: Envelope,
}

#[derive(Message)]
#[rtype(result = "()")]
pub(super) enum News {
    Built(Option<StreamId>, Option<Interrupter>),
    CannotBuild(String),
    Applied { outputs: Vec<Envelope>, took: Duration, breaks: u32 },
    Fatal(String),
    Finished,
}

pub(super) struct StageThread {
    pub build: BuildStage,
    pub setup: Setup,
    pub per_source: bool,
    pub actor: Recipient<News>,
}

type Instances = FxHashMap<Option<StreamId>, Box<dyn AnyStage>>;

impl StageThread {
    pub fn serve(self, inbox: mpsc::Receiver<Vec<Step>>) {
        let mut instances = Instances::default();
        let served = inbox.into_iter().try_for_each(|steps| self.apply(&mut instances, steps));
        let finish = |mut instance: Box<dyn AnyStage>| threads::guarded(move || instance.finish());
        let finished =
            || instances.into_values().try_for_each(finish).map_err(|error| News::Fatal(format!("{error:#}")));
        if let Err(news) = served.and_then(|()| finished()) {
            self.actor.do_send(news);
        }
        self.actor.do_send(News::Finished);
    }

    fn apply(&self, instances: &mut Instances, steps: Vec<Step>) -> Result<(), News> {
        let (started, mut outcomes, mut breaks) = (Instant::now(), Pile::default(), 0);
        for Step { stream, sides: [left, right], output } in &steps {
            let (key, origin) =
                (self.per_source.then_some(stream.id), Origin { source: &stream.name, seq: output.key.seq });
            let before = outcomes.tuples();
            while outcomes.tuples() < before + output.count() {
                let instance = self.instance(instances, key)?;
                let places = outcomes.tuples() - before..output.count();
                let turn = Turn { origin, left, right, places, ended: output.end };
                let Err(error) = threads::guarded(|| instance.apply(turn, &mut outcomes)) else { break };
                if error.is::<Fatal>() {
                    return Err(News::Fatal(format!("{error:#}")));
                } else if error.is::<Broken>() {
                    instances.remove(&key);
                    breaks += 1;
                }
                outcomes.fail(error);
            }
        }
        let (mut awaited, mut outputs) = (Awaited::of(steps.iter().map(|step| &step.output)), Vec::new());
        for outcome in outcomes.take() {
            match outcome {
                Ok(results) => awaited.fill(&results, &mut outputs),
                Err(error) => {
                    outputs.extend(awaited.next(1).map(|it| it.with_fault(Fault::failed(&format!("{error:#}")))))
                }
            }
        }
        self.actor.do_send(News::Applied { outputs, took: started.elapsed(), breaks });
        Ok(())
    }

    fn instance<'a>(&self, instances: &'a mut Instances, key: Option<StreamId>) -> Result<&'a mut dyn AnyStage, News> {
        Ok(&mut **match instances.entry(key) {
            Entry::Occupied(instance) => instance.into_mut(),
            Entry::Vacant(place) => {
                let built = threads::guarded(|| (self.build)(&self.setup));
                let instance = built.map_err(|error| News::CannotBuild(format!("{error:#}")))?;
                self.actor.do_send(News::Built(key, instance.interrupter()));
                place.insert(instance)
            }
        })
    }
}
