//! The model store, and an executor for small convolutional networks.

pub mod models;
pub mod net;
