//! What the executor and a runner say to each other: a job goes in, and a process and its events come out.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Handle;
use crate::model::{Condition, Kind, Status, Unit};
use crate::probe::{Entry, Touch};
use crate::sys;

/// Starts the processes of one unit.
pub trait Driver: Send + Sync {
    fn launch(&self, job: &Job) -> Result<Launch>;

    /// Starts the job that `command` stands for, and gives the handle by which it is watched and stopped. A driver
    /// with a warm worker need start no new program.
    fn start(&self, _job: &Job, command: &mut Command) -> Result<Handle> {
        sys::spawn(command).map(Handle::from)
    }

    /// Ends the warm workers that are idle, with all that they hold.
    fn end_workers(&self) {}

    /// Does what the framework would before a run, for tests that need it.
    fn set_up(&self, _set_up: &SetUp) -> Result<()> {
        Ok(())
    }

    /// Does the slow work that a condition needs, such as a second build. An error makes the condition unavailable.
    fn prepare(&self, _kind: Kind, _until: Option<Instant>, _announce: &dyn Fn(&str)) -> Result<()> {
        Ok(())
    }

    /// Whether one command line has room to choose these tests.
    fn can_name(&self, _tests: &[usize]) -> bool {
        true
    }

    /// Whether a fault outside the tests can end the process just as a failed test does, and so hide behind one.
    fn failures_hide_trouble(&self) -> bool {
        true
    }

    /// Whether `launch` gives this variable a value that already takes the settings into account.
    fn sets(&self, _variable: &str) -> bool {
        false
    }

    /// Whether `prepare` has been through its slow work before, and has only changes to catch up with.
    fn is_nearly_prepared(&self) -> bool {
        false
    }

    /// Where the code under test may hold state in memory that tests share.
    fn sharing(&self) -> Option<Sharing> {
        None
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sharing {
    InOwnCode,
    InDependencies,
}

/// The part of a trial that one process runs.
pub struct Job<'a> {
    pub unit: &'a Unit,
    pub tests: &'a [usize],
    pub threads: usize,
    pub seed: u64,
    /// The executor applies zone, locale and load, and the probe its own. The rest are the runner's to apply.
    pub conditions: &'a [Condition],
    /// Where the runner may put files. Tests do not see it.
    pub folder: &'a Path,
    /// Run the one test as its framework would by itself. The probe will not be loaded.
    pub bare: bool,
    /// Report the output of passing tests too.
    pub verbose: bool,
    /// Start a new process, even where a fork would do.
    pub fresh: bool,
    /// It stands in for the team's own run of the whole suite, so checks such as a coverage threshold apply.
    pub is_gate: bool,
    /// The folder that reports give paths from.
    pub root: &'a Path,
    /// These three are for a plugin that does the probe's work itself.
    pub observe: bool,
    pub locate: bool,
    pub max_stall: Duration,
    /// An event loop that has only its own timers to wait for need not wait.
    pub skips_waits: bool,
    /// The worker that runs it.
    pub slot: usize,
    pub seat: Seat,
}

impl Job<'_> {
    /// The key of each of its tests.
    pub fn keys(&self) -> HashMap<usize, u64> {
        self.tests.iter().map(|&test| (test, self.unit.tests[test].key)).collect()
    }
}

/// The lowest numbers that no other running process of the trial has.
#[derive(Clone, Copy, Default)]
pub struct Seat {
    pub among_all: usize,
    pub in_group: usize,
}

/// A pass of a trial that is about to begin.
pub struct SetUp<'a> {
    pub tests: &'a [usize],
    pub seed: u64,
    pub slot: usize,
    /// What the settings add to the environment.
    pub variables: Vec<(String, String)>,
    /// Tests may have changed what an earlier set-up made.
    pub is_stale: bool,
}

pub struct Launch {
    pub command: Command,
    pub results: Results,
    /// `None` keeps the probe out.
    pub entry: Option<Entry>,
    /// The binary with the tests' debug information.
    pub program: Option<PathBuf>,
    /// Removed once the process has ended.
    pub files: Vec<tempfile::TempPath>,
}

/// Where a process reports its results.
pub enum Results {
    Stdout(Box<dyn Decoder>),
    Stderr(Box<dyn Decoder>),
    /// In a file that exists before the process starts, and that it appends lines to.
    File(PathBuf, Box<dyn Decoder>),
    /// It runs one test, which is judged by the exit status and the output.
    ExitCode(fn(ExitStatus, &str) -> Status),
}

pub trait Decoder {
    /// The process has started.
    fn begin(&mut self, _emit: &mut dyn FnMut(Event)) {}

    fn decode(&mut self, line: &str, emit: &mut dyn FnMut(Event));

    /// Whether the process ends so when tests have failed and nothing else has.
    fn means_failed_tests(&self, status: ExitStatus) -> bool {
        status.code() == Some(1)
    }

    /// The process has ended.
    fn finish(&mut self, _status: ExitStatus, _emit: &mut dyn FnMut(Event)) {}
}

#[derive(Debug, PartialEq)]
pub enum Event {
    Started(usize),
    /// Ignored unless the test has started. With no duration, the time since then is used.
    Finished {
        test: usize,
        status: Status,
        duration: Option<Duration>,
        output: String,
    },
    /// The test waits for its turn, and will start again.
    Paused(usize),
    /// The test has failed, and what its process printed is its output.
    FailedWithOutput {
        test: usize,
        why: String,
    },
    /// Something failed that is no test's own doing, such as a shared fixture's teardown.
    Trouble(String),
    /// The failure that was last reported took the process down.
    TakenDown,
    /// The framework has done all its tearing down.
    TornDown,
    SkippedWait,
    /// Seen by a plugin rather than by the probe.
    Touched(Touch),
    /// Text that is not a result.
    Output(String),
}
