//! Settles each test that failed: is the failure its own, why does it fail, and how is it replayed?

use std::time::{Duration, Instant};

use anyhow::Result;

use super::lab::RealLab;
use super::ledger::{Entry, Ruling};
use super::{Hunt, TestIndex, last_chance};
use crate::diagnose::{self, Case, Finding, Inquiry, Witness};
use crate::exec::{Options, Run};
use crate::model::condition::Preempt;
use crate::model::outcome::test_seed_in;
use crate::model::{Condition, Failure, Kind, Language, Trial};
use crate::recipe::Recipe;
use crate::report::Cause;
use crate::stats::{Tally, runs_to_catch};
use crate::sys;

/// The time to explain one test: this much, or `RUNS_TO_EXPLAIN` of its unit's runs if that is more.
const TIME_TO_EXPLAIN: Duration = Duration::from_secs(60);
const RUNS_TO_EXPLAIN: u32 = 15;
/// Or the time to start this many trials, in a framework that is slow to start.
const TRIALS_TO_EXPLAIN: u32 = 120;
/// When very many tests are flaky, the later ones get only a replay.
const TIME_TO_EXPLAIN_ALL: Duration = Duration::from_secs(900);
const MOST_TRIES: u32 = 200;
const MOST_FRESH_TRIES: u32 = 40;

pub fn settle(hunt: &Hunt) -> Result<()> {
    last_chance::give(hunt)?;
    let mut open: Vec<TestIndex> = hunt.unsettled(Entry::is_mixed);
    open.sort_by_key(|&test| hunt.ledger().entry(test).plain.failures == 0);
    hunt.progress.begin(if hunt.plan.explains { "explaining" } else { "confirming" }, open.len() as u64);
    let began = Instant::now();
    // Where time is short, explaining the first few must not leave the rest unconfirmed.
    let sharers = if hunt.weights.get().is_some() { 20 } else { 3 };
    for (at, &test) in open.iter().enumerate() {
        let unit_time: Duration = hunt.ledger().of_unit(test.0).iter().map(Entry::mean_time).sum();
        let allowance =
            TIME_TO_EXPLAIN.max(unit_time * RUNS_TO_EXPLAIN).max(hunt.bench.start_up(test.0) * TRIALS_TO_EXPLAIN)
                * hunt.depth().pow(2);
        let fair_share = hunt
            .share_of_budget(0.97)
            .map(|end| end.saturating_duration_since(Instant::now()) / (open.len() - at).min(sharers) as u32);
        let until = Instant::now() + fair_share.map_or(allowance, |share| share.min(allowance));
        hunt.progress.detail(&hunt.units()[test.0].tests[test.1].name);
        let is_own =
            hunt.shares[test.0].explains(hunt.units()[test.0].tests[test.1].key, hunt.ledger().entry(test).plain);
        settle_one(
            hunt,
            test,
            until,
            hunt.plan.explains && is_own && began.elapsed() < TIME_TO_EXPLAIN_ALL.max(began - hunt.started),
        )?;
        hunt.progress.advance(1);
    }
    Ok(())
}

fn settle_one(hunt: &Hunt, test: TestIndex, until: Instant, explains: bool) -> Result<()> {
    let mut lab = RealLab::new(hunt, test, until);
    let confirmation = with_case(hunt, test, |case| {
        let footprint = case.footprint(case.test);
        if footprint.entropy && footprint.reaches_outside() && case.unit.abilities.probed {
            let _ = lab.guard_against_reuse();
        }
        if lab.reseeds() {
            // Any failure so far may have met the names that its seed left in an earlier hunt.
            let doubted = |witness: &Witness| Witness { was_quiet: false, ..witness.clone() };
            let (witnesses, footprints) = (case.witnesses.iter().map(doubted).collect(), case.footprints.clone());
            return diagnose::confirm(&mut lab, &Case { witnesses, footprints, pass: case.pass.clone(), ..*case });
        }
        diagnose::confirm(&mut lab, case)
    });
    if lab.reseeds() && !confirmation.is_confirmed && lab.had_time() {
        hunt.ledger().entry_mut(test).forget_failures();
        let note = "it stores random values, and failed only on meeting those of an earlier run with the same seed";
        hunt.ledger().entry_mut(test).ruling = Ruling { note: Some(note.to_owned()), ..Ruling::default() };
        return Ok(());
    }
    let is_settled = confirmation.is_confirmed || lab.had_time();
    let mut ruling = Ruling { is_settled, is_confirmed: confirmation.is_confirmed, ..Ruling::default() };
    for &kind in &confirmation.dismissed {
        hunt.ledger().entry_mut(test).dismiss(kind);
        ruling.note = Some(match kind {
            Kind::Clock => "it fails under any moved clock, so those runs are left out".to_owned(),
            _ => format!("it fails in the build for {kind} even with nothing provoked, so that was left out"),
        });
    }
    // The runs that checked a failure which is not the test's own say nothing about the test.
    if !ruling.is_confirmed {
        lab.outcomes.clear();
    } else if explains || is_hard_to_replay(hunt, test) {
        with_case(hunt, test, |case| explain(hunt, case, &mut lab, &mut ruling, explains))?;
    }
    if ruling.is_confirmed
        && lab.error.is_none()
        && let Some(doubt) = doubt_of_forks(hunt, test, &ruling)?
    {
        ruling = Ruling { is_settled: true, note: Some(doubt.to_owned()), ..Ruling::default() };
    }
    let mut ledger = hunt.ledger();
    lab.outcomes.iter().for_each(|(trial, outcome)| ledger.entry_mut(test).count(outcome, trial, false));
    ledger.entry_mut(test).ruling = ruling;
    lab.error.map_or(Ok(()), Err)
}

