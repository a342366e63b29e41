//! Talks to the CI system: the job summary, annotations, and keeping a test's words from being obeyed.

use std::env;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use crate::report::{Report, Verdict};
use crate::{git, secrets, text};

/// GitHub drops a step's summary whole if it is over 1 MiB.
const LONGEST_SUMMARY: usize = 200_000;
/// GitHub shows ten of each level for a step.
const MOST_ANNOTATIONS: usize = 10;

/// Prints results that hold names or output from tests.
pub fn print(results: &str) {
    text::print(&inert(&secrets::mask(results)));
}

/// Breaks up what GitHub, Forgejo, Azure Pipelines and TeamCity would take for a command in a job's log.
pub fn inert(text: &str) -> String {
    let line = |line: &str| match line.trim_start().starts_with("::") {
        true => line.replacen("::", "\\::", 1),
        false => line.to_owned(),
    };
    let lines: String = text.split_inclusive(['\n', '\r']).map(line).collect();
    lines.replace("##[", "## [").replace("##vso[", "## vso[").replace("##teamcity[", "## teamcity[")
}

pub fn print_json(json: &serde_json::Value) {
    text::print(&masked(json.clone()).to_string().replace("##", "#\\u0023"));
}

/// Masks each string by itself, since JSON's escapes would hide a secret from a search of the whole.
pub fn masked(mut json: serde_json::Value) -> serde_json::Value {
    use serde_json::Value;
    let mut pending = vec![&mut json];
    while let Some(value) = pending.pop() {
        match value {
            Value::String(text) => *text = secrets::mask(text),
            Value::Array(items) => pending.extend(items),
            Value::Object(fields) => pending.extend(fields.values_mut()),
            _ => {}
        }
    }
    json
}

pub struct Annotation<'a> {
    pub is_error: bool,
    pub title: String,
    pub message: String,
    /// From the project's root.
    pub file: Option<&'a str>,
    pub line: Option<u32>,
}

/// Does nothing outside GitHub, Gitea and Forgejo Actions.
pub fn publish(root: &Path, summary: &str, annotations: &[Annotation]) {
    if let Some(path) = env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty()) {
        let summary = secrets::mask(summary);
        let file = File::options().create(true).append(true).open(&path);
        if let Err(error) = file.and_then(|mut file| writeln!(file, "{}", text::clip(&summary, LONGEST_SUMMARY))) {
            text::say(&format!("warning: cannot write the job summary {}: {error}", path.display()));
        }
    }
    if env::var("GITHUB_ACTIONS").is_ok_and(|value| value == "true") {
        let prefix = git::ask(root, &["rev-parse", "--show-prefix"]).unwrap_or_default();
        for is_error in [true, false] {
            let of_level = annotations.iter().filter(|annotation| annotation.is_error == is_error);
            of_level.take(MOST_ANNOTATIONS).for_each(|annotation| text::print(&annotation.command(&prefix)));
        }
    }
}

impl Annotation<'_> {
    fn command(&self, prefix: &str) -> String {
        let data = |text: &str| inert(&text::printable(&secrets::mask(text))).replace('%', "%25").replace('\n', "%0A");
        let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
        let mut properties = vec![format!("title={}", property(&self.title))];
        properties.extend(self.file.map(|file| format!("file={}", property(&format!("{prefix}{file}")))));
        properties.extend(self.file.and(self.line).map(|line| format!("line={line}")));
        let level = if self.is_error { "error" } else { "warning" };
        format!("::{level} {}::{}", properties.join(","), data(&self.message))
    }
}

pub fn markdown_table<const N: usize>(head: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    const MOST_ROWS: usize = 200;
    let line = |row: [String; N]| {
        let cells = row.map(|cell| text::markdown_text(&text::clip(&secrets::mask(&cell), 400)));
        format!("| {} |\n", cells.join(" | "))
    };
    match rows.map(line).collect::<Vec<_>>().as_slice() {
        [] => String::new(),
        rows => {
            let more = rows.len().checked_sub(MOST_ROWS + 1).map(|more| format!("\nAnd {} more.\n", more + 1));
            let shown = rows[..rows.len().min(MOST_ROWS)].concat();
            format!("\n| {} |\n|{}\n{shown}{}", head.join(" | "), "---|".repeat(N), more.unwrap_or_default())
        }
    }
}

pub fn publish_hunt(root: &Path, report: &Report) {
    let findings = report.findings();
    let cause = |test: &crate::report::TestReport| match (&test.diagnosis, &test.failure) {
        (Some(diagnosis), _) => format!("{}: {}", diagnosis.cause.name(), diagnosis.summary),
        (None, failure) => failure.as_ref().map(|failure| failure.message.clone()).unwrap_or_default(),
    };
    let rows = findings.iter().map(|test| {
        let (verdict, replay) = (test.verdict.name().to_owned(), test.replay.clone().unwrap_or_default());
        [verdict, test.id.clone(), test.plain.to_string(), test.provoked.to_string(), cause(test), replay]
    });
    let [flaky, broken, passed, not_run] = [Verdict::Flaky, Verdict::Broken, Verdict::Passed, Verdict::NotRun]
        .map(|verdict| report.with_verdict(verdict).count());
    let summary = format!(
        "## deflake hunt\n\n{flaky} flaky, {broken} broken, {passed} passed, {not_run} not run; seed {}.\n{}",
        report.seed,
        markdown_table(["verdict", "test", "plain", "provoked", "cause", "replay"], rows)
    );
    let annotations = findings.iter().map(|test| Annotation {
        is_error: test.verdict != Verdict::Unconfirmed && !test.advisory,
        title: format!("{}: {}", test.verdict.name(), test.id),
        message: format!("{}\n{}", cause(test), test.replay.as_deref().unwrap_or_default()),
        file: test.file.as_deref(),
        line: test.line,
    });
    publish(root, &summary, &annotations.collect::<Vec<_>>());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_end_its_annotation_or_start_another() {
        let (title, message) = ("a::b,file=x\n::stop".to_owned(), "100%\r\n::add-mask::x ##[group]".to_owned());
        let annotation = Annotation { is_error: true, title, message, file: Some("src/a.rs"), line: Some(3) };
        assert_eq!(
            annotation.command("app/"),
            "::error title=a%3A%3Ab%2Cfile=x%0A\\%3A%3Astop,file=app/src/a.rs,line=3::100%25%0A\\::add-mask::x ## [group]"
        );
    }
}
