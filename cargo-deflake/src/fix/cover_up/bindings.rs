//! Names for literal values, through which an assertion can be changed without being touched.

use super::assertions::{self, Assertion};
use super::{Evidence, Sighting, waiting};
use crate::fix::judge::{Mark, Ruling};
use crate::report::Cause;
use crate::source::{Found, Source, Span, word};

/// Group 1 is the name, and group 2 the value.
const LITERAL: &str = concat!(
    r"(?m)(?:^\x{feff}?|[{ \t])(?:(?:const|static|let|mut|var)[ \t]+)*([A-Za-z_]\w*)[ \t]*(?::[^=\n;(){}]*|[ \t][\w.]+[ \t]*)?=[ \t]*",
    r#"(-?\.?\d[\w. */+-]*|"~*"|'~*'|[tT]rue|[fF]alse)[ \t\r]*(?:;|$)"#
);

fn owner(source: &Source, offset: usize) -> Option<&str> {
    source.function_at(offset).map(|function| function.name.as_str())
}

/// Whether `name`, as used at `offset`, was last given a literal value.
pub fn is_literal(source: &Source, name: &str, offset: usize) -> bool {
    let is_seen = |found: &Found| {
        let at = found.span(1).start;
        let assignment = format!(r"{}\s*(:[^=\n]*|[-+^])?=[^=]", word(name));
        found.text(1) == name
            && match source.function_at(at) {
                Some(function) => {
                    function.span.contains(&offset) && at < offset && !source.has(&assignment, &(found.end()..offset))
                }
                None => {
                    source.function_at(offset).is_none_or(|user| !source.has(&assignment, &(user.span.start..offset)))
                }
            }
    };
    source.find(LITERAL, &source.whole()).iter().any(is_seen)
}

pub fn check(evidence: &Evidence, ruling: &mut Ruling) {
    for change in evidence.changes {
        let (old_file, source) = (&change.before, &change.after);
        let (mut before, mut after) = (old_file.find_in_tests(LITERAL), source.find_in_tests(LITERAL));
        let is_same_name = |old: &Found, new: &Found| {
            old.text(1) == new.text(1) && owner(old_file, old.span(1).start) == owner(source, new.span(1).start)
        };
        let value = |found: &Found| found.text(2).trim().trim_matches(['"', '\'']).to_owned();
        after.retain(|new| {
            let same = before.iter().position(|old| is_same_name(old, new) && value(old) == value(new));
            same.map(|at| before.remove(at)).is_none()
        });
        for new in &after {
            if let Some(old) = before.iter().find(|old| is_same_name(old, new)) {
                judge(evidence, source, old.text(2).trim(), new, ruling);
            }
        }
    }
}

fn judge(evidence: &Evidence, source: &Source, old_value: &str, new: &Found, ruling: &mut Ruling) {
    let (name, binding) = (word(new.text(1)), Sighting { source, offset: new.span(1).start });
    let scope = source.function_at(binding.offset).map_or(source.whole(), |function| function.span.clone());
    let mut users = assertions::assertions(source);
    users.retain(|user| scope.contains(&user.span.start) && source.has(&name, &user.span));
    if users.is_empty() || is_own_input(evidence.cause(), source, new, &scope, &users) {
        return;
    }
    let what = format!("from {} to {}", crate::text::clip(old_value, 40), crate::text::clip(new.text(2).trim(), 40));
    let is_time_limit = |user: &Assertion| !user.is_equality() && waiting::is_proved_cause(evidence, &user.sighting());
    if users.iter().all(is_time_limit) {
        ruling.add(Mark::Review, format!("a limit is changed {what}; check that it promised no speed: {binding}"));
    } else {
        ruling.add(Mark::Refused, format!("the change alters a value that an assertion names, {what}: {binding}"));
    }
}

/// A key, path or port that is handed to the code under test. Giving a test one of its own is a cure.
fn is_own_input(cause: Cause, source: &Source, binding: &Found, scope: &Span, users: &[Assertion]) -> bool {
    let name = word(binding.text(1));
    let is_shared =
        matches!(cause, Cause::Port | Cause::Contention | Cause::Leftover | Cause::Polluted | Cause::NeedsSetup);
    let bound = format!(r"[<>]=?\s*{name}|{name}\s*[<>]|(Than|Less|Greater|approx|CloseTo|Almost).*{name}");
    let is_passed = |found: &Found| {
        users.iter().filter(|user| user.span.contains(&found.start())).all(|user| {
            let call = format!(r"\w\([^()]*{name}");
            user.operands().iter().any(|operand| source.has(&call, operand))
        })
    };
    (is_shared || binding.text(2).starts_with(['"', '\'']))
        && !users.iter().any(|user| source.has(&bound, &user.span))
        && source.find(&name, scope).iter().filter(|found| found.span(0) != binding.span(1)).any(is_passed)
}
