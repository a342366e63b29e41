//! Proves why a test fails, by experiment.
//!
//! The search sees a suite only through `Lab`, so it is tested on simulated ones. `places` and `record` then turn what
//! it found into words and lines of code.

mod advice;
mod company;
mod confirm;
mod experiment;
mod guess;
mod places;
mod record;
mod shrink;
mod solo;

use std::sync::Arc;

pub use advice::advice;
pub use confirm::confirm;
pub use experiment::{Halt, Lab, Sighting};
pub use record::{Inquiry, write_up};

use crate::model::condition::StallPoint;
use crate::model::{Condition, Failure, Footprint, Kind, Trial, Unit};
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
    /// No other trial was running.
    pub was_quiet: bool,
}

/// All that the hunt knows about one test.
pub struct Case<'a> {
    pub unit: &'a Unit,
    pub test: usize,
    pub witnesses: Vec<Witness>,
    /// A trial in which it passed.
    pub pass: Option<Arc<Trial>>,
    pub passes: u32,
    /// Of all the tests in the unit.
    pub footprints: Vec<&'a Footprint>,
    /// A trial in which another test passed.
    pub pass_of: &'a dyn Fn(usize) -> Option<Arc<Trial>>,
    /// Whether the network may be cut to explain a failure.
    pub may_go_offline: bool,
    /// How many runs each side of a proof starts with.
    pub proof_runs: u32,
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
    /// The time ran out before the search was over.
    pub was_cut_short: bool,
    pub is_fallout: bool,
    pub ruled_out: Vec<String>,
    /// The edge of the instrumented build at which one nap is enough.
    pub edge: Option<u64>,
}

/// Witnesses in one class tell the same story. Earlier classes make better replays and sharper explanations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Serial,
    Outlasted,
    Machine(Kind),
    Paused,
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
            Some(Condition::Stall { at: StallPoint::Outlast(_) | StallPoint::ALL_THREADS, .. }) => Class::Outlasted,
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

impl<'a> Case<'a> {
    pub fn footprint(&self, test: usize) -> &'a Footprint {
        self.footprints[test]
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
    let plain: Vec<Failure> =
        witnesses.iter().filter(|witness| witness.trial.is_plain()).map(|witness| witness.failure.clone()).collect();
    witnesses.sort_by_key(|witness| {
        let is_other_model = witness.trial.condition(Kind::SharedProcess).is_some();
        (!plain.iter().any(|failure| failure.resembles(&witness.failure)), is_other_model, Class::of(&witness.trial))
    });
}

/// `case.witnesses` must be ranked, and not empty.
pub fn investigate(lab: &mut dyn Lab, case: &Case) -> Finding {
    let mut experiments = Experiments::new(lab, case);
    let finding = match search(&mut experiments) {
        Ok(Some(finding)) => finding,
        unproved => guess::guess(&experiments, unproved.is_err()),
    };
    let ruled_out = if finding.proof.is_some() { Vec::new() } else { experiments.ruled_out };
    Finding { ruled_out, ..finding }
}

fn search(experiments: &mut Experiments) -> Result<Option<Finding>, Halt> {
    // Where a test also fails by itself, much can shift its rate a little. The widest shift is the cause.
    let mut blurred: Vec<Finding> = Vec::new();
    // A failure that repeats every time is quick to explain, so all witnesses get that chance before any gets patience.
    let witnesses = &experiments.case.witnesses;
    let turns =
        [false, true].into_iter().flat_map(|is_patient| witnesses.iter().map(move |witness| (witness, is_patient)));
    for (witness, is_patient) in turns {
        match explain(experiments, witness, is_patient) {
            Ok(Some(finding)) if finding.is_sharp() => return Ok(Some(finding)),
            Ok(finding) => blurred.extend(finding),
            Err(Halt) if blurred.is_empty() => return Err(Halt),
            Err(Halt) => break,
        }
    }
    match blurred.into_iter().max_by(|one, other| one.shift().total_cmp(&other.shift())) {
        None => solo::try_offline(experiments),
        widest => Ok(widest),
    }
}

fn explain(experiments: &mut Experiments, witness: &Witness, is_patient: bool) -> Result<Option<Finding>, Halt> {
    let test = experiments.case.test;
    let alone = Trial { threads: 1, earlier: Vec::new(), ..witness.trial.with_tests(vec![test]) }.without(Kind::Pair);
    if !experiments.always_fails(&alone)? {
        if let Some(reseeded) = solo::failing_under_another_seed(experiments, &alone, witness)? {
            return solo::explain(experiments, reseeded, is_patient);
        }
        // Where every trial runs every test, only an earlier pass is company that can be left out.
        let runs_whole = experiments.case.unit.abilities.runs_whole;
        let differs = |together: &Trial| *together != alone && !(runs_whole && together.earlier.is_empty());
        for together in company::settings(witness, test).into_iter().filter(differs) {
            if let Some(judge) = experiments.contrast(&together, &alone, is_patient)? {
                return company::explain(experiments, witness, together, judge);
            }
        }
        if !is_patient || !experiments.fails_within(&alone, 16)? {
            return Ok(None);
        }
    }
    solo::explain(experiments, alone, is_patient)
}

impl Finding {
    /// How much more often the test fails with the cause than without.
    fn shift(&self) -> f64 {
        self.proof.as_ref().map_or(0.0, |proof| proof.on.tally.rate() - proof.off.tally.rate())
    }

    fn is_sharp(&self) -> bool {
        self.shift() >= SHARP_SHIFT || self.proof.as_ref().is_none_or(|proof| proof.off.tally.failures == 0)
    }

    fn new(cause: Cause, trial: Trial, proof: Proof) -> Finding {
        let tally = proof.on.tally;
        Finding {
            cause,
            culprits: Vec::new(),
            trial,
            tally,
            proof: Some(proof),
            was_cut_short: false,
            is_fallout: false,
            ruled_out: Vec::new(),
            edge: None,
        }
    }
}

#[cfg(test)]
mod tests;
