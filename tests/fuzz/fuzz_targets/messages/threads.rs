//! Stands in for the threads of one machine. They answer at once, and index their tuples as the real ones do.

use std::{
    hint::black_box,
    time::{Duration, Instant},
};

use bytes::Bytes;
use swing_protocol::{
    machine::node::threads::{
        Entry, Feedback, InstanceEvent, InstanceOrder, Opened, Order, Read, Saved, SinkEvent, SinkOrder, SourceEvent,
        SourceOrder, Step,
    },
    state::Changes,
    tuple::{Payload, Series},
};

const TUPLES: u64 = 8;
const TAKES: Duration = Duration::from_micros(100);

#[derive(Default)]
pub struct Threads {
    /// For a source that has started, the number of its next tuple.
    next: Option<u64>,
    room: usize,
}

impl Threads {
    pub fn obey(&mut self, order: Order) -> Vec<Feedback> {
        match order {
            Order::Source(SourceOrder::Open(input)) => {
                let (name, live) = (Some(input.to_string_lossy().into()), input == "live");
                vec![Feedback::Source(SourceEvent::Opened(Opened {
                    name,
                    live,
                    can_reread: !live,
                    ..Opened::default()
                }))]
            }
            Order::Source(SourceOrder::Start(start)) => {
                self.next = Some(start.first);
                Vec::new()
            }
            Order::Source(SourceOrder::Room(tuples, _)) => {
                self.room = tuples;
                Vec::new()
            }
            Order::Source(SourceOrder::Close) => vec![self.close()],
            Order::Instance(number, order) => {
                let events = match order {
                    InstanceOrder::Build(_) => vec![InstanceEvent::Built(Ok(()))],
                    InstanceOrder::Work(steps) => {
                        let outcomes = steps.iter().flat_map(process).map(Ok).collect();
                        let changes = Changes { chunks: [Bytes::from_static(b"state")].into(), needed: 2 };
                        let saved = InstanceEvent::Saved(Ok(Saved { changes, due: Vec::new() }));
                        vec![InstanceEvent::Outcomes(outcomes), saved, InstanceEvent::Worked(TAKES)]
                    }
                    InstanceOrder::Finish => vec![InstanceEvent::Finished(Ok(()))],
                    InstanceOrder::Resume | InstanceOrder::Discard => Vec::new(),
                };
                events.into_iter().map(|event| Feedback::Instance(number, event)).collect()
            }
            Order::Sink(SinkOrder::Open) => vec![Feedback::Sink(SinkEvent::Opened)],
            Order::Sink(SinkOrder::Write { entries, .. }) => {
                entries.iter().for_each(write);
                vec![Feedback::Sink(SinkEvent::Written { took: TAKES, undecodable: Vec::new() })]
            }
            Order::Sink(SinkOrder::Show { .. }) => Vec::new(),
            Order::Sink(SinkOrder::Close { .. }) => vec![Feedback::Sink(SinkEvent::Closed(Ok(())))],
        }
    }

    /// Reads two tuples, if it is a source with room.
    pub fn read(&mut self, now: Instant) -> Option<Feedback> {
        let next = self.next.as_mut().filter(|_| self.room > 0)?;
        if *next >= TUPLES {
            return Some(self.close());
        }
        (*next, self.room) = (*next + 2, self.room.saturating_sub(2));
        let pair = Payload::cut_from(&mut Bytes::from_static(b"abc"), &[1, 2])?;
        Some(Feedback::Source(SourceEvent::Read(vec![Read { tuples: Ok(pair), born: now, time: None }], None)))
    }

    fn close(&mut self) -> Feedback {
        self.next = None;
        Feedback::Source(SourceEvent::Closed(Ok(())))
    }
}

fn process(step: &Step) -> impl Iterator<Item = Payload> {
    let items = |place| step.sides.iter().flatten().flat_map(|side| side.tuple(place).to_vec()).collect();
    (0..step.count).map(items).map(Payload::single)
}

fn write(entry: &Entry) {
    let Entry::Tuples(_, parts) = entry else { return };
    for place in 0..parts[0].count() {
        parts.iter().for_each(|part| _ = black_box(part.payload.tuple(place)));
    }
}
