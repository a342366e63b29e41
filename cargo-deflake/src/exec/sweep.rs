//! Removes the files that a trial's tests made in the project or in a shared temp folder.
//!
//! Each trial then starts as a fresh checkout would, and the user's tree ends as it began. A path is removed only if
//! the probe saw a test create it and it did not exist when the hunt started. A file that a test renamed
//! and did not rename back is put back.

use std::collections::HashSet;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::Mutex;

use crate::locks::Locked;
use crate::model::Resource;
use crate::probe::{Touch, What};

const SHARED_TEMP_FOLDERS: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
/// What tests make in these is a cache, and listing them would take long.
const CACHES: [&str; 7] = [".git", "target", "node_modules", "__pycache__", ".venv", "venv", ".deflake"];
/// Nothing is removed from a tree with more entries than this.
const MOST_ENTRIES: usize = 300_000;

pub struct Sweeper {
    root: PathBuf,
    /// The paths that existed at the start. `None` if the tree is too large to know.
    existing: Option<HashSet<PathBuf>>,
    /// Units that edit the user's files. What they create may be the only copy of one, so it stays.
    editors: Mutex<HashSet<usize>>,
}

impl Sweeper {
    pub fn new(root: &Path) -> Sweeper {
        Sweeper { root: root.to_owned(), existing: inventory(root), editors: Mutex::default() }
    }

    pub fn sweep(&self, unit: usize, temp: &Path, touches: &[Touch]) {
        let Some(existing) = self.existing.as_ref().filter(|_| !touches.is_empty()) else { return };
        let mut editors = self.editors.locked();
        let is_edit = |touch: &Touch| match &touch.what {
            What::Write(Resource::Path(path)) => {
                path.strip_prefix("./").is_some_and(|path| existing.contains(&self.root.join(path)))
            }
            _ => false,
        };
        let Changes { created, moved } = Changes::of(touches, temp);
        if touches.iter().any(is_edit)
            || moved.iter().any(|(_, now)| !now.starts_with(temp) && self.is_disposable(now, existing))
        {
            editors.insert(unit);
        }
        for (was, now) in moved.into_iter().rev().filter(|(was, now)| existing.contains(*was) || now.starts_with(temp))
        {
            if was.symlink_metadata().is_err() || created.iter().any(|&(_, path)| path == was) {
                let _ = fs::rename(now, was);
            }
        }
        // Half of a cache is worse than all of it, so a test's files stay if any of them must.
        let stays = |path: &Path| {
            !path.starts_with(temp) && !self.is_disposable(path, existing) && !is_by_product(path) && path.exists()
        };
        let keepers: HashSet<u64> = created.iter().filter(|(_, path)| stays(path)).map(|&(test, _)| test).collect();
        for (test, path) in created.into_iter().rev().filter(|_| !editors.contains(&unit)) {
            if !keepers.contains(&test) && self.is_disposable(path, existing) {
                let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
            }
        }
    }

    fn is_disposable(&self, path: &Path, existing: &HashSet<PathBuf>) -> bool {
        // Through a link or `..`, a new-looking path could be an old file.
        let is_direct = path.parent().is_some_and(|parent| parent.canonicalize().is_ok_and(|real| real == parent));
        if !is_direct || existing.contains(path) {
            return false;
        }
        if let Ok(inner) = path.strip_prefix(&self.root) {
            return !inner
                .components()
                .any(|part| matches!(part, Component::Normal(name) if CACHES.iter().any(|cache| name == *cache)));
        }
        let top = |folder: &str| Some(Path::new(folder).join(path.strip_prefix(folder).ok()?.components().next()?));
        SHARED_TEMP_FOLDERS.into_iter().filter_map(top).any(|top| !existing.contains(&top))
    }
}

/// What a trial did to paths, followed through renames.
#[derive(Default)]
struct Changes<'a> {
    /// Each with the test that made it.
    created: Vec<(u64, &'a Path)>,
    /// Where something that no test made was, and where it is now.
    moved: Vec<(&'a Path, &'a Path)>,
}

impl<'a> Changes<'a> {
    fn of(touches: &'a [Touch], temp: &Path) -> Changes<'a> {
        let mut changes = Changes::default();
        for touch in touches {
            match &touch.what {
                What::Create(path) => changes.created.push((touch.test, Path::new(path))),
                What::Move { from, to } => {
                    let (from, to) = (Path::new(from), Path::new(to));
                    match changes.moved.iter_mut().find(|(_, now)| *now == from) {
                        Some((_, now)) => *now = to,
                        None if from.starts_with(temp)
                            || changes.created.iter().any(|(_, made)| from.starts_with(made)) =>
                        {
                            changes.created.push((touch.test, to))
                        }
                        None => changes.moved.push((from, to)),
                    }
                }
                _ => {}
            }
        }
        changes.moved.retain(|(was, now)| was != now);
        changes
    }
}

/// Files that a runtime writes for itself, which say nothing about a test's own.
fn is_by_product(path: &Path) -> bool {
    path.components().any(|part| ["__pycache__", "node_modules"].iter().any(|name| part.as_os_str() == *name))
}

fn inventory(root: &Path) -> Option<HashSet<PathBuf>> {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found: HashSet<_> =
        SHARED_TEMP_FOLDERS.iter().flat_map(|folder| entries(Path::new(folder))).map(|entry| entry.path()).collect();
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in entries(&folder) {
            if entry.file_type().is_ok_and(|kind| kind.is_dir())
                && !CACHES.iter().any(|cache| entry.file_name() == *cache)
            {
                folders.push(entry.path());
            }
            found.insert(entry.path());
        }
        if found.len() > MOST_ENTRIES {
            return None;
        }
    }
    Some(found)
}
