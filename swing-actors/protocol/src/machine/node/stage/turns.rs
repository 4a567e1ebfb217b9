//! The work that a stage has taken from its inbox.

use std::ops::Range;

use crate::{
    ids::Key,
    machine::node::threads::Step,
    tuple::{Batch, Fault, Series},
};

/// A step for the stage's thread, and its output with all but the items.
pub(super) type Turn = (Step, Batch);

/// The turns without their first `count` tuples.
pub(super) fn without_first(turns: Vec<Turn>, mut count: usize) -> Vec<Turn> {
    let rest = |turn: Turn| {
        let skipped = count.min(turn.0.count);
        count -= skipped;
        slice(&turn, skipped..turn.0.count)
    };
    turns.into_iter().filter_map(rest).collect()
}

/// The turns, with one tuple failed and kept from the unit.
pub(super) fn with_failure(turns: Vec<Turn>, key: Key, error: &str) -> Vec<Turn> {
    let pieces = |turn: Turn| {
        let place = key.seq.checked_sub(turn.0.first).filter(|_| turn.1.key.stream == key.stream);
        let Some(place) = place.map(|place| place as usize).filter(|place| *place < turn.0.count) else {
            return [Some(turn), None, None];
        };
        let failed =
            slice(&turn, place..place + 1).map(|(step, output)| (idle(step), output.with_fault(Fault::failed(error))));
        [slice(&turn, 0..place), failed, slice(&turn, place + 1..turn.0.count)]
    };
    turns.into_iter().flat_map(pieces).flatten().collect()
}

/// The same step, with nothing for the unit to do.
pub(super) fn idle(step: Step) -> Step {
    Step { sides: Default::default(), end: false, ..step }
}

fn slice((step, output): &Turn, places: Range<usize>) -> Option<Turn> {
    (!places.is_empty()).then(|| {
        let sides = step.sides.each_ref().map(|side| side.iter().map(|it| it.slice(places.clone())).collect());
        let (stream, first) = (step.stream.clone(), step.first + places.start as u64);
        (Step { stream, first, count: places.len(), sides, ..*step }, output.slice(places))
    })
}
