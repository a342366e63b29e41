//! The part of `tight-bound` that finds assertions on elapsed time.

use super::tolerance;
use crate::Language;
use crate::code::{Code, Reading, Value, matcher_of};
use crate::syntax::{Kind, Node};

pub(super) struct Bound<'a> {
    pub assertion: Node<'a>,
    pub millis: f64,
    /// The limit is on how far the time is from an expected one.
    pub is_tolerance: bool,
}

/// What this node demands a measured time to stay under.
pub(super) fn upper_bound<'a>(code: &Code<'a>, node: Node<'a>) -> Option<Bound<'a>> {
    let tolerating = |assertion, reading: Reading, limit| {
        let millis = code.millis(limit, reading.unit).filter(|_| !code.is_faked(node, reading.clock))?;
        Some(Bound { assertion, millis, is_tolerance: true })
    };
    if let Some((assertion, reading, limit)) = node.only(Kind::Call).and_then(|it| tolerance::closeness(code, it)) {
        return tolerating(assertion, reading, limit);
    }
    let (small, large, assertion) = match node.kind() {
        Kind::Binary => comparison(code, node)?,
        Kind::Call if code.language == Language::Rust && node.receiver().is_some() && node.name() != "contains" => {
            by_method(code, node)?
        }
        Kind::Call if node.name() == "contains" => within_range(code, node)?,
        Kind::Call => assertion(code, node)?,
        _ => return None,
    };
    if let Some(reading) = tolerance::deviation(code, small) {
        return tolerating(assertion, reading, large);
    }
    let (reading, millis) = match (code.value(small)?, code.value(large)?) {
        (Value::Elapsed(reading), limit @ (Value::Number(_) | Value::Duration(_))) => {
            (reading, limit.millis(reading.unit)?)
        }
        // `now() < start + limit`
        (Value::Time(reading, Some(0.0)), Value::Time(_, Some(limit))) if code.reading(small).is_some() => {
            (reading, limit)
        }
        _ => return None,
    };
    (!code.is_faked(node, reading.clock)).then_some(Bound { assertion, millis, is_tolerance: false })
}

/// The side that must be smaller, the side that must be larger, and what demands it.
fn comparison<'a>(code: &Code<'a>, node: Node<'a>) -> Option<(Node<'a>, Node<'a>, Node<'a>)> {
    let ascending = match node.text() {
        "<" | "<=" => true,
        ">" | ">=" => false,
        _ => return None,
    };
    let (truth, assertion) = code.demanded(node)?;
    let (left, right) = (node.child(0)?, node.child(1)?);
    // In Python's `low < x < high`, the left side of the second comparison is `x`.
    let left = if left.kind() == Kind::Binary && matches!(left.text(), "<" | "<=" | ">" | ">=") {
        left.child(1)?
    } else {
        left
    };
    Some(if ascending == truth { (left, right, assertion) } else { (right, left, assertion) })
}

/// Rust's `elapsed.lt(&limit)`.
fn by_method<'a>(code: &Code<'a>, call: Node<'a>) -> Option<(Node<'a>, Node<'a>, Node<'a>)> {
    let ascending = match call.name() {
        "lt" | "le" => true,
        "gt" | "ge" => false,
        _ => return assertion(code, call),
    };
    let ((truth, assertion), left, right) = (code.demanded(call)?, call.receiver()?, call.arg(0)?);
    Some(if ascending == truth { (left, right, assertion) } else { (right, left, assertion) })
}

/// Rust's `(low..high).contains(&elapsed)`.
fn within_range<'a>(code: &Code<'a>, call: Node<'a>) -> Option<(Node<'a>, Node<'a>, Node<'a>)> {
    let high = code.follow(call.receiver()?).only(Kind::Group)?.child(1)?;
    let (_, assertion) = code.demanded(call).filter(|&(truth, _)| truth)?;
    Some((call.arg(0)?, high, assertion))
}

fn assertion<'a>(code: &Code<'a>, call: Node<'a>) -> Option<(Node<'a>, Node<'a>, Node<'a>)> {
    if matches!(call.name(), "expect" | "assertThat" | "Expect") {
        // Hamcrest takes its matcher as an argument; the others chain theirs.
        let (matcher, negated) = matcher_of(call).or_else(|| Some((call.args().last()?, false)))?;
        let subject = if call.contains(matcher) { matcher.previous_sibling()? } else { call.arg(0)? };
        let (mut name, mut bound) = (matcher.name(), matcher.args().last()?);
        if bound.name() == "BeNumerically" {
            (name, bound) = (bound.arg(0)?.text(), bound.arg(1)?);
        }
        let (ascending, matcher) =
            (is_ascending(name)? != negated, if call.contains(matcher) { call } else { matcher });
        return Some(if ascending { (subject, bound, matcher) } else { (bound, subject, matcher) });
    }
    // The packages of github.com/shoenig/test take the limit first.
    let is_limit_first = code.path(call).is_some_and(|path| path.text.contains("shoenig/test"));
    let ascending = is_ascending(call.name())? != is_limit_first;
    // testify takes the test first.
    let mut sides = call.args().skip(usize::from(code.language == Language::Go && call.arg(0)?.is(Kind::Name, "t")));
    let (left, right) = (sides.next()?, sides.next()?);
    Some(if ascending { (left, right, call) } else { (right, left, call) })
}

fn is_ascending(matcher: &str) -> Option<bool> {
    let name = matcher.to_ascii_lowercase().replace('_', "");
    let name = ["assert", "tobe", "is"].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(&name);
    match name {
        "<" | "<=" | "lt" | "le" | "lte" | "below" | "most" | "atmost" | "between" | "within" => Some(true),
        ">" | ">=" | "gt" | "ge" | "gte" | "above" | "least" | "atleast" => Some(false),
        _ if name.starts_with("less") => Some(true),
        _ if name.starts_with("greater") => Some(false),
        _ => None,
    }
}
