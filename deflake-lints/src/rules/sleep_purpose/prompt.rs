//! Work that cannot be late for a sleep: it has ended already, or it runs on the test's own thread.

use super::steps::{binds, does, following, preceding, starts};
use crate::Language;
use crate::code::{Clock, Code, Sleep, says};
use crate::syntax::{Kind, Node};

/// With no thread in sight, so short a sleep only sets two timestamps apart.
const SPACES_MS: f64 = 10.0;

pub(super) fn is_prompt<'a>(code: &Code<'a>, site: Node<'a>, sleep: &Sleep<'a>, millis: Option<f64>) -> bool {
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
    let collects = || does(last, &["gc "]) || last.chain().take(2).eq(["collect", "gc"]);
    let has_flushed = || step_name(last).is_some_and(|name| says(name, &["flush"]));
    wakes_tasks() || is_spacing() || collects() || has_flushed() || tests_components(code)
}

/// A component's timers and the test's are in one queue, and fire in order however busy the machine is.
fn tests_components(code: &Code) -> bool {
    const DRIVERS: &[&str] = &["detectChanges", "TestBed", "fireEvent", "userEvent", "render", "mount", "act"];
    let drives = |part: Node| match part.kind() {
        Kind::Import => says(part.text(), &["angular", "react ", "vue ", "svelte", "enzyme", "testing-library"]),
        _ => DRIVERS.contains(&part.name()) || matches!(part.name(), "dispatchEvent" | "querySelector"),
    };
    code.language == Language::JavaScript && code.once("drives a component", code.root, || code.root.walk().any(drives))
}

/// Whether the test itself sends this step to the background. A library's own `start` usually returns when it is ready.
pub(super) fn is_detached<'a>(code: &Code<'a>, step: Node<'a>) -> bool {
    const DETACHES: &[&str] = &["spawn", "thread", "popen", "process", "fork", "create_task", "submit"];
    let starts_thread =
        || step.receiver().is_some_and(|on| says(on.name(), DETACHES) || does(code.follow(on), DETACHES));
    step.is(Kind::Unary, "go") || does(step, DETACHES) || starts_thread()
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
    };
    let binds_here = |call: Node<'a>| {
        let in_helper = || code.local_callee(call).is_some_and(|helper| helper.calls().take(64).any(is_bind));
        call.function() == site.function() && (is_bind(call) || in_helper())
    };
    let holds_listener = |step: Node<'a>| {
        let names = step.child(0).filter(|_| binds(step)).into_iter().flat_map(|pattern| pattern.walk().take(8));
        names.map(Node::text).any(|name| matches!(name, "listener" | "lis" | "ln"))
    };
    preceding(site).any(|step| holds_listener(step) || step.calls().take(64).any(binds_here))
}
