//! The committed list of known flaky tests. Saving it keeps the comments and the spelling of entries that did not change.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Result;
use jiff::civil::Date;
use serde::{Deserialize, Deserializer, Serialize};

use crate::exit::Problem;
use crate::junit::names;
use crate::report::folder::write_whole;
use crate::settings::committed::{self, quoted};
use crate::{secrets, text};

pub const FILE: &str = committed::QUARANTINE;
const FORMAT: u32 = 1;
const HEAD: &str =
    "# Known flaky tests. `cargo deflake gate` still runs them, but their failures do not fail it.\nformat = 1\n";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Subject {
    /// A test's id.
    Test(String),
    /// Every test in a file, by its path from the project's root.
    File(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Written")]
pub struct Entry {
    #[serde(flatten)]
    pub subject: Subject,
    pub reason: String,
    pub date: Date,
    pub issue: Option<u64>,
    /// The command that showed the failure. It has to pass before the test is proposed for release.
    pub replay: Option<String>,
}

impl Entry {
    /// An entry dated today.
    pub fn new(subject: Subject, reason: &str) -> Entry {
        let date = jiff::Timestamp::now().to_zoned(jiff::tz::TimeZone::UTC).date();
        let subject = if let Subject::Test(id) = subject { Subject::Test(secrets::mask_name(&id)) } else { subject };
        Entry { subject, reason: text::one_line(&secrets::mask(reason)), date, issue: None, replay: None }
    }

    /// `file` is the test's source file, if that is known.
    pub fn covers(&self, id: &str, file: Option<&str>) -> bool {
        match &self.subject {
            // Either may have been masked, or have come from a JUnit file, which gives only part of an id.
            Subject::Test(test) => {
                let (test, id) = (secrets::mask(test), secrets::mask(id));
                test == id || (last_word(&test) == last_word(&id) && (spells(&id, &test) || spells(&test, &id)))
            }
            Subject::File(path) => [file, names::file_in(id)].contains(&Some(path)),
        }
    }

    fn to_toml(&self) -> String {
        let (key, subject) = match &self.subject {
            Subject::Test(id) => ("test", id),
            Subject::File(path) => ("file", path),
        };
        let (subject, reason) = (quoted(subject), quoted(&self.reason));
        let mut toml = format!("[[quarantine]]\n{key} = {subject}\nreason = {reason}\ndate = {}\n", self.date);
        toml.extend(self.issue.map(|issue| format!("issue = {issue}\n")));
        toml.extend(self.replay.as_ref().map(|replay| format!("replay = {}\n", quoted(replay))));
        toml
    }
}

/// Every spelling of an id has the same one.
fn last_word(id: &str) -> &str {
    id.rsplit([':', ' ']).next().unwrap_or(id)
}

fn spells(ours: &str, theirs: &str) -> bool {
    names::spellings(ours).iter().any(|spelling| spelling == theirs)
}

impl Subject {
    pub fn name(&self) -> &str {
        let (Subject::Test(name) | Subject::File(name)) = self;
        name
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text::one_line(self.name()))
    }
}

#[derive(Debug)]
pub struct Quarantine {
    path: PathBuf,
    head: String,
    entries: Vec<Entry>,
    /// Each entry as it was read: the comments above it, and its own lines.
    sources: Vec<(Entry, String, String)>,
    crlf: bool,
    /// The places of the entries, by each spelling of what they name.
    index: OnceLock<HashMap<String, Vec<usize>>>,
}

impl Quarantine {
    /// The list of the project that `start` is in. With no file it is empty; a faulty file is an error.
    pub fn load(start: &Path) -> Result<Quarantine, Problem> {
        let path = committed::root(start).join(FILE);
        let (text, list) = committed::read::<List>(&path, FORMAT)?.unwrap_or_default();
        let (head, blocks) = split_at_tables(&text.replace("\r\n", "\n"));
        // A list written in another TOML style is saved in ours.
        let holds =
            |text: &str, entries: &[Entry]| toml::from_str::<List>(text).is_ok_and(|it| it.quarantine == entries);
        let as_expected = blocks.len() == list.quarantine.len()
            && head.parse::<toml::Table>().is_ok_and(|head| !head.contains_key("quarantine"))
            && blocks.iter().zip(list.quarantine.chunks(1)).all(|((_, own), entry)| holds(own, entry));
        let sources = list.quarantine.iter().cloned().zip(blocks).map(|(entry, (above, own))| (entry, above, own));
        Ok(Quarantine {
            path,
            head: if as_expected && !head.trim().is_empty() { head } else { HEAD.to_owned() },
            sources: if as_expected { sources.collect() } else { Vec::new() },
            entries: list.quarantine,
            crlf: text.contains("\r\n"),
            index: OnceLock::new(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn covers(&self, id: &str, file: Option<&str>) -> Option<&Entry> {
        self.covering(id, file).next()
    }

    /// All the entries that cover a test, in the list's order.
    pub fn covering<'a>(&'a self, id: &str, file: Option<&str>) -> impl Iterator<Item = &'a Entry> + use<'a> {
        let index = self.index.get_or_init(|| {
            let mut index = HashMap::<_, Vec<_>>::new();
            for (at, entry) in self.entries.iter().enumerate() {
                let spellings = match &entry.subject {
                    Subject::Test(id) => names::spellings(&secrets::mask(id)),
                    Subject::File(path) => vec![path.clone()],
                };
                spellings.into_iter().for_each(|spelling| index.entry(spelling).or_default().push(at));
            }
            index
        });
        let mut places = BTreeSet::new();
        if !index.is_empty() {
            let spellings = names::spellings(&secrets::mask(id));
            let keys = spellings.iter().map(String::as_str).chain(file).chain(names::file_in(id));
            places.extend(
                keys.filter_map(|key| index.get(key)).flatten().filter(|&&at| self.entries[at].covers(id, file)),
            );
        }
        places.into_iter().map(|at: usize| &self.entries[at])
    }

    /// Replaces any entry for the same subject, but keeps its date. Returns whether the subject is new.
    pub fn add(&mut self, entry: Entry) -> bool {
        self.index.take();
        if let Some(old) = self.entries.iter_mut().find(|old| old.subject == entry.subject) {
            let (issue, replay) = (entry.issue.or(old.issue), entry.replay.or(old.replay.take()));
            *old = Entry { date: old.date, issue, replay, ..entry };
            return false;
        }
        // In order, two branches seldom add at the same line.
        let at = self.entries.iter().position(|old| old.subject > entry.subject).unwrap_or(self.entries.len());
        self.entries.insert(at, entry);
        true
    }

    pub fn remove(&mut self, subject: &Subject) -> Option<Entry> {
        self.index.take();
        let removed = self.entries.iter().find(|entry| entry.subject == *subject).cloned();
        self.entries.retain(|entry| entry.subject != *subject);
        removed
    }

    /// What `save` writes.
    pub fn to_toml(&self) -> String {
        let mut toml = format!("{}\n", self.head.trim_end());
        for entry in &self.entries {
            let block = match self.sources.iter().find(|(read, ..)| read.subject == entry.subject) {
                Some((read, above, own)) if read == entry => format!("{above}{own}"),
                Some((_, above, _)) => format!("{above}{}", entry.to_toml()),
                None => entry.to_toml(),
            };
            toml.push_str(&format!("\n{}\n", block.trim_end()));
        }
        if self.crlf { toml.replace('\n', "\r\n") } else { toml }
    }

    pub fn save(&self) -> Result<()> {
        write_whole(&self.path, |file| Ok(file.write_all(self.to_toml().as_bytes())?))
    }
}

/// The text before the first table, and each table with the comment lines right above it.
fn split_at_tables(text: &str) -> (String, Vec<(String, String)>) {
    let (mut blocks, mut comments) = (vec![(String::new(), String::new())], String::new());
    for line in text.lines().map(|line| format!("{line}\n")).chain([String::new()]) {
        if line.trim_start().starts_with("[[quarantine]]") {
            blocks.push((std::mem::take(&mut comments), line));
        } else if line.trim_start().starts_with('#') {
            comments.push_str(&line);
        } else if let Some((_, own)) = blocks.last_mut() {
            own.extend([std::mem::take(&mut comments), line]);
        }
    }
    (blocks.remove(0).1, blocks)
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct List {
    #[serde(rename = "format")]
    _format: u32,
    quarantine: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    test: Option<String>,
    file: Option<String>,
    reason: String,
    #[serde(deserialize_with = "date")]
    date: Date,
    issue: Option<u64>,
    replay: Option<String>,
}

impl TryFrom<Written> for Entry {
    type Error = &'static str;

    fn try_from(Written { test, file, reason, date, issue, replay }: Written) -> Result<Entry, Self::Error> {
        let subject = match (test, file) {
            (Some(test), None) => Subject::Test(test),
            (None, Some(file)) => Subject::File(file.replace('\\', "/").trim_start_matches("./").to_owned()),
            _ => return Err("an entry needs either `test` or `file`"),
        };
        Ok(Entry { subject, reason: reason.replace("\r\n", "\n"), date, issue, replay })
    }
}

fn date<'de, D: Deserializer<'de>>(from: D) -> Result<Date, D::Error> {
    let text = match toml::Value::deserialize(from)? {
        toml::Value::String(text) => text,
        toml::Value::Datetime(date) => date.to_string(),
        _ => String::new(),
    };
    text.parse().map_err(|_| serde::de::Error::custom("a date is written as 2026-01-31"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(text: &str) -> Result<Quarantine, Problem> {
        let project = tempfile::tempdir().unwrap();
        std::fs::write(project.path().join(FILE), text).unwrap();
        Quarantine::load(project.path())
    }

    const BY_HAND: &str = "# Ours.\nformat = 1\n\n# Ask the cart team.\n[[quarantine]]\ntest = 'shop::lib::b' # slow\n\
                           reason = 'race'\ndate = 2026-01-31\n";

    #[test]
    fn an_edit_keeps_comments_and_line_endings() {
        let mut list = load(&format!("\u{feff}{}", BY_HAND.replace('\n', "\r\n"))).unwrap();
        let subject = Subject::Test("shop::lib::a".to_owned());
        list.add(Entry::new(subject.clone(), "new"));
        assert_eq!(load(&list.to_toml()).unwrap().entries(), list.entries());
        list.remove(&subject);
        assert_eq!(list.to_toml(), BY_HAND.replace('\n', "\r\n"));
    }

    #[test]
    fn a_conflict_or_a_newer_format_is_an_error() {
        let error = |text: &str| load(text).unwrap_err().to_string();
        assert!(error(&format!("{BY_HAND}<<<<<<< HEAD\n")).contains("merge conflict at line 9"));
        assert!(error("format = 2\nlater = true\n").contains("needs a newer deflake"));
        assert!(error("[[quarantine]]\nreason = ''\ndate = 2026-01-31\n").contains("either `test` or `file`"));
    }

    #[test]
    fn an_entry_covers_its_own_test_in_any_spelling_and_no_other() {
        let entry = |id: &str| Entry::new(Subject::Test(id.to_owned()), "");
        assert!(entry("pytest::tests/test_a.py::test_b").covers("tests/test_a.py::test_b", None));
        assert!(entry("cart adds").covers("jest::cart.test.js > cart > adds", None));
        assert!(!entry("shop::lib::totals").covers("till::lib::totals", None));
        assert!(!entry("totals").covers("shop::lib::totals", None));
        assert!(Entry::new(Subject::File("tests/test_a.py".to_owned()), "").covers("tests/test_a.py::test_b", None));
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seed::property_config())]
        #[test]
        fn any_name_survives_a_save(name in "(.|\n|\u{7f}|\n=======\n){0,20}") {
            let mut list = load("").unwrap();
            list.add(Entry { issue: Some(7), ..Entry::new(Subject::Test(name), "why") });
            assert_eq!(load(&list.to_toml()).unwrap().entries(), list.entries());
        }

        #[test]
        fn a_list_that_loads_means_the_same_once_saved(
            head in r"(format = 1\n|quarantine = \[\]\n|# é\r?\n|\n){0,3}",
            entries in r#"((\[\[quarantine\]\]|\[\[ quarantine \]\]) ?(#c)?\n(test|file) = '[ab]'\nreason = ('r'|'s'|'{3}\n(\[\[quarantine\]\]\n|# é\n|\n){1,2}'{3})\ndate = 2026-01-31\n(# c\n|\n|\n|issue = -?1\n)?){0,3}"#,
        ) {
            if let Ok(mut list) = load(&format!("{head}{entries}")) {
                list.add(Entry::new(Subject::Test("a".to_owned()), "new"));
                assert_eq!(load(&list.to_toml()).unwrap().entries(), list.entries());
            }
        }
    }
}
