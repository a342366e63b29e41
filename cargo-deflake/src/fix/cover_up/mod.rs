//! Reads a change for ways of making a test pass without curing it.
//!
//! Each rule compares the whole change before and after, so that code which only moves is not new. A rule that cannot
//! be sure leaves a doubt, which stands as a refusal unless an experiment clears it.

mod assertions;
mod deadlines;
mod guarded;
mod notes;
mod signs;
pub mod values;
mod waiting;

use std::path::Path;

use deflake_lints::{Finding, Rule};
use deflake_syntax::code::Code;
use deflake_syntax::{Node, Source};

use super::judge::{Mark, Ruling};
use crate::report::{Cause, TestReport};
use crate::settings::Settings;
use crate::text::{self, pattern};
use crate::work_copy::FileChange;

pub struct Evidence<'a> {
    /// The folder that the changes' paths are relative to.
    pub top: &'a Path,
    pub changes: &'a [FileChange],
    pub test: &'a TestReport,
    pub settings: &'a Settings,
}

const RULES: &[fn(&Evidence, &mut Ruling)] =
    &[guarded::check, signs::check, waiting::check, assertions::check, assertions::check_order, notes::add];
/// These cannot change what a test does.
const INERT: &str = r"(?i)\.(md|rst|adoc|lock|sum)$|(^|/)(changelog|license|readme|\.gitignore)[^/]*$";

pub fn inspect(evidence: &Evidence) -> Ruling {
    if evidence.changes.is_empty() {
        return Ruling::of(
            Mark::Refused,
            "nothing has changed; if the change is committed, name the code before it with --base",
        );
    }
    let mut ruling = Ruling::default();
    RULES.iter().for_each(|rule| rule(evidence, &mut ruling));
    let unread: Vec<String> = evidence.changes.iter().filter_map(why_unread).collect();
    if !unread.is_empty() {
        ruling.add(Mark::Review, format!("not read for cover-ups: {}", text::some_of(&unread, 5)));
    } else if ruling.holds() && ruling.doubts.is_empty() {
        ruling.add(Mark::Passed, "no retry, sleep, skip, weaker assertion or other cover-up was found");
    }
    if evidence.test.diagnosis.as_ref().is_some_and(|found| found.product_bug) && !changes_product(evidence.changes) {
        ruling.add(Mark::Review, "the diagnosis puts the fault in the code under test, but only tests were changed");
    }
    ruling
}

fn why_unread(change: &FileChange) -> Option<String> {
    let why = match &change.after {
        source if pattern(INERT).is_match(&source.path) => return None,
        _ if change.is_too_large => "over 2 MiB",
        source if source.language.is_none() => "not in a language that deflake reads",
        source => source.trouble().map(|_| "it does not parse")?,
    };
    Some(format!("{} ({why})", change.after.path))
}

pub fn changes_product(changes: &[FileChange]) -> bool {
    changes.iter().any(|change| change.after.language.is_some() && change.before.product() != change.after.product())
}

/// A place in a changed file.
#[derive(Clone, Copy)]
pub struct ChangedPlace<'a> {
    path: &'a str,
    text: &'a str,
    offset: usize,
    /// The function around it.
    scope: &'a str,
}

impl<'a> ChangedPlace<'a> {
    pub fn of(node: Node<'a>) -> ChangedPlace<'a> {
        let scope = node.owner().map_or("", Node::title);
        ChangedPlace { path: node.path(), text: node.source(), offset: node.extent().start, scope }
    }

    fn at(source: &'a Source, offset: usize) -> ChangedPlace<'a> {
        let owner = source.functions().filter(|function| function.extent().contains(&offset)).last();
        ChangedPlace { path: &source.path, text: &source.text, offset, scope: owner.map_or("", Node::title) }
    }

    fn line(&self) -> &str {
        let start = self.text[..self.offset].rfind('\n').map_or(0, |newline| newline + 1);
        self.text[start..].lines().next().unwrap_or_default().trim()
    }
}

impl std::fmt::Display for ChangedPlace<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let number = self.text[..self.offset].matches('\n').count() + 1;
        write!(f, "{}:{number}: {}", self.path, text::clip(self.line(), 100))
    }
}

impl<'a> Evidence<'a> {
    fn cause(&self) -> Cause {
        self.test.cause()
    }

    /// Whether waiting for something could be the cure.
    fn may_wait(&self) -> bool {
        matches!(self.cause(), Cause::Timing | Cause::Race | Cause::Unknown | Cause::Network)
    }

    /// What `find` sees before the change, and after it.
    fn sides<T>(&self, find: impl Fn(&'a Source) -> Vec<T>) -> (Vec<T>, Vec<T>) {
        let changes = self.changes;
        let before = changes.iter().flat_map(|change| find(&change.before)).collect();
        (before, changes.iter().flat_map(|change| find(&change.after)).collect())
    }

    /// If `find` sees more than it did, a place that is new.
    fn added(&self, find: impl Fn(&'a Source) -> Vec<ChangedPlace<'a>>) -> Option<ChangedPlace<'a>> {
        let (before, mut after) = self.sides(find);
        if after.len() <= before.len() {
            return None;
        }
        for old in &before {
            after.iter().position(|new| new.line() == old.line() && new.scope == old.scope).map(|at| after.remove(at));
        }
        after.first().copied()
    }

    fn added_node(&self, is_it: impl Fn(&Code<'a>, Node<'a>) -> bool) -> Option<ChangedPlace<'a>> {
        self.added(|source| {
            source.root().walk().filter(|&node| is_it(source.code(), node)).map(ChangedPlace::of).collect()
        })
    }

    fn added_in_tests(&self, is_it: impl Fn(&Code<'a>, Node<'a>) -> bool) -> Option<ChangedPlace<'a>> {
        self.added_node(|code, node| is_it(code, node) && code.in_test(node))
    }

    /// The lint's findings of one rule, those that a comment hides too.
    fn lint(&self, source: &Source, rule: Rule) -> Vec<Finding> {
        let report = crate::lint::survey(self.top, &source.path, &source.text);
        report.findings.into_iter().chain(report.suppressed).filter(|finding| finding.rule == rule).collect()
    }

    fn added_finding(&self, rule: Rule) -> Option<ChangedPlace<'a>> {
        self.added(|source| {
            self.lint(source, rule).iter().map(|found| ChangedPlace::at(source, found.span.start)).collect()
        })
    }
}

#[cfg(test)]
mod tests;
