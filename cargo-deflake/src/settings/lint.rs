//! The `[lint]` table of the settings.

use std::collections::BTreeMap;
use std::path::Path;
use std::str::FromStr;

use deflake_lints::{Level, Rule};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::Span;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct LintSettings {
    pub tight_bound: Option<Span>,
    exclude: Globs,
    rules: Levels,
    #[serde(rename = "path")]
    paths: Vec<PathLevels>,
}

type Levels = BTreeMap<Parsed<Rule>, Parsed<Level>>;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct PathLevels {
    #[serde(rename = "match")]
    globs: Globs,
    rules: Levels,
}

impl LintSettings {
    /// Paths are relative to the folder of the settings file.
    pub fn excludes(&self, path: &Path) -> bool {
        self.exclude.cover(path)
    }

    /// The level that the settings give, if any. The last matching `[[lint.path]]` wins.
    pub fn level(&self, rule: Rule, path: &Path) -> Option<Level> {
        let by_path = self.paths.iter().rev().filter(|levels| levels.globs.cover(path)).map(|levels| &levels.rules);
        by_path.chain([&self.rules]).find_map(|levels| levels.get(&Parsed(rule))).map(|level| level.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Parsed<T>(pub T);

impl<'de, T: FromStr<Err = String>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from)?.parse().map(Parsed).map_err(Error::custom)
    }
}

/// One glob or a list of them.
#[derive(Clone, Debug, Default)]
struct Globs(GlobSet);

impl Globs {
    /// A glob that matches a folder covers all that is in it.
    fn cover(&self, path: &Path) -> bool {
        !self.0.is_empty() && path.ancestors().any(|part| !part.as_os_str().is_empty() && self.0.is_match(part))
    }
}

impl<'de> Deserialize<'de> for Globs {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a glob or a list of globs")]
        enum Written {
            One(String),
            Many(Vec<String>),
        }
        let globs = match Written::deserialize(from)? {
            Written::One(glob) => vec![glob],
            Written::Many(globs) => globs,
        };
        let mut set = GlobSetBuilder::new();
        for glob in &globs {
            let glob = glob.trim_end_matches('/');
            // As in .gitignore, a pattern with no slash matches at any depth.
            let anchored = glob.trim_start_matches("./").trim_start_matches('/');
            let pattern = if glob.contains('/') { anchored.to_owned() } else { format!("**/{glob}") };
            set.add(GlobBuilder::new(&pattern).literal_separator(true).build().map_err(Error::custom)?);
        }
        set.build().map(Globs).map_err(Error::custom)
    }
}
