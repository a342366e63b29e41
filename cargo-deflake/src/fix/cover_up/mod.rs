//! Reads a change for ways of making a test pass without curing it.
//!
//! Each rule compares the whole change before and after, so that code which only moves is not new.

mod assertions;
mod bindings;
mod guarded;
mod named_waits;
mod notes;
mod signs;
mod waiting;

use std::path::Path;

use deflake_lints::{Finding, Rule};

use super::judge::{Mark, Ruling};
use crate::report::{Cause, TestReport};
use crate::settings::Settings;
use crate::source::Source;
use crate::work_copy::FileChange;

pub struct Evidence<'a> {
    /// The folder that the changes' paths are relative to.
    pub top: &'a Path,
    pub changes: &'a [FileChange],
    pub test: &'a TestReport,
    pub settings: &'a Settings,
}

const RULES: &[fn(&Evidence, &mut Ruling)] =
    &[guarded::check, signs::check, waiting::check, assertions::check, bindings::check, product_bug, notes::add];

pub fn inspect(evidence: &Evidence) -> Ruling {
    if evidence.changes.is_empty() {
        return Ruling::of(
            Mark::Refused,
            "nothing has changed; if the change is committed, name the code before it with --base",
        );
    }
    let mut ruling = Ruling::default();
    RULES.iter().for_each(|rule| rule(evidence, &mut ruling));
    if ruling.holds() {
        ruling.add(Mark::Passed, "no retry, sleep, skip, weaker assertion or other cover-up was found");
    }
    ruling
}

fn product_bug(evidence: &Evidence, ruling: &mut Ruling) {
    let is_product_bug = evidence.test.diagnosis.as_ref().is_some_and(|diagnosis| diagnosis.product_bug);
    if is_product_bug && evidence.changes.iter().all(|change| change.before.product() == change.after.product()) {
        ruling.add(Mark::Refused, "the fault is in the code under test, but only tests were changed");
    }
}

/// A place in a changed file.
#[derive(Clone, Copy)]
struct Sighting<'a> {
    source: &'a Source,
    offset: usize,
}

impl Sighting<'_> {
    fn line(&self) -> &str {
        self.source.at(&(self.source.line_start(self.offset)..self.source.line_end(self.offset))).trim()
    }
}

impl std::fmt::Display for Sighting<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}: {}", self.source.path, self.source.line_of(self.offset), crate::text::clip(self.line(), 100))
    }
}

impl<'a> Evidence<'a> {
    fn cause(&self) -> Cause {
        self.test.diagnosis.as_ref().map(|diagnosis| diagnosis.cause).unwrap_or_default()
    }

    /// What `find` sees before the change, and after it.
    fn sides<T>(&self, find: impl Fn(&'a Source) -> Vec<T>) -> (Vec<T>, Vec<T>) {
        let changes = self.changes;
        let before = changes.iter().flat_map(|change| find(&change.before)).collect();
        (before, changes.iter().flat_map(|change| find(&change.after)).collect())
    }

    /// If there are more of the offsets that `find` gives than there were, one that is new.
    fn added(&self, find: impl Fn(&Source) -> Vec<usize>) -> Option<Sighting<'a>> {
        let (before, mut after) =
            self.sides(|source| find(source).into_iter().map(|offset| Sighting { source, offset }).collect());
        if after.len() <= before.len() {
            return None;
        }
        let owner = |seen: &Sighting| seen.source.function_at(seen.offset).map(|function| function.name.clone());
        for old in &before {
            let same = after.iter().position(|new| new.line() == old.line() && owner(new) == owner(old));
            same.map(|at| after.remove(at));
        }
        after.first().copied()
    }

    /// The lint's findings of one rule, those that a comment hides too.
    fn lint(&self, source: &Source, rule: Rule) -> Vec<Finding> {
        let report = crate::lint::survey(self.top, &source.path, &source.text);
        report.findings.into_iter().chain(report.suppressed).filter(|finding| finding.rule == rule).collect()
    }

    fn added_finding(&self, rule: Rule) -> Option<Sighting<'a>> {
        self.added(|source| self.lint(source, rule).iter().map(|finding| finding.span.start).collect())
    }
}

fn starts_in_tests(source: &Source, regex: &str) -> Vec<usize> {
    source.find_in_tests(regex).iter().map(|found| found.start()).collect()
}

#[cfg(test)]
mod tests;
