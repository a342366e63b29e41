//! `cargo deflake` with no subcommand, and the steps that every kind of hunt shares.

use std::num::{NonZeroU32, NonZeroUsize};

use anyhow::Result;

use super::{DEFAULT_RUNS, HuntOptions};
use crate::exec::Executor;
use crate::exit::{Exit, Problem};
use crate::history::{Project, hunts};
use crate::hooks::Hooks;
use crate::journal::Checkpoint;
use crate::model::{Kind, seed};
use crate::report::folder::{OutArgs, OutFolder};
use crate::report::{Report, Stop, terminal};
use crate::runners::{Filter, Query, Selection, Suite, Unaffected, narrowing};
use crate::scratch::Scratch;
use crate::settings::{self, Settings, Span};
use crate::work_copy::sandbox::with_network;
use crate::{ci, sys, text};

#[derive(clap::Args)]
pub struct HuntArgs {
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    flags: HuntFlags,
    /// Do not look for causes
    #[arg(long)]
    no_explain: bool,
    /// Look for no more failures after the first
    #[arg(long)]
    fail_fast: bool,
    /// Go on with the hunt in the output folder, if the code is the same
    #[arg(long)]
    resume: bool,
    /// Do part N of M of the hunt; `merge` joins the parts
    #[arg(long, value_name = "N/M", conflicts_with = "file_issues")]
    shard: Option<crate::shard::Shard>,
    #[command(flatten)]
    filing: crate::forge::FilingArgs,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    narrowing: narrowing::Narrowing,
}

/// The flags of every subcommand that hunts.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct HuntFlags {
    /// The least number of runs for each test [default: 50]
    #[arg(long, value_name = "N", value_parser = at_least_one::<NonZeroU32>)]
    pub runs: Option<NonZeroU32>,
    /// The seed that decides every trial [default: a new one]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    #[command(flatten)]
    pub out: OutArgs,
    #[command(flatten)]
    pub sandbox: crate::work_copy::sandbox::SandboxFlags,
    /// Trials to run at once, even where tests share files, ports or servers [default: all cores, where that is safe]
    #[arg(short, long, value_name = "N", value_parser = at_least_one::<NonZeroUsize>)]
    pub jobs: Option<NonZeroUsize>,
    /// The limit for one run of one test [default: 5m at first, then learned from its runs]
    #[arg(long, value_name = "TIME")]
    pub timeout: Option<Span>,
    /// The limit for the whole hunt after the build, such as 10m
    #[arg(long, value_name = "TIME")]
    pub budget: Option<Span>,
    /// Vary only what any rerun varies: order, parallelism, entropy and leftovers
    #[arg(long, help_heading = "Conditions")]
    pub plain: bool,
    /// Provoke with only these conditions, beside what --plain varies
    #[arg(
        long,
        value_name = "CONDITION,..",
        value_delimiter = ',',
        hide_possible_values = true,
        conflicts_with = "plain",
        help_heading = "Conditions"
    )]
    pub only: Vec<Kind>,
    /// Add conditions that run only on request
    #[arg(
        long,
        value_name = "CONDITION,..",
        value_delimiter = ',',
        hide_possible_values = true,
        help_heading = "Conditions"
    )]
    pub also: Vec<Kind>,
    /// Switch these conditions off
    #[arg(long, value_name = "CONDITION,..", value_delimiter = ',', help_heading = "Conditions")]
    pub without: Vec<Kind>,
    /// The most that one run of a test may be held up [default: 150ms]
    #[arg(long, value_name = "TIME", help_heading = "Conditions")]
    pub max_stall: Option<Span>,
}

fn at_least_one<T: std::str::FromStr>(text: &str) -> Result<T, &'static str> {
    text.parse().map_err(|_| "it must be a whole number, at least 1")
}

