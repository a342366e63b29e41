//! The provoking part of a hunt: runs aimed trials, within an allowance for each test and for the whole.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::ledger::{Entry, Ledger};
use super::pool::{self, Source, Task};
use super::{Hunt, sooner};
use crate::diagnose::Class;
use crate::exit::Exit;
use crate::model::condition::Preempt;
use crate::model::{Condition, Kind, Trial};
use crate::plan::{self, Aimed, Subject, Survey};
use crate::text;

/// What one test may spend under one kind of condition, if that is more than a few of its runs.
const TEST_ALLOWANCE: Duration = Duration::from_secs(2);
const LEAST_RUNS: u32 = 4;
/// The least time for trials that are aimed at no test in particular, and for all aimed trials.
const SWEEP_ALLOWANCE: Duration = Duration::from_secs(4);
const LEAST_TRIALS: u32 = 150;
const WHOLE_ALLOWANCE: Duration = Duration::from_secs(120);

struct Aiming<'a> {
    hunt: &'a Hunt<'a>,
    pending: std::vec::IntoIter<Aimed>,
    /// The time that each test has spent under each kind.
    spent: HashMap<(usize, usize, Kind), Duration>,
    /// The trials handed out that are sweeps, and the time that sweeps of each kind have taken.
    sweeps: BTreeSet<u64>,
    swept: HashMap<Kind, Duration>,
    sweep_allowance: Duration,
}

pub fn run(hunt: &Hunt, plain_time: Duration, until: Option<Instant>) -> Result<()> {
    if hunt.plan.fail_fast && hunt.ledger().has_failure {
        return Ok(());
    }
    let (later, first): (Vec<Aimed>, Vec<Aimed>) =
        plan(hunt, plan::aim).into_iter().partition(|aimed| matches!(aimed.kind, Kind::Preempt | Kind::RaceDetector));
    let run_stage = |mut aimed: Vec<Aimed>, label, until| -> Result<usize> {
        prepare(hunt, &mut aimed, until)?;
        let has_suspect = |trial: &Trial| trial.tests.iter().any(|&test| hunt.is_suspect((trial.unit, test)));
        aimed.sort_by_cached_key(|aimed| (aimed.is_sweep || !has_suspect(&aimed.trial), aimed.rank));
        super::priority::arrange(hunt, &mut aimed);
        hunt.progress.begin(label, aimed.len() as u64);
        let mut aiming = Aiming {
            hunt,
            pending: aimed.into_iter(),
            spent: HashMap::new(),
            sweeps: BTreeSet::new(),
            swept: HashMap::new(),
            sweep_allowance: SWEEP_ALLOWANCE.max(plain_time / 10) * hunt.depth(),
        };
        // Where a process takes a second to start, two minutes would hold few trials.
        let start_up = (0..hunt.units().len()).map(|unit| hunt.bench.start_up(unit)).max().unwrap_or_default();
        let end = Instant::now() + WHOLE_ALLOWANCE.max(plain_time).max(start_up * LEAST_TRIALS) * hunt.depth();
        pool::run(hunt, sooner(end, until), &mut aiming)?;
        Ok(aiming.pending.len())
    };
    // Preemption needs a second build, which a short budget may not reach, so it comes late. It shows the statics.
    let mut unrun = run_stage(first, "aimed trials", until)?;
    // Nor may that build take the time in which failures that are already known would be explained.
    let share = if hunt.unsettled(Entry::is_mixed).is_empty() { 1 } else { 3 };
    let until = until.map(|until| Instant::now() + until.saturating_duration_since(Instant::now()) / share);
    unrun += run_stage(later, "preemption", until)?;
    if hunt.ledger().trials.contains_key(&Kind::Preempt) {
        unrun += run_stage(plan(hunt, plan::aim_at_statics), "shared memory", until)?;
    }
    if unrun > 0 && !hunt.plan.fail_fast {
        let remedy = match (hunt.plan.budget, hunt.plan.focus) {
            (Some(_), _) => "; a larger --budget runs more",
            (None, None) => "; hunt fewer tests at once, or one with `explain`",
            (None, Some(_)) => "",
        };
        let note = format!("{} did not fit in the time{remedy}", text::count(unrun, "aimed trial"));
        hunt.ledger().notes.insert(note);
    }
    Ok(())
}

