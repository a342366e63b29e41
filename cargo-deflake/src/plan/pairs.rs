//! Tests whose footprints conflict, run side by side and paused at what they share.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Aimed, Subject, Survey};
use crate::model::{Condition, Kind, Resource, seed};

/// The partners run one after another during a single pause.
const PARTNERS: usize = 6;
const MOST_STEPS: usize = 8;
const LEAST_LIMIT: Duration = Duration::from_millis(100);

/// A test's use of a resource and of all that is inside it.
#[derive(Clone, Copy)]
struct User<'a> {
    subject: &'a Subject<'a>,
    calls: u32,
    writes: bool,
}

pub fn aim(survey: &Survey) -> Vec<Aimed> {
    let mut uses: BTreeMap<&Resource, Vec<&Subject>> = BTreeMap::new();
    for subject in survey.allowing(Kind::Pair).filter(|subject| subject.allows(Kind::Parallel)) {
        let may_be_shared =
            |resource: &&Resource| numbered_part(resource).is_none_or(|part| survey.shared_numbered.contains(part));
        let resources = subject.footprint.resources.keys().filter(may_be_shared);
        resources.for_each(|resource| uses.entry(resource).or_default().push(subject));
    }
    // The tests of one outermost block run one after another.
    let block = |user: &User| survey.unit.tests[user.subject.test].blocks.first();
    let can_meet = |one: &User, other: &User| block(one).is_none() || block(one) != block(other);
    let mut aimed = Vec::new();
    for (&resource, direct) in &uses {
        let is_changed_or_listed = |subject: &&Subject| {
            subject.footprint.resources[resource].written || subject.footprint.resources[resource].listed
        };
        if matches!(resource, Resource::Static(_)) || !direct.iter().any(is_changed_or_listed) {
            continue;
        }
        let users = users_of(resource, &uses);
        for holder in users.iter().filter(|user| user.writes || user.calls > 1) {
            let mut partners: Vec<User> = users
                .iter()
                .copied()
                .filter(|other| clash(resource, holder, other) && can_meet(holder, other))
                .collect();
            let holder_key = survey.unit.tests[holder.subject.test].key;
            seed::shuffle(&mut partners, survey.seed ^ holder_key, |partner| {
                survey.unit.tests[partner.subject.test].key
            });
            for (round, partners) in partners.chunks(PARTNERS).take(3 * survey.depth as usize).enumerate() {
                aimed.extend(interleavings(survey, resource, holder, partners, round));
            }
        }
    }
    aimed
}

/// A path up to its last part with a number or a process id in it. A counter gives one name to different tests in
/// different runs, and never in the same run.
pub fn numbered_part(resource: &Resource) -> Option<&str> {
    let Resource::Path(path) = resource else { return None };
    let number = path.rfind(|c: char| c.is_ascii_digit()).max(path.rfind("$PID"))?;
    Some(&path[..path[number..].find('/').map_or(path.len(), |end| number + end)])
}

fn users_of<'a>(resource: &Resource, uses: &BTreeMap<&Resource, Vec<&'a Subject<'a>>>) -> Vec<User<'a>> {
    let spelling = resource.to_string();
    let nearby =
        uses.range::<&Resource, _>(resource..).take_while(|(other, _)| other.to_string().starts_with(&spelling));
    let mut users: BTreeMap<usize, User> = BTreeMap::new();
    for (inner, subjects) in nearby.filter(|(other, _)| resource.covers(other)) {
        for &subject in subjects {
            let (usage, user) = (
                subject.footprint.resources[*inner],
                users.entry(subject.test).or_insert(User { subject, calls: 0, writes: false }),
            );
            user.calls += usage.calls;
            user.writes |= usage.written;
        }
    }
    users.into_values().collect()
}

/// Tests that merely keep different files in one folder do not clash.
fn clash(resource: &Resource, holder: &User, other: &User) -> bool {
    let changes = |user: &User| user.subject.footprint.resources.get(resource).is_some_and(|usage| usage.written);
    let lists = |user: &User| user.subject.footprint.resources.get(resource).is_some_and(|usage| usage.listed);
    holder.subject.test != other.subject.test
        && (changes(holder) || changes(other) || (lists(holder) && other.writes) || (lists(other) && holder.writes))
}

fn interleavings(survey: &Survey, resource: &Resource, holder: &User, partners: &[User], round: usize) -> Vec<Aimed> {
    let last = 2 * holder.calls - 1;
    // Most often the harm is done just after the first call or just before the last.
    let mut steps: Vec<(u32, Option<u32>)> = Vec::new();
    for step in [1, last - 1].into_iter().chain(2..=last).filter(|&step| step > 0) {
        if !steps.contains(&(step, None)) && steps.len() < MOST_STEPS {
            steps.push((step, None));
        }
    }
    // Tests that each save, change and restore a thing fail only if both are in the middle of that.
    if holder.writes && partners[0].writes && holder.calls > 1 {
        steps.extend([(1, 1), (3, 3), (1, 3), (3, 1)].map(|(step, swap)| (step, Some(swap))));
    }
    let needed: Duration = partners.iter().map(|partner| partner.subject.duration * 3).sum();
    let limit = Duration::from_millis((LEAST_LIMIT + needed).as_millis() as u64).min(survey.max_stall);
    let tests: Vec<usize> = [holder].into_iter().chain(partners).map(|user| user.subject.test).collect();
    let aimed = |(rank, (step, swap))| {
        let pause = Condition::Pair { resource: resource.clone(), step, swap, limit };
        Aimed {
            trial: survey.trial(tests.clone(), 2, vec![pause]),
            kind: Kind::Pair,
            rank: rank + 2 * round,
            is_sweep: false,
        }
    };
    steps.into_iter().enumerate().map(aimed).collect()
}