/// `subcommands` are the words that the first filter may have been meant as.
pub fn run(args: HuntArgs, subcommands: &[String]) -> Result<Exit> {
    args.flags.sandbox.begin()?;
    let (filing, start) = (args.filing, args.selection.start());
    let filer = filing.file_issues.then(|| with_network(move || filing.prepare(&start))).transpose()?.flatten();
    let Some(filter) = args.narrowing.apply(Filter { may_lack_suites: true, ..args.filter }, &args.selection)? else {
        text::print("nothing to hunt: no test failed or was retried");
        return Ok(Exit::Clean);
    };
    let mut session = match Session::open(&args.flags, &args.selection, &filter, None) {
        Err(error) if error.is::<Unaffected>() => {
            text::print(&error.to_string());
            return Ok(Exit::Clean);
        }
        Err(error) if matches!(error.downcast_ref(), Some(Problem::NoMatch(_))) => {
            return Err(narrowing::mistyped(&filter, &[], subcommands).map_or(error, Into::into));
        }
        session => session?,
    };
    narrowing::mistyped(&filter, &session.suite.units, subcommands).map_or(Ok(()), Err)?;
    narrowing::note_missing(&filter, &mut session.suite);
    let HuntOptions { selection, seed, .. } = &session.options;
    let checkpoint =
        Checkpoint::new(&session.suite, &format!("{selection:?} {:?}", args.shard.map(|it| it.to_string())), *seed);
    let checkpoint =
        if args.resume { checkpoint.resuming(&session.out, args.flags.seed.is_some())? } else { checkpoint };
    let options = HuntOptions {
        seed: checkpoint.seed,
        fail_fast: args.fail_fast,
        explains: !args.no_explain,
        prints_findings: true,
        shard: args.shard,
        checkpoint: Some(checkpoint),
        ..session.options.clone()
    };
    let unstarted = &session.suite.unstarted;
    unstarted.iter().filter_map(|why| why.lines().next()).for_each(|why| text::say(why.trim_end_matches(':')));
    let (mut report, error) = session.hunt(&options)?;
    report.notes.extend(unstarted.iter().map(|why| text::clip(why, 2000).into_owned()));
    let is_partial = !unstarted.is_empty() && report.stopped != Some(Stop::Interrupted);
    if is_partial {
        report.stopped = Some(Stop::Error);
    }
    let exit = session.conclude(&report, error).map(|exit| if is_partial { Exit::NoSuite } else { exit })?;
    if matches!(report.stopped, Some(Stop::Interrupted | Stop::Budget)) {
        text::say("the same command with --resume goes on from here");
    }
    filer.filter(|_| exit != Exit::Interrupted).map_or(Ok(()), |filer| with_network(move || filer.file(&report)))?;
    Ok(exit)
}

/// A built suite and a locked output folder.
pub struct Session {
    pub settings: Settings,
    pub suite: Suite,
    pub out: OutFolder,
    /// What the flags and the settings ask for.
    pub options: HuntOptions,
    pub scratch: Scratch,
    _snapshot: Option<crate::work_copy::sandbox::Snapshot>,
}

impl Session {
    pub fn open(flags: &HuntFlags, selection: &Selection, filter: &Filter, only_test: Option<&str>) -> Result<Session> {
        let (arguments, snapshot) = (selection.arguments(), flags.sandbox.enter(selection, &flags.out)?);
        let selection = snapshot.as_ref().map_or(selection, |snapshot| &snapshot.selection);
        let settings = flags.applied_to(settings::load(&selection.start())?);
        // A folder that was named is checked before the build, which may be long.
        let named_out = snapshot.as_ref().map(|snapshot| &*snapshot.out).or(flags.out.out.as_deref());
        let named_out = named_out.map(OutFolder::lock).transpose()?;
        let (scratch, started) = (Scratch::new()?, std::time::Instant::now());
        let suite = Suite::open(Query {
            selection,
            filter,
            only_test,
            is_gate: false,
            settings: &settings,
            scratch: &scratch,
        })?;
        let default_out =
            || OutFolder::lock(&suite.default_out.clone().unwrap_or_else(|| flags.out.folder(&selection.start())));
        let out = named_out.map_or_else(default_out, Ok)?;
        let options = HuntOptions {
            runs: settings.runs.map_or(DEFAULT_RUNS, u32::from),
            seed: flags.seed.unwrap_or_else(seed::fresh),
            jobs: settings.jobs.map(usize::from),
            budget: settings.budget.map(|span| span.0),
            build_time: started.elapsed(),
            is_plain: flags.plain,
            explains: true,
            suspects: hunts::suspects(&Project::new(settings.clone(), out.path().to_owned()), &suite.units),
            selection: arguments,
            is_filtered: !filter.is_empty(),
            filter: filter.clone(),
            ..HuntOptions::default()
        };
        Ok(Session { out, settings, suite, options, scratch, _snapshot: snapshot })
    }

