//! Runs trials. Everything else in deflake only makes trials and reads what comes back from here.

mod changes;
mod feed;
mod inventory;
mod load;
mod process;
mod progress;
mod run;
mod seats;
mod set_up;
mod sweep;
mod trust;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;

pub use run::{Run, Step};

use crate::hooks::Hooks;
use crate::locks::Locked;
use crate::model::{Kind, Status, Test, Trial, Unit, seed};
use crate::runners::Suite;
use crate::scratch::{Scratch, TrialFolder};
use crate::settings::Settings;
use crate::sys;
use process::Process;
use sweep::Sweeper;

/// A stall must not fail a test that follows the lint, whose shortest accepted bound is 200 ms.
const DEFAULT_MAX_STALL: Duration = Duration::from_millis(150);
/// The timeout of a test that has not yet been seen to finish.
const FIRST_TIMEOUT: Duration = Duration::from_secs(300);
const LEAST_TIMEOUT: Duration = Duration::from_secs(10);
/// Later timeouts are this many times the test's longest run.
const TIMEOUT_FACTOR: u32 = 20;

type OnSlow<'a> = dyn Fn(&str, Duration) + Sync + 'a;

/// How to run a trial, as opposed to what it is.
#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    /// The worker that runs it.
    pub slot: usize,
    /// Record what the tests touch.
    pub observe: bool,
    /// Record that with backtraces.
    pub locate: bool,
    /// Leave out the probe and all else that deflake adds, as a control.
    pub bare: bool,
    /// Keep the output of passing tests too.
    pub verbose: bool,
    /// Leave the files that tests make in the project, as the framework itself would.
    pub keeps_files: bool,
    /// Start a new process, even where a runner would fork one. A bare or verbose run always does.
    pub fresh: bool,
    /// Skip the waits of an idle event loop. If a test then fails, the trial runs again in real time.
    pub skips_waits: bool,
    /// It stands in for the team's own run of the whole suite.
    pub is_gate: bool,
    /// A bug was planted in a copy of the code, and may make a test hang. What that leaves is of no use.
    pub has_planted_bug: bool,
    /// Give up here, even in the middle of a test.
    pub deadline: Option<Instant>,
    /// Told the name of a test that has been running for a long time.
    pub on_slow: Option<&'a OnSlow<'a>>,
}

pub struct Executor<'a> {
    pub suite: &'a Suite,
    pub settings: &'a Settings,
    scratch: &'a Scratch,
    sweeper: Sweeper,
    reach: set_up::Reach,
    trust: trust::Trust,
    /// By the key of a test, and by the hash of a unit's id for all its tests together.
    longest_runs: Mutex<HashMap<u64, Duration>>,
    start_ups: Mutex<HashMap<usize, Duration>>,
}

