//! The files that were there before any test ran.

use std::collections::HashMap;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use crate::model::Resource;
use crate::sys::RealPath;

const SHARED_TEMP_FOLDERS: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
/// What tests make in these is a cache, and listing them would take long.
const CACHES: [&str; 7] = [".git", "target", "node_modules", "__pycache__", ".venv", "venv", ".deflake"];
/// Nothing is removed from a tree with more entries than this.
const MOST_ENTRIES: usize = 300_000;

pub struct Inventory {
    root: PathBuf,
    /// With the length of each of the project's files.
    paths: HashMap<PathBuf, Option<u64>>,
    /// The project's files by their length, each with its time.
    by_length: HashMap<u64, Vec<(PathBuf, Option<SystemTime>)>>,
    is_whole: bool,
}

impl Inventory {
    pub fn take(root: &Path) -> Inventory {
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
        let shared = SHARED_TEMP_FOLDERS.iter().flat_map(|folder| entries(Path::new(folder)));
        let mut paths: HashMap<_, _> = shared.map(|entry| (entry.path(), None)).collect();
        let (mut folders, mut by_length) = (vec![root.to_owned()], HashMap::<_, Vec<_>>::new());
        while let Some(folder) = folders.pop_if(|_| paths.len() <= MOST_ENTRIES) {
            for entry in entries(&folder) {
                let mut length = None;
                match entry.metadata() {
                    Ok(file) if file.is_file() => {
                        length = Some(file.len());
                        by_length.entry(file.len()).or_default().push((entry.path(), file.modified().ok()));
                    }
                    Ok(file) if file.is_dir() && !CACHES.iter().any(|cache| entry.file_name() == *cache) => {
                        folders.push(entry.path());
                    }
                    _ => {}
                }
                paths.insert(entry.path(), length);
            }
        }
        Inventory { root: root.to_owned(), paths, by_length, is_whole: folders.is_empty() }
    }

    pub fn has(&self, path: &Path) -> bool {
        self.paths.contains_key(path)
    }

    pub fn length(&self, path: &Path) -> Option<u64> {
        *self.paths.get(path)?
    }

    /// For a resource that is a path outside a trial's temp folder.
    pub fn path_of(&self, resource: &Resource) -> Option<PathBuf> {
        let Resource::Path(path) = resource else { return None };
        (!path.starts_with("$TMP")).then(|| self.root.join(path).components().collect())
    }

    /// Whether it is neither new nor in a folder that a build or an install fills.
    pub fn may_be_users(&self, path: &Path) -> bool {
        let inner = path.strip_prefix(&self.root).unwrap_or(path);
        let is_cache =
            inner.components().any(|part| CACHES.iter().any(|&cache| cache != ".git" && part.as_os_str() == cache));
        self.has(path)
            || !(is_cache || self.is_disposable(path) || ["/dev", "/proc"].iter().any(|top| path.starts_with(top)))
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
        let is_direct = path.parent().is_some_and(|parent| parent.real_path().is_ok_and(|real| real == parent));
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
