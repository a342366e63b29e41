//! `history import`: JUnit files from any CI, hunts' reports, and other histories.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use crate::exit::{Exit, Problem};
use crate::history::Project;
use crate::history::{History, Kept, Origin, Recording, Run};
use crate::junit::Results;
use crate::report::{Report, folder};
use crate::runners::read_junit;
use crate::team::results;
use crate::{git, text};

/// An import of more results is written in parts, so that memory stays bounded and a gate never waits long.
const MOST_HELD: usize = 1_000_000;
const COMMIT_PROPERTIES: &[&str] = &["commit", "git.commit", "git.commit.id", "git_commit", "git.sha", "github_sha"];

const EXAMPLES: &str = "\
Examples:
  cargo deflake history import junit.xml --commit HEAD   one run
  cargo deflake history import artifacts                 every JUnit file in a folder";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ImportArgs {
    /// JUnit XML files or folders of them, hunts' output folders, or other history.db files
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The commit that the JUnit files were run on [default: one named in the file or its path]
    #[arg(long, value_name = "REV")]
    commit: Option<String>,
    /// A name for the machine that they ran on [default: the host named in the file]
    #[arg(long, value_name = "NAME")]
    machine: Option<String>,
}

pub fn run(args: &ImportArgs, project: &Project) -> Result<Exit> {
    let mut history = project.history_to_write()?;
    let (mut recordings, mut files) = (Vec::new(), Vec::new());
    for path in &args.paths {
        if let Some(hunt) = hunt_folder(path) {
            recordings.push(Recording::of_hunt(&Report::load(hunt)?, args.machine.clone()));
        } else if path.extension().is_some_and(|ending| ending == "db") && path.is_file() {
            recordings.extend(History::existing(path, project.keep_days())?.view()?.recordings()?);
        } else {
            files.extend(results::files_in(path)?);
        }
    }
    let commit = args.commit.as_deref().map(|revision| resolve(&project.root, revision)).transpose()?;
    let (mut totals, mut runs) = (Totals::default(), Runs::default());
    for file in files {
        let recording = read(&file, commit.clone(), args, project)?;
        let is_known = history.has(recording.digests[0])?;
        recordings.extend(runs.take(&file, recording, is_known));
        if recordings.iter().map(|recording| recording.samples.len()).sum::<usize>() >= MOST_HELD {
            totals.write(&mut history, &std::mem::take(&mut recordings))?;
        }
    }
    recordings.extend(runs.open.into_iter().chain(runs.repeats));
    totals.write(&mut history, &recordings)?;
    text::print(&totals.summary(project.keep_days()));
    Ok(Exit::Clean)
}

fn read(file: &Path, commit: Option<String>, args: &ImportArgs, project: &Project) -> Result<Recording> {
    let results = read_junit(file)?;
    let run = Run {
        source: Origin::Import,
        // A file with no time in it keeps its place among the others by its own.
        started: results::modified(file).filter(|_| results.started.is_none()).unwrap_or_else(Timestamp::now),
        seconds: 0.0,
        commit: commit.or_else(|| named_commit(&project.root, file, &results)),
        machine: args.machine.clone().or(results.host.clone()).unwrap_or_else(|| "unknown".to_owned()),
        seed: None,
    };
    Ok(Recording::of_junit(&results, run))
}

fn hunt_folder(path: &Path) -> Option<&Path> {
    match path.file_name() {
        Some(name) if name == folder::REPORT => path.parent(),
        _ => path.join(folder::REPORT).is_file().then_some(path).filter(|path| Report::load(path).is_ok()),
    }
}

/// A hash stands even if this clone lacks the commit, as a shallow one does.
fn resolve(root: &Path, revision: &str) -> Result<String, Problem> {
    let is_hash = revision.len() >= 7 && revision.bytes().all(|byte| byte.is_ascii_hexdigit());
    (in_repository(root, revision).or_else(|| is_hash.then(|| revision.to_ascii_lowercase())))
        .ok_or_else(|| Problem::Usage(format!("--commit {revision} is neither a hash nor a commit of this repository")))
}

