//! Runs a project's tests as nextest would: a process for each, under the rules of `.config/nextest.toml`.
//! Nextest itself is never started, and need not be installed.

mod config;
mod driver;
mod filterset;
mod rules;
mod scripts;

use std::sync::{Arc, Mutex};
use std::{env, fs, io};

use anyhow::Result;

use super::graph;
use super::project::{Binary, CargoProject};
use crate::exit::Problem;
use crate::model::{Kind, Test, Unit};
use crate::runners::Driver;
use config::Config;
use driver::Isolated;
use filterset::{Facts, Filterset, Members};
use rules::{Machine, Rules};
use scripts::Scripts;

const CONFIG: &str = ".config/nextest.toml";

#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Nextest")]
pub struct NextestFlags {
    /// Only tests that match this nextest filter expression (repeatable)
    #[arg(short = 'E', long, value_name = "EXPR")]
    filterset: Vec<String>,
    /// Run tests as this nextest profile does [default: `default`, where .config/nextest.toml exists]
    #[arg(short = 'P', long, value_name = "NAME")]
    nextest_profile: Option<String>,
    /// Include the tests that the profile's default-filter leaves out
    #[arg(long)]
    ignore_default_filter: bool,
    /// Run tests as `cargo test` does, even where .config/nextest.toml exists
    #[arg(long, conflicts_with = "nextest_profile")]
    no_nextest: bool,
}

impl NextestFlags {
    pub fn arguments(&self) -> Vec<String> {
        let mut words: Vec<String> = self.filterset.iter().map(|text| format!("--filterset={text}")).collect();
        words.extend(self.profile().map(|name| format!("--nextest-profile={name}")));
        words.extend(self.ignore_default_filter.then(|| "--ignore-default-filter".to_owned()));
        words.extend(self.no_nextest.then(|| "--no-nextest".to_owned()));
        words
    }

    /// A filter expression speaks only of what nextest runs, and that excludes doctests.
    pub fn allows_doctests(&self) -> bool {
        self.filterset.is_empty()
    }

    fn profile(&self) -> Option<String> {
        // Nextest also sets the variable for its tests, and one of those may be hunting some other project.
        let inherited = || env::var("NEXTEST_PROFILE").ok().filter(|_| env::var_os("NEXTEST").is_none());
        self.nextest_profile.clone().or_else(inherited).filter(|name| !name.is_empty() && !self.no_nextest)
    }
}

/// What a project says to nextest, if it uses it.
pub struct ChosenProfile(Option<(String, Config)>);

pub struct Nextest<'a> {
    project: &'a CargoProject,
    rules: Option<(Rules<'a>, Arc<Scripts>)>,
    filtersets: Vec<Filterset>,
    notes: Vec<String>,
    left_out: usize,
}

/// A test binary, as nextest names it.
struct Target {
    package: String,
    id: String,
    name: String,
    kind: &'static str,
}

impl ChosenProfile {
    pub fn read(project: &CargoProject) -> Result<ChosenProfile, Problem> {
        let flags = &project.flags.nextest;
        let text = match fs::read_to_string(project.metadata.workspace_root.join(CONFIG)) {
            _ if flags.no_nextest => return Ok(ChosenProfile(None)),
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(refuse(error)),
            Err(_) if flags.profile().is_none() => return Ok(ChosenProfile(None)),
            text => text.unwrap_or_default(),
        };
        let config = toml::from_str(text.trim_start_matches('\u{feff}')).map_err(refuse)?;
        Ok(ChosenProfile(Some((flags.profile().unwrap_or_else(|| "default".to_owned()), config))))
    }
}

fn refuse(why: impl ToString) -> Problem {
    Problem::Usage(format!("cannot use {CONFIG}: {}\n--no-nextest hunts without it", why.to_string().trim_end()))
}

