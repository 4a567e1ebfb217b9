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
    envelope::{Envelope, Fault},
    graph::{
        Interrupter,
        erased::{AnyStage, BuildStage},
        payload::Payload,
    },
    ids::StreamId,
    membership::StreamInfo,
};

/// One call of the stage. `output` has all but its payload.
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
        let (started, mut outputs, mut breaks) = (Instant::now(), Vec::with_capacity(steps.len()), 0);
        for Step { stream, sides: [left, right], mut output } in steps {
            let key = self.per_source.then_some(stream.id);
            let instance = match instances.entry(key) {
                Entry::Occupied(instance) => instance.into_mut(),
                Entry::Vacant(place) => {
                    let built = threads::guarded(|| (self.build)(&self.setup));
                    let instance = built.map_err(|error| News::CannotBuild(format!("{error:#}")))?;
                    self.actor.do_send(News::Built(key, instance.interrupter()));
                    place.insert(instance)
                }
            };
            let origin = Origin { source: &stream.name, seq: output.key.seq };
            match threads::guarded(|| instance.apply(origin, &left, &right, output.end)) {
                Ok(payload) => output.payload = payload,
                Err(error) if error.is::<Fatal>() => return Err(News::Fatal(format!("{error:#}"))),
                Err(error) => {
                    if error.is::<Broken>() {
                        instances.remove(&key);
                        breaks += 1;
                    }
                    output.fault = Some(Fault::failed(&format!("{error:#}")));
                }
            }
            outputs.push(output);
        }
        self.actor.do_send(News::Applied { outputs, took: started.elapsed(), breaks });
        Ok(())
    }
}
