//! The plain part of a hunt: the first run, the seeded rounds, and each test alone.
//!
//! Under a budget that is too short for all the rounds, each test takes part only as often as it earns.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use super::machine::Door;
use super::{Hunt, Ledger, News};
use crate::hunt::TestIndex;
use crate::hunt::suspicion::weight;
use crate::model::{Kind, seed};
use crate::plan::quotas::{self, Claim};
use crate::plan::rounds::{Rounds, Turn};
use crate::plan::{Purpose, Task};

/// What a test touches can depend on what ran before it, so this many orders after the first are observed.
const OBSERVED_ROUNDS: u32 = 2;
/// Tests alone may cost a quarter of what the rounds do, or this.
const LEAST_TIME_ALONE: Duration = Duration::from_millis(500);
/// What the rounds of the other tests may cost, where one failure is sought.
const TIME_FOR_COMPANY: Duration = Duration::from_secs(30);
/// One timing of a test this quick says more about the machine than about the test.
const QUICK: Duration = Duration::from_millis(15);
/// What a test costs in a process with others, however quick it is.
const LEAST_COST: Duration = Duration::from_micros(200);

#[derive(Default)]
pub struct PlainTrials {
    /// These go before all else, in order.
    pub urgent: VecDeque<Task>,
    pub alone: VecDeque<Task>,
    /// The units, which take turns.
    units: VecDeque<UnitRounds>,
    has_quotas: bool,
    /// The budget cannot hold every test's rounds.
    pub is_short: bool,
}

struct UnitRounds {
    index: usize,
    numbers: Box<dyn Iterator<Item = u32>>,
    /// How many of the next `planned` rounds each test takes part in.
    quotas: Vec<(usize, u32)>,
    planned: u32,
    given: u32,
    observed: u32,
    ready: VecDeque<Task>,
}

fn rounds<'a>(hunt: &'a Hunt) -> Rounds<'a> {
    Rounds { seed: hunt.options.seed, threads: hunt.cpus.clamp(2, 8), switches: hunt.switches() }
}

fn mark(unit: usize, round: u32, part: usize) -> u64 {
    seed::hash::mix(seed::derive(unit as u64, "round", round.into()), part as u64)
}

fn tasks(hunt: &Hunt, index: usize, turn: Turn) -> impl Iterator<Item = Task> {
    let round = turn.round;
    let tasks = rounds(hunt).tasks(index, &hunt.units[index], turn).into_iter().enumerate();
    tasks.map(move |(part, task)| Task { marks: vec![mark(index, round, part)], ..task })
}

impl PlainTrials {
    /// Nothing is known yet about what the tests touch, so the first run has one trial at a time.
    pub fn new(hunt: &Hunt) -> PlainTrials {
        let mut plain = PlainTrials::default();
        for index in hunt.hunted_units() {
            let (unit, share, runs) = (&hunt.units[index], hunt.shares[index], hunt.options.runs);
            let mut numbers = share.rounds();
            let turn = Turn {
                round: numbers.next().unwrap_or(0),
                tests: unit.runnable().collect(),
                is_whole: true,
                leaves_traces: false,
            };
            for mut task in tasks(hunt, index, turn) {
                // A serial run could take the whole budget, so under one it is parallel, as the project's own runs are.
                let may_overlap = |&test: &usize| hunt.allows((index, test), Kind::Parallel);
                if hunt.options.budget.is_some()
                    && task.trial.tests.len() > 1
                    && task.trial.tests.iter().all(may_overlap)
                {
                    task.trial.threads = hunt.cpus;
                }
                plain.urgent.push_back(task);
            }
            // Tests that a short budget has left out of some rounds need more rounds than `--runs`.
            let spare = (runs.max(4) + 4 * crate::shard::MOST_SHARDS..).filter(move |&round| share.owns(round.into()));
            let (quotas, ready) = Default::default();
            plain.units.push_back(UnitRounds {
                index,
                numbers: Box::new(numbers.chain(spare)),
                quotas,
                planned: 0,
                given: 0,
                observed: 0,
                ready,
            });
        }
        plain.urgent.extend(hunt.options.leads.iter().map(|lead| Task::new(lead.clone(), Purpose::Plain)));
        plain.urgent.iter_mut().for_each(|task| (task.is_quiet, task.observes) = (true, true));
        plain
    }

