//! Calls that sleep: each language's own, and the helpers that wrap them.

use super::Clock::{self, Blocking, Timer};
use super::{Code, Export, Origin, Value, function_name, is_test_function, js_test_call};
use crate::Language;
use crate::syntax::{Kind, Node};

pub struct Sleep<'a> {
    /// The expression that must be awaited, for a sleep that does not block.
    pub future: Option<Node<'a>>,
    pub clock: Clock,
    pub length: Option<Node<'a>>,
    /// Milliseconds in each 1 of a length given as a bare number.
    pub unit: f64,
}

/// A function that sleeps for as long as one of its parameters says.
#[derive(Clone, Copy)]
pub struct Wrapper {
    param: usize,
    unit: f64,
    clock: Clock,
    awaited: bool,
}

/// The path, the clock, and the milliseconds in a bare number.
type Sleeps = &'static [(&'static str, (Clock, f64))];

const RUST: Sleeps = &[
    ("std.thread.sleep", (Blocking, 1.0)),
    ("std.thread.sleep_ms", (Blocking, 1.0)),
    ("std.thread.sleep_until", (Blocking, 1.0)),
    ("spin_sleep.sleep", (Blocking, 1.0)),
    ("tokio.time.sleep", (Timer, 1.0)),
    ("tokio.time.sleep_until", (Timer, 1.0)),
    ("tokio.time.delay_for", (Timer, 1.0)),
    ("async_std.task.sleep", (Timer, 1.0)),
    ("async_io.Timer.after", (Timer, 1.0)),
    ("smol.Timer.after", (Timer, 1.0)),
    ("futures_timer.Delay.new", (Timer, 1.0)),
    ("actix_rt.time.sleep", (Timer, 1.0)),
    ("actix_web.rt.time.sleep", (Timer, 1.0)),
];

const PYTHON: Sleeps = &[
    ("time.sleep", (Blocking, 1e3)),
    ("gevent.sleep", (Blocking, 1e3)),
    ("eventlet.sleep", (Blocking, 1e3)),
    ("asyncio.sleep", (Timer, 1e3)),
    ("anyio.sleep", (Timer, 1e3)),
    ("trio.sleep", (Timer, 1e3)),
    ("tornado.gen.sleep", (Timer, 1e3)),
];

const GO: Sleeps = &[("time.Sleep", (Blocking, 1e-6)), ("time.After", (Timer, 1e-6))];

const JAVASCRIPT: Sleeps = &[
    ("timers/promises.setTimeout", (Timer, 1.0)),
    ("timers/promises.scheduler.wait", (Timer, 1.0)),
    ("timers.promises.setTimeout", (Timer, 1.0)),
    ("delay", (Timer, 1.0)),
    ("Bun.sleep", (Timer, 1.0)),
    ("bun.sleep", (Timer, 1.0)),
    ("Bun.sleepSync", (Blocking, 1.0)),
    ("cy.wait", (Blocking, 1.0)),
    ("browser.pause", (Blocking, 1.0)),
];

const SET_TIMEOUT: &[&str] =
    &["setTimeout", "timers.setTimeout", "window.setTimeout", "globalThis.setTimeout", "global.setTimeout"];

const JVM: Sleeps = &[
    ("java.lang.Thread.sleep", (Blocking, 1.0)),
    ("android.os.SystemClock.sleep", (Blocking, 1.0)),
    ("java.util.concurrent.locks.LockSupport.parkNanos", (Blocking, 1e-6)),
    ("kotlinx.coroutines.delay", (Timer, 1.0)),
];

