//! The failing trial, as recorded and with new seeds, before and after a change.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Build, Mark, Ruling};
use crate::model::condition::Preempt;
use crate::model::{Condition, seed};
use crate::recipe::Recipe;
use crate::stats::{Tally, runs_to_catch};
use crate::text;

/// Measuring a rate stops at this many failures, runs or seconds.
const ENOUGH_FAILURES: u32 = 8;
const MOST_MEASURED: u32 = 400;
const MEASURING_TIME: Duration = Duration::from_secs(60);
/// The chance that a test which is still broken passes every fresh trial: the aim, and the most that is accepted.
const AIMED_MISS: f64 = 0.001;
const WORST_MISS: f64 = 0.05;
const MOST_FRESH: u32 = 3000;
const LEAST_EXACT: u32 = 3;
const SAME_START_RUNS: u32 = 4;

/// How the code before the change fails.
#[derive(Clone, Copy, Default)]
pub struct Reproduction {
    pub exact: Tally,
    pub fresh: Tally,
    /// Whether the failure turns on what is fixed when a process starts, such as Python's hash seed.
    pub is_by_start: bool,
    /// How long the test takes when nothing is slow, where that bears on the cause.
    pub usual_time: Option<Duration>,
}

/// The same tests and conditions, with other entropy and other places of preemption. Unless the start decides, seven
/// in eight keep the recorded one, since they can then be forked from one process.
fn vary(recipe: &Recipe, seed: u64, purpose: &str, nth: u32, is_by_start: bool) -> Recipe {
    let seed = seed::derive(seed, purpose, nth.into());
    let seed = if is_by_start || nth % 8 == 7 { seed } else { seed::starting_as(seed, recipe.seed) };
    let condition = |condition: &Condition| match condition {
        Condition::Preempt(_) => Condition::Preempt(Preempt::Seeded(seed)),
        Condition::TestSeed(_) => Condition::TestSeed(seed),
        other => other.clone(),
    };
    Recipe { seed, conditions: recipe.conditions.iter().map(condition).collect(), tries: None, ..recipe.clone() }
}

pub fn reproduce(build: Build, recipe: &Recipe, seed: u64) -> Result<Reproduction> {
    let (mut exact, mut fresh) = (Tally::default(), Tally::default());
    while exact.failures < 2 && exact.runs < recipe.tries.unwrap_or(1).saturating_mul(2).max(10) {
        exact.add(build.run(recipe)?.is_some());
    }
    let mut is_by_start = !recipe.is_scheduled();
    for nth in 0..SAME_START_RUNS {
        is_by_start = is_by_start && build.run(&vary(recipe, seed, "start", nth, false))?.is_some();
    }
    let started = Instant::now();
    while !recipe.is_scheduled()
        && fresh.failures < ENOUGH_FAILURES
        && fresh.runs < MOST_MEASURED
        && (fresh.runs < 3 || started.elapsed() < MEASURING_TIME)
    {
        fresh.add(build.run(&vary(recipe, seed, "before", fresh.runs, is_by_start))?.is_some());
    }
    Ok(Reproduction { exact, fresh, is_by_start: is_by_start && fresh.failures < fresh.runs, usual_time: None })
}

impl Reproduction {
    pub fn has_failed(self) -> bool {
        (self.exact + self.fresh).failures > 0
    }

    /// A cautious rate for fresh trials: the low end of what was measured.
    fn rate(self) -> f64 {
        if self.fresh.failures == 0 { self.fresh.smoothed_rate() } else { self.fresh.interval().0 }
    }

    /// How many fresh trials to run, and the chance that a test which still fails as often would pass them all.
    fn plan(self, floor: u32) -> (u32, f64) {
        let runs = runs_to_catch(self.rate(), AIMED_MISS).min(MOST_FRESH).max(floor);
        (runs, (1.0 - self.rate()).powf(runs.into()))
    }

    /// Runs the recorded trial and fresh ones on the changed code. `command` spells a recipe's replay.
    pub fn retry(
        self,
        build: Build,
        recipe: &Recipe,
        seed: u64,
        command: &dyn Fn(&Recipe) -> String,
        ruling: &mut Ruling,
    ) -> Result<()> {
        let replays =
            runs_to_catch(self.exact.smoothed_rate(), WORST_MISS).max(recipe.tries.unwrap_or(1)).max(LEAST_EXACT);
        // Any edit moves the steps of a schedule, so the search among neighbouring conditions is what judges that.
        let (runs, miss) =
            if recipe.is_scheduled() { (0, 0.0) } else { self.plan(build.executor.settings.fix.min_runs) };
        text::say(&format!("running the failing trial {} times on the changed code", replays + runs));
        let exact = (0..replays).map(|_| ("the recorded trial still fails", recipe.clone()));
        let fresh = (0..runs)
            .map(|nth| ("it still fails with another seed", vary(recipe, seed, "after", nth, self.is_by_start)));
        for (what, recipe) in exact.chain(fresh) {
            if let Some(failure) = build.run(&recipe)? {
                ruling.add(Mark::Refused, format!("{what}: {}", command(&recipe)));
                ruling.output = Some(failure.output);
                return Ok(());
            }
        }
        ruling.add(
            Mark::Passed,
            format!("the recorded trial failed {} before the change, and 0/{replays} after it", self.exact),
        );
        if runs == 0 {
            return Ok(());
        }
        let chance = if miss < 0.0001 { "under 0.01%".to_owned() } else { format!("{:.2}%", miss * 100.0) };
        let summary = format!(
            "fresh provoked trials failed {} before, and 0/{runs} after; at {}, the low end of that rate, the chance that a test which is still broken would pass them is {chance}",
            self.fresh,
            text::percent(self.rate())
        );
        ruling.add(if miss > WORST_MISS { Mark::Unknown } else { Mark::Passed }, summary);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(failures: u32, runs: u32) -> (u32, f64) {
        Reproduction { fresh: Tally { runs, failures }, ..Reproduction::default() }.plan(20)
    }

    #[test]
    fn a_rarer_failure_gets_more_runs_and_a_common_one_gets_the_floor() {
        assert_eq!(plan(8, 8).0, 20);
        let (runs, miss) = plan(8, 160);
        assert!((260..280).contains(&runs) && miss <= AIMED_MISS, "{runs} {miss}");
    }

    #[test]
    fn a_failure_too_rare_to_measure_leaves_too_great_a_chance() {
        assert!(plan(1, 400).1 > WORST_MISS);
    }
}
