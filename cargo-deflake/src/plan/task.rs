//! A trial, with why and how it is to run.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Kind, Trial};

#[derive(Clone, Debug)]
pub struct Task {
    pub trial: Trial,
    pub purpose: Purpose,
    /// The parts of the hunt's plan that it does, so that none is done twice, even after `--resume`.
    pub marks: Vec<u64>,
    /// No other trial may run at the same time.
    pub is_quiet: bool,
    /// It gets a new process, even where a runner would fork one.
    pub is_fresh: bool,
    /// It runs without the probe.
    pub is_bare: bool,
    pub observes: bool,
    /// It is observed with backtraces.
    pub locates: bool,
    /// It is stopped after this long.
    pub limit: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Purpose {
    /// One of the runs that `--runs` asks for. A sample is like the project's own runs, and independent of the others.
    Round {
        is_sample: bool,
    },
    /// Another trial that varies only what any rerun varies, such as a test alone.
    Plain,
    /// A further try for a test that has only ever failed.
    Recheck,
    Aimed(Kind),
    /// A step of a search through schedules or for a margin, which says for itself what counts.
    Exploration,
    /// A step of a diagnosis.
    Experiment,
}

impl Task {
    pub fn new(trial: Trial, purpose: Purpose) -> Task {
        let (marks, is_quiet, is_fresh, is_bare, observes, locates, limit) = Default::default();
        Task { trial, purpose, marks, is_quiet, is_fresh, is_bare, observes, locates, limit }
    }

    /// Whether it counts towards the rate at which CI would go red. An aimed trial never does, even with no condition.
    pub fn is_plain(&self) -> bool {
        self.trial.is_plain() && !matches!(self.purpose, Purpose::Aimed(_) | Purpose::Experiment)
    }

    /// The family that it counts towards in the report.
    pub fn kind(&self) -> Option<Kind> {
        match self.purpose {
            Purpose::Aimed(kind) => Some(kind),
            Purpose::Exploration => Some(if self.trial.schedule().is_some() { Kind::Schedule } else { Kind::Stall }),
            Purpose::Recheck | Purpose::Experiment => None,
            _ if !self.trial.earlier.is_empty() => Some(Kind::Leftover),
            _ if self.trial.threads > 1 => Some(Kind::Parallel),
            _ => Some(Kind::Order),
        }
    }
}
