//! Decides whether a change cures a test. `verify` and `fix` both ask here, so a patch meets one standard.

mod build;
mod others;
mod ruling;
mod trials;

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;

pub use build::Build;
pub use ruling::{Mark, Ruling};
pub use trials::Reproduction;

use super::subject::Subject;
use super::{cover_up, experiments};
use crate::exec::Executor;
use crate::exit::{Exit, Problem};
use crate::hooks::Hooks;
use crate::hunt::{self, HuntOptions};
use crate::model::{Condition, Kind, Language};
use crate::recipe::Recipe;
use crate::report::folder::OutFolder;
use crate::report::{Cause, Report, Stop, TestReport, Verdict};
use crate::runners::{Filter, Query, Selection, Suite};
use crate::scratch::Scratch;
use crate::settings::{self, Settings};
use crate::work_copy::{FileChange, State, WorkCopy};
use crate::{recipe, sys, text};
use others::Survey;

pub const OUT_OF_TIME: &str =
    "the budget ran out; a change costs about ten runs of the suite, so raise --budget or --skip the slow tests";

/// The plain runs of the hunt that looks for a failure, and of the one that tries neighbouring conditions.
const HUNTING_RUNS: u32 = 50;
const NEIGHBOURING_RUNS: u32 = 4;

pub struct Judge<'a> {
    pub work_copy: &'a WorkCopy,
    /// The code before the change.
    pub base: State,
    /// As they are in `base`, so that a change cannot loosen them.
    pub settings: Settings,
    selection: Selection,
    filter: Filter,
    /// The flags as the user gave them, for replay commands.
    arguments: Vec<String>,
    pub seed: u64,
    /// The tests of the last hunt.
    pub known: Vec<TestReport>,
    known_flaky: BTreeSet<String>,
    survey: Survey,
    budget: Option<Duration>,
    /// When the first build ended.
    started: OnceCell<Instant>,
}

