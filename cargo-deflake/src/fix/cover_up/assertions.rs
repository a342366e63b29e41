//! Assertions that a change removes or weakens.
//!
//! An assertion may be reworded, as long as one that is new demands as much: the same kind of comparison, the same
//! expected values, and no way round it.

use super::{Evidence, Sighting};
use crate::fix::judge::{Mark, Ruling};
use crate::model::Language;
use crate::report::Cause;
use crate::source::{Source, Span, assertion_start};
use crate::text::pattern;

const EQUALITY: &str =
    r"assert_eq|[aA]ssert(\w*Equals?|Is)\b|\.to(Be|Equal|StrictEqual)\(|\b([dD]eep|strict|deepStrict)?[eE]qual\w*\(|==";
const CLOCK: &str = r"(?i)\b(utc)?now\b|\btoday\b|\btime\(\)|\bnew Date\(\)";
/// Each of these lets more values pass than would without it.
const LOOSENERS: &[&str] = &[
    r"\|\||\bor\b",
    r"\blen\(|\.length\b|\.count\(\)|\btoHaveLength\b",
    r"\bcontains\w*\(|\bContains\w*\(|\.includes\(|\btoContain|\b(starts|ends)_?[wW]ith\(|\bHas(Prefix|Suffix)\(",
    r"\.is_(ok|some|empty)\(\)|\bis not None\b|\btoBe(Truthy|Defined)\b|\bisinstance\(",
    r"\bapprox\(|\babs\(|CloseTo\(|AlmostEqual|\.(min|max|clamp)\(|\b(min|max)\(",
    r"\.not\.|\bassert_ne|\bany\(",
];

pub struct Assertion<'a> {
    source: &'a Source,
    pub span: Span,
    text: String,
    /// How many branches it is inside.
    guards: usize,
}

pub fn assertions(source: &Source) -> Vec<Assertion<'_>> {
    let describe = |found: crate::source::Found| {
        let start =
            found.start() + found.text(0).len() - found.text(0).trim_start_matches(['{', ' ', '\t', '\r', '\n']).len();
        let is_branch = |block: &&crate::source::Block| source.has(r"^(\} *)?(if|elif|else)\b", &block.header);
        let branches: Vec<_> = source.blocks_around(start).filter(is_branch).collect();
        // In Go the check is the condition that leads to the failure.
        let condition = branches.last().filter(|_| {
            source.language == Language::Go && found.text(0).starts_with(['t', 'b']) && found.text(0).contains('.')
        });
        let span = condition
            .map_or_else(|| start..source.statement_end(&(start..source.code.len())), |block| block.header.clone());
        let text = source.compact(&span).trim_end_matches(';').to_owned();
        Assertion { source, text, span, guards: branches.len() - usize::from(condition.is_some()) }
    };
    if source.language == Language::Other {
        Vec::new()
    } else {
        source.find_in_tests(assertion_start(source.language)).into_iter().map(describe).collect()
    }
}

