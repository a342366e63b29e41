//! Shares out too little time: each test gets runs in proportion to its suspicion, and in inverse to its cost.

use crate::model::footprint::Usage;
use crate::model::{Footprint, Resource};

/// A test that could use more plain runs.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    /// The seconds that one run takes.
    pub cost: f64,
    pub weight: f64,
    pub had: u32,
    pub wanted: u32,
}

/// What a test's footprint holds against it. Each source of chance or of sharing adds to 1.
pub fn weight(footprint: &Footprint) -> f64 {
    let shares =
        |(resource, usage): (&Resource, &Usage)| usage.written || usage.listed || matches!(resource, Resource::Port(_));
    let signs = [
        (footprint.is_concurrent(), 3.0),
        (footprint.is_concurrent() && !footprint.waits.is_empty(), 3.0),
        (footprint.timer_readings > 1, 2.0),
        (footprint.clock_readings > 0, 2.0),
        (footprint.entropy, 3.0),
        (footprint.resources.iter().any(shares), 3.0),
        (!footprint.servers.is_empty(), 3.0),
    ];
    1.0 + signs.into_iter().filter_map(|(is_seen, weight)| is_seen.then_some(weight)).sum::<f64>()
}

/// How many more runs each claim gets, so that all of them take at most `seconds`.
pub fn quotas(claims: &[Claim], seconds: f64) -> Vec<u32> {
    let at_level = |level: f64| {
        let due = move |claim: &Claim| ((level * claim.weight / claim.cost) as u32).min(claim.wanted);
        claims.iter().map(move |claim| due(claim).saturating_sub(claim.had))
    };
    let fits =
        |level| at_level(level).zip(claims).map(|(runs, claim)| f64::from(runs) * claim.cost).sum::<f64>() <= seconds;
    let (mut low, mut high) = (1e-9_f64, 1e9);
    for _ in 0..40 {
        let middle = (low * high).sqrt();
        *if fits(middle) { &mut low } else { &mut high } = middle;
    }
    // Equal claims cross a level together, so what is left goes to as many of the next in line as it will pay for.
    let mut runs: Vec<u32> = at_level(low).collect();
    let mut left = seconds - runs.iter().zip(claims).map(|(&runs, claim)| f64::from(runs) * claim.cost).sum::<f64>();
    let mut line: Vec<usize> = (0..claims.len()).filter(|&at| claims[at].had + runs[at] < claims[at].wanted).collect();
    let turn = |at: usize| f64::from(claims[at].had + runs[at] + 1) * claims[at].cost / claims[at].weight;
    line.sort_by(|&one, &other| turn(one).total_cmp(&turn(other)));
    for at in line {
        if claims[at].cost <= left {
            left -= claims[at].cost;
            runs[at] += 1;
        }
    }
    runs
}

/// Whether a test with `quota` runs takes part in this one of `rounds`. Its runs are spread evenly, from a start that
/// `key` picks, so that slow tests do not all fall in one round.
pub fn takes_part(quota: u32, round: u32, rounds: u32, key: u64) -> bool {
    let (quota, rounds) = (u64::from(quota), u64::from(rounds));
    (u64::from(round) + key % rounds) * quota % rounds < quota
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claim(cost: f64, weight: f64) -> Claim {
        Claim { cost, weight, had: 1, wanted: 50 }
    }

    #[test]
    fn cheap_tests_get_all_their_runs_and_a_suspect_gets_more_than_its_equal() {
        let [cheap, suspect, slow] = quotas(&[claim(0.001, 1.0), claim(1.0, 4.0), claim(1.0, 1.0)], 8.5)[..] else {
            panic!("one quota for each claim")
        };
        assert_eq!((cheap, suspect, slow), (49, 7, 1));
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seed::property_config())]
        #[test]
        fn quotas_fit_the_time_and_are_each_spent_exactly(
            tests in proptest::collection::vec((1e-4..5.0_f64, 1.0..64.0_f64), 1..40),
            seconds in 0.0..200.0_f64,
            key: u64,
        ) {
            let claims: Vec<Claim> = tests.into_iter().map(|(cost, weight)| claim(cost, weight)).collect();
            let runs = quotas(&claims, seconds);
            let spent: f64 = runs.iter().zip(&claims).map(|(&runs, claim)| f64::from(runs) * claim.cost).sum();
            assert!(spent <= seconds + 1e-6);
            for quota in runs {
                assert_eq!((0..49).filter(|&round| takes_part(quota, round, 49, key)).count(), quota as usize);
            }
        }
    }
}
