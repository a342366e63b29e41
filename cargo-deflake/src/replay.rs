//! `cargo deflake replay`: reruns one failure.

use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use console::style;

use crate::diagnose::{self, Expedition, Search, Step};
use crate::exec::{Executor, Options, Run};
use crate::exit::{Exit, Problem};
use crate::hooks::Hooks;
use crate::model::condition::Preempt;
use crate::model::{Condition, Failure, Kind, Status, Trial, seed};
use crate::recipe::{self, Recipe};
use crate::report::Report;
use crate::report::folder::OutArgs;
use crate::runners::{Filter, Query, Selection, Suite};
use crate::scratch::Scratch;
use crate::settings;
use crate::work_copy::sandbox::SandboxFlags;
use crate::{secrets, sys, text};

const SEARCH_ALLOWANCE: Duration = Duration::from_secs(6);

const EXAMPLES: &str = "\
Examples:
  cargo deflake replay                                     the last hunt's first finding
  cargo deflake replay totals --print                      that test's, as a command for a debugger
  cargo deflake replay totals --after discount --seed 7    a trial spelled out, as a finding gives it";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ReplayArgs {
    #[command(flatten)]
    recipe: Recipe,
    /// Show the bare process and its environment, for a debugger, and run nothing
    #[arg(long, help_heading = None)]
    print: bool,
    /// For `git bisect run`: exit 125 where the commit does not build or lacks the test
    #[arg(long, conflicts_with = "print", help_heading = None)]
    bisect: bool,
    /// Leave builds, hooks and tests only loopback (Linux)
    #[arg(long, help_heading = None)]
    no_network: bool,
    #[command(flatten)]
    out: OutArgs,
    #[command(flatten)]
    selection: Selection,
}

pub fn run(args: ReplayArgs) -> Result<Exit> {
    let is_bisecting = args.bisect;
    match replay(args) {
        // Git would take any other code for a bad commit.
        Err(error) if is_bisecting && Exit::of(&error) != Exit::Interrupted => {
            text::say_error(&error);
            Ok(Exit::Untestable)
        }
        result => result,
    }
}

fn replay(args: ReplayArgs) -> Result<Exit> {
    SandboxFlags { no_network: args.no_network, snapshot: None }.begin()?;
    let (mut recipe, selection) = recall(&args)?.unwrap_or((args.recipe, args.selection));
    let mut settings = settings::load(&selection.start())?;
    settings.timeout = recipe.timeout.or(settings.timeout);
    let scratch = Scratch::new()?;
    let query = Query {
        selection: &selection,
        filter: &Filter { needed: if args.bisect { Vec::new() } else { recipe.named_tests() }, ..Filter::default() },
        only_test: Some(&recipe.test),
        is_gate: false,
        settings: &settings,
        scratch: &scratch,
    };
    let suite = Suite::open(query)?;
    if args.bisect {
        // A commit from before the culprit was written is one on which the test is to be judged without it.
        let unit = &suite.units[recipe::find(&recipe.test, suite.units.iter())?.0];
        for others in [&mut recipe.after, &mut recipe.before, &mut recipe.earlier] {
            for gone in others.extract_if(.., |name| recipe::find(name, std::iter::once(unit)).is_err()) {
                text::say(&format!(
                    "warning: this commit has no {}, so the test runs without it",
                    text::one_line(&gone)
                ));
            }
        }
    }
    let (trial, test) = recipe.resolve(suite.units.iter())?;
    let executor = Executor::new(&suite, &settings, &scratch);
    prepare(&executor, &trial, test)?;
    // Observing tells the clean-up which of the files are the user's.
    let options = Options { verbose: true, observe: true, ..Options::default() };
    if args.print {
        return print(&executor, &trial, options);
    }
    let tries = recipe.tries.unwrap_or(1);
    let (runs, used) = Hooks::new(&settings, 0).around_all(|| {
        let (runs, used) = until_failure(&executor, &trial, test, tries, options)?;
        let has_passed = runs.iter().all(|run| run.outcome(test).is_some_and(|it| it.status == Status::Passed));
        let found = if args.bisect && has_passed { schedule_again(&executor, &trial, test)? } else { None };
        Ok((found.map_or(runs, |run| vec![run]), used))
    })?;
    let name = text::one_line(&suite.units[trial.unit].tests[test].name);
    let outcome = runs.iter().rev().find_map(|run| run.outcome(test));
    let shown = runs
        .iter()
        .map(|run| run.output.as_str())
        .chain(outcome.and_then(|outcome| outcome.failure.as_deref()).map(|failure| failure.output.as_str()));
    // The output of a test that has a process to itself is both the process's and the failure's.
    let mut shown: Vec<&str> = shown.map(str::trim_end).filter(|output| !output.is_empty()).collect();
    shown.dedup_by(|failure, process| {
        failure.contains(*process) && {
            *process = failure;
            true
        }
    });
    shown.iter().for_each(|output| crate::ci::print(&text::printable(output)));
    match outcome.map(|outcome| outcome.status) {
        Some(Status::Passed) => {
            text::print(&format!(
                "{} {name}{}",
                style("PASSED").green().bold(),
                if tries > 1 { format!(" {tries} times") } else { String::new() }
            ));
            Ok(Exit::Clean)
        }
        Some(status) if status.is_failure() => {
            text::print(&format!(
                "{} {name}{}",
                style("FAILED").red().bold(),
                if used > 1 { format!(" on try {used}") } else { String::new() }
            ));
            Ok(Exit::Found)
        }
        _ => Err(Problem::Incomplete(format!("{name} did not run{}", trouble(&runs))).into()),
    }
}

