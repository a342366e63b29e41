//! The Markdown record of an admission, for the pull request.

use super::checks::{self, Applicant};
use crate::ci;
use crate::history::short_commit;
use crate::hunt::HuntOptions;
use crate::{secrets, text};

pub fn markdown(
    applicants: &[Applicant],
    left_out: &[String],
    options: &HuntOptions,
    revision: Option<&str>,
) -> String {
    let plain = |untrusted: &str| text::markdown_text(&text::clip(&secrets::mask(untrusted), 600));
    let admitted = applicants.iter().filter(|applicant| applicant.is_admitted()).count();
    let commit = revision.map(|revision| format!(" at {}", short_commit(revision))).unwrap_or_default();
    let row = |applicant: &Applicant| {
        let failed =
            |tally: crate::stats::Tally| if tally.runs == 0 { "not run".to_owned() } else { format!("failed {tally}") };
        [applicant.test.id.clone(), result(applicant).to_owned(), failed(applicant.loaded), failed(applicant.hunted)]
    };
    let mut page = format!(
        "## deflake admission: {admitted} of {} admitted{commit}\n{}",
        text::count(applicants.len(), "test"),
        ci::markdown_table(["test", "result", "under CPU load", "in the hunt"], applicants.iter().map(row)),
    );
    for Applicant { test, refusals, warnings, doubt, replay, .. } in applicants {
        let warnings = warnings.iter().map(|warning| format!("warning: {warning}"));
        let points: String = refusals
            .iter()
            .chain(doubt)
            .cloned()
            .chain(warnings)
            .map(|point| format!("- {}\n", plain(&point)))
            .collect();
        if !points.is_empty() {
            page += &format!("\n### {}\n\n{points}", plain(&test.id));
            page.extend(replay.iter().map(|replay| format!("\n{}", text::markdown_block("sh", replay))));
        }
    }
    if !left_out.is_empty() {
        page += &format!("\nLeft out: {}.\n", plain(&text::some_of(left_out, 10)));
    }
    let used = applicants.iter().map(|applicant| applicant.loaded.runs as usize).max().unwrap_or(0).max(1);
    let seeds: Vec<_> = checks::seeds(options).take(used).map(|seed| seed.to_string()).collect();
    page + &format!(
        "\nSeeds under load, each in a new process: {}. `--seed {}` repeats this admission.\n",
        seeds.join(", "),
        options.seed
    )
}

/// For a terminal, from which names are pasted into commands.
pub fn unescaped(page: &str) -> String {
    let escape = text::pattern(r"\\([[:punct:]])");
    let plain = |line| escape.replace_all(line, "$1");
    page.split_inclusive('\n')
        .map(|line| if crate::program::replay_arguments(line).is_some() { line.into() } else { plain(line) })
        .collect()
}

fn result(applicant: &Applicant) -> &'static str {
    match applicant {
        _ if !applicant.refusals.is_empty() => "REFUSED",
        Applicant { doubt: Some(_), .. } => "not judged",
        Applicant { skipped: true, .. } => "skipped",
        _ => "admitted",
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_terminal_gets_names_as_they_are_and_commands_untouched() {
        let page = format!("### {}\ncargo deflake replay 'a\\_b'\n", crate::text::markdown_text(r"a\_b"));
        assert_eq!(super::unescaped(&page), "### a\\_b\ncargo deflake replay 'a\\_b'\n");
    }
}
