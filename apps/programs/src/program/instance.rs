//! One slot's instance of a program: what its silence, surplus or exit means for the run.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Once,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Error, Result, bail};
use bytes::Bytes;
use parking_lot::Mutex;
use swing_actors::{Broken, Fatal, Setup, graph::Interrupter};

use super::{
    Framing, Offers, Program, Wiring, activity,
    batching::Batching,
    conversation::{Conversation, Heard},
    exit::Exit,
    inquest::Inquests,
};

/// How long a program may start up before it counts as ready anyway. Work that it got sooner would
/// wait, and might run into the unit's time limit.
const START_PATIENCE: Duration = Duration::from_secs(20);
/// An interrupted program has this long to show, once its stdin is closed, that it was not hung.
const LAST_CHANCE: Duration = Duration::from_millis(200);
/// How long a program may take to exit at the end of a run, with its last lines still counted.
const END_PATIENCE: Duration = Duration::from_secs(3);
/// After this long without a first answer, the user hears what may be wrong.
const HINT_AFTER: Duration = Duration::from_secs(10);
/// A shell's statuses for a program that it cannot run, and for one that it cannot find.
const NOT_RUNNABLE: [i32; 2] = [126, 127];
/// How much of a stray line an error quotes.
const QUOTED_BYTES: usize = 60;

/// Whether a program's process may be replaced between two records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    /// It may.
    Stateless,
    /// It would lose what it has seen.
    Stateful,
}

/// What one unit's instances have learnt about their program, in one run.
struct Lessons {
    wiring: Mutex<Wiring>,
    has_answered: AtomicBool,
    hint: Once,
    inquests: Inquests,
}

impl Lessons {
    fn new() -> Result<Self> {
        let wiring = Mutex::new(if activity::can_be_watched() { Wiring::Pipe } else { Wiring::Terminal });
        Ok(Self { wiring, has_answered: false.into(), hint: Once::new(), inquests: Inquests::default() })
    }
}

/// One slot's process of a program.
pub struct Instance {
    offers: Arc<Offers>,
    program: Program,
    lessons: Arc<Lessons>,
    /// A batch would hide which record takes the time.
    is_timed: bool,
    framing: Framing,
    memory: Memory,
    wiring: Wiring,
    conversation: Option<Conversation>,
    waiting: VecDeque<Bytes>,
    answers: VecDeque<Bytes>,
    /// How many of the next answers are for records that were announced and then never asked for.
    unwanted: usize,
    /// It belongs to the record after the last of `answers`.
    failure: Option<Error>,
    interrupted: Arc<AtomicBool>,
}

impl Instance {
    /// Starts `program`, and waits until it is ready.
    pub fn start(
        offers: &Arc<Offers>,
        setup: &Setup,
        program: Program,
        framing: Framing,
        memory: Memory,
    ) -> Result<Self> {
        let lessons = setup.shared(Lessons::new)?;
        lessons.inquests.conclude(&offers.stopping)?;
        let mut instance = Self {
            offers: offers.clone(),
            program,
            lessons,
            is_timed: setup.has_time_limit(),
            framing,
            memory,
            wiring: Wiring::Pipe,
            conversation: None,
            waiting: VecDeque::new(),
            answers: VecDeque::new(),
            unwanted: 0,
            failure: None,
            interrupted: Arc::default(),
        };
        let mut conversation = instance.spawn()?;
        // A master on its own meets the exit again with its first record, and then ends the run.
        if conversation.settle(START_PATIENCE, &offers.stopping)? == Heard::Ended && !offers.alone.load(Relaxed) {
            bail!("its program ended before it could work: {}", conversation.end().describe());
        }
        instance.conversation = Some(conversation);
        Ok(instance)
    }

    /// Names the records that [`answer`](Self::answer) will be asked about next. Returns false, and reads none of them,
    /// if the program gets one at a time.
    pub fn announce(&mut self, records: impl Iterator<Item = Bytes>) -> bool {
        self.unwanted = self.answers.len() + self.owed();
        self.waiting.clear();
        let takes_batches = self.conversation.as_ref().is_some_and(|it| it.batching.is_allowed());
        if takes_batches {
            self.waiting.extend(records);
        }
        takes_batches
    }