impl<'a> Judge<'a> {
    pub fn new(work_copy: &'a WorkCopy, base: State, subject: &Subject) -> Result<Judge<'a>> {
        sys::capture_builds();
        work_copy.switch_to(&base)?;
        let selection = work_copy.selection(&subject.selection);
        let mut settings = settings::load(&selection.start())?;
        prefer_copy_in_python(&mut settings, work_copy, &selection.start());
        let report = subject.report.as_ref();
        Ok(Judge {
            work_copy,
            base,
            settings,
            selection,
            filter: subject.filter.clone(),
            arguments: subject.selection.arguments(),
            seed: subject.seed,
            known: report.map(|report| report.tests.clone()).unwrap_or_default(),
            known_flaky: report.iter().flat_map(|report| report.findings()).map(|test| test.id.clone()).collect(),
            survey: Survey::default(),
            budget: subject.budget,
            started: OnceCell::new(),
        })
    }

    /// Builds `state`, and does some work on it between the project's `setup` and `teardown`.
    pub fn with_build<T>(
        &self,
        state: &State,
        only_test: Option<&str>,
        work: impl FnOnce(Build) -> Result<T>,
    ) -> Result<T> {
        self.work_copy.switch_to(state)?;
        let (scratch, settings) = (&Scratch::new()?, &self.settings);
        let query =
            Query { selection: &self.selection, filter: &self.filter, only_test, is_gate: false, settings, scratch };
        let suite = Suite::open(query)?;
        let deadline = self.budget.and_then(|budget| self.started.get_or_init(Instant::now).checked_add(budget));
        let work = || work(Build { executor: &Executor::new(&suite, settings, scratch), scratch, deadline });
        Hooks::new(settings, 0).around_all(work)
    }

    pub fn is_out_of_time(&self) -> bool {
        self.started.get().zip(self.budget).is_some_and(|(started, budget)| started.elapsed() >= budget)
    }

    pub fn command(&self, recipe: &Recipe) -> String {
        recipe.command(&self.arguments)
    }

    /// Hunts and diagnoses one test in the code before the change.
    pub fn hunt(&self, query: &str) -> Result<Report> {
        self.with_build(&self.base, Some(query), |build| self.focus(build, query, None, HUNTING_RUNS, true))
    }

    fn focus(&self, build: Build, query: &str, partner: Option<usize>, runs: u32, explains: bool) -> Result<Report> {
        let executor = build.executor;
        // Only the first slot's services have been set up.
        let has_slots = executor.suite.units.iter().any(|unit| self.settings.has_slots(executor.suite.env(unit)));
        let plan = HuntOptions {
            runs,
            seed: self.seed,
            jobs: if has_slots { Some(1) } else { self.settings.jobs.map(usize::from) },
            explains,
            partner,
            focus: Some(recipe::find(query, executor.suite.units.iter())?),
            selection: self.arguments.clone(),
            filter: self.filter.clone(),
            is_filtered: !self.filter.is_empty(),
            budget: build.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())),
            ..HuntOptions::default()
        };
        let (report, error) = hunt::hunt(executor, &plan, &OutFolder::lock(&self.work_copy.aside("hunt"))?)?;
        if report.stopped == Some(Stop::Budget) && report.findings().is_empty() {
            return Err(Problem::Incomplete(OUT_OF_TIME.to_owned()).into());
        }
        error.map_or(Ok(report), Err)
    }

    /// Measures the code before the change, once for any number of changes. `choose` is given the project's root and
    /// names the tests to reproduce. `only_test` spares the other units, for changes that cannot reach them.
    pub fn measure<'t>(
        &mut self,
        only_test: Option<&str>,
        choose: impl FnOnce(&Path) -> Vec<&'t TestReport>,
    ) -> Result<(PathBuf, Vec<Result<Reproduction, Ruling>>)> {
        let (root, survey, reproductions) = self.with_build(&self.base, only_test, |build| {
            let tests = choose(&build.executor.suite.root);
            let reproductions: Vec<_> = tests.iter().map(|test| self.reproduce(build, test)).collect::<Result<_>>()?;
            let is_needed = reproductions.iter().any(Result::is_ok);
            let survey = if is_needed { Survey::take(build, self.seed)? } else { Survey::default() };
            Ok((build.executor.suite.root.clone(), survey, reproductions))
        })?;
        self.survey = survey;
        Ok((root, reproductions))
    }

    fn reproduce(&self, build: Build, test: &TestReport) -> Result<Result<Reproduction, Ruling>> {
        let unknown = |why: String| Ok(Err(Ruling::of(Mark::Unknown, why)));
        let Some(recipe) = &test.recipe else {
            return unknown(format!(
                "it did not fail in {} of the code before the change",
                text::count(test.runs as usize, "run")
            ));
        };
        text::say(&format!("reproducing {}", text::one_line(&test.name)));
        let timed = |found| Ok(Reproduction { usual_time: experiments::usual_time(build, test)?, ..found });
        match trials::reproduce(build, recipe, self.seed).and_then(timed) {
            Ok(found) if found.has_failed() => Ok(Ok(found)),
            Ok(found) => unknown(format!(
                "the recorded failure did not happen in {} runs of the code before the change; hunt again, or name that code with --base",
                (found.exact + found.fresh).runs
            )),
            Err(error) if Exit::of(&error) == Exit::Interrupted => Err(error),
            Err(error) => unknown(format!("in the code before the change: {error:#}")),
        }
    }

    /// What can be told from the change's text alone.
    pub fn read(&self, test: &TestReport, changes: &[FileChange]) -> Ruling {
        cover_up::inspect(&cover_up::Evidence { top: &self.work_copy.top, changes, test, settings: &self.settings })
    }

    /// The whole verification. `measure` must have been called.
    pub fn rule(&self, test: &TestReport, before: Reproduction, after: &State) -> Result<Ruling> {
        let changes = self.work_copy.changes(&self.base, after)?;
        let mut ruling = self.read(test, &changes);
        let Some(recipe) = test.recipe.as_ref().filter(|_| ruling.holds()) else { return Ok(ruling) };
        let only_test = stays_in_unit(test, &changes).then_some(test.id.as_str());
        let tried = self.with_build(after, only_test, |build| {
            before.retry(build, recipe, self.seed, &|recipe| self.command(recipe), &mut ruling)?;
            if ruling.holds() {
                experiments::outlast(self, build, test, before, &mut ruling)?;
            }
            if ruling.holds() {
                self.try_neighbours(build, test, &mut ruling)?;
            }
            let others = ruling.holds().then(|| self.survey_others(build, only_test.is_none(), &mut ruling));
            Ok((others.transpose()?, build.executor.suite.root.clone()))
        });
        let compared = tried.and_then(|(others, root)| {
            others.map_or(Ok(()), |(count, suspects)| self.compare(count, &suspects, &mut ruling))?;
            let change = experiments::Change { judge: self, test, before, after, changes: &changes, root: &root };
            if ruling.holds() { change.weigh(&mut ruling) } else { Ok(()) }
        });
        match compared {
            Ok(()) => {}
            Err(error) if Exit::of(&error) == Exit::Interrupted => return Err(error),
            Err(error) => {
                // What built, listed and ran before the change must still do so.
                let mark = if Exit::of(&error) == Exit::NoSuite { Mark::Refused } else { Mark::Unknown };
                let message = format!("{error:#}");
                let (first, rest) = message.split_once('\n').unwrap_or((&message, ""));
                ruling.add(mark, format!("after the change, {}", first.trim_end_matches(':')));
                ruling.output = (!rest.is_empty()).then(|| rest.to_owned());
            }
        }
        ruling.checks.sort_by_key(|(mark, _)| *mark as u8);
        Ok(ruling)
    }

    /// Whether `state` builds, and passes the recorded trial of each test.
    pub fn replays_pass(&self, state: &State, tests: &[&TestReport]) -> Result<bool> {
        let passes = self.with_build(state, None, |build| {
            let failures = tests.iter().filter_map(|test| test.recipe.as_ref()).map(|recipe| build.run(recipe));
            Ok(failures.collect::<Result<Vec<_>>>()?.iter().all(Option::is_none))
        });
        passes.or_else(|error| if Exit::of(&error) == Exit::NoSuite { Ok(false) } else { Err(error) })
    }

    /// Hunts the changed test, which aims anew at whatever it now waits for, reads and shares.
    fn hunt_neighbours(&self, build: Build, test: &TestReport, explains: bool) -> Result<Report> {
        let executor = build.executor;
        let scheduled = test.recipe.as_ref().filter(|recipe| recipe.is_scheduled());
        let recorded = scheduled.map(|recipe| recipe.resolve(executor.suite.units.iter())).transpose()?;
        let partner = recorded.and_then(|(trial, test)| trial.tests.into_iter().find(|&other| other != test));
        let mut kinds = neighbouring_kinds(test);
        kinds.retain(|kind| !self.settings.without.contains(kind));
        let settings = Settings { only: Some(kinds.iter().copied().collect()), ..self.settings.clone() };
        let executor = &Executor::new(executor.suite, &settings, build.scratch);
        self.focus(Build { executor, ..build }, &test.id, partner, NEIGHBOURING_RUNS, explains)
    }

    /// Diagnoses what is left of a test's flakiness in `state`. `None` if the hunt could not be finished.
    pub fn diagnose_rest(&self, test: &TestReport, state: &State) -> Result<Option<Report>> {
        text::say("looking for the cause of the failure that is left");
        match self.with_build(state, Some(&test.id), |build| self.hunt_neighbours(build, test, true)) {
            Err(error) if Exit::of(&error) == Exit::Interrupted => Err(error),
            report => Ok(report.ok()),
        }
    }

    fn try_neighbours(&self, build: Build, test: &TestReport, ruling: &mut Ruling) -> Result<()> {
        text::say("hunting the changed test under neighbouring conditions");
        let report = self.hunt_neighbours(build, test, false)?;
        let again = &report.tests[report.position(&test.id)?];
        let used = report.conditions.iter().filter(|used| used.trials > 0).map(|used| used.name.to_string());
        let used = used.collect::<Vec<_>>().join(", ");
        match again.verdict {
            Verdict::Passed
                if again.escaped_the_scheduler && test.recipe.as_ref().is_some_and(Recipe::is_scheduled) =>
            {
                let why =
                    "the scheduler that found the failure cannot run the changed test, so no other schedule was tried";
                ruling.add(Mark::Unknown, why.to_owned());
            }
            Verdict::Passed => {
                ruling.add(Mark::Passed, format!("it passed {} runs under neighbouring conditions: {used}", again.runs))
            }
            Verdict::Flaky | Verdict::Broken => {
                let replay = again.replay.as_deref().unwrap_or_default();
                ruling.add(Mark::Refused, format!("it still fails under a neighbouring condition: {replay}"));
                ruling.is_partial = true;
                ruling.output = again.failure.as_ref().map(|failure| failure.output.clone());
            }
            Verdict::Unconfirmed => {
                let what = format!(
                    "it failed {} of {} runs under neighbouring conditions, but not on a quiet machine",
                    again.failures, again.runs
                );
                ruling.add(Mark::Review, what);
            }
            Verdict::NotRun | Verdict::Skipped => {
                return Err(Problem::NoSuite(format!("{} did not run", test.name)).into());
            }
        }
        Ok(())
    }
}

