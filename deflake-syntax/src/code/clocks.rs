//! Calls that read a clock, and calls that compare or move such readings.

use super::value::{Folder, arithmetic};
use super::{Code, Value, Variable, mentions};
use crate::Language;
use crate::syntax::{Kind, Node};
use Clock::{Calendar, Monotonic, Timer};

/// A source of time that a test can fake apart from the others.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Clock {
    Calendar,
    Monotonic,
    /// An async runtime's timers.
    Timer,
    /// Sleeps and timeouts that block a thread.
    Blocking,
}

#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub clock: Clock,
    /// Milliseconds in each 1 of it, when it is compared with a bare number.
    pub unit: f64,
}

type Clocks = &'static [(&'static str, (Clock, f64))];

const RUST: Clocks = &[
    ("std.time.SystemTime.now", (Calendar, 1.0)),
    ("std.time.UNIX_EPOCH.elapsed", (Calendar, 1.0)),
    ("std.time.SystemTime.UNIX_EPOCH.elapsed", (Calendar, 1.0)),
    ("std.time.Instant.now", (Monotonic, 1.0)),
    ("tokio.time.Instant.now", (Timer, 1.0)),
    ("chrono.Utc.now", (Calendar, 1.0)),
    ("chrono.Utc.today", (Calendar, 1.0)),
    ("chrono.Local.now", (Calendar, 1.0)),
    ("chrono.Local.today", (Calendar, 1.0)),
    ("chrono.offset.Utc.now", (Calendar, 1.0)),
    ("chrono.offset.Local.now", (Calendar, 1.0)),
    ("chrono.prelude.Utc.now", (Calendar, 1.0)),
    ("chrono.prelude.Local.now", (Calendar, 1.0)),
    ("time.OffsetDateTime.now_utc", (Calendar, 1.0)),
    ("time.OffsetDateTime.now_local", (Calendar, 1.0)),
    ("time.UtcDateTime.now", (Calendar, 1.0)),
    ("jiff.Timestamp.now", (Calendar, 1.0)),
    ("jiff.Zoned.now", (Calendar, 1.0)),
];

const PYTHON: Clocks = &[
    ("time.time", (Calendar, 1e3)),
    ("time.time_ns", (Calendar, 1e-6)),
    ("time.monotonic", (Monotonic, 1e3)),
    ("time.monotonic_ns", (Monotonic, 1e-6)),
    ("time.perf_counter", (Monotonic, 1e3)),
    ("time.perf_counter_ns", (Monotonic, 1e-6)),
    ("timeit.default_timer", (Monotonic, 1e3)),
    ("datetime.datetime.now", (Calendar, 1e3)),
    ("datetime.datetime.utcnow", (Calendar, 1e3)),
    ("datetime.datetime.today", (Calendar, 1e3)),
    ("datetime.date.today", (Calendar, 1e3)),
    ("django.utils.timezone.now", (Calendar, 1e3)),
    ("django.utils.timezone.localdate", (Calendar, 1e3)),
    ("pandas.Timestamp.now", (Calendar, 1e3)),
    ("pandas.Timestamp.today", (Calendar, 1e3)),
    ("pendulum.now", (Calendar, 1e3)),
    ("pendulum.today", (Calendar, 1e3)),
    ("arrow.now", (Calendar, 1e3)),
    ("arrow.utcnow", (Calendar, 1e3)),
];

const GO: Clocks = &[("time.Now", (Calendar, 1e-6))];

const JAVASCRIPT: Clocks = &[
    ("Date.now", (Calendar, 1.0)),
    ("luxon.DateTime.now", (Calendar, 1.0)),
    ("Temporal.Now.instant", (Calendar, 1.0)),
    ("Temporal.Now.plainDateISO", (Calendar, 1.0)),
    ("Temporal.Now.plainDateTimeISO", (Calendar, 1.0)),
    ("Temporal.Now.zonedDateTimeISO", (Calendar, 1.0)),
    ("perf_hooks.performance.now", (Monotonic, 1.0)),
    ("process.hrtime.bigint", (Monotonic, 1e-6)),
];

const JVM: Clocks = &[
    ("java.lang.System.currentTimeMillis", (Calendar, 1.0)),
    ("java.lang.System.nanoTime", (Monotonic, 1e-6)),
    ("java.util.Calendar.getInstance", (Calendar, 1.0)),
    ("kotlinx.datetime.Clock.System.now", (Calendar, 1.0)),
    ("kotlin.time.Clock.System.now", (Calendar, 1.0)),
];

/// These read the calendar only when they are given no time.
const WHEN_BARE: &[&str] = &[
    "Date",
    "moment",
    "moment.utc",
    "dayjs",
    "java.util.Date",
    "java.util.GregorianCalendar",
    "time.localtime",
    "time.gmtime",
    "time.ctime",
    "time.asctime",
];

