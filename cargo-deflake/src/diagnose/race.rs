//! Narrows a schedule that fails down to the two operations whose order decides it.

use std::time::Duration;

use super::experiment::{Experiments, Observation};
use super::shrink::first_that;
use super::{Finding, Halt, Witness};
use crate::model::Trial;
use crate::model::schedule::{Event, Hold, Op, Schedule, Trace, Until};
use crate::plan::holds;
use crate::report::Cause;

/// No thread takes more steps than this under the scheduler.
const MOST_STEPS: u32 = 1 << 23;
const MOST_LEAPS: usize = 32;
/// The start of a wider window says little about the race.
const WIDEST_WINDOW: u32 = 400;

/// A schedule whose last hold begins as late, and ends as soon, as it can and still change the result.
#[derive(Clone, Debug)]
pub struct Narrowed {
    pub schedule: Schedule,
    /// It is the fixed order that fails, and this that passes.
    pub passes: bool,
    /// The step just before the earliest one at which the last hold would do.
    pub too_early: Option<u32>,
}

struct Narrowing<'a, 'b> {
    experiments: &'a mut Experiments<'b>,
    trial: &'a Trial,
    schedule: Schedule,
    effect: Observation,
    /// What it leaves of the allowance.
    reserve: Duration,
}

pub async fn explain(
    experiments: &mut Experiments<'_>,
    witness: &Witness,
    failing: &Schedule,
) -> Result<Option<Finding>, Halt> {
    let (case, trial, passes) = (experiments.case, &*witness.trial, failing.holds.is_empty());
    let start = if passes { case.known[case.test].passing_schedule.as_deref() } else { Some(failing) };
    let Some(schedule) = start.cloned() else { return Ok(None) };
    let effect = if passes { Observation::Passed } else { Observation::Failed };
    let reserve = experiments.allowance / 3;
    let mut narrowing = Narrowing { experiments, trial, schedule, effect, reserve };
    // The proof and the replay need no narrowing, so they are had even if the time for that runs out.
    let narrowed = narrowing.all().await.ok().map(|(schedule, too_early)| Narrowed { schedule, passes, too_early });
    let (held, fixed) = (narrowing.schedule, failing.with_holds(Vec::new()));
    let (on, off) = if passes { (fixed, held) } else { (held, fixed) };
    let culprits: Vec<usize> = trial.tests.iter().copied().filter(|&other| other != case.test).collect();
    let (cause, labels) = match on.stall() {
        Some(_) => (Cause::Timing, (on.describe(), "on time".to_owned())),
        None if culprits.is_empty() => (Cause::Race, (on.describe(), off.describe())),
        None => {
            let label = format!("interleaved with {}", experiments.names(&culprits));
            (Cause::Contention, (label, "one after the other".to_owned()))
        }
    };
    let (on, off) = (trial.scheduled(on), trial.scheduled(off));
    let proof = experiments.prove((&on, labels.0), (&[off], labels.1)).await?.proof();
    let fixed = experiments.last.iter().find_map(|run| run.trace.as_ref());
    let hinges_on_call = narrowed.as_ref().zip(fixed).is_some_and(|(narrowed, fixed)| narrowed.parts_writes(fixed));
    let cause = if hinges_on_call { Cause::Race } else { cause };
    Ok(proof.map(|proof| Finding { culprits, narrowed, hinges_on_call, ..Finding::new(cause, on, proof) }))
}

impl Narrowed {
    /// Whether it is a stall that does harm between two writes to a descriptor, and none before the first.
    fn parts_writes(&self, trace: &Trace) -> bool {
        let Some((hold, opener)) = self.schedule.holds.last().zip(self.too_early) else { return false };
        let sends = |step| trace.events.iter().any(|it| (it.op, it.thread, it.step) == (Op::Send, hold.thread, step));
        self.schedule.stall().is_some() && opener < hold.step && sends(opener) && sends(hold.step)
    }
}

