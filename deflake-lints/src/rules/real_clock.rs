use super::{Hit, calendar};
use crate::code::{Clock, Code, Value, js_test_call, mentions, names_a_start};
use crate::rule::Definition;
use crate::style::Style;
use crate::syntax::{Kind, Node};
use crate::{Level, Rule};

pub(super) const RULE: Definition = Definition {
    id: "real-clock",
    level: Level::Warning,
    summary: "A date or time of day from the real clock, which an assertion compares with one that was read elsewhere.",
    why: "The result can change when a second ticks over between two readings, at midnight, or at the end of a month.",
    silent: "a reading that is handed to the code under test, as test data, a certificate's validity or a fake clock's \
             seed is; one that is compared by order or with a tolerance; one that only measures, names or is logged; \
             and any reading under a frozen clock.",
    bad: "assert_eq!(invoice().date, Utc::now().date_naive());",
    good: "let now = Utc.with_ymd_and_hms(2024, 5, 6, 12, 0, 0).unwrap();\nassert_eq!(invoice_at(now).date, now.date_naive());",
    advice: &[
        (Style::Rust, "give the code under test a fixed time, or a clock such as `deflake::ManualClock`"),
        (
            Style::Python,
            "use a fixed `datetime`, or freeze the clock with `time_machine.travel` or `freezegun.freeze_time`",
        ),
        (
            Style::Go,
            "use a fixed `time.Date(..)` and pass it or a clock to the code under test, or use `testing/synctest`",
        ),
        (Style::JavaScript, "give the code under test a fixed `new Date(..)`, or a clock that the test controls"),
        (Style::Vitest, "fix the clock with `vi.setSystemTime(..)`"),
        (Style::Jest, "fix the clock with `jest.useFakeTimers({ now })`"),
        (Style::Bun, "fix the clock with `setSystemTime(..)` from `bun:test`"),
        (Style::NodeTest, "fix the clock with `t.mock.timers.enable({ apis: ['Date'], now })`"),
        (Style::Playwright, "use a fixed date, and give it to the page with `page.clock.setFixedTime(..)`"),
        (Style::Cypress, "use a fixed date, and give it to the page with `cy.clock(..)`"),
        (Style::Jvm, "pass `Clock.fixed(..)` to the code under test, and read it with `now(clock)`"),
    ],
    check: |code, node, _| check(code, node),
    is_rust_trigger: |word, _| matches!(word, "now" | "now_utc" | "now_local" | "today"),
};

fn check<'a>(code: &Code<'a>, call: Node<'a>) -> Option<Hit> {
    code.reading(call).filter(|reading| reading.clock == Clock::Calendar)?;
    (!cleans_up(call) && !code.is_faked(call, Clock::Calendar) && Flow { code, fuel: 200 }.matters(call)).then(|| {
        let hit = Hit::at(Rule::RealClock, call, "the test depends on the calendar clock");
        hit.doubtful_if(!calendar::can_change_result(code, call))
    })
}

/// What runs after a test has no part in its result.
fn cleans_up(node: Node) -> bool {
    node.ancestors().any(|up| match up.kind() {
        Kind::Function => up.text().to_ascii_lowercase().starts_with("teardown"),
        _ => js_test_call(up).is_some_and(|hook| hook.starts_with("after")),
    })
}

/// Follows a reading to the places where it is used.
struct Flow<'c, 'a> {
    code: &'c Code<'a>,
    fuel: u32,
}

