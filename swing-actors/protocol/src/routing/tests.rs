//! The router's promises, checked under every policy against scripted workers.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::*;
use crate::ids::{DeviceId, Key, StreamId};

const STREAM: StreamId = StreamId(7);
const MS: Duration = Duration::from_millis(1);

/// How long a device takes over a tuple, and how that ends.
type Script = fn(device: u64, tuple: u64) -> (Duration, Option<Setback>);

struct Sent {
    request: RequestId,
    to: u64,
    tuples: Vec<u64>,
    time_limit: Option<Duration>,
    retries: u32,
}

/// One router and some one-slot workers, on a clock that jumps to the next event.
struct Bench {
    router: Router<Range<u64>>,
    now: Instant,
    script: Script,
    free: BTreeMap<u64, Instant>,
    acks: BTreeMap<(Instant, RequestId), (Ack, Vec<u64>)>,
    next_report: Instant,
    sent: Vec<Sent>,
    completed: Vec<u64>,
    failed: Vec<(u64, String)>,
    dropped: Vec<u64>,
}

impl Bench {
    fn new(config: RouterConfig, devices: u64, script: Script) -> Self {
        let now = Instant::now();
        let mut router = Router::new(config, now);
        (0..devices).for_each(|id| router.set_downstream(now, DeviceId(id), Downstream::default()));
        Self {
            router,
            now,
            script,
            free: BTreeMap::new(),
            acks: BTreeMap::new(),
            next_report: now + 1000 * MS,
            sent: Vec::new(),
            completed: Vec::new(),
            failed: Vec::new(),
            dropped: Vec::new(),
        }
    }

    fn ticket(&self, seq: u64) -> Ticket {
        Ticket { key: key(seq), born: self.now, drop_after: None, live: false }
    }

    fn push(&mut self, seqs: Range<u64>) -> usize {
        self.router.push(self.ticket(seqs.start), seqs)
    }

    fn push_live(&mut self, seqs: Range<u64>, gap: Duration) {
        for seq in seqs {
            self.router.push(Ticket { live: true, ..self.ticket(seq) }, seq..seq + 1);
            self.run_for(gap);
        }
    }

    fn poll(&mut self) {
        while let Some(action) = self.router.poll(self.now) {
            match action {
                Action::Send { request, to, tuples, time_limit, retries } => {
                    let tuples = tuples.into_iter().flatten().collect();
                    self.serve(Sent { request, to: to.0, tuples, time_limit, retries })
                }
                Action::Dropped(tuples) => self.dropped.extend(tuples),
                Action::Failed(tuple, cause) => self.failed.extend(tuple.map(|tuple| (tuple, cause.clone()))),
            }
        }
    }

    fn serve(&mut self, sent: Sent) {
        let free = self.free.entry(sent.to).or_insert(self.now);
        let mut ack = Ack { queued: free.saturating_duration_since(self.now), ..Ack::default() };
        let mut completed = Vec::new();
        for (index, &tuple) in (0..).zip(&sent.tuples) {
            let (time, setback) = match ((self.script)(sent.to, tuple), sent.time_limit) {
                ((time, _), Some(limit)) if time > limit => (limit, Some(Setback::TimedOut)),
                (outcome, _) => outcome,
            };
            ack.busy += time;
            match setback {
                Some(setback) => ack.setbacks.push((index, setback)),
                None => completed.push(tuple),
            }
        }
        *free = self.now + ack.queued + ack.busy;
        self.acks.insert((*free + MS / 10, sent.request), (ack, completed));
        self.sent.push(sent);
    }

    fn run_for(&mut self, time: Duration) {
        let end = self.now + time;
        while self.now < end {
            self.poll();
            let next_ack = self.acks.keys().next().map(|(at, _)| *at);
            let wake = self.router.next_wake();
            assert!(wake.is_none_or(|wake| wake > self.now), "a wake in the past would spin");
            self.now = [next_ack, wake].into_iter().flatten().fold(end.min(self.next_report), Instant::min);
            if next_ack == Some(self.now) {
                let ((_, request), (ack, completed)) = self.acks.pop_first().unwrap();
                self.completed.extend(completed);
                self.router.ack(self.now, request, ack);
            } else if self.now == self.next_report {
                self.next_report += 1000 * MS;
                self.router.report(self.now);
            }
        }
    }

