//! The typed handle by which nodes are wired together.

use std::{marker::PhantomData, sync::Arc};

use anyhow::Result;

use super::{
    Emit, Graph, Output, Setup, Sink, Tuple, Unit,
    erased::{Erased, FnUnit, Join},
    print::PrintSink,
    topology::{Node, Seat, Work},
};
use crate::ids::NodeId;

/// The tuples that leave a node. Use it more than once to fan out: every user gets every tuple.
#[must_use = "a stream must lead to a sink"]
pub struct Stream<'g, T> {
    graph: &'g Graph,
    from: Vec<NodeId>,
    tuple: PhantomData<fn() -> T>,
}

impl<T> Clone for Stream<'_, T> {
    fn clone(&self) -> Self {
        Self { graph: self.graph, from: self.from.clone(), tuple: PhantomData }
    }
}

impl<'g, T: Tuple> Stream<'g, T> {
    pub(super) fn new(graph: &'g Graph, from: NodeId) -> Self {
        Self { graph, from: vec![from], tuple: PhantomData }
    }

    /// The graph that this stream is part of.
    pub fn graph(&self) -> &'g Graph {
        self.graph
    }

    /// A stateless unit. `build` runs once for each slot of each device.
    pub fn unit<U: Unit<In = T>>(
        &self,
        name: &str,
        build: impl Fn(&Setup) -> Result<U> + Send + Sync + 'static,
    ) -> Stream<'g, U::Out> {
        self.then(name, Work::Unit(Arc::new(move |setup| Ok(Box::new(Erased(build(setup)?))))))
    }

    /// A unit that gives one output for each input.
    pub fn map<U: Tuple>(&self, name: &str, map: impl Fn(&T) -> Result<U> + Send + Sync + 'static) -> Stream<'g, U> {
        self.closure(name, move |input, out| map(input).map(|output| out.push(output)))
    }

    /// A unit that gives any number of outputs for each input.
    pub fn flat_map<I: IntoIterator<Item: Tuple>>(
        &self,
        name: &str,
        map: impl Fn(&T) -> Result<I> + Send + Sync + 'static,
    ) -> Stream<'g, I::Item> {
        self.closure(name, move |input, out| map(input).map(|outputs| out.extend(outputs)))
    }

    /// A unit that passes on the inputs for which `keep` is true.
    pub fn filter(&self, name: &str, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self
    where
        T: Clone,
    {
        self.flat_map(name, move |input| Ok(keep(input).then(|| input.clone())))
    }

    /// A unit with one instance in the swarm, which sees each source's tuples once and in order.
    ///
    /// It lives on the device of its first source, if that has slots and can build it. When its
    /// device goes, its state goes too: a fresh instance takes over elsewhere, from the first tuple
    /// that the sinks have not confirmed.
    pub fn stateful<U: Unit<In = T>>(
        &self,
        name: &str,
        build: impl Fn(&Setup) -> Result<U> + Send + Sync + 'static,
    ) -> Stream<'g, U::Out> {
        self.stage(name, Seat::Assigned, build)
    }

    /// A stateful unit with one instance for each source, such as a camera's tracker.
    ///
    /// It is part of its source: it runs on that device, takes no slot, and lasts exactly as long.
    /// Keep it light.
    pub fn per_source<U: Unit<In = T>>(
        &self,
        name: &str,
        build: impl Fn(&Setup) -> Result<U> + Send + Sync + 'static,
    ) -> Stream<'g, U::Out> {
        self.stage(name, Seat::WithSource, build)
    }

    /// Interleaves two streams. For one source tuple, this stream's items come before `other`'s.
    pub fn merge(&self, other: &Self) -> Self {
        Self { graph: self.graph, from: [&self.from[..], &other.from[..]].concat(), tuple: PhantomData }
    }

    /// Pairs two streams by sequence number: `pair` gets each side's items for one number, unless
    /// neither has any. If a side failed or was dropped, so is the pair.
    ///
    /// Branches of one source meet on that source's device. Different sources meet on the master,
    /// and once the shorter has ended its side is empty.
    pub fn join<B: Tuple, C: Tuple>(
        &self,
        name: &str,
        other: &Stream<'g, B>,
        pair: impl Fn(&[&T], &[&B]) -> Result<C> + Send + Sync + 'static,
    ) -> Stream<'g, C> {
        let pair = Arc::new(pair);
        let work = Work::Stage(Seat::WithSource, Arc::new(move |_| Ok(Box::new(Join(pair.clone(), PhantomData)))));
        let inputs = [&self.from[..], &other.from[..]].concat();
        Stream::new(self.graph, self.graph.add(name, work, inputs, Some(self.from.len())))
    }

    /// Declares that the unit just added has no side effects. Only then may two devices be given
    /// the same tuple, to probe one or to overtake a slow one.
    pub fn pure(self) -> Self {
        self.edit(|node| node.pure = true)
    }

    /// Keeps the unit just added to the devices with these names.
    pub fn on<N: Into<String>>(self, devices: impl IntoIterator<Item = N>) -> Self {
        let devices: Vec<String> = devices.into_iter().map(Into::into).collect();
        self.edit(|node| node.devices.clone_from(&devices))
    }

    /// Reads the tuples as another type, through their MessagePack form. It is for graphs that
    /// are wired at run time; a tuple that does not fit fails.
    pub fn cast<U: Tuple>(&self) -> Stream<'g, U> {
        Stream { graph: self.graph, from: self.from.clone(), tuple: PhantomData }
    }

    /// A sink, opened on the master and on every device whose user asks for the results. With
    /// several sinks, `--output NAME=FILE` says which is meant; the first is the default.
    pub fn sink<S: Sink<In = T>>(&self, name: &str, open: impl Fn(&Output) -> Result<S> + Send + Sync + 'static) {
        self.end(name, Seat::Watchers, open);
    }

    /// A sink on every device, which takes only what stems from that device's own sources.
    pub fn local_sink<S: Sink<In = T>>(&self, name: &str, open: impl Fn() -> Result<S> + Send + Sync + 'static) {
        self.end(name, Seat::WithSource, move |_| open());
    }

    /// A sink that prints results, and shows them on the dashboard.
    pub fn print(&self, name: &str) {
        self.sink(name, PrintSink::open);
    }

    fn closure<U: Tuple>(
        &self,
        name: &str,
        process: impl Fn(&T, &mut Emit<U>) -> Result<()> + Send + Sync + 'static,
    ) -> Stream<'g, U> {
        let process = Arc::new(process);
        self.unit(name, move |_| Ok(FnUnit(process.clone(), PhantomData)))
    }

    fn stage<U: Unit<In = T>>(
        &self,
        name: &str,
        seat: Seat,
        build: impl Fn(&Setup) -> Result<U> + Send + Sync + 'static,
    ) -> Stream<'g, U::Out> {
        self.then(name, Work::Stage(seat, Arc::new(move |setup| Ok(Box::new(Erased(build(setup)?))))))
    }

    fn end<S: Sink<In = T>>(
        &self,
        name: &str,
        seat: Seat,
        open: impl Fn(&Output) -> Result<S> + Send + Sync + 'static,
    ) {
        let work = Work::Sink(seat, Arc::new(move |output| Ok(Box::new(Erased(open(output)?)))));
        self.graph.add(name, work, self.from.clone(), None);
    }

    fn then<U: Tuple>(&self, name: &str, work: Work) -> Stream<'g, U> {
        Stream::new(self.graph, self.graph.add(name, work, self.from.clone(), None))
    }

    fn edit(self, edit: impl Fn(&mut Node)) -> Self {
        for id in &self.from {
            edit(&mut self.graph.0.borrow_mut().nodes[id.index()]);
        }
        self
    }
}