/// Whether the change is only to test code in the test's own Rust file, which no other binary is built from.
pub fn stays_in_unit(test: &TestReport, changes: &[FileChange]) -> bool {
    let is_own =
        |change: &FileChange| test.file.as_ref().is_some_and(|file| Path::new(&change.after.path).ends_with(file));
    test.language == Language::Rust
        && changes.iter().all(|change| is_own(change) && change.before.product() == change.after.product())
}

fn neighbouring_kinds(test: &TestReport) -> BTreeSet<Kind> {
    let related: &[Kind] = match test.cause() {
        Cause::Polluted | Cause::NeedsSetup | Cause::Leftover | Cause::Contention | Cause::Port => &[Kind::Pair],
        Cause::Race => &[Kind::Schedule, Kind::Preempt, Kind::Stall],
        Cause::Timing | Cause::Unknown => &[Kind::Stall],
        Cause::Clock | Cause::Timezone => &[Kind::Clock, Kind::Zone],
        Cause::DirOrder => &[Kind::Listing],
        Cause::Environment => &[Kind::Locale, Kind::Cpus],
        Cause::Network | Cause::Randomness => &[],
    };
    let recorded = test.recipe.iter().flat_map(|recipe| &recipe.conditions).map(Condition::kind);
    // A schedule's number of CPUs is only there to keep it the same.
    let recorded =
        recorded.filter(|&kind| kind != Kind::Cpus || !test.recipe.as_ref().is_some_and(Recipe::is_scheduled));
    recorded.chain(related.iter().copied()).chain([Kind::Order, Kind::Parallel, Kind::Leftover]).collect()
}

/// An editable install leads to the user's tree, where the change is not, or is already.
fn prefer_copy_in_python(settings: &mut Settings, work_copy: &WorkCopy, start: &Path) {
    let root = crate::settings::committed::root(start);
    if !["pyproject.toml", "setup.py", "setup.cfg"].iter().any(|name| root.join(name).exists()) {
        return;
    }
    let given = settings.env.get("PYTHONPATH").map(Into::into).or_else(|| std::env::var_os("PYTHONPATH"));
    let moved = |path: PathBuf| if path.starts_with(&work_copy.original) { work_copy.inside(&path) } else { path };
    let own = if root.join("src").is_dir() { root.join("src") } else { root };
    let paths = given.iter().flat_map(std::env::split_paths).map(moved).chain([own]);
    if let Ok(joined) = std::env::join_paths(paths) {
        settings.env.insert("PYTHONPATH".to_owned(), joined.to_string_lossy().into_owned());
    }
}
