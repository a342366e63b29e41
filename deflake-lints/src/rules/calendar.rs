//! The part of `real-clock` that asks whether a reading can change an assertion.
//!
//! It can if it is cut to a second, a day or a year, and must then equal what came from another reading. A whole
//! reading never equals another, so a test that compares one has passed it in or frozen the clock.

use crate::Language;
use crate::code::{Code, matcher_of, says};
use crate::syntax::{Kind, Node};

/// Readings and methods that leave out the fractions of a second, or more.
const CUTS: &[&str] = &[
    "today",
    "date ",
    "day",
    "weekday",
    "isoweek",
    "isocalendar",
    "week",
    "month",
    "year",
    "hour",
    "minute",
    "second ",
    "secs",
    "strftime",
    "format",
    "trunc",
    "localdate",
    "localtime",
    "gmtime",
    "ctime",
    "timetuple",
    "ordinal",
    "locale",
];
/// Functions that give the same time in another type.
const CONVERSIONS: &[&str] = &[
    "str",
    "String",
    "Sprintf",
    "Sprint",
    "Itoa",
    "FormatInt",
    "Some",
    "Ok",
    "from",
    "valueOf",
    "float",
    "int64",
    "uint64",
    "float64",
    "Number",
    "Date",
    "date",
    "datetime",
    "moment",
    "dayjs",
    "combine",
];

pub(super) fn can_change_result<'a>(code: &Code<'a>, reading: Node<'a>) -> bool {
    let mut trace = Trace { code, fuel: 200, comparisons: Vec::new(), is_input: false, can_overflow: false };
    trace.follow(reading, starts_cut(reading));
    // A comparison that is reached twice has the reading on both sides.
    let is_once = |found: &Node| trace.comparisons.iter().filter(|other| *other == found).count() == 1;
    trace.can_overflow || (!trace.is_input && trace.comparisons.iter().any(is_once))
}

fn starts_cut(reading: Node) -> bool {
    match (reading.name(), reading.receiver().map_or("", Node::name)) {
        (_, "LocalDate" | "Year" | "YearMonth") | ("plainDateISO", _) => true,
        ("today", "datetime" | "Timestamp") | ("Date" | "GregorianCalendar", _) => false,
        (name, _) => says(name, CUTS),
    }
}

struct Trace<'c, 'a> {
    code: &'c Code<'a>,
    fuel: u32,
    /// The equalities that the cut reading must satisfy.
    comparisons: Vec<Node<'a>>,
    /// The code under test is given the reading, so it may only hand it back.
    is_input: bool,
    /// It is moved to another month or year, which may not have its day.
    can_overflow: bool,
}

