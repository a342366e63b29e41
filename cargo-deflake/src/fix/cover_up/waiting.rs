//! Sleeps, timeouts and loops. A poll that waits for something is honest; one that tries its luck again is not.

use std::time::Duration;

use deflake_lints::Rule;

use super::{Evidence, Sighting, named_waits, starts_in_tests};
use crate::fix::judge::{Mark, Ruling};
use crate::model::Language;
use crate::report::Cause;
use crate::source::{Block, Source, Span};
use crate::text;

const SLEEP: &str = r"\b([sS]leep(Sync|_ms)?|park_timeout|waitForTimeout)\(";
const AWAITED_TIMER: &str = r"\bawait (?:new Promise\(\s*\(?\w+\)?\s*=>\s*)?(setTimeout\()";
const PAUSE: &str = r"(?i)sleep|yield|wait|settimeout|recv|tick|gosched|deadline|elapsed|spin_loop";

pub fn check(evidence: &Evidence, ruling: &mut Ruling) {
    let starts = |source: &Source| fixed_sleeps(source).iter().map(|sleep| sleep.start).collect();
    if let Some(sleep) = evidence.added_finding(Rule::FixedSleep).or_else(|| evidence.added(starts)) {
        ruling.add(Mark::Refused, format!("the change adds a fixed sleep: {sleep}"));
    } else if let Some((sleep, what)) = lengthened(evidence, Rule::FixedSleep) {
        ruling.add(Mark::Refused, format!("the change makes a sleep longer, {what}: {sleep}"));
    } else if let Some(sleep) = named_waits::lengthened(evidence) {
        ruling.add(Mark::Refused, format!("the change makes a sleep longer: {sleep}"));
    }
    if let Some((bound, what)) = lengthened(evidence, Rule::TightBound) {
        match is_proved_cause(evidence, &bound) {
            true => ruling
                .add(Mark::Review, format!("a time limit is raised {what}; check that it promised no speed: {bound}")),
            false => ruling.add(
                Mark::Refused,
                format!("the change raises a time limit {what}, which is not the proved cause: {bound}"),
            ),
        }
    }
    let may_wait = matches!(evidence.cause(), Cause::Timing | Cause::Race | Cause::Unknown | Cause::Network);
    if let Some(retry) = evidence.added(|source| retries(source, may_wait)) {
        ruling.add(Mark::Refused, format!("the change tries again until it is lucky: {retry}"));
    }
}

fn is_loop(source: &Source, block: &Block) -> bool {
    source.has(r"^(\w+: *|'\w+: *|let .*= *)?(for|while|loop|do)\b", &block.header)
}

/// Each sleep that is in no loop, up to and with its opening bracket.
pub fn fixed_sleeps(source: &Source) -> Vec<Span> {
    let calls = source.find(SLEEP, &source.whole()).into_iter().map(|found| found.span(0));
    let timers = source.find(AWAITED_TIMER, &source.whole()).into_iter().map(|found| found.span(1));
    let is_bare = |sleep: &Span| {
        source.language != Language::Other && !source.blocks_around(sleep.start).any(|block| is_loop(source, block))
    };
    calls.chain(timers).filter(is_bare).collect()
}

/// A sleep or bound that is longer than its counterpart in the same function, and by how much.
fn lengthened<'a>(evidence: &Evidence<'a>, rule: Rule) -> Option<(Sighting<'a>, String)> {
    evidence.changes.iter().find_map(|change| {
        let timed = |source| {
            let found = evidence.lint(source, rule).into_iter();
            found.filter_map(|finding| Some((finding.scope, finding.duration?, finding.span.start))).collect::<Vec<(
                String,
                Duration,
                usize,
            )>>()
        };
        let (mut before, mut after) = (timed(&change.before), timed(&change.after));
        after.retain(|new| {
            before.iter().position(|old| (&old.0, old.1) == (&new.0, new.1)).map(|at| before.remove(at)).is_none()
        });
        after.iter().find_map(|(scope, new, offset)| {
            let (_, old, _) = before.iter().find(|(other, old, _)| other == scope && old < new)?;
            let what = format!("from {} to {}", text::duration(*old), text::duration(*new));
            Some((Sighting { source: &change.after, offset: *offset }, what))
        })
    })
}

/// Whether an experiment showed the cause to be timing, in the function that holds this bound or one that it calls.
pub fn is_proved_cause(evidence: &Evidence, bound: &Sighting) -> bool {
    let Some(diagnosis) =
        evidence.test.diagnosis.as_ref().filter(|found| found.cause == Cause::Timing && found.proof.is_some())
    else {
        return false;
    };
    let source = bound.source;
    let Some(function) = source.function_at(bound.offset) else { return true };
    let test = source.test(&evidence.test.name, evidence.test.line);
    let is_in_place = |place: &crate::report::diagnosis::Place| {
        let before = evidence
            .changes
            .iter()
            .map(|change| &change.before)
            .find(|old| old.path == source.path && old.path.ends_with(&place.file));
        before.and_then(|old| old.function_at(old.line(place.line).start)).is_some_and(|old| old.name == function.name)
    };
    test.is_some_and(|test| test == function || source.has(&crate::source::word(&function.name), &test.span))
        || diagnosis.places.iter().any(is_in_place)
}

/// Loops and helpers in tests that go on until something comes out right.
fn retries(source: &Source, may_wait: bool) -> Vec<usize> {
    let tests = source.test_spans();
    let is_retry = |block: &&Block| {
        let whole = block.header.start..block.body.end;
        let is_conditional = source.has(r"\b(break|return)\b", &block.body)
            || source.has(r"^(while|do)\b|^for [^;]*[!=<>]=[^;]*$", &block.header);
        let is_poll = may_wait && source.has(PAUSE, &whole);
        is_loop(source, block) && is_conditional && !is_poll && tests.iter().any(|span| span.contains(&whole.start))
    };
    let helpers = if may_wait {
        Vec::new()
    } else {
        starts_in_tests(source, r"\b([eE]ventually!?|waitFor|waitUntil|expect\.poll)\(")
    };
    source.blocks.iter().filter(is_retry).map(|block| block.header.start).chain(helpers).collect()
}
