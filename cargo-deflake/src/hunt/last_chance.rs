//! Gives a test that has only ever failed every chance to pass, before it is called broken.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::ledger::{Entry, Ledger, Ruling};
use super::pool::{self, Task};
use super::{Hunt, TestIndex, sooner};
use crate::exec::{Options, Run};
use crate::model::{Kind, Language, Trial, seed};
use crate::plan::rounds::with_shared_start;

/// A test that fails 49 times in 50 passes at least once in this many runs, but for a chance of 1 in 400.
const SEEDS_FOR_BROKEN: u64 = 300;
const SEEDS_FOR_A_HANG: u64 = 6;
const TIME_FOR_BROKEN: Duration = Duration::from_secs(3);

pub fn give(hunt: &Hunt) -> Result<()> {
    try_many_seeds(hunt)?;
    try_without_probe(hunt)
}

fn try_many_seeds(hunt: &Hunt) -> Result<()> {
    let failing = hunt.unsettled(Entry::has_only_failed);
    let alone = |(unit, test): TestIndex, nth| {
        let seed = seed::derive(hunt.plan.seed, "last chance", seed::hash::mix(nth, test as u64));
        let seed = with_shared_start(&hunt.units()[unit], seed, hunt.plan.seed, u64::MAX - nth);
        Task { kind: None, ..Task::plain(Trial::serial(unit, vec![test], seed)) }
    };
    hunt.progress.begin("rechecking failures", 0);
    let mut queue = failing.iter();
    pool::run(hunt, hunt.share_of_budget(1.0), &mut |ledger: &Ledger| {
        queue
            .find(|&&test| !ledger.entry(test).has_run_alone)
            .map(|&test| Task { is_exclusive: true, ..alone(test, 0) })
    })?;
    for &test in failing.iter().filter(|&&test| hunt.ledger().entry(test).hangs > 0) {
        // Only a pass would be news, so there is no need to sit out the whole timeout again.
        for nth in (1..=SEEDS_FOR_A_HANG).take_while(|_| hunt.ledger().entry(test).has_only_failed()) {
            let end = Instant::now() + TIME_FOR_BROKEN;
            let options = Options { deadline: sooner(end, hunt.share_of_budget(1.0)), ..Options::default() };
            let runs = hunt.bench.run(&alone(test, nth).trial, options)?;
            hunt.ledger().record(&hunt.units()[test.0], &runs, true, true);
        }
    }
    let mut queue = (1..SEEDS_FOR_BROKEN).flat_map(|nth| failing.iter().map(move |&test| (test, nth)));
    // Each new hash seed costs a whole start, and the plain rounds have tried only a few.
    let starts_slowly = failing.iter().any(|test| hunt.units()[test.0].abilities.conditions.contains(&Kind::HashSeed));
    // A quick test in a binary gets all its seeds even on a busy machine.
    let is_quick = |&test: &TestIndex| {
        hunt.units()[test.0].language == Language::Rust
            && hunt.ledger().entry(test).least_time.is_some_and(|time| time < TIME_FOR_BROKEN / 100)
    };
    let patience = if failing.len() <= 5 && failing.iter().all(is_quick) {
        20
    } else if starts_slowly {
        3
    } else {
        1
    };
    let end = Instant::now() + TIME_FOR_BROKEN * hunt.depth().max(patience);
    pool::run(hunt, sooner(end, hunt.share_of_budget(0.9)), &mut |ledger: &Ledger| {
        let (test, nth) =
            queue.find(|&(test, _)| ledger.entry(test).has_only_failed() && !ledger.entry(test).is_dropped())?;
        Some(alone(test, nth))
    })
}

/// A test that passes only without the probe is not broken. It gets its runs that way.
fn try_without_probe(hunt: &Hunt) -> Result<()> {
    let options = Options { bare: true, deadline: hunt.share_of_budget(1.0), ..Options::default() };
    for (unit, test) in hunt.unsettled(|entry| entry.has_only_failed() && entry.hangs == 0) {
        let trial = |nth: u32| Trial::serial(unit, vec![test], seed::derive(hunt.plan.seed, "bare", nth.into()));
        let passes =
            |runs: Vec<Run>| runs.iter().filter_map(|run| run.outcome(test)).any(|outcome| outcome.failure.is_none());
        let mut needs_bare = hunt.units()[unit].abilities.probed;
        for nth in 0..3 {
            needs_bare = needs_bare && passes(hunt.bench.run(&trial(nth), options)?);
        }
        if needs_bare {
            let note = "it fails under the probe and passes without, so it ran alone and unprovoked".to_owned();
            let ruling = Ruling { note: Some(note), ..Ruling::default() };
            *hunt.ledger().entry_mut((unit, test)) = Entry { needs_bare, ruling, ..Entry::default() };
            let mut tasks = hunt.shares[unit].rounds().map(|nth| Task {
                is_bare: true,
                is_exclusive: true,
                ..Task::plain(trial(nth))
            });
            pool::run(hunt, hunt.share_of_budget(1.0), &mut |_: &Ledger| tasks.next())?;
            hunt.ledger().entry_mut((unit, test)).ruling.is_settled = true;
        }
    }
    Ok(())
}
