//! One slot's copy of a stateless unit, on a thread of its own.

use std::{
    ops::ControlFlow,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use actix::{Message, Recipient};
use anyhow::{Error, Result};
use parking_lot::Mutex;

use super::{run::Streams, threads};
use crate::{
    Setup,
    envelope::Envelope,
    graph::{
        Interrupter,
        erased::{AnyUnit, BuildUnit, ends_instance},
        pile::Pile,
    },
};

/// One request's tuples. The thread adds each outcome as it comes, so that the actor can tell a
/// slow batch from a hung tuple, and can pass on what was done before a hang.
pub(super) struct Work {
    pub envelopes: Vec<Envelope>,
    pub pace: Option<Duration>,
    pub outcomes: Mutex<Pile>,
}

pub(super) enum Order {
    Work(Arc<Work>, Arc<Streams>),
    Finish,
}

/// What an instance tells its actor, with its number.
#[derive(Message)]
#[rtype(result = "()")]
pub(super) struct News(pub u64, pub Happened);

pub(super) enum Happened {
    Built(Result<Option<Interrupter>>),
    Worked { took: Duration, broke: bool },
    Finished(Result<()>),
}

/// Starts the thread, which ends when it breaks, is told to finish, or the sender is dropped. It
/// holds `alive` until then.
pub(super) fn start(
    name: &str,
    number: u64,
    (build, setup): (BuildUnit, Setup),
    actor: Recipient<News>,
    alive: Arc<()>,
) -> Result<mpsc::SyncSender<Order>> {
    // Room for one piece of work, and the order to finish.
    let (orders, inbox) = mpsc::sync_channel(2);
    threads::spawn(name, move || {
        let _alive = alive;
        let tell = |happened| actor.do_send(News(number, happened));
        let mut unit = match threads::guarded(|| build(&setup)) {
            Ok(unit) => unit,
            Err(error) => return tell(Happened::Built(Err(error))),
        };
        tell(Happened::Built(Ok(unit.interrupter())));
        for order in inbox {
            let Order::Work(work, streams) = order else {
                let finished = threads::guarded(move || unit.finish());
                return tell(Happened::Finished(finished));
            };
            let started = Instant::now();
            let broke = perform(&mut *unit, &work, &streams);
            drop(work);
            tell(Happened::Worked { took: started.elapsed(), broke });
            if broke {
                return;
            }
        }
    })?;
    Ok(orders)
}

/// Returns whether the unit broke.
fn perform(unit: &mut dyn AnyUnit, work: &Arc<Work>, streams: &Streams) -> bool {
    let inputs: Vec<_> = work.envelopes.iter().map(|e| (streams.origin(e.key), &e.payload)).collect();
    let mut broke = false;
    let mut paced = work.pace.map(|pace| (pace, Instant::now()));
    let mut oversee = |error: Option<&Error>| {
        if let Some((pace, began)) = &mut paced {
            std::thread::sleep(pace.saturating_sub(began.elapsed()));
            *began = Instant::now();
        }
        let abandoned = Arc::strong_count(work) == 1;
        broke = abandoned || error.is_some_and(ends_instance);
        if broke { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let ran = threads::guarded(|| {
        unit.run(&inputs, &work.outcomes, &mut oversee);
        Ok(())
    });
    if let Err(panic) = ran {
        let _ = oversee(Some(&panic));
        work.outcomes.lock().fail(panic);
    }
    broke
}
