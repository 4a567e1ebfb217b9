//! Links that go silent, lose packets, crawl or do not exist.

use std::{thread, time::Duration};

use super::{
    rig::{BOTH, NO_DEADLINE, Rig, Worker},
    workers::PAST_EVICTION,
};
use crate::testbed::{Host, Lan, without_netlink};

/// A worker that is told the master's address.
fn dialling(rig: &Rig, master: &Host, host: &Host, name: &str, units: &[&str]) -> Worker {
    Worker::start(rig.joining(host, name).args(["--peer", &master.ip().to_string()]), units, "")
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_worker_whose_link_goes_silent_is_passed_over_and_later_works_again() {
    let lan = Lan::new();
    let [laptop, phone, pi] = [(); 3].map(|()| lan.host());
    let mut rig = Rig::start_on(&laptop, &NO_DEADLINE);
    let walker = rig.worker_on(&phone, "walker", BOTH);
    rig.flows();
    walker.hold();
    let mut spare = rig.worker_on(&pi, "spare", BOTH);
    rig.joined("spare", 1);
    phone.cut();
    walker.release();
    rig.flows();
    rig.master.wait_for_stderr("walker left");
    phone.mend();
    spare.process.kill();
    rig.flows();
    rig.finish();
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn devices_find_each_other_again_when_an_address_changes() {
    let lan = Lan::new();
    let [laptop, phone, pi] = [(); 3].map(|()| lan.host());
    let mut rig = Rig::start_on(&laptop, &[]);
    let _workers = [rig.worker_on(&phone, "phone", &["first"]), rig.worker_on(&pi, "pi", &["second"])];
    rig.flows();
    for host in [&phone, &laptop] {
        host.change_address();
        rig.flows();
    }
    rig.finish();
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn with_multicast_blocked_and_workers_kept_apart_the_master_is_the_route() {
    let lan = Lan::new();
    let [laptop, phone, pi] = [(); 3].map(|()| lan.host());
    lan.block_multicast();
    lan.separate(&phone, &pi);
    let mut rig = Rig::start_on(&laptop, &[]);
    let _first = dialling(&rig, &laptop, &phone, "phone", &["first"]);
    let _second = dialling(&rig, &laptop, &pi, "pi", &["second"]);
    rig.flows();
    rig.finish_with_everyone();
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_hotspot_with_no_default_route_serves_both_its_networks() {
    let (wifi, cable) = (Lan::new(), Lan::new());
    let (hotspot, phone, pi) = (wifi.host(), wifi.host(), cable.host());
    let hotspot_on_cable = cable.adopt(&hotspot);
    hotspot.drop_default_route();
    let mut rig = Rig::start_on(&hotspot, &[]);
    for side in [&hotspot, &hotspot_on_cable] {
        rig.master.wait_for_stderr(&format!("{}:", side.ip()));
    }
    let _workers = [rig.worker_on(&phone, "phone", &["first"]), rig.worker_on(&pi, "pi", &["second"])];
    rig.flows();
    rig.finish_with_everyone();
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn devices_that_may_not_watch_their_interfaces_still_work() {
    let lan = Lan::new();
    let (laptop, phone) = (lan.host(), lan.host());
    let mut rig = Rig::launch(laptop.swing(["run"]), &[], |master| without_netlink(|| master.start()));
    rig.master.wait_for_stderr("mDNS cannot start");
    let address = rig.master.join_command().peer;
    assert!(address.starts_with(&format!("{}:", laptop.ip())), "{address}");
    let joining = rig.joining(&phone, "phone").args(["--peer", &address]);
    let _worker = without_netlink(|| Worker::start(joining, BOTH, ""));
    rig.flows();
    rig.finish_with_everyone();
}

/// The only worker is behind a link that `impair` spoils for longer than eviction takes.
fn loses_nothing_and_nobody(host: impl Fn(&Lan) -> Host, padding: usize, impair: impl Fn(&Host)) {
    let lan = Lan::new();
    let (laptop, phone) = (lan.host(), host(&lan));
    let mut rig = Rig::start_on(&laptop, &NO_DEADLINE);
    let _worker = dialling(&rig, &laptop, &phone, "phone", BOTH);
    rig.flows();
    impair(&phone);
    rig.pad(padding);
    thread::sleep(PAST_EVICTION / 2);
    rig.pad(0);
    thread::sleep(PAST_EVICTION / 2);
    rig.finish_with_everyone();
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_fifth_of_the_packets_are_lost() {
    loses_nothing_and_nobody(Lan::host, 0, |phone| phone.lose(20));
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn tuples_come_faster_than_a_distant_link_of_100_kbit_carries_them() {
    loses_nothing_and_nobody(|lan| lan.distant_host(Duration::from_millis(50)), 700, |phone| phone.limit(100));
}
