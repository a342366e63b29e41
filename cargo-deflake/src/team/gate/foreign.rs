//! `gate --junit`: takes another runner's results, and its exit code if that is known.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::Result;

use super::judge::Seen;
use super::{Observed, wholeness};
use crate::exit::Problem;
use crate::history::Project;
use crate::history::{Recording, Run, Sample, View};
use crate::model::Status;
use crate::quarantine::Quarantine;
use crate::runners::read_junit;
use crate::team::results;
use crate::{sys, text};

/// From here on, a shell's exit codes mean that a command could not start or was killed.
const SHELLS_OWN_CODES: i32 = 126;
/// make gives this for any recipe that fails.
const MAKES_CODE: i32 = 2;

#[derive(clap::Args)]
#[group(id = "foreign")]
pub struct ForeignArgs {
    /// Judge these JUnit XML files, or folders of them, instead of running the tests
    #[arg(long, value_name = "PATH", num_args = 1.., conflicts_with_all = ["names", "skip"])]
    pub junit: Vec<PathBuf>,
    /// First run this shell command, which writes them, and judge its exit code too
    #[arg(long, value_name = "COMMAND", requires = "junit")]
    run: Option<String>,
    /// The exit code of the command that wrote them
    #[arg(long, value_name = "N", requires = "junit", conflicts_with = "run", allow_negative_numbers = true)]
    exit_code: Option<i32>,
    /// The results are meant to hold only some of the tests that ran on this commit before
    #[arg(long, requires = "junit")]
    partial: bool,
}

/// The files of one run, and how the command that wrote them ended.
pub struct Written {
    files: Vec<PathBuf>,
    code: Option<i32>,
}

impl ForeignArgs {
    /// Runs the team's command, if there is one.
    pub fn written(&self) -> Result<Written> {
        let files = || self.junit.iter().map(|path| results::files_in(path));
        let Some(script) = &self.run else {
            return Ok(Written { files: files().collect::<Result<Vec<_>, _>>()?.concat(), code: self.exit_code });
        };
        let stamp = |file: &Path| fs::metadata(file).and_then(|file| file.modified()).ok();
        let old: HashSet<_> = files().flatten().flatten().map(|file| (stamp(&file), file)).collect();
        let status = run_to_end(script)?;
        let no_results = |why: String| Problem::Incomplete(format!("the command ended ({status}), and {why}"));
        let mut files = files().collect::<Result<Vec<_>, _>>().map_err(|error| no_results(error.to_string()))?.concat();
        // Gradle leaves the files of a module that is up to date, so those count if the command succeeded.
        let is_new = |file: &PathBuf| file.exists() && !old.contains(&(stamp(file), file.clone()));
        let is_gradles = |file: &Path| {
            file.exists()
                && file.components().any(|part| part.as_os_str() == "test-results")
                && file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"TEST-"))
        };
        files.retain(|file| is_new(file) || (status.success() && is_gradles(file)));
        anyhow::ensure!(!files.is_empty(), no_results("wrote no results".to_owned()));
        Ok(Written { files, code: Some(status.code().unwrap_or(-1)) })
    }
}

fn run_to_end(script: &str) -> Result<ExitStatus> {
    sys::catch_interrupts();
    let mut command = sys::shell(script);
    // Without it, jest-junit leaves out a file that does not load.
    command.env("JEST_JUNIT_REPORT_TEST_SUITE_ERRORS", "true");
    let mut child = sys::spawn(&mut command)?;
    while !child.pump(&mut |_, _| {})? {
        if let Err(interrupted) = sys::check_interrupt() {
            sys::stop(child, &mut |child| child.pump(&mut |_, _| {}).map(|_| false));
            return Err(interrupted.into());
        }
    }
    Ok(child.release()?)
}

