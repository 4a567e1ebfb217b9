//! Which device finished which tuples, so that one device's loss does not repeat the side effects
//! of another's work.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ids::{DeviceId, Key};

/// The acknowledged requests whose tuples the sinks have yet to confirm.
#[derive(Default)]
pub(crate) struct Handovers {
    sent: FxHashMap<u64, (DeviceId, Vec<Key>)>,
    done: VecDeque<(DeviceId, Vec<Key>)>,
}

impl Handovers {
    pub fn sent(&mut self, request: u64, to: DeviceId, keys: Vec<Key>) {
        self.sent.insert(request, (to, keys));
    }

    /// Records an ACK, which leaves out the tuples at the `unfinished` positions.
    pub fn acknowledged(&mut self, request: u64, unfinished: impl Iterator<Item = usize>) {
        let Some((device, mut keys)) = self.sent.remove(&request) else { return };
        let unfinished: FxHashSet<Key> = unfinished.filter_map(|index| keys.get(index).copied()).collect();
        if !unfinished.is_empty() {
            keys.retain(|key| !unfinished.contains(key));
        }
        self.done.push_back((device, keys));
    }

    pub fn refused(&mut self, request: u64) {
        self.sent.remove(&request);
    }

    /// What this device finished may have gone with it.
    pub fn distrust(&mut self, device: DeviceId) {
        self.done.retain(|(holder, _)| *holder != device);
    }

    pub fn release(&mut self, confirmed: impl Fn(&Key) -> bool) {
        // Newest first, since that is the one most likely to end the search.
        self.done.retain(|(_, keys)| !keys.iter().rev().all(&confirmed));
    }

    /// The tuples whose results healthy devices are bound to deliver.
    pub fn in_safe_hands(&self) -> FxHashSet<Key> {
        self.done.iter().flat_map(|(_, keys)| keys).copied().collect()
    }
}
