//! The part of `fixed-sleep` that asks what a sleep is for. Only one whose end is taken as proof that other work is
//! done can fail a test by being too short.

use crate::code::{Clock, Code, Sleep, Value, mentions, says};
use crate::syntax::{Kind, Node};
use crate::{Language, Relation};

/// These, anywhere in a test, show that it is about the passing of time.
const AGEING: &[&str] = &[
    "expir", "ttl", "stale", "elaps", "backoff", "mtime", "idle", "cooldown", "refill", "decay", "age ", "maxage",
    "uptime",
];
/// These do so in a test's name, the sleep's length or its comment.
const TIMING: &[&str] = &[
    "timeout",
    "timed",
    "times ",
    "timestamp",
    "deadline",
    "clock",
    "duration",
    "latency",
    "window",
    "rate ",
    "throttl",
    "debounc",
    "advanc",
    "older",
    "simulat",
    "jitter",
    "rand",
    "probab",
    "chance",
    "pacing",
];
/// In a comment or a failure's message.
const DENIAL: &[&str] = &["no ", "not ", "never", "nothing", "still", "shouldn", "doesn", "didn", "won ", "isn "];
/// What a test counts to see that nothing happened.
const EVENTS: &[&str] = &[
    "call",
    "fired",
    "invoked",
    "done",
    "finished",
    "complete",
    "received",
    "recv",
    "ran ",
    "sent",
    "event",
    "message",
    "msg",
    "err",
    "fail",
    "trigger",
    "resolved",
    "settled",
    "ready",
    "executed",
    "log",
    "warn",
    "exception",
    "emitted",
];
const STARTS: &[&str] = &[
    "spawn",
    "start",
    "serve",
    "listen",
    "launch",
    "thread",
    "popen",
    "process",
    "run",
    "boot",
    "restart",
    "subscribe",
];
const STOPS: &[&str] = &["stop", "close", "shutdown", "cancel", "kill", "terminate", "drop", "abort", "destroy"];
const REMOVES: &[&str] =
    &["clear", "remove", "delete", "release", "disconnect", "unsub", "unregister", "flush", "end "];

/// On an event loop so short a sleep only lets the tasks that are ready run.
const YIELDS_MS: f64 = 10.0;
/// This only lets a clock tick.
const TICKS_MS: f64 = 1.0;

pub(super) fn synchronises<'a>(code: &Code<'a>, site: Node<'a>, sleep: &Sleep<'a>, millis: Option<f64>) -> bool {
    let on_event_loop = sleep.clock == Clock::Timer && code.language != Language::Go;
    let least = if on_event_loop { YIELDS_MS } else { TICKS_MS };
    if millis.is_some_and(|millis| millis <= least || outlasts_timer(millis)) || lets_time_pass(code, site, sleep) {
        return false;
    }
    // Go also polls with `goto`.
    if site.function().is_some_and(|it| code.once("jumps", it, || it.walk().any(|part| part.is(Kind::Name, "goto")))) {
        return false;
    }
    // `setTimeout(() => { expect(..) }, n)`
    if let Some(later) =
        site.arg(0).and_then(|callback| callback.only(Kind::Function)).filter(|_| sleep.future.is_none())
    {
        return matches!(sequel(code, site, later.statements()), Sequel::Checks);
    }
    is_relied_on(code, site, 2)
}

/// No one waits 10 s, or 1.1 s, for work to end.
fn outlasts_timer(millis: f64) -> bool {
    millis >= 10_000.0 || (millis > 1000.0 && millis.round() % 500.0 != 0.0)
}

fn is_relied_on<'a>(code: &Code<'a>, site: Node<'a>, callers: u8) -> bool {
    let after_start = || site.statement().previous_sibling().is_some_and(|before| does(before, STARTS));
    match sequel(code, site, following(site)) {
        Sequel::Checks => true,
        Sequel::Acts(action) => {
            after_start() && does(action, &["connect", "dial", "client", "request", "fetch", "http"])
        }
        Sequel::NeedsNothing => false,
        Sequel::Ends => {
            let Some(helper) = site.owner().filter(|it| !it.is_test() && !ends_tests(*it)) else { return false };
            let uses = code.variable_of(helper).map_or(&[][..], |variable| &variable.uses);
            let mut calls = uses.iter().take(16).filter_map(|read| read.called());
            let in_loop = site.local_ancestors().any(|up| up.kind() == Kind::Loop);
            let starts =
                after_start() || (says(helper.title(), STARTS) && site.statement().previous_sibling().is_some());
            !in_loop && (starts || (callers > 0 && calls.any(|call| is_relied_on(code, call, callers - 1))))
        }
    }
}

