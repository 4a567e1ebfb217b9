//! Making sure that every tuple arrives: what sources keep, and what goes to a fixed device.

mod window;

pub use window::{MAX_WINDOW_BYTES, MAX_WINDOW_TUPLES, Pace, SinkId, Window};
