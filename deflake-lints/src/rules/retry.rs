//! Retries written in test code. Those in config files and scripts are under `config`.

use super::tight_bound::is_test_option;
use super::{Hit, own_retry};
use crate::code::{Code, is_test_function, js_test_call};
use crate::rule::Definition;
use crate::style::Style;
use crate::syntax::{Kind, Node};
use crate::{Language, Level, Rule};

pub(super) const RULE: Definition = Definition {
    id: "retry",
    level: Level::Error,
    summary: "A setting that lets a failed test pass on a rerun: in test code, runner config, scripts or CI \
              workflows. A project's own retry decorator, helper or options are reported at each test that uses them.",
    why: "A retry turns a failure green without fixing it, so a race in the product ships, and new flakes go unseen.",
    silent: "a count of zero, a retry of anything but tests (downloads, health checks, a client's requests), a loop \
             that runs until tests fail, and a rerun that leaves the build red, such as nextest's \
             `flaky-result = \"fail\"` or `pytest --lf && exit 1`.",
    bad: "#[flaky_test]\nfn uploads() {}",
    good: "#[test]\nfn uploads() {}",
    advice: &[(Style::Any, "remove the retry, and mend what makes the test fail")],
    check: |code, node, _| check(code, node),
    is_rust_trigger: |word, _| matches!(word, "flaky_test" | "flaky" | "retry"),
};

pub(crate) const MESSAGE: &str = "a failed test can pass on a rerun";

/// How many times a failed test is run again, if the lint can work that out. It is never zero.
#[derive(Clone, Copy)]
pub(crate) struct Reruns(pub Option<u32>);

impl Reruns {
    pub const UNKNOWN: Self = Self(None);
    pub const ONCE: Self = Self(Some(1));

    /// `floor` is the largest count that is no retry: 0 for a count of reruns, 1 for a count of attempts.
    pub fn above(count: f64, floor: u32) -> Option<Self> {
        (count > f64::from(floor)).then(|| Self(Some((count as u32).saturating_sub(floor).max(1))))
    }

    pub fn on(self, hit: Hit) -> Hit {
        Hit { reruns: self.0, ..hit }
    }
}

fn check<'a>(code: &Code<'a>, node: Node<'a>) -> Option<Hit> {
    let plain = setting(code, node).map(|reruns| reruns.on(Hit::at_call(Rule::Retry, node, MESSAGE)));
    plain.or_else(|| own_retry::check(code, node))
}

/// A framework's own way to retry.
pub(super) fn setting<'a>(code: &Code<'a>, node: Node<'a>) -> Option<Reruns> {
    match code.language {
        Language::Rust => rust(code, node),
        Language::Python => python(code, node),
        Language::Go => counted(code, node.only(Kind::Call).filter(|it| it.name() == "FlakeAttempts")?.arg(0)?, 1),
        Language::JavaScript => javascript(code, node),
        Language::Java | Language::Kotlin => jvm(code, node),
    }
}

/// The reruns that a count allows. One that the lint cannot work out is there to be used.
pub(crate) fn counted<'a>(code: &Code<'a>, count: Node<'a>, floor: u32) -> Option<Reruns> {
    let count = code.follow(count);
    let plain = |count| code.number(count).map_or(Some(Reruns::UNKNOWN), |count| Reruns::above(count, floor));
    let counts: Vec<Node> = match count.kind() {
        Kind::Choice => count.children().skip(1).collect(),
        Kind::Record => ["count", "runMode", "openMode"].iter().filter_map(|key| count.field(key)).collect(),
        Kind::Function => return None,
        _ if matches!(count.text(), "false" | "False" | "undefined" | "null" | "None") => return None,
        _ => vec![count],
    };
    counts.into_iter().filter_map(plain).max_by_key(|reruns| reruns.0)
}

fn rust<'a>(code: &Code<'a>, node: Node<'a>) -> Option<Reruns> {
    let mut attr = node.only(Kind::Attr)?.child(0)?;
    if attr.name() == "cfg_attr" {
        attr = attr.children().last()?;
    }
    let path = code.path(attr)?.text;
    let retries = path.starts_with("flaky_test")
        || matches!(&*path, "test_retry.retry" | "mark_flaky_tests.flaky" | "flaky" | "retry");
    retries.then_some(())?;
    // Each of these crates makes three attempts by default.
    attr.field("times").or_else(|| attr.arg(0)).map_or(Reruns::above(3.0, 1), |times| counted(code, times, 1))
}

fn python<'a>(code: &Code<'a>, node: Node<'a>) -> Option<Reruns> {
    const LIBRARIES: &[&str] =
        &["tenacity.retry", "retrying.retry", "retry.retry", "backoff.on_exception", "stamina.retry"];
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
        return match (mark.field("max_runs"), reruns) {
            (Some(runs), _) if mark.field("min_passes").is_some_and(|passes| passes.text() == runs.text()) => None,
            (Some(runs), _) => counted(code, runs, 1),
            (None, Some(reruns)) => counted(code, reruns, 0),
            (None, None) => Some(Reruns::ONCE),
        };
    }
    (node.kind() == Kind::Attr && node.parent()?.text().starts_with("test") && code.is(mark, LIBRARIES))
        .then_some(())?;
    let stop = mark.calls().find(|call| call.name() == "stop_after_attempt").and_then(|stop| stop.arg(0));
    let named = ["tries", "max_tries", "attempts", "stop_max_attempt_number"].iter().find_map(|key| mark.field(key));
    stop.or(named).map_or(Some(Reruns::UNKNOWN), |attempts| counted(code, attempts, 1))
}

fn javascript<'a>(code: &Code<'a>, node: Node<'a>) -> Option<Reruns> {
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
    counted(code, count, 0)
}

fn jvm<'a>(code: &Code<'a>, node: Node<'a>) -> Option<Reruns> {
    let attempts = |call: Node<'a>| {
        let count = call.arg(0).or_else(|| ["maxAttempts", "repeats", "value"].iter().find_map(|key| call.field(key)));
        count.map_or(Some(Reruns::UNKNOWN), |count| counted(code, count, 1))
    };
    match (node.kind(), node.name()) {
        (Kind::Attr, "RetryingTest" | "RepeatedIfExceptionsTest" | "ParameterizedRepeatedIfExceptionsTest") => {
            attempts(node.child(0)?)
        }
        (Kind::Attr, "Retry") if is_test_function(node.parent()?) => attempts(node.child(0)?).or(Some(Reruns::ONCE)),
        // Kotest
        (Kind::Call, "config") if code.language == Language::Kotlin => {
            let is_test =
                |on: &Node| on.kind() == Kind::Text || matches!(on.name(), "test" | "it" | "should" | "context");
            node.receiver().filter(is_test).and_then(|_| counted(code, node.field("retries")?, 0))
        }
        (Kind::Pair, _) if node.text() == "retryAnalyzer" => Some(Reruns::UNKNOWN),
        (Kind::Call, "RetryRule")
            if node.ancestors().take(4).any(|up| up.attrs().any(|attr| attr.name() == "Rule")) =>
        {
            attempts(node).or(Some(Reruns::ONCE))
        }
        _ => None,
    }
}