impl<'a> Executor<'a> {
    pub fn new(suite: &'a Suite, settings: &'a Settings, scratch: &'a Scratch) -> Executor<'a> {
        Executor {
            suite,
            settings,
            scratch,
            sweeper: Sweeper::new(&suite.root),
            start_ups: Mutex::default(),
            reach: set_up::Reach::default(),
            trust: trust::Trust::default(),
            longest_runs: Mutex::default(),
        }
    }

    /// What the user should know about the clearing up, and about failures that were not counted.
    pub fn notes(&self) -> Vec<String> {
        self.sweeper.notes().into_iter().chain(self.trust.note(&self.suite.units)).collect()
    }

    /// Whether an observed run used a file that an earlier trial made and a fresh checkout would lack.
    pub fn met_leftovers(&self, run: &Run) -> bool {
        self.sweeper.met_leftovers(&run.touches)
    }

    pub fn max_stall(&self) -> Duration {
        self.settings.max_stall.map_or(DEFAULT_MAX_STALL, |span| span.0)
    }

    /// Runs a trial to its end. If a test takes its process down, the rest get a new one, and a `Run` of their own.
    pub fn run(&self, trial: &Trial, options: Options) -> Result<Vec<Run>> {
        let skips_waits = options.skips_waits && self.trust.may_skip_waits(trial);
        let options = Options { fresh: options.fresh || self.trust.is_lost(trial.unit), skips_waits: false, ..options };
        let mut runs = self.run_all(trial, Options { skips_waits, ..options })?;
        if trust::may_be_from_skipping(&runs) {
            let skipping = std::mem::replace(&mut runs, self.run_all(trial, options)?);
            self.trust.compare(&skipping, &runs);
        }
        if self.trust.doubted(&runs).is_empty() {
            return Ok(runs);
        }
        let again = self.run_all(trial, Options { fresh: true, ..options })?;
        if self.trust.blames_worker(&runs) {
            self.suite.driver(&self.suite.units[trial.unit]).end_workers();
        }
        Ok(again)
    }

    fn run_all(&self, trial: &Trial, options: Options) -> Result<Vec<Run>> {
        let mut runs = vec![self.run_once(trial, options)?];
        let can_resume = !self.suite.units[trial.unit].abilities.runs_whole;
        while can_resume && let Some(rest) = runs.last().and_then(Run::remainder) {
            runs.push(self.run_once(&rest, options)?);
        }
        self.trust.learn(&runs);
        Ok(runs)
    }

    /// The command that a trial's process would be, with the files that it needs kept in `folder`.
    pub fn bare_command(
        &self,
        trial: &Trial,
        options: Options,
        folder: &Path,
        nth: usize,
    ) -> Result<std::process::Command> {
        self.set_up(trial.unit, &trial.tests, trial.seed, options.slot)?;
        Process::new(self, trial, &trial.tests, trial.seed, options, folder).for_debugger(nth)
    }

    fn run_once(&self, trial: &Trial, options: Options) -> Result<Run> {
        sys::check_interrupt()?;
        let started = Instant::now();
        let hooks = Hooks::new(self.settings, options.slot);
        let _load = trial.condition(Kind::Load).map(|_| load::Load::start());
        let mut site = Site {
            executor: self,
            unit: trial.unit,
            keeps_files: options.keeps_files,
            has_planted_bug: options.has_planted_bug,
            folder: self.scratch.trial_folder()?,
            remains: Vec::new(),
        };
        let (mut failed_earlier, mut was_reused, mut skipped_waits) = (None, false, false);
        for (nth, seed) in trial.earlier_seeds().enumerate() {
            self.set_up(trial.unit, &trial.earlier, seed, options.slot)?;
            let pass = hooks.around_run(|| site.pass(trial, &trial.earlier, seed, options))?;
            was_reused |= pass.was_reused;
            skipped_waits |= pass.skipped_waits;
            if nth == 0 && pass.outcomes.iter().any(|outcome| outcome.failure.is_some()) {
                let trial = Trial { seed, earlier: Vec::new(), ..trial.with_tests(trial.earlier.clone()) };
                failed_earlier = Some(Box::new(Run { trial: trial.without(Kind::Leftover), ..pass }));
            }
        }
        self.set_up(trial.unit, &trial.tests, trial.seed, options.slot)?;
        let mut run = hooks.around_run(|| site.pass(trial, &trial.tests, trial.seed, options))?;
        (run.elapsed, run.failed_earlier) = (started.elapsed(), failed_earlier);
        run.was_reused |= was_reused;
        run.skipped_waits |= skipped_waits;
        // A scheduled test skips its sleeps.
        if trial.schedule().is_none() {
            self.learn_durations(&run);
        }
        self.learn_reach(&run, options);
        Ok(run)
    }

    /// The time that a trial of `unit` has lately spent outside its tests.
    pub fn start_up(&self, unit: usize) -> Duration {
        self.start_ups.locked().get(&unit).copied().unwrap_or_default()
    }

    fn learn_durations(&self, run: &Run) {
        let outside = run.elapsed.saturating_sub(run.outcomes.iter().map(|outcome| outcome.duration).sum());
        let mean = (self.start_up(run.trial.unit) * 3 + outside) / 4;
        self.start_ups.locked().insert(run.trial.unit, mean);
        let tests = &self.suite.units[run.trial.unit].tests;
        let mut longest = self.longest_runs.locked();
        for outcome in run.outcomes.iter().filter(|outcome| outcome.status == Status::Passed) {
            let known = longest.entry(tests[outcome.test].key).or_default();
            *known = outcome.duration.max(*known);
        }
        let all = longest.entry(seed::of_name(&self.suite.units[run.trial.unit].id)).or_default();
        *all = run
            .outcomes
            .iter()
            .filter(|outcome| outcome.status != Status::TimedOut)
            .map(|outcome| outcome.duration)
            .sum::<Duration>()
            .max(*all);
    }

    pub fn usual_timeout(&self, unit: &Unit, test: &Test) -> Duration {
        let chosen = self.settings.rules_for(test).filter_map(|rule| rule.timeout).last().or(self.settings.timeout);
        let longest = |key| self.longest_runs.locked().get(&key).copied();
        // In another order a quick test may build a fixture that others share, or wait for a lock that they hold.
        let least = LEAST_TIMEOUT + (longest(seed::of_name(&unit.id)).unwrap_or_default() * 3).min(FIRST_TIMEOUT);
        let learned = longest(test.key).map(|longest| (longest * TIMEOUT_FACTOR).max(least));
        let learned = learned.into_iter().chain(test.needs.timeout).min().unwrap_or(FIRST_TIMEOUT);
        chosen.map_or(learned, |span| span.0)
    }

    fn timeout(&self, trial: &Trial, test: usize) -> Duration {
        // Time that deflake itself takes from a test must not count against it.
        let stalls = if trial.is_plain() { Duration::ZERO } else { self.max_stall() };
        let slowdown = if trial.condition(Kind::Preempt).is_some() || trial.schedule().is_some() { 3 } else { 1 };
        let unit = &self.suite.units[trial.unit];
        (self.usual_timeout(unit, &unit.tests[test]) + stalls) * slowdown
    }
}

/// A trial's temp folder and all that its tests leave behind. Dropping it clears them away.
struct Site<'a> {
    executor: &'a Executor<'a>,
    unit: usize,
    keeps_files: bool,
    has_planted_bug: bool,
    folder: TrialFolder,
    remains: Vec<process::Remains>,
}

