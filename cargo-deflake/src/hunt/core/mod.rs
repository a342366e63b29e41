//! The hunt as a state machine: it says what to run next, and takes every result.
//!
//! It starts no process, reads no clock and prints nothing, so it is tested on simulated suites.

mod aimed;
mod explorations;
mod ledger;
mod machine;
mod plain;
mod searches;

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;

pub use ledger::{Entry, Ledger, Scheduling};
pub use machine::Ticket;
pub use plain::may_run_alone;

use super::{HuntOptions, TestIndex};
use crate::diagnose::{Case, Evidence};
use crate::exec::Run;
use crate::model::{Failure, Kind, Test, Trial, Unit};
use crate::plan::{Purpose, Switches, Task};
use crate::runners::Sharing;
use crate::settings::Settings;
use crate::shard::Share;
use aimed::AimedTrials;
use explorations::Explorations;
use machine::Machine;
use plain::PlainTrials;
use searches::Searches;

/// The shares of a budget after which patient searches begin, and after which no search for a failure does.
const PATIENCE_FROM: f64 = 0.6;
const SEARCH_UNTIL: f64 = 0.95;
/// The share after which a search through schedules says what it has found, so that there is time to confirm it.
const LAST_SCHEDULE: f64 = 0.9;

/// What is fixed for a whole hunt.
pub struct Hunt<'a> {
    pub units: &'a [Unit],
    pub settings: &'a Settings,
    pub options: &'a HuntOptions,
    /// For each unit: this hunt's part of it, and whether each worker has servers of its own.
    pub shares: Vec<Share>,
    pub has_slots: Vec<bool>,
    /// For each test of each unit, what the lint and the history hold against it. Nothing is 1.
    pub suspicion: Vec<Vec<f64>>,
    /// Where the code of a unit may hold state in memory that tests share.
    pub sharing: &'a dyn Fn(usize) -> Option<Sharing>,
    /// The second builds have only changes to catch up with.
    pub are_builds_warm: bool,
    pub cpus: usize,
    pub max_stall: Duration,
    pub date: Timestamp,
    /// Differs from hunt to hunt, even under one seed.
    pub salt: u64,
}

pub enum Work {
    Trial(Task),
    /// The second build that a condition needs, within a limit.
    Build {
        unit: usize,
        kind: Kind,
        limit: Option<Duration>,
    },
}

pub enum Event {
    Ran(Vec<Run>),
    Built(Result<(), String>),
}

pub enum News<'a> {
    /// It has both passed and failed, the second in this trial.
    Suspect(TestIndex, Trial),
    /// Its entry has new evidence, which came from this case.
    Finding(TestIndex, std::rc::Rc<Case<'a>>),
    BudgetIsShort,
    FirstRunIsOver,
}

pub struct Core<'a> {
    hunt: &'a Hunt<'a>,
    pub ledger: Ledger,
    pub news: Vec<News<'a>>,
    pub machine: Machine,
    plain: PlainTrials,
    pub aimed: AimedTrials,
    explorations: Explorations<'a>,
    pub searches: Searches<'a>,
    /// The marks of the tasks that have been given out.
    done: HashSet<u64>,
    stage: Stage,
    /// What the rounds have cost, and what the other trials that look for failures have.
    spent: [Duration; 2],
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    FirstRun,
    /// Footprints are still growing.
    Observing,
    Searching,
    /// Nothing is left that could make a failure easier to explain.
    Settling,
}

#[derive(Clone, Copy)]
enum Source {
    Rounds,
    Aimed,
    Schedules,
}

impl Hunt<'_> {
    pub fn switches(&self) -> Switches<'_> {
        Switches { settings: self.settings, is_plain: self.options.is_plain }
    }

    fn allows(&self, (unit, test): TestIndex, kind: Kind) -> bool {
        self.switches().allows_test(kind, &self.units[unit], &self.units[unit].tests[test])
    }

    pub fn jobs(&self) -> usize {
        self.options.jobs.unwrap_or(self.cpus)
    }

    pub fn test(&self, (unit, test): TestIndex) -> &Test {
        &self.units[unit].tests[test]
    }

    /// Whether the test is to get a verdict.
    pub fn judges(&self, test: TestIndex) -> bool {
        self.shares[test.0].count() > 0 && self.options.focus.is_none_or(|focus| focus == test)
    }

    pub fn targets(&self) -> impl Iterator<Item = TestIndex> {
        let all =
            self.units.iter().enumerate().flat_map(|(index, unit)| unit.runnable().map(move |test| (index, test)));
        all.filter(|&test| self.judges(test))
    }

    fn may_be_sought(&self, failure: &Failure) -> bool {
        self.options.sought.as_ref().is_none_or(|sought| sought.admits(failure))
    }

    /// The units that hold a target.
    fn hunted_units(&self) -> impl Iterator<Item = usize> {
        (0..self.units.len()).filter(|&unit| self.units[unit].runnable().any(|test| self.judges((unit, test))))
    }

    /// How many times more than usual to try where luck is needed.
    fn depth(&self) -> u32 {
        (self.options.runs / super::DEFAULT_RUNS).clamp(if self.options.focus.is_some() { 4 } else { 1 }, 40)
    }

    /// The time from `now` until that share of the budget is over.
    fn time_left(&self, share: f64, now: Duration) -> Option<Duration> {
        self.options.budget.map(|budget| budget.mul_f64(share).saturating_sub(now))
    }
}

