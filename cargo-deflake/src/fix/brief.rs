//! `cargo deflake brief`: the task of fixing one test, with all that someone new to it needs.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result};
use deflake_syntax::{Node, Source};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::judge::Judge;
use super::project::SourceTree;
use super::subject::{CommonFlags, Subject, slug};
use crate::ci;
use crate::exit::{Exit, Problem};
use crate::report::folder::OutFolder;
use crate::report::{Report, TestReport};
use crate::settings::committed;
use crate::sys::RealPath;
use crate::text::{self, markdown_block, one_line};
use crate::work_copy::{self, State, WorkCopy};
use crate::{git, secrets};

const FORMAT: u32 = 1;
/// Limits, in characters, that keep a brief within a small model's context.
const MOST_OUTPUT: usize = 4000;
const MOST_OF_A_FILE: usize = 10_000;
const MOST_FILES: usize = 8;

const RULES: &str = "\
- Cure the cause. Make the smallest change that does, in the style of the file.
- If the fault is in the code under test, fix it there and leave the test alone.
- Add no retry, fixed sleep, longer sleep, skip or pinned seed. Wait for the event itself, or poll with a generous deadline.
- Remove no test, remove or weaken no assertion, and swallow no failure.
- Raise a time limit only if the diagnosis shows that limit to be the cause.
- Do not edit deflake's settings, its quarantine list or a script that runs the checks.
- Clean up what the test makes, reset what it changes, and call no outside host.
- A plain run of the test usually passes, so it shows nothing.
";

const EXAMPLES: &str = "\
Examples:
  cargo deflake brief totals   print the task, and record the code that `verify` compares with";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct BriefArgs {
    /// An id, or a name or ending that matches one test
    #[arg(value_name = "TEST")]
    test: String,
    #[command(flatten)]
    common: CommonFlags,
}

/// The code that a brief was written about, which `verify` takes as the code before the change.
#[derive(Serialize, Deserialize)]
pub struct Baseline {
    format: u32,
    /// When the hunt that it belongs to started. A later hunt outranks it.
    hunt: Timestamp,
    commit: String,
    /// A patch from the commit to the working tree.
    uncommitted: String,
}

impl Baseline {
    fn file(test: &TestReport) -> String {
        format!("briefs/{}.json", slug(test))
    }

    pub fn load(subject: &Subject, test: &TestReport) -> Option<Baseline> {
        let baseline: Baseline =
            serde_json::from_slice(&std::fs::read(subject.out.join(Baseline::file(test))).ok()?).ok()?;
        (baseline.format == FORMAT && baseline.hunt == subject.report.as_ref()?.started).then_some(baseline)
    }

    pub fn state(&self, work_copy: &WorkCopy) -> Result<State> {
        let committed = work_copy.state_of(&work_copy::commit_of(&work_copy.original, &self.commit)?)?;
        if self.uncommitted.is_empty() {
            return Ok(committed);
        }
        let refuse =
            |why| Problem::Usage(format!("cannot restore the code that the brief recorded ({why}); pass --base"));
        Ok(work_copy.patched(&committed, &work_copy.top, self.uncommitted.as_bytes())?.map_err(refuse)?)
    }
}

pub fn run(args: &BriefArgs) -> Result<Exit> {
    let mut subject = args.common.subject(Some(&args.test))?;
    let (out, work_copy) = (OutFolder::lock(&subject.out)?, subject.work_copy()?);
    let test = subject.failing(&args.test, &Judge::new(&work_copy, work_copy.start.clone(), &subject)?, &out)?;
    let report = subject.report.as_ref().context("the report is gone")?;
    // Reading the brief again, halfway through the work, must not move the baseline.
    if let Some(commit) = git::commit(&work_copy.top).filter(|_| Baseline::load(&subject, &test).is_none()) {
        let uncommitted =
            work_copy.diff(&work_copy.state_of(&commit)?, &work_copy.start, &work_copy.top)?.unwrap_or_default();
        let uncommitted = String::from_utf8_lossy(&uncommitted).into_owned();
        let baseline = Baseline { format: FORMAT, hunt: report.started, commit, uncommitted };
        out.write(&Baseline::file(&test), |file| Ok(serde_json::to_writer(file, &baseline)?))?;
    }
    let root = subject.root_of(&test, &work_copy);
    let root = root.unwrap_or_else(|| committed::root(&work_copy.selection(&subject.selection).start()));
    let verify = text::shell_command(&[&["verify".to_owned(), test.id.clone()], subject.flags.as_slice()].concat());
    let done = format!(
        "This exits 0. It reruns the failure before and after your change, and reads the change for cover-ups.\n\n{}",
        markdown_block("sh", &format!("{} {verify}", crate::program::command()))
    );
    ci::print(write(&test, report, &SourceTree::new(&root), &done).text.trim_end());
    Ok(Exit::Clean)
}

pub struct Brief {
    pub text: String,
    /// The files that it quotes from.
    pub files: Vec<String>,
}

