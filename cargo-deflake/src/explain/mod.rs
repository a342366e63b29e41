//! `cargo deflake explain`: hunts and diagnoses one test in depth, or the failures in a CI log.

mod build;
mod comparison;
mod log;
mod signs;

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use crate::exit::{Exit, Problem};
use crate::forge::job_log;
use crate::hunt::command::{HuntFlags, Session};
use crate::hunt::{HuntOptions, TestIndex};
use crate::model::{Condition, Failure, Kind, Logged, Status, Trial, Unit, suite};
use crate::report::{Report, Verdict, folder, terminal};
use crate::runners::{Filter, Selection};
use crate::settings::Span;
use crate::{git, junit, recipe, secrets, text};
use build::Build;
use comparison::{compare_with_log, is_reproduced};
use log::{Failed, Log};

const LARGEST_LOG: u64 = 256 << 20;
/// A log with more failures than this shows a broken build, and the rest would only repeat the story.
const MOST_FAILURES: usize = 5;
/// How long a stall may be for a failure that is known to happen, where no margin says what it takes.
const LONG_STALL: Duration = Duration::from_secs(2);

const EXAMPLES: &str = "\
Examples:
  cargo deflake explain totals            one test, among the others of its unit
  cargo deflake explain --log job.log     the tests that failed in a CI job";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ExplainArgs {
    /// An id, or a name or ending that matches one test
    #[arg(value_name = "TEST", required_unless_present = "log")]
    test: Option<String>,
    /// Start from the failures in a CI log or JUnit file, or the page of a job on the project's forge; - reads stdin
    #[arg(long, value_name = "FILE or URL")]
    log: Option<String>,
    /// Leave out the tests whose name contains this (repeatable)
    #[arg(long, value_name = "FILTER", help_heading = "Choosing tests")]
    skip: Vec<String>,
    #[command(flatten)]
    flags: HuntFlags,
    #[command(flatten)]
    selection: Selection,
}

pub fn run(mut args: ExplainArgs) -> Result<Exit> {
    let log = args.log.as_deref().map(|source| read_log(source, &args.selection.start())).transpose()?;
    let failed = || log.iter().flat_map(|log| &log.failed);
    let is_wanted =
        |it: &&Failed| args.test.as_ref().is_none_or(|test| test.ends_with(&it.name) || it.name.ends_with(test));
    let builds = failed().filter(is_wanted).take(MOST_FAILURES).flat_map(|failed| &failed.build);
    let added = Build::complete(&mut args.selection.cargo, builds.clone());
    if !added.is_empty() {
        text::say(&format!("building as the log shows, with {}", text::shell_command(&added)));
    }
    let packages =
        builds.map(|build| build.package.clone()).collect::<Option<BTreeSet<_>>>().filter(|all| !all.is_empty());
    let filter = Filter { skip: args.skip.clone(), packages, ..Filter::default() };
    let mut session = Session::open(&args.flags, &args.selection, &filter, args.test.as_deref())?;
    let targets = match &args.test {
        Some(query) => vec![recipe::find(query, session.suite.units.iter())?],
        None => failed_tests(failed(), &session.suite.units)?,
    };
    log.iter().for_each(|log| warn_of_other_commit(log, &session.suite.root));
    let earlier = Report::load(session.out.path()).ok();
    let (mut reports, mut error) = (Vec::new(), None);
    for target in targets {
        let test = session.suite.units[target.0].tests[target.1].clone();
        if let Some(why) = &test.skipped {
            return Err(Problem::NoSuite(format!("{} is not run ({why})", test.name)).into());
        }
        let options = options_for(target, &args, log.as_ref(), earlier.as_ref(), &session);
        let (mut report, stopped_by) = session.hunt(&options)?;
        error = stopped_by;
        if let Some(logged) = &options.sought {
            let may_stall_longer = error.is_none() && args.flags.max_stall.is_none() && logged.has_detail();
            if may_stall_longer && !is_reproduced(&report, logged) {
                error = stall_longer(&mut session, &options, logged, &mut report)?;
            }
            compare_with_log(&mut report, &test, logged, &session);
        }
        reports.push(report);
        if error.is_some() {
            break;
        }
    }
    conclude(&session, reports, earlier, error)
}

