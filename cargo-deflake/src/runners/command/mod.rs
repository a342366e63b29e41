//! Any other test command. It runs whole in each trial, with `{seed}` filled in, and is read through JUnit XML, TAP or
//! its exit code.

mod reports;
mod tap;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::{Decoder, Driver, Event, Job, Launch, Request, Results, Suite};
use crate::exit::Problem;
use crate::hooks::Hooks;
use crate::model::{Abilities, Kind, Language, Status, Test, Unit};
use crate::sys::{self, RunOptions};
use crate::text;
use reports::Reports;

/// Stands for the run as a whole. It fails if the command does and no test in its results has.
const WHOLE: &str = "(the command)";
/// Longer output is still shown, but is not searched for TAP.
const MOST_STDOUT: usize = 64 << 20;
/// The shell's exit codes for a program that cannot be run or found.
const CANNOT_RUN: [i32; 2] = [126, 127];

/// What the command says about one test.
struct Reported {
    name: String,
    status: Status,
    duration: Duration,
    output: String,
}

struct Template {
    folder: PathBuf,
    /// The settings' line for the shell. The words then follow it.
    line: Option<String>,
    words: Vec<String>,
    listed: Arc<HashSet<String>>,
}

/// Reads one run.
struct Reader {
    /// The wanted tests, by name. The whole is always test 0.
    wanted: HashMap<String, usize>,
    /// All that the first run reported, wanted or not.
    listed: Arc<HashSet<String>>,
    reports: Reports,
    stdout: String,
    has_failed_whole: bool,
}

pub fn add_to(suite: &mut Suite, request: Request) -> Result<()> {
    let spec = request.spec;
    if spec.command.is_none() && spec.args.is_empty() {
        let example = crate::program::respelled("cargo deflake --runner command -- rspec --seed {seed}");
        return Err(Problem::Usage(format!("give the command after `--`, or as a suite's `command`: {example}")).into());
    }
    let (folder, line, words) = (spec.folder.clone(), spec.command.clone(), spec.args.clone());
    let mut template = Template { folder, line, words, listed: Arc::default() };
    let mut tests = vec![Test::new(&spec.name, WHOLE)];
    let listed = template.list(request)?;
    template.listed = Arc::new(listed.iter().map(|test| test.name.clone()).collect());
    let test = |reported: Reported| {
        let skipped = (reported.status == Status::Skipped).then(|| "the command skips it".to_owned());
        Test { skipped, ..Test::new(&spec.name, &reported.name) }
    };
    if listed.is_empty() {
        suite
            .notes
            .push(format!("{} wrote no new JUnit XML and printed no TAP, so only its exit code is judged", spec.name));
    }
    tests.extend(listed.into_iter().map(test).filter(|test| request.query.filter.allows(test)));
    if tests.len() == 1 && !request.query.filter.allows(&tests[0]) {
        return Ok(());
    }
    if !template.mentions("{seed}") {
        suite.notes.push(format!("{} has no {{seed}} in it, so deflake cannot vary or replay its order", spec.name));
    }
    let conditions = vec![Kind::Leftover, Kind::Zone, Kind::Locale];
    let abilities = Abilities { runs_whole: true, conditions, start: Abilities::SLOW_START, ..Abilities::default() };
    suite.add(Unit { id: spec.name.clone(), language: Language::Other, tests, abilities }, Box::new(template));
    Ok(())
}

impl Template {
    fn mentions(&self, placeholder: &str) -> bool {
        self.line.iter().chain(&self.words).any(|text| text.contains(placeholder))
    }

    fn prepare(&self, seed: u64, own: &Path) -> Result<(Command, Reports)> {
        let reports = Reports::watch(self.mentions("{junit}"), &self.folder, own)?;
        // Many frameworks take only a positive 32-bit seed, and some take 0 for none.
        let seed = (seed % (i32::MAX as u64) + 1).to_string();
        let junit = reports.path().to_string_lossy();
        let fill = |text: &str, junit: &str| text.replace("{seed}", &seed).replace("{junit}", junit);
        let words: Vec<String> = self.words.iter().map(|word| fill(word, &junit)).collect();
        let mut command = match &self.line {
            Some(line) => {
                let line = fill(line, &text::shell_command(&[&junit]));
                sys::shell(format!("{} {}", line.trim_end(), text::shell_command(&words)).trim_end())
            }
            None => {
                let mut command = Command::new(&words[0]);
                command.args(&words[1..]);
                command
            }
        };
        command.current_dir(&self.folder);
        Ok((command, reports))
    }

