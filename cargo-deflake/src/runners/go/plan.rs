//! Spells a plan as a `name value` on each line, since the standard library's hooks can import no reader of JSON.

use serde_json::{Value, json};

use crate::model::Kind;
use crate::runners::Job;
use crate::runners::protocol::Plan;

pub fn spell(job: &Job) -> String {
    let mut plan = Plan::of(job);
    // The hooks' own locks would hide races from the detector.
    plan.bare |= job.conditions.iter().any(|condition| condition.kind() == Kind::RaceDetector);
    let name = |&test: &usize| job.unit.tests[test].real_name();
    let indexes = Value::from_iter(job.tests.iter().map(|test| (name(test), *test)));
    // The culprits come before their victim.
    let culprits = &job.tests[..if job.locate { job.tests.len().saturating_sub(1) } else { 0 }];
    let watched = culprits.iter().map(|test| format!("watch {} {test}\n", name(test)));
    let tests = job.tests.iter().map(|test| format!("test {}\n", name(test)));
    lines("", &plan.with(json!({ "index": indexes }))) + &watched.chain(tests).collect::<String>()
}

/// The name of an inner field starts with that of the outer one and a dot.
fn lines(name: &str, value: &Value) -> String {
    match value {
        Value::Object(fields) => fields.iter().map(|(key, value)| lines(&format!("{name}.{key}"), value)).collect(),
        Value::Null => String::new(),
        Value::String(text) => format!("{} {}\n", &name[1..], text.replace('\n', "?")),
        other => format!("{} {other}\n", &name[1..]),
    }
}
