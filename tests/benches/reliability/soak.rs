//! A long run of 32 peers with a fault every few seconds: nothing may be lost, and nothing may grow.

use std::{
    thread,
    time::{Duration, Instant},
};

use rand::random_range;

use crate::{
    rig::{BOTH, Footprint, Rig, Worker},
    testbed::{Host, Lan},
};

const WORKERS: usize = 31;
const FAULT_EVERY: Duration = Duration::from_secs(3);
/// Some faults end before the device is given up, and some after.
const FAULT_SECONDS: std::ops::Range<u64> = 1..15;

struct Peer {
    name: String,
    host: Host,
    worker: Worker,
    trouble: Option<(Fault, Instant)>,
}

#[derive(Clone, Copy)]
enum Fault {
    Kill,
    Stop,
    Freeze,
    Cut,
    Loss,
    NewAddress,
}

const FAULTS: [Fault; 6] = [Fault::Kill, Fault::Stop, Fault::Freeze, Fault::Cut, Fault::Loss, Fault::NewAddress];

/// Slow enough that 24 FPS keeps many of the workers busy.
fn start_worker(rig: &Rig, host: &Host, name: &str) -> Worker {
    Worker::start(rig.joining(host, name), BOTH, "sleep 0.2")
}

impl Peer {
    fn strike(&mut self, fault: Fault) {
        match fault {
            Fault::Kill => self.worker.process.kill(),
            Fault::Stop => self.worker.process.signal("TERM"),
            Fault::Freeze => self.worker.process.signal("STOP"),
            Fault::Cut => self.host.cut(),
            Fault::Loss => self.host.lose(20),
            Fault::NewAddress => self.host.change_address(),
        }
        self.trouble = Some((fault, Instant::now() + Duration::from_secs(random_range(FAULT_SECONDS))));
    }

    fn mend_if_due(&mut self, rig: &Rig) {
        match self.trouble.take_if(|(_, until)| *until <= Instant::now()) {
            Some((Fault::Kill | Fault::Stop, _)) => self.worker = start_worker(rig, &self.host, &self.name),
            Some((Fault::Freeze, _)) => self.worker.process.signal("CONT"),
            Some((Fault::Cut | Fault::Loss, _)) => self.host.mend(),
            Some((Fault::NewAddress, _)) | None => {}
        }
        assert!(self.trouble.is_some() || self.worker.process.is_running(), "{} ended by itself", self.name);
    }
}

pub fn run(minutes: u32) {
    let lan = Lan::new();
    let laptop = lan.host();
    let mut rig = Rig::start_on(&laptop, &["--min-workers", &WORKERS.to_string()]);
    let start_peer = |number| {
        let (name, host) = (format!("peer-{number}"), lan.host());
        Peer { worker: start_worker(&rig, &host, &name), name, host, trouble: None }
    };
    let mut peers: Vec<_> = (0..WORKERS).map(start_peer).collect();
    rig.flows();

    let (began, mut faults, mut footprints) = (Instant::now(), 0, Vec::new());
    for minute in 1..=minutes.max(1) {
        let minute_began = Instant::now();
        while began.elapsed().as_secs() < u64::from(minute) * 60 {
            peers.iter_mut().for_each(|peer| peer.mend_if_due(&rig));
            // The first worker is spared, so that its footprint covers the whole run.
            let victim = &mut peers[random_range(1..WORKERS)];
            if victim.trouble.is_none() {
                victim.strike(FAULTS[random_range(0..FAULTS.len())]);
                faults += 1;
                thread::sleep(FAULT_EVERY);
            }
        }
        let now = [&rig.master, &peers[0].worker.process].map(Footprint::of);
        let (delivered, fed, pause) = (rig.delivered(), rig.fed(), rig.longest_pause(minute_began));
        println!("minute {minute}: {faults} faults, {delivered} of {fed} results, longest pause {pause:.2?}");
        println!("  master {:?}\n  worker {:?}", now[0], now[1]);
        footprints.push(now);
    }
    rig.finish();
    println!("all {} results came once and in order", rig.delivered());

    let (early, late) = (footprints[footprints.len() / 4], footprints[footprints.len() - 1]);
    for (early, late) in early.into_iter().zip(late) {
        let is_flat = late.kilobytes <= early.kilobytes * 5 / 4
            && late.threads <= early.threads + 4
            && late.descriptors <= early.descriptors + WORKERS as u64 / 2;
        assert!(is_flat, "a process grew from {early:?} to {late:?}");
    }
}
