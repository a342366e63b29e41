//! Copies a project's files, and links to what is installed.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};

use crate::sys;
use crate::text::pattern;

/// Marks a folder that deflake writes.
pub const OWN_FOLDER: &str = ".deflake-lock";
/// A larger file is copied, but not recorded in states unless git already tracks it.
const LARGEST_RECORDED: u64 = 64 << 20;

/// Copies `from` into `to`, or only links its installed packages. Gives those links and the large files, relative to `to`.
pub fn tree(from: &Path, to: &Path, skipped: &[PathBuf], with_files: bool) -> Result<Vec<PathBuf>> {
    let (mut unrecorded, mut entries) = (Vec::new(), walkdir::WalkDir::new(from).min_depth(1).into_iter());
    while let Some(entry) = entries.next() {
        sys::check_interrupt()?;
        // A folder that cannot be read, such as a database's volume, is nothing that the tests can read either.
        let Ok(entry) = entry else { continue };
        let (path, kind) = (entry.path(), entry.file_type());
        let relative = path.strip_prefix(from)?;
        let copy = to.join(relative);
        let is_installed = entry.file_name() == "node_modules" || (path.is_dir() && path.join("pyvenv.cfg").exists());
        let is_skipped =
            is_installed || skipped.iter().any(|skipped| skipped == path) || is_generated(path, kind.is_dir());
        if is_skipped && kind.is_dir() {
            entries.skip_current_dir();
        }
        let is_large = with_files && kind.is_file() && entry.metadata().is_ok_and(|file| file.len() > LARGEST_RECORDED);
        if is_large && !is_skipped {
            unrecorded.push(relative.to_owned());
        }
        let done = if is_installed && !copy.exists() && copy.parent().is_some_and(Path::exists) {
            unrecorded.push(relative.to_owned());
            super::installed::link(path, &copy, from, to)
        } else if is_skipped || !with_files {
            Ok(())
        } else if kind.is_dir() {
            fs::create_dir_all(&copy)
        } else if kind.is_symlink() {
            // A link into the tree must lead into the copy, or a test could write through it.
            let moved =
                |target: PathBuf| target.strip_prefix(from).map(|inner| to.join(inner)).unwrap_or(target.clone());
            fs::read_link(path).and_then(|target| sys::link(&moved(target), &copy))
        } else if kind.is_file() {
            file(path, &copy)
        } else {
            Ok(())
        };
        done.with_context(|| format!("cannot copy {}", path.display()))?;
    }
    Ok(unrecorded)
}

/// The copy gets a new time, so that cargo never takes an earlier copy's build for its own.
pub fn file(from: &Path, to: &Path) -> io::Result<()> {
    let (mut original, mut copy) = (fs::File::open(from)?, fs::File::create(to)?);
    io::copy(&mut original, &mut copy)?;
    copy.set_permissions(original.metadata()?.permissions())
}

fn is_generated(path: &Path, is_folder: bool) -> bool {
    let is_marked = || ["CACHEDIR.TAG", ".rustc_info.json", OWN_FOLDER].iter().any(|mark| path.join(mark).exists());
    [".git", "__pycache__", ".deflake"].iter().any(|name| path.ends_with(name)) || (is_folder && is_marked())
}

/// Makes the folder for the copy under `room`, with links beside it to the path dependencies that lie outside.
pub fn make_room(original: &Path, room: &Path) -> Result<PathBuf> {
    let neighbours = outside_dependencies(original);
    let holds_all = |folder: &&Path| neighbours.iter().all(|neighbour| neighbour.starts_with(folder));
    let common = original.ancestors().skip(1).find(holds_all).unwrap_or(original);
    let top = room.join(original.strip_prefix(common)?);
    fs::create_dir_all(&top)?;
    for neighbour in neighbours {
        // The whole neighbouring project, since a member needs its workspace.
        let Some(outermost) = neighbour.ancestors().take_while(|folder| !original.starts_with(folder)).last() else {
            continue;
        };
        let link = room.join(outermost.strip_prefix(common)?);
        if !link.exists() {
            sys::link(outermost, &link)?;
        }
    }
    Ok(top)
}

fn outside_dependencies(top: &Path) -> Vec<PathBuf> {
    let is_manifest = |path: &PathBuf| path.ends_with("Cargo.toml") || path.ends_with("go.mod");
    let mut found = Vec::new();
    for manifest in ignore::Walk::new(top).flatten().map(ignore::DirEntry::into_path).filter(is_manifest) {
        let text = fs::read_to_string(&manifest).unwrap_or_default();
        for named in pattern(r#"(?:\bpath\s*=\s*["']|=>\s*)(\.\.[^"'\n]*)"#).captures_iter(&text) {
            let mut path = manifest.parent().unwrap_or(top).to_owned();
            for part in Path::new(named[1].trim()).components() {
                match part {
                    Component::ParentDir => drop(path.pop()),
                    part => path.push(part),
                }
            }
            found.extend((!path.starts_with(top) && path.exists()).then_some(path));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writing_a_large_file_in_the_copy_leaves_the_original_alone() {
        let (from, to) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let original = from.path().join("data.db");
        fs::File::create(&original).unwrap().set_len(LARGEST_RECORDED + 1).unwrap();
        assert_eq!(tree(from.path(), to.path(), &[], true).unwrap(), [Path::new("data.db")]);
        let copy = to.path().join("data.db");
        assert_eq!(copy.metadata().unwrap().len(), LARGEST_RECORDED + 1);
        fs::write(copy, "changed").unwrap();
        assert_eq!(original.metadata().unwrap().len(), LARGEST_RECORDED + 1);
    }
}
