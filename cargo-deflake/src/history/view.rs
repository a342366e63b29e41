//! Reads the database as it stood at one moment.

use std::cell::OnceCell;
use std::collections::HashMap;

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Row, Transaction};

use super::record::{Record, Sighting};
use super::run::{Origin, Recording, Remark, Run, Sample};
use super::store::{self, History};
use crate::junit::names;
use crate::stats::Tally;

/// With fewer failed tests than this, a run is never taken for an outage.
const LEAST_OUTAGE: u32 = 20;

pub struct View<'a> {
    history: &'a History,
    transaction: Transaction<'a>,
    /// Oldest first.
    pub runs: Vec<Run>,
    run_rows: Vec<i64>,
    /// From a run's row to its place in `runs`.
    places: HashMap<i64, usize>,
    /// The places of the runs in which most tests failed. Those say nothing about any one test.
    pub outages: Vec<usize>,
    /// By id.
    pub tests: Vec<Known>,
    /// By the rows of the test and the run.
    remarks: HashMap<(i64, i64), Remark>,
    spellings: OnceCell<names::Spellings>,
}

/// A test that some run has held.
#[derive(Clone, Debug)]
pub struct Known {
    row: i64,
    pub id: String,
    pub file: Option<String>,
    pub own: bool,
    pub has_failed: bool,
}

impl History {
    pub fn view(&self) -> Result<View<'_>> {
        let read = || {
            let transaction = self.connection.unchecked_transaction()?;
            let runs = "SELECT id, source, started, seconds, revision, machine, seed FROM runs WHERE started >= ?
                        ORDER BY started, id";
            let (run_rows, runs): (Vec<i64>, Vec<Run>) = (transaction.prepare(runs)?)
                .query_map([self.cutoff.as_millisecond()], |row| Ok((row.get::<_, i64>(0)?, run(row)?)))?
                .collect::<rusqlite::Result<_>>()?;
            let tests = "SELECT id, name, file, own, id IN (SELECT test FROM results INDEXED BY failed
                         WHERE failures + provoked_failures > 0 UNION SELECT test FROM remarks) FROM tests ORDER BY name";
            let tests = transaction.prepare(tests)?.query_map([], known)?.collect::<rusqlite::Result<_>>()?;
            let places: HashMap<_, _> = run_rows.iter().enumerate().map(|(place, &row)| (row, place)).collect();
            let outages = outages(&transaction)?.iter().filter_map(|row| places.get(row).copied()).collect();
            let (remarks, spellings) = (remarks(&transaction)?, OnceCell::new());
            Ok(View { outages, history: self, transaction, runs, run_rows, places, tests, remarks, spellings })
        };
        read().map_err(|error| self.explain(error))
    }

    pub fn has(&self, digest: i64) -> Result<bool> {
        store::run_with(&self.connection, digest).map(|run| run.is_some()).map_err(|error| self.explain(error))
    }
}

/// A database that was down would otherwise make the whole suite flaky, once the job is run again.
fn outages(transaction: &Transaction) -> rusqlite::Result<Vec<i64>> {
    let mut many_failed = transaction.prepare(
        "SELECT run, count(*), min(test) FROM results INDEXED BY failed WHERE failures + provoked_failures > 0
         AND run IN (SELECT id FROM runs WHERE source != 'hunt') GROUP BY run HAVING count(*) >= ?",
    )?;
    let mut tests_up_to = transaction.prepare(
        "SELECT count(*) FROM (SELECT 1 FROM tests CROSS JOIN results ON test = tests.id AND run = ? AND runs > 0
         WHERE tests.id >= ? LIMIT ?)",
    )?;
    let mut found = Vec::new();
    for counted in many_failed.query_map([LEAST_OUTAGE], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))? {
        let (run, failed, first): (i64, i64, i64) = counted?;
        let mut has_few =
            |from| tests_up_to.query_row([run, from, 2 * failed], |row| Ok(row.get::<_, i64>(0)? < 2 * failed));
        // A run's tests lie together, so starting at one of them spares a search through all the others.
        found.extend((has_few(first)? && has_few(0)?).then_some(run));
    }
    Ok(found)
}

/// Those of a later release are passed over.
fn remarks(transaction: &Transaction) -> rusqlite::Result<HashMap<(i64, i64), Remark>> {
    let remark = |row: &Row| Ok(Some((row.get(0)?, row.get(1)?)).zip(Remark::named(&row.get::<_, String>(2)?)));
    let mut statement = transaction.prepare("SELECT test, run, remark FROM remarks")?;
    statement.query_map([], remark)?.filter_map(Result::transpose).collect()
}

fn run(row: &Row) -> rusqlite::Result<Run> {
    Ok(Run {
        source: Origin::named(&row.get::<_, String>(1)?),
        started: Timestamp::from_millisecond(row.get(2)?).unwrap_or_default(),
        seconds: row.get(3)?,
        commit: row.get(4)?,
        machine: row.get(5)?,
        seed: row.get::<_, Option<i64>>(6)?.map(|seed| seed as u64),
    })
}

