//! Discovery, admission, messages, liveness and file transfer between Swing devices.
//!
//! [`start`] gives a [`Net`] to send with and a queue of [`Event`]s. A connection is TCP, then
//! Noise, then a proof of the swarm's [`Code`]. Only then does it become a *link*: yamux, carrying
//! libp2p request-response and one long-lived control stream for notices and heartbeats.

mod address;
mod admission;
mod code;
mod config;
mod control;
mod corked;
mod dialler;
mod discovery;
mod event;
mod exchange;
mod files;
mod handover;
mod interfaces;
mod link;
mod links;
mod listener;
mod liveness;
mod net;
mod node;
mod noise;
mod socket;
pub mod wire;

pub use address::{AddressError, PeerAddress};
pub use code::{Code, CodeError};
pub use config::{Config, Protocol, Role, StartError};
pub use event::{Event, Refusal, RequestError, Responder};
pub use files::{FetchError, FileContent, FileId, Keep, MAX_FILE_BYTES};
pub use libp2p::PeerId;
pub use listener::MAX_UNADMITTED;
pub use net::{Net, start};
pub use socket::Traffic;

/// Devices work together only if they agree on this. Raise it with any change on the wire.
pub const PROTOCOL_VERSION: u32 = 2;

/// Where a master listens unless told otherwise.
pub const DEFAULT_PORT: u16 = 7464;

/// The largest request or response: a 64 MiB tuple, and room for its envelope.
pub const MAX_MESSAGE_BYTES: usize = 65 << 20;

/// The most devices that one device is linked to at a time.
pub const MAX_PEERS: usize = 200;
