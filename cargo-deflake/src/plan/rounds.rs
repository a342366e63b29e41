//! Plain trials: what a team's own reruns vary, all decided by the seed.

use super::{Purpose, Switches, Task};
use crate::model::{Kind, Trait, Trial, Unit, seed};

/// The round that runs twice over one temp folder.
const SECOND_PASS_ROUND: u32 = 1;
/// The round that has the opposite order to the one before, so that any two tests soon run both ways round.
const OPPOSITE_ROUND: u32 = 2;

/// Whether a round is serial and runs once, as the first must while nothing is known of the tests.
pub fn may_go_first(round: u32) -> bool {
    round != SECOND_PASS_ROUND && !is_parallel(round)
}

/// Three in four, since where tests can run side by side the project's own runs do that.
fn is_parallel(round: u32) -> bool {
    round > OPPOSITE_ROUND && round % 4 != OPPOSITE_ROUND
}

/// `seed`, changed to start as most of a hunt's trials do, so that they can be forks of one process.
pub fn with_shared_start(unit: &Unit, seed: u64, hunt_seed: u64) -> u64 {
    if unit.has_start_seed() { seed::starting_as(seed, seed::derive(hunt_seed, "start", 0)) } else { seed }
}

pub struct Rounds<'a> {
    pub seed: u64,
    /// How many tests a parallel round runs at once.
    pub threads: usize,
    pub switches: Switches<'a>,
}

/// The tests that take part in a round.
pub struct Turn {
    pub round: u32,
    pub tests: Vec<usize>,
    /// No test is left out for lack of time.
    pub is_whole: bool,
    pub leaves_traces: bool,
}

impl Rounds<'_> {
    /// The trials that give each test its run in a round. Round 0 is serial and in the framework's own order.
    pub fn tasks(&self, index: usize, unit: &Unit, turn: Turn) -> Vec<Task> {
        let Turn { round, tests, is_whole, leaves_traces } = turn;
        let is_opposite = round == OPPOSITE_ROUND;
        let seed = seed::derive(self.seed, &unit.id, (round - u32::from(is_opposite)).into()) ^ u64::from(is_opposite);
        let shares_start = unit.has_start_seed() && round <= OPPOSITE_ROUND;
        let seed = if shares_start { with_shared_start(unit, seed, self.seed) } else { seed };
        let can_vary = |kind| self.switches.allows(kind) && unit.abilities.conditions.contains(&kind);
        let varied = [
            (Kind::Order, round > 0),
            (Kind::Parallel, is_parallel(round)),
            (Kind::Leftover, round == SECOND_PASS_ROUND && (leaves_traces || unit.has(Trait::UnseenWrites))),
        ];
        let kinds: Vec<Kind> = varied.iter().filter(|&&(kind, is_on)| is_on && can_vary(kind)).map(|it| it.0).collect();
        let takes_part =
            |&test: &usize| kinds.iter().all(|&kind| self.switches.allows_test(kind, unit, &unit.tests[test]));
        let (runnable, count) = (unit.runnable().count(), tests.len());
        let (mut tests, exempt): (Vec<usize>, Vec<usize>) = tests.into_iter().partition(takes_part);
        if kinds.contains(&Kind::Order) {
            unit.shuffle(&mut tests, seed);
        }
        let main = Trial {
            shuffled: kinds.contains(&Kind::Order) && count == runnable && exempt.is_empty(),
            earlier: if kinds.contains(&Kind::Leftover) { tests.clone() } else { Vec::new() },
            threads: if kinds.contains(&Kind::Parallel) { self.threads } else { 1 },
            ..Trial::serial(index, tests, seed)
        };
        // The first rounds depend on each other in their order and their start, so together they are one sample.
        let has_orders = runnable > 1 && can_vary(Kind::Order);
        let is_independent = round == SECOND_PASS_ROUND || round > OPPOSITE_ROUND || !(has_orders || shares_start);
        let is_usual = runnable == 1 || !can_vary(Kind::Parallel) || is_parallel(round);
        let task = |(trial, is_usual): (Trial, bool)| Task {
            is_fresh: unit.has_start_seed() && !shares_start,
            ..Task::new(trial, Purpose::Round { is_sample: is_whole && is_independent && is_usual })
        };
        let trials = [(main, is_usual), (Trial::serial(index, exempt, seed), true)];
        trials.into_iter().filter(|(trial, _)| !trial.tests.is_empty()).map(task).collect()
    }

    pub fn alone(&self, index: usize, unit: &Unit, test: usize) -> Task {
        let seed = with_shared_start(unit, seed::derive(self.seed, "alone", unit.tests[test].key), self.seed);
        Task { observes: true, ..Task::new(Trial::serial(index, vec![test], seed), Purpose::Plain) }
    }
}
