//! What is known about each test. Its size depends on the number of tests, not on the number of runs.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::{Hunt, News};
use crate::diagnose::{Class, Doubt, Evidence, Fallback, Known, Margin, Witness};
use crate::exec::Run;
use crate::hunt::TestIndex;
use crate::model::{Failure, Footprint, Kind, Outcome, Status, Trial};
use crate::plan::{self, Purpose, Task};
use crate::probe;
use crate::report::Verdict;
use crate::stats::Tally;

/// Of one failure in one class, and in all.
const WITNESSES_ALIKE: usize = 2;
const MOST_WITNESSES: usize = 24;
/// Each hang costs a whole timeout, so a test is dropped after this many.
const MOST_HANGS: u32 = 2;
/// A test that the end of the budget stops counts as hanging after this long, and this many of its usual runs.
const HANG: (Duration, u32) = (Duration::from_secs(2), 20);
const CHECKS_OF_TROUBLE: u32 = 12;

#[derive(Default)]
pub struct Entry {
    pub plain: Tally,
    pub provoked: Tally,
    /// The part of `provoked` that ran under each kind of condition.
    pub by_kind: BTreeMap<Kind, Tally>,
    /// The rounds that it has had, and how many of those were independent samples of the project's own runs.
    pub rounds: u32,
    pub chances: u32,
    pub plain_time: Duration,
    pub skips: u32,
    pub hangs: u32,
    pub has_run_alone: bool,
    pub known: Known,
    /// Its trials must not overlap others for which this holds.
    pub is_hazard: bool,
    pub witnesses: Vec<Witness>,
    /// A crash or a hang in which it had a part, and that gave it no result.
    pub suspicion: Option<Failure>,
    /// The probe changes its result, so it runs without.
    pub needs_bare: bool,
    pub evidence: Option<Evidence>,
    /// That is of another failure than the one that is sought.
    pub is_beside_the_point: bool,
    pub doubt: Option<Doubt>,
    /// Conditions that it cannot stand even when they are made harmless.
    pub dismissed: Vec<Kind>,
    /// A patient search has had all the time that it wanted.
    pub is_settled: bool,
    pub scheduling: Scheduling,
    /// The same beside the hunt's partner, in the worse of their two orders.
    pub beside_partner: Scheduling,
    pub margin: Option<Box<Margin>>,
    pub had_long_stalls: bool,
}

/// What the scheduler has made of a test.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scheduling {
    #[default]
    Pending,
    Searched,
    FellBack(Fallback),
}

#[derive(Default)]
pub struct UnitEntry {
    pub tests: Vec<Entry>,
    /// The numbered paths that two tests used in one run.
    pub shared_numbered: HashSet<String>,
    /// The least that a fork and a new process have cost beside their tests.
    pub starts: [Option<Duration>; 2],
    /// What failed outside the tests in a whole run, and whether no other trial was running then.
    pub trouble: Option<(String, bool)>,
    checks_of_trouble: u32,
}

#[derive(Default)]
pub struct Ledger {
    pub units: Vec<UnitEntry>,
    /// The tests that have ever failed.
    pub doubtful: BTreeSet<TestIndex>,
    pub trials: BTreeMap<Kind, u32>,
    /// Why a condition could not run.
    pub unavailable: BTreeMap<Kind, String>,
}

impl Ledger {
    pub fn new(hunt: &Hunt) -> Ledger {
        let unit = |index: usize| {
            let footprint =
                Arc::new(if hunt.units[index].abilities.probed { Footprint::default() } else { Footprint::unknown() });
            let entry = |test| Entry {
                is_hazard: is_hazard(hunt, (index, test), &footprint),
                known: Known { footprint: Arc::clone(&footprint), ..Known::default() },
                ..Entry::default()
            };
            UnitEntry { tests: (0..hunt.units[index].tests.len()).map(entry).collect(), ..UnitEntry::default() }
        };
        Ledger { units: (0..hunt.units.len()).map(unit).collect(), ..Ledger::default() }
    }

