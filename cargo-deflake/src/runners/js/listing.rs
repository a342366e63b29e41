//! Loads the test files without running a test, and names what they declare.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use deflake_syntax::Language;
use serde_json::json;

use super::message::Message;
use super::plan::{Address, JsPlan};
use super::project::JsProject;
use super::{Framework, failure};
use crate::exit::Problem;
use crate::junit::names::file_in;
use crate::model::{Test, seed};
use crate::runners::protocol::Plan;
use crate::runners::{Filter, Request, relative};
use crate::sys::{self, RunOptions};
use crate::{secrets, text};

/// Listing loads and compiles every test file, with a cold cache.
const LISTING: RunOptions = RunOptions { limit: Some(Duration::from_secs(1800)), ..RunOptions::LISTING };

#[derive(Default)]
pub struct Listing {
    pub tests: Vec<Test>,
    pub addresses: Vec<Address>,
    pub notes: Vec<String>,
    pub left_out: Vec<String>,
    /// Why each file that does not load is missing, where a hunt goes on without it.
    pub unloaded: Vec<String>,
    /// The project runs one file at a time.
    pub is_serial: bool,
    pub has_concurrent: bool,
    pub has_global_setup: bool,
    pub is_narrowed: bool,
}

pub fn list(project: &JsProject, request: Request) -> Result<Listing> {
    let mut plan = JsPlan::new(project, &project.own, &Plan::default())?;
    let files = needed_files(project, request);
    plan.json["files"] =
        files.iter().map(|path| json!({ "path": path, "project": "", "seed": 0, "tests": [] })).collect();
    let mut command = project.command(&plan.write()?, &files.iter().map(PathBuf::as_path).collect::<Vec<_>>(), false);
    let temp = tempfile::tempdir_in(request.query.scratch.path())?;
    command.envs(request.variables()).envs(sys::TEMP_VARIABLES.map(|name| (name, temp.path())));
    let finished = sys::finish(&mut command, LISTING)?;
    let events = plan.events.as_ref().map(std::fs::read_to_string).transpose()?;

    let (mut listing, mut found, mut broken) = (Listing::default(), Vec::new(), BTreeMap::new());
    // A framework may not say that a file failed to load, so such a file is one that began and never ended.
    let mut loading = None;
    // A file that ends the process takes the files after it along, so a listing counts only if it got to its end.
    let mut is_whole = project.framework == Framework::Bun && finished.stderr.contains("\nRan ");
    for line in events.as_ref().unwrap_or(&finished.stderr).lines() {
        match Message::split(line, &plan.marker) {
            (_, Some(Message::Test { file, project, path, line, skipped, concurrent })) => {
                listing.has_concurrent |= concurrent;
                found.push((Address { file, project, path, batch: 0 }, line, skipped, concurrent));
            }
            (_, Some(Message::Broken { file, output, .. })) => _ = broken.insert(file, output),
            (_, Some(Message::Enter { file: Some(file), .. })) => {
                broken.insert(file.clone(), String::new());
                loading = Some(file);
            }
            (_, Some(Message::Loaded { file })) => _ = broken.remove(&file),
            (_, Some(Message::Project { serial, global_setup })) => {
                (listing.is_serial, listing.has_global_setup) = (serial, global_setup);
                is_whole = true;
            }
            (_, Some(Message::LeftOut { text })) => listing.left_out.push(text),
            (text, _) => {
                loading.iter().for_each(|file| {
                    broken.get_mut(file).into_iter().for_each(|output| *output += &format!("{text}\n"))
                });
            }
        }
    }
    let outside_files = broken.remove(Path::new("")).unwrap_or_default();
    let is_only_empty = finished.stderr.contains("0 test files matching") || finished.stderr.contains("\nRan 0 tests");
    let has_failed = found.is_empty() && broken.is_empty() && !finished.status.success() && !is_only_empty;
    if has_failed || !(is_whole || (found.is_empty() && broken.is_empty())) {
        let output = secrets::mask(&format!("{}{}{outside_files}", finished.stdout, finished.stderr));
        let (name, output) = (project.framework.name(), text::printable(&text::clip(output.trim(), 3000)));
        return Err(
            Problem::NoSuite(format!("{name} could not list its tests ({}):\n{output}", finished.status)).into()
        );
    }
    for (file, output) in broken {
        let output = if output.is_empty() { &outside_files } else { &output };
        match judge_broken(&relative(&file, &project.folder), output, project, request) {
            Err(why) if request.query.filter.may_lack_suites && !found.is_empty() => listing.unloaded.push(why),
            note => listing.notes.extend(note.map_err(Problem::NoSuite)?),
        }
    }
    let files = found.iter().map(|(address, ..)| address.file.as_path());
    if let Some(affected) = request.query.filter.affected_files(&project.folder, Language::JavaScript, files) {
        listing.is_narrowed = true;
        found.retain(|(address, ..)| affected.contains(&address.file));
    }
    // Workers list files in any order.
    found.sort_by(|(one, ..), (other, ..)| (&one.project, &one.file).cmp(&(&other.project, &other.file)));
    let mut seen: HashMap<String, u32> = HashMap::new();
    let mut open_batch: Option<Address> = None;
    for (nth, (mut address, line, skipped, concurrent)) in found.into_iter().enumerate() {
        address.batch = open_batch.filter(|last| concurrent && address.is_next_to(last)).map_or(nth, |last| last.batch);
        open_batch = concurrent.then(|| address.clone());
        let file = relative(&address.file, &project.folder);
        let test =
            Test { line, skipped, is_concurrent: concurrent, ..name(&request.spec.name, file, &address, &mut seen) };
        if request.query.filter.allows(&test) {
            listing.tests.push(test);
            listing.addresses.push(address);
        }
    }
    Ok(listing)
}