    pub fn take_urgent(&mut self, done: &mut HashSet<u64>, door: &mut Door) -> Option<Task> {
        self.urgent.retain(|task| !task.marks.iter().any(|mark| done.contains(mark)));
        door.admit_first(&mut self.urgent).inspect(|task| done.extend(&task.marks))
    }

    /// Chooses the tests to run alone: those that have failed, then the suspects, then the quickest.
    pub fn begin(&mut self, hunt: &Hunt, ledger: &Ledger) {
        let mut tests: Vec<TestIndex> = hunt.targets().filter(|&test| may_run_alone(hunt, ledger, test)).collect();
        tests.retain(|&test| !ledger.entry(test).has_run_alone);
        tests.sort_by_cached_key(|&(unit, test)| {
            let entry = ledger.entry((unit, test));
            (entry.plain.failures == 0, hunt.suspicion[unit][test] == 1.0, entry.least_time().max(QUICK))
        });
        let mut allowance = LEAST_TIME_ALONE.max(whole_cost(hunt, ledger) / 4);
        for (unit, test) in tests {
            let task = rounds(hunt).alone(unit, &hunt.units[unit], test);
            let left = allowance.checked_sub(ledger.cost(hunt, &task));
            if left.is_some() || hunt.options.focus.is_some() || ledger.entry((unit, test)).plain.failures > 0 {
                self.alone.push_back(task);
                allowance = left.unwrap_or_default();
            }
        }
    }

    /// Shares out rounds: all of them once, or under a budget what fits in a part of the time left, again and again.
    pub fn renew<'a>(
        &mut self,
        hunt: &Hunt,
        ledger: &Ledger,
        now: Duration,
        has_all_time: bool,
        has_round: bool,
    ) -> Option<News<'a>> {
        let time = hunt.time_left(super::SEARCH_UNTIL, now).filter(|_| hunt.options.focus.is_none());
        if self.has_quotas && (!self.is_short || has_round || !self.is_over()) {
            return None;
        }
        let all = self.units.iter().flat_map(|unit| hunt.units[unit.index].runnable().map(|test| (unit.index, test)));
        let tests: Vec<TestIndex> = all.filter(|&test| !ledger.entry(test).is_dropped()).collect();
        let claims: Vec<Claim> = tests.iter().map(|&test| claim(hunt, ledger, test)).collect();
        let wanted: Vec<u32> = claims.iter().map(|claim| claim.wanted.saturating_sub(claim.had)).collect();
        let share = if has_all_time { 0.9 } else { 0.45 };
        let mut granted = time
            .map_or(wanted.clone(), |time| quotas::quotas(&claims, time.as_secs_f64() * share * hunt.jobs() as f64));
        let is_news = !self.has_quotas && granted != wanted;
        (self.has_quotas, self.is_short) = (true, self.is_short || granted != wanted);
        if hunt.options.sought.is_some() {
            let company = quotas::quotas(&claims, TIME_FOR_COMPANY.as_secs_f64());
            (0..tests.len()).filter(|&at| !hunt.judges(tests[at])).for_each(|at| granted[at] = company[at]);
        }
        let mut granted = tests.into_iter().zip(granted).peekable();
        for unit in &mut self.units {
            let own = std::iter::from_fn(|| granted.next_if(|((index, _), _)| *index == unit.index));
            unit.quotas = own.map(|((_, test), quota)| (test, quota)).collect();
            (unit.planned, unit.given) = (unit.quotas.iter().map(|&(_, quota)| quota).max().unwrap_or(0), 0);
        }
        is_news.then_some(News::BudgetIsShort)
    }

    pub fn take_round(&mut self, hunt: &Hunt, ledger: &Ledger, done: &HashSet<u64>, door: &mut Door) -> Option<Task> {
        for at in (0..self.units.len()).filter(|_| door.has_room() || door.has_room_for_sleeper()).collect::<Vec<_>>() {
            let unit = &mut self.units[at];
            while unit.ready.is_empty() && unit.given < unit.planned {
                unit.plan_round(hunt, ledger, done);
                unit.ready.retain(|task| !door.is_too_long(task));
            }
            if let Some(task) = door.admit_first(&mut unit.ready) {
                self.units.rotate_left(at + 1);
                return Some(task);
            }
        }
        None
    }

    pub fn is_observing(&self) -> bool {
        let is_early = |unit: &UnitRounds| {
            unit.ready.iter().any(|task| task.observes)
                || (unit.observed < OBSERVED_ROUNDS && unit.given < unit.planned)
        };
        !self.has_quotas || !self.alone.is_empty() || self.units.iter().any(is_early)
    }

    pub fn is_over(&self) -> bool {
        self.units.iter().all(|unit| unit.given >= unit.planned && unit.ready.is_empty())
    }

    /// What the rounds that are planned will cost.
    pub fn left(&self, hunt: &Hunt, ledger: &Ledger) -> Duration {
        let of_unit = |unit: &UnitRounds| {
            let rest = f64::from(unit.planned - unit.given) / f64::from(unit.planned.max(1));
            unit.quotas
                .iter()
                .map(|&(test, quota)| cost(hunt, ledger, (unit.index, test)) * quota)
                .sum::<Duration>()
                .mul_f64(rest)
        };
        self.units.iter().map(of_unit).chain(self.alone.iter().map(|task| ledger.cost(hunt, task))).sum()
    }
}

