//! The second build, in which the workspace's crates call the probe on every edge.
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
            let folder = project.target_folder.join("deflake-preempt");
            if !folder.exists() {
                announce(&format!(
                    "building again with preemption hooks in {}. The first time, this takes about as long as a clean \
                     build of the tests and as much disk; `--without preempt` skips it",
                    folder.display()
                ));
            }
            let library = probe::install(&folder)?.context("this platform has no probe")?;
            let mut cargo = project.cargo_test(Some(&folder));
            cargo.env("RUSTC_WORKSPACE_WRAPPER", env::current_exe()?).env(stand_in::INSTRUMENT_VARIABLE, library);
            let targets = Targets::of_label(&plain.label).context("its target cannot be named")?;
            let limit = until.map(|until| until.saturating_duration_since(Instant::now()));
            let binaries = project
                .binaries(&mut cargo, &targets, RunOptions { limit, ..RunOptions::default() })
                .with_context(|| match until.is_some_and(|until| Instant::now() >= until) {
                    true => "its share of the budget was too short for the second build, which the next hunt continues",
                    false => "the second build failed",
                })?;
            built.extend(binaries.into_iter().map(|binary| (binary.unit.clone(), binary)));
        }
        built.get(&plain.unit).cloned().context("cargo did not build it")
    }
}

/// The statics of the workspace's own crates that one test could change under another.
pub fn own_statics(project: &CargoProject, program: &Path) -> Vec<Static> {
    let targets = project.metadata.packages.iter().flat_map(|package| &package.targets);
    let crates: HashSet<String> = targets.map(|target| target.name.replace('-', "_")).collect();
    let mut statics = sys::mutable_statics(program);
    // Logging macros make a static at every call.
    statics.retain(|found| {
        let first = found.path.trim_start_matches('<').split("::").next().unwrap_or_default();
        crates.contains(first) && !found.path.contains("CALLSITE")
    });
    statics
}
