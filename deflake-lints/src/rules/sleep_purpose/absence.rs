//! Checks that nothing has happened, which a sleep that is too short cannot fail.

use super::steps::{comment, does, preceding};
use super::words::{DENIAL, EVENTS, REFRAINS, REMOVES, STOPS, UNWANTED};
use crate::Relation;
use crate::code::{Code, says};
use crate::syntax::{Kind, Node};

pub(super) fn denies<'a>(code: &Code<'a>, sleep: Node<'a>, check: Node<'a>) -> bool {
    let parts = || check.walk().take(200);
    let is_said = || {
        let around = [sleep, check].into_iter().chain(sleep.later_statements().next()).chain(preceding(sleep).take(3));
        around.map(comment).any(|comment| says(&comment, DENIAL))
            || sleep.owner().is_some_and(|test| says(test.title(), REFRAINS) || says(&test.documentation(), DENIAL))
            || parts().any(|part| part.kind() == Kind::Text && says(part.text(), UNWANTED))
    };
    let is_repeated = || preceding(sleep).take(16).any(|it| it.walk().map(Node::text).eq(check.walk().map(Node::text)));
    let is_pending = || parts().any(|part| part.text().eq_ignore_ascii_case("pending") && part.kind() != Kind::Member);
    let is_alive = || {
        let mut looks = parts().filter(|part| says(part.name(), &["alive", "running"]) && part.kind() == Kind::Call);
        looks.any(|look| code.demanded(look).is_some_and(|(truth, _)| truth))
    };
    // Nothing is also what is left once something has been taken away.
    let awaits_removal = || {
        let removes = |verbs| says(&comment(sleep), verbs) || preceding(sleep).take(2).any(|it| does(it, verbs));
        let drains = || sleep.owner().is_some_and(|it| says(it.title(), &["drain"]));
        // After a cancellation, and in words such as `assertEmpty`, it is the silence that is checked.
        let is_silence = check.kind() == Kind::Select
            || removes(&["cancel", "dispose", "abort"])
            || does(check, &["empty", "no ", "not ", "never"]);
        (removes(REMOVES) || removes(STOPS) || drains())
            && !is_silence
            && !parts().any(|it| it.kind() != Kind::Text && says(it.text(), EVENTS))
    };
    let is_unchanged = || is_repeated() || is_pending() || is_alive() || keeps_first_value(code, check);
    is_said() || is_unchanged() || (demands_nothing(code, check) && !awaits_removal())
}

/// `let seen = false`, and later a check that `seen` is false.
fn keeps_first_value<'a>(code: &Code<'a>, statement: Node<'a>) -> bool {
    let Some(check) = code.checks(statement).into_iter().next().filter(|it| it.holds && it.is_equality()) else {
        return false;
    };
    let starts_as = |name: Node<'a>, value: Node<'a>| {
        let first = code.variable(name).and_then(|variable| variable.values().next());
        first.is_some_and(|first| first.calls().next().is_none() && first.written() == value.written())
    };
    matches!(check.operands[..], [left, right] if starts_as(left, right) || starts_as(right, left))
}

/// Whether a check demands zero, none, false or empty.
fn demands_nothing<'a>(code: &Code<'a>, statement: Node<'a>) -> bool {
    let names = |words| statement.walk().take(64).any(|part| part.kind() != Kind::Text && says(part.text(), words));
    let is_none = |value: &Node| {
        matches!(value.text(), "0" | "None" | "null" | "nil" | "undefined" | "false" | "False")
            || (matches!(value.kind(), Kind::List | Kind::Record) && value.child(0).is_none())
    };
    if statement.kind() == Kind::Select {
        return !statement.children().any(|arm| arm.written().starts_with("default") && code.fails(arm.body()));
    }
    let Some(check) = code.checks(statement).into_iter().next().filter(|it| it.relation != Relation::Other) else {
        return names(&["not ", "no ", "never", "false", "empty", "zero", "nil ", "null", "undefined"])
            || statement.walk().take(200).any(|part| is_none(&part));
    };
    match check.relation {
        Relation::Truth if check.holds => does(statement, &["empty", "none", "pending", "err "]),
        Relation::Truth | Relation::Called | Relation::In => !check.holds,
        Relation::IsNone => check.holds,
        Relation::Greater | Relation::AtLeast if check.holds => false,
        _ => (check.holds || check.relation == Relation::Greater) && check.operands.iter().any(is_none),
    }
}
