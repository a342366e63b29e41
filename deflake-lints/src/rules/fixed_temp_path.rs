use super::{Hit, first_argument, first_literal};
use crate::code::{Code, Value};
use crate::rule::Definition;
use crate::style::Style;
use crate::syntax::{Kind, Node};
use crate::{Level, Rule};

pub(super) const RULE: Definition = Definition {
    id: "fixed-temp-path",
    level: Level::Off,
    summary: "Creating a file or folder at a fixed path under `/tmp`.",
    why: "Two runs at once share the path, and each run finds what the last one left there.",
    silent: "a path with any part that the lint cannot work out, and one that is only named or read.",
    bad: "std::fs::write(\"/tmp/report.txt\", text).unwrap();",
    good: "let folder = tempfile::tempdir().unwrap();\nstd::fs::write(folder.path().join(\"report.txt\"), text).unwrap();",
    advice: &[
        (Style::Rust, "make a fresh folder with `tempfile::tempdir()`, or take a `deflake::TempDir` argument"),
        (Style::Python, "use pytest's `tmp_path` or `tempfile.TemporaryDirectory()`"),
        (Style::Unittest, "use `tempfile.TemporaryDirectory()`"),
        (Style::Go, "use `t.TempDir()`"),
        (Style::JavaScript, "make a fresh folder with `fs.mkdtemp`"),
        (Style::Jvm, "use JUnit's `@TempDir` or `Files.createTempDirectory`"),
    ],
    check: |code, node, _| check(code, node),
    is_rust_trigger: |word, after| {
        // A constant may hold the path.
        matches!(word, "write" | "create" | "create_dir" | "create_dir_all")
            && (first_literal(after).is_some_and(|path| path.starts_with("/tmp/"))
                || first_argument(after).is_some_and(|name| name.starts_with(char::is_uppercase)))
    },
};

const CREATORS: &[&str] = &[
    "std.fs.write",
    "std.fs.create_dir",
    "std.fs.create_dir_all",
    "std.fs.File.create",
    "tokio.fs.write",
    "os.mkdir",
    "os.makedirs",
    "os.Create",
    "os.WriteFile",
    "os.Mkdir",
    "os.MkdirAll",
    "fs.writeFile",
    "fs.writeFileSync",
    "fs.mkdirSync",
    "fs/promises.writeFile",
    "fs/promises.mkdir",
    "java.io.FileWriter",
    "java.io.FileOutputStream",
];

fn check<'a>(code: &Code<'a>, node: Node<'a>) -> Option<Hit> {
    let first = node.only(Kind::Call)?.child(1)?;
    let opens_to_write = node.name() == "open"
        && node.arg(1).is_some_and(|mode| mode.kind() == Kind::Text && mode.text().starts_with(['w', 'a', 'x']));
    if !(opens_to_write || code.is(node, CREATORS)) {
        return None;
    }
    let Value::Text(path) = code.value(first)? else { return None };
    (path.starts_with("/tmp/") && !path.contains(char::is_control))
        .then(|| Hit::at(Rule::FixedTempPath, node, format!("the test writes to the fixed path {path}")))
}
