//! The aggregation model: when data moves, given which nodes are tasked.
//!
//! A node's sends depend only on what its children send, so one pass from the leaves up is an
//! exact simulation and needs no event queue. That still holds with [`LiveCosts`]: a node's link serves
//! its children's sends in the order in which they would have ended, and delays any that come too close together.

use serde::{Deserialize, Serialize};

use super::{Costs, LiveCosts, Ticks, Tree};

/// Units that reach a node together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    /// When they arrive.
    pub at: Ticks,
    /// How many they are.
    pub units: u64,
    /// How many more they would be without merging, where the size of a merged summary depends on that.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub saved: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Batch {
    /// Takes in the units of another batch.
    pub(super) fn add(&mut self, other: Self) {
        (self.units, self.saved) = (self.units + other.units, self.saved + other.saved);
    }
}

impl LiveCosts {
    fn merge(self, batch: Batch) -> Batch {
        if self.single == 0 {
            return Batch { units: 1, ..batch };
        }
        let (unmerged, single) = (batch.units + batch.saved, self.single as f64);
        let size = single * (unmerged as f64 / single).powf(f64::from(self.growth) / 100.0);
        let units = batch.units.min(size.round() as u64);
        Batch { units, saved: unmerged - units, ..batch }
    }
}

/// A node's work on one batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    /// When it took the batch from its inbox.
    pub start: Ticks,
    /// The units that it took.
    pub taken: u64,
    /// When it finished computing and began to send.
    pub computed: Ticks,
    /// What its parent gets.
    pub sent: Batch,
}

impl Costs {
    /// The root only computes, which takes as long as it would take a relay without data of its
    /// own to send at that cost.
    pub(super) fn as_root(self) -> Self {
        Self { compute: 0, transmit: self.compute, data: 0, live: LiveCosts { overhead: 0, ..self.live } }
    }

    /// Plays the node's part, given `arrivals` in order of time. Returns when it falls idle.
    pub(super) fn play(self, tasked: bool, arrivals: &[Batch], mut on: impl FnMut(Step)) -> Ticks {
        let mut link_is_free = 0;
        let receive = |batch: &Batch| {
            link_is_free = batch.at.max(link_is_free + (batch.units + self.live.overhead) * self.live.receive);
            Batch { at: link_is_free, ..*batch }
        };
        let mut arrivals = arrivals.iter().map(receive).peekable();
        let mut first = Batch { units: self.data, ..Batch::default() };
        let gathers = tasked && self.live.single > 0;
        while let Some(batch) = arrivals.next_if(|_| gathers) {
            first.add(batch);
            first.at = batch.at;
        }
        let own = self.step(gathers, first);
        if first.units > 0 {
            on(own);
        }
        let mut idle = own.sent.at;
        while let Some(mut taken) = arrivals.next() {
            taken.at = taken.at.max(idle);
            while let Some(waiting) = arrivals.next_if(|batch| batch.at <= taken.at) {
                taken.add(waiting);
            }
            let step = self.step(tasked, taken);
            idle = step.sent.at;
            on(step);
        }
        idle
    }

    fn step(self, tasked: bool, taken: Batch) -> Step {
        let (computed, sent) = match tasked {
            true => (taken.at + taken.units * self.compute, self.live.merge(taken)),
            false => (taken.at, taken),
        };
        let at = computed + (sent.units + self.live.overhead) * self.transmit;
        Step { start: taken.at, taken: taken.units, computed, sent: Batch { at, ..sent } }
    }
}

/// Simulates plans for one tree, keeping its buffers between them.
pub struct Simulator<'a> {
    tree: &'a Tree,
    /// The sends of subtrees whose parent has not had its turn, one after another.
    sent: Vec<Batch>,
    /// Where each of those subtrees' sends begin.
    starts: Vec<usize>,
    inbox: Vec<Batch>,
}

impl<'a> Simulator<'a> {
    /// A simulator of `tree`.
    pub fn new(tree: &'a Tree) -> Self {
        Self { tree, sent: Vec::new(), starts: Vec::new(), inbox: Vec::new() }
    }

    /// When the root finishes, given for each node whether it is tasked.
    pub fn latency(&mut self, tasked: &[bool]) -> Ticks {
        self.run(|node, _| tasked[node])
    }

    /// Every node's steps. The root's send nothing and take no time to do so.
    pub fn timeline(&mut self, tasked: &[bool]) -> Vec<Vec<Step>> {
        let tree = self.tree;
        let mut timeline = vec![Vec::new(); tasked.len()];
        self.run(|node, arrivals| {
            let (costs, steps) = (tree.nodes()[node].costs, &mut timeline[node]);
            if node == tree.root() {
                costs.as_root().play(false, arrivals, |step| {
                    let computed = step.sent.at;
                    steps.push(Step { computed, ..step });
                });
            } else {
                costs.play(tasked[node], arrivals, |step| steps.push(step));
            }
            tasked[node]
        });
        timeline
    }

    /// Simulates the tree, showing `is_tasked` each node's arrivals as its turn comes.
    pub(super) fn run(&mut self, mut is_tasked: impl FnMut(usize, &[Batch]) -> bool) -> Ticks {
        self.sent.clear();
        self.starts.clear();
        let mut finish = 0;
        for &node in self.tree.post_order() {
            let children = self.tree.children(node).len();
            let first_child = self.starts.len() - children;
            let start = self.starts.get(first_child).copied();
            let start = start.unwrap_or(self.sent.len());
            self.starts.truncate(first_child);
            self.starts.push(start);
            self.inbox.clear();
            self.inbox.extend_from_slice(&self.sent[start..]);
            self.sent.truncate(start);
            if children > 1 {
                self.inbox.sort_by_key(|batch| batch.at);
            }
            let tasked = is_tasked(node, &self.inbox);
            let costs = self.tree.nodes()[node].costs;
            let (costs, tasked) = match node == self.tree.root() {
                true => (costs.as_root(), false),
                false => (costs, tasked),
            };
            finish = costs.play(tasked, &self.inbox, |step| self.sent.push(step.sent));
        }
        finish
    }
}
