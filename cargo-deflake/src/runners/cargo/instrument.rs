//! The second build, in which every crate calls the probe for each atomic operation, and the workspace's own on
//! every edge too. Where the probe cannot load, only those edges are hooked, to the pauses of `linked`.
//!
//! It has a target folder of its own, so the user's normal build is never invalidated.

use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Instant;

use anyhow::{Context, Result};

use super::flags::Targets;
use super::project::{Binary, CargoProject};
use super::{linked, stand_in};
use crate::locks::Locked;
use crate::model::seed;
use crate::probe;
use crate::sys::RunOptions;

/// Cargo does not notice that a wrapper has changed, so this name changes with the flags that ours adds.
const FOLDER: &str = "deflake-hooks";
/// Written there once a build has finished.
const BUILT: &str = "built";

pub struct Instrumented {
    is_probed: bool,
    /// By unit. Building one unit often builds others.
    built: Mutex<HashMap<String, Binary>>,
}

impl Instrumented {
    pub fn new(is_probed: bool) -> Instrumented {
        Instrumented { is_probed, built: Mutex::default() }
    }

    pub fn has_been_built(&self, project: &CargoProject) -> bool {
        self.folder(project).join(BUILT).exists()
    }

    fn folder(&self, project: &CargoProject) -> PathBuf {
        let linked = || format!("deflake-pauses-{:04x}", seed::of_name(linked::SOURCE) as u16);
        project.target_folder.join(if self.is_probed { FOLDER.to_owned() } else { linked() })
    }

    /// Puts what the hooks call into `folder`.
    fn install(&self, folder: &Path) -> Result<PathBuf> {
        if self.is_probed {
            return probe::install(folder)?.context("this platform has no probe");
        }
        let source = folder.join("pauses.rs");
        std::fs::create_dir_all(folder)?;
        std::fs::write(&source, linked::SOURCE)?;
        Ok(source)
    }

    pub fn binary(
        &self,
        project: &CargoProject,
        plain: &Binary,
        until: Option<Instant>,
        announce: &dyn Fn(&str),
    ) -> Result<Binary> {
        let mut built = self.built.locked();
        if !built.contains_key(&plain.unit) {
            let folder = self.folder(project);
            if !folder.exists() {
                announce(&format!(
                    "building again with hooks for {} in {}. The first time, this takes about as long as a \
                     clean build of the tests and as much disk; `--without preempt` skips it",
                    if self.is_probed { "the scheduler" } else { "pauses" },
                    folder.display()
                ));
            }
            let library = self.install(&folder)?;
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