/// A failure that was seen in forks must also show in a process of its own, as its replay will be.
fn doubt_of_forks(hunt: &Hunt, (unit, test): TestIndex, ruling: &Ruling) -> Result<Option<&'static str>> {
    if !hunt.bench.suite.driver(&hunt.units()[unit]).forks() {
        return Ok(None);
    }
    let plain = || Some(plain_recipe(hunt, (unit, test), hunt.ledger().entry((unit, test)))?.0);
    let Some(recipe) = ruling.recipe.clone().or_else(plain) else { return Ok(None) };
    let replay = recipe.resolve(hunt.units().iter())?.0;
    // A replay that takes luck is helped by the other trials that gave the same failure.
    let mut alike = hunt.ledger().entry((unit, test)).witnesses.clone();
    alike.retain(|witness| ruling.failure.as_ref().is_some_and(|failure| failure.resembles(&witness.failure)));
    alike.retain(|witness| witness.trial.tests == [test] && *witness.trial != replay);
    let replays = std::iter::repeat_n(&replay, recipe.tries.unwrap_or(2).min(MOST_FRESH_TRIES) as usize - 1);
    let trials = [&replay].into_iter().chain(alike.iter().map(|witness| &*witness.trial)).chain(replays);
    for (nth, trial) in trials.enumerate() {
        // The first try may overrun the budget, since without it no finding could stand.
        let deadline = hunt.share_of_budget(1.0).filter(|_| nth > 0);
        let runs = hunt.bench.run(trial, Options { fresh: true, deadline, ..Options::default() })?;
        if runs.iter().rev().find_map(|run| run.outcome(test)).is_some_and(|outcome| outcome.failure.is_some()) {
            return Ok(None);
        }
        if runs.iter().any(|run| run.was_cut_short) {
            return Ok(Some("it failed in forks of one process, and the budget ended before it did in a new one"));
        }
    }
    Ok(Some("it failed only in forks of one process, never in a new one, so the hunt may have been the cause"))
}

fn with_case<T>(hunt: &Hunt, (index, test): TestIndex, work: impl FnOnce(&Case) -> T) -> T {
    let (unit, ledger) = (&hunt.units()[index], hunt.ledger());
    let (entries, mut witnesses) = (ledger.of_unit(index), ledger.entry((index, test)).witnesses.clone());
    diagnose::rank(&mut witnesses);
    witnesses
        .sort_by_key(|witness| hunt.plan.sought.as_ref().is_some_and(|sought| !sought.resembles(&witness.failure)));
    work(&Case {
        unit,
        test,
        witnesses,
        pass: entries[test].pass.clone(),
        passes: entries[test].total().passes(),
        footprints: entries.iter().map(|entry| &entry.footprint).collect(),
        pass_of: &|other| entries[other].pass.clone(),
        may_go_offline: super::outside::may_go_offline(hunt, (index, test), &entries[test].footprint),
        proof_runs: if entries[test].mean_time() < Duration::from_millis(50) && unit.language == Language::Rust {
            10
        } else {
            5
        },
    })
}

/// Whether the failure needs shrinking just to get a command that is short and fails.
fn is_hard_to_replay(hunt: &Hunt, test: TestIndex) -> bool {
    let recipe = plain_recipe(hunt, test, hunt.ledger().entry(test));
    recipe.is_some_and(|(recipe, _)| recipe.after.len() + recipe.before.len() + recipe.earlier.len() > 6)
}

