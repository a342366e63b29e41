//! One process of a trial: its environment, its watchdog and its end.

use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::feed::Feed;
use super::progress::Progress;
use super::run::Run;
use super::{Executor, FIRST_TIMEOUT, LEAST_TIMEOUT, Options};
use crate::locks::Locked;
use crate::model::schedule;
use crate::model::{Condition, Failure, Kind, Status, Trial};
use crate::probe::{Arena, Setup, Touch};
use crate::runners::{Handle, Job, Launch, Results, Seat};
use crate::sys::{self, Child, TRIAL_VARIABLE};
use crate::{secrets, text};

/// A test that has run for this long is named in the progress display.
const SLOW: Duration = Duration::from_secs(5);
/// After this long with no news from a process, its threads are looked at for a deadlock.
const SILENCE: Duration = Duration::from_millis(500);

pub struct Process<'a> {
    executor: &'a Executor<'a>,
    job: Job<'a>,
    options: Options<'a>,
    temp: &'a Path,
}

/// What a process leaves for the end of its trial.
pub struct Remains {
    /// Kept if it may have children, which then live on until the trial is over.
    pub _child: Option<Child>,
    pub may_have_daemons: bool,
    /// The paths that it made or changed.
    pub touches: Vec<Touch>,
    /// It was ended before its tests could tear down.
    pub was_killed: bool,
    pub has_failed: bool,
}

enum End {
    Exited(ExitStatus),
    TimedOut {
        test: usize,
        limit: Duration,
    },
    /// The scheduler ended it, with this many threads waiting.
    Deadlock(usize),
    /// Without the scheduler, all its threads were seen to wait for each other.
    Standstill(usize),
    /// It hung outside any test.
    Stuck,
    Deadline(Instant),
}

impl<'a> Process<'a> {
    pub fn new(
        executor: &'a Executor,
        trial: &'a Trial,
        tests: &'a [usize],
        seed: u64,
        options: Options<'a>,
        temp: &'a Path,
    ) -> Self {
        let (unit, folder) = (&executor.suite.units[trial.unit], executor.scratch.path());
        let threads = trial.threads.min(tests.len()).max(1);
        let job = Job {
            unit,
            tests,
            threads,
            seed,
            conditions: &trial.conditions,
            folder,
            bare: options.bare,
            verbose: options.verbose,
            fresh: options.fresh || options.bare || options.verbose,
            is_gate: options.is_gate,
            observe: options.observe || options.locate,
            locate: options.locate,
            skips_waits: options.skips_waits,
            max_stall: executor.max_stall(),
            root: &executor.suite.root,
            slot: options.slot,
            seat: Seat::default(),
        };
        Process { executor, job, options, temp }
    }

    pub fn seated(mut self, seat: Seat) -> Self {
        self.job.seat = seat;
        self
    }

    pub fn for_debugger(mut self, nth: usize) -> Result<Command> {
        self.job.folder = self.temp;
        let mut launch = self.launch()?;
        if let (Some(entry), Some(library)) = (&launch.entry, crate::probe::install(self.temp)?) {
            Arena::saved(entry, &self.setup(), self.temp.join(format!("arena-{nth}")))?
                .attach(&mut launch.command, &library);
        }
        launch.files.into_iter().try_for_each(|file| file.keep().map(drop))?;
        Ok(launch.command)
    }

