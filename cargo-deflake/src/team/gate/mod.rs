//! `cargo deflake gate`: CI's test step.

mod foreign;
mod judge;
mod own;
mod replays;
mod show;
mod wholeness;

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::Timestamp;

use self::judge::{Judged, Seen};
use self::show::Verdicts;
use super::admit::Admitted;
use super::quarantine::review;
use crate::ci;
use crate::exit::Exit;
use crate::history::Project;
use crate::history::project;
use crate::history::{History, Origin, Recording, Run, Sample};
use crate::quarantine::Quarantine;
use crate::report::folder::OutArgs;
use crate::work_copy::sandbox::SandboxFlags;

const EXAMPLES: &str = "\
Examples:
  cargo deflake gate                     run every test once
  cargo deflake gate --seed 7            repeat an earlier run's order and entropy
  cargo deflake gate --junit junit.xml   judge another runner's results
  cargo deflake gate --junit junit.xml --run 'npm test'
                                         run that runner too, and judge its exit code";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct GateArgs {
    #[command(flatten)]
    foreign: foreign::ForeignArgs,
    /// Refuse tests that have no record in deflake-admitted.toml
    #[arg(long)]
    require_admission: bool,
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
    /// Tests that the team's own run has and this one lacks, and why.
    left_out: Vec<String>,
    notes: Vec<String>,
    /// The units that no filter left a test out of.
    whole_units: Vec<String>,
}

impl Observed {
    fn new(run: Run) -> Observed {
        let (digests, tests, troubles, left_out, notes, whole_units) = Default::default();
        Observed { run, digests, tests, troubles, left_out, notes, whole_units }
    }

    fn recording(&self) -> Recording {
        let sample = |seen: &Seen| Sample { plain: seen.sample.plain + seen.checks, ..seen.sample.clone() };
        let recording = Recording::once(self.run.clone(), self.tests.iter().map(sample).collect());
        if self.digests.is_empty() { recording } else { Recording { digests: self.digests.clone(), ..recording } }
    }
}

pub fn run(args: GateArgs) -> Result<Exit> {
    if args.own.no_network {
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
    let run = Run { source: Origin::Gate, started, seconds: 0.0, commit, machine, seed: None };
    let mut observed = if args.foreign.junit.is_empty() {
        own::observe(&args.own, run, &project, &quarantine, &history)?
    } else {
        let written = args.foreign.written()?;
        foreign::observe(&args.foreign, &written, run, &project, &quarantine, &history.view()?)?
    };
    notes.append(&mut observed.notes);
    if let Err(error) = history.record(&[observed.recording()]) {
        notes.push(format!("this run was not recorded: {error:#}"));
    }
    notes.extend(quarantine_notes(&observed, &quarantine, &project, &history)?);
    let (seed, Observed { tests, troubles, left_out, .. }) = (observed.run.seed, observed);
    let tests = judge_all(tests, &quarantine, admitted.as_ref(), &history)?;
    let verdicts = Verdicts { tests, troubles, left_out, notes, seed };
    ci::print(&verdicts.terminal());
    ci::publish(&project.root, &verdicts.markdown(), &verdicts.annotations());
    Ok(verdicts.exit())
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
    let entries =
        observed.tests.iter().flat_map(|Seen { sample, .. }| list.covering(&sample.id, sample.file.as_deref()));
    let here: BTreeSet<_> = entries.map(|entry| &entry.subject).collect();
    let note = |review::Review { entry, state, note, .. }| {
        let is_here = here.contains(&entry.subject);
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
