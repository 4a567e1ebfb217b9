//! Putting tuples back in order, once each.

mod reorder;
mod zip;

pub use reorder::{Parts, Reorder};
pub use zip::{Side, ZipStep, zip_step};
