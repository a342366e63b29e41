//! Pauses where they are linked into a second build, and nothing of a test is seen but its number of threads.

use super::preempt::naps;
use super::stalls::HEAD_START;
use super::{Aimed, BATCH, Subject, Survey};
use crate::model::condition::{Preempt, StallPoint};
use crate::model::{Condition, Kind, Trait, seed};

const NAP_ROUNDS: u32 = 40;
const OVERLAP_ROUNDS: u32 = 16;
/// They share one allowance of pauses.
const MOST_OVERLAPPED: usize = 5;

pub fn aim(survey: &Survey) -> Vec<Aimed> {
    if !survey.unit.has(Trait::LinkedPauses) {
        return Vec::new();
    }
    let uncounted = survey.allowing(Kind::Preempt).filter(|subject| subject.footprint.counted_threads.is_none());
    let uncounted: Vec<usize> = uncounted.map(|subject| subject.test).collect();
    let count = |tests: &[usize]| Aimed {
        trial: survey.trial(tests.to_vec(), 1, vec![Condition::Preempt(Preempt::Idle)]),
        kind: Kind::Preempt,
        rank: 0,
        is_sweep: false,
    };
    let at_threads = survey.subjects.iter().flat_map(|subject| at_threads(subject, survey));
    uncounted.chunks(BATCH).map(count).chain(at_threads).chain(overlaps(survey)).collect()
}

fn at_threads(subject: &Subject, survey: &Survey) -> Vec<Aimed> {
    // Counting is a trial with naps switched off, so it is left out with them.
    let threads = subject.footprint.counted_threads.or((!subject.allows(Kind::Preempt)).then_some(1));
    let Some(threads @ 1..) = threads else { return Vec::new() };
    let head_starts = (1..=threads.min(3)).map(|nth| (StallPoint::Thread(nth), survey.max_stall.min(HEAD_START)));
    let stalls = [(StallPoint::ALL_THREADS, survey.max_stall)].into_iter().chain(head_starts);
    let stalls = stalls.map(|(at, length)| Condition::Stall { at, length });
    let naps = (0..NAP_ROUNDS * survey.depth).map(|round| naps(survey, "preempt", round));
    let aimed = |(rank, condition): (usize, Condition)| Aimed {
        kind: condition.kind(),
        trial: survey.trial(vec![subject.test], 1, vec![condition]),
        rank: rank + 1,
        is_sweep: false,
    };
    stalls.enumerate().chain(naps.enumerate()).map(aimed).filter(|aimed| subject.allows(aimed.kind)).collect()
}

/// Tests that share a static or a file are mostly in one module.
fn overlaps(survey: &Survey) -> Vec<Aimed> {
    let may_overlap = |it: &&Subject| it.allows(Kind::Parallel) && !survey.unit.abilities.process_per_test;
    let (mut groups, mut aimed) = (survey.groups(survey.allowing(Kind::Preempt).filter(may_overlap)), Vec::new());
    for round in 0..OVERLAP_ROUNDS * survey.depth {
        for group in &mut groups {
            let order = seed::derive(survey.seed, "overlap order", round.into());
            seed::shuffle(group, order, |&test| survey.unit.tests[test].key);
            aimed.extend(group.chunks(MOST_OVERLAPPED).filter(|tests| tests.len() > 1).map(|tests| Aimed {
                trial: survey.trial(tests.to_vec(), tests.len(), vec![naps(survey, "overlap", round)]),
                kind: Kind::Preempt,
                rank: 1 + round as usize,
                is_sweep: false,
            }));
        }
    }
    aimed
}
