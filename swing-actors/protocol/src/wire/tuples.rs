//! Batches on the wire: their labels in a message, and all their items in a body beside it.

use std::time::{Duration, Instant};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::watermark::{Watermark, plausible};
use crate::{
    ids::{Key, StreamId},
    membership::MAX_SEQ,
    tuple::{Batch, Fault, Payload, Series},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WireTuples {
    /// One for each stream among the batches.
    pub(crate) watermarks: SmallVec<[Watermark; 1]>,
    labels: Vec<Label>,
    /// Each batch's items or, once received, all of them in one piece.
    #[serde(skip)]
    body: SmallVec<[Bytes; 1]>,
}

/// A batch's fields.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Label {
    /// An index into the watermarks.
    stream: u32,
    seq: u64,
    path: u16,
    stamp: u64,
    time: Option<f64>,
    age_us: u64,
    waited_us: u64,
    /// The size of each tuple in the body.
    lengths: SmallVec<[u32; 4]>,
    end: bool,
    fault: Option<Fault>,
}

impl WireTuples {
    pub(crate) fn pack(batches: &[Batch], now: Instant, watermark: impl Fn(StreamId) -> Watermark) -> Self {
        let mut watermarks = SmallVec::<[Watermark; 1]>::new();
        let label = |batch: &Batch| {
            let stream = watermarks.iter().rposition(|known| known.stream == batch.key.stream).unwrap_or_else(|| {
                watermarks.push(watermark(batch.key.stream));
                watermarks.len() - 1
            });
            Label {
                stream: stream as u32,
                seq: batch.key.seq,
                path: batch.key.path,
                stamp: batch.stamp,
                time: batch.time,
                age_us: now.saturating_duration_since(batch.born).as_micros() as u64,
                waited_us: batch.waited.as_micros() as u64,
                lengths: batch.payload.lengths().map(|length| length as u32).collect(),
                end: batch.end,
                fault: batch.fault.clone(),
            }
        };
        let labels = batches.iter().map(label).collect();
        let body = batches.iter().filter(|batch| batch.bytes() > 0).map(|batch| batch.payload.to_bytes()).collect();
        Self { watermarks, labels, body }
    }

    /// The batches, which were `transit` on their way, or `None` if the parts do not fit. `home_epoch` gives when this
    /// device started, for a stream whose source is here.
    pub(crate) fn unpack(
        self,
        home_epoch: impl Fn(StreamId) -> Option<Instant>,
        now: Instant,
        transit: Duration,
    ) -> Option<Vec<Batch>> {
        let (mut pieces, mut body) = (self.body.into_iter(), Bytes::new());
        let batch = |label: Label| {
            let stream = self.watermarks.get(label.stream as usize)?.stream;
            let born = match home_epoch(stream) {
                Some(epoch) => epoch.checked_add(Duration::from_micros(label.stamp)).map(|born| born.min(now)),
                None => now.checked_sub(plausible(Duration::from_micros(label.age_us)) + transit),
            };
            if body.is_empty() && label.lengths.iter().any(|length| *length > 0) {
                body = pieces.next()?;
            }
            let is_sound = label.seq < MAX_SEQ && (!label.end || label.lengths.len() == 1);
            Some(Batch {
                key: is_sound.then_some(Key { stream, seq: label.seq, path: label.path })?,
                payload: Payload::cut_from(&mut body, &label.lengths)?,
                fault: label.fault,
                end: label.end,
                born: born.unwrap_or(now),
                stamp: label.stamp,
                time: label.time.filter(|time| time.is_finite()),
                waited: plausible(Duration::from_micros(label.waited_us)),
                queued_at: now,
            })
        };
        self.labels.into_iter().map(batch).collect()
    }

    /// How many tuples it holds.
    pub fn count(&self) -> usize {
        self.labels.iter().map(|label| label.lengths.len()).sum()
    }

    /// The size of its items.
    pub fn bytes(&self) -> usize {
        self.body.iter().map(Bytes::len).sum()
    }

    /// Takes the items out, to be sent one after another beside the message.
    pub fn take_body(&mut self) -> SmallVec<[Bytes; 1]> {
        std::mem::take(&mut self.body)
    }

    /// Puts in the items that came beside the message.
    pub fn set_body(&mut self, body: Bytes) {
        self.body = [body].into();
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};
    use smallvec::smallvec;

    use super::*;

    fn batch(stream: u64, tuples: &[Vec<u8>], now: Instant) -> Batch {
        let lengths: Vec<_> = tuples.iter().map(|tuple| tuple.len() as u32).collect();
        let payload = Payload::cut_from(&mut tuples.concat().into(), &lengths).unwrap();
        let key = Key { stream: StreamId(stream), seq: 5, path: 1 };
        Batch {
            key,
            payload,
            fault: None,
            end: false,
            born: now,
            stamp: 0,
            time: None,
            waited: Duration::ZERO,
            queued_at: now,
        }
    }

    fn contents(batch: &Batch) -> (Key, Vec<Vec<u8>>) {
        (batch.key, (0..batch.count()).map(|place| batch.payload.tuple(place).to_vec()).collect())
    }

    proptest! {
        #[test]
        fn any_slices_arrive_as_sent_and_can_be_sent_on(
            series in vec((0..3u64, vec(vec(any::<u8>(), 0..3), 3..9)), 1..4),
        ) {
            let now = Instant::now();
            let mut sent: Vec<_> = series.iter().map(|(stream, tuples)| batch(*stream, tuples, now)).collect();
            for _hop in 0..2 {
                sent = sent.iter().map(|batch| batch.slice(1..batch.count())).collect();
                let mut packed = WireTuples::pack(&sent, now, Watermark::new);
                let body = packed.take_body().concat().into();
                let mut packed: WireTuples = rmp_serde::from_slice(&rmp_serde::to_vec(&packed).unwrap()).unwrap();
                packed.set_body(body);
                let received = packed.unpack(|_| None, now, Duration::ZERO).unwrap();
                prop_assert!(received.iter().map(contents).eq(sent.iter().map(contents)));
                sent = received;
            }
        }
    }

    #[test]
    fn labels_that_do_not_fit_are_refused() {
        let now = Instant::now();
        let spoilers: [fn(&mut Label); 4] = [
            |label| label.stream = 1,
            |label| label.seq = u64::MAX,
            |label| label.lengths = smallvec![],
            |label| label.lengths = smallvec![u32::MAX; 3],
        ];
        for spoil in spoilers {
            let mut packed = WireTuples::pack(&[batch(0, &[vec![1]], now)], now, Watermark::new);
            spoil(&mut packed.labels[0]);
            assert!(packed.unpack(|_| None, now, Duration::ZERO).is_none());
        }
    }
}
