//! How likely each test is to be flaky, next to the others: by its footprint, the lint and its past.

use std::collections::HashSet;

use super::TestIndex;
use super::core::{Hunt, Ledger};
use crate::lint::InTests;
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
    let linted = InTests::find(&suite.root, suite.units.iter().filter(|_| lints).flat_map(|unit| &unit.tests));
    let weight = |test: &Test| {
        let factors = [(suspects.contains(&test.key), FAILED_BEFORE), (!linted.of(test).is_empty(), LINTED)];
        factors.into_iter().filter_map(|(applies, factor)| applies.then_some(factor)).product()
    };
    suite.units.iter().map(|unit| unit.tests.iter().map(weight).collect()).collect()
}
