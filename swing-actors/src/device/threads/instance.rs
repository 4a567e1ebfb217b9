//! The instances of a unit or a join, each on a thread of its own.

use std::{
    ops::ControlFlow,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use anyhow::{Error, Result, ensure};
use parking_lot::{Condvar, Mutex};
use swing_protocol::{
    machine::node::{
        Input,
        threads::{
            ALLOWANCE_BYTES, Feedback, InstanceEvent, InstanceOrder, LONGEST_BATCH, Order, Severity, Step, UnitError,
        },
    },
    state::Changes,
};

use super::{
    base::{Interrupts, Tell, Threads, guarded, spawn},
    pile::Pile,
};
use crate::graph::{
    Broken, Fatal, Interrupter, Setup,
    blueprint::BuildUnit,
    erased::{AnyUnit, Overseer},
};

/// A thread that hangs cannot be ended. With this many left behind, the device builds no more.
const MAX_HUNG_THREADS: usize = 32;

pub(crate) struct InstanceThreads {
    /// Every thread holds a clone for as long as it lives.
    recipe: Arc<Recipe>,
    instances: Vec<Instance>,
    interrupts: Interrupts,
}

struct Recipe {
    name: String,
    build: BuildUnit,
    setup: Setup,
    /// Whether an instance may leave its work half done, as a stateless unit or a fold may.
    may_stop: bool,
    /// The least time to take over a tuple.
    pace: Option<Duration>,
    tell: Tell,
}

struct Instance {
    number: u64,
    /// `None` tells it to finish.
    work: mpsc::SyncSender<Option<Vec<Step>>>,
    desk: Arc<Desk>,
}

#[derive(Default)]
struct Desk {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// The thread adds each as it comes, so that its machine can tell a slow batch from a hung tuple.
    outcomes: Pile<UnitError>,
    paused: bool,
    discarded: bool,
    interrupter: Option<Interrupter>,
}

impl InstanceThreads {
    pub(crate) fn new(
        name: String,
        (build, setup): (BuildUnit, Setup),
        may_stop: bool,
        pace: Option<Duration>,
        tell: Tell,
        interrupts: Interrupts,
    ) -> Self {
        Self {
            recipe: Arc::new(Recipe { name, build, setup, may_stop, pace, tell }),
            instances: Vec::new(),
            interrupts,
        }
    }

    fn build(&mut self, number: u64, log: Changes) -> Result<()> {
        let hung = Arc::strong_count(&self.recipe).saturating_sub(1 + self.instances.len());
        ensure!(hung <= MAX_HUNG_THREADS, "{hung} of its instances hang and cannot be stopped");
        // Room for one piece of work, and the order to finish.
        let (work, inbox) = mpsc::sync_channel(2);
        let (recipe, desk) = (self.recipe.clone(), Arc::<Desk>::default());
        self.instances.push(Instance { number, work, desk: desk.clone() });
        spawn(&self.recipe.name, move || recipe.serve(number, &desk, log, inbox))
    }

    fn discard(&self, instance: Instance) {
        let mut state = instance.desk.state.lock();
        state.discarded = true;
        self.interrupts.run(state.interrupter.take());
        instance.desk.changed.notify_one();
    }
}

impl Threads for InstanceThreads {
    fn obey(&mut self, order: Order) {
        let Order::Instance(number, order) = order else { return };
        let index = self.instances.iter().position(|instance| instance.number == number);
        // A thread that has ended has said why.
        match (order, index) {
            (InstanceOrder::Build(log), _) => {
                if let Err(error) = self.build(number, log) {
                    self.recipe.say(number, InstanceEvent::Built(Err(unit_error(error))));
                }
            }
            (InstanceOrder::Work(steps), Some(index)) => drop(self.instances[index].work.try_send(Some(steps))),
            (InstanceOrder::Finish, Some(index)) => drop(self.instances[index].work.try_send(None)),
            (InstanceOrder::Resume, Some(index)) => {
                self.instances[index].desk.state.lock().paused = false;
                self.instances[index].desk.changed.notify_one();
            }
            (InstanceOrder::Discard, Some(index)) => {
                let instance = self.instances.swap_remove(index);
                self.discard(instance);
            }
            (_, None) => {}
        }
    }

    fn collect(&mut self, _: Option<&Input>, feedback: &mut Vec<Feedback>) {
        for Instance { number, desk, .. } in &self.instances {
            let outcomes = &mut desk.state.lock().outcomes;
            if outcomes.tuples > 0 {
                feedback.push(Feedback::Instance(*number, InstanceEvent::Outcomes(outcomes.take())));
            }
        }
    }
}

impl Drop for InstanceThreads {
    fn drop(&mut self) {
        std::mem::take(&mut self.instances).into_iter().for_each(|instance| self.discard(instance));
    }
}

impl Recipe {
    fn say(&self, number: u64, event: InstanceEvent) {
        (self.tell)(Some(Feedback::Instance(number, event)));
    }

    /// Ends when the unit breaks, has finished or is discarded.
    fn serve(&self, number: u64, desk: &Desk, log: Changes, inbox: mpsc::Receiver<Option<Vec<Step>>>) {
        let (mut unit, interrupter) =
            match guarded(|| (self.build)(&self.setup, log).map(|unit| (unit.interrupter(), unit))) {
                Ok((interrupter, unit)) => (unit, interrupter),
                Err(error) => return self.say(number, InstanceEvent::Built(Err(unit_error(error)))),
            };
        desk.state.lock().interrupter = interrupter;
        self.say(number, InstanceEvent::Built(Ok(())));
        for work in inbox {
            let Some(steps) = work else {
                let finished = guarded(move || unit.finish()).map_err(|error| format!("{error:#}"));
                let spent = desk.state.lock().interrupter.take();
                drop(spent);
                return self.say(number, InstanceEvent::Finished(finished));
            };
            let (took, broke) = self.work(number, desk, &mut *unit, steps);
            let began = Instant::now();
            if let Some(saved) = guarded(|| unit.save()).transpose() {
                self.say(number, InstanceEvent::Saved(saved.map_err(|error| format!("`{}`: {error:#}", self.name))));
            }
            self.say(number, InstanceEvent::Worked(took + began.elapsed()));
            if broke {
                return;
            }
        }
    }

    /// Returns the time that it took, and whether the unit broke.
    fn work(&self, number: u64, desk: &Desk, unit: &mut dyn AnyUnit, steps: Vec<Step>) -> (Duration, bool) {
        let (began, left) = (Instant::now(), steps.iter().map(|step| step.count).sum());
        let may_stop = self.may_stop;
        let mut shift =
            Shift { recipe: self, number, desk, began, paced: began, left, bytes: 0, may_stop, broke: false };
        let ran = guarded(|| {
            unit.run(&steps, &mut shift);
            Ok(())
        });
        if let Err(panic) = ran {
            let _ = shift.take(Err(panic));
        }
        (shift.began.elapsed(), shift.broke)
    }
}

/// One piece of work, while an instance is at it.
struct Shift<'a> {
    recipe: &'a Recipe,
    number: u64,
    desk: &'a Desk,
    /// It moves on by the length of each pause.
    began: Instant,
    paced: Instant,
    /// The tuples that have no outcome yet.
    left: usize,
    /// The results since it began or last paused.
    bytes: usize,
    may_stop: bool,
    broke: bool,
}

