//! Constant folding: numbers, durations, strings and clock readings.

use super::durations::{convert, unit_named};
use super::{Code, Export, Reading, Variable};
use crate::Language;
use crate::syntax::{Kind, Node};

/// Stands for a part of a string that is not known.
pub const UNKNOWN: char = '\u{1}';
const MAX_TEXT: usize = 500;

#[derive(Clone, Debug)]
pub enum Value {
    Number(f64),
    /// In milliseconds.
    Duration(f64),
    Text(String),
    /// A clock reading, perhaps moved by some milliseconds.
    Time(Reading, Option<f64>),
    /// The difference of two clock readings.
    Elapsed(Reading),
}

pub(super) struct Folder<'c, 'a> {
    pub code: &'c Code<'a>,
    /// Steps left; definitions can be circular, or double at every level.
    fuel: u32,
    arguments: Vec<(Node<'a>, Value)>,
}

impl<'a> Code<'a> {
    pub fn value(&self, node: Node<'a>) -> Option<Value> {
        self.value_given(node, Vec::new())
    }

    /// The value when the parameters declared at these nodes hold these values.
    pub(super) fn value_given(&self, node: Node<'a>, arguments: Vec<(Node<'a>, Value)>) -> Option<Value> {
        Folder { code: self, fuel: 200, arguments }.fold(node)
    }

    /// The milliseconds in each 1 that a function such as `ms(count)` is given.
    pub(super) fn unit_of(&self, function: Node<'a>) -> Option<f64> {
        let (param, body) = (function.params().next()?, function.children().last()?);
        let millis = |count| match self.value_given(body, vec![(param, Value::Number(count))])? {
            Value::Duration(millis) => Some(millis),
            _ => None,
        };
        millis(1.0).filter(|_| millis(0.0) == Some(0.0))
    }

    /// The reading that a function such as `now_ms()` gives.
    pub fn clock_of(&self, function: Node<'a>) -> Option<Value> {
        let body = function.children().last().filter(|_| function.params().next().is_none())?;
        self.value(body).filter(|value| matches!(value, Value::Time(..)))
    }

    pub fn number(&self, node: Node<'a>) -> Option<f64> {
        if let Value::Number(number) = self.value(node)? { Some(number) } else { None }
    }

    /// A duration in milliseconds, where a bare number counts `unit` milliseconds. A deadline counts from now.
    pub fn millis(&self, node: Node<'a>, unit: f64) -> Option<f64> {
        self.value(node)?.millis(unit)
    }

    /// The milliseconds in a bare number where this language expects a duration.
    pub fn plain_unit(&self) -> f64 {
        match self.language {
            Language::Python => 1e3,
            Language::Go => 1e-6,
            _ => 1.0,
        }
    }

    /// The milliseconds in a `TimeUnit` or `ChronoUnit`.
    pub fn time_unit(&self, node: Node<'a>) -> Option<f64> {
        let name = self.follow(node).name();
        name.bytes().all(|byte| byte.is_ascii_uppercase()).then(|| unit_named(name))?
    }
}

impl Value {
    pub fn millis(&self, unit: f64) -> Option<f64> {
        match *self {
            Self::Number(count) => Some(count * unit),
            Self::Duration(millis) => Some(millis),
            Self::Time(_, ahead) => ahead,
            Self::Text(_) | Self::Elapsed(_) => None,
        }
        .filter(|millis| millis.is_finite())
    }
}

fn parse_number(literal: &str) -> Option<f64> {
    let digits = literal.replace('_', "");
    if let Some(hex) = digits.strip_prefix("0x") {
        return u32::from_str_radix(hex, 16).ok().map(f64::from);
    }
    digits.split(['u', 'i', 'f', 'F', 'l', 'L', 'd', 'D', 'n']).next()?.parse().ok()
}

