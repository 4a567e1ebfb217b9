use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::frontier::{MAX_BATCHES, MAX_OFFERS};
use super::*;

fn coverage(share: f64) -> Coverage {
    Coverage::new(share).unwrap()
}

fn trees(most_nodes: usize) -> impl Strategy<Value = Tree> {
    let node = (any::<prop::sample::Index>(), 0..8u64, 0..5u64, 0..4u64);
    prop::collection::vec(node, 1..=most_nodes).prop_map(|nodes| {
        let nodes = nodes.into_iter().enumerate().map(|(node, (parent, compute, transmit, data))| Node {
            parent: (node > 0).then(|| parent.index(node)),
            costs: Costs::new(compute, transmit, data),
        });
        Tree::new(nodes.collect()).unwrap()
    })
}

/// The model as it is worded, one timestep at a time. Children have higher numbers than parents.
fn latency_by_timesteps(tree: &Tree, tasked: &[bool]) -> Ticks {
    let nodes = tree.nodes();
    let mut inbox = vec![0; nodes.len()];
    let own = |node: &Node| node.parent.map(|_| (node.costs.data * node.costs.transmit, node.costs.data));
    let mut busy: Vec<Option<(Ticks, u64)>> = nodes.iter().map(own).collect();
    let (mut now, mut latency) = (0, 0);
    while busy.iter().any(Option::is_some) {
        for (index, Node { parent, costs }) in nodes.iter().enumerate().rev() {
            loop {
                match (busy[index], parent) {
                    (Some((until, _)), _) if until > now => break,
                    (Some((_, units)), Some(parent)) => inbox[*parent] += units,
                    (Some(_), None) => latency = now,
                    (None, _) => {}
                }
                busy[index] = match (std::mem::take(&mut inbox[index]), parent) {
                    (0, _) => None,
                    (n, None) => Some((now + n * costs.compute, 0)),
                    (n, _) if tasked[index] => Some((now + n * costs.compute + costs.transmit, 1)),
                    (n, _) => Some((now + n * costs.transmit, n)),
                };
                if busy[index].is_none() {
                    break;
                }
            }
        }
        now += 1;
    }
    latency
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

    #[test]
    fn the_simulator_agrees_with_stepping_through_time(tree in trees(40), seed: u64) {
        let plan = Planner { seed, ..Planner::new(Algorithm::Random, coverage(0.5)) }.plan(&tree).unwrap();
        prop_assert_eq!(plan.latency, latency_by_timesteps(&tree, &plan.tasked));
    }

    #[test]
    fn planners_keep_to_the_budget_and_none_beats_exhaustive(tree in trees(16), share in 0.0..=1.0) {
        let plan = |algorithm| Planner::new(algorithm, coverage(share)).plan(&tree).unwrap();
        let optimum = plan(Algorithm::Exhaustive).latency;
        for algorithm in [Algorithm::Greedy, Algorithm::Genetic, Algorithm::Exhaustive, Algorithm::Frontier] {
            let Plan { tasked, latency } = plan(algorithm);
            let tasked: Vec<_> = (0..tasked.len()).filter(|&node| tasked[node]).collect();
            prop_assert!(tasked.len() <= coverage(share).budget(tree.eligible().len()));
            prop_assert!(tasked.iter().all(|&node| tree.is_eligible(node)));
            prop_assert!(latency >= optimum);
        }
        prop_assert_eq!(plan(Algorithm::Frontier).latency, optimum);
    }
}

/// A root, its child, and that one's four children, each with 100 units.
fn broom(live: LiveCosts) -> Tree {
    let node = |parent| Node { parent, costs: Costs { live, ..Costs::new(0, 1, 100) } };
    Tree::new([None, Some(0), Some(1), Some(1), Some(1), Some(1)].map(node).into()).unwrap()
}