fn in_repository(root: &Path, revision: &str) -> Option<String> {
    git::ask(root, &["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{revision}^{{commit}}")])
}

fn named_commit(root: &Path, file: &Path, results: &Results) -> Option<String> {
    let is_commit = |name: &str| COMMIT_PROPERTIES.iter().any(|known| name.eq_ignore_ascii_case(known));
    let property = results.properties.iter().filter(|(name, _)| is_commit(name));
    property.filter_map(|(_, value)| resolve(root, value).ok()).next().or_else(|| {
        let path = file.to_string_lossy();
        let words = path.rsplit(|c: char| !c.is_ascii_alphanumeric());
        let mut hashes = words.filter(|word| word.len() >= 7 && word.bytes().all(|byte| byte.is_ascii_hexdigit()));
        hashes
            .find_map(|hash| if hash.len() == 40 { Some(hash.to_ascii_lowercase()) } else { in_repository(root, hash) })
    })
}

/// Surefire and Gradle write a file for each class. Files of one folder and one hour that share no test are one run.
#[derive(Default)]
struct Runs {
    /// The run that the next file may join, with its folder and its tests.
    open: Option<Recording>,
    folder: Option<PathBuf>,
    held: HashSet<String>,
    digests: HashSet<i64>,
    /// Files that repeat an earlier one. They must be written after it.
    repeats: Vec<Recording>,
}

impl Runs {
    /// Gives the run that this file shows to be complete.
    fn take(&mut self, file: &Path, recording: Recording, is_known: bool) -> Option<Recording> {
        if is_known {
            return Some(recording);
        }
        if !self.digests.insert(recording.digests[0]) {
            self.repeats.push(recording);
            return None;
        }
        let ids: Vec<_> = recording.samples.iter().map(|sample| sample.id.clone()).collect();
        let joins = |Recording { run, .. }: &&mut Recording| {
            self.folder.as_deref() == file.parent()
                && (run.commit == recording.run.commit && run.machine == recording.run.machine)
                && run.started.duration_since(recording.run.started).abs() < SignedDuration::from_hours(1)
                && !ids.iter().any(|id| self.held.contains(id))
        };
        let mut complete = None;
        match self.open.as_mut().filter(joins) {
            Some(run) => run.absorb(recording),
            None => {
                (self.folder, self.held) = (file.parent().map(Path::to_owned), HashSet::new());
                complete = self.open.replace(recording);
            }
        }
        self.held.extend(ids);
        complete
    }
}

#[derive(Default)]
struct Totals {
    runs: usize,
    results: usize,
    retried: usize,
    unplaced: usize,
    already: usize,
    too_old: usize,
}

impl Totals {
    fn write(&mut self, history: &mut History, recordings: &[Recording]) -> Result<()> {
        for (Recording { run, samples, .. }, kept) in recordings.iter().zip(history.record(recordings)?) {
            match kept {
                Kept::Already => self.already += 1,
                Kept::TooOld => self.too_old += 1,
                Kept::New => {
                    self.runs += 1;
                    self.results += samples.len();
                    self.retried += samples.iter().filter(|it| it.plain.failures > 0 && it.plain.passes() > 0).count();
                    self.unplaced += usize::from(run.commit.is_none() && run.source == Origin::Import);
                }
            }
        }
        Ok(())
    }

    fn summary(&self, keep_days: u16) -> String {
        let (runs, results) = (text::count(self.runs, "run"), text::count(self.results, "result"));
        let mut lines =
            vec![format!("imported {runs} with {results}; {} both passed and failed within a run", self.retried)];
        let mut note = |number: usize, line: &str| lines.extend((number > 0).then(|| format!("{number} {line}")));
        note(self.already, "already in the history");
        note(self.too_old, &format!("older than {keep_days} days, so not kept; see `keep-days` in [history]"));
        note(
            self.unplaced,
            "with no commit, so only retries inside a run can show a flake; import again with --commit REV",
        );
        lines.join("\n")
    }
}
