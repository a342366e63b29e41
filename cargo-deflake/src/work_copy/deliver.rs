//! The one write to the user's tree. `git apply` deletes a file before it writes it, so it is only run in the copy.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};
use tempfile::TempPath;

use super::{State, WorkCopy, copy, states};
use crate::sys;

impl WorkCopy {
    /// Makes the change from `base` to `after` in the user's files as they are now, or says why it no longer fits.
    pub fn deliver(&self, base: &State, after: &State) -> Result<Result<(), String>> {
        let paths: Vec<String> = self.changed_paths(base, after)?.into_iter().map(|(path, _)| path).collect();
        let patch = self.aside("joined.diff");
        fs::write(&patch, self.diff(base, after, &self.top)?.unwrap_or_default())
            .context("cannot write to the temp folder")?;
        self.switch_to(base)?;
        replace(&self.original, &self.top, &paths)?;
        if let Err(why) = states::apply_in(&self.top, &patch, &[])? {
            return Ok(Err(why));
        }
        sys::check_interrupt()?;
        replace(&self.top, &self.original, &paths).map(Ok)
    }
}

/// Makes `paths` in `to` what they are in `from`. No file is replaced until all have been written beside their places.
fn replace(from: &Path, to: &Path, paths: &[String]) -> Result<()> {
    let mut drafts = Vec::new();
    for (source, target) in paths.iter().map(|path| (from.join(path), to.join(path))) {
        let draft = source.symlink_metadata().is_ok().then(|| draft(&source, &target)).transpose();
        drafts
            .push((draft.with_context(|| format!("nothing was applied: cannot write {}", target.display()))?, target));
    }
    drafts.into_iter().try_for_each(|(draft, target)| {
        match draft {
            Some(draft) => draft.persist(&target).map_err(io::Error::from),
            None if target.symlink_metadata().is_ok() => fs::remove_file(&target),
            None => Ok(()),
        }
        .with_context(|| format!("cannot write {}", target.display()))
    })
}

fn draft(source: &Path, target: &Path) -> io::Result<TempPath> {
    let folder = target.parent().unwrap_or(target);
    fs::create_dir_all(folder)?;
    let draft = tempfile::Builder::new().prefix(".deflake-").tempfile_in(folder)?.into_temp_path();
    match fs::read_link(source) {
        Ok(link) => fs::remove_file(&draft).and_then(|()| sys::link(&link, &draft))?,
        Err(_) => {
            copy::file(source, &draft)?;
            if let Some(replaced) = target.symlink_metadata().ok().filter(fs::Metadata::is_file) {
                sys::copy_access(&replaced, &draft)?;
            }
        }
    }
    Ok(draft)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_file_that_cannot_be_written_leaves_all_as_they_were() {
        let (from, to) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        fs::create_dir(from.path().join("b")).unwrap();
        for (folder, path, text) in [(&from, "a", "new"), (&from, "b/c", "new"), (&to, "a", "old"), (&to, "b", "old")] {
            fs::write(folder.path().join(path), text).unwrap();
        }
        let replace = |paths: [&str; 2]| replace(from.path(), to.path(), &paths.map(str::to_owned));
        let left = || (fs::read_to_string(to.path().join("a")).unwrap(), fs::read_dir(to.path()).unwrap().count());
        assert!(replace(["a", "b/c"]).is_err());
        assert_eq!(left(), ("old".to_owned(), 2));
        fs::remove_dir_all(from.path().join("b")).unwrap();
        replace(["a", "b"]).unwrap();
        assert_eq!(left(), ("new".to_owned(), 1));
    }
}