/// Another commit takes other steps, so there a schedule that passes says nothing until the others have been searched.
fn schedule_again(executor: &Executor, trial: &Trial, test: usize) -> Result<Option<Run>> {
    let Some(schedule) = trial.schedule() else { return Ok(None) };
    let expedition = Expedition {
        trial: Trial { threads: trial.threads.min(trial.tests.len()), ..trial.without(Kind::Schedule) },
        allowance: SEARCH_ALLOWANCE,
        depth: 4,
        has_outsiders: false,
        draws: true,
        long_stalls: Vec::new(),
        max_stall: schedule.stall().map(|(_, stall)| stall.max(executor.max_stall())),
    };
    let (mut search, mut answer) = (Search::new(|lab| async move { diagnose::explore(&lab, &expedition).await }), None);
    loop {
        match search.resume(answer) {
            Step::Asks(task) => answer = Some(Ok(executor.run(&task.trial, Options::default())?)),
            Step::Ends(explored) => {
                return Ok(explored
                    .failing
                    .into_iter()
                    .find(|run| run.outcome(test).is_some_and(|it| it.failure.is_some())));
            }
        }
    }
}

/// With no trial on the command line, the one that the last hunt recorded: for that test, or else its first finding.
fn recall(args: &ReplayArgs) -> Result<Option<(Recipe, Selection)>> {
    let query = &args.recipe.test;
    if args.recipe != (Recipe { test: query.clone(), ..Recipe::default() }) {
        anyhow::ensure!(!query.is_empty(), Problem::Usage("name the test to judge".to_owned()));
        return Ok(None);
    }
    let report = Report::load(&args.out.folder(&args.selection.start()));
    let (report, test) = match report {
        Ok(report) if query.is_empty() => {
            let first = report.findings().into_iter().find(|test| test.recipe.is_some()).cloned();
            (report, first.ok_or(Problem::Usage("the last hunt recorded no failure to replay".to_owned()))?)
        }
        Err(error) if query.is_empty() => return Err(error),
        Ok(report) => {
            let Ok(at) = report.position(query) else { return Ok(None) };
            (report.clone(), report.tests[at].clone())
        }
        Err(_) => return Ok(None),
    };
    let Some(recipe) = test.recipe else { return Ok(None) };
    text::say(&text::one_line(&recipe.command(&report.selection)));
    let has_flags = !args.selection.arguments().is_empty();
    Ok(Some((recipe, if has_flags { args.selection.clone() } else { Selection::from_arguments(&report.selection)? })))
}