impl<'a> Nextest<'a> {
    pub fn new(project: &'a CargoProject, source: &'a ChosenProfile) -> Result<Nextest<'a>> {
        let names = project.metadata.packages.iter().map(|package| package.name.as_str()).collect();
        let members = Members { names, edges: graph::edges(&project.metadata, |_| true) };
        let parsed = project.flags.nextest.filterset.iter().map(|text| Filterset::parse(text, &members));
        let filtersets = parsed.collect::<Result<_, _>>().map_err(Problem::Usage)?;
        let mut nextest = Nextest { project, rules: None, filtersets, notes: Vec::new(), left_out: 0 };
        let Some((profile, config)) = &source.0 else { return Ok(nextest) };
        let machines = [Machine::new(&project.host), Machine::new(&project.triple)];
        let rules = Rules::new(config, profile, &members, machines).map_err(refuse)?;
        nextest.notes.push(format!("each test gets a process, as in nextest's profile `{profile}`, but no retries"));
        nextest.notes.extend(rules.has_wrappers.then(|| "nextest's wrapper scripts are not used".to_owned()));
        let root = &project.metadata.workspace_root;
        let common = [
            ("NEXTEST", "1".to_owned()),
            ("NEXTEST_PROFILE", profile.clone()),
            ("NEXTEST_TEST_THREADS", rules.test_threads.to_string()),
            ("NEXTEST_WORKSPACE_ROOT", root.to_string()),
        ];
        let scripts = Scripts {
            all: config.setup_scripts().into_iter().map(|(name, script)| (name.to_owned(), script.clone())).collect(),
            root: root.clone().into(),
            target_folder: project.target_folder.clone(),
            common: common.map(|(name, value)| (name.to_owned(), value)).into(),
            written: Mutex::default(),
        };
        nextest.rules = Some((rules, Arc::new(scripts)));
        Ok(nextest)
    }

    /// Drops the tests that the filter expressions or the default filter leave out.
    pub fn select(&mut self, binary: &Binary, tests: &mut Vec<(usize, Test)>) {
        let target = Target::of(self.project, binary);
        tests.retain(|(_, test)| {
            let facts = target.facts(test);
            let facts = self.rules.as_ref().map_or(facts, |(rules, _)| rules.complete(facts));
            let is_asked = self.filtersets.is_empty() || self.filtersets.iter().any(|set| set.holds(&facts));
            let is_allowed = facts.is_default || self.project.flags.nextest.ignore_default_filter;
            self.left_out += usize::from(is_asked && !is_allowed);
            is_asked && is_allowed
        });
    }

    /// Puts a unit under nextest's rules, if the project has any.
    pub fn adopt(&self, binary: &Binary, unit: &mut Unit, inner: Box<dyn Driver>) -> Box<dyn Driver> {
        let Some((rules, scripts)) = &self.rules else { return inner };
        let target = Target::of(self.project, binary);
        let terms: Vec<_> = unit.tests.iter().map(|test| rules.terms(&rules.complete(target.facts(test)))).collect();
        for (test, terms) in unit.tests.iter_mut().zip(&terms) {
            test.needs = terms.needs.clone();
            if terms.passes_at_limit {
                test.skipped.get_or_insert_with(|| "nextest passes it when its time runs out".to_owned());
            }
        }
        let abilities = &mut unit.abilities;
        abilities.conditions.extend((!abilities.process_per_test).then_some(Kind::SharedProcess));
        abilities.process_per_test = true;
        abilities.parallel &= rules.test_threads > 1;
        abilities.conditions.retain(|kind| abilities.parallel || ![Kind::Parallel, Kind::Pair].contains(kind));
        Box::new(Isolated::new(inner, Arc::clone(scripts), binary, target.id, terms))
    }

    pub fn notes(self) -> impl Iterator<Item = String> {
        let left_out = crate::text::count(self.left_out, "test");
        let note = format!("nextest's default filter leaves out {left_out}; --ignore-default-filter includes them");
        self.notes.into_iter().chain((self.left_out > 0).then_some(note))
    }
}

impl Target {
    fn of(project: &CargoProject, binary: &Binary) -> Target {
        let package = binary.unit.split("::").next().unwrap_or_default().to_owned();
        let member = project.metadata.packages.iter().filter(|member| member.name.as_str() == package);
        let library = member.flat_map(|member| &member.targets).find(|target| target.src_path == binary.source);
        let (kind, name) = binary.label.split_once('/').unwrap_or(("lib", library.map_or("", |target| &target.name)));
        let id = match kind {
            "lib" => package.clone(),
            "test" => format!("{package}::{name}"),
            _ => binary.unit.clone(),
        };
        let usual = if library.is_some_and(|target| target.is_proc_macro()) { "proc-macro" } else { "lib" };
        let kind = ["test", "bin", "example", "bench"].into_iter().find(|&known| known == kind).unwrap_or(usual);
        Target { package, id, name: name.to_owned(), kind }
    }

    fn facts<'a>(&'a self, test: &'a Test) -> Facts<'a> {
        let Target { package, id, name, kind } = self;
        Facts {
            test: test.real_name(),
            package,
            binary_id: id,
            binary: name,
            kind,
            group: rules::NO_GROUP,
            is_default: true,
        }
    }
}
