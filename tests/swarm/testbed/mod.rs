//! Several hosts on one machine: network namespaces on a bridge, with links that can be limited,
//! delayed, made lossy and cut during a run. It needs Linux, root, iproute2 and nftables.
//!
//! ```ignore
//! let lan = Lan::new();
//! let (laptop, phone) = (lan.host(), lan.host());
//! let master = laptop.swing(["map", "up", "--slots", "0"]).start();
//! let worker = phone.swing(["join", &master.join_command().code, "--unit", "up=cat"]).start();
//! phone.limit(100);
//! ```
//!
//! No namespace has a way out to the machine's own network, and each ends with the test's process.

mod delay;
mod namespace;
mod netlink;

use std::{
    cell::Cell,
    ffi::OsStr,
    net::Ipv4Addr,
    rc::Rc,
    sync::atomic::{AtomicU8, Ordering::Relaxed},
    time::Duration,
};

use delay::DelayLine;
use namespace::Namespace;
pub use netlink::without_netlink;

use crate::support::{Launch, swing};

/// One bridge, and the addresses `10.N.0.0/16`.
#[derive(Clone)]
pub struct Lan(Rc<Bridge>);

struct Bridge {
    namespace: Namespace,
    subnet: u8,
    last_number: Cell<u16>,
}

/// A device, as seen from one [`Lan`]. Faults act on its link to that one, in both directions.
pub struct Host {
    namespace: Rc<Namespace>,
    lan: Lan,
    /// The host's end of the link.
    interface: String,
    /// The bridge's end, and the name of the nftables chain for it.
    port: String,
    ip: Cell<Ipv4Addr>,
    delay: Option<DelayLine>,
}

impl Default for Lan {
    fn default() -> Self {
        Self::new()
    }
}

impl Lan {
    /// A network with no hosts yet.
    pub fn new() -> Self {
        static SUBNETS: AtomicU8 = AtomicU8::new(0);
        let namespace = Namespace::new();
        namespace.run("ip link add lan up type bridge mcast_snooping 0");
        namespace.run("nft add table bridge faults");
        namespace.run("nft add chain bridge faults forward { type filter hook forward priority 0 ; }");
        Self(Rc::new(Bridge { namespace, subnet: SUBNETS.fetch_add(1, Relaxed), last_number: Cell::new(0) }))
    }

    /// A new host, whose default route is this network.
    pub fn host(&self) -> Host {
        self.plug(Rc::new(Namespace::new()), None).with_default_route()
    }

    /// A new host whose packets take this long each way. [`Host::delay`] changes that.
    pub fn distant_host(&self, delay: Duration) -> Host {
        self.plug(Rc::new(Namespace::new()), Some(delay)).with_default_route()
    }

    /// Gives a host of another network a second interface, on this one. It forwards nothing.
    pub fn adopt(&self, host: &Host) -> Host {
        self.plug(host.namespace.clone(), None)
    }

    /// Drops all multicast, as many access points do.
    pub fn block_multicast(&self) {
        self.nft("add rule bridge faults forward ip daddr 224.0.0.0/4 drop");
    }

    /// Drops all between two hosts, which still reach the others.
    pub fn separate(&self, one: &Host, other: &Host) {
        for (from, to) in [(&one.port, &other.port), (&other.port, &one.port)] {
            self.nft(&format!("add rule bridge faults forward iifname {from} oifname {to} drop"));
        }
    }

    fn plug(&self, namespace: Rc<Namespace>, delay: Option<Duration>) -> Host {
        let bridge = &self.0.namespace;
        let ip = self.next_ip();
        let (interface, port) = (format!("eth{}", self.0.subnet), format!("port{}", self.0.last_number.get()));
        let delay = delay.map(|delay| DelayLine::new(namespace.tap(&interface), bridge.tap(&port), delay));
        if delay.is_none() {
            bridge.run(&format!("ip link add {port} type veth peer name {interface} netns {}", namespace.pid()));
        }
        bridge.run(&format!("ip link set {port} master lan up"));
        // Without this a packet is up to 64 kB, and neither loss nor a rate means what it should.
        namespace.run(&format!("ip link set {interface} gso_max_segs 1 up"));
        namespace.run(&format!("ip address add {ip}/16 dev {interface}"));
        self.nft(&format!(
            "add chain bridge faults {port} ; \
             add rule bridge faults forward iifname {port} jump {port} ; \
             add rule bridge faults forward oifname {port} jump {port}"
        ));
        Host { namespace, lan: self.clone(), interface, port, ip: Cell::new(ip), delay }
    }

