//! Has the test do for itself the set-up that another test did for it.

use super::{Edit, Flake, Idea, Site};
use crate::model::Language::{JavaScript, Rust};
use crate::source::Span;
use crate::text::pattern;

pub fn propose(flake: &Flake) -> Vec<Idea> {
    let Some(&culprit) = flake.culprits.first() else { return Vec::new() };
    let (site, summary) =
        (flake.site, format!("have the test do the set-up that it relied on {} for", culprit.function.name));
    let mut ideas = Vec::new();
    for lines in candidates(flake, culprit) {
        ideas.extend(site.prepend(&lines).map(|edit| Idea::new(&summary, vec![edit])));
        ideas.extend(
            with_own_key(site, &lines).map(|edits| Idea::new(format!("{summary}, with data of its own"), edits)),
        );
    }
    ideas
}

/// The culprit's opening calls one by one, then all of its opening, then the calls that it makes inside assertions.
fn candidates(flake: &Flake, culprit: Site) -> Vec<String> {
    let source = culprit.source;
    let first_check = culprit.assertions().first().map_or(usize::MAX, |check| check.start);
    let opening: Vec<Span> = culprit
        .statements()
        .into_iter()
        .filter(|statement| statement.start < first_check && !source.has(r"^let _\w+ =", statement))
        .collect();
    let is_set_up = |name: &str| {
        flake
            .project
            .definitions(name, source)
            .into_iter()
            .any(|callee| flake.statics().is_empty() || flake.touches_statics(callee))
    };
    let end = match flake.language {
        Rust => ";",
        JavaScript => super::restore::semicolon(flake.site),
        _ => "",
    };
    let calls = |span: &Span| -> Vec<String> {
        let found = source.find(r"(?:\bawait )?\b(?:\w+(?:::|\.))*(\w+)\(", span).into_iter();
        let is_free =
            |call: &crate::source::Found| !source.code[..call.start()].ends_with('.') && is_set_up(call.text(1));
        let whole = |call: crate::source::Found| {
            let close = (source.inside(call.end() - 1).end + 1).min(span.end);
            let checked =
                source.first(r"^(\.await)?(\.unwrap\(\))?", &(close..span.end)).map_or(close, |tail| tail.end());
            format!("{}{end}", moved(flake, culprit, &(call.start()..checked)))
        };
        found.filter(is_free).map(whole).collect()
    };
    let mut candidates: Vec<String> = opening.iter().flat_map(calls).take(2).collect();
    if !opening.is_empty() && opening.len() <= 4 {
        candidates
            .push(opening.iter().map(|statement| moved(flake, culprit, statement)).collect::<Vec<_>>().join("\n"));
    }
    candidates.extend(culprit.assertions().iter().flat_map(calls).take(1));
    candidates
}

/// The culprit's code as the test's file must spell it.
fn moved(flake: &Flake, culprit: Site, span: &Span) -> String {
    let (source, mut text) = (culprit.source, culprit.source.at(span).to_owned());
    for call in source
        .find(r"(?:^|[^\w.:])(\w+)\(", span)
        .iter()
        .rev()
        .filter(|_| flake.language == Rust && source.path != flake.site.source.path)
    {
        let home = flake.project.definitions(call.text(1), source).first().map(|callee| callee.source);
        if let Some(path) = home.and_then(|home| flake.project.rust_path(home, call.text(1), flake.site.source)) {
            text.replace_range(call.span(1).start - span.start..call.span(1).end - span.start, &path);
        }
    }
    text.replace(&format!("\n{}", source.indent_at(span.start)), "\n")
}

/// Set-up that makes a record can clash with the test that it came from, so this gives the record another key.
fn with_own_key(site: Site, lines: &str) -> Option<Vec<Edit>> {
    let key = pattern(r#"\((["'][^"'\\]+["'])"#).captures(lines)?.get(1)?.as_str();
    let prefix = site.function.name.split(['_', ' ']).find(|word| !word.eq_ignore_ascii_case("test"))?;
    let own = format!("{}{prefix}-{}", &key[..1], &key[1..]);
    let uses = site.source.strings(&site.function.body).into_iter().filter(|string| site.source.at(string) == key);
    let mut edits: Vec<Edit> = uses.map(|string| Edit::replace(site.source, string, &own)).collect();
    edits.first()?;
    edits.push(site.prepend(&lines.replace(key, &own))?);
    Some(edits)
}
