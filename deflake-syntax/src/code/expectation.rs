//! Whether a test needs an operation to succeed. A short timeout that is meant to fire is no flake.

use super::{Code, mentions};
use crate::syntax::{Kind, Node};

impl<'a> Code<'a> {
    /// For a Rust `Result` or `Option`: `true` if the test needs it to be good, `false` if bad.
    pub fn needs_ok(&self, result: Node<'a>) -> Option<bool> {
        if result.ancestors().any(|up| up.attrs().any(|attr| attr.name() == "should_panic")) {
            return None;
        }
        self.needs_ok_within(result, 12)
    }

    fn needs_ok_within(&self, result: Node<'a>, steps: u8) -> Option<bool> {
        let steps = steps.checked_sub(1)?;
        let onward = |outer| self.needs_ok_within(outer, steps);
        let when = |condition, good: bool| self.demanded(condition).map(|(truth, _)| truth == good);
        // A match on a bad value proves little unless it is demanded.
        let compared = |condition, other: Node<'a>, equal: bool| {
            let (good, matches) = (is_good(other)?, self.demanded(condition)?.0 == equal);
            if matches {
                Some(good || names_other_error(other))
            } else {
                Some(!good).filter(|_| !names_other_error(other))
            }
        };
        if let Some(call) = result.method_call() {
            return match call.name() {
                "unwrap" | "expect" => Some(true),
                "unwrap_err" | "expect_err" | "err" => Some(false),
                "is_ok" | "is_some" | "is_ok_and" | "is_some_and" => when(call, true),
                "is_err" | "is_none" => when(call, false),
                "unwrap_or_else" => self.fails(call.arg(0)?.children().last()?).then_some(true),
                "ok" | "map" | "map_err" | "context" | "with_context" | "wrap_err" | "ok_or" | "as_ref" => onward(call),
                _ => None,
            };
        }
        let parent = result.parent()?;
        let other = || parent.children().skip(usize::from(parent.kind() == Kind::Call)).find(|&side| side != result);
        match (parent.kind(), parent.text()) {
            (Kind::Unary, "?") => Some(true),
            (Kind::Unary, "await" | "&") => onward(parent),
            (Kind::Binary, "==" | "!=") => compared(parent, other()?, parent.text() == "=="),
            (Kind::Call, _) => match parent.name() {
                "assert_ok" | "assert_some" | "assert_ready_ok" => Some(true),
                "assert_err" | "assert_none" | "assert_ready_err" => Some(false),
                "assert_eq" | "assert_matches" => Some(is_good(other()?)? || names_other_error(other()?)),
                "matches" => compared(parent, other()?, true),
                "block_on" => onward(parent),
                _ => None,
            },
            (Kind::Match, _) => self.needed_by_arms(parent),
            (Kind::Let | Kind::Assign, _) => match is_good(parent.child(0)?) {
                Some(good) if parent.child(2).is_some() => self.fails(parent.child(2)?).then_some(good),
                Some(good) => when(parent, good),
                None => self.bound_to(result)?.reads_of(result).iter().take(4).find_map(|&read| onward(read)),
            },
            _ => None,
        }
    }

    /// Success is needed if the first arm that a timeout would reach fails.
    fn needed_by_arms(&self, choice: Node<'a>) -> Option<bool> {
        let takes_timeout = |arm: &Node| {
            arm.child(0).is_some_and(|pattern| is_good(pattern) != Some(true) && !names_other_error(pattern))
        };
        Some(self.fails(choice.children().skip(1).find(takes_timeout)?.child(1)?))
    }

    /// Whether an exception from this node would fail the test, with nothing around it to expect or swallow one.
    pub fn raises_to_test(&self, node: Node<'a>) -> bool {
        let expects = |call: Node| {
            call.kind() == Kind::Call
                && call
                    .chain()
                    .any(|name| mentions(name, &["raises", "throw", "suppress", "reject", "fails", "catch", "xfail"]))
        };
        let mut below = node;
        for up in node.ancestors() {
            let swallowed = match up.kind() {
                Kind::With => up
                    .children()
                    .flat_map(|item| [Some(item), item.child(1)])
                    .flatten()
                    .any(|item| item != below && expects(item)),
                Kind::Try if up.child(0) == Some(below) => {
                    up.children().filter(may_catch).any(|arm| !arm.child(1).is_some_and(|handler| self.fails(handler)))
                }
                Kind::Function => up.attrs().any(|attr| expects(attr) || attr.pair("expected").is_some()),
                Kind::Call => expects(up),
                _ => false,
            };
            if swallowed {
                return false;
            }
            below = up;
        }
        true
    }
}

/// Whether this is a handler that a timeout or a failed bind could reach.
fn may_catch(arm: &Node) -> bool {
    const UNRELATED: &[&str] =
        &["ValueError", "KeyError", "IndexError", "TypeError", "KeyboardInterrupt", "InterruptedException"];
    let caught = arm.child(0).into_iter().flat_map(Node::walk).take(32).map(Node::text);
    let mut types = caught.filter(|name| name.starts_with(char::is_uppercase)).peekable();
    arm.kind() == Kind::Arm && (types.peek().is_none() || types.any(|name| !UNRELATED.contains(&name)))
}

/// Whether a pattern or value is `Ok` or `Some`, as opposed to `Err` or `None`.
fn is_good(value: Node) -> Option<bool> {
    match value.name() {
        "Ok" | "Some" => Some(true),
        "Err" | "None" => Some(false),
        _ => None,
    }
}

/// `Err(Disconnected)` is an outcome that a timeout would spoil.
fn names_other_error(value: Node) -> bool {
    value.name() == "Err" && value.walk().any(|part| matches!(part.text(), "Disconnected" | "Closed"))
}
