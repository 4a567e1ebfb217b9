//! What all actors have: a machine with its timer, and a line to their parent.

use std::time::Instant;

use actix::{Actor, AsyncContext, Context, Handler, Message, Recipient, SpawnHandle};
use swing_protocol::{machine::Machine, report::RunObservation};

/// Anything, as a message that has no answer.
#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct Post<T>(pub(crate) T);

#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct Wake;

/// Asks a master or a supervisor for its run's figures.
#[derive(Message)]
#[rtype(result = "Option<RunObservation>")]
pub(super) struct Describe;

pub(crate) struct Driver<M: Machine + ?Sized> {
    pub(crate) machine: Box<M>,
    /// The outputs that have yet to be acted on.
    pub(crate) out: Vec<M::Output>,
    alarm: Alarm,
}

impl<M: Machine + ?Sized> Driver<M> {
    pub(crate) fn new(machine: Box<M>) -> Self {
        Self { machine, out: Vec::new(), alarm: Alarm::default() }
    }

    /// Gives the machine an input or, with `None`, wakes it.
    pub(crate) fn feed<A: Actor<Context = Context<A>> + Handler<Wake>>(
        &mut self,
        input: Option<M::Input>,
        ctx: &mut Context<A>,
    ) {
        let now = Instant::now();
        match input {
            Some(input) => self.machine.handle(now, input, &mut self.out),
            None => self.machine.wake(now, &mut self.out),
        }
        self.alarm.set(ctx, now, self.machine.next_wake());
    }
}

/// One timer for an actor whose machine says when it next needs waking.
#[derive(Default)]
struct Alarm(Option<(Instant, SpawnHandle)>);

impl Alarm {
    /// Makes sure of a [`Wake`] no later than `at`, if there is one. An earlier timer is left to run, since waking
    /// early is harmless and deadlines move with every tuple.
    fn set<A>(&mut self, ctx: &mut Context<A>, now: Instant, at: Option<Instant>)
    where
        A: Actor<Context = Context<A>> + Handler<Wake>,
    {
        match self.0 {
            Some((due, _)) if now < due && at.is_none_or(|at| due <= at) => return,
            Some((due, timer)) if now < due => drop(ctx.cancel_future(timer)),
            _ => {}
        }
        self.0 = at.map(|at| (at, ctx.notify_later(Wake, at.saturating_duration_since(now))));
    }
}

/// An actor's way to its parent. If the actor is dropped before it has hung up, as after a panic, the parent is told.
pub(super) struct Line<T: Send + 'static> {
    parent: Recipient<Post<T>>,
    if_dropped: Option<T>,
}

impl<T: Send + 'static> Line<T> {
    pub(super) fn new(parent: Recipient<Post<T>>, if_dropped: T) -> Self {
        Self { parent, if_dropped: Some(if_dropped) }
    }

    pub(super) fn send(&self, message: T) {
        self.parent.do_send(Post(message));
    }

    pub(super) fn hang_up(&mut self) {
        self.if_dropped = None;
    }
}

impl<T: Send + 'static> Drop for Line<T> {
    fn drop(&mut self) {
        self.if_dropped.take().into_iter().for_each(|message| self.send(message));
    }
}
