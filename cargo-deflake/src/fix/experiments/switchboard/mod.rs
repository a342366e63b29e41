//! A build with switches in it, and the two files through which they are set and read.
//!
//! `chosen` holds a switch, its bug and a `Mode`. Each switch appends its count to `counts`. A first visitor that is held
//! appends `0 1` if another thread passes it meanwhile.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use deflake_syntax::{Edit, Language, Source};

use super::Change;
use super::confinement::{self, Runner};
use super::focus::Focus;
use super::plant::{self, Switch};
use crate::exit::Exit;
use crate::fix::judge::{Build, stays_in_unit};
use crate::fix::project::SourceTree;
use crate::model::Status;
use crate::recipe::Recipe;
use crate::text::pattern;
use crate::work_copy::State;

/// The size of the table of counts in each language.
const MOST_SWITCHES: usize = 4095;

pub struct Switchboard<'a> {
    runner: Runner<'a>,
    folder: PathBuf,
    pub switches: &'a [Switch],
}

/// A switch and one of its bugs, by their positions.
#[derive(Clone, Copy, PartialEq)]
pub struct Setting {
    pub switch: usize,
    pub bug: usize,
    pub mode: Mode,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Always,
    /// Only the first visit goes wrong.
    Once,
    /// Nothing goes wrong, but the first visitor waits a while for a second, and lets that one go first.
    Hold,
}

pub struct Seen {
    pub has_passed: bool,
    pub was_overtaken: bool,
    pub duration: Duration,
    /// With the start of the process.
    pub elapsed: Duration,
    /// By the position of the switch. Above 64 they are rounded down to a power of two.
    pub counts: BTreeMap<usize, u64>,
}

impl Switchboard<'_> {
    /// Builds `state` with switches, and does some work on it. While that fails or gives `None`, fewer are put in.
    pub fn with<T>(
        change: &Change,
        state: &State,
        focus: &Focus,
        mut work: impl FnMut(&Switchboard) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let (judge, work_copy) = (change.judge, change.judge.work_copy);
        // Under this name the clearing up takes it for no file of the user's.
        let folder = work_copy.aside(".deflake");
        fs::create_dir_all(&folder)?;
        fs::write(folder.join("deflake_bugs.py"), include_str!("deflake_bugs.py"))?;
        work_copy.switch_to(state)?;
        let project = SourceTree::new(change.root);
        let paths: BTreeSet<&String> = focus.functions.values().collect();
        let files: Vec<&Source> = paths.into_iter().filter_map(|path| project.file(path)).collect();
        let planted = files.iter().flat_map(|file| plant::switches(file, focus, change.test.cause()));
        let mut switches: Vec<Switch> = planted.take(MOST_SWITCHES).collect();
        let is_one_unit = stays_in_unit(change.test, change.changes) || focus.tests.len() == 1;
        for attempt in 0..4 {
            let spelled = folder.to_string_lossy().replace('\\', "/");
            let sources: Vec<Source> = files.iter().flat_map(|file| wired(file, &switches, &spelled)).collect();
            let wired = work_copy.with_sources(state, change.root, &sources)?;
            fs::write(folder.join("chosen"), "0 0 0")?;
            fs::write(folder.join("counts"), "")?;
            let run = |build: Build| {
                let own =
                    [build.scratch.path().to_owned(), work_copy.aside(""), work_copy.target.clone(), "/dev".into()];
                let board = |runner: Runner| work(&Switchboard { runner, folder: folder.clone(), switches: &switches });
                confinement::with_runner(build, focus.is_confined.then_some(&own), board)
            };
            let complaint = match judge.with_build(&wired, is_one_unit.then_some(&change.test.id), run) {
                Ok(None) => String::new(),
                Err(error) if Exit::of(&error) == Exit::NoSuite => format!("{error:#}"),
                done => return done,
            };
            let count = switches.len();
            let is_blamed = |switch: &Switch| {
                let name = switch.path.rsplit('/').next().unwrap_or_default();
                let mut lines = switch.wraps.iter().map(|(edit, _)| line_of(&project, edit));
                lines.any(|line| complaint.contains(&format!("{name}:{line}:")))
            };
            switches.retain(|switch| attempt >= 2 || !is_blamed(switch));
            if switches.len() == count {
                switches.retain(|switch| switch.is_entry);
            }
            if switches.len() == count {
                break;
            }
        }
        Ok(None)
    }

    /// A run that takes longer than `limit` has not passed.
    pub fn run(&self, recipe: &Recipe, setting: Option<Setting>, limit: Option<Duration>) -> Result<Seen> {
        let chosen = setting.map_or([0; 3], |it| [it.switch + 1, it.bug + 1, it.mode as usize]);
        fs::write(self.folder.join("chosen"), chosen.map(|number| number.to_string()).join(" "))?;
        fs::write(self.folder.join("counts"), "")?;
        let started = Instant::now();
        let outcome = (self.runner)(recipe, limit.map(|it| started + it))?;
        let (mut counts, lines) = (BTreeMap::new(), fs::read_to_string(self.folder.join("counts"))?);
        for line in lines.lines() {
            let pair =
                line.split_once(' ').and_then(|(switch, count)| switch.parse::<usize>().ok().zip(count.parse().ok()));
            if let Some((switch @ 1.., count)) = pair.filter(|&(switch, _)| switch <= self.switches.len()) {
                counts.entry(switch - 1).and_modify(|most: &mut u64| *most = (*most).max(count)).or_insert(count);
            }
        }
        Ok(Seen {
            has_passed: outcome.as_ref().is_some_and(|it| it.status == Status::Passed),
            was_overtaken: lines.lines().any(|line| line == "0 1"),
            duration: outcome.map(|it| it.duration).unwrap_or_default(),
            elapsed: started.elapsed(),
            counts,
        })
    }
}

