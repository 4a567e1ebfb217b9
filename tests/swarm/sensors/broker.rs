//! A Mosquitto of a test's own.

use crate::support::{Folder, Process, program};

pub struct Broker {
    pub process: Process,
    /// The words that run a program where the broker is.
    prefix: Vec<String>,
    address: String,
    _folder: Folder,
}

impl Broker {
    /// Listens at `address`, with further `settings`.
    pub fn start(prefix: Vec<String>, address: &str, settings: &str) -> Self {
        let (host, port) = address.split_once(':').unwrap();
        let settings = format!("listener {port} {host}\nlog_dest stderr\nlog_type all\n{settings}\n");
        let folder = Folder::with([("broker.conf", &*settings)]);
        let process = program("/usr/sbin/mosquitto").args(["-c", "broker.conf"]).under(&prefix).dir(&folder).start();
        process.wait_for_stderr(" running");
        Self { process, prefix, address: address.into(), _folder: folder }
    }

    pub fn wait_for_subscribers(&self, count: usize) {
        self.process.wait_for_nth_stderr("Sending SUBACK", count);
    }

    /// Returns once the broker has the message.
    pub fn publish(&self, topic: &str, message: &str, flags: &[&str]) {
        let (host, port) = self.address.split_once(':').unwrap();
        let publish = program("mosquitto_pub").args(["-h", host, "-p", port, "-q", "1", "-t", topic, "-m", message]);
        publish.args(flags).under(&self.prefix).run().success();
    }
}
