//! The statistics of each group of readings: those that agree in the tags of `--by`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use swing_actors::aggregate::Summary;

use crate::{Readings, Summaries};

/// The most groups in a window.
pub const MAX_GROUPS: usize = 1000;

/// Each tag's key, in lower case, and its value.
pub type Tags = BTreeMap<String, String>;

/// Without `--by`, all readings are in the group that has no tags.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Groups {
    pub each: BTreeMap<Tags, Summaries>,
    /// The groups beyond the limit. They are the last in order, so which they are does not depend on the tree.
    beyond: Summaries,
}

impl Groups {
    /// The statistics of all groups together.
    pub fn all(&self) -> Summaries {
        let mut all = self.beyond.clone();
        self.each.values().for_each(|group| all.merge(group.clone()));
        all
    }

    fn keep_to_limit(&mut self) {
        while self.each.len() > MAX_GROUPS
            && let Some((_, last)) = self.each.pop_last()
        {
            self.beyond.merge(last);
        }
    }
}

impl Summary for Groups {
    type Item = Readings;

    fn add(&mut self, readings: &Readings) {
        if readings.values.iter().any(|(_, value)| value.is_finite()) {
            self.each.entry(readings.tags.clone()).or_default().add(readings);
            self.keep_to_limit();
        }
    }

    fn merge(&mut self, other: Self) {
        other.each.into_iter().for_each(|(tags, group)| self.each.entry(tags).or_default().merge(group));
        self.beyond.merge(other.beyond);
        self.keep_to_limit();
    }

    fn shortcoming(&self) -> Option<String> {
        let count: u64 = self.beyond.0.values().map(|statistics| statistics.count).sum();
        (count > 0).then(|| {
            format!("has over {MAX_GROUPS} groups, so {count} readings are in none; give --by a tag with fewer values")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(rooms: impl Iterator<Item = usize>) -> Groups {
        let mut groups = Groups::default();
        for room in rooms {
            let tags = [("room".into(), room.to_string())].into();
            groups.add(&Readings { due: None, tags, values: vec![("heat".into(), 1.0)] });
        }
        groups
    }

    #[test]
    fn the_groups_that_are_kept_are_whole_however_they_were_merged() {
        assert_eq!(of(0..MAX_GROUPS).shortcoming(), None);
        let mut merged = of((0..1500).rev());
        merged.merge(of(700..1300));
        assert_eq!(merged, of((700..1300).chain(0..1500)));
        assert_eq!((merged.each.len(), merged.all().0["heat"].count), (MAX_GROUPS, 2100));
        assert!(merged.shortcoming().is_some());
    }
}
