//! The three checks: the lint, runs under load, and a hunt.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use deflake_lints::Level;

use crate::exec::{Executor, Options};
use crate::history::{Project, hunts};
use crate::hooks::Hooks;
use crate::hunt::command::Session;
use crate::hunt::{HuntOptions, TestIndex};
use crate::lint;
use crate::model::{Condition, Kind, Status, Test, Trial, seed};
use crate::recipe::Recipe;
use crate::report::Verdict;
use crate::sources::Sources;
use crate::stats::Tally;

/// A test that is up for admission, and what the checks have found.
pub struct Applicant {
    pub index: TestIndex,
    pub test: Test,
    pub loaded: Tally,
    pub hunted: Tally,
    pub refusals: Vec<String>,
    pub warnings: Vec<String>,
    /// Why a check could not be made.
    pub doubt: Option<String>,
    /// It skipped itself when it ran.
    pub skipped: bool,
    pub replay: Option<String>,
}

impl Applicant {
    pub fn new(index: TestIndex, test: Test) -> Applicant {
        let (loaded, hunted, refusals, warnings) = Default::default();
        Applicant { index, test, loaded, hunted, refusals, warnings, doubt: None, skipped: false, replay: None }
    }

    pub fn is_admitted(&self) -> bool {
        self.refusals.is_empty() && self.doubt.is_none() && !self.skipped
    }
}

pub fn seeds(options: &HuntOptions) -> impl Iterator<Item = u64> {
    (0..options.runs).map(|nth| seed::derive(options.seed, "admission", nth.into()))
}

/// Findings of the `denied` level or above refuse a test.
pub fn check_lint(applicants: &mut [Applicant], root: &Path, sources: &Sources, denied: Level) -> Result<()> {
    let mut by_file = HashMap::new();
    for Applicant { test, refusals, warnings, .. } in applicants {
        let Some(file) = test.file.as_ref().filter(|file| root.join(file).is_file()) else {
            warnings.push("its source file is not known, so it was not linted".to_owned());
            continue;
        };
        if !by_file.contains_key(file) {
            by_file.insert(file.clone(), lint::lint_file(&root.join(file))?);
        }
        let span = sources.lines_of(test);
        for lint::Flagged { finding, level } in &by_file[file] {
            if span.contains(&(finding.start.line as u32)) {
                let list = if *level >= denied { &mut *refusals } else { &mut *warnings };
                list.push(format!("{file}:{}: {}: {}", finding.start.line, finding.rule.id(), finding.message));
            }
        }
    }
    Ok(())
}

pub fn run_under_load(applicants: &mut [Applicant], session: &Session) -> Result<()> {
    let executor = Executor::new(&session.suite, &session.settings, &session.scratch);
    Hooks::new(&session.settings, 0).around_all(|| {
        applicants.iter_mut().try_for_each(|applicant| run_one_under_load(applicant, &executor, &session.options))
    })
}

fn run_one_under_load(applicant: &mut Applicant, executor: &Executor, options: &HuntOptions) -> Result<()> {
    let (unit, test) = applicant.index;
    for seed in seeds(options) {
        let trial = Trial { conditions: vec![Condition::Load], ..Trial::serial(unit, vec![test], seed) };
        let runs = executor.run(&trial, Options::default())?;
        let trouble = runs.iter().find_map(|run| run.trouble.clone());
        let Some(outcome) = runs.iter().find_map(|run| run.outcome(test)) else {
            applicant.doubt = Some(trouble.unwrap_or_else(|| "it gave no result".to_owned()));
            break;
        };
        if outcome.status == Status::Skipped {
            applicant.skipped = true;
            break;
        }
        let failure = outcome.failure.as_ref().map(|failure| failure.message.clone()).or(trouble);
        applicant.loaded.add(failure.is_some());
        if let Some(failure) = failure {
            applicant.refusals.push(format!(
                "failed run {} under {}, with seed {seed}: {failure}",
                applicant.loaded.runs,
                Kind::Load
            ));
            let timeout = executor.settings.timeout.filter(|_| outcome.status == Status::TimedOut);
            let recipe = Recipe { timeout, ..Recipe::of(&executor.suite.units[unit], &trial, test, false) };
            applicant.replay = Some(recipe.command(&options.selection));
            break;
        }
    }
    Ok(())
}

/// The session's suite holds no other runnable test.
pub fn hunt(applicants: &mut [Applicant], session: &Session, project: &Project) -> Result<()> {
    let (report, error) = session.hunt(&HuntOptions { is_filtered: true, ..session.options.clone() })?;
    let report = hunts::remembered(project, &session.suite.root, &report);
    report.save(&session.out)?;
    let hunted: HashMap<_, _> = report.tests.iter().map(|test| (&test.id, test)).collect();
    for applicant in applicants {
        let Some(test) = hunted.get(&applicant.test.id) else { continue };
        applicant.hunted = test.plain + test.provoked;
        let cause =
            test.diagnosis.as_ref().map(|diagnosis| format!("{}: {}", diagnosis.cause.name(), diagnosis.summary));
        let why = cause.or(test.failure.as_ref().map(|failure| failure.message.clone())).unwrap_or_default();
        match test.verdict {
            Verdict::Passed | Verdict::Skipped => {}
            Verdict::Flaky | Verdict::Broken => {
                applicant.refusals.push(format!("{} in the hunt: {why}", test.verdict.name()));
                applicant.replay = test.replay.clone().or(applicant.replay.take());
            }
            Verdict::Unconfirmed => {
                applicant.doubt = Some(format!("a failure in the hunt was not confirmed: {why}"));
                applicant.replay = applicant.replay.take().or(test.replay.clone());
            }
            Verdict::NotRun => applicant.doubt = Some("the hunt did not get to run it".to_owned()),
        }
    }
    error.map_or(Ok(()), Err)
}