    pub fn entry(&self, (unit, test): TestIndex) -> &Entry {
        &self.units[unit].tests[test]
    }

    /// Whether a test has failed, and the hunt has not been found to be the cause.
    pub fn has_failure(&self) -> bool {
        let is_cleared = |entry: &Entry| entry.evidence.is_none() && (entry.is_settled || entry.doubt.is_some());
        self.doubtful.iter().map(|&test| self.entry(test)).any(|entry| entry.total().failures > 0 && !is_cleared(entry))
    }

    /// Whether the test's threads are still to be scheduled.
    pub fn awaits_schedules(&self, hunt: &Hunt, (unit, test): TestIndex) -> bool {
        let entry = self.entry((unit, test));
        entry.known.footprint.threads > 0
            && entry.scheduling == Scheduling::Pending
            && hunt.allows((unit, test), Kind::Schedule)
            && !self.unavailable.contains_key(&Kind::Schedule)
    }

    pub fn entry_mut(&mut self, (unit, test): TestIndex) -> &mut Entry {
        &mut self.units[unit].tests[test]
    }

    /// What it costs to start a trial. Only under a budget is that measured, since a busy machine would change the plan.
    pub fn start(&self, hunt: &Hunt, unit: usize, is_fresh: bool) -> Duration {
        let abilities = &hunt.units[unit].abilities;
        let usual = abilities.fork.filter(|_| !is_fresh);
        let measured = self.units[unit].starts[usize::from(usual.is_none())].filter(|_| hunt.options.budget.is_some());
        measured.or(usual).unwrap_or(abilities.start)
    }

    pub fn cost(&self, hunt: &Hunt, task: &Task) -> Duration {
        let unit = task.trial.unit;
        task.trial.cost(&hunt.units[unit], self.start(hunt, unit, task.is_fresh), |test| {
            self.entry((unit, test)).known.time_in(&task.trial)
        })
    }

    /// Adds the runs of one task. Returns the tests that have now both passed and failed for the first time.
    pub fn record<'a>(&mut self, hunt: &Hunt, task: &Task, runs: &[Run], was_quiet: bool) -> Vec<News<'a>> {
        let (index, unit, mut suspects) = (task.trial.unit, &hunt.units[task.trial.unit], Vec::new());
        let is_fresh = task.is_fresh || unit.abilities.fork.is_none();
        task.kind().inspect(|&kind| *self.trials.entry(kind).or_default() += 1);
        // Backtraces and snapshots are no part of a replay, so what fails with them is no evidence.
        if task.purpose == Purpose::Exploration || task.locates {
            return suspects;
        }
        let earlier = runs.iter().filter_map(|run| run.failed_earlier.as_deref()).map(|run| (run, true));
        for (run, is_earlier) in earlier.chain(runs.iter().map(|run| (run, false))) {
            let (trial, mut order) = (Arc::new(run.trial.clone()), None);
            let as_it_ran = unit.abilities.is_order_loose.then(|| Arc::new(trial.with_tests(run.started().collect())));
            if task.purpose != Purpose::Experiment && trial.schedule().is_none() {
                self.learn(hunt, run, is_fresh);
            }
            for outcome in &run.outcomes {
                let entry = &mut self.units[index].tests[outcome.test];
                // A search counts the runs of its own test, and other runs matter only for a failure that is news.
                let is_news = outcome.failure.is_some() && entry.total().failures == 0;
                let is_void = entry.needs_bare != task.is_bare
                    || entry.dismissed.iter().any(|&kind| trial.condition(kind).is_some());
                if task.purpose == Purpose::Experiment && was_quiet && is_fresh && trial.is_plain() && !is_void {
                    outcome.failure.iter().for_each(|failure| entry.confirm(failure));
                }
                if is_void || ((is_earlier || task.purpose == Purpose::Experiment) && !is_news) {
                    continue;
                }
                let was_mixed = entry.is_mixed();
                entry.count(outcome, as_it_ran.as_ref().unwrap_or(&trial), task, is_earlier);
                if let Some(failure) = outcome.failure.as_deref() {
                    let was_quiet = was_quiet && is_fresh;
                    if let Some(at) = entry.place_for(&trial, failure, was_quiet) {
                        let order = Arc::clone(order.get_or_insert_with(|| Arc::new(run.started().collect())));
                        let beside = if trial.threads > 1 { run.company(outcome.test).1 } else { Vec::new() };
                        let (trial, failure, is_plain) = (Arc::clone(&trial), failure.clone(), task.is_plain());
                        entry.witnesses.splice(
                            at,
                            [Witness { trial, order, beside, failure, is_plain, was_quiet, is_tried: false }],
                        );
                    }
                    self.doubtful.insert((index, outcome.test));
                }
                let is_suspect = entry.is_mixed() && !was_mixed && hunt.judges((index, outcome.test));
                suspects.extend(is_suspect.then(|| News::Suspect((index, outcome.test), task.trial.clone())));
            }
            self.record_rest(task, run, runs);
            // A plugin may object to a part of a suite, so only a whole run can show that the project's own would fail.
            let is_whole = trial.is_plain() && trial.tests.len() == unit.runnable().count();
            let known = &mut self.units[index].trouble;
            if let Some(trouble) =
                run.trouble.as_ref().filter(|_| trial.is_plain() && !matches!(known, Some((_, true))))
            {
                *known = Some((trouble.clone(), was_quiet && is_fresh && is_whole));
            }
        }
        suspects
    }