impl<'a> Flow<'_, 'a> {
    /// Whether the time in this expression can reach the test's result.
    fn matters(&mut self, time: Node<'a>) -> bool {
        let Some((parent, fuel)) = time.parent().zip(self.fuel.checked_sub(1)) else { return false };
        self.fuel = fuel;
        let code = self.code;
        if let Some(target) = code.target_of(time) {
            // `fields["id"] = …`
            let target = target
                .only(Kind::Group)
                .and_then(|index| index.child(1)?.only(Kind::List)?.child(0)?.only(Kind::Text))
                .unwrap_or(target);
            return match code.variable(target) {
                _ if names_something_unique(target.text()) || is_deadline(code, target, time) => false,
                Some(variable) => {
                    variable.reads_of(time).iter().any(|&read| self.matters(read)) || is_shared(code, target)
                }
                None => !names_a_start(target),
            };
        }
        let other = parent.children().find(|&side| side != time);
        match (parent.kind(), parent.text()) {
            (Kind::Binary, "-" | "<" | "<=" | ">" | ">=")
                if other.is_some_and(|other| self.is_same_run(time, other)) =>
            {
                false
            }
            (Kind::Binary, "+") if matches!(code.value(parent), Some(Value::Text(_))) => self.spelled(time, parent),
            // Go's `events <- time.Now()` notes when something happened.
            (Kind::Binary, "|") => false,
            // A bare date among other values is a sample of its type.
            (Kind::List, _) if time.is(Kind::Call, "new") => false,
            // Whether a time has been noted says nothing of the time.
            (Kind::Unary, "!") | (Kind::If, _) | (Kind::Binary, "&&") => false,
            (Kind::Binary, "==" | "!=")
                if other.is_some_and(|other| matches!(other.text(), "None" | "null" | "undefined" | "0")) =>
            {
                false
            }
            // The two ends of a measurement, handed back to be compared.
            (Kind::List | Kind::Jump, _)
                if time.kind() == Kind::Name && (names_a_start(time) || time.text().starts_with("end")) =>
            {
                false
            }
            (Kind::Jump, "return") => {
                calls_of_clock(code, parent).is_none_or(|calls| calls.into_iter().any(|call| self.matters(call)))
            }
            (Kind::Template, _) => self.spelled(time, parent),
            (Kind::Binary, "+" | "-" | "*" | "/" | "%" | "||") | (Kind::Unary | Kind::Choice, _) => {
                self.matters(parent)
            }
            (Kind::Member, _) => self.through_method(time, parent.called().unwrap_or(parent)),
            (Kind::Pair, key) if names_something_unique(key) => false,
            (Kind::Call | Kind::Pair, _) => time.passed_to().is_none_or(|call| self.through_call(time, call)),
            // Only Rust's last expression is a value; a reading that stands alone is dropped.
            (Kind::Block, _) => code.language == crate::Language::Rust && time.next_sibling().is_none(),
            _ => true,
        }
    }

    /// Two readings of one run differ by elapsed time, whatever the date, unless they have been cut to calendar fields.
    fn is_same_run(&self, time: Node<'a>, other: Node<'a>) -> bool {
        self.code.is_reading(other) && (self.code.value(time).is_some() || self.code.is_reading(time))
    }

    fn through_method(&mut self, time: Node<'a>, call: Node<'a>) -> bool {
        match call.name() {
            "elapsed" | "IsZero" => false,
            "tzname" | "tzinfo" | "utcoffset" | "getTimezoneOffset" | "Location" | "Zone" | "timezone" | "offset" => {
                false
            }
            name if compares(name) && call.arg(0).is_some_and(|other| self.is_same_run(time, other)) => false,
            _ => self.matters(call),
        }
    }

    fn through_call(&mut self, time: Node<'a>, call: Node<'a>) -> bool {
        let name = call.name();
        let mut others = call.receiver().into_iter().chain(call.args()).filter(|&other| other != time);
        let is_logger = |name: &str| matches!(name, "console" | "log" | "logger" | "logging" | "out" | "tracing");
        match name {
            _ if compares(name) && others.any(|other| self.code.is_reading(other)) => false,
            "isDate" | "isinstance" | "toBeInstanceOf" | "Since" | "Until" | "NewSource" | "NewPCG" | "Random" => false,
            "print" | "println" | "eprintln" | "dbg" | "Print" | "Printf" | "Println" | "Log" | "Logf" | "Fatalf"
            | "Errorf" => false,
            _ if mentions(name, &["deadline", "seed"]) || call.chain().skip(1).any(is_logger) => false,
            "format" | "Sprintf" | "Sprint" | "FormatInt" | "Itoa" | "str" | "String" => self.spelled(time, call),
            "int" | "float" | "round" | "floor" | "int64" | "uint64" | "float64" | "Number" | "Date" | "Some" => {
                self.matters(call)
            }
            _ => true,
        }
    }

    /// A count of ticks inside a longer string makes a name unique; a date inside one is still a date.
    fn spelled(&mut self, time: Node<'a>, text: Node<'a>) -> bool {
        let is_ticks = (self.code.value(time).is_some() || self.code.is_reading(time))
            || time.chain().any(|name| mentions(name, &["nano", "milli", "micro"]));
        let is_date = self.code.follow(time).chain().any(|name| {
            mentions(name, &["today", "datetime", "utc", "local"]) && !mentions(time.name(), &["timestamp"])
        });
        let asserted = text
            .ancestors()
            .take(3)
            .any(|up| up.kind() == Kind::Call && up.chain().any(|name| mentions(name, &["assert", "expect", "equal"])));
        (!is_ticks || is_date || asserted) && self.matters(text)
    }
}

/// The calls of a helper such as `now_ms()`, which only returns a reading, if it is called and never handed on.
fn calls_of_clock<'a>(code: &Code<'a>, returned: Node<'a>) -> Option<Vec<Node<'a>>> {
    let helper = returned.function().filter(|&helper| code.clock_of(helper).is_some())?;
    let calls: Option<Vec<_>> = code.variable_of(helper)?.uses.iter().map(|read| read.called()).collect();
    calls.filter(|calls| !calls.is_empty())
}

fn compares(name: &str) -> bool {
    matches!(
        name,
        "Sub"
            | "After"
            | "Before"
            | "isAfter"
            | "isBefore"
            | "between"
            | "until"
            | "duration_since"
            | "signed_duration_since"
    )
}

fn names_something_unique(name: &str) -> bool {
    mentions(name, &["seed", "nonce", "counter", "unique", "suffix"])
        || matches!(name, "_" | "id")
        || name.ends_with("_id")
        || name.ends_with("Id")
}

/// `deadline = now + 5 s` bounds a wait. One that is hours away is the product's own idea of a deadline.
fn is_deadline<'a>(code: &Code<'a>, target: Node<'a>, time: Node<'a>) -> bool {
    const TEN_MINUTES: f64 = 600_000.0;
    let is_soon = |ahead: Option<f64>| ahead.is_none_or(|ahead| ahead > 0.0 && ahead <= TEN_MINUTES);
    mentions(target.name(), &["deadline"]) && matches!(code.value(time), Some(Value::Time(_, ahead)) if is_soon(ahead))
}

/// A constant of the file may be read by other files.
fn is_shared<'a>(code: &Code<'a>, target: Node<'a>) -> bool {
    target.function().is_none()
        && code.variable(target).is_some_and(|variable| variable.uses.is_empty())
        && !names_a_start(target)
}
