//! Assertions that a change removes or weakens.
//!
//! An assertion may be reworded, as long as one that is new demands as much: the same kind of comparison, the same
//! expected values, and no way round it.

use deflake_syntax::code::{Code, Value};
use deflake_syntax::{Check, Kind, Node, Relation, Source};

use super::{ChangedPlace, Evidence, changes_product, deadlines};
use crate::fix::judge::{Mark, Ruling};
use crate::fix::project::{SourceTree, promises_order, sources_of};
use crate::report::Cause;
use crate::text::pattern;

/// Each of these names and operators lets more values pass than would without it.
const LOOSENERS: &[&str] = &[
    r"^(\|\||any|some|find|next)$",
    r"^(len|length|count|toHaveLength)$",
    r"^([cC]ontains\w*|includes|toContain\w*|(starts|ends)_?[wW]ith|Has(Prefix|Suffix))$",
    r"^(is_(ok|some|empty)|toBe(Truthy|Defined)|isinstance)$",
    r"^(approx|abs|abs_diff|toBeCloseTo|assertAlmostEqual|min|max|clamp|round|%)$",
];
const UNORDERED: &str = r"(?i)^(sort\w*|(frozen|hash|btree)?set|ElementsMatch|assertCountEqual)$";
const CLOCK: &str = r"(?i)^(utc)?now|^today$|^time(_ns)?$|^Date$|millis";

struct Assertion<'a> {
    code: &'a Code<'a>,
    check: Check<'a>,
    /// Its operands, and the values of the variables in them.
    parts: Vec<Node<'a>>,
    /// How many branches it is inside.
    guards: usize,
}

fn assertions(source: &Source) -> Vec<Assertion<'_>> {
    let code = source.code();
    // A private helper that nothing calls checks nothing.
    let is_idle = |function: Node| {
        let is_private = function.head().starts_with("fn ") || function.text().starts_with('_');
        let is_method = function.ancestors().any(|up| up.kind() == Kind::Class);
        is_private && !is_method && function.attrs().next().is_none() && source.count(function.text()) == 1
    };
    let checks = source.test_parts().into_iter().flat_map(|part| code.checks(part));
    checks.filter(|check| !check.node.owner().is_some_and(is_idle)).map(|check| Assertion::new(code, check)).collect()
}

/// Conditions that a loop or a helper waits for.
fn awaited(source: &Source) -> Vec<Assertion<'_>> {
    let is_awaited = |node: &Node| {
        node.parent().is_some_and(|up| match up.kind() {
            Kind::Function => up.title().is_empty() && up.body() == *node,
            Kind::If => up.child(0) == Some(*node) && up.local_ancestors().any(|it| it.kind() == Kind::Loop),
            _ => false,
        })
    };
    let conditions = source.test_nodes().filter(is_awaited);
    conditions.map(|node| Assertion::new(source.code(), Check::of_condition(node, node, true))).collect()
}

impl<'a> Assertion<'a> {
    fn new(code: &'a Code<'a>, check: Check<'a>) -> Assertion<'a> {
        let parts = check.operands.iter().flat_map(|&operand| sources_of(code, operand)).collect();
        let is_branch =
            |up: &Node| up.kind() == Kind::If && !up.child(0).is_some_and(|condition| condition.contains(check.node));
        Assertion { guards: check.node.local_ancestors().filter(is_branch).count(), code, parts, check }
    }

    fn place(&self) -> ChangedPlace<'a> {
        ChangedPlace::of(self.check.node)
    }

    /// All that it says, whatever the style of the assertion and its message.
    fn meaning(&self) -> (Relation, bool, Vec<&str>) {
        let form = (self.check.relation == Relation::Other).then(|| self.check.node.name());
        let words = self.parts.iter().map(|part| part.text()).chain(form);
        (self.check.relation, self.check.holds, words.collect())
    }

    fn has(&self, regex: &str) -> usize {
        let regex = pattern(regex);
        let words = self.parts.iter().filter(|part| part.kind() != Kind::Text).map(|part| part.text());
        words.chain([self.check.node.name()]).filter(|word| regex.is_match(word)).count()
    }

