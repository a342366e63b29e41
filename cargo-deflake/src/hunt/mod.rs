//! A hunt: the pure `core` decides, the executor runs, and each result goes to the log, the core and the screen.

pub mod command;
mod core;
mod progress;
#[cfg(test)]
mod simulation;
mod summary;
mod suspicion;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;

use self::core::{Core, Event, Hunt, News, Work};
use crate::diagnose::{self, Case, Evidence, Inquiry, SymbolCache};
use crate::exec::{Executor, Options};
use crate::exit::Exit;
use crate::journal::{Checkpoint, Journal};
use crate::model::{Kind, Logged, Trial, seed};
use crate::plan::Purpose;
use crate::report::folder::OutFolder;
use crate::report::{Report, Stop};
use crate::shard::Shard;
use crate::{sys, text};
use progress::Progress;
use summary::Summary;

const DEFAULT_RUNS: u32 = 50;
/// How often the progress is drawn while nothing ends.
const TICK: Duration = Duration::from_millis(200);

/// A test, by the index of its unit and its index there.
pub type TestIndex = (usize, usize);

/// What a hunt is asked to do.
#[derive(Clone, Debug, Default)]
pub struct HuntOptions {
    pub runs: u32,
    pub seed: u64,
    /// Set only if the user chose it, which also lets trials overlap that may not be safe to.
    pub jobs: Option<usize>,
    pub budget: Option<Duration>,
    /// How long it took to build and list the tests. A second build takes no less.
    pub build_time: Duration,
    pub fail_fast: bool,
    pub is_plain: bool,
    pub explains: bool,
    /// Print each finding as soon as it is made.
    pub prints_findings: bool,
    /// Hunt only this test, in the company of its unit, and try harder.
    pub focus: Option<TestIndex>,
    /// A test of the same unit, beside which the focus is scheduled.
    pub partner: Option<usize>,
    /// Trials to run before any other, such as one rebuilt from a CI log.
    pub leads: Vec<Trial>,
    /// A failure seen elsewhere. If the focus fails in several ways, the one like this is explained.
    pub sought: Option<Logged>,
    /// The conditions that its words point to. They go first.
    pub likely: Vec<Kind>,
    /// The hunt ends once that failure is explained, whatever runs are still due.
    pub ends_when_explained: bool,
    /// The keys of tests that have failed in earlier runs. They go first.
    pub suspects: HashSet<u64>,
    /// The flags that replay commands must carry.
    pub selection: Vec<String>,
    /// Whether a filter left tests out of their units.
    pub is_filtered: bool,
    pub filter: crate::runners::Filter,
    pub shard: Option<Shard>,
    /// Set if the hunt can be resumed.
    pub checkpoint: Option<Checkpoint>,
}

/// The report, and the error that ended the hunt early, if one did. What was learned until then is in the report.
pub fn hunt(executor: &Executor, options: &HuntOptions, out: &OutFolder) -> Result<(Report, Option<anyhow::Error>)> {
    let (suite, started) = (executor.suite, Instant::now());
    let sizes: Vec<_> = suite.units.iter().map(|unit| (unit.id.as_str(), unit.runnable().count())).collect();
    let orders_by_suspicion = options.focus.is_none() && (!options.is_plain || options.budget.is_some());
    let hunt = Hunt {
        units: &suite.units,
        settings: executor.settings,
        options,
        shares: options.shard.unwrap_or(Shard::WHOLE).shares(&sizes, options.runs),
        has_slots: suite.units.iter().map(|unit| executor.settings.has_slots(suite.env(unit))).collect(),
        suspicion: suspicion::beforehand(suite, &options.suspects, orders_by_suspicion),
        sharing: &|unit| suite.driver(&suite.units[unit]).sharing(),
        are_builds_warm: suite.units.iter().any(|unit| suite.driver(unit).is_nearly_prepared()),
        cpus: sys::cpus(),
        max_stall: executor.max_stall(),
        date: Timestamp::now(),
        salt: seed::fresh(),
    };
    let header = serde_json::json!({ "seed": options.seed, "runs": options.runs, "selection": options.selection });
    let journal = Journal::create(out, header, options.checkpoint.as_ref())?;
    let (progress, mut core) = (Progress::new(options.budget), Core::new(&hunt));
    let mut summary = Summary {
        hunt: &hunt,
        executor,
        started,
        diagnoses: HashMap::new(),
        resumed: HashMap::new(),
        printed: HashSet::new(),
        notes: Default::default(),
    };
    let error = resume(&mut core, &mut summary, &journal)
        .and_then(|()| drive(&mut core, &mut summary, &journal, &progress))
        .err();
    progress.finish();
    let stop =
        error.as_ref().map(|error| if Exit::of(error) == Exit::Interrupted { Stop::Interrupted } else { Stop::Error });
    Ok((summary.report(&core, stop), error))
}

fn resume(core: &mut Core, summary: &mut Summary, journal: &Journal) -> Result<()> {
    let (hunt, mut count) = (summary.hunt, 0);
    let Some(saved) = hunt.options.checkpoint.as_ref().and_then(|checkpoint| checkpoint.saved(hunt.units)) else {
        return Ok(());
    };
    for (task, runs, was_quiet) in saved {
        journal.write(&hunt.units[task.trial.unit], &task, &runs, was_quiet)?;
        core.restore(&task, &runs, was_quiet);
        count += 1;
    }
    summary
        .resumed
        .extend(hunt.targets().map(|test| (test, [core.ledger.entry(test).plain, core.ledger.entry(test).provoked])));
    let note = format!("resumed a hunt, and kept its {}", text::count(count, "finished trial"));
    text::say(&note);
    summary.notes.insert(note);
    Ok(())
}