/// The replay of a test's best witness, as it is.
pub fn plain_recipe(hunt: &Hunt, (unit, test): TestIndex, entry: &Entry) -> Option<(Recipe, Failure)> {
    let mut witnesses = entry.witnesses.clone();
    diagnose::rank(&mut witnesses);
    let recipe_of = |trial: &Trial| Recipe::of(&hunt.units()[unit], trial, test, !hunt.plan.is_filtered);
    let best = witnesses.first()?;
    if entry.has_only_failed() {
        return Some((recipe_of(&Trial::serial(unit, vec![test], best.trial.seed)), best.failure.clone()));
    }
    let alike = witnesses.iter().filter(|other| diagnose::Class::of(&other.trial) == diagnose::Class::of(&best.trial));
    let witness = alike.min_by_key(|witness| recipe_of(&witness.trial).after.len())?;
    let is_exact = witness.trial.threads == 1 && !entry.footprint.is_concurrent() && !entry.footprint.uses_timers();
    let tries = (!is_exact).then(|| runs_to_catch(entry.total().smoothed_rate(), 0.01).clamp(5, 50));
    Some((Recipe { tries, ..recipe_of(&witness.trial) }, witness.failure.clone()))
}

fn explain(hunt: &Hunt, case: &Case, lab: &mut RealLab, ruling: &mut Ruling, writes_up: bool) -> Result<()> {
    let finding = diagnose::investigate(lab, case);
    let failure = lab.failure_in(&finding.trial).unwrap_or(&case.witnesses[0].failure).clone();
    let mut recipe = Recipe::of(case.unit, &finding.trial, case.test, !hunt.plan.is_filtered);
    if finding.cause == Cause::Randomness && finding.trial.is_plain() {
        recipe.conditions.extend(test_seed_in(&failure.output).map(Condition::TestSeed));
    }
    ruling.recipe = Some(Recipe { tries: tries(case, &finding), ..recipe });
    let has_failed_plainly = case.witnesses.iter().any(|witness| witness.trial.is_plain());
    if finding.is_fallout && !has_failed_plainly {
        ruling.is_confirmed = false;
        ruling.note = Some("it failed only in the wake of another test's provoked failure".to_owned());
    }
    if writes_up {
        let located = if lab.error.is_none() { locate(hunt, case, &finding)? } else { None };
        let (root, known) = (&hunt.bench.suite.root, &hunt.bench.settings.known);
        let inquiry = Inquiry { case, finding: &finding, failure: &failure, located: located.as_ref(), root, known };
        let diagnosis = ruling.diagnosis.insert(diagnose::write_up(&inquiry));
        let program = located.as_ref().and_then(|run| run.program.as_deref()).filter(|_| diagnosis.places.is_empty());
        if case.unit.language == Language::Rust && program.is_some_and(sys::lacks_debug_information) {
            let note = "the build has no debug information, so no lines are named; `debug = 1` is enough";
            ruling.note.get_or_insert(note.to_owned());
        }
    }
    ruling.failure = Some(failure);
    Ok(())
}

/// Runs the tests involved once more, one after another, with backtraces.
fn locate(hunt: &Hunt, case: &Case, finding: &Finding) -> Result<Option<Run>> {
    if !case.unit.abilities.probed {
        return Ok(None);
    }
    let tests = finding.culprits.iter().copied().chain([case.test]).collect();
    let watch = Some(Condition::Preempt(Preempt::Idle)).filter(|watch| finding.trial.conditions.contains(watch));
    let naps = finding.edge.map(|edge| Condition::Preempt(Preempt::At(edge))).or(watch);
    let trial = Trial {
        conditions: naps.into_iter().chain(finding.trial.condition(Kind::SharedProcess).cloned()).collect(),
        ..Trial::serial(finding.trial.unit, tests, finding.trial.seed)
    };
    let options = Options { locate: true, deadline: hunt.share_of_budget(1.0), ..Options::default() };
    Ok(hunt.bench.run(&trial, options)?.into_iter().next())
}

/// Enough tries that the replay all but always fails. One will do where nothing is left to chance.
fn tries(case: &Case, finding: &Finding) -> Option<u32> {
    let Tally { runs, failures } = finding.tally;
    let footprint = case.footprint(case.test);
    let involves_timing = finding.trial.threads > 1
        || footprint.is_concurrent()
        || matches!(finding.cause, Cause::Timing | Cause::Race | Cause::Clock);
    // A busier or quieter machine can make the failure rarer, so the low end of the interval is used.
    let rate = if failures == 0 { 0.03 } else { finding.tally.interval().0 };
    // Any edit moves the places that a seed naps at, so what the best seed achieved is no guide to later.
    let rate = if matches!(finding.trial.condition(Kind::Preempt), Some(Condition::Preempt(Preempt::Seeded(_)))) {
        rate.min(0.06)
    } else {
        rate
    };
    (runs == 0 || failures < runs || involves_timing).then(|| runs_to_catch(rate, 0.002).clamp(3, MOST_TRIES))
}
