//! Has a polluter put back what it changed, even when it fails, and at whatever depth it changed it.

use deflake_syntax::Language::{Go, Python, Rust};
use deflake_syntax::{Edit, Kind, Node, Target, Write};

use super::{
    Flake, Idea, cleaner, free_name, idea, imports, is_unittest, lock, narrowed, prepend, unique, with_fixture,
};
use crate::report::diagnosis::{Place, State};
use crate::text;

pub fn propose(flake: &Flake) -> Vec<Idea> {
    // First only what the diagnosis saw, and what the test's own code does.
    let idea = |is_deep: bool| {
        let restore = |&culprit: &Node| {
            let functions =
                if is_deep { flake.project.reached_from(culprit, 3) } else { flake.project.test_code_of(culprit) };
            let writes = functions.iter().flat_map(|&function| flake.code(function).writes(function)).collect();
            let writes = narrowed(writes, |write| !is_deep && flake.points_at(write.node));
            let edits = match flake.language {
                Rust => rust(flake, culprit, &writes, is_deep),
                Python => python(flake, culprit, &writes),
                Go => Some(writes.iter().filter_map(|write| go(culprit, write)).collect()),
                _ => javascript(flake, culprit, &writes),
            };
            Some((culprit.title().to_owned(), edits.filter(|edits| !edits.is_empty())?))
        };
        let (names, restored): (Vec<String>, Vec<_>) = flake.culprits.iter().filter_map(restore).unzip();
        names.first()?;
        // Rust's tests run side by side, so the victim must also stay out while the change lasts.
        let locks = if flake.language == Rust { lock::edits(flake, &flake.everyone())? } else { Vec::new() };
        let summary = format!(
            "put back what is changed by {}{}",
            text::some_of(&names, 3),
            if locks.is_empty() { "" } else { ", under one lock" }
        );
        Some(Idea::new(summary, [locks, restored.concat()].concat()))
    };
    [false, true].into_iter().filter_map(idea).collect()
}

/// The name of an environment variable, as it can be spelled outside the function that sets it.
fn variable<'a>(flake: &Flake<'a>, key: Node<'a>) -> Option<String> {
    let code = flake.code(key);
    let known = || flake.shared("env:").next().map(|name| key.literal(name));
    if key.kind() == Kind::Text || code.is_global(key) {
        Some(key.written().to_owned())
    } else {
        code.follow(key).only(Kind::Text).map(|it| it.written().to_owned()).or_else(known)
    }
}

/// A guard that undoes each change when the test ends.
fn rust<'a>(flake: &Flake<'a>, culprit: Node<'a>, writes: &[Write<'a>], is_deep: bool) -> Option<Vec<Edit>> {
    let (mut types, mut values, mut undoing) = (Vec::new(), Vec::new(), Vec::new());
    for write in writes {
        let module =
            write.node.receiver().filter(|_| write.node.path() == culprit.path()).map_or("std::env", Node::written);
        let is_unsafe = write.node.statement().parent().is_some_and(|up| up.written().starts_with("unsafe"));
        let checked = |call: String| if is_unsafe { format!("unsafe {{ {call} }}") } else { call };
        let (kind, value, undo) = match write.target {
            Target::Variable(key) => {
                let name = variable(flake, key)?;
                let [set, remove] =
                    [format!("{module}::set_var({name}, value)"), format!("{module}::remove_var({name})")].map(checked);
                let undo =
                    format!("match self.{}.take() {{\n\tSome(value) => {set},\n\tNone => {remove},\n}}", values.len());
                ("Option<std::ffi::OsString>", format!("{module}::var_os({name})"), undo)
            }
            Target::WorkingFolder => (
                "std::path::PathBuf",
                format!("{module}::current_dir().unwrap()"),
                format!("{module}::set_current_dir(&self.{}).unwrap();", values.len()),
            ),
            _ => continue,
        };
        if !values.contains(&value) {
            types.push(kind.to_owned());
            values.push(value);
            undoing.push(undo);
        }
    }
    let calls =
        flake.project.test_code_of(culprit).into_iter().flat_map(Node::calls).filter(|call| call.statement() == *call);
    let resets: Vec<String> = match is_deep {
        false => calls.filter_map(|call| undone_setter(flake, call)).collect(),
        true => flake.statics().into_iter().filter_map(|name| reset_static(flake, culprit, name)).collect(),
    };
    undoing.extend(unique(resets));
    undoing.first()?;
    let tuple = |parts: Vec<String>| if parts.is_empty() { String::new() } else { format!("({})", parts.join(", ")) };
    let (body, types, values) = (undoing.join("\n").replace('\n', "\n\t\t"), tuple(types), tuple(values));
    let guard = format!(
        "struct Restore{types};\nimpl Drop for Restore {{\n\tfn drop(&mut self) {{\n\t\t{body}\n\t}}\n}}\nlet _restore = Restore{values};"
    );
    Some(vec![prepend(culprit, &guard)?])
}

