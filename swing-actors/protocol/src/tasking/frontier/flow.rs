//! What a subtree sends, in a bounded number of bytes.

use serde::{Deserialize, Serialize};

use crate::tasking::{Batch, Costs, Ticks};

/// The most batches in a flow. Only subtrees hundreds of hops deep send more; their earliest are
/// then taken to arrive together, which errs on the slow side.
pub const MAX_BATCHES: usize = 128;

/// Batches in order of time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Flow(Vec<Batch>);

impl Flow {
    pub fn batches(&self) -> &[Batch] {
        &self.0
    }

    /// When the last unit arrives.
    pub fn finish(&self) -> Ticks {
        self.0.last().map_or(0, |batch| batch.at)
    }

    /// `self` and `other` arriving at one node.
    pub fn with(&self, other: &Flow) -> Flow {
        let mut both = Flow(Vec::with_capacity(self.0.len() + other.0.len()));
        both.merge(self, other);
        both
    }

    /// Becomes `a` and `b` arriving at one node.
    pub fn merge(&mut self, a: &Flow, b: &Flow) {
        self.0.clear();
        let (mut a, mut b) = (a.batches(), b.batches());
        while let ([x, after_x @ ..], [y, after_y @ ..]) = (a, b) {
            let mut both = Batch { at: x.at.min(y.at), ..Batch::default() };
            if x.at == both.at {
                (both, a) = (*x, after_x);
            }
            if y.at == both.at {
                both.add(*y);
                b = after_y;
            }
            self.0.push(both);
        }
        self.0.extend_from_slice(a);
        self.0.extend_from_slice(b);
        self.limit(4 * MAX_BATCHES);
    }

    /// Becomes what a node with `costs` sends when it gets `arrivals`.
    pub fn relay(&mut self, costs: Costs, tasked: bool, arrivals: &Flow) {
        self.0.clear();
        costs.play(tasked, &arrivals.0, |step| self.0.push(step.sent));
        self.limit(MAX_BATCHES);
    }

    fn limit(&mut self, most: usize) {
        if self.0.len() > most {
            let mut earliest = Batch::default();
            self.0.drain(..self.0.len() - most).for_each(|batch| earliest.add(batch));
            self.0[0].add(earliest);
        }
    }
}
