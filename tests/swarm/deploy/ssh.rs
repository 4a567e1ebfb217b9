//! `swarm.sh` against real sshd and runit, on hosts in namespaces, as a user who is not root.

use std::{fs, os::unix::fs::chown, path::PathBuf};

use tempfile::TempDir;

use super::{SWING, pack, script, small_program, tree};
use crate::{
    support::{Process, new_code, numbers, program},
    testbed::{Host, Lan},
};

const NOBODY: u32 = 65_534;

struct Server {
    host: Host,
    home: TempDir,
    _daemons: Process,
}

impl Server {
    fn new(lan: &Lan, key: &str) -> Self {
        let (host, home) = (lan.host(), tempfile::tempdir().unwrap());
        fs::create_dir_all("/run/sshd").unwrap();
        for folder in [home.path().into(), home.path().join("service"), home.path().join("tmp")] {
            fs::create_dir_all(&folder).unwrap();
            chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let as_user = format!(
            "setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups env -C {0} HOME={0} TMPDIR={0}/tmp",
            home.path().display()
        );
        let daemons = format!(
            "/usr/sbin/sshd -De -f /dev/null -h {key} -o AuthorizedKeysFile={key}.pub -o StrictModes=no \
               -o PidFile=none -o 'ForceCommand={as_user} sh -c \"$SSH_ORIGINAL_COMMAND\"' & \
             {as_user} runsvdir service & wait"
        );
        // In a namespace of processes, everything on the host ends when the test does.
        let alone = ["--pid", "--mount-proc", "--kill-child", "sh", "-c", &daemons];
        let daemons = program("unshare").args(alone).under(host.prefix()).start();
        daemons.wait_for_stderr("Server listening");
        Self { host, home, _daemons: daemons }
    }

    fn installed(&self, name: &str) -> PathBuf {
        self.home.path().join(".swing").join(name)
    }
}

#[test]
#[ignore = "needs root, iproute2, nftables, openssh-server and runit"]
fn a_swarm_is_installed_upgraded_during_a_run_and_removed() {
    let desk = tempfile::tempdir().unwrap();
    let at = |name: &str| desk.path().join(name);
    let key = at("key").display().to_string();
    program("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f", &key]).run().success();
    let lan = Lan::new();
    let (laptop, without_sshd) = (lan.host(), lan.host());
    let servers = [Server::new(&lan, &key), Server::new(&lan, &key)];
    let untouched = tree(servers[0].home.path());
    let live_hosts: String = servers.iter().map(|server| format!("{}\n", server.host.ip())).collect();
    let known = format!("* {}", fs::read_to_string(at("key.pub")).unwrap());
    fs::create_dir_all(at("app/lib")).unwrap();
    for (link, target) in [("app/out", "../key"), ("app/to-env", "lib/.env"), ("app/to-old", "lib/old.sh")] {
        std::os::unix::fs::symlink(target, at(link)).unwrap();
    }
    for (name, text) in [
        ("hosts", live_hosts.as_str()),
        ("with-dead", &format!("{}\n{live_hosts}", without_sshd.ip())),
        ("known", &known),
        ("ssh", &format!("IdentityFile {key}\nUserKnownHostsFile {}\n", at("known").display())),
        ("worker.toml", "slots = 1\n"),
        ("app/graph.toml", GRAPH),
        ("app/.gitignore", "*.pem\n"),
        ("app/lib/.env", ""),
        ("app/lib/key.pem", ""),
        ("app/lib/old.sh", ""),
        ("app/slow.sh", "while read -r line; do sleep 0.02; echo \"$line\"; done\n"),
    ] {
        fs::write(at(name), text).unwrap();
    }
    let code = new_code();
    let swarm = |words: &str| {
        let swarm = script("swarm.sh").args(words.split(' ')).args(["--ssh-config", "ssh"]);
        swarm.env("SWING_CODE", &code).dir(desk.path()).under(laptop.prefix())
    };
    let first = fs::read(SWING).unwrap();
    // Bytes after its end make another file of a program, without another build.
    let second = [&first[..], b"second"].concat();
    pack(&first, &at("first"));
    pack(&second, &at("second"));

    let install = "install with-dead --from first --config worker.toml --app app/graph.toml";
    assert_eq!(swarm(install).arg("--dry-run").run().exits(1).text().matches("would install").count(), 2);
    assert_eq!(tree(servers[0].home.path()), untouched);
    assert_eq!(swarm(install).run().exits(1).says("1 of 3").text().matches(": installed swing").count(), 2);
    assert_eq!(swarm(install).run().exits(1).text().matches(": unchanged").count(), 2);
    assert!(!program("ps").args(["-eww", "-o", "args"]).run().success().text().contains(&code));

    let has = |name: &str| servers[0].installed("app").join(name).exists();
    assert!(has("lib/old.sh") && has("to-old") && !["lib/.env", "lib/key.pem", "out", "to-env"].into_iter().any(has));
    fs::write(servers[0].installed("app/lib/written.db"), "").unwrap();
    fs::remove_file(at("app/lib/old.sh")).unwrap();

    let run = ["run", "app/graph.toml", "--input", "-", "--slots", "0", "--min-workers", "2"];
    let mut master = laptop.swing(run).env("SWING_CODE", &code).dir(desk.path()).start();
    let mut fed = 0;
    let mut keep_busy = |master: &mut Process| {
        master.feed((fed..fed + 20).map(|number| format!("{number}\n")).collect::<String>());
        master.wait_for_lines(fed.max(1));
        fed += 20;
    };
    keep_busy(&mut master);
    let mut upgrade = swarm("upgrade hosts --from second").start();
    while upgrade.is_running() {
        keep_busy(&mut master);
    }
    upgrade.finish().success();
    master.wait_for_nth_stderr(" joined", 4);
    let results = master.finish().success().json_lines();
    let lines: String = results.iter().map(|result| format!("{}\n", result["result"].as_str().unwrap())).collect();
    assert_eq!(lines, numbers(fed));

    swarm("upgrade hosts --from second --app app/graph.toml").run().success();
    assert!(has("lib/written.db") && !has("lib/old.sh"));

    pack(small_program(), &at("third"));
    let next_protocol = "tar -xzf *.gz && cd */ && sed -i 's/^protocol=.*/&0/' manifest && cd .. && \
                         tar -czf *.gz */ && sha256sum *.gz >$(echo *.sha256)";
    program("sh").args(["-c", next_protocol]).dir(at("third")).run().success();
    swarm("upgrade hosts --from third").run().exits(1).says("no device was touched");
    assert!(servers.iter().all(|server| fs::read(server.installed("program/swing")).unwrap() == second));

    assert_eq!(swarm("status hosts").run().success().text().matches(": running swing").count(), 2);
    assert!(swarm("logs hosts").run().success().text().contains("looking for a master, with 1 slot"));
    swarm("stop hosts").run().success();
    assert_eq!(swarm("status hosts").run().exits(1).text().matches(": stopped swing").count(), 2);
    for _twice in 0..2 {
        swarm("uninstall hosts").run().success();
        assert!(servers.iter().all(|server| tree(server.home.path()).lines().count() == untouched.lines().count()));
    }
}

const GRAPH: &str = r#"
[source.text]

[unit.slow]
from = "text"
command = "sh slow.sh"

[sink.out]
from = "slow"
"#;
