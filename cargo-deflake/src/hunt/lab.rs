//! Runs the diagnosis's experiments on the real suite, one at a time.

use std::sync::Arc;
use std::time::Instant;

use super::{Hunt, TestIndex};
use crate::diagnose::{Halt, Lab, Sighting};
use crate::exec::Options;
use crate::model::{Failure, Kind, Outcome, Trial, seed};
use crate::probe::What;

pub struct RealLab<'a> {
    hunt: &'a Hunt<'a>,
    test: TestIndex,
    until: Instant,
    /// The test leaves its random names somewhere, so a seed used twice would fail it.
    reseeds: bool,
    /// Each run's trial and outcome, for the ledger.
    pub outcomes: Vec<(Arc<Trial>, Outcome)>,
    /// What halted it, other than time.
    pub error: Option<anyhow::Error>,
}

impl<'a> RealLab<'a> {
    pub fn new(hunt: &'a Hunt<'a>, test: TestIndex, until: Instant) -> RealLab<'a> {
        RealLab { hunt, test, until, reseeds: false, outcomes: Vec::new(), error: None }
    }

    /// Finds out whether the test passes on a seed's first use and fails on its second, and if so never reuses one.
    pub fn guard_against_reuse(&mut self) -> Result<(), Halt> {
        let salt = seed::fresh();
        let trial = |nth| Trial::serial(self.test.0, vec![self.test.1], seed::derive(salt, "reuse", nth));
        let trials = [0, 0, 1, 1, 2, 2].map(trial);
        for (at, trial) in trials.iter().enumerate() {
            if self.run(trial)?.failure.is_some() != (at % 2 == 1) {
                return Ok(());
            }
        }
        self.outcomes.clear();
        self.reseeds = true;
        Ok(())
    }

    pub fn reseeds(&self) -> bool {
        self.reseeds
    }

    /// Whether no experiment was refused.
    pub fn had_time(&self) -> bool {
        self.error.is_none() && Instant::now() < self.until
    }

    /// How it failed when it last ran in `trial`.
    pub fn failure_in(&self, trial: &Trial) -> Option<&Failure> {
        self.outcomes
            .iter()
            .rev()
            .filter(|(ran, _)| **ran == *trial)
            .find_map(|(_, outcome)| outcome.failure.as_deref())
    }
}

impl Lab for RealLab<'_> {
    fn run(&mut self, asked: &Trial) -> Result<Sighting, Halt> {
        if self.error.is_some() || Instant::now() >= self.until {
            return Err(Halt);
        }
        let (hunt, unit) = (self.hunt, &self.hunt.units()[asked.unit]);
        hunt.progress.advance(0);
        let trial = Trial { seed: if self.reseeds { seed::fresh() } else { asked.seed }, ..asked.clone() };
        let observe = trial.condition(Kind::Preempt).is_some();
        let options = Options { observe, deadline: hunt.share_of_budget(1.0), ..Options::default() };
        let journaled =
            |runs: Vec<_>| runs.iter().try_for_each(|run| hunt.journal.write(unit, run, false, true)).map(|()| runs);
        let runs = hunt.bench.run(&trial, options).and_then(journaled).map_err(|error| {
            self.error = Some(error);
            Halt
        })?;
        if runs.iter().any(|run| run.was_cut_short) {
            return Err(Halt);
        }
        let outcome = runs.iter().rev().find_map(|run| run.outcome(self.test.1));
        // Only the latest failure in each trial is ever shown.
        if outcome.is_some_and(|outcome| outcome.failure.is_some()) {
            self.outcomes.iter_mut().filter(|(ran, _)| **ran == *asked).for_each(|(_, earlier)| earlier.failure = None);
        }
        let shared = self
            .outcomes
            .last()
            .map(|(ran, _)| ran)
            .filter(|ran| ***ran == *asked)
            .map_or_else(|| Arc::new(asked.clone()), Arc::clone);
        self.outcomes.extend(outcome.map(|outcome| (shared, outcome.clone())));
        let others = runs
            .iter()
            .flat_map(|run| &run.outcomes)
            .filter(|other| other.test != self.test.1 && other.failure.is_some());
        let naps = runs.iter().flat_map(|run| &run.touches).filter(|touch| touch.count == 1).filter_map(|touch| {
            match touch.what {
                What::Nap { edge } => Some((touch.thread == 0, edge)),
                _ => None,
            }
        });
        // The window of a race is more often in a spawned thread than in the test's own.
        let mut naps: Vec<_> = naps.collect();
        naps.sort_by_key(|&(is_own_thread, _)| is_own_thread);
        Ok(Sighting {
            failure: outcome.and_then(|outcome| outcome.failure.as_deref().cloned()),
            others_failed: others.map(|other| other.test).collect(),
            naps: naps.into_iter().map(|(_, edge)| edge).collect(),
        })
    }
}
