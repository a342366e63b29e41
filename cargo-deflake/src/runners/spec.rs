//! Which suites a command is about: those that the settings name, or else those found in the folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::cargo::CargoFlags;
use super::table::{CARGO, RUNNERS, Runner};
use super::{Selection, js, members, pytest, relative};
use crate::exit::Problem;
use crate::settings::{NamedSuite, Settings};
use crate::text;

/// Folders that hold other people's projects, or projects that are only data.
const NOT_SEARCHED: [&str; 8] =
    ["node_modules", "target", "vendor", "third_party", "testdata", "fixtures", "examples", "venv"];
const SEARCH_DEPTH: usize = 2;

/// One suite for one runner to list.
#[derive(Clone, Debug)]
pub struct Spec {
    /// The start of its units' ids: the runner's name, unless the suite has its own.
    pub name: String,
    pub runner: Runner,
    /// Absolute. The framework runs here.
    pub folder: PathBuf,
    /// The settings' way to start the framework, as written.
    pub command: Option<String>,
    /// The settings' arguments, then those after `--`.
    pub args: Vec<String>,
    /// The executor sets these for trials, and `Request::variables` has them for builds and listings.
    pub env: BTreeMap<String, String>,
    /// Nobody asked for it by name.
    pub(super) is_detected: bool,
}

impl Spec {
    fn plain(runner: Runner, folder: &Path) -> Spec {
        let (name, folder) = (runner.name.to_owned(), folder.to_owned());
        Spec { name, runner, folder, command: None, args: Vec::new(), env: BTreeMap::new(), is_detected: true }
    }

    fn named(suite: &NamedSuite, root: &Path) -> Result<Spec, Problem> {
        let refuse = |why: String| Problem::Usage(format!("suite {}: {why}", suite.name));
        let folder: PathBuf = root.join(&suite.folder).components().collect();
        if !folder.is_dir() {
            return Err(refuse(format!("there is no folder {}", folder.display())));
        }
        let chosen = suite.runner.as_deref().map(Runner::named).transpose().map_err(refuse)?;
        let runner = match (chosen, detected_in(&folder).as_slice()) {
            (Some(runner), _) | (None, &[Spec { runner, .. }]) => runner,
            _ => return Err(refuse(format!("cannot tell which framework {} uses; set `runner`", folder.display()))),
        };
        let NamedSuite { name, command, args, env, .. } = suite.clone();
        Ok(Spec { name, runner, folder, command, args, env, is_detected: false })
    }

    /// `command` split into words, if there is one.
    pub fn command_words(&self) -> Result<Option<Vec<String>>, Problem> {
        let split = |line: &String| {
            let why = || Problem::Usage(format!("suite {}: `command` is empty or has an unclosed quote", self.name));
            crate::sys::split_command(line).filter(|words| !words.is_empty()).ok_or_else(why)
        };
        self.command.as_ref().map(split).transpose()
    }

