//! Turns the ledger into the report.

use std::time::Duration;

use clap::ValueEnum;

use super::ledger::{Entry, Ledger};
use super::{Hunt, TestIndex, outside, verdicts};
use crate::model::{Kind, Status};
use crate::recipe::Recipe;
use crate::report::{self, ConditionUse, Machine, Report, Stop, TestReport, Verdict};
use crate::settings::Span;
use crate::{git, sys};

pub fn report(hunt: &Hunt, stop: Option<Stop>) -> Report {
    let (ledger, suite, plan) = (hunt.ledger(), hunt.bench.suite, hunt.plan);
    let all =
        suite.units.iter().enumerate().flat_map(|(index, unit)| (0..unit.tests.len()).map(move |test| (index, test)));
    let tests: Vec<TestReport> = all
        .filter(|&test| hunt.shares[test.0].count() > 0 && plan.focus.is_none_or(|focus| focus == test))
        .map(|test| describe(hunt, test, ledger.entry(test)))
        .collect();
    let is_short = |test: TestIndex| {
        !ledger.entry(test).is_dropped()
            && ledger.entry(test).hangs == 0
            && ledger.entry(test).total().runs + ledger.entry(test).skips < hunt.shares[test.0].count()
    };
    let stopped = stop.or_else(|| match hunt.quarry().any(is_short) {
        true if plan.fail_fast && ledger.has_failure => Some(Stop::FailFast),
        true if plan.budget.is_some() => Some(Stop::Budget),
        true => Some(Stop::Error),
        false => ledger.has_bad_exit.then_some(Stop::Error),
    });
    let commit = git::commit(&suite.root);
    Report {
        format: report::FORMAT,
        version: env!("CARGO_PKG_VERSION").to_owned(),
        seed: plan.seed,
        started: hunt.started_at,
        seconds: hunt.started.elapsed().as_secs_f64(),
        runs: plan.runs,
        dirty: commit.is_some() && git::is_dirty(&suite.root),
        commit,
        selection: plan.selection.clone(),
        stopped,
        shard: super::sharding::record(hunt, &ledger, stopped),
        machine: Machine {
            os: std::env::consts::OS.to_owned(),
            arch: std::env::consts::ARCH.to_owned(),
            cpus: sys::cpus(),
            toolchains: suite.toolchains.clone(),
            limits: sys::resource_limits(),
        },
        conditions: Kind::value_variants()
            .iter()
            .filter(|&&kind| kind != Kind::TestSeed)
            .filter(|kind| {
                !Kind::OF_SOME_RUNNERS.contains(kind)
                    || suite.units.iter().any(|unit| unit.abilities.conditions.contains(kind))
            })
            .map(|&kind| condition_use(hunt, &ledger, kind))
            .collect(),
        notes: (suite.notes.iter().chain(&ledger.notes).cloned())
            .chain(hunt.bench.notes())
            .chain(super::priority::spread(hunt, &ledger))
            .collect(),
        tests,
    }
}

fn verdict(entry: &Entry) -> Verdict {
    let total = entry.total();
    // Where the hunt was stopped before it could check, only a plain failure with no other trial running counts.
    let is_evident = || entry.witnesses.iter().any(|witness| witness.was_quiet && witness.trial.is_plain());
    match (total.passes(), total.failures) {
        (0, 0) if entry.skips > 0 => Verdict::Skipped,
        (0, 0) => Verdict::NotRun,
        (_, 0) if entry.suspicion.is_some() => Verdict::Unconfirmed,
        (_, 0) => Verdict::Passed,
        (0, _) if entry.has_run_alone => Verdict::Broken,
        (0, _) => Verdict::Unconfirmed,
        _ if entry.ruling.is_confirmed || ((!entry.ruling.is_settled || entry.needs_bare) && is_evident()) => {
            Verdict::Flaky
        }
        _ => Verdict::Unconfirmed,
    }
}

fn describe(hunt: &Hunt, index: TestIndex, entry: &Entry) -> TestReport {
    let (unit, ruling) = (&hunt.units()[index.0], &entry.ruling);
    let test = &unit.tests[index.1];
    let verdict = if test.skipped.is_some() { Verdict::Skipped } else { verdict(entry) };
    let ruled = ruling.recipe.clone().zip(ruling.failure.clone());
    let (recipe, failure) =
        ruled.or_else(|| verdicts::plain_recipe(hunt, index, entry)).filter(|_| verdict.is_finding()).unzip();
    // Without its limit, the replay of a hang would wait for minutes, and that of a slow test would pass.
    let has_hung = failure.as_ref().is_some_and(|failure| failure.status == Status::TimedOut);
    let timeout =
        has_hung.then(|| Span(Duration::from_millis(hunt.bench.usual_timeout(unit, test).as_millis().max(1) as u64)));
    let recipe = recipe.map(|recipe| Recipe { timeout, ..recipe });
    let unconfirmed = || match (entry.total().failures, entry.total().passes()) {
        (0, _) => "the process died while it and other tests were running, and did not when they were rerun one by one",
        (_, 0) => "it failed every time, but the hunt ended before it could be tried alone",
        _ if !ruling.is_settled => "the time ran out before its failure could be checked; try its replay, or `explain`",
        _ => "it failed, but never again with no other trial running, so the hunt itself may have been the cause",
    };
    let only_in_shared_process = recipe.as_ref().is_some_and(|recipe| outside::needs_shared_process(entry, recipe));
    let mut report = TestReport {
        resumed: entry.resumed,
        only_in_shared_process,
        advisory: only_in_shared_process && !hunt.switches().asks_for(Kind::SharedProcess, test),
        id: test.id.clone(),
        name: test.name.clone(),
        unit: unit.id.clone(),
        language: unit.language,
        file: test.file.clone(),
        line: test.line,
        verdict,
        seconds: entry.mean_time().as_secs_f64(),
        failure: failure.or_else(|| entry.suspicion.clone()),
        replay: recipe.as_ref().map(|recipe| recipe.command(&hunt.plan.selection)),
        recipe,
        note: test
            .skipped
            .clone()
            .or(ruling.note.clone())
            .or_else(|| outside::missing_reset(hunt, entry))
            .or_else(|| (verdict == Verdict::Unconfirmed).then(|| unconfirmed().to_owned())),
        diagnosis: ruling.diagnosis.clone(),
        ..TestReport::default()
    };
    report.set_tallies(entry.plain, entry.provoked);
    if let Some(diagnosis) = &mut report.diagnosis {
        diagnosis
            .context
            .record
            .push(format!("this hunt: failed {} plain runs and {} provoked ones", entry.plain, entry.provoked));
    }
    report
}

fn condition_use(hunt: &Hunt, ledger: &Ledger, name: Kind) -> ConditionUse {
    let trials = ledger.trials.get(&name).copied().unwrap_or(0);
    let is_possible = hunt.units().iter().any(|unit| unit.abilities.conditions.contains(&name));
    let note = match ledger.unavailable.get(&name) {
        Some(why) => Some(format!("could not run: {why}")),
        None if trials > 0 => None,
        None if !hunt.switches().allows(name) => Some("switched off".to_owned()),
        None if !is_possible => Some("not available for these tests on this machine".to_owned()),
        None if name == Kind::Offline => Some("runs only on request, or to explain a failure".to_owned()),
        None => Some("no test called for it".to_owned()),
    };
    ConditionUse { name, trials, note }
}
