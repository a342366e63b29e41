//! One process of a trial: its environment, its watchdog and its end.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::progress::Progress;
use super::run::Run;
use super::{Bench, FIRST_TIMEOUT, LEAST_TIMEOUT, Options};
use crate::excerpt::Lines;
use crate::model::{Condition, Failure, Status, Trial};
use crate::probe::{Arena, Setup, Touch, What};
use crate::runners::{Event, Job, Launch, Results, Seat};
use crate::sys::{self, Child, Stream, TRIAL_VARIABLE};
use crate::{secrets, text};

/// A test that has run for this long is named in the progress display.
const SLOW: Duration = Duration::from_secs(5);

pub struct Process<'a> {
    bench: &'a Bench<'a>,
    job: Job<'a>,
    options: Options<'a>,
    temp: &'a Path,
}

/// What a process leaves for the end of its trial.
pub struct Remains {
    /// Kept if it may have children, which then live on until the trial is over.
    pub child: Option<Child>,
    /// The paths that it made or changed.
    pub touches: Vec<Touch>,
}

enum End {
    Exited(ExitStatus),
    TimedOut {
        test: usize,
        limit: Duration,
    },
    /// It hung outside any test.
    Stuck,
    Deadline,
}

impl<'a> Process<'a> {
    pub fn new(
        bench: &'a Bench,
        trial: &'a Trial,
        tests: &'a [usize],
        seed: u64,
        options: Options<'a>,
        temp: &'a Path,
    ) -> Self {
        let (unit, folder) = (&bench.suite.units[trial.unit], bench.scratch.path());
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
            observe: options.observe || options.locate,
            locate: options.locate,
            max_stall: bench.max_stall(),
            root: &bench.suite.root,
            slot: options.slot,
            seat: Seat::default(),
        };
        Process { bench, job, options, temp }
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

    pub fn run(&self, run: &Mutex<Run>) -> Result<Remains> {
        let mut launch = self.launch()?;
        let probe = launch.entry.as_ref().zip(self.bench.scratch.probe()).filter(|_| !self.options.bare);
        let mut arena = None;
        if let Some((entry, library)) = probe {
            arena
                .insert(Arena::new(entry, &self.setup()).context("cannot set up the probe")?)
                .attach(&mut launch.command, library);
        }
        let mut child = sys::spawn(launch.command.stdout(Stdio::piped()).stderr(Stdio::piped()))?;
        let mut progress = Progress::new(run);
        let end = self.watch(&mut child, &mut launch.results, &mut progress);
        let may_have_children = arena.as_ref().is_none_or(|arena| !arena.was_loaded() || arena.saw_children());
        if !matches!(end, Ok(End::Exited(_))) {
            drop(child);
            sys::end_marked_processes(TRIAL_VARIABLE, self.temp);
            return self.conclude(end, launch, progress, arena, None);
        }
        self.conclude(end, launch, progress, arena, may_have_children.then_some(child))
    }

