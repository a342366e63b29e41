//! The second build, in which every crate calls the probe for each atomic operation, and the workspace's own on
//! every edge too.
//!
//! It has a target folder of its own, so the user's normal build is never invalidated.

use std::collections::{HashMap, HashSet};
use std::env;
use std::path::Path;
use std::sync::Mutex;
use std::time::Instant;

use anyhow::{Context, Result};

use super::flags::Targets;
use super::project::{Binary, CargoProject};
use super::stand_in;
use crate::locks::Locked;
use crate::probe;
use crate::sys::{self, RunOptions, Static};

/// Cargo does not notice that a wrapper has changed, so this name changes with the flags that ours adds.
const FOLDER: &str = "deflake-hooks";
/// Written there once a build has finished.
const BUILT: &str = "built";

#[derive(Default)]
pub struct Instrumented {
    /// By unit. Building one unit often builds others.
    built: Mutex<HashMap<String, Binary>>,
}

impl Instrumented {
    pub fn binary(
        &self,
        project: &CargoProject,
        plain: &Binary,
        until: Option<Instant>,
        announce: &dyn Fn(&str),
    ) -> Result<Binary> {
        let mut built = self.built.locked();
        if !built.contains_key(&plain.unit) {
            let folder = project.target_folder.join(FOLDER);
            if !folder.exists() {
                announce(&format!(
                    "building again with hooks for the scheduler in {}. The first time, this takes about as long as a \
                     clean build of the tests and as much disk; `--without preempt` skips it",
                    folder.display()
                ));
            }
            let library = probe::install(&folder)?.context("this platform has no probe")?;
            let mut cargo = project.cargo_test(Some(&folder));
            let members = project.metadata.packages.iter().filter_map(|package| package.manifest_path.parent());
            cargo.env("RUSTC_WRAPPER", env::current_exe()?).env(stand_in::INSTRUMENT_VARIABLE, library);
            cargo.env(stand_in::MEMBERS_VARIABLE, env::join_paths(members)?).env("RUSTC_WORKSPACE_WRAPPER", "");
            let targets = Targets::of_label(&plain.label).context("its target cannot be named")?;
            let limit = until.map(|until| until.saturating_duration_since(Instant::now()));
            let binaries = project
                .binaries(&mut cargo, &targets, RunOptions { limit, ..RunOptions::default() })
                .with_context(|| match until.is_some_and(|until| Instant::now() >= until) {
                    true => "its share of the budget was too short for the second build, which the next hunt continues",
                    false => "the second build failed",
                })?;
            std::fs::write(folder.join(BUILT), "")?;
            built.extend(binaries.into_iter().map(|binary| (binary.unit.clone(), binary)));
        }
        built.get(&plain.unit).cloned().context("cargo did not build it")
    }
}

pub fn has_been_built(project: &CargoProject) -> bool {
    project.target_folder.join(FOLDER).join(BUILT).exists()
}

/// The statics that one test could change under another.
pub struct Statics {
    /// Those of the workspace's crates.
    pub own: Vec<Static>,
    /// Whether any other crate has one, apart from the standard library.
    pub has_foreign: bool,
}

pub fn statics(project: &CargoProject, program: &Path) -> Statics {
    const STANDARD: [&str; 5] = ["std", "core", "alloc", "test", "std_detect"];
    let targets = project.metadata.packages.iter().flat_map(|package| &package.targets);
    let crates: HashSet<String> = targets.map(|target| target.name.replace('-', "_")).collect();
    let crate_of = |found: &Static| Some(found.path.trim_start_matches('<').split_once("::")?.0.to_owned());
    // Logging macros make a static at every call.
    let is_own =
        |found: &Static| crate_of(found).is_some_and(|it| crates.contains(&it)) && !found.path.contains("CALLSITE");
    let (own, others): (Vec<_>, Vec<_>) = sys::mutable_statics(program).into_iter().partition(is_own);
    Statics { own, has_foreign: others.iter().filter_map(crate_of).any(|name| !STANDARD.contains(&name.as_str())) }
}
