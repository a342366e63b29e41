//! The files that were there before any test ran.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

const SHARED_TEMP_FOLDERS: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
/// What tests make in these is a cache, and listing them would take long.
const CACHES: [&str; 7] = [".git", "target", "node_modules", "__pycache__", ".venv", "venv", ".deflake"];
/// Nothing is removed from a tree with more entries than this.
const MOST_ENTRIES: usize = 300_000;

pub struct Inventory {
    root: PathBuf,
    paths: HashSet<PathBuf>,
    /// The project's files by their length, each with its time.
    by_length: HashMap<u64, Vec<(PathBuf, Option<SystemTime>)>>,
    is_whole: bool,
}

impl Inventory {
    pub fn take(root: &Path) -> Inventory {
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
        let shared = SHARED_TEMP_FOLDERS.iter().flat_map(|folder| entries(Path::new(folder)));
        let mut paths: HashSet<_> = shared.map(|entry| entry.path()).collect();
        let (mut folders, mut by_length) = (vec![root.to_owned()], HashMap::<_, Vec<_>>::new());
        while let Some(folder) = folders.pop_if(|_| paths.len() <= MOST_ENTRIES) {
            for entry in entries(&folder) {
                match entry.metadata() {
                    Ok(file) if file.is_file() => {
                        by_length.entry(file.len()).or_default().push((entry.path(), file.modified().ok()));
                    }
                    Ok(file) if file.is_dir() && !CACHES.iter().any(|cache| entry.file_name() == *cache) => {
                        folders.push(entry.path());
                    }
                    _ => {}
                }
                paths.insert(entry.path());
            }
        }
        Inventory { root: root.to_owned(), paths, by_length, is_whole: folders.is_empty() }
    }

    pub fn has(&self, path: &Path) -> bool {
        self.paths.contains(path)
    }

    pub fn has_relative(&self, path: &str) -> bool {
        self.has(&self.root.join(path))
    }

    /// The project's files that had this length, and have since been written to or removed.
    pub fn disturbed(&self, length: u64) -> impl Iterator<Item = &Path> {
        let is_as_it_was = move |path: &Path, time| {
            path.metadata().is_ok_and(|now| (now.len(), now.modified().ok()) == (length, time))
        };
        let files = self.by_length.get(&length).into_iter().flatten();
        files.filter(move |(path, time)| !is_as_it_was(path, *time)).map(|(path, _)| path.as_path())
    }

    /// Whether a path is new, and in a place where deflake clears up.
    pub fn is_disposable(&self, path: &Path) -> bool {
        // Through a link or `..`, a new-looking path could be an old file.
        let is_direct = path.parent().is_some_and(|parent| parent.canonicalize().is_ok_and(|real| real == parent));
        if !self.is_whole || !is_direct || self.has(path) {
            return false;
        }
        if let Ok(inner) = path.strip_prefix(&self.root) {
            return !inner
                .components()
                .any(|part| matches!(part, Component::Normal(name) if CACHES.iter().any(|cache| name == *cache)));
        }
        let top = |folder: &str| Some(Path::new(folder).join(path.strip_prefix(folder).ok()?.components().next()?));
        SHARED_TEMP_FOLDERS.into_iter().filter_map(top).any(|top| !self.has(&top))
    }
}
