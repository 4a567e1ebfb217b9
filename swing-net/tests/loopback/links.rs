//! Links that stall, break and come back.

use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use swing_net::{Code, Event, FileContent, FileId, Keep, Role};
use tokio::sync::watch;

use crate::support::*;

async fn relayed_pair() -> (Device, Device, watch::Sender<Flow>) {
    let code = Code::generate();
    let mut master = master(&code);
    let (address, flow) = relay(master.address()).await;
    let mut worker = worker(&code, &[address]);
    tokio::join!(master.up(), worker.up());
    (master, worker, flow)
}

#[tokio::test]
async fn a_silent_peer_is_suspected_recovers_and_in_the_end_is_evicted() {
    let (mut master, mut worker, flow) = relayed_pair().await;
    master.net.watch(worker.id(), true);
    flow.send_replace(Flow::Stalled);
    assert!(matches!(master.any_event().await, Event::Suspected(_)));
    flow.send_replace(Flow::Open);
    assert!(matches!(master.any_event().await, Event::Recovered(_)));

    flow.send_replace(Flow::Stalled);
    assert_eq!(master.down().await, worker.id());
    flow.send_replace(Flow::Open);
    assert_eq!(worker.down().await, master.id());
    tokio::join!(master.up(), worker.up());
}

#[tokio::test]
async fn a_link_that_only_one_end_lost_goes_down_and_up_at_both() {
    let (mut master, mut worker, flow) = relayed_pair().await;
    flow.send_replace(Flow::HalfCut);
    assert_eq!((master.down().await, master.up().await), (worker.id(), worker.id()));
    assert_eq!((worker.down().await, worker.up().await), (master.id(), master.id()));
    master.net.notify(worker.id(), 7).unwrap();
    assert_eq!(worker.notice().await, 7);
}

#[tokio::test]
async fn a_worker_returns_to_a_restarted_master() {
    let code = Code::generate();
    let first = master(&code);
    let mut again = config(&code, Role::Master, &[]);
    again.listen = Some(first.address());
    let mut worker = worker(&code, &[first.address()]);
    worker.up().await;
    drop(first);
    worker.down().await;
    // Another test's connection may hold the port for a moment.
    let (second, _events) = loop {
        match swing_net::start::<Talk>(again.clone()) {
            Ok(started) => break started,
            Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
        }
    };
    assert_eq!(worker.up().await, second.id());
}

#[tokio::test]
async fn neighbours_that_dial_each_other_get_one_link() {
    let code = Code::generate();
    let bystander = worker(&code, &[]);
    for _ in 0..8 {
        let (mut a, mut b) = (worker(&code, &[]), worker(&code, &[]));
        a.net.keep_connected(b.id(), vec![bystander.address(), b.address()]);
        b.net.keep_connected(a.id(), vec![a.address(), a.address()]);
        assert_eq!((a.up().await, b.up().await), (b.id(), a.id()));
        a.net.flush().await;
        a.net.notify(b.id(), 1).unwrap();
        b.net.notify(a.id(), 2).unwrap();
        assert_eq!((a.notice().await, b.notice().await), (2, 1));
    }
    assert!(bystander.events.is_empty());
}

#[tokio::test]
async fn on_a_slow_link_neither_a_file_nor_a_large_tuple_starves_the_rest() {
    let code = Code::generate();
    let mut master = master(&code);
    let mut worker = worker(&code, &[slow_relay(master.address()).await]);
    tokio::join!(master.up(), worker.up());
    let model = Bytes::from(vec![7; 10 << 20]);
    let id = FileId::of_bytes(&model);
    master.net.offer_file(id, FileContent::Bytes(model));
    let transfer = worker.net.fetch_file(master.id(), id, Keep::InMemory);

    // The last takes longer to cross than a silent device is given.
    for len in [100, 100, 100, 100, 130_000] {
        let response = master.net.request(worker.id(), 0, vec![0; len]);
        worker.request().await.2.respond(1, Bytes::new());
        assert_eq!(response.await, Ok((1, Bytes::new())));
    }
    assert!(transfer.now_or_never().is_none());
}
