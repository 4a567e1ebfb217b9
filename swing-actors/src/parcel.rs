//! Envelopes on the wire: their labels in a message, and all their items in the body beside it.

use std::time::{Duration, Instant};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{
    envelope::{Envelope, Fault},
    graph::payload::Payload,
    ids::{Key, StreamId},
    protocol::Mark,
    series::Series,
};

#[derive(Serialize, Deserialize)]
pub(crate) struct Parcel {
    /// One for each stream among the envelopes.
    pub marks: Vec<Mark>,
    labels: Vec<Label>,
}

/// An envelope's fields.
#[derive(Serialize, Deserialize)]
struct Label {
    /// An index into the marks.
    stream: u32,
    seq: u64,
    path: u16,
    stamp: u64,
    age_us: u64,
    waited_us: u64,
    /// The size of each tuple in the body.
    lengths: SmallVec<[u32; 4]>,
    end: bool,
    fault: Option<Fault>,
}

impl Parcel {
    /// The parcel and its body.
    pub fn pack(envelopes: &[Envelope], now: Instant, mark: impl Fn(StreamId) -> Mark) -> (Self, Bytes) {
        let mut marks = Vec::<Mark>::new();
        let label = |envelope: &Envelope| {
            let stream = marks.iter().rposition(|mark| mark.stream == envelope.key.stream).unwrap_or_else(|| {
                marks.push(mark(envelope.key.stream));
                marks.len() - 1
            });
            Label {
                stream: stream as u32,
                seq: envelope.key.seq,
                path: envelope.key.path,
                stamp: envelope.stamp,
                age_us: now.saturating_duration_since(envelope.born).as_micros() as u64,
                waited_us: envelope.waited.as_micros() as u64,
                lengths: envelope.payload.lengths().map(|length| length as u32).collect(),
                end: envelope.end,
                fault: envelope.fault.clone(),
            }
        };
        let labels = envelopes.iter().map(label).collect();
        (Self { marks, labels }, body(envelopes))
    }

    /// The envelopes of a parcel that was `transit` on its way, or `None` if its parts do not fit. `home_epochs` has,
    /// for each mark, when this device started if that stream's source is here.
    pub fn unpack(
        self,
        mut body: Bytes,
        home_epochs: &[Option<Instant>],
        now: Instant,
        transit: Duration,
    ) -> Option<Vec<Envelope>> {
        let envelope = |label: Label| {
            let stream = label.stream as usize;
            let born = match home_epochs.get(stream)? {
                Some(epoch) => epoch.checked_add(Duration::from_micros(label.stamp)),
                None => now.checked_sub(Duration::from_micros(label.age_us) + transit),
            };
            label.seq.checked_add(label.lengths.len() as u64)?;
            Some(Envelope {
                key: Key { stream: self.marks.get(stream)?.stream, seq: label.seq, path: label.path },
                payload: Payload::cut_from(&mut body, &label.lengths)?,
                fault: label.fault,
                end: label.end,
                born: born.unwrap_or(now),
                stamp: label.stamp,
                waited: Duration::from_micros(label.waited_us),
                queued_at: now,
            })
        };
        self.labels.into_iter().map(envelope).collect()
    }
}

fn body(envelopes: &[Envelope]) -> Bytes {
    if let [lone] = envelopes
        && let Some(encoded) = lone.payload.encoded()
    {
        return encoded;
    }
    let mut body = Vec::with_capacity(envelopes.iter().map(Series::bytes).sum());
    envelopes.iter().for_each(|envelope| envelope.payload.encode(&mut body));
    body.into()
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};
    use smallvec::smallvec;

    use super::*;
    use crate::graph::{payload::Measured, pile::Pile};

    fn mark(stream: StreamId) -> Mark {
        Mark { stream, floor: 0, span: None }
    }

    fn envelope(stream: u64, tuples: &[Vec<String>], now: Instant) -> Envelope {
        let mut pile = Pile::default();
        tuples.iter().for_each(|items| pile.push(Measured::new(items.iter().cloned().collect())));
        let (key, payload) = (Key { stream: StreamId(stream), seq: 5, path: 1 }, pile.take().remove(0).unwrap());
        Envelope { key, payload, fault: None, end: false, born: now, stamp: 0, waited: Duration::ZERO, queued_at: now }
    }

    fn contents(envelope: &Envelope) -> (Key, Vec<Vec<String>>) {
        let items = |place| envelope.payload.items::<String>(place).unwrap().to_vec();
        (envelope.key, (0..envelope.count()).map(items).collect())
    }

    proptest! {
        #[test]
        fn any_slices_arrive_as_sent_and_can_be_sent_on(
            series in vec((0..3u64, vec(vec(any::<String>(), 0..3), 3..9)), 1..4),
        ) {
            let now = Instant::now();
            let mut sent: Vec<_> = series.iter().map(|(stream, tuples)| envelope(*stream, tuples, now)).collect();
            for _hop in 0..2 {
                sent = sent.iter().map(|envelope| envelope.slice(1..envelope.count())).collect();
                let (parcel, body) = Parcel::pack(&sent, now, mark);
                let received = parcel.unpack(body, &[None; 3], now, Duration::ZERO).unwrap();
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
            let (mut parcel, body) = Parcel::pack(&[envelope(0, &[vec!["a".into()]], now)], now, mark);
            spoil(&mut parcel.labels[0]);
            assert!(parcel.unpack(body, &[None], now, Duration::ZERO).is_none());
        }
    }
}
