//! `deflake: allow(rule) reason`

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::Path;

use crate::report::Lines;
use crate::rule::Definition;
use crate::rules::Hit;
use crate::style::Style;
use crate::{Language, Level, Rule, config};

pub(crate) const MARKER: &str = "deflake:";

pub(crate) const BAD: Definition = Definition {
    id: "bad-suppression",
    level: Level::Error,
    summary: "A `deflake: allow` comment with no reason, or with a rule that does not exist. It hides nothing.",
    why: "Without a reason, the next reader cannot tell a considered exception from a silenced flake.",
    silent: "a comment that only mentions the syntax after other words.",
    bad: "// deflake: allow(fixed-sleep)\nthread::sleep(TICK);",
    good: "// deflake: allow(fixed-sleep) file times have a resolution of one tick\nthread::sleep(TICK);",
    advice: &[(Style::Any, "write `deflake: allow(RULE) REASON`")],
    check: |_, _, _| None,
    is_rust_trigger: |_, _| false,
};

pub(crate) const STALE: Definition = Definition {
    id: "stale-suppression",
    level: Level::Warning,
    summary: "A `deflake: allow` comment that hides no finding.",
    why: "It would hide the next flake that someone writes on that line.",
    silent: "a comment in a file that does not parse, and one on a sleep or clock reading that the lint only doubts.",
    bad: "// deflake: allow(fixed-sleep) the worker has no handle\nworker.join().unwrap();",
    good: "worker.join().unwrap();",
    advice: &[(Style::Any, "remove the comment, or move it to the line above the finding")],
    check: |_, _, _| None,
    is_rust_trigger: |_, _| false,
};

/// The text before and after the reason in a comment that allows a rule in this file. JSON has no comments.
pub fn suppression_comment(path: &Path, rule: Rule) -> Option<(String, &'static str)> {
    let (open, close) = match Language::of(path.file_name()?.to_str()?) {
        _ if matches!(rule, Rule::BadSuppression | Rule::StaleSuppression) => return None,
        Some(Language::Python) => ("#", ""),
        Some(_) => ("//", ""),
        None => config::Format::of(path)?.comment()?,
    };
    Some((format!("{open} {MARKER} allow({rule}) "), close))
}

/// The comments that could hold a suppression, in a format that has no lexer here.
pub(crate) fn plain_comments(text: &str) -> Vec<Range<usize>> {
    let mut start = 0;
    let comment = |line: &str| {
        let offset = start;
        start += line.len();
        let opener = ["#", "//", ";", "<!--"]
            .iter()
            .filter_map(|opener| line.find(opener).filter(|&at| line[..at].trim().is_empty()))
            .min();
        let marked = line.find(MARKER).and_then(|marker| line[..marker].trim_end().rfind([' ', '\t']));
        Some(offset + opener.or(marked.map(|space| space + 1))?..offset + line.trim_end().len())
    };
    text.split_inclusive('\n').filter_map(comment).collect()
}

/// Sorts hits into those that stand and those that are suppressed. Faulty comments join the first.
pub(crate) fn apply(text: &str, comments: &[Range<usize>], hits: Vec<Hit>, report_stale: bool) -> (Vec<Hit>, Vec<Hit>) {
    if memchr::memmem::find(text.as_bytes(), MARKER.as_bytes()).is_none() {
        return (hits, Vec::new());
    }
    let lines = Lines::new(text);
    let mut standing = Vec::new();
    // By line and rule: the comment, and whether it has hidden anything.
    let mut allowed: HashMap<(usize, Rule), (Range<usize>, bool)> = HashMap::new();
    let mut next_code = text.len();
    let mut below = text.len();
    for comment in comments.iter().rev() {
        let gap = &text[comment.end..below];
        if !gap.trim_start().is_empty() {
            next_code = below - gap.trim_start().len();
        }
        below = comment.start;
        let Some(rules) = parse(&text[comment.clone()]) else { continue };
        let stands_alone = lines.before(comment.start).trim().is_empty();
        let line = lines.line(if stands_alone { next_code } else { comment.start });
        match rules {
            Ok(rules) => allowed.extend(rules.into_iter().map(|rule| ((line, rule), (comment.clone(), false)))),
            Err(fault) => standing.push(Hit::new(Rule::BadSuppression, comment.clone(), fault)),
        }
    }
    // A comment that hides nothing on its own line covers the function that starts there.
    let own_lines = |hit: &Hit| [hit.span.start, hit.anchor, hit.span.end].map(|at| (lines.line(at), hit.rule));
    let taken: HashSet<_> = hits.iter().flat_map(own_lines).collect();
    let mut suppressed = Vec::new();
    for hit in hits {
        let heads = hit.heads.iter().map(|&at| (lines.line(at), hit.rule)).filter(|place| !taken.contains(place));
        let place = own_lines(&hit).into_iter().chain(heads).find(|place| allowed.contains_key(place));
        match place.and_then(|place| allowed.get_mut(&place)) {
            Some((_, used)) => {
                *used = true;
                suppressed.push(hit);
            }
            None => standing.push(hit),
        }
    }
    for ((_, rule), (comment, _)) in allowed.into_iter().filter(|(_, (_, used))| report_stale && !used) {
        standing.push(Hit::new(Rule::StaleSuppression, comment, format!("there is no `{rule}` finding here to allow")));
    }
    (standing, suppressed)
}

/// The rules that a comment allows, or its fault. `None` if it is no suppression.
fn parse(comment: &str) -> Option<Result<Vec<Rule>, String>> {
    // Python puts several tools' comments on one line.
    let (before, rest) = comment.split_once(MARKER)?;
    let before = before.trim_end();
    let leads = before.ends_with('#') || matches!(before, "//" | "/*" | ";" | "<!--");
    let rest = rest.trim_start().strip_prefix("allow").filter(|_| leads)?;
    let Some((ids, reason)) = rest.trim_start().strip_prefix('(').and_then(|rest| rest.split_once(')')) else {
        return Some(Err("the suppression names no rule".to_owned()));
    };
    let rules: Result<Vec<Rule>, String> = ids.split(',').map(|id| id.trim().parse()).collect();
    let has_reason = reason.contains(char::is_alphanumeric);
    Some(rules.and_then(|rules| if has_reason { Ok(rules) } else { Err("the suppression gives no reason".to_owned()) }))
}
