//! The timeouts of Java and Kotlin, which throw or return false.

use super::{Needed, Timeout, must_have_ended};
use crate::Language;
use crate::code::{Clock, Code};
use crate::syntax::Node;

pub(super) fn timeout<'a>(code: &Code<'a>, call: Node<'a>) -> Option<Timeout> {
    let counted = || {
        let unit = call.args().last()?;
        code.millis(unit.previous_sibling()?, code.time_unit(unit)?)
    };
    let first = || code.millis(call.arg(0)?, 1.0);
    let (millis, needed) = match call.name() {
        "assertTimeout" | "assertTimeoutPreemptively" => (first()?, Needed::IfUncaught),
        "withTimeout" if code.language == Language::Kotlin => {
            return Some((first()?, Clock::Timer, Needed::IfUncaught));
        }
        "timeout" if call.passed_to()?.name() == "verify" => (first()?, Needed::IfUncaught),
        "atMost" if is_awaitility(call) => (counted().or_else(first)?, Needed::IfUncaught),
        "get" | "orTimeout" => (counted()?, Needed::IfUncaught),
        "await" | "tryAcquire" | "tryLock" | "awaitTermination" | "waitFor" | "offer" => (counted()?, Needed::IfTrue),
        "poll" if call.passed_to().is_some_and(|outer| outer.name() == "assertEquals") => {
            (counted()?, Needed::IfUncaught)
        }
        "poll" => (counted()?, Needed::IfTrue),
        "join" if must_have_ended(code, call) => (first()?, Needed::Always),
        _ => return None,
    };
    Some((millis, Clock::Blocking, needed))
}

/// A project's helper may start the chain, but `until` always ends it.
fn is_awaitility(call: Node) -> bool {
    let mut later = std::iter::successors(call.method_call(), |link| link.method_call()).take(16);
    call.chain().any(|name| name == "await") || later.any(|link| link.name().starts_with("until"))
}
