//! Searches the schedules of a test, or of two side by side, for one that fails.
//!
//! It traces the fixed order, then tries each hold that the trace suggests, then pairs of holds, and then deeper ones
//! by lot. Last come stalls, of which it finds the shortest that fails.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::time::Duration;

use super::shrink::first_that;
use super::{Halt, Lab};
use crate::exec::Run;
use crate::model::condition::StallPoint;
use crate::model::schedule::{End, Hold, Schedule, Trace, Until};
use crate::model::{Abilities, Failure, Status, Trial, seed};
use crate::plan::{Purpose, Task, holds};

/// For each stage: its most schedules, and the share of the allowance after which it ends.
const SINGLES: (u32, f64) = (160, 0.55);
const DOUBLES: (u32, f64) = (120, 0.85);
const BY_LOT: (u32, f64) = (24, 1.0);
const STALLS: (u32, f64) = (32, 1.3);
/// A stage gets this many, whatever they cost, while the scheduler can run the test.
const LEAST_TRIES: u32 = 3;
/// The seeds under which the first tasks of a pool are stalled again, and how many of those.
const OTHER_SEEDS: u32 = 7;
const MOST_TASKS: usize = 3;
const DEEPEST: usize = 4;
/// How many further holds are kept for each schedule.
const MOST_BRANCHES: usize = 32;
/// So many different failures are reported, and so many that real time does not confirm end the search.
const MOST_FAILURES: usize = 3;
/// How often more a schedule must end the same way.
const REPEATS: usize = 3;
pub const LONGEST_MARGIN: Duration = Duration::from_secs(1);

pub struct Expedition {
    /// Its tests run side by side, with no schedule yet.
    pub trial: Trial,
    /// Zero asks only for the trace of the fixed order.
    pub allowance: Duration,
    pub depth: u32,
    /// A child or an outside server keeps its own time, so one schedule may end in more than one way.
    pub has_outsiders: bool,
    /// It draws entropy, as `select!` does to choose among arms that are ready.
    pub draws: bool,
    /// Set if stalls are to be tried.
    pub max_stall: Option<Duration>,
    /// If there are any, there is no scheduler, and these are tried for a margin in real time.
    pub long_stalls: Vec<(StallPoint, Duration)>,
}

#[derive(Default)]
pub struct Explored {
    /// Each with a failure of its own, which real time has confirmed.
    pub failing: Vec<Run>,
    /// Set if it is the fixed order that fails.
    pub passing: Option<Schedule>,
    pub passes: u32,
    pub margin: Option<Margin>,
    pub fallback: Option<Fallback>,
    /// Whether it writes each static atomic that it uses.
    pub statics: BTreeMap<u64, bool>,
    pub was_cut_short: bool,
}

/// The shortest stall that fails a test, where that is too long for a verdict.
#[derive(Clone, Debug)]
pub struct Margin {
    /// Only the scheduler knows which is late.
    pub thread: Option<u32>,
    pub stall: Duration,
    pub failure: Failure,
}

/// Why a test gets naps in place of schedules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fallback {
    FailsInEverySchedule,
    UnseenWait,
    TooLong,
    TooManyThreads,
    Unsteady,
    DidNotRun,
}

enum Ran {
    Passed(Trace),
    Failed(Box<Run>),
    /// It says nothing about the test.
    Void(Fallback),
}

/// A schedule that has run, and the holds that are still to be tried on top of it.
struct Branch {
    holds: Vec<Hold>,
    next: VecDeque<Hold>,
}

struct Explorer<'a> {
    lab: &'a Lab,
    expedition: &'a Expedition,
    base: Schedule,
    seed: u64,
    spent: Duration,
    branches: Vec<Branch>,
    fingerprints: HashSet<u64>,
    /// The fixed order fails, so it is a pass that is sought.
    seeks_pass: bool,
    unconfirmed: usize,
    found: Explored,
}

