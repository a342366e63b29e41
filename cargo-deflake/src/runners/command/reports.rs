//! Finds the JUnit files that one run wrote. A file from an earlier run is never read.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::Reported;
use crate::junit::Case;
use crate::model::Status;
use crate::runners::read_junit;

/// These hold no results of this run. Builds copy fixtures into the last two, which makes them look new.
const NOT_SEARCHED: [&str; 7] = [".git", "node_modules", ".deflake", ".venv", ".gradle", "test-classes", "resources"];

type Stamps = BTreeMap<PathBuf, (Option<SystemTime>, u64)>;

pub struct Reports {
    _fresh: tempfile::TempDir,
    /// What `{junit}` stands for. The command may make it a file or a folder.
    path: PathBuf,
    searched: PathBuf,
    before: Stamps,
}

impl Reports {
    /// Call it just before the run. Unless the command is told where to write, all of `project` is watched.
    pub fn watch(is_told: bool, project: &Path, own: &Path) -> Result<Reports> {
        let fresh = tempfile::tempdir_in(own)?;
        let searched = if is_told { fresh.path() } else { project }.to_owned();
        Ok(Reports { path: fresh.path().join("junit.xml"), before: stamps(&searched), searched, _fresh: fresh })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn read(&self) -> Result<Vec<Reported>, String> {
        let mut tests = Vec::new();
        for (path, stamp) in stamps(&self.searched) {
            if self.before.get(&path) != Some(&stamp) && is_junit(&path) {
                tests.extend(read_junit(&path).map_err(|why| why.to_string())?.cases.iter().map(reported));
            }
        }
        Ok(tests)
    }
}

fn stamps(folder: &Path) -> Stamps {
    let is_searched = |entry: &walkdir::DirEntry| {
        // A hunt's output folder has a JUnit file of its own.
        let is_ours = || {
            entry.file_type().is_dir()
                && entry.path().join("report.json").exists()
                && entry.path().join("runs").exists()
        };
        entry.depth() == 0 || !(NOT_SEARCHED.iter().any(|name| entry.file_name() == *name) || is_ours())
    };
    let entries = walkdir::WalkDir::new(folder).into_iter().filter_entry(is_searched).flatten();
    let files =
        entries.filter(|entry| entry.file_type().is_file() && entry.path().extension().is_some_and(|end| end == "xml"));
    files
        .filter_map(|entry| entry.metadata().ok().map(|file| (entry.into_path(), (file.modified().ok(), file.len()))))
        .collect()
}

fn is_junit(path: &Path) -> bool {
    let mut head = Vec::new();
    let is_read = std::fs::File::open(path).and_then(|file| file.take(4096).read_to_end(&mut head)).is_ok();
    is_read && encoding_rs::UTF_8.decode(&head).0.contains("<testsuite")
}

/// A test that passed only on a retry has failed.
fn reported(case: &Case) -> Reported {
    let failure = case.failure().map(|(message, output)| format!("{message}\n{output}"));
    Reported {
        name: case.id.clone(),
        status: if failure.is_some() { Status::Failed } else { case.status },
        duration: Duration::try_from_secs_f64(case.seconds).unwrap_or_default(),
        output: failure.unwrap_or_default(),
    }
}
