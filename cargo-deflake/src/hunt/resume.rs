//! `runs/resume.jsonl`: a line that names the code, then each finished trial in full, so that a later hunt of the same
//! code can count those trials and not run them again.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::pool::{self, Task};
use super::{Hunt, Plan};
use crate::exec::{Run, Step};
use crate::exit::Problem;
use crate::locks::Locked;
use crate::model::{Failure, Kind, Outcome, Status, Trial, Unit, seed};
use crate::probe::Touch;
use crate::report::folder::OutFolder;
use crate::runners::Suite;
use crate::text;

const FILE: &str = "runs/resume.jsonl";
const FORMAT: u32 = 1;
/// Data files are left out, since a test that was interrupted may have been editing one.
const CODE: &[&str] = &[
    "rs", "py", "go", "js", "jsx", "mjs", "cjs", "ts", "tsx", "c", "cc", "cpp", "h", "sh", "sql", "toml", "lock",
    "mod", "mts", "cts", "vue", "svelte", "rb", "java", "kt", "kts", "scala", "gradle", "groovy", "cs", "fs", "php",
    "swift", "ex", "exs", "erl", "hs", "ml", "pl", "pm", "t", "lua", "dart", "zig", "hpp", "bats", "cmake", "ini",
    "cfg",
];

const MANIFESTS: &[&str] = &["package.json", "pom.xml", "Makefile", "Gemfile", "CMakeLists.txt"];

/// What must be the same for a hunt to go on where another stopped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Header {
    format: u32,
    version: String,
    seed: u64,
    code: u64,
    choice: u64,
    #[serde(skip)]
    resumes: bool,
}

/// Makes `plan` one that is saved as it goes, and with `resumes` one that continues what `out` holds.
pub fn prepare(plan: &mut Plan, suite: &Suite, out: &OutFolder, resumes: bool, has_seed: bool) -> Result<()> {
    let tests = suite.units.iter().flat_map(|unit| &unit.tests);
    let tests = tests.fold(0, |all, test| seed::hash::mix(all, test.key ^ u64::from(test.skipped.is_some())));
    let flags = format!("{:?} {:?}", plan.selection, plan.shard.map(|shard| shard.to_string()));
    let (version, choice) = (env!("CARGO_PKG_VERSION").to_owned(), seed::derive(tests, &flags, 0));
    let mut header = Header { format: FORMAT, version, seed: plan.seed, code: digest(&suite.root), choice, resumes };
    if resumes {
        let refuse =
            |why: &str| Problem::Usage(format!("cannot resume: {why}; without --resume the hunt starts afresh"));
        let first = File::open(out.path().join(FILE)).ok().and_then(|file| BufReader::new(file).lines().next()?.ok());
        let saved: Option<Header> = first.and_then(|line| serde_json::from_str(&line).ok());
        let saved = saved.ok_or_else(|| refuse(&format!("{} holds no hunt", out.path().display())))?;
        let changes = [
            ((saved.format, &saved.version) != (FORMAT, &header.version), "another version of deflake began that hunt"),
            (saved.code != header.code, "the code or the settings have changed since that hunt"),
            (saved.choice != header.choice, "that hunt chose other tests, or built them with other flags"),
            (has_seed && saved.seed != plan.seed, &format!("that hunt had --seed {}", saved.seed)),
        ];
        changes.into_iter().try_for_each(|(has_changed, why)| if has_changed { Err(refuse(why)) } else { Ok(()) })?;
        (plan.seed, header.seed) = (saved.seed, saved.seed);
    }
    plan.checkpoint = Some(header);
    Ok(())
}

/// Of the names and contents of the project's source files, committed or not.
fn digest(root: &Path) -> u64 {
    let mut walk = ignore::WalkBuilder::new(root);
    walk.hidden(false).require_git(false).parents(false).git_global(false).filter_entry(|entry| {
        let is_made = || ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|mark| entry.path().join(mark).exists());
        let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
        !(is_folder && (entry.file_name() == ".git" || entry.file_name() == "node_modules" || is_made()))
    });
    let is_code = |path: &PathBuf| {
        path.extension().is_some_and(|kind| CODE.iter().any(|code| kind == *code))
            || MANIFESTS.iter().any(|name| path.ends_with(name))
    };
    let files = walk.build().flatten().map(ignore::DirEntry::into_path).filter(is_code).filter(|path| path.is_file());
    files.fold(0, |all: u64, path| {
        let content = seed::hash::name(&fs::read(&path).unwrap_or_default());
        all.wrapping_add(seed::derive(content, &path.strip_prefix(root).unwrap_or(&path).to_string_lossy(), 0))
    })
}

#[derive(Default)]
pub struct Checkpoint {
    file: Option<(Mutex<File>, PathBuf)>,
    done: OnceLock<HashSet<u64>>,
}

#[derive(Serialize, Deserialize)]
struct Line {
    key: u64,
    kind: Option<Kind>,
    is_plain: bool,
    was_quiet: bool,
    runs: Vec<Saved>,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    trial: Trial,
    /// With times in microseconds.
    outcomes: Vec<(usize, Status, u64, Option<Box<Failure>>)>,
    /// Twice the test, plus one where it finished.
    timeline: Vec<usize>,
    touches: Vec<Touch>,
    unattributed: Option<(Vec<usize>, Failure)>,
    trouble: Option<String>,
    micros: u64,
}

