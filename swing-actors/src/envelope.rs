//! One source tuple on its way, and its form on the wire.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{
    graph::payload::Payload,
    ids::{Key, StreamId},
};

/// Longer error messages are cut, since one travels with every failed tuple.
const MAX_ERROR_CHARS: usize = 2000;

/// Why an envelope lacks items that it should have held.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Fault {
    Failed(Arc<str>),
    Dropped {
        /// A unit had worked on it already.
        half_done: bool,
    },
}

impl Fault {
    pub fn failed(error: &str) -> Self {
        Self::Failed(error.chars().take(MAX_ERROR_CHARS).collect::<String>().into())
    }

    /// The one to report for a tuple whose paths met with several: a failure before a drop.
    pub fn worst(parts: &[Envelope]) -> Option<&Self> {
        parts.iter().filter_map(|part| part.fault.as_ref()).min_by_key(|fault| matches!(fault, Self::Dropped { .. }))
    }
}

#[derive(Clone)]
pub(crate) struct Envelope {
    pub key: Key,
    pub payload: Payload,
    pub fault: Option<Fault>,
    /// Marks the end of the stream. It takes the number after the last tuple, and so is replayed,
    /// ordered and confirmed like one.
    pub end: bool,
    /// The source's stamp, on this device's clock.
    pub born: Instant,
    /// The same, in microseconds since the source's device started. It makes `born` exact when a
    /// result comes home.
    pub stamp: u64,
    /// The part of its age that it spent in queues.
    pub waited: Duration,
    /// When it entered the queue that it is in.
    pub queued_at: Instant,
}

impl Envelope {
    pub fn leave_queue(&mut self, now: Instant) {
        self.waited += now.saturating_duration_since(self.queued_at);
        self.queued_at = now;
    }

    /// The same tuple with other items.
    pub fn holding(&self, payload: Payload) -> Self {
        Self { payload, fault: self.fault.clone(), ..*self }
    }

    pub fn with_fault(&self, fault: Fault) -> Self {
        Self { payload: Payload::Empty, fault: Some(fault), ..*self }
    }
}

/// An envelope's fields; its items lie in the request's body.
#[derive(Serialize, Deserialize)]
pub(crate) struct Label {
    /// An index into the request's streams.
    stream: u32,
    seq: u64,
    path: u16,
    stamp: u64,
    age_us: u64,
    waited_us: u64,
    len: u32,
    end: bool,
    fault: Option<Fault>,
}

/// Envelopes as one request: the streams among them, their labels, and all their items.
pub(crate) fn pack(envelopes: &[Envelope], now: Instant) -> (Vec<StreamId>, Vec<Label>, Bytes) {
    let mut streams = Vec::new();
    let lone = match envelopes {
        [Envelope { payload: Payload::Encoded(bytes), .. }] => Some(bytes.clone()),
        _ => None,
    };
    let capacity = if lone.is_some() { 0 } else { envelopes.iter().map(|e| e.payload.bytes()).sum() };
    let mut body = Vec::with_capacity(capacity);
    let label = |envelope: &Envelope| {
        let start = body.len();
        if lone.is_none() {
            envelope.payload.encode(&mut body);
        }
        let stream = streams.iter().rposition(|stream| *stream == envelope.key.stream).unwrap_or_else(|| {
            streams.push(envelope.key.stream);
            streams.len() - 1
        });
        Label {
            stream: stream as u32,
            seq: envelope.key.seq,
            path: envelope.key.path,
            stamp: envelope.stamp,
            age_us: micros(now.saturating_duration_since(envelope.born)),
            waited_us: micros(envelope.waited),
            len: lone.as_ref().map_or(body.len() - start, Bytes::len) as u32,
            end: envelope.end,
            fault: envelope.fault.clone(),
        }
    };
    let labels = envelopes.iter().map(label).collect();
    (streams, labels, lone.unwrap_or_else(|| body.into()))
}

/// A stream of an arriving request.
pub(crate) struct Arriving {
    pub id: StreamId,
    /// When this device started, if the stream's source is here.
    pub home_epoch: Option<Instant>,
}

/// The envelopes of a request that was `transit` on its way, or `None` if its parts do not fit.
pub(crate) fn unpack(
    streams: &[Arriving],
    labels: Vec<Label>,
    mut body: Bytes,
    now: Instant,
    transit: Duration,
) -> Option<Vec<Envelope>> {
    let mut envelopes = Vec::with_capacity(labels.len());
    for label in labels {
        let stream = streams.get(label.stream as usize)?;
        let payload = match label.len as usize {
            0 => Payload::Empty,
            len if len <= body.len() => Payload::Encoded(body.split_to(len)),
            _ => return None,
        };
        let born = match stream.home_epoch {
            Some(epoch) => epoch.checked_add(Duration::from_micros(label.stamp)),
            None => now.checked_sub(Duration::from_micros(label.age_us) + transit),
        };
        envelopes.push(Envelope {
            key: Key { stream: stream.id, seq: label.seq, path: label.path },
            payload,
            fault: label.fault,
            end: label.end,
            born: born.unwrap_or(now),
            stamp: label.stamp,
            waited: Duration::from_micros(label.waited_us),
            queued_at: now,
        });
    }
    Some(envelopes)
}

/// `as_micros` without its 128-bit arithmetic, which shows at a million tuples a second.
pub(crate) fn micros(duration: Duration) -> u64 {
    duration.as_secs().saturating_mul(1_000_000).saturating_add(u64::from(duration.subsec_micros()))
}
