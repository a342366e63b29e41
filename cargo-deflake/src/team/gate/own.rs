//! Runs the suite once, for the gate.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::judge::Seen;
use super::{Observed, replays};
use crate::ci;
use crate::exec::{self, Executor, Options};
use crate::history::Project;
use crate::history::record::streak_needed;
use crate::history::{History, Run, Sample};
use crate::hooks::Hooks;
use crate::locks::Locked;
use crate::model::{Kind, Status, Trial, seed};
use crate::quarantine::Quarantine;
use crate::recipe::Recipe;
use crate::runners::{Filter, Query, Selection, Suite};
use crate::scratch::Scratch;
use crate::settings::{Settings, Span};
use crate::stats::Tally;
use crate::{sys, text};

const TIME_TO_CHECK: Duration = Duration::from_secs(60);
/// After only quarantined tests have failed: how often the unit runs again, and how many of those are of all its tests.
const RERUNS: (u64, u64) = (7, 4);

#[derive(clap::Args)]
#[group(id = "own")]
pub struct OwnArgs {
    /// The seed of the order and the entropy [default: a new one]
    #[arg(long, value_name = "N", conflicts_with = "junit")]
    seed: Option<u64>,
    /// Keep the framework's own order
    #[arg(long, conflicts_with = "junit")]
    in_order: bool,
    /// Tests to run at once, where the framework runs them side by side [default: the number of CPUs]
    #[arg(long, value_name = "N", conflicts_with = "junit")]
    threads: Option<NonZeroUsize>,
    /// The limit for one test [default: 5m]
    #[arg(long, value_name = "TIME", conflicts_with = "junit")]
    timeout: Option<Span>,
    /// Leave builds, hooks and tests only loopback (Linux)
    #[arg(long, conflicts_with = "junit")]
    pub no_network: bool,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    pub selection: Selection,
}

struct Gate<'a> {
    args: &'a OwnArgs,
    seed: u64,
    executor: Executor<'a>,
    project: &'a Project,
    quarantine: &'a Quarantine,
    history: &'a History,
}

pub fn observe(
    args: &OwnArgs,
    run: Run,
    project: &Project,
    quarantine: &Quarantine,
    history: &History,
) -> Result<Observed> {
    sys::catch_interrupts();
    let OwnArgs { filter, selection, .. } = args;
    let settings = Settings { timeout: args.timeout.or(project.settings.timeout), ..project.settings.clone() };
    let scratch = Scratch::new()?;
    let query = Query {
        selection,
        filter,
        only_test: None,
        is_gate: filter.is_empty(),
        settings: &settings,
        scratch: &scratch,
    };
    let suite = Suite::open(query)?;
    for note in suite.notes.iter().filter(|note| !suite.left_out.contains(note)) {
        text::say(&format!("note: {}", text::printable(note)));
    }
    let seed = args.seed.unwrap_or_else(seed::fresh);
    let tests = suite.units.iter().map(|unit| unit.runnable().count()).sum();
    text::say(&format!("running {} once, with --seed {seed}", text::count(tests, "test")));
    let gate = Gate { args, seed, executor: Executor::new(&suite, &settings, &scratch), project, quarantine, history };
    let mut observed = Observed::new(Run { seed: Some(seed), ..run });
    if filter.is_empty() && selection.runner_args.is_empty() {
        observed.whole_units.extend(suite.units.iter().map(|unit| unit.id.clone()));
    }
    Hooks::new(&settings, 0)
        .around_all(|| (0..suite.units.len()).try_for_each(|unit| gate.run_unit(unit, &mut observed)))?;
    observed.left_out.clone_from(&suite.left_out);
    observed.notes.extend(gate.executor.notes());
    Ok(observed)
}

