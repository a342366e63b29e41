//! Decides which trials to run. Planning is pure: it reads footprints and the seed, and starts nothing.

mod calendar;
mod descriptors;
mod draws;
mod entropy;
pub mod holds;
mod leftovers;
mod linked;
mod machine;
mod orders;
mod pairs;
mod preempt;
pub mod quotas;
mod repeats;
mod replies;
pub mod rounds;
mod shared_process;
mod stalls;
mod statics;
mod switches;
mod task;

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;

pub use calendar::ordinary_moment;
pub use pairs::numbered_part;
pub use stalls::long_stalls;
pub use statics::aim_pauses as aim_at_statics;
pub use switches::Switches;
pub use task::{Purpose, Task};

use crate::model::{Condition, Footprint, Kind, Trait, Trial, Unit, seed};

/// One process runs at most this many tests under one set of conditions, so that a failure is quick to shrink.
const BATCH: usize = 40;
/// A pause this long costs more than a quick process.
const LONG_PAUSE: Duration = Duration::from_millis(15);

/// All that is known about a unit when trials are aimed at it.
pub struct Survey<'a> {
    pub index: usize,
    pub unit: &'a Unit,
    pub subjects: Vec<Subject<'a>>,
    pub may_share_memory: bool,
    /// The numbered paths that two tests were seen to use in one run. See [`pairs::numbered_part`].
    pub shared_numbered: &'a HashSet<String>,
    /// The plain runs that each test gets.
    pub runs: u32,
    pub seed: u64,
    pub now: Timestamp,
    pub max_stall: Duration,
    /// Multiplies the number of trials that rely on luck.
    pub depth: u32,
    /// A budget may end the hunt before every trial has run.
    pub is_hurried: bool,
}

/// A test that may be aimed at.
#[derive(Clone)]
pub struct Subject<'a> {
    pub test: usize,
    pub footprint: &'a Footprint,
    pub duration: Duration,
    /// The conditions that its unit can honour and its user allows.
    pub allowed: Vec<Kind>,
    pub races: Races,
}

/// How far the scheduler covers the races inside a test. Naps and head starts are for the rest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Races {
    NotScheduled,
    ToBeSearched,
    Searched,
}

/// A trial, and why it is run.
#[derive(Clone, Debug)]
pub struct Aimed {
    pub trial: Trial,
    pub kind: Kind,
    /// Lower ranks run first, so that a budget cuts the least promising trials.
    pub rank: usize,
    /// It is aimed at no test in particular, so it shares a small allowance with its like.
    pub is_sweep: bool,
}

/// Sets of conditions worth trying on one test by itself, the most promising first.
type AimAtOne = fn(&Subject, &Survey) -> Vec<Vec<Condition>>;
type AimAtMany = fn(&Survey) -> Vec<Aimed>;

const AT_ONE: &[(Kind, AimAtOne)] = &[
    (Kind::Stall, stalls::aim),
    (Kind::LateReply, replies::aim),
    (Kind::Clock, calendar::aim_clock),
    (Kind::Zone, calendar::aim_zone),
    (Kind::Listing, machine::aim_listing),
    (Kind::FileTimes, machine::aim_file_times),
    (Kind::WholeSeconds, machine::aim_whole_seconds),
    (Kind::Locale, machine::aim_locale),
    (Kind::Cpus, machine::aim_cpus),
    (Kind::Offline, machine::aim_offline),
    (Kind::Preempt, preempt::aim),
    (Kind::RaceDetector, preempt::aim_detector),
    (Kind::Load, machine::aim_load),
];
const AT_MANY: &[AimAtMany] = &[
    pairs::aim,
    descriptors::aim,
    leftovers::aim,
    leftovers::aim_piles,
    draws::aim,
    entropy::aim,
    orders::aim,
    statics::aim_watch,
    preempt::aim_overlaps,
    repeats::aim,
    repeats::aim_hash_seeds,
];

pub fn aim(survey: &Survey) -> Vec<Aimed> {
    let mut batches: BTreeMap<(Kind, Vec<Condition>), (usize, Vec<usize>)> = BTreeMap::new();
    let is_linked = |kind| matches!(kind, Kind::Stall | Kind::Preempt) && survey.unit.has(Trait::LinkedPauses);
    for subject in &survey.subjects {
        for (kind, aim) in AT_ONE.iter().filter(|(kind, _)| subject.allows(*kind) && !is_linked(*kind)) {
            for (rank, conditions) in aim(subject, survey).into_iter().enumerate() {
                let (best_rank, tests) = batches.entry((*kind, conditions)).or_insert((rank, Vec::new()));
                *best_rank = rank.min(*best_rank);
                // Two aims can coincide, as the next midnight and the new year do on 31 December.
                if tests.last() != Some(&subject.test) {
                    tests.push(subject.test);
                }
            }
        }
    }
    let batch = if survey.unit.abilities.runs_whole { usize::MAX } else { BATCH };
    let mut aimed: Vec<Aimed> = match survey.unit.abilities.conditions.contains(&Kind::SharedProcess) {
        true => shared_process::aim(survey),
        false => AT_MANY.iter().flat_map(|aim| aim(survey)).collect(),
    };
    aimed.extend(linked::aim(survey));
    for ((kind, conditions), (rank, tests)) in batches {
        // The clock never runs backwards, so only one test in a process can cross a boundary.
        let is_crossing =
            conditions.iter().any(|condition| matches!(condition, Condition::Clock { crossing: Some(_), .. }));
        let size = match conditions[..] {
            _ if is_crossing => 1,
            [Condition::Stall { length, .. }] if length > LONG_PAUSE => batch.min(survey.paused_together()),
            _ => batch,
        };
        let batches = tests.chunks(size);
        aimed.extend(batches.map(|tests| Aimed {
            trial: survey.trial(tests.to_vec(), 1, conditions.clone()),
            kind,
            rank,
            is_sweep: false,
        }));
    }
    aimed
}

impl Subject<'_> {
    pub fn allows(&self, kind: Kind) -> bool {
        self.allowed.contains(&kind)
    }
}

impl Survey<'_> {
    /// A trial with a seed that no other has.
    fn trial(&self, tests: Vec<usize>, threads: usize, conditions: Vec<Condition>) -> Trial {
        let purpose: String = conditions.iter().map(Condition::to_string).collect();
        let subject = tests.iter().fold(0, |all, &test| seed::hash::mix(all, self.unit.tests[test].key));
        let seed = rounds::with_shared_start(self.unit, seed::derive(self.seed, &purpose, subject), self.seed);
        Trial { threads, conditions, ..Trial::serial(self.index, tests, seed) }
    }

    fn start(&self) -> Duration {
        self.unit.abilities.fork.unwrap_or(self.unit.abilities.start)
    }

    /// Tests that share a trial wait for each other's pauses, which pays only where a process is slow to start.
    fn paused_together(&self) -> usize {
        if self.is_hurried { 1 } else { (self.start().div_duration_f64(LONG_PAUSE) as usize).max(1) }
    }

    fn allowing(&self, kind: Kind) -> impl Iterator<Item = &Subject<'_>> {
        self.subjects.iter().filter(move |subject| subject.allows(kind))
    }

    /// `subjects` by the module or class that holds them.
    fn groups<'s>(&self, subjects: impl Iterator<Item = &'s Subject<'s>>) -> Vec<Vec<usize>> {
        let mut groups: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        subjects
            .for_each(|subject| groups.entry(self.unit.tests[subject.test].group()).or_default().push(subject.test));
        groups.into_values().collect()
    }
}

#[cfg(test)]
mod tests;
