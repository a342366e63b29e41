//! A generous time limit, in place of a tight one.

use std::time::Duration;

use deflake_lints::Rule;

use super::{Edit, Flake, Idea};
use crate::model::Language::{Go, JavaScript, Python, Rust};
use crate::source::Source;

const GENEROUS: Duration = Duration::from_secs(10);
/// A bare `limit` is as often a count. Group 1 is there if the unit is the millisecond.
const LIMIT_NAME: &str =
    r"(?i)^\w*(?:timeout|deadline|patience|max_?wait)\b|^\w*(?:timeout|deadline|limit|wait|within)_?(ms|millis)\b";

pub fn propose(flake: &Flake) -> Vec<Idea> {
    let (site, source) = (flake.site, flake.site.source);
    // The lint knows a limit that the test hopes never to reach from one that it means to run into.
    let findings = crate::lint::survey(&flake.project.root, &source.path, &source.text).findings;
    let tight = findings
        .iter()
        .filter(|finding| finding.rule == Rule::TightBound && site.function.span.contains(&finding.span.start));
    let edits = tight.filter_map(|finding| {
        let limit = finding.duration.filter(|&limit| limit < GENEROUS / 4)?;
        widen(source, &finding.span, limit).or_else(|| widen(source, &site.statement_at(finding.span.start)?, limit))
    });
    let summary = format!("raise the time limit in {} to 10 s, which a passing test never waits for", flake.test.name);
    vec![Idea::new(&summary, edits.collect()), Idea::new(&summary, passed_limits(flake))]
}

/// Limits that the test hands to one of the project's functions, which shows what they are by a parameter's name.
fn passed_limits(flake: &Flake) -> Vec<Edit> {
    let source = flake.site.source;
    let mut edits = Vec::new();
    for call in flake.site.find(r"\b(\w+)\(") {
        let Some(callee) = flake.project.definitions(call.text(1), source).pop() else { continue };
        let mut parameters = callee.source.split(&callee.function.parameters, ",");
        parameters.retain(|parameter| !callee.source.has(r"^(&?(mut )?self|cls)\b", parameter));
        for (parameter, argument) in parameters.iter().zip(source.arguments(call.end() - 1)) {
            let limit = callee.source.first(LIMIT_NAME, parameter).and_then(|name| {
                let number =
                    source.first(r"^(?:[\w:]+::from_millis\()?([\d_.]+)\)?(?: ?\* ?time\.Millisecond)?$", &argument)?;
                let per_second = if source.language == Python && name.span(1).is_empty() { 1.0 } else { 1000.0 };
                Duration::try_from_secs_f64(number.text(1).replace('_', "").parse::<f64>().ok()? / per_second).ok()
            });
            edits.extend(limit.filter(|&limit| limit < GENEROUS / 4).and_then(|limit| widen(source, &argument, limit)));
        }
    }
    edits
}

/// Rewrites the number in `span` that spells `limit`, in whatever unit it is.
fn widen(source: &Source, span: &crate::source::Span, limit: Duration) -> Option<Edit> {
    let whole = match source.language {
        Rust => source
            .first(r"\bfrom_(?:nanos|micros|millis|secs(?:_f32|_f64)?)\([\d_.]+\)", span)
            .map(|found| (found, "from_secs(10)")),
        Go => source
            .first(r"\b(?:\d+ ?\* ?)?time\.(?:Micro|Milli)second\b", span)
            .map(|found| (found, if source.has(r"\d\*", span) { "10*time.Second" } else { "10 * time.Second" })),
        _ => None,
    };
    if let Some((found, text)) = whole {
        return Some(Edit::replace(source, found.span(0), text));
    }
    source.find(r"\b\d[\d_]*(\.\d+)?", span).into_iter().find_map(|number| {
        let is = |per_second: f64| {
            number
                .text(0)
                .replace('_', "")
                .parse()
                .is_ok_and(|value: f64| (value / per_second - limit.as_secs_f64()).abs() < 1e-9)
        };
        let text = match source.language {
            Python if is(1.0) => "10",
            Rust if is(1.0) && !number.span(1).is_empty() => "10.0",
            Rust | JavaScript | Python if is(1000.0) => "10_000",
            _ => return None,
        };
        Some(Edit::replace(source, number.span(0), text))
    })
}
