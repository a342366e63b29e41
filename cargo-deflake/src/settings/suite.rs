//! `[[suite]]`: one of a repository's test suites, by name.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NamedSuite {
    #[serde(deserialize_with = "name")]
    pub name: String,
    /// Detected from the folder if absent.
    pub runner: Option<String>,
    /// Relative to the settings file.
    #[serde(default)]
    pub folder: PathBuf,
    /// How to start the framework, as a line of shell words.
    pub command: Option<String>,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}

fn name<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    let name = String::deserialize(from)?;
    let is_word =
        name.starts_with(char::is_alphanumeric) && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    if is_word {
        Ok(name)
    } else {
        Err(D::Error::custom(
            "a suite's name starts its test ids, so it may hold only letters, digits, `-`, `_` and `.`",
        ))
    }
}