fn options_for(
    target: TestIndex,
    args: &ExplainArgs,
    log: Option<&Log>,
    earlier: Option<&Report>,
    session: &Session,
) -> HuntOptions {
    let units = &session.suite.units;
    let test = &units[target.0].tests[target.1];
    let seed = args.flags.seed.or(log.and_then(|log| log.seed)).unwrap_or(session.options.seed);
    let recorded = earlier.iter().flat_map(|report| &report.tests).filter(|known| known.id == test.id);
    let mut leads: Vec<Trial> = recorded
        .filter_map(|known| Some(known.recipe.as_ref()?.resolve(units.iter()).ok()?.0))
        .filter(|trial| trial.condition(Kind::Preempt).is_none() && trial.schedule().is_none())
        .collect();
    let failed = log.and_then(|log| log.failed.iter().find(|it| named(&it.name, &units[target.0]).contains(&target.1)));
    leads.extend(log.iter().flat_map(|log| as_it_ran(log, failed, units, target, seed)));
    let status = |failed: &Failed| if failed.has_hung { Status::TimedOut } else { Status::Failed };
    let sought = failed.map(|failed| Logged(Failure::from_output(status(failed), failed.output.clone())));
    HuntOptions {
        focus: Some(target),
        leads,
        seed,
        likely: sought.iter().flat_map(|logged| signs::conditions(logged, test, &session.suite.root)).collect(),
        ends_when_explained: sought.is_some() && args.flags.runs.is_none(),
        sought,
        ..session.options.clone()
    }
}

/// A failure that CI has shown is worth stalls that would fail a correct test, so only that very failure counts here.
fn stall_longer(
    session: &mut Session,
    options: &HuntOptions,
    logged: &Logged,
    report: &mut Report,
) -> Result<Option<anyhow::Error>> {
    let was_used = |kind: &Kind| report.conditions.iter().any(|used| used.name == *kind && used.trials > 0);
    let kinds: Vec<Kind> = [Kind::Stall, Kind::Schedule, Kind::LateReply].into_iter().filter(was_used).collect();
    let left = options.budget.map(|budget| budget.saturating_sub(Duration::from_secs_f64(report.seconds)));
    if !kinds.iter().any(|&kind| kind != Kind::Schedule) || left.is_some_and(|left| left < LONG_STALL) {
        return Ok(None);
    }
    let margins = report.tests[0].margin_ms.map(|margin| Duration::from_millis(margin + margin / 4));
    let usual = session.settings.clone();
    let mut error = None;
    for stall in margins.into_iter().chain([LONG_STALL]) {
        text::say(&format!("the logged failure has not come back; trying stalls of up to {}", text::duration(stall)));
        (session.settings.max_stall, session.settings.only) = (Some(Span(stall)), Some(kinds.clone()));
        let budget = options.budget.map(|budget| budget.saturating_sub(Duration::from_secs_f64(report.seconds)));
        let (mut longer, stopped_by) =
            session.hunt(&HuntOptions { runs: 1, leads: Vec::new(), budget, ..options.clone() })?;
        (report.seconds, error) = (report.seconds + longer.seconds, stopped_by);
        let mut found = longer.tests.remove(0);
        if found.verdict == Verdict::Flaky && found.failure.as_ref().is_some_and(|failure| logged.confirms(failure)) {
            found.set_tallies(found.plain + report.tests[0].plain, found.provoked + report.tests[0].provoked);
            found.note = Some("it takes a longer stall than --max-stall allows a hunt".to_owned());
            report.tests[0] = found;
            break;
        }
        if error.is_some() {
            break;
        }
    }
    session.settings = usual;
    Ok(error)
}

fn read_log(source: &str, start: &Path) -> Result<Log> {
    let refuse = |why: String| Problem::Usage(format!("cannot read {source}: {why}"));
    let mut commit = None;
    let reader: Box<dyn Read> = match source {
        url if job_log::is_url(url) => {
            let fetched = job_log::fetch(&crate::settings::load(start)?, url)?;
            commit = fetched.commit;
            Box::new(std::io::Cursor::new(fetched.bytes))
        }
        "-" => Box::new(std::io::stdin()),
        path => Box::new(std::fs::File::open(path).map_err(|error| refuse(error.to_string()))?),
    };
    let mut bytes = Vec::new();
    reader.take(LARGEST_LOG + 1).read_to_end(&mut bytes).map_err(|error| refuse(error.to_string()))?;
    anyhow::ensure!(bytes.len() as u64 <= LARGEST_LOG, refuse("it is larger than 256 MiB".to_owned()));
    let log = log::parse(&secrets::mask(&encoding_rs::UTF_8.decode(&bytes).0)).map_err(refuse)?;
    anyhow::ensure!(!log.failed.is_empty(), Problem::Usage(format!("{source} shows no failed test")));
    Ok(Log { commit: commit.or(log.commit), ..log })
}

fn named(name: &str, unit: &Unit) -> Vec<usize> {
    let found = suite::matching(name, 0..unit.tests.len(), |&test| [&unit.tests[test].id, &unit.tests[test].name]);
    let is_spelled =
        |&test: &usize| junit::names::spellings(&unit.tests[test].id).iter().any(|spelling| spelling == name);
    if found.is_empty() { (0..unit.tests.len()).filter(is_spelled).collect() } else { found }
}