    fn owns(&self, id: &str) -> bool {
        let unit = id.split_once("::").map_or("", |(unit, _)| unit);
        unit.strip_prefix(&self.name).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

/// The folder that holds them all, and the suites.
pub(super) fn choose(
    selection: &Selection,
    settings: &Settings,
    only_test: Option<&str>,
) -> Result<(PathBuf, Vec<Spec>), Problem> {
    let has_cargo_flags = selection.cargo != CargoFlags::default();
    let runner = selection.runner.or(has_cargo_flags.then_some(CARGO));
    if let Some(other) = runner.filter(|&runner| has_cargo_flags && runner != CARGO) {
        return Err(Problem::Usage(format!("cargo's flags mean nothing to {}; its own go after `--`", other.name)));
    }
    let (mut top, mut specs) = (settings.root.clone(), named(selection, settings, runner)?);
    if specs.is_empty() {
        (top, specs) = found(selection, runner, only_test)?;
    }
    if let Some(id) = only_test {
        let is_cargo_id = super::cargo::is_test_id(id);
        narrow(&mut specs, |spec| if spec.runner == CARGO { is_cargo_id } else { spec.owns(id) });
        narrow(&mut specs, |spec| id.split_once("::").is_some_and(|(unit, _)| unit == spec.name));
    }
    if !selection.runner_args.is_empty() {
        narrow(&mut specs, |spec| spec.runner == CARGO && spec.is_detected);
        if specs.iter().any(|spec| spec.runner != specs[0].runner) {
            let names: Vec<_> = specs.iter().map(|spec| spec.name.clone()).collect();
            let names = text::some_of(&names, 5);
            return Err(Problem::Usage(format!(
                "the arguments after `--` could be for {names}; choose with --runner or --suite"
            )));
        }
    }
    specs.iter_mut().for_each(|spec| spec.args.extend_from_slice(&selection.runner_args));
    Ok((top, specs))
}

fn narrow(specs: &mut Vec<Spec>, keep: impl Fn(&Spec) -> bool) {
    if specs.iter().any(&keep) {
        specs.retain(keep);
    }
}

fn named(selection: &Selection, settings: &Settings, runner: Option<Runner>) -> Result<Vec<Spec>, Problem> {
    let names: Vec<_> = settings.suites.iter().map(|suite| suite.name.clone()).collect();
    if let Some((_, twice)) = names.iter().enumerate().find(|(at, name)| names[..*at].contains(name)) {
        return Err(Problem::Usage(format!("the settings have two suites called {twice}")));
    }
    if let Some(unknown) = selection.suite.iter().find(|name| !names.contains(name)) {
        let known = if names.is_empty() { "none".to_owned() } else { text::some_of(&names, 10) };
        return Err(Problem::Usage(format!("there is no suite called {unknown}; the settings name {known}")));
    }
    let wanted =
        settings.suites.iter().filter(|suite| selection.suite.is_empty() || selection.suite.contains(&suite.name));
    let mut specs = wanted.map(|suite| Spec::named(suite, &settings.root)).collect::<Result<Vec<_>, _>>()?;
    specs.retain(|spec| runner.is_none_or(|runner| spec.runner == runner));
    match runner {
        Some(runner) if specs.is_empty() && !selection.suite.is_empty() => {
            Err(Problem::Usage(format!("no suite that --suite names uses {}", runner.name)))
        }
        _ => Ok(specs),
    }
}

fn found(
    selection: &Selection,
    runner: Option<Runner>,
    only_test: Option<&str>,
) -> Result<(PathBuf, Vec<Spec>), Problem> {
    let start = &*selection.start();
    let of_runner = |mut specs: Vec<Spec>| {
        specs.retain(|spec| runner.is_none_or(|runner| spec.runner == runner));
        specs
    };
    let above =
        upwards(start).map(|folder| (folder, of_runner(detected_in(folder)))).find(|(_, specs)| !specs.is_empty());
    let (top, specs) = above.unwrap_or_else(|| (start, of_runner(detected_below(start))));
    // Arguments name things from the top, so they would mean nothing to a member.
    let homes = BTreeSet::from_iter(specs.iter().map(|spec| spec.folder.clone()).chain([top.to_owned()]));
    let homes = homes.iter().filter(|_| selection.runner_args.is_empty());
    let mut specs = of_runner(homes.fold(specs, |specs, home| with_members(specs, home, top, only_test)));
    if specs.is_empty() {
        let by_id =
            || RUNNERS.iter().copied().find(|&runner| only_test.is_some_and(|id| Spec::plain(runner, start).owns(id)));
        // Cargo itself looks past the top of a repository.
        let cargo = || start.ancestors().any(CARGO.detect).then_some(CARGO);
        let runner = runner.or_else(by_id).or_else(cargo).ok_or_else(|| {
            Problem::NoSuite(format!(
                "found no tests in {}: it has no Cargo.toml, go.mod, Python tests or package.json with a test \
                 framework; --runner names one",
                start.display()
            ))
        })?;
        specs.push(Spec::plain(runner, start));
    }
    specs.iter_mut().for_each(|spec| spec.is_detected = runner.is_none());
    Ok((top.to_owned(), specs))
}

/// The nearest folder in or above `start` that is the top of a project, or else `start`.
pub fn project_folder(start: &Path) -> &Path {
    upwards(start).find(|folder| !detected_in(folder).is_empty()).unwrap_or(start)
}

/// `start` and the folders above it, as far as the top of the repository.
pub(super) fn upwards(start: &Path) -> impl Iterator<Item = &Path> {
    std::iter::successors(Some(start), |folder| folder.parent().filter(|_| !folder.join(".git").exists()))
}

fn detected_in(folder: &Path) -> Vec<Spec> {
    RUNNERS.iter().filter(|runner| (runner.detect)(folder)).map(|&runner| Spec::plain(runner, folder)).collect()
}

/// Adds the suites of the members of the workspace at `home`, but not those that its own suite runs.
fn with_members(mut specs: Vec<Spec>, home: &Path, top: &Path, only_test: Option<&str>) -> Vec<Spec> {
    let mut found: Vec<Spec> = members::of(home).iter().flat_map(|folder| named_by_folder(folder, top)).collect();
    found.retain(|it| it.runner != CARGO && it.runner.name != "go" && specs.iter().all(|known| known.name != it.name));
    specs.retain_mut(|spec| {
        let (runner, is_python) = (spec.runner, spec.runner.name == "pytest");
        let own = found.iter().filter(|it| it.runner == runner && spec.folder == home);
        // A replay may name a member's test as the workspace's own suite would.
        let file = only_test.and_then(|id| id.strip_prefix(&spec.name)?.strip_prefix("::")).map(|file| home.join(file));
        let is_named = file.is_some_and(|file| !is_python || own.clone().any(|it| file.starts_with(&it.folder)));
        let leaves_them = !is_named
            && !members::has_config(home, runner.name)
            && own.clone().any(|it| members::has_config(&it.folder, runner.name))
            && (is_python || js::passes_tests_on(home));
        if leaves_them {
            // The top of a uv workspace is often a package too.
            spec.args.extend(own.map(|it| format!("--ignore={}", relative(&it.folder, home))));
            return is_python;
        }
        let is_run = |it: &Spec| !is_python || pytest::collects(home, Path::new(&relative(&it.folder, home)));
        found.retain(|it| !(it.runner == runner && spec.folder == home && is_run(it)));
        true
    });
    [specs, found].concat()
}

fn named_by_folder(folder: &Path, top: &Path) -> Vec<Spec> {
    let named = |spec: Spec| Spec { name: format!("{}/{}", spec.name, relative(folder, top)), ..spec };
    detected_in(folder).into_iter().map(named).collect()
}

/// The projects of a repository whose top is not one. Each is named by its runner and its folder.
fn detected_below(top: &Path) -> Vec<Spec> {
    let mut walk = ignore::WalkBuilder::new(top);
    walk.max_depth(Some(SEARCH_DEPTH)).sort_by_file_name(Ord::cmp).filter_entry(|entry| {
        entry.file_type().is_some_and(|kind| kind.is_dir())
            && !NOT_SEARCHED.iter().any(|name| entry.file_name() == *name)
    });
    let mut specs: Vec<Spec> = Vec::new();
    for entry in walk.build().flatten().skip(1) {
        if specs.iter().all(|spec| !entry.path().starts_with(&spec.folder)) {
            specs.extend(named_by_folder(entry.path(), top));
        }
    }
    specs
}
