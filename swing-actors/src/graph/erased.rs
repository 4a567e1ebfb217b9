//! Sources, units and sinks with their tuple types hidden, as the actors hold them.

use std::{
    ffi::OsStr,
    marker::PhantomData,
    ops::{ControlFlow, Range},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Error, Result};
use parking_lot::Mutex;
use smallvec::smallvec;

use super::{
    Broken, Emit, Fatal, Interrupter, Link, Next, Origin, Output, Service, Setup, Sink, Source, SourceInfo, Tuple,
    Unit,
    payload::{Held, Items, Measured, Payload},
    pile::Pile,
};
use crate::series::Series;

/// When tuples that were batched as cheap turn out costly, the rest go back to be shared out.
const LONGEST_BATCH: Duration = Duration::from_millis(100);

pub(crate) type OpenSource = Arc<dyn Fn(&OsStr) -> Result<Box<dyn AnySource>> + Send + Sync>;
pub(crate) type BuildUnit = Arc<dyn Fn(&Setup) -> Result<Box<dyn AnyUnit>> + Send + Sync>;
pub(crate) type BuildStage = Arc<dyn Fn(&Setup) -> Result<Box<dyn AnyStage>> + Send + Sync>;
pub(crate) type OpenSink = Arc<dyn Fn(&Output) -> Result<Box<dyn AnySink>> + Send + Sync>;
pub(crate) type StartService = Arc<dyn Fn(Link) -> Box<dyn Service> + Send + Sync>;

/// Hides the type of the unit or sink inside it.
pub(crate) struct Erased<T>(pub T);

pub(crate) trait AnySource {
    /// Reads a tuple, unless there is no more.
    fn read(&mut self) -> Result<bool>;
    /// Adds the tuple that was read to a pile. It is a step of its own so that nobody holds the pile during a read.
    fn put_on(&mut self, pile: &mut Pile);
    fn info(&self) -> SourceInfo;
    fn skip(&mut self, count: u64) -> Result<()>;
    fn interrupter(&self) -> Option<Interrupter>;
}

/// A source, and the tuple that it has in hand.
pub(crate) struct Reading<S: Source>(pub S, pub Option<Result<Measured<S::Out>>>);

impl<S: Source> AnySource for Reading<S> {
    fn read(&mut self) -> Result<bool> {
        self.1 = match self.0.next()? {
            Next::Tuple(tuple) => Some(Measured::new(smallvec![tuple])),
            Next::Failed(error) => Some(Err(Error::msg(error))),
            Next::End => None,
        };
        Ok(self.1.is_some())
    }

    fn put_on(&mut self, pile: &mut Pile) {
        self.1.take().into_iter().for_each(|outcome| pile.push(outcome));
    }

    fn info(&self) -> SourceInfo {
        self.0.info()
    }

    fn skip(&mut self, count: u64) -> Result<()> {
        self.0.skip(count)
    }

    fn interrupter(&self) -> Option<Interrupter> {
        self.0.interrupter()
    }
}

impl<U: Unit> Erased<U> {
    fn announce(&mut self, decoded: &[Result<Held<U::In>>]) -> bool {
        self.0.expect(&decoded.iter().flatten().flat_map(|items| items.iter()).collect::<Vec<_>>())
    }

    /// Gives the unit one tuple's items. Each was announced, and so is given even after another has failed.
    fn process_all<'a>(
        &mut self,
        parts: impl IntoIterator<Item = Result<Held<'a, U::In>>>,
        out: &mut Emit<U::Out>,
    ) -> Result<()> {
        let mut failure = None;
        for part in parts {
            let Ok(items) = part.map_err(|error| _ = failure.get_or_insert(error)) else { continue };
            for item in items.iter() {
                match self.0.process(item, out) {
                    Err(error) if ends_instance(&error) => return Err(error),
                    Err(error) => failure = failure.or(Some(error)),
                    Ok(()) => {}
                }
            }
        }
        failure.map_or(Ok(()), Err)
    }
}

/// Whether an instance can take no further tuple after this error.
pub(crate) fn ends_instance(error: &Error) -> bool {
    error.is::<Broken>() || error.is::<Fatal>()
}

/// Hears how each tuple went, before its outcome is added, and says whether to go on.
pub(crate) type Overseer<'a> = &'a mut dyn FnMut(Option<&Error>) -> ControlFlow<()>;

/// A stateless unit.
pub(crate) trait AnyUnit {
    /// Works through `inputs`, each with its first tuple's origin, adding each outcome as it comes. It may stop early.
    fn run(&mut self, inputs: &[(Origin, &Payload)], outcomes: &Mutex<Pile>, overseer: Overseer);
    fn finish(&mut self) -> Result<()>;
    fn interrupter(&self) -> Option<Interrupter>;
}

