//! Starts the test from a clean slate, by a reset that the project already has.

use std::collections::BTreeSet;

use deflake_syntax::Language::{Go, Python, Rust};
use deflake_syntax::{Kind, Node};

use super::{Flake, Idea, lock, prepend};
use crate::text::pattern;

const RESETS: &str = r"(?i)^_?(reset|clear|reload|clean_?up|restore)|_(reset|clear)$";

pub fn propose(flake: &Flake) -> Vec<Idea> {
    let idea = |call: String| {
        let needs_lock = flake.language == Rust && !flake.culprits.is_empty();
        let mut edits = if needs_lock { lock::edits(flake, &flake.everyone())? } else { Vec::new() };
        edits.push(prepend(flake.function, &format!("{call}{}", flake.function.semicolon()))?);
        Some(Idea::new(format!("start the test with `{call}`, which clears what an earlier one left"), edits))
    };
    let own = if flake.language == Python { python_state(flake) } else { Vec::new() };
    let is_new = |call: &String| flake.function.statements().first().is_none_or(|first| first.written() != call);
    resets(flake).into_iter().chain(own).filter(is_new).filter_map(idea).collect()
}

/// Calls of the functions with no parameters that reset something, in the files that the test reaches.
fn resets(flake: &Flake) -> Vec<String> {
    let paths = BTreeSet::from_iter(flake.project.reached_from(flake.function, 3).into_iter().map(Node::path));
    let is_reset = |function: &Node| {
        let takes_nothing = function.signature().is_some_and(|it| it.written() == "()");
        takes_nothing
            && pattern(RESETS).is_match(function.title())
            && !function.is_test()
            && flake.may_touch_state(*function)
    };
    let functions = paths.into_iter().filter_map(|path| flake.project.file(path)).flat_map(|file| file.functions());
    functions
        .filter(is_reset)
        .filter_map(|reset| Some(format!("{}()", spelling(flake, reset.path(), reset.title(), flake.function)?)))
        .collect()
}

/// How the file of `from` names something that is at the top of the file `home`.
pub fn spelling(flake: &Flake, home: &str, name: &str, from: Node) -> Option<String> {
    let source = flake.project.source_of(from);
    let used = source.test_nodes().find(|it| matches!(it.kind(), Kind::Name | Kind::Member) && it.text() == name);
    let module = home.trim_end_matches(".py").trim_end_matches("/__init__").rsplit('/').next()?;
    let imported =
        || source.root().walk().find(|it| it.kind() == Kind::Import && it.text().rsplit('.').next() == Some(module));
    match flake.language {
        _ if used.is_some() => Some(used?.written().to_owned()),
        Rust => flake.project.rust_path(home, name, from.path()),
        _ if home == from.path() || flake.language == Go => Some(name.to_owned()),
        _ => Some(format!("{}.{name}", imported()?.child(0)?.text())),
    }
}

/// The caches of functions that the test calls, and the collections at the top of its own file that it uses.
fn python_state(flake: &Flake) -> Vec<String> {
    let is_cached = |callee: Node| callee.attrs().any(|attr| matches!(attr.name(), "cache" | "lru_cache"));
    let cached = flake.function.calls().filter(|&call| flake.project.definitions(call).into_iter().any(is_cached));
    let code = flake.code(flake.function);
    let is_collection = |name: &Node| {
        let holds_items = |it: &Node| {
            it.method_call()
                .is_some_and(|call| matches!(call.name(), "clear" | "append" | "add" | "update" | "items" | "keys"))
                || it.passed_to().is_some_and(|call| call.name() == "len")
                || it.parent().is_some_and(|up| up.index().is_some() || up.text() == "in")
        };
        code.is_global(*name)
            && code.variable(*name).is_some_and(|it| it.constant().is_some() && it.uses.iter().any(holds_items))
    };
    let cleared = flake
        .function
        .walk()
        .filter(|it| it.kind() == Kind::Name)
        .filter(is_collection)
        .map(|name| format!("{}.clear()", name.text()));
    cached.filter_map(|call| Some(format!("{}.cache_clear()", call.child(0)?.written()))).chain(cleared).collect()
}
