//! Versions of the copy's files, as git trees in a store of the copy's own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use deflake_syntax::Source;

use super::WorkCopy;
use crate::exit::Problem;
use crate::sys::{self, RunOptions};
use crate::text::pattern;
use crate::{git, text};

/// A file larger than this is data, and is not searched for cover-ups.
const LARGEST_SOURCE: usize = 2 << 20;

/// The id of a tree.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State(String);

/// A file that was added or removed is empty on one side.
pub struct FileChange {
    pub before: Source,
    pub after: Source,
    /// What it points to, if the change makes it a link.
    pub link: Option<String>,
    /// Then both sides are empty.
    pub is_too_large: bool,
}

fn git_in(folder: &Path) -> Command {
    let mut git = Command::new("git");
    git.current_dir(folder).args([
        "-c",
        "core.hooksPath=/dev/null",
        "-c",
        "core.quotePath=false",
        "-c",
        "core.fsmonitor=false",
    ]);
    forget_repository(&mut git);
    git
}

/// A git hook that runs deflake sets these variables, and they lead to the user's repository.
pub fn forget_repository(command: &mut Command) -> &mut Command {
    let names = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"];
    names.iter().fold(command, |command, name| command.env_remove(name))
}

fn finish(git: &mut Command) -> Result<String> {
    let done = sys::finish(git, RunOptions::default())?;
    // Its words go to a file in the same folder.
    let why = if done.stderr.trim().is_empty() { "it gave no reason; is the temp folder full?" } else { &done.stderr };
    let why = format!("git failed in the copy of the project: {}", text::printable(why.trim()));
    anyhow::ensure!(done.status.success(), Problem::Incomplete(why));
    Ok(done.stdout)
}

/// Applies a patch whole or not at all. Git refuses paths that leave the tree or pass through a link.
pub(super) fn apply_in(folder: &Path, patch: &Path, flags: &[&str]) -> Result<Result<(), String>> {
    let mut git = git_in(folder);
    let done = sys::finish(git.args(["apply", "--whitespace=nowarn"]).args(flags).arg(patch), RunOptions::default())?;
    Ok(if done.status.success() {
        Ok(())
    } else {
        Err(text::one_line(&text::clip(&done.stderr.replace("error: ", ""), 600)))
    })
}

impl WorkCopy {
    /// Git on the store, which nothing that runs in the copy knows of.
    fn store(&self) -> Command {
        let mut git = git_in(&self.top);
        git.arg("--git-dir").arg(self.aside("states")).arg("--work-tree").arg(&self.top);
        git
    }

    /// Gives the copy a repository with the user's history and no remote, for tests and agents that ask git.
    pub(super) fn start_repository(&self) -> Result<()> {
        let store = self.aside("states");
        let Some(commit) = self.snapshot.clone().or_else(|| git::commit(&self.original)) else {
            finish(git_in(&self.top).args(["init", "-q"]))?;
            return finish(git_in(&self.top).args(["init", "-q", "--bare"]).arg(&store)).map(drop);
        };
        let clone = |how: &str, to: &Path| {
            finish(git_in(self.folder.path()).args(["clone", "-q", "--shared", how]).arg(&self.original).arg(to))
        };
        clone("--no-checkout", &self.top)?;
        let steps: [&[&str]; 3] = [
            &["config", "--remove-section", "remote.origin"],
            &["update-ref", "--no-deref", "HEAD", &commit],
            &["reset", "-q", if self.snapshot.is_some() { "--hard" } else { "--mixed" }],
        ];
        // The first step fails where the user's git gives remotes another name, and nothing depends on it.
        steps.iter().enumerate().try_for_each(|(nth, step)| {
            finish(git_in(&self.top).args(*step)).map(drop).or_else(|error| if nth == 0 { Ok(()) } else { Err(error) })
        })?;
        if !store.exists() {
            clone("--bare", &store)?;
        }
        finish(self.store().args(["read-tree", &commit])).map(drop)
    }

