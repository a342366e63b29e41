//! `runs/trials.jsonl`, the log of a hunt: a line for the hunt, then a line for each process as it ends.
//!
//! A kill loses nothing, and `--resume` feeds the same events to a new hunt.

mod checkpoint;
mod event;

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Serialize;

pub use checkpoint::Checkpoint;

use crate::exec::Run;
use crate::model::{Condition, Failure, Status, Unit};
use crate::plan::Task;
use crate::report::folder::{JOURNAL, OutFolder};
use event::Event;

const FORMAT: u32 = 1;

pub struct Journal {
    file: File,
    path: PathBuf,
    can_resume: bool,
}

/// A test that is in the trial and in none of the last three lists passed.
#[derive(Serialize)]
struct Line<'a> {
    unit: &'a str,
    seed: u64,
    /// Left out if it is all of the unit's tests in the order that the seed stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    tests: Option<Vec<&'a str>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    earlier: Vec<&'a str>,
    threads: usize,
    conditions: &'a [Condition],
    plain: bool,
    /// No other trial was running.
    quiet: bool,
    seconds: f64,
    passed: usize,
    failed: Vec<Failed<'a>>,
    skipped: Vec<&'a str>,
    not_run: Vec<&'a str>,
    /// On a trial's last line, all that a resumed hunt needs of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    event: Option<Event>,
}

#[derive(Serialize)]
struct Failed<'a> {
    test: &'a str,
    #[serde(flatten)]
    failure: &'a Failure,
}

impl Journal {
    pub fn create(out: &OutFolder, mut header: serde_json::Value, checkpoint: Option<&Checkpoint>) -> Result<Journal> {
        let path = out.path().join(JOURNAL);
        let file = fs::create_dir_all(path.parent().unwrap_or(out.path())).and_then(|()| File::create(&path));
        let file = file.with_context(|| format!("cannot write {}", path.display()))?;
        (header["format"], header["checkpoint"]) = (FORMAT.into(), serde_json::to_value(checkpoint)?);
        let journal = Journal { file, path, can_resume: checkpoint.is_some() };
        journal.append(&header).map(|()| journal)
    }

    pub fn write(&self, unit: &Unit, task: &Task, runs: &[Run], quiet: bool) -> Result<()> {
        let name = |test: usize| unit.tests[test].name.as_str();
        let earlier = runs.iter().filter_map(|run| run.failed_earlier.as_deref());
        for run in earlier.chain(runs) {
            let with = |status| run.outcomes.iter().filter(move |outcome| outcome.status == status);
            let failed = run
                .outcomes
                .iter()
                .filter_map(|it| Some(Failed { test: name(it.test), failure: it.failure.as_deref()? }));
            let is_last = runs.last().is_some_and(|last| std::ptr::eq(last, run));
            self.append(&Line {
                unit: &unit.id,
                seed: run.trial.seed,
                tests: (!run.trial.shuffled).then(|| run.trial.tests.iter().copied().map(name).collect()),
                earlier: run.trial.earlier.iter().copied().map(name).collect(),
                threads: run.trial.threads,
                conditions: &run.trial.conditions,
                plain: task.is_plain(),
                quiet,
                seconds: run.elapsed.as_secs_f64(),
                passed: with(Status::Passed).count(),
                failed: failed.collect(),
                skipped: with(Status::Skipped).map(|outcome| name(outcome.test)).collect(),
                not_run: run.not_run().into_iter().map(name).collect(),
                event: (is_last && self.can_resume).then(|| Event::of(task, runs, quiet)).flatten(),
            })?;
        }
        Ok(())
    }

    fn append(&self, line: &impl Serialize) -> Result<()> {
        let mut bytes = serde_json::to_vec(line)?;
        bytes.push(b'\n');
        (&self.file).write_all(&bytes).with_context(|| format!("cannot write {}", self.path.display()))
    }
}
