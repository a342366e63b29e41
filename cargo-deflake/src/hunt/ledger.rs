//! What is known about each test. Its size depends on the number of tests, not on the number of runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::TestIndex;
use crate::diagnose::{Class, Witness};
use crate::exec::Run;
use crate::model::{Failure, Footprint, Kind, Outcome, Status, Trial, Unit};
use crate::probe;
use crate::recipe::Recipe;
use crate::report::Diagnosis;
use crate::stats::Tally;

const WITNESSES_IN_A_CLASS: usize = 2;
/// Each hang costs a whole timeout, so a test is dropped after this many.
const MOST_HANGS: u32 = 2;

#[derive(Default)]
pub struct Entry {
    pub plain: Tally,
    pub provoked: Tally,
    /// The parts of those two that came from the hunt which this one resumes.
    pub resumed: [Tally; 2],
    /// The part of `provoked` that ran under each kind of condition.
    pub by_kind: BTreeMap<Kind, Tally>,
    /// The time of its plain runs, and of its others.
    pub plain_time: Duration,
    pub provoked_time: Duration,
    /// Its quickest plain run, which a busy machine distorts least.
    pub least_time: Option<Duration>,
    pub skips: u32,
    pub hangs: u32,
    pub has_run_alone: bool,
    pub footprint: Footprint,
    pub witnesses: Vec<Witness>,
    pub pass: Option<Arc<Trial>>,
    /// The process died while it and others were running, and no rerun showed whose fault that was.
    pub suspicion: Option<Failure>,
    /// The probe changes its result, so it runs without.
    pub needs_bare: bool,
    pub ruling: Ruling,
}

/// What was made of a test's failures.
#[derive(Default)]
pub struct Ruling {
    pub is_settled: bool,
    pub is_confirmed: bool,
    pub note: Option<String>,
    pub recipe: Option<Recipe>,
    pub failure: Option<Failure>,
    pub diagnosis: Option<Diagnosis>,
}

pub struct Ledger {
    entries: Vec<Vec<Entry>>,
    pub trials: BTreeMap<Kind, u32>,
    /// Why a condition could not run.
    pub unavailable: BTreeMap<Kind, String>,
    pub notes: BTreeSet<String>,
    pub has_failure: bool,
    /// A test binary failed outside its tests, which would fail `cargo test` too.
    pub has_bad_exit: bool,
}

impl Ledger {
    pub fn new(units: &[Unit]) -> Ledger {
        let entry = |unit: &Unit| Entry {
            footprint: if unit.abilities.probed { Footprint::default() } else { Footprint::unknown() },
            ..Entry::default()
        };
        let entries = units.iter().map(|unit| unit.tests.iter().map(|_| entry(unit)).collect()).collect();
        Ledger {
            entries,
            trials: BTreeMap::new(),
            unavailable: BTreeMap::new(),
            notes: BTreeSet::new(),
            has_failure: false,
            has_bad_exit: false,
        }
    }

    pub fn entry(&self, (unit, test): TestIndex) -> &Entry {
        &self.entries[unit][test]
    }

    pub fn entry_mut(&mut self, (unit, test): TestIndex) -> &mut Entry {
        &mut self.entries[unit][test]
    }

    pub fn of_unit(&self, unit: usize) -> &[Entry] {
        &self.entries[unit]
    }

