//! One timer for an actor whose state machine says when it next needs waking.

use std::time::Instant;

use actix::{Actor, AsyncContext, Context, Handler, SpawnHandle};

use super::messages::Wake;

#[derive(Default)]
pub(crate) struct Alarm(Option<(Instant, SpawnHandle)>);

impl Alarm {
    /// Makes sure of a [`Wake`] no later than `at`, if there is one. An earlier timer is left to run, since waking
    /// early is harmless and deadlines move with every tuple.
    pub fn set<A>(&mut self, ctx: &mut Context<A>, now: Instant, at: Option<Instant>)
    where
        A: Actor<Context = Context<A>> + Handler<Wake>,
    {
        match self.0 {
            Some((due, _)) if now < due && at.is_some_and(|at| due <= at) => return,
            Some((due, timer)) if now < due => drop(ctx.cancel_future(timer)),
            _ => {}
        }
        self.0 = at.map(|at| (at, ctx.notify_later(Wake, at.saturating_duration_since(now))));
    }
}
