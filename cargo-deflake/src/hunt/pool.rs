//! Runs trials on all cores, and keeps apart those that could trip over each other.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Instant;

use anyhow::Result;

use super::Hunt;
use super::ledger::Ledger;
use crate::exec::{Options, Run};
use crate::locks::Locked;
use crate::model::{Kind, Trial};
use crate::sys;

/// How many trials may wait for their turn while later ones run.
const LOOK_AHEAD: usize = 16;

pub struct Task {
    pub trial: Trial,
    /// The family that it counts towards in the report, if any.
    pub kind: Option<Kind>,
    /// It counts towards the rate at which CI would go red.
    pub is_plain: bool,
    pub observes: bool,
    pub is_bare: bool,
    /// No other trial may run at the same time.
    pub is_exclusive: bool,
}

impl Task {
    pub fn plain(trial: Trial) -> Task {
        let varied =
            [(Kind::Leftover, !trial.earlier.is_empty()), (Kind::Parallel, trial.threads > 1), (Kind::Order, true)];
        let kind = varied.into_iter().find_map(|(kind, is_on)| is_on.then_some(kind));
        Task { is_plain: trial.is_plain(), trial, kind, observes: false, is_bare: false, is_exclusive: false }
    }
}

/// Hands out trials one at a time, so that each can depend on what the earlier ones showed.
pub trait Source: Send {
    fn next(&mut self, ledger: &Ledger) -> Option<Task>;

    fn finished(&mut self, _task: &Task, _runs: &[Run]) {}
}

impl<F: FnMut(&Ledger) -> Option<Task> + Send> Source for F {
    fn next(&mut self, ledger: &Ledger) -> Option<Task> {
        self(ledger)
    }
}

struct Ticket {
    task: Task,
    /// How many of the pool's jobs it takes up.
    weight: usize,
    /// It uses something outside its temp folder, so it must not overlap another that does.
    reaches_outside: bool,
}

struct State<'a> {
    source: &'a mut dyn Source,
    waiting: VecDeque<Ticket>,
    busy: usize,
    is_outside_taken: bool,
    starts: u64,
    error: Option<anyhow::Error>,
}

/// Runs trials until the source has no more or `until` has passed. Trials that the source has given are still run.
pub fn run(hunt: &Hunt, until: Option<Instant>, source: &mut dyn Source) -> Result<()> {
    let state = State { source, waiting: VecDeque::new(), busy: 0, is_outside_taken: false, starts: 0, error: None };
    let pool = Pool {
        hunt,
        jobs: hunt.plan.jobs.unwrap_or_else(sys::cpus),
        until,
        state: Mutex::new(state),
        changed: Condvar::new(),
    };
    std::thread::scope(|scope| {
        let pool = &pool;
        (1..pool.jobs).for_each(|slot| drop(scope.spawn(move || pool.work(slot))));
        pool.work(0);
    });
    pool.state.into_inner().unwrap_or_else(PoisonError::into_inner).error.map_or(Ok(()), Err)
}

struct Pool<'a> {
    hunt: &'a Hunt<'a>,
    jobs: usize,
    until: Option<Instant>,
    state: Mutex<State<'a>>,
    changed: Condvar,
}

