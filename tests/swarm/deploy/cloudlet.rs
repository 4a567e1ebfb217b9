//! The paper's cloudlet: a server on another subnet, behind NAT as a container is.

use std::fs;

use crate::{
    support::{numbers, program},
    testbed::{Host, Lan},
};

fn shell(host: &Host, script: &str) {
    program("sh").args(["-ec", script]).under(host.prefix()).run().success();
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_server_behind_nat_joins_by_host_name() {
    let (office, cluster) = (Lan::new(), Lan::new());
    let (laptop, router, server) = (office.host(), office.host(), cluster.host());
    let gateway = cluster.adopt(&router);
    shell(
        &router,
        "echo 1 >/proc/sys/net/ipv4/ip_forward
         nft 'add table nat; add chain nat out { type nat hook postrouting priority 100; masquerade; }'",
    );
    shell(&server, &format!("ip route replace default via {}", gateway.ip()));
    let hosts = tempfile::NamedTempFile::new().unwrap();
    fs::write(&hosts, format!("{} laptop.example\n", laptop.ip())).unwrap();
    let with_hosts = format!(r#"mount --bind {} /etc/hosts && exec "$@""#, hosts.path().display());
    let mut prefix = server.prefix();
    prefix.extend(["unshare", "--mount", "sh", "-c", &with_hosts, "sh"].map(String::from));

    let mut master = laptop.swing(["map", "same", "--slots", "0"]).input(numbers(100)).start();
    let join = ["join", "--peer", "laptop.example", "--no-mdns", "--unit", "same=cat"];
    let _worker = server.swing(join).env("SWING_CODE", master.join_command().code).under(prefix).start();
    assert_eq!(master.finish().success().text(), numbers(100));
}
