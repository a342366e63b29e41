//! Work that cannot be late for a sleep: it has ended already, or it runs on the test's own thread.

use super::steps::{does, following, preceding, starts};
use crate::Language;
use crate::code::{Clock, Code, Sleep, says};
use crate::syntax::{Kind, Node};

/// With no thread in sight, so short a sleep only sets two timestamps apart.
const SPACES_MS: f64 = 10.0;

pub(super) fn is_prompt<'a>(site: Node<'a>, sleep: &Sleep<'a>, millis: Option<f64>) -> bool {
    let Some(last) = preceding(site).next() else { return false };
    let wakes_tasks = || {
        let on_event_loop = sleep.clock == Clock::Timer && site.language() == Language::Python;
        on_event_loop && does(last, &["notify", "set ", "release", "cancel", "put_nowait"])
    };
    let is_spacing = || {
        let next = following(site).into_iter().find_map(step_name);
        step_name(last).is_some_and(|name| next == Some(name) && !starts(last))
            || (millis.is_some_and(|millis| millis <= SPACES_MS)
                && site.language() == Language::Python
                && !preceding(site).any(starts))
    };
    wakes_tasks() || is_spacing() || does(last, &["gc "]) || last.chain().take(2).eq(["collect", "gc"])
}

/// The name of the call that a statement makes, or keeps the result of.
fn step_name(statement: Node<'_>) -> Option<&str> {
    let call = statement.binding().map_or(statement, |(_, value)| value).unwrapped();
    call.only(Kind::Call).map(Node::name).filter(|name| !name.starts_with("assert"))
}

/// A socket that the test has bound itself queues a client until its server gets round to it.
pub(super) fn is_listening<'a>(code: &Code<'a>, site: Node<'a>) -> bool {
    let is_bind = |call: Node<'a>| {
        matches!(call.name(), "bind" | "Listen" | "ListenTCP" | "local_addr" | "getsockname" | "getLocalPort")
            || (call.name().ends_with("Server") && call.arg(1).is_some() && code.language == Language::Python)
            || call.args().any(|arg| arg.kind() == Kind::Name && says(arg.text(), &["listener", "lis ", "ln "]))
    };
    let binds_here = |call: Node<'a>| {
        let in_helper = || code.local_callee(call).is_some_and(|helper| helper.calls().take(64).any(is_bind));
        call.function() == site.function() && (is_bind(call) || in_helper())
    };
    preceding(site).flat_map(|step| step.calls().take(64)).any(binds_here)
}
