//! State that outlives its device, and runs that outlive their process.
//!
//! A fold's host sends each [`Checkpoint`] to the master, with the results that led to it. The master passes those
//! results on only once it holds the checkpoint, so no result is ever ahead of the state that another host would start
//! from. For `--resume`, the master's sink also keeps a [`Record`] of its place in each input and of the checkpoints there.

mod checkpoint;
mod identity;
mod record;
mod recorder;
mod resume;
mod transfer;

pub use checkpoint::{Changes, Checkpoint, Position};
pub use identity::{Digest, Identity};
pub use record::{Cut, Ending, Mark, Place, Record, Update};
pub(crate) use recorder::{Progress, Recorder};
pub use resume::Resume;
pub use transfer::Transfer;
pub(crate) use transfer::{Receiver, Sender};
