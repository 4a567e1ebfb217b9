//! Sources, units and sinks with their tuple types hidden, as the actors hold them.

use std::{
    ffi::OsStr,
    marker::PhantomData,
    ops::ControlFlow,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use smallvec::smallvec;

use super::{
    Emit, Interrupter, Link, Next, Origin, Output, Service, Setup, Sink, Source, SourceInfo, Tuple, Unit,
    payload::{Held, Payload},
};

/// When tuples that were batched as cheap turn out costly, the rest go back to be shared out.
const LONGEST_BATCH: Duration = Duration::from_millis(100);

pub(crate) type OpenSource = Arc<dyn Fn(&OsStr) -> Result<Box<dyn AnySource>> + Send + Sync>;
pub(crate) type BuildUnit = Arc<dyn Fn(&Setup) -> Result<Box<dyn AnyUnit>> + Send + Sync>;
pub(crate) type BuildStage = Arc<dyn Fn(&Setup) -> Result<Box<dyn AnyStage>> + Send + Sync>;
pub(crate) type OpenSink = Arc<dyn Fn(&Output) -> Result<Box<dyn AnySink>> + Send + Sync>;
pub(crate) type StartService = Arc<dyn Fn(Link) -> Box<dyn Service> + Send + Sync>;

/// Hides the type of the source, unit or sink inside it.
pub(crate) struct Erased<T>(pub T);

pub(crate) trait AnySource {
    fn next(&mut self) -> Result<Next<Payload>>;
    fn info(&self) -> SourceInfo;
    fn skip(&mut self, count: u64) -> Result<()>;
    fn interrupter(&self) -> Option<Interrupter>;
}

impl<S: Source> AnySource for Erased<S> {
    fn next(&mut self) -> Result<Next<Payload>> {
        Ok(match self.0.next()? {
            Next::Tuple(tuple) => {
                Payload::of(smallvec![tuple]).map_or_else(|error| Next::Failed(format!("{error:#}")), Next::Tuple)
            }
            Next::Failed(error) => Next::Failed(error),
            Next::End => Next::End,
        })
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

/// A stateless unit.
pub(crate) trait AnyUnit {
    /// Works through `inputs`, handing each outcome to `done`. It may stop early.
    fn run(&mut self, inputs: &[(Origin, &Payload)], done: &mut dyn FnMut(Result<Payload>) -> ControlFlow<()>);
    fn finish(&mut self) -> Result<()>;
    fn interrupter(&self) -> Option<Interrupter>;
}

impl<U: Unit> AnyUnit for Erased<U> {
    fn run(&mut self, inputs: &[(Origin, &Payload)], done: &mut dyn FnMut(Result<Payload>) -> ControlFlow<()>) {
        let decoded: Vec<_> = inputs.iter().map(|(_, payload)| payload.items::<U::In>()).collect();
        let committed = self.0.expect(&decoded.iter().flatten().flat_map(|items| items.iter()).collect::<Vec<_>>());
        let deadline = (!committed && inputs.len() > 1).then(|| Instant::now() + LONGEST_BATCH);
        for ((origin, _), items) in inputs.iter().zip(decoded) {
            let outcome = items.and_then(|items| {
                let mut out = Emit::new(*origin);
                // Every announced input is given, even after one of its envelope has failed.
                let mut failure = None;
                for item in items.iter() {
                    match self.0.process(item, &mut out) {
                        Err(error) if error.is::<super::Broken>() || error.is::<super::Fatal>() => return Err(error),
                        Err(error) => failure = failure.or(Some(error)),
                        Ok(()) => {}
                    }
                }
                failure.map_or_else(|| Payload::of(out.items), Err)
            });
            if done(outcome).is_break() || deadline.is_some_and(|deadline| deadline < Instant::now()) {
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

/// A step that sees tuples in order: a stateful unit, or a join.
pub(crate) trait AnyStage {
    /// Works on all that stems from one source tuple. Only a join has a `right` side.
    fn apply(&mut self, origin: Origin, left: &[Payload], right: &[Payload], ended: bool) -> Result<Payload>;

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    fn interrupter(&self) -> Option<Interrupter> {
        None
    }
}

impl<U: Unit> AnyStage for Erased<U> {
    fn apply(&mut self, origin: Origin, left: &[Payload], _: &[Payload], ended: bool) -> Result<Payload> {
        let mut out = Emit::new(origin);
        for payload in left {
            payload.items::<U::In>()?.iter().try_for_each(|item| self.0.process(item, &mut out))?;
        }
        if ended {
            self.0.source_ended(&mut out)?;
        }
        Payload::of(out.items)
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
    fn apply(&mut self, _: Origin, left: &[Payload], right: &[Payload], _: bool) -> Result<Payload> {
        fn decode<T: Tuple>(side: &[Payload]) -> Result<Vec<Held<'_, T>>> {
            side.iter().map(Payload::items).collect()
        }
        fn flatten<'a, T>(side: &'a [Held<T>]) -> Vec<&'a T> {
            side.iter().flat_map(|items| items.iter()).collect()
        }
        if left.iter().chain(right).all(Payload::is_empty) {
            return Ok(Payload::Empty);
        }
        let (left, right) = (decode::<A>(left)?, decode::<B>(right)?);
        Payload::of(smallvec![(self.0)(&flatten(&left), &flatten(&right))?])
    }
}

pub(crate) trait AnySink {
    /// The outer error is the sink's own; the inner one is that of a payload that did not decode.
    fn write(&mut self, origin: Origin, payload: &Payload) -> Result<Result<()>>;
    fn failed(&mut self, origin: Origin, error: &str) -> Result<()>;
    fn flush(&mut self) -> Result<()>;
    fn finish(&mut self) -> Result<()>;
}

impl<S: Sink> AnySink for Erased<S> {
    fn write(&mut self, origin: Origin, payload: &Payload) -> Result<Result<()>> {
        match payload.items::<S::In>() {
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
