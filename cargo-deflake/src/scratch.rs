//! Deflake's own temp folder, which holds the probe and a fresh folder for each trial.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};

use crate::sys::RealPath;
use crate::{probe, sys};

pub struct Scratch {
    _folder: sys::TempFolder,
    path: PathBuf,
    probe: Option<PathBuf>,
    trials: AtomicU64,
}

/// Removed when dropped.
pub struct TrialFolder(PathBuf);

impl Scratch {
    pub fn new() -> Result<Scratch> {
        let parent = sys::short_temp_folder();
        let create = || {
            let folder = sys::TempFolder::new(&parent, "df")?;
            // The probe compares paths as the kernel spells them.
            let path = folder.path().real_path()?;
            let probe = if std::env::var_os("DEFLAKE_NO_PROBE").is_some() { None } else { probe::install(&path)? };
            std::io::Result::Ok(Scratch { _folder: folder, path, probe, trials: AtomicU64::new(0) })
        };
        create().with_context(|| format!("cannot write to the temp folder {}", parent.display()))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The probe's library, on a platform that has one.
    pub fn probe(&self) -> Option<&Path> {
        self.probe.as_deref()
    }

    pub fn trial_folder(&self) -> Result<TrialFolder> {
        let path = self.path.join(self.trials.fetch_add(1, Ordering::Relaxed).to_string());
        fs::create_dir(&path).with_context(|| format!("cannot create {}", path.display()))?;
        Ok(TrialFolder(path))
    }
}

impl TrialFolder {
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Saves what is in it from being removed, and tells the user where it is.
    pub fn keep(&self, why: &str) {
        sys::kept::keep(&self.0, why);
    }
}

impl Drop for TrialFolder {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0).or_else(|_| fs::remove_dir_all(&self.0));
    }
}