pub async fn explore(lab: &Lab, expedition: &Expedition) -> Explored {
    if let Expedition { trial, max_stall: Some(max_stall), long_stalls, .. } = expedition
        && !long_stalls.is_empty()
    {
        let margin = super::margin::search(lab, trial, long_stalls, *max_stall).await;
        return Explored { was_cut_short: margin.is_err(), margin: margin.unwrap_or(None), ..Explored::default() };
    }
    let (base, spent, branches, fingerprints, found) = Default::default();
    let mut explorer = Explorer {
        lab,
        expedition,
        base,
        seed: expedition.trial.seed,
        spent,
        branches,
        fingerprints,
        seeks_pass: false,
        unconfirmed: 0,
        found,
    };
    explorer.found.was_cut_short = explorer.all().await.is_err();
    explorer.found
}

impl Fallback {
    pub fn describe(self) -> &'static str {
        match self {
            Fallback::FailsInEverySchedule => "failed in every schedule",
            Fallback::UnseenWait => "blocked where the scheduler cannot see",
            Fallback::TooLong => "took too many steps or too long",
            Fallback::TooManyThreads => "had too many threads",
            Fallback::Unsteady => "failed under a schedule, but not every time or not in real time",
            Fallback::DidNotRun => "gave no result",
        }
    }
}

fn failure(run: &Run) -> Option<&Failure> {
    run.outcomes.iter().find_map(|outcome| outcome.failure.as_deref())
}