impl<U: Unit> AnyUnit for Erased<U> {
    fn run(&mut self, inputs: &[(Origin, &Payload)], outcomes: &Mutex<Pile>, overseer: Overseer) {
        let mut decoded = Vec::with_capacity(inputs.iter().map(|(_, payload)| payload.count()).sum());
        for (_, payload) in inputs {
            decoded.extend((0..payload.count()).map(|place| payload.items::<U::In>(place)));
        }
        let committed = self.announce(&decoded);
        let deadline = (!committed && decoded.len() > 1).then(|| Instant::now() + LONGEST_BATCH);
        let origins = inputs.iter().flat_map(|&(first, payload)| (0..payload.count()).map(move |at| first.plus(at)));
        for (origin, items) in origins.zip(decoded) {
            let mut out = Emit::new(origin);
            let outcome = self.process_all([items], &mut out).and_then(|()| Measured::new(out.items));
            let flow = overseer(outcome.as_ref().err());
            outcomes.lock().push(outcome);
            if flow.is_break() || deadline.is_some_and(|deadline| deadline < Instant::now()) {
                return;
            }
        }
    }

    fn finish(&mut self) -> Result<()> {
        self.0.finish()
    }

    fn interrupter(&self) -> Option<Interrupter> {
        self.0.interrupter()
    }
}

/// The tuples at `places` in payloads that came along different paths. Only a join has a `right` side.
pub(crate) struct Turn<'a> {
    /// That of the tuple at place 0.
    pub origin: Origin<'a>,
    pub left: &'a [Payload],
    pub right: &'a [Payload],
    pub places: Range<usize>,
    pub ended: bool,
}

/// A step that sees tuples in order: a stateful unit, or a join.
pub(crate) trait AnyStage {
    /// Adds each tuple's outcome. If it stops early, the error is that of the next tuple.
    fn apply(&mut self, turn: Turn, outcomes: &mut Pile) -> Result<()>;

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    fn interrupter(&self) -> Option<Interrupter> {
        None
    }
}

impl<U: Unit> AnyStage for Erased<U> {
    fn apply(&mut self, Turn { origin, left, places, ended, .. }: Turn, outcomes: &mut Pile) -> Result<()> {
        let parts_at = |place| left.iter().map(move |payload| payload.items::<U::In>(place));
        let decoded: Vec<_> = places.clone().flat_map(parts_at).collect();
        self.announce(&decoded);
        let mut decoded = decoded.into_iter();
        for place in places {
            let mut out = Emit::new(origin.plus(place));
            let processed = self.process_all(decoded.by_ref().take(left.len()), &mut out);
            match processed.and_then(|()| if ended { self.0.source_ended(&mut out) } else { Ok(()) }) {
                Err(error) if ends_instance(&error) => return Err(error),
                processed => outcomes.push(processed.and_then(|()| Measured::new(out.items))),
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.0.finish()
    }

    fn interrupter(&self) -> Option<Interrupter> {
        self.0.interrupter()
    }
}

pub(crate) struct Join<A, B, F>(pub Arc<F>, pub PhantomData<fn(A, B)>);

impl<A: Tuple, B: Tuple, C: Tuple, F: Fn(&[&A], &[&B]) -> Result<C>> AnyStage for Join<A, B, F> {
    fn apply(&mut self, turn: Turn, outcomes: &mut Pile) -> Result<()> {
        fn decode<T: Tuple>(side: &[Payload], place: usize) -> Result<Vec<Held<'_, T>>> {
            side.iter().map(|payload| payload.items(place)).collect()
        }
        fn flatten<'a, T>(side: &'a [Held<T>]) -> Vec<&'a T> {
            side.iter().flat_map(|items| items.iter()).collect()
        }
        for place in turn.places {
            let (left, right) = (decode::<A>(turn.left, place)?, decode::<B>(turn.right, place)?);
            let (left, right) = (flatten(&left), flatten(&right));
            let joined =
                if left.is_empty() && right.is_empty() { Items::new() } else { smallvec![(self.0)(&left, &right)?] };
            outcomes.push(Measured::new(joined));
        }
        Ok(())
    }
}

pub(crate) trait AnySink {
    /// Writes the tuple at `place`. The outer error is the sink's own; the inner one is that of a tuple that did not
    /// decode.
    fn write(&mut self, origin: Origin, payload: &Payload, place: usize) -> Result<Result<()>>;
    fn failed(&mut self, origin: Origin, error: &str) -> Result<()>;
    fn flush(&mut self) -> Result<()>;
    fn finish(&mut self) -> Result<()>;
}

impl<S: Sink> AnySink for Erased<S> {
    fn write(&mut self, origin: Origin, payload: &Payload, place: usize) -> Result<Result<()>> {
        match payload.items::<S::In>(place) {
            Ok(items) => items.iter().try_for_each(|item| self.0.write(origin, item)).map(Ok),
            Err(error) => Ok(Err(error)),
        }
    }

    fn failed(&mut self, origin: Origin, error: &str) -> Result<()> {
        self.0.failed(origin, error)
    }

    fn flush(&mut self) -> Result<()> {
        self.0.flush()
    }

    fn finish(&mut self) -> Result<()> {
        self.0.finish()
    }
}

/// A closure as a unit.
pub(crate) struct FnUnit<I, O, F>(pub Arc<F>, pub PhantomData<fn(I) -> O>);

impl<I: Tuple, O: Tuple, F: Fn(&I, &mut Emit<O>) -> Result<()> + 'static> Unit for FnUnit<I, O, F> {
    type In = I;
    type Out = O;

    fn process(&mut self, input: &I, out: &mut Emit<O>) -> Result<()> {
        (self.0)(input, out)
    }
}
