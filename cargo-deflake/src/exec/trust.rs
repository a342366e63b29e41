//! Whether a failure in a warm worker is the test's own.
//!
//! A worker may hold something from an earlier trial. So the first time that a test fails in one, the trial runs again
//! in a new process, and only that result counts. If the test passes there, its unit gets no more workers.

use std::collections::HashSet;
use std::sync::Mutex;

use super::Run;
use crate::locks::Locked;

#[derive(Default)]
pub struct Trust {
    /// By unit and test, those that have failed in a new process.
    own_failures: Mutex<HashSet<(usize, usize)>>,
    lost: Mutex<HashSet<usize>>,
}

fn failures(run: &Run) -> impl Iterator<Item = (usize, usize)> {
    let outcomes = run.outcomes.iter().chain(run.failed_earlier.iter().flat_map(|earlier| &earlier.outcomes));
    outcomes.filter(|outcome| outcome.status.is_failure()).map(|outcome| (run.trial.unit, outcome.test))
}

impl Trust {
    pub fn is_lost(&self, unit: usize) -> bool {
        self.lost.locked().contains(&unit)
    }

    pub fn lose(&self, unit: usize) {
        self.lost.locked().insert(unit);
    }

    pub fn learn(&self, runs: &[Run]) {
        if !runs.iter().any(|run| run.was_reused) {
            self.own_failures.locked().extend(runs.iter().flat_map(failures));
        }
    }

    /// Whether each test that failed in `runs` is known to fail in a new process too.
    pub fn believes(&self, runs: &[Run]) -> bool {
        let known = self.own_failures.locked();
        runs.iter().flat_map(failures).all(|failure| known.contains(&failure))
    }
}
