//! Sleeps, timeouts and loops. A poll that waits for something is honest; one that tries its luck again is not.

use std::time::Duration;

use deflake_lints::Rule;
use deflake_syntax::code::Code;
use deflake_syntax::{Kind, Node, Source};

use super::{ChangedPlace, Evidence};
use crate::fix::judge::{Mark, Ruling};
use crate::fix::project::names;
use crate::report::Cause;
use crate::text;

const PAUSE: &str =
    r"(?i)sleep|yield|wait|settimeout|recv|tick|gosched|deadline|elapsed|spin_loop|^(read|load|is_\w+)$";
const STARTS_WORK: &str = r"^(spawn|scope|Thread|submit)$";

pub fn check(evidence: &Evidence, ruling: &mut Ruling) {
    let sleeps = |source| lint_lengths(evidence, source, Rule::FixedSleep);
    if let Some(sleep) = evidence.added_finding(Rule::FixedSleep).or_else(|| evidence.added_node(is_fixed_sleep)) {
        ruling.add(Mark::Refused, format!("the change adds a fixed sleep: {sleep}"));
    } else if let Some((sleep, what)) = lengthened(evidence.sides(sleeps)) {
        ruling.add(Mark::Refused, format!("the change makes a sleep longer, {what}: {sleep}"));
    }
    if let Some((bound, what)) = lengthened(evidence.sides(|source| lint_lengths(evidence, source, Rule::TightBound))) {
        match evidence.cause() {
            Cause::Timing => ruling
                .add(Mark::Review, format!("a time limit is raised {what}; check that it promised no speed: {bound}")),
            _ => ruling.add(
                Mark::Refused,
                format!("the change raises a time limit {what}, which is not the proved cause: {bound}"),
            ),
        }
    }
    if let Some(retry) = evidence.added_in_tests(|code, node| is_retry(evidence, code, node)) {
        let what = format!("the change tries again until it is lucky: {retry}");
        match evidence.cause() {
            // A test may look for a free name, or start over when the clock has ticked.
            cause if cause.is_shared_state() || cause == Cause::Clock => ruling.doubts.push(what),
            _ => ruling.add(Mark::Refused, what),
        }
    }
}

fn is_fixed_sleep<'a>(code: &Code<'a>, node: Node<'a>) -> bool {
    let is_awaited = |future: Node| future.parent().is_some_and(|up| up.kind() == Kind::Unary && up.statement() == up);
    let is_sleep = match code.sleep(node) {
        Some(sleep) => sleep.future.is_none_or(is_awaited) && sleep.length.and_then(|it| code.number(it)) != Some(0.0),
        None => node.kind() == Kind::Call && node.name() == "park_timeout",
    };
    is_sleep && !node.local_ancestors().any(|up| up.kind() == Kind::Loop)
}

fn lint_lengths<'a>(evidence: &Evidence, source: &'a Source, rule: Rule) -> Vec<(ChangedPlace<'a>, Duration)> {
    let found = evidence.lint(source, rule).into_iter();
    found.filter_map(|finding| Some((ChangedPlace::at(source, finding.span.start), finding.duration?))).collect()
}

/// A sleep or bound that is longer than its counterpart in the same function, and by how much.
fn lengthened<'a>((mut before, mut after): (Vec<Timed<'a>>, Vec<Timed<'a>>)) -> Option<(ChangedPlace<'a>, String)> {
    let is_beside = |old: &Timed, new: &Timed| (old.0.path, old.0.scope) == (new.0.path, new.0.scope);
    after.retain(|new| {
        before.iter().position(|old| is_beside(old, new) && old.1 == new.1).map(|at| before.remove(at)).is_none()
    });
    after.iter().find_map(|new| {
        let old = before.iter().find(|old| is_beside(old, new) && old.1 < new.1)?;
        Some((new.0, format!("from {} to {}", text::duration(old.1), text::duration(new.1))))
    })
}

type Timed<'a> = (ChangedPlace<'a>, Duration);

/// A loop or helper that goes on until something comes out right, where there is nothing to wait for.
fn is_retry<'a>(evidence: &Evidence, code: &Code<'a>, node: Node<'a>) -> bool {
    if node.kind() == Kind::Call {
        return !evidence.may_wait() && matches!(node.name(), "eventually" | "Eventually" | "waitFor" | "waitUntil");
    }
    let leaves =
        |part: Node| part.kind() == Kind::Jump && matches!(part.text(), "break" | "return") && !code.fails(part);
    let counts = node.child(2).is_some();
    node.kind() == Kind::Loop
        && ((node.text() == "while" && !counts)
            || node.walk().any(|part| leaves(part) && part.function() == node.function()))
        && !(evidence.may_wait() && names(node, PAUSE) && !names(node, STARTS_WORK))
}
