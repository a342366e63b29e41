//! The provoking part of a hunt. Each kind of trial gets its turn before any gets more, within an allowance for each
//! test and for the whole.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::time::Duration;

use super::explorations::expected_cost;
use super::machine::Door;
use super::{Hunt, Ledger, Scheduling, plain};
use crate::diagnose::Class;
use crate::exec::Run;
use crate::hunt::TestIndex;
use crate::hunt::suspicion::weight;
use crate::model::condition::Preempt;
use crate::model::{Abilities, Condition, Kind, Trait, Trial, seed};
use crate::plan::{self, Aimed, Purpose, Races, Subject, Survey, Task};
use crate::runners::Sharing;

/// What one test may cost under one kind of condition, if that is more than a few of its runs.
const TEST_ALLOWANCE: Duration = Duration::from_secs(2);
const LEAST_RUNS: u32 = 4;
/// The least for each kind of trial that is aimed at no test in particular, and for all aimed trials.
const SWEEP_ALLOWANCE: Duration = Duration::from_secs(4);
const WHOLE_ALLOWANCE: Duration = Duration::from_secs(300);
/// So much of each process is left out of that, so that the quickest tests get over a thousand seeds.
const FREE_START: Duration = Duration::from_millis(2);
/// A sweep that takes this many times its estimate is charged what it takes.
const FAR_OFF: u32 = 8;
/// Trials that rely on luck get a turn this many times less often.
const LUCK_PENALTY: u32 = 4;
/// How many trials of a kind may wait for their turn while later ones run.
const LOOK_AHEAD: usize = 16;

/// Trials that must take turns queue apart from their like that need not, and so do not hold those up.
type Lane = (Kind, Class, bool);

/// A test has an allowance for each kind, and another for stalls in gaps, which find other faults than the rest.
type Account = (Kind, bool);

fn account(kind: Kind, trial: &Trial) -> Account {
    (kind, Class::of(trial) == Class::Gap)
}

#[derive(Default)]
pub struct AimedTrials {
    queues: BTreeMap<Lane, Queue>,
    /// What the tests alone have cost. They take turns with the queues.
    spent_alone: Duration,
    /// For each test and account: the runs that it has had, and the quickest of them.
    had: HashMap<(TestIndex, Account), (u32, Option<Duration>)>,
    swept: HashMap<Kind, Duration>,
    /// The quickest of each unit's sweeps of seeds, which a busy machine distorts least.
    quickest_sweep: HashMap<usize, Duration>,
    sweep_allowance: Duration,
    allowance: Duration,
    pub spent: Duration,
    unrun: usize,
    /// Footprints have stopped growing, so trials that are planned from many of them need wait no longer.
    is_ripe: bool,
    /// The builds that trials are waiting for, with what is known to follow each, and those that have been asked for.
    wanted: BTreeMap<(Kind, usize), Duration>,
    asked: BTreeSet<(Kind, usize)>,
}

#[derive(Default)]
struct Queue {
    /// Each with its cost.
    trials: VecDeque<(Aimed, Duration)>,
    spent: Duration,
}

impl AimedTrials {
    pub fn plan_all(&mut self, hunt: &Hunt, ledger: &Ledger, is_ripe: bool) {
        let rounds = plain::whole_cost(hunt, ledger);
        self.sweep_allowance = (SWEEP_ALLOWANCE * hunt.depth()).max(rounds / 10);
        self.allowance = (WHOLE_ALLOWANCE * hunt.depth())
            .max(rounds)
            .max(hunt.options.budget.unwrap_or_default() * hunt.jobs() as u32);
        // Under a budget, there may be no time to wait.
        self.is_ripe = is_ripe || hunt.options.budget.is_some();
        self.plan(hunt, ledger, &hunt.hunted_units().collect::<Vec<_>>());
    }

