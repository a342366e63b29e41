//! Rust's timeouts, which give a `Result`.

use super::{Needed, Timeout, following, names_a_wait};
use crate::code::{Clock, Code, Value};
use crate::syntax::{Kind, Node};

pub(super) fn timeout<'a>(code: &Code<'a>, call: Node<'a>) -> Option<Timeout> {
    const TIMERS: &[&str] = &[
        "tokio.time.timeout",
        "tokio.time.timeout_at",
        "async_std.future.timeout",
        "async_std.io.timeout",
        "actix_rt.time.timeout",
    ];
    let (limit, clock) = match call.name() {
        "recv_timeout" if was_just_sent(code, call) == Some(true) => return None,
        "recv_timeout" | "recv_deadline" | "try_lock_for" | "select_timeout" | "ready_timeout" => {
            (call.arg(0)?, Clock::Blocking)
        }
        "send_timeout" => (call.arg(1)?, if call.parent()?.text() == "await" { Clock::Timer } else { Clock::Blocking }),
        "wait_timeout" | "wait_timeout_while" => {
            let not_timed_out =
                |part: Node<'a>| part.name() == "timed_out" && code.demanded(part).is_some_and(|(truth, _)| !truth);
            let checked = following(call).flat_map(Node::walk).any(not_timed_out);
            return checked.then_some((code.millis(call.arg(1)?, 1.0)?, Clock::Blocking, Needed::Always));
        }
        "timeout" if call.arg(1).is_some() && code.path(call).is_some() => (call.arg(0)?, Clock::Timer),
        // The extension method of async-std and tokio-util. A builder's `timeout` is not awaited.
        "timeout" if call.arg(1).is_none() && call.receiver().is_some() && call.parent()?.text() == "await" => {
            (call.arg(0)?, Clock::Timer)
        }
        _ if code.is(call, TIMERS) => (call.arg(0)?, Clock::Timer),
        // A library's own wait. A builder's setting is not unwrapped.
        name if name.ends_with("_timeout") && names_a_wait(name) => {
            let is_duration = |&last: &Node<'a>| matches!(code.value(last), Some(Value::Duration(_)));
            let clock = if call.parent()?.text() == "await" { Clock::Timer } else { Clock::Blocking };
            (call.args().last().filter(is_duration)?, clock)
        }
        _ => return None,
    };
    Some((code.millis(limit, 1.0)?, clock, Needed::IfUnwrapped))
}

/// Whether the statement before sends on this very channel, so that the message is already there.
fn was_just_sent<'a>(code: &Code<'a>, receive: Node<'a>) -> Option<bool> {
    let before = receive.statement().previous_sibling()?;
    let send = before.walk().take(4).find(|part| part.kind() == Kind::Call && part.name() == "send")?;
    let pair_of = |call: Node<'a>| code.variable(call.receiver()?)?.declared.parent()?.only(Kind::List);
    Some(pair_of(send)? == pair_of(receive)?)
}
