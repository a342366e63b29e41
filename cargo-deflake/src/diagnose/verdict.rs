//! One attempt at a test that has both passed and failed: is the failure its own, why does it fail, and how is it
//! replayed?

use std::time::Duration;

use super::confirm::{self, Screened};
use super::experiment::Experiments;
use super::race::Narrowed;
use super::{Case, Class, Finding, Halt, Lab, Witness, guess, search};
use crate::exec::Run;
use crate::model::condition::{Preempt, StallPoint};
use crate::model::outcome::test_seed_in;
use crate::model::{Condition, Failure, Footprint, Kind, Trial, Unit};
use crate::plan::{Purpose, Task};
use crate::recipe::Recipe;
use crate::report::Cause;
use crate::stats::{Tally, runs_to_catch};

const MOST_TRIES: u32 = 200;
/// More names than this make a replay command that is worth shrinking even where no cause is asked for.
const MOST_NAMES: usize = 6;
/// Confirming has this much more than the search, since a rare failure takes many tries.
const TIME_TO_CONFIRM: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Attempt {
    /// Set if a failure was confirmed.
    pub evidence: Option<Evidence>,
    pub doubt: Option<Doubt>,
    /// Conditions under which the test fails even when they are made harmless.
    pub dismissed: Vec<Kind>,
    /// The runs that the test had.
    pub runs: Tally,
    pub was_cut_short: bool,
}

/// A failure that is the test's own.
#[derive(Clone)]
pub struct Evidence {
    pub failure: Failure,
    pub recipe: Recipe,
    pub finding: Option<Finding>,
    /// A run of the tests involved with backtraces, where the probe can give them.
    pub located: Option<Run>,
}

/// Why a failure is not counted against the test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// It stores random values, and met those of an earlier run with the same seed.
    ReusedSeed,
    /// It followed another test's provoked failure.
    Fallout,
}

pub async fn attempt(lab: &Lab, case: &Case<'_>) -> Attempt {
    let mut attempt = Attempt::default();
    let mut done: Vec<&Failure> = Vec::new();
    for Witness { failure, .. } in &case.witnesses {
        if done.iter().any(|other| other.resembles(failure)) {
            continue;
        }
        done.push(failure);
        let alike = || case.witnesses.iter().filter(|witness| witness.failure.resembles(failure));
        let confirmed = case.confirmed.as_ref().filter(|(known, _)| known.resembles(failure));
        // What plain runs show comes first, even if only a provoked failure could be explained.
        let is_wanted =
            attempt.evidence.is_none() || (case.logged.is_none() && alike().any(|witness| witness.is_plain));
        let witnesses: Vec<&Witness> = alike().filter(|witness| case.is_patient || !witness.is_tried).collect();
        if !is_wanted || confirmed.is_some_and(|(_, is_final)| *is_final) {
            break;
        }
        if witnesses.is_empty() {
            if confirmed.is_some() && alike().any(|witness| witness.is_plain) {
                break;
            }
            continue;
        }
        let mut experiments = Experiments::new(lab, case, failure);
        let result = one_failure(&mut experiments, witnesses, confirmed.is_some(), &mut attempt).await;
        attempt.was_cut_short |= result.is_err();
        if let Ok(Some(evidence)) = result {
            // The runs that checked a failure which is not the test's own say nothing about the test.
            attempt.runs = attempt.runs + experiments.all;
            let is_proved = evidence.is_proved();
            attempt.evidence = attempt.evidence.filter(|_| !is_proved).or(Some(evidence));
            if is_proved {
                break;
            }
        }
    }
    if let Some(Evidence { finding: Some(finding), located, .. }) = attempt.evidence.as_mut().filter(|_| case.explains)
    {
        *located = locate(lab, case.unit, finding, &[case.test]).await;
    }
    attempt
}