/// Tests of one name are told apart by a number after the id.
fn name(unit: &str, file: String, address: &Address, seen: &mut HashMap<String, u32>) -> Test {
    let name = address.path.iter().fold(file.clone(), |name, step| format!("{name} > {}", step.title));
    let times = *seen.entry(name.clone()).and_modify(|times| *times += 1).or_insert(1);
    let id = if times == 1 { format!("{unit}::{name}") } else { format!("{unit}::{name} #{times}") };
    let mut blocks = vec![seed::hash::mix(seed::of_name(&address.project), seed::of_name(&file))];
    for step in &address.path[..address.path.len().saturating_sub(1)] {
        let own = seed::hash::mix(seed::of_name(&step.title), step.nth.into());
        blocks.push(seed::hash::mix(blocks[blocks.len() - 1], own));
    }
    Test { file: Some(file), blocks, ..Test::with_id(id, &name) }
}

/// The files that hold the tests asked for, if their names tell. None stands for all.
fn needed_files(project: &JsProject, request: Request) -> Vec<PathBuf> {
    let names =
        if request.query.filter.needed.is_empty() { &request.query.filter.names } else { &request.query.filter.needed };
    let file = |name: &String| Some(project.folder.join(file_in(name)?)).filter(|file| file.is_file());
    let files: Option<BTreeSet<PathBuf>> = names.iter().map(file).collect();
    files.into_iter().flatten().map(|file| Path::components(&file).collect()).collect()
}

/// A file that does not load is an error, unless the user has left it out.
fn judge_broken(file: &str, output: &str, project: &JsProject, request: Request) -> Result<Option<String>, String> {
    let stand_in = Test::new(&request.spec.name, file);
    if !(Filter { names: Vec::new(), ..request.query.filter.clone() }).allows(&stand_in) {
        return Ok(None);
    }
    let why = text::printable(&text::clip(&secrets::mask(&failure::tidy(output, &project.folder)), 2000));
    if request.query.only_test.is_some_and(|test| file_in(test) != Some(file))
        || !request.query.filter.allows(&stand_in)
    {
        return Ok(Some(format!(
            "{file} does not load, so its tests are left out: {}",
            why.lines().next().unwrap_or("")
        )));
    }
    let skip = text::shell_command(&["--skip", file]);
    Err(format!("{file} does not load; {skip} leaves it out\n{}", why.trim_end()))
}