    /// The report, and the error that ended the hunt early, if one did.
    pub fn hunt(&self, options: &HuntOptions) -> Result<(Report, Option<anyhow::Error>)> {
        let tests =
            if options.focus.is_some() { 1 } else { self.suite.units.iter().map(|unit| unit.runnable().count()).sum() };
        text::say(&format!(
            "hunting {}, {} each, with --seed {}",
            text::count(tests, "test"),
            text::count(options.runs as usize, "run"),
            options.seed
        ));
        if let Some(shard) = options.shard {
            text::say(&format!("as shard {shard}, this machine does its part of those runs"));
        }
        self.suite.notes.iter().for_each(|note| text::say(&format!("note: {}", text::printable(note))));
        let has_slots = self.suite.units.iter().any(|unit| self.settings.has_slots(self.suite.env(unit)));
        let slots = if has_slots { options.jobs.unwrap_or_else(sys::cpus) } else { 1 };
        let mut begun = Vec::new();
        let hunted = (0..slots)
            .map(|slot| Hooks::new(&self.settings, slot))
            .inspect(|&hooks| begun.push(hooks))
            .try_for_each(Hooks::set_up)
            .and_then(|()| self.out.retire_last_hunt())
            .and_then(|()| super::hunt(&Executor::new(&self.suite, &self.settings, &self.scratch), options, &self.out));
        let torn_down = begun.into_iter().rev().map(Hooks::tear_down).fold(Ok(()), Result::and);
        let (mut report, error) = hunted?;
        if torn_down.is_err() {
            report.stopped.get_or_insert(Stop::Error);
        }
        Ok((report, error.or(torn_down.err())))
    }

    /// Saves and prints the report, and gives the exit code.
    pub fn conclude(&self, report: &Report, error: Option<anyhow::Error>) -> Result<Exit> {
        let project = Project::new(self.settings.clone(), self.out.path().to_owned());
        let report = &hunts::remembered(&project, &self.suite.root, report);
        let saved = report.save(&self.out);
        let place = saved.is_ok().then(|| self.out.path());
        ci::print(&terminal::render(report, place));
        for error in error.into_iter().chain(saved.err()).filter(|error| Exit::of(error) != Exit::Interrupted) {
            text::say_error(&error);
        }
        Ok(match report.exit() {
            Exit::Clean if place.is_none() => Exit::Incomplete,
            exit => exit,
        })
    }
}

impl HuntFlags {
    /// A flag outranks its setting.
    fn applied_to(&self, mut settings: Settings) -> Settings {
        settings.runs = self.runs.or(settings.runs);
        settings.jobs = self.jobs.or(settings.jobs);
        settings.timeout = self.timeout.or(settings.timeout);
        settings.budget = self.budget.or(settings.budget);
        settings.max_stall = self.max_stall.or(settings.max_stall);
        settings.without.retain(|kind| !self.only.contains(kind) && !self.also.contains(kind));
        settings.without.extend(&self.without);
        settings.also.extend(&self.also);
        if !self.only.is_empty() {
            settings.only = Some(self.only.clone());
        }
        settings.only.iter_mut().for_each(|only| only.extend(&self.also));
        settings
    }
}
