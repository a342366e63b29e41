//! The part of `tight-bound` that finds timeouts whose firing fails the test.

mod go;
mod javascript;
mod jvm;
mod python;
mod ready;
mod rust;

pub(super) use ready::is_harmless;

use super::flow;
use crate::Language;
use crate::code::{Clock, Code, is_test_function};
use crate::syntax::{Kind, Node};

/// The milliseconds of the timeout at this node, if they are `tight` and the test needs it not to fire.
pub(super) fn fatal_timeout<'a>(code: &Code<'a>, node: Node<'a>, tight: &dyn Fn(f64) -> bool) -> Option<f64> {
    let (millis, clock, needed): Timeout = match (node.kind(), code.language) {
        (Kind::Arm, _) => select_arm(code, node)?,
        (Kind::Call, _) if node.parent()?.kind() == Kind::Attr => return None,
        (Kind::Call, Language::Rust) => rust::timeout(code, node)?,
        (Kind::Call, Language::Python) => python::timeout(code, node)?,
        (Kind::Call, Language::Go) => go::timeout(code, node)?,
        (Kind::Call, Language::JavaScript) => javascript::timeout(code, node)?,
        (Kind::Call, Language::Java | Language::Kotlin) => jvm::timeout(code, node)?,
        _ => return None,
    };
    let fatal = || match needed {
        Needed::Always => true,
        Needed::IfUnwrapped => code.needs_ok(node) == Some(true) && !escapes_helper(code, node),
        Needed::IfUncaught => {
            code.raises_to_test(node) && flow::on_test_path(code, node) && !escapes_helper(code, node)
        }
        Needed::IfTrue => code.demanded(node).is_some_and(|(truth, _)| truth),
    };
    let may_be_virtual = || clock == Clock::Timer && flow::in_unknown_wrapper(code, node);
    (tight(millis) && !code.is_faked(node, clock) && !may_be_virtual() && fatal()).then_some(millis)
}

/// How the test comes to need an operation to finish in time.
enum Needed {
    Always,
    IfUnwrapped,
    IfUncaught,
    IfTrue,
}

type Timeout = (f64, Clock, Needed);

/// A helper that hands its failure back leaves it to its callers to expect it or not.
fn escapes_helper<'a>(code: &Code<'a>, call: Node<'a>) -> bool {
    let propagates = call.local_ancestors().take(3).any(|up| up.is(Kind::Unary, "?") || up.is(Kind::Jump, "return"));
    let needs_success = |read: &Node<'a>| {
        read.called().is_some_and(|call| match code.language {
            Language::Rust => code.needs_ok(call) == Some(true),
            _ => code.raises_to_test(call),
        })
    };
    let escapes = |helper: Node<'a>| {
        let is_test = helper.text().starts_with("test") || is_test_function(helper);
        !is_test && !code.variable_of(helper).is_some_and(|helper| helper.uses.iter().take(16).any(needs_success))
    };
    propagates && call.function().is_some_and(escapes)
}

fn select_arm<'a>(code: &Code<'a>, arm: Node<'a>) -> Option<Timeout> {
    arm.parent()?.only(Kind::Select)?;
    let mut event = arm.child(0)?;
    // `<-timer.C`, `&mut sleep`, `recv(after(d))` and `sleep(d).fuse()`
    for _ in 0..4 {
        event = match (event.kind(), event.name()) {
            (Kind::Unary, _) | (Kind::Member, "C") => event.child(0)?,
            (Kind::Call, "recv") if event.receiver().is_none() => event.arg(0)?,
            (Kind::Call, "fuse") => event.receiver()?,
            _ => code.follow(event),
        };
    }
    let (millis, clock) = match code.sleep(event) {
        Some(sleep) => (code.millis(sleep.length?, sleep.unit)?, sleep.clock),
        None if matches!(event.name(), "default" | "after" | "NewTimer") => {
            (code.millis(event.arg(0)?, code.plain_unit())?, Clock::Blocking)
        }
        None => return None,
    };
    // A race of two timers is a test of timers.
    let events: Vec<_> = arm.parent()?.children().take(16).filter_map(|other| other.child(0)).collect();
    let races_timer = events.iter().any(|&other| {
        !arm.contains(other)
            && other.walk().take(16).any(|part| matches!(part.name(), "after" | "After" | "sleep" | "tick" | "C"))
    });
    // With a bare `default` it waits for nothing, unless it polls in a loop.
    let only_looks = events.iter().any(|other| other.is(Kind::Name, "default"))
        && arm.local_ancestors().all(|up| up.kind() != Kind::Loop);
    (code.fails(arm.child(1)?) && !races_timer && !only_looks).then_some((millis, clock, Needed::Always))
}

/// Whether a function of this name waits for something, so that a duration given to it is a timeout.
fn names_a_wait(name: &str) -> bool {
    const VERBS: &[&str] = &[
        "next", "wait", "await", "recv", "receive", "read", "request", "fetch", "poll", "flush", "accept", "dial",
        "connect",
    ];
    starts_with_verb(name, VERBS)
}

fn starts_with_verb(name: &str, verbs: &[&str]) -> bool {
    let starts = |verb: &&&str| name.get(..verb.len()).is_some_and(|start| start.eq_ignore_ascii_case(verb));
    verbs.iter().filter(starts).any(|verb| !name[verb.len()..].starts_with(char::is_lowercase))
}

/// The statement of this node and the next few.
fn following(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    std::iter::successors(Some(node.statement()), |statement| statement.next_sibling()).take(3)
}

/// Whether a `join` is followed by an assertion that the thread is not alive.
fn must_have_ended<'a>(code: &Code<'a>, join: Node<'a>) -> bool {
    let ended = |part: Node<'a>| {
        matches!(part.name(), "is_alive" | "isAlive") && code.demanded(part).is_some_and(|(truth, _)| !truth)
    };
    following(join).flat_map(|statement| statement.walk().take(64)).any(ended)
}
