//! SARIF 2.1.0.

use deflake_lints::{Level, Rule};
use serde_json::{Value, json};

use super::{File, Flagged, help};

pub fn log<'a>(findings: impl Iterator<Item = (&'a File, &'a Flagged)>) -> Value {
    let driver = json!({
        "name": "deflake",
        "version": env!("CARGO_PKG_VERSION"),
        "rules": Rule::ALL.iter().map(|&rule| describe(rule)).collect::<Value>(),
    });
    let results: Value = findings.map(|(file, flagged)| result(file, flagged)).collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{ "tool": { "driver": driver }, "columnKind": "unicodeCodePoints", "results": results }],
    })
}

fn describe(rule: Rule) -> Value {
    let level = rule.default_level();
    json!({
        "id": rule.id(),
        "shortDescription": { "text": rule.summary() },
        "fullDescription": { "text": rule.why() },
        "help": { "text": rule.explanation(), "markdown": rule.explanation() },
        "defaultConfiguration": { "enabled": level != Level::Off, "level": level.max(Level::Warning).to_string() },
    })
}

fn result(file: &File, Flagged { finding, level }: &Flagged) -> Value {
    let (start, end) = (finding.start, finding.end);
    let region =
        json!({ "startLine": start.line, "startColumn": start.column, "endLine": end.line, "endColumn": end.column });
    json!({
        "ruleId": finding.rule.id(),
        "ruleIndex": Rule::ALL.iter().position(|&rule| rule == finding.rule),
        "level": level.to_string(),
        "message": { "text": format!("{}; {}", finding.message, help(finding)) },
        "locations": [{ "physicalLocation": { "artifactLocation": { "uri": percent_encode(&file.name) }, "region": region } }],
    })
}

/// Escapes a path for a URI.
fn percent_encode(path: &str) -> String {
    let encode = |byte: u8| match byte {
        b'/' | b'-' | b'.' | b'_' | b'~' => char::from(byte).to_string(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    path.bytes().map(encode).collect()
}
