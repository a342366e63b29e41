//! Doctests. Rustdoc compiles them anew on every run, so they are compiled once here and their binaries are kept.
//!
//! Rustdoc does not tell a target runner which doctest it is starting. Ours fails with a mark in its output, which
//! rustdoc then prints under the doctest's name.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::{env, fs};

use anyhow::Result;

use super::events::Line;
use super::listing::{JSON_FLAGS, is_dynamic};
use super::project::{self, CargoProject};
use super::stand_in::{self, Capture};
use super::{Shared, libtest};
use crate::model::{Abilities, Kind, Language, Status, Test, Unit};
use crate::probe::{self, Entry};
use crate::runners::{Driver, Job, Launch, Results, Suite};
use crate::sys;
use crate::sys::RunOptions;

enum Doctest {
    Runs {
        capture: Capture,
        should_panic: bool,
    },
    /// A file with the compiler's message.
    DoesNotCompile(PathBuf),
    Skipped(&'static str),
}

struct Doctests {
    shared: Arc<Shared>,
    tests: Vec<Doctest>,
    _binaries: Arc<sys::TempFolder>,
}

/// `hints` narrow what rustdoc compiles; `allows` has the last word.
pub fn add_to(suite: &mut Suite, shared: &Arc<Shared>, hints: &[String], allows: &dyn Fn(&Test) -> bool) -> Result<()> {
    let project = &shared.project;
    fs::create_dir_all(&project.target_folder)?;
    let binaries = Arc::new(sys::TempFolder::new(&project.target_folder, "deflake-doctests-")?);
    let mut by_package: BTreeMap<&str, Vec<(String, Doctest)>> = BTreeMap::new();
    for (name, doctest) in compile(project, hints, binaries.path())? {
        by_package.entry(package_of(project, &name)).or_default().push((name, doctest));
    }
    for (package, mut found) in by_package {
        let id = format!("{package}::doc");
        found.sort_by_cached_key(|(name, _)| split_line(name));
        let mut seen = HashMap::new();
        let described = found.into_iter().map(|(name, doctest)| (describe(&id, &name, &doctest, &mut seen), doctest));
        let (tests, doctests): (Vec<_>, Vec<_>) = described.filter(|(test, _)| allows(test)).unzip();
        let sample = doctests
            .iter()
            .find_map(|doctest| if let Doctest::Runs { capture, .. } = doctest { Some(capture) } else { None });
        let probed = shared.probe.is_some() && sample.is_some_and(|capture| is_dynamic(&capture.program));
        let mut conditions = vec![Kind::Order, Kind::Parallel, Kind::Leftover, Kind::Zone, Kind::Locale, Kind::Load];
        conditions.extend(probe::CONDITIONS.iter().filter(|_| probed));
        let abilities = Abilities {
            probed,
            parallel: !shared.is_serial,
            process_per_test: true,
            conditions,
            ..super::common_abilities()
        };
        let driver = Doctests { shared: Arc::clone(shared), tests: doctests, _binaries: Arc::clone(&binaries) };
        suite.add(Unit { id, language: Language::Rust, tests, abilities }, Box::new(driver));
    }
    Ok(())
}

fn compile(project: &CargoProject, hints: &[String], keep: &Path) -> Result<Vec<(String, Doctest)>> {
    let (results, captures) = rustdoc(project, keep, hints, true)?;
    let mut captures: HashMap<String, Capture> = captures.into_iter().collect();
    let mut found = Vec::new();
    for (name, event, output) in results {
        let mark = output.split_once(stand_in::MARK).and_then(|(_, rest)| rest.split_whitespace().next());
        let doctest = match (mark.and_then(|mark| captures.remove(mark)), event.as_str()) {
            (Some(capture), _) => Doctest::Runs { capture, should_panic: false },
            (None, "ignored") => Doctest::Skipped("ignored"),
            (None, "ok") => Doctest::Skipped("it is only compiled"),
            // Only an unlocked rustdoc checks the codes of `compile_fail`, and before 1.89 we have unlocked it.
            (None, _) if project.rust_minor < 89 && output.contains("expected error codes were not found") => {
                Doctest::Skipped("it is only compiled")
            }
            (None, _) => {
                let message = keep.join(format!("error-{}", found.len()));
                fs::write(&message, output)?;
                Doctest::DoesNotCompile(message)
            }
        };
        found.push((name, doctest));
    }
    if !captures.is_empty() {
        find_panicking(project, keep, &mut found)?;
    }
    Ok(found)
}

/// A `should_panic` doctest took our failure for a pass, and showed no mark. This reruns the candidates one at a time
/// with a runner that succeeds: the ones that now fail are those, and the captures are in their order.
fn find_panicking(project: &CargoProject, keep: &Path, found: &mut [(String, Doctest)]) -> Result<()> {
    let unclaimed = found.iter().filter(|(_, doctest)| matches!(doctest, Doctest::Skipped(why) if *why != "ignored"));
    let hints: Vec<String> = unclaimed.filter_map(|(name, _)| Some(name.rsplit_once(' ')?.1.to_owned())).collect();
    let (results, captures) = rustdoc(project, keep, &hints, false)?;
    let mut captures = captures.into_iter();
    for (name, event, _) in results {
        match found.iter_mut().find(|(other, _)| *other == name) {
            Some((_, Doctest::Runs { .. })) => drop(captures.next()),
            Some((_, doctest @ Doctest::Skipped(_))) if event == "failed" => {
                captures
                    .next()
                    .into_iter()
                    .for_each(|(_, capture)| *doctest = Doctest::Runs { capture, should_panic: true });
            }
            None if event == "failed" || event == "ok" => anyhow::bail!("rustdoc listed {name} only on a second look"),
            _ => {}
        }
    }
    Ok(())
}

type Verdicts = Vec<(String, String, String)>;

/// Each doctest's name, event and output, and the captures.
fn rustdoc(
    project: &CargoProject,
    keep: &Path,
    hints: &[String],
    with_marks: bool,
) -> Result<(Verdicts, Vec<(String, Capture)>)> {
    let mut cargo = project.cargo_test(None);
    cargo.args(["--doc", "--no-fail-fast", "--"]).args(JSON_FLAGS).args(hints).env(stand_in::KEEP_VARIABLE, keep);
    if with_marks {
        cargo.env(stand_in::FAIL_VARIABLE, "1");
    } else {
        cargo.arg("--test-threads=1");
    }
    // Thousands of binaries may be kept, and the standard library's debug information is most of each.
    let mut flags = project.rustdoc_flags.clone();
    flags.push("-Cstrip=debuginfo");
    cargo.env("CARGO_ENCODED_RUSTDOCFLAGS", flags.encode()?);
    cargo.env(stand_in::RUSTDOC_VARIABLE, &project.rustdoc).env("RUSTDOC", env::current_exe()?);
    let runner_flag = match project.rust_minor {
        ..88 => Some("--runtool"),
        88 => Some("--test-runtool"),
        _ => None,
    };
    cargo.envs(runner_flag.map(|flag| (stand_in::RUNNER_FLAG_VARIABLE, flag)));
    let (done, captures) = project.capture(&mut cargo, RunOptions::default())?;
    let lines =
        done.stdout.lines().filter_map(Line::parse).filter(|line| matches!(line.event, "ok" | "failed" | "ignored"));
    let results: Verdicts = lines.map(|line| (line.name.to_string(), line.event.to_owned(), line.output())).collect();
    if results.is_empty() && !done.stderr.contains("no library targets found") {
        project::require_success(&done)?;
    }
    Ok((results, captures))
}

/// A doctest's name starts with its file, relative to the workspace.
fn package_of<'a>(project: &'a CargoProject, name: &str) -> &'a str {
    let file = project.metadata.workspace_root.join(name);
    let holds = |package: &&cargo_metadata::Package| {
        package.manifest_path.parent().is_some_and(|folder| file.starts_with(folder))
    };
    let packages = &project.metadata.packages;
    let innermost = packages.iter().filter(holds).max_by_key(|package| package.manifest_path.as_str().len());
    innermost.or(packages.first()).map_or("", |package| package.name.as_str())
}

