//! `cargo deflake fix`: proposes patches, has each judged, and records what held.

use std::path::PathBuf;

use anyhow::Result;

use super::attempt::{Attempt, Case};
use super::helper::{Helper, HelperFlags};
use super::judge::{Judge, Mark, OUT_OF_TIME, Ruling};
use super::outcome::{no_patch_reason, record, render};
use super::project::SourceTree;
use super::repairs::{self, Proposal};
use super::subject::CommonFlags;
use super::{apply, brief};
use crate::ci;
use crate::exit::Exit;
use crate::forge::{self, Forge};
use crate::report::folder::OutFolder;
use crate::report::{Report, TestReport, Verdict};
use crate::work_copy::State;
use crate::work_copy::sandbox::with_network;
use crate::{settings, text};

const EXAMPLES: &str = "\
Examples:
  cargo deflake fix                  try every flaky test of the last hunt, in a copy
  cargo deflake fix totals --apply   one test, and apply the patch if it holds
  cargo deflake fix --open-pr        propose each patch that holds";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct FixArgs {
    /// An id, or a name or ending that matches one test [default: every flaky test of the last hunt]
    #[arg(value_name = "TEST")]
    test: Option<String>,
    /// Apply the patches that held to the working tree
    #[arg(long)]
    apply: bool,
    /// Open a pull request on the project's forge for each patch that held
    #[arg(long)]
    open_pr: bool,
    /// Show the pull requests, and open none
    #[arg(long, requires = "open_pr")]
    dry_run: bool,
    #[command(flatten)]
    common: CommonFlags,
    #[command(flatten)]
    helper: HelperFlags,
}

struct Task<'a> {
    test: &'a TestReport,
    proposals: Vec<Proposal>,
    /// There is something to try, so its failure is worth measuring.
    is_taken_on: bool,
}

pub fn run(args: &FixArgs) -> Result<Exit> {
    let mut subject = args.common.subject(args.test.as_deref())?;
    let helper = args.helper.choose()?;
    let start = subject.selection.start();
    let forge = args.open_pr.then(|| with_network(move || Forge::checked(&settings::load(&start)?))).transpose()?;
    if args.test.is_none() {
        let report = subject.report.take().map_or_else(|| Report::load(&subject.out), Ok)?;
        if subject.report.insert(report).with_verdict(Verdict::Flaky).next().is_none() {
            ci::print("the last hunt found no flaky test");
            return Ok(Exit::Clean);
        }
    }
    let (out, work_copy) = (OutFolder::lock(&subject.out)?, subject.work_copy()?);
    let mut judge = Judge::new(&work_copy, work_copy.start.clone(), &subject)?;
    let named = args.test.as_ref().map(|query| subject.failing(query, &judge, &out)).transpose()?;
    let mut report = subject.report.take().unwrap_or_default();
    let flaky = || report.findings().into_iter().filter(|test| test.verdict == Verdict::Flaky).cloned().collect();
    let mut tests: Vec<TestReport> = named.map_or_else(flaky, |test| vec![test]);
    let left = tests.split_off(judge.settings.fix.max_tests.map_or(usize::MAX, usize::from).min(tests.len())).len();

    let mut room = if helper.is_some() { judge.settings.fix.max_model_tests } else { 0 };
    // A build can take minutes, so it waits until there is something to try.
    let likely_root = tests.first().and_then(|test| subject.root_of(test, &work_copy));
    let is_whole = |root: &PathBuf| tests.iter().all(|test| subject.root_of(test, &work_copy).as_ref() == Some(root));
    let planned = likely_root.filter(is_whole).map(|root| (plan(&tests, &report, &SourceTree::new(&root), room), root));
    let mut tasks = Vec::new();
    let (root, reproductions) = match planned {
        Some((idle, root)) if idle.iter().all(|task| !task.is_taken_on) => {
            tasks = idle;
            (root, Vec::new())
        }
        _ => {
            text::say("building a copy of the project");
            judge.measure(None, |root| {
                tasks = plan(&tests, &report, &SourceTree::new(root), room);
                tasks.iter().filter(|task| task.is_taken_on).map(|task| task.test).collect()
            })?
        }
    };
    let (mut reproductions, mut held) = (reproductions.into_iter(), Vec::new());
    for Task { test, proposals, is_taken_on } in tasks {
        let mut before = is_taken_on.then(|| reproductions.next()).flatten();
        if is_taken_on && judge.is_out_of_time() {
            before = Some(Err(Ruling::of(Mark::Unknown, OUT_OF_TIME)));
        }
        let mut attempts = Vec::new();
        let ended = match &before {
            Some(Ok(before)) => work(
                &Case { judge: &judge, test, before: *before, root: &root },
                proposals,
                helper.as_ref().filter(|_| room > 0),
                &report,
                &mut attempts,
            ),
            _ => Ok(()),
        };
        room -= usize::from(attempts.iter().any(|attempt| attempt.author != BUILT_IN));
        let reason = no_patch_reason(test, before.and_then(Result::err), &attempts, helper.is_some());
        let at = report.position(&test.id)?;
        if ended.is_ok() || !attempts.is_empty() {
            record(&mut report.tests[at], &attempts, reason, &out)?;
            report.save(&out)?;
            ci::print(&render(&report.tests[at], attempts.last(), out.path()));
        }
        ended?;
        held.extend(
            attempts.pop().filter(|attempt| attempt.ruling.holds()).and_then(|attempt| Some((test, attempt.patch?))),
        );
    }
    let mut closing = format!("{} of {} got a patch that held", held.len(), text::count(tests.len(), "test"));
    if left > 0 {
        closing.push_str(&format!("; {left} more are past `max-tests` under [fix]"));
    }
    if !held.is_empty() && !args.apply {
        closing.push_str("; `git apply` takes each by itself, and --apply takes them all");
    }
    ci::print(&closing);
    let applied = args.apply.then(|| apply::all(&judge, &root, &held)).transpose()?;
    subject.remember_fixed(applied.as_deref().unwrap_or_default());
    let cured = applied.map_or(held.len(), |ids| ids.len());
    if let Some(forge) = forge {
        // Only this run's patches: an older one may have been judged on other code.
        report.tests.retain(|test| held.iter().any(|(fixed, _)| fixed.id == test.id));
        let (out, root, dry_run) = (out.path().to_owned(), work_copy.outside(&root), args.dry_run);
        with_network(move || forge::open_pull_requests(&forge, &report, &out, &root, dry_run))?;
    }
    Ok(if cured == tests.len() + left { Exit::Clean } else { Exit::Found })
}

