//! One lock for the Rust tests that use something of which a process has only one.
//!
//! Files and ports are not locked: a lock does nothing where each test has a process, as under nextest.

use super::{Edit, Flake, Idea, Site};
use crate::model::Language;

const GUARD: &str = r"^let _\w+ = (\w+::)*\w+(\(\);|\.lock\(\))";

pub fn propose(flake: &Flake) -> Vec<Idea> {
    let is_outside = flake.shared("path:").chain(flake.shared("port:")).next().is_some();
    if flake.language != Language::Rust || flake.culprits.is_empty() || is_outside {
        return Vec::new();
    }
    let mut tests = flake.everyone();
    // Any other test that names the variable, or moves the working folder, would break in just the same way.
    let is_in_folder = flake.shared("cwd").next().is_some();
    let is_involved = |site: &Site| {
        let body = site.source.at(&site.function.body);
        flake.shared("env:").any(|name| body.contains(&format!("\"{name}\"")))
            || (is_in_folder && site.has(r"\bset_current_dir\("))
    };
    let others: Vec<Site> = Site::all_in(flake.site.source)
        .filter(|site| site.is_test() && is_involved(site) && !tests.contains(site))
        .collect();
    tests.extend(others);
    let summary = format!("have the tests that share {} hold one lock", subject(flake).1);
    edits(flake, &tests).map(|edits| Idea::new(summary, edits)).into_iter().collect()
}

/// A word for the lock's name, and what it guards.
fn subject(flake: &Flake) -> (String, String) {
    match (flake.shared("env:").next(), flake.shared("cwd").next(), flake.statics().as_slice()) {
        (_, _, names @ [first, ..]) => {
            (first.to_lowercase(), names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(" and "))
        }
        (Some(_), ..) => ("env".to_owned(), "the environment".to_owned()),
        (_, Some(_), _) => ("current_dir".to_owned(), "the current directory".to_owned()),
        _ => ("shared_state".to_owned(), "the same global state".to_owned()),
    }
}

/// Makes these tests exclude each other, by a lock that one of them has already or else by a new one.
pub fn edits(flake: &Flake, tests: &[Site]) -> Option<Vec<Edit>> {
    let guard = |site: &Site| {
        site.statements()
            .first()
            .filter(|first| site.source.has(GUARD, first))
            .map(|first| site.source.at(first).to_owned())
    };
    let take = |site: &Site, line: &str| Some(Edit::before(site.source, site.statements().first()?.start, line));
    let module = |site: &Site| {
        (
            site.source.path.clone(),
            site.source.blocks_around(site.function.span.start).last().map(|block| block.body.start),
        )
    };
    let is_one_module = tests.iter().all(|site| module(site) == module(&tests[0]));
    if let Some(line) = tests.iter().find_map(guard).filter(|line| is_one_module || line.contains("crate::")) {
        return tests.iter().filter(|site| guard(site).as_ref() != Some(&line)).map(|site| take(site, &line)).collect();
    }
    let serial = |site: &Site| {
        site.source.first(r"#\[(\w+::)?serial\b[^\]]*\]", &site.head()).map(|found| found.text(0).to_owned())
    };
    if let Some(attribute) = tests.iter().find_map(serial) {
        let mark = |site: &Site| {
            Some(Edit::before(
                site.source,
                site.source.first(r"\b(pub |async )*fn\b", &site.head())?.start(),
                &attribute,
            ))
        };
        return tests.iter().filter(|site| serial(site).is_none()).map(mark).collect();
    }
    let (word, what) = subject(flake);
    let name = format!("lock_{word}");
    let function = |head: &str| {
        format!(
            "/// Held by the tests that use {what}, so that they never overlap.\n{head}fn {name}() -> std::sync::MutexGuard<'static, ()> {{\n\
             \tstatic LOCK: std::sync::Mutex<()> = std::sync::Mutex::new(());\n\tLOCK.lock().unwrap_or_else(|e| e.into_inner())\n}}"
        )
    };
    let place = flake
        .diagnosis
        .places
        .iter()
        .find(|place| place.static_name().is_some())
        .and_then(|place| flake.project.file(&place.file));
    let first = tests.iter().min_by_key(|site| (&site.source.path, site.function.span.start))?;
    let home = place.filter(|_| !is_one_module && first.source.path.contains("src/")).unwrap_or(first.source);
    let mut edits = vec![match home.test_spans().first() {
        _ if is_one_module => Edit::item_before(home, first.function.span.start, &function("")),
        Some(tests) if !home.is_test_file() => {
            Edit::item_before(home, home.line_start(tests.start), &function("#[cfg(test)]\npub(crate) "))
        }
        _ => Edit::insert(home, home.text.len(), &format!("\n{}\n", function("#[cfg(test)]\npub(crate) "))),
    }];
    for site in tests {
        let path = match site.source.path == home.path {
            true if !is_one_module && !home.has(r"use super::\*", &home.whole()) => format!("super::{name}"),
            _ => flake.project.rust_path(home, &name, site.source)?,
        };
        edits.push(take(site, &format!("let _lock = {path}();"))?);
    }
    Some(edits)
}
