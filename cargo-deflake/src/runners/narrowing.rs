//! Choosing only what a change can affect or a CI run saw fail, and saying what was asked for in vain.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use anyhow::Result;
use deflake_syntax::Language;

use super::{Filter, Selection, Suite, cargo, changed, read_junit};
use crate::exit::Problem;
use crate::model::Unit;
use crate::sys::RealPath;
use crate::{junit, text};

#[derive(clap::Args)]
#[command(next_help_heading = "Choosing tests")]
pub struct Narrowing {
    /// Only the tests that can be affected by what has changed since this branch left REV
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
            let files = changed::files_since(revision, &selection.start())?;
            filter.packages = cargo::changed::affected(&files, &selection.start())?;
            filter.changed = Some(files);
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

/// A filter that builds and lists little more than the tests that are written in these files.
pub fn to_tests_in(files: &[PathBuf], selection: &Selection) -> Filter {
    // A README may hold doctests, and a file of any name may be included.
    let rust = files.iter().filter(|it| Language::of(&it.to_string_lossy()).is_none_or(|it| it == Language::Rust));
    let rust = Vec::from_iter(rust);
    let more_members = cargo::changed::unusual_members(&rust, &selection.start());
    let packages = rust.is_empty().then(BTreeSet::new);
    let go = files.iter().filter(|it| it.to_string_lossy().ends_with("_test.go")).flat_map(|it| it.real_path());
    Filter { packages, more_members, go_tests: Some(go.collect()), ..Filter::default() }
}

/// A first filter that matches no test, and is nearly the name of a subcommand.
pub fn mistyped(filter: &Filter, units: &[Unit], subcommands: &[String]) -> Option<Problem> {
    let word = filter.unmatched(units).next().filter(|&word| Some(word) == filter.names.first())?;
    let distances = subcommands.iter().map(|name| (strsim::osa_distance(word, name), name));
    let (_, meant) = distances.filter(|(distance, name)| *distance <= name.len() / 3).min()?;
    Some(Problem::NoMatch(format!(
        "no test matches {}; did you mean `{} {meant}`?",
        text::one_line(word),
        crate::program::command()
    )))
}

/// Names the tests that the filters or the JUnit files ask for and the suite lacks.
pub fn note_missing(filter: &Filter, suite: &mut Suite) {
    let unmatched: Vec<_> = filter.unmatched(&suite.units).collect();
    suite.notes.extend((!unmatched.is_empty()).then(|| format!("no test matches {}", text::some_of(&unmatched, 5))));
    let Some(wanted) = &filter.spellings else { return };
    let tests = suite.units.iter().flat_map(|unit| &unit.tests);
    let found: HashSet<String> = tests.flat_map(|test| junit::names::spellings(&test.id)).collect();
    let mut missing: Vec<&String> = wanted.difference(&found).collect();
    missing.sort();
    let note = format!("failed in the JUnit file, but not among the tests here: {}", text::some_of(&missing, 5));
    suite.notes.extend((!missing.is_empty()).then_some(note));
}