impl Gate<'_> {
    fn trial(&self, index: usize) -> Trial {
        let unit = &self.executor.suite.units[index];
        let allows = |kind| unit.abilities.conditions.contains(&kind) && !self.project.settings.without.contains(&kind);
        let mut trial = Trial::serial(index, unit.runnable().collect(), seed::derive(self.seed, &unit.id, 0));
        trial.shuffled = allows(Kind::Order) && !self.args.in_order;
        if trial.shuffled {
            unit.shuffle(&mut trial.tests, trial.seed);
        }
        if allows(Kind::Parallel) {
            trial.threads = self.args.threads.map_or_else(sys::cpus, usize::from);
        }
        trial
    }

    fn run_unit(&self, index: usize, observed: &mut Observed) -> Result<()> {
        let (suite, trial) = (self.executor.suite, self.trial(index));
        let unit = &suite.units[index];
        let named = Mutex::new(HashSet::new());
        let on_slow = |name: &str, time| {
            if named.locked().insert(name.to_owned()) {
                text::say(&ci::inert(&format!(
                    "still running after {}: {}",
                    text::duration(time),
                    text::one_line(name)
                )));
            }
        };
        // Later steps of a job may want what tests write. But a check must not trip over what the run left behind.
        let keeps_files = !unit.tests.iter().any(|test| {
            let file = test.file.as_deref().map(|file| self.project.rebased(&suite.root, file));
            self.quarantine.covers(&test.id, file.as_deref()).is_some()
        });
        let is_gate = self.args.filter.is_empty();
        let options = Options { on_slow: Some(&on_slow), keeps_files, is_gate, fresh: true, ..Options::default() };
        let runs = if trial.tests.is_empty() { Vec::new() } else { self.executor.run(&trial, options)? };
        observed.run.seconds += runs.iter().map(|run| run.elapsed.as_secs_f64()).sum::<f64>();
        let mut tests: Vec<_> = (unit.tests.iter())
            .map(|test| Seen {
                sample: Sample {
                    id: test.id.clone(),
                    file: test.file.as_deref().map(|file| self.project.rebased(&suite.root, file)),
                    own: true,
                    ..Sample::default()
                },
                skipped: test.skipped.is_some(),
                line: test.line,
                ..Seen::default()
            })
            .collect();
        for outcome in runs.iter().flat_map(|run| &run.outcomes) {
            let seen = &mut tests[outcome.test];
            match outcome.status {
                Status::Skipped => seen.skipped = true,
                status => seen.sample.plain.add(status.is_failure()),
            }
            if let Some(failure) = &outcome.failure {
                (seen.sample.message, seen.output) = (Some(failure.message.clone()), failure.output.clone());
            }
        }
        let is_excused = |seen: &Seen| self.quarantine.covers(&seen.sample.id, seen.sample.file.as_deref()).is_some();
        let excused: Vec<bool> = tests.iter().map(is_excused).collect();
        let failed: Vec<usize> = (0..tests.len()).filter(|&test| tests[test].sample.plain.failures > 0).collect();
        let mut troubles: Vec<String> = runs.iter().filter_map(|run| run.trouble.clone()).collect();
        // Those tests were run again one at a time. Passing then must not hide the crash.
        for (running, failure) in runs.iter().filter_map(|run| run.unattributed.as_ref()) {
            let has_crashed =
                |&test: &usize| runs.iter().any(|run| run.outcome(test).is_some_and(|it| it.status == Status::Crashed));
            if !running.iter().any(has_crashed) && !running.iter().all(|&test| excused[test]) {
                let names: Vec<_> = running.iter().map(|&test| &unit.tests[test].name).collect();
                troubles.push(format!(
                    "the process died while running {}\n{}",
                    text::some_of(&names, 8),
                    failure.output
                ));
            }
        }
        if troubles.is_empty() && !failed.is_empty() && failed.iter().all(|&test| excused[test]) {
            troubles.extend(self.hidden_trouble(&runs, &failed, &mut observed.notes)?);
        }
        observed.troubles.extend(troubles.into_iter().map(|trouble| (unit.id.clone(), trouble)));
        for &test in failed.iter().filter(|&&test| excused[test]) {
            tests[test].checks = self.check(index, test)?;
        }
        let is_refused = |test: usize| !excused[test] || tests[test].checks.passes() == 0;
        for (test, recipe) in replays::find(&self.executor, &runs, &is_refused, is_gate)? {
            let has_hung = runs.iter().filter_map(|run| run.outcome(test)).any(|it| it.status == Status::TimedOut);
            let timeout = self.args.timeout.filter(|_| has_hung);
            let flags = self
                .args
                .no_network
                .then(|| "--no-network".to_owned())
                .into_iter()
                .chain(self.args.selection.arguments());
            tests[test].replay = Some(Recipe { timeout, ..recipe }.command(&Vec::from_iter(flags)));
        }
        observed.tests.append(&mut tests);
        Ok(())
    }

    /// A failed test may leave no way to see that something else failed too, so the tests run again until none does.
    fn hidden_trouble(&self, runs: &[exec::Run], failed: &[usize], notes: &mut Vec<String>) -> Result<Option<String>> {
        let (suite, mut trial) = (self.executor.suite, runs[0].trial.clone());
        let unit = &suite.units[trial.unit];
        // A test that takes its process down skips the end of the session.
        let has_ended_early =
            runs.iter().flat_map(|run| &run.outcomes).any(|it| matches!(it.status, Status::Crashed | Status::TimedOut));
        if !suite.driver(unit).failures_hide_trouble() && (!has_ended_early || unit.abilities.process_per_test) {
            return Ok(None);
        }
        let mut failed = failed.to_vec();
        let mut is_whole = true;
        for nth in 0..RERUNS.0 {
            if failed.is_empty() {
                break;
            }
            // The whole suite goes first, since a check such as a coverage threshold needs all of it.
            is_whole = nth < RERUNS.1 || unit.abilities.runs_whole;
            trial.seed = seed::derive(self.seed, "without failures", nth);
            trial.tests.retain(|test| is_whole || failed.binary_search(test).is_err());
            let is_gate = is_whole && self.args.filter.is_empty();
            if trial.tests.is_empty() {
                break;
            }
            let runs = self.executor.run(&trial, Options { fresh: true, is_gate, ..Options::default() })?;
            let outcomes = || runs.iter().flat_map(|run| &run.outcomes).filter(|outcome| outcome.failure.is_some());
            let of_command =
                outcomes().filter(|it| unit.abilities.runs_whole && it.test == 0).find_map(|it| it.failure.as_ref());
            let trouble =
                runs.iter().find_map(|run| run.trouble.as_ref()).or(of_command.map(|failure| &failure.output));
            if let Some(trouble) = trouble {
                return Ok(Some(format!("seen in a second run: {trouble}")));
            }
            failed = outcomes().map(|outcome| outcome.test).collect();
            failed.sort_unstable();
        }
        if !failed.is_empty() || !is_whole {
            let id = text::one_line(&unit.id);
            notes.push(format!("{id} had no whole run without a failure, so a fault at its end, such as a coverage threshold, may be hidden"));
        }
        Ok(None)
    }

    /// Runs a quarantined test that has failed until it passes, or has failed too often for luck to explain.
    fn check(&self, index: usize, test: usize) -> Result<Tally> {
        let (unit, view) = (&self.executor.suite.units[index], self.history.view()?);
        let record = view.find(&unit.tests[test].id).map(|known| view.record(known)).transpose()?.flatten();
        let needed = streak_needed(record.map(|record| record.before_streak()).unwrap_or_default());
        let deadline = Instant::now() + TIME_TO_CHECK;
        let mut checks = Tally::default();
        for nth in (1..needed).take_while(|_| Instant::now() < deadline) {
            // A test that needs another's set-up never passes alone, so it also runs in its usual place, and last.
            let others = unit.runnable().filter(|&other| (nth == 2 && other < test) || (nth == 4 && other != test));
            let tests = others.chain([test]).collect();
            let trial = Trial::serial(index, tests, seed::derive(self.seed, "can it pass", nth.into()));
            let runs = self.executor.run(&trial, Options { deadline: Some(deadline), ..Options::default() })?;
            match runs.iter().find_map(|run| run.outcome(test)).map(|outcome| outcome.status) {
                None | Some(Status::Skipped) => break,
                Some(status) => checks.add(status.is_failure()),
            }
            if checks.passes() > 0 {
                break;
            }
        }
        Ok(checks)
    }
}