fn line_of(project: &SourceTree, edit: &Edit) -> usize {
    project.file(&edit.path).map_or(0, |file| file.text[..edit.range.start].matches('\n').count() + 1)
}

/// A file with its switches and the code that they call, which for Go is a second file.
fn wired(source: &Source, switches: &[Switch], folder: &str) -> Vec<Source> {
    let own = switches.iter().enumerate().filter(|(_, switch)| switch.path == source.path);
    let numbered =
        |nth: usize, edit: &Edit| Edit { text: edit.text.replacen("(@", &format!("({}", nth + 1), 1), ..edit.clone() };
    let (mut opening, mut closing): (Vec<_>, Vec<_>) = own
        .flat_map(|(nth, switch)| {
            switch.wraps.iter().map(move |(before, after)| (numbered(nth, before), after.clone()))
        })
        .unzip();
    let Some(first) = opening.iter().map(|edit| edit.range.start).min() else { return Vec::new() };
    // Where wraps meet, the inner one closes first and the outer one opens first.
    closing.reverse();
    let (root, end, mut helper) = (source.root(), source.text.len(), None);
    let filled = |code: &str| code.replace("@FOLDER@", folder);
    let at = |offset: usize, text: String| Edit { path: source.path.clone(), range: offset..offset, text };
    match source.language {
        Some(Language::Rust) => opening.push(at(end, filled(include_str!("bugs.rs.in")))),
        Some(Language::Python) => {
            let user = root.children().find(|item| item.extent().end > first).unwrap_or(root);
            let import = filled(r#"__import__("sys").path.append("@FOLDER@"); import deflake_bugs as _deflake"#);
            opening.insert(0, user.lines_before(&import));
        }
        Some(Language::Go) => {
            let package =
                pattern(r"(?m)^\x{feff}?package (\w+)").captures(&source.text).map_or("", |it| it.extract::<1>().1[0]);
            let name = if package.ends_with("_test") { "deflake_bugs_test.go" } else { "deflake_bugs.go" };
            let path = std::path::Path::new(&source.path).with_file_name(name);
            helper = Some(Source::new(
                &path.to_string_lossy(),
                filled(include_str!("bugs.go")).replacen("bugs", package, 1),
            ));
        }
        _ => opening.extend([at(0, "// @ts-nocheck\n".to_owned()), at(end, filled(include_str!("bugs.js")))]),
    }
    source.edited(closing.iter().chain(&opening)).into_iter().chain(helper).collect()
}
