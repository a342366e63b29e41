//! Runners. Each lists a project's tests, turns a job into a process, and turns that process's output into events.

pub mod cargo;
mod command;
mod foreign;
mod go;
mod js;
pub mod pytest;
mod selection;
mod spec;
mod table;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::Result;

pub use foreign::read_junit;
pub use selection::{Filter, Selection};
pub use spec::{Spec, project_folder};
pub use table::Runner;

use crate::exit::Problem;
use crate::model::{Condition, Kind, Status, Unit};
use crate::probe::{Entry, Touch};
use crate::scratch::Scratch;
use crate::settings::Settings;

/// The tests that a command asks for.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub selection: &'a Selection,
    pub filter: &'a Filter,
    /// Only the unit of this test is needed.
    pub only_test: Option<&'a str>,
    pub settings: &'a Settings,
    pub scratch: &'a Scratch,
}

/// What one runner is asked to list.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub spec: &'a Spec,
    pub selection: &'a Selection,
    pub filter: &'a Filter,
    /// Only the unit of this test is needed. A runner may use that to build less, if it is a whole id.
    pub only_test: Option<&'a str>,
    pub settings: &'a Settings,
    pub scratch: &'a Scratch,
}

/// A runner's error for a framework that is not there. A suite that was only detected, beside others, is left out.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotInstalled(pub String);

/// The changes that a hunt was confined to can affect none of the selected tests.
#[derive(Debug, thiserror::Error)]
#[error("nothing to hunt: the changes can affect none of the tests")]
pub struct Unaffected;

/// The selected tests of a project, built and ready to run.
#[derive(Default)]
pub struct Suite {
    /// The folder that the paths of tests are relative to.
    pub root: PathBuf,
    pub units: Vec<Unit>,
    drivers: HashMap<String, Box<dyn Driver>>,
    /// The environment of each unit's named suite.
    env: HashMap<String, BTreeMap<String, String>>,
    /// The output folder to use if none is given.
    pub default_out: Option<PathBuf>,
    pub toolchains: Vec<String>,
    /// What the user should know, such as abilities that a unit lacks.
    pub notes: Vec<String>,
}

/// Starts the processes of one unit.
pub trait Driver: Send + Sync {
    fn launch(&self, job: &Job) -> Result<Launch>;

    /// Does what the framework would before a run, for tests that need it.
    fn set_up(&self, _set_up: &SetUp) -> Result<()> {
        Ok(())
    }

    /// Does the slow work that a condition needs, such as a second build. An error makes the condition unavailable.
    fn prepare(&self, _kind: Kind, _until: Option<Instant>, _announce: &dyn Fn(&str)) -> Result<()> {
        Ok(())
    }

    /// Whether the tests of a job always start in the order asked for.
    fn keeps_order(&self) -> bool {
        true
    }

    /// Whether trials may be forked from one process, so that a finding must be checked in a fresh one.
    fn forks(&self) -> bool {
        false
    }

    /// Whether `launch` gives this variable a value that already takes the settings into account.
    fn sets(&self, _variable: &str) -> bool {
        false
    }

    /// Whether the code under test may hold state in memory that tests share.
    fn may_share_memory(&self) -> bool {
        false
    }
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
    /// The folder that reports give paths from.
    pub root: &'a Path,
    /// These three are for a plugin that does the probe's work itself.
    pub observe: bool,
    pub locate: bool,
    pub max_stall: Duration,
    /// The worker that runs it.
    pub slot: usize,
    pub seat: Seat,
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
    /// Seen by a plugin rather than by the probe.
    Touched(Touch),
    /// Text that is not a result.
    Output(String),
}

impl Request<'_> {
    /// The environment that the settings give to builds and listings.
    pub fn variables(&self) -> Vec<(String, String)> {
        self.settings.variables(0, &self.spec.env)
    }
}

impl Suite {
    /// Builds and lists the selected tests. It is an error if there are none.
    pub fn open(query: Query) -> Result<Suite> {
        let Query { selection, filter, only_test, settings, scratch } = query;
        let (top, specs) = spec::choose(selection, settings, only_test)?;
        let (mut suite, mut missing) = (Suite { root: top, ..Suite::default() }, Vec::new());
        for spec in &specs {
            let mut part = Suite { root: spec.folder.clone(), ..Suite::default() };
            let request = Request { spec, selection, filter, only_test, settings, scratch };
            match (spec.runner.add_to)(&mut part, request).map_err(anyhow::Error::downcast) {
                Ok(()) => suite.absorb(part, spec)?,
                Err(Ok(NotInstalled(why))) if spec.is_detected && missing.len() + 1 < specs.len() => {
                    missing.push(format!("the {} tests are left out: {why}", spec.name));
                }
                Err(Ok(NotInstalled(why))) => return Err(Problem::NoSuite(why).into()),
                Err(Err(error)) => return Err(error),
            }
        }
        if suite.units.iter().all(|unit| unit.runnable().next().is_none()) && only_test.is_none() {
            anyhow::ensure!(filter.packages.is_none() || !filter.names.is_empty(), Unaffected);
            missing.insert(0, filter.explain_no_match(&suite.units));
            return Err(Problem::NoMatch(missing.join("\n")).into());
        }
        suite.notes.extend(missing);
        Ok(suite)
    }

    /// Takes in one runner's units, with their files made relative to the root that all share.
    fn absorb(&mut self, mut part: Suite, spec: &Spec) -> Result<()> {
        // Cargo's workspace may begin above the folder that it was found in.
        if self.units.is_empty() && (self.root == spec.folder || self.root.starts_with(&part.root)) {
            (self.root, self.default_out) = (part.root.clone(), part.default_out);
        }
        for unit in &mut part.units {
            if self.drivers.contains_key(&unit.id) {
                return Err(Problem::Usage(format!("two suites hold {}; choose one with --suite", unit.id)).into());
            }
            for file in unit.tests.iter_mut().filter_map(|test| test.file.as_mut()) {
                *file = relative(&part.root.join(&file), &self.root);
            }
            self.env.insert(unit.id.clone(), spec.env.clone());
        }
        self.units.extend(part.units);
        self.drivers.extend(part.drivers);
        part.toolchains.retain(|toolchain| !self.toolchains.contains(toolchain));
        self.toolchains.extend(part.toolchains);
        self.notes.extend(part.notes);
        Ok(())
    }

    /// What the settings of a unit's suite add to its environment.
    pub fn env(&self, unit: &Unit) -> &BTreeMap<String, String> {
        &self.env[&unit.id]
    }

    pub fn add(&mut self, unit: Unit, driver: Box<dyn Driver>) {
        if !unit.tests.is_empty() {
            self.drivers.insert(unit.id.clone(), driver);
            self.units.push(unit);
        }
    }

    pub fn driver(&self, unit: &Unit) -> &dyn Driver {
        &*self.drivers[&unit.id]
    }
}

/// `path` as seen from `root` if it is inside, with `/` between its parts.
fn relative(path: &Path, root: &Path) -> String {
    path.strip_prefix(root).unwrap_or(path).to_string_lossy().replace('\\', "/")
}
