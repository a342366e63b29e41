//! Pairs that meet in their process's table of descriptors. `probe/descriptors.rs` says what each side does.

use std::time::Duration;

use super::{Aimed, Subject, Survey};
use crate::model::footprint::Kept;
use crate::model::{Condition, Footprint, Kind, Resource, seed};

/// Any one will do, unless it takes a lock that the holder has.
const PARTNERS: usize = 2;
const QUICK: Duration = Duration::from_millis(20);

pub fn aim(survey: &Survey) -> Vec<Aimed> {
    let subjects = || survey.allowing(Kind::Pair).filter(|subject| subject.allows(Kind::Parallel));
    let able = |is_able: fn(&Footprint) -> bool| {
        let mut able: Vec<&Subject> = subjects().filter(|subject| is_able(subject.footprint)).collect();
        seed::shuffle(&mut able, survey.seed, |subject| survey.unit.tests[subject.test].key);
        able.sort_by_key(|subject| (subject.duration > QUICK, subject.footprint.changes_the_machine()));
        able
    };
    let spawners = able(|it| !it.children.is_empty());
    let openers = able(|it| it.descriptors.closes_any);
    let listeners = able(|it| it.descriptors.takes_free_port);
    let mut aimed = Vec::new();
    for holder in subjects() {
        let mut pair = |resource, (step, swap), partners: &[&Subject], is_sweep| {
            let others = partners.iter().map(|partner| partner.test).filter(|&test| test != holder.test);
            let tests: Vec<usize> = [holder.test].into_iter().chain(others.take(PARTNERS)).collect();
            if tests.len() > 1 {
                let trial =
                    survey.trial(tests, 2, vec![Condition::Pair { resource, step, swap, limit: survey.max_stall }]);
                aimed.push(Aimed { trial, kind: Kind::Pair, rank: if is_sweep { step as usize } else { 0 }, is_sweep });
            }
        };
        let Footprint { descriptors, children, .. } = holder.footprint;
        descriptors
            .checks
            .iter()
            .for_each(|nth| pair(Resource::DescriptorNumbers, (2 * nth, Some(0)), &openers, false));
        // The pipes of a test's own child are closed in great numbers, and only ever waited on.
        for &(kept, nth) in descriptors.releases.iter().filter(|it| it.0 != Kept::Stream || children.is_empty()) {
            pair(Resource::Fork, (2 * nth, None), &spawners, kept == Kept::Stream);
            if kept == Kept::Port && descriptors.takes_free_port {
                pair(Resource::FreePort, (2 * nth + 1, None), &listeners, false);
            }
        }
    }
    aimed
}
