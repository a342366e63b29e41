use super::{Hit, flow, sleep_purpose, spell};
use crate::code::{Clock, Code, Value, is_test_function};
use crate::rule::Definition;
use crate::style::Style;
use crate::syntax::{Kind, Node};
use crate::{Language, Level, Rule};

pub(super) const RULE: Definition = Definition {
    id: "fixed-sleep",
    level: Level::Warning,
    summary: "A real sleep that stands in for synchronisation.",
    why: "The test passes only if the other work ends before the sleep does, and on a busy machine it will not.",
    silent: "virtual time, a sleep in a loop that ends on a condition, and one that the test never waits for or that \
             plays slow work. Also a sleep that only lets time pass (for an expiry, a measurement, pacing or jitter), \
             comes before a real wait or a check that nothing happened, or ends the test; and one before a connection \
             to a socket that the test has already bound. A helper that passes its argument on is reported where it is \
             called.",
    bad: "worker.start();\nthread::sleep(Duration::from_millis(50));\nassert!(worker.is_done());",
    good: "worker.start().join().unwrap();\nassert!(worker.is_done());",
    advice: &[
        (Style::Rust, "join the thread or receive from a channel, or poll with `deflake::eventually`"),
        (Style::Tokio, "await the task or a channel, or pause the clock with `#[tokio::test(start_paused = true)]`"),
        (Style::AsyncRust, "await the task or a channel, or poll the condition under a long deadline"),
        (
            Style::Python,
            "wait on a `threading.Event`, a future or `join()`, or poll the condition under a long deadline",
        ),
        (Style::AsyncPython, "await the task or an event, or poll the condition under a long deadline"),
        (
            Style::Go,
            "wait on a channel or `sync.WaitGroup`, poll the condition under a long deadline, or use `testing/synctest`",
        ),
        (Style::JavaScript, "await the event itself, or poll the condition under a long deadline"),
        (Style::Vitest, "await the event itself, poll with `vi.waitFor` or `expect.poll`, or advance fake timers"),
        (Style::Jest, "await the event itself, or advance fake timers with `jest.advanceTimersByTimeAsync`"),
        (Style::NodeTest, "await the event with `events.once`, poll with `t.waitFor`, or advance `t.mock.timers`"),
        (
            Style::Playwright,
            "use an assertion that waits, such as `await expect(locator).toBeVisible()`, or `expect.poll`",
        ),
        (
            Style::Cypress,
            "wait for the request with `cy.intercept` and an alias, or assert with `.should(..)`, which waits",
        ),
        (Style::Jvm, "wait on a `CountDownLatch` or a future, or poll with Awaitility's `await().until(..)`"),
        (Style::Coroutines, "join the job or await a `CompletableDeferred`, or run on virtual time with `runTest`"),
    ],
    check: |code, node, _| check(code, node),
    is_rust_trigger: |word, _| {
        word.starts_with("sleep") || matches!(word, "Delay" | "delay_for" | "pause" | "start_paused" | "turmoil")
    },
};

/// A longer sleep is there to park a task for good.
const PARKS_MS: f64 = 100_000.0;

fn check<'a>(code: &Code<'a>, call: Node<'a>) -> Option<Hit> {
    let sleep = code.sleep(call)?;
    let site = sleep.future.unwrap_or(call);
    let length = sleep.length?;
    let millis = code.millis(length, sleep.unit);
    let parks = millis.is_some_and(|millis| millis <= 0.0 || millis >= PARKS_MS)
        || matches!(length.name(), "MAX" | "MAX_VALUE");
    let is_macro_argument = length.walk().any(|part| part.text().starts_with('$'));
    if parks || is_macro_argument || sleep.future.is_some_and(|future| !is_awaited(code, future)) {
        return None;
    }
    if code.is_faked(site, sleep.clock) || flow::polls(code, site) || is_timed(code, site) {
        return None;
    }
    let takes_length = |function: Node<'a>| {
        function.kind() == Kind::Function
            && code.param_in(length, function).is_some()
            && !is_test_function(function)
            && !function.text().starts_with("test")
    };
    if site.ancestors().any(takes_length) {
        return None;
    }
    if !flow::on_test_path(code, site) && !observes_from_task(code, site) {
        return None;
    }
    let message = match millis {
        Some(millis) => format!("a fixed {} sleep stands in for synchronisation", spell(millis)),
        None => "a fixed sleep stands in for synchronisation".to_owned(),
    };
    let is_needed = sleep_purpose::synchronises(code, site, &sleep, millis)
        && !(sleep.clock == Clock::Timer && flow::in_unknown_wrapper(code, site))
        && !flow::in_program(code, site);
    Some(Hit::at(Rule::FixedSleep, site, message).lasting(millis).doubtful_if(!is_needed))
}

fn is_awaited<'a>(code: &Code<'a>, future: Node<'a>) -> bool {
    let Some(parent) = future.parent() else { return false };
    match (parent.kind(), parent.text()) {
        (Kind::Unary, "await") => true,
        (Kind::Unary, "<-") => !is_select_event(parent),
        (Kind::Member, "then") => {
            let user = parent.called().and_then(Node::parent);
            user.is_some_and(|user| matches!(user.kind(), Kind::Jump | Kind::Unary))
        }
        (Kind::Call, _) => matches!(parent.name(), "block_on" | "run_until_complete"),
        // `const settle = () => new Promise(…)`, which its callers await.
        (Kind::Function, _) | (Kind::Jump, "return") if code.language == Language::JavaScript => {
            future.function().and_then(|helper| code.variable_of(helper)).is_some()
        }
        _ => false,
    }
}

/// In a task of its own, a sleep is synchronisation if the task then looks at what others have done.
fn observes_from_task<'a>(code: &Code<'a>, site: Node<'a>) -> bool {
    let is_task = |task: Node| {
        let starter = task.passed_to().map_or("", Node::name);
        starter.contains("spawn")
            || starter == "Thread"
            || task.called().and_then(Node::parent).is_some_and(|up| up.text() == "go")
    };
    let observes = |next: Node<'a>| {
        let acts = next.walk().take(64).any(|part| matches!(part.name(), "send" | "try_send" | "recv"));
        code.checked_after(site, next) && !code.fails(next) && !acts
    };
    site.function().is_some_and(is_task) && site.statement().next_sibling().is_some_and(observes)
}

fn is_select_event(receive: Node) -> bool {
    receive.ancestors().take_while(|up| up.kind() != Kind::Block).any(|up| up.kind() == Kind::Arm)
}

/// Between two clock readings, the sleep is itself what the test measures.
fn is_timed<'a>(code: &Code<'a>, site: Node<'a>) -> bool {
    let has = |statement: Option<Node<'a>>, wanted: fn(&Value) -> bool| {
        statement.is_some_and(|statement| {
            statement.walk().take(32).any(|part| code.value(part).as_ref().is_some_and(wanted))
        })
    };
    let statement = site.statement();
    has(statement.previous_sibling().filter(|before| before.end() - before.id < 10), |value| {
        matches!(value, Value::Time(..))
    }) && statement.next_sibling().is_some_and(|next| {
        let rereads =
            || code.checked_after(site, next) && next.walk().take(32).any(|part| code.reading(part).is_some());
        has(Some(next), |value| matches!(value, Value::Elapsed(_))) || rereads()
    })
}
