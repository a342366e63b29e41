//! The gate's rules. They are the same whoever ran the tests.

use crate::history::record::streak_needed;
use crate::history::{Record, Sample, Standing};
use crate::quarantine::Entry;
use crate::stats::Tally;
use crate::team::admit::Admitted;

/// What one test did in this run.
#[derive(Clone, Debug, Default)]
pub struct Seen {
    /// Its attempts in the run itself. The gate's own run has at most one.
    pub sample: Sample,
    pub skipped: bool,
    pub line: Option<u32>,
    pub output: String,
    pub replay: Option<String>,
    /// Further runs of a quarantined test that failed, to see whether it can still pass.
    pub checks: Tally,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ruling {
    Failed,
    /// It passed only on a retry.
    Flaked,
    /// It is quarantined, but now fails every time.
    Regressed,
    NotAdmitted,
    NotRun,
    /// It is quarantined and failed.
    Excused,
    Passed,
    Skipped,
}

pub struct Judged {
    pub seen: Seen,
    pub ruling: Ruling,
    pub entry: Option<Entry>,
    /// Its record with this run in it, if it failed.
    pub record: Option<Record>,
}

impl Ruling {
    pub fn name(self) -> &'static str {
        match self {
            Ruling::Failed => "failed",
            Ruling::Flaked => "flaky",
            Ruling::Regressed => "regression",
            Ruling::NotAdmitted => "not admitted",
            Ruling::NotRun => "not run",
            Ruling::Excused => "quarantined",
            Ruling::Passed => "passed",
            Ruling::Skipped => "skipped",
        }
    }

    pub fn is_refusal(self) -> bool {
        self < Ruling::NotRun
    }
}

/// `admitted` is given if every test needs an admission record.
pub fn rule(seen: &Seen, quarantined: bool, record: Option<&Record>, admitted: Option<&Admitted>) -> Ruling {
    let plain = seen.sample.plain;
    let can_pass = (plain + seen.checks).passes() > 0;
    match plain {
        _ if seen.skipped => Ruling::Skipped,
        Tally { runs: 0, .. } => Ruling::NotRun,
        Tally { failures: 1.., .. } if !quarantined && can_pass => Ruling::Flaked,
        Tally { failures: 1.., .. } if !quarantined => Ruling::Failed,
        _ if !can_pass && always_fails(plain + seen.checks, record) => Ruling::Regressed,
        Tally { failures: 1.., .. } => Ruling::Excused,
        _ if !quarantined && admitted.is_some_and(|admitted| !admitted.has(&seen.sample.id)) => Ruling::NotAdmitted,
        _ => Ruling::Passed,
    }
}

/// The quarantine says that the test is flaky, so it takes a long row of failures even if the history shows no flake.
fn always_fails(now: Tally, record: Option<&Record>) -> bool {
    match record.filter(|record| record.standing != Standing::Machine) {
        Some(record) => record.streak.max(now.failures) >= streak_needed(record.before_streak()),
        None => now.failures >= streak_needed(Tally::default()),
    }
}
