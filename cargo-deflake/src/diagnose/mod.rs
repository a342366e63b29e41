//! Proves why a test fails, by experiment.
//!
//! A search sees a suite only through `Lab`, so it is tested on simulated ones. `places` and `record` then turn what
//! it found into words and lines of code.

mod advice;
mod company;
mod confirm;
mod experiment;
mod explore;
mod guess;
mod lab;
mod margin;
mod mechanism;
mod places;
mod race;
mod recheck;
mod record;
mod shrink;
mod solo;
mod story;
mod verdict;
mod victims;

use std::sync::Arc;
use std::time::Duration;

pub use advice::advice;
pub use explore::{Expedition, Explored, Fallback, LONGEST_MARGIN, Margin, explore};
pub use lab::{Answer, Halt, Lab, Search, Step};
pub use places::SymbolCache;
pub use recheck::{Recheck, recheck};
pub use record::{Inquiry, write_up};
pub use verdict::{Attempt, Doubt, Evidence, attempt, plain_replay};
pub use victims::{is_likely_victim, try_on_victims};

use crate::model::condition::{Call, StallPoint};
use crate::model::schedule::Schedule;
use crate::model::{Condition, Failure, Footprint, Kind, Logged, Trial, Unit};
use crate::report::Cause;
use crate::report::diagnosis::Proof;
use crate::stats::Tally;
use experiment::Experiments;

/// A proof that shifts the rate of failure this much ends the search.
const SHARP_SHIFT: f64 = 0.6;

/// A trial in which the test was seen to fail.
#[derive(Clone, Debug)]
pub struct Witness {
    pub trial: Arc<Trial>,
    /// The order in which its tests really started.
    pub order: Arc<Vec<usize>>,
    /// The tests that ran at the same time.
    pub beside: Vec<usize>,
    pub failure: Failure,
    /// It varied only what any rerun varies.
    pub is_plain: bool,
    /// It had a new process, and no other trial was running.
    pub was_quiet: bool,
    /// A quick search has already started from it.
    pub is_tried: bool,
}

/// What the hunt knows about any test.
#[derive(Clone, Default)]
pub struct Known {
    pub footprint: Arc<Footprint>,
    /// A trial in which it passed.
    pub pass: Option<Arc<Trial>>,
    /// A schedule under which it passes, if it fails in the fixed order.
    pub passing_schedule: Option<Arc<Schedule>>,
    /// Its quickest plain run, which a busy machine distorts least.
    pub least_time: Option<Duration>,
}

/// All that the hunt knows about one test that has failed, and how hard to look.
pub struct Case<'a> {
    pub unit: &'a Unit,
    pub test: usize,
    /// Ranked, and not empty.
    pub witnesses: Vec<Witness>,
    /// Its runs so far, in the class of its first witness and in all.
    pub rate: Tally,
    pub passes: u32,
    /// Of all the tests in the unit.
    pub known: Arc<Vec<Known>>,
    /// A failure seen in CI. One like it needs no other confirmation.
    pub logged: Option<&'a Logged>,
    /// A failure that an earlier search has confirmed, and whether it also explained that for good.
    pub confirmed: Option<(Failure, bool)>,
    /// Whether the network may be cut to explain a failure.
    pub may_go_offline: bool,
    /// Its threads are still to be scheduled, which is a quicker way to the failure than reruns of a slow trial.
    pub awaits_schedules: bool,
    /// No filter has left tests out of the unit.
    pub is_whole_unit: bool,
    pub explains: bool,
    pub is_patient: bool,
    /// What its experiments may cost.
    pub allowance: Duration,
    /// Differs from hunt to hunt, even under one seed.
    pub salt: u64,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub cause: Cause,
    pub culprits: Vec<usize>,
    /// The smallest trial that was found to fail, and how it fared.
    pub trial: Trial,
    pub tally: Tally,
    /// With no proof, the cause is a guess.
    pub proof: Option<Proof>,
    /// The proof's control, if the same pair of trials could show the cause for another test.
    pub control: Option<Trial>,
    /// The time ran out before the search was over.
    pub was_cut_short: bool,
    pub is_fallout: bool,
    /// The same pause on the other side of one call does no harm, so it is that call's place that matters.
    pub hinges_on_call: bool,
    pub ruled_out: Vec<String>,
    /// The edge of the instrumented build at which one nap is enough.
    pub edge: Option<u64>,
    pub narrowed: Option<race::Narrowed>,
}

