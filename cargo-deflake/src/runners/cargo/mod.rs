//! The Cargo runner: builds once through cargo, then runs the test binaries directly in cargo's environment.

pub mod changed;
mod doctests;
mod events;
mod flags;
mod graph;
mod instrument;
mod libtest;
mod linked;
mod listing;
mod nextest;
mod project;
mod shuffle;
pub mod stand_in;
mod symbols;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

pub use flags::{CargoFlags, Targets};
pub use project::build_in;

use super::{Request, Suite};
use crate::exit::Problem;
use crate::model::{Abilities, Kind, Language, Test, Trait, Unit};
use crate::sys::{self, RunOptions};
use crate::{probe, text};
use flags::HarnessArgs;
use libtest::{Build, Libtest};
use listing::{Listed, Listing, Protocol};
use project::{Binary, CargoProject};

/// What all the units of a workspace have in common.
struct Shared {
    project: CargoProject,
    harness_args: Vec<String>,
    is_serial: bool,
    probe: Option<PathBuf>,
    /// For binaries that the probe cannot load into, and for those that it can.
    instrumented: [instrument::Instrumented; 2],
}

pub fn detect(folder: &Path) -> bool {
    folder.join("Cargo.toml").is_file()
}

/// Whether `id` has the shape `package::target::name`.
pub fn is_test_id(id: &str) -> bool {
    matches!(id.splitn(3, "::").collect::<Vec<_>>()[..], [_, label, _] if Targets::of_label(label).is_some())
}

pub fn add_to(suite: &mut Suite, request: Request) -> Result<()> {
    let (mut flags, args) = (request.query.selection.cargo.clone(), HarnessArgs::parse(&request.spec.args)?);
    if request.spec.command.is_some() {
        return Err(Problem::Usage(format!("suite {}: the cargo runner takes no `command`", request.spec.name)).into());
    }
    if request.query.selection.start().ancestors().find(|folder| detect(folder)) != Some(&request.spec.folder)
        && detect(&request.spec.folder)
    {
        flags.manifest_path.get_or_insert(request.spec.folder.join("Cargo.toml"));
    }
    let mut project = CargoProject::find(&flags, request.variables(), request.query.scratch.path())?;
    let is_wanted = |name: &String| request.query.filter.more_members.contains(name);
    let names = |packages: Vec<&cargo_metadata::Package>| {
        Vec::from_iter(packages.iter().map(|package| package.name.to_string()))
    };
    let more = Vec::from_iter(names(project.metadata.workspace_packages()).into_iter().filter(is_wanted));
    if !more.is_empty() && !flags.workspace && flags.package.is_empty() {
        project.flags.package = [names(project.metadata.workspace_default_packages()), more].concat();
    }
    let unselected = request.query.only_test.and_then(|id| unselected_member(&project, id));
    project.flags.package.extend(unselected);
    let targets = request.query.only_test.and_then(|id| narrow(&project, id)).unwrap_or_else(|| flags.targets.clone());
    suite.root = project.metadata.workspace_root.clone().into();
    suite.default_out = Some(project.target_folder.join("deflake"));
    suite.toolchains.extend(project.toolchain.clone());
    if request.query.filter.packages.as_ref().is_some_and(|packages| packages.is_empty()) {
        return Ok(());
    }
    let source = nextest::ChosenProfile::read(&project)?;
    let has_doctests =
        project.metadata.packages.iter().flat_map(|package| &package.targets).any(|target| target.doctest);
    let shared = Arc::new(Shared {
        project,
        harness_args: args.passed_on.clone(),
        is_serial: args.is_serial,
        probe: request.query.scratch.probe().map(Path::to_owned),
        instrumented: [false, true].map(instrument::Instrumented::new),
    });
    let mut nextest = nextest::Nextest::new(&shared.project, &source)?;
    let binaries = build(&shared.project, &targets)?;
    let allows = |test: &Test| {
        request.query.filter.allows(test)
            && request.query.filter.allows_package_of(&test.id)
            && args.filter.allows(test)
    };
    let (only_ignored, with_ignored) = (flags.ignored || args.ignored, flags.include_ignored || args.include_ignored);
    let mut lacking = Lacking::default();
    for binary in binaries.into_iter().filter(|binary| request.query.filter.allows_package_of(&binary.unit)) {
        let listing = listing::list(&binary, &shared.project.runner, shared.probe.as_deref())?;
        let wanted = listing.tests.iter().enumerate().filter(|(_, listed)| listed.ignore || !only_ignored);
        let described =
            wanted.map(|(place, listed)| (place, describe(&binary, listed, &suite.root, only_ignored || with_ignored)));
        let mut tests: Vec<(usize, Test)> = described.filter(|(_, test)| allows(test)).collect();
        nextest.select(&binary, &mut tests);
        if !tests.is_empty() {
            lacking.add(&binary, &listing);
            let (id, abilities) = (binary.unit.clone(), abilities(&binary, &listing, args.is_serial));
            let driver = Libtest::new(Arc::clone(&shared), Build::new(binary.clone(), listing)?, &tests);
            let tests = tests.into_iter().map(|(_, test)| test).collect();
            let mut unit = Unit { id, language: Language::Rust, tests, abilities };
            let driver = nextest.adopt(&binary, &mut unit, Box::new(driver));
            suite.add(unit, driver);
        }
    }
    suite.notes.extend(lacking.notes().chain(nextest.notes()));
    let may_name_doctests =
        request.query.filter.spellings.as_ref().is_none_or(|ids| ids.iter().any(|id| id.contains("::doc::")));
    if has_doctests
        && may_name_doctests
        && flags.nextest.allows_doctests()
        && !only_ignored
        && (targets.doc || targets == Targets::default())
    {
        text::say("compiling doctests (--tests leaves them out)");
        let mut hints: Vec<String> = request.query.filter.names.iter().filter_map(|hint| doctest_hint(hint)).collect();
        if let Some(packages) = request.query.filter.packages.as_ref().filter(|_| hints.is_empty()) {
            hints = changed::folders(&shared.project.metadata, packages)
                .map(doctest_hint)
                .collect::<Option<_>>()
                .unwrap_or_default();
        }
        doctests::add_to(suite, &shared, &hints, &allows)?;
    }
    Ok(())
}

