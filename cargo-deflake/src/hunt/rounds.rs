//! The plain part of a hunt: the first run, the seeded rounds, and each test alone.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::ledger::Ledger;
use super::pool::{self, Source, Task};
use super::{Hunt, TestIndex, sooner};
use crate::model::{Kind, Trial};
use crate::plan::rounds::Rounds;
use crate::{sys, text};

/// What a test touches can depend on what ran before it, so the first few orders are observed.
const OBSERVED_ROUNDS: usize = 3;
/// A hunt that will take longer than this says so.
const LONG: Duration = Duration::from_secs(300);
const LEAST_TIME_ALONE: Duration = Duration::from_millis(250);

/// Each round, with how many of its unit came before it.
type RoundsLeft = Box<dyn Iterator<Item = (usize, u32)> + Send + Sync>;

pub struct Schedule<'a> {
    hunt: &'a Hunt<'a>,
    rounds: Rounds<'a>,
    /// The units, which take turns, and the rounds that each has still to run.
    pending: VecDeque<(usize, RoundsLeft)>,
    ready: VecDeque<Task>,
    has_given: bool,
}

impl<'a> Schedule<'a> {
    pub fn new(hunt: &'a Hunt<'a>) -> Schedule<'a> {
        let rounds = Rounds { seed: hunt.plan.seed, threads: sys::cpus().clamp(2, 8), switches: hunt.switches() };
        let later = |unit: usize| (unit, Box::new(hunt.shares[unit].rounds().enumerate().skip(1)) as Box<_>);
        let pending = Schedule::units(hunt).into_iter().map(later).collect();
        Schedule { hunt, rounds, pending, ready: VecDeque::new(), has_given: false }
    }

    fn units(hunt: &Hunt) -> Vec<usize> {
        hunt.quarry().map(|(unit, _)| unit).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Nothing is known yet about what the tests touch, so this runs one trial at a time.
    pub fn run_first(&mut self) -> Result<()> {
        let (hunt, units) = (self.hunt, Schedule::units(self.hunt));
        hunt.progress.begin("first run", units.len() as u64);
        let round = |unit: usize| (0, hunt.shares[unit].rounds().next().unwrap_or(0));
        let first = units.iter().flat_map(|&unit| self.tasks(&hunt.ledger(), round(unit), unit)).collect::<Vec<_>>();
        let leads = hunt.plan.leads.iter().cloned().map(Task::plain);
        let mut tasks = first
            .into_iter()
            .map(|task| super::priority::hasten(hunt, task))
            .chain(leads)
            .map(|task| Task { is_exclusive: true, observes: true, ..task });
        pool::run(hunt, hunt.share_of_budget(1.0), &mut |ledger: &Ledger| {
            hunt.progress.advance(1);
            tasks.next().filter(|_| !(hunt.plan.fail_fast && ledger.has_failure))
        })?;
        self.tell_what_to_expect();
        Ok(())
    }

    fn tell_what_to_expect(&self) {
        let (hunt, ledger) = (self.hunt, self.hunt.ledger());
        let (one_run, runs) = (hunt.started.elapsed(), hunt.shares.iter().map(|share| share.count()).fold(1, u32::max));
        super::outside::announce(hunt, &ledger);
        let is_hazard = |(unit, test)| super::outside::is_hazard(hunt, &ledger, &Trial::serial(unit, vec![test], 0));
        let jobs = hunt.plan.jobs.unwrap_or(if hunt.quarry().any(is_hazard) { 1 } else { sys::cpus() });
        let estimate = one_run.mul_f64(f64::from(runs - 1) / jobs as f64);
        if estimate > LONG && hunt.plan.budget.is_none() {
            let slowest = hunt.quarry().max_by_key(|&test| ledger.entry(test).plain_time).map(|(unit, test)| {
                format!(
                    " The slowest test is {} ({}).",
                    hunt.units()[unit].tests[test].name,
                    text::duration(ledger.entry((unit, test)).plain_time)
                )
            });
            hunt.progress.say(&format!(
                "one run took {}, so {runs} will take about {}.{} To narrow the hunt, use --budget 10m, a name filter, --skip, --package or --test",
                text::duration(one_run),
                text::duration(estimate),
                slowest.unwrap_or_default()
            ));
        }
    }

    /// Goes on where the last call stopped. Returns whether there was anything left to run.
    pub fn run_rest(&mut self, until: Option<Instant>) -> Result<bool> {
        let hunt = self.hunt;
        let left = hunt
            .quarry()
            .map(|test| u64::from(hunt.shares[test.0].count().saturating_sub(hunt.ledger().entry(test).plain.runs)))
            .sum();
        self.has_given = false;
        hunt.progress.begin("plain runs", left);
        pool::run(hunt, until, self)?;
        Ok(self.has_given)
    }

    /// Tests that have failed go first, then the quickest.
    pub fn run_alone(&self, allowance: Duration, until: Option<Instant>) -> Result<()> {
        let hunt = self.hunt;
        let is_wanted = |&(unit, test): &TestIndex| {
            let (unit, is_dropped) = (&hunt.units()[unit], hunt.ledger().entry((unit, test)).is_dropped());
            !is_dropped
                && !unit.abilities.process_per_test
                && unit.tests.len() > 1
                && hunt.switches().allows_test(Kind::Order, unit, &unit.tests[test])
        };
        let is_own = |&(unit, test): &TestIndex| hunt.shares[unit].owns(hunt.units()[unit].tests[test].key);
        let mut tests: Vec<TestIndex> = hunt.quarry().filter(is_own).filter(is_wanted).collect();
        let ledger = hunt.ledger();
        tests.sort_by_cached_key(|&test| {
            (ledger.entry(test).plain.failures == 0, !hunt.is_suspect(test), ledger.entry(test).mean_time().as_millis())
        });
        drop(ledger);
        hunt.progress.begin("each test alone", tests.len() as u64);
        let end = Instant::now() + allowance.max(LEAST_TIME_ALONE);
        let mut queue = tests.iter();
        pool::run(hunt, sooner(end, until), &mut |ledger: &Ledger| {
            let fits = |test: &&TestIndex| {
                Instant::now() + ledger.entry(**test).mean_time() < end || hunt.plan.focus.is_some()
            };
            let &(unit, test) = queue.find(fits).filter(|_| !(hunt.plan.fail_fast && ledger.has_failure))?;
            hunt.progress.advance(1);
            Some(Task { observes: true, ..Task::plain(self.rounds.alone(unit, &hunt.units()[unit], test)) })
        })?;
        let mut ledger = hunt.ledger();
        let done = tests.iter().filter(|&&test| ledger.entry(test).has_run_alone).count();
        if !tests.is_empty() && hunt.plan.focus.is_none() {
            let limit = if done < tests.len() { ", as many as fit in a fifth of the time" } else { "" };
            ledger.notes.insert(format!(
                "{done} of {} that share a process also ran alone{limit}",
                text::count(tests.len(), "test")
            ));
        }
        Ok(())
    }

    fn tasks(&self, ledger: &Ledger, (nth, round): (usize, u32), index: usize) -> Vec<Task> {
        let (unit, entries) = (&self.hunt.units()[index], ledger.of_unit(index));
        let tests = unit.runnable().filter(|&test| !entries[test].is_dropped()).collect();
        let leaves_traces = round == 1 && entries.iter().any(|entry| entry.footprint.leaves_traces());
        let trials = self.rounds.trials(index, unit, tests, round, leaves_traces);
        trials.into_iter().map(|trial| Task { observes: nth < OBSERVED_ROUNDS, ..Task::plain(trial) }).collect()
    }
}

impl Source for Schedule<'_> {
    fn next(&mut self, ledger: &Ledger) -> Option<Task> {
        while self.ready.is_empty() && !(self.hunt.plan.fail_fast && ledger.has_failure) {
            let (unit, mut rounds) = self.pending.pop_front()?;
            if let Some(round) = rounds.next() {
                self.ready = self.tasks(ledger, round, unit).into();
                self.pending.push_back((unit, rounds));
            }
        }
        self.has_given |= !self.ready.is_empty();
        self.ready.pop_front()
    }

    fn finished(&mut self, task: &Task, _: &[crate::exec::Run]) {
        self.hunt.progress.advance(if self.hunt.plan.focus.is_some() { 1 } else { task.trial.tests.len() as u64 });
    }
}
