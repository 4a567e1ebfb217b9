//! The addresses at which this worker has met its masters, for networks that pass no multicast.

use std::{fs, path::PathBuf};

use swing_actors::{Home, net::PeerAddress};

/// Each is dialled for as long as the worker runs. This covers a few masters on a few networks.
const KEPT: usize = 8;

/// The latest first.
pub(crate) fn load(home: &Home) -> Vec<PeerAddress> {
    let text = fs::read_to_string(path(home)).unwrap_or_default();
    text.lines().filter_map(|line| line.parse().ok()).take(KEPT).collect()
}

pub(crate) fn remember(home: &Home, master: PeerAddress) {
    let known = load(home);
    if known.first() == Some(&master) {
        return;
    }
    let latest = [&master].into_iter().chain(known.iter().filter(|other| **other != master)).take(KEPT);
    if let Err(error) = fs::write(path(home), latest.map(|address| format!("{address}\n")).collect::<String>()) {
        tracing::info!("cannot remember the master's address: {error}");
    }
}

pub(crate) fn forget(home: &Home) {
    let _ = fs::remove_file(path(home));
}

fn path(home: &Home) -> PathBuf {
    home.config_dir().join("masters")
}
