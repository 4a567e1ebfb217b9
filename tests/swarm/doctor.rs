//! `swing doctor`.

use std::{
    fs,
    net::{TcpListener, TcpStream},
    os::unix::fs::PermissionsExt,
};

use crate::support::{Finished, Launch, swing};

/// A folder of stand-ins for Termux's commands.
pub struct Phone(tempfile::TempDir);

impl Phone {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn with(self, command: &str, script: &str) -> Self {
        let path = self.0.path().join(command);
        // A shell writes it: a file that this process has open while another thread forks cannot be run.
        let write = ["-c", r#"printf '#!/bin/sh\n%s\n' "$1" > "$0""#, path.to_str().unwrap(), script];
        assert!(std::process::Command::new("sh").args(write).status().unwrap().success());
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    pub fn with_battery(json: &str) -> Self {
        Self::new().with("termux-battery-status", &format!("echo '{json}'"))
    }

    pub fn runs(&self, launch: Launch) -> Launch {
        let path = format!("{}:{}", self.0.path().display(), std::env::var("PATH").unwrap());
        launch.env("TERMUX_VERSION", "0.118").env("PATH", path)
    }
}

/// A port that this test holds, at which nothing listens: the near end of a connection to itself.
pub struct ClosedPort {
    stream: TcpStream,
    _listener: TcpListener,
}

impl ClosedPort {
    pub fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        Self { stream: TcpStream::connect(listener.local_addr().unwrap()).unwrap(), _listener: listener }
    }

    pub fn address(&self) -> String {
        self.stream.local_addr().unwrap().to_string()
    }
}

/// A doctor that stays on loopback, and finds no programs and no models.
fn doctor(args: &[&str]) -> Launch {
    swing(["doctor", "--listen", "127.0.0.1:0"]).args(args).env("PATH", "").env("SWING_MODELS", "")
}

/// Asserts that there is a finding of that level and subject, whose text or fix holds `text`.
#[track_caller]
fn assert_finds(doctor: &Finished, level: &str, subject: &str, text: &str) {
    let report = doctor.text().replace("\n   ", " ");
    let is_it = |line: &str| line.starts_with(&format!("{level:<4}  {subject} ")) && line.contains(text);
    assert!(report.lines().any(is_it), "no {level} on {subject} with {text:?} in\n{report}");
    let lacks_a_fix = |line: &str| (line.starts_with("warn") || line.starts_with("FAIL")) && !line.contains("fix: ");
    assert!(!report.lines().any(lacks_a_fix), "{report}");
}

#[test]
fn what_only_some_apps_need_is_a_warning_with_its_fix() {
    let found = doctor(&[]).run().success();
    assert_finds(&found, "warn", "code", "swing join CODE");
    assert_finds(&found, "warn", "models", "swing models fetch");
    assert_finds(&found, "warn", "ffmpeg", "install");
    assert_finds(&found, "warn", "Apertium", "apertium-eng-spa");
}

#[test]
#[ignore = "needs ffmpeg, Apertium and the models"]
fn a_device_that_has_everything_is_told_so() {
    let found = swing(["doctor", "--listen", "127.0.0.1:0"]).run().success();
    assert_finds(&found, "ok", "models", "face");
    assert_finds(&found, "ok", "ffmpeg", "version");
    assert_finds(&found, "ok", "Apertium", "días");
}

#[test]
fn a_master_is_checked_without_joining_its_run() {
    let mut master = swing(["map", "same", "--unit", "same=cat"]).start();
    let join = master.join_command();
    let right = doctor(&[&join.code, "--peer", &join.peer]).run().success();
    assert_finds(&right, "ok", "master", "admits this device");
    assert!(!right.text().contains(&join.code));

    let other_code = swing(["code"]).run().text();
    let wrong = doctor(&[other_code.trim(), "--peer", &join.peer]).run().exits(1);
    assert_finds(&wrong, "FAIL", "master", "the code is wrong");
    assert_finds(&doctor(&["--peer", &join.peer]).run().exits(1), "FAIL", "master", "has no code");
    assert_finds(&doctor(&["not-a-code"]).run().exits(1), "FAIL", "code", "swing code");
    assert!(!master.finish().success().stderr.contains("joined"));
    let closed = ClosedPort::new();
    assert_finds(&doctor(&["--peer", &closed.address()]).run().exits(1), "FAIL", "master", "nothing listens");
}

#[test]
fn a_phones_settings_are_checked() {
    let check = |phone: Phone| phone.runs(doctor(&[])).env("PATH", phone.0.path()).run().success();
    let bare = check(Phone::new().with("getprop", r#"case "$1" in *sdk) echo 34;; esac"#));
    assert_finds(&bare, "warn", "Termux:API", "pkg install termux-api");
    assert_finds(&bare, "warn", "wake lock", "termux-tools");
    assert_finds(&bare, "warn", "Android", "Disable child process restrictions");

    let ready = Phone::with_battery(r#"{"percentage": 64}"#).with("termux-wake-lock", "");
    let ready = check(ready.with("getprop", r#"case "$1" in *sdk) echo 34;; *) echo false;; esac"#));
    assert_finds(&ready, "ok", "Termux:API", "64%");
    assert_finds(&ready, "ok", "Android", "does not kill");
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn blocked_multicast_is_told_from_working_multicast() {
    let lan = crate::testbed::Lan::new();
    let (laptop, phone) = (lan.host(), lan.host());
    let master = laptop.swing(["map", "same", "--unit", "same=cat"]).start();
    let join = master.join_command();
    let check = || phone.swing(["doctor", &join.code]).env("SWING_MODELS", "").run().success();
    // The search is short, and on a loaded machine may end before the master has answered.
    let open = crate::support::poll(|| Some(check()).filter(|found| found.text().contains("admits"))).unwrap();
    assert_finds(&open, "ok", "interfaces", &phone.ip().to_string());
    assert_finds(&open, "ok", "multicast", "other devices heard: 1");

    lan.block_multicast();
    let blocked = check();
    assert_finds(&blocked, "warn", "multicast", "--peer");
    assert_finds(&blocked, "warn", "master", "none was found");
}
