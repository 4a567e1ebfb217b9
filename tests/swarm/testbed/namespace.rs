//! A network namespace with no name, so that none is ever left behind.

use std::{
    fs::File,
    io::Read,
    os::fd::AsFd,
    process::{Child, Command, Stdio},
    thread,
};

use rustix::{
    ioctl::{Opcode, Updater, ioctl, opcode},
    thread::{LinkNameSpaceType, move_into_link_name_space},
};

/// Held open by a process that ends when its stdin closes.
pub struct Namespace {
    holder: Child,
}

impl Namespace {
    pub fn new() -> Self {
        let mut holder = Command::new("unshare")
            .args(["--net", "sh", "-c", "ip link set lo up && echo && exec cat"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("the testbed needs unshare, from util-linux");
        // Until the holder speaks it may still be in the machine's own namespace.
        let ready = holder.stdout.take().unwrap().read_exact(&mut [0]);
        ready.expect("the testbed needs root and iproute2");
        Self { holder }
    }

    pub fn pid(&self) -> u32 {
        self.holder.id()
    }

    pub fn prefix(&self) -> Vec<String> {
        vec!["nsenter".into(), format!("--net={}", self.path())]
    }

    /// Runs a command, split at spaces, inside.
    #[track_caller]
    pub fn run(&self, command: &str) {
        let prefix = self.prefix();
        let output = Command::new(&prefix[0]).args(&prefix[1..]).args(command.split_whitespace()).output().unwrap();
        assert!(output.status.success(), "`{command}` failed: {}", String::from_utf8_lossy(&output.stderr));
    }

    /// Makes an interface inside, whose Ethernet frames are read from and written to the file.
    pub fn tap(&self, name: &str) -> File {
        const TUNSETIFF: Opcode = opcode::write::<i32>(b'T', 202);
        const TAP_WITHOUT_PACKET_INFO: u16 = 0x1002;
        let mut request = [0u8; 40];
        request[..name.len()].copy_from_slice(name.as_bytes());
        request[16..18].copy_from_slice(&TAP_WITHOUT_PACKET_INFO.to_ne_bytes());
        self.inside(|| {
            let tap = File::options().read(true).write(true).open("/dev/net/tun").unwrap();
            // SAFETY: `request` has the size and layout of `struct ifreq`: a name, then flags.
            unsafe { ioctl(&tap, Updater::<TUNSETIFF, _>::new(&mut request)) }.unwrap();
            tap
        })
    }

    /// Runs `work` on a thread inside. Sockets that it opens stay inside.
    pub fn inside<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let namespace = File::open(self.path()).unwrap();
        let enter_and_work = || {
            move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
            work()
        };
        thread::scope(|scope| scope.spawn(enter_and_work).join().unwrap())
    }

    fn path(&self) -> String {
        format!("/proc/{}/ns/net", self.pid())
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        let _ = self.holder.kill();
        let _ = self.holder.wait();
    }
}