fn failed_tests<'a>(failed: impl Iterator<Item = &'a Failed>, units: &[Unit]) -> Result<Vec<TestIndex>> {
    let (mut found, mut missing) = (Vec::new(), Vec::new());
    for Failed { name, .. } in failed {
        let matches: Vec<TestIndex> = units
            .iter()
            .enumerate()
            .flat_map(|(index, unit)| named(name, unit).into_iter().map(move |test| (index, test)))
            .collect();
        missing.extend(matches.is_empty().then(|| text::one_line(name)));
        found.extend(matches.into_iter().filter(|test| !found.contains(test)).collect::<Vec<_>>());
    }
    let gone = format!("the log names failed tests that are not here: {}", text::some_of(&missing, 5));
    anyhow::ensure!(!found.is_empty(), Problem::NoSuite(gone));
    if !missing.is_empty() {
        text::say(&format!("warning: {gone}"));
    }
    if found.len() > MOST_FAILURES {
        text::say(&format!("{} tests failed in the log; explaining the first {MOST_FAILURES}", found.len()));
        found.truncate(MOST_FAILURES);
    }
    Ok(found)
}

/// The trials that come closest to the logged run: its order up to the failure, and all of it side by side.
fn as_it_ran(log: &Log, failed: Option<&Failed>, units: &[Unit], (index, test): TestIndex, seed: u64) -> Vec<Trial> {
    let unit = &units[index];
    let spellings = |test: usize| {
        junit::names::spellings(&unit.tests[test].id)
            .into_iter()
            .chain([unit.tests[test].name.clone()])
            .map(move |name| (name, test))
    };
    let mut by_name: std::collections::HashMap<String, usize> = unit.runnable().flat_map(spellings).collect();
    let mut seen = std::collections::HashSet::new();
    // Each of xdist's workers is a process of its own.
    let worker = failed.and_then(|failed| log.workers.get(&failed.name));
    let in_process = log.order.iter().filter(|name| worker.is_none() || log.workers.get(*name) == worker);
    let mut order: Vec<usize> =
        in_process.filter_map(|name| by_name.remove(name)).filter(|&test| seen.insert(test)).collect();
    order.extend(seen.insert(test).then_some(test));
    let until_failure = order.iter().copied().take_while(|&other| other != test).chain([test]).collect();
    let parallel = unit
        .abilities
        .parallel
        .then(|| Trial { threads: crate::sys::cpus().max(2), ..Trial::serial(index, order, seed) });
    let forced = log
        .test_seed
        .map(|forced| Trial::serial(index, vec![test], seed).with_conditions(vec![Condition::TestSeed(forced)]));
    [Trial::serial(index, until_failure, seed)].into_iter().chain(parallel).chain(forced).collect()
}

fn warn_of_other_commit(log: &Log, root: &Path) {
    if let Some((logged, here)) =
        log.commit.as_ref().zip(git::commit(root)).filter(|(logged, here)| !here.starts_with(*logged))
    {
        text::say(&format!(
            "warning: the log is from commit {}, but {} is checked out",
            text::one_line(logged),
            &here[..here.len().min(12)]
        ));
    }
}

/// The explained tests replace their entries in an earlier hunt's report of the same code, so that its other findings stay.
fn conclude(
    session: &Session,
    reports: Vec<Report>,
    earlier: Option<Report>,
    error: Option<anyhow::Error>,
) -> Result<Exit> {
    let joined = reports.into_iter().reduce(|mut all, next| {
        all.tests.extend(next.tests);
        Report { seconds: all.seconds + next.seconds, stopped: all.stopped.or(next.stopped), ..all }
    });
    let Some(report) = joined else { return Ok(Exit::Incomplete) };
    let exit = session.conclude(&report, error)?;
    report.tests.iter().for_each(|test| crate::ci::print(&terminal::context(test)));
    let is_same = |earlier: &Report| (&earlier.commit, &earlier.selection) == (&report.commit, &report.selection);
    if earlier.as_ref().is_some_and(|earlier| !is_same(earlier)) {
        let kept = session.out.path().join(folder::PREVIOUS);
        text::say(&format!(
            "note: the last hunt had another commit or other flags; its report is in {}",
            kept.display()
        ));
    }
    if let Some(mut earlier) = earlier.filter(is_same) {
        for test in &report.tests {
            match earlier.tests.iter_mut().find(|known| known.id == test.id) {
                Some(known) => *known = test.clone(),
                None => earlier.tests.push(test.clone()),
            }
        }
        earlier.save(&session.out)?;
    }
    let is_open = report.with_verdict(Verdict::Unconfirmed).next().is_some();
    Ok(if exit == Exit::Clean && is_open { Exit::Incomplete } else { exit })
}
