//! The pytest runner. An embedded plugin lists the tests and runs them in an exact order.

mod events;
mod invocation;
mod listing;
mod project;
mod server;

use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

pub use project::{collects, config, detect};

use super::protocol::Plan;
use super::{Driver, Handle, Job, Launch, Request, Results, Suite};
use crate::model::{Abilities, Condition, Kind, Language, Test, Trait, Unit, seed};
use crate::probe::{self, Entry};
use crate::sys;
use events::{Listed, Listing};
use invocation::{HASH_SEED, Invocation, write_plan};
use server::{Servers, Start};

const FORK_COST: Duration = Duration::from_millis(30);

struct Pytest {
    invocation: Invocation,
    tests: Vec<Listed>,
    /// `None` where forking is not safe.
    servers: Option<Servers>,
}

pub fn add_to(suite: &mut Suite, request: Request) -> Result<()> {
    let (spec, settings) = (request.spec, request.query.settings);
    let mut invocation = Invocation::new(request)?;
    let (listing, probed) = listing::with_any(&mut invocation, request)?;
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
            "{} has tests marked with an order. Deflake keeps it, but also runs them alone; `without = [\"order\"]` in a [[test]] \
             setting exempts them",
            spec.name
        ));
    }
    let describe = |listed: &Listed| Test {
        file: Some(super::relative(&listed.file, &suite.root)),
        line: listed.line,
        blocks: blocks(&listed.name),
        stage: listed.stage,
        ..Test::new(&spec.name, &listed.name)
    };
    let files = tests.iter().map(|listed| listed.file.as_path());
    let affected = request.query.filter.affected_files(&spec.folder, deflake_syntax::Language::Python, files);
    let is_affected = |listed: &Listed| affected.as_ref().is_none_or(|files| files.contains(&listed.file));
    let described = tests.into_iter().filter(is_affected).map(|listed| (describe(&listed), listed));
    let (tests, listed) = described.filter(|(test, _)| request.query.filter.allows(test)).unzip();
    suite.is_narrowed = affected.is_some();
    let mut conditions = vec![Kind::Order, Kind::Leftover, Kind::Repeat, Kind::Zone, Kind::Locale, Kind::Load];
    conditions.extend(invocation.pinned_hash_seed().is_none().then_some(Kind::HashSeed));
    conditions.extend(probe::CONDITIONS.iter().chain([&Kind::Preempt]).filter(|_| probed));
    let library = request.query.scratch.probe().filter(|_| probed && obstacle.is_none());
    let servers = library.map(|library| Servers::new(library, settings.jobs.map_or_else(sys::cpus, usize::from)));
    let (traits, fork) = (&[Trait::CalendarStalls, Trait::UnseenDraws], servers.as_ref().map(|_| FORK_COST));
    let abilities =
        Abilities { probed, conditions, traits, start: Abilities::SLOW_START, fork, ..Abilities::default() };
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

impl Pytest {
    fn hash_seed(&self, job: &Job) -> u64 {
        // 0 would switch the randomization off.
        self.invocation.pinned_hash_seed().unwrap_or(seed::of_start(job.seed) + 1)
    }
}

impl Driver for Pytest {
    fn launch(&self, job: &Job) -> Result<Launch> {
        let planned = |&test: &usize| {
            let Listed { name, place, count, .. } = &self.tests[test];
            json!([test, name, place, count])
        };
        let tests = Vec::from_iter(job.unit.contiguous(job.tests).iter().map(planned));
        let plan = Plan::of(job).with(json!({ "mode": "run", "tests": tests }));
        let (plan, events) = write_plan(job.folder, plan)?;
        let command = self.invocation.command(self.hash_seed(job), &plan, false);
        let results = Results::File(events.to_path_buf(), Box::new(events::Events { keys: job.keys() }));
        Ok(Launch { command, results, entry: Some(Entry::Markers), program: None, files: vec![plan, events] })
    }

    fn start(&self, job: &Job, command: &mut Command) -> Result<Handle> {
        let may_fork = !(job.fresh || job.conditions.iter().any(matters_to_imports));
        let servers = self.servers.as_ref().filter(|_| may_fork);
        let zone =
            job.conditions.iter().find_map(|it| if let Condition::Zone(zone) = it { Some(zone.clone()) } else { None });
        let start = Start { hash_seed: self.hash_seed(job), zone };
        let server = servers.map(|servers| servers.get(&self.invocation, &start)).transpose()?.flatten();
        // A process of its own also shows what is wrong with a server that gives no copy.
        server.and_then(|server| server.fork(command).ok()).map_or_else(|| sys::spawn(command), Ok).map(Handle::from)
    }

    fn failures_hide_trouble(&self) -> bool {
        false
    }

    fn sets(&self, variable: &str) -> bool {
        ["PYTHONPATH", HASH_SEED].contains(&variable)
    }
}

/// Whether modules must be imported under the condition, as on a machine that had it, and no server has done so.
fn matters_to_imports(condition: &Condition) -> bool {
    matches!(condition, Condition::Locale(_) | Condition::Cpus(_) | Condition::Clock { crossing: None, .. })
}
