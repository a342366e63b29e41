//! Seeds under which a random draw falls at the very edge of its range.
//!
//! A test that fails on one draw in a thousand would survive any number of trials that a slow framework can afford.

use super::{Aimed, Survey};
use crate::model::seed::Edge;
use crate::model::{Kind, Trait};

pub fn aim(survey: &Survey) -> Vec<Aimed> {
    let tests: Vec<usize> = survey
        .allowing(Kind::Entropy)
        .filter(|subject| subject.footprint.entropy)
        .map(|subject| subject.test)
        .collect();
    if tests.is_empty() || !survey.unit.has(Trait::EdgeDraws) {
        return Vec::new();
    }
    let aimed = |nth: u64| {
        let mut trial = survey.trial(tests.clone(), 1, Vec::new());
        trial.seed = Edge::seed_near(trial.seed, nth);
        Aimed { trial, kind: Kind::Entropy, rank: nth as usize, is_sweep: false }
    };
    (0..Edge::COUNT.min(4 * u64::from(survey.depth))).map(aimed).collect()
}
