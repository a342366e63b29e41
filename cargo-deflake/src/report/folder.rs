//! The output folder. Only files that deflake wrote are ever replaced.

use std::fs::{self, File, TryLockError};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::exit::Problem;

pub const REPORT: &str = "report.json";
pub const MARKDOWN: &str = "report.md";
pub const JUNIT: &str = "junit.xml";
pub const JOURNAL: &str = "runs/trials.jsonl";
/// Its presence shows that the files above are ours.
const LOCK: &str = ".deflake-lock";
pub const PREVIOUS: &str = "previous";

#[derive(Clone, Debug, Default, clap::Args)]
pub struct OutArgs {
    /// The output folder [default: deflake/ in cargo's target folder, else .deflake/]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
}

impl OutArgs {
    /// The folder for the project that `start` is in.
    pub fn folder(&self, start: &Path) -> PathBuf {
        if let Some(out) = &self.out {
            return out.clone();
        }
        let in_cargo_project = start.ancestors().any(|folder| folder.join("Cargo.toml").exists());
        let metadata = || cargo_metadata::MetadataCommand::new().current_dir(start).no_deps().exec().ok();
        match in_cargo_project.then(metadata).flatten() {
            Some(metadata) => metadata.target_directory.join("deflake").into(),
            None => crate::runners::project_folder(start).join(".deflake"),
        }
    }
}

/// An output folder that no other deflake is writing to.
pub struct OutFolder {
    path: PathBuf,
    _lock: File,
}

impl OutFolder {
    pub fn lock(path: &Path) -> Result<OutFolder> {
        let cannot_write =
            || format!("cannot write to the output folder {}; choose another with --out", path.display());
        let is_new = !path.exists();
        fs::create_dir_all(path).with_context(cannot_write)?;
        if is_new {
            fs::write(path.join(".gitignore"), "*\n").with_context(cannot_write)?;
        }
        // An artifact upload drops hidden files, so a report of ours also vouches for the folder.
        let is_ours = path.join(LOCK).exists() || super::Report::load(path).is_ok();
        if let Some(name) = [REPORT, MARKDOWN, JUNIT, JOURNAL, PREVIOUS].iter().find(|name| path.join(name).exists())
            && !is_ours
        {
            let file = path.join(name);
            let why = format!("{} was not written by deflake; move it, or choose another --out", file.display());
            return Err(Problem::Usage(why).into());
        }
        let lock = File::options().create(true).append(true).open(path.join(LOCK)).with_context(cannot_write)?;
        match lock.try_lock() {
            Ok(()) => Ok(OutFolder { path: path.to_owned(), _lock: lock }),
            Err(TryLockError::WouldBlock) => {
                let why = format!("another deflake is using {}; wait for it, or choose another --out", path.display());
                Err(Problem::Usage(why).into())
            }
            Err(TryLockError::Error(error)) => Err(error).with_context(cannot_write),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Moves the last hunt's files to `previous/`, so that none is mistaken for this hunt's.
    pub fn retire_last_hunt(&self) -> Result<()> {
        for name in [REPORT, MARKDOWN, JUNIT, JOURNAL].into_iter().filter(|name| self.path.join(name).exists()) {
            let kept = self.path.join(PREVIOUS).join(name);
            fs::create_dir_all(kept.parent().unwrap_or(&self.path))
                .and_then(|()| fs::rename(self.path.join(name), &kept))
                .with_context(|| format!("cannot write {}", kept.display()))?;
        }
        Ok(())
    }

    /// Writes a file whole or not at all.
    pub fn write(&self, name: &str, content: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        write_whole(&self.path.join(name), content)
    }
}

/// Writes a file whole or not at all, making its folder if need be.
pub fn write_whole(path: &Path, content: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let write = || {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        // Unlike a temp file's usual owner-only mode, this gives the permissions of any new file.
        let draft = tempfile::Builder::new().prefix(".deflake-").make_in(folder, |path| File::create_new(path))?;
        let mut writer = BufWriter::new(draft);
        content(&mut writer)?;
        writer.into_inner().map_err(|error| error.into_error())?.persist(path)?;
        anyhow::Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
