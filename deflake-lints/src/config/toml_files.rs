//! nextest.toml, bunfig.toml, and TOML files that hold pytest's settings or commands.

use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::shell::Style;
use super::{Format, commands, pytest_timeout, reruns, retry_at, unquoted};
use crate::Options;
use crate::linter::Scan;
use crate::rules::Hit;

type Entry<'a> = (&'a Spanned<DeString<'a>>, &'a Spanned<DeValue<'a>>);

pub(super) fn scan(format: Format, text: &str, options: &Options, scan: &mut Scan) {
    let (root, errors) = DeTable::parse_recoverable(text);
    scan.trouble = errors.first().map(|error| (error.message().to_owned(), error.span().map_or(0, |span| span.start)));
    let root = root.get_ref();
    match format {
        Format::Nextest => scan.hits = nextest(text, root),
        Format::Bunfig => {
            scan.hits.extend(table(root, "test").and_then(|test| counted(text, entry(test, "retry")?)));
            let rerun = table(root, "test").and_then(|test| entry(test, "rerunEach"));
            scan.hits.extend(rerun.filter(|(_, count)| reruns(&text[count.span()], 1).is_some()).map(
                |(key, count)| Hit::new(crate::Rule::Retry, key.span().start..count.span().end, commands::RERUN_EACH),
            ));
        }
        _ => {
            commands_in(text, root, false, &mut scan.hits);
            let pytest = table(table(root, "tool").unwrap_or(root), "pytest");
            let limit = pytest.and_then(|pytest| entry(table(pytest, "ini_options").unwrap_or(pytest), "timeout"));
            scan.hits.extend(limit.and_then(|(key, value)| {
                pytest_timeout(key.span().start..value.span().end, &text[value.span()], options)
            }));
        }
    }
}

fn entry<'a>(table: &'a DeTable<'a>, key: &str) -> Option<Entry<'a>> {
    table.iter().find(|(name, _)| name.get_ref() == key)
}

fn table<'a>(parent: &'a DeTable<'a>, key: &str) -> Option<&'a DeTable<'a>> {
    entry(parent, key)?.1.get_ref().as_table()
}

/// A hit, if the value is a count above zero or a table with one.
fn counted(text: &str, (key, value): Entry) -> Option<Hit> {
    let count = match value.get_ref().as_table() {
        Some(policy) => entry(policy, "count").or_else(|| entry(policy, "value"))?.1,
        None => value,
    };
    Some(retry_at(key.span().start..value.span().end.max(key.span().end), reruns(&text[count.span()], 0)?))
}

fn nextest<'a>(text: &str, root: &'a DeTable<'a>) -> Vec<Hit> {
    let Some(profiles) = table(root, "profile") else { return Vec::new() };
    let parent = |profile: &&'a DeTable<'a>| {
        table(profiles, entry(profile, "inherits").and_then(|(_, name)| name.get_ref().as_str()).unwrap_or("default"))
    };
    let mut hits = Vec::new();
    for profile in profiles.values().filter_map(|profile| profile.get_ref().as_table()) {
        let overrides = entry(profile, "overrides").and_then(|(_, list)| list.get_ref().as_array());
        let overrides = overrides.into_iter().flatten().filter_map(|item| item.get_ref().as_table());
        for settings in std::iter::once(profile).chain(overrides) {
            let mut layers = std::iter::once(settings).chain(std::iter::successors(Some(profile), parent).take(8));
            let result = layers.find_map(|layer| entry(layer, "flaky-result")?.1.get_ref().as_str());
            hits.extend(
                entry(settings, "retries")
                    .filter(|_| result != Some("fail"))
                    .and_then(|retries| counted(text, retries)),
            );
        }
    }
    hits
}

fn commands_in(text: &str, table: &DeTable, in_pytest: bool, hits: &mut Vec<Hit>) {
    for (key, value) in table {
        match (&**key.get_ref(), value.get_ref()) {
            ("project" | "dependencies" | "dependency-groups" | "description" | "help" | "markers" | "deps", _) => {}
            ("NEXTEST_RETRIES", _) => hits.extend(counted(text, (key, value))),
            ("reruns" | "retries", _) if in_pytest => hits.extend(counted(text, (key, value))),
            ("addopts" | "PYTEST_ADDOPTS", _) => {
                let found = commands::scan_options(text, value.span());
                hits.extend(found.into_iter().map(|hit| Hit { anchor: key.span().start, ..hit }));
            }
            (name, DeValue::Table(inner)) => {
                commands_in(text, inner, in_pytest || matches!(name, "pytest" | "hatch-test"), hits)
            }
            (_, DeValue::String(_)) => hits.extend(commands::scan(text, unquoted(text, value.span()), Style::Script)),
            (_, DeValue::Array(items)) if !items.iter().any(|item| item.get_ref().is_table()) => {
                hits.extend(commands::scan(text, value.span(), Style::Arguments));
            }
            (_, DeValue::Array(items)) => {
                items
                    .iter()
                    .filter_map(|item| item.get_ref().as_table())
                    .for_each(|inner| commands_in(text, inner, in_pytest, hits));
            }
            _ => {}
        }
    }
}
