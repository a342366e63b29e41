//! CI workflows. Only keys, indentation and scalars are read, so templates and custom tags do no harm.

use std::ops::Range;

use super::shell::Style;
use super::{commands, reruns, retry_at, unquoted};
use crate::code::mentions;
use crate::rules::Hit;
use crate::rules::retry::Reruns;

/// A `key: value` line, or the dash of a list item (with an empty key), with the lines that continue its value.
struct Entry<'a> {
    key: &'a str,
    start: usize,
    indent: usize,
    value: Range<usize>,
    /// The value is a `|` block, whose lines are separate commands.
    literal: bool,
    parent: Option<usize>,
    /// One past its last descendant.
    end: usize,
}

struct Document<'a> {
    text: &'a str,
    entries: Vec<Entry<'a>>,
}

const SCRIPT_KEYS: &[&str] = &[
    "run",
    "script",
    "before_script",
    "after_script",
    "command",
    "commands",
    "cmd",
    "cmds",
    "args",
    "entry",
    "bash",
    "sh",
    "pwsh",
    "powershell",
    "test",
    "test_script",
    "env",
    "environment",
    "new_command_on_retry",
];

pub(super) fn scan(text: &str, gitlab: bool, mocha: bool) -> Vec<Hit> {
    let document = Document { text, entries: entries(text) };
    let mut hits = Vec::new();
    for (index, entry) in document.entries.iter().enumerate() {
        let value = document.value(index);
        let start = hits.len();
        if entry.key.ends_with("ADDOPTS") {
            hits.extend(commands::scan_options(text, entry.value.clone()));
        } else if document.is_script(index) {
            let style = match value.as_bytes() {
                _ if entry.literal => Style::Script,
                [b'[', ..] => Style::Arguments,
                _ => Style::Folded,
            };
            hits.extend(commands::scan(text, unquoted(text, entry.value.clone()), style));
        }
        // A comment inside a folded value would become part of the command.
        hits[start..].iter_mut().filter(|_| !entry.literal).for_each(|hit| hit.anchor = entry.start);
        let in_tests = |_: &Reruns| document.tests_in(entry.parent);
        let retries = match entry.key {
            "NEXTEST_RETRIES" if document.sibling(index, "NEXTEST_FLAKY_RESULT") != Some("fail") => reruns(value, 0),
            "retries" if mocha => reruns(value, 0),
            "uses" if value.split('@').next().is_some_and(|action| mentions(action, &["retry"])) => {
                let attempts = entry.parent.and_then(|step| document.below(step, &["max_attempts", "attempt_limit"]));
                // The commonest action makes three attempts by default.
                reruns(attempts.unwrap_or("3"), 1).filter(in_tests)
            }
            "retryCountOnTaskFailure" | "max_auto_reruns" => reruns(value, 0).filter(in_tests),
            "if" => (document.reruns_failed_step(index) == Some(true)).then_some(Reruns::ONCE),
            "retry" if gitlab => document.gitlab_retries(index),
            // Buildkite
            "retry" => {
                let on_test_failure = document.below(index, &["automatic"]).is_some_and(|when| when != "false")
                    && document
                        .below(index, &["exit_status"])
                        .is_none_or(|status| matches!(status.trim_matches(['"', '\'']), "*" | "1"));
                reruns(document.below(index, &["limit"]).unwrap_or("2"), 0).filter(|_| on_test_failure).filter(in_tests)
            }
            _ => None,
        };
        let span = entry.start..entry.value.end.max(entry.start + entry.key.len());
        hits.extend(retries.map(|reruns| retry_at(span, reruns)));
    }
    hits
}

