//! Where a wait stands in a test: in a poll, in the background, or on the test's own path.

use crate::Language;
use crate::code::{Code, Export, function_name, is_test_function, js_test_call, mentions};
use crate::syntax::{Kind, Node};

/// Whether the node is in a loop that ends on a condition, or never ends.
pub(super) fn polls<'a>(code: &Code<'a>, node: Node<'a>) -> bool {
    let in_loop =
        node.local_ancestors().any(|up| up.kind() == Kind::Loop && code.once("polls", up, || is_poll(code, up)));
    let recurses = |function: Node<'a>| {
        code.once("recurses", function, || {
            code.variable_of(function).is_some_and(|own| own.uses.iter().any(|&call| function.contains(call)))
        })
    };
    in_loop || node.function().is_some_and(recurses)
}

fn is_poll<'a>(code: &Code<'a>, repeat: Node<'a>) -> bool {
    let exits = |jump: Node<'a>| match (jump.kind(), jump.text()) {
        (Kind::Jump, "return") => jump.function() == repeat.function(),
        (Kind::Jump, "break") => {
            jump.child(0).is_some() || jump.ancestors().find(|up| up.kind() == Kind::Loop) == Some(repeat)
        }
        _ => false,
    };
    match repeat.text() {
        "while" if !counts(code, repeat) => true,
        "forever" => true,
        _ => repeat.walk().any(exits),
    }
}

/// Whether a `while` only counts up or down to a bound.
fn counts<'a>(code: &Code<'a>, repeat: Node<'a>) -> bool {
    let Some(condition) = repeat.child(0).filter(|test| matches!(test.text(), "<" | "<=" | ">" | ">=" | "!=")) else {
        return false;
    };
    let steps = repeat.child(1).into_iter().flat_map(Node::children).chain(repeat.child(2));
    let mut counters = steps
        .filter(|step| step.kind() == Kind::Assign && step.text() != "=")
        .filter_map(|step| step.child(1).and_then(|by| code.number(by)).and(step.child(0)));
    repeat.child(2).is_some()
        || counters.any(|counter| condition.children().any(|side| side.is(Kind::Name, counter.text())))
}

/// Whether the test itself runs this node, as opposed to a task, handler or fake that it sets going.
pub(super) fn on_test_path<'a>(code: &Code<'a>, node: Node<'a>) -> bool {
    let mut below = node;
    for up in node.ancestors() {
        if up.is(Kind::Unary, "go") && below.function() == node.function() {
            return false;
        }
        if up.kind() == Kind::Function {
            match role(code, up) {
                Role::Test => return true,
                Role::Inline => {}
                Role::Background => return false,
                Role::Helper => return !stands_in_for_work(code, up, node),
            }
        }
        below = up;
    }
    true
}

/// Whether this call is all that a test does, and is handed the test's code.
pub(super) fn wraps_test(call: Node) -> bool {
    let is_all = |test: Node| test.is_test() && (test.body() == call || is_only_statement(call, test));
    let is_declared = || {
        call.language() == Language::JavaScript && call.passed_to().is_some_and(|it| matches!(it.name(), "it" | "test"))
    };
    call.args().any(|arg| arg.kind() == Kind::Function) && (call.function().is_some_and(is_all) || is_declared())
}

fn is_only_statement(call: Node, function: Node) -> bool {
    let statement = call.statement();
    (statement == call || statement.child(0) == Some(call))
        && statement.parent() == Some(function.body())
        && function.body().child(1).is_none()
}

/// Whether a Kotlin helper runs coroutines on the real clock.
pub(super) fn runs_blocking(helper: Node) -> bool {
    let calls = |name: &str| helper.calls().take(100).any(|call| call.name() == name);
    helper.language() == Language::Kotlin && calls("runBlocking") && !calls("runTest")
}

/// Whether the node is in a Kotlin test's own wrapper, which may run it on virtual time.
pub(super) fn in_unknown_wrapper<'a>(code: &Code<'a>, node: Node<'a>) -> bool {
    let is_real = |call: Node<'a>| match code.local_callee(call) {
        Some(helper) => runs_blocking(helper),
        None => runs_inline(call) || matches!(code.imported(call), Some(Export::AroundTest { is_blocking: true, .. })),
    };
    code.language == Language::Kotlin && node.ancestors().any(|up| wraps_test(up) && !is_real(up))
}

/// Whether the node belongs to a program that lives among the tests, and that no runner starts.
pub(super) fn in_program<'a>(code: &Code<'a>, node: Node<'a>) -> bool {
    let is_entry = |up: Node| match up.kind() {
        Kind::If => up.child(0).is_some_and(|test| {
            test.walk().take(8).any(|part| part.text() == "__name__" || part.chain().take(2).eq(["main", "require"]))
        }),
        _ => up.is(Kind::Function, "main"),
    };
    let is_script = || {
        let is_for_runner = |part: Node| {
            part.is_test() || js_test_call(part).is_some() || matches!(part.text(), "exports" | "pytest" | "assert")
        };
        matches!(code.language, Language::Python | Language::JavaScript)
            && node.function().is_none()
            && code.once("is a script", code.root, || !code.root.walk().any(is_for_runner))
    };
    node.ancestors().any(is_entry) || is_script()
}

enum Role {
    Test,
    /// A closure that its caller runs and waits for.
    Inline,
    Helper,
    Background,
}