/// The same call of a setter, with the value that its static starts with.
fn undone_setter<'a>(flake: &Flake<'a>, call: Node<'a>) -> Option<String> {
    let arguments: Vec<Node> = call.args().collect();
    let (value, keys) = arguments.split_last()?;
    let setter = flake
        .project
        .definitions(call)
        .into_iter()
        .find(|&it| !flake.project.is_test_code(it) && flake.may_touch_state(it))?;
    let code = flake.code(setter);
    let initial = setter
        .walk()
        .filter(|it| it.kind() == Kind::Name && code.is_global(*it))
        .find_map(|it| code.variable(it)?.constant())?;
    let literal = std::iter::successors(Some(initial), |it| it.arg(0).filter(|_| it.name() == "new")).last()?;
    let old = match value.text() {
        _ if keys.is_empty() && literal.kind() != Kind::Call => literal.written(),
        "true" => "false",
        "false" => "true",
        _ => return None,
    };
    Some(format!(
        "{}({});",
        call.child(0)?.written(),
        keys.iter().map(|it| it.written()).chain([old]).collect::<Vec<_>>().join(", ")
    ))
}

/// Only a static in the test's own file is in its reach.
fn reset_static(flake: &Flake, culprit: Node, name: &str) -> Option<String> {
    let source = flake.project.source_of(culprit);
    let (_, value) = source
        .root()
        .walk()
        .filter(|it| it.function().is_none())
        .filter_map(Node::binding)
        .find(|it| it.0.text() == name)?;
    let initial = value.arg(0)?.written();
    let ordering = if imports(source.root(), "std.sync.atomic.Ordering") { "" } else { "std::sync::atomic::" };
    match value.receiver()?.name() {
        "Mutex" => Some(format!("*{name}.lock().unwrap_or_else(|e| e.into_inner()) = {initial};")),
        "RwLock" => Some(format!("*{name}.write().unwrap_or_else(|e| e.into_inner()) = {initial};")),
        kind => kind.starts_with("Atomic").then(|| format!("{name}.store({initial}, {ordering}Ordering::SeqCst);")),
    }
}

/// Python's state as the diagnosis names it, which also finds a write through `self` or deep in a library.
pub fn propose_seen(flake: &Flake) -> Vec<Idea> {
    let culprit = flake.culprits.first().copied().unwrap_or(flake.function);
    let spelled = |place: &Place| {
        let Some(State::Value(name)) = place.state.as_ref().filter(|_| flake.language == Python) else { return None };
        // The module's name is some ending of its file's path.
        let module = place.file.trim_end_matches(".py").trim_end_matches("/__init__").replace('/', ".") + ".";
        let mut endings = std::iter::successors(Some(&*module), |it| it.split_once('.').map(|it| it.1));
        let path = endings.find_map(|it| name.strip_prefix(it).filter(|_| !it.is_empty()))?.split('[').next()?;
        let top = path.split('.').next()?;
        Some(cleaner::spelling(flake, &place.file, top, culprit)? + &path[top.len()..])
    };
    let Some(state) = flake.diagnosis.places.iter().find_map(spelled) else { return Vec::new() };
    let summary = format!("have {} put `{state}` back when it ends", culprit.title());
    let edits = |is_copied| with_lines(culprit, Vec::new(), vec![noted(culprit, &state, is_copied)]);
    [true, false].into_iter().filter_map(edits).map(|edits| Idea::new(&summary, edits)).collect()
}

