//! An open file: its unsaved text, its findings, and how the protocol spells them.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;
use deflake_lints::{Finding, Level, Rule, suppression_comment};
use serde_json::{Value, json};

use super::positions::{Positions, path_of};
use crate::lint::baseline::Baseline;
use crate::lint::ignores::Ignores;
use crate::lint::{Flagged, LintProject, help, repair};

pub struct Document {
    path: PathBuf,
    text: String,
    pub version: Value,
    findings: Vec<Flagged>,
    /// The rule and code of each finding when the text last parsed.
    settled: Option<HashSet<(Rule, String)>>,
}

impl Document {
    pub fn open(uri: &str, item: &Value) -> Option<Self> {
        let (path, text) = (path_of(uri)?, item["text"].as_str()?.to_owned());
        Some(Self { path, text, version: item["version"].clone(), findings: Vec::new(), settled: None })
    }

    pub fn edit(&mut self, params: &Value) {
        self.version = params["textDocument"]["version"].clone();
        for change in params["contentChanges"].as_array().into_iter().flatten() {
            let range = Positions::new(&self.text).span(&change["range"]).unwrap_or(0..self.text.len());
            if let Some(text) = change["text"].as_str() {
                self.text.replace_range(range, text);
            }
        }
    }

    /// Reads the settings and the baseline afresh, as a run in the file's folder would.
    pub fn lint(&mut self) -> Result<()> {
        self.findings.clear();
        let folder = self.path.parent().unwrap_or(&self.path);
        let project = LintProject::load(folder)?;
        let baseline = Baseline::load(folder, &project.top)?;
        let mut linted = project.lint(&self.path, &self.text);
        if project.excludes(&self.path)
            || (!linted.findings.is_empty() && Ignores::new(&project.top).hides_file(&self.path))
        {
            return Ok(());
        }
        baseline.remove_known(&project, &mut [(&self.path, &self.text, &mut linted.findings)]);
        let identity = |flagged: &Flagged| (flagged.finding.rule, self.text[flagged.finding.span.clone()].to_owned());
        match (linted.notice, &self.settled) {
            (None, _) => self.settled = Some(linted.findings.iter().map(identity).collect()),
            // Half-typed code keeps the findings it had, so that they do not flicker, and gains none.
            (Some(_), Some(settled)) => linted.findings.retain(|flagged| settled.contains(&identity(flagged))),
            (Some(_), None) => {}
        }
        self.findings = linted.findings;
        Ok(())
    }

    pub fn diagnostics(&self) -> Vec<Value> {
        let positions = Positions::new(&self.text);
        self.findings.iter().map(|flagged| diagnostic(flagged, &positions)).collect()
    }

    /// The quick fixes of the findings on the lines of the range: a repair if one is safe, and a suppression.
    pub fn actions(&self, uri: &str, range: &Value) -> Vec<Value> {
        let positions = Positions::new(&self.text);
        let Some(asked) = positions.span(range) else { return Vec::new() };
        let lines = positions.line_of(asked.start)..=positions.line_of(asked.end);
        let touches = |Flagged { finding, .. }: &&Flagged| {
            positions.line_of(finding.span.start) <= *lines.end()
                && positions.line_of(finding.span.end) >= *lines.start()
        };
        let actions = |flagged: &Flagged| {
            let action = |title: &str, range: Value, text: &str, is_preferred: bool| {
                json!({
                    "title": title,
                    "kind": "quickfix",
                    "isPreferred": is_preferred,
                    "diagnostics": [diagnostic(flagged, &positions)],
                    "edit": { "changes": { uri: [{ "range": range, "newText": text }] } },
                })
            };
            let finding = &flagged.finding;
            let repair = repair::of(finding, &self.path, &self.text);
            let above = json!({ "line": finding.statement_line - 1, "character": 0 });
            let allow = |comment: String| {
                action(
                    &format!("Allow {} here", finding.rule),
                    json!({ "start": above, "end": above }),
                    &comment,
                    false,
                )
            };
            [
                repair.map(|it| action(it.title, positions.range(&it.edit.range), &it.edit.text, true)),
                self.suppression(finding).map(allow),
            ]
        };
        self.findings.iter().filter(touches).flat_map(actions).flatten().collect()
    }

    /// The line of a comment that allows a finding.
    fn suppression(&self, finding: &Finding) -> Option<String> {
        let (opening, closing) = suppression_comment(&self.path, finding.rule)?;
        let line = self.text.split('\n').nth(finding.statement_line - 1)?.trim_start_matches('\u{feff}');
        let indent = &line[..line.len() - line.trim_start().len()];
        let newline = if self.text.contains("\r\n") { "\r\n" } else { "\n" };
        Some(format!("{indent}{opening}TODO: say why this cannot flake{closing}{newline}"))
    }
}

fn diagnostic(Flagged { finding, level }: &Flagged, positions: &Positions) -> Value {
    json!({
        "range": positions.range(&finding.span),
        "severity": if *level == Level::Error { 1 } else { 2 },
        "code": finding.rule.id(),
        "source": "deflake",
        "message": format!("{}\n{}\nhelp: {}", finding.message, finding.rule.why(), help(finding)),
    })
}