    /// The only way to learn a command's tests is to run it.
    fn list(&self, request: Request) -> Result<Vec<Reported>> {
        let (mut command, reports) = self.prepare(0, request.query.scratch.path())?;
        let temp = request.query.scratch.trial_folder()?;
        command.envs(request.variables()).envs(sys::TEMP_VARIABLES.map(|name| (name, temp.path())));
        crate::text::say("running the command once to list its tests");
        let limit = request.query.settings.timeout.map_or(Duration::from_secs(300), |span| span.0);
        let hooks = Hooks::new(request.query.settings, 0);
        let run = || {
            sys::finish(&mut command, RunOptions { limit: Some(limit), ..RunOptions::LISTING }).map_err(|error| {
                if error.is::<Problem>() { error } else { Problem::NoSuite(format!("{error:#}")).into() }
            })
        };
        let finished =
            hooks.around_all(|| hooks.around_run(run)).inspect_err(|_| temp.keep("the command had to be stopped"))?;
        let tests = read(&reports, &finished.stdout).0;
        let refuse = |why: &str| {
            let output = crate::secrets::mask(&text::clip(finished.stderr.trim(), 2000));
            Problem::NoSuite(format!("{why} ({})\n{}", finished.status, text::printable(&output)).trim_end().to_owned())
        };
        match tests {
            Err(why) => Err(refuse(&why).into()),
            Ok(tests) if tests.is_empty() && self.mentions("{junit}") => {
                Err(refuse("the command wrote no test results to {junit}").into())
            }
            Ok(tests) if tests.is_empty() && finished.status.code().is_some_and(|code| CANNOT_RUN.contains(&code)) => {
                Err(refuse("the shell cannot run the command").into())
            }
            Ok(tests) => Ok(tests),
        }
    }
}

/// The tests of a run, each with a name of its own, and why a TAP stream says that the run went wrong.
fn read(reports: &Reports, stdout: &str) -> (Result<Vec<Reported>, String>, Option<String>) {
    let (mut tests, trouble) = match reports.read() {
        Ok(tests) if tests.is_empty() => tap::parse(stdout),
        Ok(tests) => (tests, None),
        Err(why) => return (Err(why), None),
    };
    // Tests of one name may come in any order, so they count as one, which fails if any of them does.
    let rank = |status: Status| (!status.is_failure(), status == Status::Skipped);
    tests.sort_by(|one, other| (&one.name, rank(one.status)).cmp(&(&other.name, rank(other.status))));
    tests.dedup_by(|later, first| later.name == first.name);
    tests.retain(|test| test.name != WHOLE);
    (Ok(tests), trouble)
}

impl Driver for Template {
    fn launch(&self, job: &Job) -> Result<Launch> {
        let (command, reports) = self.prepare(job.seed, job.folder)?;
        let wanted = job.tests.iter().map(|&test| (job.unit.tests[test].real_name().to_owned(), test)).collect();
        let results = Results::Stdout(Box::new(Reader {
            wanted,
            listed: Arc::clone(&self.listed),
            reports,
            stdout: String::new(),
            has_failed_whole: false,
        }));
        Ok(Launch { command, results, entry: None, program: None, files: Vec::new() })
    }
}

impl Decoder for Reader {
    /// Each framework has its own codes, and a shell reports a signal as one above 128.
    fn means_failed_tests(&self, status: ExitStatus) -> bool {
        status.code().is_some_and(|code| code < CANNOT_RUN[0]) || self.has_failed_whole
    }

    fn begin(&mut self, emit: &mut dyn FnMut(Event)) {
        emit(Event::Started(0));
    }

    fn decode(&mut self, line: &str, emit: &mut dyn FnMut(Event)) {
        let line = format!("{line}\n");
        if self.stdout.len() < MOST_STDOUT {
            self.stdout += &line;
        }
        emit(Event::Output(line));
    }

    fn finish(&mut self, exit: ExitStatus, emit: &mut dyn FnMut(Event)) {
        let (tests, trouble) = read(&self.reports, &self.stdout);
        let trouble = trouble.or_else(|| tests.as_ref().err().cloned());
        let tests = tests.unwrap_or_default();
        let (known, new): (Vec<_>, Vec<_>) =
            tests.iter().filter(|test| test.status.is_failure()).partition(|test| self.listed.contains(&test.name));
        let is_explained = !known.is_empty();
        let new = new.first().map(|test| format!("{} failed, a test that the first run did not report", test.name));
        let trouble = new.or(trouble);
        let is_unexplained = !(exit.success() || (is_explained && self.means_failed_tests(exit)));
        let trouble = trouble.or_else(|| is_unexplained.then(|| format!("the command failed ({exit})")));
        self.has_failed_whole = trouble.is_some();
        emit(match trouble {
            Some(why) => Event::FailedWithOutput { test: 0, why },
            None => Event::Finished { test: 0, status: Status::Passed, duration: None, output: String::new() },
        });
        for Reported { name, status, duration, output } in tests {
            if let Some(&test) = self.wanted.get(&name) {
                emit(Event::Started(test));
                emit(Event::Finished { test, status, duration: Some(duration), output });
            }
        }
    }
}
