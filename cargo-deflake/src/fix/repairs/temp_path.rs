//! A temp folder of the test's own, in place of a fixed name in the shared one.

use deflake_syntax::Language::{Go, Python, Rust};
use deflake_syntax::{Edit, Kind, Node, Source};

use super::{Flake, Idea, free_name, idea, is_unittest, names, prepend, restore, with_fixture};
use crate::text::pattern;

const RUST_HELPER: &str = "\
/// A folder for one test, removed when it is dropped.
struct TestDir(std::path::PathBuf);

impl TestDir {
\tfn new(label: &str) -> TestDir {
\t\tlet path = std::env::temp_dir().join(format!(\"{}-{}\", label, std::process::id()));
\t\tstd::fs::create_dir_all(&path).unwrap();
\t\tTestDir(path)
\t}

\tfn path(&self) -> &std::path::Path {
\t\t&self.0
\t}
}

impl Drop for TestDir {
\tfn drop(&mut self) {
\t\tlet _ = std::fs::remove_dir_all(&self.0);
\t}
}";

pub fn propose(flake: &Flake) -> Vec<Idea> {
    let mut functions: Vec<Node> =
        flake.scope.iter().copied().filter(|&it| it.is_test() || path_of(it).is_none()).collect();
    // Every test that got its path from the same helper gets its own, and the helper goes.
    let helpers: Vec<Node> =
        flake.scope.iter().copied().filter(|it| !functions.contains(it) && flake.language == Rust).collect();
    let shares =
        |test: &Node| test.is_test() && test.calls().any(|call| helpers.iter().any(|it| it.title() == call.name()));
    functions
        .extend(flake.project.source_of(flake.function).functions().filter(|it| shares(it) && *it != flake.function));
    let first = functions.iter().filter(|it| it.is_test()).min_by_key(|it| it.id).copied().unwrap_or(flake.function);
    let edits = functions.into_iter().filter_map(|function| own_folder(flake, function, first)).flatten().collect();
    vec![Idea::new("give the test a temp folder of its own, which is removed afterwards", edits)]
}

/// The shared temp folder, or a string that names something in it.
fn is_shared(node: Node) -> bool {
    match node.kind() {
        Kind::Call => match node.name() {
            "temp_dir" | "gettempdir" | "tmpdir" => node.arg(0).is_none(),
            name => name == "TempDir" && node.receiver().is_some_and(|on| on.text() == "os"),
        },
        kind => kind == Kind::Text && pattern(r"^/tmp(/[^{\\]*)?$").is_match(node.text()) && node.statement() != node,
    }
}

/// What a function gives, if all that it does is name a path in the shared folder.
fn path_of(function: Node<'_>) -> Option<Node<'_>> {
    let [only] = function.statements()[..] else { return None };
    let value = only.only(Kind::Jump).and_then(|it| it.child(0)).unwrap_or(only);
    (function.params().next().is_none() && value.kind() != Kind::Assign && value.walk().any(is_shared)).then_some(value)
}

fn own_folder<'a>(flake: &Flake<'a>, function: Node<'a>, first: Node<'a>) -> Option<Vec<Edit>> {
    // Each use, and the expression that it stands for.
    let meaning = |node: Node<'a>| {
        let called = node.only(Kind::Call).and_then(|call| path_of(flake.project.definitions(call).pop()?));
        let named =
            Some(flake.code(node).follow(node)).filter(|it| it.function().is_none() && it.walk().any(is_shared));
        Some((node, called.or(named).or(is_shared(node).then_some(node))?))
    };
    let uses: Vec<(Node, Node)> = function.body().walk().filter_map(meaning).collect();
    uses.first()?;
    let (name, end) = (
        free_name(function, &["dir", "temp", "temp_folder"][usize::from(flake.language == Python)..])?,
        function.semicolon(),
    );
    let (mut edits, mut opening) = (Vec::new(), Vec::new());
    let folder = match flake.language {
        Rust if function.is_test() || function.result_type().is_empty() => {
            opening.push(format!("let {name} = {};", new_folder(flake, function, first, &mut edits)));
            format!("{name}.path()")
        }
        Rust => return None,
        Python if is_unittest(function) => {
            edits.extend(idea::import(function.root(), "tempfile", "import tempfile"));
            opening.push(format!("{name} = tempfile.TemporaryDirectory()\nself.addCleanup({name}.cleanup)"));
            format!("{name}.name")
        }
        Python => {
            with_fixture(function, "tmp_path").map(|fixture| edits.extend(fixture)).map(|()| "tmp_path".to_owned())?
        }
        Go if uses.len() == 1 => "t.TempDir()".to_owned(),
        Go => {
            opening.push(format!("{name} := t.TempDir()"));
            name.to_owned()
        }
        _ => {
            let (shared, source) = (uses[0].1.walk().find(|it| is_shared(*it))?, flake.project.source_of(function));
            let fs = if source.count("fs") > 0 {
                "fs."
            } else {
                Some("").filter(|_| source.count("mkdtempSync") > 0 && source.count("rmSync") > 0)?
            };
            let made = format!(
                "{fs}mkdtempSync({}({}, {}))",
                shared.passed_to()?.child(0)?.written(),
                shared.written(),
                shared.literal("test-")
            );
            let removal = format!("{fs}rmSync({name}, {{ recursive: true }}){end}");
            edits = restore::try_finally(
                &function.statements(),
                &format!("{}\n", function.declaration(name, &made)),
                &removal,
            )?;
            name.to_owned()
        }
    };
    for (used, value) in uses {
        let (shared, text) = moved(value.walk().find(|it| is_shared(*it))?, &folder, &mut edits)?;
        let (whole, mut text) = if value.contains(shared) {
            (used, value.written().replacen(shared.written(), &text, 1))
        } else {
            (shared, text)
        };
        if used != value && flake.language == Rust {
            let path = free_name(function, &["path", "file", "own_path"])?;
            let binding = format!("let {path} = {};", text.trim_start_matches('&'));
            opening.extend((!opening.contains(&binding)).then_some(binding));
            let is_borrowed = used.parent().is_some_and(|up| up.kind() == Kind::Member || up.is(Kind::Unary, "&"));
            text = if is_borrowed { path.to_owned() } else { format!("&{path}") };
        }
        edits.push(whole.replace(&text));
    }
    if !opening.is_empty() {
        edits.insert(0, prepend(function, &opening.join("\n"))?);
    }
    Some(edits)
}

/// What to replace so that a path is in `folder`, and with what.
fn moved<'a>(shared: Node<'a>, folder: &str, edits: &mut Vec<Edit>) -> Option<(Node<'a>, String)> {
    let name = shared.text().strip_prefix("/tmp/").filter(|name| !name.is_empty()).map(|name| shared.literal(name));
    let (outer, is_path) = (
        shared.passed_to().filter(|call| matches!(call.name(), "Path" | "from" | "new") && call.arg(1).is_none()),
        folder == "tmp_path",
    );
    Some(match (shared.language(), name) {
        (Rust, Some(name)) if outer.is_some_and(|it| it.name() == "from") => (outer?, format!("{folder}.join({name})")),
        (Rust, Some(name)) => (outer.unwrap_or(shared), format!("&{folder}.join({name})")),
        (Rust, None) if shared.method_call().is_some_and(|call| matches!(call.name(), "join" | "display")) => {
            (shared, folder.to_owned())
        }
        (Rust, None) => (shared, format!("{folder}.to_path_buf()")),
        (Python, name) if is_path => {
            let path = name.map_or(folder.to_owned(), |name| format!("{folder} / {name}"));
            let is_taken = outer.is_some()
                || shared.passed_to().is_some_and(|call| matches!(call.name(), "join" | "Path" | "open"));
            let is_receiver =
                outer.is_some_and(|it| it.parent().is_some_and(|up| up.kind() == Kind::Member)) && path != folder;
            (
                outer.unwrap_or(shared),
                if !is_taken {
                    format!("str({path})")
                } else if is_receiver {
                    format!("({path})")
                } else {
                    path
                },
            )
        }
        (Python, Some(name)) => {
            edits.extend(idea::import(shared.root(), "os", "import os"));
            (shared, format!("os.path.join({folder}, {name})"))
        }
        (Go, Some(name)) => {
            edits.extend(idea::import(shared.root(), "filepath", "\"path/filepath\""));
            (shared, format!("filepath.Join({folder}, {name})"))
        }
        (_, None) => (shared, folder.to_owned()),
        _ => return None,
    })
}

