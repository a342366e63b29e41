//! Timeouts that cannot fire, because what they wait for is already there, or whose firing the test expects.

use super::{names_a_wait, starts_with_verb};
use crate::Language;
use crate::code::{Code, Variable, says};
use crate::syntax::{Kind, Node};

pub(in crate::rules) fn is_harmless<'a>(code: &Code<'a>, call: Node<'a>) -> bool {
    match code.language {
        Language::Rust => waits_on_itself(code, call),
        Language::Python => {
            was_supplied(code, call).or_else(|| is_uncontended(code, call)).or_else(|| expects_nothing(code, call))
        }
        Language::Go => has_arrived(code, call)
            .or_else(|| is_never_consulted(code, call))
            .or_else(|| needs_no_goroutine(code, call)),
        Language::Java | Language::Kotlin => runs_on_one_thread(code, call).or_else(|| follows_a_wait(call)),
        Language::JavaScript => None,
    }
    .or_else(|| was_completed(call))
    .is_some()
}

/// The test has itself just completed the future, or opened the latch, that it waits for.
fn was_completed(wait: Node) -> Option<()> {
    let subject = wait.receiver()?.only(Kind::Name)?.text();
    let earlier = std::iter::successors(wait.statement().previous_sibling(), |it| it.previous_sibling());
    let mut calls = earlier.take(4).filter(|it| it.receiver().is_some_and(|on| on.is(Kind::Name, subject)));
    let completes = |name: &str| {
        says(name, &["complete ", "success ", "succeed "])
            || matches!(name, "countDown" | "set_result" | "set" | "release" | "offer")
            || (matches!(name, "put" | "add") && wait.language().is_jvm())
    };
    calls.any(|call| completes(call.name())).then_some(())
}

/// Of two latches that one event opens, only the first needs any time.
fn follows_a_wait(wait: Node) -> Option<()> {
    let before = wait.statement().previous_sibling().filter(|_| wait.name() == "await")?;
    before.calls().take(8).any(|call| call.name() == "await" && call.arg(1).is_some()).then_some(())
}

/// A latch that only the test's own lambdas open, in a test that shows no sign of another thread.
fn runs_on_one_thread<'a>(code: &Code<'a>, wait: Node<'a>) -> Option<()> {
    #[rustfmt::skip]
    const ELSEWHERE: &[&str] = &[
        "thread", "exec", "submit", "schedul", "async", "start", "pool", "timer", "launch", "dispatch", "parallel",
        "interval", "server", "client", "connect", "send", "publish", "post", "watch", "worker", "background",
    ];
    let (latch, test) = (code.variable(wait.receiver().filter(|_| wait.name() == "await")?)?, wait.function()?);
    let is_own = test.contains(latch.declared) && latch.uses.iter().all(|read| read.passed_to().is_none());
    let is_sign = |part: Node| part.kind() != Kind::Text && says(part.text(), ELSEWHERE);
    (is_own && !test.walk().take_while(|part| part.id < wait.id).any(is_sign)).then_some(())
}

/// A lock or channel that the test makes and hands to no one: no other thread or task can be late.
fn waits_on_itself<'a>(code: &Code<'a>, call: Node<'a>) -> Option<()> {
    const PRIMITIVES: &[&str] =
        &["Mutex", "RwLock", "Semaphore", "Notify", "channel", "unbounded_channel", "sync_channel"];
    let awaited = call.arg(1).filter(|_| call.name().starts_with("timeout")).unwrap_or(call);
    let declared = code.variable(awaited.receiver().unwrap_or(awaited))?.declared;
    let binding = declared.ancestors().take(2).find(|up| up.kind() == Kind::Let)?;
    binding.child(1)?.chain().take(2).any(|name| PRIMITIVES.contains(&name)).then_some(())?;
    let stays_here = |variable: &Variable<'a>| {
        variable.uses.iter().take(64).all(|&read| {
            let is_kept = read.method_call().is_some_and(|it| !matches!(it.name(), "clone" | "subscribe"));
            let is_dropped = read.passed_to().is_some_and(|it| it.name() == "drop");
            read.function() == call.function() && (is_kept || is_dropped || read == awaited)
        })
    };
    binding.child(0)?.walk().filter_map(|name| code.variable(name)).all(stays_here).then_some(())
}

/// The test has sent on or closed the channel of another arm, or has waited until the receiver has something pending.
fn has_arrived<'a>(code: &Code<'a>, wait: Node<'a>) -> Option<()> {
    let earlier = |subject: Node<'a>| {
        let uses = code.variable(subject).map_or(&[][..], |variable| &variable.uses).iter().take(64).copied();
        uses.filter(move |read| read.id < subject.id && read.function() == wait.function())
    };
    let has = if wait.kind() == Kind::Arm {
        let mut channels = wait
            .parent()?
            .children()
            .filter_map(|arm| arm.child(0)?.walk().find(|it| it.is(Kind::Unary, "<-"))?.child(0));
        let is_filled = |read: Node| {
            read.passed_to().is_some_and(|it| it.name() == "close")
                || read.parent().is_some_and(|up| up.is(Kind::Binary, "|") && up.child(0) == Some(read))
        };
        channels.any(|channel| earlier(channel).next_back().is_some_and(is_filled))
    } else {
        let mut helpers = earlier(wait.receiver()?).filter_map(Node::passed_to);
        helpers.any(|helper| says(helper.name(), &["pending", "buffered", "queued"]))
    };
    has.then_some(())
}

