//! Opens and writes the database. Each write is one transaction, so a kill or a second writer loses nothing.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior, params};

use super::run::{Recording, Sample};
use super::test_rows::TestRows;
use crate::exit::Problem;
use crate::{secrets, text};

const VERSION: u32 = 1;
/// "dflk": tells our database from any other.
const APPLICATION: u32 = 0x6466_6c6b;
const REMARKS: &str = include_str!("remarks.sql");
const LONGEST_WAIT: Duration = Duration::from_secs(120);

pub struct History {
    pub(super) connection: Connection,
    path: PathBuf,
    /// Runs that started before this are neither kept nor read.
    pub(super) cutoff: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kept {
    New,
    Already,
    TooOld,
}

impl History {
    pub fn open(path: &Path, keep_days: u16) -> Result<History> {
        if let Some(folder) = path.parent().filter(|folder| !folder.as_os_str().is_empty()) {
            fs::create_dir_all(folder).with_context(|| format!("cannot write {}", folder.display()))?;
        }
        History::prepared(Connection::open(path), path, keep_days)
    }

    /// For reading. A history that does not exist is empty, and is not created.
    pub fn existing(path: &Path, keep_days: u16) -> Result<History> {
        // A reader has to be able to roll back a killed writer. SQLite falls back to read-only by itself.
        let connection = match path.exists() {
            true => Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE),
            false => Connection::open_in_memory(),
        };
        History::prepared(connection, path, keep_days)
    }

    pub fn in_memory() -> Result<History> {
        History::prepared(Connection::open_in_memory(), Path::new("in memory"), u16::MAX)
    }

    fn prepared(connection: rusqlite::Result<Connection>, path: &Path, keep_days: u16) -> Result<History> {
        let mut connection = connection.map_err(|error| explain(path, error))?;
        let refuse = |why: String| Err(Problem::Usage(format!("cannot use {}: {why}", path.display())).into());
        match identify(&mut connection).map_err(|error| explain(path, error))? {
            (APPLICATION, VERSION) => {
                stand_in_for_remarks(&connection).map_err(|error| explain(path, error))?;
                let cutoff = Timestamp::now() - SignedDuration::from_hours(24 * i64::from(keep_days));
                Ok(History { connection, path: path.to_owned(), cutoff })
            }
            (APPLICATION, newer) => refuse(format!("its version {newer} needs a newer deflake")),
            _ => refuse("it is another program's database".to_owned()),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Keeps all the recordings or none, and drops runs that have grown too old.
    pub fn record(&mut self, recordings: &[Recording]) -> Result<Vec<Kept>> {
        let cutoff = self.cutoff;
        let mut write = || {
            // Room for the pages that a large import touches, which would otherwise be written many times.
            self.connection.pragma_update(None, "cache_size", -200_000)?;
            let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            add_remarks(&transaction)?;
            drop_before(&transaction, cutoff)?;
            let mut tests = TestRows::load(&transaction)?;
            let kept = recordings.iter().map(|recording| match recording.run.started < cutoff {
                true => Ok(Kept::TooOld),
                false => insert(&transaction, &mut tests, recording),
            });
            let kept = kept.collect::<rusqlite::Result<_>>()?;
            transaction.commit().map(|()| kept)
        };
        write().map_err(|error| self.explain(error))
    }

    pub(super) fn explain(&self, error: rusqlite::Error) -> anyhow::Error {
        explain(&self.path, error)
    }
}

fn explain(path: &Path, error: rusqlite::Error) -> anyhow::Error {
    let what = format!("cannot use the history {}: {error}", path.display());
    match error.sqlite_error_code() {
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
            Problem::Usage(format!("{what}; restore it, or move it away to start a new one")).into()
        }
        _ => Problem::Incomplete(what).into(),
    }
}

/// The database's application and version. An empty one is first made ours.
fn identify(connection: &mut Connection) -> rusqlite::Result<(u32, u32)> {
    connection.busy_timeout(LONGEST_WAIT)?;
    let is_empty = |connection: &Connection| {
        connection.query_row("SELECT count(*) = 0 FROM sqlite_schema", [], |row| row.get::<_, bool>(0))
    };
    if is_empty(connection)? {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if is_empty(&transaction)? {
            transaction.execute_batch(include_str!("schema.sql"))?;
            transaction.pragma_update(None, "application_id", APPLICATION)?;
            transaction.pragma_update(None, "user_version", VERSION)?;
        }
        transaction.commit()?;
    }
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0).map(|value| value as u32));
    Ok((pragma("application_id")?, pragma("user_version")?))
}

