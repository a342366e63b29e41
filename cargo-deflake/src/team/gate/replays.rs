//! Finds a replay command for each failure of the gate's run, and gives only those that it has seen fail.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::exec::{Executor, Options, Run};
use crate::model::{Failure, Trial};
use crate::recipe::Recipe;
use crate::stats::{Tally, runs_to_catch};

/// The time for one unit's replays is this, or two of its runs if that is more.
const LEAST_TIME: Duration = Duration::from_secs(20);
/// So many failures in a row show that a trial leaves little to luck.
const ENOUGH_FAILURES: u32 = 3;
const MOST_RUNS: u32 = 30;
/// More tests than this have one cause, and few people would replay each.
const MOST_ALONE: usize = 20;

type Failed<'a> = Vec<(usize, &'a Failure)>;

/// By test. `whole_unit` says that no filter left tests out.
pub fn find(
    executor: &Executor,
    runs: &[Run],
    is_wanted: &dyn Fn(usize) -> bool,
    whole_unit: bool,
) -> Result<HashMap<usize, Recipe>> {
    let time = LEAST_TIME.max(runs.iter().map(|run| run.elapsed * 2).sum());
    let (started, mut found) = (Instant::now(), HashMap::new());
    for run in runs {
        let unit = &executor.suite.units[run.trial.unit];
        let failures = run.outcomes.iter().filter_map(|outcome| Some((outcome.test, outcome.failure.as_deref()?)));
        let mut open: Failed = failures.filter(|&(test, _)| is_wanted(test)).collect();
        let alone = |&(test, failure): &(usize, _)| {
            (Trial::serial(run.trial.unit, vec![test], run.trial.seed), (test, failure))
        };
        let mut confirm = |trial: &Trial, tests: Failed, most_runs, deadline| -> Result<Vec<usize>> {
            let tallies = rerun(executor, trial, &tests, most_runs, deadline)?;
            let failing = tests.iter().zip(tallies).filter(|(_, tally)| tally.failures > 0);
            let recipes: Vec<_> = failing
                .map(|(&(test, _), tally)| {
                    (test, Recipe { tries: Some(tries(tally)), ..Recipe::of(unit, trial, test, whole_unit) })
                })
                .collect();
            let confirmed = recipes.iter().map(|(test, _)| *test).collect();
            found.extend(recipes);
            Ok(confirmed)
        };
        // The shortest command first.
        for (trial, test) in open.clone().iter().take(MOST_ALONE).map(alone) {
            let confirmed = confirm(&trial, vec![test], 1, started + time / 2)?;
            open.retain(|(test, _)| !confirmed.contains(test));
        }
        confirm(&run.trial, open, MOST_RUNS, started + time)?;
    }
    Ok(found)
}

/// How often each test fails as it did. After `most_runs`, it goes on only for a test that has failed again.
fn rerun(executor: &Executor, trial: &Trial, tests: &Failed, most_runs: u32, deadline: Instant) -> Result<Vec<Tally>> {
    let mut tallies = vec![Tally::default(); tests.len()];
    let is_open = |tally: &Tally| {
        tally.failures < ENOUGH_FAILURES && tally.runs < if tally.failures > 0 { MOST_RUNS } else { most_runs }
    };
    while tallies.iter().any(is_open) && Instant::now() < deadline {
        let options = Options { fresh: true, observe: true, deadline: Some(deadline), ..Options::default() };
        let runs = executor.run(trial, options)?;
        // It may have failed only for a file that another test of the gate's run made.
        if trial.tests.len() == 1 && most_runs == 1 && runs.iter().any(|run| executor.met_leftovers(run)) {
            return Ok(vec![Tally::default()]);
        }
        let again: HashMap<usize, _> =
            runs.iter().flat_map(|run| &run.outcomes).map(|outcome| (outcome.test, &outcome.failure)).collect();
        for (tally, (test, failure)) in tallies.iter_mut().zip(tests) {
            tally.add(again.get(test).and_then(|again| again.as_deref()).is_some_and(|again| again.resembles(failure)));
        }
    }
    Ok(tallies)
}

/// A replay stops at its first failure, so tries to spare cost nothing.
fn tries(tally: Tally) -> u32 {
    runs_to_catch(tally.interval().0, 0.002).clamp(3, 200)
}
