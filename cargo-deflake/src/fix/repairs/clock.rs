//! One reading of the clock in place of two; or, where the code under test takes its own, a reading on each side.

use deflake_syntax::Language::{Go, JavaScript, Python, Rust};
use deflake_syntax::code::Clock;
use deflake_syntax::{Check, Edit, Kind, Node};

use super::{Flake, Idea, free_name, names};
use crate::fix::project::sources_of;
use crate::model::Condition;
use crate::report::Cause;

pub fn propose(flake: &Flake) -> Vec<Idea> {
    // A test that fails on some date, and not at a tick, may have found a bug that a fixed date would hide.
    let mut conditions = flake.test.recipe.iter().flat_map(|recipe| &recipe.conditions);
    let is_tick = !conditions.any(|condition| matches!(condition, Condition::Clock { crossing: None, .. }));
    let bracketed = flake.failed_checks().iter().filter(|_| is_tick).find_map(|check| bracket(flake, check));
    let ideas = [
        ("read the clock once, and use that reading throughout", read_once(flake).filter(|_| is_tick)),
        ("check that the time lies between readings taken before and after", bracketed),
        ("compare with a reading taken afterwards, in place of a fixed slack", read_again(flake).filter(|_| is_tick)),
        ("count from noon, so that the times in the test stay within one day", at_noon(flake)),
    ];
    ideas.into_iter().filter_map(|(summary, edits)| Some(Idea::new(summary, edits?))).collect()
}

/// A call that reads the calendar, itself or through a function that does nothing else.
fn is_reading<'a>(flake: &Flake<'a>, call: Node<'a>) -> bool {
    let is_direct = |call: Node<'a>| flake.code(call).reading(call).is_some_and(|it| it.clock == Clock::Calendar);
    let is_wrapper = |function: Node<'a>| {
        function.params().next().is_none() && function.statements().len() <= 1 && function.calls().any(is_direct)
    };
    call.kind() == Kind::Call
        && (is_direct(call) || (call.arg(0).is_none() && flake.project.definitions(call).into_iter().any(is_wrapper)))
}

fn read_once(flake: &Flake) -> Option<Vec<Edit>> {
    let readings: Vec<Node> = flake.function.calls().filter(|&call| is_reading(flake, call)).collect();
    let (&first, later) = readings.split_first().filter(|_| flake.diagnosis.cause == Cause::Clock)?;
    later.first().filter(|_| later.iter().all(|other| other.compact() == first.compact()))?;
    let statement = flake.function.statements().into_iter().find(|it| it.contains(first))?;
    if let Some((name, _)) = statement.binding().filter(|(_, value)| *value == first) {
        return Some(later.iter().map(|reading| reading.replace(name.text())).collect());
    }
    let name = free_name(flake.function, &["now", "moment"])?;
    let uses = readings.iter().map(|reading| reading.replace(name));
    Some([statement.lines_before(&first.declaration(name, first.written()))].into_iter().chain(uses).collect())
}