impl<'a> Document<'a> {
    fn value(&self, index: usize) -> &'a str {
        &self.text[self.entries[index].value.clone()]
    }

    fn descendants(&self, index: usize) -> Range<usize> {
        index + 1..self.entries[index].end.min(index + 2000)
    }

    fn below(&self, index: usize, keys: &[&str]) -> Option<&'a str> {
        self.descendants(index).find(|&inner| keys.contains(&self.entries[inner].key)).map(|inner| self.value(inner))
    }

    fn sibling(&self, index: usize, key: &str) -> Option<&'a str> {
        self.below(self.entries[index].parent?, &[key])
    }

    fn is_script(&self, index: usize) -> bool {
        let entry = &self.entries[index];
        let named = entry.parent.filter(|_| entry.key.is_empty()).map_or(entry, |list| &self.entries[list]);
        SCRIPT_KEYS.contains(&named.key)
    }

    fn runs_tests(&self, index: usize) -> bool {
        self.is_script(index) && commands::runs_tests(self.text, self.entries[index].value.clone())
    }

    fn tests_in(&self, step: Option<usize>) -> bool {
        step.is_some_and(|step| self.descendants(step).any(|inner| self.runs_tests(inner)))
    }

    /// `if: steps.ID.outcome == 'failure'` on a step that runs tests, when the tests of step ID were allowed to fail.
    fn reruns_failed_step(&self, condition: usize) -> Option<bool> {
        let (before, after) = self.value(condition).split_once(".outcome")?;
        let outcome = format!("steps.{}.outcome", before.rsplit_once("steps.")?.1);
        let step = self.entries[condition].parent?;
        let job = self.entries[step].parent?;
        let mut steps = self.descendants(job).filter(|&other| self.entries[other].parent == Some(job));
        let is_first = |&other: &usize| {
            self.below(other, &["id"])
                .is_some_and(|id| format!("steps.{}.outcome", id.trim_matches(['"', '\''])) == outcome)
        };
        let first = steps.clone().find(is_first)?;
        let turns_red = |other: usize| {
            let fails = |inner| ["exit 1", "setFailed"].iter().any(|failure| self.value(inner).contains(failure));
            let follows = |when: &str| when.contains(&outcome) && when.matches("steps.").count() == 1;
            self.below(other, &["if"]).is_some_and(follows) && self.descendants(other).any(fails)
        };
        let after = after.replace([' ', '\'', '"'], "");
        Some(
            (after.starts_with("==failure") || after.starts_with("!=success"))
                && self.below(first, &["continue-on-error"]) == Some("true")
                && self.tests_in(Some(first))
                && self.tests_in(Some(step))
                && !steps.any(turns_red),
        )
    }

    /// A job's `retry`, unless it is only for failures of the machinery.
    fn gitlab_retries(&self, index: usize) -> Option<Reruns> {
        let entry = &self.entries[index];
        let last = self.descendants(index).last().unwrap_or(index);
        let body = &self.text[entry.start..self.entries[last].value.end.max(entry.start)];
        let on_test_failure = !(body.contains("when") || body.contains("exit_codes"))
            || body.contains("script_failure")
            || body.contains("always");
        let inline = body.split_once("max:").and_then(|(_, count)| count.split([',', '}', '\n']).next());
        let is_default = entry.parent.is_some_and(|job| self.entries[job].key == "default");
        let tests = if is_default {
            (0..self.entries.len().min(5000)).any(|any| self.runs_tests(any))
        } else {
            self.tests_in(entry.parent)
        };
        reruns(inline.unwrap_or(self.value(index)), 0).filter(|_| on_test_failure && tests)
    }
}

fn entries(text: &str) -> Vec<Entry<'_>> {
    let mut entries: Vec<Entry> = Vec::new();
    let mut open: Vec<usize> = Vec::new();
    let (mut next_line, mut in_block) = (0, false);
    for line in text.split_inclusive('\n') {
        let line_start = next_line;
        next_line += line.len();
        let line = line.trim_end();
        let mut indent = line.len() - line.trim_start().len();
        let continued = entries.last_mut().filter(|last| indent > last.indent && (in_block || !last.value.is_empty()));
        if line.is_empty() || (line[indent..].starts_with('#') && !(in_block && continued.is_some())) {
            continue;
        }
        if let Some(last) = continued {
            last.value.end = line_start + line.len();
            continue;
        }
        loop {
            let rest = &line[indent..];
            let is_item = rest == "-" || rest.starts_with("- ");
            let key = if is_item { Some("") } else { key_of(rest) };
            let Some(key) = key else {
                // A scalar on a line of its own, or after a dash.
                if let Some(last) = entries.last_mut() {
                    in_block = set_value(last, line_start + indent, rest);
                }
                break;
            };
            // A list may stand at the indentation of its key.
            let closes =
                |last: &Entry| last.indent > indent || (last.indent == indent && (!is_item || last.key.is_empty()));
            while let Some(closed) = open.pop_if(|last| closes(&entries[*last])) {
                entries[closed].end = entries.len();
            }
            let after = if is_item { 1 } else { key.len() + 1 };
            let value = line.len() - rest[after..].trim_start().len();
            let start = line_start + indent;
            let mut entry =
                Entry { key, start, indent, value: start..start, literal: false, parent: open.last().copied(), end: 0 };
            in_block = !is_item && set_value(&mut entry, line_start + value, &line[value..]);
            open.push(entries.len());
            entries.push(entry);
            if !is_item || value == line.len() {
                break;
            }
            indent = value;
        }
    }
    for index in open {
        entries[index].end = entries.len();
    }
    entries
}

fn key_of(line: &str) -> Option<&str> {
    let (key, value) = line.split_once(':')?;
    // GitLab's job names may hold colons and spaces.
    let whole = line.strip_suffix(':').filter(|whole| !whole.contains(": "));
    whole
        .or(Some(key).filter(|key| value.starts_with(' ') && !key.contains([' ', '[', '{'])))
        .filter(|key| !key.is_empty())
}

/// Whether the value opens a block of lines.
fn set_value(entry: &mut Entry, start: usize, value: &str) -> bool {
    let value = if value.starts_with(['#', '&']) && !value.contains('|') { "" } else { value };
    let is_block = value.starts_with(['|', '>']);
    entry.literal = value.starts_with('|');
    let length = if value.starts_with(['"', '\'']) && value.ends_with(['"', '\'']) {
        value.len()
    } else {
        value.split(" #").next().unwrap_or("").trim_end().len()
    };
    entry.value = if is_block { start + value.len()..start + value.len() } else { start..start + length };
    is_block
}
