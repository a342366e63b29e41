//! What is kept and shown of the attempts at one test.

use std::path::Path;

use anyhow::Result;
use console::style;

use super::attempt::Attempt;
use super::judge::{Mark, Ruling};
use super::subject::slug;
use crate::report::folder::OutFolder;
use crate::report::{Cause, Fix, TestReport};
use crate::{secrets, text};

pub fn no_patch_reason(test: &TestReport, unjudged: Option<Ruling>, attempts: &[Attempt], has_helper: bool) -> String {
    let diagnosis = test.diagnosis.as_ref();
    match (unjudged, attempts.last()) {
        (Some(ruling), _) => ruling.reason(),
        (_, Some(last)) => format!("{} did not hold: {}", text::count(attempts.len(), "attempt"), last.ruling.reason()),
        _ if has_helper => "no built-in repair fits, and `max-model-tests` under [fix] is used up".to_owned(),
        _ if diagnosis.is_some_and(|found| found.product_bug) => {
            "the fault is in the code under test, and no built-in repair fits it".to_owned()
        }
        _ => match diagnosis.map(|found| found.cause).unwrap_or_default() {
            Cause::Unknown => {
                format!(
                    "its cause is not known; `{} explain {}` looks further",
                    crate::program::command(),
                    text::shell_command(&[&test.id])
                )
            }
            cause => {
                format!("no built-in repair fits this {} failure; try `brief`, --agent or --model-url", cause.name())
            }
        },
    }
}

pub fn record(test: &mut TestReport, attempts: &[Attempt], reason: String, out: &OutFolder) -> Result<()> {
    let (patch_file, log_file) = (format!("patches/{}.diff", slug(test)), format!("attempts/{}.md", slug(test)));
    let patch = attempts.last().filter(|last| last.ruling.holds()).and_then(|last| last.patch.as_ref());
    // Only what held is under patches/, so that `git apply patches/*` is safe. The rest is in the log.
    match patch {
        Some(patch) => out.write(&patch_file, |file| Ok(file.write_all(patch)?))?,
        None => drop(std::fs::remove_file(out.path().join(&patch_file))),
    }
    if !attempts.is_empty() {
        out.write(&log_file, |file| Ok(file.write_all(secrets::mask(&log(test, attempts)).as_bytes())?))?;
    }
    let patch = patch.map(|_| patch_file);
    if let Some(diagnosis) = &mut test.diagnosis {
        diagnosis.no_patch_reason = patch.is_none().then_some(reason);
        diagnosis.requires_human_review |= attempts.last().is_some_and(|last| last.ruling.has(Mark::Review));
        diagnosis.suggested_patch = patch.clone();
    }
    test.fix = attempts.last().map(|last| Fix {
        held: patch.is_some(),
        patch,
        summary: secrets::mask(&last.summary),
        verification: last.ruling.lines(),
        log: Some(log_file),
    });
    Ok(())
}

fn log(test: &TestReport, attempts: &[Attempt]) -> String {
    let block = |language, text: &str| {
        if text.is_empty() {
            String::new()
        } else {
            format!("{}\n\n", text::markdown_block(language, &text::printable(text)).trim_end())
        }
    };
    let entry = |(nth, attempt): (usize, &Attempt)| {
        let patch = String::from_utf8_lossy(attempt.patch.as_deref().unwrap_or_default());
        let parts = [
            block("text", &attempt.transcript),
            block("diff", &patch),
            block("text", &attempt.ruling.render(&test.name)),
        ];
        format!(
            "## Attempt {}, by {}\n\n{}\n\n{}",
            nth + 1,
            attempt.author,
            text::markdown_text(&attempt.summary),
            parts.concat()
        )
    };
    format!("# {}\n\n{}", text::markdown_text(&test.name), attempts.iter().enumerate().map(entry).collect::<String>())
}

pub fn render(test: &TestReport, last: Option<&Attempt>, out: &Path) -> String {
    let row = |key: &str, value: &str| format!("  {key:<9} {}\n", text::one_line(value));
    let file = |key, name: Option<&String>| {
        name.map(|name| row(key, &out.join(name).display().to_string())).unwrap_or_default()
    };
    let name = text::one_line(&test.name);
    match (test.fix.as_ref().filter(|fix| fix.held), last) {
        (Some(fix), Some(last)) => {
            format!(
                "{}  {name}\n{}{}{}",
                style("FIXED").green().bold(),
                row("change", &fix.summary),
                file("patch", fix.patch.as_ref()),
                last.ruling.rows()
            )
        }
        _ => {
            let reason = test
                .diagnosis
                .as_ref()
                .and_then(|found| found.no_patch_reason.as_deref())
                .unwrap_or("it has no diagnosis");
            format!(
                "{}  {name}\n{}{}",
                style("NO FIX").yellow().bold(),
                row("why", reason),
                file("log", test.fix.as_ref().and_then(|fix| fix.log.as_ref()))
            )
        }
    }
}
