//! The pytest runner. An embedded plugin lists the tests and runs them in an exact order.

mod events;
mod project;
mod server;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::TempPath;

pub use project::detect;
pub use server::stand_in;

use super::{Driver, Job, Launch, NotInstalled, Request, Results, Suite};
use crate::excerpt::Excerpt;
use crate::exit::Problem;
use crate::model::condition::Preempt;
use crate::model::{Abilities, Condition, Kind, Language, Test, Unit, seed};
use crate::probe::{self, Arena, Entry, Setup};
use crate::sys::{self, Errand};
use crate::text;
use events::{Listed, Listing, Message};
use server::Servers;

const PLUGIN: [(&str, &str); 9] = [
    ("__init__.py", include_str!("deflake_pytest/__init__.py")),
    ("entropy.py", include_str!("deflake_pytest/entropy.py")),
    ("forking.py", include_str!("deflake_pytest/forking.py")),
    ("listing.py", include_str!("deflake_pytest/listing.py")),
    ("plan.py", include_str!("deflake_pytest/plan.py")),
    ("probe.py", include_str!("deflake_pytest/probe.py")),
    ("state.py", include_str!("deflake_pytest/state.py")),
    ("tracing.py", include_str!("deflake_pytest/tracing.py")),
    ("trial.py", include_str!("deflake_pytest/trial.py")),
];
const PLAN_VARIABLE: &str = "DEFLAKE_PYTEST";
const HASH_SEED: &str = "PYTHONHASHSEED";
const NO_TESTS_COLLECTED: i32 = 5;

/// How to start pytest with the plugin.
#[derive(Clone)]
struct Invocation {
    words: Vec<OsString>,
    args: Vec<String>,
    folder: PathBuf,
    /// Holds the plugin, pytest's cache and the servers' files.
    home: PathBuf,
    variables: Vec<(String, String)>,
}

struct Pytest {
    invocation: Invocation,
    tests: Vec<Listed>,
    /// `None` where forking is not safe.
    servers: Option<Servers>,
}

pub fn add_to(suite: &mut Suite, request: Request) -> Result<()> {
    let (spec, settings) = (request.spec, request.settings);
    let home = tempfile::Builder::new().prefix("py").tempdir_in(request.scratch.path())?.keep();
    fs::create_dir(home.join("deflake_pytest"))?;
    PLUGIN.iter().try_for_each(|(name, source)| fs::write(home.join("deflake_pytest").join(name), source))?;
    let (args, folder, variables) = (spec.args.clone(), spec.folder.clone(), request.variables());
    let mut invocation = Invocation { words: Vec::new(), args, folder, home, variables };
    let (listing, probed) = list_with_any(&mut invocation, request)?;
    let Some(Listing { tests, python, toolchain, obstacle, has_set_order }) = listing else { return Ok(()) };
    if spec.command.is_none() {
        // Past any shim or launcher, which would start again for each trial.
        invocation.words = vec![python.into(), "-m".into(), "pytest".into()];
    }
    suite.toolchains.push(toolchain);
    let uses_slots = settings.env.values().chain(spec.env.values()).any(|value| value.contains("DEFLAKE_SLOT"));
    let by_settings = (uses_slots || settings.before_run.is_some()).then(|| "the settings prepare each run".to_owned());
    let obstacle = obstacle.or(by_settings);
    if let Some(why) = obstacle.as_ref().filter(|_| probed) {
        suite.notes.push(format!("{} collects its tests again for each trial, because {why}", spec.name));
    }
    if !probed {
        suite.notes.push(format!(
            "in {}, the probe cannot load (it needs Linux and glibc), so trials do not overlap, and only hash seed, \
             repeat, zone, locale and load can provoke",
            spec.name
        ));
    }
    if has_set_order {
        suite.notes.push(format!(
            "{} has tests marked with an order, which deflake does not keep; `without = [\"order\"]` in a [[test]] \
             setting exempts them",
            spec.name
        ));
    }
    let describe = |listed: &Listed| Test {
        file: Some(super::relative(&listed.file, &suite.root)),
        line: listed.line,
        blocks: blocks(&listed.name),
        ..Test::new(&spec.name, &listed.name)
    };
    let described = tests.into_iter().map(|listed| (describe(&listed), listed));
    let (tests, listed) = described.filter(|(test, _)| request.filter.allows(test)).unzip();
    let mut conditions = vec![Kind::Order, Kind::Leftover, Kind::Repeat, Kind::Zone, Kind::Locale, Kind::Load];
    conditions.extend(invocation.pinned_hash_seed().is_none().then_some(Kind::HashSeed));
    conditions.extend(probe::CONDITIONS.iter().chain([&Kind::Preempt]).filter(|_| probed));
    let abilities = Abilities { probed, parallel: false, process_per_test: false, runs_whole: false, conditions };
    let library = request.scratch.probe().filter(|_| probed && obstacle.is_none());
    let servers = library.map(|library| Servers::new(library, settings.jobs.map_or_else(sys::cpus, usize::from)));
    let driver = Pytest { invocation, tests: listed, servers };
    suite.add(Unit { id: spec.name.clone(), language: Language::Python, tests, abilities }, Box::new(driver));
    Ok(())
}

