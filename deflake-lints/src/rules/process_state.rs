use super::Hit;
use crate::code::{Code, is_test_function};
use crate::rule::Definition;
use crate::style::Style;
use crate::syntax::{Kind, Node};
use crate::{Language, Level, Rule};

pub(super) const RULE: Definition = Definition {
    id: "process-state",
    level: Level::Off,
    summary: "A test that changes the environment or the working folder of its process. Rust, Python and Go.",
    why: "Every test in the process sees the change, so the result depends on which tests ran before or beside it.",
    silent: "helpers and fixtures, and a test that restores the state in `defer`, `t.Cleanup` or `finally`, or under \
             `patch.dict`.",
    bad: "unsafe { std::env::set_var(\"MODE\", \"fast\") };\nassert!(run().is_fast());",
    good: "assert!(run_with(Mode::Fast).is_fast());",
    advice: &[
        (
            Style::Rust,
            "pass the value to the code under test, or give the test its own process with `#[deflake::test(isolated)]`",
        ),
        (Style::Python, "use `monkeypatch.setenv` or `monkeypatch.chdir`, which undo themselves"),
        (Style::Unittest, "use `mock.patch.dict(os.environ, ..)`, or undo the change with `self.addCleanup`"),
        (Style::Go, "use `t.Setenv` or `t.Chdir`, which undo themselves"),
    ],
    check: |code, node, _| check(code, node),
    is_rust_trigger: |word, _| matches!(word, "set_var" | "remove_var" | "set_current_dir"),
};

const STATE_CHANGES: &[&str] = &[
    "std.env.set_var",
    "std.env.remove_var",
    "std.env.set_current_dir",
    "os.chdir",
    "os.putenv",
    "os.Setenv",
    "os.Unsetenv",
    "os.Chdir",
];

fn check<'a>(code: &Code<'a>, node: Node<'a>) -> Option<Hit> {
    let changes_state = match node.kind() {
        Kind::Call => code.is(node, STATE_CHANGES),
        Kind::Assign => code.is(node.child(0)?.only(Kind::Group)?.child(0)?, &["os.environ"]),
        _ => false,
    };
    (changes_state && stays_changed(code, node.function()?))
        .then(|| Hit::at(Rule::ProcessState, node, "the test changes state that its whole process shares"))
}

fn stays_changed<'a>(code: &Code<'a>, function: Node<'a>) -> bool {
    let restores = |part: Node| {
        part.is(Kind::Unary, "defer")
            || part.kind() == Kind::Try
            || matches!(part.name(), "Cleanup" | "addCleanup" | "dict" | "isolated")
    };
    let by_name = code.language != Language::Rust
        && function.text().to_ascii_lowercase().starts_with("test")
        && function.text() != "TestMain";
    (by_name || is_test_function(function)) && code.once("stays changed", function, || !function.walk().any(restores))
}
