//! The flags that choose tests. They mean the same in every subcommand.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::cargo::CargoFlags;
use super::{Runner, changed};
use crate::model::{Test, Unit};
use crate::sys::RealPath;
use crate::{junit, text};

/// What to build and list. A replay command carries these.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Selection {
    /// The test framework [default: detected from the folder]
    #[arg(long, value_enum, help_heading = "Choosing tests")]
    pub runner: Option<Runner>,
    /// Only this suite of the settings (repeatable)
    #[arg(long, value_name = "NAME", help_heading = "Choosing tests")]
    pub suite: Vec<String>,
    #[command(flatten)]
    pub cargo: CargoFlags,
    /// Arguments for the test framework
    #[arg(last = true, value_name = "RUNNER ARGS")]
    pub runner_args: Vec<String>,
}

/// Which of the listed tests to run.
#[derive(Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct Filter {
    /// Only tests whose name contains one of these, or whose id is one
    #[arg(value_name = "FILTER")]
    pub names: Vec<String>,
    /// Leave out tests whose name contains this (repeatable)
    #[arg(long, value_name = "FILTER", help_heading = "Choosing tests")]
    pub skip: Vec<String>,
    /// Filters must match whole names
    #[arg(long, help_heading = "Choosing tests")]
    pub exact: bool,
    /// If any, the names of all the tests that will be run. A runner may use them to list less.
    #[arg(skip)]
    #[serde(skip)]
    pub needed: Vec<String>,
    /// Of Cargo's tests, only those in these packages.
    #[arg(skip)]
    #[serde(skip)]
    pub packages: Option<BTreeSet<String>>,
    /// Of the others, only those that a change to these files can affect.
    #[arg(skip)]
    #[serde(skip)]
    pub changed: Option<Vec<PathBuf>>,
    /// Members of Cargo's workspace to build beside the default ones, where no flag chooses any.
    #[arg(skip)]
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub more_members: BTreeSet<String>,
    /// Of Go's, only those in the packages of these test files.
    #[arg(skip)]
    #[serde(skip)]
    pub go_tests: Option<Vec<PathBuf>>,
    /// Only the tests that a JUnit file calls by one of these ids.
    #[arg(skip)]
    #[serde(skip)]
    pub spellings: Option<HashSet<String>>,
    /// A suite that does not build or collect is left out if another has tests.
    #[arg(skip)]
    #[serde(skip)]
    pub may_lack_suites: bool,
}

impl Selection {
    /// The folder from which settings and the project are looked for.
    pub fn start(&self) -> PathBuf {
        let folder = self.cargo.manifest_path.as_deref().and_then(Path::parent);
        std::path::absolute(folder.unwrap_or(Path::new("")).join(".")).unwrap_or_else(|_| PathBuf::from("."))
    }

    /// The flags again, as words.
    pub fn arguments(&self) -> Vec<String> {
        let mut words: Vec<String> = self.runner.iter().map(|runner| format!("--runner={}", runner.name)).collect();
        words.extend(self.suite.iter().map(|suite| format!("--suite={suite}")));
        words.extend(self.cargo.arguments());
        if !self.runner_args.is_empty() {
            words.push("--".to_owned());
            words.extend_from_slice(&self.runner_args);
        }
        words
    }

    /// Reads back what `arguments` gave.
    pub fn from_arguments(words: &[String]) -> anyhow::Result<Selection> {
        use clap::{Args, FromArgMatches};
        let parser = Selection::augment_args(clap::Command::new("deflake").no_binary_name(true));
        Ok(Selection::from_arg_matches(&parser.try_get_matches_from(words)?)?)
    }
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.names.is_empty() && self.skip.is_empty() && self.spellings.is_none()
    }

    pub fn allows(&self, test: &Test) -> bool {
        let matches = |filter: &String| self.matches(filter, test);
        let is_listed = |ids: &HashSet<String>| junit::names::spellings(&test.id).iter().any(|id| ids.contains(id));
        (self.names.is_empty() || self.names.iter().any(matches))
            && !self.skip.iter().any(matches)
            && self.spellings.as_ref().is_none_or(is_listed)
    }

    fn matches(&self, filter: &str, test: &Test) -> bool {
        let is_in = |name: &str| if self.exact { filter == name } else { name.contains(filter) };
        let is_real_id =
            || test.id.strip_suffix(&test.name).is_some_and(|unit| filter.strip_prefix(unit) == Some(test.real_name()));
        filter == test.id
            || is_in(&test.name)
            || (test.secret_name.is_some() && (is_in(test.real_name()) || is_real_id()))
    }

    /// The name filters that match none of these tests.
    pub fn unmatched(&self, units: &[Unit]) -> impl Iterator<Item = &String> {
        let tests = || units.iter().flat_map(|unit| &unit.tests);
        self.names.iter().filter(move |filter| !tests().any(|test| self.matches(filter, test)))
    }

    /// Which files of a suite hold tests that are wanted. Without `--since`, or if a change can affect any, all do.
    pub(super) fn affected_files<'a>(
        &self,
        root: &Path,
        language: deflake_syntax::Language,
        files: impl Iterator<Item = &'a Path>,
    ) -> Option<BTreeSet<PathBuf>> {
        let changed = self.changed.as_ref()?;
        let files: BTreeSet<&Path> = files.collect();
        let real = |file: &Path| file.real_path().unwrap_or(file.to_owned());
        let reached =
            changed::affected_files(changed, &real(root), language, &files.iter().map(|it| real(it)).collect())?;
        Some(files.into_iter().filter(|file| reached.contains(&real(file))).map(Path::to_owned).collect())
    }

    /// Whether a Cargo package can hold a test that is wanted. `id` is that of one of its tests or units.
    pub fn allows_package_of(&self, id: &str) -> bool {
        let package = id.split("::").next().unwrap_or_default();
        self.packages.as_ref().is_none_or(|packages| packages.contains(package))
    }

    pub(super) fn explain_no_match(&self, units: &[Unit]) -> String {
        match units.iter().map(|unit| unit.tests.len()).sum() {
            0 if self.spellings.is_some() => {
                "no test that failed in the JUnit file is here; check the folder and the flags that choose tests"
                    .to_owned()
            }
            0 if self.names.is_empty() => {
                "there are no tests to run here; check the folder and the flags that choose tests".to_owned()
            }
            0 => format!("no test matches {}", text::some_of(&self.names, 5)),
            skipped => format!(
                "all {} that match are ignored or skipped; --include-ignored runs ignored ones",
                text::count(skipped, "test")
            ),
        }
    }
}
