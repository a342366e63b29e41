//! Which lines of which files a branch has changed.

use std::collections::HashMap;
use std::env;
use std::ops::RangeInclusive;
use std::path::Path;

use crate::exit::Problem;
use crate::git;

pub struct Changes {
    /// By path from the folder that was asked about. Lines are those of the file as it is now.
    files: HashMap<String, Vec<Change>>,
}

#[derive(Debug, PartialEq)]
enum Change {
    Written(RangeInclusive<u32>),
    DeletedAfter(u32),
}

/// What a push is measured against when the user names nothing.
pub fn default_base(root: &Path) -> Result<String, Problem> {
    let from_hook = env::var("PRE_COMMIT_FROM_REF").ok();
    let usual = ["@{upstream}", "origin/HEAD", "origin/main", "origin/master", "main", "master"].map(str::to_owned);
    let found = from_hook.into_iter().chain(usual).find(|base| fork_point(root, base).is_some());
    found.ok_or_else(|| Problem::Usage("name the tests or files to admit, or a commit with --since".to_owned()))
}

fn fork_point(root: &Path, base: &str) -> Option<String> {
    git::ask(root, &["merge-base", "--end-of-options", base, "HEAD"])
}

impl Changes {
    pub fn since(root: &Path, base: &str) -> Result<Changes, Problem> {
        let refuse = || {
            let hint = "is it a commit of this repository? A shallow clone needs `git fetch --unshallow`";
            Problem::Usage(format!("git cannot compare this branch with {base}; {hint}"))
        };
        let fork = fork_point(root, base).ok_or_else(refuse)?;
        let names = |args: &[&str]| {
            let names = git::ask(root, args).ok_or_else(refuse)?;
            Ok::<Vec<_>, Problem>(names.split_terminator('\0').map(str::to_owned).collect())
        };
        // A moved file's tests get new ids, so they count as new.
        let diff = ["diff", "--no-ext-diff", "--no-textconv", "--no-color", "--no-renames", "--relative"];
        let mut files = HashMap::new();
        for file in names(&[&diff[..], &["--name-only", "-z", "--diff-filter=d", &fork]].concat())? {
            let only = format!(":(literal){file}");
            let lines = ["-U0", "--inter-hunk-context=0", "--ignore-cr-at-eol", &fork, "--", &only];
            files.insert(file, hunks(&git::ask(root, &[&diff[..], &lines].concat()).ok_or_else(refuse)?));
        }
        let untracked = names(&["ls-files", "-z", "--others", "--exclude-standard"])?;
        files.extend(untracked.into_iter().map(|file| (file, vec![Change::Written(1..=u32::MAX)])));
        Ok(Changes { files })
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn files(&self) -> impl Iterator<Item = &String> {
        self.files.keys()
    }

    pub fn has(&self, file: &str) -> bool {
        self.files.contains_key(file)
    }

    pub fn touch(&self, file: &str, span: &RangeInclusive<u32>) -> bool {
        self.files.get(file).into_iter().flatten().any(|change| match change {
            Change::Written(lines) => lines.start() <= span.end() && span.start() <= lines.end(),
            Change::DeletedAfter(line) => (*span.start()..*span.end()).contains(line),
        })
    }
}

fn hunks(diff: &str) -> Vec<Change> {
    let hunk = |header: &str| {
        let now = header.strip_prefix("@@ ")?.split(' ').nth(1)?.strip_prefix('+')?;
        let (start, count) = now.split_once(',').unwrap_or((now, "1"));
        let (start, count): (u32, u32) = (start.parse().ok()?, count.parse().ok()?);
        Some(if count == 0 { Change::DeletedAfter(start) } else { Change::Written(start..=start + count - 1) })
    };
    diff.lines().filter_map(hunk).collect()
}