/// `room` is the number of tests that may go to an agent or a model.
fn plan<'a>(tests: &'a [TestReport], report: &Report, project: &SourceTree, room: usize) -> Vec<Task<'a>> {
    let mut unrepaired = 0;
    let task = |test| {
        let proposals = repairs::propose(project, test, report);
        unrepaired += usize::from(proposals.is_empty());
        Task { test, is_taken_on: !proposals.is_empty() || unrepaired <= room, proposals }
    };
    tests.iter().map(task).collect()
}

const BUILT_IN: &str = "a built-in repair";
/// The repairs that are tried on top of one that cured only the recorded failure.
const MOST_FURTHER: usize = 2;

/// Adds attempts until one holds.
fn work(
    case: &Case,
    proposals: Vec<Proposal>,
    helper: Option<&Helper>,
    report: &Report,
    attempts: &mut Vec<Attempt>,
) -> Result<()> {
    let (work_copy, base) = (case.judge.work_copy, &case.judge.base);
    let mut pending: Vec<_> = proposals.into_iter().rev().map(|proposal| (proposal, None)).collect();
    let mut may_build_on = true;
    while let Some((Proposal { summary, files }, earlier)) = pending.pop() {
        text::say(&format!("{}: trying to {}", text::one_line(&case.test.name), text::one_line(&summary)));
        let after = work_copy.with_sources(earlier.as_ref().unwrap_or(base), case.root, &files)?;
        attempts.push(case.judge_state(BUILT_IN, &summary, &after)?);
        let attempt = &attempts[attempts.len() - 1];
        if attempt.ruling.holds() || case.judge.is_out_of_time() {
            return Ok(());
        }
        if attempt.ruling.is_partial && std::mem::take(&mut may_build_on) {
            let further = repairs_of_rest(case, &after)?.into_iter().take(MOST_FURTHER).rev();
            let joined = |next: Proposal| Proposal { summary: format!("{summary}, and {}", next.summary), ..next };
            pending.extend(further.map(|next| (joined(next), Some(after.clone()))));
        }
    }
    let Some(helper) = helper else { return Ok(()) };
    for nth in 1..=case.judge.settings.fix.attempts.get() {
        work_copy.switch_to(base)?;
        let brief = brief::write(case.test, report, &SourceTree::new(case.root), helper.done_when());
        if helper.attempt(case, &brief, nth, attempts)? || case.judge.is_out_of_time() {
            break;
        }
    }
    Ok(())
}

/// A test may flake in two ways, and a patch holds only if it cures both.
fn repairs_of_rest(case: &Case, state: &State) -> Result<Vec<Proposal>> {
    let Some(report) = case.judge.diagnose_rest(case.test, state)? else { return Ok(Vec::new()) };
    Ok(repairs::propose(&SourceTree::new(case.root), &report.tests[report.position(&case.test.id)?], &report))
}