    fn finish(&mut self) {
        for _ in 0..5000 {
            self.run_for(1000 * MS);
            if self.router.is_idle() {
                return self.completed.sort_unstable();
            }
        }
        panic!("the router never finished");
    }

    fn tuples_sent_to(&self, device: u64) -> usize {
        self.sent.iter().filter(|sent| sent.to == device).map(|sent| sent.tuples.len()).sum()
    }
}

fn key(seq: u64) -> Key {
    Key { stream: STREAM, seq, path: 0 }
}

fn each_policy() -> impl Iterator<Item = RouterConfig> {
    Policy::ALL.into_iter().map(|policy| RouterConfig { policy, ..RouterConfig::default() })
}

fn pure() -> RouterConfig {
    RouterConfig { pure: true, ..RouterConfig::default() }
}

fn broken() -> (Duration, Option<Setback>) {
    (MS / 100, Some(Setback::Failed("broken".into())))
}

fn steady(_: u64, _: u64) -> (Duration, Option<Setback>) {
    (50 * MS, None)
}

#[test]
fn policies_are_named_in_kebab_case() {
    assert_eq!(Policy::LeastOutstanding.to_string(), "least-outstanding");
    for policy in Policy::ALL {
        assert_eq!(policy.to_string().parse::<Policy>().unwrap(), policy);
        assert_eq!(serde_json::to_value(policy).unwrap(), policy.to_string());
    }
    assert!("fastest".parse::<Policy>().unwrap_err().to_string().contains("lrs-plus, lrs,"));
}

#[test]
fn a_unit_that_asks_for_batches_gets_them_though_its_tuples_are_costly() {
    for config in each_policy() {
        let mut bench = Bench::new(RouterConfig { batch: 8, ..config }, 2, |_, _| (20 * MS, None));
        bench.push(0..300);
        bench.finish();
        assert_eq!(bench.completed, Vec::from_iter(0..300), "{config:?}");
        assert_eq!(bench.sent.iter().map(|sent| sent.tuples.len()).max(), Some(8), "{config:?}");
    }
}

#[test]
fn an_impure_unit_runs_each_costly_tuple_once_and_alone() {
    for config in each_policy() {
        let mut bench = Bench::new(config, 3, |device, _| (20 * MS * (device as u32 + 1), None));
        bench.push(0..300);
        bench.push(0..300);
        bench.finish();
        assert_eq!(bench.completed, Vec::from_iter(0..300), "{config:?}");
        assert_eq!(bench.sent.len(), 300, "{config:?}");
        assert!((0..3).all(|device| bench.tuples_sent_to(device) > 20), "{config:?}");
    }
}

#[test]
fn cheap_tuples_share_bounded_requests() {
    for config in each_policy() {
        let mut bench = Bench::new(config, 2, |_, _| (Duration::from_nanos(200), None));
        bench.push(0..50_000);
        bench.finish();
        assert_eq!(bench.completed, Vec::from_iter(0..50_000), "{config:?}");
        assert!(bench.sent.len() < 100, "{config:?} made {} requests", bench.sent.len());
        assert!(bench.sent.iter().all(|sent| sent.tuples.len() <= 4096));
    }
}

#[test]
fn a_bad_tuple_in_a_series_fails_alone() {
    for config in each_policy() {
        let mut bench = Bench::new(config, 2, |_, tuple| if tuple % 997 == 500 { broken() } else { (MS / 5000, None) });
        bench.push(0..20_000);
        bench.finish();
        let (bad, good): (Vec<_>, Vec<_>) = (0..20_000).partition(|tuple| tuple % 997 == 500);
        bench.failed.sort();
        assert_eq!(Vec::from_iter(bench.failed.iter().map(|(tuple, _)| *tuple)), bad, "{config:?}");
        assert_eq!(bench.completed, good, "{config:?}");
    }
}