    /// What may be a test's doing and gave it no result.
    fn record_rest(&mut self, task: &Task, run: &Run, runs: &[Run]) {
        let entries = &mut self.units[run.trial.unit].tests;
        let has_crashed =
            |&test: &usize| runs.iter().filter_map(|run| run.outcome(test)).any(|it| it.status == Status::Crashed);
        if let Some((running, failure)) =
            run.unattributed.as_ref().filter(|(running, _)| task.is_plain() && !running.iter().any(has_crashed))
        {
            running.iter().for_each(|&test| entries[test].suspicion = Some(failure.clone()));
        }
        for &(test, time) in run.unfinished.iter().filter(|_| task.limit.is_none()) {
            let entry = &mut entries[test];
            if time > HANG.0.max((entry.mean_time() + run.trial.pause()) * HANG.1) && !entry.has_only_failed() {
                let [time, usual] = [time, entry.mean_time()].map(crate::text::duration);
                let usual = if entry.plain.runs > 0 { format!("; it usually takes {usual}") } else { String::new() };
                let why = format!("still running after {time} when the budget ended{usual}");
                entry.suspicion = Some(Failure::from_output(Status::TimedOut, why));
            }
        }
    }

    fn learn(&mut self, hunt: &Hunt, run: &Run, is_fresh: bool) {
        let (index, unit) = (run.trial.unit, &hunt.units[run.trial.unit]);
        let known = &mut self.units[index];
        if !run.was_cut_short && run.trial.earlier.is_empty() && run.elapsed > Duration::ZERO {
            let starts = if run.trial.is_split(unit) { run.trial.tests.len() as u32 } else { 1 };
            let workers = run.trial.threads.min(run.outcomes.len()).max(1) as u32;
            let tests = run.outcomes.iter().map(|outcome| outcome.duration).sum::<Duration>() / workers;
            let (start, least) = (run.elapsed.saturating_sub(tests) / starts, &mut known.starts[usize::from(is_fresh)]);
            *least = Some(least.map_or(start, |least| least.min(start)));
        }
        let mut first_users = HashMap::new();
        for (test, seen) in
            run.touches.first().into_iter().flat_map(|_| probe::footprints(unit, &run.trial.tests, &run.touches))
        {
            for part in seen.resources.keys().filter_map(plan::numbered_part) {
                let has_own_process = run.trial.is_split(unit) && part.contains("$PID");
                if *first_users.entry(part.to_owned()).or_insert(test) != test && !has_own_process {
                    known.shared_numbered.insert(part.to_owned());
                }
            }
            let entry = &mut known.tests[test];
            Arc::make_mut(&mut entry.known.footprint).merge(seen);
            entry.is_hazard = is_hazard(hunt, (index, test), &entry.known.footprint);
        }
    }

