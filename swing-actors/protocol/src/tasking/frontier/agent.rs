//! One node's part in the search.

use super::shortlist::{Recipe, Shortlist};
use super::{Brief, Flow, MAX_OFFERS, Offer, Summary};
use crate::tasking::Costs;

/// Good plans seldom task more than this share of nodes, whatever the coverage allows.
const MOST_TASKED: f32 = 0.7;
/// How much of the price further up counts, as hops work on different units at the same time.
const ONWARD_SHARE: f32 = 0.5;

/// The planner's state at one node. Each round, call [`Agent::hear`] and then [`Agent::summarise`].
pub struct Agent {
    costs: Costs,
    is_root: bool,
    children: usize,
    tasked: bool,
    /// Children are combined one at a time. These lead from an offer back to theirs.
    folds: Vec<Fold>,
}

struct Fold {
    child: usize,
    recipes: Vec<Recipe>,
}

impl Agent {
    /// The agent of a node with that many children.
    pub fn new(costs: Costs, is_root: bool, children: usize) -> Self {
        let costs = if is_root { costs.as_root() } else { costs };
        Self { costs, is_root, children, tasked: false, folds: Vec::new() }
    }

    /// Whether the plan so far tasks this node.
    pub fn is_tasked(&self) -> bool {
        self.tasked
    }

    /// Takes the parent's decision, and gives `tell` a brief for each child.
    pub fn hear(&mut self, brief: Brief, mut tell: impl FnMut(usize, Brief)) {
        self.tasked = self.folds.last().is_some_and(|fold| fold.recipes[brief.choice].tasked);
        let (compute, transmit) = (self.costs.compute as f32, self.costs.transmit as f32);
        let chance_tasked = match brief.round {
            0 if !self.is_root => (brief.coverage.share() as f32).min(MOST_TASKED),
            _ => f32::from(self.tasked),
        };
        // Where merged summaries grow, part of a unit goes on even from a tasked node.
        let passed_on = 1.0 - chance_tasked * (1.0 - (f32::from(self.costs.live.growth) / 100.0).powi(2));
        let receive = self.costs.live.receive as f32;
        let onward = Brief {
            price: receive.max(chance_tasked * compute + passed_on * (transmit + ONWARD_SHARE * brief.price)),
            pace: receive.max(if self.is_root { transmit } else { transmit.min(compute) }),
            deadline: brief.deadline.saturating_sub(self.costs.transmit),
            ..brief
        };
        if brief.round == 0 {
            (0..self.children).for_each(|child| tell(child, onward));
        }
        let mut choice = brief.choice;
        for fold in self.folds.iter().rev() {
            let recipe = fold.recipes[choice];
            tell(fold.child, Brief { choice: recipe.offer.into(), ..onward });
            choice = recipe.earlier.into();
        }
    }

    /// Makes this node's summary from its children's, for the brief that it last heard.
    pub fn summarise(&mut self, brief: &Brief, children: &[Summary]) -> Summary {
        // The small go first, so that little is discarded before the large are weighed.
        let mut order: Vec<_> = (0..children.len()).collect();
        order.sort_by_key(|&child| children[child].eligible);
        let mut later = flows_after(order.iter().map(|&child| &children[child]), brief);
        let mut inbox = Summary { eligible: usize::from(self.is_eligible()), offers: vec![Offer::default()] };
        self.folds.clear();
        for child in order {
            let summary = &children[child];
            let recipes = self.choose(brief, &inbox, summary, later.pop().as_ref());
            let combine = |recipe: &Recipe| {
                let (earlier, offer) = recipe.parts(&inbox, summary);
                Offer { tasked: earlier.tasked + offer.tasked, flow: earlier.flow.with(&offer.flow) }
            };
            let offers = recipes.iter().map(combine).collect();
            inbox = Summary { eligible: inbox.eligible + summary.eligible, offers };
            self.folds.push(Fold { child, recipes });
        }
        let mut sent = Flow::default();
        for (index, offer) in inbox.offers.iter_mut().enumerate() {
            let tasked = self.folds.last().is_some_and(|fold| fold.recipes[index].tasked);
            sent.relay(self.costs, tasked, &offer.flow);
            std::mem::swap(&mut sent, &mut offer.flow);
            offer.tasked += usize::from(tasked);
        }
        inbox
    }

    fn is_eligible(&self) -> bool {
        !self.is_root && self.children > 0
    }

    /// The combinations worth keeping of the `earlier` children's offers with `child`'s. `later`
    /// stands in for the children that are yet to be combined, if there are any.
    fn choose(&self, brief: &Brief, earlier: &Summary, child: &Summary, later: Option<&Flow>) -> Vec<Recipe> {
        let current = Recipe { earlier: 0, offer: 0, tasked: self.tasked };
        let pairs = (0..earlier.offers.len() as u8).flat_map(|earlier| {
            (0..child.offers.len() as u8).map(move |offer| Recipe { earlier, offer, tasked: false })
        });
        if later.is_some() && earlier.offers.len() * child.offers.len() <= MAX_OFFERS {
            return pairs.collect();
        }
        let eligible = earlier.eligible + child.eligible;
        let mut shortlist = match (self.is_root && later.is_none(), brief.round) {
            (true, _) => Shortlist::quickest(brief.budget),
            (false, 0) => Shortlist::around(brief.coverage.budget(eligible), eligible, brief),
            (false, _) => {
                let now = earlier.offers[0].tasked + child.offers[0].tasked + usize::from(self.tasked);
                Shortlist::around(now, eligible, brief)
            }
        };
        let (mut arrivals, mut sent) = (Flow::default(), Flow::default());
        for pair in pairs {
            let (earlier, offer) = pair.parts(earlier, child);
            let below = earlier.tasked + offer.tasked;
            if !shortlist.has_room_for(below) {
                continue;
            }
            arrivals.merge(&earlier.flow, &offer.flow);
            if let Some(later) = later {
                sent.merge(&arrivals, later);
                std::mem::swap(&mut arrivals, &mut sent);
            }
            for tasked in [false, true].into_iter().take(1 + usize::from(self.is_eligible())) {
                let recipe = Recipe { tasked, ..pair };
                sent.relay(self.costs, tasked, &arrivals);
                if recipe != current && (later.is_some() || sent.finish() <= brief.deadline) {
                    shortlist.consider(recipe, below + usize::from(tasked), &sent);
                }
            }
        }
        // Whether this node is tasked matters only once all its children are in.
        let essence = |recipe: Recipe| Recipe { tasked: recipe.tasked && later.is_none(), ..recipe };
        let mut recipes = vec![essence(current)];
        for recipe in shortlist.best_first().map(essence) {
            if !recipes.contains(&recipe) {
                recipes.push(recipe);
                if recipes.len() == MAX_OFFERS {
                    break;
                }
            }
        }
        recipes
    }
}

/// For each child but the last, the likely flow from all those after it; the first child's on top.
fn flows_after<'a>(
    children: impl DoubleEndedIterator<Item = &'a Summary> + ExactSizeIterator,
    brief: &Brief,
) -> Vec<Flow> {
    let mut flows: Vec<Flow> = Vec::new();
    for child in children.skip(1).rev() {
        // In the first round the current plan is only a placeholder.
        let likely = child.offers.get(usize::from(brief.round == 0)).unwrap_or(&child.offers[0]);
        flows.push(likely.flow.with(flows.last().unwrap_or(&Flow::default())));
    }
    flows
}