    /// What it leaves goes into `remains` even if it ends in an error, since that must be cleared up all the same.
    pub fn run(&self, run: &Mutex<Run>, remains: &Mutex<&mut Vec<Remains>>) -> Result<()> {
        let Launch { mut command, results, entry, program, files: _files } = self.launch()?;
        let probe = entry.as_ref().zip(self.executor.scratch.probe()).filter(|_| !self.options.bare);
        let mut arena = None;
        if let Some((entry, library)) = probe {
            arena
                .insert(Arena::new(entry, &self.setup()).context("cannot set up the probe")?)
                .attach(&mut command, library);
        }
        let (mut feed, mut progress) = (Feed::new(results)?, Progress::new(run));
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let is_scheduled = self.job.conditions.iter().any(|condition| condition.kind() == Kind::Schedule);
        let mut start = || self.executor.suite.driver(self.job.unit).start(&self.job, &mut command);
        let mut handle = if is_scheduled { sys::with_fixed_addresses(start) } else { start() }?;
        progress.run().was_reused |= handle.is_reused();
        let end = self.watch(&mut handle, &mut feed, &mut progress, arena.as_ref());
        progress.is_stopping = !matches!(end, Ok(End::Exited(_)));
        let may_have_daemons =
            progress.is_stopping || arena.as_ref().is_none_or(|arena| !arena.was_loaded() || arena.saw_children());
        let mut child = handle.end().filter(|_| may_have_daemons);
        if let Some(child) = child.take_if(|_| progress.is_stopping) {
            sys::stop(child, &mut |child| {
                feed.pump(|sink| child.pump(sink), &mut progress).map(|_| progress.is_torn_down)
            });
        }
        let trace = arena.as_ref().filter(|_| is_scheduled).map_or(Ok(None), Arena::trace)?;
        let mut touches = arena.map_or(Ok(Vec::new()), |arena| arena.touches())?;
        touches.append(&mut progress.touches);
        remains.locked().push(Remains {
            _child: child,
            may_have_daemons,
            touches: touches.iter().filter(|touch| super::sweep::needs(touch)).cloned().collect(),
            was_killed: progress.is_stopping && !progress.is_torn_down,
            has_failed: progress.any_failed || !progress.running.is_empty(),
        });
        let deadlock = trace.as_ref().filter(|trace| trace.end == schedule::End::Deadlock);
        self.conclude(
            deadlock.map_or(end, |trace| Ok(End::Deadlock(trace.stuck().count())))?,
            &mut feed,
            &mut progress,
        );
        let mut run = progress.run();
        run.touches.extend(touches);
        (run.program, run.trace) = (program, trace);
        Ok(())
    }

    fn launch(&self) -> Result<Launch> {
        let driver = self.executor.suite.driver(self.job.unit);
        let mut launch = driver.launch(&self.job)?;
        let command = &mut launch.command;
        command.envs(sys::TEMP_VARIABLES.map(|name| (name, self.temp))).env(TRIAL_VARIABLE, self.temp);
        command.env("DEFLAKE_HUNT_SEED", self.job.seed.to_string());
        let variables = self.executor.settings.variables(self.options.slot, self.executor.suite.env(self.job.unit));
        command.envs(variables.into_iter().filter(|(name, _)| !driver.sets(name)));
        for condition in self.job.conditions {
            match condition {
                Condition::Zone(zone) => command.env("TZ", zone),
                Condition::Locale(locale) => command.envs(["LC_ALL", "LANG", "LANGUAGE"].map(|name| (name, locale))),
                Condition::TestSeed(seed) => command.env("DEFLAKE_SEED", seed.to_string()),
                _ => command,
            };
        }
        Ok(launch)
    }

