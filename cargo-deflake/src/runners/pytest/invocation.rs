//! How to start pytest with the plugin and a plan.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::Value;
use tempfile::TempPath;

use crate::runners::Request;

const PLUGIN: [(&str, &str); 14] = [
    ("__init__.py", include_str!("deflake_pytest/__init__.py")),
    ("entropy.py", include_str!("deflake_pytest/entropy.py")),
    ("forking.py", include_str!("deflake_pytest/forking.py")),
    ("hooks.py", include_str!("deflake_pytest/hooks.py")),
    ("idle.py", include_str!("deflake_pytest/idle.py")),
    ("listing.py", include_str!("deflake_pytest/listing.py")),
    ("outside.py", include_str!("deflake_pytest/outside.py")),
    ("plan.py", include_str!("deflake_pytest/plan.py")),
    ("probe.py", include_str!("deflake_pytest/probe.py")),
    ("stages.py", include_str!("deflake_pytest/stages.py")),
    ("state.py", include_str!("deflake_pytest/state.py")),
    ("stopping.py", include_str!("deflake_pytest/stopping.py")),
    ("tracing.py", include_str!("deflake_pytest/tracing.py")),
    ("trial.py", include_str!("deflake_pytest/trial.py")),
];
pub const PLAN_VARIABLE: &str = "DEFLAKE_PYTEST";
pub const HASH_SEED: &str = "PYTHONHASHSEED";

pub struct Invocation {
    pub words: Vec<OsString>,
    args: Vec<String>,
    pub folder: PathBuf,
    /// Holds the plugin, pytest's cache and the servers' files.
    pub home: PathBuf,
    variables: Vec<(String, String)>,
}

/// The file of a plan, and the empty file for its events.
pub fn write_plan(folder: &Path, mut plan: Value) -> Result<(TempPath, TempPath)> {
    let new = || tempfile::NamedTempFile::new_in(folder).map(tempfile::NamedTempFile::into_temp_path);
    let (file, events) = (new()?, new()?);
    plan["events"] = events.to_string_lossy().into();
    fs::write(&file, plan.to_string())?;
    Ok((file, events))
}

impl Invocation {
    /// Writes the plugin. `words` are left for the listing to find.
    pub fn new(request: Request) -> Result<Invocation> {
        let home = tempfile::Builder::new().prefix("py").tempdir_in(request.query.scratch.path())?.keep();
        fs::create_dir(home.join("deflake_pytest"))?;
        PLUGIN.iter().try_for_each(|(name, source)| fs::write(home.join("deflake_pytest").join(name), source))?;
        let (args, folder, variables) = (request.spec.args.clone(), request.spec.folder.clone(), request.variables());
        Ok(Invocation { words: Vec::new(), args, folder, home, variables })
    }

    fn variable(&self, name: &str) -> Option<OsString> {
        let set = self.variables.iter().rfind(|(other, _)| other == name);
        set.map(|(_, value)| value.into()).or_else(|| std::env::var_os(name))
    }

    /// A team that fixes the hash seed has chosen not to depend on it.
    pub fn pinned_hash_seed(&self) -> Option<u64> {
        self.variable(HASH_SEED)?.to_str()?.parse().ok()
    }

    /// A trial gets the settings' variables from the executor, which knows its slot.
    pub fn command(&self, hash_seed: u64, plan: &Path, with_settings: bool) -> Command {
        let mut command = Command::new(crate::sys::program(&self.words[0]));
        let cache = format!("cache_dir={}", self.home.join("cache").display());
        command.args(&self.words[1..]).args(["-p", "deflake_pytest", "-q", "-o", &cache]).args(&self.args);
        let in_front = |first: &Path, name: &str| {
            let rest = self.variable(name).filter(|rest| !rest.is_empty());
            let rest = rest.iter().flat_map(std::env::split_paths);
            std::env::join_paths([first.to_owned()].into_iter().chain(rest)).unwrap_or_else(|_| first.into())
        };
        command.envs(self.variables.iter().filter(|_| with_settings).cloned());
        // As if the environment had been activated, so that tests find its programs.
        if let Some(programs) = Path::new(&self.words[0]).parent().filter(|bin| bin.join("../pyvenv.cfg").exists()) {
            command.env("PATH", in_front(programs, "PATH"));
        }
        command.env("PYTHONPATH", in_front(&self.home, "PYTHONPATH")).env(PLAN_VARIABLE, plan);
        command.env(HASH_SEED, self.pinned_hash_seed().unwrap_or(hash_seed).to_string()).current_dir(&self.folder);
        command
    }
}
