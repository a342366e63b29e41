//! `--since` and `--from`: hunting only what a change can affect, or what a CI run saw fail.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;

use crate::runners::read_junit;
use crate::runners::{Filter, Selection, Suite, cargo};
use crate::{junit, text};

#[derive(clap::Args)]
#[command(next_help_heading = "Choosing tests")]
pub struct Narrowing {
    /// Only the Cargo packages that the changes since this git revision can affect
    #[arg(long, value_name = "REV")]
    since: Option<String>,
    /// Only the tests that failed or were retried in this JUnit file (repeatable)
    #[arg(long, value_name = "FILE")]
    from: Vec<PathBuf>,
}

impl Narrowing {
    /// `None` if the JUnit files leave nothing to hunt.
    pub fn apply(&self, mut filter: Filter, selection: &Selection) -> Result<Option<Filter>> {
        if let Some(revision) = &self.since {
            filter.packages = cargo::changed::affected(revision, &selection.start())?;
        }
        let mut failed = HashSet::new();
        for file in &self.from {
            let results = read_junit(file)?;
            results.shortfall.inspect(|why| text::say(&format!("note: {}: {}", file.display(), text::one_line(why))));
            failed.extend(results.cases.into_iter().filter(|case| case.failed_attempts() > 0).map(|case| case.id));
        }
        filter.spellings = (!self.from.is_empty()).then_some(failed);
        Ok(Some(filter).filter(|filter| filter.spellings.as_ref().is_none_or(|failed| !failed.is_empty())))
    }
}

/// Names the tests that the JUnit files ask for and the suite lacks.
pub fn note_missing(filter: &Filter, suite: &mut Suite) {
    let Some(wanted) = &filter.spellings else { return };
    let tests = suite.units.iter().flat_map(|unit| &unit.tests);
    let found: HashSet<String> = tests.flat_map(|test| junit::names::spellings(&test.id)).collect();
    let mut missing: Vec<&String> = wanted.difference(&found).collect();
    missing.sort();
    let note = format!("failed in the JUnit file, but not among the tests here: {}", text::some_of(&missing, 5));
    suite.notes.extend((!missing.is_empty()).then_some(note));
}