    fn next_ip(&self) -> Ipv4Addr {
        self.0.last_number.set(self.0.last_number.get() + 1);
        let [high, low] = self.0.last_number.get().to_be_bytes();
        Ipv4Addr::new(10, self.0.subnet, high, low)
    }

    fn nft(&self, script: &str) {
        self.0.namespace.run(&format!("nft {script}"));
    }
}

impl Host {
    /// The `swing` binary on this host, listening on all its interfaces and with mDNS on.
    pub fn swing(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Launch {
        swing(args).under(self.prefix())
    }

    /// The words that run a program on this host, for [`Launch::under`].
    pub fn prefix(&self) -> Vec<String> {
        self.namespace.prefix()
    }

    /// Runs `work` on a thread of this host. Sockets and processes that it makes stay there.
    pub fn inside<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.namespace.inside(work)
    }

    /// Its address on this network.
    pub fn ip(&self) -> Ipv4Addr {
        self.ip.get()
    }

    /// Limits the link to so many kilobits a second each way.
    pub fn limit(&self, kilobits: u32) {
        self.shape(kilobits, (kilobits * 2).max(3200), "400ms");
    }

    /// The same with small packets, next to no burst and a deep queue, so that a message on an idle link takes as
    /// long as its size says. Call it first before the host connects.
    pub fn pace(&self, kilobits: u32) {
        self.namespace.run(&format!("ip link set {} mtu 760", self.interface));
        self.shape(kilobits, 800, "5s");
    }

    /// Undoes [`Self::limit`].
    pub fn unlimit(&self) {
        self.namespace.run(&format!("tc qdisc del dev {} root", self.interface));
        self.lan.0.namespace.run(&format!("tc qdisc del dev {} root", self.port));
    }

    /// Changes the delay of a [`Lan::distant_host`].
    pub fn delay(&self, delay: Duration) {
        self.delay.as_ref().expect("only a distant host has a delay").set(delay);
    }

    /// Drops this share of IP packets at random, each way.
    pub fn lose(&self, percent: u8) {
        self.filter(&format!("ether type ip numgen random mod 100 < {percent} drop"));
    }

    /// Drops everything in silence, as when a phone is carried out of range.
    pub fn cut(&self) {
        self.filter("drop");
    }

    /// Undoes [`Self::lose`] and [`Self::cut`].
    pub fn mend(&self) {
        self.filter("continue");
    }

    /// Takes a new address and gives up the old one, as after a new DHCP lease.
    pub fn change_address(&self) {
        let old = self.ip.replace(self.lan.next_ip());
        self.namespace.run(&format!("ip address del {old}/16 dev {}", self.interface));
        self.namespace.run(&format!("ip address add {}/16 dev {}", self.ip(), self.interface));
    }

    /// Leaves it only the routes to its own networks, like a hotspot with no uplink.
    pub fn drop_default_route(&self) {
        self.namespace.run("ip route del default");
    }

    fn shape(&self, kilobits: u32, burst: u32, queue: &str) {
        let shape = |device| {
            format!("tc qdisc replace dev {device} root tbf rate {kilobits}kbit burst {burst} latency {queue}")
        };
        self.namespace.run(&shape(&self.interface));
        self.lan.0.namespace.run(&shape(&self.port));
    }

    fn with_default_route(self) -> Self {
        self.namespace.run(&format!("ip route add default dev {}", self.interface));
        self
    }

    fn filter(&self, rule: &str) {
        self.lan.nft(&format!("flush chain bridge faults {0} ; add rule bridge faults {0} {rule}", self.port));
    }
}
