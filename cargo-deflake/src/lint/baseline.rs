//! The findings that a project had when it adopted the lint. They are known by their code, not their line.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write as _;
use std::io::Write as _;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use deflake_lints::{Finding, Rule};
use serde::Deserialize;

use super::{Flagged, source};
use crate::exit::Problem;
use crate::settings::Parsed;
use crate::settings::committed::{self, quoted};

pub const FILE: &str = "deflake-baseline.toml";
const FORMAT: u32 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    #[serde(rename = "format")]
    _format: u32,
    #[serde(default)]
    files: BTreeMap<String, Vec<Entry>>,
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(deny_unknown_fields)]
struct Entry {
    #[serde(rename = "in", default)]
    scope: String,
    rule: Parsed<Rule>,
    code: String,
}

pub struct Baseline {
    pub path: PathBuf,
    /// By path, relative to the baseline's folder.
    files: BTreeMap<String, Vec<Entry>>,
}

impl Baseline {
    /// The nearest baseline in or above `start`, or an empty one at the project's root.
    pub fn load(start: &Path, top: &Path) -> Result<Self, Problem> {
        let mut places = start.ancestors().take_while(|folder| folder.starts_with(top)).map(|folder| folder.join(FILE));
        let path = places.find(|path| path.exists()).unwrap_or_else(|| committed::root(start).join(FILE));
        let stored = committed::read::<Stored>(&path, FORMAT)?;
        Ok(Self { path, files: stored.map(|(_, stored)| stored.files).unwrap_or_default() })
    }

    fn key(&self, file: &Path) -> String {
        source::relative(file, self.path.parent().unwrap_or(&self.path))
    }

    /// Removes the findings that the baseline knows, and says how many there were.
    pub fn remove_known(&self, file: &Path, text: &str, findings: &mut Vec<Flagged>) -> usize {
        let Some(entries) = self.files.get(&self.key(file)) else { return 0 };
        let mut unused: HashMap<(Rule, String), Vec<&str>> = HashMap::new();
        for entry in entries {
            unused.entry((entry.rule.0, essence(&entry.code))).or_default().push(&entry.scope);
        }
        let before = findings.len();
        // Matching within the same function first pins the blame for a copied line on the copy.
        for same_scope in [true, false] {
            findings.retain(|Flagged { finding, .. }| {
                let Some(scopes) = unused.get_mut(&(finding.rule, essence(&code(finding, text)))) else { return true };
                let found = scopes.iter().position(|&scope| !same_scope || scope == finding.scope);
                found.map(|index| scopes.swap_remove(index)).is_none()
            });
        }
        before - findings.len()
    }

    /// Replaces a file's entries for the rules that were checked.
    pub fn record(&mut self, file: &Path, text: &str, findings: &[Flagged], checked: impl Fn(Rule) -> bool) {
        let entries = self.files.entry(self.key(file)).or_default();
        entries.retain(|entry| !checked(entry.rule.0));
        entries.extend(findings.iter().map(|Flagged { finding, .. }| Entry {
            scope: finding.scope.clone(),
            rule: Parsed(finding.rule),
            code: code(finding, text),
        }));
        entries.sort();
    }

    /// Writes the baseline, without the files that are gone, and gives its number of entries.
    pub fn save(&mut self) -> Result<usize> {
        let folder = self.path.parent().unwrap_or(&self.path);
        self.files.retain(|file, entries| !entries.is_empty() && folder.join(file).exists());
        let mut text = format!("# Written by `cargo deflake lint --update-baseline`.\nformat = {FORMAT}\n\n[files]\n");
        for (file, entries) in &self.files {
            writeln!(text, "{} = [", quoted(file))?;
            for Entry { scope, rule, code } in entries {
                writeln!(text, "  {{ in = {}, rule = \"{}\", code = {} }},", quoted(scope), rule.0, quoted(code))?;
            }
            text.push_str("]\n");
        }
        let write = || {
            // `make_in` keeps the usual permissions, which a plain temporary file would narrow.
            let mut file = tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?;
            file.write_all(text.as_bytes())?;
            file.persist(&self.path).map_err(|error| error.error)
        };
        write().with_context(|| format!("cannot write {}", self.path.display()))?;
        Ok(self.files.values().map(Vec::len).sum())
    }
}

/// A finding's code on one line, without the body of any closure, which changes for other reasons.
fn code(finding: &Finding, text: &str) -> String {
    let words = text[finding.span.clone()].split_whitespace().take_while(|&word| word != "{");
    words.take(60).collect::<Vec<_>>().join(" ")
}

/// What a formatter leaves alone.
fn essence(code: &str) -> String {
    code.chars().filter(|c| !c.is_whitespace() && !matches!(c, ',' | '"' | '\'' | ';')).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::model::seed::property_config())]
        #[test]
        fn any_code_is_read_back_as_it_was_written(code in r#"[\x00-\x7fé📦\u{85}\u{feff}]{0,12}"#) {
            let folder = tempfile::tempdir().unwrap();
            std::fs::write(folder.path().join("a.rs"), "").unwrap();
            let entry = || Entry { scope: code.clone(), rule: Parsed(Rule::Retry), code: code.clone() };
            let files = || BTreeMap::from([("a.rs".to_owned(), vec![entry()])]);
            Baseline { path: folder.path().join(FILE), files: files() }.save().unwrap();
            assert!(Baseline::load(folder.path(), folder.path()).unwrap().files == files());
        }
    }
}
