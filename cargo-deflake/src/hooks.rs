//! The project's `setup`, `before-run`, `after-run` and `teardown` commands.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::excerpt::Excerpt;
use crate::exit::Problem;
use crate::settings::Settings;
use crate::sys::{self, RunOptions};

#[derive(Clone, Copy)]
pub struct Hooks<'a> {
    settings: &'a Settings,
    slot: usize,
}

impl<'a> Hooks<'a> {
    pub fn new(settings: &'a Settings, slot: usize) -> Hooks<'a> {
        Hooks { settings, slot }
    }

    pub fn set_up(self) -> Result<()> {
        self.run("setup", &self.settings.setup, RunOptions::default())
    }

    pub fn tear_down(self) -> Result<()> {
        self.run("teardown", &self.settings.teardown, RunOptions::CLEAN_UP)
    }

    /// `teardown` runs even if `setup` or the work fails or is interrupted.
    pub fn around_all<T>(self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let result = self.set_up().and_then(|()| work());
        let torn_down = self.tear_down();
        result.and_then(|value| torn_down.map(|()| value))
    }

    pub fn around_run<T>(self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.run("before-run", &self.settings.before_run, RunOptions::default())?;
        let result = work();
        let cleaned = self.run("after-run", &self.settings.after_run, RunOptions::CLEAN_UP);
        result.and_then(|value| cleaned.map(|()| value))
    }

    fn run(self, name: &str, script: &Option<String>, options: RunOptions) -> Result<()> {
        let Some(script) = script else { return Ok(()) };
        let done = sys::finish(
            sys::shell(script)
                .current_dir(&self.settings.root)
                .envs(self.settings.variables(self.slot, &BTreeMap::new())),
            options,
        )?;
        if done.status.success() {
            return Ok(());
        }
        let output = Excerpt::of(&(done.stdout + &done.stderr));
        Err(Problem::Incomplete(format!(
            "the {name} command failed ({}): {script}\n{}",
            done.status,
            output.trim_end()
        ))
        .into())
    }
}