    /// The answer to the next announced record, or to `record` if none is announced.
    pub fn answer(&mut self, record: impl FnOnce() -> Bytes) -> Result<Bytes> {
        if self.waiting.is_empty() && self.answers.len() + self.owed() == self.unwanted {
            self.waiting.push_back(record());
        }
        loop {
            match self.answers.pop_front() {
                Some(answer) if self.unwanted == 0 => return Ok(answer),
                Some(_) => self.unwanted -= 1,
                None => {
                    self.failure.take().map_or(Ok(()), Err)?;
                    if let Err(error) = self.converse() {
                        self.answers.clear();
                        self.conversation = None;
                        self.lessons.inquests.record(&error);
                        let explained = error.is::<Fatal>() || error.is::<Broken>();
                        return Err(if explained { error } else { self.broken(format!("gave {error:#}")) });
                    }
                }
            }
        }
    }

    /// Ends the program, and fails if its count of answers turns out wrong.
    pub fn finish(&mut self) -> Result<()> {
        self.lessons.inquests.conclude(&self.interrupted)?;
        let Some(mut conversation) = self.conversation.take() else { return Ok(()) };
        let began = Instant::now();
        let stop = || began.elapsed() > END_PATIENCE || self.interrupted.load(Relaxed);
        match conversation.hear_out(&mut self.answers, stop)? {
            // A program that was given nothing has matched nothing wrongly.
            _ if conversation.given == 0 => Ok(()),
            Heard::Surplus => Err(self.surplus(&conversation)),
            Heard::Ended if conversation.owed() > 0 && !has_crashed(&conversation.end()) => {
                Err(self.shortfall(&conversation))
            }
            _ => Ok(()),
        }
    }

    /// Ends a wait for an answer, from another thread.
    pub fn interrupter(&self) -> Interrupter {
        let (interrupted, lessons) = (Arc::downgrade(&self.interrupted), self.lessons.clone());
        Box::new(move || lessons.inquests.interrupt(&interrupted))
    }

    fn owed(&self) -> usize {
        self.conversation.as_ref().map_or(0, Conversation::owed)
    }

    fn spawn(&mut self) -> Result<Conversation> {
        // A stateful program cannot be started again in another way, so it gets the safer one.
        self.wiring = if self.memory == Memory::Stateful { Wiring::Terminal } else { *self.lessons.wiring.lock() };
        let conversation = Conversation::start(&self.program, self.wiring, self.framing, self.offers.say);
        let mut conversation = conversation.context("no shell to run its program")?;
        if self.is_timed {
            conversation.batching = Batching::never();
        }
        Ok(conversation)
    }

    /// Goes on until there are answers or a failure, or the process has to be replaced.
    fn converse(&mut self) -> Result<()> {
        let mut conversation = match self.conversation.take() {
            Some(conversation) => conversation,
            None => self.spawn()?,
        };
        if conversation.owed() == 0 {
            match conversation.settle(Duration::ZERO, &self.interrupted)? {
                Heard::Surplus => return Err(self.surplus(&conversation)),
                Heard::Ended if conversation.given > 0 => return self.ended(conversation),
                _ => conversation.give(&mut self.waiting),
            }
        }
        if self.wiring == Wiring::ProcessPerRecord {
            return self.hear_out(conversation);
        }
        let mut hint_at = (conversation.answered == 0).then(|| Instant::now() + HINT_AFTER);
        let heard = conversation.listen(&mut self.answers, || {
            if hint_at.take_if(|at| Instant::now() > *at).is_some() && !self.lessons.has_answered.load(Relaxed) {
                self.lessons.hint.call_once(|| (self.offers.say)(&format!(
                    "`{}` has not answered yet. If it is not just slow, it must flush one {} for each that it reads.",
                    self.program.unit,
                    self.framing.noun()
                )));
            }
            self.interrupted.load(Relaxed)
        })?;
        if !self.answers.is_empty() {
            self.lessons.has_answered.store(true, Relaxed);
        }
        match heard {
            Heard::Answers => {
                self.conversation = Some(conversation);
                Ok(())
            }
            Heard::Surplus => Err(self.surplus(&conversation)),
            Heard::Ended => self.ended(conversation),
            Heard::Starved => {
                self.hear_out(conversation)?;
                if self.failure.is_none() { self.rewire() } else { Ok(()) }
            }
            Heard::Nothing => self.hear_out(conversation),
        }
    }

