//! Workers find masters by mDNS alone, in network namespaces.

use crate::{
    support::{Launch, new_code, numbers},
    testbed::{Host, Lan},
};

fn master(host: &Host, code: &str, workers: &str) -> Launch {
    host.swing(["map", "copy", "--slots", "0", "--min-workers", workers]).env("SWING_CODE", code).input(numbers(20))
}

fn worker(host: &Host, code: &str) -> Launch {
    host.swing(["join", code, "--unit", "copy=cat"])
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn workers_find_the_master_whichever_starts_first_and_then_the_next_one() {
    let (lan, code) = (Lan::new(), new_code());
    let [laptop, phone, pi] = [(); 3].map(|()| lan.host());
    let early = worker(&phone, &code).start();
    early.wait_for_stderr("looking for a master");
    let mut first = master(&laptop, &code, "2").start();
    first.wait_for_stderr(" joined");
    let _late = worker(&pi, &code).start();
    assert_eq!(first.finish().success().text(), numbers(20));

    for host in [&laptop, &pi] {
        assert_eq!(master(host, &code, "2").run().success().text(), numbers(20));
    }
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_neighbours_master_is_named_and_passed_over() {
    let (lan, ours) = (Lan::new(), new_code());
    let [laptop, neighbour, phone] = [(); 3].map(|()| lan.host());
    let theirs = master(&neighbour, &new_code(), "1").start();
    let worker = worker(&phone, &ours).start();
    worker.wait_for_stderr("code");
    assert_eq!(master(&laptop, &ours, "1").run().success().text(), numbers(20));
    assert_eq!(theirs.stdout(), "");
}
