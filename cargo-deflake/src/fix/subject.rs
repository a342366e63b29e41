//! What `verify`, `brief` and `fix` all start from: their flags, and what an earlier command recorded.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::judge::Judge;
use crate::exit::Problem;
use crate::history::{Project, fixes, hunts};
use crate::model::seed;
use crate::report::folder::{self, OutArgs, OutFolder};
use crate::report::{Report, TestReport, Verdict};
use crate::runners::{Filter, Selection};
use crate::settings::Span;
use crate::work_copy::WorkCopy;
use crate::work_copy::sandbox::SandboxFlags;

#[derive(clap::Args)]
pub struct CommonFlags {
    /// The seed that decides the fresh trials [default: a new one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The limit for the work after the first build, such as 10m
    #[arg(long, value_name = "TIME")]
    budget: Option<Span>,
    /// Leave out tests whose name contains this, beside those that the hunt left out (repeatable)
    #[arg(long, value_name = "FILTER", help_heading = "Choosing tests")]
    skip: Vec<String>,
    #[command(flatten)]
    out: OutArgs,
    #[command(flatten)]
    pub sandbox: SandboxFlags,
    #[command(flatten)]
    selection: Selection,
}

pub struct Subject {
    /// Absolute, since the working folder changes.
    pub out: PathBuf,
    pub report: Option<Report>,
    /// The flags given, or else the hunt's.
    pub selection: Selection,
    pub filter: Filter,
    pub seed: u64,
    pub budget: Option<Duration>,
    /// The flags that a later command needs to find the same report and tests.
    pub flags: Vec<String>,
    snapshot: Option<String>,
    /// Where the project is in the user's tree.
    start: PathBuf,
}

impl CommonFlags {
    /// `test` is the one that the user named.
    pub fn subject(&self, test: Option<&str>) -> Result<Subject> {
        self.sandbox.begin()?;
        let out = std::path::absolute(self.out.folder(&self.selection.start()))?;
        let report = out.join(folder::REPORT).exists().then(|| Report::load(&out)).transpose()?;
        let given = self.selection.arguments();
        let selection = match &report {
            Some(report) if given.is_empty() => Selection::from_arguments(&report.selection)?,
            _ => self.selection.clone(),
        };
        let named_out = self.out.out.iter().flat_map(|out| ["--out".to_owned(), out.display().to_string()]);
        let (seed, snapshot) = (self.seed.unwrap_or_else(seed::fresh), self.sandbox.snapshot.clone());
        let start = std::path::absolute(selection.start())?;
        let mut filter = report.as_ref().map(|report| report.filter.clone()).unwrap_or_default();
        filter.skip.extend(self.skip.iter().cloned());
        if test.zip(report.as_ref()).is_some_and(|(test, report)| report.position(test).is_err()) {
            filter.names.clear();
        }
        let skips = self.skip.iter().map(|name| format!("--skip={name}"));
        let (flags, budget) = (named_out.chain(skips).chain(given).collect(), self.budget.map(|span| span.0));
        Ok(Subject { start, out, report, selection, filter, seed, budget, flags, snapshot })
    }
}

impl Subject {
    pub fn work_copy(&self) -> Result<WorkCopy> {
        WorkCopy::open(&self.selection, &self.out, self.snapshot.as_deref())
    }

    fn project(&self) -> Result<Project> {
        Ok(Project::new(crate::settings::load(&self.start)?, self.out.clone()))
    }

    /// Tells the history that the working tree cures these tests. A snapshot's code is another.
    pub fn remember_fixed(&self, ids: &[&str]) {
        if self.snapshot.is_none() && !ids.is_empty() {
            fixes::remember(self.project(), ids, self.seed);
        }
    }

    /// The folder of the copy that a test's file is named from, which can be told without a build.
    pub fn root_of(&self, test: &TestReport, work_copy: &WorkCopy) -> Option<PathBuf> {
        let (start, file) = (work_copy.selection(&self.selection).start(), test.file.as_ref()?);
        start.ancestors().find(|folder| folder.join(file).exists()).map(PathBuf::from)
    }

    /// The test's entry, if a hunt recorded a failure of it.
    pub fn recorded(&self, query: &str) -> Result<Option<&TestReport>, Problem> {
        let Some(report) = &self.report else { return Ok(None) };
        // An unconfirmed failure has no diagnosis, and a new hunt might not see it at all.
        let is_ready = |test: &&TestReport| test.diagnosis.is_some() || test.verdict == Verdict::Unconfirmed;
        match report.position(query) {
            Ok(at) => Ok(Some(&report.tests[at]).filter(|test| test.recipe.is_some()).filter(is_ready)),
            Err(Problem::NoSuite(_)) => Ok(None),
            Err(other) => Err(other),
        }
    }

    /// The entry of a test that fails. If none is recorded, a hunt of it is added to the report and the history.
    pub fn failing(&mut self, query: &str, judge: &Judge, out: &OutFolder) -> Result<TestReport> {
        if let Some(test) = self.recorded(query)? {
            return Ok(test.clone());
        }
        let project = self.project()?;
        let hunted = hunts::remembered(&project, &project.root, &judge.hunt(query)?);
        let test = hunted.tests.first().cloned().ok_or(Problem::Incomplete("the test was not hunted".to_owned()))?;
        let report = self.report.get_or_insert(hunted);
        match report.tests.iter_mut().find(|known| known.id == test.id) {
            Some(known) => *known = test.clone(),
            None => report.tests.push(test.clone()),
        }
        report.save(out)?;
        let why = format!(
            "{} did not fail in {} runs; try `{} explain --log`",
            test.name,
            test.runs,
            crate::program::command()
        );
        anyhow::ensure!(test.recipe.is_some(), Problem::Incomplete(why));
        Ok(test)
    }
}

/// A file name for a test: readable, safe, and its own.
pub fn slug(test: &TestReport) -> String {
    let name = test.name.rsplit("::").next().unwrap_or_default();
    let name: String =
        name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' }).take(60).collect();
    format!("{}-{:06x}", name.trim_matches('-'), seed::of_name(&test.id) & 0xff_ffff).trim_start_matches('-').to_owned()
}