impl Pool<'_> {
    fn work(&self, slot: usize) {
        let mut state = self.state.locked();
        while state.error.is_none() {
            let Some(ticket) = self.take(&mut state) else {
                if state.waiting.is_empty() {
                    break;
                }
                state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            let started_alone = state.busy == 0;
            state.busy += ticket.weight;
            state.is_outside_taken |= ticket.reaches_outside;
            state.starts += 1;
            let number = state.starts;
            drop(state);
            let result = self.execute(&ticket.task, slot);
            state = self.state.locked();
            state.busy -= ticket.weight;
            state.is_outside_taken &= !ticket.reaches_outside;
            state.source.finished(&ticket.task, result.as_deref().unwrap_or_default());
            let was_quiet = started_alone && state.starts == number;
            let keep = |runs: Vec<Run>| {
                record(self.hunt, &ticket.task, &runs, was_quiet)?;
                self.hunt.checkpoint.save(&ticket.task, &runs, was_quiet)
            };
            if let Err(error) = result.and_then(keep) {
                state.error.get_or_insert(error);
            }
            self.changed.notify_all();
        }
    }

    fn take(&self, state: &mut State) -> Option<Ticket> {
        let ledger = self.hunt.ledger();
        let has_passed = |moment: Option<Instant>| moment.is_some_and(|moment| Instant::now() >= moment);
        if has_passed(self.hunt.share_of_budget(1.0)) {
            state.waiting.clear();
        }
        for at in 0..LOOK_AHEAD {
            if at == state.waiting.len() && !has_passed(self.until) {
                let task =
                    std::iter::from_fn(|| state.source.next(&ledger)).find(|task| !self.hunt.checkpoint.has(task));
                state.waiting.extend(task.map(|task| self.ticket(task, &ledger)));
            }
            let ticket = state.waiting.get(at)?;
            if state.busy + ticket.weight > self.jobs {
                // Nothing may overtake it, or it would never find the machine free.
                return None;
            }
            if !(ticket.reaches_outside && state.is_outside_taken) {
                return state.waiting.remove(at);
            }
            // Under a budget, a queue of trials that can only run one by one would overrun the phase.
            self.until.is_none().then_some(())?;
        }
        None
    }

    fn ticket(&self, task: Task, ledger: &Ledger) -> Ticket {
        let trial = &task.trial;
        let is_heavy = trial.tests.iter().any(|&test| self.hunt.units()[trial.unit].tests[test].needs.is_heavy());
        let takes_all = task.is_exclusive || is_heavy || trial.condition(Kind::Load).is_some();
        let weight = if takes_all { self.jobs } else { trial.threads.div_ceil(2).min(self.jobs) };
        Ticket {
            weight,
            reaches_outside: self.hunt.plan.jobs.is_none() && super::outside::is_hazard(self.hunt, ledger, trial),
            task,
        }
    }

    fn execute(&self, task: &Task, slot: usize) -> Result<Vec<Run>> {
        let on_slow = |name: &str, time| self.hunt.progress.slow(name, time);
        let deadline = self.hunt.share_of_budget(1.0);
        let options = Options {
            slot,
            observe: task.observes,
            bare: task.is_bare,
            deadline,
            on_slow: Some(&on_slow),
            ..Options::default()
        };
        self.hunt.bench.run(&task.trial, options)
    }
}

/// Counts a finished trial, and journals it.
pub fn record(hunt: &Hunt, task: &Task, runs: &[Run], was_quiet: bool) -> Result<()> {
    let unit = &hunt.units()[task.trial.unit];
    let mut ledger = hunt.ledger();
    task.kind.inspect(|&kind| *ledger.trials.entry(kind).or_default() += 1);
    for test in ledger.record(unit, runs, task.is_plain, was_quiet) {
        if hunt.plan.focus.is_none_or(|focus| focus == (task.trial.unit, test)) {
            hunt.progress.suspect(&unit.tests[test].name, &task.trial);
        }
    }
    let is_disordered = |run: &Run| {
        // A crash may cost some tests their turn, but the rest must keep their order.
        let mut asked = unit.contiguous(&run.trial.tests).into_iter();
        run.trial.threads == 1 && !run.started().all(|real| asked.any(|test| test == real))
    };
    if hunt.bench.suite.driver(unit).keeps_order() && runs.iter().any(is_disordered) {
        ledger.notes.insert(format!(
                "the tests of {} did not run in the order asked for, so failures that depend on order may be missed or not replay",
                unit.id
            ));
    }
    runs.iter().try_for_each(|run| hunt.journal.write(unit, run, task.is_plain, was_quiet))
}
