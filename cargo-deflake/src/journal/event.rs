//! A finished trial in full, with its tests by number.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::exec::{Run, Step};
use crate::model::{Failure, Kind, Outcome, Status, Trial, Unit};
use crate::plan::{Purpose, Task};
use crate::probe::Touch;

#[derive(Serialize, Deserialize)]
pub struct Event {
    /// The first release wrote `kind` and `is_plain` in its place.
    purpose: Option<Purpose>,
    #[serde(default, skip_serializing)]
    kind: Option<Kind>,
    #[serde(default, skip_serializing)]
    is_plain: bool,
    #[serde(default)]
    marks: Vec<u64>,
    #[serde(default)]
    is_fresh: bool,
    was_quiet: bool,
    runs: Vec<Saved>,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    trial: Trial,
    /// With times in microseconds.
    outcomes: Vec<(usize, Status, u64, Option<Box<Failure>>)>,
    /// Twice the test, plus one where it finished.
    timeline: Vec<usize>,
    touches: Vec<Touch>,
    unattributed: Option<(Vec<usize>, Failure)>,
    trouble: Option<String>,
    micros: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    failed_earlier: Option<Box<Saved>>,
}

impl Event {
    /// `None` for what a resumed hunt does again: its searches, and a trial that was cut short with no failure.
    pub fn of(task: &Task, runs: &[Run], was_quiet: bool) -> Option<Event> {
        let Task { purpose, is_fresh, .. } = *task;
        let is_whole = !runs.iter().any(|run| run.was_cut_short);
        let has_failure = runs.iter().flat_map(|run| &run.outcomes).any(|outcome| outcome.failure.is_some());
        let is_kept = !matches!(purpose, Purpose::Experiment | Purpose::Exploration)
            && !task.is_bare
            && (is_whole || has_failure);
        let runs = is_kept.then(|| runs.iter().map(Saved::of).collect())?;
        Some(Event {
            purpose: Some(purpose),
            kind: None,
            is_plain: false,
            marks: if is_whole { task.marks.clone() } else { Vec::new() },
            is_fresh,
            was_quiet,
            runs,
        })
    }

    /// The task, its runs, and whether it was quiet.
    pub fn into_parts(self, units: &[Unit]) -> Option<(Task, Vec<Run>, bool)> {
        let runs: Vec<Run> = self.runs.into_iter().map(|saved| saved.into_run(units)).collect::<Option<_>>()?;
        let trial =
            runs.first().filter(|first| runs.iter().all(|run| run.trial.unit == first.trial.unit))?.trial.clone();
        let purpose = self.purpose.unwrap_or(match self.kind {
            Some(kind) if !self.is_plain => Purpose::Aimed(kind),
            Some(_) if trial.tests.len() == units[trial.unit].runnable().count() => Purpose::Round { is_sample: false },
            _ => Purpose::Plain,
        });
        Some((Task { marks: self.marks, is_fresh: self.is_fresh, ..Task::new(trial, purpose) }, runs, self.was_quiet))
    }
}

impl Saved {
    fn of(run: &Run) -> Saved {
        let outcome = |it: &Outcome| (it.test, it.status, it.duration.as_micros() as u64, it.failure.clone());
        let step = |step: &Step| match *step {
            Step::Started(test) => 2 * test,
            Step::Finished(test) => 2 * test + 1,
        };
        Saved {
            trial: run.trial.clone(),
            outcomes: run.outcomes.iter().map(outcome).collect(),
            timeline: run.timeline.iter().map(step).collect(),
            touches: run.touches.clone(),
            unattributed: run.unattributed.clone(),
            trouble: run.trouble.clone(),
            micros: run.elapsed.as_micros() as u64,
            failed_earlier: run.failed_earlier.as_deref().map(Saved::of).map(Box::new),
        }
    }

    /// `None` if it speaks of tests that are not there.
    fn into_run(self, units: &[Unit]) -> Option<Run> {
        let Saved { trial, outcomes, timeline, touches, unattributed, trouble, micros, failed_earlier } = self;
        let listed = trial.tests.iter().chain(&trial.earlier).chain(unattributed.iter().flat_map(|(tests, _)| tests));
        let named = listed.copied().chain(outcomes.iter().map(|it| it.0)).chain(timeline.iter().map(|step| step / 2));
        let is_sound = named.max()? < units.get(trial.unit)?.tests.len() && trial.threads > 0;
        let outcome = |(test, status, micros, failure)| Outcome {
            test,
            status,
            duration: Duration::from_micros(micros),
            failure,
        };
        let step =
            |step: usize| if step.is_multiple_of(2) { Step::Started(step / 2) } else { Step::Finished(step / 2) };
        is_sound.then(|| Run {
            outcomes: outcomes.into_iter().map(outcome).collect(),
            timeline: timeline.into_iter().map(step).collect(),
            touches,
            unattributed,
            trouble,
            failed_earlier: failed_earlier.and_then(|saved| saved.into_run(units)).map(Box::new),
            elapsed: Duration::from_micros(micros),
            ..Run::empty(trial)
        })
    }
}
