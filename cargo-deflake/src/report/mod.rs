//! What a hunt leaves behind: `report.json` and the other views of it.

pub mod attachment;
pub mod diagnosis;
pub mod folder;
mod junit;
mod markdown;
pub mod picture;
pub mod terminal;

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use diagnosis::{Cause, Diagnosis};

use crate::exit::{Exit, Problem};
use crate::model::{Failure, Kind, Language, suite};
use crate::recipe::Recipe;
use crate::stats::Tally;

pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub format: u32,
    /// The version of deflake that wrote it.
    pub version: String,
    pub seed: u64,
    pub started: Timestamp,
    pub seconds: f64,
    /// The runs that each test was meant to get.
    pub runs: u32,
    pub commit: Option<String>,
    /// Whether tracked files differed from `commit`.
    pub dirty: bool,
    /// The flags that chose and built the suite, without name filters.
    pub selection: Vec<String>,
    /// The names that it was told to hunt and to skip.
    pub filter: crate::runners::Filter,
    /// Why the hunt ended before its plan did.
    pub stopped: Option<Stop>,
    /// Set if this is only one shard of a hunt.
    pub shard: Option<crate::shard::ShardRecord>,
    pub machine: Machine,
    pub conditions: Vec<ConditionUse>,
    /// What the reader should know about the hunt itself.
    pub notes: Vec<String>,
    pub tests: Vec<TestReport>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stop {
    Budget,
    FailFast,
    Interrupted,
    Error,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Machine {
    pub os: String,
    pub arch: String,
    pub cpus: usize,
    pub toolchains: Vec<String>,
    /// Resource limits, such as `open files 1024`.
    pub limits: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConditionUse {
    pub name: Kind,
    pub trials: u32,
    /// Why it did not run, or not everywhere.
    pub note: Option<String>,
    /// It was called for, and something stood in the way.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub could_not_run: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Flaky,
    Broken,
    Unconfirmed,
    #[default]
    NotRun,
    Passed,
    Skipped,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TestReport {
    pub id: String,
    pub name: String,
    pub unit: String,
    pub language: Language,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub verdict: Verdict,
    /// It failed only with tests in one process, in a project whose runner gives each its own.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub only_in_shared_process: bool,
    /// Its verdict does not fail the hunt.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub advisory: bool,
    pub runs: u32,
    pub failures: u32,
    /// Trials that vary only what any rerun varies. These say how often CI goes red.
    pub plain: Tally,
    pub provoked: Tally,
    /// The parts of those two that came from the hunt which this one resumed, and so are in the history already.
    #[serde(skip)]
    pub resumed: [Tally; 2],
    /// Its finding was printed in full while the hunt ran.
    #[serde(skip)]
    pub was_printed: bool,
    /// It has threads or a partner, and their schedules were not searched.
    #[serde(skip)]
    pub escaped_the_scheduler: bool,
    /// How many of its plain runs were independent, and like the project's own. The first release counted them all.
    pub chances: Option<u32>,
    /// The failure rate in plain trials, with its 95% interval.
    pub rate: Option<Rate>,
    /// The shortest stall that fails it, where only one beyond `--max-stall` does.
    pub margin_ms: Option<u64>,
    /// The mean time of one run.
    pub seconds: f64,
    pub failure: Option<Failure>,
    pub replay: Option<String>,
    /// `replay` as data.
    pub recipe: Option<Recipe>,
    pub note: Option<String>,
    pub diagnosis: Option<Diagnosis>,
    pub fix: Option<Fix>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Rate {
    pub estimate: f64,
    pub low: f64,
    pub high: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Fix {
    pub held: bool,
    /// Relative to the output folder.
    pub patch: Option<String>,
    /// What the patch changes and why.
    pub summary: String,
    /// What verification found, a line a check.
    pub verification: Vec<String>,
    /// The log of the attempts, relative to the output folder.
    pub log: Option<String>,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Verdict::Flaky => "flaky",
            Verdict::Broken => "broken",
            Verdict::Unconfirmed => "unconfirmed",
            Verdict::NotRun => "not-run",
            Verdict::Passed => "passed",
            Verdict::Skipped => "skipped",
        }
    }

    pub fn is_finding(self) -> bool {
        matches!(self, Verdict::Flaky | Verdict::Broken | Verdict::Unconfirmed)
    }
}

impl TestReport {
    pub fn chances(&self) -> u32 {
        self.chances.unwrap_or(self.plain.runs)
    }

    /// Sets both tallies and all that follows from them. Call it after the verdict is known.
    pub fn cause(&self) -> Cause {
        self.diagnosis.as_ref().map(|diagnosis| diagnosis.cause).unwrap_or_default()
    }

    pub fn set_tallies(&mut self, plain: Tally, provoked: Tally) {
        (self.plain, self.provoked) = (plain, provoked);
        Tally { runs: self.runs, failures: self.failures } = plain + provoked;
        let (low, high) = match plain.failures {
            0 => (0.0, crate::stats::clean_bound(self.chances())),
            _ => plain.interval(),
        };
        let claimed = plain.runs > 0 && self.verdict != Verdict::Unconfirmed;
        self.rate = claimed.then(|| Rate { estimate: plain.rate(), low, high });
    }
}

impl Report {
    /// Reads `report.json` from an output folder.
    pub fn load(folder: &Path) -> Result<Report> {
        let path = folder.join(folder::REPORT);
        let refuse = |why: String| Problem::Usage(format!("cannot read {}: {why}", path.display()));
        let bytes = std::fs::read(&path).map_err(|error| refuse(format!("{error}; hunt first, or pass --out")))?;
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let mut report: Report = serde_json::from_slice(json).map_err(|error| refuse(error.to_string()))?;
        let diagnoses = report.tests.iter_mut().flat_map(|test| &mut test.diagnosis);
        diagnoses.flat_map(|diagnosis| &mut diagnosis.places).for_each(diagnosis::Place::migrate);
        for used in &mut report.conditions {
            // The first release said so only in the note.
            used.could_not_run |= used.note.as_ref().is_some_and(|note| note.starts_with("could not run"));
        }
        match report.format {
            FORMAT => Ok(report),
            0 => Err(refuse("it is not a deflake report".to_owned()).into()),
            newer => Err(refuse(format!("its format {newer} needs a newer deflake")).into()),
        }
    }

    /// Writes `report.json` and its views.
    pub fn save(&self, out: &folder::OutFolder) -> Result<()> {
        out.write(folder::REPORT, |file| Ok(serde_json::to_writer(file, self)?))?;
        out.write(folder::MARKDOWN, |file| Ok(file.write_all(markdown::render(self).as_bytes())?))?;
        out.write(folder::JUNIT, |file| Ok(junit::write(self, file)?))
    }

    /// The index of the one test that `query` names.
    pub fn position(&self, query: &str) -> Result<usize, Problem> {
        let found = suite::matching(query, self.tests.iter().enumerate(), |(_, test)| [&test.id, &test.name]);
        match found.as_slice() {
            [(index, _)] => Ok(*index),
            [] => Err(Problem::NoSuite(format!("the report has no test called {query}"))),
            several => Err(suite::ambiguous(query, several.iter().map(|(_, test)| test.id.as_str()))),
        }
    }

    pub fn with_verdict(&self, verdict: Verdict) -> impl Iterator<Item = &TestReport> {
        self.tests.iter().filter(move |test| test.verdict == verdict)
    }

    /// Flaky, broken and unconfirmed tests. Those that failed in plain trials come first.
    pub fn findings(&self) -> Vec<&TestReport> {
        let mut findings: Vec<_> = self.tests.iter().filter(|test| test.verdict.is_finding()).collect();
        findings.sort_by_key(|test| (test.verdict, test.advisory, test.plain.failures == 0));
        findings
    }

    /// The findings, with those that share a cause and its culprits together.
    pub fn groups(&self) -> Vec<Vec<&TestReport>> {
        let key = |test: &TestReport| {
            let diagnosis = test.diagnosis.as_ref().filter(|diagnosis| !diagnosis.culprits.is_empty())?;
            Some((test.verdict, diagnosis.cause, diagnosis.culprits.clone()))
        };
        let mut groups: Vec<Vec<&TestReport>> = Vec::new();
        for test in self.findings() {
            match key(test).and_then(|shared| groups.iter_mut().find(|group| key(group[0]).as_ref() == Some(&shared))) {
                Some(group) => group.push(test),
                None => groups.push(vec![test]),
            }
        }
        groups
    }

    pub fn exit(&self) -> Exit {
        let any = |verdict| self.with_verdict(verdict).any(|test| !test.advisory);
        match self.stopped {
            Some(Stop::Interrupted) => Exit::Interrupted,
            _ if any(Verdict::Flaky) => Exit::Found,
            _ if any(Verdict::Broken) => Exit::Broken,
            Some(Stop::Error) => Exit::Incomplete,
            _ if any(Verdict::NotRun) => Exit::Incomplete,
            _ => Exit::Clean,
        }
    }
}
