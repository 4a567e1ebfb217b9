//! Works out what each of a sink's writes adds to the record.
//!
//! A fold's checkpoints run ahead of the output, so each waits here until the output has caught up with it. With several
//! folds, a cut is made wherever all have come equally far.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use super::{
    checkpoint::{Checkpoint, Position},
    record::{Cut, Ending, Mark, Place, Update},
    resume::Resume,
};
use crate::{
    ids::{NodeId, StreamId},
    membership::StreamInfo,
    topology::Topology,
};

/// With more than this waiting, as after a gap, no further cut is made.
const MAX_WAITING_BYTES: usize = 512 << 20;
const BYTES_A_CHECKPOINT: usize = 512;

/// How far the sink has come in one stream.
pub(crate) struct Progress<'a> {
    pub stream: &'a Arc<StreamInfo>,
    pub mark: Mark,
    /// Nothing more will come of it.
    pub is_over: bool,
}

pub(crate) struct Recorder {
    topology: Arc<Topology>,
    resume: Arc<Resume>,
    /// What the record has of each stream that can be resumed.
    marks: BTreeMap<StreamId, (Arc<StreamInfo>, Option<Mark>)>,
    /// The streams whose end has changed a fold.
    sealed: BTreeSet<StreamId>,
    folds: BTreeMap<NodeId, Fold>,
    /// The changes that have been taken since the last cut.
    taken: Cut,
    waiting_bytes: usize,
}

#[derive(Default)]
struct Fold {
    waiting: VecDeque<Checkpoint>,
    /// As of the checkpoints that have been taken.
    places: BTreeMap<StreamId, Place>,
}

impl Recorder {
    pub fn new(topology: Arc<Topology>, resume: Arc<Resume>) -> Self {
        let folds =
            topology.iter().filter(|(_, node)| node.is_held() && topology.resumes_from_checkpoints(resume.sink));
        let folds = folds.map(|(id, _)| (id, Fold::default())).collect();
        Self {
            topology,
            resume,
            marks: BTreeMap::new(),
            sealed: BTreeSet::new(),
            folds,
            taken: Cut::default(),
            waiting_bytes: 0,
        }
    }

    /// The first failure that the output had of a stream before this run.
    pub fn earlier_failure(&self, stream: &StreamInfo) -> Option<(u64, String)> {
        self.resume.marks.get(&stream.name)?.failure.clone()
    }

    pub fn take(&mut self, node: NodeId, checkpoint: Checkpoint) {
        let Some(fold) = self.folds.get_mut(&node) else { return };
        self.sealed.extend(checkpoint.positions.iter().filter(|it| it.is_sealed).map(|it| it.stream));
        self.waiting_bytes += weight(&checkpoint);
        fold.waiting.push_back(checkpoint);
        if self.waiting_bytes > MAX_WAITING_BYTES {
            self.folds.clear();
        }
    }

    pub fn update(&mut self, streams: &[Progress]) -> Option<Update> {
        let mut update = Update::default();
        for Progress { stream, mark, .. } in streams.iter().filter(|it| it.stream.is_recorded()) {
            let (_, known) = self.marks.entry(stream.id).or_insert_with(|| ((*stream).clone(), None));
            let is_sealed = mark.ending == Ending::Finished && self.sealed.contains(&stream.id);
            let mark = Mark { ending: if is_sealed { Ending::Sealed } else { mark.ending }, ..mark.clone() };
            // Until a resumed input has given more, it may yet turn out to have changed.
            let had_ended = self.resume.marks.get(&stream.name).is_some_and(|earlier| earlier.place().1);
            let is_verified = stream.write_from == 0 && !had_ended || mark.place() > (stream.write_from, false);
            if is_verified && known.as_ref() != Some(&mark) {
                if known.replace(mark.clone()).is_none() {
                    update.identities.extend(stream.identity.clone().map(|it| (stream.name.clone(), it)));
                }
                update.marks.insert(stream.name.clone(), mark);
            }
        }
        while self.advance(streams) {
            if self.lagging().next().is_none() && !self.is_rebuilding() {
                self.taken.places = self.places().map(|(_, stream, place)| (stream.name.clone(), place)).collect();
                update.cut.get_or_insert_default().append(&std::mem::take(&mut self.taken));
            }
        }
        self.sealed.retain(|id| streams.iter().any(|it| it.stream.id == *id));
        Some(update).filter(|update| !update.marks.is_empty() || update.cut.is_some())
    }