fn split_line(name: &str) -> (String, Option<u32>) {
    match name.rsplit_once("(line ") {
        Some((item, line)) => (
            item.trim_end_matches([' ', '-']).replace('\\', "/"),
            line.split(')').next().and_then(|line| line.parse().ok()),
        ),
        None => (name.to_owned(), None),
    }
}

/// The id has no line number, so that it survives edits. An item's later doctests are numbered.
fn describe(unit: &str, name: &str, doctest: &Doctest, seen: &mut HashMap<String, u32>) -> Test {
    let (item, line) = split_line(name);
    let nth = *seen.entry(item.clone()).and_modify(|nth| *nth += 1).or_insert(1);
    let id = if nth == 1 { format!("{unit}::{item}") } else { format!("{unit}::{item} #{nth}") };
    let skipped = if let Doctest::Skipped(why) = doctest { Some((*why).to_owned()) } else { None };
    Test { file: item.split(" - ").next().map(str::to_owned), line, skipped, ..Test::with_id(id, name) }
}

impl Driver for Doctests {
    fn failures_hide_trouble(&self) -> bool {
        false
    }

    fn launch(&self, job: &Job) -> Result<Launch> {
        let judge: fn(ExitStatus, &str) -> Status = libtest::judge_program;
        let (command, judge) = match &self.tests[job.tests[0]] {
            Doctest::Runs { capture, should_panic } => {
                (capture.command(&self.shared.project.runner), if *should_panic { judge_panic } else { judge })
            }
            Doctest::DoesNotCompile(message) => {
                let mut command = Command::new(env::current_exe()?);
                command.env(stand_in::ERROR_VARIABLE, message);
                (command, judge)
            }
            Doctest::Skipped(why) => anyhow::bail!("{} cannot be run: {why}", job.unit.tests[job.tests[0]].name),
        };
        // The name has a line number in it, so the probe's entropy is keyed by the id.
        let entry = job.unit.abilities.probed.then(|| Entry::WholeProcess(job.unit.tests[job.tests[0]].id.clone()));
        Ok(Launch { command, results: Results::ExitCode(judge), entry, program: None, files: Vec::new() })
    }
}

fn judge_panic(status: ExitStatus, _output: &str) -> Status {
    if status.success() { Status::Failed } else { Status::Passed }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::model::seed::property_config())]
        #[test]
        fn a_name_loses_only_its_line(name in crate::model::seed::damaged(&["src/é.rs - Cart<T>::total (line 12)"])) {
            let (rest, line) = split_line(&name);
            assert!(rest.len() <= name.len() && line.is_none_or(|line| name.contains(&line.to_string())));
        }
    }
}
