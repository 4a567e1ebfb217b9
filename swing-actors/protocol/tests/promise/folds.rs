//! Stands in for the state that Swing holds, and for the output that a run resumes.

use std::collections::BTreeMap;

use swing_protocol::state::{Changes, Ending, Record, Resume, Update};

use crate::app::Row;

/// One instance's state: a number for each key.
#[derive(Default)]
pub struct Table {
    values: BTreeMap<String, u16>,
    changed: BTreeMap<String, u16>,
    chunks: usize,
}

impl Table {
    pub fn restore(log: &Changes) -> Self {
        let decode = |chunk: &bytes::Bytes| rmp_serde::from_slice::<BTreeMap<String, u16>>(chunk).unwrap();
        Self { values: log.chunks.iter().flat_map(decode).collect(), chunks: log.chunks.len(), ..Self::default() }
    }

    pub fn update<T>(&mut self, key: &str, change: impl FnOnce(&mut u16) -> T) -> T {
        let value = self.values.entry(key.into()).or_default();
        let given = change(value);
        self.changed.insert(key.into(), *value);
        given
    }

    /// Each key that has changed is a chunk. Now and then the log starts anew.
    pub fn save(&mut self) -> Changes {
        if self.chunks > 6 {
            (self.changed, self.chunks) = (self.values.clone(), 0);
        }
        self.chunks += self.changed.len();
        let encode = |entry| rmp_serde::to_vec(&BTreeMap::from([entry])).unwrap().into();
        Changes { chunks: std::mem::take(&mut self.changed).into_iter().map(encode).collect(), needed: self.chunks }
    }
}

/// The master's output and its record, which outlive the master.
pub struct File {
    /// By stream name.
    pub rows: BTreeMap<String, Vec<(u64, Row)>>,
    pub updates: Vec<Update>,
}

impl File {
    pub fn new() -> Self {
        Self { rows: BTreeMap::new(), updates: vec![Record::fresh()] }
    }

    pub fn rewind(&mut self, resume: &Resume) {
        self.updates = vec![resume.record()];
        for (name, rows) in &mut self.rows {
            let mark = resume.marks.get(name).cloned().unwrap_or_default();
            rows.retain(|(seq, row)| *seq < mark.next || mark.ending == Ending::Sealed && !matches!(row, Row::Gap(_)));
        }
    }
}
