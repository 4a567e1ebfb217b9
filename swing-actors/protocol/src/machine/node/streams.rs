//! What a machine knows of the streams that pass it, and how much of them it holds.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::messages::Output;
use crate::{
    ids::StreamId,
    membership::{StreamInfo, View},
    tuple::{Batch, Series},
    wire::Watermark,
};

/// The flowing streams, each with its latest watermark.
#[derive(Default)]
pub(super) struct Streams(FxHashMap<StreamId, (Arc<StreamInfo>, Arc<Watermark>)>);

impl Streams {
    /// Follows the plan, and returns the streams that flow no more.
    pub fn follow(&mut self, view: &View) -> Vec<StreamId> {
        let flows = |id: &StreamId| view.plan.stream(*id).is_some_and(StreamInfo::is_flowing);
        let ended = self.0.extract_if(|id, _| !flows(id)).map(|(id, _)| id).collect();
        for stream in view.plan.streams_and_replays().filter(|stream| stream.is_flowing()) {
            self.0.entry(stream.id).or_insert_with(|| (stream.clone().into(), Watermark::new(stream.id).into()));
        }
        ended
    }

    pub fn set_watermark(&mut self, watermark: &Arc<Watermark>) {
        self.0.entry(watermark.stream).and_modify(|known| known.1 = watermark.clone());
    }

    pub fn info(&self, stream: StreamId) -> Option<&Arc<StreamInfo>> {
        self.0.get(&stream).map(|known| &known.0)
    }

    pub fn watermark(&self, stream: StreamId) -> Option<&Watermark> {
        self.0.get(&stream).map(|known| &*known.1)
    }

    /// Nothing is needed of a stream that has ended.
    pub fn floor(&self, stream: StreamId) -> u64 {
        self.watermark(stream).map_or(u64::MAX, |watermark| watermark.floor)
    }

    /// How many tuples from this number on may be worked on, as far as memory goes.
    pub fn room(&self, stream: StreamId, seq: u64) -> usize {
        let ceiling = self.watermark(stream).and_then(Watermark::ceiling);
        ceiling.and_then(|ceiling| ceiling.saturating_sub(seq).try_into().ok()).unwrap_or(usize::MAX)
    }
}

/// Tells the supervisor how much a machine holds, whenever that has changed by enough to matter.
#[derive(Default)]
pub(super) struct Gauge {
    told: usize,
    largest: usize,
}

impl Gauge {
    const STEP: usize = 1 << 20;

    pub fn see(&mut self, batches: &[Batch]) {
        let sizes = batches.iter().map(|batch| batch.bytes() / batch.count());
        self.largest = sizes.fold(if self.told == 0 { 0 } else { self.largest }, usize::max);
    }

    pub fn set(&mut self, bytes: usize, out: &mut Vec<Output>) {
        if std::mem::replace(&mut self.told, bytes / Self::STEP) != self.told {
            out.push(Output::Holds(self.told * Self::STEP, self.largest));
        }
    }
}