    /// Runs again, with nothing beside it, a round that failed outside its tests.
    pub fn check_of_trouble(&mut self, task: &Task, runs: &[Run]) -> Vec<Task> {
        let unit = &mut self.units[task.trial.unit];
        let is_open = matches!(unit.trouble, Some((_, false))) && unit.checks_of_trouble < CHECKS_OF_TROUBLE;
        if !(is_open && matches!(task.purpose, Purpose::Round { .. }) && runs.iter().any(|run| run.trouble.is_some())) {
            return Vec::new();
        }
        unit.checks_of_trouble += 3;
        vec![Task { is_quiet: true, is_fresh: true, ..Task::new(task.trial.clone(), Purpose::Experiment) }; 3]
    }
}

fn is_hazard(hunt: &Hunt, (unit, test): TestIndex, footprint: &Footprint) -> bool {
    let (needs, settings) = (&hunt.units[unit].tests[test].needs, hunt.settings);
    let has_hooks = settings.before_run.is_some() || settings.after_run.is_some();
    let shares_server = !hunt.has_slots[unit] && (has_hooks || needs.is_rationed || !footprint.servers.is_empty());
    shares_server || needs.has_set_up || footprint.changes_the_machine()
}

impl Entry {
    pub fn total(&self) -> Tally {
        self.plain + self.provoked
    }

    pub fn is_mixed(&self) -> bool {
        self.total().failures > 0 && self.total().passes() > 0
    }

    pub fn has_only_failed(&self) -> bool {
        self.total().failures > 0 && self.total().passes() == 0
    }

    pub fn is_dropped(&self) -> bool {
        self.needs_bare || self.hangs >= MOST_HANGS || (self.hangs > 0 && self.has_only_failed())
    }

    /// Its cause is known for good.
    pub fn is_explained(&self) -> bool {
        self.evidence.as_ref().is_some_and(Evidence::is_final) && !self.is_beside_the_point
    }

    /// Its finding rests on a stall or on luck, and a failure has been seen since that needs neither.
    pub fn has_better_witness(&self) -> bool {
        let has = |class| self.witnesses.iter().any(|it| !it.is_tried && Class::of(&it.trial) == class);
        self.evidence.as_ref().is_some_and(|it| {
            (has(Class::Scheduled) && (it.may_be_sharpened() || it.is_by_luck()))
                || (has(Class::Pair) && it.is_by_luck())
        })
    }

    pub fn mean_time(&self) -> Duration {
        self.plain_time / self.plain.runs.max(1)
    }

    pub fn least_time(&self) -> Duration {
        self.known.least_time.unwrap_or_default()
    }

    pub fn ranked_witnesses(&self) -> Vec<Witness> {
        let mut witnesses = self.witnesses.clone();
        crate::diagnose::rank(&mut witnesses);
        witnesses
    }

    /// How often it has failed in trials like this one.
    pub fn rate_in(&self, witness: &Witness) -> Tally {
        let of_kind = witness.trial.conditions.first().and_then(|condition| self.by_kind.get(&condition.kind()));
        of_kind.copied().unwrap_or(if witness.is_plain { self.plain } else { self.total() })
    }

    pub fn verdict(&self) -> Verdict {
        // Where no search could check, only a plain failure with no other trial running counts.
        let is_evident = || self.doubt.is_none() && self.witnesses.iter().any(|it| it.was_quiet && it.is_plain);
        match (self.total().passes(), self.total().failures) {
            (0, 0) if self.skips > 0 => Verdict::Skipped,
            (0, 0) => Verdict::NotRun,
            (_, 0) if self.suspicion.is_some() => Verdict::Unconfirmed,
            (_, 0) => Verdict::Passed,
            (0, _) if self.has_run_alone => Verdict::Broken,
            (0, _) => Verdict::Unconfirmed,
            _ if self.evidence.is_some() || is_evident() => Verdict::Flaky,
            _ => Verdict::Unconfirmed,
        }
    }