#[test]
fn children_share_their_parents_link_and_a_merged_summary_grows() {
    let (untasked, tasked) = ([false; 6], [false, true, false, false, false, false]);
    let growing = LiveCosts { single: 100, growth: 50, ..LiveCosts::default() };
    assert_eq!(Simulator::new(&broom(growing)).latency(&untasked), 100 + 400);
    assert_eq!(Simulator::new(&broom(growing)).latency(&tasked), 100 + 224);
    assert_eq!(Simulator::new(&broom(LiveCosts { overhead: 10, ..growing })).latency(&tasked), 110 + 234);
    let steps = &Simulator::new(&broom(LiveCosts { receive: 3, ..growing })).timeline(&untasked)[1];
    assert_eq!(Vec::from_iter(steps.iter().map(|step| step.start)), [0, 300, 600, 900, 1200]);
}

#[test]
fn frontier_keeps_up_with_genetic_on_live_costs_and_random_keeps_to_the_budget() {
    use rand::{RngExt, SeedableRng};
    for (seed, share) in (0..12).zip([0.1, 0.3].into_iter().cycle()) {
        let mut rng = rand_pcg::Pcg64Mcg::seed_from_u64(seed);
        let node = |node: usize| {
            let transmit = rng.random_range(10_000..70_000);
            let live = LiveCosts { receive: transmit, overhead: 200, single: 1200, growth: 55 };
            let parent = (node > 0).then(|| rng.random_range(node.saturating_sub(15)..node));
            Node { parent, costs: Costs { live, ..Costs::new(20, transmit, 1200) } }
        };
        let tree = Tree::new((0..50).map(node).collect()).unwrap();
        let plan = |algorithm| Planner::new(algorithm, coverage(share)).plan_within_budget(&tree).unwrap();
        let [frontier, genetic, random] = [Algorithm::Frontier, Algorithm::Genetic, Algorithm::Random].map(plan);
        assert!(
            frontier.latency * 100 <= genetic.latency * 105,
            "{seed}: {} and {}",
            frontier.latency,
            genetic.latency
        );
        assert_eq!(random.tasked.iter().filter(|is| **is).count(), coverage(share).budget(tree.eligible().len()));
    }
}

#[test]
fn the_budget_is_the_floor_of_the_decimal_product() {
    assert_eq!([0.29, 0.295, 1.0].map(|share| coverage(share).budget(100)), [29, 29, 100]);
}

#[test]
fn greedy_leaves_small_subtrees_to_randoms_toss() {
    let nodes =
        (0..60usize).map(|node| Node { parent: node.checked_sub(1).map(|node| node / 2), costs: Costs::new(10, 5, 1) });
    let tree = Tree::new(nodes.collect()).unwrap();
    let tossed = random::plan(&tree, coverage(0.5), 3);
    assert_eq!(greedy::plan(&tree, usize::MAX, 1.0, tossed.clone()), tossed);
    assert_ne!(greedy::plan(&tree, usize::MAX, 0.0, tossed.clone()), tossed);
}

#[test]
fn a_deep_chain_is_planned_in_bounded_messages() {
    let costs = Costs::new(10, 5, 1);
    let tree = Tree::new((0..20_000usize).map(|node| Node { parent: node.checked_sub(1), costs }).collect()).unwrap();
    let mut sent = 0usize;
    let tasked = frontier::plan(&tree, coverage(0.3), |message| {
        sent += 1;
        if sent.is_multiple_of(101) {
            assert!(rmp_serde::to_vec(&message).unwrap().len() < MAX_OFFERS * MAX_BATCHES * 12);
        }
    });
    assert_eq!(sent, 19_999 * (2 * frontier::ROUNDS + 1));
    assert!(Simulator::new(&tree).latency(&tasked) < 20_000 * 5 * 11 / 10);
    assert!(Planner::new(Algorithm::Exhaustive, coverage(0.3)).plan(&tree).is_err());
}

#[test]
fn nodes_join_at_the_best_parent_with_room() {
    let links = [(1, 0, 1), (2, 0, 2), (2, 1, 5), (3, 0, 9), (3, 1, 1)].map(|(from, to, cost)| Link { from, to, cost });
    let parents = |most| cheapest_paths(5, 0, &links, most).iter().map(|up| up.map(|link| link.to)).collect::<Vec<_>>();
    assert_eq!(parents(9), [None, Some(0), Some(0), Some(1), None]);
    assert_eq!(parents(1), [None, Some(0), None, Some(1), None]);
}