fn build(project: &CargoProject, targets: &Targets) -> Result<Vec<Binary>> {
    let all_tests = Targets { tests: true, ..Targets::default() };
    let is_default = *targets == Targets::default();
    if targets.doc && targets.for_build().is_empty() {
        return Ok(Vec::new());
    }
    // With no target named cargo also builds the examples, which a test may run.
    let has_examples =
        project.metadata.packages.iter().flat_map(|package| &package.targets).any(|target| target.is_example());
    let builds_all = has_examples && project.flags.targets == Targets::default();
    if builds_all {
        project::require_success(&sys::finish(project.cargo_test(None).arg("--no-run"), RunOptions::BUILD)?)?;
    }
    let options = if builds_all { RunOptions::default() } else { RunOptions::BUILD };
    project.binaries(&mut project.cargo_test(None), if is_default { &all_tests } else { targets }, options)
}

/// The package of a test's id, if it is a member that cargo would leave out unless told.
fn unselected_member(project: &CargoProject, id: &str) -> Option<String> {
    let (name, defaults) = (id.split("::").next()?, &project.metadata.workspace_default_members);
    let member = project.metadata.packages.iter().find(|member| member.name.as_str() == name)?;
    let is_chosen = project.flags.workspace || !project.flags.package.is_empty();
    (is_test_id(id) && !is_chosen && defaults.is_available() && !defaults.contains(&member.id)).then(|| name.to_owned())
}

/// The one target that holds the test with this id.
fn narrow(project: &CargoProject, id: &str) -> Option<Targets> {
    let [package, label, _name] = id.splitn(3, "::").collect::<Vec<_>>().try_into().ok()?;
    let package = project.metadata.packages.iter().find(|member| member.name.as_str() == package)?;
    let exists = |name| package.targets.iter().any(|target| target.name == name);
    Targets::of_label(label).filter(|_| label.split_once('/').is_none_or(|(_, name)| exists(name)))
}