pub fn observe(
    args: &ForeignArgs,
    written: &Written,
    run: Run,
    project: &Project,
    quarantine: &Quarantine,
    view: &View,
) -> Result<Observed> {
    let (mut observed, failure_codes) = read(&written.files, run, project)?;
    // Most JUnit files name no source file, but a hunt may have.
    for Seen { sample, .. } in observed.tests.iter_mut().filter(|seen| seen.sample.file.is_none()) {
        sample.file = view.find(&sample.id).and_then(|known| known.file.clone());
    }
    let samples = observed.tests.iter().map(|seen| &seen.sample);
    let failed: Vec<&Sample> = samples.filter(|sample| sample.plain.runs > 0 && sample.plain.passes() == 0).collect();
    let is_explained = |code: i32| {
        let is_usual = |usual: &Option<i32>| usual.map_or((1..SHELLS_OWN_CODES).contains(&code), |usual| usual == code);
        let is_makes = code == MAKES_CODE
            && args.run.as_deref().is_some_and(|script| script.split_whitespace().any(|word| word == "make"));
        code == 0 || (!failed.is_empty() && (is_makes || failure_codes.iter().any(is_usual)))
    };
    let is_excused = |sample: &&Sample| quarantine.covers(&sample.id, sample.file.as_deref()).is_some();
    let seems_green = failed.iter().all(is_excused) && observed.troubles.is_empty();
    let bad_code = written.code.filter(|&code| seems_green && !is_explained(code));
    if args.run.is_none() {
        wholeness::refuse_stale(&observed, view)?;
    }
    if seems_green && bad_code.is_none() && !args.partial {
        wholeness::refuse_early_stop(&observed, &failed, view)?;
        wholeness::refuse_part(&observed, view)?;
    }
    if seems_green && bad_code.is_none() && written.code.is_some_and(|code| code != 0) {
        let note = "the command's exit code is put down to the quarantined tests; another fault with the same code, such as a coverage threshold, would be hidden";
        observed.notes.push(note.to_owned());
    }
    let why = if failed.is_empty() { "no test in its results failed" } else { "failed tests do not give that code" };
    observed
        .troubles
        .extend(bad_code.map(|code| ("the command".to_owned(), format!("it exited with {code}, and {why}"))));
    Ok(observed)
}

/// Also gives the exit code that the runner of each file has for failed tests.
fn read(files: &[PathBuf], run: Run, project: &Project) -> Result<(Observed, HashSet<Option<i32>>)> {
    let mut observed = Observed::new(run);
    let (mut whole, mut digests, mut codes) = (None::<Recording>, HashSet::new(), HashSet::new());
    for file in files {
        let results = read_junit(file)?;
        if let Some(shortfall) = &results.shortfall {
            return Err(Problem::Incomplete(format!("{} is cut short: {shortfall}", file.display())).into());
        }
        observed.troubles.extend(results.errors.iter().cloned());
        let mut recording = Recording::of_junit(&results, observed.run.clone());
        if !digests.insert(recording.digests[0]) {
            continue;
        }
        codes.insert(results.failure_code);
        recording.samples.clear();
        match &mut whole {
            Some(whole) => whole.absorb(recording),
            None => whole = Some(recording),
        }
        observed.tests.extend(results.cases.iter().map(|case| Seen {
            sample: Sample {
                file: case.file.as_deref().map(|file| project.rebased(&project.root, file)),
                ..Sample::of_case(case)
            },
            skipped: case.status == Status::Skipped && case.reruns.is_empty(),
            output: case.failure().map(|(_, output)| output.to_owned()).unwrap_or_default(),
            ..Seen::default()
        }));
    }
    match whole {
        Some(whole) if observed.tests.iter().any(|test| !test.skipped) || !observed.troubles.is_empty() => {
            Ok((Observed { run: whole.run, digests: whole.digests, ..observed }, codes))
        }
        _ => {
            let paths: Vec<_> = files.iter().map(|path| path.display().to_string()).collect();
            Err(Problem::NoSuite(format!("no test ran in {}", text::some_of(&paths, 3))).into())
        }
    }
}
