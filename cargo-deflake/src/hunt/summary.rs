//! Turns what the core knows into the report.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use clap::ValueEnum;

use super::TestIndex;
use super::core::{Core, Entry, Hunt, Ledger, Scheduling, may_run_alone};
use crate::diagnose::{self, Doubt, Margin};
use crate::exec::{Executor, Run};
use crate::model::schedule::thread_name;
use crate::model::{Condition, Failure, Kind, Resource, Status, Trial, seed};
use crate::recipe::Recipe;
use crate::report::{self, ConditionUse, Diagnosis, Machine, Report, Stop, TestReport, Verdict, terminal};
use crate::settings::Span;
use crate::shard::ShardRecord;
use crate::stats::Tally;
use crate::{git, sys, text};

/// A shard that takes more of its budget than this has had to leave work out.
const USABLE_BUDGET: f64 = 0.8;

pub struct Summary<'a> {
    pub hunt: &'a Hunt<'a>,
    pub executor: &'a Executor<'a>,
    pub started: Instant,
    pub diagnoses: HashMap<TestIndex, Written>,
    /// The plain and the provoked runs that came from the hunt which this one resumes.
    pub resumed: HashMap<TestIndex, [Tally; 2]>,
    /// The findings that have been printed in full.
    pub printed: HashSet<TestIndex>,
    pub notes: BTreeSet<String>,
}

pub struct Written {
    pub diagnosis: Diagnosis,
    pub lacks_debug_information: bool,
}

