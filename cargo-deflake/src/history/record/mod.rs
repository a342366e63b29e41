//! What a test's past runs say about it. Nothing here touches the database.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use serde::Serialize;

use super::run::{Origin, Remark, Run};
use super::trend::{self, Direction, sum};
use crate::stats::{self, Tally};

/// An unbroken row of failures that a flake would give less often than this is a regression.
const FALSE_REGRESSION: f64 = 1e-4;
/// The clean runs that clear a test with no confirmed failure on record. They rule out a rate of 3%.
pub const RUNS_FOR_UNKNOWN_RATE: u32 = 100;

/// One test in one run.
#[derive(Clone, Debug)]
pub struct Sighting {
    /// The run's place among all runs.
    pub run: usize,
    pub plain: Tally,
    pub provoked: Tally,
    pub message: Option<String>,
    pub remark: Option<Remark>,
}

impl Sighting {
    fn all(&self) -> Tally {
        self.plain + self.provoked
    }

    /// Confirmed or not.
    pub fn has_failed(&self) -> bool {
        self.all().failures > 0 || self.remark == Some(Remark::Unconfirmed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    /// It used to pass, and fails every time from some commit on.
    Regression,
    /// It passed and failed on one commit.
    Flaky,
    /// It has never been seen to pass.
    Broken,
    /// It fails wherever certain machines run it, and nowhere else.
    Machine,
    /// It comes and goes, or has just failed, but never both ways on one commit.
    Suspect,
    /// It failed only when a hunt provoked it.
    Provoked,
    /// Its only failures are in hunts that could not confirm them.
    Unconfirmed,
    /// Since it last failed it has passed for long enough, or has passed after a verified fix.
    Recovered,
}

#[derive(Clone, Debug, Serialize)]
pub struct Moment {
    pub at: Timestamp,
    pub commit: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Record {
    pub id: String,
    pub standing: Standing,
    /// Attempts in CI and plain trials.
    pub plain: Tally,
    pub provoked: Tally,
    /// The hunts that saw it fail and could not confirm that. The tallies leave them out.
    pub unconfirmed_hunts: u32,
    /// The CI runs that it failed in, retried or not.
    pub red_runs: u32,
    /// The length of those runs: what running them again takes.
    pub cost_seconds: f64,
    pub first_failure: Moment,
    pub last_failure: Moment,
    /// For a regression, where it began.
    pub failing_since: Option<Moment>,
    /// Plain attempts by machine, for the machines that it failed on.
    pub machines: BTreeMap<String, Tally>,
    /// Its runs in four to eight equal parts, oldest first. Empty if it has fewer runs.
    pub trend: Vec<Tally>,
    pub direction: Direction,
    pub message: Option<String>,
    /// Failed attempts since the last commit that it passed on.
    pub streak: u32,
    /// Since its last failure.
    pub clean_runs: u32,
    pub clean_hunts: u32,
    /// The latest fix that was verified since its last failure.
    pub fixed: Option<Moment>,
}

/// All of a test's runs on the same code.
struct Version {
    first_run: usize,
    plain: Tally,
    all: Tally,
}

impl Record {
    /// `None` if it has never failed.
    pub fn of(id: &str, runs: &[Run], sightings: &[Sighting]) -> Option<Record> {
        let is_unconfirmed = |sighting: &Sighting| sighting.remark == Some(Remark::Unconfirmed);
        let first = sightings.iter().position(Sighting::has_failed)?;
        let last = sightings.iter().rposition(Sighting::has_failed)?;
        let moment = |run: usize| Moment { at: runs[run].started, commit: runs[run].commit.clone() };
        let is_hunt = |sighting: &&Sighting| runs[sighting.run].source == Origin::Hunt;
        let red = sightings.iter().filter(|sighting| sighting.plain.failures > 0 && runs[sighting.run].source.is_ci());
        let versions = versions(runs, sightings);
        let failing = &versions[versions.iter().rposition(|version| version.all.passes() > 0).map_or(0, |at| at + 1)..];
        let clean = &sightings[last + 1..];
        let fix = clean.iter().rposition(|sighting| sighting.remark == Some(Remark::Fixed));
        let trend = trend::parts(sightings.iter().map(|sighting| sighting.plain));
        let mut record = Record {
            id: id.to_owned(),
            standing: Standing::Suspect,
            plain: sum(sightings.iter().map(|sighting| sighting.plain)),
            provoked: sum(sightings.iter().map(|sighting| sighting.provoked)),
            unconfirmed_hunts: sightings.iter().filter(|sighting| is_unconfirmed(sighting)).count() as u32,
            red_runs: red.clone().count() as u32,
            cost_seconds: red.fold(0.0, |cost, sighting| cost + runs[sighting.run].seconds),
            first_failure: moment(sightings[first].run),
            last_failure: moment(sightings[last].run),
            failing_since: None,
            machines: failing_machines(runs, sightings),
            direction: trend::direction(&trend),
            trend,
            message: sightings.iter().rev().find_map(|sighting| sighting.message.clone()),
            streak: sum(failing.iter().map(|version| version.plain)).failures,
            clean_runs: sum(clean.iter().map(Sighting::all)).runs,
            clean_hunts: clean.iter().filter(is_hunt).filter(|sighting| sighting.all().runs > 0).count() as u32,
            fixed: fix.map(|at| moment(clean[at].run)),
        };
        // A fix may be reverted or never merged, so it takes a later run too.
        let has_passed_since_fix = fix.is_some_and(|at| clean[at..].iter().any(|sighting| sighting.all().runs > 0));
        record.standing = if has_passed_since_fix { Standing::Recovered } else { record.judge(&versions) };
        if record.standing == Standing::Regression {
            record.failing_since = failing.first().map(|version| moment(version.first_run));
        }
        Some(record)
    }

    fn judge(&self, versions: &[Version]) -> Standing {
        let passed_and_failed = versions.iter().any(|version| version.plain.failures > 0 && version.all.passes() > 0);
        let spells = versions.chunk_by(|one, next| (one.all.failures > 0) == (next.all.failures > 0));
        let failing_spells = spells.filter(|spell| spell[0].all.failures > 0).count();
        let is_erratic = passed_and_failed || failing_spells > 1;
        let streak_needed = if is_erratic { streak_needed(self.before_streak()) } else { 2 };
        let on_machines = sum(self.machines.values().copied());
        let elsewhere = self.plain.runs - on_machines.runs;
        let all = self.plain + self.provoked;
        if all.failures == 0 && !self.has_recovered() {
            Standing::Unconfirmed
        } else if all.passes() == 0 {
            Standing::Broken
        } else if self.streak >= streak_needed {
            Standing::Regression
        } else if self.has_recovered() || (!is_erratic && self.provoked.failures == 0 && self.clean_runs > 0) {
            Standing::Recovered
        } else if self.plain.failures == 0 {
            Standing::Provoked
        } else if on_machines.passes() == 0 && elsewhere > 0 && self.machines.values().all(|tally| tally.runs >= 3) {
            Standing::Machine
        } else if passed_and_failed {
            Standing::Flaky
        } else {
            Standing::Suspect
        }
    }

    /// Its plain attempts before its present row of failures.
    pub fn before_streak(&self) -> Tally {
        Tally { runs: self.plain.runs - self.streak, failures: self.plain.failures - self.streak }
    }

    /// The clean runs that a test still failing at its old rate would get through less than once in 100 tries.
    pub fn clean_runs_needed(&self) -> u32 {
        let all = self.plain + self.provoked;
        if all.failures == 0 {
            return RUNS_FOR_UNKNOWN_RATE;
        }
        let while_failing = Tally { runs: all.runs - self.clean_runs, failures: all.failures };
        // One early failure is a rate of 100%, so the cautious end of the interval is used.
        stats::runs_to_catch(while_failing.interval().0, 0.01).clamp(30, 1000)
    }

    fn has_recovered(&self) -> bool {
        self.clean_runs >= self.clean_runs_needed()
    }

    /// The costliest first, except that a regression, which fails every build from now on, leads.
    pub fn by_cost(&self, other: &Record) -> Ordering {
        let tier = |record: &Record| (record.standing != Standing::Regression, record.standing == Standing::Recovered);
        (tier(self).cmp(&tier(other)))
            .then(other.cost_seconds.total_cmp(&self.cost_seconds))
            .then(other.red_runs.cmp(&self.red_runs))
            .then(other.plain.rate().total_cmp(&self.plain.rate()))
    }
}

/// How many failures in a row show that a flaky test with this record has broken for good.
pub fn streak_needed(before: Tally) -> u32 {
    const RANGE: std::ops::RangeInclusive<u32> = 5..=60;
    // Laplace's rule of succession, so that a short record asks for a longer row.
    let mut chance = 1.0;
    let needed = (0..*RANGE.end()).position(|step| {
        chance *= f64::from(before.failures + 1 + step) / f64::from(before.runs + 2 + step);
        chance < FALSE_REGRESSION
    });
    needed.map_or(*RANGE.end(), |at| (at as u32 + 1).max(*RANGE.start()))
}

/// In the order that each was first run, so that running an old commit again does not end a regression.
fn versions(runs: &[Run], sightings: &[Sighting]) -> Vec<Version> {
    let (mut versions, mut places) = (Vec::<Version>::new(), HashMap::with_capacity(sightings.len()));
    for sighting in sightings.iter().filter(|sighting| sighting.all().runs > 0) {
        let commit = runs[sighting.run].commit.as_deref();
        let place = commit.map_or(versions.len(), |commit| *places.entry(commit).or_insert(versions.len()));
        match versions.get_mut(place) {
            Some(version) => {
                (version.plain, version.all) = (version.plain + sighting.plain, version.all + sighting.all())
            }
            None => versions.push(Version { first_run: sighting.run, plain: sighting.plain, all: sighting.all() }),
        }
    }
    versions
}

fn failing_machines(runs: &[Run], sightings: &[Sighting]) -> BTreeMap<String, Tally> {
    let failed = sightings.iter().filter(|sighting| sighting.plain.failures > 0);
    let mut machines: BTreeMap<_, _> =
        failed.map(|sighting| (runs[sighting.run].machine.clone(), Tally::default())).collect();
    for sighting in sightings {
        machines.get_mut(&runs[sighting.run].machine).into_iter().for_each(|tally| *tally = *tally + sighting.plain);
    }
    machines
}

#[cfg(test)]
mod tests;
