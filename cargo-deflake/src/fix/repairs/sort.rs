//! Sorts a list before the test compares it, where its order comes from a hash map or a folder.

use super::{Edit, Flake, Idea, Site};
use crate::model::Language::{JavaScript, Python, Rust};
use crate::source::Span;

/// A test whose name speaks of order is about it, so sorting would take its point away.
const ABOUT_ORDER: &str = r"(?i)order|sequence|sort|first|last|alphabet|oldest|newest|rank";

pub fn propose(flake: &Flake) -> Vec<Idea> {
    let site = flake.site;
    if crate::text::pattern(ABOUT_ORDER).is_match(&site.function.name) {
        return Vec::new();
    }
    let line =
        flake.test.failure.as_ref().and_then(|failure| failure.location.as_ref()?.rsplit(':').next()?.parse().ok());
    let failed = |check: &Span| {
        line.is_some_and(|line| (site.source.line_of(check.start)..=site.source.line_of(check.end)).contains(&line))
    };
    let check = site.assertions().into_iter().find(failed).or_else(|| site.assertions().pop());
    check
        .and_then(|check| sorted(site, &check))
        .map(|edits| Idea::new("sort the list before comparing it", edits))
        .into_iter()
        .collect()
}

fn sorted(site: Site, check: &Span) -> Option<Vec<Edit>> {
    let source = site.source;
    let (actual, expected) = match source.language {
        Rust => source
            .arguments(source.first(r"^assert_eq!\(", check)?.end() - 1)
            .get(..2)
            .map(|pair| (pair[0].clone(), pair[1].clone()))?,
        Python => <[Span; 2]>::try_from(source.split(&(source.first(r"^assert\s", check)?.end()..check.end), "=="))
            .ok()?
            .into(),
        JavaScript => source
            .first(r"(?s)^expect\((.+)\)\.to(?:Strict)?Equal\((.+)\);?$", check)
            .map(|found| (found.span(1), found.span(2)))?,
        _ => return None,
    };
    let mut items: Vec<&str> = source
        .arguments(source.first(r"^(vec!|&)?\[", &expected)?.end() - 1)
        .iter()
        .map(|item| source.at(item))
        .collect();
    let mut edits = match source.language {
        Rust => {
            let name = site.free_name(&["actual", "sorted"])?;
            let binding = format!("let mut {name} = {};\n{name}.sort();", source.at(&actual));
            vec![Edit::before(source, check.start, &binding), Edit::replace(source, actual, name)]
        }
        Python => vec![Edit::replace(source, actual.clone(), &format!("sorted({})", source.at(&actual)))],
        _ => vec![Edit::replace(source, actual.clone(), &format!("[...{}].sort()", source.at(&actual)))],
    };
    let key = |item: &&str| (item.parse::<i128>().ok().filter(|_| source.language != JavaScript), item.to_string());
    if !items.is_sorted_by_key(key) {
        items.sort_by_key(key);
        let open = expected.start + source.at(&expected).find('[')?;
        edits.push(Edit::replace(source, source.inside(open), &items.join(", ")));
    }
    Some(edits)
}
