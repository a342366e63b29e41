//! Durations and their units, as each language spells them.

use super::value::{Folder, arithmetic};
use super::{Code, Reading, Value};
use crate::Language::{Go, Python, Rust};
use crate::syntax::{Kind, Node};

/// Milliseconds in the unit that ends a name such as `from_secs_f64`, `ofMillis`, `Microsecond` or `total_seconds`.
pub(super) fn unit_named(name: &str) -> Option<f64> {
    let name = name.to_ascii_lowercase();
    let prefixes = ["from_", "as_", "of", "total_", "to", "num_", "inwhole", "whole_", "unix", "timestamp_", "epoch"];
    let name = prefixes.iter().fold(name.as_str(), |name, prefix| name.strip_prefix(prefix).unwrap_or(name));
    Some(match name.trim_end_matches("_f64").trim_end_matches("_f32").trim_end_matches('s') {
        "nano" | "nanosecond" => 1e-6,
        "micro" | "microsecond" => 1e-3,
        "milli" | "millisecond" => 1.0,
        "sec" | "second" => 1e3,
        "min" | "minute" => 6e4,
        "hour" => 36e5,
        "day" => 864e5,
        _ => return None,
    })
}

impl<'a> Code<'a> {
    /// Ten seconds, spelled as this limit of `millis` is.
    pub fn ten_seconds(&self, limit: Node<'a>, millis: f64) -> Option<String> {
        Some(match (self.value(limit)?, self.language) {
            (Value::Number(count), _) => match (1e4 * count / millis).round() as u64 {
                10 if self.follow(limit).written().contains('.') && self.language == Rust => "10.0".to_owned(),
                10_000 => "10_000".to_owned(),
                other => other.to_string(),
            },
            (_, Rust) => {
                // A project may have a type of its own with the same constructors.
                let made = self.follow(limit).calls().find(|call| call.name().starts_with("from_"));
                format!("{}::from_secs(10)", made.and_then(Node::receiver).map_or("std::time::Duration", Node::written))
            }
            (_, Go) => if limit.written().contains(' ') { "10 * time.Second" } else { "10*time.Second" }.to_owned(),
            (_, Python) => format!("{}(seconds=10)", self.follow(limit).only(Kind::Call)?.child(0)?.written()),
            _ => return None,
        })
    }
}

impl<'a> Folder<'_, 'a> {
    /// Calls that make a duration, or turn one into a number.
    pub fn duration_call(&mut self, call: Node<'a>) -> Option<Value> {
        let on_type = call
            .receiver()
            .and_then(|receiver| self.code.path(receiver))
            .is_some_and(|path| ["Duration", "TimeDelta", "Timeout"].iter().any(|name| path.text.ends_with(name)));
        match (call.name(), unit_named(call.name())) {
            ("new", _) if on_type => {
                Some(Value::Duration(self.fold(call.arg(0)?)?.millis(1e3)? + self.fold(call.arg(1)?)?.millis(1e-6)?))
            }
            ("of", _) if on_type => {
                Some(Value::Duration(self.fold(call.arg(0)?)?.millis(self.code.time_unit(call.arg(1)?)?)?))
            }
            ("saturating_mul" | "mul_f32" | "mul_f64" | "multipliedBy", _) => {
                arithmetic("*", self.fold(call.receiver()?)?, self.fold(call.arg(0)?)?)
            }
            ("timedelta", _) => {
                let parts =
                    call.children().skip(1).map(|part| self.fold(part.child(0)?)?.millis(unit_named(part.text())?));
                parts.sum::<Option<f64>>().map(Value::Duration)
            }
            (name, Some(unit)) => match (call.receiver(), call.arg(0)) {
                (Some(receiver), None) => convert(self.fold(receiver)?, unit),
                (receiver, Some(count)) if on_type || (receiver.is_none() && name.starts_with("of")) => {
                    Some(Value::Duration(self.fold(count)?.millis(unit)?))
                }
                // `NANOSECONDS.toMillis(n)`
                (Some(from), Some(count)) => {
                    arithmetic("*", self.fold(count)?, Value::Number(self.code.time_unit(from)? / unit))
                }
                _ => None,
            },
            _ => None,
        }
    }
}

pub(super) fn convert(value: Value, unit: f64) -> Option<Value> {
    Some(match value {
        Value::Number(count) => Value::Duration(count * unit),
        Value::Duration(millis) => Value::Number(millis / unit),
        Value::Elapsed(reading) => Value::Elapsed(Reading { unit, ..reading }),
        Value::Time(reading, ahead) => Value::Time(Reading { unit, ..reading }, ahead),
        Value::Text(_) => return None,
    })
}
