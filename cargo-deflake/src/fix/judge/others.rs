//! Whether a change made any other test worse: the same few trials of every unit, before and after.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::{Build, Judge, Mark, Ruling};
use crate::exec::{Executor, Options};
use crate::exit::Exit;
use crate::model::{Kind, Status, Trial, Unit, seed};
use crate::recipe::Recipe;
use crate::stats::{Tally, chance_of_luck};
use crate::{sys, text};

/// How often a trial in which another test seems worse is run on each side, and for how many such tests.
const RECHECKS: u32 = 8;
const MOST_RECHECKED: usize = 5;
/// The chance of luck under which another test counts as worse.
const WORSE_BELOW: f64 = 0.05;

/// By unit and then by test. A test that never ran is absent.
#[derive(Default)]
pub struct Survey(BTreeMap<String, BTreeMap<String, Failures>>);

/// The trials that a test failed in, by their number.
type Failures = BTreeMap<usize, Recipe>;

/// Its own order and the reverse, so that any two tests meet both ways round; two shuffles; and side by side.
fn trials(executor: &Executor, index: usize, unit: &Unit, seed: u64) -> Vec<Trial> {
    let allows = |kind| unit.abilities.conditions.contains(&kind) && !executor.settings.without.contains(&kind);
    let own = Trial::serial(index, unit.runnable().collect(), seed::derive(seed, "others", 0));
    let shuffled = |seed: u64| {
        let mut tests = own.tests.clone();
        seed::shuffle(&mut tests, seed, |&test| unit.tests[test].key);
        Trial { shuffled: true, ..Trial::serial(index, tests, seed) }
    };
    let mut trials = vec![own.clone()];
    if allows(Kind::Order) {
        let seed = seed::starting_as(seed::derive(seed, "others", 1), own.seed);
        trials.extend([own.with_tests(own.tests.iter().rev().copied().collect()), shuffled(seed), shuffled(seed ^ 1)]);
    }
    trials.extend(allows(Kind::Parallel).then(|| Trial { threads: sys::cpus().max(2), ..own.clone() }));
    trials.retain(|trial| !trial.tests.is_empty());
    trials
}

impl Survey {
    pub fn take(build: Build, seed: u64) -> Result<Survey> {
        let executor = build.executor;
        let tests = executor.suite.units.iter().map(|unit| unit.runnable().count()).sum();
        text::say(&format!("running {} in a few orders, to see that none gets worse", text::count(tests, "test")));
        let mut survey = Survey::default();
        for (index, unit) in executor.suite.units.iter().enumerate() {
            let tests = survey.0.entry(unit.id.clone()).or_default();
            for (nth, trial) in trials(executor, index, unit, seed).iter().enumerate() {
                let runs = build.runs(trial, Options::default())?;
                for outcome in
                    runs.iter().flat_map(|run| &run.outcomes).filter(|outcome| outcome.status != Status::Skipped)
                {
                    let failures = tests.entry(unit.tests[outcome.test].id.clone()).or_default();
                    if outcome.status.is_failure() {
                        failures.insert(nth, Recipe::of(unit, trial, outcome.test, true));
                    }
                }
            }
        }
        Ok(survey)
    }

    pub fn count(&self) -> usize {
        self.0.values().map(BTreeMap::len).sum()
    }

    /// The tests that ran in `before` and not here. With `is_whole`, those of missing units too.
    pub fn lost<'a>(&self, before: &'a Survey, is_whole: bool) -> Vec<&'a str> {
        let units = before.0.iter().filter(|(unit, _)| is_whole || self.0.contains_key(*unit));
        let tests = units.flat_map(|(unit, tests)| tests.keys().map(move |test| (unit, test)));
        let is_lost =
            |(unit, test): &(&String, &String)| self.0.get(*unit).is_none_or(|tests| !tests.contains_key(*test));
        tests.filter(is_lost).map(|(_, test)| test.as_str()).collect()
    }

    /// For each test that seems worse, a trial that it passed before and fails now.
    pub fn suspects(&self, before: &Survey, known_flaky: &BTreeSet<String>) -> Vec<Recipe> {
        let none = Failures::new();
        let suspect = |unit: &String, test: &String, now: &Failures| {
            let then = before.0.get(unit).and_then(|tests| tests.get(test)).unwrap_or(&none);
            // One more failure of a test that was flaky already is only its luck.
            let margin = usize::from(known_flaky.contains(test) || !then.is_empty());
            let new = now.iter().find(|(nth, _)| !then.contains_key(nth));
            new.filter(|_| now.len() > then.len() + margin).map(|(_, recipe)| recipe.clone())
        };
        self.0
            .iter()
            .flat_map(|(unit, tests)| tests.iter().filter_map(|(test, now)| suspect(unit, test, now)))
            .collect()
    }
}

impl Judge<'_> {
    /// How many tests ran, and the trials in which one seems worse, each with how it fares when repeated.
    pub(super) fn survey_others(
        &self,
        build: Build,
        is_whole: bool,
        ruling: &mut Ruling,
    ) -> Result<(usize, Vec<(Recipe, Tally)>)> {
        let survey = Survey::take(build, self.seed)?;
        let lost = survey.lost(&self.survey, is_whole);
        if !lost.is_empty() {
            ruling.add(
                Mark::Refused,
                format!("tests that ran before are now gone or skipped: {}", text::some_of(&lost, 5)),
            );
        }
        let suspects = survey.suspects(&self.survey, &self.known_flaky).into_iter().take(MOST_RECHECKED);
        let mut rechecked =
            suspects.map(|recipe| Ok((recipe.clone(), recheck(build, &recipe)?))).collect::<Result<Vec<_>>>()?;
        rechecked.retain(|(_, tally)| tally.failures > 0);
        Ok((survey.count(), rechecked))
    }

    pub(super) fn compare(&self, count: usize, suspects: &[(Recipe, Tally)], ruling: &mut Ruling) -> Result<()> {
        for (recipe, after) in suspects {
            let before = match self.with_build(&self.base, Some(&recipe.test), |build| recheck(build, recipe)) {
                // The trial names a test that the change adds.
                Err(error) if Exit::of(&error) == Exit::NoSuite => Tally { runs: RECHECKS, failures: 0 },
                other => other?,
            };
            let counts = format!("{} failed {before} before the change and {after} after it", recipe.test);
            // The two sides run minutes apart, and a change of load can do this much to a test that was flaky already.
            let is_luck = self.known_flaky.contains(&recipe.test) && after.failures < after.runs;
            if chance_of_luck(*after, before) < WORSE_BELOW && !is_luck {
                ruling.add(
                    Mark::Refused,
                    format!("another test got worse: {counts}, in {}", recipe.command(&self.arguments)),
                );
                break;
            } else if before.failures == 0 && !self.known_flaky.contains(&recipe.test) {
                ruling.add(Mark::Review, format!("{counts}, which may be luck"));
            }
        }
        if ruling.holds() {
            ruling.add(Mark::Passed, format!("none of {} got worse", text::count(count, "test")));
        }
        Ok(())
    }
}

fn recheck(build: Build, recipe: &Recipe) -> Result<Tally> {
    let mut tally = Tally::default();
    for _ in 0..RECHECKS {
        tally.add(build.run(recipe)?.is_some());
    }
    Ok(tally)
}
