//! What is running, and what may start beside it.

use std::time::Duration;

use super::{Hunt, Ledger};
use crate::model::{Kind, Trait};
use crate::plan::{Purpose, Task};

/// Trials that mostly sleep take no worker. There may be this many for each that there is.
const SLEEPERS: usize = 2;
/// Tests that take less than this spend most of a trial with pauses or naps asleep.
const SHORTER_THAN_NAPS: Duration = Duration::from_millis(50);
/// Load slows its own tests and stops all others, so it needs this many times their usual time to be left.
const COST_OF_LOAD: u32 = 8;

/// Names a piece of work while it runs.
#[derive(Clone, Copy)]
pub struct Ticket {
    number: u64,
    /// The lowest number that no other running work has.
    pub slot: usize,
    /// The search that asked for it.
    pub(super) search: Option<u64>,
}

#[derive(Clone, Copy, Default)]
struct Needs {
    workers: usize,
    is_quiet: bool,
    /// It uses something outside its temp folder, so it must not overlap another that does.
    is_hazard: bool,
}

struct Running {
    ticket: Ticket,
    needs: Needs,
    /// `None` for a build.
    purpose: Option<Purpose>,
    observes: bool,
    started_alone: bool,
}

#[derive(Default)]
pub struct Machine {
    running: Vec<Running>,
    starts: u64,
}

/// Tasks are offered to it in the order that they matter, and it lets in the first that can start.
pub struct Door<'a> {
    machine: &'a Machine,
    hunt: &'a Hunt<'a>,
    ledger: &'a Ledger,
    state: State,
    /// A task that would take longer is of no use.
    pub time_left: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Open,
    /// A task is waiting for others to end. Only a sleeper may overtake it, or it would never find the machine free.
    Held,
    /// That task is quiet, so not even a sleeper may.
    Shut,
}

impl Needs {
    fn of(hunt: &Hunt, ledger: &Ledger, task: &Task) -> Needs {
        let (trial, jobs) = (&task.trial, hunt.jobs());
        let is_heavy = trial.tests.iter().any(|&test| hunt.units[trial.unit].tests[test].needs.is_heavy());
        let is_quiet = task.is_quiet || is_heavy || trial.condition(Kind::Load).is_some();
        let is_automatic = hunt.options.jobs.is_none();
        let sleep = |&test: &usize| ledger.entry((trial.unit, test)).known.sleep();
        let own: Duration = trial.tests.iter().filter(|_| trial.schedule().is_none()).map(sleep).sum();
        let cost = ledger.cost(hunt, task);
        // A trial that is nearly all the tests' own sleeps is as idle as one that is half our pauses.
        let asleep =
            trial.pause() * trial.tests.len() as u32 + if own > cost.mul_f64(0.85) { own } else { Duration::ZERO };
        let is_paired = trial.condition(Kind::Pair).is_some();
        let naps = (is_paired || task.purpose == Purpose::Aimed(Kind::Preempt)) && cost < SHORTER_THAN_NAPS;
        // Each further trial at once needs a JavaScript worker of its own, and that takes a core to start.
        let start = ledger.units[trial.unit].starts[1];
        let is_dear = hunt.units[trial.unit].has(Trait::EventLoop) && start.is_some_and(|start| start * 2 > asleep);
        let sleeps = (naps || asleep * 2 > cost) && !is_dear && is_automatic && !hunt.has_slots.contains(&true);
        let workers = match task.purpose {
            _ if is_quiet => jobs,
            _ if sleeps => 0,
            // Unless a pause or a schedule decides it, whether two tests meet depends on each having a core.
            _ if trial.schedule().is_some() => 1,
            Purpose::Experiment if !is_paired => trial.threads.min(jobs),
            _ => trial.threads.div_ceil(2).min(jobs),
        };
        let is_hazard = is_automatic
            && trial.tests.iter().chain(&trial.earlier).any(|&test| ledger.entry((trial.unit, test)).is_hazard);
        Needs { workers, is_quiet, is_hazard }
    }
}

