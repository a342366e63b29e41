//! Whether a failure is the test's own, or that of a short cut.
//!
//! A worker may hold something from an earlier trial. So the first time that a test fails in one, the trial runs again
//! in a new process, and only that result counts. If the test passes there, a note says so, and its unit gets
//! no more workers.
//!
//! A trial that skipped waits and failed always runs again in real time. If a test passes there, its waits are kept.

use std::collections::{BTreeSet, HashSet};
use std::sync::Mutex;

use super::Run;
use crate::locks::Locked;
use crate::model::{Kind, Trial, Unit};
use crate::text;

#[derive(Default)]
pub struct Trust {
    /// By unit and test, those that have failed in a new process.
    own_failures: Mutex<HashSet<(usize, usize)>>,
    /// By unit and test, those that have failed in a worker and then not in a new process.
    worker_failures: Mutex<BTreeSet<(usize, usize)>>,
    need_real_time: Mutex<HashSet<(usize, usize)>>,
    /// The units that have failed outside their tests while waits were skipped.
    troubled: Mutex<HashSet<usize>>,
}

fn failures(run: &Run) -> impl Iterator<Item = (usize, usize)> {
    let outcomes = run.outcomes.iter().chain(run.failed_earlier.iter().flat_map(|earlier| &earlier.outcomes));
    outcomes.filter(|outcome| outcome.status.is_failure()).map(|outcome| (run.trial.unit, outcome.test))
}

fn has_failed_outside_tests(run: &Run) -> bool {
    run.trouble.is_some() || run.unattributed.is_some()
}

pub fn may_be_from_skipping(runs: &[Run]) -> bool {
    let went_wrong = |run: &Run| failures(run).next().is_some() || has_failed_outside_tests(run);
    runs.iter().any(|run| run.skipped_waits) && runs.iter().any(went_wrong)
}

impl Trust {
    /// Not under a condition that works through real time: a deadline on a clock that does not leap would survive it.
    pub fn may_skip_waits(&self, trial: &Trial) -> bool {
        let known = self.need_real_time.locked();
        trial.threads == 1
            && [Kind::Clock, Kind::Load, Kind::Pair, Kind::Stall].iter().all(|&kind| trial.condition(kind).is_none())
            && !self.troubled.locked().contains(&trial.unit)
            && trial.tests.iter().chain(&trial.earlier).all(|&test| !known.contains(&(trial.unit, test)))
    }

    /// Takes the runs of one trial with its waits skipped, and in real time.
    pub fn compare(&self, skipping: &[Run], real: &[Run]) {
        let own: HashSet<_> = real.iter().flat_map(failures).collect();
        self.need_real_time.locked().extend(skipping.iter().flat_map(failures).filter(|it| !own.contains(it)));
        let troubled = skipping.iter().filter(|run| has_failed_outside_tests(run));
        self.troubled.locked().extend(troubled.map(|run| run.trial.unit));
    }

    pub fn is_lost(&self, unit: usize) -> bool {
        self.worker_failures.locked().iter().any(|&(lost, _)| lost == unit)
    }

    /// Takes the runs of a worker, whose trial has since run in a new process. Whether only the worker had a failure.
    pub fn blames_worker(&self, runs: &[Run]) -> bool {
        let doubted = self.doubted(runs);
        self.worker_failures.locked().extend(&doubted);
        !doubted.is_empty()
    }

    pub fn note(&self, units: &[Unit]) -> Option<String> {
        let failed = self.worker_failures.locked();
        let names: Vec<_> = failed.iter().map(|&(unit, test)| &units[unit].tests[test].name).collect();
        (!names.is_empty()).then(|| {
            format!(
                "{} failed in a reused worker, and not when that trial ran again in a new process. The worker may have \
                 been the cause, so that failure is not counted; `explain` tries one test harder",
                text::some_of(&names, 5)
            )
        })
    }

    pub fn learn(&self, runs: &[Run]) {
        if !runs.iter().any(|run| run.was_reused || run.skipped_waits) {
            self.own_failures.locked().extend(runs.iter().flat_map(failures));
        }
    }

    /// The tests that failed in `runs`, and are not known to fail in a new process too.
    pub fn doubted(&self, runs: &[Run]) -> Vec<(usize, usize)> {
        let known = self.own_failures.locked();
        runs.iter().flat_map(failures).filter(|failure| !known.contains(failure)).collect()
    }
}
