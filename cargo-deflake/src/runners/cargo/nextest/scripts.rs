//! Nextest's set-up scripts, and the variables that they give to tests.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result};

use super::config::{Script, ScriptCommand, Words};
use crate::excerpt::Excerpt;
use crate::exit::Problem;
use crate::locks::Locked;
use crate::model::seed;
use crate::runners::SetUp;
use crate::secrets;
use crate::sys::{self, RunOptions};

type Variables = Vec<(String, String)>;

pub struct Scripts {
    /// In the order that they run in.
    pub all: Vec<(String, Script)>,
    pub root: PathBuf,
    pub target_folder: PathBuf,
    /// What nextest tells both scripts and tests about the run.
    pub common: Variables,
    /// What each script last wrote, for each slot.
    pub written: Mutex<HashMap<(usize, usize), Variables>>,
}

impl Scripts {
    /// Tests name databases and folders after `NEXTEST_RUN_ID`, so each pass of a trial has its own.
    pub fn run_id(seed: u64) -> String {
        let [high, low] = [0, 1].map(|half| u128::from(seed::derive(seed, "nextest run", half)));
        uuid::Builder::from_random_bytes((high << 64 | low).to_le_bytes()).into_uuid().to_string()
    }

    pub fn run(&self, wanted: impl Fn(usize) -> bool, set_up: &SetUp) -> Result<()> {
        // Held throughout, since nextest never runs two scripts at once.
        let mut written = self.written.locked();
        for (at, (name, script)) in self.all.iter().enumerate().filter(|&(at, _)| wanted(at)) {
            if set_up.is_stale || !written.contains_key(&(at, set_up.slot)) {
                let variables = self.run_one(script, set_up);
                written
                    .insert((at, set_up.slot), variables.with_context(|| format!("nextest's set-up script {name}"))?);
            }
        }
        Ok(())
    }

    pub fn variables(&self, wanted: impl Fn(usize) -> bool, slot: usize) -> Variables {
        let written = self.written.locked();
        let scripts = (0..self.all.len()).filter(|&at| wanted(at));
        scripts.filter_map(|at| written.get(&(at, slot))).flatten().cloned().collect()
    }

    fn run_one(&self, script: &Script, set_up: &SetUp) -> Result<Variables> {
        let (line, base, own) = match &script.command {
            ScriptCommand::Line(line) => (line, None, None),
            ScriptCommand::Table { command_line, relative_to, env } => {
                (command_line, relative_to.as_deref(), Some(env))
            }
        };
        let words = match line {
            Words::One(line) => shlex::split(line).unwrap_or_default(),
            Words::Several(words) => words.clone(),
        };
        let (program, arguments) = words.split_first().context("its command is empty, or has an open quote")?;
        let base = match base {
            Some("target") => &self.target_folder,
            _ if base == Some("workspace-root") || program.contains('/') => &self.root,
            _ => Path::new(""),
        };
        let file = tempfile::NamedTempFile::new()?;
        let mut command = Command::new(base.join(program));
        command.args(arguments).current_dir(&self.root).envs(self.common.iter().chain(&set_up.variables).cloned());
        command.envs(own.into_iter().flatten()).env("NEXTEST_ENV", file.path());
        command.env("NEXTEST_RUN_ID", Scripts::run_id(set_up.seed));
        let limit = script.slow_timeout.as_ref().and_then(|timeout| timeout.limit());
        let done = sys::finish(&mut command, RunOptions { limit, ..RunOptions::default() })?;
        if !done.status.success() {
            let output = secrets::mask(&Excerpt::of(&(done.stdout + &done.stderr)));
            return Err(Problem::Incomplete(format!("it failed ({})\n{}", done.status, output.trim_end())).into());
        }
        let variable = |line: &str| match line.split_once('=') {
            Some((name, value)) if !name.starts_with("NEXTEST") => Ok((name.to_owned(), value.to_owned())),
            _ => {
                Err(Problem::Incomplete("a line in $NEXTEST_ENV is not NAME=VALUE, or names NEXTEST".to_owned()).into())
            }
        };
        std::fs::read_to_string(file.path())?.lines().filter(|line| !line.is_empty()).map(variable).collect()
    }
}