    /// Closes stdin, after which a program can only answer or show that it never will.
    fn hear_out(&mut self, mut conversation: Conversation) -> Result<()> {
        let mut interrupted_at = None;
        let stop = || {
            self.interrupted.load(Relaxed) && interrupted_at.get_or_insert_with(Instant::now).elapsed() > LAST_CHANCE
        };
        match conversation.hear_out(&mut self.answers, stop)? {
            Heard::Surplus => Err(self.surplus(&conversation)),
            Heard::Ended if conversation.owed() > 0 => {
                let exit = conversation.end();
                if !has_crashed(&exit) {
                    return Err(self.shortfall(&conversation));
                }
                self.failure = Some(self.broken(format!("ended without answering: {}", exit.describe())));
                Ok(())
            }
            Heard::Ended if interrupted_at.is_none() => Ok(()),
            _ => Err(self.broken("was stopped before it answered".into())),
        }
    }

    /// The process has ended of its own accord.
    fn ended(&mut self, mut conversation: Conversation) -> Result<()> {
        let exit = conversation.end();
        let how = exit.describe();
        let not_runnable =
            exit.status.and_then(|status| status.code()).is_some_and(|code| NOT_RUNNABLE.contains(&code));
        let never_started = (not_runnable || exit.read_nothing) && !self.lessons.has_answered.load(Relaxed);
        if never_started && self.offers.alone.load(Relaxed) {
            bail!(Fatal(format!("its program ended before it could work: {how}. Mend its command.")));
        }
        if conversation.owed() > 0 || self.memory == Memory::Stateful {
            let noun = self.framing.noun();
            self.failure = Some(self.broken(format!("ended with fewer {noun}s printed than it got: {how}")));
        }
        Ok(())
    }

    /// The program answered only once its stdin was closed.
    fn rewire(&mut self) -> Result<()> {
        let (unit, noun) = (&self.program.unit, self.framing.noun());
        let cause = "its program buffers its output or its input, and answers only when stdin ends";
        let mend = format!("Make it read and flush one {noun} at a time");
        if self.memory == Memory::Stateful {
            bail!(Fatal(format!("{cause}. {mend}.")));
        }
        let next = if self.wiring == Wiring::Pipe { Wiring::Terminal } else { Wiring::ProcessPerRecord };
        let mut wiring = self.lessons.wiring.lock();
        if *wiring < next && next == Wiring::ProcessPerRecord {
            (self.offers.say)(&format!(
                "warning: `{unit}`: {cause}, so it is started anew for each {noun}, which is slow. {mend}."
            ));
        }
        *wiring = next.max(*wiring);
        Ok(())
    }

    fn surplus(&self, conversation: &Conversation) -> Error {
        let first_line = conversation.leftover().split(|&byte| byte == b'\n').next().unwrap_or_default();
        let sample = String::from_utf8_lossy(&first_line[..first_line.len().min(QUOTED_BYTES)]);
        let detail = if sample.is_empty() { String::new() } else { format!(" (one too many: {sample:?})") };
        self.miscount("more", &detail, "Send anything else, such as a banner or a log, to stderr")
    }

    fn shortfall(&self, conversation: &Conversation) -> Error {
        let detail = format!(" ({} for {})", conversation.answered, conversation.given);
        let unfinished = self.framing == Framing::Lines && !conversation.leftover().is_empty();
        let mend =
            if unfinished { "End each line with a newline" } else { "Have it answer even when it finds nothing" };
        self.miscount("fewer", &detail, mend)
    }

    fn miscount(&self, comparison: &str, detail: &str, mend: &str) -> Error {
        let noun = self.framing.noun();
        Error::new(Fatal(format!(
            "its program printed {comparison} {noun}s than it got{detail}, so its results cannot be \
             matched to their inputs. It must print exactly one {noun} for each that it reads. {mend}."
        )))
    }

    fn broken(&self, what: String) -> Error {
        Broken(format!("the program of `{}` {what}", self.program.unit)).into()
    }
}

/// `grep` exits with 1, in silence, when it has merely found nothing.
fn has_crashed(exit: &Exit) -> bool {
    !matches!((exit.status.and_then(|status| status.code()), &exit.last_error), (Some(0), _) | (Some(1), None))
}
