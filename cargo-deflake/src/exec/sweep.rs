//! Removes the files that a trial's tests made in the project or in a shared temp folder.
//!
//! Each trial then starts as a fresh checkout would, and the user's tree ends as it began. A path is removed only if
//! a test is recorded to have created it and it did not exist when the hunt started, and a folder only once it is
//! empty. A file that a test renamed and did not rename back is put back.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::changes::Changes;
use super::inventory::Inventory;
use crate::locks::Locked;
use crate::model::Resource;
use crate::probe::{Touch, What};
use crate::text;

const MOST_NAMED: usize = 5;

pub struct Sweeper {
    before: Inventory,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Units that edit the user's files. What they create may be the only copy of one, so it stays.
    editors: HashSet<usize>,
    /// A few of the folders that stayed for what else was in them.
    unswept: BTreeSet<PathBuf>,
    has_lost_records: bool,
    /// What tests have made and deflake has left. None of it is the user's.
    left: HashSet<PathBuf>,
    /// The user's files that a failed trial has left changed. Only that first trial can hold their old content.
    spoiled: HashSet<PathBuf>,
}

/// Whether the clearing up needs to know of this.
pub fn needs(touch: &Touch) -> bool {
    matches!(touch.what, What::Create(_) | What::Move { .. } | What::Write(_) | What::Edit { .. } | What::Lost)
}

impl Sweeper {
    pub fn new(root: &Path) -> Sweeper {
        Sweeper { before: Inventory::take(root), state: Mutex::default() }
    }

    /// Whether a trial that has done this so far may be in the middle of changing a file and changing it back.
    pub fn edits_files(&self, unit: usize, touches: &[Touch]) -> bool {
        let is_known = self.state.locked().editors.contains(&unit);
        let is_move =
            |touch: &Touch| matches!(&touch.what, What::Move { from, .. } if self.before.has(Path::new(from)));
        is_known || touches.iter().any(is_move) || !self.edited(touches).is_empty()
    }

    /// A file of the user's that a trial which ended badly is the first to leave changed or gone.
    pub fn newly_spoiled(&self, touches: &[Touch]) -> Option<PathBuf> {
        let edited = self.edited(touches).into_iter();
        let is_spoiled = |(path, then): &(PathBuf, Option<u64>)| {
            then.is_none() || path.metadata().ok().map(|now| now.len()) != *then
        };
        let spoiled = &mut self.state.locked().spoiled;
        edited.filter(is_spoiled).map(|(path, _)| path).filter(|path| spoiled.insert(path.clone())).min()
    }

    /// The user's files that were written to or removed, in the project or not, each with its old length if known.
    fn edited(&self, touches: &[Touch]) -> HashMap<PathBuf, Option<u64>> {
        let (mut edited, mut made) = (HashMap::new(), HashSet::new());
        for touch in touches {
            match &touch.what {
                What::Create(path) => _ = made.insert(Path::new(path)),
                What::Edit { path, length } => _ = edited.entry(path.into()).or_insert(None).get_or_insert(*length),
                What::Write(resource) => {
                    let path = self
                        .before
                        .path_of(resource)
                        .filter(|path| path.is_file() || self.before.length(path).is_some());
                    path.into_iter()
                        .for_each(|path| _ = edited.entry(path.clone()).or_insert(self.before.length(&path)));
                }
                _ => {}
            }
        }
        let left = &self.state.locked().left;
        edited.retain(|path, _| !made.contains(&**path) && !left.contains(path) && self.before.may_be_users(path));
        edited
    }

    /// Leaves what a trial made, as the framework itself would.
    pub fn leave(&self, temp: &Path, changes: Changes) {
        let created = changes.created.into_iter().map(|(_, path)| path);
        self.state
            .locked()
            .left
            .extend(created.filter(|path| !path.starts_with(temp) && !is_by_product(path) && path.exists()));
    }

    /// Whether an observed run used something that an earlier trial left, which a fresh checkout would lack.
    pub fn met_leftovers(&self, touches: &[Touch]) -> bool {
        let left = &self.state.locked().left;
        touches.iter().any(|touch| match &touch.what {
            What::Read(resource) | What::Write(resource) => {
                self.before.path_of(resource).is_some_and(|path| left.contains(&path))
            }
            What::List(resource) => self
                .before
                .path_of(resource)
                .is_some_and(|folder| left.iter().any(|path| path.parent() == Some(&folder))),
            _ => false,
        })
    }

    pub fn notes(&self) -> Vec<String> {
        let state = self.state.locked();
        let folders: Vec<_> = state.unswept.iter().map(|folder| text::one_line(&folder.to_string_lossy())).collect();
        let unswept = format!("left in place, for holding files that no test was seen to make: {}", folders.join(", "));
        let lost = "not all that the tests touched could be recorded, so files that they made may be left";
        let spoiled: BTreeSet<_> = state.spoiled.iter().map(|path| text::one_line(&path.to_string_lossy())).collect();
        let spoiled = text::some_of(&Vec::from_iter(spoiled), MOST_NAMED);
        let spoiled = format!(
            "a test that failed or was stopped may have left this changed, so the files that it made stay: {spoiled}"
        );
        let notes = [
            (!folders.is_empty()).then_some(unswept),
            (!state.spoiled.is_empty()).then_some(spoiled),
            state.has_lost_records.then(|| lost.to_owned()),
        ];
        notes.into_iter().flatten().collect()
    }

