//! Python's timeouts, which raise or return false.

use super::ready::needs_value;
use super::{Needed, Timeout, must_have_ended, names_a_wait};
use crate::code::{Clock, Code, mentions};
use crate::syntax::{Kind, Node};

/// Their `get(timeout=..)` looks something up.
const HOLDS_DATA: &[&str] = &["cfg", "conf", "setting", "option", "param", "objects", "mock"];

pub(super) fn timeout<'a>(code: &Code<'a>, call: Node<'a>) -> Option<Timeout> {
    const RAISING: &[(&str, (Clock, usize))] = &[
        ("asyncio.wait_for", (Clock::Timer, 1)),
        ("asyncio.timeout", (Clock::Timer, 0)),
        ("async_timeout.timeout", (Clock::Timer, 0)),
        ("anyio.fail_after", (Clock::Timer, 0)),
        ("trio.fail_after", (Clock::Timer, 0)),
        ("subprocess.run", (Clock::Blocking, 99)),
        ("subprocess.check_call", (Clock::Blocking, 99)),
        ("subprocess.check_output", (Clock::Blocking, 99)),
        ("requests.get", (Clock::Blocking, 99)),
        ("requests.post", (Clock::Blocking, 99)),
        ("urllib.request.urlopen", (Clock::Blocking, 2)),
        ("socket.create_connection", (Clock::Blocking, 1)),
    ];
    let limit = |index| code.millis(call.field("timeout").or_else(|| call.arg(index))?, 1e3);
    if let Some(&(clock, index)) = code.lookup(call, RAISING) {
        // A coroutine that is stored or handed on is judged where it is awaited.
        let runs_here = clock == Clock::Blocking
            || matches!(call.parent()?.kind(), Kind::Unary | Kind::With)
            || call.parent()?.parent()?.kind() == Kind::With
            || call.passed_to().is_some_and(|outer| outer.name().starts_with("run"));
        return runs_here.then_some((limit(index)?, clock, Needed::IfUncaught));
    }
    let on = call.receiver()?;
    let is = |words: &[&str]| mentions(on.name(), words) || mentions(code.follow(on).name(), words);
    let (millis, needed) = match call.name() {
        "result" if !is(&["mock"]) => (limit(0)?, Needed::IfUncaught),
        "get" if is(&["queue"]) || on.name() == "q" || (call.child(2).is_none() && !is(HOLDS_DATA)) => {
            (limit(1)?, Needed::IfUncaught)
        }
        "settimeout" if socket_must_answer(code, call, on) == Some(true) => (limit(0)?, Needed::IfUncaught),
        "communicate" => (limit(1)?, Needed::IfUncaught),
        "wait" if is(&["proc", "popen"]) => (limit(0)?, Needed::IfUncaught),
        "wait" => (limit(0)?, Needed::IfTrue),
        "acquire" | "wait_for" => (limit(1)?, Needed::IfTrue),
        "join" if must_have_ended(code, call) => (limit(0)?, Needed::Always),
        // A library's own wait, which may raise or give nothing.
        name if names_a_wait(name) && !is(&["mock"]) && needs_value(code, call) == Some(true) => {
            (code.millis(call.field("timeout")?, 1e3)?, Needed::IfUncaught)
        }
        _ => return None,
    };
    Some((millis, Clock::Blocking, needed))
}

/// Whether the socket is then waited on, and none of those waits is expected to run out.
fn socket_must_answer<'a>(code: &Code<'a>, setting: Node<'a>, socket: Node<'a>) -> Option<bool> {
    let later = code.variable(socket)?.uses.iter().filter(|read| read.id >= setting.end()).take(32);
    let calls = later.filter_map(|read| read.method_call()).filter(|call| call.function() == setting.function());
    let mut waits = calls
        .take_while(|call| !matches!(call.name(), "settimeout" | "setblocking"))
        .filter(|call| call.name().starts_with("recv") || call.name() == "accept")
        .peekable();
    Some(waits.peek().is_some() && waits.all(|wait| code.raises_to_test(wait)))
}