impl UnitRounds {
    fn plan_round(&mut self, hunt: &Hunt, ledger: &Ledger, done: &HashSet<u64>) {
        let (index, nth, entries) = (self.index, self.given, &ledger.units[self.index].tests);
        self.given += 1;
        // One order and its opposite show most pollution, so the quick tests get those before any slow test runs.
        let lead = if self.planned > 2 { 2 } else { 0 };
        let is_due =
            |&&(test, quota): &&(usize, u32)| match quota + lead > self.planned || entries[test].least_time() < QUICK {
                true => nth < quota,
                false => {
                    nth >= lead
                        && quotas::takes_part(quota, nth - lead, self.planned - lead, hunt.units[index].tests[test].key)
                }
            };
        let alive = self.quotas.iter().filter(|&&(test, _)| !entries[test].is_dropped());
        let tests: Vec<usize> = alive.clone().filter(is_due).map(|&(test, _)| test).collect();
        if tests.is_empty() {
            return;
        }
        let round = self.numbers.find(|&round| !done.contains(&mark(index, round, 0))).unwrap_or(0);
        let leaves_traces = round == 1 && tests.iter().any(|&test| entries[test].known.footprint.leaves_traces());
        let turn = Turn { round, is_whole: tests.len() == alive.count(), tests, leaves_traces };
        self.observed += 1;
        self.ready
            .extend(tasks(hunt, index, turn).map(|task| Task { observes: self.observed <= OBSERVED_ROUNDS, ..task }));
    }
}

pub fn may_run_alone(hunt: &Hunt, ledger: &Ledger, (index, test): TestIndex) -> bool {
    let unit = &hunt.units[index];
    !ledger.entry((index, test)).is_dropped()
        && !unit.abilities.process_per_test
        && unit.tests.len() > 1
        && hunt.shares[index].owns(unit.tests[test].key)
        && hunt.allows((index, test), Kind::Order)
}

/// What all of a hunt's rounds cost.
pub fn whole_cost(hunt: &Hunt, ledger: &Ledger) -> Duration {
    let of_unit = |unit: usize| {
        hunt.units[unit].runnable().map(|test| cost(hunt, ledger, (unit, test))).sum::<Duration>()
            * hunt.shares[unit].count()
    };
    hunt.hunted_units().map(of_unit).sum()
}

/// What a test adds to a round, with its part of the start.
fn cost(hunt: &Hunt, ledger: &Ledger, (index, test): TestIndex) -> Duration {
    let unit = &hunt.units[index];
    let sharers = if unit.abilities.process_per_test { 1 } else { unit.tests.len() as u32 };
    ledger.entry((index, test)).least_time() + ledger.start(hunt, index, true) / sharers
}

fn claim(hunt: &Hunt, ledger: &Ledger, test: TestIndex) -> Claim {
    let entry = ledger.entry(test);
    let noise =
        if entry.plain.runs < 3 && entry.least_time() < QUICK { entry.least_time() / 2 } else { Duration::ZERO };
    // A test whose trials may not overlap can leave the other workers idle.
    let workers = if hunt.options.jobs.is_none() && entry.is_hazard { hunt.jobs() } else { 1 };
    let cost = (cost(hunt, ledger, test) - noise).max(LEAST_COST).as_secs_f64() * workers as f64;
    Claim { cost, weight: weight(hunt, ledger, test), had: entry.rounds, wanted: hunt.shares[test.0].count() }
}
