//! Whether a changed test is still as good a test, by experiment.

mod confinement;
mod focus;
mod old_tests;
mod overlap;
mod plant;
mod reach;
mod strength;
mod switchboard;
mod waiting;

use std::path::Path;

use anyhow::Result;

pub use waiting::{outlast, usual_time};

use super::cover_up::{changes_product, values};
use super::judge::{Judge, Mark, Reproduction, Ruling};
use crate::report::TestReport;
use crate::work_copy::{FileChange, State};

/// A change that has passed the provoked trials.
pub struct Change<'a> {
    pub judge: &'a Judge<'a>,
    pub test: &'a TestReport,
    pub before: Reproduction,
    pub after: &'a State,
    pub changes: &'a [FileChange],
    /// The project's root, in the copy.
    pub root: &'a Path,
}

impl Change<'_> {
    /// Compares the old tests with the new, and settles the doubts that reading the change left.
    pub fn weigh(&self, ruling: &mut Ruling) -> Result<()> {
        let tests_of = |source: &deflake_syntax::Source| -> Vec<String> {
            source.test_parts().iter().map(|part| part.compact()).collect()
        };
        let is_beside_product = |change: &FileChange| {
            change.after.language.is_none() || tests_of(&change.before) != tests_of(&change.after)
        };
        if !self.changes.iter().any(is_beside_product) {
            ruling.add(Mark::Passed, "the tests are unchanged, so the cure is in the code under test");
            return Ok(());
        }
        let is_as_strong = strength::compare(self, ruling)?;
        let doubts = std::mem::take(&mut ruling.doubts);
        if let Some(doubt) = doubts.first().filter(|_| ruling.holds()) {
            if is_as_strong || (changes_product(self.changes) && old_tests::pass(self, ruling)?) {
                ruling.add(Mark::Review, format!("the experiments found no loss, but by its text alone {doubt}"));
            } else {
                ruling.add(Mark::Refused, doubt);
            }
        }
        if ruling.holds() {
            values::check(self.changes, self.test.cause(), ruling);
        }
        Ok(())
    }
}