    /// A search has met this failure unprovoked, with no other trial running. That stands even if it runs out of time.
    fn confirm(&mut self, failure: &Failure) {
        // A search uses one seed again and again, which can itself fail a test that leaves something outside.
        let is_sound = !self.known.footprint.reaches_outside();
        let alike = self.witnesses.iter_mut().filter(|it| is_sound && it.is_plain && it.failure.resembles(failure));
        alike.for_each(|witness| witness.was_quiet = true);
    }

    /// Forgets the runs that failed, all of which the hunt caused. They are no evidence either way.
    pub fn forget_failures(&mut self) {
        for tally in [&mut self.plain, &mut self.provoked].into_iter().chain(self.by_kind.values_mut()) {
            self.skips += tally.failures;
            *tally = Tally { runs: tally.passes(), failures: 0 };
        }
        self.witnesses.clear();
    }

    /// Forgets the runs under a kind of condition that the test cannot stand.
    pub fn dismiss(&mut self, kind: Kind) {
        self.provoked = self.provoked - self.by_kind.remove(&kind).unwrap_or_default();
        self.witnesses.retain(|witness| witness.trial.condition(kind).is_none());
        self.dismissed.push(kind);
    }

    fn count(&mut self, outcome: &Outcome, trial: &Arc<Trial>, task: &Task, is_earlier: bool) {
        self.rounds += u32::from(matches!(task.purpose, Purpose::Round { .. }) && !is_earlier);
        if outcome.status == Status::Skipped {
            self.skips += 1;
            return;
        }
        let failed = outcome.status.is_failure();
        if task.is_plain() {
            self.plain.add(failed);
            self.chances += u32::from(task.purpose == Purpose::Round { is_sample: true });
            self.plain_time += outcome.duration;
            self.known.least_time =
                Some(self.known.least_time.map_or(outcome.duration, |least| least.min(outcome.duration)));
        } else {
            self.provoked.add(failed);
        }
        trial.conditions.iter().for_each(|condition| self.by_kind.entry(condition.kind()).or_default().add(failed));
        self.hangs += u32::from(outcome.status == Status::TimedOut && trial.schedule().is_none());
        self.has_run_alone |= trial.tests.len() == 1 && trial.earlier.is_empty() && trial.is_plain();
        // A serial, plain trial says best what the test needs in order to pass.
        let is_simple = |trial: &Trial| trial.threads == 1 && trial.is_plain();
        if !failed
            && trial.schedule().is_none()
            && self.known.pass.as_ref().is_none_or(|known| !is_simple(known) && is_simple(trial))
        {
            self.known.pass = Some(Arc::clone(trial));
        }
    }

    /// The witnesses that a new one takes the place of, if it is worth keeping. The first of a class is never
    /// replaced: under the clock, it is the one that moved it least.
    fn place_for(&self, trial: &Trial, failure: &Failure, was_quiet: bool) -> Option<std::ops::Range<usize>> {
        let is_alike =
            |known: &Witness| Class::of(&known.trial) == Class::of(trial) && known.failure.resembles(failure);
        let count = self.witnesses.len();
        if self.witnesses.iter().filter(|known| is_alike(known)).count() < WITNESSES_ALIKE {
            return (count < MOST_WITNESSES).then_some(count..count);
        }
        let last = self.witnesses.iter().rposition(is_alike)?;
        let known = &self.witnesses[last];
        // A quiet failure is all that confirms some tests, so it is never given up for a noisy one.
        ((was_quiet, trial.tests.len() == 1) > (known.was_quiet, known.trial.tests.len() == 1))
            .then_some(last..last + 1)
    }
}