/// Witnesses in one class tell the same story. Earlier classes make better replays and sharper explanations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Class {
    Scheduled,
    Serial,
    Outlasted,
    Machine(Kind),
    Paused,
    Gap,
    ScheduledLate,
    HeadStart,
    Pair,
    SecondPass,
    Preempted,
    Detected,
    Overlapped,
    Parallel,
    Load,
}

impl Class {
    pub fn of(trial: &Trial) -> Class {
        match trial.conditions.first().filter(|first| **first != Condition::SharedProcess) {
            Some(Condition::Schedule(schedule)) if schedule.stall().is_some() => Class::ScheduledLate,
            Some(Condition::Schedule(_)) => Class::Scheduled,
            Some(Condition::Stall { at: StallPoint::Outlast(_) | StallPoint::ALL_THREADS, .. }) => Class::Outlasted,
            Some(Condition::Stall { at: StallPoint::Step(call, _), .. }) if *call != Call::Site => Class::Gap,
            Some(Condition::Reruns(_)) => Class::SecondPass,
            Some(stall @ Condition::Stall { .. }) if solo::cause_of(stall, &Footprint::default()) == Cause::Race => {
                Class::HeadStart
            }
            Some(Condition::Stall { .. }) => Class::Paused,
            Some(Condition::Pair { .. }) => Class::Pair,
            Some(Condition::Preempt(_)) if trial.threads > 1 => Class::Overlapped,
            Some(Condition::Preempt(_)) => Class::Preempted,
            Some(Condition::RaceDetector) => Class::Detected,
            Some(Condition::Load) => Class::Load,
            Some(other) => Class::Machine(other.kind()),
            None if !trial.earlier.is_empty() => Class::SecondPass,
            None if trial.threads > 1 => Class::Parallel,
            None => Class::Serial,
        }
    }
}

impl Case<'_> {
    pub fn footprint(&self, test: usize) -> &Footprint {
        &self.known[test].footprint
    }

    fn cost(&self, trial: &Trial) -> Duration {
        let start = self.unit.abilities.fork.unwrap_or(self.unit.abilities.start);
        trial.cost(self.unit, start, |test| self.known[test].time_in(trial))
    }
}

impl Known {
    /// How much of its quickest run it spends in one sleep.
    pub fn sleep(&self) -> Duration {
        let sleeps = self.footprint.waits.iter().filter(|wait| wait.is_sleep).map(|wait| wait.length);
        sleeps.filter(|&length| Some(length) <= self.least_time).max().unwrap_or_default()
    }

    /// What it is expected to take. The scheduler skips every wait, and this is what it is given for the rest.
    pub fn time_in(&self, trial: &Trial) -> Duration {
        let skips = trial.schedule().is_some_and(|it| !it.is_real_time) && !self.footprint.waits.is_empty();
        self.least_time.unwrap_or_default().min(if skips { Duration::from_millis(5) } else { Duration::MAX })
    }
}

impl Witness {
    /// The tests that had finished when `test` started.
    fn before(&self, test: usize) -> Vec<usize> {
        let end = self.order.iter().rposition(|&other| other == test).unwrap_or(0);
        self.order[..end].iter().copied().filter(|other| !self.beside.contains(other)).collect()
    }
}

/// Puts first the witnesses that are best to explain and to replay. The failure that plain trials show is the one
/// that costs builds, so those that look like it lead.
pub fn rank(witnesses: &mut [Witness]) {
    let plain: Vec<Failure> = witnesses.iter().filter(|it| it.is_plain).map(|it| it.failure.clone()).collect();
    witnesses.sort_by_key(|witness| {
        let is_other_model = witness.trial.condition(Kind::SharedProcess).is_some();
        (!plain.iter().any(|failure| failure.resembles(&witness.failure)), is_other_model, Class::of(&witness.trial))
    });
}