/// Refuses a trial that would run without part of what makes it fail, since a pass would then mean nothing.
pub fn prepare(executor: &Executor, trial: &Trial, test: usize) -> Result<()> {
    let unit = &executor.suite.units[trial.unit];
    let name = &unit.tests[test].name;
    if let Some((other, why)) = trial.tests.iter().find_map(|&other| Some((other, unit.tests[other].skipped.as_ref()?)))
    {
        return Err(Problem::Incomplete(format!(
            "cannot replay {name}: {} is not run ({why})",
            unit.tests[other].name
        ))
        .into());
    }
    for kind in trial.conditions.iter().map(Condition::kind) {
        if !unit.abilities.conditions.contains(&kind) {
            return Err(Problem::Incomplete(format!(
                "cannot replay {name}: the {kind} condition is not available here"
            ))
            .into());
        }
        executor.suite.driver(unit).prepare(kind, None, &text::say)?;
    }
    Ok(())
}

/// The runs of the last try, and how many tries were used.
pub fn until_failure(
    executor: &Executor,
    trial: &Trial,
    test: usize,
    tries: u32,
    options: Options,
) -> Result<(Vec<Run>, u32)> {
    for nth in 1.. {
        // An edit moves the places that a seed naps at, so every other try takes new ones.
        let vary = |condition: &Condition| match *condition {
            Condition::Preempt(Preempt::Seeded(naps)) if nth % 2 == 0 => {
                Condition::Preempt(Preempt::Seeded(seed::derive(naps, "try", nth.into())))
            }
            _ => condition.clone(),
        };
        let runs = executor.run(&trial.with_conditions(trial.conditions.iter().map(vary).collect()), options)?;
        let has_passed =
            runs.iter().rev().find_map(|run| run.outcome(test)).is_some_and(|outcome| outcome.status == Status::Passed);
        if nth >= tries || !has_passed {
            return Ok((runs, nth));
        }
    }
    unreachable!("the loop ends at the last try")
}

fn trouble(runs: &[Run]) -> String {
    let crash = |run: &Run| run.unattributed.as_ref().map(|(_, Failure { message, .. })| message.clone());
    runs.iter()
        .find_map(|run| run.trouble.clone().or_else(|| crash(run)))
        .map(|why| format!(": {}", text::printable(&why)))
        .unwrap_or_default()
}

fn print(executor: &Executor, trial: &Trial, options: Options) -> Result<Exit> {
    let folder = tempfile::Builder::new().prefix("df").tempdir_in(sys::short_temp_folder())?.keep();
    let is_split = trial.is_split(&executor.suite.units[trial.unit]);
    let passes = trial.earlier_seeds().map(|seed| (&trial.earlier, seed)).chain([(&trial.tests, trial.seed)]);
    for (nth, (tests, seed)) in passes
        .flat_map(|(tests, seed)| tests.chunks(if is_split { 1 } else { usize::MAX }).map(move |tests| (tests, seed)))
        .enumerate()
    {
        let process = Trial { seed, ..trial.with_tests(tests.to_vec()) };
        text::print(&secrets::mask(&spell(&executor.bare_command(&process, options, &folder, nth)?)));
    }
    text::say(&format!(
        "put a debugger in front of the program; {} holds what it needs, and is yours to remove",
        folder.display()
    ));
    Ok(Exit::Clean)
}

fn spell(command: &Command) -> String {
    let word = |text: &std::ffi::OsStr| text::shell_command(&[text.to_string_lossy()]);
    let (set, unset): (Vec<_>, Vec<_>) = command.get_envs().partition(|(_, value)| value.is_some());
    let folder =
        command.get_current_dir().map(|folder| format!("cd {} && ", word(folder.as_os_str()))).unwrap_or_default();
    let mut lines =
        vec![format!("{folder}env{}", unset.iter().map(|(name, _)| format!(" -u {}", word(name))).collect::<String>())];
    lines.extend(set.iter().map(|(name, value)| word(&[*name, value.unwrap_or_default()].join("=".as_ref()))));
    lines.push([command.get_program()].into_iter().chain(command.get_args()).map(word).collect::<Vec<_>>().join(" "));
    lines.join(" \\\n  ")
}
