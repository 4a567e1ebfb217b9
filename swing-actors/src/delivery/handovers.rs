//! Which device finished which tuples, so that one device's loss does not repeat the side effects
//! of another's work.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ids::{DeviceId, Key};

/// The acknowledged requests whose tuples the sinks have yet to confirm.
#[derive(Default)]
pub(crate) struct Handovers {
    sent: FxHashMap<u64, Handover>,
    done: Vec<Handover>,
}

struct Handover {
    to: DeviceId,
    /// The first key and the count of each series.
    series: Vec<(Key, usize)>,
    /// The places of the tuples that the ACK left out.
    unfinished: FxHashSet<usize>,
}

impl Handovers {
    pub fn sent(&mut self, request: u64, to: DeviceId, series: Vec<(Key, usize)>) {
        self.sent.insert(request, Handover { to, series, unfinished: FxHashSet::default() });
    }

    /// Records an ACK, which leaves out the tuples at the `unfinished` places.
    pub fn acknowledged(&mut self, request: u64, unfinished: impl Iterator<Item = usize>) {
        self.done.extend(self.sent.remove(&request).map(|sent| Handover { unfinished: unfinished.collect(), ..sent }));
    }

    pub fn refused(&mut self, request: u64) {
        self.sent.remove(&request);
    }

    /// What this device finished may have gone with it.
    pub fn distrust(&mut self, device: DeviceId) {
        self.done.retain(|handover| handover.to != device);
    }

    pub fn release(&mut self, confirmed: impl Fn(Key) -> bool) {
        // Newest first, since that is the one most likely to end the search.
        self.done.retain(|done| !done.series.iter().rev().all(|(first, count)| confirmed(first.plus(count - 1))));
    }

    /// The tuples whose results healthy devices are bound to deliver.
    pub fn in_safe_hands(&self) -> FxHashSet<Key> {
        let mut safe = FxHashSet::default();
        for Handover { series, unfinished, .. } in &self.done {
            let keys = series.iter().flat_map(|&(first, count)| (0..count).map(move |place| first.plus(place)));
            safe.extend(keys.enumerate().filter(|(place, _)| !unfinished.contains(place)).map(|(_, key)| key));
        }
        safe
    }
}
