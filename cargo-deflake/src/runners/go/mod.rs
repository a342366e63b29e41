//! The Go runner: builds each package's test binary once, with an overlay that orders, observes and provokes.

mod build;
mod changed;
mod events;
mod flags;
mod library;
mod modules;
mod plan;
mod variables;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use anyhow::{Context, Result};
use tempfile::TempPath;

pub use modules::Modules;

use super::{Driver, Job, Launch, Request, Results, Sharing, Suite, relative};
use crate::excerpt::Excerpt;
use crate::exit::Problem;
use crate::model::{Abilities, Condition, Kind, Language, Test, Trait, Unit};
use crate::sys::{self, RunOptions};
use crate::text;
use build::{Builder, Package, Variant};
use library::Loss;

const PLAN_VARIABLE: &str = "DEFLAKE_GO";
/// The conditions that need the hooks in the standard library.
const HOOKED: [Kind; 8] =
    [Kind::Entropy, Kind::Repeat, Kind::Stall, Kind::Preempt, Kind::Clock, Kind::Listing, Kind::Cpus, Kind::Offline];
const TRAITS: &[Trait] = &[
    Trait::BuildsFor(Kind::Preempt),
    Trait::BuildsFor(Kind::RaceDetector),
    Trait::ReadsCpuCount,
    Trait::UnseenDraws,
    Trait::SharedDraws,
];

struct GoTest {
    builder: Arc<Builder>,
    package: Package,
    /// Some of its tests call `Parallel`.
    has_parallel: bool,
    plain: PathBuf,
    stepped: OnceLock<PathBuf>,
    race: OnceLock<PathBuf>,
}

pub fn detect(folder: &Path) -> bool {
    folder.join("go.mod").is_file() || folder.join("go.work").is_file()
}

pub fn add_to(suite: &mut Suite, request: Request) -> Result<()> {
    let (mut builder, spec) = (Builder::new(request)?, request.spec);
    let unit_id = |package: &Package| modules::unit_id(&spec.name, &package.dir, &spec.folder);
    let mut packages: Vec<Package> =
        builder.packages.iter().filter(|package| package.test_files().next().is_some()).cloned().collect();
    let is_wanted = |package: &Package| {
        request.query.only_test.and_then(|id| id.split_once("::")).is_some_and(|(unit, _)| unit == unit_id(package))
    };
    if packages.iter().any(is_wanted) {
        packages.retain(is_wanted);
    }
    if let Some(files) = request.query.filter.changed.as_ref().or(request.query.filter.go_tests.as_ref())
        && let Some(affected) = changed::affected(files, &builder.packages, &builder.dependencies_of_tests()?)
    {
        suite.is_narrowed = true;
        packages.retain(|package| affected.contains(&package.import_path));
    }
    if !packages.is_empty() {
        let delay = if builder.is_cold() {
            "; the first time, this compiles the standard library too, in about a minute"
        } else {
            ""
        };
        text::say(&format!("building the tests of {}{delay}", text::count(packages.len(), "Go package")));
    }
    let binaries = builder.build_first(&packages)?;
    if request.query.is_gate {
        builder.vet()?;
    }
    suite.toolchains.push(builder.env.goversion.clone());
    suite.notes.extend(builder.lack_of_hooks().map(|why| {
        format!(
            "in {}, the standard library could not be given hooks ({why}), so maps are not seeded, trials do not \
             overlap, and only the race detector, CPUs, zone, locale and load can provoke",
            spec.name
        )
    }));
    suite.notes.extend(builder.losses.iter().filter(|_| builder.lack_of_hooks().is_none()).map(|(loss, file)| {
        format!("in {}, {}, because this version of Go has changed {file}", spec.name, loss.describe())
    }));
    let builder = Arc::new(builder);
    for (package, plain) in packages.into_iter().zip(binaries) {
        let (id, sources) = (unit_id(&package), package.test_files().filter_map(|file| fs::read_to_string(file).ok()));
        let has_parallel = sources.into_iter().any(|source| source.contains(".Parallel()"));
        let (builder, stepped, race) = (Arc::clone(&builder), OnceLock::new(), OnceLock::new());
        let driver = GoTest { builder, package, has_parallel, plain, stepped, race };
        let mut tests = driver.list(&id, request)?;
        tests.retain(|test| request.query.filter.allows(test) && driver.builder.args.allows(test.real_name()));
        suite.add(Unit { id, language: Language::Go, tests, abilities: driver.abilities() }, Box::new(driver));
    }
    Ok(())
}

fn write_plan(folder: &Path, plan: &str) -> Result<TempPath> {
    let file = tempfile::NamedTempFile::new_in(folder)?.into_temp_path();
    fs::write(&file, plan)?;
    Ok(file)
}

