//! The project's settings: `deflake.toml`, or the `deflake` table of Cargo's metadata.

pub mod committed;
mod file;
mod fix;
mod forge;
mod history;
mod lint;
mod suite;

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Deserializer};

pub use file::{load, parse_toml};
pub use fix::FixSettings;
pub use forge::{ForgeKind, ForgeSettings};
pub use lint::{LintSettings, Parsed};
pub use suite::NamedSuite;

use crate::model::{Kind, Test};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    /// The folder of the settings file, or where the search for one began.
    #[serde(skip)]
    pub root: PathBuf,
    pub runs: Option<NonZeroU32>,
    pub jobs: Option<NonZeroUsize>,
    pub timeout: Option<Span>,
    pub budget: Option<Span>,
    pub max_stall: Option<Span>,
    /// The only provoking conditions to use.
    pub only: Option<Vec<Kind>>,
    /// Conditions that run only on request.
    pub also: Vec<Kind>,
    pub without: Vec<Kind>,
    pub setup: Option<String>,
    pub before_run: Option<String>,
    pub after_run: Option<String>,
    pub teardown: Option<String>,
    pub env: BTreeMap<String, String>,
    #[serde(rename = "suite")]
    pub suites: Vec<NamedSuite>,
    #[serde(rename = "test")]
    pub tests: Vec<TestRule>,
    pub known: Vec<KnownPattern>,
    pub lint: LintSettings,
    pub fix: FixSettings,
    pub forge: ForgeSettings,
    pub history: history::HistorySettings,
}

/// Settings for some tests only.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct TestRule {
    #[serde(rename = "match")]
    pub pattern: NamePattern,
    pub only: Option<Vec<Kind>>,
    #[serde(default)]
    pub also: Vec<Kind>,
    #[serde(default)]
    pub without: Vec<Kind>,
    pub timeout: Option<Span>,
}

/// A failure that the team has met before.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnownPattern {
    /// What the team calls it, or what to do about it.
    pub pattern: String,
    /// A regular expression that its output matches.
    #[serde(deserialize_with = "parsed")]
    pub signature: regex::Regex,
}

impl Settings {
    /// Whether each worker is given servers of its own. `more` is a suite's own environment.
    pub fn has_slots(&self, more: &BTreeMap<String, String>) -> bool {
        let mut texts = self.env.values().chain(more.values()).chain(&self.before_run);
        texts.any(|text| text.contains("$DEFLAKE_SLOT") || text.contains("${DEFLAKE_SLOT}"))
    }

    /// What the hooks and tests of a worker are given besides their usual environment.
    pub fn variables(&self, slot: usize, more: &BTreeMap<String, String>) -> Vec<(String, String)> {
        let slot = slot.to_string();
        let filled = |value: &str| value.replace("${DEFLAKE_SLOT}", &slot).replace("$DEFLAKE_SLOT", &slot);
        let own = self.env.iter().chain(more).map(|(name, value)| (name.clone(), filled(value)));
        own.chain([("DEFLAKE_SLOT".to_owned(), slot.clone())]).collect()
    }

    pub fn rules_for(&self, test: &Test) -> impl Iterator<Item = &TestRule> {
        self.tests.iter().filter(|rule| rule.pattern.0.is_match(&test.id) || rule.pattern.0.is_match(&test.name))
    }
}

/// A glob over a test's id or name.
#[derive(Clone, Debug)]
pub struct NamePattern(globset::GlobMatcher);

impl<'de> Deserialize<'de> for NamePattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parsed(deserializer).map(|glob: globset::Glob| NamePattern(glob.compile_matcher()))
    }
}

/// A length of time above zero, written as `150ms`, `2s` or `10m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span(pub Duration);

impl std::str::FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Span, String> {
        const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
        match humantime::parse_duration(text.trim()) {
            Ok(time) if !time.is_zero() && time <= YEAR => Ok(Span(time)),
            Ok(_) => Err(format!("`{text}` must be above zero and at most a year")),
            Err(_) => Err(format!("`{text}` is not a length of time such as 150ms, 2s or 10m")),
        }
    }
}

impl std::fmt::Display for Span {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&humantime::format_duration(self.0).to_string().replace(' ', ""))
    }
}

impl serde::Serialize for Span {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parsed(deserializer)
    }
}

fn parsed<'de, D: Deserializer<'de>, T: std::str::FromStr<Err: std::fmt::Display>>(from: D) -> Result<T, D::Error> {
    String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
}