    /// Replaces what is waiting for these units. The marks keep any trial from running twice.
    pub fn plan(&mut self, hunt: &Hunt, ledger: &Ledger, units: &[usize]) {
        self.queues
            .values_mut()
            .for_each(|queue| queue.trials.retain(|(it, _)| units.binary_search(&it.trial.unit).is_err()));
        let is_new = |&wish: &(Kind, usize)| !self.asked.contains(&wish) && !ledger.unavailable.contains_key(&wish.0);
        let wishes = units.iter().map(|&unit| (Kind::Schedule, unit)).filter(is_new);
        self.wanted.extend(wishes.filter_map(|wish| Some((wish, expected_cost(hunt, ledger, wish.1)?))));
        for aimed in units.iter().filter(|_| !hunt.options.is_plain).flat_map(|&unit| aim(hunt, ledger, unit)) {
            let (unit, mut kinds) = (aimed.trial.unit, aimed.trial.conditions.iter().map(Condition::kind));
            match kinds.find(|&kind| hunt.units[unit].has(Trait::BuildsFor(kind))) {
                Some(kind) if ledger.unavailable.contains_key(&kind) => {}
                Some(kind) if !self.asked.contains(&(kind, unit)) || self.wanted.contains_key(&(kind, unit)) => {
                    _ = self.wanted.entry((kind, unit)).or_default()
                }
                _ => {
                    let cost = ledger.cost(hunt, &task(&aimed, Vec::new()));
                    let takes_turns = aimed.trial.tests.iter().any(|&test| ledger.entry((unit, test)).is_hazard);
                    self.queues
                        .entry((aimed.kind, Class::of(&aimed.trial), takes_turns))
                        .or_default()
                        .trials
                        .push_back((aimed, cost));
                }
            }
        }
        // Those that promise most for their cost go first.
        let promise = |Aimed { trial, is_sweep, .. }: &Aimed| match is_sweep {
            true => 1.0,
            false => trial.tests.iter().map(|&test| weight(hunt, ledger, (trial.unit, test))).sum(),
        };
        for queue in self.queues.values_mut() {
            queue.trials.make_contiguous().sort_by_cached_key(|(aimed, cost)| {
                let cost =
                    if hunt.options.budget.is_some() { cost.as_secs_f64() } else { aimed.trial.tests.len() as f64 };
                (cost * (aimed.rank + 1) as f64 / promise(aimed) * 1e9) as u64
            });
        }
    }

    /// The next build. Unless it `may_be_slow`, that is one which schedules and naps share, and which either has had.
    /// One that a short budget cannot hold is given up.
    pub fn take_build(
        &mut self,
        hunt: &Hunt,
        ledger: &mut Ledger,
        limit: Option<Duration>,
        may_be_slow: bool,
    ) -> Option<(usize, Kind)> {
        let is_done = |kind, unit| self.asked.contains(&(kind, unit)) && !ledger.unavailable.contains_key(&kind);
        let twins = [Kind::Schedule, Kind::Preempt];
        let mut waiting = self.wanted.keys().filter(|wanted| !self.asked.contains(wanted));
        let quick =
            waiting.clone().find(|(kind, unit)| twins.contains(kind) && twins.iter().any(|&it| is_done(it, *unit)));
        let &(kind, unit) = quick.or(waiting.next().filter(|_| may_be_slow))?;
        if quick.is_none() && limit.is_some_and(|limit| limit <= hunt.options.build_time) {
            ledger.unavailable.insert(kind, "the budget left no time for its second build".to_owned());
            self.built(hunt, ledger, unit, kind);
            return self.take_build(hunt, ledger, limit, may_be_slow);
        }
        self.asked.insert((kind, unit));
        Some((unit, kind))
    }

    pub fn built(&mut self, hunt: &Hunt, ledger: &Ledger, unit: usize, kind: Kind) {
        // If it failed, no other unit will get its own, and their trials must do without.
        let is_settled = |it: &(Kind, usize)| it.0 == kind && (it.1 == unit || ledger.unavailable.contains_key(&kind));
        let units: Vec<usize> = self.wanted.keys().filter(|it| is_settled(it)).map(|&(_, unit)| unit).collect();
        self.wanted.retain(|it, _| !is_settled(it));
        self.plan(hunt, ledger, &units);
    }

