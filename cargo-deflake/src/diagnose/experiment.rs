//! Asks questions of a noisy test, and repeats each until the answer can be trusted.
//!
//! A quick search believes each run, and so costs few of them; only its proof guards it. A patient one repeats.

use std::collections::HashMap;
use std::time::Duration;

use super::{Case, Halt, Lab, Witness};
use crate::exec::Run;
use crate::model::{Failure, Kind, Status, Trial, seed};
use crate::plan::{Purpose, Task};
use crate::probe::What;
use crate::report::diagnosis::{Arm, Proof};
use crate::stats::{Tally, chance_of_luck};

/// The chance of luck that a first look at a proof allows. Each later look, also at another proof of the same search,
/// allows less, so that all of them together stay near 1%.
const FIRST_BAR: f64 = 0.004;
const MOST_PROOF_RUNS: u32 = 40;
/// A step of a search ends when one answer is about 50 times as likely as the other.
const STEP_BAR: f64 = 3.9;
const MOST_STEP_RUNS: u32 = 24;
/// Trials that cost less than this start their proofs with more runs.
const CHEAP: Duration = Duration::from_millis(10);
/// A cost is only an estimate, so there is a limit in trials too.
const MOST_TRIALS: u32 = 2500;

/// What one run says about the failure that is being explained.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Observation {
    Passed,
    Failed,
    /// It failed at another place or in other words, which is neither that failure nor a pass.
    FailedOtherwise,
    /// It was skipped, or got no result.
    NotRun,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    /// Only the passes, and the failures that are sought.
    pub tally: Tally,
    pub tries: u32,
}

pub struct Experiments<'a> {
    lab: &'a Lab,
    pub case: &'a Case<'a>,
    pub sought: &'a Failure,
    pub is_patient: bool,
    /// With a salt, no seed is used twice.
    pub salt: Option<u64>,
    /// What the experiments may still cost.
    pub allowance: Duration,
    pub counts: HashMap<Trial, Counts>,
    /// The latest failure in each trial.
    pub failures: HashMap<Trial, Failure>,
    /// Every run that the test had, and each failure of any kind.
    pub all: Tally,
    pub last: Vec<Run>,
    pub ruled_out: Vec<String>,
    /// The hunt cannot count the threads of a test that fails each time that it tries, so these runs count too.
    pub counted_threads: Option<u32>,
    trials: u32,
    looks: u32,
}

/// Tells trials that have an effect from those that lack it, given how often each kind fails.
#[derive(Clone, Copy, Debug)]
pub struct Judge {
    pub with_effect: f64,
    pub without: f64,
}

pub enum Proved {
    Yes(Proof),
    No,
    /// The test does not run to a verdict in the control, so nothing can be compared.
    NoControl,
}

impl Observation {
    pub fn of(runs: &[Run], test: usize, sought: &Failure) -> Observation {
        match runs.iter().rev().find_map(|run| run.outcome(test)).map(|outcome| (outcome.status, &outcome.failure)) {
            Some((Status::Passed, _)) => Observation::Passed,
            Some((_, Some(failure))) if failure.resembles(sought) => Observation::Failed,
            Some((_, Some(_))) => Observation::FailedOtherwise,
            _ => Observation::NotRun,
        }
    }
}

impl Counts {
    pub fn add(&mut self, observation: Observation) {
        self.tries += 1;
        if matches!(observation, Observation::Passed | Observation::Failed) {
            self.tally.add(observation == Observation::Failed);
        }
    }

    /// Out of all the tries, so that a run which says nothing counts against the failure.
    pub fn of_tries(self) -> Tally {
        Tally { runs: self.tries, ..self.tally }
    }
}

impl Proved {
    pub fn proof(self) -> Option<Proof> {
        if let Proved::Yes(proof) = self { Some(proof) } else { None }
    }
}