impl Summary<'_> {
    pub fn check_order(&mut self, runs: &[Run]) {
        for run in runs.iter().filter(|run| run.trial.threads == 1 && run.trial.tests.len() > 1) {
            let unit = &self.hunt.units[run.trial.unit];
            // A crash may cost some tests their turn, but the rest must keep their order.
            let mut asked = unit.contiguous(&run.trial.tests).into_iter();
            let promises_order = !(unit.abilities.is_order_loose || unit.abilities.runs_whole);
            if promises_order && !run.started().all(|real| asked.any(|test| test == real)) {
                let loss = "so failures that depend on order may be missed or not replay";
                self.notes.insert(format!("the tests of {} did not run in the order asked for, {loss}", unit.id));
            }
        }
    }

    /// Findings as they stand, while the hunt goes on. Each comes with whether its cause is looked for.
    pub fn findings(&mut self, ledger: &Ledger, tests: &BTreeMap<TestIndex, bool>) -> String {
        let report = Report {
            tests: tests.keys().map(|&test| self.describe(test, ledger.entry(test))).collect(),
            ..Report::default()
        };
        let all = || self.hunt.units.iter().flat_map(|unit| &unit.tests);
        self.printed.extend(tests.keys());
        terminal::early_findings(
            &report,
            &|test| all().filter(|other| other.name == test.name).count() > 1,
            tests.values().all(|&explains| explains),
        )
    }

    pub fn report(&self, core: &Core, stop: Option<Stop>) -> Report {
        let (hunt, ledger, suite, options) = (self.hunt, &core.ledger, self.executor.suite, self.hunt.options);
        let all =
            (0..hunt.units.len()).flat_map(|unit| (0..hunt.units[unit].tests.len()).map(move |test| (unit, test)));
        let is_short = |test: TestIndex| {
            let entry = ledger.entry(test);
            !entry.is_dropped() && entry.hangs == 0 && entry.total().runs + entry.skips < hunt.shares[test.0].count()
        };
        let has_trouble = ledger.units.iter().any(|unit| matches!(unit.trouble, Some((_, true))));
        let stopped = stop.or_else(|| match hunt.targets().any(is_short) {
            _ if has_trouble => Some(Stop::Error),
            _ if core.has_answer() => None,
            true if options.fail_fast && ledger.has_failure() => Some(Stop::FailFast),
            true if options.budget.is_some() => Some(Stop::Budget),
            is_short => is_short.then_some(Stop::Error),
        });
        let is_listed = |kind: &&Kind| {
            let is_possible = || suite.units.iter().any(|unit| unit.abilities.conditions.contains(kind));
            **kind != Kind::TestSeed && (!Kind::OF_SOME_RUNNERS.contains(kind) || is_possible())
        };
        let commit = git::commit(&suite.root);
        Report {
            format: report::FORMAT,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            seed: options.seed,
            started: hunt.date,
            seconds: self.started.elapsed().as_secs_f64(),
            runs: options.runs,
            dirty: commit.is_some() && git::is_dirty(&suite.root),
            commit,
            selection: options.selection.clone(),
            filter: options.filter.clone(),
            stopped,
            shard: self.shard(core, stopped),
            machine: Machine {
                os: std::env::consts::OS.to_owned(),
                arch: std::env::consts::ARCH.to_owned(),
                cpus: hunt.cpus,
                toolchains: suite.toolchains.clone(),
                limits: sys::resource_limits(),
            },
            conditions: Kind::value_variants()
                .iter()
                .filter(is_listed)
                .map(|&kind| self.condition_use(ledger, kind))
                .collect(),
            notes: [
                suite.notes.clone(),
                Vec::from_iter(self.notes.clone()),
                self.executor.notes(),
                self.notes_on(core, stopped),
            ]
            .concat(),
            tests: all.filter(|&test| hunt.judges(test)).map(|test| self.describe(test, ledger.entry(test))).collect(),
        }
    }

    fn notes_on(&self, core: &Core, stopped: Option<Stop>) -> Vec<String> {
        let (hunt, ledger, options) = (self.hunt, &core.ledger, self.hunt.options);
        let troubles =
            hunt.units.iter().zip(&ledger.units).filter_map(|(unit, known)| Some((unit, known.trouble.as_ref()?)));
        let mut notes: Vec<_> =
            troubles.map(|(unit, (what, _))| format!("{}: {}", unit.id, text::clip(what.trim_end(), 2000))).collect();
        for test in hunt.targets().filter(|&test| ledger.entry(test).verdict() == Verdict::NotRun) {
            let stuck = ledger.entry(test).suspicion.iter().filter(|it| it.status == Status::TimedOut);
            let name = &hunt.test(test).name;
            notes.extend(stuck.map(|it| format!("{name} was {}; if it hangs, a --timeout gets past it", it.message)));
        }
        let sharing: Vec<_> =
            hunt.targets().filter(|&test| options.focus.is_none() && may_run_alone(hunt, ledger, test)).collect();
        let alone = sharing.iter().filter(|&&test| ledger.entry(test).has_run_alone).count();
        let all = text::count(sharing.len(), "test");
        notes.extend((!sharing.is_empty()).then(|| format!("{alone} of {all} that share a process also ran alone")));
        notes.extend(self.note_on_schedules(ledger).into_iter().chain(self.note_on_long_sleeps(ledger)));
        let remedy = match (options.budget, options.focus) {
            (Some(_), _) => "; a larger --budget runs more",
            (None, None) => "; a larger --runs buys more, and so does `explain` for one test",
            (None, Some(_)) => "",
        };
        let is_cut = core.aimed.unrun() > 0 && matches!(stopped, None | Some(Stop::Budget)) && !core.has_answer();
        notes
            .extend(is_cut.then(|| {
                format!("{} did not fit in the time{remedy}", text::count(core.aimed.unrun(), "aimed trial"))
            }));
        notes
    }

    fn note_on_schedules(&self, ledger: &Ledger) -> Option<String> {
        let (mut searched, mut pending, mut fallbacks) = (0, 0, BTreeMap::<_, Vec<&str>>::new());
        for test in self.hunt.targets().filter(|&test| ledger.entry(test).known.footprint.threads > 0) {
            match ledger.entry(test).scheduling {
                Scheduling::Searched => searched += 1,
                Scheduling::Pending => pending += 1,
                Scheduling::FellBack(why) => fallbacks.entry(why).or_default().push(&self.hunt.test(test).name),
            }
        }
        let all = searched + pending + fallbacks.values().map(Vec::len).sum::<usize>();
        let reason = |(why, names): (&diagnose::Fallback, &Vec<&str>)| {
            format!("; {} {}, and got naps instead ({})", names.len(), why.describe(), text::some_of(names, 3))
        };
        let reasons: String = fallbacks.iter().map(reason).collect();
        (pending < all).then(|| {
            format!("{searched} of {} with threads ran under the scheduler{reasons}", text::count(all, "test"))
        })
    }

    /// A margin is given for a sleep of up to a second. No stall has outlasted any other.
    fn note_on_long_sleeps(&self, ledger: &Ledger) -> Option<String> {
        let describe = |test: TestIndex| {
            let entry = ledger.entry(test);
            let (sleep, footprint) = (entry.known.sleep(), &entry.known.footprint);
            let is_scheduled = entry.scheduling == Scheduling::Searched && !footprint.has_outsiders();
            let is_searched = (is_scheduled || entry.had_long_stalls) && sleep < diagnose::LONGEST_MARGIN;
            let is_untried =
                footprint.is_concurrent() && sleep >= self.hunt.max_stall && !is_searched && entry.margin.is_none();
            (is_untried && entry.verdict() == Verdict::Passed && self.hunt.switches().allows(Kind::Stall))
                .then(|| format!("{} ({})", self.hunt.test(test).name, text::duration(sleep)))
        };
        let names: Vec<String> = self.hunt.targets().filter_map(describe).collect();
        (!names.is_empty()).then(|| {
            format!("no stall outlasted the sleep of {}; a longer --max-stall would", text::some_of(&names, 5))
        })
    }

    /// The replay and the failure that a finding shows.
    fn shown(&self, (unit, test): TestIndex, entry: &Entry) -> Option<(Recipe, Failure)> {
        if let Some(evidence) = &entry.evidence {
            return Some((evidence.recipe.clone(), evidence.failure.clone()));
        }
        let (witnesses, is_whole) = (entry.ranked_witnesses(), !self.hunt.options.is_filtered);
        let best = witnesses.first()?;
        if entry.has_only_failed() {
            let alone = Trial::serial(unit, vec![test], best.trial.seed);
            return Some((Recipe::of(&self.hunt.units[unit], &alone, test, is_whole), best.failure.clone()));
        }
        let (unit, footprint) = (&self.hunt.units[unit], &entry.known.footprint);
        diagnose::plain_replay(unit, test, &Vec::from_iter(&witnesses), footprint, entry.rate_in(best), is_whole)
    }

    fn describe(&self, index: TestIndex, entry: &Entry) -> TestReport {
        let (unit, written) = (&self.hunt.units[index.0], self.diagnoses.get(&index));
        let test = &unit.tests[index.1];
        let verdict = if test.skipped.is_some() { Verdict::Skipped } else { entry.verdict() };
        let (recipe, failure) = verdict.is_finding().then(|| self.shown(index, entry)).flatten().unzip();
        // Without its limit, the replay of a hang would wait for minutes, and that of a slow test would pass.
        let has_hung = failure.as_ref().is_some_and(|failure| failure.status == Status::TimedOut);
        let limit = || Span(Duration::from_millis(self.executor.usual_timeout(unit, test).as_millis().max(1) as u64));
        let recipe =
            recipe.map(|recipe| Recipe { timeout: (has_hung && !recipe.is_scheduled()).then(limit), ..recipe });
        let margin = entry.margin.as_deref().filter(|_| verdict == Verdict::Passed);
        let only_in_shared_process = recipe.as_ref().is_some_and(|recipe| needs_shared_process(entry, recipe));
        let mut report = TestReport {
            resumed: self.resumed.get(&index).copied().unwrap_or_default(),
            was_printed: self.printed.contains(&index),
            escaped_the_scheduler: (entry.known.footprint.threads > 0 && entry.scheduling != Scheduling::Searched)
                || (self.hunt.options.partner.is_some() && entry.beside_partner != Scheduling::Searched),
            only_in_shared_process,
            advisory: only_in_shared_process && !self.hunt.switches().asks_for(Kind::SharedProcess, test),
            id: test.id.clone(),
            name: test.name.clone(),
            unit: unit.id.clone(),
            language: unit.language,
            file: test.file.clone(),
            line: test.line,
            verdict,
            chances: Some(entry.chances),
            margin_ms: margin.map(|margin| margin.stall.as_millis() as u64),
            seconds: entry.mean_time().as_secs_f64(),
            note: test
                .skipped
                .clone()
                .or(margin.map(room))
                .or_else(|| self.note(entry, verdict, failure.as_ref(), written)),
            failure: failure.or_else(|| entry.suspicion.clone()),
            replay: recipe.as_ref().map(|recipe| recipe.command(&self.hunt.options.selection)),
            recipe,
            diagnosis: written.map(|written| written.diagnosis.clone()),
            ..TestReport::default()
        };
        report.set_tallies(entry.plain, entry.provoked);
        let record = || format!("this hunt: failed {} plain runs and {} provoked ones", entry.plain, entry.provoked);
        report.diagnosis.iter_mut().for_each(|diagnosis| diagnosis.context.record.push(record()));
        report
    }

    fn note(
        &self,
        entry: &Entry,
        verdict: Verdict,
        shown: Option<&Failure>,
        written: Option<&Written>,
    ) -> Option<String> {
        let (settings, servers) = (self.hunt.settings, Vec::from_iter(&entry.known.footprint.servers));
        let is_reset = settings.before_run.is_some() || settings.after_run.is_some();
        // A host on the internet is not the team's to reset.
        let is_foreign = entry.known.footprint.goes_online() && !entry.known.footprint.uses_private_server();
        let is_proved = entry.evidence.as_ref().is_some_and(|evidence| evidence.is_proved());
        let other = entry
            .witnesses
            .iter()
            .find(|it| verdict == Verdict::Flaky && shown.is_some_and(|shown| !shown.resembles(&it.failure)));
        let Tally { runs, failures } = entry.total();
        Some(match (entry.doubt, entry.dismissed.last()) {
            _ if entry.needs_bare => "it fails under the probe and passes without, so it ran alone and unprovoked".to_owned(),
            (Some(Doubt::ReusedSeed), _) => "it stores random values, and failed only on meeting those of an earlier run with the same seed".to_owned(),
            (Some(Doubt::Fallout), _) => "it failed only in the wake of another test's provoked failure".to_owned(),
            (_, Some(Kind::Clock)) => "it fails under any moved clock, so those runs are left out".to_owned(),
            (_, Some(Kind::FileTimes)) => "it fails under any rounding of file times, so those runs are left out".to_owned(),
            (_, Some(kind)) => format!("it fails in the build for {kind} even with nothing provoked, so that was left out"),
            _ if written.is_some_and(|it| it.lacks_debug_information) => "the build has no debug information, so no lines are named; `debug = 1` is enough".to_owned(),
            _ if !(servers.is_empty() || is_foreign || is_reset || is_proved) && entry.plain.failures > 0 => format!(
                "it uses {}, and nothing resets that between runs; with a `before-run` command that does, deflake can \
                 name a test that leaves data there, and give a replay that starts clean",
                text::some_of(&servers, 3)
            ),
            _ if other.is_some() => {
                let other = other?;
                let under = other.trial.conditions.first().map(|condition| format!(" ({})", condition.describe()));
                format!("it also failed in another way{}: {}", under.unwrap_or_default(), other.failure.message)
            }
            _ if verdict != Verdict::Unconfirmed => return None,
            _ if entry.suspicion.as_ref().is_some_and(|it| failures == 0 && it.status == Status::TimedOut) => "it may hang; hunt it with a longer --budget, or a shorter --timeout".to_owned(),
            _ if failures == 0 => "the process died while it and other tests were running, and did not when they were rerun one by one".to_owned(),
            _ if failures == runs => "it failed every time, but the hunt ended before it could be tried alone".to_owned(),
            _ if !entry.is_settled => "the hunt ended before its failure could be checked; try its replay, or `explain`".to_owned(),
            _ => "it failed, but never again in a new process with no other trial running, so the hunt itself may have been the cause".to_owned(),
        })
    }

    fn condition_use(&self, ledger: &Ledger, name: Kind) -> ConditionUse {
        let (trials, unavailable) = (ledger.trials.get(&name).copied().unwrap_or(0), ledger.unavailable.get(&name));
        let is_possible = self.hunt.units.iter().any(|unit| unit.abilities.conditions.contains(&name));
        let note = match unavailable {
            Some(why) => Some(format!("could not run{}: {why}", if trials > 0 { " for every test" } else { "" })),
            None if trials > 0 => None,
            None if !self.hunt.switches().allows(name) => Some("switched off".to_owned()),
            None if !is_possible => Some("not available for these tests on this machine".to_owned()),
            None if name == Kind::Offline => Some("runs only on request, or to explain a failure".to_owned()),
            None if name == Kind::WholeSeconds => Some("runs only on request".to_owned()),
            None => Some("no test called for it".to_owned()),
        };
        ConditionUse { name, trials, note, could_not_run: unavailable.is_some() }
    }

    fn shard(&self, core: &Core, stopped: Option<Stop>) -> Option<ShardRecord> {
        let (hunt, part) = (self.hunt, self.hunt.options.shard?);
        let tests = hunt.units.iter().flat_map(|unit| &unit.tests);
        let suite = seed::derive(0, "suite", tests.fold(0, |all, test| all.wrapping_add(test.key)));
        let load = match (stopped, hunt.options.budget) {
            (Some(Stop::Budget), _) => Some(1.0 / core.share_of_rounds().clamp(1e-6, 0.999)),
            (None, Some(budget)) => Some(self.started.elapsed().div_duration_f64(budget) / USABLE_BUDGET),
            _ => None,
        };
        let pieces = u64::from(hunt.options.runs) * hunt.units.len() as u64;
        Some(ShardRecord { part, suite, needed: load.map(|load| part.needed(load, pieces)) })
    }
}

/// Whether all that is known of a failure needs tests to share a process, which the project's runner never has them do.
fn needs_shared_process(entry: &Entry, recipe: &Recipe) -> bool {
    // Files and ports were seen to be shared while each test had a process of its own.
    let crosses_processes = |condition: &Condition| {
        matches!(
            condition,
            Condition::Pair { resource: Resource::Path(_) | Resource::Port(_) | Resource::FreePort, .. }
        )
    };
    let needs_it = |all: &[Condition]| all.contains(&Condition::SharedProcess) && !all.iter().any(crosses_processes);
    entry.plain.failures == 0
        && needs_it(&recipe.conditions)
        && entry.witnesses.iter().all(|witness| needs_it(&witness.trial.conditions))
}

fn room(Margin { thread, stall, failure }: &Margin) -> String {
    let place = failure.location.as_ref().map(|place| format!(" ({place})")).unwrap_or_default();
    let late = thread.map_or("a thread or a timer".to_owned(), thread_name);
    format!("passes, but fails if {late} is {} ms late{place}", stall.as_millis())
}
