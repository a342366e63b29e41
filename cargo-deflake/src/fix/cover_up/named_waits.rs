//! Sleeps that a change makes longer through a name, which may be defined in another file.

use super::{Evidence, Sighting, waiting};
use crate::fix::project::SourceTree;
use crate::model::Language;
use crate::source::{Found, Source, word};
use crate::text::pattern;

/// Group 1 is the name, and group 2 the value.
const CONSTANT: &str = concat!(
    r"(?m)^[ \t]*(?:(?:export|pub(?:\(\w+\))?|const|static|let|var)[ \t]+)*(?:\w+\.)*([A-Za-z_]\w*)[ \t]*",
    r"(?::[^=\n;(){}]*|[ \t][\w.]+[ \t]*)?=[ \t]*([^=\n;{][^\n;{]*)"
);
const FIELD: &str = r#"\b([A-Za-z_]\w*):[ \t]*(\d[^,}\n]*|[\w:]+\([\d_.]+\))"#;
/// How many names may lie between the one that changed and the sleep.
const MOST_STEPS: usize = 3;

/// A sleep that is now longer, and the definition that made it so.
pub fn lengthened(evidence: &Evidence) -> Option<String> {
    let mut project = None;
    evidence.changes.iter().find_map(|change| {
        let before = definitions(&change.before);
        definitions(&change.after).iter().find_map(|new| {
            let namesakes = before.iter().filter(|old| old.text(1) == new.text(1));
            let longest = namesakes.filter_map(size).reduce(f64::max)?;
            size(new).filter(|&now| now > longest)?;
            let project = project.get_or_insert_with(|| SourceTree::new(evidence.top));
            let sleep = sleep_on(new.text(1), change.after.language, evidence, project, MOST_STEPS)?;
            Some(format!("{sleep}, through {}", Sighting { source: &change.after, offset: new.span(1).start }))
        })
    })
}

fn definitions(source: &Source) -> Vec<Found<'_>> {
    if source.language == Language::Other {
        return Vec::new();
    }
    let found = [CONSTANT, FIELD].into_iter().flat_map(|regex| source.find(regex, &source.whole()));
    found.filter(|found| source.function_at(found.span(1).start).is_none()).collect()
}

/// The product of a value's numbers and units. It means something only beside another value of the same name.
fn size(definition: &Found) -> Option<f64> {
    let factor = |part: regex::Captures| {
        let factor: f64 = match part[2].to_lowercase().as_str() {
            "nano" => 1e-9,
            "micro" => 1e-6,
            "milli" => 1e-3,
            "sec" => 1.0,
            "minute" | "mins" => 60.0,
            number => number.replace('_', "").parse().ok()?,
        };
        Some(if part[1].is_empty() { factor } else { factor.recip() })
    };
    let parts = pattern(r"(?i)(/?)\s*(?:\b|_)(nano|micro|milli|sec|minute|mins|\d[\d_]*(?:\.\d+)?(?:e-?\d+)?)");
    parts.captures_iter(definition.code(2)).filter_map(factor).reduce(|product, factor| product * factor)
}

fn sleep_on<'a>(
    name: &str,
    language: Language,
    evidence: &Evidence<'a>,
    project: &'a SourceTree,
    steps: usize,
) -> Option<Sighting<'a>> {
    // The copy may hold either side of the change.
    let changed = || evidence.changes.iter().map(|change| &change.after);
    let mut files = project.mentioning(name, language);
    files.retain(|file| changed().all(|other| other.path != file.path));
    files.extend(changed().filter(|file| file.language == language));
    let name = word(name);
    files.into_iter().find_map(|source| {
        let mut sleeps = waiting::fixed_sleeps(source).into_iter();
        if let Some(sleep) = sleeps.find(|sleep| source.has(&name, &source.inside(sleep.end - 1))) {
            return Some(Sighting { source, offset: sleep.start });
        }
        let derived = definitions(source).into_iter().filter(|other| source.has(&name, &other.span(2)));
        let mut others = derived.chain(source.find(&format!(r"{name} as (\w+)"), &source.whole()));
        others.find_map(|other| sleep_on(other.text(1), language, evidence, project, steps.checked_sub(1)?))
    })
}
