//! The part of `tight-bound` that finds a tolerance around elapsed time.

use crate::code::{Code, Reading, Value, matcher_of};
use crate::syntax::{Kind, Node};

/// The clock of `abs(elapsed - expected)`, or of `elapsed - expected`.
pub(super) fn deviation<'a>(code: &Code<'a>, node: Node<'a>) -> Option<Reading> {
    let node = code.follow(node);
    let is_absolute = node.kind() == Kind::Call && node.name().eq_ignore_ascii_case("abs");
    let inner = if is_absolute { code.follow(node.arg(0).or_else(|| node.receiver())?) } else { node };
    let sides = [inner.child(0).filter(|_| inner.is(Kind::Binary, "-"))?, inner.child(1)?];
    measured(code, &sides).filter(|_| is_absolute || elapsed(code, sides[0]).is_some())
}

/// If this call demands that a measured time be close to a value: the assertion, the clock, and the tolerance.
pub(super) fn closeness<'a>(code: &Code<'a>, call: Node<'a>) -> Option<(Node<'a>, Reading, Node<'a>)> {
    let first_two = || Some([call.arg(0)?, call.arg(1)?]);
    let (assertion, sides, tolerance) = match call.name() {
        "approx" => {
            let equality = call.parent().filter(|up| up.is(Kind::Binary, "=="))?;
            let (_, assertion) = code.demanded(equality).filter(|&(truth, _)| truth)?;
            (assertion, [equality.child(0)?, equality.child(1)?], call.field("abs")?)
        }
        "assertAlmostEqual" => (call, first_two()?, call.field("delta")?),
        "InDelta" | "InDeltaf" => (call, [call.arg(1)?, call.arg(2)?], call.arg(3)?),
        "assertEquals" | "closeTo" | "approximately" if call.arg(2).is_some() => (call, first_two()?, call.arg(2)?),
        "expect" | "assertThat" => {
            let (matcher, _) = matcher_of(call).filter(|&(_, negated)| !negated)?;
            let tolerance = match matcher.name() {
                "closeTo" | "approximately" => matcher.arg(1)?,
                "isCloseTo" => matcher.arg(1).filter(|it| matches!(it.name(), "within" | "offset"))?.arg(0)?,
                _ => return None,
            };
            (matcher, [call.arg(0)?, matcher.arg(0)?], tolerance)
        }
        _ => return None,
    };
    Some((assertion, measured(code, &sides)?, tolerance))
}

/// The clock of the one side that is elapsed time. Two measurements may be late together.
fn measured<'a>(code: &Code<'a>, sides: &[Node<'a>; 2]) -> Option<Reading> {
    elapsed(code, sides[0]).xor(elapsed(code, sides[1]))
}

fn elapsed<'a>(code: &Code<'a>, node: Node<'a>) -> Option<Reading> {
    if let Value::Elapsed(reading) = code.value(node)? { Some(reading) } else { None }
}
