//! The one thing that deflake runs.

use std::time::Duration;

use super::schedule::Schedule;
use super::{Condition, Kind, Unit, seed};

/// Some tests of one unit, in order, under some conditions.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Trial {
    pub unit: usize,
    pub tests: Vec<usize>,
    /// Whether `tests` is in the order that `seed` stands for, so that the seed alone can name it.
    pub shuffled: bool,
    /// Tests that run first in a process of their own. What they leave behind is still there for `tests`.
    pub earlier: Vec<usize>,
    /// How many tests run at once.
    pub threads: usize,
    /// Decides each test's entropy.
    pub seed: u64,
    pub conditions: Vec<Condition>,
}

impl Trial {
    pub fn serial(unit: usize, tests: Vec<usize>, seed: u64) -> Trial {
        Trial { unit, tests, shuffled: false, earlier: Vec::new(), threads: 1, seed, conditions: Vec::new() }
    }

    pub fn with_tests(&self, tests: Vec<usize>) -> Trial {
        Trial { tests, shuffled: false, ..self.without_tests() }
    }

    pub fn with_conditions(&self, conditions: Vec<Condition>) -> Trial {
        Trial { conditions, ..self.clone() }
    }

    pub fn without(&self, kind: Kind) -> Trial {
        self.with_conditions(self.conditions.iter().filter(|condition| condition.kind() != kind).cloned().collect())
    }

    pub fn condition(&self, kind: Kind) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind() == kind)
    }

    pub fn schedule(&self) -> Option<&Schedule> {
        self.conditions.iter().find_map(|it| if let Condition::Schedule(schedule) = it { Some(schedule) } else { None })
    }

    pub fn scheduled(&self, schedule: Schedule) -> Trial {
        let mut trial = self.without(Kind::Schedule);
        trial.conditions.insert(0, Condition::Schedule(schedule));
        trial
    }

    /// Whether its tests get a process each, in a unit where they usually do, or so that their threads can be counted.
    pub fn is_split(&self, unit: &Unit) -> bool {
        let is_count = self.threads == 1 && self.conditions == [Condition::Preempt(super::condition::Preempt::Idle)];
        (unit.abilities.process_per_test && self.condition(Kind::SharedProcess).is_none())
            || (is_count && unit.has(super::Trait::LinkedPauses))
    }

    /// How long each of its tests is held up on purpose.
    pub fn pause(&self) -> Duration {
        match self.conditions.first() {
            Some(Condition::Stall { length, .. } | Condition::LateReply { length, .. }) => *length,
            _ => Duration::ZERO,
        }
    }

    /// What it takes if a process takes `start`, and each test its `time`.
    pub fn cost(&self, unit: &Unit, start: Duration, time: impl Fn(usize) -> Duration) -> Duration {
        let pass = |tests: &[usize]| {
            let starts = if self.is_split(unit) { tests.len() as u32 } else { 1 };
            start * starts + tests.iter().map(|&test| time(test) + self.pause()).sum()
        };
        pass(&self.earlier) * self.earlier_passes() + pass(&self.tests)
    }

    /// With one seed, every pass would draw the same "unique" names.
    pub fn earlier_seeds(&self) -> impl Iterator<Item = u64> {
        let seed = |nth: u32| seed::derive(self.seed, "earlier pass", nth.into());
        // Each other start costs a new process.
        (0..self.earlier_passes())
            .map(move |nth| seed::starting_as(seed(nth), if nth == 0 { seed(0) } else { self.seed }))
    }

    pub fn earlier_passes(&self) -> u32 {
        match self.condition(Kind::Leftover) {
            _ if self.earlier.is_empty() => 0,
            Some(&Condition::Reruns(runs)) => runs,
            _ => 1,
        }
    }

    /// Whether it varies only what any rerun varies.
    pub fn is_plain(&self) -> bool {
        self.conditions.is_empty()
    }

    fn without_tests(&self) -> Trial {
        Trial { tests: Vec::new(), earlier: self.earlier.clone(), conditions: self.conditions.clone(), ..*self }
    }
}