impl<'a> Trace<'_, 'a> {
    fn follow(&mut self, time: Node<'a>, is_cut: bool) {
        let Some((parent, fuel)) = time.parent().zip(self.fuel.checked_sub(1)) else {
            self.is_input = true;
            return;
        };
        self.fuel = fuel;
        let code = self.code;
        if let Some(target) = code.target_of(time) {
            match code.variable(target).filter(|_| target.kind() == Kind::Name) {
                Some(variable) => variable.reads_of(time).iter().for_each(|&read| self.follow(read, is_cut)),
                None => self.is_input = true,
            }
            return;
        }
        match (parent.kind(), parent.text()) {
            (Kind::Binary, "==" | "!=" | "in") => {
                let is_equal = code.demanded(parent).is_some_and(|(truth, _)| truth == (parent.text() != "!="));
                self.compared(parent, parent.children().find(|&side| side != time), is_cut && is_equal);
            }
            // The time since something does not depend on the date.
            (Kind::Binary, "-") if parent.child(1) == Some(time) && !is_cut => {}
            (Kind::Binary, "/") => {
                self.follow(parent, is_cut || !matches!(code.language, Language::Python | Language::JavaScript));
            }
            (Kind::Binary, "+" | "-" | "*" | "%" | "//")
            | (Kind::Unary | Kind::Template | Kind::List | Kind::Record, _) => self.follow(parent, is_cut),
            (Kind::Member, _) => self.through_method(parent.called().unwrap_or(parent), is_cut),
            (Kind::Call | Kind::Pair, _) => match time.passed_to() {
                Some(call) => self.through_call(time, call, is_cut),
                None => self.follow(parent, is_cut),
            },
            (Kind::Jump, "return") | (Kind::Function, _) => self.follow_callers(time, is_cut),
            (Kind::Block, _) if code.language == Language::Rust && time.next_sibling().is_none() => {
                self.follow_callers(time, is_cut)
            }
            _ => {}
        }
    }

    fn follow_callers(&mut self, returned: Node<'a>, is_cut: bool) {
        let helper = returned.function().and_then(|helper| self.code.variable_of(helper));
        self.is_input |= helper.is_none();
        for read in helper.into_iter().flat_map(|helper| &helper.uses) {
            match read.called() {
                // Each call reads the clock anew.
                Some(call) if !self.is_input => self.follow(call, is_cut),
                _ => self.is_input = true,
            }
        }
    }

    fn through_method(&mut self, call: Node<'a>, is_cut: bool) {
        let name = call.name();
        let moves = ["year", "month"].iter().any(|field| call.field(field).is_some_and(|to| to.kind() == Kind::Binary));
        self.can_overflow |= name == "replace" && moves && call.field("day").is_none();
        if is_equality(name) {
            let is_demanded = self.code.is_check(call) || self.code.demanded(call).is_some_and(|(truth, _)| truth);
            return self.compared(call, call.arg(0), is_cut && is_demanded);
        }
        // The reading is replaced.
        self.is_input |=
            matches!(name, "setTime" | "setTimeInMillis") || (name == "set" && self.code.language.is_jvm());
        if says(name, &["zone", "tz", "offset", "location", "utcoffset", "before", "after", "set "])
            && !name.starts_with("with")
        {
            return;
        }
        // `plusDays` and `AddDate` move a time, and `toDate` changes its type.
        let keeps_all = says(name, &["plus", "minus", "add", "sub", "with"]) || name == "toDate";
        let cuts = (says(name, CUTS) && !keeps_all)
            || matches!(name, "Unix" | "unix" | "startOf" | "toUTCString" | "getEpochSecond")
            || (name == "timestamp" && self.code.language == Language::Rust)
            || (name == "replace" && call.field("microsecond").is_some());
        self.follow(call, is_cut || cuts);
    }

    fn through_call(&mut self, time: Node<'a>, call: Node<'a>, is_cut: bool) {
        let name = call.name();
        let is_subject = matches!(name, "expect" | "assertThat" | "Expect");
        let matcher = matcher_of(call).filter(|_| is_subject);
        if let Some((matcher, is_negated)) = matcher {
            return self.compared(matcher, matcher.arg(0), is_cut && !is_negated && is_equality(matcher.name()));
        }
        if is_equality(name) {
            let is_demanded = self.code.is_check(call) || self.code.demanded(call).is_some_and(|(truth, _)| truth);
            let is_negated = call.chain().any(|name| name == "not");
            let subject = call.receiver().filter(|on| !matches!(on.name(), "self" | "t" | "assert"));
            let other = call.args().find(|&arg| arg != time && !arg.is(Kind::Name, "t")).or(subject);
            return self.compared(call, other, is_cut && is_demanded && !is_negated);
        }
        // A function that both sides go through, such as `day_of`, cuts both.
        let is_shared = || {
            time.statement().calls().take(32).any(|it| it.name() == name && !it.contains(time) && !time.contains(it))
        };
        match name {
            "int" | "floor" | "round" | "trunc" => self.follow(call, is_cut || self.counts_seconds(time)),
            _ if CONVERSIONS.contains(&name) => self.follow(call, is_cut),
            "format" if self.code.language == Language::Rust => self.follow(call, is_cut),
            "format" | "strftime" => self.follow(call, true),
            _ if self.code.is_check(call) || says(name, &["print", "log ", "logf"]) => {}
            _ if says(name, CUTS) && is_shared() => self.follow(call, true),
            _ => self.is_input = true,
        }
    }

    fn counts_seconds(&self, time: Node<'a>) -> bool {
        matches!(self.code.value(time), Some(crate::code::Value::Time(reading, _)) if reading.unit >= 1e3)
    }

    /// A test that expects a constant of the clock has frozen it in some way.
    fn compared(&mut self, at: Node<'a>, other: Option<Node<'a>>, is_demanded: bool) {
        let is_fixed = |other: Node<'a>| {
            let value = self.code.follow(other);
            matches!(value.kind(), Kind::Number | Kind::Text)
                || (value.kind() == Kind::List && value.children().all(|item| self.code.number(item).is_some()))
                || matches!(other.name(), "approx" | "None")
                || other.only(Kind::Member).is_some_and(|it| !it.text().contains(char::is_lowercase))
        };
        if is_demanded && other.is_some_and(|other| !is_fixed(other)) {
            self.comparisons.push(at);
        }
    }
}

fn is_equality(name: &str) -> bool {
    let is_loose = says(name, &["not ", "ne ", "almost", "less", "greater", "or ", "close", "approx"]);
    let compares = says(name, &["equal", "eq ", "eql", "contain", "include"])
        || matches!(name, "toBe" | "is" | "assertIn" | "isSame");
    compares && !is_loose
}