impl GoTest {
    /// The binary in the environment that `go test` would give it.
    fn command(&self, binary: &Path, plan: &Path) -> Command {
        // A panic goes to stderr, and must keep its place among the results.
        let mut command = if cfg!(unix) { sys::shell(r#"exec "$0" "$@" 2>&1"#) } else { Command::new(binary) };
        command.args(cfg!(unix).then_some(binary)).current_dir(&self.package.dir);
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path = [self.builder.env.goroot.join("bin")].into_iter().chain(std::env::split_paths(&path));
        command.envs(std::env::join_paths(path).map(|path| ("PATH", path)));
        command.env("PWD", &self.package.dir).env(PLAN_VARIABLE, plan);
        command
    }

    fn list(&self, unit: &str, request: Request) -> Result<Vec<Test>> {
        let plan = write_plan(request.query.scratch.path(), "list")?;
        let done = sys::finish(self.command(&self.plain, &plan).envs(request.variables()), RunOptions::LISTING)?;
        let output = || text::printable(&Excerpt::of(&format!("{}{}", done.stdout, done.stderr)));
        let why = || format!("the tests of {unit} did not start ({}):\n{}", done.status, output());
        anyhow::ensure!(done.status.success(), Problem::NoSuite(why()));
        let describe = |line: &str| {
            let [name, line, file] = line.split_once('\x16')?.1.splitn(3, '\t').collect::<Vec<_>>()[..] else {
                return None;
            };
            // Under -trimpath only the file's own name is real.
            let file = self.package.dir.join(Path::new(file).file_name()?);
            Some(Test {
                file: Some(relative(&file, &self.builder.folder)),
                line: line.parse().ok(),
                // The harness runs the seeds of fuzz targets after all the tests.
                stage: name.starts_with("Fuzz").into(),
                ..Test::new(unit, name)
            })
        };
        Ok(done.stdout.lines().filter_map(describe).collect())
    }

    fn abilities(&self) -> Abilities {
        let (probed, parallel) =
            (self.builder.lack_of_hooks().is_none(), self.has_parallel && !self.builder.args.is_serial);
        let mut conditions =
            vec![Kind::Order, Kind::Leftover, Kind::Zone, Kind::Locale, Kind::Load, Kind::RaceDetector];
        conditions.extend(parallel.then_some(Kind::Parallel));
        match probed {
            true => conditions.extend(HOOKED.into_iter().chain(parallel.then_some(Kind::Pair))),
            false => conditions.push(Kind::Cpus),
        }
        let has_lost = |loss| probed && self.builder.losses.contains_key(&loss);
        conditions.retain(|&kind| !has_lost(Loss::Condition(kind)));
        let probed = probed && !has_lost(Loss::Footprints);
        Abilities {
            probed,
            parallel,
            is_order_loose: self.has_parallel && self.builder.lack_of_hooks().is_some(),
            conditions,
            traits: TRAITS,
            start: Abilities::QUICK_START,
            ..Abilities::default()
        }
    }

    fn variant(&self, kind: Kind) -> Option<(Variant, &OnceLock<PathBuf>)> {
        match kind {
            Kind::Preempt => Some((Variant::Stepped, &self.stepped)),
            Kind::RaceDetector => Some((Variant::Race, &self.race)),
            _ => None,
        }
    }
}

impl Driver for GoTest {
    fn launch(&self, job: &Job) -> Result<Launch> {
        let variant = job.conditions.iter().find_map(|condition| self.variant(condition.kind()));
        let binary = variant.map_or(Some(&self.plain), |(_, built)| built.get()).context("a build was not prepared")?;
        let plan = write_plan(job.folder, &plan::spell(job))?;
        let mut command = self.command(binary, &plan);
        command.args(["-test.v=test2json", "-test.paniconexit0"]);
        // In a serial trial the hooks keep the top-level tests apart, and subtests run as they usually do.
        if job.threads > 1 || self.builder.args.is_serial || self.builder.lack_of_hooks().is_some() {
            // Go wakes parallel tests in any order, and the one that is to be held must not wait for a place.
            let is_paired = job.threads > 1 && job.conditions.iter().any(|condition| condition.kind() == Kind::Pair);
            command.arg(format!("-test.parallel={}", if is_paired { job.tests.len() } else { job.threads }));
        }
        command.args(&self.builder.args.test);
        for condition in job.conditions {
            if let Condition::Cpus(cpus) = condition {
                command.env("GOMAXPROCS", cpus.to_string());
            }
        }
        let wants_races = variant.is_some_and(|(variant, _)| variant == Variant::Race);
        command.envs(wants_races.then_some(("GORACE", "atexit_sleep_ms=0 exitcode=0")));
        let package = relative(&self.package.dir, job.root);
        let events = events::Events {
            tests: job.tests.iter().map(|&test| (job.unit.tests[test].real_name().to_owned(), test)).collect(),
            keys: job.keys(),
            root: format!("{}/", job.root.display()),
            package: if package.is_empty() { package } else { package + "/" },
            is_verbose: job.verbose,
            wants_races,
            is_serial: job.threads == 1,
            state: events::State::default(),
        };
        Ok(Launch {
            command,
            results: Results::Stdout(Box::new(events)),
            entry: None,
            program: None,
            files: vec![plan],
        })
    }

    fn prepare(&self, kind: Kind, until: Option<Instant>, announce: &dyn Fn(&str)) -> Result<()> {
        if let Some((variant, built)) = self.variant(kind).filter(|(_, built)| built.get().is_none()) {
            announce(&format!("building {} again, for {kind}", self.package.import_path));
            let binary = self.builder.build(std::slice::from_ref(&self.package), variant, until)?.remove(0);
            built.get_or_init(|| binary);
        }
        Ok(())
    }

    fn sharing(&self) -> Option<Sharing> {
        self.has_parallel.then_some(Sharing::InOwnCode)
    }
}