    pub fn learn(&mut self, hunt: &Hunt, ledger: &Ledger, task: &Task, runs: &[Run]) {
        let Purpose::Aimed(kind) = task.purpose else { return };
        for outcome in runs.iter().flat_map(|run| &run.outcomes) {
            if let Some((_, least)) = self.had.get_mut(&((task.trial.unit, outcome.test), account(kind, &task.trial))) {
                *least = Some(least.map_or(outcome.duration, |least| least.min(outcome.duration)));
            }
        }
        if kind == Kind::Entropy {
            let taken: Duration = runs.iter().map(|run| run.elapsed).sum();
            self.quickest_sweep.entry(task.trial.unit).and_modify(|least| *least = taken.min(*least)).or_insert(taken);
        }
        // It has shown who changes which static.
        if task.observes {
            self.plan(hunt, ledger, &[task.trial.unit]);
        }
    }

    pub fn take(
        &mut self,
        hunt: &Hunt,
        ledger: &Ledger,
        alone: &mut VecDeque<Task>,
        done: &HashSet<u64>,
        door: &mut Door,
        is_scheduling: bool,
    ) -> Option<Task> {
        let waiting = self.queues.iter().filter(|(_, queue)| !queue.trials.is_empty());
        // A failure in a napping crowd is slow to explain, and pairs and schedules mostly find the same ones.
        let has_better =
            is_scheduling || !self.wanted.is_empty() || waiting.clone().any(|(key, _)| key.1 == Class::Pair);
        let waiting =
            waiting.filter(|(key, _)| !(key.1 == Class::Overlapped && has_better && hunt.options.budget.is_none()));
        let mut turns: Vec<_> = waiting.map(|(&key, queue)| (queue.spent, Some(key))).collect();
        turns.extend((!alone.is_empty()).then_some((self.spent_alone / LUCK_PENALTY, None)));
        turns.sort_by_key(|&(spent, key)| {
            (
                key.is_some_and(|key| !hunt.options.likely.contains(&key.0)) && !hunt.options.likely.is_empty(),
                spent,
                key,
            )
        });
        turns.into_iter().find_map(|(_, key)| match key {
            Some(key) => self.take_from(key, hunt, ledger, done, door),
            None if door.has_room() => {
                alone.drain(..alone.iter().take_while(|task| door.is_too_long(task)).count());
                let at = alone.iter().take(LOOK_AHEAD).position(|task| door.admits(task))?;
                alone.remove(at).inspect(|task| self.spent_alone += ledger.cost(hunt, task))
            }
            None => None,
        })
    }

    fn take_from(
        &mut self,
        key: Lane,
        hunt: &Hunt,
        ledger: &Ledger,
        done: &HashSet<u64>,
        door: &mut Door,
    ) -> Option<Task> {
        let may_sleep =
            matches!(key.0, Kind::Stall | Kind::LateReply | Kind::Pair | Kind::Preempt) && door.has_room_for_sleeper();
        let mut at = 0;
        while at < LOOK_AHEAD && (may_sleep || door.has_room()) {
            let (aimed, _) = self.queues[&key].trials.get(at)?;
            // More seeds need no footprint but the test's own, and they fill a core while other trials take turns.
            let is_filler =
                key.0 == Kind::Entropy && hunt.units[aimed.trial.unit].abilities.start <= Abilities::QUICK_START;
            let (is_sweep, is_of_many) = (aimed.is_sweep, (aimed.is_sweep && !is_filler) || aimed.trial.threads > 1);
            let wanted = self.still_wanted(aimed, hunt, ledger, done);
            let is_too_much =
                wanted.as_ref().is_some_and(|task| self.spent >= self.allowance || door.is_too_long(task));
            let queue = self.queues.get_mut(&key)?;
            let Some(task) = wanted.filter(|_| !is_too_much) else {
                self.unrun += usize::from(is_too_much);
                queue.trials.remove(at);
                continue;
            };
            if (is_of_many && !self.is_ripe) || !door.admits(&task) {
                at += 1;
                continue;
            }
            let cost = ledger.cost(hunt, &task);
            queue.trials.remove(at);
            queue.spent += cost * if is_sweep || key.0 == Kind::Load { LUCK_PENALTY } else { 1 };
            self.spent += cost;
            // Go rounds a quick test's time to nothing, so many of them can cost far more than their estimate.
            let seen = self.quickest_sweep.get(&task.trial.unit).filter(|_| key.0 == Kind::Entropy);
            let cost = seen.copied().filter(|&seen| seen > cost * FAR_OFF).unwrap_or(cost);
            *self.swept.entry(key.0).or_default() +=
                if is_sweep { cost.saturating_sub(FREE_START) } else { Duration::ZERO };
            for &test in task.trial.tests.iter().filter(|_| !is_sweep) {
                self.had.entry(((task.trial.unit, test), account(key.0, &task.trial))).or_default().0 += 1;
            }
            return Some(task);
        }
        None
    }