fn plan(hunt: &Hunt, aim: fn(&Survey) -> Vec<Aimed>) -> Vec<Aimed> {
    let (ledger, mut aimed) = (hunt.ledger(), Vec::new());
    for index in hunt.quarry().map(|(unit, _)| unit).collect::<BTreeSet<_>>() {
        let (unit, entries) = (&hunt.units()[index], ledger.of_unit(index));
        let subject = |test: usize| {
            let Entry { footprint, .. } = &entries[test];
            let allowed = hunt.switches().for_test(unit, &unit.tests[test], !footprint.servers.is_empty());
            Subject { test, footprint, duration: entries[test].least_time.unwrap_or_default(), allowed }
        };
        let subjects: Vec<Subject> = unit
            .runnable()
            .filter(|&test| entries[test].plain.runs > 0 && !entries[test].is_dropped())
            .map(subject)
            .collect();
        let may_overlap = subjects.iter().any(|subject| subject.allows(Kind::Preempt));
        aimed.extend(aim(&Survey {
            index,
            unit,
            may_share_memory: may_overlap && hunt.bench.suite.driver(unit).may_share_memory(),
            subjects,
            seed: hunt.plan.seed,
            now: hunt.started_at,
            max_stall: hunt.bench.max_stall(),
            depth: hunt.depth(),
        }));
    }
    if let Some((_, focus)) = hunt.plan.focus {
        aimed.retain(|aimed| aimed.trial.tests.contains(&focus));
        aimed
            .iter_mut()
            .filter(|aimed| aimed.trial.threads == 1 && !aimed.is_sweep)
            .for_each(|aimed| aimed.trial.tests.retain(|&test| test == focus));
    }
    super::sharding::keep_own(hunt, &mut aimed);
    aimed
}

/// Lets the runners do the slow work that these trials need, and drops the trials for which that fails.
fn prepare(hunt: &Hunt, aimed: &mut Vec<Aimed>, until: Option<Instant>) -> Result<()> {
    for (unit, kind) in aimed.iter().map(|aimed| (aimed.trial.unit, aimed.kind)).collect::<BTreeSet<_>>() {
        let driver = hunt.bench.suite.driver(&hunt.units()[unit]);
        hunt.progress.begin(&format!("preparing {kind} for {}", hunt.units()[unit].id), 0);
        let has_failed = hunt.ledger().unavailable.contains_key(&kind);
        let result = match has_failed {
            true => Err(None),
            false if kind == Kind::Preempt && until.is_some_and(|until| Instant::now() >= until) => {
                Err(Some(anyhow::anyhow!("the budget left no time for its second build")))
            }
            false => driver.prepare(kind, until, &|news| hunt.progress.say(news)).map_err(Some),
        };
        match result {
            Ok(()) => continue,
            Err(Some(error)) if Exit::of(&error) == Exit::Interrupted => return Err(error),
            Err(Some(error)) => {
                drop(hunt.ledger().unavailable.insert(kind, text::clip(&format!("{error:#}"), 1000).into_owned()))
            }
            Err(None) => {}
        }
        aimed.retain(|aimed| (aimed.trial.unit, aimed.kind) != (unit, kind));
    }
    Ok(())
}

impl Aiming<'_> {
    fn is_worth_more(&self, ledger: &Ledger, aimed: &Aimed, test: usize) -> bool {
        let (unit, entry) = (aimed.trial.unit, ledger.entry((aimed.trial.unit, test)));
        let allowance = TEST_ALLOWANCE.max(entry.mean_time() * LEAST_RUNS) * self.hunt.depth();
        let has_time = self.spent.get(&(unit, test, aimed.kind)).is_none_or(|&spent| spent < allowance);
        // A test that has only ever failed is run in the hope of a pass.
        let is_open = entry.witnesses_in(Class::of(&aimed.trial)) < 2 || entry.has_only_failed();
        !entry.is_dropped() && (aimed.is_sweep || (has_time && is_open))
    }
}

impl Source for Aiming<'_> {
    fn next(&mut self, ledger: &Ledger) -> Option<Task> {
        while let Some(mut aimed) = self.pending.next().filter(|_| !(self.hunt.plan.fail_fast && ledger.has_failure)) {
            self.hunt.progress.advance(1);
            let worth: Vec<usize> =
                aimed.trial.tests.iter().copied().filter(|&test| self.is_worth_more(ledger, &aimed, test)).collect();
            let is_wanted = match aimed.kind {
                _ if aimed.is_sweep => self.swept.get(&aimed.kind).is_none_or(|&time| time < self.sweep_allowance),
                // Either side of a pair may be the victim, so a pair runs whole while any of it is in doubt.
                Kind::Pair => {
                    aimed.trial.tests.iter().all(|&test| !ledger.entry((aimed.trial.unit, test)).is_dropped())
                }
                _ => true,
            };
            if is_wanted && !worth.is_empty() {
                if aimed.kind != Kind::Pair {
                    aimed.trial.tests = worth;
                }
                self.sweeps.extend(aimed.is_sweep.then_some(aimed.trial.seed));
                let observes = aimed.trial.conditions == [Condition::Preempt(Preempt::Idle)];
                // Even with no condition, an aimed trial is no sample of what CI runs.
                return Some(Task { kind: Some(aimed.kind), is_plain: false, observes, ..Task::plain(aimed.trial) });
            }
        }
        None
    }

    fn finished(&mut self, task: &Task, runs: &[crate::exec::Run]) {
        let Some(kind) = task.kind else { return };
        for run in runs {
            if self.sweeps.contains(&task.trial.seed) {
                *self.swept.entry(kind).or_default() += run.elapsed;
            } else {
                run.outcomes.iter().for_each(|outcome| {
                    *self.spent.entry((run.trial.unit, outcome.test, kind)).or_default() += outcome.duration
                });
            }
        }
    }
}