fn lets_time_pass<'a>(code: &Code<'a>, site: Node<'a>, sleep: &Sleep<'a>) -> bool {
    let is_of_time = |text: &str| says(text, AGEING) || says(text, TIMING);
    let length = sleep.length.into_iter().flat_map(|it| it.walk().take(32)).flat_map(|it| [it, code.follow(it)]);
    let is_about_ageing = |owner: Node<'a>| {
        let ages =
            |part: Node| part.text().len() < 200 && (says(part.text(), AGEING) || mentions(part.text(), &["expir"]));
        let is_benchmark = owner.params().any(|param| param.text() == "b") && code.language == Language::Go;
        is_benchmark || is_of_time(owner.title()) || code.once("ages", owner, || owner.walk().take(2000).any(ages))
    };
    length.into_iter().any(|part| part.chain().any(|name| name != "Duration" && is_of_time(name)))
        || is_of_time(&comment(site))
        || site.owner().is_some_and(is_about_ageing)
}

/// What comes after a sleep.
enum Sequel<'a> {
    /// A check that something has happened.
    Checks,
    /// A real wait, a measurement, or a check that nothing happened.
    NeedsNothing,
    Acts(Node<'a>),
    Ends,
}

fn sequel<'a>(code: &Code<'a>, site: Node<'a>, statements: Vec<Node<'a>>) -> Sequel<'a> {
    let (mut first_action, mut saw_absence) = (None, false);
    for statement in statements {
        let parts = || statement.walk().take(200).filter(|part| part.function() == statement.function());
        if parts().any(|part| waits(code, part) || matches!(code.value(part), Some(Value::Elapsed(_)))) {
            return Sequel::NeedsNothing;
        }
        let checks_error = parts().any(|part| part.is(Kind::Name, "err")) && parts().all(|part| !is_lookup(part));
        let asserts = parts().any(|part| code.is_check(part) || is_kotlin_check(part)) && !checks_error;
        match statement.kind() {
            // It expects an error from work that it has just cut short, however far that had come.
            _ if asserts && first_action.is_some_and(|it| does(it, &["abort", "cancel"])) => {
                return Sequel::NeedsNothing;
            }
            _ if asserts && denies(code, site, statement) => saw_absence = true,
            _ if asserts => return Sequel::Checks,
            Kind::Jump => break,
            // What follows in a fixture runs after the test.
            Kind::Unary if statement.written().starts_with("yield") => break,
            _ if is_aside(statement) || parts().all(|part| part.kind() != Kind::Call) => {}
            // Looking is not acting, if a check follows.
            _ if !saw_absence && (checks_error || binds(statement) || does(statement, STOPS)) => {
                first_action = first_action.or(Some(statement));
            }
            _ if saw_absence => return Sequel::NeedsNothing,
            _ => return Sequel::Acts(first_action.unwrap_or(statement)),
        }
    }
    if saw_absence { Sequel::NeedsNothing } else { first_action.map_or(Sequel::Ends, Sequel::Acts) }
}

/// The next few statements that run, into blocks and out of them. The end of a loop's body is the end.
fn following(site: Node<'_>) -> Vec<Node<'_>> {
    fn unfold<'a>(statement: Node<'a>, into: &mut Vec<Node<'a>>) {
        let inner = match statement.kind() {
            Kind::Block => Some(statement),
            Kind::With if !statement.children().any(|it| says(it.name(), &["raises", "assert"])) => {
                Some(statement.body())
            }
            Kind::Try => statement.child(0),
            _ => None,
        };
        match inner.and_then(|inner| inner.only(Kind::Block)) {
            Some(block) => block.children().take(8).for_each(|it| unfold(it, into)),
            None => into.push(statement),
        }
    }
    let mut statements = Vec::new();
    let outward = std::iter::once(site).chain(site.local_ancestors()).take_while(|up| up.kind() != Kind::Loop);
    for statement in outward.filter(|it| it.parent().is_some_and(|up| up.kind() == Kind::Block)) {
        statement.later_statements().take(8).for_each(|later| unfold(later, &mut statements));
    }
    statements.truncate(8);
    statements
}

fn waits<'a>(code: &Code<'a>, part: Node<'a>) -> bool {
    const WAITS: &[&str] = &["wait", "await", "eventually", "until", "timeout", "gather", "communicate"];
    let name = part.name();
    match part.kind() {
        Kind::Loop => {
            part.text() != "each" && part.child(2).is_none() || part.calls().any(|it| code.sleep(it).is_some())
        }
        Kind::Select => !part.children().any(|arm| arm.span().len() > 6 && arm.written().starts_with("default")),
        Kind::Unary => part.text() == "<-" && part.local_ancestors().all(|up| up.kind() != Kind::Select),
        Kind::Pair => says(part.text(), &["timeout"]),
        Kind::Call => {
            let is_bare = part.arg(0).is_none_or(|arg| code.millis(arg, 1.0).is_some());
            says(name, WAITS)
                || name.starts_with("findBy")
                // A helper that expects a message reads until it comes.
                || (name.starts_with("expect") && name != "expect")
                || code.local_callee(part).is_some_and(|helper| code.once("waits", helper, || helper.walk().take(200).any(|it| waits(code, it))))
                || (matches!(name, "join" | "recv" | "result" | "next" | "take" | "accept") && is_bare)
                || (name == "poll" && part.chain().last() == Some("expect"))
                || part.args().any(|arg| matches!(code.value(arg), Some(Value::Duration(_))))
                || code.sleep(part).is_some()
        }
        _ => false,
    }
}

