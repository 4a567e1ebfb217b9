//! Several runs of a scenario, and their medians.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use super::{Input, Outcome, Scenario, Scheduler, simulate};

/// One scheduler's runs, one for each seed. Only the first keeps its deliveries.
pub struct Trial {
    /// What placed the tuples.
    pub scheduler: Scheduler,
    /// In the order of their seeds.
    pub outcomes: Vec<Outcome>,
}

/// The medians of a trial's [`Outcome`]s, with latencies in milliseconds and `dropped` as a share.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Summary {
    pub throughput: f64,
    pub capacity: f64,
    pub mean: f64,
    pub p50: f64,
    pub p99: f64,
    pub dropped: f64,
    pub extra_work: f64,
    pub results_per_joule: f64,
}

impl Trial {
    /// Runs a scenario with each seed.
    pub fn run(scenario: &Scenario, scheduler: impl Into<Scheduler>, input: Input, seeds: Range<u64>) -> Self {
        let (scheduler, first) = (scheduler.into(), seeds.start);
        let run = |seed| match simulate(scenario, scheduler, input, seed) {
            outcome if seed == first => outcome,
            outcome => Outcome { deliveries: Vec::new(), ..outcome },
        };
        Self { scheduler, outcomes: seeds.map(run).collect() }
    }

    /// A trial of each scheduler, on all cores.
    pub fn each(scenario: &Scenario, schedulers: &[Scheduler], input: Input, seeds: Range<u64>) -> Vec<Self> {
        let next = AtomicUsize::new(0);
        let work = || {
            let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            let run = |index| Some((index, Self::run(scenario, *schedulers.get(index)?, input, seeds.clone())));
            indices.map_while(run).collect::<Vec<_>>()
        };
        let mut trials: Vec<_> = thread::scope(|scope| {
            let threads: Vec<_> = (0..swing_actors::default_slots()).map(|_| scope.spawn(work)).collect();
            let joined = threads.into_iter().map(|thread| thread.join());
            joined.flat_map(|done| done.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
        });
        trials.sort_by_key(|(index, _)| *index);
        trials.into_iter().map(|(_, trial)| trial).collect()
    }

    /// The median of each measure.
    pub fn summary(&self) -> Summary {
        let of = |measure: fn(&Outcome) -> f64| median(self.outcomes.iter().map(measure));
        Summary {
            throughput: of(|run| run.throughput),
            capacity: of(|run| run.capacity),
            mean: of(|run| run.latency_ms.mean),
            p50: of(|run| run.latency_ms.p50),
            p99: of(|run| run.latency_ms.p99),
            dropped: of(|run| run.dropped as f64 / run.emitted.max(1) as f64),
            extra_work: of(|run| run.extra_work),
            results_per_joule: of(|run| run.results_per_joule),
        }
    }
}

pub(super) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    match values.len() {
        0 => f64::NAN,
        count => (values[(count - 1) / 2] + values[count / 2]) / 2.0,
    }
}
