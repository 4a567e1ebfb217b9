//! The Swing framework.

pub mod ids;
