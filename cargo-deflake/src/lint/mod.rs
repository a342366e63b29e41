//! `cargo deflake lint` and `cargo deflake lsp`: the files, settings and output around the `deflake-lints` library.

mod baseline;
mod command;
mod formats;
mod ignores;
mod in_tests;
pub mod lsp;
mod project;
mod repair;
mod source;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use deflake_lints::{Finding, Report};

pub use command::{Args, run};
pub use in_tests::InTests;
pub use project::{Flagged, LintProject};

/// One file's findings under the settings that apply to it, with their levels. The baseline is not applied.
pub fn lint_file(path: &Path) -> Result<Vec<Flagged>> {
    let (path, text) = read(path)?;
    Ok(LintProject::load(path.parent().unwrap_or(&path))?.lint(&path, &text).findings)
}

/// Everything that the rules see in `text`, whatever the levels say: what they only doubt, and timeouts of any length
/// as `tight-bound`. `path` is relative to `top`.
pub fn survey(top: &Path, path: &str, text: &str) -> Report {
    let mut report = project::linter(top, Some(Duration::MAX)).lint(&top.join(path), text);
    report.findings.append(&mut report.doubtful);
    report.findings.sort_by_key(|finding| finding.start);
    report
}

/// What to write instead, and the command that would test the finding.
fn help(finding: &Finding) -> String {
    match test_command(finding) {
        Some(command) => format!("{}. To test it, run `{command}`", finding.help),
        None => finding.help.to_owned(),
    }
}

fn test_command(finding: &Finding) -> Option<String> {
    // A dash would start a flag, and an ending names a test as well.
    let words = crate::text::shell_command(&["explain", finding.test.as_ref()?.trim_start_matches('-')]);
    Some(format!("{} {words}", crate::program::command()))
}

fn read(path: &Path) -> Result<(std::path::PathBuf, String)> {
    let text = source::read(path).with_context(|| format!("cannot lint {}", path.display()))?;
    Ok((source::absolute(path)?, text))
}