/// A write in the test itself goes through `monkeypatch`. For any other, the test first notes what there was.
fn python<'a>(flake: &Flake<'a>, culprit: Node<'a>, writes: &[Write<'a>]) -> Option<Vec<Edit>> {
    let (mut edits, mut lines, is_case) = (Vec::new(), Vec::new(), is_unittest(culprit));
    let quoted = |name: &str| culprit.literal(name);
    let spelled = |node: Node<'a>| {
        let first = node.walk().last().filter(|_| node.path() != culprit.path());
        let Some(first) = first else { return Some(node.written().to_owned()) };
        Some(node.written().replacen(first.text(), &cleaner::spelling(flake, node.path(), first.text(), culprit)?, 1))
    };
    for write in writes {
        let direct = write.value.filter(|_| !is_case && culprit.contains(write.node)).map(Node::quoted);
        let rewritten = match (write.target, direct) {
            (Target::Variable(key), Some(value)) => Some(format!("setenv({}, {value})", key.written())),
            (Target::WorkingFolder, Some(value)) => Some(format!("chdir({value})")),
            (Target::Place(place), Some(value)) => match place.index() {
                Some((object, key)) => Some(format!("setitem({}, {}, {value})", object.written(), key.written())),
                None => place
                    .child(0)
                    .map(|object| format!("setattr({}, {}, {value})", object.written(), quoted(place.text()))),
            },
            _ => None,
        };
        if let Some(call) = rewritten {
            edits.push(write.node.replace(&format!("monkeypatch.{call}")));
            continue;
        }
        let (whole, is_changed_inside) = match write.target {
            Target::Variable(_) => ("os.environ".to_owned(), true),
            Target::WorkingFolder => {
                lines.push(
                    if is_case { "self.addCleanup(os.chdir, os.getcwd())" } else { "monkeypatch.chdir(os.getcwd())" }
                        .to_owned(),
                );
                continue;
            }
            Target::Contents(object) => (spelled(object)?, true),
            Target::Place(place) => (spelled(place.index().map_or(place, |it| it.0))?, place.index().is_some()),
        };
        let is_list = matches!(write.node.name(), "append" | "extend" | "insert" | "add");
        if is_changed_inside && !is_list && (whole == "os.environ" || !whole.contains('.')) {
            let name = if whole == "os.environ" { quoted(&whole) } else { whole };
            edits.extend(idea::import(culprit.root(), "mock", "from unittest import mock"));
            edits.push(culprit.lines_before(&format!("@mock.patch.dict({name})")));
        } else {
            lines.push(noted(culprit, &whole, is_changed_inside));
        }
    }
    with_lines(culprit, edits, lines)
}

/// The Python statement after which `state` gets its value back when the test ends.
fn noted(test: Node, state: &str, is_copied: bool) -> String {
    let value = format!("{state}{}", if is_copied { ".copy()" } else { "" });
    match (state.rsplit_once('.'), is_unittest(test)) {
        (Some((object, name)), true) => format!("self.addCleanup(setattr, {object}, {}, {value})", test.literal(name)),
        (Some((object, name)), false) => format!("monkeypatch.setattr({object}, {}, {value})", test.literal(name)),
        (None, true) => format!("self.addCleanup(globals().update, {state}={value})"),
        (None, false) => format!("monkeypatch.setitem(globals(), {}, {value})", test.literal(state)),
    }
}

