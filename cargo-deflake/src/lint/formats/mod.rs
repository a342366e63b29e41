//! The ways to print findings.

mod human;
mod rustc;
mod sarif;

use std::path::PathBuf;

use serde_json::json;

use super::{Flagged, help};
use crate::text::{self, one_line};

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    /// The code, why it flakes and what to write instead
    #[default]
    Human,
    /// One line a finding
    Short,
    /// One JSON array
    Json,
    /// rustc's JSON diagnostics, for rust-analyzer
    Cargo,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// GitHub Actions annotations
    Github,
}

pub struct File {
    pub path: PathBuf,
    /// Relative to the current folder, with `/`.
    pub name: String,
    pub text: String,
    pub findings: Vec<Flagged>,
}

pub fn print(format: Format, files: &[File]) {
    let all = || files.iter().flat_map(|file| file.findings.iter().map(move |flagged| (file, flagged)));
    let each =
        |render: fn(&File, &Flagged) -> String| all().map(|(file, flagged)| render(file, flagged) + "\n").collect();
    let output: String = match format {
        Format::Human => each(human::render),
        Format::Short => each(short),
        Format::Cargo => each(rustc::render),
        Format::Github => each(github),
        Format::Json => {
            format!("{:#}", all().map(|(file, flagged)| object(file, flagged)).collect::<serde_json::Value>())
        }
        Format::Sarif => format!("{:#}", sarif::log(all())),
    };
    if !output.is_empty() {
        text::print(&output);
    }
}

fn short(file: &File, Flagged { finding, level }: &Flagged) -> String {
    let at = finding.start;
    one_line(&format!("{}:{}:{}: {level}[{}]: {}", file.name, at.line, at.column, finding.rule, finding.message))
}

fn object(file: &File, Flagged { finding, level }: &Flagged) -> serde_json::Value {
    json!({
        "path": file.name,
        "line": finding.start.line,
        "column": finding.start.column,
        "rule": finding.rule.id(),
        "level": level.to_string(),
        "message": finding.message,
        "help": help(finding),
    })
}

fn github(file: &File, Flagged { finding, level }: &Flagged) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let name = data(&file.name).replace(':', "%3A").replace(',', "%2C");
    let (start, end) = (finding.start, finding.end);
    // GitHub takes columns only for an annotation on one line.
    let columns =
        if start.line == end.line { format!(",col={},endColumn={}", start.column, end.column) } else { String::new() };
    let message = data(&format!("{}\n{}\nhelp: {}", finding.message, finding.rule.why(), help(finding)));
    one_line(&format!(
        "::{level} file={name},line={},endLine={}{columns},title=deflake {}::{message}",
        start.line, end.line, finding.rule
    ))
}

/// The whole lines that a span touches.
fn lines_of(text: &str, span: &std::ops::Range<usize>) -> std::ops::Range<usize> {
    let start =
        text[..span.start].rfind('\n').map_or(if text.starts_with('\u{feff}') { 3 } else { 0 }, |newline| newline + 1);
    start..text[span.end..].find(['\r', '\n']).map_or(text.len(), |length| span.end + length)
}