impl Narrowing<'_, '_> {
    /// Gives the narrowest schedule, and the step that is too early. Its own schedule keeps a hold with no limit,
    /// which is shorter to spell and less brittle.
    async fn all(&mut self) -> Result<(Schedule, Option<u32>), Halt> {
        self.drop_spare_holds().await?;
        self.leap().await?;
        let too_early = self.slide().await?;
        Ok((self.shortened().await?, too_early))
    }

    async fn has_effect(&mut self, holds: Vec<Hold>) -> Result<bool, Halt> {
        if self.experiments.allowance < self.reserve {
            return Err(Halt);
        }
        let trial = self.trial.scheduled(self.schedule.with_holds(holds));
        Ok(self.experiments.observe(&trial, false).await? == self.effect)
    }

    async fn has_effect_with_last(&mut self, last: Hold) -> Result<bool, Halt> {
        let mut holds = self.schedule.holds.clone();
        holds.pop();
        holds.push(last);
        self.has_effect(holds).await
    }

    async fn drop_spare_holds(&mut self) -> Result<(), Halt> {
        for at in (0..self.schedule.holds.len()).rev() {
            let mut fewer = self.schedule.holds.clone();
            fewer.remove(at);
            if !fewer.is_empty() && self.has_effect(fewer.clone()).await? {
                self.schedule.holds = fewer;
            }
        }
        Ok(())
    }

    /// A thread may pass several windows of one race. The last is the nearest to the check that fails.
    async fn leap(&mut self) -> Result<(), Halt> {
        let Some((&last, earlier)) = self.schedule.holds.split_last().filter(|(last, _)| last.until == Until::Idle)
        else {
            return Ok(());
        };
        self.has_effect(earlier.to_vec()).await?;
        let traces = self.experiments.last.iter().flat_map(|run| &run.trace);
        let is_later = |it: &Event| it.thread == last.thread && it.step > last.step;
        let mut later: Vec<Hold> = traces.flat_map(|trace| holds::at_conflicts(trace, is_later, 0)).collect();
        later.sort();
        for hold in later.into_iter().rev().take(MOST_LEAPS) {
            if self.has_effect_with_last(hold).await? {
                self.replace_last(hold);
                break;
            }
        }
        Ok(())
    }

    fn replace_last(&mut self, last: Hold) {
        self.schedule.holds.pop();
        self.schedule.holds.push(last);
    }

    /// Moves the last hold as late as it can go. Gives a step that is just too early for it, if there is one.
    async fn slide(&mut self) -> Result<Option<u32>, Halt> {
        let Some(&last) = self.schedule.holds.last() else { return Ok(None) };
        let mut is_lost = async |step| Ok(!self.has_effect_with_last(Hold { step, ..last }).await?);
        let later = gallop(MOST_STEPS, async |by| is_lost(last.step + by).await).await?;
        let earlier = gallop(last.step.min(WIDEST_WINDOW), async |by| is_lost(last.step - by).await).await?;
        self.replace_last(Hold { step: last.step + later.map_or(0, |by| by - 1), ..last });
        Ok(earlier.map(|by| last.step - by))
    }

    /// With its last hold ended as soon as it can be.
    async fn shortened(&mut self) -> Result<Schedule, Halt> {
        let mut schedule = self.schedule.clone();
        if let Some(last) = schedule.holds.last_mut().filter(|last| last.until == Until::Idle) {
            let suffices = async |steps| self.has_effect_with_last(Hold { until: Until::Steps(steps), ..*last }).await;
            last.until = gallop(MOST_STEPS, suffices).await?.map_or(Until::Idle, Until::Steps);
        }
        Ok(schedule)
    }
}

/// A number up to `most` for which `holds` does and for whose predecessor it does not. It is taken not to for 0.
async fn gallop(most: u32, mut holds: impl AsyncFnMut(u32) -> Result<bool, Halt>) -> Result<Option<u32>, Halt> {
    let mut low = 0;
    while low < most {
        let high = (low * 3 + 1).min(most);
        if holds(high).await? {
            return first_that(low, high, holds).await.map(Some);
        }
        low = high;
    }
    Ok(None)
}