    fn launch(&self) -> Result<Launch> {
        let driver = self.bench.suite.driver(self.job.unit);
        let mut launch = driver.launch(&self.job)?;
        let command = &mut launch.command;
        command.envs(["TMPDIR", "TMP", "TEMP", TRIAL_VARIABLE].map(|name| (name, self.temp)));
        command.env("DEFLAKE_HUNT_SEED", self.job.seed.to_string());
        let variables = self.bench.settings.variables(self.options.slot, self.bench.suite.env(self.job.unit));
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
            max_stall: self.bench.max_stall(),
            observe: self.options.observe,
            locate: self.options.locate,
            temp_folder: Some(self.temp),
            project_folder: Some(&self.bench.suite.root),
        }
    }

    fn watch(&self, child: &mut Child, results: &mut Results, progress: &mut Progress) -> Result<End> {
        let (mut lines, mut events_file) = (Lines::default(), None);
        match results {
            Results::ExitCode(_) => progress.apply(Event::Started(self.job.tests[0])),
            Results::File(path, _) => events_file = Some(File::open(path).context("cannot read the runner's events")?),
            Results::Stdout(decoder) | Results::Stderr(decoder) => decoder.begin(&mut |event| progress.apply(event)),
        }
        loop {
            let has_ended = child.pump(&mut |stream, bytes| match (&mut *results, stream) {
                (Results::Stdout(decoder), Stream::Stdout) | (Results::Stderr(decoder), Stream::Stderr) => {
                    lines.feed(bytes, |line| decoder.decode(line, &mut |event| progress.apply(event)));
                }
                _ => progress.output.push(bytes),
            })?;
            if let (Some(file), Results::File(_, decoder)) = (&mut events_file, &mut *results) {
                let mut bytes = Vec::new();
                file.read_to_end(&mut bytes)?;
                lines.feed(&bytes, |line| decoder.decode(line, &mut |event| progress.apply(event)));
            }
            if has_ended && let Some(status) = child.status()? {
                if let Results::Stdout(decoder) | Results::Stderr(decoder) | Results::File(_, decoder) = results {
                    decoder.finish(status, &mut |event| progress.apply(event));
                }
                return Ok(End::Exited(status));
            }
            sys::check_interrupt()?;
            if let Some(end) = self.overdue(progress) {
                return Ok(end);
            }
        }
    }

    fn overdue(&self, progress: &Progress) -> Option<End> {
        if self.options.deadline.is_some_and(|deadline| Instant::now() > deadline) {
            return Some(End::Deadline);
        }
        for &(test, since) in &progress.running {
            let limit = self.bench.timeout(&progress.run().trial, test);
            if since.elapsed() > limit {
                return Some(End::TimedOut { test, limit });
            }
            if let Some(on_slow) = self.options.on_slow.filter(|_| since.elapsed() > SLOW) {
                on_slow(&self.job.unit.tests[test].name, since.elapsed());
            }
        }
        let patience = if progress.finished >= self.job.tests.len() { LEAST_TIMEOUT } else { FIRST_TIMEOUT };
        (progress.running.is_empty() && progress.last_event.elapsed() > patience).then_some(End::Stuck)
    }

    fn conclude(
        &self,
        end: Result<End>,
        launch: Launch,
        mut progress: Progress,
        arena: Option<Arena>,
        child: Option<Child>,
    ) -> Result<Remains> {
        let mut touches = arena.map_or(Ok(Vec::new()), |arena| arena.touches())?;
        touches.append(&mut progress.touches);
        let changes =
            touches.iter().filter(|touch| matches!(touch.what, What::Create(_) | What::Move { .. } | What::Write(_)));
        let remains = Remains { child, touches: changes.cloned().collect() };
        let output = secrets::mask(&progress.output.text());
        let explained = |why: String| format!("{why}\n{output}");
        match (end, launch.results, progress.running.as_slice()) {
            (Err(error), ..) => {
                self.bench.sweeper.sweep(progress.run().trial.unit, self.temp, &remains.touches);
                return Err(error);
            }
            (Ok(End::Deadline), ..) => progress.run().was_cut_short = true,
            (Ok(End::Stuck), ..) => {
                progress.run().trouble = Some(explained("its process hung outside any test".to_owned()))
            }
            (Ok(End::TimedOut { test, limit }), ..) => {
                let why = format!("still running after {}; --timeout sets the limit", text::duration(limit));
                progress.finish(test, Status::TimedOut, None, &explained(why));
            }
            (Ok(End::Exited(status)), Results::ExitCode(judge), &[(test, _)]) => match judge(status, &output) {
                Status::Crashed => progress.finish(test, Status::Crashed, None, &explained(describe(status))),
                verdict => progress.finish(
                    test,
                    verdict,
                    None,
                    if output.is_empty() { "failed with no output" } else { &output },
                ),
            },
            (Ok(End::Exited(status)), _, &[(test, _)]) => {
                progress.finish(test, Status::Crashed, None, &explained(describe(status)))
            }
            (Ok(End::Exited(status)), _, []) => {
                if progress.finished < self.job.tests.len() || !(status.success() || progress.any_failed) {
                    progress.run().trouble = Some(explained(format!("its process ended ({status}) outside any test")));
                }
            }
            (Ok(End::Exited(status)), _, several) => {
                let failure = Failure::from_output(Status::Crashed, explained(describe(status)));
                progress.run().unattributed = Some((several.iter().map(|&(test, _)| test).collect(), failure));
            }
        }
        let mut run = progress.run();
        run.touches.extend(touches);
        run.program = launch.program;
        if self.options.verbose {
            run.output.push_str(&output);
        }
        Ok(remains)
    }
}

fn describe(status: ExitStatus) -> String {
    format!("the process ended ({status}) in the middle of the test")
}
