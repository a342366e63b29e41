//! Gives a test that has only ever failed every chance to pass, before it is called broken.

use std::time::Duration;

use super::{Case, Halt, Lab};
use crate::model::{Status, Trial, seed};
use crate::plan::rounds::with_shared_start;
use crate::plan::{Purpose, Task};

/// A test that fails 49 times in 50 passes at least once in this many runs, but for a chance of 1 in 400.
const SEEDS: u64 = 300;
const OWN_STARTS: u64 = 10;
const SEEDS_FOR_A_HANG: u64 = 6;
/// Only a pass would be news, so there is no need to sit out the whole timeout of a hang again.
const TIME_FOR_A_HANG: Duration = Duration::from_secs(3);

#[derive(Debug, PartialEq)]
pub enum Recheck {
    Passed,
    /// It passes only without the probe.
    NeedsBare,
    Failed,
}

/// With `has_few_rounds`, no rounds can be counted on to vary what is fixed when a process starts.
pub async fn recheck(lab: &Lab, case: &Case<'_>, hunt_seed: u64, has_few_rounds: bool) -> Result<Recheck, Halt> {
    let starts = if has_few_rounds && case.unit.has_start_seed() { OWN_STARTS } else { 1 };
    let alone = |nth: u64| {
        let seed = seed::derive(hunt_seed, "last chance", seed::hash::mix(nth, case.test as u64));
        let seed = if nth < starts { seed } else { with_shared_start(case.unit, seed, hunt_seed) };
        Trial::serial(case.witnesses[0].trial.unit, vec![case.test], seed)
    };
    let passes = async |task: Task| {
        let runs = lab.run(task).await?;
        Ok(runs.iter().filter_map(|run| run.outcome(case.test)).any(|outcome| outcome.status == Status::Passed))
    };
    let hangs = case.witnesses.iter().any(|witness| witness.failure.status == Status::TimedOut);
    let affordable = case.allowance.div_duration_f64(case.cost(&alone(0))) as u64;
    for nth in 0..if hangs { SEEDS_FOR_A_HANG } else { affordable.clamp(starts, SEEDS) } {
        // The first shows that neither another trial nor a fork is what fails it.
        let (is_quiet, limit) = (nth == 0, (hangs && nth > 0).then_some(TIME_FOR_A_HANG));
        if passes(Task { is_quiet, is_fresh: nth < starts, limit, ..Task::new(alone(nth), Purpose::Recheck) }).await? {
            return Ok(Recheck::Passed);
        }
    }
    for nth in 0..3 {
        let bare = Task { is_bare: true, ..Task::new(alone(nth), Purpose::Experiment) };
        if hangs || !case.unit.abilities.probed || !passes(bare).await? {
            return Ok(Recheck::Failed);
        }
    }
    Ok(Recheck::NeedsBare)
}
