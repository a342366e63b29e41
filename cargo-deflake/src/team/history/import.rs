//! `history import`: JUnit files from any CI, hunts' reports, and other histories.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use crate::exit::{Exit, Problem};
use crate::history::Project;
use crate::history::{History, Kept, Recording, Run, Source};
use crate::junit::Results;
use crate::report::{Report, folder};
use crate::runners::read_junit;
use crate::team::results;
use crate::{git, text};

const COMMIT_PROPERTIES: &[&str] = &["commit", "git.commit", "git.commit.id", "git_commit", "git.sha", "github_sha"];

#[derive(clap::Args)]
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
    let mut read = Vec::new();
    for file in files {
        let results = read_junit(&file)?;
        let run = Run {
            source: Source::Import,
            // A file with no time in it keeps its place among the others by its own.
            started: results::modified(&file).filter(|_| results.started.is_none()).unwrap_or_else(Timestamp::now),
            seconds: 0.0,
            commit: commit.clone().or_else(|| named_commit(&project.root, &file, &results)),
            machine: args.machine.clone().or(results.host.clone()).unwrap_or_else(|| "unknown".to_owned()),
            seed: None,
        };
        read.push((file, Recording::of_junit(&results, run)));
    }
    recordings.extend(into_runs(read, &history)?);
    let kept = history.record(&recordings)?;
    text::print(&summary(&recordings, &kept, project.keep_days()));
    Ok(Exit::Clean)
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
fn into_runs(files: Vec<(PathBuf, Recording)>, history: &History) -> Result<Vec<Recording>> {
    let (mut runs, mut known) = (Vec::<Recording>::new(), Vec::new());
    let (mut folder, mut held, mut digests) = (None, HashSet::new(), HashSet::new());
    for (file, recording) in files {
        if !digests.insert(recording.digests[0]) || history.has(recording.digests[0])? {
            known.push(recording);
            continue;
        }
        let ids: Vec<_> = recording.samples.iter().map(|sample| sample.id.clone()).collect();
        let this_folder = file.parent().map(Path::to_owned);
        let joins = |Recording { run, .. }: &&mut Recording| {
            (folder == this_folder && run.commit == recording.run.commit && run.machine == recording.run.machine)
                && run.started.duration_since(recording.run.started).abs() < SignedDuration::from_hours(1)
                && !ids.iter().any(|id| held.contains(id))
        };
        match runs.last_mut().filter(joins) {
            Some(run) => run.absorb(recording),
            None => {
                (folder, held) = (this_folder, HashSet::new());
                runs.push(recording);
            }
        }
        held.extend(ids);
    }
    runs.append(&mut known);
    Ok(runs)
}

fn summary(recordings: &[Recording], kept: &[Kept], keep_days: u16) -> String {
    let with = |wanted: Kept| recordings.iter().zip(kept).filter(move |(_, kept)| **kept == wanted).map(|(one, _)| one);
    let samples = || with(Kept::New).flat_map(|recording| &recording.samples);
    let retried = samples().filter(|sample| sample.plain.failures > 0 && sample.plain.passes() > 0).count();
    let mut lines = vec![format!(
        "imported {} with {}; {retried} both passed and failed within a run",
        text::count(with(Kept::New).count(), "run"),
        text::count(samples().count(), "result"),
    )];
    let mut note = |number: usize, line: String| lines.extend((number > 0).then(|| format!("{number} {line}")));
    note(with(Kept::Already).count(), "already in the history".to_owned());
    note(with(Kept::TooOld).count(), format!("older than {keep_days} days, so not kept; see `keep-days` in [history]"));
    let unplaced = |recording: &&Recording| recording.run.commit.is_none() && recording.run.source == Source::Import;
    note(
        with(Kept::New).filter(unplaced).count(),
        "with no commit, so only retries inside a run can show a flake; import again with --commit REV".to_owned(),
    );
    lines.join("\n")
}
