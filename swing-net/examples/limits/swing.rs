//! This crate's requests, with admission and heartbeats on.

use std::{env, net::SocketAddr};

use bytes::Bytes;
use futures::{StreamExt, stream::FuturesUnordered};
use swing_net::{Code, Config, Event, Protocol, Role};

use crate::{Load, Outcome, Tally};

struct Echo;

impl Protocol for Echo {
    type Request = ();
    type Response = ();
    type Notice = ();
}

fn config(code: Code, role: Role, master: Option<SocketAddr>) -> Config {
    let (listen, masters) = (Some(([127, 0, 0, 1], 0).into()), Vec::from_iter(master.map(Into::into)));
    Config { code, role, listen, mdns: false, masters, cache_dir: env::temp_dir() }
}

pub async fn echo() -> Outcome<()> {
    let code = Code::generate();
    let (net, mut events) = swing_net::start::<Echo>(config(code.clone(), Role::Master, None))?;
    println!("{} {}", net.addresses()[0], code.reveal());
    while let Some(event) = events.recv().await {
        if let Event::Request { body, responder, .. } = event {
            responder.respond((), body);
        }
    }
    Ok(())
}

pub async fn measure(address: SocketAddr, code: Code, load: Load) -> Outcome<f64> {
    let (net, mut events) = swing_net::start::<Echo>(config(code, Role::Worker, Some(address)))?;
    let Some(Event::Up { peer, .. }) = events.recv().await else {
        return Err("the echo process did not admit this one".into());
    };
    let message = Bytes::from(vec![7; load.bytes]);
    let mut tally = Tally::start(load);
    let mut in_flight: FuturesUnordered<_> = (0..load.window).map(|_| net.request(peer, (), message.clone())).collect();
    while in_flight.next().await.transpose()?.is_some() && tally.count_and_go_on() {
        in_flight.push(net.request(peer, (), message.clone()));
    }
    Ok(tally.per_second())
}