/// The file and the classes around a test. Each runs in one piece, so that its fixtures are made once.
fn blocks(name: &str) -> Vec<u64> {
    let (file, rest) = name.split_once("::").unwrap_or((name, ""));
    let path = &name[..name.len() - rest.len() + rest.find('[').unwrap_or(rest.len())];
    let classes = path.match_indices("::").map(|(at, _)| &name[..at]).filter(|&block| block != file);
    [file].into_iter().chain(classes).map(seed::of_name).collect()
}

/// Lists with the first of the project's interpreters that has pytest.
fn list_with_any(invocation: &mut Invocation, request: Request) -> Result<(Option<Listing>, bool)> {
    let mut lacking = Vec::new();
    for words in project::ways_to_start(request.spec)? {
        invocation.words = words;
        match list(invocation, request.scratch.probe()).map_err(anyhow::Error::downcast) {
            Ok(found) => return Ok(found),
            Err(Ok(NotInstalled(why))) => lacking.push(why),
            Err(Err(error)) => return Err(error),
        }
    }
    let advice = project::how_to_install(&invocation.folder);
    Err(NotInstalled(format!("cannot find pytest ({}); {advice}", lacking.join("; "))).into())
}

/// The tests, if there are any, and whether the probe loaded.
fn list(invocation: &Invocation, library: Option<&Path>) -> Result<(Option<Listing>, bool)> {
    let program = invocation.words[0].display();
    let (plan, events) = write_plan(&invocation.home, json!({ "mode": "list" }))?;
    let mut command = invocation.command(1, &plan, true);
    let arena = library.map(|_| Arena::new(&Entry::Markers, &Setup::default())).transpose()?;
    arena.iter().zip(library).for_each(|(arena, library)| arena.attach(&mut command, library));
    let done = match sys::finish(&mut command, Errand::default()) {
        Err(error) if error.downcast_ref::<std::io::Error>().is_some() => {
            return Err(NotInstalled(format!("{program} does not run")).into());
        }
        done => done?,
    };
    let (mut listing, mut errors) = (None, Vec::new());
    for message in fs::read_to_string(&events)?.lines().filter_map(|line| serde_json::from_str(line).ok()) {
        match message {
            Message::Listed(listed) => listing = Some(listed),
            Message::Uncollected { name, output } => errors.push(format!("{name}:\n{output}")),
            _ => {}
        }
    }
    let output = format!("{}{}", done.stdout, done.stderr);
    let shown = |text: &str| text::printable(&crate::secrets::mask(&Excerpt::of(text.trim())));
    let problem = match listing {
        Some(_) => return Ok((listing, arena.is_some_and(|arena| arena.was_loaded()))),
        None if done.status.code() == Some(NO_TESTS_COLLECTED) => return Ok((None, false)),
        None if done.stderr.trim_end().ends_with("No module named pytest") || done.status.code() == Some(127) => {
            return Err(NotInstalled(format!("{program} does not have it")).into());
        }
        None if !errors.is_empty() => format!("pytest could not collect {}", shown(&errors.join("\n\n"))),
        None => format!(
            "pytest did not list its tests ({}); deflake needs pytest 7 and Python 3.8, or later ones:\n{}",
            done.status,
            shown(&output)
        ),
    };
    Err(Problem::NoSuite(problem).into())
}