#[test]
fn workers_that_fail_fast_are_set_aside_and_fail_no_tuple() {
    for config in each_policy().chain([pure()]) {
        let mut bench = Bench::new(config, 5, |device, _| if device < 4 { broken() } else { steady(0, 0) });
        bench.push(0..200);
        bench.finish();
        assert_eq!(bench.failed, [], "{config:?}");
        assert_eq!(bench.completed, Vec::from_iter(0..200), "{config:?}");
        assert_eq!(bench.router.stats().iter().filter(|stats| stats.set_aside).count(), 4, "{config:?}");

        bench.script = steady;
        bench.push(200..1500);
        bench.finish();
        assert!(bench.router.stats().iter().all(|stats| !stats.set_aside && stats.done > 0), "{config:?}");
    }
}

#[test]
fn tuples_that_fail_everywhere_fail_three_times_and_blame_nobody() {
    for (config, devices) in each_policy().flat_map(|config| [(config, 1), (config, 2), (config, 4)]) {
        let script: Script = |_, tuple| if (50..90).contains(&tuple) { broken() } else { steady(0, 0) };
        let mut bench = Bench::new(config, devices, script);
        bench.push(0..100);
        bench.finish();
        assert_eq!((bench.completed.len(), bench.failed.len()), (60, 40), "{config:?}");
        assert_eq!(bench.failed[0].1, "broken");
        assert!(bench.router.stats().iter().all(|stats| !stats.set_aside));
        let mut tries: Vec<_> = bench.sent.iter().filter(|sent| sent.tuples == [60]).map(|sent| sent.to).collect();
        assert_eq!(tries.len(), 3, "{config:?}");
        tries.dedup();
        assert_eq!(tries.len() > 1, devices > 1, "a retry prefers another device");
    }
}

#[test]
fn a_unit_that_never_works_fails_every_tuple() {
    for config in each_policy() {
        let mut bench = Bench::new(config, 4, |_, _| broken());
        bench.push(0..20);
        bench.finish();
        assert_eq!(bench.failed.len(), 20, "{config:?}");
    }
}

#[test]
fn a_suspected_or_removed_device_loses_its_tuples_to_another() {
    for config in each_policy() {
        for lose in [Router::suspect, Router::remove_downstream] {
            let mut bench = Bench::new(config, 2, steady);
            bench.push(0..40);
            bench.run_for(210 * MS);
            let lost = bench.router.stats()[0].in_flight;
            let before = bench.tuples_sent_to(0);
            lose(&mut bench.router, bench.now, DeviceId(0));
            bench.finish();
            assert_eq!(bench.tuples_sent_to(0), before);
            assert_eq!(bench.sent.iter().map(|sent| sent.retries).sum::<u32>(), lost);
            assert_eq!(bench.sent.len(), 40 + lost as usize);
        }
    }
}

#[test]
fn a_refusal_blames_no_tuple_and_pauses_the_downstream() {
    let mut bench = Bench::new(RouterConfig::default(), 1, steady);
    bench.push(0..1);
    for attempt in 0..10 {
        bench.poll();
        bench.acks.clear();
        bench.router.refused(bench.now, bench.sent[attempt].request);
        assert!(bench.router.poll(bench.now).is_none());
        bench.now = bench.router.next_wake().unwrap();
    }
    bench.finish();
    assert_eq!(bench.completed, [0]);
}

#[test]
fn a_learned_time_limit_grows_and_the_third_overrun_fails_the_tuple() {
    let mut bench = Bench::new(pure(), 1, |_, tuple| (if tuple == 5 { 200_000 * MS } else { 10 * MS }, None));
    bench.push(0..6);
    bench.finish();
    assert_eq!(bench.completed, Vec::from_iter(0..5));
    assert!(matches!(&bench.failed[..], [(5, cause)] if cause.contains("--unit-timeout")));
    assert_eq!(bench.sent[0].time_limit, None);
    let limits = bench.sent[5..].iter().map(|sent| sent.time_limit.unwrap().as_secs());
    assert_eq!(Vec::from_iter(limits), [2, 16, 128]);
}

