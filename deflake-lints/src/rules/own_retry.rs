//! The part of `retry` that follows a project's own decorators, helpers and options to the tests that use them.

use super::retry::{self, Reruns};
use super::{Hit, flow};
use crate::code::{Code, Export, Origin, Param, Retrier, Variable, js_test_call, mentions, says};
use crate::syntax::{Kind, Node};
use crate::{Language, Rule};

/// A larger function does more than retry.
const MAX_NODES: usize = 250;
/// How many names deep one definition may rest on another.
const MAX_STEPS: u8 = 3;

pub(super) fn check<'a>(code: &Code<'a>, node: Node<'a>) -> Option<Hit> {
    let (user, reruns) = applied(code, node).into_iter().find_map(|user| Some((user, used(code, user, MAX_STEPS)?)))?;
    let message = format!("{} through `{}`", retry::MESSAGE, user.name());
    let mut hit = reruns.on(Hit::at(Rule::Retry, if node.kind() == Kind::Attr { node } else { user }, message));
    // The test's own code is no part of the finding.
    if let Some(body) = user.args().find(|arg| arg.kind() == Kind::Function) {
        hit.span.end = body.span().start.clamp(hit.span.start, hit.span.end);
    }
    Some(hit)
}

/// What this node applies to a whole test.
fn applied<'a>(code: &Code<'a>, node: Node<'a>) -> Vec<Node<'a>> {
    let items = |value: Option<Node<'a>>| match value {
        Some(list) if list.kind() == Kind::List => list.children().take(16).collect(),
        _ => Vec::from_iter(value),
    };
    let is_test = |it: Node| it.is_test() || (it.kind() == Kind::Class && says(it.text(), &["test"]));
    match (code.language, node.kind()) {
        (Language::Python, Kind::Attr) if node.parent().is_some_and(is_test) => items(node.child(0)),
        (Language::Python, Kind::Pair) if node.text() == "marks" => items(node.child(0)),
        (Language::Python, Kind::Assign) if node.child(0).is_some_and(|it| it.text() == "pytestmark") => {
            items(node.child(1))
        }
        (Language::JavaScript, Kind::Call) if js_test_call(node).is_some() => {
            // Options, by name or spread into others.
            let options = node.args().skip(1).take(2).filter(|arg| arg.kind() != Kind::Function);
            let spread = |arg: Node<'a>| arg.children().filter(move |_| arg.kind() == Kind::Record);
            let parts =
                options.flat_map(|arg| spread(arg).filter_map(|part| part.only(Kind::Unary)?.child(0)).chain([arg]));
            parts.filter(|part| matches!(part.kind(), Kind::Name | Kind::Member)).collect()
        }
        (Language::JavaScript, Kind::Call) if declares_test(node) => vec![node],
        (Language::Rust, _) => Vec::new(),
        (_, Kind::Call) if flow::wraps_test(node) => vec![node],
        _ => Vec::new(),
    }
}

/// `flakyTest("title", () => {..})`
fn declares_test(call: Node) -> bool {
    call.arg(0).is_some_and(|title| matches!(title.kind(), Kind::Text | Kind::Template))
        && call.args().any(|arg| arg.kind() == Kind::Function)
        && call.function().is_none_or(|around| !around.is_test())
}

/// The reruns that a name, or a call of it, brings.
fn used<'a>(code: &Code<'a>, user: Node<'a>, steps: u8) -> Option<Reruns> {
    let name = if user.kind() == Kind::Call { user.child(0)? } else { user };
    let local = code.variable(name).and_then(|variable| retrier_within(code, variable, steps.checked_sub(1)?));
    let imported = || if let Export::AroundTest { retrier, .. } = code.imported(name)? { retrier } else { None };
    let Some(Retrier { reruns, count }) = local.or_else(imported) else { return by_argument_name(code, user) };
    let Some(count) = count else { return Some(Reruns(reruns)) };
    let floor = u32::from(!says(&count.name, &["retr", "rerun"]));
    match count.given(user).filter(|given| given.kind() != Kind::Function) {
        Some(given) => retry::counted(code, given, floor),
        None => Reruns::above(count.default?, floor),
    }
}

/// Kotlin's `= shopTest(retries = 3) {..}`, whose definition is often in another module.
fn by_argument_name<'a>(code: &Code<'a>, call: Node<'a>) -> Option<Reruns> {
    (code.language == Language::Kotlin && says(call.name(), &["test"])).then_some(())?;
    retry::counted(code, ["retries", "retryCount", "reruns"].iter().find_map(|key| call.field(key))?, 0)
}

/// What a name stands for, if it gives a test more than one try.
pub(super) fn retrier<'a>(code: &Code<'a>, variable: &Variable<'a>) -> Option<Retrier> {
    retrier_within(code, variable, MAX_STEPS)
}

