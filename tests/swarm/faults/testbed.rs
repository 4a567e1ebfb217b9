//! Shows that the faults are real, since a test of Swing passes just as well when they are not.

use std::{
    net::{Ipv4Addr, UdpSocket},
    time::{Duration, Instant},
};

use crate::support::wait_until;
use crate::testbed::{Host, Lan};

const GROUP: Ipv4Addr = Ipv4Addr::new(224, 0, 0, 251);

/// Sends `count` datagrams of 1000 bytes, and gives how many arrive before a short silence.
fn arrivals(from: &Host, to: &Host, address: Ipv4Addr, count: usize) -> usize {
    let [sender, receiver] = [from, to].map(|host| host.inside(|| UdpSocket::bind("0.0.0.0:0").unwrap()));
    receiver.join_multicast_v4(&GROUP, &to.ip()).unwrap();
    receiver.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
    for _ in 0..count {
        let _ = sender.send_to(&[0; 1000], (address, receiver.local_addr().unwrap().port()));
    }
    (0..count).take_while(|_| receiver.recv(&mut [0]).is_ok()).count()
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn links_drop_what_they_are_told_to() {
    let lan = Lan::new();
    let (a, b) = (lan.host(), lan.host());
    let passing = |count| arrivals(&a, &b, b.ip(), count);
    let wait_until_whole = || wait_until("everything passes", || passing(60) == 60);
    wait_until_whole();

    b.cut();
    assert_eq!(passing(1), 0);
    b.lose(50);
    wait_until("some pass and some do not", || (1..60).contains(&passing(60)));
    b.mend();
    b.limit(100);
    wait_until("a burst overflows the queue", || (1..30).contains(&passing(60)));
    b.unlimit();
    b.change_address();
    wait_until_whole();

    wait_until("multicast passes", || arrivals(&a, &b, GROUP, 1) == 1);
    lan.block_multicast();
    assert_eq!(arrivals(&a, &b, GROUP, 1), 0);
    wait_until_whole();
    lan.separate(&a, &b);
    assert_eq!(passing(1), 0);
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_distant_host_gets_nothing_early() {
    let (lan, delay) = (Lan::new(), Duration::from_millis(60));
    let (near, far) = (lan.host(), lan.distant_host(Duration::ZERO));
    wait_until("the line carries", || arrivals(&near, &far, far.ip(), 1) == 1);
    far.delay(delay);
    wait_until("a delayed datagram arrives", || {
        let sent = Instant::now();
        let arrived = arrivals(&near, &far, far.ip(), 1) == 1;
        assert!(sent.elapsed() >= delay);
        arrived
    });
}
