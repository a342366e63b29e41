//! A change to nothing but the numbers and strings of a test, which then passes a different experiment.

use deflake_syntax::{Kind, Node};

use super::{ChangedPlace, changes_product};
use crate::fix::judge::{Mark, Ruling};
use crate::fix::project::names;
use crate::report::Cause;
use crate::text::pattern;
use crate::work_copy::FileChange;

const DRAWS: &str = r"(?i)(^|_)(rand|rng|uuid|fake|secrets|choice|shuffle)";
const REPEATS: &str = r"^(range|take|repeat\w*|Array|make)$";
/// A count of repeats that grows this many times is taken for the size of a sample.
const LARGER_SAMPLE: f64 = 5.0;

/// Comes after the experiments, which can refuse such a change but cannot tell whether the old values were valid.
pub fn check(changes: &[FileChange], cause: Cause, ruling: &mut Ruling) {
    let values = only_values(changes).unwrap_or_default();
    // A test may rightly narrow what it draws itself, or take a larger sample.
    let is_input =
        |&&(old, new): &&(Node, Node)| !enlarges_sample(old, new) && !names(new.owner().unwrap_or(new.root()), DRAWS);
    let input = values.iter().find(is_input);
    let Some(&(_, value)) = input.or(values.first()) else { return };
    let place = ChangedPlace::of(value);
    match cause {
        Cause::Randomness if input.is_some() => ruling.add(
            Mark::Unknown,
            format!("only the test's values changed, and the code under test still fails on the old ones: {place}"),
        ),
        Cause::Randomness | Cause::DirOrder | Cause::Timing if !ruling.has(Mark::Review) => ruling
            .add(Mark::Review, format!("only the test's values changed; check that the old ones were wrong: {place}")),
        _ => {}
    }
}

fn enlarges_sample(old: Node, new: Node) -> bool {
    let number = |node: Node| node.text().replace('_', "").parse::<f64>().ok().filter(|number| *number > 1.0);
    let is_range = |node: Node| node.kind() == Kind::Group && node.written().contains("..");
    let repeats = |node: Node| node.kind() == Kind::Loop || is_range(node) || pattern(REPEATS).is_match(node.text());
    number(old).zip(number(new)).is_some_and(|(old, new)| new >= LARGER_SAMPLE * old)
        && new.passed_to().is_none_or(|call| pattern(REPEATS).is_match(call.name()))
        && new.owner().unwrap_or(new.root()).walk().any(repeats)
}

/// Each changed literal, before and after, if nothing else differs.
fn only_values(changes: &[FileChange]) -> Option<Vec<(Node<'_>, Node<'_>)>> {
    let mut values = Vec::new();
    for change in changes.iter().filter(|change| change.after.language.is_some()) {
        let [old, new] = [&change.before, &change.after].map(|side| side.root().walk().collect::<Vec<_>>());
        let is_alike = |(old, new): (&Node, &Node)| {
            old.kind() == new.kind() && (old.text() == new.text() || matches!(new.kind(), Kind::Number | Kind::Text))
        };
        if old.len() != new.len() || !old.iter().zip(&new).all(is_alike) {
            return None;
        }
        values.extend(old.into_iter().zip(new).filter(|(old, new)| old.text() != new.text()));
    }
    (!changes_product(changes)).then_some(values)
}

#[cfg(test)]
mod tests {
    use deflake_syntax::Source;

    use super::*;

    fn rows(cause: Cause, old: &str, new: &str) -> String {
        let side = |body: &str| Source::new("tests/a.rs", format!("#[test]\nfn a() {{ {body} }}\n"));
        let (changes, mut ruling) =
            ([FileChange { before: side(old), after: side(new), link: None, is_too_large: false }], Ruling::default());
        check(&changes, cause, &mut ruling);
        ruling.rows().trim().to_owned()
    }

    #[test]
    fn other_inputs_prove_nothing_unless_the_test_draws_them() {
        let (old, new) = ("assert!(delay(3) < CAP);", "assert!(delay(2) < CAP);");
        assert!(rows(Cause::Randomness, old, new).starts_with("unknown"));
        assert!(rows(Cause::Timing, old, new).starts_with("review"));
        assert!(rows(Cause::Randomness, old, "assert!(delay(3_000) < CAP);").starts_with("unknown"));
        let sample = |count: u32, input: u32| format!("assert!(is_fair((0..{count}).map(|_| delay({input}))));");
        assert!(rows(Cause::Randomness, &sample(10, 3), &sample(1000, 3)).starts_with("review"));
        assert!(rows(Cause::Randomness, &sample(10, 3), &sample(1000, 300)).starts_with("unknown"));
        assert_eq!(rows(Cause::Port, old, new), "");
        assert_eq!(rows(Cause::Randomness, old, "assert!(sorted(3) < CAP);"), "");
        let (old, new) = ("assert!(half(rng.range(0..9)));", "assert!(half(rng.range(1..9)));");
        assert!(rows(Cause::Randomness, old, new).starts_with("review"));
    }
}
