//! How likely each test is to be flaky, next to the others: by its footprint, the lint and its past.

use std::collections::{BTreeSet, HashSet};

use super::TestIndex;
use super::core::{Hunt, Ledger};
use crate::lint;
use crate::model::Test;
use crate::plan::quotas;
use crate::runners::Suite;

const FAILED_BEFORE: f64 = 16.0;
const LINTED: f64 = 8.0;

/// A test with nothing against it has 1.
pub fn weight(hunt: &Hunt, ledger: &Ledger, test: TestIndex) -> f64 {
    quotas::weight(&ledger.entry(test).known.footprint) * hunt.suspicion[test.0][test.1]
}

/// The part of each test's weight that is known before it runs. `suspects` are the keys of those that failed before.
pub fn beforehand(suite: &Suite, suspects: &HashSet<u64>, lints: bool) -> Vec<Vec<f64>> {
    let linted = if lints { linted(suite) } else { HashSet::new() };
    let weight = |test: &Test| {
        let function = test.name.rsplit([':', '>']).next().unwrap_or_default().trim();
        let function = function.split(['[', '/']).next().unwrap_or_default();
        let is_linted = test.file.as_deref().is_some_and(|file| linted.contains(&(file, function.to_owned())));
        let factors = [(suspects.contains(&test.key), FAILED_BEFORE), (is_linted, LINTED)];
        factors.into_iter().filter_map(|(applies, factor)| applies.then_some(factor)).product()
    };
    suite.units.iter().map(|unit| unit.tests.iter().map(weight).collect()).collect()
}

/// The files and functions in which the lint finds something. A file that cannot be linted only gives no hint.
fn linted(suite: &Suite) -> HashSet<(&str, String)> {
    let (root, units) = (&suite.root, &suite.units);
    let files: BTreeSet<&str> =
        units.iter().flat_map(|unit| &unit.tests).filter_map(|test| test.file.as_deref()).collect();
    let lint_all = || {
        let project = lint::LintProject::load(root).ok()?;
        let mut found = HashSet::new();
        for (file, path) in files.into_iter().map(|file| (file, root.join(file))) {
            let findings = project.lint(&path, &std::fs::read_to_string(&path).unwrap_or_default()).findings;
            found.extend(findings.into_iter().map(|flagged| (file, flagged.finding.scope)));
        }
        Some(found)
    };
    deflake_lints::with_large_stack(lint_all).ok().flatten().unwrap_or_default()
}
