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

    /// The tests that have so far failed only in a reused process.
    pub fn doubted(&self, runs: &[Run]) -> Vec<(usize, usize)> {
        let mut known = self.own_failures.locked();
        if !runs.iter().any(|run| run.was_reused) {
            known.extend(runs.iter().flat_map(failures));
        }
        runs.iter().flat_map(failures).filter(|failure| !known.contains(failure)).collect()
    }

    /// Takes the same trial from a new process. Gives whether the unit's workers can still be trusted.
    pub fn settle(&self, unit: usize, doubted: &[(usize, usize)], again: &[Run]) -> bool {
        let mut known = self.own_failures.locked();
        known.extend(again.iter().flat_map(failures));
        let holds = doubted.iter().all(|failure| known.contains(failure));
        self.lost.locked().extend((!holds).then_some(unit));
        holds
    }
}
