//! Uses the history to see that another runner's results are fresh, and hold all the tests.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;

use super::Observed;
use crate::exit::Problem;
use crate::history::{Run, Sample, View};
use crate::text;

/// How many earlier runs the results are compared with.
const MOST_COMPARED: usize = 10;

/// A failed build leaves the last run's file in a cached folder. Gradle, which writes many, reuses them by design.
pub fn refuse_stale(observed: &Observed, view: &View) -> Result<()> {
    let [digest] = observed.digests[..] else { return Ok(()) };
    let commit = |run: &Run| run.commit.as_ref()?.split('+').next().map(str::to_owned);
    match (view.run_from(digest)?.and_then(commit), commit(&observed.run)) {
        (Some(then), Some(now)) if then != now => {
            let why = format!("these results are stale: they were recorded for commit {then:.8}, and this is {now:.8}");
            Err(Problem::Incomplete(format!("{why}; did the tests build and run?")).into())
        }
        _ => Ok(()),
    }
}

/// A runner that stops at its first failure writes a well-formed file, in which only a quarantined test has failed.
pub fn refuse_early_stop(observed: &Observed, excused: &[&Sample], view: &View) -> Result<()> {
    let is_alike = |run: &Run| run.machine == observed.run.machine && run.source == observed.run.source;
    let mut last_passes = BTreeMap::new();
    for (sample, known) in excused.iter().filter_map(|sample| Some((sample, view.find(&sample.id)?))) {
        let sightings = view.sightings(known)?.into_iter().filter(|sighting| sighting.plain.passes() > 0);
        let runs = sightings.map(|sighting| sighting.run).filter(|&run| view.runs[run].seed.is_none());
        last_passes.extend(runs.max_by_key(|&run| (is_alike(&view.runs[run]), run)).map(|run| (run, sample)));
    }
    let here = known_ids(observed, view);
    for (&run, excused) in last_passes.iter().rev().take(MOST_COMPARED) {
        let missing = missing_since(run, &here, view)?.0;
        // On other code, a few tests may have been deleted or renamed.
        let lost = missing.len().saturating_sub(observed.tests.len() - here.len());
        if lost > if is_same_code(&view.runs[run], observed) { 0 } else { (observed.tests.len() / 10).max(1) } {
            let why = format!(
                "the results are cut short: {} failed, and {} that last ran with it did not run ({}); \
                 let the runner go on after a failure (nextest: --no-fail-fast)",
                text::one_line(&excused.id),
                text::count(missing.len(), "test"),
                text::some_of(&missing, 3)
            );
            return Err(Problem::Incomplete(why).into());
        }
    }
    Ok(())
}

/// The same code has had a run with all these tests and more. Shards and other suites have tests of their own.
pub fn refuse_part(observed: &Observed, view: &View) -> Result<()> {
    let is_comparable =
        |run: &Run| is_same_code(run, observed) && run.machine == observed.run.machine && run.seed.is_none();
    let here = known_ids(observed, view);
    if observed.tests.iter().any(|test| view.find(&test.sample.id).is_none()) {
        return Ok(());
    }
    for run in (0..view.runs.len()).rev().filter(|&run| is_comparable(&view.runs[run])).take(MOST_COMPARED) {
        let (missing, shared) = missing_since(run, &here, view)?;
        if shared == here.len() && !missing.is_empty() {
            let why = format!(
                "the results are cut short: an earlier run of this commit also had {} ({}); --partial accepts that",
                text::count(missing.len(), "test"),
                text::some_of(&missing, 3)
            );
            return Err(Problem::Incomplete(why).into());
        }
    }
    Ok(())
}

fn is_same_code(run: &Run, observed: &Observed) -> bool {
    run.commit.is_some() && run.commit == observed.run.commit
}

fn known_ids<'a>(observed: &Observed, view: &'a View) -> HashSet<&'a str> {
    observed.tests.iter().filter_map(|test| view.find(&test.sample.id)).map(|test| test.id.as_str()).collect()
}

/// The tests of an earlier run that are not here, and how many of its tests are.
fn missing_since(run: usize, here: &HashSet<&str>, view: &View) -> Result<(Vec<String>, usize)> {
    let (shared, missing): (Vec<_>, Vec<_>) =
        view.tests_in(run)?.into_iter().partition(|test| here.contains(&*test.id));
    Ok((missing.iter().map(|test| text::one_line(&test.id)).collect(), shared.len()))
}