fn bracket<'a>(flake: &Flake<'a>, check: &Check<'a>) -> Option<Vec<Edit>> {
    let (code, function, statement) = (flake.code(check.node), check.node.function()?, check.node.statement());
    let reads = |operand: Node<'a>| code.follow(operand).calls().any(|call| is_reading(flake, call));
    let (one, other) = check.equated().filter(|&(one, other)| reads(one) != reads(other))?;
    let (value, side) = if reads(one) { (other, one) } else { (one, other) };
    let reading = code.follow(side);
    // Only a time that grows can be bracketed: not text, nor a field such as the hour, which starts over.
    if reading.walk().any(|it| it.kind() == Kind::Text) || names(reading, "^(second|minute|hour|day|weekday|month)$") {
        return None;
    }
    let made = sources_of(code, value)
        .into_iter()
        .find(|it| it.kind() == Kind::Call && !value.contains(*it) && function.contains(*it));
    let made = made
        .filter(|_| value.calls().all(|call| flake.project.definitions(call).is_empty()))
        .map_or(statement, Node::statement);
    let (mut edits, mut lines, mut actual) = (Vec::new(), Vec::new(), value.quoted());
    if made == statement {
        let stamp = free_name(function, &["stamp", "actual"])?;
        lines.push(value.declaration(stamp, &actual));
        actual = stamp.to_owned();
    }
    // A reading that has a name serves as one end.
    let named = side.only(Kind::Name).map(|name| (name.text(), reading.id < made.id || made == statement));
    let before = named.filter(|it| it.1).map(|it| it.0).or_else(|| {
        free_name(function, &["before", "earliest"])
            .inspect(|name| edits.push(made.lines_before(&value.declaration(name, &reading.quoted()))))
    })?;
    let after = named.filter(|it| !it.1).map(|it| it.0).or_else(|| {
        free_name(function, &["after", "latest"]).inspect(|name| lines.push(value.declaration(name, &reading.quoted())))
    })?;
    let end = value.semicolon();
    lines.push(match flake.language {
        Rust => format!("assert!(({before}..={after}).contains(&{actual}), \"{{:?}} is not in {{:?}}\", {actual}, {before}..={after});"),
        Python if check.node.receiver().is_some() => format!("self.assertLessEqual({before}, {actual})\nself.assertLessEqual({actual}, {after})"),
        Python => format!("assert {before} <= {actual} <= {after}"),
        Go => format!("if {actual} < {before} || {actual} > {after} {{\n\tt.Errorf(\"%v is not between %v and %v\", {actual}, {before}, {after})\n}}"),
        JavaScript if names(check.node, "^expect$") => {
            format!("expect({actual}).toBeGreaterThanOrEqual({before}){end}\nexpect({actual}).toBeLessThanOrEqual({after}){end}")
        }
        _ => return None,
    });
    edits.push(statement.replace_statement(&lines.join("\n")));
    Some(edits)
}

/// For Python's `before - slack <= stamp <= before + slack`.
fn read_again(flake: &Flake) -> Option<Vec<Edit>> {
    flake.failed_checks().iter().find_map(|check| {
        let ((small, large), code) = (check.ordered()?, flake.code(check.node));
        let reading = code.follow(large.child(0).filter(|_| large.is(Kind::Binary, "+") && small.id < large.id)?);
        let is_earlier = reading.id < check.node.id && reading.calls().any(|call| is_reading(flake, call));
        let low = small.child(0).filter(|low| small.is_comparison() && low.is(Kind::Binary, "-"))?;
        let is_slack = low.child(0)?.compact() == large.child(0)?.compact();
        (is_earlier && is_slack).then(|| vec![large.replace(&reading.quoted())])
    })
}

/// For a test that counts minutes or hours from its one reading. The date still varies, so no bug of a date is hidden.
fn at_noon(flake: &Flake) -> Option<Vec<Edit>> {
    let reached = flake.project.reached_from(flake.function, 3).into_iter().flat_map(Node::calls);
    let [reading] = reached.filter(|&call| is_reading(flake, call)).collect::<Vec<_>>()[..] else { return None };
    let is_short_step = |step: Node| {
        matches!(step.text(), "+" | "-") && step.written().contains("minutes") | step.written().contains("hours")
    };
    let uses = &flake.code(reading).bound_to(reading).filter(|_| flake.function.contains(reading))?.uses;
    uses.iter().find(|it| it.parent().is_some_and(is_short_step)).filter(|_| flake.diagnosis.cause == Cause::Clock)?;
    Some(vec![reading.suffix(match flake.language {
        Rust if names(reading, "^(Utc|Local)$") => {
            ".with_time(chrono::NaiveTime::from_hms_opt(12, 0, 0).unwrap()).unwrap()"
        }
        Python => ".replace(hour=12)",
        _ => return None,
    })])
}
