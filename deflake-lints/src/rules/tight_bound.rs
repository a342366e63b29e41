use std::ops::Range;

use super::{Hit, elapsed, first_argument, spell, timeouts};
use crate::code::{Code, Origin, js_test_call};
use crate::rule::Definition;
use crate::style::Style;
use crate::syntax::{Kind, Node};
use crate::{Language, Level, Options, Rule};

pub(super) const RULE: Definition = Definition {
    id: "tight-bound",
    level: Level::Error,
    summary: "A timeout, or a limit or tolerance on elapsed time, under 200 ms. The setting `tight-bound` moves the limit.",
    why: "A busy machine can stall any thread for longer than this, and then correct code fails the test.",
    silent: "a timeout that the test expects to fire or whose result it ignores, one that waits for what the \
             test has already supplied or does on its own thread, a lower bound on elapsed time, a comparison of \
             values that no clock gave, and virtual time.",
    bad: "let reply = replies.recv_timeout(Duration::from_millis(50)).unwrap();",
    good: "let reply = replies.recv_timeout(Duration::from_secs(10)).unwrap();",
    advice: &[
        (
            Style::Rust,
            "allow seconds, as `Duration::from_secs(10)`: a passing test never waits that long. Measure speed in a benchmark",
        ),
        (
            Style::Python,
            "allow seconds, as `timeout=10`: a passing test never waits that long. Measure speed in a benchmark",
        ),
        (
            Style::Go,
            "allow seconds, as `10 * time.Second`: a passing test never waits that long. Measure speed in a benchmark",
        ),
        (
            Style::JavaScript,
            "allow seconds, as `10_000`: a passing test never waits that long. Measure speed in a benchmark",
        ),
        (
            Style::Jvm,
            "allow seconds, as `Duration.ofSeconds(10)`: a passing test never waits that long. Measure speed in a benchmark",
        ),
        (Style::Stopwatch, "raise the limit to seconds, which still catches a hang. Measure speed in a benchmark"),
        (Style::Any, "allow seconds: a passing test never waits that long. Measure speed in a benchmark"),
    ],
    check,
    is_rust_trigger: |word, after| match word {
        "after" | "default" => first_argument(after).is_some(),
        "now" | "elapsed" | "recv_deadline" | "try_lock_for" | "wait_timeout_while" => true,
        _ => word.starts_with("timeout") || (word.ends_with("_timeout") && word != "shutdown_timeout"),
    },
};

fn check<'a>(code: &Code<'a>, node: Node<'a>, options: &Options) -> Option<Hit> {
    if let Some((at, millis)) = test_limit(code, node) {
        return test_limit_hit(at, millis, options);
    }
    if let Some(bound) = elapsed::upper_bound(code, node).filter(|bound| is_tight(bound.millis, options)) {
        let message = match bound.is_tolerance {
            true => format!("the test fails if this runs more than {} late", spell(bound.millis)),
            false => format!("the test fails if this takes more than {}", spell(bound.millis)),
        };
        let mut hit = Hit::at(Rule::TightBound, bound.assertion, message);
        hit.styles.push(Style::Stopwatch);
        return Some(hit.lasting(Some(bound.millis)).of_form("elapsed"));
    }
    let millis = timeouts::fatal_timeout(code, node, &|millis| is_tight(millis, options))?;
    let hit = timeout_hit(if node.kind() == Kind::Arm { node.child(0)? } else { node }, millis, options)?;
    let form = if node.kind() == Kind::Arm { "select" } else { node.name() };
    // No other thread could meet a limit under a millisecond, so a test that passes has nothing to wait for.
    Some(hit.of_form(form).doubtful_if(millis < 1.0 || timeouts::is_harmless(code, node)))
}

pub(crate) fn timeout_hit(at: Node, millis: f64, options: &Options) -> Option<Hit> {
    let message = || format!("the test fails if a {} timeout fires", spell(millis));
    is_tight(millis, options).then(|| Hit::at_call(Rule::TightBound, at, message()).lasting(Some(millis)))
}

/// Zero turns a timeout off. Comparing whole nanoseconds keeps `0.2 * 1000` from falling just short of 200.
fn is_tight(millis: f64, options: &Options) -> bool {
    millis > 0.0 && (millis * 1e6).round() < options.tight_bound.as_nanos() as f64
}

pub(crate) fn test_limit_hit(at: Node, millis: f64, options: &Options) -> Option<Hit> {
    let Hit { message, millis, .. } = configured_limit(at.span(), millis, options)?;
    Some(Hit::at(Rule::TightBound, at, message).lasting(millis))
}