fn retrier_within<'a>(code: &Code<'a>, variable: &Variable<'a>, steps: u8) -> Option<Retrier> {
    let fixed = |Reruns(reruns)| Retrier { reruns, count: None };
    let Some(function) = variable.function() else {
        let value = variable.constant()?;
        let value = value.arg(1).filter(|_| code.is(value, &["typing.cast"])).unwrap_or(value);
        let options = || retry::counted(code, value.field("retry").or_else(|| value.field("retries"))?, 0);
        return match (code.language, value.kind()) {
            (Language::JavaScript, Kind::Record) => options(),
            (Language::Python, Kind::Call | Kind::Member | Kind::Name) => {
                retry::setting(code, value).or_else(|| used(code, value, steps))
            }
            _ => None,
        }
        .map(fixed);
    };
    let polls = mentions(variable.declared.text(), &["eventually", "poll", "wait", "until"]);
    if function.end() - function.id > MAX_NODES || function.is_test() || polls {
        return None;
    }
    let counted_by = |part: Node<'a>| part.walk().take(32).find_map(|read| count_param(code, read, function));
    let marks = |part: Node<'a>| {
        let decorates = code.language == Language::Python && part.kind() == Kind::Name && part != function;
        let is_used = || code.variable(part).is_some_and(|it| it.declared != part && it.declared != variable.declared);
        let reruns =
            retry::setting(code, part).or_else(|| (decorates && is_used()).then(|| used(code, part, steps))?)?;
        Some(Retrier { count: counted_by(part), ..fixed(reruns) })
    };
    // What a decorator calls is the test. Another helper may repeat an operation as part of the scene that it sets.
    let means_to_retry = |name: &str| says(name, &["retr", "rerun", "flak", "attempt", "tries"]);
    let may_loop = code.language == Language::Python
        || means_to_retry(variable.declared.text())
        || function.params().any(|param| means_to_retry(param.text()));
    let loops = |part: Node<'a>| {
        let header = tries_again(code, part, function).filter(|_| may_loop)?;
        let numbers = header.walk().take(32).filter_map(|bound| code.number(bound));
        let reruns = numbers.reduce(f64::max).and_then(|attempts| Reruns::above(attempts, 1));
        Some(Retrier { count: counted_by(header), ..fixed(reruns.unwrap_or(Reruns::UNKNOWN)) })
    };
    function.walk().find_map(|part| marks(part).or_else(|| loops(part)))
}

fn count_param<'a>(code: &Code<'a>, read: Node<'a>, function: Node<'a>) -> Option<Param> {
    let counts = ["retr", "rerun", "attempt", "tries", "times", "count", "runs", "n "];
    code.param(read, function).filter(|param| says(&param.name, &counts))
}

/// The header of a loop that calls one of the helper's parameters, survives its failure, and ends when it succeeds.
fn tries_again<'a>(code: &Code<'a>, repeat: Node<'a>, helper: Node<'a>) -> Option<Node<'a>> {
    let header = match (repeat.kind(), repeat.text()) {
        (Kind::Loop, "each") => repeat.child(1)?,
        (Kind::Loop, "while") => repeat.child(0)?,
        (Kind::Call, _) if repeat.name() == "repeat" => repeat.arg(0)?,
        _ => return None,
    };
    // Kotlin calls a block that has a receiver as a method.
    let is_test = |call: &Node<'a>| {
        let origin = call.child(0).and_then(|callee| code.variable(callee)).map(|variable| variable.origin);
        matches!(origin, Some(Origin::Param(owner)) if owner.kind() == Kind::Function && helper.contains(owner))
            || (code.language == Language::Kotlin && helper.params().any(|param| param.text() == call.name()))
    };
    let survives = |call: Node<'a>| {
        let catches = |up: Node<'a>| {
            let is_caught = up.kind() == Kind::Try && up.child(0).is_some_and(|body| body.contains(call));
            (is_caught && up.children().any(|arm| arm.kind() == Kind::Arm)) || up.name() == "runCatching"
        };
        let is_judged = code.language == Language::Go && call.statement() != call;
        is_judged || call.ancestors().take_while(|&up| up != repeat).any(catches)
    };
    let ends_on_success = |jump: Node<'a>| {
        let mut around = jump.ancestors().take_while(|&up| up != repeat);
        let on_error = |up: Node| up.kind() == Kind::If && up.child(0).is_some_and(|test| test.text() == "!=");
        jump.kind() == Kind::Jump
            && matches!(jump.text(), "return" | "break")
            && !around.any(|up| up.kind() == Kind::Arm || on_error(up))
    };
    (repeat.calls().filter(is_test).any(survives) && repeat.walk().any(ends_on_success)).then_some(header)
}
