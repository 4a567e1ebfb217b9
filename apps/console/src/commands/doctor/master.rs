//! Meets masters as a worker would, as far as admission, without taking part in their runs.

use std::{
    io::ErrorKind,
    net::{SocketAddr, TcpStream, ToSocketAddrs},
    time::Duration,
};

use anyhow::Result;
use serde::de::IgnoredAny;
use swing_actors::Home;
use swing_actors::net::{Code, Config, Event, PeerAddress, Protocol, Refusal, Role};

use super::Finding;

/// A sleepy phone's Wi-Fi answers well within this.
const CONNECT_WITHIN: Duration = Duration::from_secs(4);
/// Admission takes a few round trips, on a master that may be very busy.
const ADMIT_WITHIN: Duration = Duration::from_secs(15);

/// Without that permission, macOS 15 and later answers "no route to host", and drops multicast in silence.
pub(crate) const ALLOW_LOCAL_NETWORK: &str =
    "allow this terminal in System Settings > Privacy & Security > Local Network";

/// Sends nothing, and reads nothing of what it gets.
struct Mute;

#[derive(serde::Serialize, serde::Deserialize)]
#[serde(from = "IgnoredAny")]
struct Unread;

impl From<IgnoredAny> for Unread {
    fn from(_: IgnoredAny) -> Self {
        Self
    }
}

impl Protocol for Mute {
    type Request = Unread;
    type Response = Unread;
    type Notice = Unread;
}

/// A master, and why it did not admit this device, if it did not.
pub(super) type Met = (SocketAddr, Option<Refusal>);

/// How this device looks for masters.
pub(super) struct Search {
    pub code: Option<Code>,
    pub listen: Option<SocketAddr>,
    pub home: Home,
}

impl Search {
    /// The answer of `peer` or, with none, those of all that mDNS finds within `limit`.
    pub fn meet(&self, peer: Option<&PeerAddress>, limit: Duration) -> Result<Vec<Met>> {
        let config = Config {
            // Any code shows whether a master is there, and of which version.
            code: self.code.clone().unwrap_or_else(Code::generate),
            role: Role::Worker,
            listen: self.listen,
            mdns: peer.is_none(),
            masters: peer.into_iter().cloned().collect(),
            cache_dir: self.home.cache_dir().into(),
        };
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let (_net, mut events) = swing_actors::net::start::<Mute>(config)?;
            let (deadline, mut met) = (tokio::time::Instant::now() + limit, Vec::new());
            while let Ok(Some(event)) = tokio::time::timeout_at(deadline, events.recv()).await {
                let answer = match event {
                    Event::Up { address, role: Role::Master, .. } => (address, None),
                    Event::Refused { address, reason, role: Role::Master, .. } => (address, Some(reason)),
                    _ => continue,
                };
                if !met.contains(&answer) {
                    met.push(answer);
                }
                if peer.is_some() {
                    break;
                }
            }
            Ok(met)
        })
    }

    /// `refused` is the kind of finding for a master that does not admit this device.
    pub fn judge(&self, (address, refusal): Met, refused: fn(&str, String, String) -> Finding) -> Finding {
        let Some(refusal) = refusal else {
            return Finding::ok("master", format_args!("{address} admits this device: same code, same protocol"));
        };
        let message = refusal.to_string();
        let (cause, fix) = message.split_once("; ").unwrap_or((&message, "see the master's own messages"));
        let cause =
            if refusal == Refusal::WrongCode && self.code.is_none() { "this device has no code" } else { cause };
        refused("master", format!("{address} answers, but {cause}"), fix.into())
    }
}

pub(super) fn check(search: &Search, peer: &PeerAddress) -> Finding {
    let fail = |detail: String, fix: &str| Finding::failure("master", detail, fix);
    let addresses = match peer.to_string().to_socket_addrs() {
        Ok(addresses) => addresses,
        Err(error) => {
            return fail(format!("cannot find {peer}: {error}"), "give --peer the IP address that it printed");
        }
    };
    // A name may have several addresses, of which one is enough.
    let errors = addresses.map(|address| TcpStream::connect_timeout(&address, CONNECT_WITHIN).err());
    match errors.collect::<Option<Vec<_>>>().and_then(|errors| errors.into_iter().next()) {
        Some(error) if error.kind() == ErrorKind::ConnectionRefused => {
            let fix = "start `swing run` there, and give --peer the address and port that it prints";
            return fail(format!("nothing listens at {peer}"), fix);
        }
        Some(error) => {
            return fail(format!("cannot reach {peer}: {error}"), &way_through(error.kind(), std::env::consts::OS));
        }
        None => {}
    }
    match search.meet(Some(peer), ADMIT_WITHIN).map(|met| met.first().copied()) {
        Ok(Some(met)) => search.judge(met, Finding::failure),
        Ok(None) => {
            let fix = "give --peer the address in the master's join command, not its dashboard's";
            fail(format!("what listens at {peer} does not answer as a Swing master"), fix)
        }
        Err(error) => fail(format!("{error:#}"), "check --listen"),
    }
}

/// What to do about a master that a connection does not reach.
fn way_through(error: ErrorKind, os: &str) -> String {
    let usual = "put both on one network, allow that TCP port in the master's firewall, and turn off the access \
                 point's client isolation";
    if os == "macos" && error == ErrorKind::HostUnreachable {
        return format!("{ALLOW_LOCAL_NETWORK}; or {usual}");
    }
    usual.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_route_to_host_on_a_mac_names_the_permission() {
        assert!(way_through(ErrorKind::HostUnreachable, "macos").contains("Local Network"));
        assert!(!way_through(ErrorKind::TimedOut, "macos").contains("Local Network"));
        assert!(!way_through(ErrorKind::HostUnreachable, "linux").contains("Local Network"));
    }
}
