//! The live aggregation tree: one summary of all devices' items for each window of time.
//!
//! ```text
//! items ─▶ Tray ─ sealed ─▶ Relay ─ units ─▶ Relay ─ units ─▶ Root ─▶ results
//!                             ▲                                 │
//!                             └───────────── closes ────────────┘
//! ```
//!
//! Windows follow one another on the master's clock, of which each device keeps a copy. A device's [`Tray`] therefore
//! files each item under the window in which it came, with or without a link. When a window is over the master closes
//! it, and each device's summary travels up the tree as one unit of the [`tasking`](crate::tasking) model. A unit names
//! the devices that it covers. The master takes each device once for each window, and asks directly for whatever it is
//! still owed, so a failure can delay a summary but never double it. One [`Aggregator`] on each device drives all this.

mod aggregator;
mod clock;
mod layout;
mod message;
mod meter;
mod relay;
mod root;
#[cfg(test)]
mod tests;
mod tray;

use std::{num::NonZero, time::Duration};

use serde::{Deserialize, Serialize};

pub use self::{
    aggregator::{Aggregator, Input, Output},
    message::Message,
    tray::{Order, Sealed, Tray},
};
use crate::tasking::{Algorithm, Coverage, Planner};

/// Shorter windows would be over before a message had crossed a Wi-Fi network.
pub const SHORTEST_WINDOW: Duration = Duration::from_millis(10);
/// Longer windows would lose too much with a device that leaves.
pub const LONGEST_WINDOW: Duration = Duration::from_secs(24 * 60 * 60);
/// Beyond this share of tasked devices, latency seldom falls further.
pub const DEFAULT_COVERAGE: Coverage = Coverage::new(0.3).expect("it is a share");
/// The most children of a device by default. The largest swarm can then fit in four hops.
pub const DEFAULT_FAN_OUT: NonZero<usize> = NonZero::new(4).expect("it is not zero");
/// How many windows a device keeps for a master that cannot take them yet.
pub const MAX_BACKLOG: u64 = 4096;

/// How a stream is aggregated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Aggregation {
    /// How long a window lasts, from [`SHORTEST_WINDOW`] to [`LONGEST_WINDOW`].
    pub window: Duration,
    /// Chooses the tasked devices.
    pub planner: Planner,
    /// Chooses each device's parent.
    pub shape: Shape,
    /// Ends the run after this many windows, if the inputs have not all ended by then.
    pub windows: Option<NonZero<u64>>,
}

impl Aggregation {
    /// Windows of this length, on a measured tree that `frontier` plans.
    pub fn every(window: Duration) -> Self {
        let planner = Planner::new(Algorithm::default(), DEFAULT_COVERAGE);
        Self { window, planner, shape: Shape::Measured { fan_out: DEFAULT_FAN_OUT }, windows: None }
    }
}

/// Where a tree's shape comes from. Its root is always the master.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Shape {
    /// Each device takes the quickest way to the master, by measured round trips.
    Measured {
        /// The most children of a device.
        fan_out: NonZero<usize>,
    },
    /// The names of devices and of their parents. A device whose parent is absent sends to its
    /// nearest ancestor that is there, or else to the master.
    Given(Vec<(String, String)>),
}

/// The result of one window.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window<S> {
    /// Which window it is, from 0.
    pub number: u64,
    /// The summary of every item that `devices` had in it.
    pub summary: S,
    /// The devices that it covers.
    pub devices: Vec<String>,
    /// The devices that no result for this window has covered so far, other than those that have said goodbye.
    pub missing: Vec<String>,
    /// Whether it follows an earlier result for this window, with what was missing from that.
    pub late: bool,
    /// When the window ended, as in RFC 3339, if any input is live.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<String>,
    /// How it was gathered.
    pub gathering: Gathering,
}

/// How a window's units came to the master.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gathering {
    /// From the window's close until the master had every unit.
    pub latency: Duration,
    /// The model's latency for the tree's measured costs, once all are measured.
    pub predicted: Option<Duration>,
    /// The bytes of the units that reached the master from other devices.
    pub root_bytes: u64,
    /// The tree, the master first.
    pub tree: Vec<Place>,
}

/// A device's place in the tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// Its name.
    pub device: String,
    /// Its parent's name; `None` for the master.
    pub parent: Option<String>,
    /// Whether it merges what it gets.
    pub tasked: bool,
    /// Its measured time to merge a unit.
    pub compute: Option<Duration>,
    /// Its measured time to send its own unit.
    pub transmit: Option<Duration>,
}
