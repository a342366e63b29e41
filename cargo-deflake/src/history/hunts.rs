//! What the history gives to a hunt, and takes from it. A hunt works without it, so no error here ends one.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;

use super::Project;
use super::project::machine;
use super::{Recording, Standing};
use crate::model::Unit;
use crate::report::Report;
use crate::text;

/// The keys of the tests that have failed before, and have not recovered since.
pub fn suspects(project: &Project, units: &[Unit]) -> HashSet<u64> {
    let find = || -> Result<HashSet<u64>> {
        let history = project.history()?;
        let view = history.view()?;
        let mut keys = HashSet::new();
        for test in units.iter().flat_map(|unit| &unit.tests).filter(|_| !view.runs.is_empty()) {
            let known = view.find(&test.id).filter(|known| known.has_failed);
            let record = known.map(|known| view.record(known)).transpose()?.flatten();
            keys.extend(record.filter(|record| record.standing != Standing::Recovered).map(|_| test.key));
        }
        Ok(keys)
    };
    // `remembered` reports a history that cannot be used.
    find().unwrap_or_default()
}

/// Adds each test's earlier record to its diagnosis, and the hunt to the history.
pub fn remembered(project: &Project, suite_root: &Path, report: &Report) -> Report {
    let mut report = report.clone();
    if let Err(error) = remember(project, suite_root, &mut report) {
        text::say(&format!("warning: this hunt is not in the history: {error:#}"));
    }
    report
}

fn remember(project: &Project, suite_root: &Path, report: &mut Report) -> Result<()> {
    let mut history = project.history_to_write()?;
    let view = history.view()?;
    for diagnosis in report.tests.iter_mut().filter_map(|test| test.diagnosis.as_mut()) {
        let Some(known) = view.find(&diagnosis.test) else { continue };
        diagnosis.context.record.extend(match view.record(known)? {
            Some(record) => {
                let (summary, first, trend) = (record.summary(), &record.first_failure, record.direction_name());
                let trend = if trend.is_empty() { String::new() } else { format!("; {trend}") };
                let machines = (record.plain.failures > 0).then(|| format!(" on {}", record.machine_names()));
                Some(format!("before: {summary}; first seen {first}{}{trend}", machines.unwrap_or_default()))
            }
            None => {
                let runs: u32 = view.sightings(known)?.iter().map(|sighting| sighting.plain.runs).sum();
                (runs > 0).then(|| format!("before: passed all {}", text::count(runs as usize, "recorded run")))
            }
        });
    }
    drop(view);
    // Part of a hunt must not count towards a test's release. `merge` records the whole.
    if report.shard.is_some() {
        return Ok(());
    }
    let mut recording = Recording::of_hunt(report, Some(machine()));
    // The report does not count an untracked source file as an edit.
    recording.run.commit = recording.run.commit.filter(|commit| project.revision().as_ref() == Some(commit));
    for file in recording.samples.iter_mut().filter_map(|sample| sample.file.as_mut()) {
        *file = project.rebased(suite_root, file);
    }
    history.record(&[recording]).map(drop)
}
