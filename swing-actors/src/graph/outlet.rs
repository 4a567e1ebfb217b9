//! Finding the [`Outlet`](super::Outlet) that an `--output` names.

use std::{ffi::OsStr, fmt, sync::Arc};

use super::sink::SharedOutlet;

type Find = dyn Fn(&OsStr) -> Option<SharedOutlet> + Send + Sync;

/// Gives the outlet for each `--output` that needs one. By default none does.
#[derive(Clone, Default)]
pub struct Outlets(Option<Arc<Find>>);

impl Outlets {
    /// Those that `find` gives.
    pub fn new(find: impl Fn(&OsStr) -> Option<SharedOutlet> + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(find)))
    }

    pub(crate) fn find(&self, output: &OsStr) -> Option<SharedOutlet> {
        self.0.as_ref()?(output)
    }
}

impl fmt::Debug for Outlets {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Outlets")
    }
}

/// Whether `input` is an address such as `rtsp://camera/live`, and not a file's name.
pub fn is_address(input: &str) -> bool {
    input
        .split_once("://")
        .is_some_and(|(scheme, _)| scheme.len() > 1 && scheme.chars().all(|c| c.is_ascii_alphanumeric()))
}