async fn one_failure(
    experiments: &mut Experiments<'_>,
    mut witnesses: Vec<&Witness>,
    is_confirmed: bool,
    attempt: &mut Attempt,
) -> Result<Option<Evidence>, Halt> {
    let case = experiments.case;
    if confirm::trips_over_own_seed(experiments, witnesses[0].trial.unit).await? {
        // Any failure so far may have met the names that its seed left in an earlier hunt.
        (experiments.salt, experiments.all) = (Some(case.salt), Tally::default());
    }
    for witness in std::mem::take(&mut witnesses) {
        // A control that has failed once is not given the chance to pass by luck.
        if !attempt.dismissed.iter().any(|&kind| witness.trial.condition(kind).is_some()) {
            match confirm::screen(experiments, witness).await? {
                Screened::Sound => witnesses.push(witness),
                Screened::Doubtful => {}
                Screened::Dismissed(kind) => attempt.dismissed.push(kind),
            }
        }
    }
    attempt.dismissed.retain(|&kind| witnesses.iter().all(|witness| witness.trial.condition(kind).is_none()));
    let Some((plain, failure)) =
        plain_replay(case.unit, case.test, &witnesses, case.footprint(case.test), case.rate, case.is_whole_unit)
    else {
        return Ok(None);
    };
    let mut finding = None;
    if case.explains || plain.after.len() + plain.before.len() + plain.earlier.len() > MOST_NAMES {
        finding = match search(experiments, &witnesses).await {
            Ok(Some(finding)) => Some(finding),
            Ok(None) if !case.is_patient => None,
            unproved => Some(guess::guess(experiments, witnesses[0], unproved.is_err())),
        };
    }
    experiments.allowance += TIME_TO_CONFIRM.max(case.allowance);
    let best = finding.as_ref().map(|finding| &finding.trial);
    let is_logged = case.logged.is_some_and(|logged| logged.confirms(experiments.sought));
    if !is_confirmed && !is_logged && !confirm::happens_quietly(experiments, best, &witnesses).await? {
        attempt.doubt = experiments.salt.filter(|_| case.is_patient).map(|_| Doubt::ReusedSeed);
        return Ok(None);
    }
    let Some(finding) = finding else {
        let alone = experiments.alone(witnesses[0]);
        let seen = experiments.counts(&alone).of_tries();
        let tries = Some(runs_to_catch(seen.smoothed_rate() / 2.0, 0.01).clamp(5, MOST_TRIES));
        let recipe = if seen.failures > 0 {
            Recipe { tries, ..Recipe::of(case.unit, &alone, case.test, case.is_whole_unit) }
        } else {
            plain
        };
        return Ok(Some(Evidence { failure, recipe, finding: None, located: None }));
    };
    let failure = experiments.failures.get(&finding.trial).cloned().unwrap_or(failure);
    let evidence = Evidence::of(case, finding, failure);
    attempt.doubt = evidence.is_none().then_some(Doubt::Fallout);
    Ok(evidence)
}

impl Evidence {
    /// `None` if the failure only follows one that the hunt provoked in another test.
    pub(super) fn of(case: &Case, finding: Finding, failure: Failure) -> Option<Evidence> {
        if finding.is_fallout && !case.witnesses.iter().any(|witness| witness.trial.is_plain()) {
            return None;
        }
        let mut recipe = Recipe::of(case.unit, &finding.trial, case.test, case.is_whole_unit);
        if finding.cause == Cause::Randomness && finding.trial.is_plain() {
            recipe.conditions.extend(test_seed_in(&failure.output).map(Condition::TestSeed));
        }
        recipe.tries = tries(case, &finding);
        Some(Evidence { failure, recipe, finding: Some(finding), located: None })
    }

    pub fn is_final(&self) -> bool {
        self.finding.as_ref().is_some_and(Finding::is_final)
    }

    /// Whether it names the very steps that race.
    pub fn is_exact(&self) -> bool {
        let is_exact =
            |it: &Finding| Class::of(&it.trial) == Class::Scheduled || (it.cause == Cause::Race && it.hinges_on_call);
        self.finding.as_ref().is_some_and(|it| it.proof.is_some() && is_exact(it))
    }

    /// Whether its replay only runs tests side by side, and hopes that they meet.
    pub fn is_by_luck(&self) -> bool {
        self.recipe.threads.is_some() && self.recipe.conditions.is_empty()
    }

    /// Whether it rests on a stall or on luck, so that a schedule might say more.
    pub fn may_be_sharpened(&self) -> bool {
        let is_rough =
            |it: &Finding| matches!(it.cause, Cause::Timing | Cause::Race) || Class::of(&it.trial) == Class::Overlapped;
        self.finding.as_ref().is_some_and(is_rough) && !self.is_exact()
    }