impl<'a> Experiments<'a> {
    pub fn new(lab: &'a Lab, case: &'a Case<'a>, sought: &'a Failure) -> Experiments<'a> {
        let (counts, failures, all, last, ruled_out) = Default::default();
        let (is_patient, allowance) = (case.is_patient, case.allowance);
        Experiments {
            lab,
            case,
            sought,
            is_patient,
            salt: None,
            allowance,
            counts,
            failures,
            all,
            last,
            ruled_out,
            counted_threads: case.footprint(case.test).counted_threads,
            trials: 0,
            looks: 0,
        }
    }

    pub async fn fails(&mut self, trial: &Trial) -> Result<bool, Halt> {
        Ok(self.observe(trial, false).await? == Observation::Failed)
    }

    /// With `is_quiet`, in a new process and with no other trial running.
    pub async fn observe(&mut self, trial: &Trial, is_quiet: bool) -> Result<Observation, Halt> {
        self.trials += 1;
        if self.allowance.is_zero() || self.trials > MOST_TRIALS {
            return Err(Halt);
        }
        let seed = self.salt.map_or(trial.seed, |salt| seed::derive(salt, "unused seed", self.trials.into()));
        let task = Task {
            is_quiet,
            is_fresh: is_quiet,
            observes: trial.condition(Kind::Preempt).is_some(),
            ..Task::new(Trial { seed, ..trial.clone() }, Purpose::Experiment)
        };
        self.last = self.lab.run(task).await?;
        let touches = self.last.iter().flat_map(|run| &run.touches).filter(|_| trial.tests == [self.case.test]);
        let counts = touches.filter(|touch| matches!(touch.what, What::AllThreads)).map(|touch| touch.count);
        self.counted_threads = self.counted_threads.max(counts.max());
        let outcomes = || self.last.iter().flat_map(|run| &run.outcomes);
        let hung: Duration = outcomes().filter(|it| it.status == Status::TimedOut).map(|it| it.duration).sum();
        let scheduled: Duration = self.last.iter().flat_map(|run| &run.trace).map(|trace| trace.cost).sum();
        self.allowance = self.allowance.saturating_sub(self.case.cost(trial).max(scheduled) + hung);
        let was_let_go = self.last.iter().flat_map(|run| &run.trace).any(|trace| !trace.is_whole());
        let observation =
            if was_let_go { Observation::NotRun } else { Observation::of(&self.last, self.case.test, self.sought) };
        if observation != Observation::NotRun {
            self.all.add(observation != Observation::Passed);
        }
        if let (Observation::Failed, Some(failure)) = (observation, self.last_failure()) {
            self.failures.insert(trial.clone(), failure.clone());
        }
        self.counts.entry(trial.clone()).or_default().add(observation);
        Ok(observation)
    }

    /// If leaving a test out moved the others, the change of order could be what makes the difference.
    async fn observe_in_order(&mut self, trial: &Trial) -> Result<Observation, Halt> {
        let observation = self.observe(trial, false).await?;
        let may_differ = self.case.unit.abilities.is_order_loose && trial.threads == 1;
        let differs = may_differ && !self.last.iter().flat_map(Run::started).eq(trial.tests.iter().copied());
        Ok(if differs { Observation::NotRun } else { observation })
    }

    /// The test by itself and unprovoked, with the witness's seed.
    pub fn alone(&self, witness: &Witness) -> Trial {
        Trial::serial(witness.trial.unit, vec![self.case.test], witness.trial.seed)
    }

    pub fn last_failure(&self) -> Option<&Failure> {
        self.last.iter().rev().find_map(|run| run.outcome(self.case.test))?.failure.as_deref()
    }

    pub fn last_failed(&self, other: usize) -> bool {
        self.last.iter().filter_map(|run| run.outcome(other)).any(|outcome| outcome.failure.is_some())
    }

    pub fn counts(&self, trial: &Trial) -> Counts {
        self.counts.get(trial).copied().unwrap_or_default()
    }

    /// Runs `trial` until it has had `tries` in all.
    pub async fn sample(&mut self, trial: &Trial, tries: u32) -> Result<Counts, Halt> {
        while self.counts(trial).tries < tries {
            self.fails(trial).await?;
        }
        Ok(self.counts(trial))
    }

    pub async fn always_fails(&mut self, trial: &Trial) -> Result<bool, Halt> {
        let holds = |counts: Counts| counts.tally.passes() == 0 && 2 * counts.tally.failures >= counts.tries;
        while self.counts(trial).tries < self.runs_to_believe() && holds(self.counts(trial)) {
            self.fails(trial).await?;
        }
        Ok(holds(self.counts(trial)))
    }

    pub async fn passes_within(&mut self, trial: &Trial, tries: u32) -> Result<bool, Halt> {
        while self.counts(trial).tries < tries && self.counts(trial).tally.passes() == 0 {
            self.fails(trial).await?;
        }
        Ok(self.counts(trial).tally.passes() > 0)
    }

    /// Whether it fails one time in five or more, under all the seeds that it has been tried with.
    pub async fn often_fails(&mut self, trial: &Trial) -> Result<bool, Halt> {
        self.sample(trial, if self.is_patient { 12 } else { 4 }).await?;
        let alike = self.counts.iter().filter(|&(other, _)| Trial { seed: trial.seed, ..other.clone() } == *trial);
        let all = alike.fold(Tally::default(), |all, (_, counts)| all + counts.of_tries());
        Ok(all.failures * 5 >= all.runs)
    }

    fn runs_to_believe(&self) -> u32 {
        if self.is_patient { 4 } else { 1 }
    }

    pub async fn fails_within(&mut self, trial: &Trial, tries: u32) -> Result<bool, Halt> {
        while self.counts(trial).tries < tries && self.counts(trial).tally.failures == 0 {
            self.fails(trial).await?;
        }
        Ok(self.counts(trial).tally.failures > 0)
    }

    /// A judge for the difference between the two, if `on` seems to fail more often than `off`.
    pub async fn contrast(&mut self, on: &Trial, off: &Trial) -> Result<Option<Judge>, Halt> {
        let tries = match self.always_fails(on).await? {
            true => self.runs_to_believe(),
            false if self.is_patient && self.fails_within(on, 12).await? => 20,
            false => return Ok(None),
        };
        let (on, off) = (self.sample(on, tries).await?.of_tries(), self.sample(off, tries).await?.of_tries());
        let differs = if self.is_patient { chance_of_luck(on, off) < 0.12 } else { off.failures == 0 };
        Ok(differs.then_some(Judge { with_effect: on.smoothed_rate(), without: off.smoothed_rate() }))
    }

    /// Wald's sequential test. A run that says nothing counts as one without the effect.
    pub async fn has_effect(&mut self, trial: &Trial, judge: Judge) -> Result<bool, Halt> {
        let Judge { with_effect, without } = judge;
        let weight = |Counts { tally, tries }: Counts| {
            let failures = if with_effect > without { tally.failures } else { tries - tally.passes() };
            f64::from(failures) * (with_effect / without).ln()
                + f64::from(tries - failures) * ((1.0 - with_effect) / (1.0 - without)).ln()
        };
        let most = if self.is_patient { MOST_STEP_RUNS } else { 1 };
        while weight(self.counts(trial)).abs() < STEP_BAR && self.counts(trial).tries < most {
            self.fails(trial).await?;
        }
        Ok(weight(self.counts(trial)) > 0.0)
    }

    /// Alternates the trial with its controls, in runs that played no part in choosing either.
    pub async fn prove(&mut self, on: (&Trial, String), off: (&[Trial], String)) -> Result<Proved, Halt> {
        let (mut failing, mut control) = (Counts::default(), Counts::default());
        let mut tries = if self.case.cost(on.0) < CHEAP { 10 } else { 5 };
        loop {
            while failing.tries < tries {
                failing.add(self.observe_in_order(on.0).await?);
                control.add(self.observe_in_order(&off.0[control.tries as usize % off.0.len()]).await?);
                if control.tally.runs == 0 && control.tries == 2 && failing.tally.failures > 0 {
                    return Ok(Proved::NoControl);
                }
                // A quick search is for failures that leave little to luck.
                let most_misses = if on.0.condition(Kind::Preempt).is_some() { tries * 2 / 5 } else { tries / 10 };
                if !self.is_patient && failing.tries - failing.tally.failures + control.tally.failures > most_misses {
                    return Ok(Proved::No);
                }
            }
            let luck = chance_of_luck(failing.of_tries(), control.tally);
            if luck < FIRST_BAR / f64::from(1 + self.looks).powf(1.5) {
                let (on, off) =
                    (Arm { label: on.1, tally: failing.of_tries() }, Arm { label: off.1, tally: control.tally });
                return Ok(Proved::Yes(Proof { on, off }));
            }
            self.looks += 1;
            if tries >= MOST_PROOF_RUNS || (luck > 0.5 && control.tally.failures > 0) {
                return Ok(Proved::No);
            }
            tries = (tries * 2).min(MOST_PROOF_RUNS);
        }
    }

    pub fn rule_out(&mut self, what: &str) {
        if !self.ruled_out.iter().any(|known| known == what) {
            self.ruled_out.push(what.to_owned());
        }
    }

    pub fn names(&self, tests: &[usize]) -> String {
        tests.iter().map(|&test| self.case.unit.tests[test].name.as_str()).collect::<Vec<_>>().join(" and ")
    }
}

/// It starts as `trial` does, since another start is slow where it makes any difference.
pub fn reseeded(trial: &Trial, nth: u64) -> Trial {
    let seed = seed::starting_as(seed::derive(trial.seed, "another seed", nth), trial.seed);
    Trial { seed, shuffled: false, ..trial.clone() }
}
