//! How an input is known again.

use std::{collections::HashMap, sync::Arc};

use serde::{Deserialize, Serialize};

/// An input's first tuples, in brief. It is what an input is known by, unless it has an [`Identity`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest {
    pub tuples: u64,
    pub hash: u64,
}

/// What a source can tell of its input without reading it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Identity {
    /// A stamp that changes whenever any of the input does.
    Whole(u64),
    /// One file for each tuple, in order, by its name and a stamp of its contents, if that is known.
    Files(Vec<(String, Option<u64>)>),
}

impl Identity {
    /// The identity with which to go on, after `done` tuples of an input that had an `earlier` one. Files that are done
    /// keep their numbers, and the others follow.
    pub(crate) fn resumed(self: &Arc<Self>, earlier: &Self, done: u64) -> Result<Arc<Self>, String> {
        let (Self::Files(files), Self::Files(earlier)) = (&**self, earlier) else {
            return if **self == *earlier { Ok(self.clone()) } else { Err("it has changed".into()) };
        };
        let done = &earlier[..earlier.len().min(done.try_into().unwrap_or(usize::MAX))];
        let mut stamps: HashMap<_, _> = files.iter().map(|(name, stamp)| (name, *stamp)).collect();
        // Rows may name files that are not those of the input, such as those that a unit wrote.
        if !done.is_empty() && done.iter().all(|(name, stamp)| stamp.is_none() && !stamps.contains_key(name)) {
            return Err("it holds none of the files that they name".into());
        }
        let mut resumed = Vec::with_capacity(files.len());
        for (name, stamp) in done {
            // A file that is done may have been cleared away since.
            let now = stamps.remove(name).flatten();
            if stamp.zip(now).is_some_and(|(then, now)| then != now) {
                return Err(format!("{name} has changed; to have it done again, give it another name"));
            }
            resumed.push((name.clone(), stamp.or(now)));
        }
        resumed.extend(files.iter().filter(|(name, _)| stamps.contains_key(name)).cloned());
        Ok(Self::Files(resumed).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(files: &[(&str, u64)]) -> Arc<Identity> {
        Identity::Files(files.iter().map(|(name, stamp)| (name.to_string(), Some(*stamp))).collect()).into()
    }

    #[test]
    fn files_that_are_done_keep_their_numbers_and_must_not_change() {
        let earlier = files(&[("b", 1), ("c", 2), ("d", 3)]);
        let resumed = files(&[("a", 0), ("c", 2), ("d", 9)]).resumed(&earlier, 2);
        assert_eq!(resumed, Ok(files(&[("b", 1), ("c", 2), ("a", 0), ("d", 9)])));
        assert!(files(&[("b", 1), ("c", 9)]).resumed(&earlier, 2).unwrap_err().starts_with("c has changed"));
        assert!(Arc::new(Identity::Whole(1)).resumed(&earlier, 2).is_err());
    }
}