impl<'a> Core<'a> {
    pub fn new(hunt: &'a Hunt<'a>) -> Core<'a> {
        let (news, machine, aimed, explorations, searches, done, spent) = Default::default();
        let (ledger, plain) = (Ledger::new(hunt), PlainTrials::new(hunt));
        Core { hunt, ledger, news, machine, plain, aimed, explorations, searches, done, stage: Stage::FirstRun, spent }
    }

    /// Counts a trial of the hunt that this one resumes.
    pub fn restore(&mut self, task: &Task, runs: &[Run], was_quiet: bool) {
        self.done.extend(&task.marks);
        self.ledger.record(self.hunt, task, runs, was_quiet);
    }

    /// Work that can start now. If there is none and nothing is running, the hunt is over.
    pub fn next(&mut self, now: Duration) -> Option<(Ticket, Work)> {
        loop {
            if let Some(work) = self.choose(now) {
                return Some(work);
            }
            if !self.advance(now) {
                return None;
            }
        }
    }

    pub fn handle(&mut self, now: Duration, ticket: Ticket, work: &Work, event: Event) {
        let was_quiet = self.machine.is_quiet(ticket);
        self.machine.release(ticket);
        match (work, event) {
            (Work::Trial(task), Event::Ran(runs)) => {
                // An estimate is the least that a trial takes, and a budget must be shared out by what it did take.
                if self.hunt.options.budget.is_some() && ticket.search.is_none() && self.stage != Stage::FirstRun {
                    let taken: Duration = runs.iter().map(|run| run.elapsed).sum();
                    let is_other = !matches!(task.purpose, Purpose::Round { .. });
                    self.spent[usize::from(is_other)] +=
                        taken.saturating_sub(self.ledger.cost(self.hunt, task) + task.trial.pause());
                }
                self.news.extend(self.ledger.record(self.hunt, task, &runs, was_quiet));
                self.plain.urgent.extend(self.ledger.check_of_trouble(task, &runs));
                self.aimed.learn(self.hunt, &self.ledger, task, &runs);
                if let Some(search) = ticket.search {
                    self.searches.answer(search, runs);
                } else if task.purpose == Purpose::Exploration {
                    let done = self.explorations.answer(self.hunt, &mut self.ledger, task, runs, &mut self.news);
                    done.inspect(|&unit| self.aimed.plan(self.hunt, &self.ledger, &[unit]));
                }
                self.search(now);
            }
            (&Work::Build { unit, kind, .. }, Event::Built(result)) => {
                self.ledger.unavailable.extend(result.err().map(|why| (kind, why)));
                if kind == Kind::Schedule && !self.ledger.unavailable.contains_key(&kind) {
                    self.explorations.begin(self.hunt, &self.ledger, unit);
                }
                self.aimed.built(self.hunt, &self.ledger, unit, kind);
            }
            _ => unreachable!("an event answers its own kind of work"),
        }
    }

    /// What the hunt has cost so far, and what it is expected to cost from here.
    pub fn work(&self) -> Option<(Duration, Duration)> {
        let left = self.plain.left(self.hunt, &self.ledger)
            + self.aimed.left()
            + self.explorations.left()
            + self.searches.left();
        let done = self.spent[0] + self.spent[1] + self.searches.spent + self.explorations.spent;
        (self.stage != Stage::FirstRun).then_some((done, left))
    }

    /// How much of the rounds that were asked for has run, by time.
    pub fn share_of_rounds(&self) -> f64 {
        self.spent[0].div_duration_f64(plain::whole_cost(self.hunt, &self.ledger).max(Duration::from_nanos(1)))
    }

    /// Whether the failure that is sought is explained as well as it can be, and that is all that is asked.
    pub fn has_answer(&self) -> bool {
        let Some(focus) = self.hunt.options.focus.filter(|_| self.hunt.options.ends_when_explained) else {
            return false;
        };
        let entry = self.ledger.entry(focus);
        let is_rough = entry.evidence.as_ref().is_some_and(Evidence::may_be_sharpened);
        entry.is_explained() && !(is_rough && self.ledger.awaits_schedules(self.hunt, focus))
    }

    fn search(&mut self, now: Duration) {
        self.searches.run(self.hunt, &mut self.ledger, now, &mut self.plain.urgent, &mut self.news);
    }

    fn has_provoked_all(&self) -> bool {
        self.aimed.is_over() && self.explorations.is_over()
    }

    /// Goes on to the next stage, if its time has come.
    fn advance(&mut self, now: Duration) -> bool {
        let (hunt, is_idle) = (self.hunt, self.machine.is_idle());
        self.stage = match self.stage {
            Stage::FirstRun if is_idle => {
                self.news.push(News::FirstRunIsOver);
                self.plain.begin(hunt, &self.ledger);
                self.aimed.plan_all(hunt, &self.ledger, false);
                Stage::Observing
            }
            Stage::Observing if is_idle || !(self.plain.is_observing() || self.machine.is_observing()) => {
                self.aimed.plan_all(hunt, &self.ledger, true);
                self.explorations.begin_margins(hunt, &self.ledger);
                self.searches.rechecks = true;
                Stage::Searching
            }
            Stage::Searching
                if !self.machine.is_searching() && (is_idle || self.plain.is_over() && self.has_provoked_all()) =>
            {
                self.searches.is_patient = true;
                Stage::Settling
            }
            _ => return false,
        };
        self.search(now);
        true
    }

    fn choose(&mut self, now: Duration) -> Option<(Ticket, Work)> {
        let hunt = self.hunt;
        let is_over = |share| hunt.time_left(share, now).is_some_and(|left| left.is_zero());
        let turns_patient = is_over(PATIENCE_FROM) && self.stage != Stage::FirstRun && !self.searches.is_patient;
        self.searches.is_patient |= turns_patient;
        self.searches.rechecks |= turns_patient;
        let has_stopped = is_over(LAST_SCHEDULE) && self.explorations.stop(hunt, &mut self.ledger, &mut self.news);
        if turns_patient || has_stopped || is_over(1.0) {
            self.search(now);
        }
        if is_over(1.0) {
            return None;
        }
        let is_stopped = (hunt.options.fail_fast && self.ledger.has_failure()) || self.has_answer();
        let looks = self.stage != Stage::FirstRun && !is_stopped && !is_over(SEARCH_UNTIL);
        // A slow build keeps every failure from being confirmed, so it waits until those that can be have been.
        let may_build = looks
            && self.stage == Stage::Searching
            && self.machine.door(hunt, &self.ledger).has_room()
            && !self.machine.is_building();
        let (is_calm, is_sought) = (!self.searches.has_quick(), hunt.options.sought.is_some());
        if let Some(build) =
            may_build.then(|| self.build(now, is_calm && (hunt.are_builds_warm || is_sought))).flatten()
        {
            return Some(build);
        }
        let (has_provoked_all, mut door) = (self.has_provoked_all(), self.machine.door(hunt, &self.ledger));
        let (mut search, mut task) = (None, self.plain.take_urgent(&mut self.done, &mut door));
        if task.is_none() {
            (search, task) = self.searches.take(&mut door, has_provoked_all && hunt.options.budget.is_none()).unzip();
        }
        if task.is_none() && looks {
            door.time_left = hunt.time_left(1.0, now);
            self.news.extend(self.plain.renew(hunt, &self.ledger, now, has_provoked_all, self.machine.has_round()));
            // Rounds get half of the time, or less where they cannot all fit, or where CI has run many already.
            let rounds_first =
                self.spent[0] * if is_sought { 4 } else { 1 + u32::from(self.plain.is_short) } <= self.spent[1];
            let provoking = match self.explorations.spent <= self.aimed.spent {
                true => [Source::Schedules, Source::Aimed],
                false => [Source::Aimed, Source::Schedules],
            };
            let mut sources = provoking.to_vec();
            sources.insert(if rounds_first { 0 } else { provoking.len() }, Source::Rounds);
            task = sources.into_iter().find_map(|source| match source {
                Source::Rounds => self.plain.take_round(hunt, &self.ledger, &self.done, &mut door),
                Source::Aimed => self.aimed.take(
                    hunt,
                    &self.ledger,
                    &mut self.plain.alone,
                    &self.done,
                    &mut door,
                    !self.explorations.is_over(),
                ),
                Source::Schedules => self.explorations.take(hunt, &self.ledger, &mut door),
            });
            if let Some(task) = &task {
                self.spent[usize::from(!matches!(task.purpose, Purpose::Round { .. }))] += self.ledger.cost(hunt, task);
                self.done.extend(&task.marks);
            }
            door.time_left = None;
        }
        if task.is_none() {
            (search, task) = self.searches.take(&mut door, true).unzip();
        }
        if let Some(task) = task {
            return Some((self.machine.admit(hunt, &self.ledger, &task, search), Work::Trial(task)));
        }
        let is_due = door.has_room() && (self.plain.is_over() || is_over(PATIENCE_FROM / 2.0));
        may_build.then(|| self.build(now, is_calm && is_due)).flatten()
    }

    fn build(&mut self, now: Duration, may_be_slow: bool) -> Option<(Ticket, Work)> {
        let share = || if self.searches.has_open(&self.ledger) { PATIENCE_FROM } else { 0.8 };
        let limit = self.hunt.options.budget.and_then(|_| self.hunt.time_left(share(), now));
        let (unit, kind) = self.aimed.take_build(self.hunt, &mut self.ledger, limit, may_be_slow)?;
        Some((self.machine.admit_build(), Work::Build { unit, kind, limit }))
    }
}
