//! What came of a trial.

use std::path::PathBuf;
use std::time::Duration;

use crate::model::schedule::Trace;
use crate::model::{Failure, Outcome, Trial};
use crate::probe::Touch;

#[derive(Clone, Debug)]
pub struct Run {
    pub trial: Trial,
    /// In the order that the tests finished.
    pub outcomes: Vec<Outcome>,
    /// What really happened, which may not be what the trial asked for.
    pub timeline: Vec<Step>,
    pub touches: Vec<Touch>,
    /// Set if the scheduler ran.
    pub trace: Option<Trace>,
    /// The binary that the frames of those two refer to.
    pub program: Option<PathBuf>,
    /// What the process printed besides its results.
    pub output: String,
    /// The process died while all these tests were running, so none can be blamed yet.
    pub unattributed: Option<(Vec<usize>, Failure)>,
    /// The process went wrong outside any test.
    pub trouble: Option<String>,
    /// The deadline ended it.
    pub was_cut_short: bool,
    /// The tests that were running then, and for how long they had been.
    pub unfinished: Vec<(usize, Duration)>,
    /// The trial's earlier pass, if a test failed in it.
    pub failed_earlier: Option<Box<Run>>,
    /// Its process had run an earlier trial.
    pub was_reused: bool,
    pub skipped_waits: bool,
    pub elapsed: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Started(usize),
    Finished(usize),
}

impl Run {
    pub fn empty(trial: Trial) -> Run {
        Run {
            trial,
            outcomes: Vec::new(),
            timeline: Vec::new(),
            touches: Vec::new(),
            trace: None,
            was_reused: false,
            skipped_waits: false,
            program: None,
            output: String::new(),
            unattributed: None,
            trouble: None,
            was_cut_short: false,
            unfinished: Vec::new(),
            failed_earlier: None,
            elapsed: Duration::ZERO,
        }
    }

    /// Of a test that ran twice, the last.
    pub fn outcome(&self, test: usize) -> Option<&Outcome> {
        self.outcomes.iter().rfind(|outcome| outcome.test == test)
    }

    pub fn started(&self) -> impl Iterator<Item = usize> {
        self.timeline.iter().filter_map(|step| if let Step::Started(test) = step { Some(*test) } else { None })
    }

    /// The tests that had finished when `test` last started, and those that ran at the same time as it.
    pub fn company(&self, test: usize) -> (Vec<usize>, Vec<usize>) {
        let start = self.timeline.iter().rposition(|&step| step == Step::Started(test)).unwrap_or(0);
        let (mut before, mut beside) = (Vec::new(), Vec::new());
        for (at, &step) in self.timeline.iter().enumerate().filter(|&(at, _)| at != start) {
            match step {
                Step::Finished(other) if at > start && other == test => break,
                Step::Started(other) => beside.push(other),
                Step::Finished(other) if at < start => {
                    beside.retain(|&running| running != other);
                    before.push(other);
                }
                Step::Finished(_) => {}
            }
        }
        (before, beside)
    }

    pub fn not_run(&self) -> Vec<usize> {
        if self.outcomes.len() >= self.trial.tests.len() {
            return Vec::new();
        }
        let done: std::collections::HashSet<usize> = self.outcomes.iter().map(|outcome| outcome.test).collect();
        self.trial.tests.iter().copied().filter(|test| !done.contains(test)).collect()
    }

    /// The trial that gives the remaining tests their run, if this one ended early and another try can get further.
    pub(super) fn remainder(&self) -> Option<Trial> {
        let left = Some(self.not_run()).filter(|left| !left.is_empty() && !self.was_cut_short)?;
        let can_progress = !self.outcomes.is_empty() || (self.unattributed.is_some() && self.trial.threads > 1);
        // One at a time, a test that takes the process down is named.
        let threads = if self.unattributed.is_some() { 1 } else { self.trial.threads };
        let rest =
            Trial { threads, earlier: Vec::new(), ..self.trial.with_tests(left) }.without(crate::model::Kind::Pair);
        can_progress.then_some(rest)
    }
}