/// `witnesses` all show the failure that is sought.
async fn search(experiments: &mut Experiments<'_>, witnesses: &[&Witness]) -> Result<Option<Finding>, Halt> {
    // Where a test also fails by itself, much can shift its rate a little. The widest shift is the cause.
    let mut blurred: Vec<Finding> = Vec::new();
    for witness in witnesses {
        match explain(experiments, witness).await {
            Ok(Some(finding)) if finding.is_sharp() => return Ok(Some(finding)),
            Ok(finding) => blurred.extend(finding),
            Err(Halt) if blurred.is_empty() => return Err(Halt),
            Err(Halt) => break,
        }
    }
    if blurred.is_empty()
        && let Some(paused) = company::paused_elsewhere(experiments, witnesses).await?
    {
        blurred.extend(explain(experiments, &paused).await?);
    }
    match blurred.into_iter().max_by(|one, other| one.shift().total_cmp(&other.shift())) {
        None if experiments.is_patient => match solo::try_offline(experiments, witnesses[0]).await? {
            None => solo::try_uptimes(experiments, witnesses[0]).await,
            found => Ok(found),
        },
        widest => Ok(widest),
    }
}

async fn explain(experiments: &mut Experiments<'_>, witness: &Witness) -> Result<Option<Finding>, Halt> {
    if let Some(schedule) = witness.trial.schedule() {
        return race::explain(experiments, witness, schedule).await;
    }
    let test = experiments.case.test;
    let alone = Trial { threads: 1, earlier: Vec::new(), ..witness.trial.with_tests(vec![test]) };
    let alone = alone.without(Kind::Pair).without(Kind::Leftover);
    if !experiments.always_fails(&alone).await? {
        if let Some(reseeded) = solo::failing_under_another_seed(experiments, &alone, witness).await? {
            return solo::explain(experiments, reseeded).await;
        }
        if let Some(napping) = solo::failing_under_other_naps(experiments, &alone).await? {
            return solo::explain(experiments, napping).await;
        }
        // Where every trial runs every test, only an earlier pass is company that can be left out.
        let runs_whole = experiments.case.unit.abilities.runs_whole;
        let differs = |together: &Trial| *together != alone && !(runs_whole && together.earlier.is_empty());
        // Any company shifts the odds of a race that is often lost alone, and is not its cause.
        let is_racy = experiments.case.footprint(test).is_concurrent() && experiments.often_fails(&alone).await?;
        for together in company::settings(witness, test).into_iter().filter(|together| !is_racy && differs(together)) {
            if let Some(judge) = experiments.contrast(&together, &alone).await? {
                return company::explain(experiments, witness, together, judge).await;
            }
        }
        // Naps under another seed may leave less to luck.
        let has_naps = alone.condition(Kind::Preempt).is_some();
        if !((experiments.is_patient && experiments.fails_within(&alone, 16).await?) || has_naps) {
            return Ok(None);
        }
    }
    solo::explain(experiments, alone).await
}

impl Finding {
    /// How much more often the test fails with the cause than without.
    fn shift(&self) -> f64 {
        self.proof.as_ref().map_or(0.0, |proof| proof.on.tally.rate() - proof.off.tally.rate())
    }

    fn is_sharp(&self) -> bool {
        self.shift() >= SHARP_SHIFT || self.proof.as_ref().is_none_or(|proof| proof.off.tally.failures == 0)
    }

    /// Whether another witness could give no better proof or replay.
    pub fn is_final(&self) -> bool {
        let takes_luck = matches!(Class::of(&self.trial), Class::Load | Class::Parallel);
        // A replay with naps gets many tries whatever their rate.
        let is_enough = Class::of(&self.trial) == Class::Preempted && self.shift() >= SHARP_SHIFT;
        is_enough || (self.shift() >= 0.85 && !takes_luck)
    }

    fn new(cause: Cause, trial: Trial, proof: Proof) -> Finding {
        let tally = proof.on.tally;
        Finding {
            cause,
            culprits: Vec::new(),
            trial,
            tally,
            proof: Some(proof),
            control: None,
            was_cut_short: false,
            is_fallout: false,
            hinges_on_call: false,
            ruled_out: Vec::new(),
            edge: None,
            narrowed: None,
        }
    }
}

#[cfg(test)]
mod tests;