    fn setup(&self) -> Setup<'_> {
        Setup {
            seed: self.job.seed,
            conditions: self.job.conditions,
            tests: self.job.tests.len(),
            threads: self.job.threads,
            max_stall: self.executor.max_stall(),
            observe: self.options.observe,
            locate: self.options.locate,
            temp_folder: Some(self.temp),
            project_folder: Some(&self.executor.suite.root),
        }
    }

    fn watch(
        &self,
        handle: &mut Handle,
        feed: &mut Feed,
        progress: &mut Progress,
        arena: Option<&Arena>,
    ) -> Result<End> {
        feed.begin(self.job.tests[0], progress);
        let (mut deadline, mut may_extend) = (self.options.deadline, true);
        loop {
            if let Some(status) = feed.pump(|sink| handle.pump(sink), progress)? {
                feed.finish(status, progress);
                return Ok(End::Exited(status));
            }
            sys::check_interrupt()?;
            if deadline.is_some_and(|deadline| Instant::now() > deadline) {
                // Most frameworks run no teardown on an interrupt, so a test that edits the user's files may finish first.
                let touches = [arena.map_or(Ok(Vec::new()), Arena::touches)?, progress.touches.clone()].concat();
                let unit = progress.run().trial.unit;
                if !(std::mem::take(&mut may_extend) && self.executor.sweeper.edits_files(unit, &touches)) {
                    return Ok(End::Deadline(Instant::now()));
                }
                deadline = Some(Instant::now() + sys::TEARDOWN);
            }
            if let Some(end) = self.overdue(progress).or_else(|| self.standstill(handle.process(), progress)) {
                return Ok(end);
            }
        }
    }

    /// A harness that can be scheduled runs no test on its first thread.
    fn standstill(&self, child: &Child, progress: &Progress) -> Option<End> {
        let &(first, _) = progress.running.first()?;
        let is_stuck = self.job.unit.abilities.conditions.contains(&Kind::Schedule)
            && progress.last_event.elapsed() > SILENCE
            && sys::stands_still(child);
        is_stuck.then_some(End::Standstill(first))
    }

    fn overdue(&self, progress: &Progress) -> Option<End> {
        for &(test, since) in &progress.running {
            let limit = self.executor.timeout(&progress.run().trial, test);
            if since.elapsed() > limit {
                return Some(End::TimedOut { test, limit });
            }
            if let Some(on_slow) = self.options.on_slow.filter(|_| since.elapsed() > SLOW) {
                on_slow(&self.job.unit.tests[test].name, since.elapsed());
            }
        }
        // A session's end may write a coverage report or stop a container.
        let is_over = progress.finished >= self.job.tests.len() && !self.options.is_gate;
        let patience =
            if is_over { LEAST_TIMEOUT + self.executor.start_up(progress.run().trial.unit) * 3 } else { FIRST_TIMEOUT };
        (progress.running.is_empty() && progress.last_event.elapsed() > patience).then_some(End::Stuck)
    }

    fn conclude(&self, end: End, feed: &mut Feed, progress: &mut Progress) {
        let output = secrets::mask(&progress.output.text());
        let explained = |why: String| format!("{why}\n{output}");
        let mut trouble = progress.trouble.take();
        match (end, &feed.results, progress.running.as_slice()) {
            (End::Deadline(at), _, running) => {
                let mut run = progress.run();
                run.unfinished.extend(running.iter().map(|&(test, since)| (test, at - since)));
                run.was_cut_short = true;
            }
            (End::Deadlock(threads), ..) => {
                let why = explained(deadlock(Some(threads)));
                progress
                    .running
                    .clone()
                    .into_iter()
                    .for_each(|(test, _)| progress.finish(test, Status::TimedOut, None, &why));
            }
            (End::Standstill(test), ..) => progress.finish(test, Status::TimedOut, None, &explained(deadlock(None))),
            (End::Stuck, ..) => trouble = Some(explained("its process hung outside any test".to_owned())),
            (End::TimedOut { test, limit }, ..) => {
                let why = format!("still running after {}; --timeout sets the limit", text::duration(limit));
                progress.finish(test, Status::TimedOut, None, &explained(why));
            }
            (End::Exited(status), Results::ExitCode(judge), &[(test, _)]) => match judge(status, &output) {
                Status::Crashed => progress.finish(test, Status::Crashed, None, &explained(describe(status))),
                verdict => progress.finish(
                    test,
                    verdict,
                    None,
                    if output.is_empty() { "failed with no output" } else { &output },
                ),
            },
            (End::Exited(status), _, &[(test, _)]) => {
                progress.finish(test, Status::Crashed, None, &explained(describe(status)))
            }
            (End::Exited(status), _, []) => {
                let is_unfinished = progress.finished < self.job.tests.len() && !progress.has_crashed;
                if is_unfinished || !(progress.has_crashed || feed.explains(status, progress)) {
                    trouble.get_or_insert_with(|| explained(format!("its process ended ({status}) outside any test")));
                }
            }
            (End::Exited(status), _, several) => {
                let failure = Failure::from_output(Status::Crashed, explained(describe(status)));
                progress.run().unattributed = Some((several.iter().map(|&(test, _)| test).collect(), failure));
            }
        }
        let mut run = progress.run();
        run.trouble = run.trouble.take().or(trouble);
        if self.options.verbose {
            run.output.push_str(&output);
        }
    }
}

fn deadlock(threads: Option<usize>) -> String {
    let all = match threads {
        Some(1) => return "deadlock: the only thread that is left waits, and nothing can wake it".to_owned(),
        Some(2) => "both".to_owned(),
        Some(threads) => format!("all {threads}"),
        None => "all".to_owned(),
    };
    format!("deadlock: {all} threads wait, and nothing can wake them")
}

fn describe(status: ExitStatus) -> String {
    format!("the process ended ({status}) in the middle of the test")
}
