//! What the devices of a tree say to each other.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::ids::{DeviceId, Incarnation};

/// Measured times travel in microseconds.
pub(super) type Micros = u32;

pub(super) fn micros(time: Duration) -> Micros {
    time.as_micros().try_into().unwrap_or(Micros::MAX)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Message {
    /// From the master.
    Close(Close),
    /// Towards the master. A send with a serial number wants an ACK.
    Units {
        window: u64,
        units: Vec<Unit>,
        serial: Option<u32>,
    },
    Ack(u32),
    /// To the master, every few seconds.
    AskTime {
        part: Incarnation,
        /// Since the asker started. It comes back in the answer.
        asked: Duration,
        /// What its copy of the clock shows.
        time: Option<Duration>,
        /// To its possible parents.
        round_trips: Vec<(DeviceId, Micros)>,
    },
    Time {
        part: Incarnation,
        asked: Duration,
        time: Duration,
        start: Start,
    },
    /// The master has all that it wants of a device, which may now leave.
    Release(Incarnation),
}

/// Where a device's part begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Start {
    /// The first window that is wanted of it.
    pub window: u64,
    /// The window in which its replays begin. It is earlier if an earlier process has given some of them.
    pub replay: u64,
}

/// Ends a window, and any before it that the device has not heard of.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Close {
    pub window: u64,
    /// Nothing is wanted from this device for any earlier window.
    pub oldest: u64,
    /// With `None`, the device's own summary is wanted directly.
    pub role: Option<Role>,
}

/// What a device does in one window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Role {
    pub parent: DeviceId,
    /// `None` unless it is tasked.
    pub gather: Option<Gather>,
}

/// What a tasked device waits for before it merges.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gather {
    /// How many devices its subtree has, itself included.
    pub devices: u32,
    /// After this long it goes on with what it has, so a failure below it holds the others up no longer.
    pub within: Micros,
}

/// The summary of one or more devices' items in one window.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unit {
    pub covers: Vec<Cover>,
    pub summary: Bytes,
}

impl Unit {
    /// About how many bytes it adds to a message.
    pub(super) fn size(&self) -> u64 {
        const COVER_BYTES: usize = 30;
        (self.summary.len() + COVER_BYTES * self.covers.len()) as u64
    }
}

/// A device that a unit covers, and its news for the master.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cover {
    pub part: Incarnation,
    pub supply: Supply,
    pub costs: Measured,
}

/// How a device's inputs stood at the end of a window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Supply {
    /// They have all ended, and it has nothing for any later window.
    pub is_spent: bool,
    /// It has recorded items for later windows.
    pub has_more_recorded: bool,
    /// Its recorded items all have times, so that reading them again would put each in the same window.
    pub is_repeatable: bool,
    /// It had no room to keep this window's items.
    pub is_lost: bool,
}

/// A device's costs, once it has measured them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Measured {
    /// The time to merge one unit.
    pub compute: Option<Micros>,
    /// The nanoseconds that a byte takes to its parent, and at best from all its children together.
    pub transmit: Option<u32>,
    pub receive: Option<u32>,
    /// The bytes of its own unit.
    pub size: Option<u32>,
}
