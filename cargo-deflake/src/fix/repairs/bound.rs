//! A generous time limit in place of the tight one that failed, or a stopwatch that starts in time.

use deflake_lints::Rule;
use deflake_syntax::code::Value;
use deflake_syntax::{Edit, Kind, Node};

use super::{Flake, Idea, narrowed};
use crate::fix::project::sources_of;
use crate::text::pattern;

/// A longer limit was not too tight.
const MOST_MILLIS: f64 = 2500.0;
/// A bare `limit` is as often a count. Group 1 is there if the unit is the millisecond.
const LIMIT_NAME: &str =
    r"(?i)^\w*(?:timeout|deadline|patience|max_?wait)$|^\w*(?:timeout|deadline|limit|wait|within)_?(ms|millis)$";

/// An expression that is a limit, and its milliseconds.
type Limit<'a> = (Node<'a>, f64);

pub fn propose(flake: &Flake) -> Vec<Idea> {
    let mut limits: Vec<Limit> = linted(flake).into_iter().chain(named(flake)).chain(measured(flake)).collect();
    limits.retain(|&(_, millis)| 0.0 < millis && millis < MOST_MILLIS);
    let is_in_failed_check = |limit: Node| {
        let operands =
            flake.checks().into_iter().filter(|check| flake.has_failed_at(check.node)).flat_map(|it| it.operands);
        operands.flat_map(|it| sources_of(flake.code(it), it)).any(|part| part == limit)
    };
    let failed =
        narrowed(limits.clone(), |&(limit, _)| flake.has_failed_at(limit.statement()) || is_in_failed_check(limit));
    let proved = narrowed(failed, |(limit, _)| flake.points_at(limit.statement()));
    let summary = format!("raise the time limit in {} to 10 s, which a passing test never waits for", flake.test.name);
    let widened =
        |limits: Vec<Limit>| Idea::new(&summary, limits.into_iter().filter_map(|it| widen(flake, it)).collect());
    let early = stopwatch(flake).into_iter().map(|edits| Idea::new("start the stopwatch before the work", edits));
    early.chain([widened(proved), widened(limits)]).collect()
}

/// The lint knows a limit that the test hopes never to reach from one that it means to run into.
fn linted<'a>(flake: &Flake<'a>) -> Vec<Limit<'a>> {
    let source = flake.project.source_of(flake.function);
    let findings = crate::lint::survey(&flake.project.root, &source.path, &source.text).findings;
    let limit = |finding: &deflake_lints::Finding| {
        let millis = finding.duration.filter(|_| finding.rule == Rule::TightBound)?.as_secs_f64() * 1e3;
        let holder = flake
            .nodes()
            .chain(flake.function.whole().walk())
            .filter(|it| it.path() == source.path && it.extent().contains(&finding.span.start))
            .last()?;
        let is_it = |part: &Node<'a>| match source.code().value(*part) {
            Some(Value::Duration(length)) => (length - millis).abs() < 1e-6,
            Some(Value::Number(count)) => [1.0, 1e3, 1e-3].iter().any(|unit| (count * unit - millis).abs() < 1e-6),
            _ => false,
        };
        Some((sources_of(source.code(), holder.statement()).into_iter().find(is_it)?, millis))
    };
    findings.iter().filter_map(limit).collect()
}

/// Limits that a keyword, or the name of a project's parameter, shows to be limits.
fn named<'a>(flake: &Flake<'a>) -> Vec<Limit<'a>> {
    let mut limits = Vec::new();
    for call in flake.nodes().filter(|node| node.kind() == Kind::Call && flake.code(*node).raises_to_test(*node)) {
        let callee = flake.project.definitions(call).pop();
        let parameters =
            callee.into_iter().flat_map(Node::params).map(Node::text).filter(|name| !matches!(*name, "self" | "cls"));
        let keywords = call
            .children()
            .flat_map(|it| [it].into_iter().chain(it.only(Kind::Record).into_iter().flat_map(Node::children)));
        let keywords = keywords.filter_map(|it| Some((it.only(Kind::Pair)?.text(), it.child(0)?)));
        for (name, value) in parameters.zip(call.args()).chain(keywords) {
            let code = flake.code(value);
            let unit =
                pattern(LIMIT_NAME).captures(name).map(|it| if it.get(1).is_some() { 1.0 } else { code.plain_unit() });
            limits.extend(unit.and_then(|unit| code.millis(value, unit)).map(|millis| (value, millis)));
        }
    }
    limits
}

/// What the failed check holds a measured time under.
fn measured<'a>(flake: &Flake<'a>) -> Vec<Limit<'a>> {
    let limit = |check: deflake_syntax::Check<'a>| {
        let ((small, large), code) = (check.ordered()?, flake.code(check.node));
        // Python's `low <= took <= high`.
        let small = if small.is_comparison() { small.child(1)? } else { small };
        let Value::Elapsed(reading) = code.value(small)? else { return None };
        let slack = large.child(1).filter(|_| large.is(Kind::Binary, "+") && code.value(large).is_none());
        let large = slack.unwrap_or(large);
        Some((large, code.millis(large, reading.unit)?))
    };
    flake.failed_checks().into_iter().filter_map(limit).collect()
}

/// A name that has no other use is changed where it is defined.
fn widen<'a>(flake: &Flake<'a>, (limit, millis): Limit<'a>) -> Option<Edit> {
    let code = flake.code(limit);
    let only_value = |name: &Node<'a>| code.variable(*name).filter(|it| it.uses.len() == 1)?.constant();
    let place = std::iter::successors(Some(limit), only_value).take(4).last()?;
    Some(place.replace(&code.ten_seconds(place, millis)?))
}

/// For a lower bound: the stopwatch moves up by one statement, or to the top of its block.
fn stopwatch(flake: &Flake) -> Vec<Vec<Edit>> {
    let start = flake.failed_checks().into_iter().find_map(|check| {
        let ((_, large), code) = (check.ordered()?, flake.code(check.node));
        matches!(code.value(large)?, Value::Elapsed(_)).then_some(())?;
        let readings = sources_of(code, large).into_iter().filter(|&it| code.reading(it).is_some());
        readings.map(Node::statement).filter(|it| it.binding().is_some()).min_by_key(|it| it.id)
    });
    let Some(start) = start else { return Vec::new() };
    let earlier: Vec<Node> =
        start.parent().map(Node::statements).unwrap_or_default().into_iter().take_while(|it| *it != start).collect();
    let text = &start.source()[start.terminated()];
    earlier.iter().rev().take(3).map(|statement| vec![statement.lines_before(text), start.remove()]).collect()
}