    pub fn sweep(&self, unit: usize, temp: &Path, touches: &[Touch], changes: &Changes, may_hold_last_copy: bool) {
        if touches.is_empty() {
            return;
        }
        let (before, mut state) = (&self.before, self.state.locked());
        let is_edit = |touch: &Touch| match &touch.what {
            What::Write(Resource::Path(path)) => path.strip_prefix("./").is_some_and(|path| before.has_relative(path)),
            What::Edit { path, .. } => before.has(Path::new(path)),
            _ => false,
        };
        let Changes { created, moved } = changes;
        if touches.iter().any(is_edit)
            || moved.iter().any(|(_, now)| !now.starts_with(temp) && before.is_disposable(now))
        {
            state.editors.insert(unit);
        }
        for (was, now) in moved.iter().rev().filter(|(was, now)| before.has(was) || now.starts_with(temp)) {
            if was.symlink_metadata().is_err() || created.iter().any(|(_, path)| path == was) {
                let _ = fs::rename(now, was);
            }
        }
        state.has_lost_records |= touches.iter().any(|touch| touch.what == What::Lost);
        // Out of the record's sight, a user's file may have been moved onto a path that a test had made.
        let is_last_copy = |(_, path): &(u64, PathBuf)| self.original_of(path, touches).is_some();
        if created.iter().filter(|(_, path)| !path.starts_with(temp)).any(is_last_copy) {
            state.editors.insert(unit);
        }
        if may_hold_last_copy || state.editors.contains(&unit) {
            return;
        }
        // Half of a cache is worse than all of it, so a test's files stay if any of them must.
        let made: HashSet<&Path> = created.iter().map(|(_, path)| path.as_path()).collect();
        let mut keepers = HashSet::new();
        for (test, path) in created.iter().filter(|(_, path)| !path.starts_with(temp) && !is_by_product(path)) {
            let is_unknown = |entry: fs::DirEntry| !made.contains(&*entry.path()) && !is_by_product(&entry.path());
            if !before.is_disposable(path) {
                keepers.extend(path.exists().then_some(*test));
            } else if !path.is_symlink() && fs::read_dir(path).into_iter().flatten().flatten().any(is_unknown) {
                keepers.insert(*test);
                if state.unswept.len() < MOST_NAMED {
                    state.unswept.insert(path.clone());
                }
            }
        }
        let mut doomed: Vec<_> = created.iter().filter(|(test, _)| !keepers.contains(test)).collect();
        doomed.sort_by(|(_, one), (_, other)| other.cmp(one));
        for (_, path) in doomed.into_iter().filter(|(_, path)| before.is_disposable(path)) {
            let _ = fs::remove_file(path).or_else(|_| remove_folder(path));
        }
    }

    /// A file of the user's that is now changed or gone, and whose old content may be in the temp folder.
    pub fn last_copy_in(&self, temp: &Path, touches: &[Touch], changes: &Changes) -> Option<PathBuf> {
        let files = walkdir::WalkDir::new(temp).min_depth(1).into_iter().flatten();
        let by_length =
            || files.filter(|file| file.file_type().is_file()).find_map(|file| self.original_of(file.path(), touches));
        let stranded = changes.moved.iter().find(|(_, now)| now.starts_with(temp) && now.exists());
        stranded.map(|(was, _)| was.clone()).or_else(by_length)
    }

    /// The changed or missing file that was as long as `copy` is. This needs no record, so it covers every runner.
    fn original_of(&self, copy: &Path, touches: &[Touch]) -> Option<PathBuf> {
        let length = copy.symlink_metadata().ok().filter(|file| file.is_file() && file.len() > 0)?.len();
        let recorded = touches.iter().filter_map(|touch| match &touch.what {
            What::Edit { path, length: then } if *then == length => Some(Path::new(path)),
            _ => None,
        });
        let was_made = |path: &Path| {
            touches.iter().any(|touch| matches!(&touch.what, What::Create(made) if path == Path::new(made)))
        };
        let outside = recorded.filter(|path| !was_made(path) && !self.before.is_disposable(path));
        self.before.disturbed(length).chain(outside).find(|path| !is_same(path, copy)).map(Path::to_owned)
    }
}

/// Python's cache of compiled modules is written out of the record's sight, and holds nothing of the user's.
fn remove_folder(path: &Path) -> std::io::Result<()> {
    let _ = fs::remove_dir_all(path.join("__pycache__"));
    fs::remove_dir(path)
}

fn is_same(one: &Path, other: &Path) -> bool {
    let compare = || {
        let (mut one, mut other) = (BufReader::new(fs::File::open(one)?), BufReader::new(fs::File::open(other)?));
        loop {
            let (ours, theirs) = (one.fill_buf()?, other.fill_buf()?);
            let length = ours.len().min(theirs.len());
            if length == 0 || ours[..length] != theirs[..length] {
                return std::io::Result::Ok(ours.is_empty() && theirs.is_empty());
            }
            one.consume(length);
            other.consume(length);
        }
    };
    compare().unwrap_or(false)
}

/// Files that a runtime writes for itself, which say nothing about a test's own.
fn is_by_product(path: &Path) -> bool {
    path.components().any(|part| ["__pycache__", "node_modules"].iter().any(|name| part.as_os_str() == *name))
}
