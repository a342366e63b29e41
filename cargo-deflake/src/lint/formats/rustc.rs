//! The JSON that `rustc --error-format json` prints, which rust-analyzer reads among cargo's messages.

use serde_json::{Value, json};

use super::{File, Flagged, help, lines_of, short};

pub fn render(file: &File, flagged: &Flagged) -> String {
    let Flagged { finding, level } = flagged;
    let (start, end) = (finding.start, finding.end);
    let lines = file.text[lines_of(&file.text, &finding.span)].lines().zip(start.line..).map(|(text, line)| {
        json!({
            "text": text,
            "highlight_start": if line == start.line { start.column } else { 1 },
            "highlight_end": if line == end.line { end.column } else { text.chars().count() + 1 },
        })
    });
    let span = json!({
        "file_name": file.name,
        "byte_start": finding.span.start,
        "byte_end": finding.span.end,
        "line_start": start.line,
        "line_end": end.line,
        "column_start": start.column,
        "column_end": end.column,
        "is_primary": true,
        "text": lines.collect::<Value>(),
        "label": null,
        "suggested_replacement": null,
        "suggestion_applicability": null,
        "expansion": null,
    });
    let child = |level: &str, message: &str| json!({ "message": message, "code": null, "level": level, "spans": [], "children": [], "rendered": null });
    json!({
        "$message_type": "diagnostic",
        "message": finding.message,
        "code": { "code": format!("deflake::{}", finding.rule), "explanation": null },
        "level": level.to_string(),
        "spans": [span],
        "children": [child("note", finding.rule.why()), child("help", &help(finding))],
        "rendered": format!("{}\n  note: {}\n  help: {}\n", short(file, flagged), finding.rule.why(), help(finding)),
    })
    .to_string()
}
