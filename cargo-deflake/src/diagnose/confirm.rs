//! Decides whether a failure is the test's own, or one that the hunt caused.

use std::time::Duration;

use super::experiment::{Experiments, Observation};
use super::{Halt, Witness, solo};
use crate::model::{Kind, Trait, Trial, seed};
use crate::stats::runs_to_catch;

/// How often a failure under an intrusive condition gets to show itself again.
const RERUNS: u32 = 20;
/// The runs that tell a control which keeps failing from one that failed by luck.
const CONTROL_RERUNS: u32 = 12;
/// The most that a quick search gives a failure to show itself with no other trial running.
const QUICK_RERUNS: u32 = 12;
/// The most that it spends on that while schedules are still to come.
const BEFORE_SCHEDULES: Duration = Duration::from_millis(250);
const MOST_QUIET_RERUNS: u32 = 1000;

/// What the control of an intrusive condition says about a witness.
#[derive(Debug, PartialEq)]
pub enum Screened {
    Sound,
    /// It did not fail again.
    Doubtful,
    /// The test fails under this condition even when that is made harmless.
    Dismissed(Kind),
}

/// The condition of a trial that can fail a correct test just by being there.
fn intrusive(trial: &Trial) -> Option<Kind> {
    [Kind::Clock, Kind::Preempt, Kind::FileTimes].into_iter().find(|&kind| trial.condition(kind).is_some())
}

pub async fn screen(experiments: &mut Experiments<'_>, witness: &Witness) -> Result<Screened, Halt> {
    let trial = &*witness.trial;
    let Some(kind) = intrusive(trial) else { return Ok(Screened::Sound) };
    // A zone comes with a clock, and a pause at a static with the second build. If the test passes without the zone
    // or the pause, the rest did no harm.
    let kind_to_vary = [Kind::Zone, Kind::Pair].into_iter().find(|&aim| trial.condition(aim).is_some()).unwrap_or(kind);
    // The others in a serial trial are there only to save processes, unless the failure needs them.
    let alone = trial.with_tests(vec![experiments.case.test]);
    let trial = if trial.threads == 1 && experiments.fails_within(&alone, 1).await? { &alone } else { trial };
    let harmless = trial.condition(kind_to_vary).and_then(|condition| solo::controls(condition).swap_remove(0));
    let mut control = solo::replacing(trial, harmless, kind_to_vary);
    if kind_to_vary == Kind::Pair {
        control.threads = 1;
    }
    if !fails_in_control(experiments, &control).await? {
        // Naps slow a test down as well, so one failure that never comes back proves nothing.
        let reruns = if experiments.is_patient { RERUNS } else { 3 };
        return Ok(if experiments.fails_within(trial, reruns).await? { Screened::Sound } else { Screened::Doubtful });
    }
    let fails_anyway = experiments.fails_within(&trial.with_conditions(Vec::new()), 3).await?;
    // A race that is lost now and then by itself is also lost now and then in the control.
    let has_own_failures = experiments
        .case
        .witnesses
        .iter()
        .any(|it| intrusive(&it.trial).is_none() && it.failure.resembles(&witness.failure));
    Ok(if fails_anyway || has_own_failures { Screened::Sound } else { Screened::Dismissed(kind) })
}

/// Without the probe only naps can prove a race, so one that the control lost by luck must not rule them out.
async fn fails_in_control(experiments: &mut Experiments<'_>, control: &Trial) -> Result<bool, Halt> {
    let has_failed = experiments.fails_within(control, 3).await?;
    if !has_failed || !experiments.case.unit.has(Trait::LinkedPauses) || control.condition(Kind::Preempt).is_none() {
        return Ok(has_failed);
    }
    let seen = experiments.sample(control, CONTROL_RERUNS).await?;
    Ok(4 * seen.tally.passes() <= 3 * seen.tries)
}

/// Whether the failure happens in a new process with no other trial running. `best` is what the search made of it.
pub async fn happens_quietly(
    experiments: &mut Experiments<'_>,
    best: Option<&Trial>,
    witnesses: &[&Witness],
) -> Result<bool, Halt> {
    if experiments.salt.is_none() && witnesses.iter().any(|witness| witness.was_quiet) {
        return Ok(true);
    }
    // The test by itself is the quickest to try, if it has been seen to fail so.
    let alone = experiments.alone(witnesses[0]);
    let is_enough = experiments.counts(&alone).tally.failures > 0;
    let seen = best.map(|trial| experiments.counts(trial).of_tries()).filter(|tally| tally.failures > 0);
    let needed = runs_to_catch(seen.unwrap_or(experiments.case.rate).smoothed_rate() / 2.0, 0.02);
    let tries = match seen {
        _ if experiments.is_patient => needed.clamp(RERUNS, MOST_QUIET_RERUNS),
        Some(_) => 3,
        // A failure that recurs, or that plain runs show, gets the tries that its rate needs unless that is low.
        None if experiments.case.rate.failures > 1 || witnesses.iter().any(|witness| witness.is_plain) => {
            needed.min(QUICK_RERUNS)
        }
        None => 1,
    };
    // A trial that the search has seen fail is the surest. Otherwise any witness may be the one that is not luck.
    let best = best.filter(|_| seen.is_some());
    let others = witnesses.iter().map(|witness| &*witness.trial).filter(|_| best.is_none() || experiments.is_patient);
    let trials: Vec<&Trial> =
        std::iter::repeat_n(best.or(is_enough.then_some(&alone)), witnesses.len()).flatten().chain(others).collect();
    let can_wait = experiments.case.awaits_schedules && !experiments.is_patient && seen.is_none();
    let mut spent = Duration::ZERO;
    for trial in trials.into_iter().cycle().take(tries as usize) {
        spent += experiments.case.cost(trial);
        if can_wait && spent > BEFORE_SCHEDULES {
            break;
        }
        if experiments.observe(trial, true).await? == Observation::Failed {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the test passes on a seed's first use and fails on its second: it leaves its random names somewhere.
pub async fn trips_over_own_seed(experiments: &mut Experiments<'_>, unit: usize) -> Result<bool, Halt> {
    let case = experiments.case;
    let footprint = case.footprint(case.test);
    if !(footprint.entropy && footprint.reaches_outside() && case.unit.abilities.probed) {
        return Ok(false);
    }
    for (at, nth) in [0, 0, 1, 1, 2, 2].into_iter().enumerate() {
        let seed = seed::starting_as(seed::derive(case.salt, "reuse", nth), case.witnesses[0].trial.seed);
        let has_passed =
            experiments.observe(&Trial::serial(unit, vec![case.test], seed), false).await? == Observation::Passed;
        if has_passed != (at % 2 == 0) {
            return Ok(false);
        }
    }
    Ok(true)
}