fn role<'a>(code: &Code<'a>, function: Node<'a>) -> Role {
    let by_name = !matches!(code.language, Language::Rust | Language::JavaScript)
        && function.text().get(..4).is_some_and(|start| start.eq_ignore_ascii_case("test"))
        && function.function().is_none();
    if by_name || is_test_function(function) {
        return Role::Test;
    }
    if let Some(call) = function.passed_to().filter(|_| function.parent().is_some_and(|up| up.kind() == Kind::Call)) {
        // In Go, a closure that is handed the test is part of it.
        let takes_test =
            code.language == Language::Go && function.params().next().is_some_and(|first| first.text() == "t");
        return if takes_test || runs_inline(call) || (code.language == Language::Kotlin && wraps_test(call)) {
            Role::Inline
        } else {
            Role::Background
        };
    }
    let parent = function.parent();
    let awaited = parent.is_some_and(|up| up.is(Kind::Unary, "await"));
    let invoked = function
        .called()
        .and_then(Node::parent)
        .is_some_and(|up| up.kind() == Kind::Block || matches!(up.text(), "await" | "defer"));
    if awaited || invoked {
        return Role::Inline;
    }
    let owner = function.ancestors().find(|up| matches!(up.kind(), Kind::Class | Kind::Function));
    let is_double = |class: Node| {
        let anonymous = code.language.is_jvm() && class.text().is_empty();
        class.text() == "for"
            || anonymous
            || class.function().is_some()
            || (mentions(class.text(), STAND_INS) && !mentions(class.text(), &["test"]) && !prepares(function))
    };
    let uses = code.variable_of(function).map_or(&[][..], |variable| &variable.uses);
    // A function that is handed to something else, or started and not awaited, runs on its own.
    let is_waited_for = |&read: &Node| {
        read.called().is_some_and(|call| {
            let started =
                call.passed_to().is_some_and(starts_task) || call.parent().is_some_and(|up| up.text() == "go");
            !started && call.function().is_none_or(|caller| caller.passed_to().is_none_or(runs_inline))
        })
    };
    let hidden = function_name(function).is_empty() || parent.is_some_and(|up| up.kind() == Kind::Pair);
    let unused_closure = uses.is_empty() && owner.is_some_and(|owner| owner.kind() == Kind::Function);
    let doubled = owner.is_some_and(|owner| owner.kind() == Kind::Class && is_double(owner));
    if hidden || unused_closure || doubled || !(uses.is_empty() || uses.iter().take(16).any(is_waited_for)) {
        return Role::Background;
    }
    Role::Helper
}

const STAND_INS: &[&str] =
    &["slow", "fake", "mock", "stub", "dummy", "handle", "worker", "simulat", "delayed", "servehttp"];

/// `start_mock_server` waits for a stand-in, and is not one.
fn prepares(function: Node) -> bool {
    let name = function_name(function).trim_start_matches('_').to_ascii_lowercase();
    let verbs = [
        "start", "spawn", "launch", "boot", "setup", "set_up", "with", "new", "make", "wait", "settle", "let", "give",
        "stop", "restart",
    ];
    verbs.iter().any(|verb| name.starts_with(verb))
}

/// A helper that sleeps before it has done anything has nothing to wait for, unless sleeping is all that it does.
fn stands_in_for_work<'a>(code: &Code<'a>, helper: Node<'a>, wait: Node<'a>) -> bool {
    let statement = wait.statement();
    let is_first = statement.previous_sibling().is_none_or(|before| before.kind() == Kind::Text)
        && statement.parent().and_then(Node::parent) == Some(helper);
    let is_fixture = helper.attrs().any(|attr| attr.name() == "fixture");
    let is_entry = helper
        .attrs()
        .any(|attr| matches!(attr.name(), "task" | "shared_task" | "route" | "get" | "post" | "Override"));
    let waits = mentions(function_name(helper), &["wait", "settle", "sleep", "pause", "flush", "drain"]);
    let named = (mentions(function_name(helper), STAND_INS) && !prepares(helper) && !waits)
        || matches!(helper.text(), "main" | "run" | "Read" | "Write");
    !is_fixture
        && (is_entry
            || named
            || (is_first && statement.next_sibling().is_some() && !waits && !code.checked_after(wait, helper)))
}

fn starts_task(call: Node) -> bool {
    mentions(call.name(), &["spawn", "task", "future", "gather", "submit", "wait", "timeout", "pin", "append", "push"])
}

fn runs_inline(call: Node) -> bool {
    js_test_call(call).is_some()
        || matches!(
            call.name(),
            "block_on"
                | "join"
                | "try_join"
                | "run_until"
                | "run_until_complete"
                | "run"
                | "scope"
                | "for_each"
                | "forEach"
                | "repeat"
                | "act"
                | "Run"
                | "It"
                | "Describe"
                | "Context"
                | "When"
                | "BeforeEach"
                | "Convey"
                | "step"
                | "use"
                | "runBlocking"
                | "runTest"
                | "coroutineScope"
                | "withContext"
                | "assertDoesNotThrow"
                | "should"
                | "Test"
        )
        // Helpers such as `withServer(…)`, and Kotest's `"title" { … }`.
        || (call.receiver().is_none() && call.name().starts_with("with"))
        || call.child(0).is_some_and(|title| title.kind() == Kind::Text)
}