    /// The task for what is left of a trial, once the tests that are not worth more are taken out.
    fn still_wanted(&self, aimed: &Aimed, hunt: &Hunt, ledger: &Ledger, done: &HashSet<u64>) -> Option<Task> {
        let Aimed { trial, kind, is_sweep, rank } = aimed;
        let entry = |test: usize| ledger.entry((trial.unit, test));
        let can_run = |&test: &usize| {
            !entry(test).is_dropped() && entry(test).dismissed.iter().all(|&kind| trial.condition(kind).is_none())
        };
        let is_worth_more = |&test: &usize| {
            let (entry, (runs, least)) =
                (entry(test), self.had.get(&((trial.unit, test), account(*kind, trial))).copied().unwrap_or_default());
            let each = least.unwrap_or(entry.least_time() + trial.pause());
            // The lines that the lint flags must be reached, however many places come before them.
            let depth = hunt.depth() * if hunt.suspicion[trial.unit][test] > 1.0 { 3 } else { 1 };
            let has_allowance = runs < LEAST_RUNS * depth || each * runs < TEST_ALLOWANCE * depth;
            // A test that has only ever failed is run in the hope of a pass.
            let alike = entry.witnesses.iter().filter(|witness| Class::of(&witness.trial) == Class::of(trial));
            let seen = alike.filter(|witness| hunt.may_be_sought(&witness.failure)).count();
            let can_feel = trial.conditions.iter().all(|condition| entry.known.footprint.can_feel(condition));
            has_allowance && can_feel && !entry.is_explained() && (seen < 2 || entry.has_only_failed())
        };
        let purpose = trial.conditions.iter().fold(kind.to_string(), |all, condition| format!("{all} {condition}"));
        let purpose = seed::hash::mix(seed::of_name(&purpose), if trial.is_plain() { *rank as u64 } else { 0 });
        let mark = |all: u64, &test: &usize| seed::hash::mix(all, hunt.units[trial.unit].tests[test].key);
        if *is_sweep || trial.threads > 1 {
            // Either side of a pair may be the victim, so a pair runs whole while any of it is in doubt.
            let is_wanted = match is_sweep {
                true => self.swept.get(kind).is_none_or(|&swept| swept < self.sweep_allowance),
                false => trial.tests.iter().all(can_run) && trial.tests.iter().any(is_worth_more),
            };
            // A seed is done even if the tests that would now be in its sweep are a few others.
            let named = if *kind == Kind::Entropy { &trial.tests[..1] } else { &trial.tests };
            let whole =
                is_wanted.then(|| named.iter().fold(purpose ^ trial.seed, mark)).filter(|mark| !done.contains(mark))?;
            let mut task = task(aimed, vec![whole]);
            task.trial.tests.retain(|test| can_run(test) && !(*kind == Kind::Entropy && entry(*test).is_explained()));
            return Some(task).filter(|task| !task.trial.tests.is_empty());
        }
        let mut task = task(aimed, Vec::new());
        task.trial.tests.retain(|test| can_run(test) && is_worth_more(test) && !done.contains(&mark(purpose, test)));
        task.marks = task.trial.tests.iter().map(|test| mark(purpose, test)).collect();
        Some(task).filter(|task| !task.trial.tests.is_empty())
    }