impl Site<'_> {
    fn pass(&mut self, trial: &Trial, tests: &[usize], seed: u64, options: Options) -> Result<Run> {
        let (executor, folder) = (self.executor, self.folder.path());
        let (unit, seats) = (&executor.suite.units[trial.unit], seats::Seats::default());
        let is_split = trial.is_split(unit) || options.bare;
        let mut sizes =
            std::iter::successors(Some(tests.len()), |size| Some(size / 2)).take_while(|&size| size > 1 && !is_split);
        let fits = |&size: &usize| tests.chunks(size).all(|tests| executor.suite.driver(unit).can_name(tests));
        let queue = Mutex::new(tests.chunks(sizes.find(fits).unwrap_or(1)));
        let (run, remains) = (Mutex::new(Run::empty(trial.clone())), Mutex::new(&mut self.remains));
        let work = || -> Result<()> {
            while let Some(tests) = { queue.locked().next() } {
                if options.deadline.is_some_and(|deadline| Instant::now() > deadline) {
                    run.locked().was_cut_short = true;
                    break;
                }
                let process = Process::new(executor, trial, tests, seed, options, folder);
                seats.with(&unit.tests[tests[0]].needs, |seat| process.seated(seat).run(&run, &remains))?;
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let helpers: Vec<_> =
                (1..if is_split { trial.threads.min(tests.len()) } else { 1 }).map(|_| scope.spawn(work)).collect();
            helpers.into_iter().fold(work(), |result, helper| result.and(helper.join().expect("a worker panicked")))
        })?;
        Ok(run.into_inner().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Drop for Site<'_> {
    fn drop(&mut self) {
        let may_have_daemons = self.remains.iter().any(|remains| remains.may_have_daemons);
        let was_killed = self.remains.iter().any(|remains| remains.was_killed);
        let has_failed = self.remains.iter().any(|remains| remains.has_failed);
        let touches: Vec<_> = self.remains.drain(..).flat_map(|remains| remains.touches).collect();
        if may_have_daemons {
            sys::end_marked_processes(sys::TRIAL_VARIABLE, self.folder.path());
        }
        let (sweeper, temp) = (&self.executor.sweeper, self.folder.path());
        // What such a trial made may be all that is left of the file.
        let spoiled = (was_killed || has_failed).then(|| sweeper.newly_spoiled(&touches)).flatten();
        let changes = changes::Changes::of(&touches, temp);
        if !self.keeps_files {
            sweeper.sweep(self.unit, temp, &touches, &changes, spoiled.is_some());
        }
        let last_copy = sweeper.last_copy_in(temp, &touches, &changes);
        sweeper.leave(temp, changes);
        if let Some(file) = last_copy.or(spoiled) {
            self.folder.keep(&format!("a test left {} changed or gone, and may have saved it", file.display()));
        } else if was_killed && !self.has_planted_bug {
            self.folder.keep("a trial was stopped before its tests could tear down");
        }
    }
}
