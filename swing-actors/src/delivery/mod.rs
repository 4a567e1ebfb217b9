//! Making sure that every tuple arrives: what sources keep, and what goes to a fixed device.

mod handovers;
mod outbox;
#[cfg(test)]
mod schedules;
mod shedding;
mod slots;
mod window;

pub(crate) use handovers::Handovers;
pub(crate) use outbox::Outbox;
pub(crate) use shedding::Shedding;
pub(crate) use slots::Slots;
pub use window::{MAX_WINDOW_BYTES, MAX_WINDOW_TUPLES, Pace, SinkId, Window};