    pub(super) fn ignore(&self, paths: &[PathBuf]) -> Result<()> {
        let own = git::ask(&self.original, &["rev-parse", "--git-path", "info/exclude"]);
        let mut rules = own.and_then(|path| fs::read_to_string(self.original.join(path)).ok()).unwrap_or_default();
        rules.push_str("\n__pycache__/\n.pytest_cache/\n.deflake/\n");
        rules.extend(paths.iter().map(|path| format!("/{}\n", path.to_string_lossy().replace('\\', "/"))));
        for repository in [self.aside("states"), self.top.join(".git")] {
            fs::create_dir_all(repository.join("info"))?;
            fs::write(repository.join("info/exclude"), &rules)?;
        }
        Ok(())
    }

    /// The copy's files as they are now, but for ignored ones.
    pub fn record(&self) -> Result<State> {
        finish(self.store().args(["add", "--all"]))?;
        Ok(State(finish(self.store().arg("write-tree"))?.trim().to_owned()))
    }

    pub fn state_of(&self, commit: &str) -> Result<State> {
        Ok(State(finish(self.store().args(["rev-parse", &format!("{commit}^{{tree}}")]))?.trim().to_owned()))
    }

    /// Rewrites only the files that differ, so that only they are rebuilt.
    pub fn switch_to(&self, state: &State) -> Result<()> {
        let now = self.record()?;
        finish(self.store().args(["read-tree", "--reset", "-u", &state.0]))?;
        // Python trusts its cache if a file has the same size and the same second.
        for path in self.changed_paths(&now, state)?.iter().filter(|(path, _)| path.ends_with(".py")) {
            let _ = fs::remove_dir_all(self.top.join(&path.0).with_file_name("__pycache__"));
        }
        Ok(())
    }

    /// `base`, with some of the files of `other`.
    pub fn with_files(&self, base: &State, other: &State, paths: &[&str]) -> Result<State> {
        self.switch_to(base)?;
        for some in paths.chunks(200) {
            finish(self.store().args(["--literal-pathspecs", "checkout", &other.0, "--"]).args(some))?;
        }
        self.record()
    }

    /// `base` with a patch whose paths start at `root` or at the top, or why it does not apply.
    pub fn patched(&self, base: &State, root: &Path, patch: &[u8]) -> Result<Result<State, String>> {
        self.switch_to(base)?;
        let file = self.aside("change.diff");
        let mut saved = patch.strip_prefix("\u{feff}".as_bytes()).unwrap_or(patch).to_vec();
        saved.extend((!saved.ends_with(b"\n")).then_some(b'\n'));
        // In a subfolder, git would pass over the files of its own format that lie elsewhere.
        let is_from_git = pattern(r"(?m)^diff --git ").is_match(&String::from_utf8_lossy(&saved));
        let apply = |patch: &[u8], flags: &[&str]| {
            fs::write(&file, patch).context("cannot write to the temp folder")?;
            apply_in(if is_from_git { &self.top } else { root }, &file, flags)
        };
        // An editor may have changed every line ending of the patch.
        let unix: Vec<u8> = saved.iter().copied().filter(|&byte| byte != b'\r').collect();
        match apply(&saved, &[])? {
            Err(why) if apply(&unix, &["--ignore-space-change"])?.is_err() => Ok(Err(why)),
            _ => self.record().map(Ok),
        }
    }

