//! `cargo deflake admit`: the bar that a new test has to clear.

mod admitted;
mod changes;
mod checks;
mod choose;
mod record;

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::num::NonZeroU32;

use anyhow::Result;
use deflake_lints::Level;
use jiff::Timestamp;

pub use self::admitted::Admitted;

use self::changes::Changes;
use self::checks::Applicant;
use crate::ci;
use crate::exit::{Exit, Problem};
use crate::history::Project;
use crate::hunt::command::{HuntFlags, Session};
use crate::model::Kind;
use crate::quarantine::Quarantine;
use crate::report::folder::OutArgs;
use crate::runners::{Filter, Selection, Unaffected, narrowing};
use crate::settings::Span;
use crate::sources::Sources;
use crate::text;
use crate::work_copy::sandbox::SandboxFlags;

const EXAMPLES: &str = "\
Examples:
  cargo deflake admit                       the tests that this branch adds or changes
  cargo deflake admit totals tests/api.rs   one test, and those of one file
  cargo deflake admit --baseline            list today's tests, for `gate --require-admission`";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct AdmitArgs {
    /// An id, a name or ending that matches one test, or a source file or folder [default: --since the upstream]
    #[arg(value_name = "TEST or FILE")]
    subjects: Vec<String>,
    /// The tests that are new or changed since this branch left REV
    #[arg(long, value_name = "REV")]
    since: Option<String>,
    /// Leave out tests whose name contains this (repeatable)
    #[arg(long, value_name = "FILTER")]
    skip: Vec<String>,
    /// List all of today's tests in deflake-admitted.toml, without running them
    #[arg(long, conflicts_with_all = ["subjects", "since", "skip"])]
    baseline: bool,
    /// Clean runs under CPU load that each test needs
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = at_least_ten)]
    runs: u32,
    /// Refuse a test for the lint's warnings too
    #[arg(long)]
    deny_warnings: bool,
    /// The seed that decides every run [default: a new one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The limit for one run of one test [default: 5m]
    #[arg(long, value_name = "TIME")]
    timeout: Option<Span>,
    /// The limit for the hunt that follows the runs under load, such as 10m
    #[arg(long, value_name = "TIME")]
    budget: Option<Span>,
    /// Do not look for causes
    #[arg(long)]
    no_explain: bool,
    /// Leave builds, hooks and tests only loopback (Linux)
    #[arg(long)]
    no_network: bool,
    /// Switch these conditions off in the hunt
    #[arg(long, value_name = "CONDITION,..", value_delimiter = ',')]
    without: Vec<Kind>,
    /// The most that one run of a test may be held up [default: 150ms]
    #[arg(long, value_name = "TIME")]
    max_stall: Option<Span>,
    #[command(flatten)]
    out: OutArgs,
    #[command(flatten)]
    selection: Selection,
}

fn at_least_ten(text: &str) -> Result<u32, &'static str> {
    text.parse().ok().filter(|&runs| runs >= 10).ok_or("it must be a whole number, at least 10")
}