    /// Takes one checkpoint that the output has caught up with: that of a fold which lags, if any does.
    fn advance(&mut self, streams: &[Progress]) -> bool {
        let is_covered = |position: &Position| {
            let progress = streams.iter().find(|it| it.stream.id == position.stream);
            match self.written(position.stream) {
                // An early end is of no account, unless it has changed the state.
                Some(written) if !position.is_sealed && progress.is_none_or(|it| it.is_over) => {
                    position.next <= written.0
                }
                Some(written) => (position.next, position.has_ended) <= written,
                None => progress.is_none_or(|it| it.is_over || position.next <= it.mark.next),
            }
        };
        let is_ready =
            |node: &NodeId| self.folds[node].waiting.front().is_some_and(|it| it.positions.iter().all(is_covered));
        let any_lags = self.lagging().next().is_some();
        let node = if any_lags { self.lagging().find(is_ready) } else { self.folds.keys().copied().find(is_ready) };
        let Some((node, checkpoint)) =
            node.and_then(|node| Some((node, self.folds.get_mut(&node)?.waiting.pop_front()?)))
        else {
            return false;
        };
        self.waiting_bytes -= weight(&checkpoint);
        let place = |it: &Position| Some((it.stream, (it.next, it.has_ended).min(self.written(it.stream)?)));
        let places = Vec::from_iter(checkpoint.positions.iter().filter_map(place));
        self.folds.entry(node).or_default().places.extend(places);
        self.taken.changes.entry(node).or_default().append(&checkpoint.changes);
        true
    }

    /// The output's place in a stream that can be resumed.
    fn written(&self, stream: StreamId) -> Option<Place> {
        let (stream, mark) = self.marks.get(&stream)?;
        Some(mark.as_ref().map_or((stream.write_from, stream.is_sealed), Mark::place))
    }

    /// Where each fold stands in each stream that feeds it. One that started from a checkpoint is never behind that.
    fn places(&self) -> impl Iterator<Item = (NodeId, &StreamInfo, Place)> {
        self.folds.iter().flat_map(move |(node, fold)| {
            let fed = self.marks.values().filter(move |(stream, _)| self.topology.paths(stream.source, *node) > 0);
            fed.map(move |(stream, _)| {
                let start = if self.resume.rebuilds_folds { (0, false) } else { (stream.write_from, stream.is_sealed) };
                (*node, &**stream, fold.places.get(&stream.id).map_or(start, |place| start.max(*place)))
            })
        })
    }

    fn lagging(&self) -> impl Iterator<Item = NodeId> {
        let is_behind = |stream: &StreamInfo, own| self.places().any(|it| it.1.id == stream.id && it.2 > own);
        let several = self.places().filter(|_| self.folds.len() > 1);
        several.filter(move |(_, stream, place)| is_behind(stream, *place)).map(|(node, ..)| node)
    }

    /// Whether folds lack some of the tuples that the output had before this run.
    fn is_rebuilding(&self) -> bool {
        let is_unread = |name: &String| self.marks.values().all(|(stream, _)| stream.name != *name);
        self.resume.rebuilds_folds
            && (self.places().any(|(_, stream, place)| place.0 < stream.write_from || stream.is_sealed)
                || self.resume.marks.iter().any(|(name, mark)| mark.has_fed() && is_unread(name)))
    }
}

fn weight(checkpoint: &Checkpoint) -> usize {
    BYTES_A_CHECKPOINT + checkpoint.changes.bytes()
}
