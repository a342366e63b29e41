//! A hunt: plain rounds, tests alone, aimed trials, and then a verdict for every test.

mod aiming;
pub mod command;
mod journal;
mod lab;
mod last_chance;
mod ledger;
mod narrowing;
mod outside;
mod pool;
mod priority;
mod progress;
mod resume;
mod rounds;
mod sharding;
mod summary;
mod suspicion;
mod verdicts;

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;

use crate::exec::Bench;
use crate::exit::Exit;
use crate::locks::Locked;
use crate::model::{Failure, Trial, Unit};
use crate::plan::Switches;
use crate::report::folder::OutFolder;
use crate::report::{Report, Stop};
use crate::shard::{Shard, Share};
use journal::Journal;
use ledger::{Entry, Ledger};
use progress::Progress;

/// A test, by the index of its unit and its index there.
pub type TestIndex = (usize, usize);

/// What a hunt is asked to do.
#[derive(Clone, Debug)]
pub struct Plan {
    pub runs: u32,
    pub seed: u64,
    /// Set only if the user chose it, which also lets trials overlap that may not be safe to.
    pub jobs: Option<usize>,
    pub budget: Option<Duration>,
    pub fail_fast: bool,
    pub is_plain: bool,
    pub explains: bool,
    /// Hunt only this test, in the company of its unit, and try harder.
    pub focus: Option<TestIndex>,
    /// Trials to run before any other, such as one rebuilt from a CI log.
    pub leads: Vec<Trial>,
    /// A failure seen elsewhere. If the focus fails in several ways, the one like this is explained.
    pub sought: Option<Failure>,
    /// The keys of tests that have failed in earlier runs. Where time is short, they go first.
    pub suspects: HashSet<u64>,
    /// The flags that replay commands must carry.
    pub selection: Vec<String>,
    /// Whether a filter left tests out of their units.
    pub is_filtered: bool,
    pub shard: Option<Shard>,
    /// Set if its trials are saved for `--resume`.
    pub checkpoint: Option<resume::Header>,
}

struct Hunt<'a> {
    bench: &'a Bench<'a>,
    plan: &'a Plan,
    /// This hunt's part of each unit.
    shares: Vec<Share>,
    ledger: Mutex<Ledger>,
    journal: Journal,
    checkpoint: resume::Checkpoint,
    /// How suspect each test is. Set only once the budget has proved too short.
    weights: OnceLock<Vec<Vec<f64>>>,
    progress: Progress,
    started: Instant,
    started_at: Timestamp,
}

/// The report, and the error that ended the hunt early, if one did. What was learned until then is in the report.
pub fn hunt(bench: &Bench, plan: &Plan, out: &OutFolder) -> Result<(Report, Option<anyhow::Error>)> {
    let hunt = Hunt {
        bench,
        plan,
        shares: sharding::shares(&bench.suite.units, plan),
        ledger: Mutex::new(Ledger::new(&bench.suite.units)),
        journal: Journal::create(out, plan)?,
        checkpoint: resume::Checkpoint::open(out, plan)?,
        weights: OnceLock::new(),
        progress: Progress::new(),
        started: Instant::now(),
        started_at: Timestamp::now(),
    };
    let error = hunt.run().err();
    hunt.progress.finish();
    let stop = match error.as_ref().map(Exit::of) {
        Some(Exit::Interrupted) => Some(Stop::Interrupted),
        Some(_) => Some(Stop::Error),
        None => None,
    };
    Ok((summary::report(&hunt, stop), error))
}

/// A deadline: `end`, or the budget's `limit` if that comes first.
fn sooner(end: Instant, limit: Option<Instant>) -> Option<Instant> {
    Some(limit.map_or(end, |limit| limit.min(end)))
}

impl Hunt<'_> {
    /// Under a budget each phase must leave time for the later ones, and plain rounds get whatever is left at the end.
    fn run(&self) -> Result<()> {
        let mut rounds = rounds::Schedule::new(self);
        let resumed_time = resume::restore(self)?;
        rounds.run_first()?;
        if priority::is_needed(self) {
            return priority::run(self, &rounds);
        }
        rounds.run_rest(self.share_of_budget(0.45))?;
        let plain_time = self.started.elapsed() + resumed_time;
        rounds.run_alone(plain_time / 4, self.share_of_budget(0.55))?;
        if !self.plan.is_plain {
            aiming::run(self, plain_time, self.share_of_budget(0.8))?;
        }
        verdicts::settle(self)?;
        if rounds.run_rest(self.share_of_budget(0.97))? {
            verdicts::settle(self)?;
        }
        Ok(())
    }

    fn share_of_budget(&self, share: f64) -> Option<Instant> {
        self.plan.budget.map(|budget| self.started + budget.mul_f64(share))
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.locked()
    }

    fn units(&self) -> &[Unit] {
        &self.bench.suite.units
    }

    fn switches(&self) -> Switches<'_> {
        Switches { settings: self.bench.settings, is_plain: self.plan.is_plain }
    }

    /// The tests that are to get a verdict.
    fn quarry(&self) -> impl Iterator<Item = TestIndex> {
        let all =
            self.units().iter().enumerate().flat_map(|(index, unit)| unit.runnable().map(move |test| (index, test)));
        all.filter(|&test| self.shares[test.0].count() > 0 && self.plan.focus.is_none_or(|focus| focus == test))
    }

    fn unsettled(&self, is_wanted: impl Fn(&Entry) -> bool) -> Vec<TestIndex> {
        let ledger = self.ledger();
        self.quarry().filter(|&test| !ledger.entry(test).ruling.is_settled && is_wanted(ledger.entry(test))).collect()
    }

    fn is_suspect(&self, (unit, test): TestIndex) -> bool {
        self.plan.suspects.contains(&self.units()[unit].tests[test].key)
    }

    /// How many times more than usual to try where luck is needed.
    fn depth(&self) -> u32 {
        if self.plan.focus.is_some() { 4 } else { 1 }
    }
}
