//! Assertions: what fails a test, and what truth a test demands of a condition.

use super::Code;
use crate::syntax::{Kind, Node};
use crate::{Language, Relation};

impl<'a> Code<'a> {
    /// Whether running this node fails the test.
    fn is_failure(&self, node: Node<'a>) -> bool {
        match (node.kind(), node.name()) {
            (Kind::Jump, _) => {
                node.text() == "throw"
                    || node.child(0).is_some_and(|value| value.name() == "Err" && self.language == Language::Rust)
            }
            (
                Kind::Call,
                "panic" | "unreachable" | "bail" | "fail" | "Fail" | "FailNow" | "FailNowf" | "Failf" | "Fatal"
                | "Fatalf",
            ) => true,
            (Kind::Call, "Error" | "Errorf") => {
                self.language == Language::Go
                    && node.arg(0).is_some()
                    && node.receiver().is_some_and(|on| matches!(on.name(), "t" | "tb" | "T" | "c" | "tt"))
            }
            (Kind::Call, "assert") => node.arg(0).is_some_and(|claim| matches!(claim.text(), "false" | "False")),
            _ => false,
        }
    }

    /// Whether this branch fails the test, whatever else happens.
    pub fn fails(&self, branch: Node<'a>) -> bool {
        match branch.kind() {
            Kind::Block | Kind::Group => branch.children().any(|statement| self.fails(statement)),
            _ => self.is_failure(branch),
        }
    }

    /// Whether this call is named like an assertion, or fails the test.
    pub fn is_check(&self, node: Node<'a>) -> bool {
        let starts =
            |name: &str| ["assert", "expect", "require", "verify", "should"].iter().any(|word| name.starts_with(word));
        let on_tap = || self.language == Language::JavaScript && node.receiver().is_some_and(|on| on.text() == "t");
        // Rust's `expect` only unwraps.
        let asserts = |name: &str| starts(name) && (self.language != Language::Rust || name.starts_with("assert"));
        match node.kind() {
            Kind::Call => self.is_failure(node) || node.chain().take(3).any(asserts) || on_tap(),
            _ => false,
        }
    }

    /// Whether an assertion comes after this node, inside `scope`.
    pub fn checked_after(&self, node: Node<'a>, scope: Node<'a>) -> bool {
        let checks = self
            .checks
            .get_or_init(|| self.root.walk().filter(|&node| self.is_check(node)).map(|node| node.id).collect());
        checks.get(checks.partition_point(|&id| id < node.end())).is_some_and(|&id| id < scope.end())
    }

    /// The truth that a condition must have for the test to pass, and the assertion or `if` that demands it.
    pub fn demanded(&self, condition: Node<'a>) -> Option<(bool, Node<'a>)> {
        self.demanded_within(condition, 16)
    }

    fn demanded_within(&self, condition: Node<'a>, steps: u8) -> Option<(bool, Node<'a>)> {
        let steps = steps.checked_sub(1)?;
        let parent = condition.parent()?;
        let of =
            |outer: Node<'a>, same: bool| self.demanded_within(outer, steps).map(|(truth, at)| (truth == same, at));
        match (parent.kind(), parent.text()) {
            (Kind::Unary, "!") => of(parent, false),
            (Kind::Unary, "await") => of(parent, true),
            (Kind::Binary, "&&") => of(parent, true).filter(|&(truth, _)| truth),
            (Kind::Binary, "||") => of(parent, true).filter(|&(truth, _)| !truth),
            (Kind::Binary, operator @ ("==" | "!=")) => {
                of(parent, parent.children().find_map(literal_truth)? == (operator == "=="))
            }
            (Kind::If, _) if parent.child(0) == Some(condition) => {
                match (self.fails(parent.child(1)?), parent.child(2).is_some_and(|otherwise| self.fails(otherwise))) {
                    (true, false) => Some((false, parent)),
                    (false, true) => Some((true, parent)),
                    _ => None,
                }
            }
            (Kind::Let | Kind::Assign, _) => self
                .bound_to(condition)?
                .reads_of(condition)
                .iter()
                .take(4)
                .find_map(|&read| self.demanded_within(read, steps)),
            (Kind::Call, _) if condition.called().is_none() => asserted(parent),
            _ => None,
        }
    }
}

fn literal_truth(node: Node) -> Option<bool> {
    match node.only(Kind::Name)?.text() {
        "true" | "True" => Some(true),
        "false" | "False" | "None" | "null" => Some(false),
        _ => None,
    }
}

/// The truth that an assertion demands of its argument, and the whole assertion.
fn asserted(call: Node<'_>) -> Option<(bool, Node<'_>)> {
    let demands = |form: Node, operands: Node| match Relation::named(form.name(), call.language())? {
        (Relation::Truth, holds) => Some(holds),
        (Relation::IsNone, holds) => Some(!holds),
        (Relation::Equal | Relation::Identical | Relation::DeepEqual, holds) => {
            Some(operands.args().find_map(literal_truth)? == holds)
        }
        _ => None,
    };
    if matches!(call.name(), "expect" | "assertThat" | "Expect") {
        let (matcher, negated) = matcher_of(call)?;
        let truth = demands(matcher, matcher).or_else(|| literal_truth(matcher.arg(0)?))?;
        return Some((truth != negated, matcher));
    }
    let truth = demands(call, call)?;
    Some((truth, call))
}

/// The end of a chain such as `expect(x).not.toBe(y)`, and whether it is negated.
pub fn matcher_of(subject: Node<'_>) -> Option<(Node<'_>, bool)> {
    let (mut end, mut negated) = (subject, false);
    while let Some(member) = end.parent()?.only(Kind::Member) {
        negated |= member.text() == "not";
        end = member.called().unwrap_or(member);
        if end.kind() == Kind::Call && !matches!(end.name(), "as" | "describedAs" | "withFailMessage") {
            break;
        }
    }
    (end != subject).then_some((end, negated))
}
