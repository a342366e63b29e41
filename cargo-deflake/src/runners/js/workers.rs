//! Warm workers: a Vitest or Jest that has started, and takes one trial after another. `plugin/worker.cjs` is the other side.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use tempfile::TempDir;

use crate::locks::Locked;
use crate::runners::{Handle, WorkerJob};
use crate::sys::{self, Child, TEMP_VARIABLES, TRIAL_VARIABLE};

/// With the temp folder's, all that a worker changes between trials. The project's config may have read any other.
const OWN_VARIABLES: [&str; 3] = [TRIAL_VARIABLE, "DEFLAKE_JS_PLAN", "DEFLAKE_HUNT_SEED"];

type Variables = Vec<(OsString, Option<OsString>)>;

struct Worker {
    child: Child,
    fixed: Variables,
    folder: TempDir,
}

/// The idle ones. There are never more of a kind than trials have run at once.
#[derive(Default)]
pub struct Workers(Arc<Mutex<Vec<Worker>>>);

impl Workers {
    /// Gives the trial that `command` would run to an idle worker, or to a new one whose folder is in `home`.
    pub fn start(&self, command: &mut Command, home: &Path) -> Result<Handle> {
        let all = command.get_envs().map(|(name, value)| (name.to_owned(), value.map(ToOwned::to_owned)));
        let (own, fixed): (Variables, Variables) =
            all.partition(|(name, _)| TEMP_VARIABLES.iter().chain(&OWN_VARIABLES).any(|own| name == own));
        let (child, folder) = match self.take(&fixed) {
            Some(worker) => (Some(worker.child), worker.folder),
            None => (None, tempfile::tempdir_in(home)?),
        };
        let [mail, temp] = ["mail", "temp"].map(|name| folder.path().join(name));
        [&mail, &temp].into_iter().try_for_each(fs::create_dir_all)?;
        let own = own.iter().filter_map(|(name, value)| Some((name.to_str()?, value.as_ref()?.to_str()?)));
        let answer = folder.path().join("answer");
        fs::write(&answer, "")?;
        fs::write(folder.path().join("draft"), serde_json::to_vec(&BTreeMap::from_iter(own))?)?;
        fs::rename(folder.path().join("draft"), mail.join("request"))?;
        // It must not bear a trial's mark, or it would be ended with that trial's daemons.
        command
            .envs(TEMP_VARIABLES.map(|name| (name, &temp)))
            .env(TRIAL_VARIABLE, &temp)
            .env("DEFLAKE_JS_WORKER", folder.path());
        let is_first = child.is_none();
        let child = child.map_or_else(|| sys::spawn(command), Ok)?;
        let idle = Arc::clone(&self.0);
        let give_back = Box::new(move |child| idle.locked().push(Worker { child, fixed, folder }));
        Ok(Handle::of_worker(child, WorkerJob { answer, is_first, give_back }))
    }

    pub fn end_idle(&self) {
        self.0.locked().clear();
    }

    fn take(&self, fixed: &Variables) -> Option<Worker> {
        let mut idle = self.0.locked();
        idle.retain_mut(|worker| matches!(worker.child.status(), Ok(None)));
        idle.iter().rposition(|worker| worker.fixed == *fixed).map(|at| idle.remove(at))
    }
}
