//! What a rule is made of, and how it explains itself.

use std::fmt;
use std::str::FromStr;

use crate::code::Code;
use crate::rules::Hit;
use crate::style::Style;
use crate::syntax::Node;
use crate::{Options, Rule};

/// How much a finding matters. Only errors fail a run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Level {
    Off,
    Warning,
    Error,
}

pub(crate) struct Definition {
    pub id: &'static str,
    pub level: Level,
    pub summary: &'static str,
    pub why: &'static str,
    /// The near misses that the rule lets pass.
    pub silent: &'static str,
    /// Examples, in Rust.
    pub bad: &'static str,
    pub good: &'static str,
    /// What to write instead. `cargo deflake verify` must not refuse it.
    pub advice: &'static [(Style, &'static str)],
    /// Asked of each call, attribute, field, member, assignment, arm and binary operation.
    pub check: for<'a> fn(&Code<'a>, Node<'a>, &Options) -> Option<Hit>,
    /// Given a word and the source after it: whether a Rust function with that word could have a finding, or bear on
    /// one. Other functions are not parsed.
    pub is_rust_trigger: fn(&str, &str) -> bool,
}

impl Rule {
    pub fn id(self) -> &'static str {
        self.definition().id
    }

    pub fn default_level(self) -> Level {
        self.definition().level
    }

    /// What the rule finds, in a sentence.
    pub fn summary(self) -> &'static str {
        self.definition().summary
    }

    /// Why that makes a test flaky, in a sentence.
    pub fn why(self) -> &'static str {
        self.definition().why
    }

    /// The advice for the last of these styles that has any.
    pub(crate) fn advice(self, styles: &[Style]) -> &'static str {
        let of = |wanted: &Style| self.definition().advice.iter().find(|(style, _)| style == wanted);
        styles.iter().rev().chain([&Style::Any]).find_map(of).map_or("", |&(_, advice)| advice)
    }

    /// The rule's section of the manual, in Markdown.
    pub fn explanation(self) -> String {
        let Definition { id, level, summary, why, silent, bad, good, advice, .. } = self.definition();
        let advice: String = match advice {
            [(_, advice)] => format!("What to do: {advice}.\n"),
            _ => advice.iter().map(|(style, advice)| format!("- {}: {advice}.\n", style.name())).collect(),
        };
        format!(
            "## {id}\n\n{summary} Default: {level}.\n\n{why}\n\n```rust\n{bad}\n```\n\nInstead:\n\n```rust\n{good}\n```\n\n\
             {advice}\nNot reported: {silent}\n"
        )
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.id())
    }
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(id: &str) -> Result<Self, String> {
        Self::ALL.iter().copied().find(|rule| rule.id() == id).ok_or_else(|| {
            let known: Vec<_> = Self::ALL.iter().map(|rule| rule.id()).collect();
            format!("there is no rule `{}`; the rules are {}", id.escape_debug(), known.join(", "))
        })
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Off => "off",
            Self::Warning => "warning",
            Self::Error => "error",
        })
    }
}

impl FromStr for Level {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let level = [Self::Off, Self::Warning, Self::Error].into_iter().find(|level| level.to_string() == name);
        level.ok_or_else(|| {
            format!("there is no level `{}`; the levels are off, warning and error", name.escape_debug())
        })
    }
}
