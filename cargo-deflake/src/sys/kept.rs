//! Temp folders that may hold the only copy of a user's file, and so outlive deflake.

use std::fs;
use std::path::{Path, PathBuf};

/// Moves a trial's folder out of the scratch folder that holds it, to beside that, and says so.
/// One with no file in it is left to be removed.
pub fn keep(folder: &Path, why: &str) -> Option<PathBuf> {
    let has_content = |entry: walkdir::DirEntry| entry.metadata().is_ok_and(|file| !file.is_dir() && file.len() > 0);
    if !walkdir::WalkDir::new(folder).into_iter().flatten().any(has_content) {
        return None;
    }
    // A rename needs no room on a full disk. It takes the place of the private scratch folder, so it is as private.
    let scratch = folder.parent()?;
    let kept = scratch.with_file_name(format!("deflake-kept-{}-{}", name(scratch), name(folder)));
    let _ = fs::metadata(scratch).and_then(|private| fs::set_permissions(folder, private.permissions()));
    fs::rename(folder, &kept).ok()?;
    crate::text::say(&format!("note: {why}, so its temp folder is kept: {}", kept.display()));
    Some(kept)
}

/// Keeps the folders of the trials that were running in `scratch`. They are the ones named by a number.
pub(super) fn keep_trials(scratch: &Path) {
    let folders = fs::read_dir(scratch).into_iter().flatten().flatten().map(|entry| entry.path());
    for folder in folders.filter(|folder| name(folder).parse::<u64>().is_ok()) {
        keep(&folder, "deflake was killed in the middle of a trial");
    }
}

fn name(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}