/// The file of a plan, and the empty file for its events.
fn write_plan(folder: &Path, mut plan: Value) -> Result<(TempPath, TempPath)> {
    let new = || tempfile::NamedTempFile::new_in(folder).map(tempfile::NamedTempFile::into_temp_path);
    let (file, events) = (new()?, new()?);
    plan["events"] = events.to_string_lossy().into();
    fs::write(&file, plan.to_string())?;
    Ok((file, events))
}

impl Invocation {
    fn variable(&self, name: &str) -> Option<OsString> {
        let set = self.variables.iter().rfind(|(other, _)| other == name);
        set.map(|(_, value)| value.into()).or_else(|| std::env::var_os(name))
    }

    /// A team that fixes the hash seed has chosen not to depend on it.
    fn pinned_hash_seed(&self) -> Option<u64> {
        self.variable(HASH_SEED)?.to_str()?.parse().ok()
    }

    /// A trial gets the settings' variables from the executor, which knows its slot.
    fn command(&self, hash_seed: u64, plan: &Path, with_settings: bool) -> Command {
        let mut command = Command::new(&self.words[0]);
        let cache = format!("cache_dir={}", self.home.join("cache").display());
        command.args(&self.words[1..]).args(["-p", "deflake_pytest", "-q", "-o", &cache]).args(&self.args);
        let in_front = |first: &Path, name: &str| {
            let rest = self.variable(name).filter(|rest| !rest.is_empty());
            let rest = rest.iter().flat_map(std::env::split_paths);
            std::env::join_paths([first.to_owned()].into_iter().chain(rest)).unwrap_or_else(|_| first.into())
        };
        command.envs(self.variables.iter().filter(|_| with_settings).cloned());
        // As if the environment had been activated, so that tests find its programs.
        if let Some(programs) = Path::new(&self.words[0]).parent().filter(|bin| bin.join("../pyvenv.cfg").exists()) {
            command.env("PATH", in_front(programs, "PATH"));
        }
        command.env("PYTHONPATH", in_front(&self.home, "PYTHONPATH")).env(PLAN_VARIABLE, plan);
        command.env(HASH_SEED, self.pinned_hash_seed().unwrap_or(hash_seed).to_string()).current_dir(&self.folder);
        command
    }
}

impl Driver for Pytest {
    fn launch(&self, job: &Job) -> Result<Launch> {
        let planned = |&test: &usize| {
            let Listed { name, place, count, .. } = &self.tests[test];
            json!([test, name, place, count])
        };
        let is_preempted =
            |condition: &Condition| matches!(condition, Condition::Preempt(naps) if *naps != Preempt::Idle);
        let plan = json!({
            "mode": "run",
            "tests": job.unit.contiguous(job.tests).iter().map(planned).collect::<Vec<_>>(),
            "seed": job.seed,
        "root": job.root,
            "preempt": job.conditions.iter().any(is_preempted),
            "locate": job.locate,
        });
        let (plan, events) = write_plan(job.folder, plan)?;
        // 0 would switch the randomization off.
        let hash_seed = self.invocation.pinned_hash_seed().unwrap_or(seed::of_start(job.seed) + 1);
        let may_fork = !(job.fresh || job.conditions.iter().any(matters_to_imports));
        let servers = self.servers.as_ref().filter(|_| may_fork);
        let server = servers.map(|servers| servers.get(&self.invocation, hash_seed)).transpose()?.flatten();
        let command = match &server {
            Some(server) => server.stand_in(&plan),
            None => self.invocation.command(hash_seed, &plan, false),
        };
        let keys = job.tests.iter().map(|&test| (test, job.unit.tests[test].key)).collect();
        let decoder = events::Events { keys, _server: server.as_ref().map(Arc::clone) };
        let results = Results::File(events.to_path_buf(), Box::new(decoder));
        Ok(Launch { command, results, entry: Some(Entry::Markers), program: None, files: vec![plan, events] })
    }

    fn forks(&self) -> bool {
        self.servers.is_some()
    }

    fn sets(&self, variable: &str) -> bool {
        ["PYTHONPATH", HASH_SEED].contains(&variable)
    }
}

/// Whether modules must be imported under the condition, as they would be on a machine that had it.
fn matters_to_imports(condition: &Condition) -> bool {
    matches!(
        condition,
        Condition::Zone(_) | Condition::Locale(_) | Condition::Cpus(_) | Condition::Clock { crossing: None, .. }
    )
}
