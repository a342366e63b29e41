//! Trials for frameworks that fix something once for each process: module state, or the hash seed.

use std::time::Duration;

use super::{Aimed, BATCH, Survey};
use crate::model::{Kind, Trial, seed};

const HASH_SEEDS: u32 = 40;
const QUICK: Duration = Duration::from_millis(50);

/// Each test twice in a row, in one process.
pub fn aim(survey: &Survey) -> Vec<Aimed> {
    let tests: Vec<usize> = survey.allowing(Kind::Repeat).map(|subject| subject.test).collect();
    let twice = |tests: &[usize]| survey.trial(tests.iter().flat_map(|&test| [test, test]).collect(), 1, Vec::new());
    tests
        .chunks(BATCH)
        .map(|tests| Aimed { trial: twice(tests), kind: Kind::Repeat, rank: 0, is_sweep: false })
        .collect()
}

/// Each plain round has a hash seed of its own. Where those are few, the quick tests get more.
pub fn aim_hash_seeds(survey: &Survey) -> Vec<Aimed> {
    let quick = survey.allowing(Kind::HashSeed).filter(|subject| subject.duration < QUICK);
    let tests: Vec<usize> = quick.map(|subject| subject.test).collect();
    let round = |nth: u32| {
        let trial = Trial::serial(survey.index, tests.clone(), seed::derive(survey.seed, "hash seed", nth.into()));
        Aimed { trial, kind: Kind::HashSeed, rank: nth as usize, is_sweep: true }
    };
    (0..if tests.is_empty() { 0 } else { (HASH_SEEDS * survey.depth).saturating_sub(survey.runs) }).map(round).collect()
}