impl Machine {
    pub fn door<'a>(&'a self, hunt: &'a Hunt, ledger: &'a Ledger) -> Door<'a> {
        let state = if self.has(|running| running.needs.is_quiet) { State::Shut } else { State::Open };
        Door { machine: self, hunt, ledger, state, time_left: None }
    }

    pub fn admit(&mut self, hunt: &Hunt, ledger: &Ledger, task: &Task, search: Option<u64>) -> Ticket {
        self.start(Needs::of(hunt, ledger, task), Some(task), search)
    }

    pub fn admit_build(&mut self) -> Ticket {
        self.start(Needs { workers: 1, ..Needs::default() }, None, None)
    }

    fn start(&mut self, needs: Needs, task: Option<&Task>, search: Option<u64>) -> Ticket {
        self.starts += 1;
        let slot = (0..).find(|&slot| !self.has(|running| running.ticket.slot == slot)).unwrap_or(0);
        let ticket = Ticket { number: self.starts, slot, search };
        let (purpose, observes) = (task.map(|task| task.purpose), task.is_some_and(|task| task.observes));
        self.running.push(Running { ticket, needs, purpose, observes, started_alone: self.is_idle() });
        ticket
    }

    /// Whether nothing else has run at any time beside this work.
    pub fn is_quiet(&self, ticket: Ticket) -> bool {
        self.starts == ticket.number
            && self.has(|running| running.ticket.number == ticket.number && running.started_alone)
    }

    pub fn release(&mut self, ticket: Ticket) {
        self.running.retain(|running| running.ticket.number != ticket.number);
    }

    fn has(&self, is_it: impl Fn(&Running) -> bool) -> bool {
        self.running.iter().any(is_it)
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    pub fn is_building(&self) -> bool {
        self.has(|running| running.purpose.is_none())
    }

    pub fn has_round(&self) -> bool {
        self.has(|running| matches!(running.purpose, Some(Purpose::Round { .. })))
    }

    pub fn is_observing(&self) -> bool {
        self.has(|running| running.observes && running.ticket.search.is_none())
    }

    /// Whether anything is running that looks for failures, or that will lead to such trials.
    pub fn is_searching(&self) -> bool {
        self.has(|running| running.ticket.search.is_none())
    }
}

impl Door<'_> {
    fn free_workers(&self) -> usize {
        self.hunt.jobs().saturating_sub(self.machine.running.iter().map(|running| running.needs.workers).sum())
    }

    pub fn has_room(&self) -> bool {
        self.state == State::Open && self.free_workers() > 0
    }

    pub fn has_room_for_sleeper(&self) -> bool {
        let sleepers = self.machine.running.iter().filter(|running| running.needs.workers == 0).count();
        self.state != State::Shut && sleepers < SLEEPERS * self.hunt.jobs()
    }

    pub fn is_too_long(&self, task: &Task) -> bool {
        let factor = if task.trial.condition(Kind::Load).is_some() { COST_OF_LOAD } else { 1 };
        self.time_left.is_some_and(|left| self.ledger.cost(self.hunt, task) * factor > left)
    }

    pub fn admit_first(&mut self, queue: &mut std::collections::VecDeque<Task>) -> Option<Task> {
        if self.admits(queue.front()?) { queue.pop_front() } else { None }
    }

    pub fn admits(&mut self, task: &Task) -> bool {
        let needs = Needs::of(self.hunt, self.ledger, task);
        if self.state == State::Shut || (self.state == State::Held && (needs.workers > 0 || needs.is_hazard)) {
            return false;
        }
        let fits = match needs.workers {
            _ if needs.is_quiet => self.machine.is_idle(),
            0 => self.has_room_for_sleeper(),
            workers => workers <= self.free_workers(),
        };
        // A build is too long to keep the others waiting for.
        if !fits && !self.machine.is_building() && (needs.is_quiet || needs.workers > 1) {
            self.state = if needs.is_quiet { State::Shut } else { State::Held };
        }
        fits && !(needs.is_hazard && self.machine.has(|running| running.needs.is_hazard))
    }
}