/// A limit on every test, in a file that has no tree.
pub(crate) fn configured_limit(span: Range<usize>, millis: f64, options: &Options) -> Option<Hit> {
    let message = || format!("a test has only {} to finish", spell(millis));
    is_tight(millis, options).then(|| Hit::new(Rule::TightBound, span, message()).lasting(Some(millis)))
}

/// A limit on a whole test: where it is set, and its milliseconds.
fn test_limit<'a>(code: &Code<'a>, node: Node<'a>) -> Option<(Node<'a>, f64)> {
    let with_unit = |count, unit: Option<Node<'a>>, plain| {
        code.millis(count, unit.map_or(Some(plain), |unit| code.time_unit(unit))?)
    };
    let in_attr = || node.parent().is_some_and(|up| up.kind() == Kind::Attr);
    let marked = || node.ancestors().find(|up| up.kind() == Kind::Attr);
    let millis = match (code.language, node.kind(), if node.kind() == Kind::Pair { node.text() } else { node.name() }) {
        (Language::Rust, Kind::Call, "timeout") if in_attr() => {
            let owner = node.parent()?.parent()?;
            code.millis(node.arg(0)?, 1.0).filter(|_| owner.attrs().all(|attr| attr.name() != "should_panic"))?
        }
        (Language::Python, Kind::Call, "timeout") if in_attr() || code.is(node, &["pytest.mark.timeout"]) => {
            code.millis(node.arg(0).or_else(|| node.field("timeout"))?, 1e3)?
        }
        (Language::Java | Language::Kotlin, Kind::Call, "Timeout") => {
            with_unit(node.arg(0).or_else(|| node.field("value"))?, node.field("unit").or_else(|| node.arg(1)), 1e3)?
        }
        (Language::Java | Language::Kotlin, Kind::Pair, "timeout" | "timeOut") if marked()?.name() == "Test" => {
            code.millis(node.child(0)?, 1.0)?
        }
        (Language::Java | Language::Kotlin, Kind::Call, "millis") if node.receiver()?.name() == "Timeout" => {
            code.millis(node.arg(0)?, 1.0)?
        }
        (Language::JavaScript, Kind::Pair, "timeout") if is_test_option(code, node) => {
            code.millis(node.child(0)?, 1.0)?
        }
        (Language::JavaScript, Kind::Pair, "testTimeout" | "hookTimeout")
            if node.parent()?.passed_to()?.name() == "setConfig" =>
        {
            code.millis(node.child(0)?, 1.0)?
        }
        (Language::JavaScript, Kind::Call, _) => return javascript_limit(code, node),
        _ => return None,
    };
    Some((node, millis))
}

fn javascript_limit<'a>(code: &Code<'a>, call: Node<'a>) -> Option<(Node<'a>, f64)> {
    if js_test_call(call).is_some() && !call.chain().any(|name| matches!(name, "fails" | "failing")) {
        let last = call.args().skip_while(|arg| arg.kind() != Kind::Function).nth(1)?;
        return Some((last, code.number(last)?));
    }
    let on = call.receiver()?;
    let sets_limit = match call.name() {
        "timeout" => on.text() == "this" || on.text() == "t" || js_test_call(on).is_some(),
        "setTimeout" => matches!(on.text(), "jest" | "test" | "testInfo" | "t"),
        _ => false,
    };
    let limit = call.arg(0).filter(|_| sets_limit)?;
    Some((if on.kind() == Kind::Call { limit } else { call }, code.number(limit)?))
}

/// Whether this field is in the options of a JavaScript test or suite, as opposed to a client's.
pub(super) fn is_test_option<'a>(code: &Code<'a>, pair: Node<'a>) -> bool {
    let configures = |options: Node<'a>| {
        options.passed_to().is_some_and(|call| {
            let expected_to_fail = call.chain().any(|name| matches!(name, "fails" | "failing"));
            // A project's own `flakyTest(title, body)` hands its parameters on.
            let is_handed_on = matches!(call.name(), "it" | "test" | "describe")
                && call
                    .args()
                    .last()
                    .and_then(|body| code.variable(body))
                    .is_some_and(|it| matches!(it.origin, Origin::Param(_)));
            ((js_test_call(call).is_some() || is_handed_on) && !expected_to_fail)
                || call.chain().take(2).eq(["configure", "describe"])
        })
    };
    pair.parent().and_then(|up| up.only(Kind::Record)).is_some_and(|options| {
        configures(options)
            || code.bound_to(options).is_some_and(|shared| shared.uses.iter().take(16).any(|&read| configures(read)))
    })
}