    /// Adds the runs of one trial. Returns the tests that have now both passed and failed for the first time.
    pub fn record(&mut self, unit: &Unit, runs: &[Run], is_plain: bool, was_quiet: bool) -> Vec<usize> {
        let mut suspects = Vec::new();
        for run in runs {
            let entries = &mut self.entries[run.trial.unit];
            if !run.touches.is_empty() {
                probe::footprints(unit, &run.trial.tests, &run.touches)
                    .into_iter()
                    .for_each(|(test, seen)| entries[test].footprint.merge(seen));
            }
            let (trial, mut order) = (Arc::new(run.trial.clone()), None);
            for outcome in &run.outcomes {
                let entry = &mut entries[outcome.test];
                let was_mixed = entry.is_mixed();
                entry.count(outcome, &trial, is_plain);
                if let Some(failure) = outcome.failure.as_deref().filter(|_| entry.wants_witness(&trial, was_quiet)) {
                    let order = Arc::clone(order.get_or_insert_with(|| Arc::new(run.started().collect())));
                    let beside = if trial.threads > 1 { run.company(outcome.test).1 } else { Vec::new() };
                    entry.keep(Witness {
                        trial: Arc::clone(&trial),
                        order,
                        beside,
                        failure: failure.clone(),
                        was_quiet,
                    });
                }
                self.has_failure |= outcome.failure.is_some();
                suspects.extend((entry.is_mixed() && !was_mixed).then_some(outcome.test));
            }
            if let Some((running, failure)) = &run.unattributed {
                let has_crashed = |&test: &usize| {
                    runs.iter().any(|run| run.outcome(test).is_some_and(|outcome| outcome.status == Status::Crashed))
                };
                if is_plain && !running.iter().any(has_crashed) {
                    running.iter().for_each(|&test| entries[test].suspicion = Some(failure.clone()));
                }
            }
            // A plugin may object to a part of a suite, as to snapshots that no test used.
            let is_whole = run.trial.tests.len() == unit.runnable().count();
            self.has_bad_exit |= run.trouble.is_some() && is_plain && is_whole;
            if let Some(trouble) = run
                .trouble
                .as_ref()
                .filter(|_| is_plain && !self.notes.iter().any(|note| note.starts_with(&format!("{}: ", unit.id))))
            {
                self.notes.insert(format!("{}: {}", unit.id, crate::text::clip(trouble.trim_end(), 2000)));
            }
        }
        suspects
    }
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

    pub fn mean_time(&self) -> Duration {
        self.plain_time / self.plain.runs.max(1)
    }

    pub fn witnesses_in(&self, class: Class) -> usize {
        self.witnesses.iter().filter(|witness| Class::of(&witness.trial) == class).count()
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
        let Tally { runs, failures } = self.by_kind.remove(&kind).unwrap_or_default();
        self.provoked = Tally {
            runs: self.provoked.runs.saturating_sub(runs),
            failures: self.provoked.failures.saturating_sub(failures),
        };
        self.witnesses.retain(|witness| witness.trial.condition(kind).is_none());
    }

    pub fn count(&mut self, outcome: &Outcome, trial: &Arc<Trial>, is_plain: bool) {
        if outcome.status == Status::Skipped {
            self.skips += 1;
            return;
        }
        let failed = outcome.status.is_failure();
        let (tally, time) = if is_plain {
            (&mut self.plain, &mut self.plain_time)
        } else {
            (&mut self.provoked, &mut self.provoked_time)
        };
        tally.add(failed);
        *time += outcome.duration;
        if is_plain {
            self.least_time = Some(self.least_time.map_or(outcome.duration, |least| least.min(outcome.duration)));
        }
        trial.conditions.iter().for_each(|condition| self.by_kind.entry(condition.kind()).or_default().add(failed));
        self.hangs += u32::from(outcome.status == Status::TimedOut);
        self.has_run_alone |= trial.tests.len() == 1 && trial.earlier.is_empty() && trial.is_plain();
        // A serial, plain trial says best what the test needs in order to pass.
        let is_simple = |trial: &Trial| trial.threads == 1 && trial.is_plain();
        if !failed && self.pass.as_ref().is_none_or(|known| !is_simple(known) && is_simple(trial)) {
            self.pass = Some(Arc::clone(trial));
        }
    }

    fn wants_witness(&self, trial: &Trial, was_quiet: bool) -> bool {
        let class = Class::of(trial);
        let is_better = |known: &Witness| {
            (was_quiet && !known.was_quiet) || (trial.tests.len() == 1 && known.trial.tests.len() > 1)
        };
        self.witnesses_in(class) < WITNESSES_IN_A_CLASS
            || self.witnesses.iter().rfind(|known| Class::of(&known.trial) == class).is_some_and(is_better)
    }

    /// The first witness of a class is never replaced: under the clock, it is the one that moved it least.
    fn keep(&mut self, witness: Witness) {
        let class = Class::of(&witness.trial);
        match self.witnesses.iter().rposition(|known| Class::of(&known.trial) == class) {
            Some(last) if self.witnesses_in(class) >= WITNESSES_IN_A_CLASS => {
                // A quiet failure is all that confirms some tests, so it is never given up for a noisy one.
                if witness.was_quiet || !self.witnesses[last].was_quiet {
                    self.witnesses[last] = witness;
                }
            }
            _ => self.witnesses.push(witness),
        }
    }
}
