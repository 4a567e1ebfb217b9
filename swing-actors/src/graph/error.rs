//! Errors that ask for more than another try. Return them inside an [`anyhow::Error`].

/// Ends the whole run, because going on would give wrong results.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Fatal(pub String);

/// Fails the tuple and has the instance built anew, as a panic does.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Broken(pub String);

/// The user's call was wrong; the command exits with status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);