#[test]
fn an_impure_unit_gets_no_learned_limit() {
    for config in each_policy() {
        let mut bench = Bench::new(config, 2, |_, tuple| (if tuple % 9 == 0 { 200_000 * MS } else { 10 * MS }, None));
        bench.push(0..20);
        bench.finish();
        assert_eq!((bench.completed.len(), bench.sent.len()), (20, 20), "{config:?}");
    }
}

#[test]
fn tuples_above_a_ceiling_wait_until_it_rises() {
    let mut bench = Bench::new(RouterConfig::default(), 2, |_, _| (MS / 100, None));
    bench.router.set_ceiling(STREAM, Some(30));
    bench.push(0..100);
    bench.run_for(1000 * MS);
    assert_eq!((bench.completed.len(), bench.router.waiting()), (30, 70));
    bench.router.set_ceiling(STREAM, None);
    bench.finish();
    assert_eq!(bench.completed, Vec::from_iter(0..100));
}

#[test]
fn the_users_time_limit_fails_a_tuple() {
    let mut bench = Bench::new(RouterConfig { unit_timeout: Some(10 * MS), ..pure() }, 2, steady);
    bench.push(0..1);
    bench.finish();
    assert!(bench.failed[0].1.contains("--unit-timeout"));
}

#[test]
fn a_pure_unit_that_hangs_on_its_first_tuple_is_passed_over() {
    for config in each_policy().map(|config| RouterConfig { pure: true, ..config }) {
        let mut bench = Bench::new(config, 2, |device, _| (if device == 0 { 1_000_000_000 } else { 10 } * MS, None));
        bench.push(0..20);
        bench.finish();
        assert_eq!(bench.completed, Vec::from_iter(0..20), "{config:?}");
    }
}

#[test]
fn older_tuples_go_first_and_released_ones_not_at_all() {
    let mut bench = Bench::new(RouterConfig::default(), 0, steady);
    for seqs in [4..5, 9..10, 1..3, 6..7, 0..1] {
        bench.push(seqs);
    }
    bench.router.release(STREAM, 2);
    assert_eq!(bench.push(0..8), 3, "only 3, 5 and 7 are neither released nor held");
    assert_eq!(bench.router.waiting(), 7);
    bench.router.set_downstream(bench.now, DeviceId(0), Downstream::default());
    bench.finish();
    assert_eq!(Vec::from_iter(bench.sent.iter().flat_map(|sent| sent.tuples.clone())), [2, 3, 4, 5, 6, 7, 9]);
    assert!(bench.router.is_idle());
}

#[test]
fn a_live_tuple_is_dropped_only_while_it_waits() {
    let mut bench = Bench::new(RouterConfig::default(), 1, steady);
    bench.router.push(Ticket { live: true, drop_after: Some(bench.now + 20 * MS), ..bench.ticket(0) }, 0..3);
    bench.finish();
    assert_eq!((bench.completed, bench.dropped), (vec![0], vec![1, 2]));
}

#[test]
fn selection_keeps_to_the_fastest_devices_that_meet_the_rate() {
    for policy in [Policy::Lrs, Policy::Prs, Policy::LrsPlus] {
        let mut bench = Bench::new(RouterConfig { policy, ..pure() }, 5, |d, _| ((20 + 30 * d as u32) * MS, None));
        bench.push_live(0..400, 100 * MS);
        let selected = bench.router.stats().into_iter().filter(|stats| stats.selected).map(|stats| stats.device.0);
        assert_eq!(Vec::from_iter(selected), [0], "{policy}");
        assert!((1..5).all(|device| (1..20).contains(&bench.tuples_sent_to(device))), "{policy} probes the rest");
    }
}

#[test]
fn lrs_plus_hedges_a_late_tuple_only_if_the_unit_is_pure() {
    for pure in [false, true] {
        let script: Script =
            |device, tuple| (if (device, tuple) == (0, 50) { 1500 } else { 20 + 20 * device as u32 } * MS, None);
        let mut bench = Bench::new(RouterConfig { pure, ..RouterConfig::default() }, 2, script);
        bench.push_live(0..55, 100 * MS);
        assert_eq!(bench.completed.contains(&50), pure);
    }
}
