//! The committed list of admitted tests, which `gate --require-admission` checks.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;

use crate::exit::Problem;
use crate::junit::names;
use crate::report::folder::write_whole;
use crate::settings::committed::{self, quoted};

pub const FILE: &str = "deflake-admitted.toml";
const FORMAT: u32 = 1;
const HEAD: &str = "# Written by `cargo deflake admit`: how each test earned its place.\nformat = 1\n\n[admitted]\n";

pub struct Admitted {
    path: PathBuf,
    records: BTreeMap<String, String>,
    spellings: HashSet<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    #[serde(rename = "format")]
    _format: u32,
    admitted: BTreeMap<String, String>,
}

impl Admitted {
    /// `None` if the project keeps no such list.
    pub fn load(root: &Path) -> Result<Option<Admitted>, Problem> {
        let written = committed::read::<Written>(&root.join(FILE), FORMAT)?;
        Ok(written.map(|(_, written)| {
            let mut admitted = Admitted::empty(root);
            for (id, record) in written.admitted {
                admitted.add(id, record);
            }
            admitted
        }))
    }

    pub fn required(root: &Path) -> Result<Admitted, Problem> {
        let missing = || {
            format!(
                "there is no {FILE}; `{} admit --baseline` starts one with today's tests",
                crate::program::command()
            )
        };
        Admitted::load(root)?.ok_or_else(|| Problem::Usage(missing()))
    }

    pub fn empty(root: &Path) -> Admitted {
        Admitted { path: root.join(FILE), records: BTreeMap::new(), spellings: HashSet::new() }
    }

    pub fn has(&self, id: &str) -> bool {
        self.spellings.contains(id)
    }

    /// Returns whether the test is new. An old record stands, so that a second run of the hook changes no file.
    pub fn add(&mut self, id: String, record: String) -> bool {
        let is_new = !self.records.contains_key(&id);
        self.spellings.extend(names::spellings(&id));
        self.records.entry(id).or_insert(record);
        is_new
    }

    pub fn save(&self) -> Result<()> {
        write_whole(&self.path, |file| {
            file.write_all(HEAD.as_bytes())?;
            Ok(self
                .records
                .iter()
                .try_for_each(|(id, record)| writeln!(file, "{} = {}", quoted(id), quoted(record)))?)
        })
    }
}