impl Explorer<'_> {
    async fn all(&mut self) -> Result<(), Halt> {
        let mut fixed = self.run(Vec::new(), false).await?;
        let is_alone = self.expedition.trial.tests.len() == 1;
        // It may compare the clock with something that does not jump, such as the date of a file.
        if let (Ran::Failed(_), true) = (&fixed, is_alone)
            && let really @ (Ran::Passed(_) | Ran::Void(_)) = self.run(Vec::new(), true).await?
        {
            (fixed, self.base.is_real_time) = (really, true);
        }
        match fixed {
            Ran::Void(why) => self.found.fallback = Some(why),
            Ran::Passed(trace) => {
                self.found.statics = holds::statics(&trace);
                self.search(&trace).await?;
                if let Some(max_stall) = self.expedition.max_stall.filter(|_| self.found.failing.is_empty()) {
                    let places = holds::for_stalls(&trace, self.seed);
                    self.stall(places, LONGEST_MARGIN.max(max_stall), max_stall).await?;
                    self.stall_tasks(&trace, max_stall).await?;
                }
            }
            Ran::Failed(run) if is_alone => {
                self.seeks_pass = true;
                if let Some(trace) = &run.trace {
                    self.search(trace).await?;
                }
                match self.found.passing {
                    Some(_) => self.confirm(Vec::new(), *run).await?,
                    None => self.found.fallback = Some(Fallback::FailsInEverySchedule),
                }
            }
            // That takes no luck, and so is for the plain rounds to find and tell from pollution.
            Ran::Failed(_) => self.found.fallback = Some(Fallback::FailsInEverySchedule),
        }
        if self.unconfirmed > 0 && self.found.failing.is_empty() {
            self.found.fallback.get_or_insert(Fallback::Unsteady);
        }
        Ok(())
    }

    async fn search(&mut self, fixed: &Trace) -> Result<(), Halt> {
        if self.expedition.allowance.is_zero() {
            return Ok(());
        }
        // Different failures come from different holds, and the one that CI shows may be any of them.
        for (tries, hold) in self.holds_after(fixed).into_iter().enumerate() {
            if !self.may_try(tries, SINGLES) {
                break;
            }
            self.visit(vec![hold]).await?;
        }
        // The first branches are the most promising, and so are each one's first holds.
        let mut turns: Vec<_> =
            (1..=MOST_BRANCHES).flat_map(|nth| (0..self.branches.len()).map(move |at| (nth, at))).collect();
        turns.sort_by_key(|&(nth, at)| nth * (at + 1));
        let mut turns = turns.into_iter().map(|(_, at)| at);
        for tries in 0.. {
            let double = turns.find_map(|at| self.branches[at].take(0));
            let Some(holds) = double.filter(|_| self.found.failing.is_empty() && self.may_try(tries, DOUBLES)) else {
                break;
            };
            self.visit(holds).await?;
        }
        for tries in 0.. {
            self.branches.retain(|branch| !branch.next.is_empty());
            if self.branches.is_empty() || !self.found.failing.is_empty() || !self.may_try(tries, BY_LOT) {
                break;
            }
            // Every other draw goes on from the newest, and so gets deep.
            let lot = seed::derive(self.expedition.trial.seed, "holds by lot", tries as u64) as usize;
            let at = if tries % 2 == 1 { self.branches.len() - 1 } else { lot % self.branches.len() };
            if let Some(holds) = self.branches[at].take(lot >> 16) {
                self.visit(holds).await?;
            }
        }
        Ok(())
    }

    fn may_try(&self, tries: usize, (most, share): (u32, f64)) -> bool {
        let is_over = self.found.passing.is_some() || self.found.failing.len().max(self.unconfirmed) >= MOST_FAILURES;
        let is_owed = tries < LEAST_TRIES as usize && self.found.fallback.is_none();
        let has_time = is_owed || self.spent < self.expedition.allowance.mul_f64(share);
        !is_over && has_time && tries < (most * self.expedition.depth) as usize
    }

    fn holds_after(&self, trace: &Trace) -> Vec<Hold> {
        let Trial { tests, seed, .. } = &self.expedition.trial;
        if tests.len() == 1 { holds::at_conflicts(trace, |_| true, *seed) } else { holds::between_tests(trace, *seed) }
    }

    async fn visit(&mut self, holds: Vec<Hold>) -> Result<(), Halt> {
        let trace = match self.run(holds.clone(), false).await? {
            Ran::Passed(_) if self.seeks_pass => {
                self.found.passing = Some(self.base.with_holds(holds));
                return Ok(());
            }
            Ran::Passed(trace) => Some(trace),
            Ran::Failed(run) if self.seeks_pass => run.trace,
            Ran::Failed(run) => return self.confirm(holds, *run).await,
            // A thread that is held inside a lock of C blocks the others unseen, and hides nothing by that.
            Ran::Void(Fallback::UnseenWait) => None,
            // It may have hung while another thread ticked on.
            Ran::Void(why) => {
                self.found.fallback = Some(why);
                None
            }
        };
        let is_new = |trace: &Trace| holds.len() < DEEPEST && self.fingerprints.insert(holds::fingerprint(trace));
        if let Some(trace) = trace.filter(is_new) {
            let next = self.holds_after(&trace).into_iter().take(MOST_BRANCHES).collect();
            self.branches.push(Branch { holds, next });
        }
        Ok(())
    }

    /// A failure counts only if the schedule decides it, and if it also happens when the clock waits for whatever the
    /// scheduler may not know of.
    async fn confirm(&mut self, holds: Vec<Hold>, run: Run) -> Result<(), Halt> {
        let is_alike = |other: &Run| failure(other).zip(failure(&run)).is_some_and(|(one, other)| one.resembles(other));
        if self.found.failing.iter().any(is_alike) {
            return Ok(());
        }
        let repeats = if self.expedition.has_outsiders { 0 } else { REPEATS };
        for is_real_time in std::iter::repeat_n(false, repeats).chain([true]) {
            if !matches!(self.run(holds.clone(), is_real_time).await?, Ran::Failed(again) if is_alike(&again)) {
                self.unconfirmed += 1;
                return Ok(());
            }
        }
        self.found.failing.push(run);
        Ok(())
    }

    /// A task that is late may find two things ready, and which it takes first is a draw.
    async fn stall_tasks(&mut self, fixed: &Trace, max_stall: Duration) -> Result<(), Halt> {
        let has_draws = self.expedition.draws && !holds::at_tasks(fixed).is_empty();
        for nth in (0..OTHER_SEEDS * self.expedition.depth).filter(|_| has_draws) {
            if !self.found.failing.is_empty() || !self.may_try(nth as usize, STALLS) {
                break;
            }
            self.seed = seed::derive(self.expedition.trial.seed, "draws", nth.into()) % 1_000_000;
            if let Ran::Passed(trace) = self.run(Vec::new(), false).await? {
                self.stall(holds::at_tasks(&trace).into_iter().take(MOST_TASKS).collect(), max_stall, max_stall)
                    .await?;
            }
        }
        Ok(())
    }

    async fn stall(&mut self, places: Vec<Hold>, longest: Duration, max_stall: Duration) -> Result<(), Halt> {
        let lasting =
            |hold: Hold, time: u32| vec![Hold { until: Until::Time(Duration::from_millis(time.into())), ..hold }];
        let mut longest = longest.as_millis().min(3_000_000) as u32;
        for (tries, hold) in places.into_iter().enumerate() {
            if longest == 0 || !self.found.failing.is_empty() || !self.may_try(tries, STALLS) {
                break;
            }
            let Ran::Failed(mut run) = self.run(lasting(hold, longest), false).await? else { continue };
            let fails = async |time| match self.run(lasting(hold, time), false).await? {
                Ran::Failed(shorter) => Ok(std::mem::replace(&mut run, shorter).trace.is_some()),
                _ => Ok(false),
            };
            let shortest = first_that(0, longest, fails).await?;
            let stall = Duration::from_millis(shortest.into());
            if stall <= max_stall {
                self.confirm(lasting(hold, shortest), *run).await?;
            } else {
                self.found.margin =
                    failure(&run).map(|it| Margin { thread: Some(hold.thread), stall, failure: it.clone() });
                longest = shortest - 1;
            }
        }
        Ok(())
    }

    async fn run(&mut self, holds: Vec<Hold>, is_real_time: bool) -> Result<Ran, Halt> {
        let schedule = Schedule { holds, is_real_time: is_real_time || self.base.is_real_time };
        let runs = self
            .lab
            .run(Task::new(
                Trial { seed: self.seed, ..self.expedition.trial.scheduled(schedule) },
                Purpose::Exploration,
            ))
            .await?;
        let Some(mut run) = runs.into_iter().next().filter(|run| !run.was_cut_short) else { return Err(Halt) };
        let Some(Trace { end, cost, .. }) = run.trace else { return Ok(Ran::Void(Fallback::DidNotRun)) };
        let has = |status| run.outcomes.iter().any(|outcome| outcome.status == status);
        // Once the scheduler has let go, the test runs on to its end at its own cost.
        let is_whole = end == End::Deadlock || (end == End::Finished && !has(Status::TimedOut));
        self.spent += if is_whole { cost + Abilities::QUICK_START / 2 } else { run.elapsed };
        Ok(match end {
            End::UnseenWait => Ran::Void(Fallback::UnseenWait),
            End::UnseenWork | End::TooLong => Ran::Void(Fallback::TooLong),
            End::TooManyThreads => Ran::Void(Fallback::TooManyThreads),
            _ if !is_whole || has(Status::Skipped) || !run.not_run().is_empty() => Ran::Void(Fallback::DidNotRun),
            _ if failure(&run).is_some() => Ran::Failed(Box::new(run)),
            _ => {
                self.found.passes += 1;
                run.trace.take().map_or(Ran::Void(Fallback::DidNotRun), Ran::Passed)
            }
        })
    }
}

impl Branch {
    /// Its holds and one more, chosen by `lot`.
    fn take(&mut self, lot: usize) -> Option<Vec<Hold>> {
        let hold = self.next.remove(lot.checked_rem(self.next.len())?)?;
        Some([self.holds.as_slice(), &[hold]].concat())
    }
}
