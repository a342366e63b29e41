//! Has a polluter put back what it changed, even when it fails.

use super::{Edit, Flake, Idea, Site, lock};
use crate::model::Language::{Go, JavaScript, Python, Rust};
use crate::source::{Source, Span, word};
use crate::text;

pub fn propose(flake: &Flake) -> Vec<Idea> {
    let restore = |culprit: &Site| match flake.language {
        Rust => rust(flake, *culprit),
        Python => python(*culprit),
        Go => go(*culprit),
        JavaScript => javascript(*culprit),
        _ => None,
    };
    let restored: Vec<_> = flake
        .culprits
        .iter()
        .filter_map(|culprit| {
            Some((culprit.function.name.as_str(), restore(culprit).filter(|edits| !edits.is_empty())?))
        })
        .collect();
    let names: Vec<&str> = restored.iter().map(|(name, _)| *name).collect();
    // Rust's tests run side by side, so the victim must also stay out while the change lasts.
    let locks = if flake.language == Rust { lock::edits(flake, &flake.everyone()) } else { Some(Vec::new()) };
    let Some(mut edits) = locks.filter(|_| !names.is_empty()) else { return Vec::new() };
    let summary = format!(
        "put back what is changed by {}{}",
        text::some_of(&names, 3),
        if edits.is_empty() { "" } else { ", under one lock" }
    );
    edits.extend(restored.into_iter().flat_map(|(_, edits)| edits));
    vec![Idea::new(summary, edits)]
}

fn rust(flake: &Flake, culprit: Site) -> Option<Vec<Edit>> {
    let (mut saved, mut undoing) = (Vec::new(), Vec::<String>::new());
    for (undo, value) in culprit.statements().iter().filter_map(|statement| rust_undo(flake, culprit, statement)) {
        let undo = undo.replace("self.N", &format!("self.{}", saved.len()));
        if !undoing.contains(&undo) && value.as_ref().is_none_or(|value| !saved.contains(value)) {
            undoing.push(undo);
            saved.extend(value);
        }
    }
    undoing.first()?;
    Some(vec![culprit.prepend(&rust_guard(&undoing, saved))?])
}

/// A guard that runs `undoing` when the test ends. Its fields have the types and values in `saved`.
pub fn rust_guard(undoing: &[String], saved: Vec<(String, String)>) -> String {
    let (types, values): (Vec<_>, Vec<_>) = saved.into_iter().unzip();
    let tuple = |parts: Vec<String>| if parts.is_empty() { String::new() } else { format!("({})", parts.join(", ")) };
    let body = undoing.join("\n").replace('\n', "\n\t\t");
    format!(
        "struct Restore{};\nimpl Drop for Restore {{\n\tfn drop(&mut self) {{\n\t\t{body}\n\t}}\n}}\nlet _restore = Restore{};",
        tuple(types),
        tuple(values)
    )
}