pub fn write(test: &TestReport, report: &Report, project: &SourceTree, done: &str) -> Brief {
    let mut out = format!("# Fix the flaky test {}\n\n", crate::forge::markup::code(&test.name));
    let mut section = |title: &str, body: &str| {
        if !body.trim().is_empty() {
            let _ = write!(out, "## {title}\n\n{}\n\n", body.trim_end());
        }
    };
    let counts =
        format!("It failed {} plain runs and {} provoked ones. This makes it fail:", test.plain, test.provoked);
    section(
        "The failure",
        &format!("{counts}\n\n{}", markdown_block("sh", test.replay.as_deref().unwrap_or_default())),
    );
    let output =
        test.failure.as_ref().map(|failure| markdown_block("text", &text::clip(failure.output.trim(), MOST_OUTPUT)));
    section("Its output", &output.unwrap_or_default());
    section("Diagnosis", &diagnosis(test));
    let mut quoted = sources(test, report, project);
    section(
        "Source",
        &quoted
            .iter()
            .map(|(path, block)| format!("`{}`:\n\n{}\n\n", one_line(path), block.trim_end()))
            .collect::<String>(),
    );
    let mut log = vec!["log", "-5", "--date=short", "--format=%h %ad %s", "--"];
    log.extend(quoted.iter().map(|(path, _)| path.as_str()));
    let log = git::ask(&project.root, &log).filter(|log| !log.is_empty());
    section("Recent changes to these files", &log.map(|log| markdown_block("text", &log)).unwrap_or_default());
    let conventions = conventions(test, &project.root);
    section(
        "The project's conventions",
        &conventions.iter().map(|(path, block)| format!("`{path}`:\n\n{}\n\n", block.trim_end())).collect::<String>(),
    );
    section("Rules", RULES);
    section("Done when", done);
    quoted.extend(conventions);
    Brief { text: secrets::mask(&text::printable(&out)), files: quoted.into_iter().map(|(path, _)| path).collect() }
}

fn diagnosis(test: &TestReport) -> String {
    let Some(found) = &test.diagnosis else { return String::new() };
    let mut rows = vec![format!("cause: {}: {}", found.cause.name(), found.summary)];
    rows.push(
        found
            .proof
            .as_ref()
            .map_or("proof: none, so the cause is a guess".to_owned(), |proof| format!("proof: {proof}")),
    );
    rows.extend(found.culprits.iter().map(|culprit| format!("culprit: {culprit}")));
    rows.extend(found.places.iter().map(|place| {
        format!(
            "at {}:{}: {} {}",
            place.file,
            place.line,
            if place.test == test.id { "it" } else { "the culprit" },
            place.what
        )
    }));
    rows.extend(found.ruled_out.iter().map(|what| format!("ruled out: {what}")));
    rows.extend(found.known.iter().map(|what| format!("known: {what}")));
    rows.push(format!("advice: {}", found.advice));
    markdown_block("text", &rows.iter().map(|row| one_line(row)).collect::<Vec<_>>().join("\n"))
}

/// The files of the test, its culprits, its places, its fixtures and what it calls. A long one is cut down to those.
fn sources(test: &TestReport, report: &Report, project: &SourceTree) -> Vec<(String, String)> {
    let culprits = test.diagnosis.iter().flat_map(|found| &found.culprits);
    let tests = [test].into_iter().chain(culprits.filter_map(|id| report.tests.iter().find(|other| other.id == *id)));
    let mut wanted: Vec<(&Source, Option<Node>)> = Vec::new();
    for test in tests {
        wanted.extend(
            test.file.as_ref().and_then(|file| project.file(file)).map(|source| (source, project.locate(test))),
        );
    }
    for place in test.diagnosis.iter().flat_map(|found| &found.places) {
        wanted.extend(project.file(&place.file).map(|source| (source, source.function_at(place.line))));
    }
    let used = wanted.iter().filter_map(|(_, function)| *function).filter(|function| function.is_test());
    let used: Vec<Node> = used.flat_map(|test| project.reached_from(test, 1)).collect();
    wanted.extend(used.into_iter().map(|function| (project.source_of(function), Some(function))));
    let mut quoted: Vec<(String, String)> = Vec::new();
    for (source, _) in &wanted {
        if quoted.len() < MOST_FILES && quoted.iter().all(|(path, _)| *path != source.path) {
            let functions =
                wanted.iter().filter(|(other, _)| other.path == source.path).filter_map(|(_, function)| *function);
            let language = source.path.rsplit('.').next().unwrap_or_default();
            quoted.push((source.path.clone(), markdown_block(language, &excerpt(source, functions.collect()))));
        }
    }
    quoted
}

fn excerpt(source: &Source, mut functions: Vec<Node>) -> String {
    if source.text.len() <= MOST_OF_A_FILE {
        return source.text.clone();
    }
    functions.sort_by_key(|function| function.id);
    functions.dedup();
    let head =
        &source.text[..source.functions().next().map_or(source.text.len(), |first| first.whole().extent().start)];
    let parts = functions.iter().map(|function| function.whole()).map(|whole| {
        format!("[line {}]\n{}{}", whole.lines().start(), whole.indent(), text::clip(whole.written(), MOST_OF_A_FILE))
    });
    [text::clip(head, MOST_OUTPUT / 2).into_owned()].into_iter().chain(parts).collect::<Vec<_>>().join("\n")
}

/// From the top of the repository down to the test's folder.
fn conventions(test: &TestReport, root: &Path) -> Vec<(String, String)> {
    let file = root.join(test.file.as_deref().unwrap_or("test"));
    let folders: Vec<&Path> =
        std::iter::successors(file.parent(), |folder| folder.parent().filter(|_| !folder.join(".git").exists()))
            .collect();
    let mut found: Vec<(String, String)> = Vec::new();
    for path in folders.iter().rev().flat_map(|folder| ["AGENTS.md", "CLAUDE.md"].map(|name| folder.join(name))) {
        let top = folders.last().copied().unwrap_or(root);
        // What a link leads to outside the tree is not the project's to send.
        let Some(bytes) =
            path.real_path().ok().filter(|real| real.starts_with(top)).and_then(|real| std::fs::read(real).ok())
        else {
            continue;
        };
        let block = markdown_block(
            "markdown",
            &text::clip(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim(), MOST_OF_A_FILE),
        );
        if found.iter().all(|(_, other)| *other != block) {
            found.push((path.strip_prefix(top).unwrap_or(&path).display().to_string(), block));
        }
    }
    found
}
