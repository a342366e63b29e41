//! Vitest, Jest and `bun test`. Embedded plugins order the tests, apply the conditions and report what tests touch.
//!
//! The probe is left out: these runtimes do much through raw system calls, and their own work would drown a test's.

mod bun;
mod driver;
mod events;
mod failure;
mod listing;
mod message;
mod plan;
mod project;
mod script;
mod workers;

use std::path::Path;

use anyhow::Result;

use super::{Request, Suite};
use crate::model::{Abilities, Kind, Language, Trait, Unit};
use driver::Js;
use project::JsProject;
pub use project::{has_config, passes_tests_on};
use workers::Workers;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Framework {
    Vitest,
    Jest,
    Bun,
}

const CONDITIONS: [Kind; 10] = [
    Kind::Entropy,
    Kind::Order,
    Kind::Leftover,
    Kind::Stall,
    Kind::Clock,
    Kind::Zone,
    Kind::Listing,
    Kind::Locale,
    Kind::Cpus,
    Kind::Offline,
];

pub fn detect_vitest(folder: &Path) -> bool {
    project::uses(folder, Framework::Vitest)
}

pub fn detect_jest(folder: &Path) -> bool {
    project::uses(folder, Framework::Jest)
}

pub fn detect_bun(folder: &Path) -> bool {
    project::uses(folder, Framework::Bun)
}

pub fn add_vitest(suite: &mut Suite, request: Request) -> Result<()> {
    add_to(suite, request, Framework::Vitest)
}

pub fn add_jest(suite: &mut Suite, request: Request) -> Result<()> {
    add_to(suite, request, Framework::Jest)
}

pub fn add_bun(suite: &mut Suite, request: Request) -> Result<()> {
    add_to(suite, request, Framework::Bun)
}

fn add_to(suite: &mut Suite, request: Request, framework: Framework) -> Result<()> {
    let project = JsProject::find(framework, request)?;
    let listing = listing::list(&project, request)?;
    let has_two_files = listing.addresses.iter().any(|address| address.file != listing.addresses[0].file);
    let runs_files_at_once = framework != Framework::Bun && !listing.is_serial && !project.script.is_serial;
    let parallel = listing.has_concurrent || (runs_files_at_once && has_two_files);
    let variables = request.variables();
    // A project that sets its zone or locale never runs in another.
    let is_set = |names: &[&str]| project.script.env.iter().chain(&variables).any(|(name, _)| names.contains(&&**name));
    let mut conditions = CONDITIONS.to_vec();
    conditions.retain(|kind| match kind {
        Kind::Zone => !is_set(&["TZ"]),
        Kind::Locale => !is_set(&["LC_ALL", "LANG"]),
        _ => true,
    });
    conditions.extend(parallel.then_some(Kind::Parallel));
    conditions.extend((parallel && runs_files_at_once).then_some(Kind::Pair));
    conditions.extend(listing.has_concurrent.then_some(Kind::Preempt));
    let traits = &[Trait::EventLoop, Trait::UnseenWrites, Trait::EdgeDraws];
    let start = if framework == Framework::Bun { Abilities::QUICK_START * 10 } else { Abilities::SLOW_START * 2 };
    // Tests may count on what a global set-up, or a hook, does before each run.
    let is_prepared = listing.has_global_setup || request.query.settings.before_run.is_some();
    let workers = (framework != Framework::Bun && !is_prepared).then(Workers::default);
    let fork = workers.as_ref().map(|_| start / 3);
    let abilities = Abilities { probed: true, parallel, conditions, traits, start, fork, ..Abilities::default() };
    (suite.root, suite.is_narrowed) = (project.folder.clone(), listing.is_narrowed);
    suite.toolchains.extend(project.versions.clone());
    suite.notes.extend(listing.notes);
    suite.unstarted.extend(listing.unloaded);
    suite.left_out.extend(listing.left_out);
    suite.left_out.extend(project.script.further.iter().map(|run| {
        format!(
            "the test script also runs `{run}`, which is left out; give each run a [[suite]] with its own `command`"
        )
    }));
    let unit = Unit { id: request.spec.name.clone(), language: Language::JavaScript, tests: listing.tests, abilities };
    let (addresses, has_global_setup) = (listing.addresses, listing.has_global_setup);
    suite.add(unit, Box::new(Js { project, addresses, has_global_setup, runs_files_at_once, workers }));
    Ok(())
}

impl Framework {
    /// The name of its package and its command.
    fn name(self) -> &'static str {
        match self {
            Framework::Vitest => "vitest",
            Framework::Jest => "jest",
            Framework::Bun => "bun",
        }
    }

    /// The words that start it.
    fn command(self) -> &'static str {
        if self == Framework::Bun { "bun test" } else { self.name() }
    }
}
