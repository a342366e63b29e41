//! Judges each entry by the history: still needed, gone, broken for good, or ready for release.

use std::collections::{BTreeSet, HashMap};
use std::env;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde::Serialize;

use crate::exit::Exit;
use crate::history::Project;
use crate::history::record::RUNS_FOR_UNKNOWN_RATE;
use crate::history::{Known, Origin, Standing, View};
use crate::junit::names;
use crate::quarantine::{Entry, Quarantine, Subject};
use crate::stats::Tally;
use crate::text;

const CLEAN_HUNTS: u32 = 3;
/// Runs that must lack a test, and hold its neighbours, before it is called gone. One may have been filtered.
const ABSENCES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Regression,
    Held,
    /// It has passed enough hunts, and its recorded failure has yet to be replayed.
    Candidate,
    Release,
    Gone,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            State::Regression => "regression",
            State::Held => "held",
            State::Candidate => "candidate",
            State::Release => "release",
            State::Gone => "gone",
        }
    }
}

#[derive(Serialize)]
pub struct Review {
    #[serde(flatten)]
    pub entry: Entry,
    pub state: State,
    pub note: String,
    /// What a candidate has passed so far.
    #[serde(skip)]
    passed: String,
}

/// The history's tests, arranged so that a long list takes no longer for each entry than a short one.
struct Index<'a> {
    view: &'a View<'a>,
    by_suite: HashMap<Option<&'a str>, Vec<&'a Known>>,
    by_file: HashMap<&'a str, Vec<&'a Known>>,
}

fn suite_of(id: &str) -> Option<&str> {
    id.split_once("::").map(|(suite, _)| suite)
}

pub fn all(project: &Project, list: &Quarantine, view: &View) -> Result<Vec<Review>> {
    let mut index = Index { view, by_suite: HashMap::new(), by_file: HashMap::new() };
    for test in view.tests.iter().filter(|_| !list.entries().is_empty()) {
        index.by_suite.entry(suite_of(&test.id)).or_default().push(test);
        let files: BTreeSet<_> = test.file.as_deref().into_iter().chain(names::file_in(&test.id)).collect();
        files.into_iter().for_each(|file| index.by_file.entry(file).or_default().push(test));
    }
    let review = |entry: &Entry| {
        let (state, note) = judge(project, entry, &index)?;
        Ok(match state {
            State::Release if entry.replay.is_some() => {
                let advice = format!("{note}; `quarantine list --check` replays its recorded failure");
                Review { entry: entry.clone(), state: State::Candidate, note: advice, passed: note }
            }
            _ => Review { entry: entry.clone(), state, note, passed: String::new() },
        })
    };
    list.entries().iter().map(review).collect()
}

fn judge(project: &Project, entry: &Entry, index: &Index) -> Result<(State, String)> {
    let tests: Vec<_> = match &entry.subject {
        Subject::File(file) if !project.root.join(file).exists() => {
            return Ok((State::Gone, "there is no such file".to_owned()));
        }
        Subject::File(file) => index.by_file.get(file.as_str()).cloned().unwrap_or_default(),
        Subject::Test(id) => index.view.find(id).into_iter().collect(),
    };
    let mut worst: Option<(State, String)> = None;
    for test in &tests {
        let (state, note) = judge_test(test, entry, index)?;
        if worst.as_ref().is_none_or(|(worst, _)| state < *worst) {
            worst = Some((state, if tests.len() > 1 { format!("{}: {note}", test.id) } else { note }));
        }
    }
    Ok(match worst {
        Some(worst) => worst,
        None => match missed_runs(entry.subject.name(), None, index)? {
            missed @ ABSENCES.. => (State::Gone, format!("it was in none of the last {missed} runs of its suite")),
            _ => (State::Held, "the history has no run of it".to_owned()),
        },
    })
}

