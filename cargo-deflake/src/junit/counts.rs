//! Compares what a file's suites announce with what they hold.

use std::ops::Sub;

use super::Results;
use super::names::Dialect;
use crate::text;

#[derive(Clone, Copy, Default)]
pub struct Counts {
    /// Surefire counts attempts.
    pub attempts: usize,
    pub failures: usize,
    pub skips: usize,
}

pub struct Counted {
    pub name: String,
    pub dialect: Dialect,
    pub announced: Counts,
    pub held: Counts,
}

impl Sub for Counts {
    type Output = Counts;

    fn sub(self, other: Counts) -> Counts {
        Counts {
            attempts: self.attempts.saturating_sub(other.attempts),
            failures: self.failures.saturating_sub(other.failures),
            skips: self.skips.saturating_sub(other.skips),
        }
    }
}

/// `suites` are in the order that they ended, so the outermost is last.
pub fn check(suites: &[Counted], results: &mut Results) {
    let missing = |suite: &Counted| suite.announced - suite.held;
    // Mocha counts its pending tests and does not list them, and only the outermost element says how many they are.
    let pending = suites.last().map_or(0, |outermost| missing(outermost).skips);
    // pytest counts subtests, which have no element of their own.
    let is_short = |suite: &&Counted| {
        missing(suite).attempts > pending.max(missing(suite).skips) && suite.dialect != Dialect::Pytest
    };
    if let Some(Counted { name, announced, held, .. }) = suites.iter().find(is_short) {
        let (name, announced, held) = (text::one_line(name), announced.attempts, held.attempts);
        results.shortfall.get_or_insert(format!("suite `{name}` announces {announced} tests and holds {held}"));
    }
    if let Some(suite) = suites.iter().find(|suite| missing(suite).failures > 0) {
        let (announced, held) = (text::count(suite.announced.failures, "failure"), suite.held.failures);
        results.errors.push((suite.name.clone(), format!("it announces {announced}, and its tests have {held}")));
    }
}
