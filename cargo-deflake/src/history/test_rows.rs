//! Finds the row of a test, under our id or under a JUnit file's spelling of it.

use std::collections::HashMap;

use rusqlite::{Connection, params};

use super::run::Sample;
use crate::junit::names::{self, Spellings};
use crate::secrets;

pub struct TestRows {
    by_name: HashMap<String, Row>,
    spellings: Spellings,
}

struct Row {
    id: i64,
    file: Option<String>,
    own: bool,
}

impl TestRows {
    pub fn load(connection: &Connection) -> rusqlite::Result<TestRows> {
        let mut statement = connection.prepare("SELECT name, id, file, own FROM tests")?;
        let rows = statement
            .query_map([], |row| Ok((row.get(0)?, Row { id: row.get(1)?, file: row.get(2)?, own: row.get(3)? })))?;
        let by_name: HashMap<String, Row> = rows.collect::<rusqlite::Result<_>>()?;
        let spellings = by_name.iter().filter(|(_, row)| row.own).map(|(name, _)| name.as_str()).collect();
        Ok(TestRows { by_name, spellings })
    }

    pub fn learn_spellings(&mut self, samples: &[Sample]) {
        samples.iter().filter(|sample| sample.own).for_each(|sample| self.spellings.learn(&secrets::mask(&sample.id)));
    }

    pub fn row(&mut self, connection: &Connection, sample: &Sample) -> rusqlite::Result<i64> {
        let mut name = secrets::mask(&sample.id);
        if !sample.own {
            name = self.spellings.ours(&name).cloned().unwrap_or(name);
        } else if !self.by_name.contains_key(&name) {
            let is_only_ours = |spelling: &String| self.spellings.ours(spelling).is_some();
            let is_imported = |spelling: &String| self.by_name.get(spelling).is_some_and(|row| !row.own);
            let imported = names::spellings(&name).into_iter().find(|name| is_only_ours(name) && is_imported(name));
            if let Some(row) = imported.and_then(|imported| self.by_name.remove(&imported)) {
                connection.execute("UPDATE tests SET name = ? WHERE id = ?", params![name, row.id])?;
                self.by_name.insert(name.clone(), row);
            }
        }
        let Some(row) = self.by_name.get_mut(&name) else {
            let mut add = connection.prepare_cached("INSERT INTO tests (name, file, own) VALUES (?, ?, ?)")?;
            let id = add.insert(params![name, sample.file, sample.own])?;
            self.by_name.insert(name, Row { id, file: sample.file.clone(), own: sample.own });
            return Ok(id);
        };
        let better_file = sample.file.is_some() && sample.file != row.file && (sample.own || row.file.is_none());
        if better_file || (sample.own && !row.own) {
            row.own |= sample.own;
            row.file = sample.file.clone().or(row.file.take());
            let mut update = connection.prepare_cached("UPDATE tests SET file = ?, own = ? WHERE id = ?")?;
            update.execute(params![row.file, row.own, row.id])?;
        }
        Ok(row.id)
    }
}