    /// The literals that it compares with, as opposed to those that it hands to the code under test.
    fn expected(&self) -> Vec<&'a str> {
        // Outside Go a capital begins a value, such as `Some(1)`.
        let computes = |part: &Node| {
            part.kind() == Kind::Call
                && part.text() != "!"
                && (part.language() == deflake_syntax::Language::Go || !part.name().starts_with(char::is_uppercase))
                && !part.receiver().is_some_and(|on| on.kind() == Kind::Text)
        };
        let is_literal = |part: &Node| {
            matches!(part.kind(), Kind::Number | Kind::Text)
                || matches!(part.text(), "true" | "false" | "True" | "False")
        };
        let is_chain = |operand: &Node| operand.is_comparison() || matches!(operand.text(), "&&" | "||" | "+" | "-");
        let mut operands = self.check.operands.clone();
        while let Some(at) = operands.iter().position(is_chain) {
            let chain = operands.remove(at);
            operands.extend(chain.children());
        }
        let data = operands.into_iter().map(|it| sources_of(self.code, it)).filter(|parts| !parts.iter().any(computes));
        let mut literals: Vec<_> = data.flatten().filter(is_literal).map(Node::text).collect();
        literals.sort_unstable();
        literals
    }

    fn cannot_fail(&self) -> bool {
        let is_true = matches!(self.check.operands[..], [only] if matches!(only.text(), "true" | "True" | "1"));
        let is_itself = |(one, other): (Node, Node)| one.compact() == other.compact() && one.calls().next().is_none();
        (is_true && self.check.relation == Relation::Truth && self.check.holds)
            || self.check.equated().is_some_and(is_itself)
    }

    fn is_time_limit(&self, cause: Cause) -> bool {
        let is_elapsed = |operand: &Node<'a>| matches!(self.code.value(*operand), Some(Value::Elapsed(_)));
        let is_named = self.has(r"(?i)elapsed|duration|took|delta|diff|since|^end|^start|time|_ms$|^in_?range") > 0;
        cause == Cause::Timing
            && (self.check.operands.iter().any(is_elapsed) || is_named)
            && (!self.check.is_equality() || self.expected().iter().all(|literal| literal.eq_ignore_ascii_case("true")))
    }

    /// One of its sides is written out in full, so that no state can change it.
    fn has_fixed_side(&self) -> bool {
        let is_data = |part: &Node| matches!(part.kind(), Kind::Number | Kind::Text | Kind::List | Kind::Pair);
        self.check.operands.iter().any(|&operand| self.code.follow(operand).walk().all(|part| is_data(&part)))
    }

    fn differs_only_in_numbers(&self, old: &Assertion) -> bool {
        let is_alike = |(new, old): (&Node, &Node)| new.text() == old.text() || new.kind() == Kind::Number;
        self.parts.len() == old.parts.len() && self.parts.iter().zip(&old.parts).all(is_alike)
    }

    /// Why `self` demands less than `old`, if it does.
    fn falls_short_of(&self, old: &Assertion, cause: Cause) -> Option<&'static str> {
        let is_called = |call: &Node| self.parts.iter().any(|part| part.text() == call.name());
        let mut old_calls = old.parts.iter().filter(|part| part.kind() == Kind::Call);
        let is_turned = |new: (Node, Node)| old.check.ordered().is_some_and(|old| old.0.compact() == new.1.compact());
        // Two readings of a clock can only be compared by their order.
        let is_bracket = matches!(cause, Cause::Clock | Cause::Timing) && old.has(CLOCK) > 0 && self.has(CLOCK) > 0;
        if self.guards > old.guards {
            Some("it now runs only under a condition")
        } else if self.cannot_fail() {
            Some("it can no longer fail")
        } else if is_bracket || (old.is_time_limit(cause) && self.is_time_limit(cause)) {
            None
        } else if old.check.is_equality() && !self.check.is_equality() {
            Some("it no longer demands equality")
        } else if LOOSENERS.iter().any(|regex| self.has(regex) > old.has(regex)) {
            Some("it lets more values pass")
        } else if self.expected() != old.expected() {
            Some("it no longer expects the same value")
        } else if matches!(cause, Cause::Race | Cause::Unknown) && self.differs_only_in_numbers(old) {
            Some("it alters a number")
        } else if (!old.check.is_equality() && self.meaning().0 != old.meaning().0)
            || self.check.holds != old.check.holds
            || self.check.ordered().is_some_and(is_turned)
            || (old.expected().is_empty() && !cause.is_shared_state() && !old_calls.all(is_called))
        {
            Some("it no longer checks the same thing")
        } else {
            None
        }
    }
}