fn judge_test(test: &Known, entry: &Entry, index: &Index) -> Result<(State, String)> {
    let (view, sightings) = (index.view, index.view.sightings(test)?);
    if let missed @ ABSENCES.. = missed_runs(&test.id, sightings.last().map(|last| last.run), index)? {
        return Ok((State::Gone, format!("it was in none of the last {missed} runs of its suite")));
    }
    let record = view.record(test)?;
    let (runs, hunts, needed) = match &record {
        Some(record) if matches!(record.standing, Standing::Regression) => {
            return Ok((State::Regression, record.summary()));
        }
        // Only a replay shows that the fix is still in the code.
        Some(record) if record.fixed.is_some() && entry.replay.is_some() => {
            return Ok((State::Release, record.summary()));
        }
        Some(record) => (record.clean_runs, record.clean_hunts, record.clean_runs_needed()),
        None => {
            let ran = sightings.iter().filter(|sighting| sighting.plain.runs > 0);
            let all = ran.clone().fold(Tally::default(), |all, sighting| all + sighting.plain + sighting.provoked);
            (
                all.runs,
                ran.filter(|sighting| view.runs[sighting.run].source == Origin::Hunt).count() as u32,
                RUNS_FOR_UNKNOWN_RATE,
            )
        }
    };
    let since = record.map(|record| format!("{}, last on {}; since then ", record.failures(), record.last_failure));
    let clean = format!("{}passed {}", since.unwrap_or_default(), text::count(runs as usize, "run"));
    let clean = format!("{clean} and {}", text::count(hunts as usize, "hunt"));
    // A test that only another runner can run is never hunted, so more runs stand in.
    Ok(if (runs >= needed && hunts >= CLEAN_HUNTS) || (!test.own && runs >= needed.max(RUNS_FOR_UNKNOWN_RATE)) {
        (State::Release, clean)
    } else {
        (State::Held, format!("{clean} (release takes {needed} runs and {CLEAN_HUNTS} hunts)"))
    })
}

/// The latest runs after `last` that held another test of the same suite.
fn missed_runs(id: &str, last: Option<usize>, index: &Index) -> Result<usize> {
    let (view, suite) = (index.view, index.by_suite.get(&suite_of(id)).map_or(&[][..], Vec::as_slice));
    let sample: Vec<_> = suite.iter().step_by(suite.len().div_ceil(20).max(1)).filter(|test| test.id != id).collect();
    let mut missed = 0;
    let later = last.map_or(0, |last| last + 1)..view.runs.len();
    for run in later.rev().filter(|&run| view.runs[run].source != Origin::Verify).take(50) {
        let held = sample.iter().map(|test| view.was_in(test, run)).collect::<Result<Vec<_>>>()?;
        // Most of them, so that a hunt of one test or a shard of the suite does not count.
        missed += usize::from(held.iter().filter(|&&held| held).count() * 3 > sample.len() * 2);
    }
    Ok(missed)
}

impl Review {
    /// Settles a candidate by its recorded failure. The command's words go to deflake itself, never to a shell.
    pub fn replay(&mut self, project: &Project) -> Result<()> {
        let (State::Candidate, Some(replay)) = (self.state, &self.entry.replay) else { return Ok(()) };
        let clean = &self.passed;
        let Some(words) = crate::program::replay_arguments(replay) else {
            (self.state, self.note) =
                (State::Held, format!("{clean}, but its `replay` is no `{} replay`", crate::program::command()));
            return Ok(());
        };
        text::say(&format!("replaying {}", self.entry.subject));
        let mut command = Command::new(env::current_exe()?);
        command.args(words).current_dir(&project.root).stdin(Stdio::null());
        let output = command.output().context("cannot start the replay")?;
        (self.state, self.note) = match output.status.code() {
            Some(code) if code == Exit::Clean as i32 => (State::Release, format!("{clean}, and its replay passes")),
            Some(code) if code == Exit::Found as i32 => (State::Held, format!("{clean}, but its replay still fails")),
            _ => {
                let errors = String::from_utf8_lossy(&output.stderr);
                let why = errors.lines().rfind(|line| line.contains("error:")).unwrap_or("it was stopped");
                (State::Candidate, format!("{clean}, but its replay could not judge: {why}"))
            }
        };
        Ok(())
    }
}
