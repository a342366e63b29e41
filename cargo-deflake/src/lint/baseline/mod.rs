//! The findings that a project had when it adopted the lint. They may move or get better, but not worse.

mod entry;
mod ratchet;
mod sketch;

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::Write as _;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use deflake_lints::Rule;
use serde::Deserialize;

use super::{Flagged, LintProject, source};
use crate::exit::Problem;
use crate::settings::committed::{self, quoted};
use entry::Entry;
use ratchet::Present;

pub const FILE: &str = "deflake-baseline.toml";
const FORMAT: u32 = 2;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    #[serde(rename = "format")]
    _format: u32,
    #[serde(default)]
    files: BTreeMap<String, Vec<Entry>>,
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

    /// Whether it was written when the rules saw less, so that old code may have findings that it lacks.
    pub fn is_outdated(&self) -> bool {
        self.files.values().flatten().any(Entry::is_format_1)
    }

    fn key(&self, file: &Path) -> String {
        source::relative(file, self.path.parent().unwrap_or(&self.path))
    }

    /// Removes the findings that the baseline knows from each path and text, and says how many there were.
    pub fn remove_known(&self, project: &LintProject, files: &mut [(&Path, &str, &mut Vec<Flagged>)]) -> usize {
        if self.files.is_empty() {
            return 0;
        }
        let present = |text: &str, findings: &[Flagged]| Present {
            text: text.to_owned(),
            found: findings.iter().map(|flagged| Entry::of(&flagged.finding, text)).collect(),
        };
        let look = |file: &str| {
            let path = self.path.with_file_name(file);
            source::read(&path).map(|text| present(&text, &project.lint(&path, &text).findings)).unwrap_or_default()
        };
        let linted: Vec<_> =
            files.iter().map(|(path, text, findings)| (self.key(path), present(text, findings))).collect();
        let excused = ratchet::excused(&self.files, &linted, look);
        for ((_, _, findings), excused) in files.iter_mut().zip(&excused) {
            let mut excused = excused.iter();
            findings.retain(|_| excused.next() == Some(&false));
        }
        excused.iter().flatten().filter(|&&is_excused| is_excused).count()
    }

    /// Replaces a file's entries for the rules that were checked.
    pub fn record(&mut self, file: &Path, text: &str, findings: &[Flagged], checked: impl Fn(Rule) -> bool) {
        let entries = self.files.entry(self.key(file)).or_default();
        entries.retain(|entry| !checked(entry.rule.0));
        entries.extend(findings.iter().map(|flagged| Entry::of(&flagged.finding, text)));
        entries.sort_by_cached_key(Entry::line);
    }

    /// Writes the baseline, without the files that are gone, and gives its number of entries.
    pub fn save(&mut self) -> Result<usize> {
        let folder = self.path.parent().unwrap_or(&self.path);
        self.files.retain(|file, entries| !entries.is_empty() && folder.join(file).exists());
        let mut text = format!("# Written by `cargo deflake lint --update-baseline`.\nformat = {FORMAT}\n\n[files]\n");
        for (file, entries) in &self.files {
            writeln!(text, "{} = [", quoted(file))?;
            for entry in entries {
                writeln!(text, "  {},", entry.line())?;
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Parsed;

    proptest::proptest! {
        #![proptest_config(crate::model::seed::property_config())]
        #[test]
        fn any_code_is_read_back_as_it_was_written(code in r#"[\x00-\x7fé📦\u{85}\u{feff}]{0,12}"#) {
            let folder = tempfile::tempdir().unwrap();
            std::fs::write(folder.path().join("a.rs"), "").unwrap();
            let entry = || Entry { scope: code.clone(), rule: Parsed(Rule::Retry), code: code.clone(), form: code.clone(), reruns: Some(2), ms: Some(1e-6), sketch: Some(sketch::Sketch::of(&code, "")) };
            let files = || BTreeMap::from([("a.rs".to_owned(), vec![entry()])]);
            Baseline { path: folder.path().join(FILE), files: files() }.save().unwrap();
            assert!(Baseline::load(folder.path(), folder.path()).unwrap().files == files());
        }
    }
}
