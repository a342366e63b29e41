//! Maven, Gradle, Jenkins, Bazel, nox, and Python's INI files.

use super::shell::Style;
use super::{commands, pytest_timeout, reruns, retry_at, unquoted};
use crate::code::Code;
use crate::rules::retry::Reruns;
use crate::rules::{Hit, retry};
use crate::syntax::{self, Kind, Node};
use crate::{Language, Options};

pub(super) fn maven(text: &str) -> Vec<Hit> {
    let text = &without_xml_comments(text);
    let content = |from: usize| text[from..].split('<').next().unwrap_or("");
    let setting = |(at, name): (usize, &str)| {
        let tag = text[..at].trim_end_matches("surefire.").trim_end_matches("failsafe.").strip_suffix('<')?.len();
        let count = content(at + name.len());
        let property = count.trim().strip_prefix("${").and_then(|name| name.strip_suffix('}'));
        // A property of this name is reported where it is set.
        let count_now = match property {
            Some(name) if name.ends_with("rerunFailingTestsCount") => return None,
            Some(name) => content(text.find(&format!("<{name}>"))? + name.len() + 2),
            None => count,
        };
        Some(retry_at(tag..at + name.len() + count.len(), reruns(count_now, 0)?))
    };
    let stays_red = text.contains("<failOnFlakeCount>1<");
    text.match_indices("rerunFailingTestsCount>").take(if stays_red { 0 } else { 1000 }).filter_map(setting).collect()
}

/// Blanks comments, keeping every offset.
fn without_xml_comments(text: &str) -> String {
    let mut kept = String::with_capacity(text.len());
    while let Some(start) = text[kept.len()..].find("<!--") {
        kept.push_str(&text[kept.len()..kept.len() + start]);
        let length = text[kept.len()..].find("-->").unwrap_or(text.len() - kept.len());
        kept.extend(std::iter::repeat_n(' ', length));
    }
    kept.push_str(&text[kept.len()..]);
    kept
}

/// Groovy is close enough to Kotlin for settings and strings.
pub(super) fn groovy(text: &str) -> Vec<Hit> {
    let tree = syntax::outline(text, Language::Kotlin);
    let code = Code::new(&tree, Language::Kotlin, true, &|_| None);
    let is_string = |node: &Node| {
        matches!(node.kind(), Kind::Text | Kind::Template) && node.parent().is_none_or(|up| up.kind() != Kind::Template)
    };
    let named = |name: &'static str| {
        code.root.walk().filter(move |node| matches!(node.kind(), Kind::Name | Kind::Member) && node.text() == name)
    };
    let stays_red = named("failOnPassedAfterRetry").filter_map(gradle_value).any(|flag| flag.text() == "true");
    let in_retry = |setting: &Node| {
        let mut owners =
            setting.chain().chain(setting.ancestors().filter(|up| up.kind() == Kind::Call).map(Node::name));
        !stays_red && owners.any(|owner| matches!(owner, "retry" | "testRetry"))
    };
    let mut hits: Vec<Hit> = named("maxRetries")
        .filter(in_retry)
        .filter_map(|setting| {
            let count = gradle_value(setting)?;
            Some(retry_at(setting.span().start..count.span().end, retry::counted(&code, count, 0)?))
        })
        .collect();
    // Jenkins: `retry(3) { sh 'make test' }`
    for block in named("retry").filter_map(Node::called) {
        let runs_tests =
            block.walk().take(500).filter(is_string).any(|script| commands::runs_tests(text, script.span()));
        let reruns = block.arg(0).and_then(|count| Reruns::above(code.number(count)?, 1)).filter(|_| runs_tests);
        hits.extend(block.child(0).zip(reruns).map(|(name, reruns)| retry_at(name.span(), reruns)));
    }
    let scripts = code.root.walk().filter(is_string);
    hits.extend(scripts.flat_map(|script| commands::scan(text, unquoted(text, script.span()), Style::Script)));
    hits
}

/// The value in `name = 3`, `name.set(3)`, `name(3)` or `name 3`.
fn gradle_value(name: Node<'_>) -> Option<Node<'_>> {
    match name.method_call().or_else(|| name.called()) {
        Some(call) => call.arg(0),
        None => name.next_sibling(),
    }
}

pub(super) fn bazel(text: &str) -> Vec<Hit> {
    let tree = syntax::outline(text, Language::Python);
    let tests = tree.root().walk().filter(|call| call.kind() == Kind::Call && call.name().contains("test"));
    let flaky = tests
        .filter_map(|test| test.pair("flaky"))
        .filter(|pair| pair.child(0).is_some_and(|flag| matches!(flag.text(), "True" | "1")));
    flaky.map(|pair| retry_at(pair.span(), Reruns::UNKNOWN)).collect()
}

pub(super) fn nox(text: &str) -> Vec<Hit> {
    let tree = syntax::outline(text, Language::Python);
    let runs = tree.root().walk().filter(|call| call.kind() == Kind::Call && call.name() == "run");
    let arguments = runs.filter_map(|call| Some(call.arg(0)?.span().start..call.args().last()?.span().end));
    arguments.filter(|span| !span.is_empty()).flat_map(|span| commands::scan(text, span, Style::Arguments)).collect()
}

pub(super) fn ini(text: &str, options: &Options) -> Vec<Hit> {
    let (mut hits, mut start, mut in_pytest, mut key, mut key_start) = (Vec::new(), 0, false, "", 0);
    for line in text.split_inclusive('\n') {
        let mut value = start..start + line.trim_end().len();
        start += line.len();
        if line.trim_start().starts_with([';', '#']) {
            continue;
        } else if line.starts_with('[') {
            in_pytest = line.contains("pytest]");
            key = "";
        } else if let Some((name, _)) = line.split_once(['=', ':']).filter(|_| !line.starts_with([' ', '\t'])) {
            (key, key_start) = (name.trim(), value.start);
            value.start += name.len() + 1;
        }
        match key {
            "addopts" => hits.extend(commands::scan_options(text, value)),
            "reruns" | "retries" if in_pytest => {
                hits.extend(reruns(&text[value.clone()], 0).map(|reruns| retry_at(key_start..value.end, reruns)))
            }
            "timeout" if in_pytest => hits.extend(pytest_timeout(key_start..value.end, &text[value], options)),
            "commands" | "setenv" | "set_env" => hits.extend(commands::scan(text, value, Style::Script)),
            _ => {}
        }
    }
    hits
}
