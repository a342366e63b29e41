//! One try at curing a test, by a repair, an agent or a model.

use std::path::Path;

use anyhow::Result;

use super::judge::{Judge, Mark, Reproduction, Ruling};
use crate::report::TestReport;
use crate::work_copy::State;

/// A change that was proposed, and what became of it.
pub struct Attempt {
    pub author: &'static str,
    pub summary: String,
    pub patch: Option<Vec<u8>>,
    pub ruling: Ruling,
    /// What an agent or a model said.
    pub transcript: String,
}

/// One test's turn.
pub struct Case<'a> {
    pub judge: &'a Judge<'a>,
    pub test: &'a TestReport,
    pub before: Reproduction,
    /// The project's root, in the copy.
    pub root: &'a Path,
}

impl Case<'_> {
    pub fn judge_state(&self, author: &'static str, summary: &str, after: &State) -> Result<Attempt> {
        let patch = self.judge.work_copy.diff(&self.judge.base, after, self.root)?;
        let ruling = match &patch {
            Some(_) => self.judge.rule(self.test, self.before, after)?,
            None => Ruling::of(Mark::Refused, "the change reaches outside the project's folder"),
        };
        let patch = patch.filter(|patch| !patch.is_empty());
        Ok(Attempt { author, summary: summary.to_owned(), patch, ruling, transcript: String::new() })
    }
}
