//! Retries written in test code. Those in config files and scripts are under `config`.

use super::Hit;
use super::tight_bound::is_test_option;
use crate::code::{Code, js_test_call};
use crate::rule::{Advice, Definition};
use crate::syntax::{Kind, Node};
use crate::{Language, Level, Rule};

pub(super) const RULE: Definition = Definition {
    id: "retry",
    level: Level::Error,
    summary: "A setting that lets a failed test pass on a rerun: in test code, runner config, scripts or CI workflows.",
    why: "A retry turns a failure green without fixing it, so a race in the product ships, and new flakes go unseen.",
    silent: "a count of zero, a retry of anything but tests (downloads, health checks, a client's requests), and a \
             rerun that leaves the build red, such as nextest's `flaky-result = \"fail\"` or `pytest --lf && exit 1`.",
    bad: "#[flaky_test]\nfn uploads() {}",
    good: "#[test]\nfn uploads() {}",
    advice: Advice::Any("remove the retry, then find the cause with `cargo deflake explain TEST`"),
    check: |code, node, _| check(code, node),
    is_rust_trigger: |word, _| matches!(word, "flaky_test" | "flaky" | "retry"),
};

pub(crate) const MESSAGE: &str = "a failed test can pass on a rerun";

fn check<'a>(code: &Code<'a>, node: Node<'a>) -> Option<Hit> {
    let retries = match code.language {
        Language::Rust => rust(code, node),
        Language::Python => python(code, node),
        Language::Go => {
            Some(node.kind() == Kind::Call && node.name() == "FlakeAttempts" && exceeds(code, node.arg(0)?, 1.0))
        }
        Language::JavaScript => javascript(code, node),
        Language::Java | Language::Kotlin => jvm(code, node),
    };
    retries?.then(|| Hit::at_call(Rule::Retry, node, MESSAGE))
}

/// Whether a count can be more than `floor`. One that the lint cannot work out is there to be used.
pub(crate) fn exceeds<'a>(code: &Code<'a>, count: Node<'a>, floor: f64) -> bool {
    let count = code.follow(count);
    match (code.number(count), count.kind()) {
        (Some(count), _) => count > floor,
        (_, Kind::Choice) => {
            count.children().skip(1).any(|branch| code.number(branch).is_none_or(|count| count > floor))
        }
        (_, Kind::Record) => ["count", "runMode", "openMode"]
            .iter()
            .filter_map(|key| count.field(key))
            .any(|count| code.number(count).is_none_or(|count| count > floor)),
        (_, kind) => {
            kind != Kind::Function && !matches!(count.text(), "false" | "False" | "undefined" | "null" | "None")
        }
    }
}

fn rust<'a>(code: &Code<'a>, node: Node<'a>) -> Option<bool> {
    let mut attr = node.only(Kind::Attr)?.child(0)?;
    if attr.name() == "cfg_attr" {
        attr = attr.children().last()?;
    }
    let path = code.path(attr)?.text;
    let retries = path.starts_with("flaky_test")
        || matches!(&*path, "test_retry.retry" | "mark_flaky_tests.flaky" | "flaky" | "retry");
    Some(retries && attr.field("times").or_else(|| attr.arg(0)).is_none_or(|times| exceeds(code, times, 1.0)))
}

fn python<'a>(code: &Code<'a>, node: Node<'a>) -> Option<bool> {
    let mark = match node.kind() {
        Kind::Attr => node.child(0)?,
        // `pytestmark = …`, `marks=…` and `add_marker(…)`
        Kind::Call | Kind::Member
            if node.name() == "flaky" && node.called().is_none() && node.parent()?.kind() != Kind::Attr =>
        {
            node
        }
        _ => return None,
    };
    if code.is(mark, &["pytest.mark.flaky", "flaky.flaky", "flaky", "flaky.flaky_decorator.flaky"]) {
        let reruns = mark.field("reruns").or_else(|| mark.field("retries")).or_else(|| mark.arg(0));
        let runs = mark.field("max_runs");
        let must_all_pass =
            runs.zip(mark.field("min_passes")).is_some_and(|(runs, passes)| runs.text() == passes.text());
        return Some(
            reruns.is_none_or(|count| exceeds(code, count, 0.0))
                && runs.is_none_or(|count| exceeds(code, count, 1.0))
                && !must_all_pass,
        );
    }
    let on_test = node.kind() == Kind::Attr && node.parent()?.text().starts_with("test");
    Some(
        on_test
            && code.is(
                mark,
                &["tenacity.retry", "retrying.retry", "retry.retry", "backoff.on_exception", "stamina.retry"],
            ),
    )
}

fn javascript<'a>(code: &Code<'a>, node: Node<'a>) -> Option<bool> {
    let count = match (node.kind(), node.name()) {
        (Kind::Pair, _) if matches!(node.text(), "retry" | "retries") && is_test_option(code, node) => node.child(0)?,
        (Kind::Call, "retryTimes") => node.arg(0)?,
        (Kind::Call, "retries")
            if node.receiver().is_some_and(|on| on.text() == "this" || js_test_call(on).is_some()) =>
        {
            node.arg(0)?
        }
        _ => return None,
    };
    Some(exceeds(code, count, 0.0))
}

fn jvm<'a>(code: &Code<'a>, node: Node<'a>) -> Option<bool> {
    Some(match (node.kind(), node.name()) {
        (Kind::Attr, "RetryingTest" | "RepeatedIfExceptionsTest" | "ParameterizedRepeatedIfExceptionsTest") => {
            let attr = node.child(0)?;
            attr.arg(0).or_else(|| attr.field("maxAttempts")).is_none_or(|count| exceeds(code, count, 1.0))
        }
        (Kind::Attr, "Retry") => crate::code::is_test_function(node.parent()?),
        // Kotest
        (Kind::Call, "config") if code.language == Language::Kotlin => {
            let on = node.receiver()?;
            (on.kind() == Kind::Text || matches!(on.name(), "test" | "it" | "should" | "context"))
                && exceeds(code, node.field("retries")?, 0.0)
        }
        (Kind::Pair, _) => node.text() == "retryAnalyzer",
        (Kind::Call, "RetryRule") => node.ancestors().take(4).any(|up| up.attrs().any(|attr| attr.name() == "Rule")),
        _ => false,
    })
}
