//! Where a project keeps its history, and what the history calls this code and this machine.

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Result;

use super::History;
use crate::git;
use crate::model::seed;
use crate::report::folder::OutArgs;
use crate::settings::committed;
use crate::settings::{self, Settings};
use crate::sys::RealPath;

const HISTORY: &str = "history.db";
const SOURCES: &[&str] =
    &["*.rs", "*.py", "*.go", "*.js", "*.jsx", "*.mjs", "*.cjs", "*.ts", "*.tsx", "*.mts", "*.java", "*.kt"];

pub struct Project {
    pub root: PathBuf,
    pub out: PathBuf,
    pub settings: Settings,
}

impl Project {
    pub fn here(out: &OutArgs) -> Result<Project> {
        Project::at(&env::current_dir()?, out)
    }

    pub fn at(start: &Path, out: &OutArgs) -> Result<Project> {
        Ok(Project::new(settings::load(start)?, out.folder(start)))
    }

    pub fn new(settings: Settings, out: PathBuf) -> Project {
        Project { root: committed::root(&settings.root), out, settings }
    }

    pub fn keep_days(&self) -> u16 {
        self.settings.history.keep_days.map_or(90, NonZeroU16::get)
    }

    pub fn history(&self) -> Result<History> {
        History::existing(&self.history_path(), self.keep_days())
    }

    pub fn history_to_write(&self) -> Result<History> {
        if self.history_path().starts_with(&self.out) {
            self.make_out_folder();
        }
        History::open(&self.history_path(), self.keep_days())
    }

    /// A failure here is reported by the write that follows.
    pub fn make_out_folder(&self) {
        if !self.out.exists() {
            let _ = fs::create_dir_all(&self.out).and_then(|()| fs::write(self.out.join(".gitignore"), "*\n"));
        }
    }

    fn history_path(&self) -> PathBuf {
        let from_settings = || Some(self.settings.root.join(self.settings.history.file.as_ref()?));
        let from_environment = env::var_os("DEFLAKE_HISTORY").filter(|path| !path.is_empty()).map(PathBuf::from);
        from_environment.or_else(from_settings).unwrap_or_else(|| self.out.join(HISTORY))
    }

    /// The commit, and a digest of any edits. A test that fails, is mended and passes is then not taken for a flake.
    pub fn revision(&self) -> Option<String> {
        let commit = git::commit(&self.root)?;
        let mut edits = git::ask(&self.root, &["diff", "--no-ext-diff", "--no-color", "--binary", "HEAD"])?;
        let untracked = [&["ls-files", "-z", "--others", "--exclude-standard", "--"], SOURCES].concat();
        for file in git::ask(&self.root, &untracked)?.split_terminator('\0') {
            edits += &format!("{file} {}\n", seed::hash::name(&fs::read(self.root.join(file)).unwrap_or_default()));
        }
        Some(if edits.is_empty() { commit } else { format!("{commit}+{:016x}", seed::of_name(&edits)) })
    }

    /// A path from a suite's root, as one from the project's.
    pub fn rebased(&self, suite_root: &Path, file: &str) -> String {
        let path = suite_root.join(file);
        let inside = path.strip_prefix(&self.root).unwrap_or(Path::new(file));
        inside.to_string_lossy().replace('\\', "/").trim_start_matches("./").to_owned()
    }

    /// A path that the user typed, from the project's root.
    pub fn relative(&self, path: &Path) -> Option<String> {
        let (path, root) = (path.real_path().ok()?, self.root.real_path().ok()?);
        Some(path.strip_prefix(root).ok()?.to_string_lossy().replace('\\', "/"))
    }
}

/// Host names are no use where each CI job gets a new one.
pub fn machine() -> String {
    let named = env::var("DEFLAKE_MACHINE").ok().filter(|name| !name.is_empty());
    named.unwrap_or_else(|| format!("{}-{}", env::consts::OS, env::consts::ARCH))
}