    pub fn is_over(&self) -> bool {
        self.wanted.is_empty() && self.queues.values().all(|queue| queue.trials.is_empty())
    }

    /// How many did not fit.
    pub fn unrun(&self) -> usize {
        self.unrun + self.queues.values().flat_map(|queue| &queue.trials).filter(|(aimed, _)| !aimed.is_sweep).count()
    }

    /// What the trials that are waiting will cost, at most.
    pub fn left(&self) -> Duration {
        let of_queue = |(&(kind, ..), queue): (&Lane, &Queue)| {
            let sum = |is_sweep| {
                queue.trials.iter().filter(|(it, _)| it.is_sweep == is_sweep).map(|&(_, cost)| cost).sum::<Duration>()
            };
            sum(false)
                + sum(true).min(self.sweep_allowance.saturating_sub(self.swept.get(&kind).copied().unwrap_or_default()))
        };
        let queued = self.queues.iter().map(of_queue).sum::<Duration>();
        queued.min(self.allowance.saturating_sub(self.spent)) + self.wanted.values().sum::<Duration>()
    }
}

fn task(aimed: &Aimed, marks: Vec<u64>) -> Task {
    let observes = aimed.trial.conditions.first() == Some(&Condition::Preempt(Preempt::Idle));
    Task {
        marks,
        observes,
        is_fresh: aimed.kind == Kind::HashSeed,
        ..Task::new(aimed.trial.clone(), Purpose::Aimed(aimed.kind))
    }
}

fn aim(hunt: &Hunt, ledger: &Ledger, index: usize) -> Vec<Aimed> {
    let (unit, known, share) = (&hunt.units[index], &ledger.units[index], hunt.shares[index]);
    let subject = |test: usize| {
        let (footprint, duration) = (&*known.tests[test].known.footprint, known.tests[test].least_time());
        let allowed = hunt.switches().for_test(unit, &unit.tests[test], !footprint.servers.is_empty());
        let races = match known.tests[test].scheduling {
            _ if !allowed.contains(&Kind::Schedule) || ledger.unavailable.contains_key(&Kind::Schedule) => {
                Races::NotScheduled
            }
            // The scheduler leaves out a test that has never passed, and a head start may be what that needs.
            Scheduling::Pending if known.tests[test].total().passes() == 0 => Races::NotScheduled,
            Scheduling::FellBack(_) => Races::NotScheduled,
            Scheduling::Pending => Races::ToBeSearched,
            Scheduling::Searched => Races::Searched,
        };
        Subject { test, footprint, duration, allowed, races }
    };
    let has_run = |&test: &usize| known.tests[test].plain.runs > 0 && !known.tests[test].is_dropped();
    let subjects: Vec<Subject> = unit.runnable().filter(has_run).map(subject).collect();
    let survey = Survey {
        index,
        unit,
        may_share_memory: subjects.iter().any(|subject| subject.allows(Kind::Preempt))
            && (hunt.sharing)(index) == Some(Sharing::InOwnCode),
        subjects,
        shared_numbered: &known.shared_numbered,
        runs: hunt.options.runs,
        seed: hunt.options.seed,
        now: hunt.date,
        max_stall: hunt.max_stall,
        depth: hunt.depth(),
        is_hurried: hunt.options.budget.is_some(),
    };
    let mut aimed = [plan::aim(&survey), plan::aim_at_statics(&survey)].concat();
    // Each shard plans from its own footprints, so a trial is assigned by what it is about, never by its place.
    let is_own = |&test: &usize| share.owns(unit.tests[test].key) && hunt.judges((index, test));
    aimed.retain_mut(|Aimed { trial, is_sweep, rank, .. }| {
        let has_target = trial.tests.iter().any(|&test| hunt.judges((index, test)));
        match (*is_sweep, trial.threads) {
            (true, _) => has_target && share.owns(*rank as u64),
            (_, 2..) => has_target && share.owns(trial.tests.iter().fold(0, |all, &test| all ^ unit.tests[test].key)),
            _ => {
                trial.tests.retain(is_own);
                !trial.tests.is_empty()
            }
        }
    });
    aimed
}
