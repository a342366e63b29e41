//! Asks a test binary what it holds and what it accepts.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde::Deserialize;

use super::project::Binary;
use super::stand_in;
use crate::excerpt::Excerpt;
use crate::exit::Problem;
use crate::probe::{Arena, Entry, Setup};
use crate::sys::{self, RealPath, RunOptions};

pub const ORDER_FILE_VARIABLE: &str = "DEFLAKE_ORDER_FILE";
/// The probe hides the first of these, and all that follows it, from the tests.
pub const JSON_FLAGS: [&str; 2] = ["-Zunstable-options", "--format=json"];

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Listed {
    pub name: String,
    pub ignore: bool,
    pub source_path: Option<String>,
    pub start_line: Option<u32>,
}

/// How a binary can be given an order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// libtest, whose table of tests the probe found at this offset.
    Table(u64),
    /// libtest, through its own shuffle.
    Shuffle,
    /// Deflake's own harness.
    OrderFile,
    /// It takes one exact name at a time, and has no events to read.
    OneByOne,
    /// It is a single test.
    Opaque,
}

pub struct Listing {
    pub tests: Vec<Listed>,
    pub protocol: Protocol,
    pub is_probed: bool,
}

/// Unlocks libtest's JSON events and shuffle. Unlike `1`, this value does not unlock a compiler that a test runs.
pub fn unlock(command: &mut Command, binary: &Binary) {
    if binary.capture.variable("RUSTC_BOOTSTRAP").is_none() {
        command.env("RUSTC_BOOTSTRAP", "deflake");
    }
}

pub fn list(binary: &Binary, runner: &[OsString], probe: Option<&Path>) -> Result<Listing> {
    let asker = Asker { binary, runner, probe };
    // A program with no harness may simply run when it is asked for a list.
    if !binary.uses_libtest && !stand_in::contains(&binary.capture.program, "include-ignored") {
        return Ok(opaque(binary, probe));
    }
    let json = asker.ask(&JSON_FLAGS, None)?;
    let has_json = json.is_ok();
    let tests = match json.ok().filter(|text| text.contains(r#""event": "discovery""#)) {
        Some(text) => text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect(),
        None => match asker.terse()? {
            Ok(tests) if binary.uses_libtest || !tests.is_empty() => tests,
            Err(why) if binary.uses_libtest => {
                return Err(Problem::NoSuite(format!("{} did not list its tests: {why}", binary.unit)).into());
            }
            _ => return Ok(opaque(binary, probe)),
        },
    };
    let (is_probed, table) = if tests.is_empty() { (false, None) } else { asker.try_probe(&tests)? };
    let protocol = match table {
        _ if !binary.uses_libtest && stand_in::contains(&binary.capture.program, ORDER_FILE_VARIABLE) => {
            Protocol::OrderFile
        }
        _ if !binary.uses_libtest || !has_json => Protocol::OneByOne,
        Some(offset) => Protocol::Table(offset),
        None => Protocol::Shuffle,
    };
    Ok(Listing { tests, protocol, is_probed })
}

fn opaque(binary: &Binary, probe: Option<&Path>) -> Listing {
    let name = binary.label.rsplit('/').next().unwrap_or_default().to_owned();
    let test = Listed { name, source_path: Some(binary.source.display().to_string()), ..Listed::default() };
    Listing {
        tests: vec![test],
        protocol: Protocol::Opaque,
        is_probed: probe.is_some() && is_dynamic(&binary.capture.program),
    }
}

/// Whether a program that cannot be tried out uses glibc's loader, which is what preloads the probe.
pub fn is_dynamic(program: &Path) -> bool {
    stand_in::contains(program, "/ld-linux")
}

struct Asker<'a> {
    binary: &'a Binary,
    runner: &'a [OsString],
    probe: Option<&'a Path>,
}

impl Asker<'_> {
    /// The inner error is the binary's refusal.
    fn ask(&self, flags: &[&str], arena: Option<&Arena>) -> Result<Result<String, String>> {
        let mut command = self.binary.capture.command(self.runner);
        unlock(command.arg("--list").args(flags), self.binary);
        arena.zip(self.probe).inspect(|(arena, library)| arena.attach(&mut command, library));
        let done = sys::finish(&mut command, RunOptions::LISTING)?;
        Ok(if done.status.success() {
            Ok(done.stdout)
        } else {
            Err(format!("{}\n{}", done.status, Excerpt::of(&done.stderr)))
        })
    }

    fn terse(&self) -> Result<Result<Vec<Listed>, String>> {
        let ignored = self.ask(&["--format=terse", "--ignored"], None)?.unwrap_or_default();
        let ignored: std::collections::HashSet<_> = names(&ignored).collect();
        let listed = |name: &str| Listed { name: name.to_owned(), ignore: ignored.contains(name), ..Listed::default() };
        Ok(self.ask(&["--format=terse"], None)?.map(|all| names(&all).map(listed).collect()))
    }

    /// Whether the probe loads, and where the table is. The probe reverses the table, and the list must show that.
    fn try_probe(&self, tests: &[Listed]) -> Result<(bool, Option<u64>)> {
        let expected = tests.iter().map(|test| test.name.as_str());
        let (binary, all) = (self.binary.capture.program.real_path()?, expected.clone().collect::<Vec<_>>().join("\n"));
        let entry = if self.binary.uses_libtest { Entry::TableSearch { binary, names: all } } else { Entry::Markers };
        let Some(arena) = self.probe.and_then(|_| Arena::new(&entry, &Setup::default()).ok()) else {
            return Ok((false, None));
        };
        let Ok(text) = self.ask(&["--format=terse"], Some(&arena))? else { return Ok((false, None)) };
        let is_loaded = if self.binary.uses_libtest { arena.found_harness() } else { arena.was_loaded() };
        Ok((is_loaded, arena.table().filter(|_| names(&text).eq(expected.rev()))))
    }
}

fn names(terse: &str) -> impl Iterator<Item = &str> {
    terse
        .lines()
        .filter_map(|line| [": test", ": benchmark", ": bench"].iter().find_map(|kind| line.strip_suffix(kind)))
}
