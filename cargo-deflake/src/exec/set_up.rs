//! A runner's own set-up, such as nextest's scripts.
//!
//! The runner would do it before every run, and tests may count on the fresh start. It is often slow, so it is done
//! again only for a unit whose tests could have changed something that outlives their trial.

use std::collections::HashMap;
use std::sync::Mutex;

use anyhow::Result;

use super::{Executor, Options, Run};
use crate::locks::Locked;
use crate::probe;
use crate::runners::SetUp;

/// For each unit that has been observed, whether a test with a set-up reaches outside its temp folder.
#[derive(Default)]
pub struct Reach(Mutex<HashMap<usize, bool>>);

impl Executor<'_> {
    pub(super) fn set_up(&self, index: usize, tests: &[usize], seed: u64, slot: usize) -> Result<()> {
        let unit = &self.suite.units[index];
        if !tests.iter().any(|&test| unit.tests[test].needs.has_set_up) {
            return Ok(());
        }
        let is_stale = self.reach.0.locked().get(&index) != Some(&false);
        let variables = self.settings.variables(slot, self.suite.env(unit));
        self.suite.driver(unit).set_up(&SetUp { tests, seed, slot, variables, is_stale })
    }

    pub(super) fn learn_reach(&self, run: &Run, options: Options) {
        let unit = &self.suite.units[run.trial.unit];
        let has_set_up = |test: &usize| unit.tests[*test].needs.has_set_up;
        if options.observe && unit.abilities.probed && run.trial.tests.iter().any(has_set_up) {
            let seen = probe::footprints(unit, &run.trial.tests, &run.touches);
            let reaches = seen.iter().any(|(test, footprint)| has_set_up(test) && footprint.reaches_outside());
            *self.reach.0.locked().entry(run.trial.unit).or_default() |= reaches;
        }
    }
}