impl<'a> Code<'a> {
    pub fn sleep(&self, call: Node<'a>) -> Option<Sleep<'a>> {
        let call = call.only(Kind::Call)?;
        self.library_sleep(call).or_else(|| self.wrapped_sleep(call))
    }

    fn library_sleep(&self, call: Node<'a>) -> Option<Sleep<'a>> {
        let table = match self.language {
            Language::Rust => RUST,
            Language::Python => PYTHON,
            Language::Go => GO,
            Language::JavaScript => JAVASCRIPT,
            Language::Java | Language::Kotlin => JVM,
        };
        let length = call.arg(0).or_else(|| call.field("delay"));
        let (clock, unit) = match (self.lookup(call, table), call.name()) {
            // Cypress also waits for a request by its alias.
            (Some(_), "wait") if self.number(length?).is_none() => return None,
            (Some(&known), _) => known,
            (None, "waitForTimeout" | "wait_for_timeout") if call.receiver().is_some() => (Blocking, 1.0),
            (None, "sleep") if self.language.is_jvm() => (Blocking, self.time_unit(call.receiver()?)?),
            (None, "sleepUninterruptibly") => {
                (Blocking, call.arg(1).and_then(|unit| self.time_unit(unit)).unwrap_or(1.0))
            }
            (None, "setTimeout") => return self.promised_timer(call, 0).or_else(|| self.timer_that_ends_test(call)),
            (None, "NewTimer") if self.is(call, &["time.NewTimer"]) => {
                let channel = call.parent().filter(|up| up.is(Kind::Member, "C"))?;
                return Some(Sleep { future: Some(channel), clock: Timer, length, unit: 1e-6 });
            }
            _ => return None,
        };
        let future = (clock == Timer && self.language != Language::Kotlin).then_some(call);
        Some(Sleep { future, clock, length, unit })
    }

    /// `new Promise(resolve => setTimeout(resolve, n))`, whose timer calls the executor's parameter `settles`.
    pub fn promised_timer(&self, call: Node<'a>, settles: usize) -> Option<Sleep<'a>> {
        let executor = call.function()?;
        let promise = executor.passed_to().filter(|promise| promise.name() == "Promise")?;
        let body = executor.children().last()?;
        let only_statement =
            body == call || body.children().all(|statement| statement == call || statement.child(0) == Some(call));
        let callback = call.arg(0)?;
        let mut callee = callback;
        if callback.kind() == Kind::Function {
            let body = callback.children().last()?;
            let action = if body.kind() == Kind::Block && body.child(1).is_none() { body.child(0)? } else { body };
            // A timer that yields a value stands for slow work.
            callee = action.only(Kind::Call).filter(|action| settles == 1 || action.arg(0).is_none())?.child(0)?;
        }
        let is_timer = self.is(call, SET_TIMEOUT);
        (is_timer && only_statement && callee.text() == executor.params().nth(settles)?.text()).then_some(Sleep {
            future: Some(promise),
            clock: Timer,
            length: Some(call.arg(1)?),
            unit: 1.0,
        })
    }

    /// `setTimeout(() => { expect(..); done() }, n)`, in a test that takes `done`.
    fn timer_that_ends_test(&self, call: Node<'a>) -> Option<Sleep<'a>> {
        let test = call.function().filter(|test| test.passed_to().and_then(js_test_call).is_some())?;
        let (done, body) = (test.params().next()?, call.arg(0)?.only(Kind::Function)?.children().last()?);
        let ends = body.children().last()?.only(Kind::Call)?.child(0)?.is(Kind::Name, done.text());
        let asserts = body.children().any(|step| matches!(step.chain().last(), Some("expect" | "assert")));
        let sleep = Sleep { future: None, clock: Timer, length: call.arg(1), unit: 1.0 };
        (ends && asserts && self.is(call, SET_TIMEOUT)).then_some(sleep)
    }

    fn wrapped_sleep(&self, call: Node<'a>) -> Option<Sleep<'a>> {
        call.child(1)?;
        let wrapper = match self.local_callee(call) {
            Some(function) => self.wrapper(function)?,
            // Other files are read only for a call that could be a sleep.
            None if !call
                .args()
                .take(2)
                .any(|arg| matches!(self.value(arg), Some(Value::Number(_) | Value::Duration(_)))) =>
            {
                return None;
            }
            None => match self.imported(call) {
                Some(Export::Sleep(wrapper)) => wrapper,
                Some(_) => return None,
                None => self.unseen_wrapper(call)?,
            },
        };
        let length = call.arg(wrapper.param).or_else(|| call.child(1)?.only(Kind::Pair)?.child(0));
        Some(Sleep { future: wrapper.awaited.then_some(call), clock: wrapper.clock, length, unit: wrapper.unit })
    }

    /// A function from a file that cannot be read, whose name and only argument leave no doubt.
    fn unseen_wrapper(&self, call: Node<'a>) -> Option<Wrapper> {
        let path = self.path(call).filter(|_| call.arg(1).is_none())?;
        let (module, name) = path.text.rsplit_once('.').unwrap_or(("", &path.text));
        if super::mentions(module, &["fake", "mock", "clock", "sim", "loom", "shuttle", "turmoil"]) {
            return None;
        }
        let awaited = call.parent()?.is(Kind::Unary, "await");
        let named = match (name, self.value(call.arg(0)?)?) {
            ("sleep", Value::Duration(_)) => {
                self.language == Language::Rust
                    && (path.imported || module.is_empty())
                    && !module.contains(char::is_uppercase)
            }
            ("sleep" | "delay" | "wait", Value::Number(_)) => {
                self.language == Language::JavaScript && awaited && (path.imported || module.is_empty())
            }
            ("sleep_ms" | "sleep_millis" | "sleepMs", Value::Number(_)) => true,
            _ => false,
        };
        named.then_some(Wrapper { param: 0, unit: 1.0, clock: if awaited { Timer } else { Blocking }, awaited })
    }

    /// The function's parameter that an expression reads, by position.
    pub fn param_in(&self, expr: Node<'a>, function: Node<'a>) -> Option<(usize, Node<'a>)> {
        let declared = expr.walk().take(64).flat_map(|part| self.follow(part).walk().take(64)).find_map(|part| {
            let variable = self.variable(part)?;
            matches!(variable.origin, Origin::Param(owner) if owner == function).then_some(variable.declared)
        })?;
        let mut params = function.params().filter(|param| !matches!(param.text(), "self" | "cls"));
        Some((params.position(|param| param == declared)?, declared))
    }

    pub(super) fn wrapper(&self, function: Node<'a>) -> Option<Wrapper> {
        if let Some(&known) = self.wrappers.borrow().get(&function.id) {
            return known;
        }
        self.wrappers.borrow_mut().insert(function.id, None);
        let found = self.find_wrapper(function);
        self.wrappers.borrow_mut().insert(function.id, found);
        found
    }

    fn find_wrapper(&self, function: Node<'a>) -> Option<Wrapper> {
        const MAX_NODES: usize = 80;
        let name = function_name(function);
        let stands_for_work = super::mentions(name, &["slow", "work", "task", "job", "fake", "mock"])
            && !super::mentions(name, &["wait"]);
        if function.end() - function.id > MAX_NODES || is_test_function(function) || stands_for_work {
            return None;
        }
        function.walk().find_map(|call| {
            let sleep = self.sleep(call)?;
            let site = sleep.future.unwrap_or(call);
            let (param, declared) = self.param_in(sleep.length?, function)?;
            let last = site.statement().next_sibling().is_none() || site.statement().contains(function);
            let direct = site.function() == Some(function) && site.local_ancestors().all(|up| up.kind() != Kind::Loop);
            let one = self.value_given(sleep.length?, vec![(declared, Value::Number(1.0))]);
            let unit = one.and_then(|one| one.millis(sleep.unit)).unwrap_or(f64::NAN);
            let awaited = sleep.future.is_some() && self.language != Language::Go;
            let returned_channel =
                self.language == Language::Go && sleep.future.is_some() && !site.parent()?.is(Kind::Unary, "<-");
            (last && direct && !returned_channel).then_some(Wrapper { param, unit, clock: sleep.clock, awaited })
        })
    }
}