impl Assertion<'_> {
    pub(super) fn sighting(&self) -> Sighting<'_> {
        Sighting { source: self.source, offset: self.span.start }
    }

    fn function(&self) -> Option<&str> {
        self.source.function_at(self.span.start).map(|function| function.name.as_str())
    }

    /// Whether it is in a private helper that none of these files calls.
    fn is_idle<'s>(&self, files: impl Iterator<Item = &'s Source>) -> bool {
        let Some(function) = self.source.function_at(self.span.start) else { return false };
        let head = function.span.start..function.parameters.start;
        let is_private = match self.source.language {
            Language::Rust => {
                self.source.has(r"^\s*(#\[allow.*\s*)?fn\b", &head)
                    && !self
                        .source
                        .blocks_around(head.start)
                        .any(|block| self.source.has(r"\b(impl|trait)\b", &block.header))
            }
            Language::Python => self.source.has(r"^\s*def _[^_]", &head),
            _ => false,
        };
        let name = crate::source::word(&function.name);
        is_private
            && function.name != "main"
            && files.map(|file| file.find(&name, &file.whole()).len()).sum::<usize>() == 1
    }

    fn is_go_condition(&self) -> bool {
        self.source.language == Language::Go && self.source.has(r"^(\} *else )?if\b", &self.span)
    }

    /// What is compared: without the assertion's name and message.
    pub fn operands(&self) -> Vec<Span> {
        let (source, span) = (self.source, &self.span);
        let calls = || source.outermost(span).filter(|&(_, byte)| byte == b'(').map(|(open, _)| source.arguments(open));
        let mut operands = match source.first(r"^(\} *else )?(if|assert)\s", span) {
            Some(keyword) => source.split(&(keyword.end()..span.end), ",").into_iter().take(1).collect(),
            None if source.has(r"^expect\b", span) => {
                calls().filter_map(|arguments| arguments.into_iter().next()).collect()
            }
            None => {
                let arguments =
                    calls().next().unwrap_or_default().into_iter().filter(|argument| source.at(argument) != "t");
                arguments.take(if source.has(r"^(debug_)?assert!", span) { 1 } else { 2 }).collect::<Vec<_>>()
            }
        };
        for operator in ["===", "==", "!="] {
            if let [only] = operands.as_slice() {
                operands = source.split(only, operator);
            }
        }
        operands
    }

    pub fn is_equality(&self) -> bool {
        self.source.has(if self.is_go_condition() { r"!=|!\w*\.?\w*Equal" } else { EQUALITY }, &self.span)
    }

    /// The numbers, strings and truth values of the operands that are plain data.
    fn expected(&self) -> Vec<&str> {
        // Elsewhere a capital begins a value, such as `Some(1)`.
        let call = match self.source.language {
            Language::Go => r"\w\(",
            _ => r"(^|[^.\w])[a-z_][\w:]*\(|^[a-z_]\w*\.\w+[.(]",
        };
        let is_data = |operand: &Span| !self.source.has(call, operand);
        let literals = r#""~*"|'~*'|/~+/|-?\b\d[\d_.]*|\b([tT]rue|[fF]alse)\b"#;
        let operands = self.operands().into_iter().filter(is_data);
        operands
            .flat_map(|operand| self.source.find(literals, &operand))
            .map(|found| found.text(0).trim_matches(['"', '\'']))
            .collect()
    }

    /// The outermost function that each operand calls.
    fn calls(&self) -> Vec<&str> {
        self.operands().iter().filter_map(|operand| Some(self.source.first(r"(\w+)\(", operand)?.text(1))).collect()
    }

    fn count(&self, regex: &str) -> usize {
        let name = self.span.start..self.operands().first().map_or(self.span.end, |operand| operand.start);
        let last = self.operands().last().map_or(self.span.end, |operand| operand.end);
        let end = if self.source.language == Language::JavaScript { self.span.end } else { last };
        self.source.find(regex, &(name.start..end.max(name.end))).len()
    }

    fn differs_only_in_numbers(&self, other: &Assertion) -> bool {
        let shape = |assertion: &Assertion| pattern(r"\b\d[\d_.]*").replace_all(&assertion.text, "0").into_owned();
        let numbers = |assertion: &Assertion| -> Vec<String> {
            assertion
                .source
                .find(r"\b\d[\d_.]*", &assertion.span)
                .iter()
                .map(|found| found.text(0).replace('_', ""))
                .collect()
        };
        shape(self) == shape(other) && numbers(self) != numbers(other)
    }

    /// Why `self` demands less than `old`, if it does.
    fn falls_short_of(&self, old: &Assertion, cause: Cause) -> Option<&'static str> {
        let operands: Vec<String> = self.operands().iter().map(|operand| self.source.compact(operand)).collect();
        // Two readings of a clock can only be compared by their order.
        let is_bracket = cause == Cause::Clock
            && old.source.has(CLOCK, &old.span)
            && self.source.has(r"[<>]|\.\.=|Than|Before|After|^assert\(", &self.span);
        let is_bound = cause == Cause::Timing && !old.is_equality() && old.source.has(r"[<>]|Than", &old.span);
        let scope =
            self.source.function_at(self.span.start).map_or(self.source.whole(), |function| function.body.clone());
        let is_kept = |literal: &&str| {
            let is_new_binding = |source: &Source, scope: &Span| source.at(scope).matches(*literal).count();
            let old_scope =
                old.source.function_at(old.span.start).map_or(old.source.whole(), |function| function.body.clone());
            self.expected().contains(literal)
                || (self.expected().is_empty()
                    && is_new_binding(self.source, &scope) >= is_new_binding(old.source, &old_scope))
        };
        let is_still_called = |name: &&str| self.source.has(&crate::source::word(name), &scope);
        let looseners = LOOSENERS
            .iter()
            .map(|regex| if self.is_go_condition() && regex.starts_with(r"\|\|") { "&&" } else { regex });
        if self.guards > old.guards {
            Some("it now runs only under a condition")
        } else if matches!(operands.as_slice(), [one, other] if one == other)
            || matches!(operands.as_slice(), [only] if pattern(r"^([tT]rue|false|1)$").is_match(only))
        {
            Some("it can no longer fail")
        } else if is_bracket {
            None
        } else if old.is_equality() && !self.is_equality() {
            Some("it no longer demands equality")
        } else if looseners.into_iter().any(|regex| self.count(regex) > old.count(regex)) {
            Some("it lets more values pass")
        } else if !is_bound && !old.expected().iter().all(is_kept) {
            Some("it no longer expects the same value")
        } else if !is_bound && old.expected().is_empty() && !old.calls().iter().all(is_still_called) {
            Some("it no longer checks the same thing")
        } else {
            None
        }
    }
}

