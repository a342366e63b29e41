//! Go's contexts, and the errors that come of them.

use super::{Needed, Timeout, names_a_wait};
use crate::code::{Clock, Code, Value};
use crate::syntax::{Kind, Node};

pub(super) fn timeout<'a>(code: &Code<'a>, call: Node<'a>) -> Option<Timeout> {
    let (limit, needed) = match call.name() {
        "WithTimeout" | "WithDeadline" if code.is(call, &["context.WithTimeout", "context.WithDeadline"]) => {
            (call.arg(1)?, context_must_last(code, call)?)
        }
        "DialTimeout" => (call.arg(2)?, error_is_fatal(code, call)?),
        // Gomega
        "Eventually" if call.method_call().is_some() => (call.arg(1)?, true),
        "WithTimeout" | "Within" if call.chain().any(|name| name == "Eventually") => (call.arg(0)?, true),
        "Eventually" | "EventuallyWithT" if call.receiver().is_some() => {
            // A suite's method, or that of `require.New(t)`, is not given the test.
            let takes_test =
                call.arg(0).is_some_and(|first| matches!(first.name(), "t" | "T" | "tb" | "tt" | "b" | "c"));
            (call.arg(1 + usize::from(takes_test))?, true)
        }
        // A library's own wait.
        name if names_a_wait(name) && call.receiver().is_some() => {
            let limit = call.args().last().filter(|&last| matches!(code.value(last), Some(Value::Duration(_))))?;
            (limit, error_is_fatal(code, call)?)
        }
        _ => return None,
    };
    needed.then_some((code.millis(limit, 1e-6)?, Clock::Blocking, Needed::Always))
}

/// Whether some use of the context must succeed, and none is expected to run out.
fn context_must_last<'a>(code: &Code<'a>, call: Node<'a>) -> Option<bool> {
    let context = code.variable(code.target_of(call)?.child(0)?)?;
    let verdict = |&read: &Node<'a>| match read.method_call() {
        Some(done) if done.name() == "Done" => {
            let arm = done.ancestors().take(2).find(|up| up.kind() == Kind::Arm);
            Some(arm.and_then(|arm| arm.child(1)).is_some_and(|body| code.fails(body)))
        }
        _ => {
            let mut user = read.passed_to()?;
            // A request carries its context to the call that sends it.
            if user.name().ends_with("WithContext") && user.name().contains("Request") {
                let request = code.variable(code.target_of(user)?.child(0)?)?;
                user = request.reads_of(user).iter().find_map(|read| read.passed_to())?;
            }
            // An option such as `Context(ctx)` hands it to the call around it.
            error_is_fatal(code, user).or_else(|| error_is_fatal(code, user.passed_to()?))
        }
    };
    let verdicts: Vec<bool> = context.reads_of(call).iter().take(16).filter_map(verdict).collect();
    Some(!verdicts.is_empty() && verdicts.iter().all(|&fatal| fatal))
}

/// `true` if the test fails when this call returns an error, `false` if it looks for one.
fn error_is_fatal<'a>(code: &Code<'a>, call: Node<'a>) -> Option<bool> {
    let error = match code.target_of(call) {
        Some(target) => {
            let last = if target.kind() == Kind::List { target.children().last()? } else { target };
            *code.variable(last)?.reads_of(call).first()?
        }
        None => call,
    };
    let parent = error.parent()?;
    match (parent.kind(), parent.name()) {
        (Kind::Binary, _) if parent.children().any(|side| side.text() == "nil") => {
            Some(code.demanded(parent)?.0 == (parent.text() == "=="))
        }
        (Kind::Call, name) if name.ends_with("NoError") || matches!(name, "NoErrorf" | "Nil" | "NilError") => {
            Some(true)
        }
        (Kind::Binary, _)
        | (Kind::Call, "Is" | "As" | "Error" | "ErrorIs" | "ErrorAs" | "ErrorContains" | "EqualError") => Some(false),
        _ => None,
    }
}
