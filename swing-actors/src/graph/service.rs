//! Services: parts of an app that talk between devices in their own pattern, as a tree does.

use std::{rc::Rc, time::Duration};

use bytes::Bytes;
use swing_protocol::ids::DeviceId;
pub use swing_protocol::membership::{Feed, Neighbour};

/// Runs on every member of a run. A run's services share one thread, which has an actix arbiter.
pub trait Service: 'static {
    /// The run's members, this device among them, each time that they change.
    fn members(&mut self, members: &[Neighbour]);

    /// A message from the same service on another device.
    fn message(&mut self, from: DeviceId, message: Bytes);

    /// The run has been asked to end.
    fn drain(&mut self) {}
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

    /// Says whether the service has something that would be lost if this device left now. A device that is told to
    /// leave waits a few seconds for its services, and its status is 1 if one still holds something.
    fn hold(&self, holds: bool);

    /// Closes every source, so that the run ends once what they have given is delivered.
    fn end_run(&self);
}
