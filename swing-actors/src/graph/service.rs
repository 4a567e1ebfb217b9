//! Services: parts of an app that talk between devices in their own pattern, as a tree does.

use std::{rc::Rc, time::Duration};

use bytes::Bytes;
use swing_protocol::ids::DeviceId;

/// Runs on every member of a run. A run's services share one thread, which has an actix arbiter.
pub trait Service: 'static {
    /// The run's members, this device among them, each time that they change.
    fn members(&mut self, members: &[Neighbour]);

    /// A message from the same service on another device.
    fn message(&mut self, from: DeviceId, message: Bytes);

    /// The run has been asked to end.
    fn drain(&mut self) {}
}

/// A member of a run, as seen from this device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Neighbour {
    /// Its id.
    pub id: DeviceId,
    /// Its name.
    pub name: String,
    /// Whether it is the run's master.
    pub master: bool,
    /// Whether this device has a connection to it that is not suspected. True for this device.
    pub reachable: bool,
    /// Whether it has opened its inputs.
    pub ready: bool,
    /// Those inputs.
    pub feeds: Vec<Feed>,
}

/// One open input of a member.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Feed {
    /// The name that its tuples carry as their [`Origin`](super::Origin).
    pub name: String,
    /// Whether it waits for no one.
    pub live: bool,
    /// Whether some sink has yet to see its end.
    pub flowing: bool,
    /// The names of the sinks that it leads to.
    pub sinks: Vec<String>,
}

/// A service's way to the other devices.
pub type Link = Rc<dyn Links>;

/// What a [`Link`] can do.
pub trait Links {
    /// This device.
    fn me(&self) -> DeviceId;

    /// The run's master.
    fn master(&self) -> DeviceId;

    /// Keeps a connection to a member from now on. Members are always connected to the master.
    fn connect(&self, to: DeviceId);

    /// Sends a message. Messages over one connection arrive in order; they are lost if it breaks.
    /// Without a connection they go by way of the master.
    fn send(&self, to: DeviceId, message: Bytes);

    /// The measured round trip to a connected member.
    fn round_trip(&self, to: DeviceId) -> Option<Duration>;

    /// Closes every source, so that the run ends once what they have given is delivered.
    fn end_run(&self);
}