pub fn run(args: AdmitArgs) -> Result<Exit> {
    SandboxFlags { no_network: args.no_network, snapshot: None }.begin()?;
    let project = Project::at(&args.selection.start(), &args.out)?;
    let (quarantine, list) = (Quarantine::load(&project.root)?, Admitted::load(&project.root)?);
    let base = match &args.since {
        None if args.subjects.is_empty() && !args.baseline => Some(changes::default_base(&project.root)?),
        since => since.clone(),
    };
    let changes = base.as_deref().map(|base| Changes::since(&project.root, base)).transpose()?;
    let nothing_new = || {
        text::print(&format!(
            "no test to admit{}",
            base.as_ref().map(|base| format!(" since {base}")).unwrap_or_default()
        ));
        Ok(Exit::Clean)
    };
    if args.subjects.is_empty() && changes.as_ref().is_some_and(Changes::is_empty) {
        return nothing_new();
    }
    let edited = changes.iter().flat_map(Changes::files).map(|file| project.root.join(file));
    let files: Vec<_> = edited.chain(args.subjects.iter().map(Into::into)).collect();
    let filter = Filter { skip: args.skip.clone(), ..narrowing::to_tests_in(&files, &args.selection) };
    // A name may be that of any test.
    let is_by_change = !args.baseline && args.subjects.is_empty();
    let filter = if is_by_change { filter } else { Filter { packages: None, go_tests: None, ..filter } };
    let mut session = match open(&args, &filter, &project) {
        Err(error) if error.is::<Unaffected>() => return nothing_new(),
        session => session?,
    };
    if args.baseline {
        return baseline(&session, list.unwrap_or_else(|| Admitted::empty(&project.root)));
    }
    let (suite, mut chosen) = (&session.suite, BTreeSet::new());
    let sources = Sources::new(&suite.root);
    for query in &args.subjects {
        chosen.extend(choose::named(query, suite, &project).map_err(|problem| with_notes(problem, &suite.notes))?);
    }
    let mut changed = changes.map(|changes| choose::changed(&changes, suite, &project, &sources)).unwrap_or_default();
    changed.retain(|index| !chosen.contains(index));
    let mut left_out = Vec::from_iter(args.skip.iter().map(|part| format!("names that hold {part} (--skip)")));
    let mut applicants = Vec::new();
    for (index, test) in choose::all(suite).filter(|(index, _)| chosen.contains(index) || changed.contains(index)) {
        let file = test.file.as_deref().map(|file| project.rebased(&suite.root, file));
        match &test.skipped {
            Some(why) => left_out.push(format!("{} ({why})", test.id)),
            None if changed.contains(&index) && quarantine.covers(&test.id, file.as_deref()).is_some() => {
                left_out.push(format!("{} (quarantined)", test.id));
            }
            None => applicants.push(Applicant::new(index, test.clone())),
        }
    }
    if applicants.is_empty() {
        let none_runs = Problem::NoSuite(format!("no test to admit: {}", text::some_of(&left_out, 5)));
        if !args.subjects.is_empty() {
            return Err(with_notes(none_runs, &suite.notes).into());
        }
        let left_out = (!left_out.is_empty()).then(|| format!("left out {}", text::some_of(&left_out, 5)));
        suite.notes.iter().chain(&left_out).for_each(|note| text::say(&format!("note: {}", text::one_line(note))));
        return nothing_new();
    }
    let denied = if args.deny_warnings { Level::Warning } else { Level::Error };
    checks::check_lint(&mut applicants, &suite.root, &sources, denied)?;
    session.options.explains = !args.no_explain;
    let ended = examine(&mut applicants, &mut session, &project);
    if ended.is_err() && applicants.iter().all(|applicant| applicant.loaded.runs == 0) {
        return ended.map(|()| Exit::Incomplete);
    }
    for applicant in applicants.iter_mut().filter(|applicant| ended.is_err() && applicant.is_admitted()) {
        applicant.doubt = Some("the checks were cut short".to_owned());
    }
    let record = record::markdown(&applicants, &left_out, &session.options, project.revision().as_deref());
    ci::print(&if std::io::stdout().is_terminal() { record::unescaped(&record) } else { record.clone() });
    ci::publish(&project.root, &record, &[]);
    ended?;
    if applicants.iter().any(|applicant| applicant.hunted.failures > 0 && applicant.hunted.passes() > 0) {
        let out = text::shell_command(&[session.out.path().to_string_lossy()]);
        text::say(&format!("`{} fix --out {out}` tries to repair what this hunt found", crate::program::command()));
    }
    list.map_or(Ok(()), |list| enter(&applicants, &session, list))?;
    if applicants.iter().any(|applicant| !applicant.refusals.is_empty()) {
        return Ok(Exit::Found);
    }
    Ok(if applicants.iter().any(|applicant| applicant.doubt.is_some()) { Exit::Incomplete } else { Exit::Clean })
}

/// A test that is not in the suite may exist all the same, and the suite's notes say what left it out.
fn with_notes(problem: Problem, notes: &[String]) -> Problem {
    let Problem::NoSuite(why) = problem else { return problem };
    Problem::NoSuite(notes.iter().fold(why, |why, note| format!("{why}\nnote: {}", text::one_line(note))))
}

/// In a folder of its own, so that the last hunt's report stays.
fn open(args: &AdmitArgs, filter: &Filter, project: &Project) -> Result<Session> {
    project.make_out_folder();
    let out = OutArgs { out: Some(project.out.join("admit")) };
    let flags = HuntFlags {
        runs: NonZeroU32::new(args.runs),
        seed: args.seed,
        timeout: args.timeout,
        budget: args.budget,
        without: args.without.clone(),
        max_stall: args.max_stall,
        out,
        ..HuntFlags::default()
    };
    let mut session = Session::open(&flags, &args.selection, filter, None)?;
    // Tests that get a process each never meet in one, at the gate or under nextest.
    session.settings.without.push(Kind::SharedProcess);
    Ok(session)
}

fn examine(applicants: &mut [Applicant], session: &mut Session, project: &Project) -> Result<()> {
    let chosen: BTreeSet<_> = applicants.iter().map(|applicant| applicant.index).collect();
    for (index, unit) in session.suite.units.iter_mut().enumerate() {
        for (_, test) in unit.tests.iter_mut().enumerate().filter(|(at, _)| !chosen.contains(&(index, *at))) {
            test.skipped = Some("not up for admission".to_owned());
        }
    }
    text::say(&format!(
        "running {} under CPU load, {} times each",
        text::count(applicants.len(), "test"),
        session.options.runs
    ));
    checks::run_under_load(applicants, session)?;
    checks::hunt(applicants, session, project)
}

fn today() -> String {
    Timestamp::now().strftime("%Y-%m-%d").to_string()
}

fn enter(applicants: &[Applicant], session: &Session, mut list: Admitted) -> Result<()> {
    let record = format!("{}, {} runs, seed {}", today(), session.options.runs, session.options.seed);
    let admitted = applicants.iter().filter(|applicant| applicant.is_admitted());
    match admitted.filter(|applicant| list.add(applicant.test.id.clone(), record.clone())).count() {
        0 => Ok(()),
        new => list
            .save()
            .map(|()| text::say(&format!("added {} to {}; commit it", text::count(new, "test"), admitted::FILE))),
    }
}

fn baseline(session: &Session, mut list: Admitted) -> Result<Exit> {
    let record = format!("{}, baseline", today());
    let new = choose::all(&session.suite).filter(|(_, test)| list.add(test.id.clone(), record.clone())).count();
    list.save()?;
    text::print(&format!("added {} to {}; commit it", text::count(new, "test"), admitted::FILE));
    Ok(Exit::Clean)
}
