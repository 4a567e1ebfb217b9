//! Windows by count and by time.

use std::{
    sync::{Arc, Mutex, mpsc},
    time::Duration,
};

use swing_actors::{Next, Result, Source, SourceInfo, Window, testing::Collector};

use crate::{
    folds::outcomes,
    swarm::{Swarm, finish, until},
};

fn window<K, T>(key: K, start: f64, end: f64, items: impl Into<Vec<T>>) -> Result<Window<K, T>, String> {
    Ok(Window { key, start, end, items: items.into() })
}

#[test]
fn windows_by_count_fill_for_each_key_and_the_last_come_out_at_the_end() {
    let windows = outcomes(|graph| graph.iter("n", || 0..7u8).key_by(|n| n % 2).count_windows("threes", 3));
    assert_eq!(
        windows.unwrap(),
        [window(0, 0.0, 5.0, [0, 2, 4]), window(1, 1.0, 6.0, [1, 3, 5]), window(0, 6.0, 7.0, [6])]
    );
}

#[test]
fn windows_by_time_have_exact_edges_and_fail_what_is_too_late() {
    let run = |lateness| {
        let windows = outcomes(move |graph| {
            let times =
                graph.iter("times", || [-0.05, 0.1, 0.1 + 0.2, 0.29, 0.39, f64::NAN, 0.7]).time_by(|time| *time);
            let times = times.allow_late(Duration::from_millis(lateness));
            times.time_windows("tenths", Duration::from_millis(100))
        });
        let brief = |window: Window<(), f64>| (window.start, window.end, window.items.len());
        Vec::from_iter(windows.unwrap().into_iter().map(|window| window.map(brief)))
    };
    let (first, last) = ([Ok((-0.1, 0.0, 1)), Ok((0.1, 0.2, 1))], [Ok((0.3, 0.4, 2)), Ok((0.7, 0.8, 1))]);
    let rest = [Ok((0.2, 0.3, 1)), Err("NaN is not a time in seconds".into())];
    assert_eq!(run(50), [first, rest, last].concat());

    let late = outcomes(|graph| {
        graph.iter("times", || [1.0, 12.0, 9.0]).time_by(|time| *time).time_windows("tens", Duration::from_secs(10))
    });
    let [first, Err(error), last] = &late.unwrap()[..] else { panic!("nothing was late") };
    assert_eq!([first, last], [&window((), 0.0, 10.0, [1.0]), &window((), 10.0, 20.0, [12.0])]);
    assert!(error.starts_with("its time, 9, is in a window that has closed"), "{error}");
}

#[test]
fn windows_that_cannot_be_made_are_refused() {
    let error = outcomes(|graph| graph.iter("n", || 0..3).time_windows("w", Duration::from_secs(1))).unwrap_err();
    assert!(error.to_string().contains("n has no time of its own"), "{error}");
    let error = outcomes(|graph| graph.iter("n", || 0..3).count_windows("w", 0)).unwrap_err();
    assert!(error.to_string().contains("`w` could hold nothing"), "{error}");
}

struct Live(mpsc::Receiver<f64>);

impl Source for Live {
    type Out = f64;

    fn next(&mut self) -> Result<Next<f64>> {
        Ok(self.0.recv().map_or(Next::End, Next::Tuple))
    }

    fn info(&self) -> SourceInfo {
        SourceInfo { live: true, ..SourceInfo::default() }
    }
}

#[test]
fn a_live_window_closes_though_no_tuple_follows_and_its_host_has_gone() {
    for has_own_time in [false, true] {
        let ((sensor, readings), collector) = (mpsc::sync_channel(2), Collector::new());
        let (readings, sink) = (Arc::new(Mutex::new(Some(readings))), collector.clone());
        let swarm = Swarm::new(move |graph, _| {
            let readings = readings.clone();
            graph.reorder_span(Duration::from_secs(60));
            let live = graph.master_source("live", move || Ok(Live(readings.lock().unwrap().take().unwrap())));
            let keyed = if has_own_time { live.time_by(|time| *time) } else { live.key_by(|_| ()) };
            keyed.time_windows("windows", Duration::from_millis(500)).sink("sink", sink.opener());
        });
        let master = swarm.master(|config| config.slots = 0);
        let first = swarm.worker("a", &[&master], |_| {});
        let run = master.run(|_| {});
        sensor.send(0.1).unwrap();
        until("the first window closes", || collector.results().len() == 1);
        sensor.send(5.0).unwrap();
        drop(first);
        let _second = swarm.worker("b", &[&master], |_| {});
        until("the second window closes", || collector.results().len() == 2);
        drop(sensor);
        assert_eq!(finish(run).unwrap().shortcoming(), None);
        assert_eq!(Vec::from_iter(collector.results().into_iter().map(|window| window.items)), [[0.1], [5.0]]);
    }
}
