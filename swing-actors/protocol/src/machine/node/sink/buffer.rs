//! One stream at one sink: its reorder buffer, and the count of what has become of its tuples.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{
    ids::{Incarnation, NodeId},
    machine::node::threads::Entry,
    membership::{StreamInfo, StreamState},
    ordering::Reorder,
    report::{LatencyMeter, StreamAccount},
    state::{Digest, Ending, Mark, Progress},
    tuple::{Batch, Counts, Fault, Series},
    wire::{Confirmation, Watermark},
};

/// The path's latency is the median of this many samples, so that one straggler does not stretch the reorder span.
const LATENCY_SAMPLES: usize = 9;

pub(super) struct StreamBuffer {
    pub stream: Arc<StreamInfo>,
    pub reorder: Reorder<Batch>,
    /// Whether the source waits for this sink. What passed it by before that was never its to write.
    pub begun: bool,
    /// What earlier sinks had counted by then.
    inherited: Counts,
    /// The account of all that has been released, and of what of that has been written and flushed.
    released: StreamAccount,
    pub written: StreamAccount,
    /// The number of the end marker, once that has been released, and whether it has been written too.
    end: Option<(u64, bool)>,
    /// Nothing more will come of it.
    pub closed: bool,
    /// Those that are yet to be written.
    pub gaps: Vec<(u64, String)>,
    first_gap: Option<u64>,
    /// Whether its end gave results.
    is_sealed: bool,
    is_cut_short: bool,
    digest: Option<Digest>,
    /// The first failure that the output had before the run was resumed.
    pub earlier_failure: Option<(u64, String)>,
    /// How many losses of state it has had gaps for.
    pub losses: u64,
    latencies: VecDeque<Duration>,
    dropped_half_done: u64,
}

impl StreamBuffer {
    pub fn new(stream: &StreamInfo, paths: u16, begun: bool) -> Self {
        let account =
            StreamAccount { stream: stream.id, next: stream.first, counts: Counts::default(), first_failure: None };
        Self {
            stream: Arc::new(stream.clone()),
            reorder: Reorder::new(stream.first, paths),
            begun,
            inherited: Counts::default(),
            released: account.clone(),
            written: account,
            end: None,
            closed: false,
            gaps: Vec::new(),
            first_gap: None,
            is_sealed: stream.is_sealed,
            is_cut_short: false,
            digest: None,
            earlier_failure: None,
            losses: 0,
            latencies: VecDeque::new(),
            dropped_half_done: 0,
        }
    }

    /// Whether its end marker has been released.
    pub fn has_ended(&self) -> bool {
        self.end.is_some()
    }

    /// What this sink itself has counted.
    pub fn own_counts(&self) -> Counts {
        let (all, inherited) = (self.written.counts, self.inherited);
        Counts {
            delivered: all.delivered - inherited.delivered,
            dropped: all.dropped - inherited.dropped,
            failed: all.failed - inherited.failed,
        }
    }

    /// `is_first` says whether it is the first of its stream in a request, whose latency is sample enough.
    pub fn insert(&mut self, now: Instant, batch: Batch, is_first: bool) {
        match batch.fault {
            Some(Fault::Dropped { half_done: true }) => self.dropped_half_done += batch.count() as u64,
            // Late tuples count, or a span that is too short would stay so.
            None if !batch.end && is_first => {
                self.latencies.truncate(LATENCY_SAMPLES - 1);
                self.latencies.push_front(now.saturating_duration_since(batch.born).saturating_sub(batch.waited));
            }
            _ => {}
        }
        if !self.closed {
            self.reorder.insert(batch.key.seq, batch.key.path, Batch { queued_at: now, ..batch });
        }
    }

    /// Skips what lies below the floor. Returns whether this sink begins there.
    pub fn follow(&mut self, watermark: &Watermark, me: Incarnation, on_master: bool) -> bool {
        self.digest = watermark.digest;
        if self.begun {
            self.skip_to(watermark.floor);
            return false;
        }
        self.reorder.skip_to(watermark.floor);
        self.begun = watermark.watchers.contains(&me);
        (self.released.next, self.released.counts, self.inherited) =
            (self.reorder.next_seq(), watermark.counts, watermark.counts);
        // The master's sink is there from the start, so it has missed what others got before it heard of the stream.
        if on_master {
            (self.released.counts, self.inherited) =
                (Counts::missing(watermark.counts.total(), self.stream.live), Counts::default());
        }
        self.written = self.released.clone();
        self.begun
    }

    /// Takes the news that the stream is over.
    pub fn close(&mut self, state: &StreamState) {
        match state {
            StreamState::Finished { end, .. } if self.begun => self.skip_to(*end),
            StreamState::Lost(reason) => self.break_off(reason),
            _ => {}
        }
        self.closed = true;
        self.reorder = Reorder::new(self.reorder.next_seq(), 1);
    }

    /// Notes that the rest of recorded input will not come.
    pub fn break_off(&mut self, reason: &str) {
        if self.begun && !self.closed && !self.has_ended() && !self.stream.live {
            self.note_gap(reason);
        }
        self.closed = true;
    }

