//! Tests that share memory. No libc call shows that, so the instrumented build is watched for changes to the
//! project's statics. A test that makes one is then paused just after it, while its neighbours run.

use std::time::Duration;

use super::{Aimed, Subject, Survey};
use crate::model::condition::Preempt;
use crate::model::{Condition, Kind, Resource, seed};

/// A slower test overlaps its neighbours in any parallel run, and would not fit in a pause.
const QUICK: Duration = Duration::from_millis(20);
const MOST_CHANGES: u32 = 8;
const MOST_PARTNERS: usize = 100;
const MOST_TRIALS: usize = 300;

pub(super) fn fit<'a>(survey: &'a Survey) -> impl Iterator<Item = &'a Subject<'a>> {
    let can_share = survey.may_share_memory && !survey.unit.abilities.process_per_test;
    survey.allowing(Kind::Preempt).filter(move |subject| {
        can_share && subject.allows(Kind::Pair) && subject.allows(Kind::Parallel) && subject.duration < QUICK
    })
}

/// The run that shows who changes which static.
pub fn aim_watch(survey: &Survey) -> Vec<Aimed> {
    let tests: Vec<usize> = fit(survey).map(|subject| subject.test).collect();
    let trial = (tests.len() > 1).then(|| survey.trial(tests, 1, vec![Condition::Preempt(Preempt::Idle)]));
    trial.map(|trial| Aimed { trial, kind: Kind::Preempt, rank: 0, is_sweep: true }).into_iter().collect()
}

/// Who merely reads a static cannot be seen, so the partners are whoever else changes it, and then everyone.
pub fn aim_pauses(survey: &Survey) -> Vec<Aimed> {
    let subjects: Vec<&Subject> = fit(survey).collect();
    let test = |subject: &Subject| &survey.unit.tests[subject.test];
    let mut aimed = Vec::new();
    for holder in &subjects {
        for (resource, usage) in
            holder.footprint.resources.iter().filter(|(resource, _)| matches!(resource, Resource::Static(_)))
        {
            let mut others: Vec<&Subject> =
                subjects.iter().copied().filter(|other| other.test != holder.test).collect();
            seed::shuffle(&mut others, survey.seed ^ test(holder).key, |other| test(other).key);
            others.sort_by_key(|other| {
                (!other.footprint.resources.contains_key(resource), test(other).group() != test(holder).group())
            });
            let mut needed = Duration::ZERO;
            let fits = |other: &&Subject| {
                needed += other.duration + Duration::from_micros(500);
                needed < survey.max_stall * 2 / 3
            };
            let partners: Vec<&Subject> = others.into_iter().take(MOST_PARTNERS).take_while(fits).collect();
            let limit = survey.max_stall.min(Duration::from_millis(30 + 3 * needed.as_millis() as u64));
            for change in (0..usage.calls.min(MOST_CHANGES)).filter(|_| !partners.is_empty()) {
                // One test that changes the machine keeps the trial from overlapping others, so a stranger does that once.
                let is_wanted = |other: &&&Subject| {
                    change == 0
                        || !other.footprint.changes_the_machine()
                        || other.footprint.resources.contains_key(resource)
                        || test(other).group() == test(holder).group()
                };
                let tests =
                    [holder].into_iter().chain(partners.iter().filter(is_wanted)).map(|subject| subject.test).collect();
                let pause = Condition::Pair { resource: resource.clone(), step: 2 * change + 1, swap: None, limit };
                let trial = survey.trial(tests, 2, vec![pause, Condition::Preempt(Preempt::Idle)]);
                aimed.push(Aimed { trial, kind: Kind::Pair, rank: change as usize, is_sweep: false });
            }
        }
        if aimed.len() > 4 * MOST_TRIALS * survey.depth as usize {
            break;
        }
    }
    aimed.sort_by_key(|aimed| aimed.rank);
    aimed.truncate(MOST_TRIALS * survey.depth as usize);
    aimed
}