/// A test that starts no goroutine, and receives from what a plain call can have made ready: an object's own `Done` or
/// `Err` channel, or one with a buffer.
fn needs_no_goroutine<'a>(code: &Code<'a>, wait: Node<'a>) -> Option<()> {
    let can_be_ready = |channel: Node<'a>| match channel.kind() {
        Kind::Name => {
            let made = code.follow(channel);
            made.name() == "make" && made.args().last().is_some_and(|size| code.number(size).is_some())
        }
        _ => says(channel.name(), &["done", "err ", "close", "quit"]),
    };
    let receives = |arm: Node<'a>| {
        let receive = arm.child(0).and_then(|event| event.walk().find(|part| part.is(Kind::Unary, "<-")));
        receive.and_then(|it| it.child(0)).is_some_and(can_be_ready)
    };
    let is_ready = match wait.kind() {
        Kind::Arm => wait.parent()?.children().filter(|&arm| arm != wait).all(receives),
        _ => wait.arg(0).filter(|first| first.kind() == Kind::Call).is_some_and(can_be_ready),
    };
    let starts_one = |part: Node| part.is(Kind::Unary, "go") || part.name() == "Go";
    (is_ready && !wait.function()?.walk().any(starts_one)).then_some(())
}

/// A context can only run out in a call that waits, and many take one that do not.
fn is_never_consulted<'a>(code: &Code<'a>, call: Node<'a>) -> Option<()> {
    #[rustfmt::skip]
    const VERBS: &[&str] = &[
        "do", "get", "put", "post", "delete", "list", "create", "update", "send", "query", "exec", "ping", "call",
        "invoke", "run", "sync", "drain", "stop", "close", "shutdown", "acquire", "lock", "watch",
    ];
    code.is(call, &["context.WithTimeout", "context.WithDeadline"]).then_some(())?;
    // A call that gives a channel leaves the waiting to its caller.
    let gives_channel = |user: &Node<'a>| {
        let result = code.target_of(*user).and_then(|results| code.variable(results.child(0)?));
        let is_received = |read: &Node| read.parent().is_some_and(|up| up.is(Kind::Unary, "<-"));
        result.is_some_and(|result| result.uses.iter().take(16).any(is_received))
    };
    let waits = |read: &Node<'a>| {
        read.method_call().is_some()
            || read.passed_to().filter(|user| !gives_channel(user)).is_some_and(|user| {
                let mut names = [user.name()].into_iter().chain(user.passed_to().map(Node::name));
                user.name().contains("Request") || names.any(|name| names_a_wait(name) || starts_with_verb(name, VERBS))
            })
    };
    (!code.variable(code.target_of(call)?.child(0)?)?.reads_of(call).iter().take(16).any(waits)).then_some(())
}

/// A Python lock that the test makes and hands to no one.
fn is_uncontended<'a>(code: &Code<'a>, call: Node<'a>) -> Option<()> {
    let lock = call.receiver().filter(|_| call.name() == "acquire")?;
    let stays_here = |read: &Node| read.method_call().is_some() && read.function() == call.function();
    let is_made_here = says(code.follow(lock).unwrapped().only(Kind::Call)?.name(), &["lock", "rlock", "semaphore"]);
    (is_made_here && code.variable(lock)?.uses.iter().take(64).all(stays_here)).then_some(())
}

/// The test itself has filled the queue, or set the event, before it waits.
fn was_supplied<'a>(code: &Code<'a>, call: Node<'a>) -> Option<()> {
    // A queue between processes hands its items to a thread first.
    const IN_PROCESS: &[&str] = &[
        "queue.Queue",
        "queue.SimpleQueue",
        "queue.LifoQueue",
        "queue.PriorityQueue",
        "asyncio.Queue",
        "threading.Event",
        "asyncio.Event",
    ];
    let wait = call.arg(0).filter(|_| call.name() == "wait_for").unwrap_or(call);
    let subject = wait.receiver()?;
    code.is(code.follow(subject), IN_PROCESS).then_some(())?;
    let earlier = code.variable(subject)?.uses.iter().take(64).filter(|read| read.id < wait.id);
    let calls = earlier.filter_map(|read| read.method_call()).filter(|it| it.function() == call.function());
    let supplies: i32 = calls
        .map(|earlier| match earlier.name() {
            "put" | "put_nowait" | "set" => 1,
            "get" | "get_nowait" | "clear" => -1,
            _ => 0,
        })
        .sum();
    (supplies > 0).then_some(())
}

/// `assert tray.get(timeout=0.02) is None`, or a future that is awaited where it must fail.
fn expects_nothing<'a>(code: &Code<'a>, call: Node<'a>) -> Option<()> {
    let is_expected =
        |read: &Node<'a>| read.parent().is_some_and(|up| up.text() == "await") && !code.raises_to_test(*read);
    let fails_later = || code.bound_to(call).is_some_and(|future| future.uses.iter().take(8).any(is_expected));
    (matches!(call.name(), "get" | "result") && (needs_value(code, call) == Some(false) || fails_later())).then_some(())
}

/// `true` if the test demands something of a Python call's result, and `false` if it demands that there be none.
pub(super) fn needs_value<'a>(code: &Code<'a>, call: Node<'a>) -> Option<bool> {
    let result = call.parent().filter(|up| up.is(Kind::Unary, "await")).unwrap_or(call);
    let read = match code.bound_to(result) {
        Some(variable) => *variable.reads_of(result).iter().find(|read| read.id > result.id)?,
        None => result,
    };
    if let Some((truth, _)) = code.demanded(read) {
        return Some(truth);
    }
    let check = code.check(read.statement()).filter(|check| check.is_equality())?;
    let other = check.operands.iter().find(|operand| !operand.contains(read))?;
    let is_empty = matches!(other.text(), "None" | "False" | "0")
        || (matches!(other.kind(), Kind::List | Kind::Record) && other.child(0).is_none())
        || other.is(Kind::Text, "");
    Some(!is_empty)
}
