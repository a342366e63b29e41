//! `cargo deflake gate`: CI's test step.

mod foreign;
mod judge;
mod own;
mod show;

use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;

use self::judge::{Judged, Ruling, Seen};
use self::show::Verdicts;
use super::admit::Admitted;
use super::quarantine::review;
use crate::ci;
use crate::exit::Exit;
use crate::history::Project;
use crate::history::project;
use crate::history::{History, Recording, Run, Sample, Source};
use crate::quarantine::Quarantine;
use crate::report::folder::OutArgs;
use crate::workshop::sandbox::SandboxFlags;

const EXAMPLES: &str = "\
Examples:
  cargo deflake gate                     run every test once
  cargo deflake gate --seed 7            repeat an earlier run's order and entropy
  cargo deflake gate --junit junit.xml   judge another runner's results";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct GateArgs {
    /// Judge these JUnit XML files, or folders of them, instead of running the tests
    #[arg(long, value_name = "PATH", num_args = 1.., conflicts_with_all = ["names", "skip"])]
    junit: Vec<PathBuf>,
    /// Refuse tests that have no record in deflake-admitted.toml
    #[arg(long)]
    require_admission: bool,
    /// Leave builds, hooks and tests only loopback (Linux)
    #[arg(long, conflicts_with = "junit")]
    no_network: bool,
    #[command(flatten)]
    out: OutArgs,
    #[command(flatten)]
    own: own::OwnArgs,
}

/// One run of the suite, by us or by another runner.
struct Observed {
    run: Run,
    /// Of the files that it was read from.
    digests: Vec<i64>,
    tests: Vec<Seen>,
    /// Each unit whose process failed outside any test, and how.
    troubles: Vec<(String, String)>,
    /// The units that no filter left a test out of.
    whole_units: Vec<String>,
}

impl Observed {
    fn new(run: Run) -> Observed {
        Observed { run, digests: Vec::new(), tests: Vec::new(), troubles: Vec::new(), whole_units: Vec::new() }
    }

    fn recording(&self) -> Recording {
        let sample = |seen: &Seen| Sample { plain: seen.sample.plain + seen.checks, ..seen.sample.clone() };
        let recording = Recording::once(self.run.clone(), self.tests.iter().map(sample).collect());
        if self.digests.is_empty() { recording } else { Recording { digests: self.digests.clone(), ..recording } }
    }
}

pub fn run(args: GateArgs) -> Result<Exit> {
    if args.no_network {
        SandboxFlags { no_network: true, snapshot: None }.begin()?;
    }
    let project = Project::at(&args.own.selection.start(), &args.out)?;
    let quarantine = Quarantine::load(&project.root)?;
    let admitted = args.require_admission.then(|| Admitted::required(&project.root)).transpose()?;
    let mut notes = Vec::new();
    // The tests decide whether a build is red. A history that cannot be used does not.
    let mut history = project.history_to_write().or_else(|error| {
        notes.push(format!("this run is judged without the history, and not recorded: {error:#}"));
        History::in_memory()
    })?;
    let (started, commit, machine) = (Timestamp::now(), project.revision(), project::machine());
    let run = Run { source: Source::Gate, started, seconds: 0.0, commit, machine, seed: None };
    let observed = match args.junit.as_slice() {
        [] => own::observe(&args.own, run, &project, &quarantine, &history)?,
        paths => foreign::observe(paths, run, &project, &quarantine, &history.view()?)?,
    };
    if let Err(error) = history.record(&[observed.recording()]) {
        notes.push(format!("this run was not recorded: {error:#}"));
    }
    notes.extend(quarantine_notes(&observed, &quarantine, &project, &history)?);
    let (seed, troubles) = (observed.run.seed, observed.troubles);
    let verdicts =
        Verdicts { tests: judge_all(observed.tests, &quarantine, admitted.as_ref(), &history)?, troubles, notes, seed };
    ci::print(&verdicts.terminal());
    ci::publish(&project.root, &verdicts.markdown(), &verdicts.annotations());
    Ok(match verdicts.tests.first().map(|worst| worst.ruling) {
        _ if !verdicts.troubles.is_empty() => Exit::Found,
        Some(worst) if worst.is_refusal() => Exit::Found,
        Some(Ruling::NotRun) => Exit::Incomplete,
        _ => Exit::Clean,
    })
}

fn judge_all(
    tests: Vec<Seen>,
    quarantine: &Quarantine,
    admitted: Option<&Admitted>,
    history: &History,
) -> Result<Vec<Judged>> {
    let view = history.view()?;
    let judge = |seen: Seen| {
        let Sample { id, file, plain, .. } = &seen.sample;
        let entry = quarantine.covers(id, file.as_deref()).cloned();
        let known = (plain.failures > 0).then(|| view.find(id)).flatten();
        let record = known.map(|known| view.record(known)).transpose()?.flatten();
        let ruling = judge::rule(&seen, entry.is_some(), record.as_ref(), admitted);
        Ok(Judged { seen, ruling, entry, record })
    };
    let mut judged = tests.into_iter().map(judge).collect::<Result<Vec<_>>>()?;
    judged.sort_by_key(|test| test.ruling);
    Ok(judged)
}

fn quarantine_notes(
    observed: &Observed,
    list: &Quarantine,
    project: &Project,
    history: &History,
) -> Result<Vec<String>> {
    let note = |review::Review { entry, state, note }| {
        let is_here = observed.tests.iter().any(|Seen { sample, .. }| entry.covers(&sample.id, sample.file.as_deref()));
        let subject = &entry.subject;
        let is_in = |unit: &String| subject.name().strip_prefix(unit).is_some_and(|name| name.starts_with("::"));
        match state {
            _ if !is_here && observed.whole_units.iter().any(is_in) => {
                Some(format!("{subject} is in the quarantine, but the suite has no such test"))
            }
            review::State::Gone if !is_here => Some(format!("{subject} is in the quarantine, but {note}")),
            review::State::Candidate | review::State::Release => Some(format!("{subject} may be released: {note}")),
            _ => None,
        }
    };
    Ok(review::all(project, list, &history.view()?)?.into_iter().filter_map(note).collect())
}