impl Checkpoint {
    pub fn open(out: &OutFolder, plan: &Plan) -> Result<Checkpoint> {
        let Some(header) = &plan.checkpoint else { return Ok(Checkpoint::default()) };
        if !header.resumes {
            out.write(FILE, |file| Ok(writeln!(file, "{}", serde_json::to_string(header)?)?))?;
        }
        let path = out.path().join(FILE);
        let file =
            File::options().append(true).open(&path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Checkpoint { file: Some((Mutex::new(file), path)), done: OnceLock::new() })
    }

    /// How many trials were taken over from an earlier hunt.
    pub fn resumed(&self) -> usize {
        self.done.get().map_or(0, HashSet::len)
    }

    pub fn has(&self, task: &Task) -> bool {
        !task.is_bare && self.done.get().is_some_and(|done| done.contains(&key(&task.trial)))
    }

    pub fn save(&self, task: &Task, runs: &[Run], was_quiet: bool) -> Result<()> {
        let is_whole = !task.is_bare && !runs.iter().any(|run| run.was_cut_short);
        let Some((file, path)) = self.file.as_ref().filter(|_| is_whole) else { return Ok(()) };
        let (key, runs) = (key(&task.trial), runs.iter().map(Saved::of).collect());
        let mut bytes = serde_json::to_vec(&Line { key, kind: task.kind, is_plain: task.is_plain, was_quiet, runs })?;
        bytes.push(b'\n');
        let mut file = file.locked();
        file.write_all(&bytes).with_context(|| format!("cannot write {}", path.display()))
    }
}

/// Counts the saved trials, if this hunt resumes one. Returns the time that they took.
pub fn restore(hunt: &Hunt) -> Result<Duration> {
    let resumes = hunt.plan.checkpoint.as_ref().is_some_and(|header| header.resumes);
    let Some((file, path)) = hunt.checkpoint.file.as_ref().filter(|_| resumes) else { return Ok(Duration::ZERO) };
    let (mut done, mut time) = (HashSet::new(), Duration::ZERO);
    for bytes in BufReader::new(File::open(path)?).split(b'\n').skip(1) {
        // A line that a kill cut short, or that is damaged, only means that its trial runs again.
        let Ok(Line { key, kind, is_plain, was_quiet, runs }) = serde_json::from_slice(&bytes?) else { continue };
        let runs: Option<Vec<Run>> = runs.into_iter().map(|saved| saved.into_run(hunt.units())).collect();
        let Some(runs) = runs.filter(|runs| !runs.is_empty() && done.insert(key)) else { continue };
        time += runs.iter().filter(|_| is_plain).map(|run| run.elapsed).sum();
        pool::record(hunt, &Task { kind, is_plain, ..Task::plain(runs[0].trial.clone()) }, &runs, was_quiet)?;
    }
    file.locked().write_all(b"\n")?;
    for test in hunt.quarry() {
        let mut ledger = hunt.ledger();
        ledger.entry_mut(test).resumed = [ledger.entry(test).plain, ledger.entry(test).provoked];
    }
    let note = format!("resumed a hunt, and kept its {}", text::count(done.len(), "finished trial"));
    hunt.progress.say(&note);
    hunt.ledger().notes.insert(note);
    hunt.checkpoint.done.get_or_init(|| done);
    Ok(time)
}

/// The number of threads is left out, since a budget changes it for the first run.
fn key(trial: &Trial) -> u64 {
    let tests = trial.tests.iter().fold(trial.unit as u64, |all, &test| seed::hash::mix(all, test as u64));
    seed::derive(trial.seed, &trial.conditions.iter().map(ToString::to_string).collect::<String>(), tests)
}

impl Saved {
    fn of(run: &Run) -> Saved {
        let outcome = |it: &Outcome| (it.test, it.status, it.duration.as_micros() as u64, it.failure.clone());
        let step = |step: &Step| match *step {
            Step::Started(test) => 2 * test,
            Step::Finished(test) => 2 * test + 1,
        };
        Saved {
            trial: run.trial.clone(),
            outcomes: run.outcomes.iter().map(outcome).collect(),
            timeline: run.timeline.iter().map(step).collect(),
            touches: run.touches.clone(),
            unattributed: run.unattributed.clone(),
            trouble: run.trouble.clone(),
            micros: run.elapsed.as_micros() as u64,
        }
    }

    /// `None` if it speaks of tests that are not there.
    fn into_run(self, units: &[Unit]) -> Option<Run> {
        let Saved { trial, outcomes, timeline, touches, unattributed, trouble, micros } = self;
        let listed = trial.tests.iter().chain(&trial.earlier).chain(unattributed.iter().flat_map(|(tests, _)| tests));
        let named = listed.copied().chain(outcomes.iter().map(|it| it.0)).chain(timeline.iter().map(|step| step / 2));
        let is_sound = named.max()? < units.get(trial.unit)?.tests.len() && trial.threads > 0;
        let outcome = |(test, status, micros, failure)| Outcome {
            test,
            status,
            duration: Duration::from_micros(micros),
            failure,
        };
        let step =
            |step: usize| if step.is_multiple_of(2) { Step::Started(step / 2) } else { Step::Finished(step / 2) };
        is_sound.then(|| Run {
            outcomes: outcomes.into_iter().map(outcome).collect(),
            timeline: timeline.into_iter().map(step).collect(),
            touches,
            unattributed,
            trouble,
            elapsed: Duration::from_micros(micros),
            ..Run::empty(trial)
        })
    }
}
