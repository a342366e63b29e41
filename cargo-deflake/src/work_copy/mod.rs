//! The scratch copy in which changes are tried. The user's tree, git state and build are only ever read.

mod copy;
mod deliver;
mod installed;
pub mod sandbox;
mod states;

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Context, Result};

pub use states::{FileChange, State, forget_repository};

use crate::exit::Problem;
use crate::report::folder::OutArgs;
use crate::runners::Selection;
use crate::sys::RealPath;
use crate::{git, sys, text};

/// While one exists, it is the process's working folder, so that every runner finds the copy.
pub struct WorkCopy {
    folder: sys::TempFolder,
    /// The top of the user's repository, or else of the project.
    pub original: PathBuf,
    /// The copy of that.
    pub top: PathBuf,
    /// The user's working folder.
    here: PathBuf,
    /// Cargo's target folder for the copy. It is kept, so that dependencies are built once.
    pub target: PathBuf,
    _target_lock: Option<File>,
    out: PathBuf,
    /// The commit, if only committed files are copied.
    snapshot: Option<String>,
    /// The files as they were copied.
    pub start: State,
}

impl WorkCopy {
    /// Copies the working tree, or only the committed files of `snapshot`.
    pub fn open(selection: &Selection, out: &Path, snapshot: Option<&str>) -> Result<WorkCopy> {
        let start = selection.start().real_path().context("cannot find the project")?;
        let repository = git::ask(&start, &["rev-parse", "--show-toplevel"]).map(PathBuf::from);
        let original = repository.unwrap_or_else(|| crate::settings::committed::root(&start)).real_path()?;
        let snapshot = snapshot.map(|revision| commit_of(&original, revision)).transpose()?;
        let folder = sys::TempFolder::new(&sys::short_temp_folder(), "dfw")?;
        let top = copy::make_room(&original, &folder.path().real_path()?.join("w"))?;
        let kept_target = target_folder(selection)?;
        let target = kept_target.clone().unwrap_or_else(|| folder.path().join("target"));
        crate::runners::cargo::build_in(&target);
        sys::impose(own_build_folders(selection, &original, &target));
        let mut work_copy = WorkCopy {
            _target_lock: kept_target.as_deref().map(lock).transpose()?,
            out: out.real_path().unwrap_or_else(|_| out.to_owned()),
            here: env::current_dir()?.real_path()?,
            start: State::default(),
            folder,
            original,
            top,
            target,
            snapshot,
        };
        work_copy.start = work_copy.fill()?;
        Ok(work_copy)
    }

    /// Makes the copy anew, which leaves nothing of what an agent did in it. States stay valid.
    pub fn refill(&self) -> Result<()> {
        env::set_current_dir(&self.here)?;
        fs::remove_dir_all(&self.top).and_then(|()| fs::create_dir(&self.top)).context("cannot clear the copy")?;
        self.fill().map(drop)
    }

    fn fill(&self) -> Result<State> {
        self.start_repository()?;
        let skipped = [self.out.clone(), self.folder.path().to_owned()];
        let unrecorded = copy::tree(&self.original, &self.top, &skipped, self.snapshot.is_none())?;
        self.ignore(&unrecorded)?;
        let here = self.inside(&self.here);
        fs::create_dir_all(&here).and_then(|()| env::set_current_dir(&here)).context("cannot enter the copy")?;
        self.record()
    }

    /// Where a path of the user's is in the copy.
    pub fn inside(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.original).map_or_else(|_| self.top.clone(), |path| self.top.join(path))
    }

    /// Where a path of the copy is in the user's tree.
    pub fn outside(&self, path: &Path) -> PathBuf {
        self.original.join(path.strip_prefix(&self.top).unwrap_or(Path::new("")))
    }

    /// The flags that build the same tests in the copy.
    pub fn selection(&self, selection: &Selection) -> Selection {
        let mut selection = selection.clone();
        let manifest = selection.cargo.manifest_path.as_ref().map(|path| self.here.join(path));
        selection.cargo.manifest_path = manifest.map(|path| self.inside(&path.real_path().unwrap_or(path)));
        selection
    }

    /// A place for files that are no part of the copy.
    pub fn aside(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

impl Drop for WorkCopy {
    fn drop(&mut self) {
        let _ = env::set_current_dir(&self.here);
    }
}

pub fn commit_of(folder: &Path, revision: &str) -> Result<String, Problem> {
    git::ask(folder, &["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")]).ok_or_else(
        || Problem::Usage(format!("git knows no commit {} in {}", text::one_line(revision), folder.display())),
    )
}

fn target_folder(selection: &Selection) -> io::Result<Option<PathBuf>> {
    let usual_out = OutArgs::default().folder(&selection.start());
    let is_cargo = usual_out.ends_with("deflake");
    let target = selection.cargo.target_dir.as_deref().or(usual_out.parent().filter(|_| is_cargo));
    target.map(|target| std::path::absolute(target.join("deflake-copy"))).transpose()
}

/// For whatever else runs cargo in the copy: tests, hooks, an agent, or another suite's build.
fn own_build_folders(selection: &Selection, original: &Path, target: &Path) -> Vec<(&'static str, OsString)> {
    let Ok(config) = cargo_config2::Config::load_with_cwd(selection.start()) else { return Vec::new() };
    // The usual target folder is in the copy's own tree, where scripts expect it.
    let is_named = ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"].iter().any(|name| env::var_os(name).is_some());
    let shares_target = config.build.target_dir.is_some_and(|folder| is_named || folder != original.join("target"));
    let shared = [("CARGO_TARGET_DIR", shares_target), ("CARGO_BUILD_BUILD_DIR", config.build.build_dir.is_some())];
    shared.into_iter().filter(|(_, is_shared)| *is_shared).map(|(name, _)| (name, target.into())).collect()
}

/// Two copies that shared a target folder at once would run each other's binaries.
fn lock(target: &Path) -> Result<File> {
    let open = || {
        fs::create_dir_all(target)?;
        fs::write(target.join(".gitignore"), "*\n")?;
        File::create(target.join(copy::OWN_FOLDER))
    };
    let file = open().with_context(|| format!("cannot write to {}", target.display()))?;
    let mut has_said = false;
    while let Err(fs::TryLockError::WouldBlock) = file.try_lock() {
        if !std::mem::replace(&mut has_said, true) {
            text::say(&format!("waiting for another deflake to finish with {}", target.display()));
        }
        sys::check_interrupt()?;
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    Ok(file)
}
