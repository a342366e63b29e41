//! What a test does after a sleep.

use super::absence::denies;
use super::steps::{binds, checks_error, does, is_aside, preceding, starts, waits};
use super::words::{CONNECTS, STOPS};
use crate::Language;
use crate::code::{Code, Value};
use crate::syntax::{Kind, Node};

pub(super) enum Sequel<'a> {
    /// A check that something has happened.
    Checks(Look),
    /// A real wait, a measurement, or a check that nothing happened.
    NeedsNothing,
    Acts(Node<'a>),
    Ends,
}

/// How a check comes by its value.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Look {
    Direct,
    /// In statements of its own.
    Gathered,
    /// By a request, which may itself be in line behind the work.
    Awaited,
}

pub(super) fn sequel<'a>(code: &Code<'a>, site: Node<'a>, statements: Vec<Node<'a>>) -> Sequel<'a> {
    let is_check = |part: Node<'a>| {
        code.is_check(part)
            || (code.language == Language::Kotlin && part.kind() == Kind::Call && part.name() == "check")
    };
    let (mut first_action, mut saw_absence, mut has_awaited) = (None, false, false);
    for statement in statements {
        let parts = || statement.walk().take(200).filter(|part| part.function() == statement.function());
        if parts().any(|part| waits(code, part) || matches!(code.value(part), Some(Value::Elapsed(_)))) {
            return Sequel::NeedsNothing;
        }
        has_awaited |= parts().any(|part| part.is(Kind::Unary, "await"));
        // A loop or a `with` that does not start by checking is the test's next step.
        let is_step = matches!(statement.kind(), Kind::Loop | Kind::With)
            && !statement.statements().first().is_some_and(|first| first.calls().take(8).any(is_check));
        let asserts = !is_step && parts().any(is_check) && !checks_error(statement);
        let looks =
            || checks_error(statement) || (binds(statement) && !starts(statement) && !does(statement, CONNECTS));
        match statement.kind() {
            // It expects an error from work that it has just cut short, however far that had come.
            _ if asserts && first_action.is_some_and(|it| does(it, &["abort", "cancel"])) => {
                return Sequel::NeedsNothing;
            }
            Kind::Select if asserts && denies(code, site, statement) => return Sequel::NeedsNothing,
            _ if asserts && denies(code, site, statement) => saw_absence = true,
            _ if asserts && compares_with_earlier(code, site, statement) => return Sequel::NeedsNothing,
            _ if asserts && has_awaited => return Sequel::Checks(Look::Awaited),
            _ if asserts => return Sequel::Checks(first_action.map_or(Look::Direct, |_| Look::Gathered)),
            Kind::Jump => break,
            // What follows in a fixture runs after the test.
            Kind::Unary if statement.written().starts_with("yield") => break,
            _ if is_aside(statement) || parts().all(|part| part.kind() != Kind::Call) => {}
            _ if saw_absence => break,
            _ if !is_step && (looks() || does(statement, STOPS)) => first_action = first_action.or(Some(statement)),
            _ => return Sequel::Acts(first_action.filter(|it| does(*it, CONNECTS)).unwrap_or(statement)),
        }
    }
    if saw_absence { Sequel::NeedsNothing } else { first_action.map_or(Sequel::Ends, Sequel::Acts) }
}

/// Whether a check sets a new value beside one from just before the sleep: the test is about the time between them.
fn compares_with_earlier<'a>(code: &Code<'a>, site: Node<'a>, statement: Node<'a>) -> bool {
    let is_earlier = |operand: &Node<'a>| {
        code.variable(*operand).and_then(|variable| variable.value_at(*operand)).is_some_and(|value| {
            matches!(value.unwrapped().kind(), Kind::Call | Kind::Member)
                && preceding(site).take(2).any(|before| before.contains(value))
        })
    };
    code.checks(statement).first().is_some_and(|it| it.operands.len() == 2 && it.operands.iter().any(is_earlier))
}