fn known(row: &Row) -> rusqlite::Result<Known> {
    Ok(Known { row: row.get(0)?, id: row.get(1)?, file: row.get(2)?, own: row.get(3)?, has_failed: row.get(4)? })
}

impl View<'_> {
    /// The test that `id` names, in our spelling or a JUnit file's.
    pub fn find(&self, id: &str) -> Option<&Known> {
        let id = crate::secrets::mask(id);
        let exactly = |id: &String| self.tests.binary_search_by(|test| test.id.cmp(id)).ok().map(|at| &self.tests[at]);
        let ours = || {
            let own = self.tests.iter().filter(|test| test.own);
            self.spellings.get_or_init(|| own.map(|test| test.id.as_str()).collect()).ours(&id)
        };
        ours().and_then(exactly).or_else(|| names::spellings(&id).iter().find_map(exactly))
    }

    /// Oldest first.
    pub fn sightings(&self, test: &Known) -> Result<Vec<Sighting>> {
        let read = || {
            let mut statement = self.transaction.prepare_cached(
                "SELECT run, runs, failures, provoked_runs, provoked_failures, message FROM results WHERE test = ?",
            )?;
            let (mut rows, mut sightings) = (statement.query([test.row])?, Vec::new());
            while let Some(row) = rows.next()? {
                let Some(&run) = self.places.get(&row.get(0)?) else { continue };
                let tally = |at| -> rusqlite::Result<Tally> {
                    let runs = row.get(at)?;
                    let failures = if runs == 0 { 0 } else { row.get::<_, u32>(at + 1)?.min(runs) };
                    Ok(Tally { runs, failures })
                };
                let remark = self.remarks.get(&(test.row, self.run_rows[run])).copied();
                let sighting = Sighting { run, plain: tally(1)?, provoked: tally(3)?, message: None, remark };
                let message = if sighting.has_failed() { row.get(5)? } else { None };
                sightings.push(Sighting { message, ..sighting });
            }
            sightings.sort_by_key(|sighting| sighting.run);
            Ok(sightings)
        };
        read().map_err(|error| self.history.explain(error))
    }

    /// `None` if it has never failed.
    pub fn record(&self, test: &Known) -> Result<Option<Record>> {
        let mut sightings = self.sightings(test)?;
        sightings.retain(|sighting| !self.outages.contains(&sighting.run));
        Ok(Record::of(&test.id, &self.runs, &sightings))
    }

    /// Every test that has failed, those that matter most first.
    pub fn ranking(&self) -> Result<Vec<Record>> {
        let failed = self.tests.iter().filter(|test| test.has_failed);
        let mut records = failed.filter_map(|test| self.record(test).transpose()).collect::<Result<Vec<_>>>()?;
        records.sort_by(Record::by_cost);
        Ok(records)
    }

    /// The run that a file with this digest was recorded as.
    pub fn run_from(&self, digest: i64) -> Result<Option<&Run>> {
        let row = store::run_with(&self.transaction, digest).map_err(|error| self.history.explain(error))?;
        Ok(row.and_then(|row| self.places.get(&row)).map(|&place| &self.runs[place]))
    }

    /// Whether the test was in the run at `place`.
    pub fn was_in(&self, test: &Known, place: usize) -> Result<bool> {
        let statement = self.transaction.prepare_cached("SELECT 1 FROM results WHERE test = ? AND run = ?");
        let found = statement.and_then(|mut statement| statement.exists([test.row, self.run_rows[place]]));
        found.map_err(|error| self.history.explain(error))
    }

    /// The tests of the run at `place`.
    pub fn tests_in(&self, place: usize) -> Result<Vec<&Known>> {
        let held = self.tests.iter().map(|test| Ok(self.was_in(test, place)?.then_some(test)));
        held.filter_map(Result::transpose).collect()
    }

    /// All that it holds, for merging into another history.
    pub fn recordings(&self) -> Result<Vec<Recording>> {
        let empty = |run: &Run| Recording { digests: Vec::new(), run: run.clone(), samples: Vec::new() };
        let mut recordings: Vec<_> = self.runs.iter().map(empty).collect();
        let inputs = self.transaction.prepare("SELECT digest, run FROM inputs").and_then(|mut statement| {
            statement
                .query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?
                .collect::<rusqlite::Result<Vec<(i64, i64)>>>()
        });
        for (digest, run) in inputs.map_err(|error| self.history.explain(error))? {
            self.places.get(&run).iter().for_each(|&&place| recordings[place].digests.push(digest));
        }
        for test in &self.tests {
            for Sighting { run, plain, provoked, message, remark } in self.sightings(test)? {
                let Known { id, file, own, .. } = test.clone();
                recordings[run].samples.push(Sample { id, file, own, plain, provoked, message, remark });
            }
        }
        Ok(recordings)
    }
}