impl<'a> Folder<'_, 'a> {
    pub fn fold(&mut self, node: Node<'a>) -> Option<Value> {
        self.fuel = self.fuel.checked_sub(1)?;
        if let Some(variable) = self.code.variable(node).filter(|_| node.kind() != Kind::Function) {
            return self.read(variable, node);
        }
        match node.kind() {
            Kind::Number => parse_number(node.text()).map(Value::Number),
            Kind::Text => (node.text().len() < MAX_TEXT).then(|| Value::Text(node.text().to_owned())),
            Kind::Template => Some(Value::Text(node.children().take(16).map(|piece| self.spell(piece)).collect())),
            Kind::Unary if matches!(node.text(), "&" | "+" | "?") => self.fold(node.child(0)?),
            Kind::Unary if node.text() == "-" => arithmetic("*", self.fold(node.child(0)?)?, Value::Number(-1.0)),
            Kind::Binary => self.binary(node),
            Kind::Name | Kind::Member => self.named(node),
            Kind::Call => self.call(node),
            Kind::Jump if node.text() == "return" => self.fold(node.child(0)?),
            Kind::Block if node.child(1).is_none() => self.fold(node.child(0)?),
            _ => None,
        }
    }

    fn read(&mut self, variable: &Variable<'a>, read: Node<'a>) -> Option<Value> {
        if let Some((_, value)) = self.arguments.iter().rev().find(|(param, _)| *param == variable.declared) {
            return Some(value.clone());
        }
        match variable.value_at(read) {
            Some(value) => self.fold(value),
            None => self.named(read),
        }
    }

    fn named(&mut self, node: Node<'a>) -> Option<Value> {
        let code = self.code;
        if node.text() == "ZERO" {
            return Some(Value::Duration(0.0));
        }
        if let Some(unit) = unit_named(node.text()) {
            if code.language == Language::Go && code.is(node, &[&format!("time.{}", node.text())]) {
                return Some(Value::Duration(unit));
            }
            // Kotlin's `50.milliseconds` and `elapsed.inWholeMilliseconds`.
            if let Some(object) = node.child(0).filter(|_| code.language == Language::Kotlin) {
                return convert(self.fold(object)?, unit);
            }
        }
        if let Export::Value(value) = code.imported(node)? { Some(value) } else { None }
    }

    fn binary(&mut self, node: Node<'a>) -> Option<Value> {
        let (left, right) = (node.child(0)?, node.child(1)?);
        match (node.text(), self.fold(left), self.fold(right)) {
            ("%", Some(Value::Text(format)), _) => {
                let values = right.children().filter(|_| right.kind() == Kind::List).chain([right]);
                Some(self.fill(&format, values, node))
            }
            ("+", Some(Value::Text(_)), _) | ("+", _, Some(Value::Text(_))) => {
                Some(Value::Text(self.spell(left) + &self.spell(right)))
            }
            (operator, Some(left), Some(right)) => arithmetic(operator, left, right),
            ("+" | "-", Some(Value::Time(reading, _)), None) if super::clocks::names_a_start(right) => {
                Some(Value::Elapsed(reading))
            }
            ("+" | "-", Some(Value::Time(reading, _)), None) | ("+", None, Some(Value::Time(reading, _))) => {
                Some(Value::Time(reading, None))
            }
            _ => None,
        }
    }

    fn spell(&mut self, node: Node<'a>) -> String {
        match self.fold(node) {
            Some(Value::Text(text)) if text.len() < MAX_TEXT => text,
            Some(Value::Number(number)) => number.to_string(),
            _ => UNKNOWN.to_string(),
        }
    }

    /// Fills `{}`, `{name}` and `%d` in a format string.
    fn fill(&mut self, format: &str, mut values: impl Iterator<Item = Node<'a>>, at: Node<'a>) -> Value {
        let (mut filled, mut rest) = (String::new(), format);
        while let Some(start) = rest.find(['{', '%']) {
            filled.push_str(&rest[..start]);
            let braces = rest[start..].starts_with('{');
            let hole = &rest[start + 1..];
            let Some(end) = hole.find(|c: char| if braces { c == '}' } else { c.is_ascii_alphabetic() }) else { break };
            let name = if braces { &hole[..end] } else { "" };
            let value =
                if name.is_empty() { values.next() } else { at.field(name).or_else(|| self.code.named_at(name, at)) };
            filled.push_str(&value.map_or_else(|| UNKNOWN.to_string(), |value| self.spell(value)));
            rest = &hole[end + 1..];
        }
        Value::Text(filled + rest)
    }

    fn call(&mut self, call: Node<'a>) -> Option<Value> {
        if let Some(function) = self.code.local_callee(call) {
            let given: Vec<_> =
                function.params().zip(call.args()).filter_map(|(param, arg)| Some((param, self.fold(arg)?))).collect();
            let outer = std::mem::replace(&mut self.arguments, given);
            let result = self.fold(function.children().last()?);
            self.arguments = outer;
            return result;
        }
        if let Some(value) = self.clock_call(call).or_else(|| self.duration_call(call)) {
            return Some(value);
        }
        match (call.name(), call.receiver()) {
            ("format" | "formatted", Some(format)) if format.kind() == Kind::Text => {
                Some(self.fill(format.text(), call.args(), call))
            }
            ("format" | "Sprintf", _) => {
                Some(self.fill(call.arg(0)?.only(Kind::Text)?.text(), call.args().skip(1), call))
            }
            ("concat", None) if self.code.language == Language::Rust => {
                Some(Value::Text(call.args().take(16).map(|piece| self.spell(piece)).collect()))
            }
            ("JoinHostPort", _) => {
                Some(Value::Text(format!("{}:{}", self.spell(call.arg(0)?), self.spell(call.arg(1)?))))
            }
            ("Itoa" | "str" | "String", _) => Some(Value::Text(self.spell(call.arg(0)?))),
            ("int" | "float" | "int64" | "float64" | "Number" | "round" | "floor" | "abs" | "from" | "Duration", _)
                if call.arg(0).is_some() =>
            {
                self.fold(call.arg(0)?)
            }
            (
                "unwrap" | "expect" | "parse" | "into" | "clone" | "to_string" | "to_owned" | "as_str" | "toLong"
                | "toInt" | "unwrap_or_default" | "into_std" | "to_std" | "toJavaDuration",
                Some(receiver),
            ) => self.fold(receiver),
            (_, None) if call.child(1).is_none() => match self.code.imported(call)? {
                Export::Clock(reading) => Some(reading),
                _ => None,
            },
            _ => self.imported_duration(call),
        }
    }

    /// Other files are read only for a call that has one number for its arguments.
    fn imported_duration(&mut self, call: Node<'a>) -> Option<Value> {
        let Value::Number(count) = self.fold(call.arg(0).filter(|_| call.child(2).is_none())?)? else { return None };
        match self.code.imported(call)? {
            Export::Duration(unit) => Some(Value::Duration(count * unit)),
            _ => None,
        }
    }
}

