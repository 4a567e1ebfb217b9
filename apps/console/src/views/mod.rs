//! A swarm's figures, as people read them.

#[cfg(feature = "dashboard")]
pub(crate) mod metrics;
pub(crate) mod snapshot;
pub(crate) mod summary;
pub(crate) mod tables;
#[cfg(feature = "dashboard")]
pub(crate) mod top;
