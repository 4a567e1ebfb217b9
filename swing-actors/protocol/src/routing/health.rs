//! Tells a bad tuple from a bad instance.
//!
//! A failure alone blames neither. It counts against the instance once another completes that
//! tuple, and against the tuple if the instance is known to complete others.

use super::Seconds;
use super::instance::Instance;
use crate::ids::DeviceId;

/// A tuple is given up after this many failures that count against it.
const FAILURES: usize = 3;
/// Its second try waits this long, and its third comes this long after its first.
const FIRST_WAIT: Seconds = 1.0;
const ALL_WAITS: Seconds = 3.0;
const CALM: Seconds = 60.0;
/// A tuple is given up after running past this many learned time limits.
const OVERRUNS: i32 = 3;
/// While no instance has completed anything, a tuple tries at most this many of them.
const UNPROVEN_TRIES: usize = 8;
/// An instance is set aside after failing this many tuples in a row that others completed.
const STRIKES: u32 = 3;
/// An instance that is set aside gets one tuple after this long, doubling up to the longest.
const FIRST_TRIAL: Seconds = 1.0;
const LONGEST_TRIAL: Seconds = 30.0;
/// A refusal is usually an instance that is still starting, so the first pause is short.
const FIRST_PAUSE: Seconds = 0.02;
const LONGEST_PAUSE: Seconds = 0.5;

#[derive(Default)]
pub(super) struct Health {
    pub suspected: bool,
    proven: bool,
    strikes: u32,
    trials: i32,
    pub next_trial: Seconds,
    refusals: i32,
    pub paused_until: Seconds,
}

impl Health {
    pub fn is_set_aside(&self) -> bool {
        self.strikes >= STRIKES
    }

    fn is_trusted(&self) -> bool {
        self.proven && self.strikes == 0
    }

    pub fn completed(&mut self) {
        (self.proven, self.strikes, self.trials, self.refusals) = (true, 0, 0, 0);
    }

    pub fn strike(&mut self, now: Seconds) {
        self.strikes = self.strikes.saturating_add(1);
        if self.strikes == STRIKES {
            self.put_off_trial(now);
        }
    }

    pub fn put_off_trial(&mut self, now: Seconds) {
        self.next_trial = now + (FIRST_TRIAL * 2f64.powi(self.trials)).min(LONGEST_TRIAL);
        self.trials = self.trials.saturating_add(1);
    }

    pub fn refused(&mut self, now: Seconds) {
        if now >= self.paused_until {
            self.paused_until = now + (FIRST_PAUSE * 2f64.powi(self.refusals)).min(LONGEST_PAUSE);
            self.refusals = self.refusals.saturating_add(1);
        }
    }
}

/// Where a tuple has gone wrong.
#[derive(Clone, Default)]
pub(super) struct History {
    /// Each device, with how often it failed or timed out there.
    pub devices: Vec<(DeviceId, usize)>,
    /// Failures on instances that were not set aside, and of those, on trusted ones.
    failures: usize,
    trusted_failures: usize,
    /// How often it ran past a learned time limit.
    pub timeouts: i32,
    pub cause: String,
    /// How far its waits were shortened, when it last began one.
    haste: Option<i32>,
}

/// Spreads a failing tuple's tries over seconds, in which whatever made it fail may pass.
///
/// Its results hold up those behind it, so the waits halve each time that they turn out to be in vain. They are whole
/// again once one has helped, or after a calm.
#[derive(Default)]
pub(super) struct Waits {
    haste: i32,
    given_up_at: Seconds,
}

impl Waits {
    /// How long a tuple that has just failed waits for its next try.
    pub fn next(&mut self, now: Seconds, history: &mut History, instances: &[Instance]) -> Seconds {
        if now > self.given_up_at + CALM {
            self.haste = 0;
        }
        // The fault may be that of one device.
        let is_untried = |it: &Instance| it.is_usable() && history.tries_on(it.id) == 0;
        let wait = match history.failures {
            0 | 1 if instances.iter().any(is_untried) => return 0.0,
            0 | 1 => FIRST_WAIT,
            2 => ALL_WAITS - if history.haste.is_some() { FIRST_WAIT } else { 0.0 },
            _ => return 0.0,
        };
        history.haste = Some(self.haste);
        wait * 0.5f64.powi(self.haste)
    }

    pub fn conclude(&mut self, now: Seconds, history: &History, has_helped: bool) {
        match history.haste {
            Some(_) if has_helped => self.haste = 0,
            Some(haste) => (self.haste, self.given_up_at) = (self.haste.max((haste + 1).min(32)), now),
            None => {}
        }
    }
}

impl History {
    pub fn tries_on(&self, device: DeviceId) -> usize {
        let found = self.devices.iter().find(|(id, _)| *id == device);
        found.map_or(0, |&(_, tries)| tries)
    }

    /// Copies that overrun the same limit count once.
    pub fn timed_out(&mut self, on: &Instance, overruns_before: i32) {
        self.note(on.id);
        self.timeouts = self.timeouts.max(overruns_before.saturating_add(1));
        if self.timeouts >= OVERRUNS {
            self.cause = format!(
                "the unit overran {OVERRUNS} time limits, each far longer than its other tuples took; \
                 --unit-timeout sets a fixed limit"
            );
        }
    }

    pub fn failed(&mut self, on: &Instance, cause: String) {
        self.note(on.id);
        self.failures += usize::from(!on.health.is_set_aside());
        self.trusted_failures += usize::from(on.health.is_trusted());
        self.cause = cause;
    }

    /// Whether the fault is the tuple's.
    pub fn is_hopeless(&self, instances: &[Instance]) -> bool {
        if self.trusted_failures >= FAILURES || self.timeouts >= OVERRUNS {
            return true;
        }
        let untried = |i: &Instance| i.is_usable() && self.tries_on(i.id) == 0;
        self.failures >= FAILURES
            && !instances.iter().any(can_judge)
            && (self.failures >= UNPROVEN_TRIES || !instances.iter().any(untried))
    }

    /// The instances that the next try may go to: those tried least, and among them the trusted.
    pub fn candidates<'a>(&'a self, instances: &'a [Instance]) -> impl Iterator<Item = usize> + 'a {
        let judged = instances.iter().any(can_judge);
        let rank = move |instance: &Instance| {
            let (tries, doubted) = (self.tries_on(instance.id), !instance.health.is_trusted());
            // Failing there again would not count, and so could go on for ever.
            let futile = judged && doubted && tries > 0;
            (instance.is_usable() && !futile).then_some((tries, doubted))
        };
        let best = instances.iter().filter_map(rank).min();
        (0..instances.len()).filter(move |&i| best.is_some() && rank(&instances[i]) == best)
    }

    fn note(&mut self, device: DeviceId) {
        match self.devices.iter_mut().find(|(id, _)| *id == device) {
            Some((_, tries)) => *tries += 1,
            None => self.devices.push((device, 1)),
        }
    }
}

/// A suspected instance is still worth waiting for: it is soon back or evicted.
fn can_judge(instance: &Instance) -> bool {
    instance.health.is_trusted() && instance.info.accepting && instance.info.slots > 0 && !instance.is_stuck
}