/// The project's own way to make a temp folder, or else a small type that is added in front of `first`.
fn new_folder(flake: &Flake, test: Node, first: Node, edits: &mut Vec<Edit>) -> String {
    let (project, manifest) = (flake.project, flake.project.manifest_of(test.path()));
    let label = test.title().split('_').filter(|word| *word != "test").take(2).collect::<Vec<_>>().join("-");
    let depends_on = |name: &str| {
        // One under `[target.*]` does not count: the test would no longer build for the other targets.
        ["dependencies", "dev-dependencies"]
            .iter()
            .any(|table| manifest.get(*table).is_some_and(|it| it.get(name).is_some()))
    };
    let own = |home: &Source| {
        let dropped =
            home.root().walk().find(|it| it.kind() == Kind::Class && it.head().starts_with("impl Drop for"))?;
        let name = dropped.head().rsplit(' ').next()?;
        let new = home.functions().find(|it| {
            it.title() == "new"
                && names(*it, "^temp_dir$")
                && (home.path == test.path() || it.head().starts_with("pub"))
        })?;
        home.functions().find(|it| it.title() == "path" && it.params().next().is_none())?;
        let path = if project.source_of(test).count(name) > 0 {
            name.to_owned()
        } else {
            project.rust_path(&home.path, name, test.path())?
        };
        let label = if name == "TestDir" { test.title() } else { &label };
        let argument = if new.params().next().is_none() { String::new() } else { format!("\"{label}\"") };
        Some(format!("{path}::new({argument}){}", if new.result_type().contains("Result") { ".unwrap()" } else { "" }))
    };
    if let Some(call) = project.mentioning("remove_dir_all", Rust).into_iter().find_map(own) {
        call
    } else if depends_on("tempfile") {
        "tempfile::tempdir().unwrap()".to_owned()
    } else if depends_on("tempdir") {
        format!("tempdir::TempDir::new(\"{label}\").unwrap()")
    } else {
        edits.push(first.item_before(RUST_HELPER));
        format!("TestDir::new(\"{}\")", test.title())
    }
}