    pub fn note_gap(&mut self, reason: &str) {
        let seq = self.released.next.max(self.stream.write_from);
        self.first_gap.get_or_insert(seq);
        self.gaps.push((seq, reason.into()));
    }

    /// Its place, once all that it has released is written.
    pub fn progress(&self) -> Progress<'_> {
        let ending = match self.has_ended() && !self.is_cut_short {
            true if self.is_sealed => Ending::Sealed,
            true => Ending::Finished,
            false => Ending::Unfinished,
        };
        let failure = self.earlier_failure.clone().or_else(|| self.released.first_failure.clone());
        let (source, next) = (Some(self.stream.source), self.released.next.max(self.stream.write_from));
        let mut mark = Mark { source, next, ending, digest: self.digest, failure };
        self.first_gap.iter().filter(|_| self.stream.is_recorded()).for_each(|gap| mark.cut_to((*gap, false)));
        Progress { stream: &self.stream, mark, is_over: self.closed || self.has_ended() }
    }

    /// Releases up to `most` tuples whose turn has come, and counts them.
    pub fn release(&mut self, now: Instant, mut most: usize, meter: &mut LatencyMeter, entries: &mut Vec<Entry>) {
        while self.begun
            && !self.closed
            && self.gaps.is_empty()
            && let Some((first, parts)) = self.reorder.pop(self.stride(most))
        {
            let (count, fault) = (parts[0].count(), Fault::worst(&parts).cloned());
            most -= count;
            let (is_end, is_wanted) = (parts[0].end, first >= self.stream.write_from);
            match &fault {
                Some(Fault::StateLost(reason)) => self.note_gap(reason),
                Some(Fault::Failed(reason)) if is_end => self.note_gap(reason),
                Some(fault) if !is_wanted && !is_end => {
                    self.note_unrebuilt(first, fault.error().unwrap_or("it was dropped"))
                }
                _ => {}
            }
            if is_end {
                self.end = Some((first, false));
                self.is_cut_short = fault.is_some();
                self.is_sealed |= parts.iter().any(|part| part.bytes() > 0);
            } else {
                self.released.next = first + count as u64;
            }
            match fault.as_ref().map(Fault::error) {
                _ if is_end || !is_wanted => {}
                Some(Some(error)) => self.fail(first, count as u64, error),
                Some(None) => self.released.counts += Counts::missing(count as u64, true),
                None => {
                    self.released.counts += Counts { delivered: count as u64, ..Counts::default() };
                    meter.record(now.saturating_duration_since(parts[0].born), count);
                }
            }
            if is_wanted {
                entries.push(Entry::Tuples(self.stream.clone(), parts));
            }
        }
    }

    /// A tuple that was read again to rebuild state did not get through, as it did before.
    fn note_unrebuilt(&mut self, seq: u64, why: &str) {
        if self.earlier_failure.is_none() && self.first_gap.is_none() {
            self.note_gap(&format!("state could not be rebuilt from seq {seq}: {why}"));
        }
    }

    /// A tuple that was released as whole has turned out not to decode.
    pub fn recount_as_failed(&mut self, seq: u64, error: &str) {
        match self.end {
            Some((end, _)) if end == seq => self.note_gap(error),
            _ => {
                self.released.counts.delivered -= 1;
                self.fail(seq, 1, error);
            }
        }
    }

    /// Notes that all that was released has been written. Returns whether that is any more than before.
    pub fn commit(&mut self) -> bool {
        let has_ended = self.end.as_mut().is_some_and(|(_, written)| !std::mem::replace(written, true));
        let has_moved = self.written.next != self.released.next;
        self.written.clone_from(&self.released);
        has_moved || has_ended
    }

    pub fn confirmation(&self, sink: (Incarnation, NodeId)) -> Confirmation {
        let mut latencies = Vec::from(self.latencies.clone());
        latencies.sort_unstable();
        Confirmation {
            stream: self.stream.id,
            sink,
            next: self.written.next + u64::from(self.end.is_some_and(|(_, written)| written)),
            counts: self.written.counts,
            latency: latencies.get(latencies.len() / 2).copied(),
            dropped_half_done: self.dropped_half_done,
        }
    }

    /// No release reaches across the first tuple that is to be written.
    fn stride(&self, most: usize) -> usize {
        let unwritten = self.stream.write_from.saturating_sub(self.reorder.next_seq());
        if unwritten > 0 { unwritten.min(most as u64) as usize } else { most }
    }

    fn fail(&mut self, first: u64, count: u64, error: &str) {
        self.released.counts += Counts::missing(count, false);
        self.released.first_failure.get_or_insert_with(|| (first, error.into()));
    }

    fn skip_to(&mut self, floor: u64) {
        if self.closed || self.has_ended() || floor <= self.reorder.next_seq() {
            return;
        }
        if !self.stream.live {
            self.note_gap("the run went on without this device");
        }
        if self.reorder.next_seq() < self.stream.write_from {
            self.note_unrebuilt(self.reorder.next_seq(), "it was dropped");
        }
        self.reorder.skip_to(floor.min(self.stream.write_from));
        let skipped = self.reorder.skip_to(floor);
        self.released.counts += Counts::missing(skipped, self.stream.live);
        self.released.next = floor;
    }
}
