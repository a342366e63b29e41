//! Preemption: inside a test that has threads, and between tests that may share memory.

use super::{Aimed, Races, Subject, Survey};
use crate::model::condition::Preempt;
use crate::model::{Condition, Kind, Trait, seed};

const ROUNDS: u32 = 40;
/// The scheduler sees no race on plain memory or inside C.
const ROUNDS_AFTER_SCHEDULES: u32 = 4;
const OVERLAP_ROUNDS: u32 = 12;
const OVERLAP_THREADS: usize = 4;
const MOST_OVERLAPPED: usize = 120;

pub fn aim(subject: &Subject, survey: &Survey) -> Vec<Vec<Condition>> {
    let rounds = match subject.races {
        _ if subject.footprint.threads == 0 || survey.unit.has(Trait::EventLoop) => 0,
        Races::NotScheduled => ROUNDS,
        Races::ToBeSearched => 0,
        Races::Searched => ROUNDS_AFTER_SCHEDULES,
    };
    (0..rounds * survey.depth).map(|round| vec![naps(survey, "preempt", round)]).collect()
}

pub fn aim_detector(subject: &Subject, _: &Survey) -> Vec<Vec<Condition>> {
    if subject.footprint.threads > 0 { vec![vec![Condition::RaceDetector]] } else { Vec::new() }
}

/// Tests that share a static are mostly in one module, so most rounds keep each module together.
pub fn aim_overlaps(survey: &Survey) -> Vec<Aimed> {
    // On an event loop, a nap makes background work late, and so lets another test get further in the meantime.
    let is_concurrent = |it: &&Subject| survey.unit.tests[it.test].is_concurrent && it.allows(Kind::Parallel);
    let concurrent: Vec<&Subject> = survey.allowing(Kind::Preempt).filter(is_concurrent).collect();
    let has_work = concurrent.iter().any(|it| it.footprint.threads > 0);
    let groups = survey.groups(super::statics::fit(survey).chain(concurrent.into_iter().filter(|_| has_work)));
    if groups.iter().flatten().count() < 2 {
        return Vec::new();
    }
    let key = |&test: &usize| survey.unit.tests[test].key;
    let overlap = |round: u32| {
        let (order, mut groups) = (seed::derive(survey.seed, "overlap order", round.into()), groups.clone());
        seed::shuffle(&mut groups, order, |group| key(&group[0]));
        groups.iter_mut().for_each(|group| seed::shuffle(group, order, key));
        let mut tests = groups.concat();
        if round % 3 == 2 {
            seed::shuffle(&mut tests, order, key);
        }
        tests.truncate(MOST_OVERLAPPED);
        let trial = survey.trial(tests, OVERLAP_THREADS, vec![naps(survey, "overlap", round)]);
        Aimed { trial, kind: Kind::Preempt, rank: 1 + round as usize, is_sweep: true }
    };
    (0..OVERLAP_ROUNDS * survey.depth).map(overlap).collect()
}

pub(super) fn naps(survey: &Survey, purpose: &str, round: u32) -> Condition {
    Condition::Preempt(Preempt::Seeded(seed::derive(survey.seed, purpose, round.into()) % 1_000_000))
}