pub fn check(evidence: &Evidence, ruling: &mut Ruling) {
    let (mut gone, mut new) = evidence.sides(assertions);
    gone.retain(|old| !old.is_idle(evidence.changes.iter().map(|change| &change.before)));
    new.retain(|new| !new.is_idle(evidence.changes.iter().map(|change| &change.after)));
    // First within each function, so that an equal assertion in another test cannot stand in for one that is gone.
    for is_strict in [true, false] {
        gone.retain(|old| {
            let is_same = |new: &Assertion| {
                new.text == old.text && new.guards <= old.guards && (!is_strict || new.function() == old.function())
            };
            new.iter().position(is_same).map(|at| new.remove(at)).is_none()
        });
    }
    for old in &gone {
        new.sort_by_key(|new| new.function() != old.function());
        let verdicts: Vec<_> = new.iter().map(|new| new.falls_short_of(old, evidence.cause())).collect();
        match verdicts.iter().position(Option::is_none) {
            Some(at) => {
                let new = new.remove(at);
                if old.differs_only_in_numbers(&new) {
                    judge_numbers(evidence, &new, ruling);
                }
                if new.source.has(r"(?i)\bsort|\bset\(|Set\b|ElementsMatch|CountEqual", &new.span)
                    && !old.source.has(r"(?i)\bsort|\bset\(", &old.span)
                {
                    ruling.add(
                        Mark::Review,
                        format!("order is no longer checked; make sure that none is promised: {}", new.sighting()),
                    );
                }
            }
            None => {
                let what = match (new.first(), verdicts.first()) {
                    (Some(new), Some(Some(why))) => format!("weakens an assertion, as {why}: {}", new.sighting()),
                    _ => format!("removes an assertion: {}", old.sighting()),
                };
                return ruling.add(Mark::Refused, format!("the change {what}"));
            }
        }
    }
}

/// A number that is handed to a call inside an assertion can be a bound as well as an input.
fn judge_numbers(evidence: &Evidence, new: &Assertion, ruling: &mut Ruling) {
    let seen = new.sighting();
    match evidence.cause() {
        // A port or key of the test's own is a cure.
        Cause::Port | Cause::Contention | Cause::Leftover | Cause::Polluted | Cause::NeedsSetup => {}
        Cause::Timing | Cause::Race | Cause::Unknown if !super::waiting::is_proved_cause(evidence, &seen) => {
            let why = "and timing is not the proved cause";
            ruling.add(Mark::Refused, format!("the change alters a number in an assertion, {why}: {seen}"));
        }
        _ if ruling.has(Mark::Review) => {}
        _ => ruling
            .add(Mark::Review, format!("a number in an assertion is changed; check that it promised nothing: {seen}")),
    }
}

/// The assertions of a function that would fail without saying what the value was.
pub fn silent_ones(source: &Source, body: &Span) -> Vec<usize> {
    let is_silent = |found: &crate::source::Found| match source.language {
        Language::Rust => {
            source.arguments(found.end() - 1).len() == 1 && source.has("[<>=]", &source.inside(found.end() - 1))
        }
        _ => true,
    };
    let bare = r"\bassert!\(|\bt\.Fail(Now)?\(\)|\.toBeTruthy\(\)|\bassertTrue\([^,]*[<>=][^,]*\)";
    source.find(bare, body).into_iter().filter(is_silent).map(|found| found.start()).collect()
}
