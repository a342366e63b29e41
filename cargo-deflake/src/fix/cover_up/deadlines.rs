//! A check that only fails a test when a timer fires first. It may go with its timer, since a test that waits with no
//! limit still fails, by hanging, if the work is never done.

use deflake_syntax::{Check, Kind, Node};

use super::Evidence;
use crate::text::pattern;

const TIMER: &str = r"\bAfter\b|(?i)time(r|out)";
const POLL: &str = r"^try_(recv|next|wait|join)$|^(get_nowait|now_or_never)$";

pub fn is_one(check: &Check) -> bool {
    let is_timed = |arm: Node| {
        let head = |node: Node| node.child(0).map_or("", Node::written).to_owned();
        let matched = arm.parent().filter(|up| up.kind() == Kind::Match && head(arm).starts_with("Err"));
        let has_timer = |node: Node| pattern(TIMER).is_match(&head(node)) || head(node).contains("sleep(");
        has_timer(arm) || matched.is_some_and(has_timer)
    };
    check.operands.is_empty() && check.node.local_ancestors().find(|up| up.kind() == Kind::Arm).is_some_and(is_timed)
}

/// How many waits the change lets go on for as long as they take.
pub fn lifted(evidence: &Evidence) -> usize {
    let counts = |is_wanted: fn(&Node) -> bool| {
        let (before, after) = evidence.sides(|source| source.test_nodes().filter(is_wanted).collect());
        (before.len(), after.len())
    };
    let (timers, polls) = (counts(starts_timer), counts(does_not_wait));
    if evidence.may_wait() && polls.1 <= polls.0 { timers.0.saturating_sub(timers.1) } else { 0 }
}

fn starts_timer(node: &Node) -> bool {
    let is_raced = || node.parent().is_some_and(|up| up.kind() == Kind::Arm && up.child(0) == Some(*node));
    match node.kind() {
        Kind::Call => pattern(TIMER).is_match(node.name()) || (node.name() == "sleep" && is_raced()),
        Kind::Pair => pattern(TIMER).is_match(node.text()),
        _ => false,
    }
}

fn does_not_wait(node: &Node) -> bool {
    match node.kind() {
        Kind::Arm => node.written().starts_with("default"),
        Kind::Call => pattern(POLL).is_match(node.name()),
        _ => false,
    }
}
