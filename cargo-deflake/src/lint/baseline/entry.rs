//! One recorded finding, and whether it stands for a present one.

use std::cmp::Ordering;

use deflake_lints::{Finding, Rule};
use serde::Deserialize;

use super::sketch::Sketch;
use crate::settings::Parsed;
use crate::settings::committed::quoted;

#[derive(Deserialize, Clone, PartialEq, Debug)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    #[serde(rename = "in", default)]
    pub scope: String,
    pub rule: Parsed<Rule>,
    pub code: String,
    #[serde(default)]
    pub form: String,
    pub reruns: Option<u32>,
    /// The bound of a `tight-bound`.
    pub ms: Option<f64>,
    /// Of the text of its scope. An entry of format 1 has none, nor a form or a strength.
    pub sketch: Option<Sketch>,
}

impl Entry {
    pub fn of(finding: &Finding, text: &str) -> Self {
        // The body of a closure changes for other reasons.
        let words = text[finding.span.clone()].split_whitespace().take_while(|&word| word != "{");
        let bound = finding.duration.filter(|_| finding.rule == Rule::TightBound);
        Self {
            scope: finding.scope.clone(),
            rule: Parsed(finding.rule),
            code: words.take(60).collect::<Vec<_>>().join(" "),
            form: finding.form.clone(),
            reruns: finding.reruns,
            ms: bound.map(|bound| bound.as_nanos() as f64 / 1e6),
            sketch: Some(Sketch::of(&text[finding.scope_span.clone()], &finding.scope)),
        }
    }

    pub fn is_format_1(&self) -> bool {
        self.sketch.is_none()
    }

    /// The more, the worse. One that is not known is never called worse, nor better.
    pub fn strength(&self) -> Option<f64> {
        self.reruns.map(f64::from).or(self.ms.map(|bound| -bound))
    }

    /// Whether a finding is of this one's kind, and no worse.
    pub fn covers(&self, found: &Self) -> bool {
        let is_worse = self.strength().zip(found.strength()).is_some_and(|(known, now)| now > known);
        self.rule == found.rule
            && if self.is_format_1() { self.has_code_of(found) } else { self.form == found.form && !is_worse }
    }

    /// But for what a formatter changes.
    pub fn has_code_of(&self, other: &Self) -> bool {
        let is_kept = |c: &char| !c.is_whitespace() && !matches!(c, ',' | '"' | '\'' | ';');
        self.code.chars().filter(is_kept).eq(other.code.chars().filter(is_kept))
    }

    pub fn by_strength(&self, other: &Self) -> Ordering {
        self.strength().unwrap_or(f64::MAX).total_cmp(&other.strength().unwrap_or(f64::MAX))
    }

    /// As a TOML table on one line.
    pub fn line(&self) -> String {
        let fields = [
            Some(format!("in = {}, rule = \"{}\", code = {}", quoted(&self.scope), self.rule.0, quoted(&self.code))),
            (!self.form.is_empty()).then(|| format!("form = {}", quoted(&self.form))),
            self.reruns.map(|reruns| format!("reruns = {reruns}")),
            self.ms.map(|ms| format!("ms = {}", toml::Value::from(ms))),
            self.sketch.map(|sketch| format!("sketch = \"{sketch}\"")),
        ];
        format!("{{ {} }}", fields.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}
