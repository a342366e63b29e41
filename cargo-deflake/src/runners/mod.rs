//! Runners. Each lists a project's tests, turns a job into a process, and turns that process's output into events.

pub mod cargo;
mod changed;
mod command;
mod driver;
mod foreign;
mod go;
mod handle;
mod js;
mod members;
pub mod narrowing;
mod protocol;
mod pytest;
mod selection;
mod spec;
mod table;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::Result;

pub use driver::{Decoder, Driver, Event, Job, Launch, Results, Seat, SetUp, Sharing};
pub use foreign::read_junit;
pub use handle::{Handle, WorkerJob};
pub use selection::{Filter, Selection};
pub use spec::{Spec, project_folder};
pub use table::Runner;

use crate::exit::{Exit, Problem};
use crate::model::{Kind, Language, Unit};
use crate::scratch::Scratch;
use crate::settings::Settings;
use crate::text;

/// The tests that a command asks for.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub selection: &'a Selection,
    pub filter: &'a Filter,
    /// Only the unit of this test is needed. A runner may use that to build less, if it is a whole id.
    pub only_test: Option<&'a str>,
    /// The run stands in for the team's own, so what that checks beside the tests is checked too.
    pub is_gate: bool,
    pub settings: &'a Settings,
    pub scratch: &'a Scratch,
}

/// What one runner is asked to list.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub spec: &'a Spec,
    pub query: Query<'a>,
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
    /// Tests that the project's own run has and this suite lacks, and why.
    pub left_out: Vec<String>,
    /// Why each suite that could not start, or file that did not load, is missing. See `Filter::may_lack_suites`.
    pub unstarted: Vec<String>,
    /// Tests that the changes cannot affect may have been left out.
    is_narrowed: bool,
}

const WHAT_LINUX_ADDS: &str = "on Linux with glibc, a hunt also seeds entropy, moves the clock, reorders folders, schedules \
    threads and names the line at fault. To have that here, run the same command in a container: `docker run --rm -it -v \
    .:/work -w /work IMAGE bash`, with your CI's image and deflake installed in it";

impl Request<'_> {
    /// The environment that the settings give to builds and listings.
    pub fn variables(&self) -> Vec<(String, String)> {
        self.query.settings.variables(0, &self.spec.env)
    }
}

impl Suite {
    /// Builds and lists the selected tests. It is an error if there are none.
    pub fn open(query: Query) -> Result<Suite> {
        let Query { selection, filter, only_test, settings, scratch, .. } = query;
        crate::text::break_silences();
        let (top, specs) = spec::choose(selection, settings, only_test)?;
        let (mut suite, mut missing) = (Suite { root: top, ..Suite::default() }, Vec::new());
        let mut first_error = None;
        for spec in &specs {
            let mut part = Suite { root: spec.folder.clone(), ..Suite::default() };
            match (spec.runner.add_to)(&mut part, Request { spec, query }).map_err(anyhow::Error::downcast) {
                Ok(()) => suite.absorb(part, spec)?,
                Err(Ok(NotInstalled(why))) if spec.is_detected && missing.len() + 1 < specs.len() => {
                    missing.push(format!("the {} tests are left out: {why}", spec.name));
                }
                Err(error) => {
                    let error = error.map_or_else(|other| other, |NotInstalled(why)| Problem::NoSuite(why).into());
                    if !(filter.may_lack_suites && Exit::of(&error) == Exit::NoSuite) {
                        return Err(error);
                    }
                    suite.unstarted.push(format!("the {} tests could not start: {error:#}", spec.name));
                    first_error.get_or_insert(error);
                }
            }
        }
        let is_empty = suite.units.iter().all(|unit| unit.runnable().next().is_none());
        if is_empty && !suite.unstarted.is_empty() {
            return Err(first_error.unwrap_or_else(|| Problem::NoSuite(suite.unstarted.join("\n")).into()));
        }
        if is_empty && only_test.is_none() {
            let is_narrowed = suite.is_narrowed || filter.packages.is_some();
            if is_narrowed && filter.names.is_empty() {
                suite.notes.iter().chain(&missing).for_each(|it| text::say(&format!("note: {}", text::one_line(it))));
                return Err(Unaffected.into());
            }
            missing.insert(0, filter.explain_no_match(&suite.units));
            return Err(Problem::NoMatch(missing.join("\n")).into());
        }
        let needs_probe = |unit: &Unit| unit.language != Language::JavaScript && !unit.abilities.probed;
        if scratch.probe().is_none() && suite.units.iter().any(needs_probe) {
            suite.notes.push(WHAT_LINUX_ADDS.to_owned());
        }
        suite.left_out.extend(missing);
        suite.notes.extend(suite.left_out.clone());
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
        self.left_out.extend(part.left_out);
        self.unstarted.extend(part.unstarted);
        self.is_narrowed |= part.is_narrowed;
        Ok(())
    }

    /// What the settings of a unit's suite add to its environment.
    pub fn env(&self, unit: &Unit) -> &BTreeMap<String, String> {
        &self.env[&unit.id]
    }

    pub fn add(&mut self, mut unit: Unit, driver: Box<dyn Driver>) {
        // Node reads `TZ` on every system, and the plugins pass the locale on themselves.
        let is_heeded = crate::sys::HEEDS_ZONE_AND_LOCALE || unit.language == Language::JavaScript;
        unit.abilities.conditions.retain(|kind| is_heeded || !matches!(kind, Kind::Zone | Kind::Locale));
        // Tests that differ only in a secret are told apart by a number.
        let mut seen = HashMap::new();
        for test in unit.tests.iter_mut().filter(|test| test.secret_name.is_some()) {
            if let times @ 2.. = *seen.entry(test.id.clone()).and_modify(|times| *times += 1).or_insert(1) {
                test.id += &format!(" #{times}");
            }
        }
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
pub fn relative(path: &Path, root: &Path) -> String {
    path.strip_prefix(root).unwrap_or(path).to_string_lossy().replace('\\', "/")
}
