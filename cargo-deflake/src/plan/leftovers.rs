//! Tests run twice over one temp folder by themselves, since in a whole pass another test may clean up after them.

use std::time::Duration;

use super::{Aimed, BATCH, Survey};
use crate::model::{Condition, Kind, Trial};

const RERUNS: u32 = 12;
/// The most that a test, or a process, may take for it to be rerun so often.
const QUICK: Duration = Duration::from_millis(40);

pub fn aim(survey: &Survey) -> Vec<Aimed> {
    let is_observed = survey.unit.abilities.probed && survey.subjects.len() > 1;
    let untidy = survey.allowing(Kind::Leftover).filter(|subject| is_observed && subject.footprint.leaves_traces());
    let twice = |test| Trial { earlier: vec![test], ..survey.trial(vec![test], 1, Vec::new()) };
    untidy.map(|subject| Aimed { trial: twice(subject.test), kind: Kind::Leftover, rank: 1, is_sweep: true }).collect()
}

/// What each run adds may do harm only once there is enough of it.
pub fn aim_piles(survey: &Survey) -> Vec<Aimed> {
    let quick = QUICK * survey.depth.pow(3);
    let untidy = survey.allowing(Kind::Leftover).filter(|it| it.footprint.writes_files() && it.duration < quick);
    let is_possible = survey.unit.abilities.probed && survey.start() < quick;
    let tests: Vec<usize> = untidy.filter(|_| is_possible).map(|subject| subject.test).collect();
    let pile = |tests: &[usize]| {
        let trial = survey.trial(tests.to_vec(), 1, vec![Condition::Reruns(RERUNS)]);
        Aimed { trial: Trial { earlier: tests.to_vec(), ..trial }, kind: Kind::Leftover, rank: 2, is_sweep: true }
    };
    tests.chunks(BATCH).map(pile).collect()
}
