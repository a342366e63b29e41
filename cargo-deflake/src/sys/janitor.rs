//! A second process that clears up if the command is killed, and so cannot do that itself.
//!
//! It is told of each process group and temp folder as it comes and goes. Its input ends when the command does.

use std::collections::BTreeSet;
use std::io::{self, BufRead, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::Mutex;
use std::{env, fs};

use serde::{Deserialize, Serialize};

use super::RealPath;
use super::{TRIAL_VARIABLE, extras, platform};
use crate::locks::Locked;

const ARGUMENT: &str = "--clear-up-after-deflake";

static JANITOR: Mutex<Option<Child>> = Mutex::new(None);

/// In the order in which they must go.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Leftover {
    Group(u32),
    Folder(PathBuf),
}

/// The janitor clears this away, unless it is dropped first.
pub(super) struct CleanUpGuard(Leftover);

/// Removed when dropped, or when the command is killed.
pub struct TempFolder {
    folder: tempfile::TempDir,
    _guard: CleanUpGuard,
}

impl CleanUpGuard {
    #[cfg(unix)]
    pub fn group(id: u32) -> CleanUpGuard {
        CleanUpGuard::new(Leftover::Group(id))
    }

    fn new(leftover: Leftover) -> CleanUpGuard {
        tell(&leftover, true);
        CleanUpGuard(leftover)
    }
}

impl Drop for CleanUpGuard {
    fn drop(&mut self) {
        tell(&self.0, false);
    }
}

impl TempFolder {
    pub fn new(parent: &Path, prefix: &str) -> io::Result<TempFolder> {
        let folder = tempfile::Builder::new().prefix(prefix).tempdir_in(parent)?;
        Ok(TempFolder { _guard: CleanUpGuard::new(Leftover::Folder(folder.path().real_path()?)), folder })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

fn tell(leftover: &Leftover, exists: bool) {
    let mut janitor = JANITOR.locked();
    if let Some(input) = janitor.as_mut().and_then(|janitor| janitor.stdin.as_mut())
        && let Ok(message) = serde_json::to_string(&(leftover, exists))
    {
        let _ = input.write_all(format!("{message}\n").as_bytes());
    }
}

/// The command works without one, so a failure to start it is not reported.
pub(super) fn start() {
    let Ok(mut command) = env::current_exe().map(Command::new) else { return };
    command.arg(ARGUMENT).stdin(Stdio::piped()).stdout(Stdio::null());
    // A trial that runs deflake must not end the janitor together with the deflake that it serves.
    crate::secrets::withhold_tokens(&mut command).env_remove(TRIAL_VARIABLE).env_remove("LD_PRELOAD");
    *JANITOR.locked() = platform::in_own_group(&mut command).spawn().ok();
}

/// Waits for the janitor to go, so that no process outlives the command.
pub fn dismiss() {
    let _ = JANITOR.locked().take().map(|mut janitor| janitor.wait());
}

/// Does the janitor's work, if this process is one.
pub fn run_if_asked() -> Option<ExitCode> {
    env::args_os().nth(1).filter(|argument| argument == ARGUMENT)?;
    let mut leftovers = BTreeSet::new();
    for line in io::stdin().lock().lines().map_while(Result::ok) {
        let _ = serde_json::from_str(&line)
            .map(|(leftover, exists)| if exists { leftovers.insert(leftover) } else { leftovers.remove(&leftover) });
    }
    for leftover in leftovers {
        match leftover {
            Leftover::Group(id) => platform::kill_group(id),
            Leftover::Folder(path) => {
                extras::end_marked_processes(TRIAL_VARIABLE, &path);
                super::kept::keep_trials(&path);
                // A process that is dying may still add a file.
                let _ = fs::remove_dir_all(&path).or_else(|_| {
                    std::thread::sleep(super::GRACE);
                    fs::remove_dir_all(&path)
                });
            }
        }
    }
    Some(ExitCode::SUCCESS)
}
