//! The statements around a sleep, and what each one does.

use super::words::{CONNECTS, STARTS};
use crate::code::{Code, Value, says};
use crate::syntax::{Kind, Node};

/// A node's statement and those around it, up to a loop or a function.
fn outward(site: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let around = std::iter::once(site).chain(site.local_ancestors()).take_while(|up| up.kind() != Kind::Loop);
    around.filter(|it| it.parent().is_some_and(|up| up.kind() == Kind::Block))
}

/// The steps before this node, nearest first.
pub(super) fn preceding(site: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let earlier = outward(site).flat_map(|it| std::iter::successors(it.previous_sibling(), |it| it.previous_sibling()));
    let is_inert = |it: &Node| it.kind() == Kind::Text || (binds(*it) && it.calls().next().is_none());
    earlier.take(32).filter(move |it| !is_aside(*it) && !it.is(Kind::Unary, "defer") && !is_inert(it))
}

/// The next few statements that run, into plain blocks and out of them.
pub(super) fn following(site: Node<'_>) -> Vec<Node<'_>> {
    const MOST: usize = 8;
    fn unfold<'a>(statement: Node<'a>, into: &mut Vec<Node<'a>>) {
        let only_guards = |item: Node| item.kind() != Kind::Assign && !says(item.name(), &["raises", "assert"]);
        let inner = match statement.kind() {
            Kind::Block => Some(statement),
            Kind::With if statement.child(0).is_some_and(only_guards) => Some(statement.body()),
            Kind::Try => statement.child(0),
            _ => None,
        };
        match inner.and_then(|inner| inner.only(Kind::Block)) {
            Some(block) => block.children().take(MOST).for_each(|it| unfold(it, into)),
            None => into.push(statement),
        }
    }
    let mut statements = Vec::new();
    outward(site).flat_map(Node::later_statements).take(MOST).for_each(|later| unfold(later, &mut statements));
    statements.truncate(MOST);
    statements
}

pub(super) fn waits<'a>(code: &Code<'a>, part: Node<'a>) -> bool {
    const WAITS: &[&str] = &["wait", "await", "eventually", "until", "timeout", "gather", "communicate"];
    let name = part.name();
    match part.kind() {
        Kind::Loop if part.text() != "each" && part.child(2).is_none() => true,
        Kind::Loop => part.calls().take(64).any(|call| code.sleep(call).is_some()),
        Kind::Select => !part.children().any(|arm| arm.written().starts_with("default")),
        // Playwright's assertions try again until they hold.
        Kind::Unary if part.text() == "await" => part.child(0).is_some_and(|it| it.chain().last() == Some("expect")),
        Kind::Unary => part.text() == "<-" && part.local_ancestors().all(|up| up.kind() != Kind::Select),
        Kind::Pair => says(part.text(), &["timeout"]),
        Kind::Call => {
            let is_bare = || part.arg(0).is_none_or(|arg| code.millis(arg, 1.0).is_some());
            let helper_waits =
                |helper: Node<'a>| code.once("waits", helper, || helper.walk().take(200).any(|it| waits(code, it)));
            says(name, WAITS)
                || name.starts_with("findBy")
                // A helper that expects a message reads until it comes.
                || (name.starts_with("expect") && name != "expect")
                || (matches!(name, "join" | "recv" | "result" | "next" | "take" | "accept" | "sync") && is_bare())
                || (name.starts_with("recv_") && !says(name, &["nowait", "count", "buf"]))
                // Cypress asks the page until its assertion holds.
                || (name == "should" && part.chain().last() == Some("cy"))
                || (name == "poll" && part.chain().last() == Some("expect"))
                || part.args().take(8).any(|arg| matches!(code.value(arg), Some(Value::Duration(_))))
                || code.sleep(part).is_some()
                || code.local_callee(part).is_some_and(helper_waits)
        }
        _ => false,
    }
}

/// Whether a statement calls something with one of these words in its name.
pub(super) fn does(statement: Node, words: &[&str]) -> bool {
    statement.walk().take(64).any(|part| part.kind() == Kind::Call && says(part.name(), words))
}

pub(super) fn starts(statement: Node) -> bool {
    statement.is(Kind::Unary, "go") || does(statement, STARTS)
}

/// Whether a statement needs a server to be up at its first try.
pub(super) fn connects_once(statement: Node) -> bool {
    // A stream's `request(1)` only asks for more items.
    let is_demand = statement.arg(0).is_some_and(|count| count.kind() == Kind::Number) && statement.name() == "request";
    does(statement, CONNECTS) && !does(statement, &["retry"]) && !is_demand
}

pub(super) fn binds(statement: Node) -> bool {
    let binding = statement.only(Kind::Group).and_then(|group| group.child(0)).unwrap_or(statement);
    let is_kept = |name: Node| name.kind() == Kind::Name && !matches!(name.text(), "_" | "err");
    matches!(binding.kind(), Kind::Let | Kind::Assign) && binding.child(0).is_some_and(|it| it.walk().any(is_kept))
}

/// Whether a Go statement looks at nothing but an error, or an `ok`.
pub(super) fn checks_error(statement: Node) -> bool {
    let parts = || statement.walk().take(200);
    parts().any(|part| (part.kind() == Kind::Name && matches!(part.text(), "err" | "ok")) || part.name() == "NoError")
        && !parts().any(|it| it.kind() == Kind::Number || it.name() == "len")
}

/// Logging and locking.
pub(super) fn is_aside(statement: Node) -> bool {
    statement
        .chain()
        .take(3)
        .any(|name| says(name, &["log ", "logf", "logg", "print", "console", "lock", "unlock", "rlock", "runlock"]))
}

/// The comments on a statement's first line and just above it.
pub(super) fn comment(node: Node) -> String {
    let (source, start) = (node.source(), node.statement().span().start);
    let (Some(before), Some(after)) = (source.get(..start), source.get(start..)) else { return String::new() };
    let above = before.rsplit('\n').skip(1).take(4).map(str::trim).take_while(|line| line.starts_with(['#', '/']));
    let line = after.lines().next().unwrap_or_default();
    let beside = line.split_once(" # ").or_else(|| line.split_once(" //")).map(|(_, comment)| comment);
    above.chain(beside).collect::<Vec<_>>().join(" ")
}