/// Whether this expression is called something like `start` or `deadline`, when its value is out of sight.
pub fn names_a_start(node: Node) -> bool {
    node.chain().take(2).any(|name| mentions(name, &["start", "begin", "began", "begun", "deadline"]) || name == "t0")
}

impl<'a> Code<'a> {
    /// The clock that this call reads.
    pub fn reading(&self, call: Node<'a>) -> Option<Reading> {
        let table = match self.language {
            Language::Rust => RUST,
            Language::Python => PYTHON,
            Language::Go => GO,
            Language::JavaScript => JAVASCRIPT,
            Language::Java | Language::Kotlin => JVM,
        };
        let (clock, unit) = match self.lookup(call.only(Kind::Call)?, table) {
            // It converts the time that it is given.
            Some(_) if call.name() == "localdate" && call.arg(0).is_some() => return None,
            Some(&known) => known,
            None if self.reads_calendar(call) => (Calendar, self.plain_unit()),
            None if call.name() == "time" && call.chain().any(|name| name.ends_with("loop")) => (Timer, 1e3),
            None => return None,
        };
        Some(Reading { clock, unit })
    }

    fn reads_calendar(&self, call: Node<'a>) -> bool {
        let Some(path) = self.path(call) else { return false };
        if !(self.language.is_jvm() && path.text.ends_with(".now")) {
            return match self.language {
                Language::Rust | Language::Go => false,
                Language::Python if path.text == "time.strftime" => call.child(2).is_none(),
                _ => call.child(1).is_none() && self.is(call, WHEN_BARE),
            };
        }
        let class = path.text.trim_start_matches("java.time.").trim_end_matches(".now");
        let dated = matches!(
            class,
            "Instant"
                | "LocalDate"
                | "LocalTime"
                | "LocalDateTime"
                | "ZonedDateTime"
                | "OffsetDateTime"
                | "Year"
                | "YearMonth"
        );
        // `now(clock)` is injected; `now(zone)` is real.
        let is_zone = |arg| self.follow(arg).chain().any(|name| mentions(name, &["zone", "utc"]));
        dated && call.arg(0).is_none_or(|arg| !mentions(arg.name(), &["clock", "fixed"]) && is_zone(arg))
    }

    pub fn is_reading(&self, node: Node<'a>) -> bool {
        match self.value(node) {
            Some(value) => matches!(value, Value::Time(..)),
            None => {
                let mut given = self.variable(node).into_iter().flat_map(Variable::values).take(8);
                names_a_start(node) || given.any(|value| matches!(self.value(value), Some(Value::Time(..))))
            }
        }
    }
}

impl<'a> Folder<'_, 'a> {
    pub fn clock_call(&mut self, call: Node<'a>) -> Option<Value> {
        let code = self.code;
        if let Some(reading) = code.reading(call) {
            return Some(Value::Time(reading, Some(0.0)));
        }
        let elapsed = Some(Value::Elapsed(Reading { clock: Monotonic, unit: code.plain_unit() }));
        match (call.name(), call.receiver()) {
            ("Since", _) if code.is(call, &["time.Since"]) => elapsed,
            ("measureTimeMillis" | "measureTime", None) => elapsed,
            ("measureNanoTime", None) => Some(Value::Elapsed(Reading { clock: Monotonic, unit: 1e-6 })),
            ("elapsed", Some(start)) if code.language == Language::Rust => match self.fold(start) {
                Some(Value::Time(reading, _)) => Some(Value::Elapsed(reading)),
                _ => elapsed.filter(|_| names_a_start(start)),
            },
            ("between", _) => arithmetic("-", self.fold(call.arg(1)?)?, self.fold(call.arg(0)?)?),
            ("duration_since" | "saturating_duration_since" | "signed_duration_since" | "Sub", Some(later)) => {
                let (later, earlier) = (self.fold(later)?, call.arg(0)?);
                if earlier.name() == "UNIX_EPOCH" { Some(later) } else { arithmetic("-", later, self.fold(earlier)?) }
            }
            (name, Some(time)) if matches!(name, "Add" | "checked_add") || name.starts_with("plus") => {
                let Value::Time(reading, ahead) = self.fold(time)? else { return None };
                let by = call.arg(0).and_then(|by| self.fold(by)).filter(|by| matches!(by, Value::Duration(_)));
                Some(Value::Time(reading, ahead.zip(by.and_then(|by| by.millis(1.0))).map(|(ahead, by)| ahead + by)))
            }
            ("UTC" | "getTime" | "valueOf" | "timestamp" | "Unix", Some(time)) => match self.fold(time)? {
                Value::Time(reading, ahead) if matches!(call.name(), "timestamp" | "Unix") => {
                    Some(Value::Time(Reading { unit: 1e3, ..reading }, ahead))
                }
                time @ Value::Time(..) => Some(time),
                _ => None,
            },
            _ => None,
        }
    }
}
