//! Devices that stop running for a while. Blocking a device's thread is to it what SIGSTOP is to a process.

use std::{
    thread,
    time::{Duration, Instant},
};

use bytes::Bytes;
use swing_net::{Code, Config, Event, Role};
use tokio::{runtime, sync::oneshot};

use crate::support::*;

/// Longer than the silence after which a peer is given up, and than libp2p's own timeouts.
const PAST_EVICTION: Duration = Duration::from_secs(12);

/// A device on a thread of its own, which ends when the sender is dropped.
async fn on_own_thread(config: Config) -> (Device, runtime::Handle, oneshot::Sender<()>) {
    let ((send, started), (stop, stopped)) = (oneshot::channel(), oneshot::channel());
    thread::spawn(move || {
        runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let _ = send.send((Device::start(config), runtime::Handle::current()));
            let _ = stopped.await;
        });
    });
    let (device, runtime) = started.await.unwrap();
    (device, runtime, stop)
}

#[tokio::test]
async fn devices_that_were_paused_together_suspect_nobody() {
    let (master, mut worker) = pair().await;
    let response = master.net.request(worker.id(), 0, vec![0; 100_000]);
    let (_, _, responder) = worker.request().await;
    thread::sleep(PAST_EVICTION);
    responder.respond(1, Bytes::new());
    assert_eq!(response.await, Ok((1, Bytes::new())));
    tokio::join!(master.net.flush(), worker.net.flush());
    assert!(master.events.is_empty() && worker.events.is_empty());
    assert!(master.net.round_trip(worker.id()).unwrap() < Duration::from_secs(1));
}

async fn comes_back_at_once_after_it_was_given_up(paused: Role) {
    let code = Code::generate();
    let (master, master_thread, _stop) = on_own_thread(config(&code, Role::Master, &[])).await;
    let (worker, worker_thread, _stop) = on_own_thread(config(&code, Role::Worker, &[master.address()])).await;
    let (mut sleeper, mut other, thread) = match paused {
        Role::Master => (master, worker, master_thread),
        Role::Worker => (worker, master, worker_thread),
    };
    tokio::join!(sleeper.up(), other.up());
    sleeper.net.watch(other.id(), true);

    let (wake, woken) = std::sync::mpsc::sync_channel::<()>(0);
    thread.spawn(async move { woken.recv() });
    assert_eq!(other.down().await, sleeper.id());
    drop(wake);
    let woke = Instant::now();
    assert!(matches!(sleeper.any_event().await, Event::Down(_)), "it suspects nobody for its own pause");
    assert_eq!((sleeper.up().await, other.up().await), (other.id(), sleeper.id()));
    assert!(woke.elapsed() < Duration::from_millis(1500), "{:?}", woke.elapsed());
    sleeper.net.notify(other.id(), 7).unwrap();
    assert_eq!(other.notice().await, 7);
}

#[tokio::test]
async fn a_paused_worker_comes_back_at_once_after_it_was_given_up() {
    comes_back_at_once_after_it_was_given_up(Role::Worker).await;
}

#[tokio::test]
async fn a_paused_master_comes_back_at_once_after_it_was_given_up() {
    comes_back_at_once_after_it_was_given_up(Role::Master).await;
}