/// The code that undoes a statement, and the type and value of what it needs saved as `self.N`.
fn rust_undo(flake: &Flake, culprit: Site, statement: &Span) -> Option<(String, Option<(String, String)>)> {
    let source = culprit.source;
    let call = source.first(r"^(unsafe \{\s*)?(((?:\w+::)*)(\w+))\(", statement)?;
    let (callee, module, name) = (call.text(2), call.text(3), call.text(4));
    let arguments: Vec<&str> = source.arguments(call.end() - 1).iter().map(|argument| source.at(argument)).collect();
    let checked = |call: String| if source.has("^unsafe", statement) { format!("unsafe {{ {call} }}") } else { call };
    match (name, arguments.as_slice()) {
        ("set_var" | "remove_var", [variable, ..])
            if variable.starts_with('"') || variable.chars().all(|c| !c.is_lowercase()) =>
        {
            let (set, remove) = (
                checked(format!("{module}set_var({variable}, value)")),
                checked(format!("{module}remove_var({variable})")),
            );
            let undo = format!("match self.N.take() {{\n\tSome(value) => {set},\n\tNone => {remove},\n}}");
            Some((undo, Some(("Option<std::ffi::OsString>".to_owned(), format!("{module}var_os({variable})")))))
        }
        ("set_current_dir", _) => Some((
            format!("{callee}(&self.N).unwrap();"),
            Some(("std::path::PathBuf".to_owned(), format!("{module}current_dir().unwrap()"))),
        )),
        (_, [keys @ .., value]) => {
            let setter = flake
                .project
                .definitions(name, source)
                .into_iter()
                .find(|setter| flake.statics().is_empty() || flake.touches_statics(*setter))?;
            let statics =
                setter.source.find(r"\bstatic (?:mut |ref )?(\w+)\s*:[^=]+=\s*([^;]*);", &setter.source.whole());
            let initial = statics.iter().find(|found| setter.has(&word(found.text(1))))?.span(2);
            let literal = setter
                .source
                .first(r#"^(?:[\w:]+::new\()*(-?\d[\w.]*|"~*"|'~+'|true|false|None|\w+::[A-Z]\w*)\)*$"#, &initial);
            let old = match (*value, literal) {
                (_, Some(literal)) if keys.is_empty() => literal.text(1),
                ("true", _) => "false",
                ("false", _) => "true",
                _ => return None,
            };
            Some((format!("{callee}({});", [keys, &[old]].concat().join(", ")), None))
        }
        _ => None,
    }
}

/// What a Python file quotes its strings with.
pub fn quote(source: &Source) -> &str {
    source.first(r#"["']~"#, &source.whole()).map_or("\"", |found| &source.code[found.start()..=found.start()])
}

fn python(culprit: Site) -> Option<Vec<Edit>> {
    let source = culprit.source;
    let quote = quote(source);
    let is_global = |target: &str| {
        let name = regex::escape(target.split(['.', '[']).next().unwrap_or_default());
        !source.has(&format!(r"\b{name}\b"), &culprit.function.parameters)
            && !culprit.has(&format!(r"(?m)^\s*{name} *=[^=]|\bas {name}\b"))
    };
    let rewrite = |statement: &Span| {
        let parts = |regex| source.first(regex, statement).filter(|found| is_global(found.text(1)));
        let call = if let Some(found) = parts(r"(?s)^(os\.environ)\[(.+?)\] *= *([^=].*)$") {
            format!("setenv({}, {})", found.text(2), found.text(3))
        } else if let Some(found) = parts(r"^(?:del )?(os\.environ)(?:\[(.+)\]|\.pop\(([^,]+).*\))$") {
            format!("delenv({}{}, raising=False)", found.text(2), found.text(3))
        } else if let Some(found) = parts(r"^(os)\.chdir\((.+)\)$") {
            format!("chdir({})", found.text(2))
        } else if let Some(found) = parts(r"^(sys)\.path\.insert\(0, *(.+)\)$") {
            format!("syspath_prepend({})", found.text(2))
        } else if let Some(found) = parts(r"^([\w.]+)\[([^=]+)\] *= *([^=].*)$") {
            format!("setitem({}, {}, {})", found.text(1), found.text(2), found.text(3))
        } else {
            let found = parts(r"^([\w.]+)\.(\w+) *= *([^=].*)$")?;
            format!("setattr({}, {quote}{}{quote}, {})", found.text(1), found.text(2), found.text(3))
        };
        Some(Edit::replace(source, statement.clone(), &format!("monkeypatch.{call}")))
    };
    let edits: Vec<Edit> = culprit.statements().iter().filter_map(rewrite).collect();
    edits.first()?;
    Some([edits, culprit.with_fixture("monkeypatch")?].concat())
}

fn go(culprit: Site) -> Option<Vec<Edit>> {
    let source = culprit.source;
    let rewrite = |statement: &Span| {
        if let Some(found) = source.first(r"^os\.Setenv\b", statement) {
            return Some(Edit::replace(source, found.span(0), "t.Setenv"));
        }
        let found = source.first(r"^((\w+)(?:\.\w+)*) = ", statement).filter(|found| {
            found.text(2) != "_" && !culprit.has(&format!(r"\bvar {0}\b|\b{0}\b[\w, ]*:=", found.text(2)))
        })?;
        let (target, name) = (found.text(1), found.text(1).rsplit('.').next()?);
        let old = format!("old{}{}", name.get(..1)?.to_uppercase(), name.get(1..)?);
        Some(Edit::before(
            source,
            statement.start,
            &format!("{old} := {target}\nt.Cleanup(func() {{ {target} = {old} }})"),
        ))
    };
    Some(culprit.statements().iter().filter_map(rewrite).collect())
}

fn javascript(culprit: Site) -> Option<Vec<Edit>> {
    let (source, end) = (culprit.source, semicolon(culprit));
    let rewrite = |(nth, statement): (usize, &Span)| {
        if source.has(r"^((vi|jest)\.)?spyOn\(", statement) {
            let spy = culprit.free_name(&["spy", "mocked"])?;
            let edit = try_finally(culprit, nth + 1, "", str::to_owned, &format!("{spy}.mockRestore(){end}"))?;
            return Some(vec![Edit::insert(source, statement.start, &format!("const {spy} = ")), edit]);
        }
        let is_global = |name: &str| name != "process" && !culprit.has(&format!(r"\b(const|let|var) {name}\b"));
        let target =
            source.first(r"^((\w+)(?:\.\w+)+) = ", statement).filter(|found| is_global(found.text(2)))?.text(1);
        let old = culprit.free_name(&["original", "previous"])?;
        Some(vec![try_finally(
            culprit,
            nth,
            &format!("const {old} = {target}{end}"),
            str::to_owned,
            &format!("{target} = {old}{end}"),
        )?])
    };
    culprit.statements().iter().enumerate().find_map(rewrite)
}

/// What a JavaScript test ends its statements with.
pub fn semicolon(site: Site) -> &'static str {
    if site.has(r";\s*$") { ";" } else { "" }
}

/// Wraps a JavaScript test's statements, from the `first` on and after `rewrite`, between `opening` and `closing`.
pub fn try_finally(
    site: Site,
    first: usize,
    opening: &str,
    rewrite: impl Fn(&str) -> String,
    closing: &str,
) -> Option<Edit> {
    let (source, statements) = (site.source, site.statements());
    let span = statements.get(first)?.start..statements.last()?.end;
    // Indenting would change a template that spans lines.
    Some(()).filter(|()| source.code[span.clone()].matches('\n').count() == source.at(&span).matches('\n').count())?;
    let (indent, text) = (source.indent_at(span.start), rewrite(source.at(&span)));
    let lines = text.lines().map(|line| {
        if line.trim().is_empty() {
            "\n".to_owned()
        } else {
            format!("\t{}\n", line.strip_prefix(indent).unwrap_or(line))
        }
    });
    let wrapped = format!("{opening}\ntry {{\n{}}} finally {{\n\t{closing}\n}}", lines.collect::<String>());
    Some(Edit::replace(source, span, wrapped.trim_start()))
}