    /// `base`, with these files under `root` in place of its own. One that is empty is removed.
    pub fn with_sources(&self, base: &State, root: &Path, sources: &[Source]) -> Result<State> {
        self.switch_to(base)?;
        for source in sources {
            let path = root.join(&source.path);
            let written = match (source.text.is_empty(), path.parent()) {
                (true, _) => fs::remove_file(&path),
                (_, folder) => folder.map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, &source.text)),
            };
            written.with_context(|| format!("cannot write the copy of {}", source.path))?;
            let _ = fs::remove_dir_all(path.with_file_name("__pycache__"));
        }
        self.record()
    }

    /// `ours` with a patch that was made for `base`. Unlike `git apply`, a merge takes edits that lie close together.
    pub fn stacked(&self, base: &State, ours: &State, root: &Path, patch: &[u8]) -> Result<Result<State, String>> {
        let theirs = match self.patched(base, root, patch)? {
            Ok(theirs) => theirs,
            refused => return Ok(refused),
        };
        let changes = self.changes(base, &theirs)?;
        if changes.iter().any(|change| change.before.text.is_empty() || change.after.text.is_empty()) {
            return self.patched(ours, root, patch);
        }
        // As checked out, since git may store other line endings.
        let files_in = |state| {
            self.switch_to(state)?;
            anyhow::Ok(changes.iter().map(|change| fs::read(self.top.join(&change.after.path))).collect::<Vec<_>>())
        };
        let versions = files_in(base)?.into_iter().zip(files_in(&theirs)?);
        self.switch_to(ours)?;
        let (old, new) = (self.aside("old"), self.aside("new"));
        for (change, (before, after)) in changes.iter().zip(versions) {
            fs::write(&old, before?)?;
            fs::write(&new, after?)?;
            let merged = sys::finish(
                git_in(&self.top).args(["merge-file", "--", &change.after.path]).args([&old, &new]),
                RunOptions::default(),
            )?;
            if !merged.status.success() {
                return Ok(Err(format!("{} has a conflict", change.after.path)));
            }
        }
        self.record().map(Ok)
    }

    /// A patch that `git apply` takes in `root`, or `None` if the change reaches outside it.
    pub fn diff(&self, before: &State, after: &State, root: &Path) -> Result<Option<Vec<u8>>> {
        let prefix = root.strip_prefix(&self.top).unwrap_or(Path::new(""));
        if self.changed_paths(before, after)?.iter().any(|(path, _)| !Path::new(path).starts_with(prefix)) {
            return Ok(None);
        }
        let (file, is_top) = (self.aside("made.diff"), prefix.as_os_str().is_empty());
        let mut git = self.store();
        git.args(["diff-tree", "-r", "-p", "--binary", "--output"]).arg(&file);
        git.args((!is_top).then(|| format!("--relative={}/", prefix.display()))).args([&before.0, &after.0]);
        finish(&mut git)?;
        // With these lines git would read the paths as starting at the top.
        let is_git_header = |line: &[u8]| {
            ["diff --git ", "index ", "new file ", "deleted file "]
                .iter()
                .any(|start| line.starts_with(start.as_bytes()))
        };
        let patch = fs::read(file)?;
        Ok(Some(
            patch
                .split_inclusive(|&byte| byte == b'\n')
                .filter(|line| is_top || !is_git_header(line))
                .flatten()
                .copied()
                .collect(),
        ))
    }

    /// Each path that differs, with its raw record: two modes, two ids and a letter.
    pub(super) fn changed_paths(&self, before: &State, after: &State) -> Result<Vec<(String, String)>> {
        let listing = finish(self.store().args(["diff-tree", "-r", "-z", &before.0, &after.0]))?;
        let fields: Vec<&str> = listing.split('\0').collect();
        Ok(fields.chunks_exact(2).map(|pair| (pair[1].to_owned(), pair[0].to_owned())).collect())
    }

    /// Paths are relative to the top.
    pub fn changes(&self, before: &State, after: &State) -> Result<Vec<FileChange>> {
        let change = |(path, record): (String, String)| {
            let fields: Vec<&str> = record.trim_start_matches(':').split(' ').collect();
            let read = |side: usize| match fields[side] {
                "000000" | "160000" => Ok(String::new()),
                _ => finish(self.store().args(["cat-file", "blob", fields[side + 2]])),
            };
            let texts = [read(0)?, read(1)?];
            let is_too_large = texts.iter().any(|text| text.len() > LARGEST_SOURCE);
            let [before, after] = texts.map(|text| Source::new(&path, if is_too_large { String::new() } else { text }));
            let link = (fields[1] == "120000").then(|| after.text.clone());
            Ok(FileChange { before, after, link, is_too_large })
        };
        self.changed_paths(before, after)?.into_iter().map(change).collect()
    }
}