/// The one place where a hunt's trials start. After an error, those that are running are still waited for.
fn drive<'a>(core: &mut Core<'a>, summary: &mut Summary<'a>, journal: &Journal, progress: &Progress) -> Result<()> {
    let (hunt, executor, started) = (summary.hunt, summary.executor, summary.started);
    let deadline = hunt.options.budget.map(|budget| started + budget);
    let (sender, results) = mpsc::channel();
    let (mut running, mut error, mut symbols) = (0, None, SymbolCache::default());
    std::thread::scope(|scope| {
        loop {
            while let Some((ticket, work)) = error.is_none().then(|| core.next(started.elapsed())).flatten() {
                let sender = sender.clone();
                scope.spawn(move || {
                    // The loop would wait for ever for the answer of a thread that had panicked.
                    let work_done =
                        std::panic::AssertUnwindSafe(|| execute(executor, &work, ticket.slot, deadline, progress));
                    let event = std::panic::catch_unwind(work_done)
                        .unwrap_or_else(|_| Err(anyhow::anyhow!("a worker panicked")));
                    sender.send((ticket, work, event)).is_ok()
                });
                running += 1;
            }
            let news = std::mem::take(&mut core.news).into_iter();
            let found: BTreeMap<_, _> =
                news.filter_map(|news| tell(news, core, summary, progress, &mut symbols)).collect();
            if hunt.options.prints_findings && !found.is_empty() {
                progress.print(&summary.findings(&core.ledger, &found));
            }
            progress.show(core, hunt, started.elapsed());
            if running == 0 {
                return error.take().map_or(Ok(()), Err);
            }
            let Ok((ticket, work, event)) = results.recv_timeout(TICK) else { continue };
            running -= 1;
            let take = |event: Event| {
                if let (Work::Trial(task), Event::Ran(runs)) = (&work, &event) {
                    summary.check_order(runs);
                    journal.write(&hunt.units[task.trial.unit], task, runs, core.machine.is_quiet(ticket))?;
                }
                core.handle(started.elapsed(), ticket, &work, event);
                Ok(())
            };
            if let Err(new) = event.and_then(take) {
                error.get_or_insert(new);
            }
        }
    })
}

fn execute(
    executor: &Executor,
    work: &Work,
    slot: usize,
    deadline: Option<Instant>,
    progress: &Progress,
) -> Result<Event> {
    let after = |limit: Option<Duration>| limit.map(|limit| Instant::now() + limit).into_iter().chain(deadline).min();
    match *work {
        Work::Trial(ref task) => {
            let on_slow = |name: &str, time| progress.slow(name, time);
            let (observe, locate, bare, fresh) = (task.observes, task.locates, task.is_bare, task.is_fresh);
            let options = Options {
                slot,
                observe,
                locate,
                bare,
                fresh,
                skips_waits: matches!(task.purpose, Purpose::Aimed(_)) && !observe,
                deadline: after(task.limit),
                on_slow: Some(&on_slow),
                ..Options::default()
            };
            executor.run(&task.trial, options).map(Event::Ran)
        }
        Work::Build { unit, kind, limit } => {
            let driver = executor.suite.driver(&executor.suite.units[unit]);
            match driver.prepare(kind, after(limit), &|news| progress.say(news)) {
                Err(error) if Exit::of(&error) == Exit::Interrupted => Err(error),
                built => Ok(Event::Built(built.map_err(|error| text::clip(&format!("{error:#}"), 1000).into_owned()))),
            }
        }
    }
}

/// Gives the test of a finding, and whether its cause is looked for.
fn tell(
    news: News,
    core: &mut Core,
    summary: &mut Summary,
    progress: &Progress,
    symbols: &mut SymbolCache,
) -> Option<(TestIndex, bool)> {
    let hunt = summary.hunt;
    match news {
        News::Suspect(test, trial) => progress.suspect(&hunt.test(test).name, &trial),
        News::FirstRunIsOver => progress.tell_what_to_expect(hunt, &core.ledger, summary.started.elapsed()),
        News::BudgetIsShort => {
            let runs = text::count(hunt.options.runs as usize, "run");
            progress.say(&format!(
                "the budget is too short for {runs} of each test, so suspects and quick tests get the most"
            ));
        }
        News::Finding(test, case) => {
            let evidence = core.ledger.entry_mut(test).evidence.as_mut()?;
            summary.diagnoses.remove(&test);
            summary.diagnoses.extend(write_up(summary.executor, &case, evidence, symbols).map(|it| (test, it)));
            return Some((test, case.explains));
        }
    }
    None
}

fn write_up(
    executor: &Executor,
    case: &Case,
    evidence: &mut Evidence,
    symbols: &mut SymbolCache,
) -> Option<summary::Written> {
    let (located, finding) = (evidence.located.take(), evidence.finding.as_ref().filter(|_| case.explains)?);
    let (root, known) = (&executor.suite.root, &executor.settings.known);
    let inquiry = Inquiry { case, finding, failure: &evidence.failure, located: located.as_ref(), root, known };
    let diagnosis = diagnose::write_up(&inquiry, symbols);
    let needs_them = diagnosis.places.is_empty() && case.unit.has(crate::model::Trait::DebugInformation);
    let program = located.and_then(|run| run.program).filter(|_| needs_them);
    Some(summary::Written {
        diagnosis,
        lacks_debug_information: program.is_some_and(|it| sys::lacks_debug_information(&it)),
    })
}