/// With a trigger, so that a release which lacks the table leaves no remark behind when it drops a run.
fn add_remarks(connection: &Connection) -> rusqlite::Result<()> {
    connection.execute_batch(&format!(
        "DROP TABLE IF EXISTS temp.remarks;
         CREATE TABLE IF NOT EXISTS {REMARKS};
         CREATE TRIGGER IF NOT EXISTS drop_remarks AFTER DELETE ON runs
         BEGIN DELETE FROM remarks WHERE run = old.id; END;"
    ))
}

/// Reading never changes a file, so one that lacks the table gets an empty one in memory until it is written to.
fn stand_in_for_remarks(connection: &Connection) -> rusqlite::Result<()> {
    if connection.table_exists(None, "remarks")? {
        return Ok(());
    }
    connection.execute_batch(&format!("PRAGMA temp_store = memory; CREATE TEMP TABLE {REMARKS}"))
}

fn drop_before(connection: &Connection, cutoff: Timestamp) -> rusqlite::Result<()> {
    let old = format!("(SELECT id FROM runs WHERE started < {})", cutoff.as_millisecond());
    if !connection.prepare(&format!("SELECT 1 FROM {old}"))?.exists([])? {
        return Ok(());
    }
    connection.execute_batch(&format!(
        "DELETE FROM results WHERE test IN (SELECT id FROM tests) AND run IN {old};
         DELETE FROM inputs WHERE run IN {old};
         DELETE FROM runs WHERE id IN {old};
         DELETE FROM tests WHERE NOT EXISTS (SELECT 1 FROM results WHERE test = tests.id);"
    ))
}

pub(super) fn run_with(connection: &Connection, digest: i64) -> rusqlite::Result<Option<i64>> {
    let mut statement = connection.prepare_cached("SELECT run FROM inputs WHERE digest = ?")?;
    statement.query_map([digest], |row| row.get(0))?.next().transpose()
}

fn insert(connection: &Connection, tests: &mut TestRows, recording: &Recording) -> rusqlite::Result<Kept> {
    let Recording { digests, run, samples } = recording;
    // A build cache can put one module's old file among new ones, so all have to be known.
    let known =
        digests.iter().map(|&digest| run_with(connection, digest)).collect::<rusqlite::Result<Option<Vec<_>>>>()?;
    if let Some([known, ..]) = known.as_deref() {
        let name_commit = "UPDATE runs SET revision = ?1 WHERE id = ?2 AND revision IS NULL AND ?1 IS NOT NULL";
        connection.execute(name_commit, params![run.commit, known])?;
        return Ok(Kept::Already);
    }
    let (started, seed) = (run.started.as_millisecond(), run.seed.map(|seed| seed as i64));
    connection.execute(
        "INSERT INTO runs (source, started, seconds, revision, machine, seed) VALUES (?, ?, ?, ?, ?, ?)",
        params![run.source.name(), started, run.seconds, run.commit, clean(&run.machine), seed],
    )?;
    let run = connection.last_insert_rowid();
    for digest in digests {
        connection.execute("INSERT OR IGNORE INTO inputs VALUES (?, ?)", [digest, &run])?;
    }
    tests.learn_spellings(samples);
    // Two tests that share a name are not one test that passed and failed, so a failure wins.
    let mut statement = connection.prepare_cached(
        "INSERT INTO results VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO UPDATE
         SET runs = ?3, failures = ?4, message = ?7 WHERE ?4 > failures OR runs = 0",
    )?;
    for sample in samples {
        let Sample { plain, provoked, .. } = sample;
        let (test, message) = (tests.row(connection, sample)?, sample.message.as_deref().map(clean));
        statement.execute(params![test, run, plain.runs, plain.failures, provoked.runs, provoked.failures, message])?;
        if let Some(remark) = sample.remark {
            connection.execute("INSERT OR REPLACE INTO remarks VALUES (?, ?, ?)", params![test, run, remark.name()])?;
        }
    }
    Ok(Kept::New)
}

fn clean(untrusted: &str) -> String {
    text::clip(&text::one_line(&secrets::mask(untrusted)), 300).into_owned()
}
