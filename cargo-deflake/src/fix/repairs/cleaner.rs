//! Starts the test from a clean slate, by a reset that the project already has.

use super::{Flake, Idea, Site, lock};
use crate::model::Language::{Go, JavaScript, Python, Rust};
use crate::source::word;
use crate::text::pattern;

const RESETS: &str = r"(?i)^_?(reset|clear|reload|clean_?up|tear_?down|restore)|_(reset|clear)$";

pub fn propose(flake: &Flake) -> Vec<Idea> {
    let site = flake.site;
    let idea = |call: String| {
        let mut edits = if flake.language == Rust && !flake.culprits.is_empty() {
            lock::edits(flake, &flake.everyone())?
        } else {
            Vec::new()
        };
        let end = match flake.language {
            Rust => ";",
            JavaScript => super::restore::semicolon(site),
            _ => "",
        };
        edits.push(site.prepend(&format!("{call}{end}"))?);
        Some(Idea::new(format!("start the test with `{call}`, which clears what an earlier one left"), edits))
    };
    let own = if flake.language == Python { python_state(flake) } else { Vec::new() };
    resets(flake)
        .into_iter()
        .chain(own)
        .filter(|call| !site.source.at(&site.function.body).trim_start().starts_with(call))
        .filter_map(idea)
        .collect()
}

/// Calls of the functions with no parameters that reset something, in the files that the test reaches.
fn resets(flake: &Flake) -> Vec<String> {
    let (project, source) = (flake.project, flake.site.source);
    let mut files: Vec<_> =
        project.reached_from(flake.site, 3).iter().map(|site| site.source).chain([source]).collect();
    files.sort_by_key(|file| &file.path);
    files.dedup_by_key(|file| &file.path);
    let is_reset = |site: &Site| {
        let is_for_it = flake.statics().is_empty() || flake.touches_statics(*site);
        site.function.parameters.is_empty()
            && pattern(RESETS).is_match(&site.function.name)
            && !site.is_test()
            && is_for_it
    };
    let spelled = |reset: Site| {
        let name = &reset.function.name;
        let used = source
            .find_in_tests(&format!(r"\b((?:\w+(?:::|\.))*{name})\(\)"))
            .into_iter()
            .find(|found| source.function_at(found.start()).is_some_and(|around| around != reset.function));
        let module = reset.source.path.rsplit('/').next()?.trim_end_matches(".py");
        let path = match flake.language {
            _ if let Some(used) = used => used.text(1).to_owned(),
            Rust => project.rust_path(reset.source, name, source)?,
            Python if source.has(&format!(r"{}\.", word(module)), &source.whole()) => format!("{module}.{name}"),
            Go => name.clone(),
            _ => source.has(&word(name), &source.whole()).then(|| name.clone())?,
        };
        Some(format!("{path}()"))
    };
    files.into_iter().flat_map(Site::all_in).filter(is_reset).filter_map(spelled).collect()
}

/// The caches of functions that the test calls, and the collections at the top of its own file that it uses.
fn python_state(flake: &Flake) -> Vec<String> {
    let (site, source) = (flake.site, flake.site.source);
    let is_cached = |callee: &Site| callee.source.has(r"@(functools\.)?(lru_)?cache\b", &callee.head());
    let calls = site
        .find(r"\b((?:\w+\.)*(\w+))\(")
        .into_iter()
        .filter(|call| flake.project.definitions(call.text(2), source).iter().any(is_cached));
    let globals = source.find(r"(?m)^(\w+) = (?:\[\]|\{\}|[\w.]+\()", &source.whole()).into_iter();
    let is_collection = |name: &str| {
        site.has(&word(name))
            && source.has(
                &format!(r"len\({name}\)|\b{name}\.(clear|append|add|update|items|keys)\(|\b{name}\[|\bin {name}\b"),
                &source.whole(),
            )
    };
    let cleared =
        globals.filter(|global| is_collection(global.text(1))).map(|global| format!("{}.clear()", global.text(1)));
    calls.map(|call| format!("{}.cache_clear()", call.text(1))).chain(cleared).collect()
}
