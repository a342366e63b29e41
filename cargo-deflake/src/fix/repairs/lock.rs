//! One lock for the Rust tests that use something of which a process has only one.
//!
//! Files and ports are not locked: a lock does nothing where each test has a process, as under nextest.

use deflake_syntax::{Edit, Kind, Language, Node};

use super::{Flake, Idea, imports, names};

pub fn propose(flake: &Flake) -> Vec<Idea> {
    let is_outside = flake.shared("path:").chain(flake.shared("port:")).next().is_some();
    if flake.language != Language::Rust || flake.culprits.is_empty() || is_outside {
        return Vec::new();
    }
    let mut tests = flake.everyone();
    // Any other test that names the variable, or moves the working folder, would break in just the same way.
    let is_involved = |test: Node| {
        test.walk().any(|node| flake.shared("env:").any(|name| node.is(Kind::Text, name)))
            || (flake.shared("cwd").next().is_some() && names(test, "^set_current_dir$"))
    };
    let others = flake.project.source_of(flake.function).functions().filter(|it| it.is_test() && is_involved(*it));
    tests.extend(others.filter(|it| !flake.everyone().contains(it)));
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

/// The statement with which a test takes a lock.
fn guard<'a>(test: &Node<'a>) -> Option<&'a str> {
    let first = test.body().walk().find(|it| it.kind() != Kind::Block)?;
    let (_, value) = first.binding()?;
    let is_lock = names(value, "^lock$")
        || (value.kind() == Kind::Call
            && value.arg(0).is_none()
            && value.receiver().is_none_or(|on| on.kind() == Kind::Name)
            && value.name() != "new");
    (super::is_guard(first) && is_lock).then(|| first.written())
}

/// Makes these tests exclude each other, by a lock that one of them has already or else by a new one.
pub fn edits(flake: &Flake, tests: &[Node]) -> Option<Vec<Edit>> {
    let take = |test: &Node, line: &str| Some(test.statements().first()?.lines_before(line));
    let is_one_module = tests.iter().all(|test| test.parent() == tests[0].parent());
    if let Some(line) = tests.iter().find_map(guard).filter(|line| is_one_module || line.contains("crate::")) {
        return tests.iter().filter(|test| guard(test) != Some(line)).map(|test| take(test, line)).collect();
    }
    let is_serial = |attr: &Node| attr.kind() == Kind::Attr && attr.name() == "serial";
    if let Some(attribute) = tests.iter().find_map(|test| test.children().find(is_serial)) {
        let unmarked = tests.iter().filter(|test| !test.children().any(|it| is_serial(&it)));
        return unmarked.map(|test| Some(test.attrs().last()?.parent()?.lines_after(attribute.written()))).collect();
    }
    let (word, what) = subject(flake);
    let name = format!("lock_{word}");
    let function = |head: &str| {
        format!(
            "/// Held by the tests that use {what}, so that they never overlap.\n{head}fn {name}() -> std::sync::MutexGuard<'static, ()> {{\n\
             \tstatic LOCK: std::sync::Mutex<()> = std::sync::Mutex::new(());\n\tLOCK.lock().unwrap_or_else(|e| e.into_inner())\n}}"
        )
    };
    let place = flake.diagnosis.places.iter().find(|place| place.static_name().is_some());
    let first = tests.iter().min_by_key(|test| (test.path(), test.id))?;
    let place = place
        .and_then(|place| flake.project.file(&place.file))
        .filter(|_| !is_one_module && first.path().contains("src/"));
    let home = place.unwrap_or(flake.project.source_of(*first));
    let shared = function("#[cfg(test)]\npub(crate) ");
    let mut edits = vec![match home.test_parts().last() {
        _ if is_one_module => first.item_before(&function("")),
        Some(part) if !home.is_test_file() => part.item_before(&shared),
        _ => home.root().children().last()?.lines_after(&format!("\n{shared}")),
    }];
    for test in tests {
        let path = match test.path() == home.path {
            true if !is_one_module && !imports(test.parent()?, "super") => {
                format!("super::{name}")
            }
            _ => flake.project.rust_path(&home.path, &name, test.path())?,
        };
        edits.push(take(test, &format!("let _lock = {path}();"))?);
    }
    Some(edits)
}