impl Overseer for Shift<'_> {
    fn commit(&mut self) {
        self.may_stop = false;
    }

    fn take(&mut self, outcome: Result<&mut Vec<u8>>) -> ControlFlow<()> {
        if let Some(pace) = self.recipe.pace {
            std::thread::sleep(pace.saturating_sub(self.paced.elapsed()));
            self.paced = Instant::now();
        }
        let outcome = outcome.map_err(unit_error);
        self.bytes += outcome.as_ref().map_or(0, |encoded| encoded.len());
        self.broke = outcome.as_ref().is_err_and(|error| error.severity > Severity::Failed);
        self.left = self.left.saturating_sub(1);
        let mut state = self.desk.state.lock();
        state.outcomes.push(outcome);
        let is_full = self.bytes >= ALLOWANCE_BYTES;
        let stops = self.broke || self.left == 0 || self.may_stop && (is_full || self.began.elapsed() > LONGEST_BATCH);
        if is_full && !stops {
            let since = Instant::now();
            state.paused = true;
            self.recipe.say(self.number, InstanceEvent::Paused);
            self.desk.changed.wait_while(&mut state, |state| state.paused && !state.discarded);
            (self.bytes, self.began) = (0, self.began + since.elapsed());
        }
        self.broke |= state.discarded;
        if stops || self.broke { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

fn unit_error(error: Error) -> UnitError {
    let severity = match () {
        () if error.is::<Fatal>() => Severity::Fatal,
        () if error.is::<Broken>() => Severity::Broken,
        () => Severity::Failed,
    };
    UnitError { message: format!("{error:#}"), severity }
}
