//! Untracked files that have nothing to do with a change, such as notes, logs and what `init` wrote before the hunt.
//!
//! They are put on both sides of the change, so one that is taken for a bystander can never be what cures the test.

use std::path::Path;

use deflake_syntax::Source;
use jiff::Timestamp;

use crate::git;
use crate::text::pattern;
use crate::work_copy::FileChange;

/// Files that a toolchain or a runner reads without being told to.
const READ_UNASKED: &str = r"(^|/)(\.env[^/]*|\.\w+rc[^/]*|build\.rs|package\.json|__\w+__[^ ]*|[^/]*(config|setup)[^/]*)$|\.(go|mod|toml|ini|cfg)$";

/// Paths from `top`, the top of the user's repository. `hunted` is when the hunt that recorded the failure began.
pub fn among<'a>(changes: &'a [FileChange], top: &Path, hunted: Option<Timestamp>) -> Vec<&'a str> {
    let untracked = git::ask(top, &["ls-files", "-z", "--others", "--exclude-standard"]).unwrap_or_default();
    let untracked: std::collections::HashSet<&str> = untracked.split('\0').collect();
    let was_hunted = |path: &str| {
        let written = top.join(path).symlink_metadata().and_then(|file| file.modified()).ok();
        written.and_then(|time| Timestamp::try_from(time).ok()).zip(hunted).is_some_and(|(time, hunted)| time < hunted)
    };
    let (new, tracked): (Vec<_>, Vec<_>) =
        changes.iter().partition(|change| change.before.text.is_empty() && untracked.contains(&*change.after.path));
    let (old, new): (Vec<_>, Vec<_>) =
        new.into_iter().map(|change| &change.after).partition(|file| was_hunted(&file.path));
    let unrelated = unreached(new, tracked.into_iter().map(|change| &change.after).collect());
    old.into_iter().chain(unrelated).map(|file| file.path.as_str()).collect()
}

/// The new files that no tool reads unasked, and that no part of the change names.
fn unreached<'a>(mut new: Vec<&'a Source>, mut involved: Vec<&'a Source>) -> Vec<&'a Source> {
    involved.extend(new.extract_if(.., |file| file.is_test_file() || pattern(READ_UNASKED).is_match(&file.path)));
    while let Some(user) = involved.pop() {
        involved.extend(new.extract_if(.., |file| is_named_in(file, user)));
    }
    new
}

fn is_named_in(file: &Source, user: &Source) -> bool {
    let path = Path::new(&file.path);
    let name = match path.file_stem().and_then(|stem| stem.to_str()) {
        _ if file.language.is_none() => path.file_name(),
        Some("mod" | "index") => path.parent().and_then(Path::file_name),
        _ => path.file_stem(),
    };
    let name = name.unwrap_or_default().to_string_lossy();
    user.text.contains(&*name)
        && pattern(&format!(r"\b{}\b", regex::escape(name.trim_start_matches('.')))).is_match(&user.text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_file_counts_if_the_change_leads_to_it_or_a_tool_reads_it() {
        let file = |(path, text): (&str, &str)| Source::new(path, text.to_owned());
        let edited = file(("src/lib.rs", "mod wait; // notes"));
        let new = [
            ("src/wait/mod.rs", "include!(\"limit.in\");"),
            ("src/wait/limit.in", ""),
            ("pytest.ini", ""),
            ("conftest.py", ""),
            ("scratch.py", "import notes"),
            ("notes.txt", ""),
        ]
        .map(file);
        let left: Vec<_> = unreached(new.iter().collect(), vec![&edited]).iter().map(|file| &file.path).collect();
        assert_eq!(left, ["scratch.py", "notes.txt"]);
    }
}