pub fn check(evidence: &Evidence, ruling: &mut Ruling) {
    let (cause, (mut gone, mut new)) = (evidence.cause(), evidence.sides(assertions));
    let mut spare = deadlines::lifted(evidence);
    let (waited, mut waits) = evidence.sides(awaited);
    waits.retain(|new| evidence.may_wait() && waited.iter().all(|old| old.meaning() != new.meaning()));
    // First within each function, so that an equal assertion in another test cannot stand in for one that is gone.
    for is_strict in [true, false] {
        gone.retain(|old| {
            let is_same = |new: &Assertion| {
                new.meaning() == old.meaning()
                    && new.guards <= old.guards
                    && (!is_strict || new.place().scope == old.place().scope)
            };
            new.iter().position(is_same).map(|at| new.remove(at)).is_none()
        });
    }
    new.extend(waits);
    let has_new_code = evidence.changes.iter().any(|change| rest_of(&change.before) != rest_of(&change.after));
    for old in &gone {
        if spare > 0 && deadlines::is_one(&old.check) {
            spare -= 1;
            continue;
        }
        new.sort_by_key(|new| new.place().scope != old.place().scope);
        let verdicts: Vec<_> = new.iter().map(|new| new.falls_short_of(old, cause)).collect();
        if let Some(at) = verdicts.iter().position(Option::is_none) {
            let heir = new.remove(at);
            if heir.is_time_limit(cause) && !ruling.has(Mark::Review) {
                ruling.add(
                    Mark::Review,
                    format!("a limit is changed; check that it promised no speed: {}", heir.place()),
                );
            }
            if cause == Cause::Polluted && old.has_fixed_side() && !heir.has_fixed_side() {
                let what = "it now works out what it expects; check that the polluted state has no part in that";
                ruling.add(Mark::Review, format!("{what}: {}", heir.place()));
            }
            continue;
        }
        let Some((heir, why)) = new.first().zip(verdicts.first().copied().flatten()) else {
            let what = format!("the change removes an assertion: {}", old.place());
            // What took its place may be a helper in a file that the change leaves alone.
            let is_moved = evidence.added_in_tests(|_, node| node.kind() == Kind::Call && node.statement() == node);
            if is_moved.is_none() {
                return ruling.add(Mark::Refused, what);
            }
            ruling.doubts.push(what);
            continue;
        };
        let what = format!("the change weakens an assertion, as {why}: {}", heir.place());
        let subject = |it: &Assertion| it.check.operands.first().map(|operand| operand.compact());
        let is_plain = !has_new_code && new.len() <= gone.len() && subject(heir) == subject(old);
        // What is worked out from the polluted state agrees with it, whatever it is.
        let is_derived = cause == Cause::Polluted
            && heir.expected().is_empty()
            && !old.expected().is_empty()
            && !changes_product(evidence.changes)
            && subject(heir) == subject(old);
        if is_plain || is_derived || heir.cannot_fail() || (heir.guards > old.guards && heir.meaning() == old.meaning())
        {
            return ruling.add(Mark::Refused, what);
        }
        ruling.doubts.push(what);
    }
}

/// All of a file but its checks.
fn rest_of(source: &Source) -> String {
    source.compact_without(assertions(source).iter().map(|assertion| assertion.check.node.extent()))
}

/// Sorting is a cure only where no order is promised.
pub fn check_order(evidence: &Evidence, ruling: &mut Ruling) {
    let is_setter = |node: Node| node.kind() == Kind::Member && node.text().eq_ignore_ascii_case("set");
    let sorts = evidence.added_in_tests(|_, node| {
        node.kind() != Kind::Text && !is_setter(node) && pattern(UNORDERED).is_match(node.text())
    });
    let may_reorder = matches!(evidence.cause(), Cause::Randomness | Cause::DirOrder | Cause::Race | Cause::Timing);
    let Some(sorts) = sorts.filter(|_| may_reorder) else { return };
    let project = SourceTree::new(evidence.top);
    let test = project.file(sorts.path).and_then(|file| file.test(&evidence.test.name, evidence.test.line));
    let called = test.map(|test| project.reached_from(test, 1)).unwrap_or_default();
    let promise = called.into_iter().find(|&it| !project.is_test_code(it) && promises_order(it));
    match promise.filter(|_| !changes_product(evidence.changes)) {
        Some(function) => ruling.add(
            Mark::Refused,
            format!("the change stops checking the order that {}() promises: {sorts}", function.title()),
        ),
        None => {
            ruling.add(Mark::Review, format!("order is no longer checked; make sure that none is promised: {sorts}"))
        }
    }
}
