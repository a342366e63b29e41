//! `gate --junit`: takes another runner's results, and makes sure that they are whole and fresh.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;

use super::Observed;
use super::judge::Seen;
use crate::exit::Problem;
use crate::history::Project;
use crate::history::{Recording, Run, Sample, View};
use crate::model::Status;
use crate::quarantine::Quarantine;
use crate::runners::read_junit;
use crate::team::results;
use crate::text;

pub fn observe(
    paths: &[PathBuf],
    run: Run,
    project: &Project,
    quarantine: &Quarantine,
    view: &View,
) -> Result<Observed> {
    let mut observed = read(paths, run, project)?;
    // Most JUnit files name no source file, but a hunt may have.
    for Seen { sample, .. } in observed.tests.iter_mut().filter(|seen| seen.sample.file.is_none()) {
        sample.file = view.find(&sample.id).and_then(|known| known.file.clone());
    }
    refuse_stale(&observed, view)?;
    let samples = observed.tests.iter().map(|seen| &seen.sample);
    let mut failed = samples.filter(|sample| sample.plain.runs > 0 && sample.plain.passes() == 0);
    if failed.clone().all(|sample| quarantine.covers(&sample.id, sample.file.as_deref()).is_some()) {
        failed.try_for_each(|excused| refuse_early_stop(&observed, excused, view))?;
    }
    Ok(observed)
}

fn read(paths: &[PathBuf], run: Run, project: &Project) -> Result<Observed> {
    let mut observed = Observed::new(run);
    let (mut whole, mut digests) = (None::<Recording>, HashSet::new());
    for file in paths.iter().map(|path| results::files_in(path)).collect::<Result<Vec<_>, _>>()?.concat() {
        let results = read_junit(&file)?;
        if let Some(shortfall) = &results.shortfall {
            return Err(Problem::Incomplete(format!("{} is cut short: {shortfall}", file.display())).into());
        }
        let mut recording = Recording::of_junit(&results, observed.run.clone());
        if !digests.insert(recording.digests[0]) {
            continue;
        }
        recording.samples.clear();
        match &mut whole {
            Some(whole) => whole.absorb(recording),
            None => whole = Some(recording),
        }
        observed.tests.extend(results.cases.iter().map(|case| Seen {
            sample: Sample {
                file: case.file.as_deref().map(|file| project.rebased(&project.root, file)),
                ..Sample::of_case(case)
            },
            skipped: case.status == Status::Skipped && case.reruns.is_empty(),
            output: case.failure().map(|(_, output)| output.to_owned()).unwrap_or_default(),
            ..Seen::default()
        }));
    }
    match whole {
        Some(whole) if observed.tests.iter().any(|test| !test.skipped) => {
            Ok(Observed { run: whole.run, digests: whole.digests, ..observed })
        }
        _ => {
            let paths: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
            Err(Problem::NoSuite(format!("no test ran in {}", text::some_of(&paths, 3))).into())
        }
    }
}

/// A failed build leaves the last run's file in a cached folder. Gradle, which writes many, reuses them by design.
fn refuse_stale(observed: &Observed, view: &View) -> Result<()> {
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
fn refuse_early_stop(observed: &Observed, excused: &Sample, view: &View) -> Result<()> {
    let Some(known) = view.find(&excused.id) else { return Ok(()) };
    let sightings = view.sightings(known)?;
    let is_alike = |run: &Run| run.machine == observed.run.machine && run.source == observed.run.source;
    let passed =
        sightings.iter().filter(|sighting| sighting.plain.passes() > 0 && view.runs[sighting.run].seed.is_none());
    let Some(last) = passed.max_by_key(|sighting| (is_alike(&view.runs[sighting.run]), sighting.run)) else {
        return Ok(());
    };
    let here: HashSet<_> =
        observed.tests.iter().filter_map(|test| view.find(&test.sample.id)).map(|test| &test.id).collect();
    let mut missing = Vec::new();
    for test in view.tests.iter().filter(|test| !here.contains(&test.id)) {
        missing.extend(view.was_in(test, last.run)?.then(|| text::one_line(&test.id)));
    }
    // On other code, a few tests may have been deleted or renamed.
    let same_code = observed.run.commit.is_some() && view.runs[last.run].commit == observed.run.commit;
    let lost = missing.len().saturating_sub(observed.tests.len() - here.len());
    if lost > if same_code { 0 } else { (observed.tests.len() / 10).max(1) } {
        let why = format!(
            "the results are cut short: {} failed, and {} that last ran with it did not run ({}); \
             let the runner go on after a failure (nextest: --no-fail-fast)",
            text::one_line(&excused.id),
            text::count(missing.len(), "test"),
            text::some_of(&missing, 3)
        );
        return Err(Problem::Incomplete(why).into());
    }
    Ok(())
}