/// Rustdoc splits its arguments on spaces, so a filter is cut down to its longest word.
fn doctest_hint(filter: &str) -> Option<String> {
    let name = filter.split_once("::doc::").map_or(filter, |(_, name)| name);
    name.split_whitespace().filter(|word| !word.starts_with('-')).max_by_key(|word| word.len()).map(str::to_owned)
}

fn describe(binary: &Binary, listed: &Listed, root: &Path, runs_ignored: bool) -> Test {
    let file = listed.source_path.as_deref().map(Path::new).map(|path| path.strip_prefix(root).unwrap_or(path));
    Test {
        file: file.map(|file| file.to_string_lossy().replace('\\', "/")),
        line: listed.start_line,
        skipped: (listed.ignore && !runs_ignored).then(|| "ignored".to_owned()),
        ..Test::new(&binary.unit, &listed.name)
    }
}

fn abilities(binary: &Binary, listing: &Listing, is_serial: bool) -> Abilities {
    let process_per_test = matches!(listing.protocol, Protocol::OneByOne | Protocol::Opaque);
    // A project that runs its tests one at a time has told us that they may not overlap.
    let parallel = !is_serial && binary.capture.variable("RUST_TEST_THREADS").is_none_or(|threads| threads != "1");
    let mut conditions = vec![Kind::Order, Kind::Leftover, Kind::Zone, Kind::Locale, Kind::Load, Kind::TestSeed];
    conditions.extend(parallel.then_some(Kind::Parallel));
    if listing.is_probed {
        conditions.extend(probe::CONDITIONS.iter().chain([&Kind::Preempt]));
        conditions.extend((!process_per_test).then_some(Kind::Schedule));
        conditions.extend((parallel && !process_per_test).then_some(Kind::Pair));
    }
    let links_pauses = !listing.is_probed && listing.protocol == Protocol::Shuffle;
    conditions.extend([Kind::Preempt, Kind::Stall].iter().filter(|_| links_pauses));
    Abilities {
        probed: listing.is_probed,
        parallel,
        process_per_test,
        is_order_loose: listing.protocol == Protocol::Shuffle,
        conditions,
        traits: if links_pauses { LINKED_TRAITS } else { &TRAITS[usize::from(process_per_test)..] },
        ..common_abilities()
    }
}

const LINKED_TRAITS: &[Trait] = &[Trait::LinkedPauses, Trait::BuildsFor(Kind::Preempt), Trait::BuildsFor(Kind::Stall)];

/// The first is only for a binary whose tests the probe tells apart by libtest's events.
const TRAITS: &[Trait] = &[
    Trait::CallSites,
    Trait::BuildsFor(Kind::Preempt),
    Trait::BuildsFor(Kind::Schedule),
    Trait::WorkStealing,
    Trait::CalendarStalls,
    Trait::UptimeSeeds,
    Trait::DebugInformation,
];

fn common_abilities() -> Abilities {
    Abilities { traits: &TRAITS[1..], start: Abilities::QUICK_START, ..Abilities::default() }
}

/// The units that cannot be hunted in full.
#[derive(Default)]
struct Lacking {
    probe: Vec<String>,
    table: Vec<String>,
}

impl Lacking {
    fn add(&mut self, binary: &Binary, listing: &Listing) {
        if !listing.is_probed {
            self.probe.push(binary.unit.clone());
        } else if listing.protocol == Protocol::Shuffle && listing.tests.len() > shuffle::MOST_EXACT {
            self.table.push(binary.unit.clone());
        }
    }

    fn notes(&self) -> impl Iterator<Item = String> {
        let no_probe = "the probe cannot load (it needs Linux and a binary linked to glibc), so entropy is not \
                        seeded, trials do not overlap, and threads get naps in place of a scheduler";
        let no_table = "libtest's table of tests was not found, so long orders come from its own shuffle";
        let notes =
            [(&self.probe, no_probe), (&self.table, no_table)].into_iter().filter(|(units, _)| !units.is_empty());
        notes.map(|(units, loss)| format!("in {}, {loss}", text::some_of(units, 3)))
    }
}