pub(super) fn arithmetic(operator: &str, left: Value, right: Value) -> Option<Value> {
    use Value::{Duration, Elapsed, Number, Time};
    let apply = |a: f64, b: f64| match operator {
        "+" => Some(a + b),
        "-" => Some(a - b),
        "*" => Some(a * b),
        "/" => Some(a / b),
        "**" => Some(a.powf(b)),
        _ => None,
    };
    let rescaled = |reading: Reading, by: f64| Some(Reading { unit: reading.unit / apply(1.0, by)?, ..reading });
    Some(match (operator, left, right) {
        (_, Number(a), Number(b)) | ("/", Duration(a), Duration(b)) => Number(apply(a, b)?),
        ("+" | "-", Duration(a), Duration(b)) | ("*" | "/", Duration(a), Number(b)) | ("*", Number(a), Duration(b)) => {
            Duration(apply(a, b)?)
        }
        ("-", Time(reading, _), Time(..)) => Elapsed(reading),
        ("+" | "-", Time(reading, ahead), by) | ("+", by, Time(reading, ahead)) => {
            Time(reading, ahead.zip(by.millis(reading.unit)).and_then(|(ahead, by)| apply(ahead, by)))
        }
        ("*" | "/", Time(reading, ahead), Number(by)) => Time(rescaled(reading, by)?, ahead),
        ("*" | "/", Elapsed(reading), Number(by)) | ("*", Number(by), Elapsed(reading)) => {
            Elapsed(rescaled(reading, by)?)
        }
        ("/", Elapsed(reading), Duration(unit)) => Elapsed(Reading { unit, ..reading }),
        _ => return None,
    })
}
