//! `runs/trials.jsonl`: a line for the hunt, then a line for each process as it ends, so that a kill loses nothing.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Context, Result};
use serde::Serialize;

use super::Plan;
use crate::exec::Run;
use crate::locks::Locked;
use crate::model::{Condition, Failure, Status, Unit};
use crate::report::folder::{JOURNAL, OutFolder};

const FORMAT: u32 = 1;

pub struct Journal {
    file: Mutex<File>,
    path: PathBuf,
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
}

#[derive(Serialize)]
struct Failed<'a> {
    test: &'a str,
    #[serde(flatten)]
    failure: &'a Failure,
}

impl Journal {
    pub fn create(out: &OutFolder, plan: &Plan) -> Result<Journal> {
        let path = out.path().join(JOURNAL);
        let file = fs::create_dir_all(path.parent().unwrap_or(out.path())).and_then(|()| File::create(&path));
        let journal =
            Journal { file: Mutex::new(file.with_context(|| format!("cannot write {}", path.display()))?), path };
        journal.append(
            &serde_json::json!({ "format": FORMAT, "seed": plan.seed, "runs": plan.runs, "selection": plan.selection }),
        )?;
        Ok(journal)
    }

    pub fn write(&self, unit: &Unit, run: &Run, plain: bool, quiet: bool) -> Result<()> {
        let trial = &run.trial;
        let name = |test: usize| unit.tests[test].name.as_str();
        let with = |status| run.outcomes.iter().filter(move |outcome| outcome.status == status);
        self.append(&Line {
            unit: &unit.id,
            seed: trial.seed,
            tests: (!trial.shuffled).then(|| trial.tests.iter().copied().map(name).collect()),
            earlier: trial.earlier.iter().copied().map(name).collect(),
            threads: trial.threads,
            conditions: &trial.conditions,
            plain,
            quiet,
            seconds: run.elapsed.as_secs_f64(),
            passed: with(Status::Passed).count(),
            failed: run
                .outcomes
                .iter()
                .filter_map(|outcome| Some(Failed { test: name(outcome.test), failure: outcome.failure.as_deref()? }))
                .collect(),
            skipped: with(Status::Skipped).map(|outcome| name(outcome.test)).collect(),
            not_run: run.not_run().into_iter().map(name).collect(),
        })
    }

    fn append(&self, line: &impl Serialize) -> Result<()> {
        let mut bytes = serde_json::to_vec(line)?;
        bytes.push(b'\n');
        let mut file = self.file.locked();
        file.write_all(&bytes).with_context(|| format!("cannot write {}", self.path.display()))
    }
}