fn with_lines(culprit: Node, mut edits: Vec<Edit>, mut lines: Vec<String>) -> Option<Vec<Edit>> {
    lines.sort();
    lines.dedup();
    if !lines.is_empty() {
        edits.insert(0, prepend(culprit, &lines.join("\n"))?);
    }
    let needs_fixture = edits.iter().any(|edit| edit.text.contains("monkeypatch."));
    Some([edits, if needs_fixture { with_fixture(culprit, "monkeypatch")? } else { Vec::new() }].concat())
}

fn go(culprit: Node, write: &Write) -> Option<Edit> {
    let has_test = write.node.owner()?.params().any(|it| it.text() == "t");
    match write.target {
        Target::Variable(_) if has_test && write.node.statement() == write.node && write.value.is_some() => {
            Some(write.node.child(0)?.replace("t.Setenv"))
        }
        Target::Place(place) if place.index().is_none() => {
            let (target, name) = (place.written(), place.text());
            let old = format!("old{}{}", name.get(..1)?.to_uppercase(), name.get(1..)?);
            let lines = format!("{old} := {target}\nt.Cleanup(func() {{ {target} = {old} }})");
            if has_test { Some(write.node.statement().lines_before(&lines)) } else { prepend(culprit, &lines) }
        }
        _ => None,
    }
}

fn javascript<'a>(flake: &Flake<'a>, culprit: Node<'a>, writes: &[Write<'a>]) -> Option<Vec<Edit>> {
    let (end, statements) = (culprit.semicolon(), culprit.statements());
    if let Some(nth) =
        statements.iter().position(|it| it.chain().any(|name| name == "spyOn") && it.kind() == Kind::Call)
    {
        let spy = free_name(culprit, &["spy", "mocked"])?;
        let wrapped = try_finally(&statements[nth + 1..], "", &format!("{spy}.mockRestore(){end}"))?;
        return Some([vec![statements[nth].prefix(&format!("const {spy} = "))], wrapped].concat());
    }
    let (write, place) = writes.iter().find_map(|write| match write.target {
        Target::Place(place) if flake.project.source_of(place).path == culprit.path() => Some((write, place)),
        _ => None,
    })?;
    let (old, target) = (free_name(culprit, &["original", "previous"])?, place.written());
    let undo = match target.starts_with("process.env") {
        true => format!("if ({old} === undefined) delete {target}{end}\n\telse {target} = {old}{end}"),
        false => format!("{target} = {old}{end}"),
    };
    let first = statements.iter().position(|it| it.contains(write.node)).unwrap_or(0);
    try_finally(&statements[first..], &format!("const {old} = {target}{end}\n"), &undo)
}

/// Wraps JavaScript statements between `opening` and `closing`. It only inserts, so other edits may lie inside.
pub fn try_finally(statements: &[Node], opening: &str, closing: &str) -> Option<Vec<Edit>> {
    let (first, last) = (statements.first()?, statements.last()?);
    // Indenting would change a string that spans lines.
    let is_long_text = |it: Node| matches!(it.kind(), Kind::Text | Kind::Template) && it.written().contains('\n');
    Some(()).filter(|()| !statements.iter().any(|it| it.walk().any(is_long_text)))?;
    let (start, end) = (first.extent().start, last.terminated().end);
    let lines = first.source()[start..end].match_indices('\n').map(|(at, _)| start + at + 1);
    let indents =
        lines.filter(|&at| !first.source()[at..].starts_with(['\r', '\n'])).map(|at| first.splice(at..at, "\t"));
    let ends = [
        first.prefix(&format!("{opening}try {{\n\t")),
        first.splice(end..end, &format!("\n}} finally {{\n\t{closing}\n}}")),
    ];
    Some(ends.into_iter().chain(indents).collect())
}
