//! One version of the code, built, on which recipes can be run.

use std::time::Instant;

use anyhow::Result;

use super::OUT_OF_TIME;
use crate::exec::{Executor, Options, Run};
use crate::exit::Problem;
use crate::model::{Failure, Outcome, Status, Trial};
use crate::recipe::Recipe;
use crate::replay;
use crate::scratch::Scratch;

#[derive(Clone, Copy)]
pub struct Build<'a> {
    pub executor: &'a Executor<'a>,
    pub scratch: &'a Scratch,
    /// When the budget ends.
    pub deadline: Option<Instant>,
}

impl Build<'_> {
    pub fn check_budget(&self) -> Result<(), Problem> {
        match self.deadline {
            Some(deadline) if Instant::now() >= deadline => Err(Problem::Incomplete(OUT_OF_TIME.to_owned())),
            _ => Ok(()),
        }
    }

    pub fn runs(&self, trial: &Trial, options: Options) -> Result<Vec<Run>> {
        self.check_budget()?;
        let deadline = options.deadline.into_iter().chain(self.deadline).min();
        let runs = self.executor.run(trial, Options { deadline, ..options })?;
        if runs.iter().any(|run| run.was_cut_short) {
            self.check_budget()?;
        }
        Ok(runs)
    }

    /// `None` if the recipe's test did not run to its end.
    pub fn outcome(&self, recipe: &Recipe, options: Options) -> Result<Option<Outcome>> {
        let (trial, test) = recipe.resolve(self.executor.suite.units.iter())?;
        replay::prepare(self.executor, &trial, test)?;
        Ok(self.runs(&trial, options)?.iter().rev().find_map(|run| run.outcome(test).cloned()))
    }

    /// How the recipe's test failed, if it did. It is an error if the test did not run.
    pub fn run(&self, recipe: &Recipe) -> Result<Option<Failure>> {
        match self.outcome(recipe, Options::default())? {
            Some(outcome) if outcome.status == Status::Passed => Ok(None),
            Some(outcome) if outcome.status.is_failure() => {
                Ok(Some(outcome.failure.map_or_else(|| Failure::from_output(outcome.status, String::new()), |it| *it)))
            }
            _ => Err(Problem::NoSuite(format!("{} was skipped, or did not run", recipe.test)).into()),
        }
    }
}