    pub fn is_proved(&self) -> bool {
        self.finding.as_ref().is_some_and(|finding| finding.proof.is_some())
    }
}

/// The replay of the best witness, as it is. `witnesses` are ranked, and `rate` is how often the test has failed.
pub fn plain_replay(
    unit: &Unit,
    test: usize,
    witnesses: &[&Witness],
    footprint: &Footprint,
    rate: Tally,
    is_whole_unit: bool,
) -> Option<(Recipe, Failure)> {
    let recipe_of = |trial: &Trial| Recipe::of(unit, trial, test, is_whole_unit);
    let best = witnesses.first()?;
    let is_alike =
        |other: &&&Witness| Class::of(&other.trial) == Class::of(&best.trial) && other.failure.resembles(&best.failure);
    let witness = witnesses.iter().filter(is_alike).min_by_key(|witness| recipe_of(&witness.trial).after.len())?;
    let is_steady = witness.trial.threads == 1 && !footprint.is_concurrent() && !footprint.uses_timers();
    let is_exact = is_steady || is_scheduled_exactly(&witness.trial, footprint);
    let tries = (!is_exact).then(|| runs_to_catch(rate.smoothed_rate() / 2.0, 0.01).clamp(5, MOST_TRIES));
    Some((Recipe { tries, ..recipe_of(&witness.trial) }, witness.failure.clone()))
}

fn is_scheduled_exactly(trial: &Trial, footprint: &Footprint) -> bool {
    trial.schedule().is_some() && !footprint.has_outsiders()
}

/// Runs the culprits and then `tests` once more, with backtraces.
pub(super) async fn locate(lab: &Lab, unit: &Unit, finding: &Finding, tests: &[usize]) -> Option<Run> {
    if !unit.abilities.probed {
        return None;
    }
    if let Some(Narrowed { schedule, passes, .. }) = &finding.narrowed {
        let located = async |trial| {
            let task = Task { locates: true, ..Task::new(trial, Purpose::Experiment) };
            lab.run(task).await.ok()?.into_iter().next()
        };
        // Only the schedule that fails can show who waits in a deadlock.
        let deadlock = if *passes { located(finding.trial.clone()).await } else { None };
        return match deadlock.filter(|run| run.trace.iter().any(|trace| trace.stuck().next().is_some())) {
            None => located(finding.trial.scheduled(schedule.clone())).await,
            deadlock => deadlock,
        };
    }
    let watch = Some(Condition::Preempt(Preempt::Idle)).filter(|watch| finding.trial.conditions.contains(watch));
    let naps = finding.edge.map(|edge| Condition::Preempt(Preempt::At(edge))).or(watch);
    let is_placed =
        |it: &&Condition| matches!(it, Condition::SharedProcess | Condition::Stall { at: StallPoint::Step(..), .. });
    let trial = Trial {
        conditions: naps.into_iter().chain(finding.trial.conditions.iter().filter(is_placed).cloned()).collect(),
        ..Trial::serial(finding.trial.unit, [&finding.culprits, tests].concat(), finding.trial.seed)
    };
    lab.run(Task { locates: true, ..Task::new(trial, Purpose::Experiment) }).await.ok()?.into_iter().next()
}

/// Enough tries that the replay nearly always fails. One will do where nothing is left to chance.
fn tries(case: &Case, finding: &Finding) -> Option<u32> {
    let Tally { runs, failures } = finding.tally;
    if runs > 0 && failures == runs && is_scheduled_exactly(&finding.trial, case.footprint(case.test)) {
        return None;
    }
    let involves_timing = finding.trial.threads > 1
        || case.footprint(case.test).is_concurrent()
        || matches!(finding.cause, Cause::Timing | Cause::Race | Cause::Clock);
    // A busier or quieter machine can make the failure rarer, so the low end of the interval is used.
    let rate = if failures == 0 { 0.03 } else { finding.tally.interval().0 };
    // Any edit moves the places that a seed naps at, so what the best seed achieved is no guide to later.
    let has_naps = matches!(finding.trial.condition(Kind::Preempt), Some(Condition::Preempt(Preempt::Seeded(_))));
    let rate = if has_naps { rate.min(0.06) } else { rate };
    (runs == 0 || failures < runs || involves_timing).then(|| runs_to_catch(rate, 0.002).clamp(3, MOST_TRIES))
}