/// Whether this check says that nothing has happened.
fn denies<'a>(code: &Code<'a>, site: Node<'a>, statement: Node<'a>) -> bool {
    let parts = || statement.walk().take(200);
    let earlier = || std::iter::successors(site.statement().previous_sibling(), |it| it.previous_sibling());
    let is_said = || says(&comment(site), DENIAL) || says(&comment(statement), DENIAL);
    let is_repeated =
        || earlier().take(16).any(|before| before.walk().map(Node::text).eq(statement.walk().map(Node::text)));
    let is_pending = || parts().any(|part| part.text().eq_ignore_ascii_case("pending") && part.kind() != Kind::Member);
    // Nothing is also what is left once something has been taken away, which the test or a comment then says.
    let awaits_removal = || {
        let removes = !comment(site).is_empty() || earlier().take(3).any(|it| does(it, STOPS) || does(it, REMOVES));
        removes && !parts().any(|part| part.kind() != Kind::Text && says(part.text(), EVENTS))
    };
    is_said() || is_repeated() || is_pending() || (demands_nothing(code, statement) && !awaits_removal())
}

/// Whether a check demands zero, none, false or empty.
fn demands_nothing<'a>(code: &Code<'a>, statement: Node<'a>) -> bool {
    let is_none = |value: &Node| {
        matches!(value.text(), "0" | "None" | "null" | "nil" | "undefined" | "false" | "False")
            || (value.kind() == Kind::List && value.child(0).is_none())
    };
    let Some(check) = code.checks(statement).into_iter().next().filter(|it| it.relation != Relation::Other) else {
        return does(statement, &["not ", "no ", "never", "false", "empty", "zero", "nil ", "null", "undefined"])
            || statement.walk().take(200).any(|part| is_none(&part));
    };
    match check.relation {
        Relation::Truth if check.holds => does(statement, &["empty", "none", "pending", "err "]),
        Relation::Truth | Relation::Called | Relation::In => !check.holds,
        Relation::IsNone => check.holds,
        Relation::Greater | Relation::AtLeast if check.holds => false,
        _ => (check.holds || check.relation == Relation::Greater) && check.operands.iter().any(is_none),
    }
}

/// Whether a statement starts a goroutine, or names something with one of these words.
fn does(statement: Node, words: &[&str]) -> bool {
    statement.walk().take(64).any(|part| match part.kind() {
        Kind::Unary => part.text() == "go" && words == STARTS,
        Kind::Call => part.child(0).is_some_and(|callee| says(callee.text(), words)),
        Kind::Member => says(part.text(), words),
        _ => false,
    })
}

fn binds(statement: Node) -> bool {
    let binding = statement.only(Kind::Group).and_then(|group| group.child(0)).unwrap_or(statement);
    let is_kept = |name: Node| name.kind() == Kind::Name && !matches!(name.text(), "_" | "err");
    matches!(binding.kind(), Kind::Let | Kind::Assign) && binding.child(0).is_some_and(|it| it.walk().any(is_kept))
}

fn is_kotlin_check(call: Node) -> bool {
    call.language() == Language::Kotlin && call.kind() == Kind::Call && call.name() == "check"
}

fn is_lookup(part: Node) -> bool {
    part.kind() == Kind::Number || part.name() == "len"
}

/// Logging and locking.
fn is_aside(statement: Node) -> bool {
    statement
        .chain()
        .take(3)
        .any(|name| says(name, &["log ", "logf", "logg", "print", "console", "lock", "unlock", "rlock", "runlock"]))
}

fn ends_tests(function: Node) -> bool {
    says(function.title(), &["after", "tear", "clean"]) || says(function.title(), STOPS)
}

/// The comments on a statement's first line and just above it.
fn comment(node: Node) -> String {
    let (source, start) = (node.source(), node.statement().span().start);
    let (Some(before), Some(after)) = (source.get(..start), source.get(start..)) else { return String::new() };
    let above = before.rsplit('\n').skip(1).take(4).map(str::trim).take_while(|line| line.starts_with(['#', '/']));
    let line = after.lines().next().unwrap_or_default();
    let beside = line.split_once(" # ").or_else(|| line.split_once(" //")).map(|(_, comment)| comment);
    above.chain(beside).collect::<Vec<_>>().join(" ")
}
